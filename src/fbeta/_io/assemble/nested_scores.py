"""The scores of a table whose one column has a list or a map of them in each cell."""

from typing import Any

import numpy as np
import polars as pl

from fbeta._io.assemble.values import Matrix
from fbeta._io.feedback import counted, note
from fbeta._io.formats.records import is_spark_vector, parse_scores
from fbeta._io.label_names import name_columns
from fbeta._io.layout.columns import Layout
from fbeta._io.matrices import compress, positions, split_lists, vocabulary


def nested_scores(layout: Layout) -> Matrix:
    """Lists of numbers that Polars already holds are taken whole; other cells are parsed."""
    table = layout.table
    (column,) = layout.columns
    cells = table[column]
    if _are_dense_spark_vectors(cells):
        cells = cells.struct.field("values")
    if _are_lists_of_numbers(cells) and not layout.entry_labels:
        return _from_lists(layout, cells)
    rows = parse_scores(table, column, layout.entry_labels)
    if all(isinstance(row, list) for row in rows):
        return _from_lists(layout, pl.Series(rows, dtype=pl.List(pl.Float64)))
    return _from_maps(layout, _as_maps(layout, rows))


def _are_dense_spark_vectors(cells: pl.Series) -> bool:
    if not (isinstance(cells.dtype, pl.Struct) and is_spark_vector(set(cells.struct.fields))):
        return False
    return cells.struct.field("type").cast(pl.String).eq_missing("1").all()


def _are_lists_of_numbers(cells: pl.Series) -> bool:
    if not isinstance(cells.dtype, pl.List | pl.Array):
        return False
    return cells.dtype.inner.is_float() or cells.dtype.inner.is_integer()


def _from_lists(layout: Layout, lists: pl.Series) -> Matrix:
    table = layout.table
    (column,) = layout.columns
    if isinstance(lists.dtype, pl.Array):
        lists = lists.arr.to_list()
    lengths = lists.list.len().fill_null(0)
    is_ragged = (lengths != lengths[0]) | (lengths == 0)
    if is_ragged.any():
        row = is_ragged.arg_true()[0]
        fault = f"has {lengths[row]} scores, but the first row has {lengths[0]}"
        table.refuse(row, column, lists.slice(row, 1).to_list()[0], fault)
    _, scores = split_lists(lists)
    values = scores.to_numpy().reshape(len(lists), -1)
    is_finite = np.isfinite(values).all(axis=1)
    if not is_finite.all():
        row = int(is_finite.argmin())
        table.refuse(row, column, values[row].tolist(), "has a score that is not a finite number")
    return Matrix(layout, values, name_columns(table.name, values.shape[1]))


def _as_maps(layout: Layout, rows: list[Any]) -> list[dict[str, float]]:
    """The rows without their nulls. An empty list is taken for an empty map."""
    table = layout.table
    (column,) = layout.columns
    maps = []
    nulls = 0
    for at, row in enumerate(rows):
        if isinstance(row, list) and row:
            table.refuse(at, column, row, "is a list, but other rows map labels to scores")
        given = row.items() if row else ()
        scored = {label: score for label, score in given if score is not None}
        nulls += len(row) - len(scored)
        maps.append(scored)
    if nulls:
        note(f"{table.name}: {counted(nulls, 'null')} in {column!r} taken as not scored")
    return maps


def _from_maps(layout: Layout, maps: list[dict[str, float]]) -> Matrix:
    names = pl.Series([label for row in maps for label in row], dtype=pl.String)
    scores = np.fromiter((score for row in maps for score in row.values()), float)
    labels = vocabulary(names)
    lengths = [len(row) for row in maps]
    rows = np.repeat(np.arange(len(maps)), lengths)
    shape = (len(maps), len(labels))
    matrix = compress(scores, rows, positions(names, labels), shape)
    if min(lengths) < len(labels):
        return Matrix(layout, matrix, labels, open_labels=True)
    return Matrix(layout, matrix.toarray(), labels)
