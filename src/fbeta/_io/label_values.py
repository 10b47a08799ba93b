"""Reading truth and hard predictions as booleans: from two labels, pairs, lists or classes."""

import json
import re
from ast import literal_eval
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NoReturn

import numpy as np
import polars as pl

from fbeta._core.messages import listing
from fbeta._core.types import Bools
from fbeta._data.truth import Labels, binary_labels
from fbeta._io.column_names import LABEL, LISTS, PREDICTION, bare
from fbeta._io.dataset import Matrix, Values, mark_cells, pivot
from fbeta._io.feedback import flag, note, question
from fbeta._io.formats.numpy_files import Arrays
from fbeta._io.formats.table import (
    HEAD_ROWS,
    ArrayTable,
    Table,
    are_printed_lists,
    as_text,
    split_lists,
)
from fbeta._io.label_names import (
    MISSING,
    USUAL_VOID,
    as_label_set,
    as_value,
    encode_labels,
    identity,
    meaning,
    name_columns,
    normalise,
)
from fbeta._io.layout import FilePlan
from fbeta._io.layout.columns import Layout
from fbeta._io.layout.key_columns import read_keys
from fbeta._io.options import ReadOptions

MOST_SPELLINGS = 100
_MOST_VOID = 3  # With more labels to skip, the column is hardly binary truth.
# An SVM's -1 means no as 0 does, and a mask's 255 yes. But beside those they are a third label.
_STAND_INS = {"-1": "0", "255": "1"}
_MARKS = ["0", "1", "0.0", "1.0"]
_LIST_SEPARATORS = "|;, "
# This matches a member of a list as JSON or Python prints it: quoted either way, or bare.
_MEMBER = r"""\"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^\s,\[\]]+"""

# This raises the error for a label and its fault, at the place where the label first occurs.
_Refuse = Callable[[str, str], NoReturn]
# The spellings of each class, by what they have in common: True and False for yes and no.
_Classes = dict[object, list[str]]


def read_predictions(plan: FilePlan) -> Values:
    """Read the predictions as the table has them: one a row, or a mark for each label."""
    layout = plan.layout
    table = layout.table
    options = plan.options
    if isinstance(table, Arrays):
        if options.none_label is not None:
            raise ValueError(f"--none-label does not apply to {table.name}")
        return Values(layout, table.values)
    one_a_row = layout.is_long or not options.wants_matrix
    if options.classes and one_a_row:
        raise ValueError("--classes needs --average, and one row of predictions for each id")
    if one_a_row and layout.column and not layout.is_matrix:
        check_two_classes(layout, options)
        if plan.own_truth:
            check_two_classes(plan.own_truth, options)
        return read_binary(layout, options.pos_label)
    if layout.is_long and not layout.is_wide:
        return listed_positives(layout)

    if layout.is_wide and all(map(table.is_binary, layout.columns)):
        options = replace(options, pos_label=None)  # 0 and 1 need not be in the truth's words.
    return read_label_matrix(layout, options, options.classes, with_ids=options.joins_truth_by_id)


def check_two_classes(layout: Layout, options: ReadOptions) -> None:
    """Ask for an average if a column that should be binary has many classes."""
    if layout.is_long or options.by:
        return
    column = layout.columns[0]
    # A third label that looks like a gap is left for `sort_labels`, which reports its line.
    skipped = MISSING | USUAL_VOID | set(map(normalise, options.ignore_index))
    labels = [cell for cell in layout.table.first_cells(column) if normalise(cell) not in skipped]
    if len(set(map(identity, labels))) > 2:
        doubt = f"{layout.table.name}: {column!r} has the labels {listing(labels)}"
        raise question(doubt, "--average macro", "--average micro", "--average weighted")


def listed_positives(layout: Layout) -> Values:
    """Read a table without a column of labels, whose ids or pairs are all positives."""
    height = layout.table.height
    void = np.zeros(height, bool) if layout.void_labels else None
    return Values(layout, np.ones(height, bool), void=void, binary_labels=Labels(0, 1))


# Two labels.


def read_binary(layout: Layout, pos_label: str | None) -> Values:
    """Read one column of two labels. Predictions of 0 and 1 need not be in the truth's words."""
    (column,) = layout.columns
    is_predicted = bare(column) in PREDICTION.names and layout.table.is_binary(column)
    if is_predicted and (bare(column) == "selected" or meaning(pos_label) is None):
        pos_label = None
    return _binary_column(layout, column, pos_label)


def _binary_column(layout: Layout, column: str, pos_label: str | None) -> Values:
    table = layout.table
    needs_text = pos_label is not None or layout.void_labels or layout.spellings
    if not needs_text and _are_bits(table[column]):
        return Values(layout, table[column].to_numpy().astype(bool), binary_labels=Labels(0, 1))
    texts = as_text(table, column)

    def refuse(label: str, fault: str) -> NoReturn:
        rows = (texts == label).arg_true()
        if label == "":
            fault += f"; fill in every row ({len(rows):,} of {len(texts):,} unlabelled)"
        table.refuse(rows[0], column, label, fault)

    spellings = list(layout.spellings)
    if not spellings:
        distinct = texts.unique(maintain_order=True)
        spellings = distinct.filter(~_is_void(distinct, layout)).to_list()
    positives, labels = sort_labels(spellings, pos_label, refuse)
    if pos_label is not None and labels.negative is not None:
        note(f"{table.name}: in {column!r}, the negative label is {labels.negative!r}")
    void = _is_void(texts, layout) if layout.void_labels else None
    return Values(layout, texts.is_in(positives).to_numpy(), void=void, binary_labels=labels)


def _are_bits(cells: pl.Series) -> bool:
    """Return whether the cells are stored as 0 and 1, which spares making text of them."""
    if cells.null_count() or not (cells.dtype.is_integer() or cells.dtype == pl.Boolean):
        return False
    values = cells.to_numpy()
    return bool(values.min() >= 0 and values.max() <= 1)


def _is_void(labels: pl.Series, layout: Layout) -> Bools:
    void = set(map(normalise, layout.void_labels))
    candidates = labels.unique() if void else ()
    spellings = [text for text in candidates if normalise(text) in void]
    return labels.is_in(spellings).fill_null(False).to_numpy()


def sort_labels(
    found: list[str], pos_label: str | None, refuse: _Refuse
) -> tuple[list[str], Labels]:
    """Return the spellings in `found` of the positive label, and the two labels."""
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

    names = _first_spellings(classes)
    positives = classes.pop(class_of(pos_label), [])
    if len(classes) > 1:
        refuse(found[0], f"is one of {listing(names)}, but --pos-label is {pos_label!r}")
    negative = _first_spellings(classes)[0] if classes else None
    positive = positives[0] if positives else pos_label
    return positives, Labels(as_value(negative), as_value(positive))


def _by_meaning(found: list[str], classes: _Classes, refuse: _Refuse) -> tuple[list[str], Labels]:
    """Sort the labels without --pos-label, when each has to be a word for yes or for no."""
    if unclear := _neither_yes_nor_no(classes):
        answers = " or ".join(flag("--pos-label", name) for name in _first_spellings(classes))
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
        extra = _first_spellings(classes)[-1:]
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


def _first_spellings(classes: _Classes) -> list[str]:
    return [spellings[0] for spellings in classes.values()]


def _neither_yes_nor_no(classes: _Classes) -> list[str]:
    return [spellings[0] for key, spellings in classes.items() if not isinstance(key, bool)]


# Many labels.


def read_label_matrix(
    layout: Layout, options: ReadOptions, known: Sequence[str], *, with_ids: bool
) -> Matrix:
    """Read which labels each row has. Those `known` from elsewhere help to split lists."""
    table = layout.table
    if isinstance(table, ArrayTable):
        return _from_sparse(layout, table) if table.is_sparse else _from_dense(layout, table)
    if layout.is_wide:
        table.load([*layout.keys, *layout.columns] if with_ids else layout.columns)
        matrix = _from_columns(layout, options.pos_label)
    elif layout.is_long and layout.column:
        return pivot(_binary_column(layout, layout.column, options.pos_label), layout.keys)
    elif layout.is_long:
        return pivot(listed_positives(layout), layout.keys)
    elif layout.column is None:
        raise ValueError(f"{table.name} has ids but no labels")
    elif with_ids and _repeats_ids_of_classes(layout):
        if layout.void_labels:
            raise ValueError(f"{table.name} lists only positives, so leave out --ignore-index")
        note(f"{table.name}: ids repeat, so each row is one pair of an id and a label")
        return pivot(listed_positives(layout), [*layout.keys, *layout.columns])
    else:
        matrix = _from_lists(layout, known, options.classes)
    return matrix.with_ids() if with_ids else matrix


def _from_dense(layout: Layout, table: ArrayTable) -> Matrix:
    void = np.isin(table.values, list(map(as_value, layout.void_labels)))
    is_true, _ = binary_labels(table.values * ~void, None, table.name)
    return Matrix(layout, is_true, table.labels, void=void if layout.void_labels else None)


def _from_sparse(layout: Layout, table: ArrayTable) -> Matrix:
    if layout.void_labels:
        raise ValueError(f"{table.name} is sparse, so --ignore-index does not apply to it")
    stored = table.values.data
    is_invalid = (stored != 0) & (stored != 1)
    if is_invalid.any():
        at = is_invalid.argmax()
        cells = table.values.tocoo()
        where = table.place(int(cells.row[at]))
        label = table.labels[cells.col[at]]
        raise ValueError(f"{where}: the label {label!r} has {stored[at]}, not 0 or 1")
    return Matrix(layout, table.values.astype(bool), table.labels, open_labels=True)


def _from_columns(layout: Layout, pos_label: str | None) -> Matrix:
    columns = [_binary_column(layout, column, pos_label) for column in layout.columns]
    is_true = np.column_stack([column.array for column in columns])
    void = np.column_stack([column.void for column in columns]) if layout.void_labels else None
    return Matrix(layout, is_true, list(layout.by_label), void=void)


def _repeats_ids_of_classes(layout: Layout) -> bool:
    """Return whether the rows pair an id with a label. Beside lists, a repeat is a mistake."""
    if not (layout.keys and layout.has_one_label_a_row):
        return False
    return read_keys(layout.table, layout.keys).n_unique() < layout.table.height


def _from_lists(layout: Layout, known: Sequence[str], classes: Sequence[str]) -> Matrix:
    """Read a class, a list of labels or a list of marks a row. A void label voids its row."""
    table = layout.table
    (column,) = layout.columns
    lists = label_lists(table, column, known)
    rows, members = split_lists(lists)
    is_void = _is_void(members, layout)
    if layout.has_nested_cells and _are_marks(lists, members.filter(~is_void)):
        note(f"{table.name}: {column!r} read as a 0 or a 1 for each label")
        void = is_void.reshape(len(lists), -1)
        is_true = members.str.starts_with("1").to_numpy().reshape(void.shape) & ~void
        matrix = Matrix(layout, is_true, name_columns(table.name, void.shape[1], classes))
    else:
        void = np.bincount(rows[is_void], minlength=len(lists)) > 0
        labels, columns = encode_labels(members.filter(~is_void))
        is_true = mark_cells(rows[~is_void], columns, (len(lists), len(labels)))
        matrix = Matrix(layout, is_true, labels, open_labels=True)
    return replace(matrix, void=void) if layout.void_labels else matrix


def _are_marks(lists: pl.Series, members: pl.Series) -> bool:
    """Recognise lists such as [0, 1, 0], which cannot be of labels since a member repeats."""
    lengths = lists.list.len().fill_null(0)
    if lengths.n_unique() != 1 or not members.is_in(_MARKS).all():
        return False
    return (lists.list.n_unique() < lengths).any()


def label_lists(table: Table, column: str, known: Sequence[str]) -> pl.Series:
    """Return a list for each row, whether the cells are stored so, printed, or separated."""
    cells = table[column]
    if isinstance(cells.dtype, pl.List | pl.Array) and not cells.dtype.inner.is_nested():
        lists = cells.cast(pl.List(pl.String))
    else:
        texts = as_text(table, column)
        first_filled = texts.filter(texts != "").head(HEAD_ROWS)
        if are_printed_lists(first_filled.to_list()):
            lists = _parse_printed(table, column, texts)
        else:
            lists = _split_cells(table, column, texts.str.replace_all("\u00a0", " "), known)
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


def _split_cells(table: Table, column: str, texts: pl.Series, known: Sequence[str]) -> pl.Series:
    _check_no_repeated_header(table, column, texts)
    separator = table.dialect.list_separator or _find_list_separator(column, texts, known)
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
    """Refuse the header of a second, concatenated file. "y" and "true" may be labels, though."""
    usual_names = PREDICTION.names | (LABEL.names - {"true"})
    if len(column) > 3 and bare(column) in usual_names:
        table.refuse_first(column, texts == column, "repeats the header; remove that row")


def _check_no_empty_class(table: Table, column: str, texts: pl.Series) -> None:
    present = (mark for mark in _LIST_SEPARATORS if texts.str.contains(mark, literal=True).any())
    likely = next(present, "|")
    remedy = flag("--list-separator", likely, means="if it is an empty list of labels")
    table.refuse_first(column, texts == "", f"is not a class: pass {remedy}")


def _find_list_separator(column: str, texts: pl.Series, known: Sequence[str]) -> str | None:
    """Return what separates labels, or None if each cell is one label, as "New York" may be."""
    labels = as_label_set(known)
    cells = set(map(normalise, texts.unique()))
    unknown = [cell for cell in cells if cell not in labels]
    for separator in _LIST_SEPARATORS:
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
