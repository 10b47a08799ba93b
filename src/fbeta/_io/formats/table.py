"""A table of any format, and the conversion of its columns to numbers and to text."""

import json
import re
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
import polars as pl

from fbeta._core.types import Array, Data, Ints
from fbeta._data.conversion import is_sparse
from fbeta._io import size_limits
from fbeta._io.column_names import bare
from fbeta._io.feedback import shorten
from fbeta._io.label_names import NUMBER, as_number, is_fraction, meaning
from fbeta._io.options import Dialect

HEAD_ROWS = 1000
UNREAD = "(not read)"  # This stands in for the cells of `head` that cannot be read.
EXACT_FLOATS = 2**53  # Every whole number below this is a float64.
LOSES_DIGITS = "has more digits than float64 keeps"

_POLARS_TYPES = {
    str: pl.String,
    bool: pl.Boolean,
    int: pl.Int64,
    float: pl.Float64,
    datetime: pl.Datetime,
}
_NAME_PATTERN = re.compile(r"\*|\^.*\$", re.DOTALL)
# For each decimal point, the patterns of what separates thousands and of the point itself.
_NUMBER_SEPARATORS = {".": (",", r"\."), ",": (r"\.", ",")}
_GROUPED = r"^[-+]?[1-9]\d{0,2}(%s\d{3})+(%s\d*)?%%?$"
_WITH_COMMA = r"^[-+−]?[\d.,]*,[\d.]+([eE][-+]?\d+)?\s*%?$"
_WHOLE = re.compile(r"([-+]?(?:\d+|\d{1,3}(?:[.,]\d{3})+))(?:[.,]0+)?")
_TOTAL = re.compile(r"(grand )?totals?:?|sum|summe|gesamt|somme", re.IGNORECASE)


class LiteralFrame(pl.DataFrame):
    """A frame that takes a column's name literally. Polars would take "*" for a pattern."""

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            return self.by_name[key]
        return super().__getitem__(key)

    @cached_property
    def by_name(self) -> dict[str, pl.Series]:
        columns = self.to_dict()
        for name in filter(_NAME_PATTERN.fullmatch, self.columns):
            columns[name] = columns[name].alias("")
        return columns


class Table(ABC):
    """Rows that can be read more than once. `header` has the names as the file spells them.

    What a column holds is judged by the first rows, which are in `head`.
    """

    header_row = 1  # The number of the row with the names, or 0 for none.
    doubts_header = False  # Whether that row may be data.
    separator: str | None = None  # Only delimited text has one.
    has_bom = False

    def __init__(self, name: str, header: Sequence[str], dialect: Dialect) -> None:
        if not header:
            raise ValueError(f"{name} has no rows of data")
        size_limits.check_columns(name, len(header))
        self.name = name
        self.header = list(header)
        self.dialect = dialect
        self.columns = [cell.strip() or f"column {at}" for at, cell in enumerate(header, 1)]
        if len(set(self.columns)) < len(self.columns):
            column, count = Counter(self.columns).most_common(1)[0]
            raise ValueError(f"{name} has {count} columns called {column!r}; keep one name")
        self._alike = defaultdict(list)
        for column in self.columns:
            self._alike[bare(column)].append(column)
        self._loaded: dict[str, pl.Series] = {}
        self._first_cells: dict[str, list[str]] = {}

    @abstractmethod
    def batches(self, columns: Sequence[str] = ()) -> Iterator[pl.DataFrame]:
        """Yield all rows as the file has them. If `columns` are given, others may be absent."""

    @abstractmethod
    def place(self, row: int) -> str:
        """Say where the user finds a row, as in "scores.csv, line 12"."""

    @cached_property
    def head(self) -> pl.DataFrame:
        for batch in self.batches():
            if batch.height:
                return LiteralFrame(batch.head(HEAD_ROWS))
        raise ValueError(f"{self.name} has no rows of data")

    @cached_property
    def height(self) -> int:
        cheapest = next(iter(self._loaded), self.columns[0])
        return len(self[cheapest])

    def __getitem__(self, column: str) -> pl.Series:
        if column not in self._loaded:
            self.load([column])
        return self._loaded[column]

    def load(self, columns: Iterable[str], numbers: Iterable[str] = ()) -> None:
        """Read and keep several columns in one pass. Those in `numbers` should hold numbers."""
        texts = dict.fromkeys(columns)
        numeric = [name for name in dict.fromkeys(numbers) if name not in texts]  # Keys stay text.
        wanted = [name for name in [*texts, *numeric] if name not in self._loaded]
        if wanted:
            self._loaded |= LiteralFrame(self._read(wanted, numeric)).by_name

    def _read(self, columns: list[str], numbers: list[str]) -> pl.DataFrame:
        return pl.concat(batch[columns] for batch in self.batches())

    def lookup(self, name: str | None) -> str | None:
        """Return the column of this name, or the only one that differs in case or punctuation."""
        alike = self._alike.get(bare(name), []) if name else []
        if name in alike:
            return name
        return alike[0] if len(alike) == 1 else None

    def refuse(self, row: int, column: str, value: object, fault: str) -> NoReturn:
        shown = "an empty cell" if value is None or value == "" else shorten(repr(value))
        raise ValueError(f"{self.place(row)}, column {column!r}: {shown} {fault}")

    def refuse_first(self, column: str, bad: Data, fault: str) -> None:
        rows = pl.Series(bad).arg_true()
        if len(rows):
            self.refuse(rows[0], column, self[column][rows[0]], fault)

    def first_cells(self, column: str) -> list[str]:
        """Return the distinct texts in a column's first rows, without the empty one."""
        if column not in self._first_cells:
            self._first_cells[column] = _distinct_texts(self.head[column])
        return self._first_cells[column]

    def first_numbers(self, column: str) -> list[float]:
        return [as_number(cell) for cell in self.first_cells(column) if NUMBER.fullmatch(cell)]

    def has_numbers(self, column: str) -> bool:
        return any(map(NUMBER.fullmatch, self.first_cells(column)))

    def has_fractions(self, column: str) -> bool:
        return any(map(is_fraction, self.first_cells(column)))

    def has_probabilities(self, column: str) -> bool:
        if not self.has_fractions(column):
            return False
        return all(0 <= number <= 1 for number in self.first_numbers(column))

    def is_binary(self, column: str) -> bool:
        cells = self.first_cells(column)
        return bool(cells) and all(meaning(cell) is not None for cell in cells)

    def is_nested(self, column: str) -> bool:
        """Return whether the cells are lists or maps, stored as such or printed."""
        return self.head[column].dtype.is_nested() or are_printed_lists(self.first_cells(column))

    def is_single(self, column: str) -> bool:
        """Return whether each cell could be one id or one label."""
        return not (self.has_fractions(column) or self.is_nested(column))

    def is_distinct(self, *columns: str) -> bool:
        return self.head[list(columns)].n_unique() == self.head.height

    def begins_empty(self, column: str) -> bool:
        return not (self.first_cells(column) or self.is_nested(column))

    def discrete(self, among: Iterable[str]) -> list[str]:
        """Return the columns without fractions, which can be labels or ids."""
        return [column for column in among if not self.has_fractions(column)]

    def empty_columns(self, among: Iterable[str]) -> list[str]:
        """Return the columns that are empty in every row, and not merely in the first ones."""
        empty = list(filter(self.begins_empty, among))
        if not empty:
            return []
        for batch in self.batches(empty):
            empty = [column for column in empty if not _distinct_texts(batch[column].unique())]
        return empty


class FrameTable(Table):
    """A table held in memory. The user knows row `i` as the `unit` number ``positions[i]``."""

    unit = "row"

    def __init__(
        self,
        name: str,
        frame: pl.DataFrame,
        dialect: Dialect,
        positions: Sequence[int] = (),
        header: Sequence[str] = (),
    ) -> None:
        super().__init__(name, header or frame.columns, dialect)
        self._frame = LiteralFrame(dict(zip(self.columns, frame.get_columns(), strict=True)))
        self._positions = positions or range(1, frame.height + 1)

    def batches(self, columns: Sequence[str] = ()) -> Iterator[pl.DataFrame]:
        yield self._frame

    def place(self, row: int) -> str:
        return f"{self.name}, {self.unit} {self._positions[row]}"


class ArrayTable(Table):
    """A file that is a matrix already. Its only column is "id", which numbers the rows.

    Sparse `values` have only the entries that the file lists. In a text file, the rows start at
    `first_line`.
    """

    def __init__(self, name: str, values: Data, labels: Sequence[str], first_line: int = 0) -> None:
        super().__init__(name, ["id"], Dialect())
        self.values = values
        self.labels = labels
        self.height = int(values.shape[0])
        self.is_sparse = is_sparse(values)
        self._first_line = first_line

    def batches(self, columns: Sequence[str] = ()) -> Iterator[pl.DataFrame]:
        yield pl.DataFrame({"id": pl.int_range(self.height, eager=True)})

    def place(self, row: int) -> str:
        if self._first_line:
            return f"{self.name}, line {row + self._first_line}"
        return f"{self.name}, row {row + 1}"


def _distinct_texts(cells: pl.Series) -> list[str]:
    if cells.dtype.is_nested() or cells.dtype == pl.Binary:
        return []
    texts = (str(cell).strip() for cell in cells.to_list() if cell is not None)
    return [text for text in dict.fromkeys(texts) if text]


def are_printed_lists(cells: Sequence[str]) -> bool:
    """Return whether most of these texts, none of them empty, are in brackets or braces."""
    bracketed = sum(cell[0] + cell[-1] in ("[]", "{}") for cell in cells)
    return bracketed > len(cells) / 2


# From Python's values to a column.


def as_series(values: list[Any]) -> pl.Series:
    """Store Python's values in the type that all of them have, or else as text and JSON."""
    kind = _common_type(values)
    if kind in _POLARS_TYPES:
        return pl.Series(values, dtype=_POLARS_TYPES[kind])
    texts = [None if value is None else as_cell(value) for value in values]
    return pl.Series(texts, dtype=pl.String)


def _common_type(values: list[Any]) -> type:
    types = set(map(type, values)) - {type(None)}
    if int in types:
        largest = max(abs(value) for value in values if isinstance(value, int))
        if types == {int, float} and largest < EXACT_FLOATS:
            return float
        if largest >= 2**63:
            return object
    return types.pop() if len(types) == 1 else object


def as_cell(value: object) -> str:
    if isinstance(value, list | dict | bool):
        return json.dumps(value, ensure_ascii=False)
    return str(value)


# From a column to numbers.


def number_columns(table: Table, columns: Sequence[str]) -> Array:
    """Return the columns as a matrix of finite numbers, and refuse a last row of totals."""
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
        if _are_exact(matrix):
            return matrix
    return np.column_stack([numbers(table, column) for column in columns])


def _refuse_total(table: Table, column: str, values: Array) -> None:
    """Refuse a last value that is the sum of the others, if a cell of its row says so."""
    last = values[-1].item()
    if len(values) <= 2 or not np.isclose(last, values[:-1].sum(dtype=float), rtol=1e-3):
        return
    for other in table.discrete(table.columns):
        is_readable = table.first_cells(other) != [UNREAD]
        if is_readable and _TOTAL.fullmatch(str(table[other][-1]).strip()):
            table.refuse(len(values) - 1, column, last, "is a total; remove that row")


def numbers(table: Table, column: str) -> Array:
    """Return a column as finite numbers, however they are written."""
    floats = _as_floats(table, column)
    array = floats.to_numpy()
    if not _are_exact(array):
        table.refuse_first(column, ~np.isfinite(array), "is not a finite number")
        _refuse_lost_digits(table, column, floats)
    return array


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


def parse_numbers(texts: pl.Series, decimal: str) -> pl.Series:
    """Parse text as numbers, with null for whatever is not one."""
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


def _are_exact(values: Array) -> bool:
    """Return whether all are finite, and too small for a whole number to have lost a digit."""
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


def are_rounded(texts: pl.Series, values: pl.Series) -> pl.Series:
    """Mark the whole numbers, written out in full, that changed when parsed as floats."""
    rounded = np.zeros(len(texts), bool)
    for at in (values.abs() >= EXACT_FLOATS).arg_true():
        if whole := _WHOLE.fullmatch(texts[at].strip()):
            digits = re.sub("[.,]", "", whole[1])
            rounded[at] = int(digits) != values[at]
    return pl.Series(rounded)


# From a column to text.


def as_text(table: Table, column: str, batch: pl.DataFrame | None = None) -> pl.Series:
    """Return a column, or one batch of it, as stripped text. A whole number loses its ".0"."""
    cells = table[column] if batch is None else batch[column]
    if cells.dtype.is_nested():
        (first,) = cells.head(1).to_list()
        table.refuse(0, column, first, "is not a single value")
    texts = decoded(cells).cast(pl.String).fill_null("")
    if cells.dtype.is_float():
        return texts.str.strip_suffix(".0")
    return texts.str.strip_chars()


def split_lists(lists: pl.Series) -> tuple[Ints, pl.Series]:
    """Return the row that each member of the lists came from, and the members."""
    lengths = lists.list.len().fill_null(0)
    members = lists.filter(lengths > 0).explode()
    rows = np.repeat(np.arange(len(lists)), lengths.to_numpy().astype(np.intp))
    return rows, members


def decoded(cells: pl.Series) -> pl.Series:
    """Convert a column that Polars cannot print to text. Invalid UTF-8 becomes hexadecimal."""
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
    """Print times whose zone is an offset such as +05:30, which Polars cannot look up."""
    zone = dtype.time_zone or ""
    if not zone.startswith(("+", "-")):
        return times
    utc = times.alias("").to_physical().cast(pl.Datetime(dtype.time_unit))
    local = utc + datetime.strptime(zone, "%z").utcoffset()
    return local.dt.to_string(f"%Y-%m-%dT%H:%M:%S%.f{zone}").alias(times.name)


def unwrapped(cells: pl.Series, file: str = "the input") -> pl.Series:
    """Remove an extension type, so that a tensor becomes an array and JSON becomes text."""
    if coded := coded_type(cells.dtype):
        fault = f"a {coded} can only be copied to .parquet; otherwise store the column as text"
        raise ValueError(f"{file}, column {cells.name!r}: {fault}")
    if isinstance(cells.dtype, pl.BaseExtension):
        return cells.alias("").ext.storage().alias(cells.name)
    return cells


def coded_type(dtype: pl.DataType) -> str | None:
    """Return the name of any extension type that stores codes, as pandas' periods do.

    Arrow's own extensions store their values as they are.
    """
    for part in types_within(dtype):
        if isinstance(part, pl.BaseExtension) and not part.ext_name().startswith("arrow."):
            return part.ext_name()
    return None


def types_within(dtype: object) -> Iterator[object]:
    """Yield a type, and those of its fields and elements at any depth."""
    yield dtype
    if isinstance(dtype, pl.Struct):
        for field in dtype.fields:
            yield from types_within(field.dtype)
    elif isinstance(dtype, pl.List | pl.Array):
        yield from types_within(dtype.inner)
