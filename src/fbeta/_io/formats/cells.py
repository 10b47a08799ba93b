"""From a column's cells to numbers and text."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime

import numpy as np
import polars as pl

from fbeta._core.types import Array
from fbeta._io.formats.frames import EXACT_FLOATS
from fbeta._io.formats.table import UNREAD, Table

LOSES_DIGITS = "has more digits than float64 keeps"
# For each decimal point, the patterns of what separates thousands and of the point itself.
_NUMBER_SEPARATORS = {".": (",", r"\."), ",": (r"\.", ",")}
_GROUPED = r"^[-+]?[1-9]\d{0,2}(%s\d{3})+(%s\d*)?%%?$"
_WITH_COMMA = r"^[-+−]?[\d.,]*,[\d.]+([eE][-+]?\d+)?\s*%?$"
_WHOLE = re.compile(r"([-+]?(?:\d+|\d{1,3}(?:[.,]\d{3})+))(?:[.,]0+)?")
_TOTAL = re.compile(r"(grand )?totals?:?|sum|summe|gesamt|somme", re.IGNORECASE)


def numbers(table: Table, column: str) -> Array:
    """A column as finite numbers, however they are written."""
    floats = _as_floats(table, column)
    array = floats.to_numpy()
    if not _are_moderate(array):
        table.refuse_first(column, ~np.isfinite(array), "is not a finite number")
        _refuse_lost_digits(table, column, floats)
    return array


def number_columns(table: Table, columns: Sequence[str]) -> Array:
    """Columns as one matrix of finite numbers. A last row that sums the others is refused."""
    table.load((), columns)
    matrix = _as_matrix(table, columns)
    _refuse_total(table, columns[0], matrix[:, 0])
    return matrix


def _as_matrix(table: Table, columns: Sequence[str]) -> Array:
    if len(columns) == 1:
        return numbers(table, columns[0])[:, None]
    # Checking all at once spares the fixed cost of checking each, which rules in a wide table.
    if all(table[column].dtype.is_float() for column in columns):
        matrix = np.column_stack([table[column].to_numpy() for column in columns])
        if _are_moderate(matrix):
            return matrix
    return np.column_stack([numbers(table, column) for column in columns])


def _as_floats(table: Table, column: str) -> pl.Series:
    cells = table[column]
    if cells.dtype.is_float():
        return cells
    if cells.dtype == pl.Boolean or cells.dtype.is_integer():
        return cells.cast(pl.Float64)
    texts = as_text(table, column)
    decimal = table.dialect.decimal or _find_decimal_point(table, column, texts)
    floats = parse_numbers(texts, decimal)
    is_percentage = texts.str.ends_with("%")
    if is_percentage.any():
        table.refuse_first(column, ~is_percentage & (floats.abs() > 1), "lacks the % of the others")
    return floats


def _are_moderate(values: Array) -> bool:
    """Whether all are finite, and too small for a whole number to have lost a digit."""
    lowest = float(values.min(initial=0))
    highest = float(values.max(initial=0))
    return lowest > -EXACT_FLOATS and highest < EXACT_FLOATS


def _refuse_lost_digits(table: Table, column: str, floats: pl.Series) -> None:
    if table.head[column].dtype.is_float():
        return
    # A reader may have parsed the column already, so the digits come from the file again.
    texts = pl.concat(batch[column].cast(pl.String) for batch in table.batches([column]))
    rows = are_rounded(texts, floats).arg_true()
    if len(rows):
        table.refuse(rows[0], column, texts[rows[0]], LOSES_DIGITS)


def _refuse_total(table: Table, column: str, values: Array) -> None:
    """Refuse a last value that is the sum of the others, if a cell of its row says so."""
    last = values[-1].item()
    if len(values) <= 2 or not np.isclose(last, values[:-1].sum(dtype=float), rtol=1e-3):
        return
    for other in table.discrete(table.columns):
        is_readable = table.first_cells(other) != [UNREAD]
        if is_readable and _TOTAL.fullmatch(str(table[other][-1]).strip()):
            table.refuse(len(values) - 1, column, last, "is a total; remove that row")


def are_rounded(texts: pl.Series, values: pl.Series) -> pl.Series:
    """Which are whole numbers, written out in full, that became another as a float."""
    rounded = np.zeros(len(texts), bool)
    for at in (values.abs() >= EXACT_FLOATS).arg_true():
        if whole := _WHOLE.fullmatch(texts[at].strip()):
            digits = re.sub("[.,]", "", whole[1])
            rounded[at] = int(digits) != values[at]
    return pl.Series(rounded)


def parse_numbers(texts: pl.Series, decimal: str) -> pl.Series:
    """Text as numbers, with null for what is none."""
    if decimal == ".":
        plain = texts.cast(pl.Float64, strict=False)
        if not plain.has_nulls():
            return plain
    thousands, point = _NUMBER_SEPARATORS[decimal]
    texts = texts.str.normalize("NFKC").str.strip_chars()
    texts = texts.str.replace_all("−", "-").str.replace(r"\s+%$", "%")
    is_grouped = texts.str.contains(_GROUPED % (thousands, point)).fill_null(False)
    texts = texts.str.replace_all(thousands, "").zip_with(is_grouped, texts)
    texts = texts.str.replace(point, ".")
    # An exponent, unlike a division, gives the very number that the fraction would have.
    return texts.str.replace("%$", "e-2").cast(pl.Float64, strict=False)


def _find_decimal_point(table: Table, column: str, texts: pl.Series) -> str:
    has_comma = texts.str.contains(_WITH_COMMA).fill_null(False)
    if not has_comma.any():
        return "."
    may_mark_thousands = texts.filter(has_comma).str.contains(_GROUPED % _NUMBER_SEPARATORS["."])
    if not may_mark_thousands.all():
        return ","
    has_point_or_two_commas = texts.str.contains(r"\.\d|,.*,")
    if not has_point_or_two_commas.any():
        answers = "--decimal , (if it is below 1,000) or --decimal . (if that marks thousands)"
        table.refuse_first(column, has_comma, f"may be read in two ways: pass {answers}")
    return "."


def as_text(table: Table, column: str, batch: pl.DataFrame | None = None) -> pl.Series:
    """A column, or a batch of it, as text without padding. A whole number has no ".0"."""
    cells = table[column] if batch is None else batch[column]
    if cells.dtype.is_nested():
        (first,) = cells.head(1).to_list()
        table.refuse(0, column, first, "is not a single value")
    texts = decoded(cells).cast(pl.String).fill_null("")
    if cells.dtype.is_float():
        return texts.str.strip_suffix(".0")
    return texts.str.strip_chars()


def decoded(cells: pl.Series) -> pl.Series:
    """A column that Polars cannot print, as text. Bytes that are not UTF-8 become hexadecimal."""
    cells = unwrapped(cells)
    if isinstance(cells.dtype, pl.Datetime):
        return _in_local_time(cells, cells.dtype)
    if cells.dtype != pl.Binary:
        return cells
    try:
        return cells.cast(pl.String)
    except pl.exceptions.ComputeError:
        return cells.alias("").bin.encode("hex").alias(cells.name)


def _in_local_time(times: pl.Series, dtype: pl.Datetime) -> pl.Series:
    """Times as text, if their zone is one such as +05:30, with no name for Polars to look up."""
    zone = dtype.time_zone or ""
    if not zone.startswith(("+", "-")):
        return times
    utc = times.alias("").to_physical().cast(pl.Datetime(dtype.time_unit))
    local = utc + datetime.strptime(zone, "%z").utcoffset()
    return local.dt.to_string(f"%Y-%m-%dT%H:%M:%S%.f{zone}").alias(times.name)


def unwrapped(cells: pl.Series, file: str = "the input") -> pl.Series:
    """A column without its extension type: a tensor as an array, and JSON as text."""
    if coded := coded_type(cells.dtype):
        fault = f"a {coded} can only be copied to .parquet; otherwise store the column as text"
        raise ValueError(f"{file}, column {cells.name!r}: {fault}")
    if isinstance(cells.dtype, pl.BaseExtension):
        return cells.alias("").ext.storage().alias(cells.name)
    return cells


def coded_type(dtype: pl.DataType) -> str | None:
    """Arrow's own extensions store their values as they are, but pandas' periods are codes."""
    for part in types_within(dtype):
        if isinstance(part, pl.BaseExtension) and not part.ext_name().startswith("arrow."):
            return part.ext_name()
    return None


def types_within(dtype: object) -> Iterator[object]:
    """A type, and those of its fields and elements at any depth."""
    yield dtype
    if isinstance(dtype, pl.Struct):
        for field in dtype.fields:
            yield from types_within(field.dtype)
    elif isinstance(dtype, pl.List | pl.Array):
        yield from types_within(dtype.inner)
