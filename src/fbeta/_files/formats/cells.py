"""From a column's cells to numbers and text."""

import re
from collections.abc import Sequence
from datetime import datetime

import numpy as np
import polars as pl

from fbeta._base.types import Array
from fbeta._files.formats.table import UNREAD, Table

LOSES_DIGITS = "has more digits than float64 keeps"
# For each decimal point, the patterns of what separates thousands and of the point itself.
_NUMBER_SEPARATORS = {".": (",", r"\."), ",": (r"\.", ",")}
_GROUPED = r"^[-+]?[1-9]\d{0,2}(%s\d{3})+(%s\d*)?%%?$"
_WHOLE = re.compile(r"([-+]?(?:\d+|\d{1,3}(?:[.,]\d{3})+))(?:[.,]0+)?")
_TOTAL = re.compile(r"(grand )?totals?:?|sum|summe|gesamt|somme", re.IGNORECASE)


def numbers(table: Table, column: str) -> Array:
    """A column as finite numbers, however they are written."""
    values = table[column]
    if values.dtype == pl.Boolean or values.dtype.is_integer():
        values = values.cast(pl.Float64)
    elif not values.dtype.is_float():
        texts = as_text(table, column)
        decimal = table.dialect.decimal or _find_decimal_point(table, column, texts)
        values = parse_numbers(texts, decimal)
        if (percent := texts.str.ends_with("%")).any():
            table.refuse_first(column, ~percent & (values.abs() > 1), "lacks the % of the others")
    array = values.to_numpy()
    if _are_moderate(array):
        return array
    table.refuse_first(column, ~np.isfinite(array), "is not a finite number")
    if not table.head[column].dtype.is_float():
        # A reader may have parsed the column already, so the digits come from the file again.
        texts = pl.concat(batch[column].cast(pl.String) for batch in table.batches([column]))
        for row in are_rounded(texts, values).arg_true()[:1]:
            table.refuse(row, column, texts[row], LOSES_DIGITS)
    return array


def number_columns(table: Table, columns: Sequence[str]) -> Array:
    """Columns as one matrix of finite numbers. A last row that sums the others is refused."""
    table.load((), columns)
    cells = [table[column] for column in columns]
    # Checking all at once spares the fixed cost of checking each, which rules in a wide table.
    are_floats = len(cells) > 1 and all(each.dtype.is_float() for each in cells)
    values = np.column_stack([each.to_numpy() for each in cells]) if are_floats else None
    if values is None or not _are_moderate(values):
        arrays = [numbers(table, column) for column in columns]
        values = np.column_stack(arrays) if len(arrays) > 1 else arrays[0][:, None]
    last = values[-1, 0]
    if len(values) > 2 and np.isclose(last, values[:-1, 0].sum(dtype=float), rtol=1e-3):
        words = [c for c in table.discrete(table.columns) if table.first_cells(c) != [UNREAD]]
        if any(_TOTAL.fullmatch(str(table[column][-1]).strip()) for column in words):
            table.refuse(len(values) - 1, columns[0], last.item(), "is a total; remove that row")
    return values


def _are_moderate(values: Array) -> bool:
    """Whether all are finite, and too small for a whole number to have lost a digit."""
    return float(values.min(initial=0)) > -(2**53) and float(values.max(initial=0)) < 2**53


def are_rounded(texts: pl.Series, values: pl.Series) -> pl.Series:
    """Which are whole numbers, written out in full, that became another as a float."""
    rounded = np.zeros(len(texts), bool)
    for at in (values.abs() >= 2**53).arg_true():
        whole = _WHOLE.fullmatch(texts[at].strip())
        rounded[at] = whole is not None and int(re.sub("[.,]", "", whole[1])) != values[at]
    return pl.Series(rounded)


def parse_numbers(texts: pl.Series, decimal: str) -> pl.Series:
    """Text as numbers, with null for what is none."""
    if decimal == "." and not (plain := texts.cast(pl.Float64, strict=False)).null_count():
        return plain
    thousands, point = _NUMBER_SEPARATORS[decimal]
    texts = texts.str.normalize("NFKC").str.strip_chars().str.replace_all("−", "-")
    texts = texts.str.replace(r"\s+%$", "%")
    grouped = texts.str.contains(_GROUPED % (thousands, point)).fill_null(False)
    texts = texts.str.replace_all(thousands, "").zip_with(grouped, texts).str.replace(point, ".")
    # An exponent, unlike a division, gives the very number that the fraction would have.
    return texts.str.replace("%$", "e-2").cast(pl.Float64, strict=False)


def _find_decimal_point(table: Table, column: str, texts: pl.Series) -> str:
    commas = texts.str.contains(r"^[-+−]?[\d.,]*,[\d.]+([eE][-+]?\d+)?\s*%?$").fill_null(False)
    if not texts.filter(commas).str.contains(_GROUPED % _NUMBER_SEPARATORS["."]).all():
        return ","
    if commas.any() and not texts.str.contains(r"\.\d|,.*,").any():
        answers = "--decimal , (if it is below 1,000) or --decimal . (if that marks thousands)"
        table.refuse_first(column, commas, f"may be read in two ways: pass {answers}")
    return "."


def as_text(table: Table, column: str, batch: pl.DataFrame | None = None) -> pl.Series:
    """A column, or a batch of it, as text without padding. A whole number has no ".0"."""
    cells = table[column] if batch is None else batch[column]
    if cells.dtype.is_nested():
        table.refuse(0, column, cells[:1].to_list()[0], "is not a single value")
    texts = decoded(cells).cast(pl.String).fill_null("")
    return texts.str.strip_suffix(".0") if cells.dtype.is_float() else texts.str.strip_chars()


def decoded(cells: pl.Series) -> pl.Series:
    """A column that Polars cannot print, as text. Bytes that are not UTF-8 become hexadecimal."""
    cells = unwrapped(cells)
    dtype = cells.dtype
    if isinstance(dtype, pl.Datetime) and (zone := dtype.time_zone or "").startswith(("+", "-")):
        # A zone such as +05:30 has no name for Polars to look up.
        local = cells.alias("").to_physical().cast(pl.Datetime(dtype.time_unit))
        local += datetime.strptime(zone, "%z").utcoffset()
        return local.dt.to_string(f"%Y-%m-%dT%H:%M:%S%.f{zone}").alias(cells.name)
    try:
        return cells.cast(pl.String) if dtype == pl.Binary else cells
    except pl.exceptions.ComputeError:
        return cells.alias("").bin.encode("hex").alias(cells.name)


def unwrapped(cells: pl.Series, file: str = "the input") -> pl.Series:
    """A column without its extension type: a tensor as an array, and JSON as text."""
    if coded := coded_type(cells.dtype):
        fault = f"a {coded} can only be copied to .parquet; otherwise store the column as text"
        raise ValueError(f"{file}, column {cells.name!r}: {fault}")
    is_wrapped = isinstance(cells.dtype, pl.BaseExtension)
    return cells.alias("").ext.storage().alias(cells.name) if is_wrapped else cells


def coded_type(dtype: pl.DataType) -> str | None:
    """Arrow's own extensions store their values as they are, but pandas' periods are codes."""
    names = (part.ext_name() for part in types_within(dtype) if isinstance(part, pl.BaseExtension))
    return next((name for name in names if not name.startswith("arrow.")), None)


def types_within(dtype: object) -> list[object]:
    inner = [field.dtype for field in dtype.fields] if isinstance(dtype, pl.Struct) else []
    inner += [dtype.inner] if isinstance(dtype, pl.List | pl.Array) else []
    return [dtype, *(part for each in inner for part in types_within(each))]
