"""`compare`: a paired test of two predictions for the same rows.

The difference between the two scores is written as a sum of terms from independent units, whose
signs are then flipped at random. docs/uncertainty.md has the reasoning.
"""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import special

from fbeta._assess.limits import extreme_scores, influence, jackknife_bias
from fbeta._assess.predictions import (
    CountedItems,
    CountedPrediction,
    CountedSets,
    PositiveItems,
    count_each,
)
from fbeta._assess.sign_flips import (
    UnitTerms,
    sign_flip_test,
    terms_by_influence,
    terms_of_items,
    terms_of_sets,
    unseen_noise,
)
from fbeta._assess.unseen import Tail
from fbeta._core.measures import Confusion, Objective, Proportion
from fbeta._core.messages import check_integer, check_number
from fbeta._core.types import Axis, Data, Floats, Metric
from fbeta._data.arguments import Arguments
from fbeta._data.counts import SetCounts, set_scores_of

# As a share of the interval's width. A smaller bias changes little, and is mostly noise.
_NOTABLE_BIAS = 0.1
_STANDARD_ERRORS = 3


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
    metric: Metric = "fbeta",
    zero_division: float | str = "warn",
    ignore_empty: bool = False,
    average: str = "binary",
    axis: Axis = None,
    by: Data = None,
    pos_label: Hashable = None,
    ignore_index: Data = None,
    sample_weight: Data = None,
    missed_positives: Data = 0,
    classes: Data = None,
    ignore_class: Data = None,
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
    beta, metric, zero_division, ignore_empty, average, axis, by, pos_label, ignore_index, \
missed_positives, classes, ignore_class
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
    arguments = Arguments.among(locals())
    confidence = check_number(confidence, "confidence", 0, 1, ends="()")
    seed = check_integer(random_state, "random_state")
    first, second = count_each(y_true, arguments, pred_a=pred_a, pred_b=pred_b)
    return comparison_of(first, second, confidence, seed, all_labels=True)


def comparison_of(
    first: CountedPrediction,
    second: CountedPrediction,
    confidence: float,
    seed: int,
    *,
    all_labels: bool = False,
) -> Comparison:
    """Compare two predictions for one task.

    With `all_labels`, it also answers for the labels of a long tail that have no positive here.
    A choice between two rules needs no such promise, since it can only go by the others.
    """
    objective = first.objective
    counts = [first.counts, second.counts]
    scores = _scores_of_both(counts, objective)
    means = [objective.mean(own, each.weights) for own, each in zip(scores, counts, strict=True)]
    difference = means[0] - means[1]

    test = partial(_test, confidence, seed)
    if math.isnan(difference):
        found = _inconclusive(difference, confidence)
    elif isinstance(first, CountedSets):
        found = test(terms_of_sets(first.units, counts, scores), difference)
    else:
        assert isinstance(second, CountedItems)
        found = _across_units([first, second], difference, test, all_labels)

    widest = objective.limits[1] - objective.limits[0]
    low = max(-widest, min(found.low, difference))
    high = min(widest, max(found.high, difference))
    return replace(found, low=low, high=high)


def _scores_of_both(counts: list[SetCounts], objective: Objective) -> Floats:
    """Return a row of set scores for each prediction. They are scored together, to warn once."""
    both = Confusion(*np.concatenate([each.confusion for each in counts], axis=1))
    shares = np.concatenate([each.shares for each in counts])
    return set_scores_of(SetCounts(both, shares), objective).reshape(2, -1)


def _inconclusive(difference: float, confidence: float) -> Comparison:
    return Comparison(difference, -math.inf, math.inf, 1.0, confidence)


def _test(confidence: float, seed: int, terms: UnitTerms, difference: float) -> Comparison:
    if not terms.sizes @ terms.copies > 0 or math.isnan(difference):
        return _inconclusive(difference, confidence)
    low, high, p_value = sign_flip_test(terms, confidence, seed)
    # Resampling cannot show disagreements that never occurred, so allow for a few beyond zero.
    unseen = terms.one_item * special.ndtri((1 + confidence) / 2)
    if low <= 0:
        low = difference - math.hypot(difference - low, unseen)
    if high >= 0:
        high = difference + math.hypot(difference - high, unseen)
    found = Comparison(difference, low, high, p_value, confidence)
    if terms.noise == 0:
        return found
    # Both must hold, since noise alone would split the ties that count against a difference.
    return _union(found, _test(confidence, seed, terms.with_imagined_unit(), difference))


def _across_units(
    pair: list[CountedItems],
    difference: float,
    test: Callable[[UnitTerms, float], Comparison],
    all_labels: bool,
) -> Comparison:
    """Compare where sets span units. Both scores are then biased, and perhaps not equally."""
    counts = [each.counts for each in pair]
    items = [each.items for each in pair]
    objective = pair[0].objective
    tail = Tail.of(pair[0])
    by_support = pair[0].task.average == "weighted"
    if isinstance(objective, Proportion):
        terms = terms_of_items(items, counts, objective, by_support)
        biases = [jackknife_bias(each.items, each.counts, objective) for each in pair]
    else:
        first, second = map(influence, pair, counts)
        terms = terms_by_influence(first, second, difference)
        biases = [first.bias, second.bias]
    terms = terms._replace(noise=unseen_noise(pair[0], pair[1], tail.positives.sum()))
    found = test(terms, difference)

    bias = biases[0] - biases[1]
    if abs(bias) > _NOTABLE_BIAS * (found.high - found.low) and _are_unlike(items):
        found = _union(found, test(terms.shifted(-bias), difference - bias))
    if not tail.is_long:
        return found
    if isinstance(objective, Proportion):
        pooled_items, pooled = zip(*map(tail.pooled, pair), strict=True)
        of_pooled = pooled[0].mean_score(objective) - pooled[1].mean_score(objective)
        pooled_terms = terms_of_items(pooled_items, pooled, objective, by_support)
        found = _union(found, test(pooled_terms, of_pooled))
    if all_labels:
        for shift in _shifts_by_unseen_labels(counts, tail, objective):
            found = _union(found, test(terms.shifted(shift), difference + shift))
    return found


def _are_unlike(items: list[PositiveItems]) -> bool:
    """Return whether the hits or the false alarms clearly differ. If not, the biases cancel."""
    first, second = (np.bincount(each.is_true[each.is_predicted], minlength=2) for each in items)
    return bool(np.any(np.abs(first - second) > _STANDARD_ERRORS * np.sqrt(first + second)))


def _shifts_by_unseen_labels(counts: list[SetCounts], tail: Tail, objective: Objective) -> Floats:
    """Return how far the difference moves if one prediction alone gets the unseen labels right."""
    is_unseen = tail.positives == 0
    worst, best = extreme_scores(counts[0].confusion, objective)
    first, second = (each.shares * is_unseen for each in counts)
    seen = first @ objective(counts[0].confusion) - second @ objective(counts[1].confusion)
    return np.array([first @ worst - second @ best - seen, first @ best - second @ worst - seen])


def _union(first: Comparison, second: Comparison) -> Comparison:
    """Widen the first's limits to hold the second's. A difference needs both to find it."""
    p_value = max(first.p_value, second.p_value)
    if first.difference * second.difference <= 0:
        p_value = 1.0
    low = min(first.low, second.low)
    high = max(first.high, second.high)
    return replace(first, low=low, high=high, p_value=p_value)
