"""The difference between two scores, as a sum of terms from independent units."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fbeta._assess.influence import Influence
from fbeta._assess.limits import support_effect
from fbeta._assess.units import PositiveItems, Prediction, typical_size
from fbeta._assess.unseen import (
    UnseenWeights,
    excess_weight,
    true_negative_weights,
    unseen_share,
)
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


class UnitTerms(NamedTuple):
    """What each unit brings to a difference of scores."""

    gains: Floats  # They add up to the difference.
    sizes: Floats  # How much of the score the unit decides.
    copies: Floats  # How many units each entry stands for.
    one_item: float  # About how far one more disagreement would move the difference.
    noise: float = 0.0  # The deviation that heavy items which the sample lacks would add.

    def shifted(self, amount: float) -> "UnitTerms":
        """The terms of a difference that is so much higher."""
        shares = self.sizes / (self.sizes @ self.copies)
        return self._replace(gains=self.gains + amount * shares)

    def with_imagined_unit(self) -> "UnitTerms":
        """With the `noise` as a unit that is as likely to raise the difference as to lower it."""
        return self._replace(
            gains=np.append(self.gains, [self.noise, -self.noise]),
            sizes=np.append(self.sizes, [0, 0]),
            copies=np.append(self.copies, [0.5, 0.5]),
            noise=0.0,
        )


def terms_of_sets(units: Ints, counts: Sequence[SetCounts], scores: Floats) -> UnitTerms:
    """Where each set lies within a unit, its term is its share of its own difference.

    `scores` has a row for each prediction. Their shares differ if one leaves out more sets.
    """
    first, second = scores
    shares, other_shares = (each.shares for each in counts)
    centre = (shares @ first + other_shares @ second) / 2
    gains = sums(units, shares * (first - second) + (shares - other_shares) * (second - centre))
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
    """Where sets span units, the terms are sums over the units' items."""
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
    """The terms of one prediction's ``score - common``: the units', then each set's missed items.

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
    """For any measure: each unit has its share of the difference, and its pull on both scores."""
    gains = first.of_units - second.of_units + difference * first.unit_shares
    unseen = float(np.sqrt((first.further_variance + second.further_variance) / 2))
    return UnitTerms(gains, first.unit_shares, np.ones(len(gains)), unseen)


def unseen_noise(first: Prediction, second: Prediction, positives: float) -> float:
    """The noise in a difference that resampling cannot show, as a standard deviation.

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


def _heavy_items(first: Prediction, second: Prediction) -> list[tuple[float, Ints, Ints]]:
    """For each kind of item, its excess weight and its outcome under each prediction."""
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


def _rise(prediction: Prediction, item: Floats) -> Floats:
    """How far the mean score would rise if each set in turn had the unseen items."""
    objective = prediction.task.objective
    counts = prediction.counts
    with_items = Confusion(*(np.array(counts.confusion) + _UNSEEN_ITEMS * item[:, None]))
    return counts.shares * (objective(with_items) - objective(counts.confusion))
