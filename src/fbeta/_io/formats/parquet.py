"""Parquet: one file, a folder or a glob, in pieces that can be read anywhere."""

import glob
import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from fbeta._core.messages import listing
from fbeta._io import size_limits
from fbeta._io.feedback import refusing, step
from fbeta._io.formats.source import Probe, Source
from fbeta._io.formats.table import (
    HEAD_ROWS,
    UNREAD,
    FrameTable,
    LiteralFrame,
    Table,
    coded_type,
    types_within,
    unwrapped,
)
from fbeta._io.options import Dialect

PIECE_CELLS = 1 << 24
_DECIMAL_DIGITS = 38  # The most that Polars can hold.


@dataclass(frozen=True)
class Piece:
    """Some rows of one file. `partitions` are the columns in its path, as in "day=3/"."""

    name: str
    path: Path
    rows: range
    partitions: list[str]

    def read(self, columns: Sequence[str]) -> pl.DataFrame:
        with _reading(self.name):
            rows = _scan(self.path, self.partitions).slice(self.rows.start, len(self.rows))
            # The columns go by number, since Polars takes some names for patterns.
            places = {name: at for at, name in enumerate(rows.collect_schema())}
            wanted = pl.nth([places[name] for name in columns])
            return rows.select(wanted).collect()

    def table(self, columns: Sequence[str], dialect: Dialect) -> FrameTable:
        frame = _unwrapped_columns(self.read(columns), self.name)
        row_numbers = range(self.rows.start + 1, self.rows.stop + 1)
        return FrameTable(self.name, frame, dialect, row_numbers)

    def split(self, height: int) -> list["Piece"]:
        starts = range(0, len(self.rows), height)
        return [replace(self, rows=self.rows[start : start + height]) for start in starts]


class ParquetTable(Table):
    def __init__(self, name: str, sources: Sequence[Source], dialect: Dialect) -> None:
        self._sources = sources  # This keeps a spooled file alive.
        self.pieces: list[Piece] = []
        empty_files = []
        for source in sources:
            whole, empty = _open(source, in_folder=Path(name).is_dir())
            empty_files.append(empty)
            columns = set(empty.collect_schema())
            if different := columns ^ set(empty_files[0].collect_schema()):
                files = f"{sources[0].name} and {source.name}"
                raise ValueError(f"only one of {files} has the column {listing(different)}")
            width = max(1, len(columns) - len(whole.partitions))
            self.pieces += whole.split(max(1, PIECE_CELLS // width))
        # Files may differ in type, such as float32 and float64. All get the widest.
        with _reading(name):
            self._schema = pl.concat(empty_files, how="diagonal_relaxed").collect_schema()
        super().__init__(name, list(self._schema), dialect)
        self.stored = dict(zip(self.columns, self.header, strict=True))
        self.height = sum(len(piece.rows) for piece in self.pieces)
        if not self.height:
            raise ValueError(f"{name} has no rows of data")
        first = self.pieces[0]
        self.head = self._sample(replace(first, rows=first.rows[:HEAD_ROWS]))

    def batches(self, columns: Sequence[str] = ()) -> Iterator[pl.DataFrame]:
        columns = columns or self.columns
        for column in columns:
            if self._has_long_decimals(column):
                raise ValueError(
                    f"{self.name}, column {column!r}: decimals of more than {_DECIMAL_DIGITS} "
                    "digits cannot be read or copied; store the column as text, or leave it out"
                )
        with step(f"Reading {self.name}", self.height) as advance:
            for piece in self.pieces:
                yield self._read_piece(piece, columns)
                advance(len(piece.rows))

    def place(self, row: int) -> str:
        for piece in self.pieces:
            if row < len(piece.rows):
                break
            row -= len(piece.rows)
        return f"{piece.name}, row {piece.rows[row] + 1}"

    def _read(self, columns: list[str], numbers: list[str]) -> pl.DataFrame:
        return _unwrapped_columns(pl.concat(self.batches(columns)), self.name)

    def _has_long_decimals(self, column: str) -> bool:
        types = types_within(self._schema[self.stored[column]])
        decimals = (dtype for dtype in types if isinstance(dtype, pl.Decimal))
        return any(decimal.precision > _DECIMAL_DIGITS for decimal in decimals)

    def _sample(self, piece: Piece) -> LiteralFrame:
        """Read the head. An unreadable column gets a stand-in, so it matters only if used."""
        stand_in = pl.repeat(UNREAD, len(piece.rows), eager=True)
        sample = dict.fromkeys(self.columns, stand_in)
        readable = [column for column in self.columns if not self._has_long_decimals(column)]
        for cells in self._read_piece(piece, readable):
            if cells.dtype.is_temporal():  # Python has no values for some dates and zones.
                sample[cells.name] = "time " + cells.alias("").to_physical().cast(pl.String)
            elif not coded_type(cells.dtype):
                sample[cells.name] = unwrapped(cells)
        return LiteralFrame(sample)

    def _read_piece(self, piece: Piece, columns: Sequence[str]) -> LiteralFrame:
        frame = piece.read([self.stored[column] for column in columns])
        pairs = zip(columns, frame, strict=True)
        return LiteralFrame({column: self._widened(column, cells) for column, cells in pairs})

    def _widened(self, column: str, cells: pl.Series) -> pl.Series:
        """Cast one file's cells to the type that all the files share."""
        dtype = self._schema[cells.name]
        if cells.dtype == dtype:
            return cells
        with _reading(self.name):
            widened = cells.cast(dtype)
        may_be_rounded = cells.dtype.is_integer() and dtype.is_float()
        if may_be_rounded and not widened.cast(cells.dtype, strict=False).equals(cells):
            raise ValueError(
                f"{self.name}, column {column!r}: some files have floats, and others whole "
                "numbers with more digits than floats keep; store the column in one type"
            )
        return widened


def read_parquet(probe: Probe) -> ParquetTable:
    return ParquetTable(probe.source.name, [probe.source], probe.dialect)


def parquet_files(name: str) -> list[Path] | None:
    """Return the files that a folder or a glob stands for, or None if `name` is neither."""
    path = Path(name)
    if path.is_dir():
        found = parquet_files_within(path)
    elif not path.exists() and glob.escape(name) != name:
        found = list(map(Path, glob.glob(name, recursive=True)))  # noqa: PTH207
    else:
        return None
    files = sorted(filter(Path.is_file, found), key=_numeric_order)
    if not files:
        raise FileNotFoundError(f"there is no Parquet file at {name}, and no array or image")
    return files


def _numeric_order(path: Path) -> list[tuple[int, str]]:
    """Sort names by length first, so that part-10 follows part-9."""
    return [(len(part), part) for part in path.parts]


def parquet_files_within(folder: Path) -> list[Path]:
    """List the files at any depth, but for hidden ones and a job's bookkeeping."""
    files = []
    for path in folder.rglob("*"):
        if path.suffix.lower() in (".parquet", ".parq", ".pq"):
            parts = path.relative_to(folder).parts
            if not any(part.startswith((".", "_")) for part in parts):
                files.append(path)
    return files


def _open(source: Source, *, in_folder: bool) -> tuple[Piece, pl.LazyFrame]:
    """Return a whole file as one piece, and a frame with its columns and no rows."""
    path = source.path.absolute()
    with _reading(source.name):
        stored = _scan(path, []).collect_schema()
        rows = pl.scan_parquet(path, glob=False, hive_partitioning=in_folder)
        partitions = [column for column in rows.collect_schema() if column not in stored]
        empty = _scan(path, partitions).clear()
        height = rows.select(pl.len()).collect().item()
    most = max(size_limits.PARQUET_ROWS, size_limits.PARQUET_ROWS_PER_BYTE * source.size)
    size_limits.check_limit(source.name, height, most, "rows, for a file of its size")
    return Piece(source.name, path, range(height), partitions), empty


def _unwrapped_columns(frame: pl.DataFrame, name: str) -> pl.DataFrame:
    return pl.DataFrame([unwrapped(cells, name) for cells in frame])


def _scan(path: Path, partitions: Sequence[str]) -> pl.LazyFrame:
    """Scan a file. The columns in its path are read as text, since "007" is not "7"."""
    # Polars otherwise panics on a time zone such as +05:30. Workers need this too, so it is here.
    os.environ["POLARS_IGNORE_TIMEZONE_PARSE_ERROR"] = "1"
    schema = dict.fromkeys(partitions, pl.String) or None
    return pl.scan_parquet(path, glob=False, hive_partitioning=bool(schema), hive_schema=schema)


def _reading(name: str) -> AbstractContextManager[None]:
    errors = (pl.exceptions.PolarsError, pl.exceptions.PanicException)
    return refusing(f"{name} cannot be read as Parquet", *errors)
