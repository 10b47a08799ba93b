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

from fbeta._core.arrays import as_floats
from fbeta._core.buckets import COUNT, HIGH, LOW, locate, plan_splits, tabulate
from fbeta._core.streams import Chunk, Stream
from fbeta._core.types import Array, Bools, Floats

# One set's part of a chunk: scores, then whatever goes with them.
Items: TypeAlias = tuple[Array, ...]
# From items to what each adds to its cell: a row that starts with its count, 1 or (to leave it
# out) 0. It must pickle, to travel to Dask's workers.
Amounts: TypeAlias = Callable[..., Floats]

_MOST_KEPT = 1 << 23
_FEW_BUCKETS, _MANY_BUCKETS = 1 << 8, 1 << 13


class Split(NamedTuple):
    """A request to split some intervals into buckets, and keep up to `keep` of their items."""

    lows: Floats
    highs: Floats
    parts: Array
    keep: int

    @classmethod
    def of(cls, lows: Floats, highs: Floats, counts: Floats, room: int) -> Self:
        """Split these ascending intervals. Kept items are cheap to split again: few buckets do."""
        total = counts.sum()
        fits = total <= room
        share = min(4, (_FEW_BUCKETS if fits else _MANY_BUCKETS) / max(total, 1))
        parts = np.maximum(counts * share, 8).astype(np.int64)
        return cls(lows.copy(), highs.copy(), parts, room if fits else 0)

    def run(self, amounts: Amounts, items: Items) -> "Reply":
        """Answer the request for these items."""
        shifts, bases, size = plan_splits(self.lows, self.highs, self.parts)
        found = locate(as_floats(items[0]), self.lows, self.highs, shifts, bases)
        positions, values, codes = found
        inside = (values, *[array[positions] for array in items[1:]])
        cells = tabulate(codes, inside[0], amounts(*inside), size)
        return Reply(cells, [inside], self.keep - len(positions), self.keep).within_room()

    def covers(self, other: "Split") -> bool:
        """Whether each of the other's intervals lies within one of these."""
        at = np.searchsorted(self.lows, other.lows, side="right") - 1
        return bool(at[0] >= 0 and np.all(other.highs <= self.highs[at]))


class Reply(NamedTuple):
    """The buckets that a `Split` asked for, ascending, and their items if there was room."""

    cells: Floats
    kept: list[Items]
    spare: int
    room: int

    def merge(self, other: "Reply") -> "Reply":
        """The reply for the items of both."""
        spare = self.spare + other.spare - self.room
        cells = merge_cells(self.cells, other.cells)
        return Reply(cells, self.kept + other.kept, spare, self.room).within_room()

    def within_room(self) -> "Reply":
        """Without the items, if they are too many."""
        return self if self.spare >= 0 else self._replace(kept=[])


@dataclass
class Search:
    """One set's table of cells, from high scores to low, and the rule that keeps a cell open."""

    cells: Floats
    is_open: Callable[[Floats], Bools]
    _kept: tuple[Split, Items] | None = None

    def absorb(self, split: Split, reply: Reply) -> None:
        """Add the cells of a reply, which must overlap none in the table."""
        cells = np.concatenate([self.cells, reply.cells])
        cells = cells[cells[:, COUNT] > 0]
        self.cells = cells[np.argsort(-cells[:, LOW], kind="stable")]
        if reply.kept:
            self._kept = split, tuple(map(np.concatenate, zip(*reply.kept, strict=True)))

    def advance(self, amounts: Amounts, room: int) -> Split | None:
        """Go as far as the kept items allow; return the split that needs a pass, if one does."""
        while (open_cells := self.is_open(self.cells)).any():
            opened, self.cells = self.cells[open_cells][::-1], self.cells[~open_cells]
            split = Split.of(opened[:, LOW], opened[:, HIGH], opened[:, COUNT], room)
            if self._kept is None or not self._kept[0].covers(split):
                return split
            self.absorb(split, split.run(amounts, self._kept[1]))
        return None


def narrow(stream: Stream, amounts: Amounts, searches: Sequence[Search]) -> None:
    """Split cells until none is open. All sets of the stream share each pass."""
    room, active = room_for_items(stream), list(range(len(searches)))
    while splits := {
        row: split for row in active if (split := searches[row].advance(amounts, room)) is not None
    }:
        active = list(splits)
        replies = stream.fold(partial(_run_splits, amounts, splits), merge_replies)
        for (row, split), reply in zip(splits.items(), replies, strict=True):
            searches[row].absorb(split, reply)


def room_for_items(stream: Stream) -> int:
    """How many items of each set may be kept between passes."""
    count, size = stream.shape
    return min(max(size // 32, 1 << 15), _MOST_KEPT // max(count, 1))


def merge_cells(first: Floats, second: Floats) -> Floats:
    """Two tables of the same buckets, as one."""
    cells = first + second
    np.minimum(first[..., LOW], second[..., LOW], out=cells[..., LOW])
    np.maximum(first[..., HIGH], second[..., HIGH], out=cells[..., HIGH])
    return cells


def merge_replies(first: list[Reply], second: list[Reply]) -> list[Reply]:
    """Each set's replies from two chunks, as one."""
    return list(map(Reply.merge, first, second))


def _run_splits(amounts: Amounts, splits: dict[int, Split], chunk: Chunk) -> list[Reply]:
    return [split.run(amounts, tuple(a[row] for a in chunk)) for row, split in splits.items()]
