"""From a table's layout to its scores."""

from dataclasses import replace

import numpy as np
import polars as pl

from fbeta._arrays.conversion import is_sparse
from fbeta._base.types import Array, Data
from fbeta._files.assemble.dataset import Matrix, Values, Vector
from fbeta._files.feedback import counted, flag, note, question
from fbeta._files.formats.arrays import Arrays
from fbeta._files.formats.cells import as_text, number_columns
from fbeta._files.formats.records import is_spark_vector, parse_scores
from fbeta._files.formats.table import ArrayTable
from fbeta._files.label_names import find_labels, find_positive, name_columns
from fbeta._files.layout.columns import Layout
from fbeta._files.layout.scores import HIGHEST
from fbeta._files.matrices import compress, positions, split_lists, vocabulary
from fbeta._files.options import ReadOptions
from fbeta._input.checks import are_probabilities, check_finite, check_probabilities

_SUM_SLACK = 0.011  # Two probabilities, each rounded to two decimals.
# Truth errs on at least 4 in 10 of the scores this near the cut, so hardly on none of so many.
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
        values = number_columns(table, layout.columns)[:, 0]
        return Vector(layout, _of_positive_class(layout, values))
    if isinstance(table, ArrayTable):
        matrix = Matrix(layout, table.values, table.labels, open_labels=table.open_labels)
    elif layout.is_wide:
        matrix = Matrix(layout, number_columns(table, layout.columns), list(layout.by_label))
    else:
        matrix = _nested_scores(layout)
    is_full = matrix.open_labels and matrix.values.nnz == np.prod(matrix.values.shape)
    if is_full and options.class_axis is not None:
        matrix = replace(matrix, values=matrix.values.toarray(), open_labels=False)
    classes, tuned, count = options.classes, options.tuned_on, len(matrix.labels)
    if tuned and not (classes or tuned.predicted_class or tuned.score[1:]) and matrix.is_numbered:
        classes = tuned.classes if len(tuned.classes) == count else ()
    if not classes or matrix.labels == list(classes):
        return matrix
    if not matrix.is_numbered:
        raise ValueError(f"{table.name} names its labels, so leave out --classes")
    return replace(matrix, labels=name_columns(table.name, count, classes))


def _of_positive_class(layout: Layout, scores: Array) -> Array:
    """The scores, converted if each is the probability of its row's predicted class."""
    table = layout.table
    if (column := layout.predicted_class) is None:
        return scores
    if scores.min() >= 50:
        scores = scores / 100  # The likelier of two classes has at least 50 per cent.
    fault = "is not from 0.5 to 1, as the likelier class's probability is; leave out --classes"
    table.refuse_first(layout.columns[0], (scores < 0.5) | (scores > HIGHEST), fault)
    predicted = as_text(table, column)
    names = predicted.unique().to_list()
    classes = find_labels(names, layout.classes)[positions(predicted, names)]
    table.refuse_first(column, classes < 0, f"is neither of {layout.classes}")
    return np.where(classes == 1, scores, 1 - scores).clip(0, 1)


def positive_column(scores: Values, options: ReadOptions) -> int | None:
    """Which of two columns is that of the positive class, if they may be those of two classes."""
    was_matrix = options.tuned_on is not None and options.tuned_on.is_matrix
    is_open = isinstance(scores, Matrix) and scores.open_labels
    if options.wants_matrix or was_matrix or is_open or scores.values.shape[1:] != (2,):
        return None
    return find_positive(scores.labels or ["0", "1"], options.pos_label)


def as_two_classes(scores: Values, positive: int, options: ReadOptions) -> Values:
    """One score a row, if the two columns are the probabilities or the logits of two classes."""
    values = scores.values
    labels = scores.labels or ["0", "1"]
    name = scores.layout.table.name
    found = f"{name}: two classes, so the scores are"
    may_be_probabilities = values.dtype.kind == "f" and not (options.logits and values.min() < 0)
    if may_be_probabilities and np.allclose(values.sum(axis=1), 1, atol=_SUM_SLACK):
        note(f"{found} those of {labels[positive]!r}")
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
    note(f"{found} {labels[positive]!r} minus {labels[1 - positive]!r}")
    difference = np.subtract(values[:, positive], values[:, 1 - positive], dtype=np.float64)
    return Vector(scores.layout, difference)


def check_is_no_prediction(scores: Values, truth: Layout, positives: Data, *, logits: bool) -> None:
    """Refuse truth that is exactly the scores' default decision, even where they are unsure."""
    if isinstance(scores, Matrix) and scores.open_labels:
        return
    for rows in (slice(1000), slice(None)):  # The first rows clear nearly every file.
        values = scores.values[rows]
        cut = 0.0 if logits else 0.5
        if values.ndim == 2 and values.shape[1] > 1 and (positives[rows].sum(axis=1) == 1).all():
            cut = np.sort(values, axis=1)[:, -2:].mean(axis=1, keepdims=True)
        if (((values > cut) != positives[rows]) & (values != cut)).any():
            return
    reach = _NEAR_THE_CUT * (4 if logits else 1)  # The sigmoid's slope is a quarter.
    if len(np.unique(values[np.abs(values - cut) < reach])) >= _ENOUGH_NEAR:
        raise question(
            f"{truth.table.name}: {truth.columns[0]!r} is exactly what the scores predict, so it "
            "may be a model's prediction and not the truth",
            "--truth FILE",
            flag("--label", *truth.columns, means="if it is the truth"),
        )


def require_probabilities(scores: Values) -> None:
    """Refuse scores outside [0, 1], naming the cell."""
    stored: Data = scores.values.data if is_sparse(scores.values) else scores.values
    if not stored.size or are_probabilities(lowest := stored.min(), highest := stored.max()):
        return
    layout = scores.layout
    if stored.dtype.kind == "u":  # These cannot be logits.
        fault = f"{layout.table.name} holds {stored.dtype} up to {highest}, not probabilities"
        raise ValueError(f"{fault}; divide by what stands for 1, and save the result as floats")
    if isinstance(layout.table, Arrays):
        check_probabilities(scores.values, layout.table.name)
    worst = highest if are_probabilities(lowest, 1) else lowest
    row, *column = (int(index[0]) for index in (scores.values == worst).nonzero())
    label = " or ".join(layout.columns)
    if isinstance(scores, Matrix):
        label = scores.labels[column[0]]
        if scores.entries:
            rows, columns = scores.entries
            row = int(((rows == row) & (columns == column[0])).argmax())
    fault = "is not a probability; for log-odds pass --logits; do so for any other scale too, but "
    fault += "run fbeta calibrate --logits before fbeta decide"
    where = layout.column or layout.by_label.get(label, label)
    layout.table.refuse(row, where, worst.item(), fault)


def _nested_scores(layout: Layout) -> Matrix:
    """The scores of a table whose one column has many in each cell."""
    table = layout.table
    (column,) = layout.columns
    cells = table[column]
    is_spark = isinstance(cells.dtype, pl.Struct) and is_spark_vector(set(cells.struct.fields))
    if is_spark and cells.struct.field("type").cast(pl.String).eq_missing("1").all():
        cells = cells.struct.field("values")  # All the vectors are dense.
    inner = cells.dtype.inner if isinstance(cells.dtype, pl.List | pl.Array) else pl.Null
    if (inner.is_float() or inner.is_integer()) and not layout.entry_labels:
        return _from_lists(layout, cells)
    rows = parse_scores(table, column, layout.entry_labels)
    if all(isinstance(row, list) for row in rows):
        return _from_lists(layout, pl.Series(rows, dtype=pl.List(pl.Float64)))
    for at, row in enumerate(rows):
        if isinstance(row, list) and row:
            table.refuse(at, column, row, "is a list, but other rows map labels to scores")
    given = (row if isinstance(row, dict) else {} for row in rows)
    maps = [{label: score for label, score in row.items() if score is not None} for row in given]
    if nulls := sum(map(len, rows)) - sum(map(len, maps)):
        note(f"{table.name}: {counted(nulls, 'null')} in {column!r} taken as not scored")
    names = pl.Series([label for row in maps for label in row], dtype=pl.String)
    labels = vocabulary(names)
    owners = np.repeat(np.arange(len(maps)), list(map(len, maps)))
    values = np.fromiter((score for row in maps for score in row.values()), float, len(names))
    matrix = compress(values, owners, positions(names, labels), (len(maps), len(labels)))
    is_open = len(names) < len(maps) * len(labels)
    return Matrix(layout, matrix if is_open else matrix.toarray(), labels, open_labels=is_open)


def _from_lists(layout: Layout, lists: pl.Series) -> Matrix:
    table = layout.table
    (column,) = layout.columns
    lists = lists.arr.to_list() if isinstance(lists.dtype, pl.Array) else lists
    lengths = lists.list.len().fill_null(0)
    for row in ((lengths != lengths[0]) | (lengths == 0)).arg_true()[:1]:
        fault = f"has {lengths[row]} scores, but the first row has {lengths[0]}"
        table.refuse(row, column, lists[row : row + 1].to_list()[0], fault)
    values = split_lists(lists)[1].to_numpy().reshape(len(lists), -1)
    for row in np.flatnonzero(~np.isfinite(values).all(axis=1))[:1].tolist():
        table.refuse(row, column, values[row].tolist(), "has a score that is not a finite number")
    return Matrix(layout, values, name_columns(table.name, values.shape[1]))
