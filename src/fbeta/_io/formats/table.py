"""A table of any format: named columns, rows in batches, and the place of each row."""

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NoReturn

import polars as pl

from fbeta._core.types import Data
from fbeta._io import limits
from fbeta._io.feedback import shorten
from fbeta._io.formats.frames import Rows
from fbeta._io.names import NUMBER, as_number, bare, is_fraction, meaning
from fbeta._io.options import Dialect

HEAD_ROWS = 1000
UNREAD = "(not read)"  # In the first rows, it stands in for cells that cannot be read.


class Table(ABC):
    """Rows that can be read more than once. `header` is the column names as the file has them.

    What a column holds is judged by the first rows, in `head`.
    """

    header_row = 1  # The number of the row with the names, or 0 for none.
    doubts_header = False  # Whether that row may be data.

    def __init__(self, name: str, header: Sequence[str], dialect: Dialect) -> None:
        if not header:
            raise ValueError(f"{name} has no rows of data")
        limits.check_limit(name, len(header), limits.COLUMNS, "columns")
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
        cheapest = next(iter(self._loaded), self.columns[0])
        return len(self[cheapest])

    def __getitem__(self, column: str) -> pl.Series:
        if column not in self._loaded:
            self.load([column])
        return self._loaded[column]

    def load(self, columns: Iterable[str], numbers: Iterable[str] = ()) -> None:
        """Read several columns in one pass. Those in `numbers` are expected to hold numbers."""
        texts = dict.fromkeys(columns)
        numeric = [name for name in dict.fromkeys(numbers) if name not in texts]  # Keys stay text.
        wanted = [name for name in [*texts, *numeric] if name not in self._loaded]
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
        rows = pl.Series(bad).arg_true()
        if len(rows):
            self.refuse(rows[0], column, self[column][rows[0]], fault)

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
        if not self.has_fractions(column):
            return False
        return all(0 <= number <= 1 for number in self.first_numbers(column))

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
        if not empty:
            return []
        for batch in self.batches(empty):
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
        if self._first_line:
            return f"{self.name}, line {row + self._first_line}"
        return f"{self.name}, row {row + 1}"


def are_printed_lists(cells: Sequence[str]) -> bool:
    """Whether most of these texts, none of them empty, are in brackets or braces."""
    bracketed = sum(cell[0] + cell[-1] in ("[]", "{}") for cell in cells)
    return bracketed > len(cells) / 2


def _distinct_texts(cells: pl.Series) -> list[str]:
    if cells.dtype.is_nested() or cells.dtype == pl.Binary:
        return []
    texts = (str(cell).strip() for cell in cells.to_list() if cell is not None)
    return [text for text in dict.fromkeys(texts) if text]
