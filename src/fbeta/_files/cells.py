"""From a column's cells to numbers, keys and binary labels."""

import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import lru_cache
from typing import Any, NoReturn

import numpy as np
import polars as pl

from fbeta._base.messages import listing, warn
from fbeta._base.types import Array, Bools
from fbeta._files.feedback import counted
from fbeta._files.names import MISSING, fold
from fbeta._files.table import Table, decoded, shorten
from fbeta._input.labels import Labels

# Spreadsheets write TRUE and FALSE in their user's language.
_YES = {"1", "255", "true", "t", "yes", "y", "positive", "pos", "wahr", "vrai", "verdadero", "vero"}
_NO = {"0", "-1", "false", "f", "no", "n", "negative", "neg", "falsch", "faux", "falso"}
# Transformers' names for the classes of a model that has no others.
_YES.add("label_1")
_NO.add("label_0")
_FEW_ROWS = 200
_PLAIN_MARKS = {"0": False, "0.0": False, "False": False, "1": True, "1.0": True, "True": True}
_LOSES_DIGITS = "has more digits than float64 keeps"
_GROUPED = r"^[-+]?[1-9]\d{0,2}(%s\d{3})+(%s\d*)?%%?$"
_WHOLE = re.compile(r"([-+]?(?:\d+|\d{1,3}(?:[.,]\d{3})+))(?:[.,]0+)?")
_TOTAL = re.compile(r"(grand )?totals?:?|sum|summe|gesamt|somme", re.IGNORECASE)


def numbers(table: Table, column: str) -> Array:
    """A column as finite numbers, however they are written."""
    cells = values = table[column]
    if cells.dtype == pl.Boolean or cells.dtype.is_integer():
        values = cells.cast(pl.Float64)
        _refuse_first(table, column, values.abs() >= 2**53, _LOSES_DIGITS)
    elif not cells.dtype.is_float():
        parsed = as_text(table, column)
        values = parse_numbers(
            parsed, table.dialect.decimal or _decimal_mark(table, column, parsed)
        )
        percent = parsed.str.ends_with("%")
        if percent.any():
            _refuse_first(table, column, ~percent & (values.abs() > 1), "lacks the % of the others")
    array = values.to_numpy()
    if _are_moderate(array):
        return array
    if not np.isfinite(array).all():
        row = int(np.isfinite(array).argmin())
        table.refuse(row, column, cells[row], "is not a finite number")
    _check_whole_numbers(table, column, array)
    return array


def number_columns(table: Table, columns: Sequence[str]) -> Array:
    """Many columns as one matrix of finite numbers."""
    table.load((), columns)
    cells = [table[column] for column in columns]
    # Checking all at once spares the fixed cost of checking each, which rules in a wide table.
    if all(each.dtype.is_float() for each in cells):
        values = np.column_stack([each.to_numpy() for each in cells])
        if _are_moderate(values):
            return values
    return np.column_stack([numbers(table, column) for column in columns])


def _are_moderate(values: Array) -> bool:
    """Whether all are finite, and too small for a whole number to have lost a digit."""
    return float(values.min(initial=0)) > -(2**53) and float(values.max(initial=0)) < 2**53


def _check_whole_numbers(table: Table, column: str, values: Array) -> None:
    """Refuse a whole number, written out in full, that became another as a float."""
    if table.head[column].dtype.is_float():
        return
    # A reader may have parsed the column already, so the digits come from the file again.
    cells = pl.concat(batch[column].cast(pl.String) for batch in table.batches())
    for row in np.flatnonzero(np.abs(values) >= 2**53).tolist():
        whole = _WHOLE.fullmatch(cells[row].strip())
        if whole and Decimal(re.sub(r"[.,]", "", whole[1])) != Decimal(values[row].item()):
            table.refuse(row, column, cells[row], _LOSES_DIGITS)


def parse_numbers(texts: pl.Series, decimal: str) -> pl.Series:
    """Text as numbers, with null for what is none."""
    if decimal == "." and not (plain := texts.cast(pl.Float64, strict=False)).null_count():
        return plain
    marks = (",", r"\.") if decimal == "." else (r"\.", ",")
    texts = texts.str.normalize("NFKC").str.strip_chars().str.replace_all("−", "-")
    texts = texts.str.replace(r"\s+%$", "%")
    grouped = texts.str.contains(_GROUPED % marks).fill_null(False)
    texts = texts.str.replace_all(marks[0], "").zip_with(grouped, texts)
    if decimal == ",":
        texts = texts.str.replace(",", ".", literal=True)
    # An exponent, unlike a division, gives the very number that the fraction would have.
    return texts.str.replace("%$", "e-2").cast(pl.Float64, strict=False)


def _decimal_mark(table: Table, column: str, texts: pl.Series) -> str:
    commas = texts.str.contains(r"^[-+−]?[\d.,]*,[\d.]+([eE][-+]?\d+)?\s*%?$").fill_null(False)
    if not commas.any():
        return "."
    if not texts.filter(commas).str.contains(_GROUPED % (",", r"\.")).all():
        return ","
    if not texts.str.contains(r"\.\d|,.*,").any():
        _refuse_first(table, column, commas, "may be a decimal or thousands: pass --decimal , or .")
    return "."


def check_no_totals(table: Table, column: str, values: Array) -> None:
    """Refuse a last row that sums the others, as spreadsheets add."""
    last = len(values) - 1
    if last > 1 and np.isclose(values[-1], values[:-1].sum(dtype=float), rtol=1e-3):
        *_, batch = (batch for batch in table.batches() if batch.height)
        if any(_TOTAL.fullmatch(str(cell).strip()) for cell in batch.row(-1)):
            table.refuse(last, column, values[-1].item(), "is a total; remove that row")


def as_text(table: Table, column: str) -> pl.Series:
    """A column as text without padding; a whole number has no ".0"."""
    cells = table[column]
    if cells.dtype.is_nested():
        table.refuse(0, column, cells[:1].to_list()[0], "is not a single value")
    texts = decoded(cells).cast(pl.String)
    return texts.str.strip_suffix(".0") if cells.dtype.is_float() else texts.str.strip_chars()


def keys(table: Table, columns: Sequence[str]) -> pl.DataFrame:
    """Columns of ids, as text in one Unicode form, named by their position."""
    table.load(columns)
    texts = {
        str(at): as_text(table, column).str.normalize("NFC") for at, column in enumerate(columns)
    }
    for column, text in zip(columns, texts.values(), strict=True):
        _refuse_first(table, column, text.fill_null("") == "", "cannot identify a row")
    return pl.DataFrame(texts)


def describe_key(key: Sequence[str]) -> str:
    """An id or a pair, as a message shows it."""
    return shorten(f"the id {key[0]!r}" if len(key) == 1 else f"the pair {tuple(key)!r}")


def repeated_key(table: Table, ids: pl.DataFrame) -> str | None:
    """Words for the first id that is repeated, if one is."""
    if ids.n_unique() == ids.height:
        return None
    again = ids.select(~pl.struct(pl.all()).is_first_distinct()).to_series().arg_true()
    key = ids.row(again[0], named=True)
    first = ids.with_row_index().filter(**key).item(0, 0)
    return (
        f"{table.place(again[0])}: {describe_key(list(key.values()))} is also at "
        f"{table.place(first)} ({counted(len(again), 'repeat')} in all)"
    )


def binary(table: Table, column: str, pos_label: str | None) -> tuple[Bools, Labels]:
    """Which rows are positive, and the two labels."""
    cells = table[column]
    if cells.dtype.is_integer() and not cells.null_count() and pos_label is None:
        array = cells.to_numpy()
        if array.min() >= 0 and array.max() <= 1:
            return array.astype(bool), Labels(0, 1)
    labels = as_text(table, column).fill_null("")

    def refuse(label: str, fault: str) -> NoReturn:
        table.refuse((labels == label).arg_true()[0], column, label, fault)

    positives, pair = sort_labels(labels.unique(maintain_order=True).to_list(), pos_label, refuse)
    if fold(pair.negative) in MISSING:
        warn(
            f"{table.name}: {pair.negative!r} in {column!r} counts as the negative label; "
            "if those labels are missing, remove their rows"
        )
    return labels.is_in(positives).to_numpy(), pair


def binary_columns(table: Table, columns: Sequence[str], pos_label: str | None) -> Bools:
    """Which cells of these columns are positive."""
    return np.column_stack([_positives(table, column, pos_label) for column in columns])


def _positives(table: Table, column: str, pos_label: str | None) -> Bools:
    cells = table[column]
    # Each call to Polars has a fixed cost, which rules where the columns are many and short.
    if pos_label is None and len(cells) <= _FEW_ROWS:
        marks = [_PLAIN_MARKS.get(str(cell)) for cell in cells.to_list()]
        if None not in marks:
            return np.array(marks, bool)
    return binary(table, column, pos_label)[0]


@lru_cache(maxsize=1 << 12)
def meaning(label: str | None) -> bool | None:
    """True for 1, yes and the like, False for their opposites, and None for any other label."""
    word = fold(label)
    return True if word in _YES else False if word in _NO else None


def sort_labels(
    found: list[str], pos_label: str | None, refuse: Callable[[str, str], NoReturn]
) -> tuple[list[str], Labels]:
    """The spellings in `found` of the positive label, and the two labels."""
    if "" in found:
        refuse("", "is not a label")
    classes: dict[object, list[str]] = {}
    exact = len(found) == 2 and pos_label in found  # Then "a" and "A" are two labels.
    for label in found[:100]:
        classes.setdefault(label if exact else _identity(label), []).append(label)
    seen = listing(spellings[0] for spellings in classes.values())
    for spellings in classes.values():
        numeric = {fold(label): label for label in spellings if fold(label).lstrip("-").isdecimal()}
        for label in list(numeric.values())[1:]:
            refuse(label, f"is one label too many: the column has {listing(found)}")
    unknown = [spellings[0] for key, spellings in classes.items() if not isinstance(key, bool)]
    if len(classes) > 2 or len(found) > 100:
        odd = unknown[0] if {True, False} <= classes.keys() else [*classes.values()][-1][0]
        refuse(odd, f"is one label too many: the column has {seen}")
    if pos_label is None:
        if unknown:
            refuse(unknown[0], f"is not 0/1 or yes/no: say which of {seen} is the --pos-label")
        yes, no = (set(map(fold, classes.get(truth, []))) for truth in (True, False))
        return classes.get(True, []), Labels(-1 if "-1" in no else 0, 255 if "255" in yes else 1)
    positives = classes.pop(pos_label if exact else _identity(pos_label), [])
    if len(classes) > 1:
        refuse(found[0], f"is one of {seen}, but --pos-label is {pos_label!r}")
    negative = next((spellings[0] for spellings in classes.values()), None)
    return positives, Labels(as_value(negative), as_value(positives[0] if positives else pos_label))


def as_value(label: str | None) -> Any:
    """A label as Python would have it: an integer if it is written as one."""
    return int(label) if label and re.fullmatch(r"0|-?[1-9][0-9]{0,17}", label) else label


def _identity(label: str) -> object:
    truth = meaning(label)
    return fold(label) if truth is None else truth


def _refuse_first(table: Table, column: str, bad: pl.Series, fault: str) -> None:
    for row in bad.arg_true()[:1]:
        table.refuse(row, column, table[column][row], fault)
