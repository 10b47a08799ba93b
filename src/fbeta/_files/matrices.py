"""Operations on matrices. Those that take any storage (dense, sparse or Dask) ask which here."""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from fbeta._arrays.conversion import is_lazy, is_sparse
from fbeta._base.types import Array, Bools, Data, Ints


def split_lists(lists: pl.Series) -> tuple[Ints, pl.Series]:
    """The members of all lists, and the row that each came from."""
    lengths = lists.list.len().fill_null(0)
    rows = np.repeat(np.arange(len(lists)), lengths.to_numpy().astype(np.intp))
    return rows, lists.filter(lengths > 0).explode()


def vocabulary(labels: pl.Series) -> list[str]:
    """The distinct labels, sorted so that 9 comes before 10."""
    distinct: list[str] = labels.unique().to_list()
    return sorted(distinct, key=lambda label: (len(label) if label.isdecimal() else np.inf, label))


def positions(values: pl.Series, among: pl.Series | Sequence[str]) -> Ints:
    """The index of each text among distinct ones, or -1."""
    distinct = pl.DataFrame({"text": pl.Series(among, dtype=pl.String)}).with_row_index()
    found = values.to_frame("text").join(distinct, on="text", how="left", maintain_order="left")
    # SciPy sets flags on its indices, which fails while Polars owns their memory, writable or not.
    return found["index"].cast(pl.Int64).fill_null(-1).to_numpy().copy()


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
        return np.pad(matrix, [(0, more) for more in np.subtract(shape, matrix.shape)])
    matrix = matrix.copy()
    matrix.resize(shape)
    return matrix


def as_dense(matrix: Data) -> Array:
    """Every cell, in an array."""
    return np.asarray(matrix.toarray() if is_sparse(matrix) else matrix)


def with_true_cells(indicators: Data, rows: Bools, column: int) -> Data:
    """Indicators in which these rows of one column are true as well."""
    at = np.flatnonzero(rows)
    added = compress(np.ones(len(at), bool), at, np.full(len(at), column), indicators.shape)
    return indicators + added if is_sparse(indicators) else np.maximum(indicators, added.toarray())


def without_entries(matrix: Data, dropped: Data) -> Data:
    """A sparse matrix without its entries where another is true."""
    entries = matrix.tocoo()
    if not entries.nnz:
        return matrix
    kept = ~as_dense(dropped[entries.row, entries.col]).reshape(-1)
    return compress(entries.data[kept], entries.row[kept], entries.col[kept], matrix.shape)


def move_columns(matrix: Data, columns: Ints, width: int) -> Data:
    """Each column of a sparse matrix where `columns` says; left out for -1."""
    entries = matrix.tocoo()
    kept = columns[entries.col] >= 0
    shape = (matrix.shape[0], width)
    return compress(entries.data[kept], entries.row[kept], columns[entries.col[kept]], shape)


def stored_values(values: Data) -> Data:
    """The values in memory, without the zeros that a sparse matrix leaves out."""
    return values.data if is_sparse(values) else values


def true_cells(indicators: Data, rows: slice) -> tuple[Ints, Ints]:
    """The row, counted from the first of `rows`, and the column of each true cell in those."""
    part = indicators[rows]
    if is_lazy(part):
        part = np.asarray(part)
    owners, columns = part.nonzero()
    return owners, columns


def map_rows(function: Callable[[Data], Data], values: Data) -> Data:
    """The result of a function that treats each row by itself. Lazy values give a lazy one."""
    if not is_lazy(values):
        return function(values)
    like = function(np.full((1, *values.shape[1:]), 0.5, values.dtype))
    return values.map_blocks(function, meta=like[:0], drop_axis=range(like.ndim, values.ndim))
