"""JSON Lines, and a JSON array of objects."""

import json
from collections.abc import Iterator
from typing import Any

import polars as pl

from fbeta._core.storage import unique_fields
from fbeta._files import limits
from fbeta._files.feedback import step
from fbeta._files.options import Dialect
from fbeta._files.source import Source
from fbeta._files.table import FrameTable, shorten

_DECODER = json.JSONDecoder(object_pairs_hook=unique_fields)
_TYPES: dict[frozenset[type], type[pl.DataType]] = {
    frozenset({str}): pl.String,
    frozenset({bool}): pl.Boolean,
    frozenset({int}): pl.Int64,
    frozenset({float}): pl.Float64,
}


class RecordTable(FrameTable):
    """One object a row. A field of mixed or nested values is a column of text, in JSON.

    `records` are the objects themselves, so that JSON output can repeat them unchanged.
    """

    def __init__(self, source: Source, dialect: Dialect) -> None:
        is_array = source.head(1 << 12).lstrip().startswith(b"[")
        unit = "record" if is_array else "line"
        numbered = dict(_array(source) if is_array else _lines(source))
        for number, record in numbered.items():
            if not isinstance(record, dict):
                raise ValueError(
                    f"{source.name}, {unit} {number}: {shorten(json.dumps(record))} is not an "
                    'object such as {"id": 1, "score": 0.5}'
                )
        self.records: list[dict[str, Any]] = list(numbered.values())
        fields = list(dict.fromkeys(field for record in self.records for field in record))
        limits.check_limit(source.name, len(fields), limits.COLUMNS, "columns")
        cells = len(fields) * len(self.records)
        limits.check_limit(source.name, cells, limits.SHEET_CELLS, "records times fields")
        try:
            frame = pl.DataFrame({f: _column([r.get(f) for r in self.records]) for f in fields})
        except UnicodeError:
            raise ValueError(f"{source.name} has a \\u escape that is no character") from None
        super().__init__(source.name, frame, dialect, unit=unit, positions=list(numbered))


def parse_json(text: str) -> Any:
    """As `json.loads`, but a repeated key is an error: one of its values would be lost."""
    try:
        return _DECODER.decode(text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def _array(source: Source) -> Iterator[tuple[int, Any]]:
    try:
        return enumerate(parse_json(source.path.read_text(encoding="utf-8")), 1)
    except ValueError as error:
        raise ValueError(f"{source.name} is not valid JSON: {error}") from None


def _lines(source: Source) -> Iterator[tuple[int, Any]]:
    with (
        source.path.open(encoding="utf-8") as file,
        step(f"Reading {source.name}", source.size) as advance,
    ):
        for number, line in enumerate(file, 1):
            advance(len(line))
            try:
                if line.strip():
                    yield number, parse_json(line)
            except ValueError as error:
                reason = getattr(error, "msg", error)
                raise ValueError(
                    f"{source.name}, line {number}: {shorten(line.strip())!r} is not one whole "
                    f"JSON object ({reason})"
                ) from None


def _column(values: list[Any]) -> pl.Series:
    dtype = _TYPES.get(frozenset(map(type, values)) - {type(None)})
    if dtype and not (dtype == pl.Int64 and any(abs(value or 0) >= 2**63 for value in values)):
        return pl.Series(values, dtype=dtype)
    texts = [
        v if v is None or isinstance(v, str) else json.dumps(v, ensure_ascii=False) for v in values
    ]
    return pl.Series(texts, dtype=pl.String)
