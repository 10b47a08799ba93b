"""`compare`: the paired sign-flip test and its interval (Hartigan, 1969).

The difference between two scores is written as a sum of gains from independent units. If the true
difference is δ, each unit's ``gain - δ * share`` is as likely to be negative as positive. Flipping
those signs at random is the paired permutation test, and the δ that it does not reject are the
central values of ``sum(gains) / sum(shares)`` over random subsamples, each of which takes a unit
with probability one half. docs/uncertainty.md has the allowances that are made beyond that.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from fbeta._assess.interval import (
    Influence,
    extreme_scores,
    influence,
    jackknife_bias,
    support_effect,
)
from fbeta._assess.predictions import (
    CountedItems,
    CountedPrediction,
    CountedSets,
    PositiveItems,
    count_each,
    counts_of_overlap,
)
from fbeta._assess.unseen import (
    Tail,
    noise_of_unseen_items,
    noise_of_unseen_units,
)
from fbeta._core.arithmetic import ratio, sums
from fbeta._core.measures import Objective, Proportion
from fbeta._core.messages import check_integer, check_number
from fbeta._core.types import Axis, Bools, Data, Floats, Ints, Metric
from fbeta._data.arguments import Arguments
from fbeta._data.counts import SetCounts, set_scores_of

# As a share of the interval's width. A smaller bias changes little, and is mostly noise.
_NOTABLE_BIAS = 0.1
_STANDARD_ERRORS = 3
# The largest units are drawn one by one. The sum of the rest is as good as normal.
_DRAWN_SINGLY = 64
# Beyond this many rows, those with the same truth and predictions are counted, and not listed.
_MOST_LISTED = 1 << 16
_FEWEST_DRAWS = 10_000
_MOST_DRAWS = 200_000
_ROUNDING = 1e-13
# The truth, the first prediction and the second, for each outcome that bears on a proportion.
_OUTCOMES = np.array([[1, 1, 1, 0, 0, 0, 1], [1, 1, 0, 1, 1, 0, 0], [1, 0, 1, 1, 0, 1, 0]], bool)
_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[None], axis=0)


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


class _UnitTerms(NamedTuple):
    """What each unit brings to a difference of scores."""

    gains: Floats  # They add up to the difference.
    sizes: Floats  # How much of the score the unit decides.
    copies: Floats  # How many units each entry stands for.
    one_item: float  # About how far one more disagreement would move the difference.
    noise: float = 0.0  # The deviation that heavy items which the sample lacks would add.

    @property
    def shares(self) -> Floats:
        return np.asarray(self.sizes / (self.sizes @ self.copies))

    def shifted(self, amount: float) -> "_UnitTerms":
        """Return the terms of a difference that is so much higher."""
        return self._replace(gains=self.gains + amount * self.shares)

    def with_imagined_unit(self) -> "_UnitTerms":
        """Add the `noise` as a unit that is as likely to raise the difference as to lower it."""
        return self._replace(
            gains=np.append(self.gains, [self.noise, -self.noise]),
            sizes=np.append(self.sizes, [0, 0]),
            copies=np.append(self.copies, [0.5, 0.5]),
            noise=0.0,
        )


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
    spans: bool | None = None,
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
missed_positives, classes, ignore_class, spans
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
    # The sets of both are scored together, so as to warn once.
    scores = set_scores_of(SetCounts.joined(counts), objective).reshape(2, -1)
    means = [objective.mean(own, each.weights) for own, each in zip(scores, counts, strict=True)]
    difference = means[0] - means[1]

    test = partial(_test, confidence, seed)
    if math.isnan(difference):
        found = _inconclusive(difference, confidence)
    elif isinstance(first, CountedSets):
        found = test(_terms_of_sets(first.units, counts, scores), difference)
    else:
        assert isinstance(second, CountedItems)
        found = _across_units([first, second], difference, test, all_labels)

    widest = objective.limits[1] - objective.limits[0]
    low = max(-widest, min(found.low, difference))
    high = min(widest, max(found.high, difference))
    return replace(found, low=low, high=high)


def _inconclusive(difference: float, confidence: float) -> Comparison:
    return Comparison(difference, -math.inf, math.inf, 1.0, confidence)


def _test(confidence: float, seed: int, terms: _UnitTerms, difference: float) -> Comparison:
    """Run the sign-flip test, and widen its limits for what the sample may lack."""
    if not terms.sizes @ terms.copies > 0 or math.isnan(difference):
        return _inconclusive(difference, confidence)
    low, high, p_value = _sign_flip_test(terms, confidence, seed)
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
    test: Callable[[_UnitTerms, float], Comparison],
    all_labels: bool,
) -> Comparison:
    """Compare where sets span units. Both scores are then biased, and perhaps not equally."""
    objective = pair[0].objective
    if isinstance(objective, Proportion) and all(map(_is_long_and_plain, pair)):
        return test(_terms_of_outcomes(pair, objective), difference)

    counts = [each.counts for each in pair]
    items = [each.items for each in pair]
    tail = Tail.of(pair[0])
    by_support = pair[0].task.average == "weighted"
    if isinstance(objective, Proportion):
        terms = _terms_of_items(items, counts, objective, by_support)
        biases = [jackknife_bias(each.items, each.counts, objective) for each in pair]
    else:
        first, second = map(influence, pair, counts)
        terms = _terms_by_influence(first, second, difference)
        biases = [first.bias, second.bias]
    terms = terms._replace(noise=noise_of_unseen_items(pair[0], pair[1], tail.positives.sum()))
    found = test(terms, difference)

    bias = biases[0] - biases[1]
    if abs(bias) > _NOTABLE_BIAS * (found.high - found.low) and _are_unlike(items):
        found = _union(found, test(terms.shifted(-bias), difference - bias))
    if not tail.is_long:
        return found
    if isinstance(objective, Proportion):
        pooled_items, pooled = zip(*map(tail.pooled, pair), strict=True)
        of_pooled = pooled[0].mean_score(objective) - pooled[1].mean_score(objective)
        pooled_terms = _terms_of_items(pooled_items, pooled, objective, by_support)
        found = _union(found, test(pooled_terms, of_pooled))
    if all_labels:
        for shift in _shifts_by_unseen_labels(counts, tail, objective):
            found = _union(found, test(terms.shifted(shift), difference + shift))
    return found


def _is_long_and_plain(prediction: CountedItems) -> bool:
    values = prediction.task.values
    is_dense = values.is_in_memory and values.is_complete
    return prediction.is_plain and is_dense and values.shape[0] > _MOST_LISTED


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


# The terms of a difference.


def _terms_of_sets(units: Ints, counts: Sequence[SetCounts], scores: Floats) -> _UnitTerms:
    """Return the terms where each set lies within a unit: its share of its own difference.

    `scores` has a row for each prediction. Their shares differ if one leaves out more sets.
    """
    first, second = scores
    shares, other_shares = (each.shares for each in counts)
    centre = (shares @ first + other_shares @ second) / 2
    of_left_out = (shares - other_shares) * (second - centre)
    gains = sums(units, shares * (first - second) + of_left_out)
    sizes = sums(units, (shares + other_shares) / 2)
    one_item = 0.0 if gains.any() else float(sizes @ sizes)
    noise = noise_of_unseen_units(sizes, gains)
    return _UnitTerms(gains, sizes, np.ones(len(gains)), one_item, noise)


def _terms_of_items(
    items: Sequence[PositiveItems],
    counts: Sequence[SetCounts],
    objective: Proportion,
    by_support: bool,
    copies: Floats | None = None,
) -> _UnitTerms:
    """Return the terms of a proportion where sets span units: sums over each unit's items.

    Each unit stands for so many `copies`, or else for itself.
    """
    if copies is None:
        copies = np.ones(max(each.units.max(initial=0) for each in items) + 1)
    units = len(copies)
    # A set that one prediction leaves out is as good as there, with that prediction's mean.
    shares = _shares_of_either(counts)
    scores = [_with_mean_where_left_out(each, objective) for each in counts]
    totals = [objective.denominator(each.confusion) for each in counts]
    # A set that is empty under one prediction has no items there to carry its score.
    common = np.select([total == 0 for total in totals], scores, (scores[0] + scores[1]) / 2)
    first, second = (
        _terms_of_one(each, ratio(shares, total), common, copies, objective)
        for each, total in zip(items, totals, strict=True)
    )
    gains = first.gains - second.gains
    if by_support:
        gains[:units] += support_effect(items[0], counts[0], scores[0] - scores[1], units)
    one_item = (first.one_item + second.one_item) / 2
    return _UnitTerms(gains, first.sizes + second.sizes, first.copies, one_item)


def _terms_of_outcomes(pair: list[CountedItems], objective: Proportion) -> _UnitTerms:
    """Return the same terms for one set of independent items, from how many have each outcome."""
    counts = [each.counts for each in pair]
    first, second = (each.confusion for each in counts)
    both = counts_of_overlap(*pair)
    missed = pair[0].task.truth.missed
    hits = [both.tp, first.tp - both.tp, second.tp - both.tp]
    alarms = [both.fp, first.fp - both.fp, second.fp - both.fp]
    misses = np.rint(first.positives - missed - sum(hits))
    totals = np.ravel([*hits, *alarms, misses])

    # Of each outcome, more items are listed than can be drawn singly. One entry holds the rest.
    listed = np.minimum(totals, _DRAWN_SINGLY + 1).astype(np.intp)
    outcomes = np.append(_OUTCOMES.repeat(listed, axis=1), _OUTCOMES, axis=1)
    copies: Floats = np.concatenate([np.ones(listed.sum()), totals - listed], dtype=np.float64)
    is_true, *predictions = outcomes

    def items_of(is_predicted: Bools) -> PositiveItems:
        units = np.flatnonzero(is_true | is_predicted)
        marks = is_true[units], is_predicted[units]
        return PositiveItems(units, units, 0 * units, *marks, np.ones(len(units)), missed)

    terms = _terms_of_items(list(map(items_of, predictions)), counts, objective, False, copies)
    return terms._replace(noise=noise_of_unseen_items(pair[0], pair[1], first.positives.item()))


def _shares_of_either(counts: Sequence[SetCounts]) -> Floats:
    first, second = counts
    if first.weights is None or second.weights is None:
        return first.shares
    if np.array_equal(first.weights, second.weights):
        return first.shares
    is_kept = (first.weights > 0) | (second.weights > 0)
    return ratio(is_kept, is_kept.sum())


def _with_mean_where_left_out(counts: SetCounts, objective: Proportion) -> Floats:
    scores = objective(counts.confusion)
    return np.where(objective.is_left_out(counts.confusion), scores @ counts.shares, scores)


def _terms_of_one(
    items: PositiveItems, scales: Floats, common: Floats, copies: Floats, objective: Proportion
) -> _UnitTerms:
    """Return the terms of one prediction's ``score - common``: units, then sets' missed items.

    For any value `common`, a set's ``score - common`` is the sum over its items of
    ``(hits - common * (hits + errors)) / denominator``. `scales` is each set's share over that
    denominator.
    """
    units = len(copies)
    hits = items.hits(objective)
    sizes = (hits + items.errors(objective)) * scales[items.sets]
    gains = hits * scales[items.sets] - common[items.sets] * sizes
    size_of_a_missed = objective.miss * scales * (items.missed > 0)
    return _UnitTerms(
        gains=np.append(sums(items.units, gains, units), -common * size_of_a_missed),
        sizes=np.append(sums(items.units, sizes, units), size_of_a_missed),
        copies=np.append(copies, items.missed),
        one_item=float(sizes @ (sizes * copies[items.units])),
    )


def _terms_by_influence(first: Influence, second: Influence, difference: float) -> _UnitTerms:
    """Return the terms of any measure: a unit's share of the difference, and its influence."""
    gains = first.of_units - second.of_units + difference * first.unit_shares
    unseen = float(np.sqrt((first.further_variance + second.further_variance) / 2))
    return _UnitTerms(gains, first.unit_shares, np.ones(len(gains)), unseen)


# The sign-flip test.


def _sign_flip_test(terms: _UnitTerms, confidence: float, seed: int) -> tuple[float, float, float]:
    """Return the two limits of the difference, and the p-value."""
    tail = (1 - confidence) / 2
    draws = min(max(_FEWEST_DRAWS, math.ceil(25 / tail)), _MOST_DRAWS) - 1
    rng = np.random.default_rng(seed)
    gain, share = _subsample_sums(np.array([terms.gains, terms.shares]), terms.copies, draws, rng)
    gain[np.abs(gain) < _ROUNDING] = 0
    extreme = min(np.count_nonzero(gain <= 0), np.count_nonzero(gain >= 0))
    p_value = min(1.0, 2 * (int(extreme) + 1) / (draws + 1))

    rank = math.ceil(round(tail * (draws + 1), 6)) - 2  # Zero is outside just when p < 2 * tail.
    if rank < 0:
        return -math.inf, math.inf, p_value
    share = np.maximum(share, _ROUNDING)
    empty = (share == _ROUNDING) & (gain == 0)  # An empty subsample rules out nothing.
    ratios = gain / share
    low = float(np.partition(np.where(empty, -np.inf, ratios), rank)[rank])
    high = -float(np.partition(np.where(empty, -np.inf, -ratios), rank)[rank])
    return low, high, p_value


def _subsample_sums(terms: Floats, copies: Floats, draws: int, rng: np.random.Generator) -> Floats:
    """Sum both rows of `terms` over each of `draws` random subsamples."""
    gains, shares = terms
    size = np.abs(gains) + np.abs(gains @ copies) * shares + _ROUNDING * shares
    size[copies != 1] = 0  # An entry that stands for several units cannot be drawn singly.
    largest = np.flatnonzero(size > _largest_of_the_rest(size))
    singly = np.zeros((2, draws))
    for start in range(0, len(largest), 8):  # A random byte picks a subset of eight units.
        eight = terms[:, largest[start : start + 8]]
        subsets = eight @ _BITS[: eight.shape[1]]
        singly += subsets.take(rng.integers(256, size=draws, dtype=np.uint8), axis=1)

    rest = copies.copy()
    rest[largest] = 0
    # The Cholesky factor, by hand, since either variance may be zero.
    (gain_squares, cross), (_, share_squares) = (terms * rest) @ terms.T / 4
    spread = math.sqrt(gain_squares)
    along = cross / spread if spread else 0
    across = share_squares - along**2
    if across < _ROUNDING * share_squares:  # The root would magnify the rounding error.
        across = 0
    factor = np.array([[spread, 0], [along, math.sqrt(across)]])
    mean = terms @ rest / 2
    return np.asarray(singly + mean[:, None] + factor @ rng.normal(size=(2, draws)))


def _largest_of_the_rest(size: Floats) -> float:
    """Return the size above which units are drawn singly.

    Units of equal size fall on one side. Choosing among them by a partition would make the answer
    depend on the processor, whose instruction set decides how NumPy breaks ties.
    """
    rest = len(size) - _DRAWN_SINGLY
    # Among so many ties, sorting is many times as fast as partitioning.
    return float(np.sort(size)[rest - 1]) if rest > 0 else 0.0
