"""From a column's cells to numbers and text."""

import re
from collections.abc import Sequence
from decimal import Decimal

import numpy as np
import polars as pl

from fbeta._base.types import Array
from fbeta._files.formats.table import Table, decoded

_LOSES_DIGITS = "has more digits than float64 keeps"
# For each decimal point, the patterns of what separates thousands and of the point itself.
_NUMBER_SEPARATORS = {".": (",", r"\."), ",": (r"\.", ",")}
_GROUPED = r"^[-+]?[1-9]\d{0,2}(%s\d{3})+(%s\d*)?%%?$"
_WHOLE = re.compile(r"([-+]?(?:\d+|\d{1,3}(?:[.,]\d{3})+))(?:[.,]0+)?")
_TOTAL = re.compile(r"(grand )?totals?:?|sum|summe|gesamt|somme", re.IGNORECASE)


def numbers(table: Table, column: str) -> Array:
    """A column as finite numbers, however they are written."""
    cells = table[column]
    values = cells
    if cells.dtype == pl.Boolean or cells.dtype.is_integer():
        values = cells.cast(pl.Float64)
        refuse_first(table, column, values.abs() >= 2**53, _LOSES_DIGITS)
    elif not cells.dtype.is_float():
        parsed = as_text(table, column)
        decimal = table.dialect.decimal or _find_decimal_point(table, column, parsed)
        values = parse_numbers(parsed, decimal)
        percent = parsed.str.ends_with("%")
        if percent.any():
            refuse_first(table, column, ~percent & (values.abs() > 1), "lacks the % of the others")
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
    cells = pl.concat(batch[column].cast(pl.String) for batch in table.batches([column]))
    for row in np.flatnonzero(np.abs(values) >= 2**53).tolist():
        whole = _WHOLE.fullmatch(cells[row].strip())
        if whole and Decimal(re.sub(r"[.,]", "", whole[1])) != Decimal(values[row].item()):
            table.refuse(row, column, cells[row], _LOSES_DIGITS)


def parse_numbers(texts: pl.Series, decimal: str) -> pl.Series:
    """Text as numbers, with null for what is none."""
    if decimal == "." and not (plain := texts.cast(pl.Float64, strict=False)).null_count():
        return plain
    thousands, point = _NUMBER_SEPARATORS[decimal]
    texts = texts.str.normalize("NFKC").str.strip_chars().str.replace_all("−", "-")
    texts = texts.str.replace(r"\s+%$", "%")
    grouped = texts.str.contains(_GROUPED % (thousands, point)).fill_null(False)
    texts = texts.str.replace_all(thousands, "").zip_with(grouped, texts)
    if decimal == ",":
        texts = texts.str.replace(",", ".", literal=True)
    # An exponent, unlike a division, gives the very number that the fraction would have.
    return texts.str.replace("%$", "e-2").cast(pl.Float64, strict=False)


def _find_decimal_point(table: Table, column: str, texts: pl.Series) -> str:
    commas = texts.str.contains(r"^[-+−]?[\d.,]*,[\d.]+([eE][-+]?\d+)?\s*%?$").fill_null(False)
    if not commas.any():
        return "."
    if not texts.filter(commas).str.contains(_GROUPED % _NUMBER_SEPARATORS["."]).all():
        return ","
    if not texts.str.contains(r"\.\d|,.*,").any():
        answers = "--decimal , (if it is below 1,000) or --decimal . (if that marks thousands)"
        refuse_first(table, column, commas, f"may be read in two ways: pass {answers}")
    return "."


def check_no_totals(table: Table, column: str, values: Array) -> None:
    """Refuse a last row that sums the others, as spreadsheets add."""
    last = len(values) - 1
    is_sum = last > 1 and np.isclose(values[-1], values[:-1].sum(dtype=float), rtol=1e-3)
    if is_sum and any(_TOTAL.fullmatch(str(cell).strip()) for cell in table.last_row()):
        table.refuse(last, column, values[-1].item(), "is a total; remove that row")


def as_text(table: Table, column: str, batch: pl.DataFrame | None = None) -> pl.Series:
    """A column, or a batch of it, as text without padding. A whole number has no ".0"."""
    cells = table[column] if batch is None else batch[column]
    if cells.dtype.is_nested():
        table.refuse(0, column, cells[:1].to_list()[0], "is not a single value")
    texts = decoded(cells).cast(pl.String)
    return texts.str.strip_suffix(".0") if cells.dtype.is_float() else texts.str.strip_chars()


def refuse_first(table: Table, column: str, bad: pl.Series, fault: str) -> None:
    """Raise the error for the first cell that is `bad`, if one is."""
    for row in bad.arg_true()[:1]:
        table.refuse(row, column, table[column][row], fault)
