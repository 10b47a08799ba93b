"""A histogram of labelled scores that keeps to a fixed size (docs/math.md, "Streams")."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from fbeta._base.types import Floats, Ints
from fbeta._engine.buckets import COUNT, HIGH, LOW, MAGNITUDE
from fbeta._engine.cells import Cells

# After LOW and HIGH, a cell has these two weights.
POSITIVE = 2
NEGATIVE = 3

_FRACTION_BITS = 52
_OCTAVES = 1 << 12  # One for each sign and exponent.
# The share of the cells that goes by all weight, in case positives turn up there later.
_RESERVE = 0.1


@dataclass(frozen=True)
class Sketch:
    """Occupied cells, ascending. Scores share one if their bits agree but for the last few.

    How many bits are dropped is set for each octave, and only ever grows, so cells merge but never
    overlap. Every sum is exact: all that is lost is the order within a cell.
    """

    cells: Floats = field(default_factory=lambda: np.empty((0, 4)))
    dropped: Ints = field(default_factory=lambda: np.zeros(_OCTAVES, np.uint8))

    @classmethod
    def of(cls, scores: Floats, positive: Floats, negative: Floats) -> Self:
        """A cell for each item that has any weight."""
        order = scores.argsort()
        order = order[(positive + negative)[order] > 0]
        ordered = scores[order]
        return cls(np.column_stack([ordered, ordered, positive[order], negative[order]]))

    def as_cells(self) -> Cells:
        """From high scores to low, with the amounts of `Totals`. Each cell counts as one item."""
        return Cells(np.insert(self.cells[::-1], COUNT, 1, axis=1))

    def merge(self, other: Self, capacity: int) -> Self:
        """The items of both, in at most `capacity` cells (or one for each octave in use)."""
        cells = np.concatenate([self.cells, other.cells])
        cells = cells[cells[:, LOW].argsort(kind="stable")]
        dropped = np.maximum(self.dropped, other.dropped)
        cells, octaves = _fuse(cells, dropped)
        if len(cells) > capacity:
            dropped = _coarsen(cells, octaves, dropped, capacity)
            cells, _ = _fuse(cells, dropped)
        return type(self)(cells, dropped)


def _keys(scores: Floats) -> Ints:
    """Integers that order as the scores do."""
    bits = np.ascontiguousarray(scores).view(np.int64)
    return np.where(bits < 0, -(bits & MAGNITUDE), bits)


def _fuse(cells: Floats, dropped: Ints) -> tuple[Floats, Ints]:
    """Join the neighbours that share a bucket; also return each result's octave."""
    keys = _keys(cells[:, LOW])
    octaves = (keys >> _FRACTION_BITS) + _OCTAVES // 2
    shifts = dropped[octaves]
    buckets = keys >> shifts << shifts
    is_start = np.ones(len(buckets), bool)
    is_start[1:] = buckets[1:] != buckets[:-1]
    starts = np.flatnonzero(is_start)
    fused = np.add.reduceat(cells, starts)
    fused[:, LOW] = cells[starts, LOW]
    fused[:, HIGH] = np.maximum.reduceat(cells[:, HIGH], starts)
    return fused, octaves[starts]


def _coarsen(cells: Floats, octaves: Ints, dropped: Ints, size: int) -> Ints:
    """The bits to drop to leave at most `size` cells, with about equal positive weight in each.

    That weight is what bounds the loss. Two neighbours fuse once the highest bit in which they
    differ is dropped, so each boundary has a price, and the cheapest go.
    """
    positive = cells[:, POSITIVE]
    weight = cells[:, POSITIVE] + cells[:, NEGATIVE]
    worth = positive / (positive.sum() or 1) + _RESERVE * weight / weight.sum()

    # For each octave and number of dropped bits: the boundaries that go, and the cells left.
    keys = _keys(cells[:, LOW])
    within = np.flatnonzero(octaves[1:] == octaves[:-1])
    bits = np.frexp(keys[within] ^ keys[within + 1])[1].astype(np.intp)
    used, octave = np.unique(octaves[within], return_inverse=True)
    shape = len(used), _FRACTION_BITS + 1
    fused = np.bincount(octave * shape[1] + bits, minlength=np.prod(shape)).reshape(shape)
    left = np.bincount(octaves)[used, None] - fused.cumsum(axis=1)

    # The price is the mean worth of a cell that is left. Pay the lowest until enough have gone.
    prices = np.bincount(octaves, worth)[used, None] / left
    order = prices.argsort(axis=None)
    enough = np.searchsorted(fused.ravel()[order].cumsum(), len(cells) - size)
    highest_price = prices.ravel()[order[: enough + 1]].max(initial=0)
    paid = (prices <= highest_price) & (fused > 0)
    most_bits = np.where(paid, np.arange(shape[1]), 0).max(axis=1)
    coarser = dropped.copy()
    coarser[used] = np.maximum(dropped[used], most_bits)
    return coarser
