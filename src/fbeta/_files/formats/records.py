"""JSON Lines, and a JSON array of rows."""

import json
import re
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

import polars as pl

from fbeta._files import limits
from fbeta._files.formats.format import Format, Probe
from fbeta._files.formats.source import Text
from fbeta._files.formats.table import FrameTable, as_series, shorten
from fbeta._files.options import Dialect
from fbeta._saved.documents import unique_fields

_DECODER = json.JSONDecoder(object_pairs_hook=unique_fields)
_TOO_DEEP = f"it is nested more than {limits.NESTING} deep"
_JSON_START = re.compile(r'\{|\[\{|\[\[[-\d"{[\]]')
_OBJECT_LINE = re.compile(r'\{"[^\t]*\}\s*')
_COMMENT_OR_FENCE = re.compile(r"#|//|/\*|\*/|<!--|```|~~~")


class RecordTable(FrameTable):
    """One object a row. A field of mixed or nested values is a column of text, in JSON.

    `records` are the objects themselves, so that JSON output can repeat them unchanged. Rows that
    are bare arrays or numbers become objects with the one field "score".
    """

    def __init__(self, text: Text, dialect: Dialect) -> None:
        unit = "record" if _is_one_array(text) else "line"
        numbered = dict(_array(text) if unit == "record" else _lines(text))
        self.records = _as_objects(f"{text.name}, {unit}", numbered)
        fields = list(dict.fromkeys(field for record in self.records for field in record))
        limits.check_limit(text.name, len(fields), limits.COLUMNS, "columns")
        limits.check_span(
            text.name,
            len(fields) * len(self.records),
            sum(map(len, self.records)),
            "records times fields, for the values that it has",
        )
        try:
            frame = pl.DataFrame({f: as_series([r.get(f) for r in self.records]) for f in fields})
        except UnicodeError:
            raise ValueError(f"{text.name} has a \\u escape that is no character") from None
        super().__init__(text.name, frame, dialect, unit=unit, positions=list(numbered))


def _begins_json(lines: list[str]) -> bool:
    """Whether these first lines begin a JSON document or JSON Lines."""
    start = "".join("".join(line[:100] for line in lines).split())
    if _JSON_START.match(start) or any(map(_OBJECT_LINE.fullmatch, lines[:3])):
        return True
    # A title or a column's name may be in brackets too, so the whole of each line must fit.
    filled = [line.strip() for line in lines if line.strip()]
    return start.startswith("[") and (filled[0] == "[" or all(map(_is_array, filled[:3])))


def parse_json(text: str) -> Any:
    """As `json.loads`, but a repeated key is an error: one of its values would be lost."""
    try:
        value = _DECODER.decode(text)
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    if text.count("[") + text.count("{") > limits.NESTING:
        _check_depth(value)
    return value


def _check_depth(value: Any) -> None:
    """What only just fits the stack here would overflow it in a later step."""
    level = [value]
    for _ in range(limits.NESTING + 1):
        containers = [member for member in level if isinstance(member, list | dict)]
        if not containers:
            return
        level = []
        for container in containers:
            level.extend(container.values() if isinstance(container, dict) else container)
    raise ValueError(_TOO_DEEP)


def _is_array(text: str) -> bool:
    try:
        return isinstance(parse_json(text), list)
    except ValueError:
        return False


def _is_one_array(text: Text) -> bool:
    """Whether the whole file is one array, rather than a value on each line."""
    filled = filter(None, map(str.strip, text.lines()))
    first = next(filled)
    return first.startswith("[") and not (any(filled) and _is_array(first))


def _as_objects(place: str, numbered: dict[int, Any]) -> list[dict[str, Any]]:
    """The rows, which are either all objects or all bare values."""
    rows = list(numbered.values())
    has_objects = any(isinstance(row, dict) for row in rows)
    if not has_objects:
        return [{"score": row} for row in rows]
    for number, row in numbered.items():
        if not isinstance(row, dict):
            raise ValueError(
                f"{place} {number}: {shorten(json.dumps(row))} is not an "
                'object such as {"id": 1, "score": 0.5}'
            )
    return rows


def _array(text: Text) -> Iterator[tuple[int, Any]]:
    content = "".join(text.blocks())
    try:
        return enumerate(parse_json(content), 1)
    except ValueError as error:
        raise ValueError(f"{text.name} is not valid JSON: {error}") from None


def _lines(text: Text) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(text.lines(), 1):
        try:
            if line.strip():
                yield number, parse_json(line)
        except ValueError as error:
            raise ValueError(
                f"{text.name}, line {number}: {shorten(line.strip())!r} is not one whole "
                f"JSON object or array ({getattr(error, 'msg', error)})"
            ) from None


def is_wrapped_array(probe: Probe) -> bool:
    """Whether one JSON array follows a comment, or opens a Markdown code block."""
    lines = [line.strip() for line in probe.lines if line.strip()]
    start = next((at for at, line in enumerate(lines) if line.startswith("[")), 0)
    if not any(map(_COMMENT_OR_FENCE.match, lines[:start])):
        return False
    body = list(takewhile(lambda line: not _COMMENT_OR_FENCE.match(line), lines[start:]))
    # An array on each line may be a table's one column, under a name such as "#scores".
    is_column = len(body) > 1 and _is_array(body[0])
    return _begins_json(body) and not is_column


JSON = Format(
    lambda probe: _begins_json(probe.lines), lambda probe: RecordTable(probe.text, probe.dialect)
)
