"""The labels of each row as a matrix of booleans: from 0/1 columns, pairs, lists or classes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from fbeta._core.types import Bools, Data
from fbeta._data.labels import binary_labels
from fbeta._io.assemble.binary import binary_column, is_void
from fbeta._io.assemble.ids import read_keys, row_ids
from fbeta._io.assemble.label_lists import label_lists
from fbeta._io.assemble.values import Matrix, pivot
from fbeta._io.feedback import note
from fbeta._io.formats.table import ArrayTable
from fbeta._io.label_names import name_columns
from fbeta._io.layout.columns import Layout
from fbeta._io.matrices import compress, positions, split_lists, vocabulary
from fbeta._io.names import as_value
from fbeta._io.options import ReadOptions

_MARKS = ["0", "1", "0.0", "1.0"]


def indicator_matrix(
    layout: Layout, options: ReadOptions, known: Sequence[str], *, joined: bool
) -> Matrix:
    """Which labels each row has, given those `known` from elsewhere; and its id, if `joined`."""
    table = layout.table
    if isinstance(table, ArrayTable):
        read = _sparse_indicators if table.open_labels else _dense_indicators
        return Matrix(layout, read(table, layout), table.labels, open_labels=table.open_labels)
    if layout.is_wide:
        table.load([*layout.keys, *layout.columns] if joined else layout.columns)
        matrix = _from_columns(layout, options.pos_label)
    elif layout.is_long:
        return pivot(layout, layout.keys, _true_pairs(layout, options.pos_label))
    elif layout.column is None:
        raise ValueError(f"{table.name} has ids but no labels")
    elif joined and _repeats_ids_of_classes(layout):
        return _from_repeated_ids(layout)
    else:
        matrix = _from_lists(layout, known, options.classes)
    return replace(matrix, ids=row_ids(layout)) if joined else matrix


def _dense_indicators(table: ArrayTable, layout: Layout) -> Data:
    void = np.isin(table.values, list(map(as_value, layout.void)))
    if layout.marks_void:
        return void
    return binary_labels(table.values * ~void, None, table.name)[0]


def _sparse_indicators(table: ArrayTable, layout: Layout) -> Data:
    if layout.void:
        raise ValueError(f"{table.name} is sparse, so --ignore-index does not apply to it")
    stored = table.values.data
    is_invalid = (stored != 0) & (stored != 1)
    if is_invalid.any():
        at = is_invalid.argmax()
        cells = table.values.tocoo()
        where = table.place(int(cells.row[at]))
        label = table.labels[cells.col[at]]
        raise ValueError(f"{where}: the label {label!r} has {stored[at]}, not 0 or 1")
    return table.values.astype(bool)


def _from_columns(layout: Layout, pos_label: str | None) -> Matrix:
    columns = [binary_column(layout, column, pos_label)[0] for column in layout.columns]
    return Matrix(layout, np.column_stack(columns), list(layout.by_label))


def _true_pairs(layout: Layout, pos_label: str | None) -> Bools:
    """Without a column of labels, a long table lists only the pairs that are true."""
    if layout.column is None:
        return np.full(layout.table.height, not layout.marks_void)
    return binary_column(layout, layout.column, pos_label)[0]


def _repeats_ids_of_classes(layout: Layout) -> bool:
    """Whether the rows are pairs of an id and a label. Beside lists, a repeat is a mistake."""
    if not (layout.keys and layout.has_one_label_a_row):
        return False
    return read_keys(layout.table, layout.keys).n_unique() < layout.table.height


def _from_repeated_ids(layout: Layout) -> Matrix:
    table = layout.table
    if layout.void:
        raise ValueError(f"{table.name} lists only positives, so leave out --ignore-index")
    note(f"{table.name}: ids repeat, so each row is one pair of an id and a label")
    return pivot(layout, [*layout.keys, *layout.columns], np.ones(table.height, bool))


def _from_lists(layout: Layout, known: Sequence[str], classes: Sequence[str]) -> Matrix:
    table = layout.table
    (column,) = layout.columns
    lists = label_lists(table, column, known)
    rows, members = split_lists(lists)
    void = is_void(members, layout)
    if layout.has_nested_cells and _are_marks(lists, members.filter(~void)):
        note(f"{table.name}: {column!r} read as a 0 or a 1 for each label")
        marks = void if layout.marks_void else members.str.starts_with("1") & ~void
        values = marks.to_numpy().reshape(len(lists), -1)
        return Matrix(layout, values, name_columns(table.name, values.shape[1], classes))
    if void.any():  # Until they are taken out, void rows pass for ones of any known class.
        stand_in = known[0] if known else layout.void[0]
        members = members.clone().scatter(void.arg_true(), stand_in)
    if layout.marks_void:
        rows = rows[void.to_numpy()]
        members = members.filter(void)
    labels = vocabulary(members)
    columns = positions(members, labels)
    shape = (table.height, len(labels))
    values = compress(np.ones(len(rows), bool), rows, columns, shape)
    return Matrix(layout, values, labels, open_labels=True)


def _are_marks(lists: pl.Series, members: pl.Series) -> bool:
    """Whether these are lists such as [0, 1, 0], which cannot be of labels as a member repeats."""
    lengths = lists.list.len().fill_null(0)
    if lengths.n_unique() != 1 or not members.is_in(_MARKS).all():
        return False
    return (lists.list.n_unique() < lengths).any()
