"""Any layout as a matrix of rows by labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from fbeta._core.types import Array, Data, Ints
from fbeta._files.arrays import name_columns
from fbeta._files.cells import keys, numbers, repeated_key
from fbeta._files.entries import compress, positions, split_lists, vocabulary
from fbeta._files.feedback import counted, note
from fbeta._files.layout import Layout
from fbeta._files.records import parse_json
from fbeta._files.table import MatrixTable, Table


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

    def place(self, row: int) -> str:
        """Where a row of the matrix first appears in the file."""
        return self.table.place(
            row if self.entries is None else int((self.entries[0] == row).argmax())
        )


def unique_keys(table: Table, columns: Sequence[str]) -> pl.DataFrame:
    """Ids or pairs, of which none may be repeated."""
    ids = keys(table, columns)
    if repeat := repeated_key(table, ids):
        hint = "; for a long table, give --id twice"
        if len(columns) > 1:
            hint = "; if other columns make the pair, give --id twice"
        raise ValueError(repeat + hint)
    return ids


def row_ids(layout: Layout) -> pl.Series | None:
    """The id of each row, if the table has them."""
    return unique_keys(layout.table, layout.keys).to_series() if layout.keys else None


def pivot(table: Table, columns: Sequence[str], values: Array) -> Matrix:
    """A long table's values, with a row for each group and a column for each item."""
    groups, items = unique_keys(table, columns)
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
        table.load((), layout.columns)
        return np.column_stack([numbers(table, c) for c in layout.columns]), list(layout.family)
    cells = table[layout.column]
    if isinstance(cells.dtype, pl.List | pl.Array) and cells.dtype.inner.is_numeric():
        return _from_lists(table, layout.column, cells.cast(pl.List(cells.dtype.inner)))
    rows = [_parse_cell(table, layout.column, at, cell) for at, cell in enumerate(cells.to_list())]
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


def _parse_cell(table: Table, column: str, row: int, cell: Any) -> list[float] | dict[str, Any]:
    """A list of scores, a map, or a list of objects with a label and a score."""
    try:
        value = parse_json(cell) if isinstance(cell, str) else cell
        if isinstance(value, list) and value and isinstance(value[0], dict):
            pairs = [
                sorted(entry.values(), key=lambda v: not isinstance(v, str)) for entry in value
            ]
            if len(value := dict(pairs)) < len(pairs):
                raise ValueError("a label is repeated")
        if isinstance(value, list):
            return list(map(_finite, value))
        return {str(k).strip(): v if v is None else _finite(v) for k, v in value.items()}
    except (ValueError, TypeError, AttributeError, OverflowError) as error:
        reason = f" ({error})" if type(error) is ValueError else ""
        table.refuse(row, column, cell, f"is not a list of scores or a map from labels{reason}")


def _finite(value: Any) -> float:
    if isinstance(value, bool) or not np.isfinite(number := float(value)):
        raise ValueError(f"{value!r} is not a finite number")
    return number


def _from_lists(table: Table, column: str, lists: pl.Series) -> tuple[Array, list[str]]:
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
