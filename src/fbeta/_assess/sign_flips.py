"""The paired sign-flip test and its interval (Hartigan, 1969), and the terms that it flips.

If the true difference is δ, each unit's ``gain - δ * share`` is as likely to be negative as
positive. Flipping those signs at random is the paired permutation test, and the δ that it does
not reject are the central values of ``sum(gains) / sum(shares)`` over random subsamples,
each of which takes a unit with probability one half.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fbeta._assess.limits import Influence, support_effect
from fbeta._assess.predictions import CountedItems, PositiveItems, typical_size
from fbeta._assess.unseen import UnseenWeights, excess_weight, true_negative_weights, unseen_share
from fbeta._core.arithmetic import ratio, sums
from fbeta._core.measures import Confusion, Proportion
from fbeta._core.types import Bools, Floats, Ints
from fbeta._data.counts import SetCounts

# An outcome that a sample lacks may still be expected three times in it. What those items would
# do to a difference is taken for two standard deviations of further noise.
_UNSEEN_ITEMS = 3
_DEVIATIONS = 2
_FEW_POSITIVES = 10
# What one item adds to a `Confusion`.
_HIT = np.array([1, 0, 0, 0])
_FALSE_ALARM = np.array([0, 1, 0, 1])
_MISS = np.array([0, 0, 1, 0])
_REJECTION = np.array([0, 0, 0, 1])

# The largest units are drawn one by one. The sum of the rest is as good as normal.
_DRAWN_SINGLY = 64
_FEWEST_DRAWS = 10_000
_MOST_DRAWS = 200_000
_ROUNDING = 1e-13
_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[None], axis=0)


class UnitTerms(NamedTuple):
    """What each unit brings to a difference of scores."""

    gains: Floats  # They add up to the difference.
    sizes: Floats  # How much of the score the unit decides.
    copies: Floats  # How many units each entry stands for.
    one_item: float  # About how far one more disagreement would move the difference.
    noise: float = 0.0  # The deviation that heavy items which the sample lacks would add.

    @property
    def shares(self) -> Floats:
        return np.asarray(self.sizes / (self.sizes @ self.copies))

    def shifted(self, amount: float) -> "UnitTerms":
        """Return the terms of a difference that is so much higher."""
        return self._replace(gains=self.gains + amount * self.shares)

    def with_imagined_unit(self) -> "UnitTerms":
        """Add the `noise` as a unit that is as likely to raise the difference as to lower it."""
        return self._replace(
            gains=np.append(self.gains, [self.noise, -self.noise]),
            sizes=np.append(self.sizes, [0, 0]),
            copies=np.append(self.copies, [0.5, 0.5]),
            noise=0.0,
        )


def sign_flip_test(terms: UnitTerms, confidence: float, seed: int) -> tuple[float, float, float]:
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
    return float(np.partition(size, rest - 1)[rest - 1]) if rest > 0 else 0.0


# The terms of a difference.


def terms_of_sets(units: Ints, counts: Sequence[SetCounts], scores: Floats) -> UnitTerms:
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
    # The heavy units may differ as much as the light ones were seen to.
    gap = typical_size(np.abs(ratio(gains, sizes)))
    noise = _UNSEEN_ITEMS * unseen_share(sizes, gains) * gap / _DEVIATIONS
    return UnitTerms(gains, sizes, np.ones(len(gains)), one_item, noise)


def terms_of_items(
    items: Sequence[PositiveItems],
    counts: Sequence[SetCounts],
    objective: Proportion,
    by_support: bool,
) -> UnitTerms:
    """Return the terms of a proportion where sets span units: sums over each unit's items."""
    units = int(max(each.units.max(initial=0) for each in items)) + 1
    # A set that one prediction leaves out is as good as there, with that prediction's mean.
    shares = _shares_of_either(counts)
    scores = [_with_mean_where_left_out(each, objective) for each in counts]
    totals = [objective.denominator(each.confusion) for each in counts]
    # A set that is empty under one prediction has no items there to carry its score.
    common = np.select([total == 0 for total in totals], scores, (scores[0] + scores[1]) / 2)
    first, second = (
        _terms_of_one(each, ratio(shares, total), common, units, objective)
        for each, total in zip(items, totals, strict=True)
    )
    gains = first.gains - second.gains
    if by_support:
        gains[:units] += support_effect(items[0], counts[0], scores[0] - scores[1], units)
    one_item = (first.one_item + second.one_item) / 2
    return UnitTerms(gains, first.sizes + second.sizes, first.copies, one_item)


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
    items: PositiveItems, scales: Floats, common: Floats, units: int, objective: Proportion
) -> UnitTerms:
    """Return the terms of one prediction's ``score - common``: units, then sets' missed items.

    For any value `common`, a set's ``score - common`` is the sum over its items of
    ``(hits - common * (hits + errors)) / denominator``. `scales` is each set's share over that
    denominator.
    """
    hits = items.hits(objective)
    sizes = (hits + items.errors(objective)) * scales[items.sets]
    gains = hits * scales[items.sets] - common[items.sets] * sizes
    size_of_a_missed = objective.miss * scales * (items.missed > 0)
    return UnitTerms(
        gains=np.append(sums(items.units, gains, units), -common * size_of_a_missed),
        sizes=np.append(sums(items.units, sizes, units), size_of_a_missed),
        copies=np.append(np.ones(units), items.missed),
        one_item=float(sizes @ sizes),
    )


def terms_by_influence(first: Influence, second: Influence, difference: float) -> UnitTerms:
    """Return the terms of any measure: a unit's share of the difference, and its influence."""
    gains = first.of_units - second.of_units + difference * first.unit_shares
    unseen = float(np.sqrt((first.further_variance + second.further_variance) / 2))
    return UnitTerms(gains, first.unit_shares, np.ones(len(gains)), unseen)


def unseen_noise(first: CountedItems, second: CountedItems, positives: float) -> float:
    """Return the noise in a difference that resampling cannot show, as a standard deviation.

    It comes from items that would each decide far more than those that were seen: heavy rows, or
    any positive if there are so few that they cannot show what a freer selection gains.
    """
    imagined = []
    if first.task.truth.weights is not None:
        imagined += _heavy_items(first, second)
    if positives < _FEW_POSITIVES and _one_selects_more_freely(first.counts, second.counts):
        weight = typical_size(first.items.weights[first.items.is_true])
        imagined += [(weight, _HIT, _MISS), (weight, _MISS, _HIT)]
    effects = [
        np.abs(_rise(first, weight * to_first) - _rise(second, weight * to_second)).max()
        for weight, to_first, to_second in imagined
        if weight > 0
    ]
    return float(max(effects, default=0)) / _DEVIATIONS


def _heavy_items(first: CountedItems, second: CountedItems) -> list[tuple[float, Ints, Ints]]:
    """Return each kind of item's excess weight, and its outcome under each prediction."""
    one, other = first.items, second.items
    weights = np.concatenate([one.weights, other.weights])
    seen = float(ratio(weights.sum(), np.count_nonzero(weights)))
    is_shared = np.isin(one.positions, other.positions[other.is_predicted])
    is_own = ~np.isin(other.positions, one.positions[one.is_predicted])
    misses = one.weights[~one.is_predicted & ~is_shared]
    rejections = true_negative_weights(first.task, one, other)

    def unseen_among(items: PositiveItems, wanted: Bools) -> UnseenWeights:
        selected = items.is_predicted & wanted
        hits, alarms = (items.weights[selected & each] for each in (items.is_true, ~items.is_true))
        return UnseenWeights.like(hits, alarms, misses, rejections)

    both = unseen_among(one, is_shared)
    only_first = unseen_among(one, ~is_shared)
    only_second = unseen_among(other, is_own)
    kinds = [
        (both.fn, _MISS, _MISS),
        (both.fp, _FALSE_ALARM, _FALSE_ALARM),
        (only_first.tp, _HIT, _MISS),
        (only_first.fp, _FALSE_ALARM, _REJECTION),
        (only_second.tp, _MISS, _HIT),
        (only_second.fp, _REJECTION, _FALSE_ALARM),
    ]
    return [(excess_weight(weight, seen), a, b) for weight, a, b in kinds]


def _one_selects_more_freely(first: SetCounts, second: SetCounts) -> bool:
    more_hits = first.confusion.tp.sum() - second.confusion.tp.sum()
    more_alarms = first.confusion.fp.sum() - second.confusion.fp.sum()
    return bool(more_alarms != 0 and more_hits * more_alarms >= 0)


def _rise(prediction: CountedItems, item: Floats) -> Floats:
    """Return how far the mean score would rise if each set in turn had the unseen items."""
    objective = prediction.objective
    counts = prediction.counts
    with_items = Confusion(*(np.array(counts.confusion) + _UNSEEN_ITEMS * item[:, None]))
    return counts.shares * (objective(with_items) - objective(counts.confusion))
