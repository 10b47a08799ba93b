"""From a table's layout to its scores.

The scores of a table whose one column has a list or a map of them in each cell.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from fbeta._core.types import Array, Data
from fbeta._data.checks import are_probabilities, check_finite, check_probabilities
from fbeta._data.conversion import is_sparse
from fbeta._io.dataset import Matrix, Values, Vector
from fbeta._io.feedback import counted, flag, note, question
from fbeta._io.formats.json_rows import is_spark_vector, parse_scores
from fbeta._io.formats.numpy_files import Arrays
from fbeta._io.formats.table import HEAD_ROWS, ArrayTable, as_text, number_columns
from fbeta._io.label_names import (
    compress,
    factorize,
    find_labels,
    find_positive,
    name_columns,
    positions,
    split_lists,
    vocabulary,
)
from fbeta._io.layout.columns import Layout
from fbeta._io.layout.score_columns import HIGHEST
from fbeta._io.options import ReadOptions

_SUM_SLACK = 0.011  # This allows for two probabilities that are each rounded to two decimals.
# Real truth disagrees with at least 4 in 10 of the scores that are this near the cut, so it will
# hardly agree with all of so many.
_NEAR_THE_CUT = 0.1
_ENOUGH_NEAR = 10


def stored_scores(layout: Layout, options: ReadOptions) -> Values:
    """The scores as the table has them: one a row, or one for each label."""
    table = layout.table
    if isinstance(table, Arrays):
        if table.values.dtype.kind == "f":
            check_finite(table.values, table.name)
        return Vector(layout, table.values)
    if not layout.is_matrix:
        scores = number_columns(table, layout.columns)[:, 0]
        return Vector(layout, _of_positive_class(layout, scores))
    matrix = _stored_matrix(layout)
    is_full = matrix.open_labels and matrix.values.nnz == np.prod(matrix.values.shape)
    if is_full and options.class_axis is not None:
        matrix = replace(matrix, values=matrix.values.toarray(), open_labels=False)
    return _with_names(matrix, options.classes or _remembered_names(matrix, options))


def _stored_matrix(layout: Layout) -> Matrix:
    table = layout.table
    if isinstance(table, ArrayTable):
        return Matrix(layout, table.values, table.labels, open_labels=table.open_labels)
    if layout.is_wide:
        return Matrix(layout, number_columns(table, layout.columns), list(layout.by_label))
    return nested_scores(layout)


def _remembered_names(matrix: Matrix, options: ReadOptions) -> Sequence[str]:
    """What --classes called the entries of a list or an array when the rule was tuned."""
    tuned = options.tuned_on
    if tuned is None or tuned.predicted_class or len(tuned.score) > 1:
        return ()
    fits = matrix.is_numbered and len(tuned.classes) == len(matrix.labels)
    return tuned.classes if fits else ()


def _with_names(matrix: Matrix, classes: Sequence[str]) -> Matrix:
    if not classes or matrix.labels == list(classes):
        return matrix
    if not matrix.is_numbered:
        raise ValueError(f"{matrix.name} names its labels, so leave out --classes")
    return replace(matrix, labels=name_columns(matrix.name, len(matrix.labels), classes))


def _of_positive_class(layout: Layout, scores: Array) -> Array:
    """The scores, converted if each is the probability of its row's predicted class."""
    table = layout.table
    column = layout.predicted_class
    if column is None:
        return scores
    if scores.min() >= 50:
        scores = scores / 100  # The likelier of two classes has at least 50 per cent.
    fault = "is not from 0.5 to 1, as the likelier class's probability is; leave out --classes"
    table.refuse_first(layout.columns[0], (scores < 0.5) | (scores > HIGHEST), fault)
    names, codes = factorize(as_text(table, column))
    predicted = find_labels(names.to_list(), layout.classes)[codes]
    table.refuse_first(column, predicted < 0, f"is neither of {layout.classes}")
    return np.where(predicted == 1, scores, 1 - scores).clip(0, 1)


def positive_column(scores: Values, options: ReadOptions) -> int | None:
    """Which of two columns is that of the positive class, if they may be those of two classes."""
    was_matrix = options.tuned_on is not None and options.tuned_on.is_matrix
    has_two_columns = scores.values.shape[1:] == (2,) and not scores.open_labels
    if options.wants_matrix or was_matrix or not has_two_columns:
        return None
    return find_positive(scores.labels or ["0", "1"], options.pos_label)


def as_two_classes(scores: Values, positive: int, options: ReadOptions) -> Values:
    """One score a row, if the two columns are the probabilities or the logits of two classes."""
    values = scores.values
    labels = scores.labels or ["0", "1"]
    name = scores.layout.table.name
    if _sum_to_one(values, logits=options.logits):
        note(f"{name}: two classes, so the scores are those of {labels[positive]!r}")
        return Vector(scores.layout, np.array(values[:, positive]))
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
    return Vector(scores.layout, difference)


def _sum_to_one(values: Array, *, logits: bool) -> bool:
    """Whether each row has probabilities that sum to 1, and not logits that happen to."""
    if values.dtype.kind != "f" or (logits and values.min() < 0):
        return False
    return np.allclose(values.sum(axis=1), 1, atol=_SUM_SLACK)


def check_is_no_prediction(scores: Values, truth: Layout, positives: Data, *, logits: bool) -> None:
    """Refuse truth that is exactly the scores' default decision, even where they are unsure."""
    if scores.open_labels:
        return
    for rows in (slice(HEAD_ROWS), slice(None)):  # The first rows clear nearly every file.
        values = scores.values[rows]
        cut = _default_cut(values, positives[rows], logits=logits)
        disagrees = (values > cut) != positives[rows]
        if np.any(disagrees & (values != cut)):
            return
    reach = _NEAR_THE_CUT * (4 if logits else 1)  # The sigmoid's slope is a quarter.
    unsure = values[np.abs(values - cut) < reach]
    if len(np.unique(unsure)) >= _ENOUGH_NEAR:
        raise question(
            f"{truth.table.name}: {truth.columns[0]!r} is exactly what the scores predict, so it "
            "may be a model's prediction and not the truth",
            "--truth FILE",
            flag("--label", *truth.columns, means="if it is the truth"),
        )


def _default_cut(values: Array, positives: Data, *, logits: bool) -> Data:
    """Where a model cuts its own scores: for one class a row, between each row's best two."""
    has_rivals = values.ndim == 2 and values.shape[1] > 1
    if has_rivals and np.all(positives.sum(axis=1) == 1):
        best_two = np.sort(values, axis=1)[:, -2:]
        return best_two.mean(axis=1, keepdims=True)
    return 0.0 if logits else 0.5


def require_probabilities(scores: Values) -> None:
    """Refuse scores outside [0, 1], naming the cell."""
    stored: Data = scores.values.data if is_sparse(scores.values) else scores.values
    if not stored.size:
        return
    lowest = stored.min()
    highest = stored.max()
    if are_probabilities(lowest, highest):
        return
    table = scores.layout.table
    if stored.dtype.kind == "u":  # These cannot be logits.
        raise ValueError(
            f"{table.name} holds {stored.dtype} up to {highest}, not probabilities; divide by "
            "what stands for 1, and save the result as floats"
        )
    if isinstance(table, Arrays):
        check_probabilities(scores.values, table.name)
    worst = highest if are_probabilities(lowest, 1) else lowest
    row, column = _cell_of(scores, worst)
    fault = (
        "is not a probability; for log-odds pass --logits; do so for any other scale too, but "
        "run fbeta calibrate --logits before fbeta decide"
    )
    table.refuse(row, column, worst.item(), fault)


def _cell_of(scores: Values, score: Data) -> tuple[int, str]:
    """The row and the column of the file in which this score first occurs."""
    layout = scores.layout
    indices = (scores.values == score).nonzero()
    row = int(indices[0][0])
    if isinstance(scores, Vector):
        return row, " or ".join(layout.columns)
    column = int(indices[1][0])
    if scores.entries:
        rows, columns = scores.entries
        row = int(np.argmax((rows == row) & (columns == column)))
    label = scores.labels[column]
    return row, layout.column or layout.by_label.get(label, label)


def nested_scores(layout: Layout) -> Matrix:
    """Lists of numbers that Polars already holds are taken whole; other cells are parsed."""
    table = layout.table
    (column,) = layout.columns
    cells = table[column]
    if _are_dense_spark_vectors(cells):
        cells = cells.struct.field("values")
    if _are_lists_of_numbers(cells) and not layout.entry_labels:
        return _from_lists(layout, cells)
    rows = parse_scores(table, column, layout.entry_labels)
    if all(isinstance(row, list) for row in rows):
        return _from_lists(layout, pl.Series(rows, dtype=pl.List(pl.Float64)))
    return _from_maps(layout, _as_maps(layout, rows))


def _are_dense_spark_vectors(cells: pl.Series) -> bool:
    if not (isinstance(cells.dtype, pl.Struct) and is_spark_vector(set(cells.struct.fields))):
        return False
    return cells.struct.field("type").cast(pl.String).eq_missing("1").all()


def _are_lists_of_numbers(cells: pl.Series) -> bool:
    if not isinstance(cells.dtype, pl.List | pl.Array):
        return False
    return cells.dtype.inner.is_float() or cells.dtype.inner.is_integer()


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


def _as_maps(layout: Layout, rows: list[Any]) -> list[dict[str, float]]:
    """The rows without their nulls. An empty list is taken for an empty map."""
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
    labels = vocabulary(names)
    lengths = [len(row) for row in maps]
    rows = np.repeat(np.arange(len(maps)), lengths)
    shape = (len(maps), len(labels))
    matrix = compress(scores, rows, positions(names, labels), shape)
    if min(lengths) < len(labels):
        return Matrix(layout, matrix, labels, open_labels=True)
    return Matrix(layout, matrix.toarray(), labels)
