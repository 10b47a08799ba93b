"""Finding the best cut of a long set without sorting it (docs/math.md, "Narrowing").

A first pass sums the items up in a table of cells, each an interval of scores. A bound says which
cells are still open: could hold a better cut than their edges. Those are split, and so on until
none is open. Once the open cells' items are few, they are kept, and the data is not read again.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from fbeta._core.buckets import locate, plan_splits, tabulate
from fbeta._core.cells import Cells
from fbeta._core.items import Items, join_items
from fbeta._core.memory import as_floats
from fbeta._core.streams import Stream
from fbeta._core.types import Array, Bools, Floats

# From items to what each adds to its cell: a row that starts with its count, 1 or (to leave it
# out) 0. It must pickle, to travel to Dask's workers.
Amounts: TypeAlias = Callable[[Items], Floats]

_MOST_KEPT = 1 << 23
_FEW_BUCKETS = 1 << 8
_MANY_BUCKETS = 1 << 13
_ITEMS_AT_ONCE = 1 << 13  # Few enough for their amounts to stay in cache.


class Split(NamedTuple):
    """A request to split some intervals into buckets, and keep up to `room` of their items."""

    lows: Floats
    highs: Floats
    parts: Array
    room: int

    @classmethod
    def of(cls, lows: Floats, highs: Floats, counts: Floats, room: int) -> Self:
        """Split these ascending intervals, which hold so many items."""
        total = counts.sum()
        buckets = _FEW_BUCKETS  # Kept items are cheap to split again.
        if total > room:
            buckets = _MANY_BUCKETS
            room = 0
        buckets_an_item = min(4, buckets / max(total, 1))
        parts = np.maximum(counts * buckets_an_item, 8).astype(np.int64)
        return cls(lows.copy(), highs.copy(), parts, room)

    def run(self, amounts: Amounts, items: Items) -> "Buckets":
        """Split these items of one set."""
        shifts, bases, size = plan_splits(self.lows, self.highs, self.parts)
        scores = as_floats(items.values)
        positions, values, codes = locate(scores, self.lows, self.highs, shifts, bases)
        inside = Items(values, *[array[positions] for array in items.arrays[1:]])
        cells = Cells.empty(size, amounts(inside.at(slice(0))).shape[1])
        lost = np.zeros(cells.amounts.shape)
        for start in range(0, len(codes), _ITEMS_AT_ONCE):
            some = slice(start, start + _ITEMS_AT_ONCE)
            tabulate(codes[some], values[some], amounts(inside.at(some)), cells.table, lost)
        return Buckets.of(cells, [inside], len(positions), self.room)

    def covers(self, other: "Split") -> bool:
        """Whether each of the other's intervals lies within one of these."""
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
        """Without the items, if they are too many."""
        return cls(cells, items if found <= room else [], found, room)

    def merge(self, other: "Buckets") -> "Buckets":
        """The result for the items of both."""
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
    """How many items of each set may be kept between passes."""
    count, size = stream.shape
    return min(max(int(size * share), 1 << 15), _MOST_KEPT // max(count, 1))


def merge_buckets(first: list[Buckets], second: list[Buckets]) -> list[Buckets]:
    """Each set's buckets from two chunks, as one."""
    return list(map(Buckets.merge, first, second))


def _run_splits(amounts: Amounts, splits: dict[int, Split], chunk: Items) -> list[Buckets]:
    return [split.run(amounts, chunk.at(row)) for row, split in splits.items()]
