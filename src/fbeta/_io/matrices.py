"""Operations on matrices. Those that take any storage (dense, sparse or Dask) ask which here."""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from fbeta._core.types import Array, Data, Ints
from fbeta._data.conversion import is_lazy, is_sparse


def split_lists(lists: pl.Series) -> tuple[Ints, pl.Series]:
    """The members of all lists, and the row that each came from."""
    lengths = lists.list.len().fill_null(0)
    members = lists.filter(lengths > 0).explode()
    rows = np.repeat(np.arange(len(lists)), lengths.to_numpy().astype(np.intp))
    return rows, members


def vocabulary(labels: pl.Series) -> list[str]:
    """The distinct labels, sorted so that 9 comes before 10."""

    def numbers_first(label: str) -> tuple[float, str]:
        digits = len(label) if label.isdecimal() else np.inf
        return digits, label

    return sorted(labels.unique().to_list(), key=numbers_first)


def positions(values: pl.Series, among: pl.Series | Sequence[str]) -> Ints:
    """The index of each text among distinct ones, or -1."""
    distinct = pl.Series(among, dtype=pl.String).to_frame("text").with_row_index()
    found = values.to_frame("text").join(distinct, on="text", how="left", maintain_order="left")
    # SciPy sets flags on its indices, which fails while Polars owns their memory, writable or not.
    return found["index"].cast(pl.Int64).fill_null(-1).to_numpy().copy()


def factorize(texts: pl.Series) -> tuple[pl.Series, Ints]:
    """The distinct texts in the order of their appearance, and the index of each among those."""
    distinct = texts.unique(maintain_order=True)
    return distinct, positions(texts, distinct)


def stored_entries(matrix: Data) -> Data:
    """True wherever a sparse matrix has an entry, even a zero."""
    stored = matrix.astype(bool)
    stored.data[:] = True
    return stored


def compress(values: Array, rows: Ints, columns: Ints, shape: tuple[int, int]) -> Data:
    """A CSR matrix that stores exactly these entries, zeros too."""
    from scipy import sparse

    return sparse.csr_array((values, (rows, columns)), shape=shape)


def grown(matrix: Data, shape: tuple[int, int]) -> Data:
    """A matrix with empty rows and columns added."""
    if matrix.shape == shape:
        return matrix
    if not is_sparse(matrix):
        more_rows, more_columns = np.subtract(shape, matrix.shape)
        return np.pad(matrix, [(0, more_rows), (0, more_columns)])
    matrix = matrix.copy()
    matrix.resize(shape)
    return matrix


def as_dense(matrix: Data) -> Array:
    return np.asarray(matrix.toarray() if is_sparse(matrix) else matrix)


def move_columns(matrix: Data, columns: Ints, width: int) -> Data:
    """A sparse matrix with each column moved to where `columns` says, or left out for -1."""
    cells = matrix.tocoo()
    moved = columns[cells.col]
    kept = moved >= 0
    shape = (matrix.shape[0], width)
    return compress(cells.data[kept], cells.row[kept], moved[kept], shape)


def map_rows(function: Callable[[Data], Data], values: Data) -> Data:
    """The result of a function that treats each row by itself. Lazy values give a lazy one."""
    if not is_lazy(values):
        return function(values)
    # Dask has to be told the type and the axes of the result, which one made-up row shows.
    row = np.full((1, *values.shape[1:]), 0.5, values.dtype)
    result = function(row)
    lost_axes = range(result.ndim, values.ndim)
    return values.map_blocks(function, meta=result[:0], drop_axis=lost_axes)
