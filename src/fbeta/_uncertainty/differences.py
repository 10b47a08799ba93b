"""The difference between two scores, as a sum of terms from independent units."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fbeta._base.arithmetic import ratio, sums
from fbeta._base.types import Floats, Ints
from fbeta._objectives.proportion import Proportion
from fbeta._scoring.counts import SetCounts
from fbeta._uncertainty.influence import Influence
from fbeta._uncertainty.limits import support_effect
from fbeta._uncertainty.units import PositiveItems


class UnitTerms(NamedTuple):
    """What each unit brings to a difference of scores."""

    gains: Floats  # They add up to the difference.
    sizes: Floats  # How much of the score the unit decides.
    copies: Floats  # How many units each entry stands for.
    one_item: float  # About how far one more disagreement would move the difference.

    def shifted(self, amount: float) -> "UnitTerms":
        """The terms of a difference that is so much higher."""
        shares = self.sizes / (self.sizes @ self.copies)
        return self._replace(gains=self.gains + amount * shares)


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
    return UnitTerms(gains, sizes, np.ones(len(gains)), one_item)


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
