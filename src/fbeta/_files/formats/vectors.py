"""Cells that hold many scores: lists, maps, Spark's vectors, and objects with a label each."""

from decimal import Decimal
from typing import Any

import numpy as np

from fbeta._files.formats.records import parse_json
from fbeta._files.formats.table import Table
from fbeta._files.names import NUMBER, SCORE, bare

# Sparse vectors are filled in with zeros, and a few bytes must not ask for gigabytes.
_FILLED_VALUES = 20_000_000
_SPARK_FIELDS = {"type", "size", "indices", "values"}
_SPARK_DENSE = 1
_SCORE_FIELDS = SCORE.names | {"value"}

Scores = list[float] | dict[str, float | None]


def parse_scores(table: Table, column: str, entry_labels: str | None) -> list[Scores]:
    """Each cell as a list or a map. The column `entry_labels` makes maps of lists."""
    cells = table[column].to_list()
    labels = table[entry_labels].to_list() if entry_labels else [None] * len(cells)
    longest = _FILLED_VALUES // len(cells)
    rows = []
    for row, (cell, names) in enumerate(zip(cells, labels, strict=True)):
        try:
            value = _decode(cell)
            if entry_labels:
                value = _as_map(list(zip(_decode(names), value, strict=True)))
            rows.append(_as_scores(value, longest))
        except (ValueError, TypeError, AttributeError, LookupError, OverflowError) as error:
            reason = f" ({error})" if type(error) is ValueError else ""
            table.refuse(row, column, cell, f"is not a list of scores or a map from labels{reason}")
    return rows


def names_entries(table: Table, labels: str, scores: str) -> bool:
    """Whether each of the first rows has a name in `labels` for each of its `scores`."""
    try:
        rows = [(_decode(a), _decode(b)) for a, b in table.head[[labels, scores]].iter_rows()]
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


def _decode(cell: Any) -> Any:
    return parse_json(cell) if isinstance(cell, str) else cell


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
    label, score = sorted(
        entry, key=lambda f: (bare(f) in _SCORE_FIELDS, type(entry[f]) is not str)
    )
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
