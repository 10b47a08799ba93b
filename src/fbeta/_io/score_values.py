"""Reading and checking scores: in columns, arrays, or cells that hold lists, maps or vectors."""

import math
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl

from fbeta._core.types import Array, Data
from fbeta._data.checks import are_probabilities, check_finite, check_probabilities
from fbeta._data.conversion import is_sparse
from fbeta._io.column_names import SCORE, bare
from fbeta._io.dataset import Matrix, Values, sparse_matrix
from fbeta._io.feedback import counted, flag, note, question
from fbeta._io.formats.json_rows import parse_json
from fbeta._io.formats.numpy_files import Arrays
from fbeta._io.formats.table import (
    EXACT_FLOATS,
    HEAD_ROWS,
    LOSES_DIGITS,
    ArrayTable,
    as_text,
    number_columns,
    split_lists,
)
from fbeta._io.label_names import (
    encode_labels,
    factorize_texts,
    find_labels,
    find_positive,
    name_columns,
)
from fbeta._io.layout.columns import Layout
from fbeta._io.layout.score_columns import HIGHEST_PROBABILITY
from fbeta._io.options import ReadOptions

_SUM_SLACK = 0.011  # This allows for two probabilities that are each rounded to two decimals.
# Real truth disagrees with at least 4 in 10 of the scores that are this near the cut, so it will
# hardly agree with all of so many.
_NEAR_THE_CUT = 0.1
_ENOUGH_NEAR = 10

# Sparse vectors are filled in with zeros, and a few bytes must not ask for gigabytes.
_FILLED_VALUES = 20_000_000
_SPARK_FIELDS = {"type", "size", "indices", "values"}
_SPARK_DENSE = 1
_SCORE_FIELDS = SCORE.names | {"value"}

_Scores = list[float] | dict[str, float | None]


def read_scores(layout: Layout, options: ReadOptions) -> Values:
    """Read the scores as the table has them: one a row, or one for each label."""
    table = layout.table
    if isinstance(table, Arrays):
        if table.values.dtype.kind == "f":
            check_finite(table.values, table.name)
        return Values(layout, table.values)
    if not layout.is_matrix:
        scores = number_columns(table, layout.columns)[:, 0]
        return Values(layout, _of_positive_class(layout, scores))

    if isinstance(table, ArrayTable):
        matrix = Matrix(layout, table.values, table.labels, open_labels=table.is_sparse)
    elif layout.is_wide:
        matrix = Matrix(layout, number_columns(table, layout.columns), list(layout.by_label))
    else:
        matrix = _nested_scores(layout)
    is_full = matrix.open_labels and matrix.array.nnz == np.prod(matrix.array.shape)
    if is_full and options.class_axis is not None:
        matrix = replace(matrix, array=matrix.array.toarray(), open_labels=False)

    classes = options.classes or _remembered_names(matrix, options)
    if not classes or matrix.labels == list(classes):
        return matrix
    if not matrix.is_numbered:
        raise ValueError(f"{table.name} names its labels, so leave out --classes")
    return replace(matrix, labels=name_columns(table.name, len(matrix.labels), classes))


def _remembered_names(matrix: Matrix, options: ReadOptions) -> Sequence[str]:
    """Return what --classes called the entries of a list or an array when the rule was tuned."""
    tuned = options.tuned_on
    if tuned is None or tuned.predicted_class or len(tuned.score) > 1:
        return ()
    fits = matrix.is_numbered and len(tuned.classes) == len(matrix.labels)
    return tuned.classes if fits else ()


def _of_positive_class(layout: Layout, scores: Array) -> Array:
    """Convert the scores, if each is the probability of its row's predicted class."""
    table = layout.table
    column = layout.predicted_class
    if column is None:
        return scores
    if scores.min() >= 50:
        scores = scores / 100  # The likelier of two classes has at least 50 per cent.
    fault = "is not from 0.5 to 1, as the likelier class's probability is; leave out --classes"
    table.refuse_first(layout.columns[0], (scores < 0.5) | (scores > HIGHEST_PROBABILITY), fault)
    names, codes = factorize_texts(as_text(table, column))
    predicted = find_labels(names.to_list(), layout.classes)[codes]
    table.refuse_first(column, predicted < 0, f"is neither of {layout.classes}")
    return np.where(predicted == 1, scores, 1 - scores).clip(0, 1)


# Cells that hold lists, maps or vectors.


def _nested_scores(layout: Layout) -> Matrix:
    """Read a list or a map a row. Lists that Polars already holds need no parsing."""
    cells = layout.table[layout.columns[0]]
    if _are_dense_spark_vectors(cells):
        cells = cells.struct.field("values")
    if _are_lists_of_numbers(cells) and not layout.entry_labels:
        return _from_lists(layout, cells)
    rows = _parse_cells(layout)
    if all(isinstance(row, list) for row in rows):
        return _from_lists(layout, pl.Series(rows, dtype=pl.List(pl.Float64)))
    return _from_maps(layout, _without_nulls(layout, rows))


def _are_dense_spark_vectors(cells: pl.Series) -> bool:
    if not (isinstance(cells.dtype, pl.Struct) and _is_spark_vector(set(cells.struct.fields))):
        return False
    return cells.struct.field("type").cast(pl.String).eq_missing("1").all()


def _is_spark_vector(fields: set[str]) -> bool:
    return {"type", "values"} <= fields <= _SPARK_FIELDS


def _are_lists_of_numbers(cells: pl.Series) -> bool:
    if not isinstance(cells.dtype, pl.List | pl.Array):
        return False
    return cells.dtype.inner.is_float() or cells.dtype.inner.is_integer()


def _parse_cells(layout: Layout) -> list[_Scores]:
    """Parse each cell as a list or a map. A column of entry labels makes maps of lists."""
    table = layout.table
    (column,) = layout.columns
    entry_labels = layout.entry_labels
    cells = table[column].to_list()
    labels = table[entry_labels].to_list() if entry_labels else [None] * len(cells)
    longest = _FILLED_VALUES // len(cells)
    rows = []
    for row, (cell, names) in enumerate(zip(cells, labels, strict=True)):
        try:
            value = parse_json(cell)
            if entry_labels:
                pairs = zip(parse_json(names), value, strict=True)
                value = _map_of_pairs(list(pairs))
            rows.append(_list_or_map(value, longest))
        except (ValueError, TypeError, AttributeError, LookupError, OverflowError) as error:
            reason = f" ({error})" if type(error) is ValueError else ""
            table.refuse(row, column, cell, f"is not a list of scores or a map from labels{reason}")
    return rows


def _list_or_map(value: Any, longest: int) -> _Scores:
    if isinstance(value, dict) and _is_spark_vector(set(value)):
        if isinstance(value["values"], list):  # Else it maps the labels "type" and "values".
            value = _spark_values(value, longest)
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        value = _map_of_pairs(list(map(_label_and_score, value)))
    if isinstance(value, list):
        return list(map(_finite, value))
    scores = {}
    for label, score in value.items():
        scores[str(label).strip()] = None if score is None else _finite(score)
    return scores


def _map_of_pairs(pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
    scores = dict(pairs)
    if len(scores) < len(pairs):
        raise ValueError("a label is repeated")
    return scores


def _label_and_score(entry: dict[str, Any]) -> tuple[Any, Any]:
    """Tell an object's two fields apart by name, or else by which is text."""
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
        raise ValueError(f"{value} {LOSES_DIGITS}")
    return number


def _from_lists(layout: Layout, lists: pl.Series) -> Matrix:
    table = layout.table
    (column,) = layout.columns
    if isinstance(lists.dtype, pl.Array):
        lists = lists.arr.to_list()
    lengths = lists.list.len().fill_null(0)
    is_ragged = (lengths != lengths[0]) | (lengths == 0)
    if is_ragged.any():
        row = is_ragged.arg_true()[0]
        fault = f"has {lengths[row]} scores, but the first row has {lengths[0]}"
        table.refuse(row, column, lists.slice(row, 1).to_list()[0], fault)
    _, scores = split_lists(lists)
    values = scores.to_numpy().reshape(len(lists), -1)
    is_finite = np.isfinite(values).all(axis=1)
    if not is_finite.all():
        row = int(is_finite.argmin())
        table.refuse(row, column, values[row].tolist(), "has a score that is not a finite number")
    return Matrix(layout, values, name_columns(table.name, values.shape[1]))


def _without_nulls(layout: Layout, rows: list[Any]) -> list[dict[str, float]]:
    """Drop the labels whose score is null. An empty list is taken for an empty map."""
    table = layout.table
    (column,) = layout.columns
    maps = []
    nulls = 0
    for at, row in enumerate(rows):
        if isinstance(row, list) and row:
            table.refuse(at, column, row, "is a list, but other rows map labels to scores")
        given = row.items() if row else ()
        scored = {label: score for label, score in given if score is not None}
        nulls += len(row) - len(scored)
        maps.append(scored)
    if nulls:
        note(f"{table.name}: {counted(nulls, 'null')} in {column!r} taken as not scored")
    return maps


def _from_maps(layout: Layout, maps: list[dict[str, float]]) -> Matrix:
    names = pl.Series([label for row in maps for label in row], dtype=pl.String)
    scores = np.fromiter((score for row in maps for score in row.values()), float)
    labels, columns = encode_labels(names)
    lengths = [len(row) for row in maps]
    rows = np.repeat(np.arange(len(maps)), lengths)
    matrix = sparse_matrix(scores, rows, columns, (len(maps), len(labels)))
    if min(lengths) < len(labels):
        return Matrix(layout, matrix, labels, open_labels=True)
    return Matrix(layout, matrix.toarray(), labels)


# The scores of two classes.


def positive_column(scores: Values, options: ReadOptions) -> int | None:
    """Return the positive class's column, if the scores may be those of two classes."""
    was_matrix = options.tuned_on is not None and options.tuned_on.is_matrix
    has_two_columns = scores.array.shape[1:] == (2,) and not scores.open_labels
    if options.wants_matrix or was_matrix or not has_two_columns:
        return None
    return find_positive(scores.labels or ["0", "1"], options.pos_label)


def as_two_classes(scores: Values, positive: int, options: ReadOptions) -> Values:
    """Make one score a row, if two columns are the probabilities or the logits of two classes."""
    values = scores.array
    labels = scores.labels or ["0", "1"]
    name = scores.name
    if _sum_to_one(values, logits=options.logits):
        note(f"{name}: two classes, so the scores are those of {labels[positive]!r}")
        return Values(scores.layout, np.array(values[:, positive]))
    if not options.logits:
        return scores
    if options.tuned_on and options.tuned_on.is_matrix is None:
        raise question(
            f"{name} has two logits a row, and the rule does not say what it was tuned on",
            "--average binary (if they are two classes, of which each row gets one)",
            "--average micro (if they are two labels, which are selected one by one)",
        )
    # A softmax of two logits is the sigmoid of their difference.
    negative = 1 - positive
    formula = f"{labels[positive]!r} minus {labels[negative]!r}"
    note(f"{name}: two classes, so the scores are {formula}")
    difference = np.subtract(values[:, positive], values[:, negative], dtype=np.float64)
    return Values(scores.layout, difference)


def _sum_to_one(values: Array, *, logits: bool) -> bool:
    """Return whether each row has probabilities that sum to 1, and not logits that happen to."""
    if values.dtype.kind != "f" or (logits and values.min() < 0):
        return False
    return np.allclose(values.sum(axis=1), 1, atol=_SUM_SLACK)


# Checks of the scores.


def check_is_no_prediction(scores: Values, truth: Values, *, logits: bool) -> None:
    """Refuse truth that is exactly the scores' default decision, even where they are unsure."""
    if scores.open_labels:
        return
    for rows in (slice(HEAD_ROWS), slice(None)):  # The first rows clear nearly every file.
        values = scores.array[rows]
        positives = truth.array[rows]
        cut = _default_cut(values, positives, logits=logits)
        disagrees = (values > cut) != positives
        if np.any(disagrees & (values != cut)):
            return
    reach = _NEAR_THE_CUT * (4 if logits else 1)  # The sigmoid's slope is a quarter.
    unsure = values[np.abs(values - cut) < reach]
    if len(np.unique(unsure)) >= _ENOUGH_NEAR:
        columns = truth.layout.columns
        raise question(
            f"{truth.name}: {columns[0]!r} is exactly what the scores predict, so it "
            "may be a model's prediction and not the truth",
            "--truth FILE",
            flag("--label", *columns, means="if it is the truth"),
        )


def _default_cut(values: Array, positives: Data, *, logits: bool) -> Data:
    """Return where a model cuts its own scores: for one class a row, between the best two."""
    has_rivals = values.ndim == 2 and values.shape[1] > 1
    if has_rivals and np.all(positives.sum(axis=1) == 1):
        best_two = np.sort(values, axis=1)[:, -2:]
        return best_two.mean(axis=1, keepdims=True)
    return 0.0 if logits else 0.5


def require_probabilities(scores: Values) -> None:
    """Refuse scores outside [0, 1], naming the cell."""
    stored: Data = scores.array.data if is_sparse(scores.array) else scores.array
    if not stored.size:
        return
    lowest = stored.min()
    highest = stored.max()
    if are_probabilities(lowest, highest):
        return
    table = scores.table
    if stored.dtype.kind == "u":  # These cannot be logits.
        raise ValueError(
            f"{table.name} holds {stored.dtype} up to {highest}, not probabilities; divide by "
            "what stands for 1, and save the result as floats"
        )
    if isinstance(table, Arrays):
        check_probabilities(scores.array, table.name)
    worst = highest if are_probabilities(lowest, 1) else lowest
    row, column = _cell_of(scores, worst)
    fault = (
        "is not a probability; for log-odds pass --logits; do so for any other scale too, but "
        "run fbeta calibrate --logits before fbeta decide"
    )
    table.refuse(row, column, worst.item(), fault)


def _cell_of(scores: Values, score: Data) -> tuple[int, str]:
    layout = scores.layout
    indices = (scores.array == score).nonzero()
    row = int(indices[0][0])
    if not isinstance(scores, Matrix):
        return row, " or ".join(layout.columns)
    column = int(indices[1][0])
    if scores.entries:
        rows, columns = scores.entries
        row = int(np.argmax((rows == row) & (columns == column)))
    label = scores.labels[column]
    return row, layout.column or layout.by_label.get(label, label)
