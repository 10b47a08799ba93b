"""JSON: a file of rows, and cells that hold many scores as lists, maps or Spark's vectors."""

import json
import re
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl

from fbeta._files import limits
from fbeta._files.feedback import shorten
from fbeta._files.formats.source import Probe, lines_of
from fbeta._files.formats.table import FrameTable, Table, as_series
from fbeta._files.names import NUMBER, SCORE, bare
from fbeta._saved.documents import unique_fields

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
        lines = {n: line for n, line in enumerate(lines_of(probe.text.blocks()), 1) if line.strip()}
        first = next(iter(lines.values()))
        if first.lstrip().startswith("[") and not (len(lines) > 1 and _is_array(first)):
            self.unit = "record"
            rows = dict(enumerate(_parsed("".join(lines.values()), name), 1))
        else:
            self.unit = "line"
            rows = {n: _parsed(line, f"{name}, line {n}") for n, line in lines.items()}
        self.records: list[dict[str, Any]] = list(rows.values())
        others = [number for number, row in rows.items() if not isinstance(row, dict)]
        if len(others) == len(rows):
            self.records = [{"score": row} for row in rows.values()]
        elif others:
            row = f"{name}, {self.unit} {others[0]}: {shorten(json.dumps(rows[others[0]]))}"
            raise ValueError(f'{row} is not an object such as {{"id": 1, "score": 0.5}}')
        fields = list(dict.fromkeys(field for record in self.records for field in record))
        if len(rows) == 1 and _is_a_whole_frame(self.records[0]):
            raise ValueError(f'{name} is one object, not rows; in pandas, use orient="records"')
        limits.check_limit(name, len(fields), limits.COLUMNS, "columns")
        what = "records times fields, for the values that it has"
        limits.check_span(name, len(fields) * len(rows), sum(map(len, self.records)), what)
        try:
            frame = pl.DataFrame({f: as_series([r.get(f) for r in self.records]) for f in fields})
        except UnicodeError:
            raise ValueError(f"{name} has a \\u escape that is no character") from None
        super().__init__(name, frame, probe.dialect, list(rows))


def _is_a_whole_frame(record: dict[str, Any]) -> bool:
    """Whether an object is a table as pandas writes it by default, or under orient="split"."""
    are_columns = all(isinstance(cells, dict) and "0" in cells for cells in record.values())
    return (are_columns and len(record) > 1) or {"columns", "data"} <= record.keys()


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


def parse_json(text: Any) -> Any:
    """The value that a text spells. A repeated key is an error: one of its values would be lost."""
    if not isinstance(text, str):  # A format with types has parsed it.
        return text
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
                value = _as_map(list(zip(parse_json(names), value, strict=True)))
            rows.append(_as_scores(value, longest))
        except (ValueError, TypeError, AttributeError, LookupError, OverflowError) as error:
            reason = f" ({error})" if type(error) is ValueError else ""
            table.refuse(row, column, cell, f"is not a list of scores or a map from labels{reason}")
    return rows


def names_entries(table: Table, labels: str, scores: str) -> bool:
    """Whether each of the first rows has a name in `labels` for each of its `scores`."""
    try:
        rows = [(parse_json(a), parse_json(b)) for a, b in table.head[[labels, scores]].iter_rows()]
    except ValueError:
        return False
    for names, values in rows:
        if not (isinstance(names, list) and isinstance(values, list) and len(names) == len(values)):
            return False
        are_words = all(isinstance(name, str) and not NUMBER.fullmatch(name) for name in names)
        if not are_words or any(isinstance(value, dict) for value in values):
            return False
    return any(len(names) > 1 for names, _ in rows)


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
    return {str(k).strip(): None if v is None else _finite(v) for k, v in value.items()}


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
    size, indices = vector["size"], vector["indices"]
    if size > longest:
        raise ValueError(f"sparse vectors may stand for {_FILLED_VALUES:,} values in all")
    if len(set(indices)) < len(indices) or not all(0 <= index < size for index in indices):
        raise ValueError("its indices repeat, or lie outside its size")
    stored = dict(zip(indices, vector["values"], strict=True))
    return [stored.get(index, 0.0) for index in range(size)]


def _finite(value: Any) -> float:
    if isinstance(value, bool) or not np.isfinite(number := float(value)):
        raise ValueError(f"{value!r} is not a finite number")
    if isinstance(value, int | Decimal) and abs(number) >= 2**53 and value != number:
        raise ValueError(f"{value} has more digits than float64 keeps")
    return number
