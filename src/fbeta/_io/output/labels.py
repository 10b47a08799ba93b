"""Chosen labels as the cells of a column."""

import numpy as np
import polars as pl

from fbeta._core.messages import listing, warn
from fbeta._core.types import Bools, Ints
from fbeta._io.feedback import note
from fbeta._io.output.destination import Output

_SEPARATORS = [" ", "|", ";"]
_FORMULA_START = r"(?s)^\s*[-+=@]."  # A sign alone stays text.
_SIGNED_NUMBER = r"^\s*[-+](\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?%?$"


def gather_lists(rows: Ints, labels: pl.Series, height: int) -> pl.Series:
    """For each of `height` rows, a list of the labels that `rows` gives to it."""
    pairs = pl.DataFrame({"row": rows.astype(np.int64), "labels": labels})
    lists = pairs.group_by("row").all()
    all_rows = pl.int_range(height, eager=True).to_frame("row")
    in_order = all_rows.join(lists, on="row", how="left", maintain_order="left")
    return in_order["labels"].fill_null([])


def as_cells(
    lists: pl.Series, labels: list[str], output: Output, says_none: Bools | None
) -> pl.Series:
    """Lists of some of the `labels`: as they are where the format has lists, or else as text."""
    if output.none_label is not None:
        lists = _with_none(lists, output.none_label, says_none)
        labels = [*labels, output.none_label]
    if output.is_json or output.format == "parquet":
        return lists
    separator = _list_separator(labels, output)
    warn_of_formulas(lists.explode(), output)
    return lists.list.join(separator).replace("", None)


def _with_none(lists: pl.Series, none_label: str, says_none: Bools | None) -> pl.Series:
    gets_none = lists.list.len() == 0 if says_none is None else pl.Series(says_none)
    nones = pl.repeat(none_label, len(lists), eager=True)
    return lists.list.concat(nones).zip_with(gets_none, lists)


def _list_separator(labels: list[str], output: Output) -> str:
    """The first separator that no label holds."""
    candidates = [output.list_separator] if output.list_separator else _SEPARATORS
    for separator in candidates:
        if any(separator in label for label in labels):
            continue
        if separator != candidates[0]:
            note(f"{output.name}: labels are separated by {separator!r}, since some have spaces")
        return separator
    raise ValueError(f"a label holds {candidates[-1]!r}: choose another --list-separator")


def warn_of_formulas(labels: pl.Series, output: Output) -> None:
    """Formulas are not escaped: any program but a spreadsheet would then read another label."""
    if not output.is_delimited or labels.dtype != pl.String:
        return
    signed = labels.filter(labels.str.contains(_FORMULA_START))
    formulas = signed.filter(~signed.str.contains(_SIGNED_NUMBER)).unique().sort()
    if len(formulas):
        risk = f"a spreadsheet would take a label for a formula ({listing(formulas)})"
        warn(f"{risk}; to open the decision in one, write it as .xlsx")
