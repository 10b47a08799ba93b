"""Truth and hard predictions as booleans: from two labels, 0/1 columns, pairs, lists or classes."""

import json
import re
from ast import literal_eval
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NoReturn

import numpy as np
import polars as pl

from fbeta._base.messages import listing
from fbeta._base.types import Bools, Data
from fbeta._files.assemble.values import Matrix, given_matrix, pivot, read_keys, row_ids
from fbeta._files.feedback import flag, note
from fbeta._files.formats.cells import as_text, refuse_first
from fbeta._files.formats.table import ArrayTable, Table
from fbeta._files.label_names import as_label_set, name_columns
from fbeta._files.layout.columns import (
    Layout,
    are_printed_lists,
    begins_empty,
    is_binary,
    is_nested,
)
from fbeta._files.matrices import compress, positions, split_lists, vocabulary
from fbeta._files.names import (
    LISTS,
    MISSING,
    OF_VALUES,
    PREDICTION,
    as_value,
    bare,
    meaning,
    normalise,
)
from fbeta._input.labels import Labels, binary_labels

MOST_SPELLINGS = 100
_FEW_ROWS = 200
_PLAIN_LABELS = {"0": False, "0.0": False, "False": False, "1": True, "1.0": True, "True": True}
_SEPARATORS = "|;, "
# A member of a list as JSON or Python prints it: quoted either way, or bare.
_MEMBER = r"""\"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^\s,\[\]]+"""

# Raises the error for a label, given its fault.
_Refuse = Callable[[str, str], NoReturn]


def binary_column(layout: Layout, column: str, pos_label: str | None) -> tuple[Bools, Labels]:
    """Which rows are positive, and the two labels. A void row is not."""
    table = layout.table
    if layout.marks_void:
        return is_void(as_text(table, column), layout).to_numpy(), Labels(0, 1)
    cells = table[column]
    is_plain = pos_label is None and not (layout.void or layout.spellings or cells.null_count())
    if is_plain and cells.dtype.is_integer():
        array = cells.to_numpy()
        if array.min() >= 0 and array.max() <= 1:
            return array.astype(bool), Labels(0, 1)
    labels = as_text(table, column).fill_null("")

    def refuse(label: str, fault: str) -> NoReturn:
        table.refuse((labels == label).arg_true()[0], column, label, fault)

    found = labels.unique(maintain_order=True)
    spellings = list(layout.spellings) or found.filter(~is_void(found, layout)).to_list()
    positives, pair = sort_labels(spellings, pos_label, refuse)
    if normalise(pair.negative) in MISSING:
        note(f"{table.name}: {pair.negative!r} is the negative label, as {column!r} has no other")
    return labels.is_in(positives).to_numpy(), pair


def is_void(labels: pl.Series, layout: Layout) -> pl.Series:
    """Which of these texts are the label of the items to skip, however that is written."""
    spellings = []
    if layout.void:
        void = set(map(normalise, layout.void))
        spellings = [text for text in labels.unique() if normalise(text) in void]
    return labels.is_in(pl.Series(spellings, dtype=pl.String).implode()).fill_null(False)


def read_binary(layout: Layout, pos_label: str | None) -> tuple[Bools, Labels]:
    """As `binary_column`, but predictions of 0 and 1 need not be in the truth's words."""
    (column,) = layout.columns
    predicted = bare(column) in PREDICTION.names and is_binary(layout.table, column)
    if predicted and (bare(column) == "selected" or meaning(pos_label) is None):
        pos_label = None
    return binary_column(layout, column, pos_label)


def _positives(layout: Layout, column: str, pos_label: str | None) -> Bools:
    cells = layout.table[column]
    # Each call to Polars has a fixed cost, which rules where the columns are many and short.
    if pos_label is None and not layout.void and len(cells) <= _FEW_ROWS:
        values = [_PLAIN_LABELS.get(str(cell)) for cell in cells.to_list()]
        if None not in values:
            return np.array(values, bool)
    return binary_column(layout, column, pos_label)[0]


def sort_labels(
    found: list[str], pos_label: str | None, refuse: _Refuse
) -> tuple[list[str], Labels]:
    """The spellings in `found` of the positive label, and the two labels."""
    if "" in found:
        refuse("", "is not a label")
    # Where a flag names one of exactly two, "a" and "A" are two labels.
    identity = str if len(found) == 2 and pos_label in found else _identity
    classes: dict[object, list[str]] = {}
    for label in found[:MOST_SPELLINGS]:
        classes.setdefault(identity(label), []).append(label)
    seen = listing(spellings[0] for spellings in classes.values())
    unknown = [spellings[0] for key, spellings in classes.items() if not isinstance(key, bool)]

    # 0 and -1 both mean no, but in one column they are two labels.
    numerals = list(
        {normalise(label): label for label in found if meaning(label) is not None}.items()
    )
    numerals = [(value, label) for value, label in numerals if value.lstrip("-").isdecimal()]
    has_two_alike = len({meaning(value) for value, _ in numerals}) < len(numerals)
    if len(classes) > 2 or len(found) > MOST_SPELLINGS or has_two_alike:
        odd = [*unknown, *(label for value, label in numerals if value not in ("0", "1"))]
        if not (has_two_alike or {True, False} <= classes.keys()):
            odd = [list(classes.values())[-1][0]]
        skip = flag("--ignore-index", *odd[:3], means="if it marks truth to skip")
        refuse(
            odd[0],
            f"is one label too many for a binary problem, among {listing(found)}: pass {skip}",
        )

    if pos_label is None:
        if unknown:
            answers = " or ".join(flag("--pos-label", each[0]) for each in classes.values())
            refuse(
                unknown[0], f"is not 0/1 or yes/no, so say which label is positive: pass {answers}"
            )
        values = [value for value, _ in numerals]  # An SVM has -1, and a mask 255.
        return classes.get(True, []), Labels(
            -1 if "-1" in values else 0, 255 if "255" in values else 1
        )
    positives = classes.pop(identity(pos_label), [])
    if len(classes) > 1:
        refuse(found[0], f"is one of {seen}, but --pos-label is {pos_label!r}")
    negative = next((spellings[0] for spellings in classes.values()), None)
    positive = next(iter(positives), pos_label)
    return positives, Labels(as_value(negative), as_value(positive))


def _identity(label: str) -> object:
    truth = meaning(label)
    return normalise(label) if truth is None else truth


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
    if isinstance(table, ArrayTable):
        return replace(given_matrix(table), values=_given_indicators(table, layout))
    if layout.is_long and not layout.is_wide:
        return pivot(layout, layout.keys, _positive_pairs(layout, pos_label))
    if layout.is_wide:
        table.load([*layout.keys, *layout.columns] if joined else layout.columns)
        values = np.column_stack([_positives(layout, c, pos_label) for c in layout.columns])
        matrix = Matrix(layout, values, list(layout.by_label))
    elif layout.column is None:
        raise ValueError(f"{table.name} has ids but no labels")
    elif joined and layout.keys and _are_pairs(layout):
        if layout.void:
            raise ValueError(f"{table.name} lists only positives, so leave out --ignore-index")
        note(f"{table.name}: ids repeat, so each row is one pair of an id and a label")
        return pivot(layout, [*layout.keys, layout.column], np.ones(table.height, bool))
    else:
        matrix = _from_lists(layout, known, classes)
    return replace(matrix, ids=row_ids(layout)) if joined else matrix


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


def _given_indicators(table: ArrayTable, layout: Layout) -> Data:
    if layout.void:
        if table.open_labels:
            raise ValueError(f"{table.name} is sparse, so --ignore-index does not apply to it")
        void = np.isin(table.values, list(map(as_value, layout.void)))
        real = table.values * ~void
        return void if layout.marks_void else binary_labels(real, None, table.name)[0]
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
        if bare(column) in OF_VALUES and len(bare(column)) > 4:  # As when files are concatenated.
            refuse_first(table, column, texts == column, "repeats the header; remove that row")
        separator = table.dialect.list_separator or _find_separator(column, texts, known)
        if separator is None and bare(column) not in LISTS:
            remedy = "pass --list-separator '|' (if it is an empty list of labels)"
            refuse_first(table, column, texts == "", f"is not a class: {remedy}")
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
