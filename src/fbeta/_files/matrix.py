"""Any layout as a matrix of rows by labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from fbeta._base.types import Array, Data, Ints
from fbeta._files.arrays import name_columns
from fbeta._files.cells import keys, number_columns, repeated_key
from fbeta._files.entries import compress, positions, split_lists, vocabulary
from fbeta._files.feedback import counted, note
from fbeta._files.layout import Layout
from fbeta._files.table import MatrixTable, Table
from fbeta._files.vectors import is_spark_vector, parse_scores


@dataclass(frozen=True)
class Matrix:
    """Scores or marks. Rows without `ids` are known by their position."""

    table: Table
    values: Data
    labels: list[str]
    ids: pl.Series | None = None
    # Whether a row, or a label, that the file does not mention is simply one without entries.
    open_rows: bool = False
    open_labels: bool = False
    # For a long table, the row and the column of each of its lines.
    entries: tuple[Ints, Ints] | None = None
    from_columns: bool = False  # Whether each label is a column, which a flag can choose.

    @property
    def is_numbered(self) -> bool:
        """Whether the labels are 0, 1, 2..., for want of names."""
        return self.entries is None and self.labels == list(map(str, range(len(self.labels))))

    def place(self, row: int) -> str:
        """Where a row of the matrix first appears in the file."""
        return self.table.place(
            row if self.entries is None else int((self.entries[0] == row).argmax())
        )


def unique_keys(table: Table, columns: Sequence[str], remedy: str) -> pl.DataFrame:
    """Ids or pairs, of which none may be repeated."""
    ids = keys(table, columns)
    if repeat := repeated_key(table, ids):
        raise ValueError(f"{repeat}; {remedy}")
    return ids


def unique_pairs(table: Table, columns: Sequence[str]) -> pl.DataFrame:
    """The group and the item of each line of a long table."""
    return unique_keys(table, columns, "if other columns make the pair, give --id twice")


def row_ids(layout: Layout) -> pl.Series | None:
    """The id of each row, if the table has them, for matching it with another."""
    if not layout.keys:
        return None
    remedy = "if the rows are in the same order, pass --by-position"
    if not layout.is_matrix:
        remedy = f"for a long table, give --id twice; {remedy}"
    return unique_keys(layout.table, layout.keys, remedy).to_series()


def pivot(table: Table, columns: Sequence[str], values: Array) -> Matrix:
    """A long table's values, with a row for each group and a column for each item."""
    groups, items = unique_pairs(table, columns)
    ids, labels = groups.unique(maintain_order=True), vocabulary(items)
    entries = positions(groups, ids), positions(items, labels)
    matrix = compress(values, *entries, (len(ids), len(labels)))
    return Matrix(table, matrix, labels, ids, open_rows=True, open_labels=True, entries=entries)


def given_matrix(table: MatrixTable) -> Matrix:
    """A file that needs no reshaping."""
    return Matrix(table, table.values, table.labels, open_labels=hasattr(table.values, "nnz"))


def score_matrix(layout: Layout) -> tuple[Data, list[str]]:
    """The scores of a table with many a row, and their labels."""
    table = layout.table
    if layout.column is None:
        return number_columns(table, layout.columns), list(layout.family)
    cells = _unwrapped(table[layout.column])
    dtype = cells.dtype
    plain = isinstance(dtype, pl.List | pl.Array) and (
        dtype.inner.is_float() or dtype.inner.is_integer()
    )
    if plain and not layout.entry_labels:
        return _from_lists(table, layout.column, cells)
    rows = parse_scores(table, layout.column, layout.entry_labels)
    if all(isinstance(row, list) for row in rows):
        return _from_lists(table, layout.column, pl.Series(rows, dtype=pl.List(pl.Float64)))
    for at, row in enumerate(rows):
        if isinstance(row, list) and row:
            table.refuse(at, layout.column, row, "is a list, but other rows map labels to scores")
    given = (row if isinstance(row, dict) else {} for row in rows)
    maps = [{label: score for label, score in row.items() if score is not None} for row in given]
    if nulls := sum(map(len, rows)) - sum(map(len, maps)):
        note(f"{table.name}: {counted(nulls, 'null')} in {layout.column!r} taken as not scored")
    return _from_maps(maps)


def _unwrapped(cells: pl.Series) -> pl.Series:
    """Spark's vectors as plain lists, if all are dense; any other column as it is."""
    if not (isinstance(cells.dtype, pl.Struct) and is_spark_vector(set(cells.struct.fields))):
        return cells
    values = cells.struct.field("values")
    dense = cells.struct.field("type").cast(pl.String).eq_missing("1").all()
    return values if dense and isinstance(values.dtype, pl.List) else cells


def _from_lists(table: Table, column: str, lists: pl.Series) -> tuple[Array, list[str]]:
    if isinstance(lists.dtype, pl.Array):
        lists = lists.arr.to_list()
    lengths = lists.list.len().fill_null(0)
    for row in ((lengths != lengths[0]) | (lengths == 0)).arg_true()[:1]:
        fault = f"has {lengths[row]} scores, but the first row has {lengths[0]}"
        table.refuse(row, column, lists[row : row + 1].to_list()[0], fault)
    values = split_lists(lists)[1].to_numpy().reshape(len(lists), -1)
    for row in np.flatnonzero(~np.isfinite(values).all(axis=1))[:1].tolist():
        table.refuse(row, column, values[row].tolist(), "has a score that is not a finite number")
    return values, name_columns(table.name, values.shape[1], ())


def _from_maps(maps: list[dict[str, float]]) -> tuple[Data, list[str]]:
    names = pl.Series([label for row in maps for label in row], dtype=pl.String)
    labels = vocabulary(names)
    rows = np.repeat(np.arange(len(maps)), list(map(len, maps)))
    values = np.fromiter((score for row in maps for score in row.values()), float, len(names))
    matrix = compress(values, rows, positions(names, labels), (len(maps), len(labels)))
    return matrix.toarray() if len(names) == len(maps) * len(labels) else matrix, labels
