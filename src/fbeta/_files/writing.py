"""Tables and arrays out, in the format that the file's name asks for, whole or not at all."""

import csv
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
from datetime import date
from decimal import Decimal
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl

from fbeta._arrays.conversion import is_lazy, is_sparse
from fbeta._backends.choice import row_blocks
from fbeta._base.types import Data
from fbeta._files import limits
from fbeta._files.parquet import parquet_files
from fbeta._files.table import decoded
from fbeta._saved.output import (
    check_writable,
    is_stream,
    naming_errors,
    own_descriptor,
    writing,
    writing_to,
)
from fbeta._saved.scratch import scratch_folder

_FORMATS = {
    **dict.fromkeys(("", ".csv", ".txt"), "csv"),
    **dict.fromkeys((".jsonl", ".ndjson"), "jsonl"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **{f".{name}": name for name in ("tsv", "json", "xlsx", "npy", "npz")},
}
_TEXT_FORMATS = ("csv", "tsv", "jsonl", "json")
_SHEET_ROWS, _SHEET_COLUMNS, _CELL_LENGTH = 1_048_576, 16_384, 32_767
_SHEET_DIGITS = 15
_SHEET_FIRST_YEAR = 1900


def output_format(name: str) -> str:
    """The format for a file of this name, or for "-"."""
    plain = name.lower().removesuffix(".gz")
    found = _FORMATS.get(Path(plain).suffix)
    if found is None or (plain != name.lower() and found not in _TEXT_FORMATS):
        raise ValueError(
            f"cannot tell the format of {name}: end it in .csv, .tsv, .jsonl or .json (each "
            "also with .gz), or in .parquet, .xlsx, .npy or .npz"
        )
    return found


def check_output(name: str, inputs: Iterable[str | None]) -> None:
    """Refuse, before any work is done, to write over an input or where no file can be."""
    if name != "-":
        check_writable(name)
    written = _regular_file(name)
    for given in filter(None, inputs):
        if name != "-" and _is_within(name, given):
            raise ValueError(f"{name} is within an input; write somewhere else")
        if written and any(os.path.samestat(written, read) for read in _stats(given)):
            raise ValueError(f"{_shown(name)} is an input; write somewhere else")


def _regular_file(output: str) -> os.stat_result | None:
    """The file that is there already, also if the shell has sent standard output to it."""
    with suppress(OSError):
        status = os.fstat(sys.stdout.fileno()) if output == "-" else Path(output).stat()
        if stat.S_ISREG(status.st_mode):
            return status
    return None


def _is_within(name: str, folder: str) -> bool:
    return Path(folder).is_dir() and Path(folder).resolve() in Path(name).resolve().parents


def _stats(name: str) -> Iterator[os.stat_result]:
    with suppress(OSError):  # Reading will report it.
        if name == "-":
            yield os.fstat(sys.stdin.fileno())
        else:
            yield from (file.stat() for file in parquet_files(name) or [Path(name)])


def _shown(output: str) -> str:
    return "standard output" if output == "-" else output


@contextmanager
def opened(name: str) -> Iterator[IO[bytes]]:
    """Standard output, or a file that appears if the block succeeds; gzipped if named .gz."""
    destination = writing_to(sys.stdout.buffer, _shown(name)) if name == "-" else writing(name)
    with ExitStack() as stack:
        file: Any = stack.enter_context(destination)
        if name.lower().endswith(".gz"):
            file = stack.enter_context(gzip.GzipFile("", "wb", 6, file, mtime=0))
        yield file


def write_table(name: str, batches: Iterable[pl.DataFrame], header: Sequence[str]) -> None:
    """Write rows as Parquet, as a workbook or as JSON."""
    kind = output_format(name)
    if kind in ("json", "jsonl"):
        rows = (row for batch in batches for row in _decoded(batch).iter_rows(named=True))
        write_records(name, rows)
        return
    with opened(name) as file:
        if kind == "parquet":
            _write_parquet(name, file, batches)
        else:
            _write_workbook(name, file, batches, header)


def write_delimited(
    name: str, text: Iterable[Any], header: Sequence[str], separator: str, *, marked: bool
) -> None:
    """Write a header, after a byte-order mark if `marked`, and then lines of UTF-8."""
    names = io.StringIO()
    csv.writer(names, delimiter=separator).writerow(header)
    first = names.getvalue().removesuffix("\r\n") + "\n"
    # A mark belongs at the start of a file, and what was opened for us may hold text already.
    starts_a_file = name != "-" and own_descriptor(name) is None
    with opened(name) as file:
        file.write(first.encode("utf-8-sig" if marked and starts_a_file else "utf-8"))
        file.writelines(text)


def as_delimited(batches: Iterable[pl.DataFrame], separator: str) -> Iterator[memoryview]:
    """Rows as lines. Python writes them, so a closed pipe or a full disk is an ordinary error."""
    for batch in batches:
        lines = io.BytesIO()
        _flat(batch).write_csv(lines, include_header=False, separator=separator)
        yield lines.getbuffer()


def write_records(name: str, records: Iterable[dict[str, Any]]) -> None:
    """Write JSON Lines, or a JSON array."""
    is_array = output_format(name) == "json"
    with opened(name) as file:
        file.write(b"[\n" if is_array else b"")
        for at, record in enumerate(records):
            between = (b",\n" if is_array else b"\n") if at else b""
            file.write(between + _as_json(record).encode(errors="backslashreplace"))
        file.write(b"\n]\n" if is_array else b"\n")


def write_array(name: str, values: Data) -> None:
    """Write .npy, or .npz with the array as "selected"; a sparse one in SciPy's format."""
    with opened(name) as file:
        if output_format(name) == "npz":
            file.write(_packed(values))
        elif is_lazy(values):
            header = {"descr": values.dtype.str, "fortran_order": False, "shape": values.shape}
            np.lib.format.write_array_header_1_0(file, header)
            file.writelines(rows.tobytes() for _, rows in row_blocks(values))
        else:
            cells = int(np.prod(values.shape))
            limits.check_limit(name, cells, limits.ARRAY_BYTES, "cells; write .npz instead")
            np.save(file, values.toarray() if is_sparse(values) else values, allow_pickle=False)


def _packed(values: Data) -> memoryview:
    """An archive is put together in memory, since its writer goes back to fill in sizes."""
    archive = io.BytesIO()
    if is_sparse(values):
        from scipy import sparse

        sparse.save_npz(archive, values)
    else:
        np.savez_compressed(archive, selected=np.asarray(values))
    return archive.getbuffer()


def _as_json(value: object) -> str:
    """Strict JSON, which has null in place of NaN and infinity."""
    try:
        return json.dumps(value, ensure_ascii=False, allow_nan=False, default=_as_text)
    except ValueError:
        lenient = json.dumps(value, default=_as_text)
        return json.dumps(json.loads(lenient, parse_constant=lambda _: None), ensure_ascii=False)


def _as_text(value: object) -> str:
    """A value that JSON or a workbook has no type for."""
    if isinstance(value, bytes):
        return str(decoded(pl.Series([value])).item())
    if isinstance(value, Decimal):
        return f"{value:f}"
    return str(value)


def _decoded(batch: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame({column.name: decoded(column) for column in batch})


def _flat(batch: pl.DataFrame) -> pl.DataFrame:
    """Lists, maps and whatever else a cell of text cannot hold, as JSON."""

    def as_json(column: pl.Series) -> pl.Series:
        cells = [None if cell is None else _as_json(cell) for cell in column.to_list()]
        return pl.Series(cells, dtype=pl.String)

    return _converted(
        _decoded(batch), lambda dtype: dtype.is_nested() or dtype == pl.Duration, as_json
    )


def _converted(
    batch: pl.DataFrame,
    applies: Callable[[pl.DataType], bool],
    convert: Callable[[pl.Series], pl.Series],
) -> pl.DataFrame:
    """The batch with some columns converted, nameless: Polars takes "*" or "^a$" for a pattern."""
    if not any(map(applies, set(batch.dtypes))):
        return batch
    columns = batch.to_dict()
    for name, column in columns.items():
        if applies(column.dtype):
            columns[name] = convert(column.alias(""))
    return pl.DataFrame(columns)


def _write_parquet(name: str, file: IO[bytes], batches: Iterable[pl.DataFrame]) -> None:
    remaining = iter(batches)
    first = list(islice(remaining, 2))
    try:
        if len(first) == 1:
            first[0].write_parquet(file)
        else:
            _merge_parquet(name, file, chain(first, remaining))
    except pl.exceptions.PolarsError as error:
        reason = str(error).partition("\n")[0]
        raise ValueError(f"cannot write {name}: {reason}") from None


def _merge_parquet(name: str, file: IO[bytes], batches: Iterable[pl.DataFrame]) -> None:
    """Polars cannot append to a file, so it merges parts, in bounded memory."""
    # The output's own disk is the one that is known to have room.
    parent = Path(tempfile.gettempdir()) if is_stream(name) else Path(name).resolve().parent
    with scratch_folder(parent) as folder:
        parts: list[Path] = []
        for batch in batches:
            content = io.BytesIO()
            batch.write_parquet(content, compression="lz4")
            parts.append(folder / f"{len(parts)}.parquet")
            with naming_errors(name):
                parts[-1].write_bytes(content.getbuffer())
        merged = pl.scan_parquet(parts, glob=False, hive_partitioning=False)
        # Python handles signals in the main thread, and not while that is inside Polars.
        with ThreadPoolExecutor(1) as pool:
            pool.submit(merged.sink_parquet, file).result()


def _write_workbook(
    name: str, file: IO[bytes], batches: Iterable[pl.DataFrame], header: Sequence[str]
) -> None:
    import xlsxwriter

    def check_limit(found: int, limit: int, what: str) -> None:
        limits.check_limit(name, found, limit, f"{what}; write .csv or .parquet instead")

    check_limit(len(header), _SHEET_COLUMNS, "columns in a workbook")
    archive = io.BytesIO()
    options = {
        "default_date_format": "yyyy-mm-dd hh:mm:ss",
        "remove_timezone": True,
        "in_memory": True,  # Its temporary files would outlive an error.
        "use_zip64": True,
    }
    book = xlsxwriter.Workbook(archive, options)
    sheet = book.add_worksheet()
    rows = (row for batch in batches for row in _flat(batch).iter_rows())
    for at, row in enumerate(chain([header], rows)):
        check_limit(at + 1, _SHEET_ROWS, "rows in a workbook")
        for column, cell in enumerate(row):
            if isinstance(cell, str) or _sheet_would_change(cell):
                text = _as_text(cell)
                check_limit(len(text), _CELL_LENGTH, "characters in a cell")
                sheet.write_string(at, column, text)  # `write` would make a formula of "=".
            else:
                sheet.write(at, column, cell)
    book.close()
    file.write(archive.getbuffer())


def _sheet_would_change(cell: object) -> bool:
    """A spreadsheet keeps 15 digits, and has no NaN and no day before 1900."""
    if isinstance(cell, float):
        return not math.isfinite(cell)
    if isinstance(cell, int):
        return bool(abs(cell) >= 10**_SHEET_DIGITS)
    if isinstance(cell, Decimal):
        rounded = Decimal(f"{cell:.{_SHEET_DIGITS}g}")
        return rounded != cell or _sheet_would_change(int(cell))
    return isinstance(cell, date) and cell.year < _SHEET_FIRST_YEAR
