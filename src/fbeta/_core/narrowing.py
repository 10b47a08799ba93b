"""Finding the best cut of a long set without sorting it (docs/math.md, "Narrowing").

A first pass sums the items up in a table of cells, each an interval of scores. A bound says which
cells are still open: could hold a better cut than their edges. Those are split, and so on until
none is open. Once the open cells' items are few, they are kept, and the data is not read again.

Cells are split evenly in the bits of the floats, so each round gains several bits at any scale,
and outliers do no harm.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from fbeta._core.jit import as_floats, bare_kernel, kernel
from fbeta._core.streams import Items, Stream, join_items
from fbeta._core.types import Array, Bools, Floats, Ints

# A function that gives each item a row of what it adds to its cell. The row starts with a count,
# which is 1, or 0 to leave the item out. The function must pickle, to travel to Dask's workers.
Amounts: TypeAlias = Callable[[Items], Floats]

_MOST_KEPT = 1 << 23
_FEW_BUCKETS = 1 << 8
_MANY_BUCKETS = 1 << 13
_ITEMS_AT_ONCE = 1 << 13  # Few enough for their amounts to stay in cache.

# The columns of a table of cells, which `Cells` names for all but kernels. A cell sums up all
# items with a score in [LOW, HIGH]. COUNT is its first amount, and each algorithm adds its own.
LOW = 0
HIGH = 1
COUNT = 2

MAGNITUDE = 0x7FFF_FFFF_FFFF_FFFF
_INFINITE = 0x7FF0_0000_0000_0000


# The table of cells.


class Cells:
    """Intervals of scores, a row each, with sums over the items that they hold."""

    __slots__ = ("table",)

    def __init__(self, table: Floats) -> None:
        self.table = table

    @classmethod
    def of(cls, ranges: Floats, amounts: Array) -> "Cells":
        """Make cells from their lowest and highest scores, and their amounts."""
        return cls(np.column_stack([ranges, amounts]))

    @classmethod
    def empty(cls, count: int, amounts: int) -> "Cells":
        """Make `count` cells without an item, each with room for so many `amounts`."""
        cells = cls(np.zeros((count, COUNT + amounts)))
        cells.ranges[:] = np.inf, -np.inf
        return cells

    @classmethod
    def concatenate(cls, parts: Sequence["Cells"]) -> "Cells":
        return cls(np.concatenate([part.table for part in parts]))

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, rows: slice | Array) -> "Cells":
        if isinstance(rows, slice):
            return Cells(self.table[rows])
        # On short rows, these two take a third of the time of indexing.
        if rows.dtype == bool:
            return Cells(self.table.compress(rows, axis=0))
        return Cells(self.table.take(rows, axis=0))

    @property
    def low(self) -> Floats:
        """The lowest score in each cell."""
        return self.table[:, LOW]

    @property
    def high(self) -> Floats:
        """The highest score in each cell."""
        return self.table[:, HIGH]

    @property
    def ranges(self) -> Floats:
        """The columns `low` and `high`, side by side."""
        return self.table[:, :COUNT]

    @property
    def count(self) -> Floats:
        return self.table[:, COUNT]

    @property
    def amounts(self) -> Floats:
        """The number of items, followed by whatever else the algorithm sums."""
        return self.table[:, COUNT:]

    @property
    def can_split(self) -> Bools:
        """Whether the cell may hold more than one score."""
        return self.low < self.high

    def occupied(self) -> "Cells":
        """Return the cells that hold an item."""
        return self[self.count > 0]

    def cumulative(self) -> Floats:
        """Return the summed amounts before each cell, and after the last."""
        return running_sums(np.ascontiguousarray(self.amounts))

    def merge(self, other: "Cells") -> "Cells":
        """Add up two tables that have the same buckets."""
        merged = Cells(self.table + other.table)
        np.minimum(self.low, other.low, out=merged.low)
        np.maximum(self.high, other.high, out=merged.high)
        return merged


# The passes that split its open cells.


class Split(NamedTuple):
    """A request to split some intervals into buckets, and keep up to `room` of their items."""

    lows: Floats
    highs: Floats
    parts: Array
    room: int

    @classmethod
    def of(cls, lows: Floats, highs: Floats, counts: Floats, room: int) -> Self:
        """Plan to split these ascending intervals, which hold `counts` items."""
        total = counts.sum()
        buckets = _FEW_BUCKETS  # Kept items are cheap to split again.
        if total > room:
            buckets = _MANY_BUCKETS
            room = 0
        buckets_an_item = min(4, buckets / max(total, 1))
        parts = np.maximum(counts * buckets_an_item, 8).astype(np.int64)
        return cls(lows.copy(), highs.copy(), parts, room)

    def run(self, amounts: Amounts, items: Items) -> "Buckets":
        """Sum up one set's items in the buckets."""
        shifts, bases, size = _plan_splits(self.lows, self.highs, self.parts)
        scores = as_floats(items.values)
        positions, values, codes = _locate(scores, self.lows, self.highs, shifts, bases)
        inside = Items(values, *[array[positions] for array in items.arrays[1:]])
        cells = Cells.empty(size, amounts(inside.at(slice(0))).shape[1])
        lost = np.zeros(cells.amounts.shape)
        for start in range(0, len(codes), _ITEMS_AT_ONCE):
            some = slice(start, start + _ITEMS_AT_ONCE)
            _tabulate(codes[some], values[some], amounts(inside.at(some)), cells.table, lost)
        return Buckets.of(cells, [inside], len(positions), self.room)

    def covers(self, other: "Split") -> bool:
        """Tell whether each of the other's intervals lies within one of these."""
        at = np.searchsorted(self.lows, other.lows, side="right") - 1
        return bool(at[0] >= 0 and np.all(other.highs <= self.highs[at]))


class Buckets(NamedTuple):
    """The result of a `Split`: its cells, ascending, and their items if there was room."""

    cells: Cells
    kept: list[Items]
    found: int
    room: int

    @classmethod
    def of(cls, cells: Cells, items: list[Items], found: int, room: int) -> Self:
        """Make a result, which drops the items if there is no room for them."""
        return cls(cells, items if found <= room else [], found, room)

    def merge(self, other: "Buckets") -> "Buckets":
        cells = self.cells.merge(other.cells)
        return Buckets.of(cells, self.kept + other.kept, self.found + other.found, self.room)


@dataclass
class Narrowing:
    """One set's table of cells, from high scores to low, and the rule that keeps a cell open."""

    cells: Cells
    is_open: Callable[[Cells], Bools]
    _kept: tuple[Split, Items] | None = None

    def absorb(self, split: Split, buckets: Buckets) -> None:
        """Add the result of a split, whose cells must overlap none in the table."""
        cells = Cells.concatenate([self.cells, buckets.cells]).occupied()
        self.cells = cells[np.argsort(-cells.low, kind="stable")]
        if buckets.kept:
            self._kept = split, join_items(buckets.kept)

    def advance(self, amounts: Amounts, room: int) -> Split | None:
        """Go as far as the kept items allow; return the split that needs a pass, if one does."""
        while (is_open := self.is_open(self.cells)).any():
            opened = self.cells[is_open][::-1]
            self.cells = self.cells[~is_open]
            split = Split.of(opened.low, opened.high, opened.count, room)
            if self._kept is None:
                return split
            earlier, items = self._kept
            if not earlier.covers(split):
                return split
            self.absorb(split, split.run(amounts, items))
        return None


def narrow(stream: Stream, amounts: Amounts, sets: Sequence[Narrowing]) -> None:
    """Split cells until none is open. All sets of the stream share each pass."""
    room = room_for_items(stream)
    active = list(range(len(sets)))
    while True:
        wanted = {row: sets[row].advance(amounts, room) for row in active}
        splits = {row: split for row, split in wanted.items() if split is not None}
        if not splits:
            return
        active = list(splits)
        results = stream.reduce(partial(_run_splits, amounts, splits), merge_buckets)
        for (row, split), buckets in zip(splits.items(), results, strict=True):
            sets[row].absorb(split, buckets)


def room_for_items(stream: Stream, share: float = 1 / 32) -> int:
    """Return how many items of each set may be kept between passes."""
    count, size = stream.shape
    return min(max(int(size * share), 1 << 15), _MOST_KEPT // max(count, 1))


def merge_buckets(first: list[Buckets], second: list[Buckets]) -> list[Buckets]:
    """Merge each set's buckets from two chunks."""
    return list(map(Buckets.merge, first, second))


def _run_splits(amounts: Amounts, splits: dict[int, Split], chunk: Items) -> list[Buckets]:
    return [split.run(amounts, chunk.at(row)) for row, split in splits.items()]


# Kernels that put scores into buckets by their bits, which works at any scale.


@kernel
def order_key(value: float, floor: int) -> int:
    """Return an integer that orders as `value` does. Magnitudes up to `floor` count as zero."""
    bits = int(np.float64(value).view(np.int64))
    size = (bits & MAGNITUDE) - floor
    size = size if size > 0 else 0
    return -size if bits < 0 else size


@kernel
def shift_for(low_key: int, high_key: int, parts: int) -> int:
    """Return how many low bits to drop for the keys to span at most `parts` (2+) buckets."""
    shift = 0
    while (high_key >> shift) - parts >= low_key >> shift:  # In this order nothing overflows.
        shift += 1
    return shift


@kernel
def grid_codes(values: Floats, floor: int, shift: int, first: int, size: int, codes: Array) -> bool:
    """Write each value's bucket, clamped to the grid's `size`; say whether all are finite."""
    largest = 0
    for i in range(len(values)):
        largest = max(largest, int(np.float64(values[i]).view(np.int64)) & MAGNITUDE)
        codes[i] = min(max(order_key(values[i], floor) >> shift, first), first + size - 1) - first
    return bool(largest < _INFINITE)


@kernel
def count_codes(codes: Array, positive: Bools, size: int) -> Ints:
    """Count the negatives and the positives in each bucket. This overwrites `codes`."""
    # The two outer buckets may take most items. Spread over eight counters each, their increments
    # need not wait for one another.
    for i in range(len(codes)):
        code = codes[i]
        spare = size + 2 * (i & 7) + (code > 0)
        codes[i] = 2 * (spare if (code == 0) | (code == size - 1) else code) + positive[i]
    counts = np.zeros(2 * (size + 16), np.uint32)
    for code in codes:
        counts[code] += 1
    for spare in range(32):  # Bit 1 of a spare counter tells the bucket, and bit 0 the label.
        counts[(2 * size - 2 if spare & 2 else 0) + (spare & 1)] += counts[2 * size + spare]
    return counts[: 2 * size].reshape(size, 2)


@kernel
def _plan_splits(lows: Floats, highs: Floats, parts: Ints) -> tuple[Ints, Ints, int]:
    """Return the shifts and bases that split the intervals, and the number of buckets."""
    shifts = np.empty(len(lows), np.int64)
    bases = np.empty(len(lows), np.int64)
    size = 0
    for i in range(len(lows)):
        low = order_key(lows[i], 0)
        high = order_key(highs[i], 0)
        shifts[i] = shift_for(low, high, parts[i])
        bases[i] = (low >> shifts[i]) - size
        size += (high >> shifts[i]) - (low >> shifts[i]) + 1
    return shifts, bases, size


@kernel
def _find_between(values: Floats, low: float, high: float) -> Ints:
    """Return where the values lie in [low, high], at the speed of memory if few do."""
    positions = np.empty(len(values), np.uint32)
    found = np.uint64(0)
    whole = len(values) // 64 * 64
    for start in range(0, whole, 64):
        # A vectorised test of 64 values gives one word, and only its set bits are visited.
        inside = np.uint64(0)
        for i in range(64):
            value = values[np.uint64(start + i)]
            inside |= np.uint64((value >= low) & (value <= high)) << np.uint64(i)
        while inside:
            rest = inside & (inside - np.uint64(1))
            # The lowest set bit, as a float, has its position for an exponent.
            positions[found] = start + (np.float64(inside ^ rest).view(np.int64) >> 52) - 1023
            inside = rest
            found += np.uint64(1)
    for i in range(whole, len(values)):
        positions[found] = i
        found += np.uint64(low <= values[i] <= high)
    return positions[:found]


@kernel
def _locate(
    values: Floats, lows: Floats, highs: Floats, shifts: Ints, bases: Ints
) -> tuple[Ints, Floats, Ints]:
    """Return the positions, values and buckets of the values in these ascending intervals."""
    near = _find_between(values, lows[0], highs[-1])
    inside = np.empty(len(near))
    codes = np.empty(len(near), np.uint32)
    for i in range(len(near)):  # Apart from the search, so that the loads overlap.
        inside[i] = values[near[i]]

    # An index of equal slots in the keys leaves the binary search a step or none.
    low_key = order_key(lows[0], 0)
    high_key = order_key(highs[-1], 0)
    shift = shift_for(low_key, high_key, 4 * len(lows))
    first = low_key >> shift
    starts = np.empty((high_key >> shift) - first + 2, np.int64)
    at = 0
    for slot in range(len(starts) - 1):
        while at + 1 < len(lows) and order_key(lows[at + 1], 0) <= (first + slot) << shift:
            at += 1
        starts[slot] = at
    starts[-1] = len(lows) - 1

    positions = np.empty(len(near), np.int64)
    kept = 0
    for i in range(len(near)):
        value = inside[i]
        key = order_key(value, 0)
        slot = (key >> shift) - first
        at, last = int(starts[slot]), int(starts[slot + 1])
        while last - at > 1:
            middle = (at + last) >> 1
            at, last = (middle, last) if lows[middle] <= value else (at, middle)
        # No branches from here: every item is written, and one in a gap is then overwritten.
        at += (last - at) * (lows[last] <= value)
        positions[kept] = near[i]
        inside[kept] = value
        codes[kept] = (key >> shifts[at]) - bases[at]
        kept += value <= highs[at]
    return positions[:kept], inside[:kept], codes[:kept]


@bare_kernel
def _tabulate(codes: Ints, values: Floats, amounts: Floats, cells: Floats, lost: Floats) -> None:
    """Add items to their buckets' cells. `amounts` has a row an item; a count of 0 skips it.

    `lost` keeps what rounding has taken from each of the cells' amounts.
    """
    for i in range(len(codes)):
        if amounts[i, 0] == 0:
            continue
        code = codes[i]
        cells[code, LOW] = min(cells[code, LOW], values[i])
        cells[code, HIGH] = max(cells[code, HIGH], values[i])
        for j in range(amounts.shape[1]):
            # Kahan's sum: adding one value a million times would otherwise drift by 1e-11.
            before = cells[code, COUNT + j]
            step = amounts[i, j] - lost[code, j]
            cells[code, COUNT + j] = before + step
            lost[code, j] = (cells[code, COUNT + j] - before) - step


@kernel
def running_sums(amounts: Floats) -> Floats:
    """Return Kahan's running sum down each column, under a first row of zeros."""
    sums = np.zeros((len(amounts) + 1, amounts.shape[1]))
    lost = np.zeros(amounts.shape[1])
    for i in range(len(amounts)):
        for j in range(amounts.shape[1]):
            step = amounts[i, j] - lost[j]
            sums[i + 1, j] = sums[i, j] + step
            lost[j] = (sums[i + 1, j] - sums[i, j]) - step
    return sums
