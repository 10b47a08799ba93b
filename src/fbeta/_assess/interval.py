"""`interval`."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from fbeta._assess.limits import limits_of_counts, limits_of_items, limits_of_mean
from fbeta._assess.outcomes import Design, set_shares, with_safe_squares
from fbeta._core.arrays import as_array, check_same_index
from fbeta._core.columns import pair_as_vectors
from fbeta._core.measure import Measure
from fbeta._core.scalars import check_integer, check_number
from fbeta._core.types import Axis, Data
from fbeta._scoring.score import count_sets, scores_of_counts


@dataclass(frozen=True)
class Interval:
    """A score and its confidence interval, made by `interval`.

    Attributes
    ----------
    estimate : float
        The score on these rows.
    low, high : float
        The limits for the score in the population.
    confidence : float
        How often such limits hold it.

    Examples
    --------
    >>> import fbeta
    >>> print(fbeta.interval([1, 1, 0, 0] * 100, [1, 0, 0, 0] * 100))
    0.667 (95% interval 0.602 to 0.726)
    """

    estimate: float
    low: float
    high: float
    confidence: float = 0.95

    def __str__(self) -> str:
        limits = f"{self.low:.3f} to {self.high:.3f}"
        return f"{self.estimate:.3f} ({100 * self.confidence:g}% interval {limits})"


def interval(
    y_true: Data,
    y_pred: Data,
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
) -> Interval:
    """The score of hard predictions, with a confidence interval.

    The rows are taken as independent draws; under `by`, the keys are. The predictions must not
    have been tuned on these rows: for a tuned rule, use `evaluate`.

    Parameters
    ----------
    y_true, y_pred : array-like or sparse matrix, of one shape
        True and predicted labels.
    beta, metric, zero_division, average, axis, by, pos_label, missed_positives, classes, \
ignore_class
        As in `score`.
    sample_weight : array-like of shape (n_rows,), optional
        Each row's weight in the score. A heavy row is still one observation.
    confidence : float in (0, 1), default 0.95
        How often the interval should hold the population's score.
    groups : array-like of shape (n_rows,), optional
        Rows with the same key, such as one patient's, are resampled together.
    random_state : int, default 0
        Taken so that `interval` and `compare` share their keywords. The resampling here is the
        jackknife, which leaves out each unit in turn, so every seed gives the same answer.

    Returns
    -------
    Interval
        With ``estimate``, ``low`` and ``high``.

    See Also
    --------
    compare : The difference between two predictions.

    Examples
    --------
    >>> import fbeta
    >>> result = fbeta.interval([1] * 5 + [0] * 5, [1] * 5 + [0] * 5)
    >>> result.estimate, round(result.low, 2), result.high
    (1.0, 0.72, 1.0)
    """
    measure = Measure.parse(beta, metric, zero_division)
    confidence = check_number(confidence, "confidence", 0, 1, ends="()")
    check_integer(random_state, "random_state")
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
    check_same_index(y_true=y_true, y_pred=y_pred, groups=groups)
    y_true, y_pred = pair_as_vectors(y_true, y_pred, "y_pred", average=average, axis=axis, by=by)
    y_true = y_true if hasattr(y_true, "shape") else as_array(y_true, "y_true")
    counts = count_sets(y_true, y_pred, **keywords)
    scores = scores_of_counts(counts, measure)
    estimate = measure.mean(scores, counts.set_weights)
    design, shares = Design(y_true, groups, keywords), set_shares(counts)
    if not shares.any():
        low, high = 0.0, 1.0
    elif design.plain:
        low, high = (float(end[0]) for end in limits_of_counts(counts, measure, confidence))
    elif (units := design.units_of_sets(len(scores))) is not None:
        low, high = limits_of_mean(scores, shares, units, confidence)
    else:
        items, weights = design.items(y_pred, counts), design.row_weights()
        low, high = limits_of_items(
            items, counts, weights, measure, confidence, by_support=average == "weighted"
        )
    return Interval(
        estimate, max(0.0, min(low, estimate)), min(1.0, max(high, estimate)), confidence
    )
