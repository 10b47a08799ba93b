"""JSON Lines, and a JSON array of rows."""

import json
import re
from typing import Any

import polars as pl

from fbeta._files import limits
from fbeta._files.feedback import shorten
from fbeta._files.formats.source import Probe, lines_of
from fbeta._files.formats.table import FrameTable, as_series
from fbeta._saved.documents import unique_fields

_DECODER = json.JSONDecoder(object_pairs_hook=unique_fields)
_JSON_START = re.compile(r'\{|\[\{|\[\[[-\d"{[\]]')
_OBJECT_LINE = re.compile(r'\{"[^\t]*\}\s*')
_COMMENT_OR_FENCE = re.compile(r"#|//|/\*|\*/|<!--|```|~~~")


class RecordTable(FrameTable):
    """One object a row. A field of mixed or nested values is a column of text, in JSON.

    `records` are the objects themselves, so that JSON output can repeat them unchanged. Rows that
    are bare arrays or numbers become objects with the one field "score".
    """

    def __init__(self, probe: Probe) -> None:
        name = probe.source.name
        lines = {n: line for n, line in enumerate(lines_of(probe.text.blocks()), 1) if line.strip()}
        first = next(iter(lines.values()))
        if first.lstrip().startswith("[") and not (len(lines) > 1 and _is_array(first)):
            self.unit = "record"
            rows = dict(enumerate(_parsed("".join(lines.values()), f"{name} is not valid JSON"), 1))
        else:
            self.unit = "line"
            rows = {number: _parsed_line(name, number, line) for number, line in lines.items()}
        self.records: list[dict[str, Any]] = list(rows.values())
        bare = [number for number, row in rows.items() if not isinstance(row, dict)]
        if len(bare) == len(rows):
            self.records = [{"score": row} for row in rows.values()]
        elif bare:
            row = f"{name}, {self.unit} {bare[0]}: {shorten(json.dumps(rows[bare[0]]))}"
            raise ValueError(f'{row} is not an object such as {{"id": 1, "score": 0.5}}')
        fields = list(dict.fromkeys(field for record in self.records for field in record))
        limits.check_limit(name, len(fields), limits.COLUMNS, "columns")
        what = "records times fields, for the values that it has"
        limits.check_span(name, len(fields) * len(rows), sum(map(len, self.records)), what)
        try:
            frame = pl.DataFrame({f: as_series([r.get(f) for r in self.records]) for f in fields})
        except UnicodeError:
            raise ValueError(f"{name} has a \\u escape that is no character") from None
        super().__init__(name, frame, probe.dialect, list(rows))


def is_json(probe: Probe) -> bool:
    """Whether a file begins a JSON document or JSON Lines, if only below a comment."""
    lines = [line.strip() for line in probe.lines if line.strip()]
    if any(map(_OBJECT_LINE.fullmatch, lines[:3])):
        return True
    opening = next((at for at, line in enumerate(lines) if line.startswith("[")), 0)
    if any(map(_COMMENT_OR_FENCE.match, lines[:opening])):  # It is refused as JSON, by its line.
        lines = [line for line in lines[opening:] if not _COMMENT_OR_FENCE.match(line)]
    start = "".join("".join(line[:100] for line in lines).split())
    # A title or a column's name may be in brackets too, so the whole of each line must fit.
    are_arrays = start.startswith("[") and (lines[0] == "[" or all(map(_is_array, lines[:3])))
    return are_arrays or bool(_JSON_START.match(start))


def parse_json(text: str) -> Any:
    """As `json.loads`, but a repeated key is an error: one of its values would be lost."""
    try:
        value = _DECODER.decode(text)
        # What only just fits the stack here would overflow it in a later step.
        if text.count("[") + text.count("{") > limits.NESTING and _depth(value) > limits.NESTING:
            raise RecursionError
    except RecursionError:
        raise ValueError(f"it is nested more than {limits.NESTING} deep") from None
    return value


def _depth(value: Any) -> int:
    members = list(value.values()) if isinstance(value, dict) else value
    return 1 + max(map(_depth, members), default=0) if isinstance(members, list) else 0


def _is_array(text: str) -> bool:
    try:
        return isinstance(parse_json(text), list)
    except ValueError:
        return False


def _parsed(text: str, fault: str) -> Any:
    try:
        return parse_json(text)
    except ValueError as error:
        raise ValueError(f"{fault} ({error})") from None


def _parsed_line(name: str, number: int, line: str) -> Any:
    shown = shorten(line.strip())
    return _parsed(line, f"{name}, line {number}: {shown!r} is not one whole JSON object or array")
