"""Parquet: one file, a folder or a glob, in pieces that can be read anywhere."""

import glob
import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from fbeta._base.messages import listing
from fbeta._files import limits
from fbeta._files.feedback import refusing, step
from fbeta._files.formats.cells import coded_type, types_within, unwrapped
from fbeta._files.formats.source import Source
from fbeta._files.formats.table import HEAD_ROWS, UNREAD, FrameTable, Rows, Table
from fbeta._files.options import Dialect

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
            places = {name: at for at, name in enumerate(rows.collect_schema())}
            return rows.select(pl.nth([places[name] for name in columns])).collect()

    def table(self, columns: Sequence[str], dialect: Dialect) -> FrameTable:
        frame = pl.DataFrame([unwrapped(cells, self.name) for cells in self.read(columns)])
        return FrameTable(self.name, frame, dialect, range(self.rows.start + 1, self.rows.stop + 1))


class ParquetTable(Table):
    """The rows of some Parquet files with the same columns, in order."""

    def __init__(self, name: str, sources: Sequence[Source], dialect: Dialect) -> None:
        self._sources = sources  # This keeps a spooled file alive.
        self.pieces: list[Piece] = []
        empty: list[pl.LazyFrame] = []
        for source in sources:
            path = source.path.absolute()
            with _reading(source.name):
                stored = _scan(path, []).collect_schema()
                whole = pl.scan_parquet(path, glob=False, hive_partitioning=Path(name).is_dir())
                partitions = [column for column in whole.collect_schema() if column not in stored]
                empty.append(_scan(path, partitions).clear())
                height = whole.select(pl.len()).collect().item()
            most = max(limits.PARQUET_ROWS, limits.PARQUET_ROWS_PER_BYTE * source.size)
            limits.check_limit(source.name, height, most, "rows, for a file of its size")
            if different := set(empty[0].collect_schema()) ^ {*stored, *partitions}:
                files = f"{sources[0].name} and {source.name}"
                raise ValueError(f"only one of {files} has the column {listing(different)}")
            size = max(1, PIECE_CELLS // max(1, len(stored)))
            spans = (range(at, min(at + size, height)) for at in range(0, height, size))
            self.pieces += [Piece(source.name, path, rows, partitions) for rows in spans]
        # Files may differ in type, such as float32 and float64. All get the widest.
        with _reading(name):
            self._schema = pl.concat(empty, how="diagonal_relaxed").collect_schema()
        super().__init__(name, list(self._schema), dialect)
        self.stored = dict(zip(self.columns, self.header, strict=True))
        self.height = sum(len(piece.rows) for piece in self.pieces)
        if not self.height:
            raise ValueError(f"{name} has no rows of data")
        self.head = self._sample(replace(self.pieces[0], rows=self.pieces[0].rows[:HEAD_ROWS]))

    def batches(self, columns: Sequence[str] = ()) -> Iterator[pl.DataFrame]:
        for column in filter(self._is_too_long, columns or self.columns):
            raise ValueError(
                f"{self.name}, column {column!r}: decimals of more than {_DECIMAL_DIGITS} digits "
                "cannot be read or copied; store the column as text, or leave it out"
            )
        with step(f"Reading {self.name}", self.height) as advance:
            for piece in self.pieces:
                yield self._widened(piece, columns or self.columns)
                advance(len(piece.rows))

    def place(self, row: int) -> str:
        for piece in self.pieces:
            if row < len(piece.rows):
                break
            row -= len(piece.rows)
        return f"{piece.name}, row {piece.rows[row] + 1}"

    def _read(self, columns: list[str], numbers: list[str]) -> pl.DataFrame:
        return pl.DataFrame([unwrapped(c, self.name) for c in pl.concat(self.batches(columns))])

    def _is_too_long(self, column: str) -> bool:
        types = types_within(self._schema[self.stored[column]])
        return any(isinstance(t, pl.Decimal) and t.precision > _DECIMAL_DIGITS for t in types)

    def _sample(self, piece: Piece) -> Rows:
        """A column that cannot be read has a stand-in, so that it matters only if it is used."""
        sample = dict.fromkeys(self.columns, pl.repeat(UNREAD, len(piece.rows), eager=True))
        for cells in self._widened(piece, [c for c in self.columns if not self._is_too_long(c)]):
            if cells.dtype.is_temporal():  # Python has no values for some dates and zones.
                sample[cells.name] = "time " + cells.alias("").to_physical().cast(pl.String)
            elif not coded_type(cells.dtype):
                sample[cells.name] = unwrapped(cells)
        return Rows(sample)

    def _widened(self, piece: Piece, columns: Sequence[str]) -> Rows:
        widened = {}
        frame = piece.read([self.stored[column] for column in columns])
        for column, cells in zip(columns, frame, strict=True):
            dtype = self._schema[cells.name]
            with _reading(self.name):
                widened[column] = cast = cells if cells.dtype == dtype else cells.cast(dtype)
            is_exposed = cells.dtype.is_integer() and dtype.is_float()
            if is_exposed and not cast.cast(cells.dtype, strict=False).equals(cells):
                raise ValueError(
                    f"{self.name}, column {column!r}: some files have floats, and others whole "
                    "numbers with more digits than floats keep; store the column in one type"
                )
        return Rows(widened)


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
    files = (f for f in folder.rglob("*") if f.suffix.lower() in (".parquet", ".parq", ".pq"))
    return [f for f in files if not any(part[0] in "._" for part in f.relative_to(folder).parts)]


def _scan(path: Path, partitions: Sequence[str]) -> pl.LazyFrame:
    """A file, with these columns from its path as text, since "007" is not "7"."""
    # Polars otherwise panics on a time zone such as +05:30. Workers need this too, so it is here.
    os.environ["POLARS_IGNORE_TIMEZONE_PARSE_ERROR"] = "1"
    schema = dict.fromkeys(partitions, pl.String) or None
    return pl.scan_parquet(path, glob=False, hive_partitioning=bool(schema), hive_schema=schema)


def _reading(name: str) -> AbstractContextManager[None]:
    errors = (pl.exceptions.PolarsError, pl.exceptions.PanicException)
    return refusing(f"{name} cannot be read as Parquet", *errors)
