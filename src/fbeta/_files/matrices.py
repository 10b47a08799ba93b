"""Operations on matrices. Those that take any storage (dense, sparse or Dask) ask which here."""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from fbeta._arrays.conversion import is_lazy, is_sparse
from fbeta._base.types import Array, Data, Ints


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
    return np.asarray(matrix.toarray() if is_sparse(matrix) else matrix)


def move_columns(matrix: Data, columns: Ints, width: int) -> Data:
    """Each column of a sparse matrix where `columns` says; left out for -1."""
    entries = matrix.tocoo()
    kept = columns[entries.col] >= 0
    places = (entries.row[kept], columns[entries.col[kept]])
    return compress(entries.data[kept], *places, (matrix.shape[0], width))


def map_rows(function: Callable[[Data], Data], values: Data) -> Data:
    """The result of a function that treats each row by itself. Lazy values give a lazy one."""
    if not is_lazy(values):
        return function(values)
    like = function(np.full((1, *values.shape[1:]), 0.5, values.dtype))
    return values.map_blocks(function, meta=like[:0], drop_axis=range(like.ndim, values.ndim))
