"""Rows out, as delimited text or as JSON."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from typing import Any

import polars as pl

from fbeta._files.formats.table import decoded
from fbeta._files.output.destination import opened, output_format
from fbeta._saved.output import own_descriptor

_JSON_PUNCTUATION = {"json": (b"[\n", b",\n", b"\n]\n"), "jsonl": (b"", b"\n", b"\n")}


def write_json(name: str, batches: Iterable[pl.DataFrame]) -> None:
    """Write each row as an object."""
    rows = (row for batch in batches for row in _decoded(batch).iter_rows(named=True))
    write_records(name, rows)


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


def as_delimited(batches: Iterable[pl.DataFrame], separator: str) -> Iterator[memoryview]:
    """Rows as lines. Python writes them, so a closed pipe or a full disk is an ordinary error."""
    for batch in batches:
        lines = io.BytesIO()
        flattened(batch).write_csv(lines, include_header=False, separator=separator)
        yield lines.getbuffer()


def write_records(name: str, records: Iterable[dict[str, Any]]) -> None:
    """Write JSON Lines, or a JSON array."""
    opening, between, closing = _JSON_PUNCTUATION[output_format(name)]
    with opened(name) as file:
        file.write(opening)
        for at, record in enumerate(records):
            if at:
                file.write(between)
            file.write(_as_json(record).encode(errors="backslashreplace"))
        file.write(closing)


def _as_json(value: object) -> str:
    """Strict JSON, which has null in place of NaN and infinity."""
    try:
        return json.dumps(value, ensure_ascii=False, allow_nan=False, default=value_as_text)
    except ValueError:
        lenient = json.dumps(value, default=value_as_text)
        return json.dumps(json.loads(lenient, parse_constant=lambda _: None), ensure_ascii=False)


def value_as_text(value: object) -> str:
    """A value that JSON or a workbook has no type for."""
    if isinstance(value, bytes):
        return str(decoded(pl.Series([value])).item())
    if isinstance(value, Decimal):
        return f"{value:f}"
    return str(value)


def _decoded(batch: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame({column.name: decoded(column) for column in batch})


def flattened(batch: pl.DataFrame) -> pl.DataFrame:
    """Lists, maps and whatever else a cell of text cannot hold, as JSON."""
    columns = {column.name: decoded(column) for column in batch}
    for name, column in columns.items():
        dtype = column.dtype
        if dtype.is_nested() or dtype == pl.Duration:
            values = column.alias("").to_list()  # Polars takes a name such as "*" for a pattern.
            cells = [None if value is None else _as_json(value) for value in values]
            columns[name] = pl.Series(cells, dtype=pl.String)
    return pl.DataFrame(columns)
