"""A table of cells: intervals of scores, each with sums over the items that it holds."""

from collections.abc import Sequence

import numpy as np

from fbeta._core.buckets import COUNT, HIGH, LOW, running_sums
from fbeta._core.types import Array, Bools, Floats


class Cells:
    """Names for the columns of a table that kernels fill, a row a cell."""

    __slots__ = ("table",)

    def __init__(self, table: Floats) -> None:
        self.table = table

    @classmethod
    def of(cls, ranges: Floats, amounts: Array) -> "Cells":
        """The cells with these lowest and highest scores."""
        return cls(np.column_stack([ranges, amounts]))

    @classmethod
    def empty(cls, count: int, amounts: int) -> "Cells":
        """So many cells without an item, each with room for so many amounts."""
        cells = cls(np.zeros((count, COUNT + amounts)))
        cells.ranges[:] = np.inf, -np.inf
        return cells

    @classmethod
    def concatenate(cls, parts: Sequence["Cells"]) -> "Cells":
        """The rows of several tables."""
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
        """No item of the cell scores less."""
        return self.table[:, LOW]

    @property
    def high(self) -> Floats:
        """No item of the cell scores more."""
        return self.table[:, HIGH]

    @property
    def ranges(self) -> Floats:
        """`low` and `high`, side by side."""
        return self.table[:, :COUNT]

    @property
    def count(self) -> Floats:
        """The number of items."""
        return self.table[:, COUNT]

    @property
    def amounts(self) -> Floats:
        """`count`, and then whatever else the algorithm sums."""
        return self.table[:, COUNT:]

    @property
    def can_split(self) -> Bools:
        """Whether the cell may hold more than one score."""
        return self.low < self.high

    def occupied(self) -> "Cells":
        """Those that hold an item."""
        return self[self.count > 0]

    def cumulative(self) -> Floats:
        """The amounts before each cell, and after the last."""
        return running_sums(np.ascontiguousarray(self.amounts))

    def merge(self, other: "Cells") -> "Cells":
        """The items of two tables of the same buckets."""
        merged = Cells(self.table + other.table)
        np.minimum(self.low, other.low, out=merged.low)
        np.maximum(self.high, other.high, out=merged.high)
        return merged
