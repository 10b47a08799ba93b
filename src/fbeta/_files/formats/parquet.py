"""Parquet: one file, a folder or a glob, in pieces that can be read anywhere."""

import glob
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from fbeta._base.messages import listing
from fbeta._files import limits
from fbeta._files.feedback import step
from fbeta._files.formats.column_types import (
    check_readable,
    is_readable,
    sample_column,
    stand_in,
    unwrapped,
    widened,
)
from fbeta._files.formats.format import Format, Probe
from fbeta._files.formats.source import Source
from fbeta._files.formats.table import HEAD_ROWS, FrameTable, Rows, Table
from fbeta._files.options import Dialect

PIECE_CELLS = 1 << 24


@dataclass(frozen=True)
class Piece:
    """Some rows of one file. `partitions` are the columns in its path, as in "day=3/"."""

    name: str
    path: Path
    rows: range
    partitions: list[str]
    dialect: Dialect

    def read(self, columns: Sequence[str]) -> pl.DataFrame:
        """These columns of the rows."""
        with _reading(self.name):
            rows = _scan(self.path, self.partitions).slice(self.rows.start, len(self.rows))
            places = {name: at for at, name in enumerate(rows.collect_schema())}
            return rows.select(pl.nth([places[name] for name in columns])).collect()

    def table(self, columns: Sequence[str]) -> FrameTable:
        """As `read`, and knowing each row's place."""
        positions = range(self.rows.start + 1, self.rows.stop + 1)
        frame = pl.DataFrame([unwrapped(cells, self.name) for cells in self.read(columns)])
        return FrameTable(self.name, frame, self.dialect, positions=positions)


class ParquetTable(Table):
    """The rows of some Parquet files with the same columns, in order."""

    def __init__(self, name: str, sources: Sequence[Source], dialect: Dialect) -> None:
        self._sources = sources  # Keeps a spooled file alive.
        self.pieces: list[Piece] = []
        schemas = []
        for source in sources:
            with _reading(source.name):
                partitions = _partitions(source.path) if Path(name).is_dir() else []
                scan = _scan(source.path, partitions)
                schemas.append(scan.collect_schema())
                height = scan.select(pl.len()).collect().item()
            most = max(limits.PARQUET_ROWS, limits.PARQUET_ROWS_PER_BYTE * source.size)
            limits.check_limit(source.name, height, most, "rows, for a file of its size")
            if different := set(schemas[0]) ^ set(schemas[-1]):
                files = f"{sources[0].name} and {source.name}"
                raise ValueError(f"only one of {files} has the column {listing(different)}")
            size = max(1, PIECE_CELLS // max(1, len(schemas[0])))
            path = source.path.absolute()
            self.pieces += [
                Piece(source.name, path, range(at, min(at + size, height)), partitions, dialect)
                for at in range(0, height, size)
            ]
        super().__init__(name, list(schemas[0]), dialect)
        self._stored = dict(zip(self.columns, self.header, strict=True))
        self._schema = _common_schema(name, schemas)
        if not self.pieces:
            raise ValueError(f"{name} has no rows of data")
        self.head = self._sample(replace(self.pieces[0], rows=self.pieces[0].rows[:HEAD_ROWS]))

    @property
    def height(self) -> int:
        """The number of rows."""
        return sum(len(piece.rows) for piece in self.pieces)

    def last_row(self) -> tuple[Any, ...]:
        """The cells of the last row, with no other read."""
        last = self.pieces[-1]
        return self._sample(replace(last, rows=last.rows[-1:])).row(0)

    def stored(self, columns: Sequence[str]) -> list[str]:
        """What the files call these columns."""
        return [self._stored[column] for column in columns]

    def batches(self, columns: Sequence[str] = ()) -> Iterator[pl.DataFrame]:
        """A piece at a time."""
        columns = columns or self.columns
        for column in self.stored(columns):
            check_readable(self.name, column, self._schema[column])
        with step(f"Reading {self.name}", self.height) as advance:
            for piece in self.pieces:
                yield self._tidy(piece.read(self.stored(columns)), columns)
                advance(len(piece.rows))

    def place(self, row: int) -> str:
        """The file that holds the row, and its number there."""
        for piece in self.pieces:
            if row < len(piece.rows):
                break
            row -= len(piece.rows)
        return f"{piece.name}, row {piece.rows[row] + 1}"

    def _read(self, columns: list[str], numbers: list[str]) -> pl.DataFrame:
        frame = pl.concat(self.batches(columns))
        return pl.DataFrame([unwrapped(cells, self.name) for cells in frame])

    def _sample(self, piece: Piece) -> Rows:
        """A column that cannot be read has a stand-in, so that it matters only if it is used."""
        readable = [c for c in self.columns if is_readable(self._schema[self._stored[c]])]
        sample = dict.fromkeys(self.columns, stand_in(len(piece.rows)))
        for cells in self._tidy(piece.read(self.stored(readable)), readable):
            sample[cells.name] = sample_column(cells)
        return Rows(sample)

    def _tidy(self, frame: pl.DataFrame, columns: Sequence[str]) -> pl.DataFrame:
        """Files may differ in type, such as float32 and float64; all get the widest."""
        with _reading(self.name):
            cast = [widened(self.name, cells, self._schema[cells.name]) for cells in frame]
        return Rows(dict(zip(columns, cast, strict=True)))


def parquet_files(name: str) -> list[Path] | None:
    """The files that a folder or a glob stands for; None if `name` is neither."""
    path = Path(name)
    if path.is_dir():
        found = parquet_files_within(path)
    elif not path.exists() and glob.escape(name) != name:
        found = list(map(Path, glob.glob(name, recursive=True)))  # noqa: PTH207
    else:
        return None
    # Numbered parts go by length first, so that part-10 follows part-9.
    files = sorted(filter(Path.is_file, found), key=lambda f: [(len(p), p) for p in f.parts])
    if not files:
        raise FileNotFoundError(f"there is no Parquet file at {name}, and no array or image")
    return files


def parquet_files_within(folder: Path) -> list[Path]:
    """At any depth, but for hidden ones and those of a job's own bookkeeping."""
    return [
        file
        for file in folder.rglob("*")
        if file.suffix.lower() in (".parquet", ".parq", ".pq")
        and not any(part[0] in "._" for part in file.relative_to(folder).parts)
    ]


def _common_schema(name: str, schemas: list[pl.Schema]) -> dict[str, pl.DataType]:
    """For each column, a type that holds the values of all the files."""
    common = dict(schemas[0])
    for schema in schemas[1:]:
        for column, dtype in schema.items():
            if dtype == common[column]:
                continue
            with _reading(f"{name}, whose files differ in the type of {column!r},"):
                empty = [pl.Series("", dtype=each).to_frame() for each in (common[column], dtype)]
                common[column] = pl.concat(empty, how="vertical_relaxed").dtypes[0]
    return common


def _scan(path: Path, partitions: Sequence[str]) -> pl.LazyFrame:
    """A file, with these columns from its path as text, since "007" is not "7"."""
    # Polars otherwise panics on a time zone such as +05:30. Workers need this too, so it is here.
    os.environ["POLARS_IGNORE_TIMEZONE_PARSE_ERROR"] = "1"
    schema = dict.fromkeys(partitions, pl.String) or None
    return pl.scan_parquet(
        path.absolute(), glob=False, hive_partitioning=bool(schema), hive_schema=schema
    )


def _partitions(path: Path) -> list[str]:
    """The columns that only the file's path has."""
    stored = _scan(path, []).collect_schema()
    whole = pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=True).collect_schema()
    return [column for column in whole if column not in stored]


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        reason = str(error).partition("\n")[0]
        raise ValueError(f"{name} cannot be read as Parquet: {reason}") from None


def _read_parquet(probe: Probe) -> ParquetTable:
    return ParquetTable(probe.source.name, [probe.source], probe.dialect)


PARQUET = Format(lambda probe: probe.starts_with(b"PAR1"), _read_parquet)
