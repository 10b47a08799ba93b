"""Output files: what may be written where, and the writer of each format."""

import csv
import glob
import gzip
import io
import json
import math
import os
import stat
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl

from fbeta._core.atomic_writes import (
    check_writable,
    is_stream,
    naming_errors,
    own_descriptor,
    scratch_folder,
    writing,
    writing_to,
)
from fbeta._core.types import Data
from fbeta._data.backends import row_blocks
from fbeta._data.conversion import is_lazy, is_sparse
from fbeta._io import size_limits
from fbeta._io.dataset import as_dense
from fbeta._io.feedback import refusing
from fbeta._io.formats.table import decoded
from fbeta._io.options import ReadOptions, WriteOptions

_FORMATS = {
    "": "csv",
    ".csv": "csv",
    ".txt": "csv",
    ".tsv": "tsv",
    ".json": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".xlsx": "xlsx",
    ".npy": "npy",
    ".npz": "npz",
}
_TEXT_FORMATS = ("csv", "tsv", "jsonl", "json")
_JSON_PUNCTUATION = {"json": (b"[\n", b",\n", b"\n]\n"), "jsonl": (b"", b"\n", b"\n")}
_SHEET_ROWS = 1_048_576
_SHEET_COLUMNS = 16_384
_CELL_LENGTH = 32_767
_SHEET_OPTIONS = {
    "default_date_format": "yyyy-mm-dd hh:mm:ss",
    "remove_timezone": True,
    "in_memory": True,  # Its temporary files would outlive an error.
    "use_zip64": True,
}

Batches = Iterable[pl.DataFrame]


@dataclass(frozen=True)
class Output:
    """The file for a table's decision, and how any lists of labels are written in it."""

    name: str
    lists: bool = False
    list_separator: str | None = None
    lists_column: str | None = None
    none_label: str | None = None

    @property
    def format(self) -> str:
        return _output_format(self.name)

    @property
    def is_delimited(self) -> bool:
        return self.format in ("csv", "tsv")

    @property
    def is_json(self) -> bool:
        return self.format in ("json", "jsonl")

    @property
    def is_array(self) -> bool:
        return self.format in ("npy", "npz")


def checked_output(output: WriteOptions, options: ReadOptions) -> Output | None:
    """Return where a table's decision goes, if anywhere. Refuse what cannot be written."""
    name = output.name
    if output.lists_column is not None and not (output.lists and output.lists_column.strip()):
        raise ValueError("--lists-column takes a name for the column that --lists writes")
    if name is None:
        if output.lists:
            raise ValueError("--lists is a way to write the decision: say where with -o")
        return None
    check_output(name, [*output.saved_files, options.file, options.presence])
    separator = options.dialect.list_separator
    target = Output(name, output.lists, separator, output.lists_column, options.none_label)
    if target.is_array and target.lists:
        raise ValueError(f"--lists is a table, which {name} cannot hold")
    if target.none_label is not None and not target.lists:
        raise ValueError("--none-label is written in lists: pass --lists too")
    return target


def _output_format(name: str) -> str:
    found = _FORMATS.get(_suffix(name))
    if found is None or (_is_gzip(name) and found not in _TEXT_FORMATS):
        raise ValueError(
            f"cannot tell the format of {name}: end it in .csv, .tsv, .jsonl or .json (each "
            "also with .gz), or in .parquet, .xlsx, .npy or .npz"
        )
    return found


def names_a_file(name: str) -> bool:
    """Return whether this is standard output, or has the suffix of one of the formats."""
    suffix = _suffix(name)
    return name == "-" or (suffix != "" and suffix in _FORMATS)


def _suffix(name: str) -> str:
    return Path(name.lower().removesuffix(".gz")).suffix


def _is_gzip(name: str) -> bool:
    return name.lower().endswith(".gz")


def check_output(name: str, inputs: Iterable[str | None]) -> None:
    """Refuse, before any work is done, to write over an input or where no file can be."""
    given = list(filter(None, inputs))
    if name != "-":
        check_writable(name)
        parents = Path(os.path.realpath(name)).parents
        if any(Path(os.path.realpath(folder)) in parents for folder in given):
            raise ValueError(f"{name} is within an input; write somewhere else")
    refuse_inputs([name], given)


def refuse_inputs(outputs: Iterable[str], inputs: Iterable[str]) -> None:
    """Refuse to write any file that is an input, or that an input folder or glob has.

    Files are compared by their inodes, so it does not matter by which links they were reached.
    """
    written = {}
    for name in outputs:
        # Writing resolves the path first, which makes "absent/../input" an input too.
        if inode := _inode(sys.stdout if name == "-" else os.path.realpath(name)):
            written[inode] = "standard output" if name == "-" else name
    if not written:
        return
    for given in inputs:
        files = [sys.stdin] if given == "-" else _files_of(given)
        for inode in map(_inode, files):
            if inode in written:
                raise ValueError(f"{written[inode]} is an input; write somewhere else")


def _files_of(name: str) -> Iterator[str]:
    pattern = glob.escape(name) if Path(name).exists() else name
    for each in (pattern, f"{pattern}/**"):
        yield from glob.iglob(each, recursive=True)  # noqa: PTH207


def _inode(file: str | IO[str]) -> tuple[int, int] | None:
    """Identify a regular file. Return None for anything else, which is never replaced."""
    with suppress(OSError):
        status = Path(file).stat() if isinstance(file, str) else os.fstat(file.fileno())
        if stat.S_ISREG(status.st_mode):
            return status.st_dev, status.st_ino
    return None


@contextmanager
def open_output(name: str) -> Iterator[IO[bytes]]:
    """Open standard output, or a file that appears if the block succeeds; gzipped if named .gz."""
    destination = writing_to(sys.stdout.buffer, "standard output") if name == "-" else writing(name)
    with ExitStack() as stack:
        file: Any = stack.enter_context(destination)
        if _is_gzip(name):
            file = stack.enter_context(gzip.GzipFile("", "wb", 6, file, mtime=0))
        yield file


# The writer of each format.


def write_array(name: str, values: Data) -> None:
    """Write .npy, or .npz with the array as "selected"; a sparse one in SciPy's format."""
    with open_output(name) as file:
        if _output_format(name) == "npz":
            file.write(_as_npz(values))
        elif is_lazy(values):
            header = {"descr": values.dtype.str, "fortran_order": False, "shape": values.shape}
            np.lib.format.write_array_header_1_0(file, header)
            file.writelines(rows.tobytes() for _, rows in row_blocks(values))
        else:
            cells = math.prod(values.shape)
            size_limits.check_limit(
                name, cells, size_limits.ARRAY_BYTES, "cells; write .npz instead"
            )
            np.save(file, as_dense(values), allow_pickle=False)


def _as_npz(values: Data) -> memoryview:
    """Build the archive in memory, since its writer goes back to fill in sizes."""
    from scipy import sparse

    archive = io.BytesIO()
    if is_sparse(values):
        sparse.save_npz(archive, values)
    else:
        np.savez_compressed(archive, selected=np.asarray(values))
    return archive.getbuffer()


def write_batches(
    name: str, batches: Batches, header: Sequence[str], separator: str, *, bom: bool
) -> None:
    """Write rows in the format of the name's suffix. `separator` and `bom` are for CSV."""
    match _output_format(name):
        case "json" | "jsonl":
            frames = (_map_columns(decoded, batch) for batch in batches)
            write_records(name, (row for frame in frames for row in frame.iter_rows(named=True)))
        case "parquet":
            _write_parquet(name, batches)
        case "xlsx":
            _write_workbook(name, batches, header)
        case _:
            write_delimited(name, _as_delimited(batches, separator), header, separator, bom=bom)


def write_delimited(
    name: str, text: Iterable[Any], header: Sequence[str], separator: str, *, bom: bool
) -> None:
    """Write a header, after a byte-order mark if `bom`, and then lines of UTF-8."""
    names = io.StringIO()
    csv.writer(names, delimiter=separator).writerow(header)
    first = names.getvalue().removesuffix("\r\n") + "\n"
    # A BOM belongs at the start of a file, and what was opened for us may hold text already.
    starts_a_file = name != "-" and own_descriptor(name) is None
    with open_output(name) as file:
        file.write(first.encode("utf-8-sig" if bom and starts_a_file else "utf-8"))
        file.writelines(text)


def _as_delimited(batches: Batches, separator: str) -> Iterator[memoryview]:
    """Yield rows as lines for Python to write, so that a closed pipe is an ordinary error."""
    for batch in batches:
        lines = io.BytesIO()
        _map_columns(_flattened, batch).write_csv(lines, include_header=False, separator=separator)
        yield lines.getbuffer()


def write_records(name: str, records: Iterable[dict[str, Any]]) -> None:
    """Write JSON Lines, or a JSON array."""
    opening, between, closing = _JSON_PUNCTUATION[_output_format(name)]
    with open_output(name) as file:
        file.write(opening)
        for at, record in enumerate(records):
            file.write(between if at else b"")
            file.write(_as_json(record).encode(errors="backslashreplace"))
        file.write(closing)


def _write_parquet(name: str, batches: Batches) -> None:
    """Write parts and merge them in bounded memory, since Polars cannot append to a file."""
    # The output's own disk is the one that is known to have room.
    parent = Path(tempfile.gettempdir()) if is_stream(name) else Path(name).resolve().parent
    failure = refusing(f"cannot write {name}", pl.exceptions.PolarsError)
    with failure, open_output(name) as file, scratch_folder(parent) as folder:
        parts = []
        for at, batch in enumerate(batches):
            content = io.BytesIO()
            batch.write_parquet(content, compression="lz4")
            part = folder / f"{at}.parquet"
            with naming_errors(name):
                part.write_bytes(content.getbuffer())
            parts.append(part)
        merged = pl.scan_parquet(parts, glob=False, hive_partitioning=False)
        # Python handles signals in the main thread, and not while that is inside Polars.
        with ThreadPoolExecutor(1) as pool:
            pool.submit(merged.sink_parquet, file).result()


def _write_workbook(name: str, batches: Batches, header: Sequence[str]) -> None:
    import xlsxwriter

    def check_limit(found: int, limit: int, what: str) -> None:
        size_limits.check_limit(name, found, limit, f"{what}; write .csv or .parquet instead")

    check_limit(len(header), _SHEET_COLUMNS, "columns in a workbook")
    with open_output(name) as file:
        archive = io.BytesIO()
        book = xlsxwriter.Workbook(archive, _SHEET_OPTIONS)
        sheet = book.add_worksheet()
        rows = (row for batch in batches for row in _map_columns(_flattened, batch).iter_rows())
        for at, row in enumerate(chain([header], rows)):
            check_limit(at + 1, _SHEET_ROWS, "rows in a workbook")
            for column, cell in enumerate(row):
                if isinstance(cell, str) or _sheet_would_change(cell):
                    text = _printed(cell)
                    check_limit(len(text), _CELL_LENGTH, "characters in a cell")
                    sheet.write_string(at, column, text)  # `write` would make a formula of "=".
                else:
                    sheet.write(at, column, cell)
        book.close()
        file.write(archive.getbuffer())


def _sheet_would_change(cell: object) -> bool:
    """Apply a spreadsheet's limits: 15 digits, no NaN, and no day before 1900."""
    if isinstance(cell, float):
        return not math.isfinite(cell)
    if isinstance(cell, int | Decimal):
        exact = Decimal(cell)
        return abs(exact) >= 10**15 or Decimal(f"{exact:.15g}") != exact
    return isinstance(cell, date) and cell.year < 1900


def _as_json(value: object) -> str:
    """Encode strict JSON, which has null in place of NaN and infinity."""
    try:
        return json.dumps(value, ensure_ascii=False, allow_nan=False, default=_printed)
    except ValueError:
        lenient = json.dumps(value, default=_printed)
        with_nulls = json.loads(lenient, parse_constant=lambda _: None)
        return json.dumps(with_nulls, ensure_ascii=False)


def _printed(value: object) -> str:
    """Print a value that JSON or a workbook has no type for."""
    if isinstance(value, bytes):
        return str(decoded(pl.Series([value])).item())
    return f"{value:f}" if isinstance(value, Decimal) else str(value)


def _flattened(column: pl.Series) -> pl.Series:
    """Print lists, maps and whatever else a cell of text cannot hold as JSON."""
    column = decoded(column)
    if not (column.dtype.is_nested() or column.dtype == pl.Duration):
        return column
    values = column.alias("").to_list()  # Polars takes a name such as "*" for a pattern.
    texts = [None if value is None else _as_json(value) for value in values]
    return pl.Series(texts, dtype=pl.String)


def _map_columns(function: Callable[[pl.Series], pl.Series], batch: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame({column.name: function(column) for column in batch})
