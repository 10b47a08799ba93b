"""Parquet: one file, a folder or a glob, in pieces that can be read anywhere."""

import glob
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from fbeta._core.messages import listing
from fbeta._files.feedback import step
from fbeta._files.options import Dialect
from fbeta._files.source import Source
from fbeta._files.table import HEAD_ROWS, FrameTable, Table

PIECE_CELLS = 1 << 24


@dataclass(frozen=True)
class Piece:
    """Some rows of one file. `folder_values` are the columns in its path, as in "day=3/"."""

    name: str
    path: Path
    rows: range
    folder_values: dict[str, str]
    dialect: Dialect

    def read(self, columns: Sequence[str]) -> pl.DataFrame:
        """These columns of the rows."""
        with _reading(self.name):
            rows = _scan(self.path, self.folder_values).slice(self.rows.start, len(self.rows))
            return rows.select(pl.selectors.by_name(columns)).collect()[list(columns)]

    def table(self, columns: Sequence[str]) -> FrameTable:
        """As `read`, and knowing each row's place."""
        positions = range(self.rows.start + 1, self.rows.stop + 1)
        return FrameTable(self.name, self.read(columns), self.dialect, positions=positions)


class ParquetTable(Table):
    """The rows of some Parquet files with the same columns, in order."""

    def __init__(self, name: str, sources: Sequence[Source], dialect: Dialect) -> None:
        self._sources = sources  # Keeps a spooled file alive.
        self.pieces: list[Piece] = []
        schemas = []
        for source in sources:
            below = (
                Path(source.name).parts[len(Path(name).parts) : -1] if Path(name).is_dir() else ()
            )
            values = dict(unquote(part).split("=", 1) for part in below if "=" in part)
            with _reading(source.name):
                scan = _scan(source.path, values)
                schemas.append(scan.collect_schema())
                height = scan.select(pl.len()).collect().item()
            _check_same_columns(sources[0].name, schemas[0], source.name, schemas[-1])
            size = max(1, PIECE_CELLS // max(1, len(schemas[0])))
            path = source.path.absolute()
            self.pieces += [
                Piece(source.name, path, range(at, min(at + size, height)), values, dialect)
                for at in range(0, height, size)
            ]
        super().__init__(name, list(schemas[0]), dialect)
        empty = pl.concat(
            [pl.DataFrame(schema=s)[self.header] for s in schemas], how="vertical_relaxed"
        )
        self._schema = empty.schema
        if not self.pieces:
            raise ValueError(f"{name} has no rows of data")
        self.head = self._tidy(self.pieces[0].read(self.header).head(HEAD_ROWS), self.columns)

    @property
    def height(self) -> int:
        """The number of rows."""
        return sum(len(piece.rows) for piece in self.pieces)

    def stored(self, columns: Sequence[str]) -> list[str]:
        """What the files call these columns."""
        names = dict(zip(self.columns, self.header, strict=True))
        return [names[column] for column in columns]

    def batches(self, columns: Sequence[str] = ()) -> Iterator[pl.DataFrame]:
        """A piece at a time."""
        columns = columns or self.columns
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
        return pl.concat(self.batches(columns))

    def _tidy(self, frame: pl.DataFrame, columns: Sequence[str]) -> pl.DataFrame:
        """Files may differ in type, such as float32 and float64; all get the widest."""
        cast = (series.cast(self._schema[series.name]) for series in frame)
        return pl.DataFrame(dict(zip(columns, cast, strict=True)))


def parquet_files(name: str) -> list[Path] | None:
    """The files that a folder or a glob stands for; None if `name` is neither."""
    path = Path(name)
    if path.is_dir():
        found = [
            file
            for file in path.rglob("*")
            if file.suffix.lower() in (".parquet", ".parq", ".pq")
            and not any(part[0] in "._" for part in file.relative_to(path).parts)
        ]
    elif not path.exists() and glob.escape(name) != name:
        found = list(map(Path, glob.glob(name, recursive=True)))  # noqa: PTH207
    else:
        return None
    # Numbered parts go by length first, so that part-10 follows part-9.
    files = sorted(filter(Path.is_file, found), key=lambda f: [(len(p), p) for p in f.parts])
    if not files:
        raise FileNotFoundError(f"there is no Parquet file at {name}")
    return files


def _scan(path: Path, folder_values: dict[str, str]) -> pl.LazyFrame:
    scan = pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False)
    absent = folder_values.keys() - set(scan.collect_schema()) if folder_values else ()
    return scan.with_columns(pl.lit(v).alias(k) for k, v in folder_values.items() if k in absent)


def _check_same_columns(first: str, expected: pl.Schema, name: str, found: pl.Schema) -> None:
    if different := set(expected) ^ set(found):
        raise ValueError(f"only one of {first} and {name} has the column {listing(different)}")


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        reason = str(error).partition("\n")[0]
        raise ValueError(f"{name} cannot be read as Parquet: {reason}") from None
