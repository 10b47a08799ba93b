"""Columns of binary labels, in whatever words, as booleans."""

from collections.abc import Callable
from typing import NoReturn

import numpy as np
import polars as pl

from fbeta._base.messages import listing, warn
from fbeta._base.types import Bools
from fbeta._files.formats.cells import as_text
from fbeta._files.layout.columns import is_binary
from fbeta._files.layout.layout import Layout
from fbeta._files.names import MISSING, PREDICTION, as_value, bare, meaning, normalise
from fbeta._input.labels import Labels

MOST_SPELLINGS = 100
_FEW_ROWS = 200
_PLAIN_LABELS = {"0": False, "0.0": False, "False": False, "1": True, "1.0": True, "True": True}


# Raises the error for a label, given its fault.
_Refuse = Callable[[str, str], NoReturn]


def binary_column(layout: Layout, column: str, pos_label: str | None) -> tuple[Bools, Labels]:
    """Which rows are positive, and the two labels. A void row is not."""
    table = layout.table
    if layout.marks_void:
        return is_void(as_text(table, column), layout).to_numpy(), Labels(0, 1)
    cells = table[column]
    if (
        cells.dtype.is_integer()
        and not cells.null_count()
        and pos_label is None
        and not layout.void
    ):
        array = cells.to_numpy()
        if array.min() >= 0 and array.max() <= 1:
            return array.astype(bool), Labels(0, 1)
    labels = as_text(table, column).fill_null("")

    def refuse(label: str, fault: str) -> NoReturn:
        table.refuse((labels == label).arg_true()[0], column, label, fault)

    found = labels.unique(maintain_order=True)
    positives, pair = sort_labels(
        found.filter(~is_void(found, layout)).to_list(), pos_label, refuse
    )
    if normalise(pair.negative) in MISSING:
        warn(
            f"{table.name}: {pair.negative!r} in {column!r} counts as the negative label; "
            "if those labels are missing, remove their rows"
        )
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


def binary_columns(layout: Layout, pos_label: str | None) -> Bools:
    """Which cells of the layout's columns are positive."""
    return np.column_stack([_positives(layout, column, pos_label) for column in layout.columns])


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

    for spellings in classes.values():
        _check_one_number(spellings, found, refuse)
    if len(classes) > 2 or len(found) > MOST_SPELLINGS:
        odd = list(classes.values())[-1][0]
        if {True, False} <= classes.keys():
            odd = unknown[0]
        refuse(odd, f"is one label too many: the column has {seen}")

    if pos_label is None:
        if unknown:
            refuse(unknown[0], f"is not 0/1 or yes/no: say which of {seen} is the --pos-label")
        return classes.get(True, []), _numeric_labels(found)
    positives = classes.pop(identity(pos_label), [])
    if len(classes) > 1:
        refuse(found[0], f"is one of {seen}, but --pos-label is {pos_label!r}")
    negative = next((spellings[0] for spellings in classes.values()), None)
    positive = next(iter(positives), pos_label)
    return positives, Labels(as_value(negative), as_value(positive))


def _check_one_number(spellings: list[str], found: list[str], refuse: _Refuse) -> None:
    """0 and -1 both mean no, but in one column they are two labels."""
    by_value = {normalise(label): label for label in spellings}
    numeric = [label for value, label in by_value.items() if value.lstrip("-").isdecimal()]
    if len(numeric) > 1:
        refuse(numeric[1], f"is one label too many: the column has {listing(found)}")


def _numeric_labels(found: list[str]) -> Labels:
    """0 and 1, but -1 as an SVM's labels have it, and 255 as a mask's."""
    values = set(map(normalise, found))
    negative = -1 if "-1" in values else 0
    positive = 255 if "255" in values else 1
    return Labels(negative, positive)


def _identity(label: str) -> object:
    truth = meaning(label)
    return normalise(label) if truth is None else truth
