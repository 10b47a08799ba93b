"""A table of any format: named columns, rows in batches, and the place of each row."""

import json
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
import polars as pl

from fbeta._base.types import Data
from fbeta._files import limits
from fbeta._files.formats.column_types import unwrapped
from fbeta._files.names import bare, is_fraction
from fbeta._files.options import Dialect

HEAD_ROWS = 1000
_LONGEST_SHOWN = 60
_OFFSET = re.compile(r"[-+]\d\d:?\d\d$")
_TYPES = {
    frozenset({str}): pl.String,
    frozenset({bool}): pl.Boolean,
    frozenset({int}): pl.Int64,
    frozenset({float}): pl.Float64,
    frozenset({int, float}): pl.Float64,
    frozenset({datetime}): pl.Datetime,
}
_PATTERN = re.compile(r"\*|\^.*\$", re.DOTALL)


class Rows(pl.DataFrame):
    """Some rows of a table, whose columns are safe to compute with whatever their names."""

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            return self._by_name[key]
        return super().__getitem__(key)

    @cached_property
    def _by_name(self) -> dict[str, pl.Series]:
        return _safe_columns(self)


class Table(ABC):
    """Rows that can be read more than once. `header` is the column names as the file has them."""

    header_row = 1  # The number of the row with the names, or 0 for none.
    doubts_header = False  # Whether that row may be data.

    def __init__(self, name: str, header: Sequence[str], dialect: Dialect) -> None:
        self.name = name
        self.header = list(header)
        self.dialect = dialect
        self.columns = column_names(name, header)
        self._loaded: dict[str, pl.Series] = {}
        self._first_cells: dict[str, list[str]] = {}

    @abstractmethod
    def batches(self, columns: Sequence[str] = ()) -> Iterator[pl.DataFrame]:
        """All rows, as the file has them. If `columns` are given, others may be absent."""

    @abstractmethod
    def place(self, row: int) -> str:
        """Where the user finds a row: "scores.csv, line 12"."""

    @cached_property
    def head(self) -> pl.DataFrame:
        """The first rows, by which the layout is recognised."""
        for batch in self.batches():
            if batch.height:
                return Rows(batch.head(HEAD_ROWS))
        raise ValueError(f"{self.name} has no rows of data")

    @property
    def height(self) -> int:
        """The number of rows."""
        column = next(iter(self._loaded), self.columns[0])
        return len(self[column])

    def last_row(self) -> tuple[Any, ...]:
        """The cells of the last row."""
        row: tuple[Any, ...] = ()
        for batch in self.batches():
            if batch.height:
                row = batch.row(-1)
        return row

    def load(self, columns: Iterable[str], numbers: Iterable[str] = ()) -> None:
        """Read several columns in one pass. Those in `numbers` are expected to hold numbers."""
        texts = dict.fromkeys(columns)
        numeric = [name for name in numbers if name not in texts]  # A key has to stay text.
        wanted = [name for name in [*texts, *dict.fromkeys(numeric)] if name not in self._loaded]
        if wanted:
            self._loaded |= _safe_columns(self._read(wanted, numeric))

    def first_cells(self, column: str) -> list[str]:
        """The distinct texts in a column's first rows."""
        if column not in self._first_cells:
            self._first_cells[column] = distinct_texts(self.head[column])
        return self._first_cells[column]

    def has_fractions(self, column: str) -> bool:
        """Whether any of the first cells is a number that no label or id would be."""
        return any(map(is_fraction, self.first_cells(column)))

    def holds_values(self, column: str) -> bool:
        """Whether a column has fractions or lists, and so neither ids nor single labels."""
        return self.has_fractions(column) or self.head[column].dtype.is_nested()

    def lookup(self, name: str) -> str | None:
        """The column with this name, or the only one that differs in case or punctuation."""
        alike = self._by_bare_name.get(bare(name), [])
        if name in alike:
            return name
        return alike[0] if len(alike) == 1 else None

    @cached_property
    def _by_bare_name(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for column in self.columns:
            found.setdefault(bare(column), []).append(column)
        return found

    def __getitem__(self, column: str) -> pl.Series:
        self.load([column])
        return self._loaded[column]

    def refuse(self, row: int, column: str, value: object, fault: str) -> NoReturn:
        """Raise the error for one cell."""
        shown = "an empty cell" if value is None or value == "" else shorten(repr(value))
        raise ValueError(f"{self.place(row)}, column {column!r}: {shown} {fault}")

    def _read(self, columns: list[str], numbers: list[str]) -> pl.DataFrame:
        return pl.concat(batch[columns] for batch in self.batches())


class FrameTable(Table):
    """A table held in memory. Row `i` is the user's `unit` number ``positions[i]``."""

    def __init__(
        self,
        name: str,
        frame: pl.DataFrame,
        dialect: Dialect,
        *,
        header: Sequence[str] | None = None,
        unit: str = "row",
        positions: Sequence[int] | None = None,
    ) -> None:
        super().__init__(name, header or frame.columns, dialect)
        self._frame = Rows(dict(zip(self.columns, frame.get_columns(), strict=True)))
        self._unit = unit
        self._positions = positions or range(1, frame.height + 1)

    @property
    def height(self) -> int:
        """The number of rows."""
        return self._frame.height

    def batches(self, columns: Sequence[str] = ()) -> Iterator[pl.DataFrame]:
        """The whole frame."""
        yield self._frame

    def place(self, row: int) -> str:
        """The file, and the row's own number."""
        return f"{self.name}, {self._unit} {self._positions[row]}"


class ArrayTable(Table):
    """A file that is a matrix already. Its rows are known by position, and numbered as "id".

    With `open_labels`, the file lists only the entries that it has, and `values` is a CSR matrix.
    """

    def __init__(
        self,
        name: str,
        values: Data,
        labels: Sequence[str],
        *,
        open_labels: bool = False,
        unit: str = "row",
        first: int = 1,
    ) -> None:
        super().__init__(name, ["id"], Dialect())
        self.values = values
        self.labels = labels
        self.open_labels = open_labels
        self._unit = unit
        self._first = first

    @property
    def height(self) -> int:
        """The number of rows."""
        return int(self.values.shape[0])

    def batches(self, columns: Sequence[str] = ()) -> Iterator[pl.DataFrame]:
        """The rows' numbers."""
        yield pl.DataFrame({"id": pl.int_range(self.height, eager=True)})

    def place(self, row: int) -> str:
        """The file, and the row's own number."""
        return f"{self.name}, {self._unit} {row + self._first}"


def as_series(values: list[Any]) -> pl.Series:
    """Python's values in the type that all of them have, or else as text and JSON."""
    types = frozenset(map(type, values)) - {type(None)}
    dtype = _TYPES.get(types)
    most = 2**53 if float in types else 2**63
    if dtype and not (int in types and any(abs(value or 0) >= most for value in values)):
        return pl.Series(values, dtype=dtype)
    return pl.Series(
        [None if value is None else as_cell(value) for value in values], dtype=pl.String
    )


def as_cell(value: object) -> str:
    """One of Python's values as text."""
    is_json = isinstance(value, list | dict | bool)
    return json.dumps(value, ensure_ascii=False) if is_json else str(value)


def distinct_texts(cells: pl.Series) -> list[str]:
    """The cells that are not empty, each once. Lists and bytes have no text."""
    if cells.dtype.is_nested() or cells.dtype == pl.Binary:
        return []
    texts = (str(cell).strip() for cell in cells.to_list() if cell is not None)
    return [text for text in dict.fromkeys(texts) if text]


def column_names(name: str, header: Sequence[str]) -> list[str]:
    """The names without their padding; a column that has none is known by its number."""
    limits.check_limit(name, len(header), limits.COLUMNS, "columns")
    columns = [cell.strip() or f"column {at}" for at, cell in enumerate(header, 1)]
    for column, count in Counter(columns).items():
        if count > 1:
            raise ValueError(f"{name} has {count} columns called {column!r}; rename all but one")
    return columns


def shorten(text: str) -> str:
    """Text cut to a length that suits a message."""
    return text if len(text) <= _LONGEST_SHOWN else text[: _LONGEST_SHOWN - 3] + "..."


def decoded(cells: pl.Series) -> pl.Series:
    """A column that Polars cannot print, as text; any other column as it is.

    Bytes become their UTF-8 text, or else hexadecimal.
    """
    cells = unwrapped(cells)
    if isinstance(cells.dtype, pl.Datetime) and _OFFSET.match(cells.dtype.time_zone or ""):
        return _with_offset(cells, cells.dtype)
    if cells.dtype != pl.Binary:
        return cells
    try:
        return cells.cast(pl.String)
    except pl.exceptions.ComputeError:
        return cells.alias("").bin.encode("hex").alias(cells.name)


def is_blank(frame: pl.DataFrame) -> pl.Series:
    """Which rows have nothing but spaces in any cell."""
    cells = as_one_column(column.cast(pl.String) for column in frame)
    empty = (cells.str.strip_chars() == "").fill_null(True).to_numpy()
    return pl.Series(np.all(empty.reshape(frame.width, frame.height), axis=0))


def _with_offset(times: pl.Series, dtype: pl.Datetime) -> pl.Series:
    """Times in a zone such as +05:30, which has no name for Polars to look up."""
    zone = str(dtype.time_zone)
    offset = datetime.strptime(zone, "%z").utcoffset()
    local = times.alias("").to_physical().cast(pl.Datetime(dtype.time_unit)) + offset
    return local.dt.to_string(f"%Y-%m-%dT%H:%M:%S%.f{zone}").alias(times.name)


def _safe_columns(frame: pl.DataFrame) -> dict[str, pl.Series]:
    """Each column by its name. Polars looks a series up by its own, even if that is a pattern."""
    columns = frame.to_dict()
    for name in filter(_PATTERN.fullmatch, columns):
        columns[name] = columns[name].alias("")
    return columns


def as_one_column(columns: Iterable[pl.Series]) -> pl.Series:
    """Columns end to end. Polars plans a query for each column, which rules in a wide table."""
    return pl.concat(columns, rechunk=True).alias("")
