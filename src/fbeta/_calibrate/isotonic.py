"""Isotonic regression, drawn towards Platt's line where its blocks are small.

All columns are fitted at once. Their entries lie end to end, and no block spans two of them.
"""

from typing import NamedTuple

import numpy as np

from fbeta._calibrate.kernels import pool_violators
from fbeta._calibrate.links import Links
from fbeta._calibrate.odds import logit, sigmoid
from fbeta._calibrate.sample import Sample
from fbeta._core.types import Bools, Floats, Ints

# Each block gets this many further items, labelled by Platt's line, so none is 0 or 1.
_PRIOR_ITEMS = 10
_SUREST = 1e-12
_ROUNDING = 1e-12
# The share of Platt's slope that a level stretch keeps, so that it ties no scores.
_LEVEL = 0.01
# A jump in the rate shows at four standard errors.
_SHOWS = 4**2


class _Knots(NamedTuple):
    """Points of the columns' curves."""

    columns: Ints
    scores: Floats
    log_odds: Floats

    def at(self, index: Bools | Ints) -> "_Knots":
        return _Knots(self.columns[index], self.scores[index], self.log_odds[index])


def fit_isotonic(sample: Sample, platt: Links) -> Links:
    """Curves through the centres of the blocks: unlike their steps, they keep scores apart."""
    entries = _without_ties(sample)
    blocks = _smoothed_blocks(entries, platt)
    rates = blocks.positives / blocks.weights
    centres = _Knots(blocks.columns, blocks.scores, logit(rates))
    knots = _in_order(centres, *_shoulders(entries, blocks, rates))
    before, after = _level_ends(entries, knots, platt.slopes)
    knots = _in_order(before, knots, after)
    rising = _above_all_before(knots.scores, knots.columns)  # Rounding can tie them.
    knots = knots.at(rising & _above_all_before(knots.log_odds, knots.columns))
    edges = np.searchsorted(knots.columns, np.arange(sample.count + 1))
    return Links(edges, knots.scores, knots.log_odds, platt.slopes)


def _without_ties(sample: Sample) -> Sample:
    is_new = np.append(True, sample.scores[1:] > sample.scores[:-1])
    is_new[sample.edges[:-1]] = True
    if is_new.all():
        return sample
    starts = np.flatnonzero(is_new)
    weights = np.add.reduceat(sample.weights, starts)
    positives = np.add.reduceat(sample.positives, starts)
    return Sample(sample.scores[starts], weights, positives, sample.columns[starts], sample.count)


def _smoothed_blocks(entries: Sample, platt: Links) -> Sample:
    """An entry for each block, whose positives include what the prior says."""
    is_start = _isotonic_starts(entries)
    is_start[_inner_edges_of_pure_ends(entries)] = True
    blocks = _merged(entries, is_start)
    by_platt = entries.weights * sigmoid(platt(entries.scores, entries.columns))
    expected = np.add.reduceat(by_platt, np.flatnonzero(is_start))
    size = blocks.weights
    rates = (blocks.positives + _PRIOR_ITEMS * expected / size) / (size + _PRIOR_ITEMS)
    positives = np.clip(rates, _SUREST, 1 - _SUREST) * size
    blocks = Sample(blocks.scores, size, positives, blocks.columns, blocks.count)
    return _merged(blocks, _isotonic_starts(blocks))  # The prior can put neighbours out of order.


def _isotonic_starts(sample: Sample) -> Bools:
    is_start = np.empty(len(sample.scores), bool)
    found = sample.positives.copy()
    pool_violators(found, sample.weights.copy(), sample.columns, _ROUNDING, is_start)
    return is_start


def _merged(sample: Sample, is_start: Bools) -> Sample:
    starts = np.flatnonzero(is_start)
    weights = np.add.reduceat(sample.weights, starts)
    centres = np.add.reduceat(sample.weights * sample.scores, starts) / weights
    positives = np.add.reduceat(sample.positives, starts)
    return Sample(centres, weights, positives, sample.columns[starts], sample.count)


def _inner_edges_of_pure_ends(entries: Sample) -> Ints:
    """Where to split a one-class end block. Without a knot there, the curve would rise early."""
    first = entries.edges[:-1]
    last = entries.edges[1:] - 1
    after = np.cumsum(entries.weights)
    before = after - entries.weights
    positive_from = np.where(entries.positives > 0, before, entries.for_each_entry(after[last]))
    is_mixed = entries.positives < entries.weights
    negative_to = np.where(is_mixed, after, entries.for_each_entry(before[first]))
    first_positive = np.minimum.reduceat(positive_from, first)
    last_negative = np.maximum.reduceat(negative_to, first)
    places = np.array([first_positive - _PRIOR_ITEMS, last_negative + _PRIOR_ITEMS])
    edges = np.searchsorted(before, places - _ROUNDING * before[last])
    return np.asarray(edges[(first < edges) & (edges <= last)])


def _shoulders(entries: Sample, blocks: Sample, rates: Floats) -> list[_Knots]:
    """Knots on either side of a jump that is too sharp to be a slope."""
    lower = np.flatnonzero(blocks.columns[1:] == blocks.columns[:-1])
    upper = lower + 1
    log_odds = logit(rates)
    rise = _LEVEL * (log_odds[upper] - log_odds[lower])
    middle = (rates[upper] + rates[lower]) / 2
    jump = rates[upper] - rates[lower]
    reach = _SHOWS * middle * (1 - middle) / jump**2  # The items that it takes to show the jump.
    boundary = np.cumsum(blocks.weights)[lower]
    passed = np.cumsum(entries.weights)

    shoulders = []
    # A shoulder lies `reach` items from the boundary, on either side whose block has the room.
    for side, block in ((-1, lower), (1, upper)):
        columns = blocks.columns[block]
        at = np.searchsorted(passed, boundary + side * reach)
        at = np.clip(at, entries.edges[columns], entries.edges[columns + 1] - 1)
        knots = _Knots(columns, entries.scores[at], log_odds[block] - side * rise)
        shoulders.append(knots.at(blocks.weights[block] > 4 * reach))
    return shoulders


def _level_ends(entries: Sample, knots: _Knots, slopes: Floats) -> tuple[_Knots, _Knots]:
    """Where the outermost item is of the wrong class, the rate levels off rather than go on."""
    first = entries.edges[:-1]
    last = entries.edges[1:] - 1
    span = entries.scores[last] - entries.scores[first]
    rise = _LEVEL * slopes * span
    columns = np.arange(entries.count)
    lowest = knots.at(np.searchsorted(knots.columns, columns))
    highest = knots.at(np.searchsorted(knots.columns, columns, side="right") - 1)
    before = _Knots(columns, lowest.scores - span, lowest.log_odds - rise)
    after = _Knots(columns, highest.scores + span, highest.log_odds + rise)
    ends_negative = entries.positives[last] < entries.weights[last]
    return before.at(entries.positives[first] > 0), after.at(ends_negative)


def _in_order(*parts: _Knots) -> _Knots:
    knots = _Knots(*map(np.concatenate, zip(*parts, strict=True)))
    return knots.at(np.lexsort((knots.scores, knots.columns)))


def _above_all_before(values: Floats, columns: Ints) -> Bools:
    """Within each column."""
    # By rank, each column can be lifted above all before it, without rounding.
    ranks = np.searchsorted(np.sort(values), values) + len(values) * columns.astype(np.int64)
    return np.append(True, ranks[1:] > np.maximum.accumulate(ranks)[:-1])
