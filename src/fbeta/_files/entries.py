"""Sparse matrices from lists of entries."""

import numpy as np
import polars as pl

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


def positions(values: pl.Series, among: pl.Series | list[str]) -> Ints:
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
