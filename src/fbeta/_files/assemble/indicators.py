"""Truth and hard predictions as a boolean matrix: from 0/1 columns, pairs, lists or classes."""

import json
import re
from ast import literal_eval
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from fbeta._base.types import Bools, Data
from fbeta._files.assemble.binary import binary_column, binary_columns, is_void
from fbeta._files.assemble.keys import read_keys, row_ids
from fbeta._files.assemble.matrix import Matrix, given_matrix, pivot
from fbeta._files.feedback import note
from fbeta._files.formats.cells import as_text
from fbeta._files.formats.table import MatrixTable, Table
from fbeta._files.layout.columns import are_printed_lists, begins_empty, is_nested
from fbeta._files.layout.layout import Layout
from fbeta._files.matrices import compress, positions, split_lists, vocabulary
from fbeta._files.names import LISTS, as_value, bare, normalise
from fbeta._files.numerals import as_label_set, name_columns
from fbeta._input.labels import binary_labels

_SEPARATORS = "|;, "
# A member of a list as JSON or Python prints it: quoted either way, or bare.
_MEMBER = r"""\"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^\s,\[\]]+"""


def indicator_matrix(
    layout: Layout,
    pos_label: str | None,
    known: Sequence[str] = (),
    *,
    classes: Sequence[str] = (),
    joined: bool = True,
) -> Matrix:
    """Which labels each row has. Ids are read only if the table is `joined`.

    `known` are labels seen elsewhere, and `classes` the user's names for the entries of a list.
    """
    table = layout.table
    if isinstance(table, MatrixTable):
        return replace(given_matrix(table), values=_given_indicators(table, layout))
    if layout.is_long and not layout.family:
        return pivot(layout, layout.keys, _positive_pairs(layout, pos_label))
    if layout.family:
        table.load([*layout.keys, *layout.columns] if joined else layout.columns)
        values = binary_columns(layout, pos_label)
        matrix = Matrix(layout, values, list(layout.family))
    elif layout.column is None:
        raise ValueError(f"{table.name} has ids but no labels")
    elif joined and layout.keys and _are_pairs(layout):
        if layout.void:
            raise ValueError(f"{table.name} lists only positives, so leave out --ignore-index")
        note(f"{table.name}: ids repeat, so each row is one pair of an id and a label")
        return pivot(layout, [*layout.keys, layout.column], np.ones(table.height, bool))
    else:
        matrix = _from_lists(layout, known, classes)
    if joined:
        return replace(matrix, ids=row_ids(layout))
    return matrix


def _positive_pairs(layout: Layout, pos_label: str | None) -> Bools:
    if layout.column is None:
        return np.full(layout.table.height, not layout.marks_void)
    return binary_column(layout, layout.column, pos_label)[0]


def _from_lists(layout: Layout, known: Sequence[str], classes: Sequence[str]) -> Matrix:
    table = layout.table
    (column,) = layout.columns
    lists = _label_lists(table, column, known)
    rows, names = split_lists(lists)
    void = is_void(names, layout)
    if layout.has_nested_cells and _are_indicators(lists, names.filter(~void)):
        note(f"{table.name}: {column!r} read as a 0 or a 1 for each label")
        marks = void if layout.marks_void else names.str.starts_with("1") & ~void
        values = marks.to_numpy().reshape(len(lists), -1)
        return Matrix(layout, values, name_columns(table.name, values.shape[1], classes))
    if void.any():  # Until they are taken out, void rows pass for ones of any known class.
        names = names.clone().scatter(void.arg_true(), next(iter(known), layout.void[0]))
    if layout.marks_void:
        rows = rows[void.to_numpy()]
        names = names.filter(void)
    labels = vocabulary(names)
    shape = (table.height, len(labels))
    values = compress(np.ones(len(rows), bool), rows, positions(names, labels), shape)
    return Matrix(layout, values, labels, open_labels=True)


def _given_indicators(table: MatrixTable, layout: Layout) -> Data:
    if layout.void:
        if table.open_labels:
            raise ValueError(f"{table.name} is sparse, so --ignore-index does not apply to it")
        void = np.isin(table.values, list(map(as_value, layout.void)))
        return (
            void if layout.marks_void else binary_labels(table.values * ~void, None, table.name)[0]
        )
    if not table.open_labels:
        return binary_labels(table.values, None, table.name)[0]
    stored = table.values.data
    for at in np.flatnonzero((stored != 0) & (stored != 1))[:1]:
        row = int(np.searchsorted(table.values.indptr, at, "right")) - 1
        label = table.labels[table.values.indices[at]]
        raise ValueError(f"{table.place(row)}: the label {label!r} has {stored[at]}, not 0 or 1")
    return table.values.astype(bool)


def _are_pairs(layout: Layout) -> bool:
    """Repeated ids are pairs, unless the other column holds lists: then they are a mistake."""
    (column,) = layout.columns
    if bare(column) in LISTS or is_nested(layout.table, column):
        return False
    return read_keys(layout.table, layout.keys).n_unique() < layout.table.height


def _are_indicators(lists: pl.Series, members: pl.Series) -> bool:
    """Whether lists are such as [0, 1, 0], which cannot be of labels, since a member repeats."""
    lengths = lists.list.len().fill_null(0)
    if lengths.n_unique() > 1 or not members.is_in(["0", "1", "0.0", "1.0"]).all():
        return False
    return (lists.list.n_unique() < lengths).any()


def _has_printed_lists(table: Table, column: str) -> bool:
    if not begins_empty(table, column):
        return is_nested(table, column)
    texts = as_text(table, column)
    return are_printed_lists(texts.filter(texts != "").unique().to_list())


def _label_lists(table: Table, column: str, known: Sequence[str]) -> pl.Series:
    cells = table[column]
    if isinstance(cells.dtype, pl.List | pl.Array) and not cells.dtype.inner.is_nested():
        lists = cells.cast(pl.List(pl.String))
    elif _has_printed_lists(table, column):
        lists = _printed_lists(table, column)
    else:
        texts = as_text(table, column).fill_null("").str.replace_all("\u00a0", " ")
        separator = table.dialect.list_separator or _find_separator(column, texts, known)
        if separator is None and bare(column) not in LISTS:
            for row in (texts == "").arg_true()[:1]:
                table.refuse(row, column, "", "is not a class; for lists, pass --list-separator")
        if separator or texts.str.contains(" ").any():
            how = f"lists split at {separator!r}" if separator else "one label a row"
            note(f"{table.name}: {column!r} read as {how} (--list-separator overrides)")
        lists = texts.str.split(separator) if separator else texts.reshape((-1, 1)).arr.to_list()
    member = pl.element().str.strip_chars()
    return lists.list.eval(member.filter(member != ""))


def _printed_lists(table: Table, column: str) -> pl.Series:
    def unquote(member: str) -> str:
        if member[0] not in "'\"":
            return member
        text: str = json.loads(member) if member[0] == '"' else literal_eval(member)
        return text.encode().decode()  # A lone surrogate is no text.

    lists = []
    for row, text in enumerate(as_text(table, column).fill_null("[]")):
        try:
            if text[:1] + text[-1:] != "[]" or text.lstrip("[ ").startswith("{"):
                raise ValueError
            lists.append([unquote(member) for member in re.findall(_MEMBER, text)])
        except (ValueError, SyntaxError):
            table.refuse(row, column, text, "is not a list of labels")
    return pl.Series(lists, dtype=pl.List(pl.String))


def _find_separator(column: str, texts: pl.Series, known: Sequence[str]) -> str | None:
    """What separates labels; None if each cell is one label, as "New York" may be."""
    labels = as_label_set(known)
    cells = set(map(normalise, texts.unique()))
    unknown = {cell for cell in cells if cell not in labels}
    for separator in _SEPARATORS:
        words = {w.strip() for cell in unknown if separator in cell for w in cell.split(separator)}
        listed = bare(column) in LISTS or separator == "|" or "" in cells
        seen_alone = any(word in cells or word in labels for word in words)
        if words and (listed or seen_alone or all(map(str.isdecimal, words))):
            return separator
    return None
