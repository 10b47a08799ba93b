"""A column of two labels as booleans, however each of them is spelled."""

from collections.abc import Callable
from typing import NoReturn

import polars as pl

from fbeta._core.messages import listing
from fbeta._core.types import Bools
from fbeta._data.labels import Labels
from fbeta._io.feedback import flag, note
from fbeta._io.formats.cells import as_text
from fbeta._io.layout.columns import Layout
from fbeta._io.names import PREDICTION, as_value, bare, identity, meaning, normalise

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
