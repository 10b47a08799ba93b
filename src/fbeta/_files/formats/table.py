"""A table of any format: named columns, rows in batches, and the place of each row."""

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

from fbeta._base.types import Data
from fbeta._files import limits
from fbeta._files.feedback import shorten
from fbeta._files.names import NUMBER, as_number, bare, is_fraction, meaning
from fbeta._files.options import Dialect

HEAD_ROWS = 1000
UNREAD = "(not read)"  # In the first rows, it stands in for cells that cannot be read.
_TYPES = {str: pl.String, bool: pl.Boolean, int: pl.Int64, float: pl.Float64, datetime: pl.Datetime}
_PATTERN = re.compile(r"\*|\^.*\$", re.DOTALL)


class Rows(pl.DataFrame):
    """Some rows of a table. Polars looks a series up by its name, even if that is a pattern."""

    def __getitem__(self, key: Any) -> Any:
        return self.by_name[key] if isinstance(key, str) else super().__getitem__(key)

    @cached_property
    def by_name(self) -> dict[str, pl.Series]:
        columns = self.to_dict()
        return columns | {n: columns[n].alias("") for n in filter(_PATTERN.fullmatch, columns)}


class Table(ABC):
    """Rows that can be read more than once. `header` is the column names as the file has them.

    What a column holds is judged by the first rows, in `head`.
    """

    header_row = 1  # The number of the row with the names, or 0 for none.
    doubts_header = False  # Whether that row may be data.

    def __init__(self, name: str, header: Sequence[str], dialect: Dialect) -> None:
        limits.check_limit(name, len(header), limits.COLUMNS, "columns")
        self.name = name
        self.header = list(header)
        self.dialect = dialect
        self.columns = [cell.strip() or f"column {at}" for at, cell in enumerate(header, 1)]
        for column, count in Counter(self.columns).most_common(1):
            if count > 1:
                raise ValueError(f"{name} has {count} columns called {column!r}; keep one name")
        self._alike = defaultdict(list)
        for column in self.columns:
            self._alike[bare(column)].append(column)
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
        for batch in self.batches():
            if batch.height:
                return Rows(batch.head(HEAD_ROWS))
        raise ValueError(f"{self.name} has no rows of data")

    @cached_property
    def height(self) -> int:
        return len(self[next(iter(self._loaded), self.columns[0])])

    def __getitem__(self, column: str) -> pl.Series:
        if column not in self._loaded:
            self.load([column])
        return self._loaded[column]

    def load(self, columns: Iterable[str], numbers: Iterable[str] = ()) -> None:
        """Read several columns in one pass. Those in `numbers` are expected to hold numbers."""
        texts = dict.fromkeys(columns)
        numeric = [name for name in numbers if name not in texts]  # A key has to stay text.
        wanted = [name for name in [*texts, *dict.fromkeys(numeric)] if name not in self._loaded]
        if wanted:
            self._loaded |= Rows(self._read(wanted, numeric)).by_name

    def _read(self, columns: list[str], numbers: list[str]) -> pl.DataFrame:
        return pl.concat(batch[columns] for batch in self.batches())

    def lookup(self, name: str | None) -> str | None:
        """The column with this name, or the only one that differs in case or punctuation."""
        alike = self._alike.get(bare(name), []) if name else []
        if name in alike:
            return name
        return alike[0] if len(alike) == 1 else None

    def refuse(self, row: int, column: str, value: object, fault: str) -> NoReturn:
        shown = "an empty cell" if value is None or value == "" else shorten(repr(value))
        raise ValueError(f"{self.place(row)}, column {column!r}: {shown} {fault}")

    def refuse_first(self, column: str, bad: Data, fault: str) -> None:
        """Raise the error for the first cell that is `bad`, if one is."""
        for row in pl.Series(bad).arg_true()[:1]:
            self.refuse(row, column, self[column][row], fault)

    def first_cells(self, column: str) -> list[str]:
        """The distinct texts in a column's first rows."""
        if column not in self._first_cells:
            self._first_cells[column] = _distinct_texts(self.head[column])
        return self._first_cells[column]

    def first_numbers(self, column: str) -> list[float]:
        """Those of the `first_cells` that are numbers."""
        return [as_number(cell) for cell in self.first_cells(column) if NUMBER.fullmatch(cell)]

    def has_numbers(self, column: str) -> bool:
        return any(map(NUMBER.fullmatch, self.first_cells(column)))

    def has_fractions(self, column: str) -> bool:
        return any(map(is_fraction, self.first_cells(column)))

    def has_probabilities(self, column: str) -> bool:
        return self.has_fractions(column) and all(0 <= n <= 1 for n in self.first_numbers(column))

    def is_binary(self, column: str) -> bool:
        """Whether the cells are all 0/1, yes/no or the like."""
        cells = self.first_cells(column)
        return bool(cells) and all(meaning(cell) is not None for cell in cells)

    def is_nested(self, column: str) -> bool:
        """Whether the cells are lists or maps, as such or in JSON."""
        return self.head[column].dtype.is_nested() or are_printed_lists(self.first_cells(column))

    def is_single(self, column: str) -> bool:
        """Whether each cell could be one id or one label."""
        return not (self.has_fractions(column) or self.is_nested(column))

    def is_distinct(self, *columns: str) -> bool:
        return self.head[list(columns)].n_unique() == self.head.height

    def begins_empty(self, column: str) -> bool:
        return not (self.first_cells(column) or self.is_nested(column))

    def discrete(self, among: Iterable[str]) -> list[str]:
        """The columns without fractions, which can be labels or ids."""
        return [column for column in among if not self.has_fractions(column)]

    def empty_columns(self, among: Iterable[str]) -> list[str]:
        """Those that are empty in every row, and not merely in the first."""
        empty = list(filter(self.begins_empty, among))
        for batch in self.batches(empty) if empty else ():
            empty = [column for column in empty if not _distinct_texts(batch[column].unique())]
        return empty


class FrameTable(Table):
    """A table held in memory. Row `i` is the user's `unit` number ``positions[i]``."""

    unit = "row"

    def __init__(
        self, name: str, frame: pl.DataFrame, dialect: Dialect, positions: Sequence[int] = ()
    ) -> None:
        super().__init__(name, frame.columns, dialect)
        self._frame = Rows(dict(zip(self.columns, frame.get_columns(), strict=True)))
        self._positions = positions or range(1, frame.height + 1)

    def batches(self, columns: Sequence[str] = ()) -> Iterator[pl.DataFrame]:
        yield self._frame

    def place(self, row: int) -> str:
        return f"{self.name}, {self.unit} {self._positions[row]}"


class ArrayTable(Table):
    """A file that is a matrix already. Its rows are known by position, and numbered as "id".

    Sparse `values` have only the entries that the file lists. Text has a `first_line` of them.
    """

    def __init__(self, name: str, values: Data, labels: Sequence[str], first_line: int = 0) -> None:
        super().__init__(name, ["id"], Dialect())
        self.values = values
        self.labels = labels
        self.height = int(values.shape[0])
        self.open_labels = hasattr(values, "nnz")
        self._first_line = first_line

    def batches(self, columns: Sequence[str] = ()) -> Iterator[pl.DataFrame]:
        yield pl.DataFrame({"id": pl.int_range(self.height, eager=True)})

    def place(self, row: int) -> str:
        where = f"line {row + self._first_line}" if self._first_line else f"row {row + 1}"
        return f"{self.name}, {where}"


def as_series(values: list[Any]) -> pl.Series:
    """Python's values in the type that all of them have, or else as text and JSON."""
    types = set(map(type, values)) - {type(None)}
    most = 2**53 if float in types else 2**63
    fits = int not in types or all(abs(v) < most for v in values if isinstance(v, int))
    types = {float} if types == {int, float} else types
    if fits and len(types) == 1 and (dtype := _TYPES.get(types.pop())):
        return pl.Series(values, dtype=dtype)
    return pl.Series([None if v is None else as_cell(v) for v in values], dtype=pl.String)


def as_cell(value: object) -> str:
    is_json = isinstance(value, list | dict | bool)
    return json.dumps(value, ensure_ascii=False) if is_json else str(value)


def are_printed_lists(cells: Sequence[str]) -> bool:
    """Whether most of these texts, none of them empty, are in brackets or braces."""
    return 2 * sum(cell[0] + cell[-1] in ("[]", "{}") for cell in cells) > len(cells)


def all_cells(frame: pl.DataFrame) -> pl.Series:
    """The columns end to end. Polars plans a query for each column, which is slow in wide ones."""
    texts = (column if column.dtype == pl.String else column.cast(pl.String) for column in frame)
    return pl.concat(texts, rechunk=True).alias("")


def is_blank(frame: pl.DataFrame) -> pl.Series:
    """Which rows have nothing but spaces in any cell."""
    empty = (all_cells(frame).str.strip_chars() == "").fill_null(True).to_numpy()
    return pl.Series(np.all(empty.reshape(frame.width, frame.height), axis=0))


def _distinct_texts(cells: pl.Series) -> list[str]:
    if cells.dtype.is_nested() or cells.dtype == pl.Binary:
        return []
    texts = (str(cell).strip() for cell in cells.to_list() if cell is not None)
    return [text for text in dict.fromkeys(texts) if text]
