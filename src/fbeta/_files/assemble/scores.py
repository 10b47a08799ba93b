"""From a table's layout to its scores."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fbeta._base.types import Array, Data
from fbeta._files.assemble.confidence import Span, find_confidence, find_spans
from fbeta._files.assemble.label_names import find_labels
from fbeta._files.assemble.matrix import Matrix, Values, Vector, given_matrix
from fbeta._files.assemble.nested import nested_scores
from fbeta._files.feedback import note
from fbeta._files.formats.cells import check_no_totals, number_columns, numbers
from fbeta._files.formats.table import MatrixTable
from fbeta._files.layout.layout import Layout
from fbeta._files.matrices import stored_values
from fbeta._files.names import meaning
from fbeta._files.numerals import name_columns
from fbeta._files.options import ReadOptions
from fbeta._input.checks import are_probabilities

_SUM_SLACK = 0.011  # Two probabilities, each rounded to two decimals.


def table_scores(layout: Layout, truth: Layout | None, options: ReadOptions) -> Values:
    """The scores of the positive class, or of each label. `truth` is in the same table."""
    scores = stored_scores(layout, options)
    if layout.is_matrix:
        return scores

    def spans_beside(column: str) -> dict[str, Span]:
        return find_spans(layout, column, scores.values)

    confidence = find_confidence(scores, layout, truth, options, spans_beside)
    if confidence is None:
        return scores
    return Vector(layout, confidence.of_positive(layout, scores.values))


def stored_scores(layout: Layout, options: ReadOptions) -> Values:
    """The scores as the table has them, but with the two columns of two classes as one."""
    table = layout.table
    if not layout.is_matrix:
        (column,) = layout.columns
        values = numbers(table, column)
        check_no_totals(table, column, values)
        return Vector(layout, values)
    matrix = _with_class_names(_score_matrix(layout), options.classes)
    if matrix.open_labels:
        return matrix
    scores = binary_scores(table.name, matrix.values, matrix.labels, options)
    if scores is None:
        return matrix
    return Vector(layout, scores)


def _score_matrix(layout: Layout) -> Matrix:
    table = layout.table
    if isinstance(table, MatrixTable):
        return given_matrix(table)
    if not layout.family:
        return nested_scores(layout)
    values = number_columns(table, layout.columns)
    check_no_totals(table, layout.columns[0], values[:, 0])
    return Matrix(layout, values, list(layout.family))


def _with_class_names(matrix: Matrix, classes: Sequence[str]) -> Matrix:
    if not classes or matrix.labels == list(classes):
        return matrix
    name = matrix.table.name
    if not matrix.is_numbered:
        raise ValueError(f"{name} names its labels, so leave out --classes")
    return replace(matrix, labels=name_columns(name, len(matrix.labels), classes))


def binary_scores(
    name: str, values: Array, labels: Sequence[str], options: ReadOptions
) -> Array | None:
    """One score a row, if these are the probabilities or the logits of two classes."""
    if options.wants_matrix or values.shape[1:] != (2,):
        return None
    at = _positive_column(labels, options)
    if at is None:
        return None
    if _are_complements(values, logits=options.logits):
        note(f"{name}: two classes, so the scores are those of {labels[at]!r}")
        return np.array(values[:, at])
    if not options.logits:
        return None
    # A softmax of two logits is the sigmoid of their difference.
    note(f"{name}: two classes, so the scores are {labels[at]!r} minus {labels[1 - at]!r}")
    return np.asarray(np.subtract(values[:, at], values[:, 1 - at], dtype=np.float64))


def _are_complements(values: Array, *, logits: bool) -> bool:
    if values.dtype.kind != "f" or (logits and values.min() < 0):
        return False
    return np.allclose(values.sum(axis=1), 1, atol=_SUM_SLACK)


def _positive_column(labels: Sequence[str], options: ReadOptions) -> int | None:
    positive = options.pos_label
    if positive is not None and (at := int(find_labels([positive], labels)[0])) >= 0:
        return at
    wanted = positive is None or meaning(positive)
    meanings = list(map(meaning, labels))
    if wanted is None or set(meanings) != {True, False}:
        return None
    return meanings.index(wanted)


def worst_probability(values: Data) -> Any:
    """The lowest score if it is below 0, or the highest if it is above 1; or else None."""
    stored = stored_values(values)
    if not stored.size:
        return None
    lowest = stored.min()
    highest = stored.max()
    if are_probabilities(lowest, highest):
        return None
    return highest if are_probabilities(lowest, 1) else lowest


def require_probabilities(scores: Values) -> None:
    """Refuse scores outside [0, 1], naming the cell."""
    worst = worst_probability(scores.values)
    if worst is None:
        return
    layout = scores.layout
    row, *column = (int(index[0]) for index in (scores.values == worst).nonzero())
    label = " or ".join(layout.columns)
    if isinstance(scores, Matrix):
        label = scores.labels[column[0]]
        if scores.entries:
            rows, columns = scores.entries
            row = int(((rows == row) & (columns == column[0])).argmax())
    fault = (
        "is not a probability; for log-odds pass --logits; do so for any other scale too, but "
        "run fbeta calibrate --logits before fbeta decide"
    )
    layout.table.refuse(row, layout.column or layout.family.get(label, label), worst.item(), fault)
