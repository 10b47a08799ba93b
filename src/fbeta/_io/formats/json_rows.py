"""JSON Lines, and JSON arrays of rows."""

import json
import re
from typing import Any

import polars as pl

from fbeta._core.documents import unique_fields
from fbeta._io import size_limits
from fbeta._io.feedback import shorten
from fbeta._io.formats.source import Probe, lines_of
from fbeta._io.formats.table import FrameTable, as_series

_DECODER = json.JSONDecoder(object_pairs_hook=unique_fields)
_JSON_START = re.compile(r'\{|\[\{|\[\[[-\d"{[\]]')
_OBJECT_LINE = re.compile(r'\{"[^\t]*\}\s*')
_COMMENT_OR_FENCE = re.compile(r"#|//|/\*|\*/|<!--|```|~~~")


def is_json(probe: Probe) -> bool:
    lines = [line.strip() for line in probe.lines if line.strip()]
    if any(map(_OBJECT_LINE.fullmatch, lines[:3])):
        return True
    lines = _without_comments(lines)
    start = "".join(line[:100] for line in lines)
    start = "".join(start.split())
    if _JSON_START.match(start):
        return True
    # A title or a column's name may be in brackets too, so the whole of each line must fit.
    return start.startswith("[") and (lines[0] == "[" or all(map(_is_array, lines[:3])))


def _without_comments(lines: list[str]) -> list[str]:
    """Drop the comments around an array, so that it is taken for JSON and refused by its line."""
    opening = next((at for at, line in enumerate(lines) if line.startswith("[")), 0)
    if not any(map(_COMMENT_OR_FENCE.match, lines[:opening])):
        return lines
    return [line for line in lines[opening:] if not _COMMENT_OR_FENCE.match(line)]


def _is_array(text: str) -> bool:
    try:
        return isinstance(parse_json(text), list)
    except ValueError:
        return False


class RecordTable(FrameTable):
    """One object a row. A field of mixed or nested values is a column of text, in JSON.

    `records` are the objects themselves, so that JSON output can repeat them unchanged. Rows that
    are bare arrays or numbers become objects with the one field "score".
    """

    def __init__(self, probe: Probe) -> None:
        name = probe.source.name
        self.unit, rows = _parse_rows(probe)
        self.records = _as_objects(rows, f"{name}, {self.unit}")
        if len(rows) == 1 and _is_a_whole_frame(self.records[0]):
            raise ValueError(f'{name} is one object, not rows; in pandas, use orient="records"')
        super().__init__(name, _as_frame(name, self.records), probe.dialect, list(rows))


def _parse_rows(probe: Probe) -> tuple[str, dict[int, Any]]:
    """Return the user's word for a row, and the rows by their numbers."""
    name = probe.source.name
    numbered = enumerate(lines_of(probe.text.blocks()), 1)
    lines = {number: line for number, line in numbered if line.strip()}
    first = next(iter(lines.values()))
    has_an_array_a_line = len(lines) > 1 and _is_array(first)
    if first.lstrip().startswith("[") and not has_an_array_a_line:
        records = _parse_at("".join(lines.values()), name)
        return "record", dict(enumerate(records, 1))
    rows = {number: _parse_at(line, f"{name}, line {number}") for number, line in lines.items()}
    return "line", rows


def _as_objects(rows: dict[int, Any], place: str) -> list[dict[str, Any]]:
    if not any(isinstance(row, dict) for row in rows.values()):
        return [{"score": row} for row in rows.values()]
    for number, row in rows.items():
        if not isinstance(row, dict):
            shown = shorten(json.dumps(row))
            example = '{"id": 1, "score": 0.5}'
            raise ValueError(f"{place} {number}: {shown} is not an object such as {example}")
    return list(rows.values())


def _is_a_whole_frame(record: dict[str, Any]) -> bool:
    """Recognise a table as pandas writes it by default, or under orient="split"."""
    are_columns = all(isinstance(cells, dict) and "0" in cells for cells in record.values())
    return (are_columns and len(record) > 1) or {"columns", "data"} <= record.keys()


def _as_frame(name: str, records: list[dict[str, Any]]) -> pl.DataFrame:
    fields = dict.fromkeys(field for record in records for field in record)
    size_limits.check_columns(name, len(fields))
    spanned = len(fields) * len(records)
    filled = sum(map(len, records))
    size_limits.check_span(
        name, spanned, filled, "records times fields, for the values that it has"
    )
    columns = {}
    try:
        for field in fields:
            columns[field] = as_series([record.get(field) for record in records])
        return pl.DataFrame(columns)
    except UnicodeError:
        raise ValueError(f"{name} has a \\u escape that is no character") from None


def _parse_at(text: str, place: str) -> Any:
    try:
        return parse_json(text)
    except ValueError as error:
        shown = shorten(text.strip())
        raise ValueError(f"{place}: {shown!r} is not valid JSON ({error})") from None


def parse_json(text: Any) -> Any:
    """Parse JSON, refusing a repeated key, since one of its values would be lost."""
    if not isinstance(text, str):  # A format with types has parsed it.
        return text
    try:
        value = _DECODER.decode(text)
        # What only just fits the stack here would overflow it in a later step.
        brackets = text.count("[") + text.count("{")
        if brackets > size_limits.NESTING and _depth(value) > size_limits.NESTING:
            raise RecursionError
    except RecursionError:
        raise ValueError(f"it is nested more than {size_limits.NESTING} deep") from None
    return value


def _depth(value: Any) -> int:
    if not isinstance(value, list | dict):
        return 0
    members = value.values() if isinstance(value, dict) else value
    return 1 + max(map(_depth, members), default=0)
