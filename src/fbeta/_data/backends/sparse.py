"""SciPy's sparse matrices, whose items are the flat array of their stored entries."""

from typing import Any, Self

import numpy as np

from fbeta._core.arithmetic import sums
from fbeta._core.sets import Grid, Keyed, Ragged, Sets
from fbeta._core.types import Array, Bools, Data, Floats, Ints, Rows
from fbeta._data.backends.backend import Backend, Entry, Index, InMemory, Predicate, refuse_keys
from fbeta._data.conversion import format_of_dtype


class Sparse(InMemory):
    """A matrix of compressed rows, sorted and without duplicates."""

    is_complete = False

    @classmethod
    def open(cls, matrix: Data, name: str) -> Self:
        """Check and convert a user's matrix, which is left as it is."""
        if matrix.ndim != 2:
            raise ValueError(f"a sparse {name} must be a matrix, but its shape is {matrix.shape}")
        if matrix.dtype.kind not in "fiub":
            raise TypeError(f"{name} must hold real numbers, not {matrix.dtype}")
        rows = matrix.tocsr()
        if not rows.has_canonical_format:
            rows = rows.copy()
            rows.sum_duplicates()
        return cls(rows, name, None, format_of_dtype(rows.dtype))

    @property
    def items(self) -> Data:
        return self.array.data[: self.array.nnz]

    @property
    def implicit_values(self) -> frozenset[Any]:
        if self.array.nnz == self.shape[0] * self.shape[1]:
            return frozenset()
        return frozenset([self.array.dtype.type(0).item()])

    def from_items(self, items: Data) -> Data:
        """Return a matrix with the same entries. Of booleans it stores only the true ones."""
        parts = items, self.array.indices, self.array.indptr
        matrix = type(self.array)(parts, shape=self.shape, copy=True)
        if items.dtype == bool:
            matrix.eliminate_zeros()
        return matrix

    def labelled(self, marks: Data, labels: Array) -> Data:
        """Keep the booleans, since an absent entry can stand for no other label."""
        return self.from_items(marks)

    def item_sets(self, sets: Sets) -> Sets:
        shape = (self.array.nnz,)
        if not isinstance(sets, Grid):
            refuse_keys("a sparse matrix")
        if sets.item_axes == (1,):
            return Ragged(shape, self.array.indptr, None)
        if sets.item_axes == (0,):
            columns = self._numbered(first=0).tocsc()
            return Ragged(shape, columns.indptr, columns.data)
        return Grid.whole(shape)

    def for_each_item(self, per_row: Data) -> Data:
        return np.repeat(per_row, np.diff(self.array.indptr))

    def for_each_column(self, per_column: Array) -> Array:
        if per_column.ndim == 0:
            return per_column
        return np.asarray(per_column[self._columns])

    def align(self, other: Backend) -> tuple[Data, tuple[Ints, ...]]:
        rows, columns = other.array.nonzero()
        marks = np.zeros(self.array.nnz, bool)
        if len(rows) == 0:  # SciPy would answer the look-up with a sparse matrix.
            return marks, (rows, columns)
        numbers = np.asarray(self._numbered(first=1)[rows, columns]).reshape(-1)
        is_stored = numbers > 0
        marks[numbers[is_stored] - 1] = True
        return marks, (rows[~is_stored], columns[~is_stored])

    def unstored_weight(self, sets: Grid | Keyed, row_weights: Data) -> Floats:
        """Subtract the entries from each set's weight. Weighted sets span all rows."""
        if isinstance(sets, Keyed):
            refuse_keys("a sparse matrix")
        if row_weights is not None:
            items_a_row = sets.size // max(1, self.shape[0])
            whole = row_weights.sum(dtype=np.float64) * items_a_row
            rows, columns = self._index()
            stored = sums(sets.owners((rows, columns)), row_weights[rows], sets.count)
            return np.asarray(np.maximum(whole - stored, 0))
        if sets.item_axes == (1,):
            counts = np.diff(self.array.indptr)
        elif sets.item_axes == (0,):
            counts = np.bincount(self._columns, minlength=sets.count)
        else:
            counts = self.array.nnz
        return np.asarray(sets.sizes - counts, np.float64)

    def completed(self) -> Data:
        return self.array.toarray()

    def first(self, test: Predicate) -> Entry | None:
        found = test(self.items)
        if not found.any():
            return None
        at = found.argmax()
        rows, columns = self._index()
        return Entry((int(rows[at]), int(columns[at])), self.items[at])

    def excerpts(self, places: list[Index]) -> list[Array]:
        return [
            self.array[rows, columns].toarray()
            if isinstance(rows, slice)
            else self.array[[rows], columns].toarray()[0]
            for rows, columns in places
        ]

    def flat_positions(self, marks: Bools) -> Ints:
        rows, columns = self._index()
        return np.asarray(rows[marks] * self.shape[1] + columns[marks])

    def take(self, rows: Rows) -> Self:
        return self.holding(self.array[np.arange(self.shape[0])[rows]])

    @property
    def _columns(self) -> Data:
        return self.array.indices[: self.array.nnz]

    def _index(self) -> tuple[Ints, Ints]:
        """Return each entry's row and column."""
        rows = self.for_each_item(np.arange(self.shape[0], dtype=np.int64))
        return rows, self._columns

    def _numbered(self, first: int) -> Data:
        """Return a matrix whose entries count up from `first`."""
        numbers = np.arange(first, first + self.array.nnz, dtype=self.array.indptr.dtype)
        return type(self.array)((numbers, self.array.indices, self.array.indptr), shape=self.shape)
