"""From a table's layout to its scores."""

from dataclasses import replace

import numpy as np

from fbeta._arrays.conversion import is_lazy, is_sparse
from fbeta._base.types import Array, Data
from fbeta._files.arrays import name_columns
from fbeta._files.cells import check_no_totals, meaning, numbers
from fbeta._files.confidence import class_column, could_be_confidence, find_spans, judge
from fbeta._files.feedback import note
from fbeta._files.layout import Layout
from fbeta._files.matching import find_labels
from fbeta._files.matrix import Matrix, given_matrix, score_matrix
from fbeta._files.options import Request
from fbeta._files.problem import Problem
from fbeta._files.table import MatrixTable
from fbeta._input.checks import are_probabilities, check_probabilities

_SUM_SLACK = 0.011  # Two probabilities, each rounded to two decimals.


def read_values(layout: Layout, truth: Layout | None, request: Request) -> Problem:
    """The scores: a vector, or a matrix whose rows are the table's. `truth` is in the same one."""
    problem = stored_values(layout, request)
    if layout.is_matrix:
        return problem
    scores = problem.values
    column = class_column(layout, truth, request)
    if column and (request.classes or could_be_confidence(layout, column, scores)):
        spans = find_spans(layout, column, scores)
        if confidence := judge(layout, truth, column, spans, request):
            return replace(problem, values=confidence.of_positive(layout, scores))
    check_no_classes(layout, request)
    return problem


def check_no_classes(layout: Layout, request: Request) -> None:
    """Refuse --classes for a table with one score a row."""
    if request.classes:
        raise ValueError(f"--classes names many scores a row, but {layout.table.name} has one")


def stored_values(layout: Layout, request: Request) -> Problem:
    """The scores as the table has them, but with two classes as one binary problem."""
    table = layout.table
    if isinstance(table, MatrixTable):
        matrix = given_matrix(table)
    elif layout.is_matrix:
        values, labels = score_matrix(layout)
        matrix = Matrix(table, values, labels, open_labels=is_sparse(values))
        matrix = replace(matrix, from_columns=bool(layout.family))
        if layout.family:
            check_no_totals(table, layout.columns[0], values[:, 0])
    else:
        column = str(layout.column)
        values = numbers(table, column)
        check_no_totals(table, column, values)
        return Problem(table.name, values, layout=layout)
    if request.classes and matrix.labels != list(request.classes):
        if not matrix.is_numbered:
            raise ValueError(f"{table.name} names its labels, so leave out --classes")
        matrix = replace(
            matrix, labels=name_columns(table.name, len(matrix.labels), request.classes)
        )
    if (scores := binary_scores(table.name, matrix.values, matrix.labels, request)) is not None:
        return Problem(table.name, scores, layout=layout)
    return Problem(table.name, matrix.values, labels=matrix.labels, layout=layout, matrix=matrix)


def binary_scores(name: str, values: Data, labels: list[str], request: Request) -> Array | None:
    """One score a row, if these are the probabilities or the logits of a problem's two classes."""
    if request.wants_matrix or is_sparse(values) or values.shape[1:] != (2,):
        return None
    at = _positive_column(labels, request)
    if at is None:
        return None
    if _are_complements(values, logits=request.logits):
        note(f"{name}: two classes, so the scores are those of {labels[at]!r}")
        return np.array(values[:, at])
    if not request.logits:
        return None
    # A softmax of two logits is the sigmoid of their difference.
    note(f"{name}: two classes, so the scores are {labels[at]!r} minus {labels[1 - at]!r}")
    return np.asarray(np.subtract(values[:, at], values[:, 1 - at], dtype=np.float64))


def _are_complements(values: Array, *, logits: bool) -> bool:
    if values.dtype.kind != "f" or (logits and values.min() < 0):
        return False
    return np.allclose(values.sum(axis=1), 1, atol=_SUM_SLACK)


def _positive_column(labels: list[str], request: Request) -> int | None:
    positive = request.pos_label
    if positive is not None and (at := int(find_labels([positive], labels)[0])) >= 0:
        return at
    wanted, meanings = positive is None or meaning(positive), list(map(meaning, labels))
    if wanted is None or set(meanings) != {True, False}:
        return None
    return meanings.index(wanted)


def require_probabilities(problem: Problem) -> None:
    """Refuse scores outside [0, 1], naming the cell."""
    values, layout = problem.values, problem.layout
    stored = values.data if is_sparse(values) else values
    if is_lazy(values) or not stored.size or are_probabilities(stored.min(), stored.max()):
        return
    if layout is None:
        check_probabilities(values, problem.name)
        return
    worst = stored.max() if are_probabilities(stored.min(), 1) else stored.min()
    row, *column = (int(index[0]) for index in (values == worst).nonzero())
    if problem.matrix and problem.matrix.entries:
        rows, columns = problem.matrix.entries
        row = int(((rows == row) & (columns == column[0])).argmax())
    label = problem.labels[column[0]] if problem.labels else " or ".join(layout.columns)
    name = layout.column or layout.family.get(label, label)
    fault = (
        "is not a probability; for log-odds pass --logits, and for other scores make a "
        "calibration with fbeta calibrate --logits"
    )
    layout.table.refuse(row, name, worst.item(), fault)
