"""A histogram of labelled scores that keeps to a fixed size (docs/math.md, "Streams")."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from fbeta._core.jit import as_doubles, bare_kernel, read_only, subkernel
from fbeta._core.lanes import prefetch_one
from fbeta._core.narrowing import COUNT, HIGH, LOW, MAGNITUDE, Cells, order_key
from fbeta._core.types import Array, Bools, Floats, Ints

# After LOW and HIGH, a cell has these two weights.
_POSITIVE = 2
_NEGATIVE = 3
_CELL_COUNT = 0  # An octave's totals have this column, and those two.

_FRACTION_BITS = 52
_OCTAVES = 1 << 12  # One for each sign and exponent.
# This share of the cells follows the weight of all items, in case positives turn up there later.
_RESERVE = 0.1
_BLOCK = 256
_WORTH_AN_INDEX = 1 << 13  # Fewer items are sorted in about the time that it takes to make.


@dataclass(frozen=True)
class Sketch:
    """The occupied cells, ascending. Scores share one if their bits agree but for the last few.

    How many bits are dropped is set for each octave, and only ever grows, so cells merge but never
    overlap. Every sum is exact: all that is lost is the order within a cell.
    """

    cells: Floats = field(default_factory=lambda: np.empty((0, 4)))
    dropped: Ints = field(default_factory=lambda: np.zeros(_OCTAVES, np.uint8))

    def add(self, scores: Array, positive: Bools, weights: Array | None, capacity: int) -> Self:
        """Return the sketch with these items too, in at most `capacity` cells."""
        scores = as_doubles(scores)
        sketch = self
        # Most items have a cell waiting if the sketch has been full, or if the scores repeat.
        if self.dropped.any() or (len(self.cells) and len(scores) >= _WORTH_AN_INDEX):
            sketch, strays = self._absorb(scores, positive, weights)
            if len(strays) == 0:
                return sketch
            scores = scores[strays]
            positive = positive[strays]
            weights = None if weights is None else weights[strays]

        amounts = np.ones(len(scores)) if weights is None else weights.astype(np.float64)
        order = scores.argsort()
        order = order[amounts[order] > 0]
        cells = np.empty((len(order), 4))
        cells[:, LOW] = cells[:, HIGH] = scores[order]
        cells[:, _POSITIVE] = (amounts * positive)[order]
        cells[:, _NEGATIVE] = (amounts * ~positive)[order]
        return sketch.merge(type(self)(cells), capacity)

    def _absorb(self, scores: Floats, positive: Bools, weights: Array | None) -> tuple[Self, Ints]:
        """Add the items whose bucket has a cell, and return the positions of the others too."""
        cells = self.cells.copy()
        strays = np.empty(len(scores), np.intp)
        count = _add_to_cells(
            scores,
            read_only(np.ascontiguousarray(positive)),
            as_doubles(np.empty(0) if weights is None else weights),
            read_only(self.dropped),
            *_index(cells, self.dropped),
            np.empty(_BLOCK, np.uint32),
            cells,
            strays,
        )
        return type(self)(cells, self.dropped), strays[:count]

    def as_cells(self) -> Cells:
        """Return descending cells with the amounts of `Totals`. Each counts as one item."""
        return Cells(np.insert(self.cells[::-1], COUNT, 1, axis=1))

    def merge(self, other: Self, capacity: int) -> Self:
        """Return the items of both, in at most `capacity` cells, or one for each octave in use."""
        dropped = np.maximum(self.dropped, other.dropped)
        cells = _fuse(self.cells, other.cells, dropped)
        if len(cells) > capacity:
            dropped = _coarsen(cells, dropped, capacity)
            cells = _fuse(cells, cells[:0], dropped)
        return type(self)(cells.copy(), dropped)  # A view would keep a row for each item alive.


def _keys(scores: Floats) -> Ints:
    """Return integers that are in the order of these ascending scores."""
    keys = scores.copy().view(np.int64)
    signed = keys[: np.searchsorted(scores, 0, side="right")]
    np.negative(signed & MAGNITUDE, out=signed)
    return keys


def _index(cells: Floats, dropped: Ints) -> tuple[Ints, Ints]:
    """Lay even slots over each octave's cells, about one for each, to look scores up in.

    The first array has each octave's shift and base, and the second each slot's first cell. A score
    beyond its octave's cells gets some other slot, which does no harm.
    """
    keys = _keys(cells[:, LOW])
    edges = np.searchsorted(keys >> _FRACTION_BITS, np.arange(_OCTAVES + 1) - _OCTAVES // 2)
    used = np.flatnonzero(np.diff(edges))
    counts = np.diff(edges)[used]
    lows = keys[edges[used]]
    highs = keys[edges[used + 1] - 1]
    shifts = np.maximum(np.frexp((highs - lows) // (4 * counts))[1], dropped[used]).astype(np.int64)
    sizes = (highs >> shifts) - (lows >> shifts) + 1
    ends = sizes.cumsum()
    bases = (lows >> shifts) - (ends - sizes)
    octaves = np.zeros((_OCTAVES, 2), np.int64)
    octaves[used] = np.column_stack([shifts, bases])
    slots = (keys >> shifts.repeat(counts)) - bases.repeat(counts)
    return octaves, np.append(0, np.bincount(slots).cumsum()).astype(np.uint32)


@bare_kernel
def _add_to_cells(
    scores: Floats,
    positive: Bools,
    weights: Floats,
    dropped: Ints,
    octaves: Ints,
    starts: Ints,
    slots: Ints,
    cells: Floats,
    strays: Ints,
) -> int:
    """Add each item to the cell of its bucket, or else to the `strays`, and count those."""
    count = 0
    last_slot = np.uint64(len(starts) - 2)
    for first in range(0, len(scores), len(slots)):
        block = scores[first : first + len(slots)]
        # The look-ups come first, without a branch, so that their waits for memory overlap.
        for i in range(len(block)):
            key = order_key(block[i], 0)
            octave = _octave(key)
            slot = np.uint64((key >> (octaves[octave, 0] & 63)) - octaves[octave, 1])
            slots[i] = slot if slot < last_slot else last_slot
            prefetch_one(cells[starts[slots[i]]], 0)
        for i in range(len(block)):
            score = block[i]
            item = np.uint64(first + i)
            weight = weights[item] if len(weights) else 1.0
            cell = cells[starts[slots[i]]]
            if not (cell[LOW] <= score) & (score <= cell[HIGH]):
                at = _cell_of(score, starts[np.int64(slots[i]) :], cells, dropped)
                if at < 0:
                    strays[count] = item
                    count += 1
                if at < 0 or weight == 0:
                    continue
                cell = cells[at]
                cell[LOW] = score if score < cell[LOW] else cell[LOW]
                cell[HIGH] = score if score > cell[HIGH] else cell[HIGH]
            cell[np.uint64(_NEGATIVE - positive[item])] += weight
    return count


@subkernel
def _cell_of(score: float, starts: Ints, cells: Floats, dropped: Ints) -> int:
    """Find the cell of the score's bucket between the first two `starts`, or return -1."""
    start = int(np.int64(starts[0]))
    stop = int(np.int64(starts[1]))
    key = order_key(score, 0)
    shift = np.int64(dropped[_octave(key)])
    while start < stop:
        middle = (start + stop) >> 1
        bucket = order_key(cells[middle, LOW], 0) >> shift
        if bucket == key >> shift:
            return middle
        if bucket < key >> shift:
            start = middle + 1
        else:
            stop = middle
    return -1


@subkernel
def _octave(key: int) -> np.uint64:
    return np.uint64((key >> _FRACTION_BITS) + _OCTAVES // 2)


def _fuse(first: Floats, second: Floats, dropped: Ints) -> Floats:
    """Merge two tables of cells, and join those that share a bucket."""
    fused = np.empty((len(first) + len(second), 4))
    return fused[: _merge_into(as_doubles(first), as_doubles(second), read_only(dropped), fused)]


@bare_kernel
def _merge_into(first: Floats, second: Floats, dropped: Ints, fused: Floats) -> int:
    i = j = count = previous = 0
    while i + j < len(fused):
        is_first = j == len(second) or (i < len(first) and first[i, LOW] <= second[j, LOW])
        cell = first[i] if is_first else second[j]
        i += is_first
        j += not is_first
        key = order_key(cell[LOW], 0)
        shift = np.int64(dropped[_octave(key)])
        bucket = int(key >> shift << shift)
        if count and bucket == previous:
            last = fused[count - 1]
            last[HIGH] = cell[HIGH] if cell[HIGH] > last[HIGH] else last[HIGH]
            last[_POSITIVE] += cell[_POSITIVE]
            last[_NEGATIVE] += cell[_NEGATIVE]
        else:
            for column in range(4):
                fused[count, column] = cell[column]
            count += 1
        previous = bucket
    return count


def _coarsen(cells: Floats, dropped: Ints, size: int) -> Ints:
    """Choose the bits to drop to leave at most `size` cells, of about equal positive weight.

    That weight is what bounds the loss. Two neighbours fuse once the highest bit in which they
    differ is dropped, so each boundary has a price, and the cheapest go.
    """
    # For each octave and number of dropped bits, count the boundaries that go and the cells left.
    boundaries = np.zeros((_OCTAVES, _FRACTION_BITS + 1), np.int32)
    totals = np.zeros((_OCTAVES, 4))
    _survey_octaves(as_doubles(cells), boundaries, totals)
    used = np.flatnonzero(totals[:, _CELL_COUNT] > 1)
    fused = boundaries[used]
    left = totals[used, _CELL_COUNT, None] - fused.cumsum(axis=1)

    # The price is the mean worth of a cell that is left. Pay the lowest until enough have gone.
    positive = totals[:, _POSITIVE]
    weight = positive + totals[:, _NEGATIVE]
    worth = positive / (positive.sum() or 1) + _RESERVE * weight / weight.sum()
    prices = worth[used, None] / left
    order = prices.argsort(axis=None)
    enough = np.searchsorted(fused.ravel()[order].cumsum(), len(cells) - size)
    highest_price = prices.ravel()[order[: enough + 1]].max(initial=0)
    paid = (prices <= highest_price) & (fused > 0)
    most_bits = np.where(paid, np.arange(_FRACTION_BITS + 1), 0).max(axis=1)
    coarser = dropped.copy()
    coarser[used] = np.maximum(dropped[used], most_bits)
    return coarser


@bare_kernel
def _survey_octaves(cells: Floats, boundaries: Ints, totals: Floats) -> None:
    """Count each octave's cells and weights, and its boundaries by the bits that part them."""
    previous = 0
    for i in range(len(cells)):
        key = order_key(cells[i, LOW], 0)
        octave = _octave(key)
        if totals[octave, _CELL_COUNT]:
            # As a float, the difference has its highest bit for an exponent.
            exponent = np.float64(key ^ previous).view(np.int64) >> _FRACTION_BITS
            boundaries[octave, exponent - 1022] += 1
        totals[octave, _CELL_COUNT] += 1
        totals[octave, _POSITIVE] += cells[i, _POSITIVE]
        totals[octave, _NEGATIVE] += cells[i, _NEGATIVE]
        previous = key
