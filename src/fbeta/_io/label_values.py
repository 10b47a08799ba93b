"""The labels of each row as a matrix of booleans: from 0/1 columns, pairs, lists or classes.

A column of two labels as booleans, however each of them is spelled.

A column's cells as lists of labels, whether they are stored so, printed, or separated.
"""

import json
import re
from ast import literal_eval
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NoReturn

import numpy as np
import polars as pl

from fbeta._core.messages import listing
from fbeta._core.types import Bools, Data
from fbeta._data.truth import Labels, binary_labels
from fbeta._io.column_names import (
    LABEL,
    LISTS,
    PREDICTION,
    as_value,
    bare,
    identity,
    meaning,
    normalise,
)
from fbeta._io.dataset import Matrix, pivot, read_keys, row_ids
from fbeta._io.feedback import flag, note
from fbeta._io.formats.table import HEAD_ROWS, ArrayTable, Table, are_printed_lists, as_text
from fbeta._io.label_names import (
    as_label_set,
    compress,
    name_columns,
    positions,
    split_lists,
    vocabulary,
)
from fbeta._io.layout.columns import Layout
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


MOST_SPELLINGS = 100
_MOST_VOID = 3  # With more labels to skip, the column is hardly binary truth.
# An SVM's -1 means no as 0 does, and a mask's 255 yes. But beside those they are a third label.
_STAND_INS = {"-1": "0", "255": "1"}

# Raises the error for a label and its fault, at the place where the label first occurs.
_Refuse = Callable[[str, str], NoReturn]
# The spellings of each class, by what they have in common: True and False for yes and no.
_Classes = dict[object, list[str]]


def read_binary(layout: Layout, pos_label: str | None) -> tuple[Bools, Labels]:
    """As `binary_column`, but predictions of 0 and 1 need not be in the truth's words."""
    (column,) = layout.columns
    is_predicted = bare(column) in PREDICTION.names and layout.table.is_binary(column)
    if is_predicted and (bare(column) == "selected" or meaning(pos_label) is None):
        pos_label = None
    return binary_column(layout, column, pos_label)


def binary_column(layout: Layout, column: str, pos_label: str | None) -> tuple[Bools, Labels]:
    """Which rows are positive, and the two labels. A void row is not positive."""
    table = layout.table
    if layout.marks_void:
        return is_void(as_text(table, column), layout).to_numpy(), Labels(0, 1)
    needs_text = pos_label is not None or layout.void or layout.spellings
    if not needs_text and _are_bits(table[column]):
        return table[column].to_numpy().astype(bool), Labels(0, 1)
    texts = as_text(table, column)

    def refuse(label: str, fault: str) -> NoReturn:
        first_row = (texts == label).arg_true()[0]
        table.refuse(first_row, column, label, fault)

    spellings = list(layout.spellings)
    if not spellings:
        distinct = texts.unique(maintain_order=True)
        spellings = distinct.filter(~is_void(distinct, layout)).to_list()
    positives, labels = sort_labels(spellings, pos_label, refuse)
    if pos_label is not None and labels.negative is not None:
        note(f"{table.name}: in {column!r}, the negative label is {labels.negative!r}")
    return texts.is_in(positives).to_numpy(), labels


def _are_bits(cells: pl.Series) -> bool:
    """Whether the cells are stored as 0 and 1, which spares making text of them."""
    if cells.null_count() or not (cells.dtype.is_integer() or cells.dtype == pl.Boolean):
        return False
    values = cells.to_numpy()
    return bool(values.min() >= 0 and values.max() <= 1)


def is_void(labels: pl.Series, layout: Layout) -> pl.Series:
    """Which of these texts are the label of the items to skip, however that is written."""
    void = set(map(normalise, layout.void))
    candidates = labels.unique() if void else ()
    spellings = [text for text in candidates if normalise(text) in void]
    return labels.is_in(spellings).fill_null(False)


def sort_labels(
    found: list[str], pos_label: str | None, refuse: _Refuse
) -> tuple[list[str], Labels]:
    """The spellings in `found` of the positive label, and the two labels."""
    if "" in found:
        refuse("", "is not a label")
    # If the user names one of "a" and "A" as positive, they are two labels.
    is_literal = len(found) == 2 and pos_label in found
    class_of = str if is_literal else identity
    classes: _Classes = {}
    for label in found[:MOST_SPELLINGS]:
        classes.setdefault(class_of(label), []).append(label)
    stand_ins = [] if is_literal else _stand_ins_beside_usual(found)
    if len(classes) > 2 or len(found) > MOST_SPELLINGS or stand_ins:
        _refuse_third_label(found, classes, refuse)
    if pos_label is None:
        return _by_meaning(found, classes, refuse)

    names = _names(classes)
    positives = classes.pop(class_of(pos_label), [])
    if len(classes) > 1:
        refuse(found[0], f"is one of {listing(names)}, but --pos-label is {pos_label!r}")
    negative = _names(classes)[0] if classes else None
    positive = positives[0] if positives else pos_label
    return positives, Labels(as_value(negative), as_value(positive))


def _by_meaning(found: list[str], classes: _Classes, refuse: _Refuse) -> tuple[list[str], Labels]:
    """Without --pos-label, each label has to be a word or a number for yes or for no."""
    if unclear := _neither_yes_nor_no(classes):
        answers = " or ".join(flag("--pos-label", name) for name in _names(classes))
        refuse(unclear[0], f"is not 0/1 or yes/no, so say which is positive: pass {answers}")
    numbers = set(map(normalise, found))
    negative = -1 if "-1" in numbers else 0
    positive = 255 if "255" in numbers else 1
    return classes.get(True, []), Labels(negative, positive)


def _refuse_third_label(found: list[str], classes: _Classes, refuse: _Refuse) -> NoReturn:
    stand_ins = _stand_ins_beside_usual(found)
    if stand_ins or (True in classes and False in classes):
        extra = stand_ins + _neither_yes_nor_no(classes)
    else:
        extra = _names(classes)[-1:]
    if len(extra) > _MOST_VOID or len(classes) - len(extra) > 2:
        remedy = "--label COLUMN (if another column has the truth)"
    else:
        remedy = flag("--ignore-index", *extra, means="if it marks truth to skip")
    refuse(extra[0], f"is one label too many among {listing(found)}: pass {remedy}")


def _stand_ins_beside_usual(found: list[str]) -> list[str]:
    spelled = {normalise(label): label for label in found}
    return [
        spelled[stand_in]
        for stand_in, usual in _STAND_INS.items()
        if stand_in in spelled and usual in spelled
    ]


def _names(classes: _Classes) -> list[str]:
    return [spellings[0] for spellings in classes.values()]


def _neither_yes_nor_no(classes: _Classes) -> list[str]:
    return [spellings[0] for key, spellings in classes.items() if not isinstance(key, bool)]


_SEPARATORS = "|;, "
# A member of a list as JSON or Python prints it: quoted either way, or bare.
_MEMBER = r"""\"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^\s,\[\]]+"""


def label_lists(table: Table, column: str, known: Sequence[str]) -> pl.Series:
    """A list for each row. The labels that are `known` from elsewhere show what separates them."""
    cells = table[column]
    if isinstance(cells.dtype, pl.List | pl.Array) and not cells.dtype.inner.is_nested():
        lists = cells.cast(pl.List(pl.String))
    else:
        texts = as_text(table, column)
        first_filled = texts.filter(texts != "").head(HEAD_ROWS)
        if are_printed_lists(first_filled.to_list()):
            lists = _parse_printed(table, column, texts)
        else:
            lists = _split(table, column, texts.str.replace_all("\u00a0", " "), known)
    member = pl.element().str.strip_chars().str.normalize("NFC")
    return lists.list.eval(member.filter(member != ""))


def _parse_printed(table: Table, column: str, texts: pl.Series) -> pl.Series:
    lists = []
    for row, text in enumerate(texts):
        try:
            lists.append(_members(text or "[]"))
        except (ValueError, SyntaxError):
            table.refuse(row, column, text, "is not a list of labels")
    return pl.Series(lists, dtype=pl.List(pl.String))


def _members(printed: str) -> list[str]:
    is_list = printed.startswith("[") and printed.endswith("]")
    holds_maps = printed.lstrip("[ ").startswith("{")
    if not is_list or holds_maps:
        raise ValueError(printed)
    return [_unquoted(member) for member in re.findall(_MEMBER, printed)]


def _unquoted(member: str) -> str:
    if member[0] not in "'\"":
        return member
    text: str = json.loads(member) if member[0] == '"' else literal_eval(member)
    return text.encode().decode()  # This refuses a lone surrogate, which an escape can spell.


def _split(table: Table, column: str, texts: pl.Series, known: Sequence[str]) -> pl.Series:
    _check_no_repeated_header(table, column, texts)
    separator = table.dialect.list_separator or _find_separator(column, texts, known)
    if separator:
        how = f"lists split at {separator!r}"
        note(f"{table.name}: {column!r} read as {how} (--list-separator overrides)")
        return texts.str.split(separator)
    if bare(column) not in LISTS:
        _check_no_empty_class(table, column, texts)
    if texts.str.contains(" ").any():
        note(f"{table.name}: {column!r} read as one label a row (--list-separator overrides)")
    return texts.reshape((-1, 1)).arr.to_list()


def _check_no_repeated_header(table: Table, column: str, texts: pl.Series) -> None:
    """Concatenated files repeat their header. A name such as "y" or "true" may be a label too."""
    usual_names = PREDICTION.names | (LABEL.names - {"true"})
    if len(column) > 3 and bare(column) in usual_names:
        table.refuse_first(column, texts == column, "repeats the header; remove that row")


def _check_no_empty_class(table: Table, column: str, texts: pl.Series) -> None:
    present = (mark for mark in _SEPARATORS if texts.str.contains(mark, literal=True).any())
    likely = next(present, "|")
    remedy = flag("--list-separator", likely, means="if it is an empty list of labels")
    table.refuse_first(column, texts == "", f"is not a class: pass {remedy}")


def _find_separator(column: str, texts: pl.Series, known: Sequence[str]) -> str | None:
    """What separates labels; None if each cell is one label, as "New York" may be."""
    labels = as_label_set(known)
    cells = set(map(normalise, texts.unique()))
    unknown = [cell for cell in cells if cell not in labels]
    for separator in _SEPARATORS:
        lists = [cell.split(separator) for cell in unknown if separator in cell]
        words = {word.strip() for members in lists for word in members}
        if not words:
            continue
        expects_lists = bare(column) in LISTS or separator == "|"
        is_seen_alone = any(word in cells or word in labels for word in words)
        are_numbers = all(word.isdecimal() for word in words)
        if expects_lists or is_seen_alone or are_numbers:
            return separator
    return None
