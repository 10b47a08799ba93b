"""Candidate pairs of records, each of which has at most one partner (docs/math-sets.md).

The *rivals* of a pair are the other pairs of its records.
"""

from typing import NamedTuple

import numpy as np

from fbeta._core.conflicts import Claims, survivors
from fbeta._core.jit import bare_kernel
from fbeta._core.types import Array, Bools, Floats, Ints

# From 6 rounds to 40, held-out scores differ by less than their noise. The number is fixed, so that
# a pair's chance does not depend on records that it has nothing to do with.
_ROUNDS = 8
# A product of three weights within this limit is still a float.
_MOST_LOG_WEIGHT = 200.0


class Pairs(NamedTuple):
    """The pairs in the order of their keys, so that the order of the user's rows changes nothing.

    The methods take and give values in this order.
    """

    rows: Ints  # The user's row of each pair.
    # For each of one or two keys, the number of each pair's record. No two keys share a number.
    records: Ints

    @property
    def key_count(self) -> int:
        return len(self.records)

    def by_row(self, values: Array) -> Array:
        """Put a value for each pair back in the order of the user's rows."""
        restored = np.empty_like(values)
        restored[self.rows] = values
        return restored

    def with_rivals(self, values: Array) -> Floats:
        """Return the sum of the values over each pair's record, or the larger of two such sums."""
        totals = [np.bincount(records, values)[records] for records in self.records]
        return np.asarray(np.max(totals, axis=0))

    def matching(self, priority: Array, least: float = -np.inf) -> Bools:
        """Pair greedily, from the highest priority down to the `least`."""
        eligible = np.flatnonzero(priority >= np.float64(least))
        claims = Claims.of_rows(self.records.take(eligible, axis=1).T)
        selected = np.zeros(len(priority), bool)
        selected[eligible] = survivors(priority[eligible], claims)
        return selected

    def log_odds(self, log_weights: Floats) -> Floats:
        """Return each pair's log-odds, if a matching is as likely as the product of its weights.

        This is belief propagation, which is exact for one key. A pair's *bid* for one of its
        records is its weight, divided by the competition that it meets at the other.
        """
        weights = log_weights.clip(-_MOST_LOG_WEIGHT, _MOST_LOG_WEIGHT)
        np.exp(weights, out=weights)
        bids: Floats = weights.copy()
        sides = list(self.records) * _ROUNDS if self.key_count == 2 else list(self.records)
        offers = np.empty((int(self.records.max(initial=0)) + 1, 2))

        for records in sides[:-1]:
            _divide_by_competition(weights, bids, records, offers)
        _divide_by_competition(bids, bids, sides[-1], offers)
        np.log(bids, out=bids)
        return bids


@bare_kernel
def _divide_by_competition(amounts: Floats, bids: Floats, records: Ints, offers: Floats) -> None:
    """Replace each bid by its amount, divided by 1 plus the other bids for the same record.

    A record's highest bid is kept apart from the sum of the rest, which it might round away.
    """
    for record in range(len(offers)):
        offers[record, 0] = 0.0
        offers[record, 1] = 1.0

    for pair in range(len(bids)):
        record = records[pair]
        highest = offers[record, 0]
        offers[record, 0] = max(highest, bids[pair])
        offers[record, 1] += min(highest, bids[pair])

    for pair in range(len(bids)):
        record = records[pair]
        bids[pair] = amounts[pair] / (offers[record, 1] + (offers[record, 0] - bids[pair]))
