"""`compare`."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from fbeta._assess.halves import paired_test
from fbeta._assess.limits import support_effect
from fbeta._assess.outcomes import Design, Items, costs, set_shares, with_safe_squares
from fbeta._calibration.sample import sums
from fbeta._core.arrays import (
    Names,
    as_array,
    check_same_index,
    column_names,
    dimensions,
    match_columns,
)
from fbeta._core.classes import encode_classes
from fbeta._core.columns import as_vector, pair_as_vectors
from fbeta._core.measure import Measure, ratio
from fbeta._core.scalars import check_integer, check_number
from fbeta._core.types import Axis, Data, Floats
from fbeta._scoring.counts import Counts
from fbeta._scoring.score import count_sets, scores_of_counts


@dataclass(frozen=True)
class Comparison:
    """The difference between two scores on the same rows, made by `compare`.

    Attributes
    ----------
    difference : float
        The first prediction's score minus the second's.
    low, high : float
        The limits for that difference in the population.
    p_value : float
        Two-sided, for no difference. It is below ``1 - confidence`` just when the limits leave
        out zero.
    confidence : float
        How often such limits hold the true difference.

    Examples
    --------
    >>> import fbeta
    >>> fbeta.compare([1, 1, 0], [1, 1, 0], [1, 1, 0]).p_value
    1.0
    """

    difference: float
    low: float
    high: float
    p_value: float
    confidence: float = 0.95

    def __str__(self) -> str:
        limits = f"{100 * self.confidence:g}% interval {self.low:+.3f} to {self.high:+.3f}"
        return f"{self.difference:+.3f} ({limits}, p = {self.p_value:.2g})"


def compare(
    y_true: Data,
    pred_a: Data,
    pred_b: Data,
    *,
    beta: float = 1.0,
    metric: str = "fbeta",
    zero_division: float | str = "warn",
    average: str = "binary",
    axis: Axis = None,
    by: Data = None,
    pos_label: Hashable = None,
    sample_weight: Data = None,
    missed_positives: Data = 0,
    classes: Data = None,
    ignore_class: Hashable = None,
    confidence: float = 0.95,
    groups: Data = None,
    random_state: int = 0,
) -> Comparison:
    """Test whether two predictions for the same rows differ in score.

    Being paired, it finds differences that two overlapping intervals would hide.

    Parameters
    ----------
    y_true, pred_a, pred_b : array-like or sparse matrix, of one shape
        The true labels and the two predictions.
    beta, metric, zero_division, average, axis, by, pos_label, missed_positives, classes, \
ignore_class
        As in `score`. By default the classes are those that occur in any of the three arrays.
    sample_weight, confidence, groups
        As in `interval`.
    random_state : int, default 0
        The seed of the resampling.

    Returns
    -------
    Comparison
        With ``difference`` (a minus b), ``low``, ``high`` and ``p_value``. The p-value comes
        from 10,000 draws, so it is never below 0.0002 at the usual confidence.

    Examples
    --------
    >>> import fbeta
    >>> y = [1, 1, 0, 0] * 20
    >>> result = fbeta.compare(y, [1, 1, 0, 0] * 20, [1, 0, 0, 0] * 20)
    >>> round(result.difference, 3), result.p_value < 0.05
    (0.333, True)
    """
    measure = Measure.parse(beta, metric, zero_division)
    confidence = check_number(confidence, "confidence", 0, 1, ends="()")
    seed = check_integer(random_state, "random_state")
    keywords: dict[str, Any] = {
        "average": average,
        "axis": axis,
        "by": by,
        "pos_label": pos_label,
        "sample_weight": with_safe_squares(sample_weight, missed_positives),
        "missed_positives": missed_positives,
        "classes": classes,
        "ignore_class": ignore_class,
    }
    check_same_index(y_true=y_true, pred_a=pred_a, pred_b=pred_b, groups=groups)
    y_true, pred_a = pair_as_vectors(y_true, pred_a, "pred_a", average=average, axis=axis, by=by)
    if dimensions(y_true) == 1:
        pred_b = as_vector(pred_b, "pred_b")
    y_true = y_true if hasattr(y_true, "shape") else as_array(y_true, "y_true")
    design = Design(y_true, groups, keywords)
    predictions = {"pred_a": pred_a, "pred_b": pred_b}
    if design.exclusive and classes is None:
        arrays = {name: as_array(y, name) for name, y in {"y_true": y_true, **predictions}.items()}
        keywords["classes"] = encode_classes(None, **arrays)[0]
    names = column_names(y_true) or column_names(pred_a)
    counts = []
    for name, prediction in predictions.items():
        predictions[name] = _in_order(prediction, names, name)
        counts.append(_count(y_true, predictions[name], name, keywords))

    tp, fp, fn = np.concatenate([[c.tp, c.fp, c.fn] for c in counts], axis=1)
    both = Counts(tp, fp, fn, _weights(counts))
    scores = scores_of_counts(both, measure).reshape(2, -1)  # Together, to warn only once.
    mean_a, mean_b = (measure.mean(each, counts[0].set_weights) for each in scores)
    difference, shares = mean_a - mean_b, set_shares(counts[0])
    if (units := design.units_of_sets(len(shares))) is not None:
        gains, sizes = sums(units, shares * (scores[0] - scores[1])), sums(units, shares)
        copies: Floats = np.ones(len(gains))
        step = 0.0 if gains.any() else float(sizes @ sizes)
    else:
        items = [design.items(*pair) for pair in zip(predictions.values(), counts, strict=True)]
        gains, sizes, copies, step = _unit_terms(items, counts, measure, average == "weighted")
    if not sizes @ copies > 0:
        return Comparison(difference, -1.0, 1.0, 1.0, confidence)

    low, high, p_value = paired_test(gains, sizes / (sizes @ copies), copies, confidence, seed)
    # Halves cannot show disagreements that never occurred, so allow for a few beyond zero.
    unseen = step * special.ndtri((1 + confidence) / 2)
    low = difference - math.hypot(difference - low, unseen) if low <= 0 else min(low, difference)
    high = (
        difference + math.hypot(difference - high, unseen) if high >= 0 else max(high, difference)
    )
    return Comparison(difference, max(-1.0, low), min(1.0, high), p_value, confidence)


def _in_order(prediction: Data, names: Names | None, name: str) -> Data:
    """A prediction with the columns `names`, so that both predictions number their sets alike."""
    have = column_names(prediction)
    if have is None or names is None or have == names:
        return prediction
    order = match_columns(np.arange(len(have))[None], have, names, name)[0]
    return prediction[[prediction.columns[index] for index in order.tolist()]]


def _count(y_true: Data, prediction: Data, name: str, keywords: dict[str, Any]) -> Counts:
    try:
        return count_sets(y_true, prediction, **keywords)
    except (TypeError, ValueError) as error:
        raise type(error)(str(error).replace("y_pred", name)) from None


def _weights(counts: list[Counts]) -> Floats | None:
    return None if counts[0].set_weights is None else np.tile(counts[0].set_weights, 2)


def _unit_terms(
    items: list[Items], counts: list[Counts], measure: Measure, by_support: bool
) -> tuple[Floats, Floats, Floats, float]:
    """Each unit's part of the difference, its size, its copies, and the size of one item.

    With any common value ``null``, a set's ``score - null`` is the sum over its items of
    ``(hits - null * (hits + errors)) / total``. So the parts add up to the difference exactly.
    """
    shares, units = set_shares(counts[0]), max(each.units.max(initial=0) for each in items) + 1
    scores = np.array([measure.of_counts(c.tp, c.fp, c.fn) for c in counts])
    totals = np.array([costs(measure) @ np.array([c.tp, c.fp, c.fn]) for c in counts])
    null = np.select([totals[0] == 0, totals[1] == 0], list(scores), scores.mean(axis=0))
    gains, sizes = np.zeros((2, units + len(shares)))  # The units, then each set's missed items.
    step = 0.0
    for sign, each, scale in zip((1, -1), items, ratio(shares, totals), strict=True):
        hits, errors = each.hits_and_errors(measure)
        size, miss = (hits + errors) * scale[each.sets], measure.b * scale * (each.missed > 0)
        gain = hits * scale[each.sets] - null[each.sets] * size
        gains += sign * np.append(sums(each.units, gain, units), -null * miss)
        sizes += np.append(sums(each.units, size, units), miss)
        step += float(size @ size) / 2
    if by_support:
        gains[:units] += support_effect(items[0], counts[0], scores[0] - scores[1], units)
    return gains, sizes, np.append(np.ones(units), items[0].missed), step
