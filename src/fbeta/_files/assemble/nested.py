"""A column of lists or maps as a matrix of scores."""

import numpy as np
import polars as pl

from fbeta._files.assemble.matrix import Matrix
from fbeta._files.feedback import counted, note
from fbeta._files.formats.vectors import is_spark_vector, parse_scores
from fbeta._files.layout.layout import Layout
from fbeta._files.matrices import compress, positions, split_lists, vocabulary
from fbeta._files.numerals import name_columns


def nested_scores(layout: Layout) -> Matrix:
    """The scores of a table whose one column has many in each cell."""
    table = layout.table
    (column,) = layout.columns
    cells = _unwrapped(table[column])
    if _are_lists_of_numbers(cells.dtype) and not layout.entry_labels:
        return _from_lists(layout, cells)
    rows = parse_scores(table, column, layout.entry_labels)
    if all(isinstance(row, list) for row in rows):
        return _from_lists(layout, pl.Series(rows, dtype=pl.List(pl.Float64)))
    for at, row in enumerate(rows):
        if isinstance(row, list) and row:
            table.refuse(at, column, row, "is a list, but other rows map labels to scores")
    given = (row if isinstance(row, dict) else {} for row in rows)
    maps = [{label: score for label, score in row.items() if score is not None} for row in given]
    if nulls := sum(map(len, rows)) - sum(map(len, maps)):
        note(f"{table.name}: {counted(nulls, 'null')} in {column!r} taken as not scored")
    return _from_maps(layout, maps)


def _are_lists_of_numbers(dtype: pl.DataType) -> bool:
    if not isinstance(dtype, pl.List | pl.Array):
        return False
    return dtype.inner.is_float() or dtype.inner.is_integer()


def _unwrapped(cells: pl.Series) -> pl.Series:
    """Spark's vectors as plain lists, if all are dense; any other column as it is."""
    if not (isinstance(cells.dtype, pl.Struct) and is_spark_vector(set(cells.struct.fields))):
        return cells
    values = cells.struct.field("values")
    dense = cells.struct.field("type").cast(pl.String).eq_missing("1").all()
    return values if dense and isinstance(values.dtype, pl.List) else cells


def _from_lists(layout: Layout, lists: pl.Series) -> Matrix:
    table = layout.table
    (column,) = layout.columns
    if isinstance(lists.dtype, pl.Array):
        lists = lists.arr.to_list()
    lengths = lists.list.len().fill_null(0)
    for row in ((lengths != lengths[0]) | (lengths == 0)).arg_true()[:1]:
        fault = f"has {lengths[row]} scores, but the first row has {lengths[0]}"
        table.refuse(row, column, lists[row : row + 1].to_list()[0], fault)
    values = split_lists(lists)[1].to_numpy().reshape(len(lists), -1)
    for row in np.flatnonzero(~np.isfinite(values).all(axis=1))[:1].tolist():
        table.refuse(row, column, values[row].tolist(), "has a score that is not a finite number")
    return Matrix(layout, values, name_columns(table.name, values.shape[1]))


def _from_maps(layout: Layout, maps: list[dict[str, float]]) -> Matrix:
    names = pl.Series([label for row in maps for label in row], dtype=pl.String)
    labels = vocabulary(names)
    rows = np.repeat(np.arange(len(maps)), list(map(len, maps)))
    values = np.fromiter((score for row in maps for score in row.values()), float, len(names))
    matrix = compress(values, rows, positions(names, labels), (len(maps), len(labels)))
    if len(names) == len(maps) * len(labels):  # Every row scores every label.
        return Matrix(layout, matrix.toarray(), labels)
    return Matrix(layout, matrix, labels, open_labels=True)
