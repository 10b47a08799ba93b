"""Rows and arrays out, in each format."""

import csv
import io
import json
import math
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from fbeta._core.output import is_stream, naming_errors, own_descriptor
from fbeta._core.scratch import scratch_folder
from fbeta._core.types import Data
from fbeta._data.backends.choice import row_blocks
from fbeta._data.conversion import is_lazy, is_sparse
from fbeta._io import limits
from fbeta._io.feedback import refusing
from fbeta._io.formats.cells import decoded
from fbeta._io.matrices import as_dense
from fbeta._io.output.destination import opened, output_format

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


def write_array(name: str, values: Data) -> None:
    """Write .npy, or .npz with the array as "selected"; a sparse one in SciPy's format."""
    with opened(name) as file:
        if output_format(name) == "npz":
            file.write(_as_npz(values))
        elif is_lazy(values):
            header = {"descr": values.dtype.str, "fortran_order": False, "shape": values.shape}
            np.lib.format.write_array_header_1_0(file, header)
            file.writelines(rows.tobytes() for _, rows in row_blocks(values))
        else:
            cells = math.prod(values.shape)
            limits.check_limit(name, cells, limits.ARRAY_BYTES, "cells; write .npz instead")
            np.save(file, as_dense(values), allow_pickle=False)


def _as_npz(values: Data) -> memoryview:
    """An archive is made in memory, since its writer goes back to fill in sizes."""
    from scipy import sparse

    archive = io.BytesIO()
    if is_sparse(values):
        sparse.save_npz(archive, values)
    else:
        np.savez_compressed(archive, selected=np.asarray(values))
    return archive.getbuffer()


def write_delimited(
    name: str, text: Iterable[Any], header: Sequence[str], separator: str, *, bom: bool
) -> None:
    """Write a header, after a byte-order mark if `bom`, and then lines of UTF-8."""
    names = io.StringIO()
    csv.writer(names, delimiter=separator).writerow(header)
    first = names.getvalue().removesuffix("\r\n") + "\n"
    # A BOM belongs at the start of a file, and what was opened for us may hold text already.
    starts_a_file = name != "-" and own_descriptor(name) is None
    with opened(name) as file:
        file.write(first.encode("utf-8-sig" if bom and starts_a_file else "utf-8"))
        file.writelines(text)


def as_delimited(batches: Batches, separator: str) -> Iterator[memoryview]:
    """Rows as lines. Python writes them, so a closed pipe or a full disk is an ordinary error."""
    for batch in batches:
        lines = io.BytesIO()
        _map_columns(_flattened, batch).write_csv(lines, include_header=False, separator=separator)
        yield lines.getbuffer()


def write_json(name: str, batches: Batches) -> None:
    frames = (_map_columns(decoded, batch) for batch in batches)
    records = (row for frame in frames for row in frame.iter_rows(named=True))
    write_records(name, records)


def write_records(name: str, records: Iterable[dict[str, Any]]) -> None:
    """Write JSON Lines, or a JSON array."""
    opening, between, closing = _JSON_PUNCTUATION[output_format(name)]
    with opened(name) as file:
        file.write(opening)
        for at, record in enumerate(records):
            file.write(between if at else b"")
            file.write(_as_json(record).encode(errors="backslashreplace"))
        file.write(closing)


def write_parquet(name: str, batches: Batches) -> None:
    """Polars cannot append to a file, so it merges parts, in bounded memory."""
    # The output's own disk is the one that is known to have room.
    parent = Path(tempfile.gettempdir()) if is_stream(name) else Path(name).resolve().parent
    failure = refusing(f"cannot write {name}", pl.exceptions.PolarsError)
    with failure, opened(name) as file, scratch_folder(parent) as folder:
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


def write_workbook(name: str, batches: Batches, header: Sequence[str]) -> None:
    import xlsxwriter

    def check_limit(found: int, limit: int, what: str) -> None:
        limits.check_limit(name, found, limit, f"{what}; write .csv or .parquet instead")

    check_limit(len(header), _SHEET_COLUMNS, "columns in a workbook")
    with opened(name) as file:
        archive = io.BytesIO()
        book = xlsxwriter.Workbook(archive, _SHEET_OPTIONS)
        sheet = book.add_worksheet()
        rows = (row for batch in batches for row in _map_columns(_flattened, batch).iter_rows())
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
    if isinstance(cell, int | Decimal):
        exact = Decimal(cell)
        return abs(exact) >= 10**15 or Decimal(f"{exact:.15g}") != exact
    return isinstance(cell, date) and cell.year < 1900


def _as_json(value: object) -> str:
    """Strict JSON, which has null in place of NaN and infinity."""
    try:
        return json.dumps(value, ensure_ascii=False, allow_nan=False, default=_as_text)
    except ValueError:
        lenient = json.dumps(value, default=_as_text)
        with_nulls = json.loads(lenient, parse_constant=lambda _: None)
        return json.dumps(with_nulls, ensure_ascii=False)


def _as_text(value: object) -> str:
    """A value that JSON or a workbook has no type for."""
    if isinstance(value, bytes):
        return str(decoded(pl.Series([value])).item())
    return f"{value:f}" if isinstance(value, Decimal) else str(value)


def _flattened(column: pl.Series) -> pl.Series:
    """Lists, maps and whatever else a cell of text cannot hold, as JSON."""
    column = decoded(column)
    if not (column.dtype.is_nested() or column.dtype == pl.Duration):
        return column
    values = column.alias("").to_list()  # Polars takes a name such as "*" for a pattern.
    texts = [None if value is None else _as_json(value) for value in values]
    return pl.Series(texts, dtype=pl.String)


def _map_columns(function: Callable[[pl.Series], pl.Series], batch: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame({column.name: function(column) for column in batch})
