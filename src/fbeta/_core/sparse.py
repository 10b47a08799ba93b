"""A sparse matrix as the flat array of its stored entries, and sets over that array."""

from typing import Any

import numpy as np

from fbeta._core.sets import Grid, Ragged, Sets
from fbeta._core.types import Array, Bools, Data, Ints


def as_csr(matrix: Data, name: str) -> Any:
    """Compressed rows, sorted and without duplicates. The user's matrix is left as it is."""
    if matrix.ndim != 2:
        raise ValueError(f"a sparse {name} must be a matrix, but its shape is {matrix.shape}")
    if matrix.dtype.kind not in "fiub":
        raise TypeError(f"{name} must hold real numbers, not {matrix.dtype}")
    rows = matrix.tocsr()
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    return rows


def entry_sets(matrix: Any, sets: Sets) -> Sets:
    """The sets over ``matrix.data`` that match `sets` over the whole matrix."""
    if not isinstance(sets, Grid):
        raise ValueError("by cannot group a sparse matrix; use average or axis")
    shape = (matrix.nnz,)
    if sets.item_axes == (1,):
        return Ragged(shape, matrix.indptr, None)
    if sets.item_axes == (0,):
        columns = _numbered(matrix, first=0).tocsc()
        return Ragged(shape, columns.indptr, columns.data)
    return Grid(shape, (0,))


def find_entries(matrix: Any, rows: Ints, columns: Ints) -> Ints:
    """The position in ``matrix.data`` of each of these entries, or -1 where it is absent."""
    if len(rows) == 0:  # SciPy would answer with a sparse matrix.
        return np.empty(0, np.intp)
    return np.asarray(_numbered(matrix, first=1)[rows, columns] - 1).reshape(-1)


def keep_entries(matrix: Any, keep: Bools) -> Any:
    """A boolean matrix that stores the kept entries, and nothing else."""
    kept = type(matrix)((keep, matrix.indices, matrix.indptr), shape=matrix.shape, copy=True)
    kept.eliminate_zeros()
    return kept


def entry_rows(matrix: Any, per_row: Array) -> Array:
    """For each stored entry, its row's value."""
    return np.repeat(per_row, np.diff(matrix.indptr))


def _numbered(matrix: Any, first: int) -> Any:
    numbers = np.arange(first, first + matrix.nnz, dtype=matrix.indptr.dtype)
    return type(matrix)((numbers, matrix.indices, matrix.indptr), shape=matrix.shape)
