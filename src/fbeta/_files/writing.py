"""Tables and arrays out, in the format that the file's name asks for, whole or not at all."""

import csv
import gzip
import io
import json
import os
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl

from fbeta._core.arrays import is_lazy, is_sparse
from fbeta._core.checks import row_blocks
from fbeta._core.storage import replacing
from fbeta._core.types import Data
from fbeta._files import limits
from fbeta._files.parquet import parquet_files
from fbeta._files.table import decoded

_FORMATS = {
    **dict.fromkeys(("", ".csv", ".txt"), "csv"),
    **dict.fromkeys((".jsonl", ".ndjson"), "jsonl"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **{f".{name}": name for name in ("tsv", "json", "xlsx", "npy", "npz")},
}
_TEXT_FORMATS = ("csv", "tsv", "jsonl", "json")
_SHEET_ROWS, _SHEET_COLUMNS, _CELL_LENGTH = 1_048_576, 16_384, 32_767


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
    if name == "-":
        return
    path = Path(name)
    if path.is_dir() or not path.resolve().parent.is_dir():
        reason = "it is a folder" if path.is_dir() else "its folder does not exist"
        raise ValueError(f"cannot write {name}: {reason}")
    for given in filter(None, inputs):
        inside = Path(given).is_dir() and Path(given).resolve() in path.resolve().parents
        if inside or (
            path.is_file() and any(os.path.samestat(path.stat(), s) for s in _stats(given))
        ):
            raise ValueError(
                f"{name} is {'within ' if inside else ''}an input; write somewhere else"
            )


def _stats(name: str) -> Iterator[os.stat_result]:
    with suppress(OSError):  # Reading will report it.
        if name == "-":
            yield os.fstat(sys.stdin.fileno())
        else:
            yield from (file.stat() for file in parquet_files(name) or [Path(name)])


@contextmanager
def opened(name: str) -> Iterator[IO[bytes]]:
    """Standard output, or a file that appears if the block succeeds; gzipped if named .gz."""
    if name == "-":
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    with ExitStack() as stack:
        file: Any = stack.enter_context(stack.enter_context(replacing(name)).open("wb"))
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
            _write_parquet(file, batches, Path(name).resolve().parent)
        else:
            _write_workbook(name, file, batches, header)


def write_delimited(
    name: str, text: Iterable[Any], header: Sequence[str], separator: str, *, marked: bool
) -> None:
    """Write a header, after a byte-order mark if `marked`, and then lines of UTF-8."""
    names = io.StringIO()
    csv.writer(names, delimiter=separator).writerow(header)
    first = names.getvalue().removesuffix("\r\n") + "\n"
    with opened(name) as file:
        file.write(first.encode("utf-8-sig" if marked and name != "-" else "utf-8"))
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
    packed = output_format(name) == "npz"
    with opened(name) as file:
        if is_sparse(values) and packed:
            from scipy import sparse

            sparse.save_npz(file, values)
        elif packed:
            np.savez_compressed(file, selected=np.asarray(values))
        elif is_lazy(values):
            header = {"descr": values.dtype.str, "fortran_order": False, "shape": values.shape}
            np.lib.format.write_array_header_1_0(file, header)
            file.writelines(rows.tobytes() for _, rows in row_blocks(values))
        else:
            cells = int(np.prod(values.shape))
            limits.check_limit(name, cells, limits.ARRAY_BYTES, "cells; write .npz or --lists")
            np.save(file, values.toarray() if is_sparse(values) else values, allow_pickle=False)


def _as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def _decoded(batch: pl.DataFrame) -> pl.DataFrame:
    return batch.with_columns(decoded(column) for column in batch if column.dtype == pl.Binary)


def _flat(batch: pl.DataFrame) -> pl.DataFrame:
    """Lists, maps and whatever else a cell of text cannot hold, as JSON."""
    return _decoded(batch).with_columns(
        pl.Series(
            column.name, [v if v is None else _as_json(v) for v in column.to_list()], pl.String
        )
        for column in batch
        if column.dtype.is_nested() or column.dtype == pl.Duration
    )


def _write_parquet(file: IO[bytes], batches: Iterable[pl.DataFrame], beside: Path) -> None:
    """Polars cannot append to a file, so it merges parts, in bounded memory."""
    with tempfile.TemporaryDirectory(prefix=".fbeta-", dir=beside) as folder:
        parts: list[Path] = []
        for batch in batches:
            parts.append(Path(folder) / f"{len(parts)}.parquet")
            batch.write_parquet(parts[-1], compression="lz4")
        pl.scan_parquet(parts, glob=False, hive_partitioning=False).sink_parquet(file)


def _write_workbook(
    name: str, file: IO[bytes], batches: Iterable[pl.DataFrame], header: Sequence[str]
) -> None:
    import xlsxwriter

    limits.check_limit(name, len(header), _SHEET_COLUMNS, "columns in a workbook")
    options = {"default_date_format": "yyyy-mm-dd hh:mm:ss", "remove_timezone": True}
    with xlsxwriter.Workbook(file, options) as book:
        sheet = book.add_worksheet()
        rows = (row for batch in batches for row in _flat(batch).iter_rows())
        for at, row in enumerate(chain([header], rows)):
            limits.check_limit(name, at + 1, _SHEET_ROWS, "rows in a workbook")
            for column, cell in enumerate(row):
                if isinstance(cell, str) or _is_inexact(cell):
                    limits.check_limit(name, len(str(cell)), _CELL_LENGTH, "characters in a cell")
                    # `write` would make a formula of "=".
                    sheet.write_string(at, column, str(cell))
                else:
                    sheet.write(at, column, cell)


def _is_inexact(cell: object) -> bool:
    """Whether a spreadsheet would change this number: it keeps 15 digits, and has no NaN."""
    too_long = isinstance(cell, int) and abs(cell) >= 10**15
    return too_long or (isinstance(cell, float) and not np.isfinite(cell))
