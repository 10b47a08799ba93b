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
from fbeta._files import names
from fbeta._files.assemble.dataset import Matrix, pivot, read_keys, row_ids
from fbeta._files.feedback import flag, note
from fbeta._files.formats.cells import as_text
from fbeta._files.formats.table import ArrayTable, Table, are_printed_lists
from fbeta._files.label_names import as_label_set, name_columns
from fbeta._files.layout.columns import Layout
from fbeta._files.matrices import compress, positions, split_lists, vocabulary
from fbeta._files.names import LABEL, LISTS, PREDICTION, as_value, bare, meaning, normalise
from fbeta._files.options import ReadOptions
from fbeta._input.labels import Labels, binary_labels

MOST_SPELLINGS = 100
_MOST_VOID = 3  # With more labels to skip, the column is hardly binary truth.
_SEPARATORS = "|;, "
_MARKS = ["0", "1", "0.0", "1.0"]
# A member of a list as JSON or Python prints it: quoted either way, or bare.
_MEMBER = r"""\"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^\s,\[\]]+"""


def binary_column(layout: Layout, column: str, pos_label: str | None) -> tuple[Bools, Labels]:
    """Which rows are positive, and the two labels. A void row is not."""
    table = layout.table
    if layout.marks_void:
        return is_void(as_text(table, column), layout).to_numpy(), Labels(0, 1)
    cells = table[column]
    is_plain = pos_label is None and not (layout.void or layout.spellings or cells.null_count())
    if is_plain and (cells.dtype.is_integer() or cells.dtype == pl.Boolean):
        array = cells.to_numpy()
        if array.min() >= 0 and array.max() <= 1:
            return array.astype(bool), Labels(0, 1)
    labels = as_text(table, column)

    def refuse(label: str, fault: str) -> NoReturn:
        table.refuse((labels == label).arg_true()[0], column, label, fault)

    found = labels.unique(maintain_order=True)
    spellings = list(layout.spellings) or found.filter(~is_void(found, layout)).to_list()
    positives, pair = sort_labels(spellings, pos_label, refuse)
    if pos_label is not None and pair.negative is not None:
        note(f"{table.name}: in {column!r}, the negative label is {pair.negative!r}")
    return labels.is_in(positives).to_numpy(), pair


def is_void(labels: pl.Series, layout: Layout) -> pl.Series:
    """Which of these texts are the label of the items to skip, however that is written."""
    void = set(map(normalise, layout.void))
    spellings = [text for text in (labels.unique() if void else ()) if normalise(text) in void]
    return labels.is_in(pl.Series(spellings, dtype=pl.String).implode()).fill_null(False)


def read_binary(layout: Layout, pos_label: str | None) -> tuple[Bools, Labels]:
    """As `binary_column`, but predictions of 0 and 1 need not be in the truth's words."""
    (column,) = layout.columns
    predicted = bare(column) in PREDICTION.names and layout.table.is_binary(column)
    if predicted and (bare(column) == "selected" or meaning(pos_label) is None):
        pos_label = None
    return binary_column(layout, column, pos_label)


def sort_labels(
    found: list[str], pos_label: str | None, refuse: Callable[[str, str], NoReturn]
) -> tuple[list[str], Labels]:
    """The spellings in `found` of the positive label, and the two labels."""
    # If the user names one of "a" and "A" as positive, they are two labels.
    identity = str if len(found) == 2 and pos_label in found else names.identity
    if "" in found:
        refuse("", "is not a label")
    classes: dict[object, list[str]] = {}
    for label in found[:MOST_SPELLINGS]:
        classes.setdefault(identity(label), []).append(label)
    seen = [spellings[0] for spellings in classes.values()]
    unknown = [label for label in seen if not isinstance(identity(label), bool)]
    # An SVM's -1 means no as 0 does, and a mask's 255 yes. But beside those they are a third label.
    numbers = {normalise(label): label for label in found}
    third = [numbers[n] for n, usual in (("-1", "0"), ("255", "1")) if {n, usual} <= set(numbers)]
    if len(classes) > 2 or len(found) > MOST_SPELLINGS or (third and identity("0") is False):
        odd = [*third, *unknown] if third or {True, False} <= set(classes) else seen[-1:]
        remedy = flag("--ignore-index", *odd, means="if it marks truth to skip")
        if len(odd) > _MOST_VOID or len(classes) - len(odd) > 2:
            remedy = "--label COLUMN (if another column has the truth)"
        refuse(odd[0], f"is one label too many among {listing(found)}: pass {remedy}")
    if pos_label is None and unknown:
        answers = " or ".join(flag("--pos-label", label) for label in seen)
        refuse(unknown[0], f"is not 0/1 or yes/no, so say which is positive: pass {answers}")
    if pos_label is None:
        pair = Labels(-1 if "-1" in numbers else 0, 255 if "255" in numbers else 1)
        return classes.get(True, []), pair
    positives = classes.pop(identity(pos_label), [])
    if len(classes) > 1:
        refuse(found[0], f"is one of {listing(seen)}, but --pos-label is {pos_label!r}")
    negative = next((spellings[0] for spellings in classes.values()), None)
    return positives, Labels(as_value(negative), as_value(next(iter(positives), pos_label)))


def indicator_matrix(
    layout: Layout, options: ReadOptions, known: Sequence[str], *, joined: bool
) -> Matrix:
    """Which labels each row has, given those `known` from elsewhere; and its id, if `joined`."""
    table, column, pos_label = layout.table, layout.column, options.pos_label
    if isinstance(table, ArrayTable):
        values = _given_indicators(table, layout)
        return Matrix(layout, values, table.labels, open_labels=table.open_labels)
    if layout.is_long and column:
        return pivot(layout, layout.keys, binary_column(layout, column, pos_label)[0])
    if layout.is_long and not layout.is_wide:
        return pivot(layout, layout.keys, np.full(table.height, not layout.marks_void))
    # Repeated ids are pairs, unless the other column holds lists: then they are a mistake.
    may_be_pairs = joined and layout.keys and layout.has_one_label_a_row
    if layout.is_wide:
        table.load([*layout.keys, *layout.columns] if joined else layout.columns)
        values = np.column_stack([binary_column(layout, c, pos_label)[0] for c in layout.columns])
        matrix = Matrix(layout, values, list(layout.by_label))
    elif column is None:
        raise ValueError(f"{table.name} has ids but no labels")
    elif may_be_pairs and read_keys(table, layout.keys).n_unique() < table.height:
        if layout.void:
            raise ValueError(f"{table.name} lists only positives, so leave out --ignore-index")
        note(f"{table.name}: ids repeat, so each row is one pair of an id and a label")
        return pivot(layout, [*layout.keys, column], np.ones(table.height, bool))
    else:
        matrix = _from_lists(layout, known, options.classes)
    return replace(matrix, ids=row_ids(layout)) if joined else matrix


def _from_lists(layout: Layout, known: Sequence[str], classes: Sequence[str]) -> Matrix:
    table = layout.table
    (column,) = layout.columns
    lists = _label_lists(table, column, known)
    rows, members = split_lists(lists)
    void = is_void(members, layout)
    # Lists such as [0, 1, 0] cannot be of labels, since a member repeats.
    lengths = lists.list.len().fill_null(0)
    are_marks = lengths.n_unique() == 1 and members.filter(~void).is_in(_MARKS).all()
    if layout.has_nested_cells and are_marks and (lists.list.n_unique() < lengths).any():
        note(f"{table.name}: {column!r} read as a 0 or a 1 for each label")
        marks = void if layout.marks_void else members.str.starts_with("1") & ~void
        values = marks.to_numpy().reshape(len(lists), -1)
        return Matrix(layout, values, name_columns(table.name, values.shape[1], classes))
    if void.any():  # Until they are taken out, void rows pass for ones of any known class.
        members = members.clone().scatter(void.arg_true(), next(iter(known), layout.void[0]))
    if layout.marks_void:
        rows, members = rows[void.to_numpy()], members.filter(void)
    labels = vocabulary(members)
    shape = (table.height, len(labels))
    values = compress(np.ones(len(rows), bool), rows, positions(members, labels), shape)
    return Matrix(layout, values, labels, open_labels=True)


def _given_indicators(table: ArrayTable, layout: Layout) -> Data:
    if not table.open_labels:
        void = np.isin(table.values, list(map(as_value, layout.void)))
        real = table.values * ~void
        return void if layout.marks_void else binary_labels(real, None, table.name)[0]
    if layout.void:
        raise ValueError(f"{table.name} is sparse, so --ignore-index does not apply to it")
    stored = table.values.data
    for at in np.flatnonzero((stored != 0) & (stored != 1))[:1]:
        row = int(np.searchsorted(table.values.indptr, at, "right")) - 1
        label = table.labels[table.values.indices[at]]
        raise ValueError(f"{table.place(row)}: the label {label!r} has {stored[at]}, not 0 or 1")
    return table.values.astype(bool)


def _label_lists(table: Table, column: str, known: Sequence[str]) -> pl.Series:
    cells = table[column]
    if isinstance(cells.dtype, pl.List | pl.Array) and not cells.dtype.inner.is_nested():
        lists = cells.cast(pl.List(pl.String))
    elif are_printed_lists(as_text(table, column).replace("", None).drop_nulls()[:1000].to_list()):
        lists = _printed_lists(table, column)
    else:
        texts = as_text(table, column).str.replace_all("\u00a0", " ")
        if len(column) > 3 and bare(column) in PREDICTION.names | LABEL.names - {"true"}:
            table.refuse_first(column, texts == column, "repeats the header; remove that row")
        separator = table.dialect.list_separator or _find_separator(column, texts, known)
        if separator is None and bare(column) not in LISTS:
            within = (s for s in _SEPARATORS if texts.str.contains(s, literal=True).any())
            likely = next(within, "|")
            remedy = flag("--list-separator", likely, means="if it is an empty list of labels")
            table.refuse_first(column, texts == "", f"is not a class: pass {remedy}")
        if separator or texts.str.contains(" ").any():
            how = f"lists split at {separator!r}" if separator else "one label a row"
            note(f"{table.name}: {column!r} read as {how} (--list-separator overrides)")
        lists = texts.str.split(separator) if separator else texts.reshape((-1, 1)).arr.to_list()
    member = pl.element().str.strip_chars().str.normalize("NFC")
    return lists.list.eval(member.filter(member != ""))


def _printed_lists(table: Table, column: str) -> pl.Series:
    def unquote(member: str) -> str:
        if member[0] not in "'\"":
            return member
        text: str = json.loads(member) if member[0] == '"' else literal_eval(member)
        return text.encode().decode()  # A lone surrogate is no text.

    lists = []
    for row, text in enumerate(as_text(table, column).replace("", "[]")):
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
        listed = bare(column) in LISTS or separator == "|"
        seen_alone = any(word in cells or word in labels for word in words)
        if words and (listed or seen_alone or all(map(str.isdecimal, words))):
            return separator
    return None
