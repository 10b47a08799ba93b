"""JSON: a file of rows, and cells that hold many scores as lists, maps or Spark's vectors."""

import json
import math
import re
from decimal import Decimal
from typing import Any

import polars as pl

from fbeta._core.documents import unique_fields
from fbeta._io import size_limits as limits
from fbeta._io.column_names import NUMBER, SCORE, bare
from fbeta._io.feedback import shorten
from fbeta._io.formats.source import Probe, lines_of
from fbeta._io.formats.table import EXACT_FLOATS, FrameTable, Table, as_series

_DECODER = json.JSONDecoder(object_pairs_hook=unique_fields)
_JSON_START = re.compile(r'\{|\[\{|\[\[[-\d"{[\]]')
_OBJECT_LINE = re.compile(r'\{"[^\t]*\}\s*')
_COMMENT_OR_FENCE = re.compile(r"#|//|/\*|\*/|<!--|```|~~~")
# Sparse vectors are filled in with zeros, and a few bytes must not ask for gigabytes.
_FILLED_VALUES = 20_000_000
_SPARK_FIELDS = {"type", "size", "indices", "values"}
_SPARK_DENSE = 1
_SCORE_FIELDS = SCORE.names | {"value"}

Scores = list[float] | dict[str, float | None]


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
    """What the user would call a row, and the rows by their numbers."""
    name = probe.source.name
    numbered = enumerate(lines_of(probe.text.blocks()), 1)
    lines = {number: line for number, line in numbered if line.strip()}
    first = next(iter(lines.values()))
    has_an_array_a_line = len(lines) > 1 and _is_array(first)
    if first.lstrip().startswith("[") and not has_an_array_a_line:
        records = _parsed("".join(lines.values()), name)
        return "record", dict(enumerate(records, 1))
    rows = {number: _parsed(line, f"{name}, line {number}") for number, line in lines.items()}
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


def _as_frame(name: str, records: list[dict[str, Any]]) -> pl.DataFrame:
    fields = dict.fromkeys(field for record in records for field in record)
    limits.check_limit(name, len(fields), limits.COLUMNS, "columns")
    spanned = len(fields) * len(records)
    filled = sum(map(len, records))
    limits.check_span(name, spanned, filled, "records times fields, for the values that it has")
    columns = {}
    try:
        for field in fields:
            columns[field] = as_series([record.get(field) for record in records])
        return pl.DataFrame(columns)
    except UnicodeError:
        raise ValueError(f"{name} has a \\u escape that is no character") from None


def _is_a_whole_frame(record: dict[str, Any]) -> bool:
    """Whether an object is a table as pandas writes it by default, or under orient="split"."""
    are_columns = all(isinstance(cells, dict) and "0" in cells for cells in record.values())
    return (are_columns and len(record) > 1) or {"columns", "data"} <= record.keys()


def is_json(probe: Probe) -> bool:
    """Whether a file begins a JSON document or JSON Lines, if only below a comment."""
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
    """An array below a comment is still taken for JSON, so that it is refused by its line."""
    opening = next((at for at, line in enumerate(lines) if line.startswith("[")), 0)
    if not any(map(_COMMENT_OR_FENCE.match, lines[:opening])):
        return lines
    return [line for line in lines[opening:] if not _COMMENT_OR_FENCE.match(line)]


def parse_json(text: Any) -> Any:
    """The value that a text spells. A repeated key is an error: one of its values would be lost."""
    if not isinstance(text, str):  # A format with types has parsed it.
        return text
    try:
        value = _DECODER.decode(text)
        # What only just fits the stack here would overflow it in a later step.
        brackets = text.count("[") + text.count("{")
        if brackets > limits.NESTING and _depth(value) > limits.NESTING:
            raise RecursionError
    except RecursionError:
        raise ValueError(f"it is nested more than {limits.NESTING} deep") from None
    return value


def _depth(value: Any) -> int:
    if not isinstance(value, list | dict):
        return 0
    members = value.values() if isinstance(value, dict) else value
    return 1 + max(map(_depth, members), default=0)


def _is_array(text: str) -> bool:
    try:
        return isinstance(parse_json(text), list)
    except ValueError:
        return False


def _parsed(text: str, place: str) -> Any:
    try:
        return parse_json(text)
    except ValueError as error:
        shown = shorten(text.strip())
        raise ValueError(f"{place}: {shown!r} is not valid JSON ({error})") from None


def parse_scores(table: Table, column: str, entry_labels: str | None) -> list[Scores]:
    """Each cell as a list or a map. The column `entry_labels` makes maps of lists."""
    cells = table[column].to_list()
    labels = table[entry_labels].to_list() if entry_labels else [None] * len(cells)
    longest = _FILLED_VALUES // len(cells)
    rows = []
    for row, (cell, names) in enumerate(zip(cells, labels, strict=True)):
        try:
            value = parse_json(cell)
            if entry_labels:
                pairs = zip(parse_json(names), value, strict=True)
                value = _as_map(list(pairs))
            rows.append(_as_scores(value, longest))
        except (ValueError, TypeError, AttributeError, LookupError, OverflowError) as error:
            reason = f" ({error})" if type(error) is ValueError else ""
            table.refuse(row, column, cell, f"is not a list of scores or a map from labels{reason}")
    return rows


def names_entries(table: Table, labels: str, scores: str) -> bool:
    """Whether each of the first rows has a name in `labels` for each of its `scores`."""
    try:
        names = list(map(parse_json, table.head[labels].to_list()))
        values = list(map(parse_json, table.head[scores].to_list()))
    except ValueError:
        return False
    return all(map(_are_names_of, names, values)) and max(map(len, names)) > 1


def _are_names_of(names: Any, values: Any) -> bool:
    if not (isinstance(names, list) and isinstance(values, list)) or len(names) != len(values):
        return False
    are_words = all(isinstance(name, str) and not NUMBER.fullmatch(name) for name in names)
    return are_words and not any(isinstance(value, dict) for value in values)


def is_spark_vector(fields: set[str]) -> bool:
    """Whether these are the fields in which Spark stores a vector."""
    return {"type", "values"} <= fields <= _SPARK_FIELDS


def _as_scores(value: Any, longest: int) -> Scores:
    if isinstance(value, dict) and is_spark_vector(set(value)):
        if isinstance(value["values"], list):  # Else it maps the labels "type" and "values".
            value = _spark_values(value, longest)
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        value = _as_map(list(map(_label_and_score, value)))
    if isinstance(value, list):
        return list(map(_finite, value))
    scores = {}
    for label, score in value.items():
        scores[str(label).strip()] = None if score is None else _finite(score)
    return scores


def _as_map(pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
    scores = dict(pairs)
    if len(scores) < len(pairs):
        raise ValueError("a label is repeated")
    return scores


def _label_and_score(entry: dict[str, Any]) -> tuple[Any, Any]:
    """The two fields of an object, told apart by name, or else by which is text."""
    if len(entry) != 2:
        raise ValueError("each object needs two fields, a label and a score")
    by_type = sorted(entry, key=lambda field: not isinstance(entry[field], str))
    label, score = sorted(by_type, key=lambda field: bare(field) in _SCORE_FIELDS)
    return entry[label], entry[score]


def _spark_values(vector: dict[str, Any], longest: int) -> list[Any]:
    if vector["type"] == _SPARK_DENSE:
        return list(vector["values"])
    size = vector["size"]
    indices = vector["indices"]
    if size > longest:
        raise ValueError(f"sparse vectors may stand for {_FILLED_VALUES:,} values in all")
    if len(set(indices)) < len(indices) or not all(0 <= index < size for index in indices):
        raise ValueError("its indices repeat, or lie outside its size")
    stored = dict(zip(indices, vector["values"], strict=True))
    return [stored.get(index, 0.0) for index in range(size)]


def _finite(value: Any) -> float:
    number = float(value)
    if isinstance(value, bool) or not math.isfinite(number):
        raise ValueError(f"{value!r} is not a finite number")
    if isinstance(value, int | Decimal) and abs(number) >= EXACT_FLOATS and value != number:
        raise ValueError(f"{value} has more digits than float64 keeps")
    return number
