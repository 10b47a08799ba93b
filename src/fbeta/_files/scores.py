"""From a table's layout to its scores."""

from dataclasses import replace

import numpy as np

from fbeta._core.arrays import is_lazy, is_sparse
from fbeta._core.checks import are_probabilities, check_probabilities
from fbeta._core.messages import warn
from fbeta._core.types import Array, Data
from fbeta._files.arrays import name_columns
from fbeta._files.cells import as_text, check_no_totals, meaning, numbers
from fbeta._files.columns import has_fractions
from fbeta._files.feedback import note
from fbeta._files.layout import Layout
from fbeta._files.matching import find_labels
from fbeta._files.matrix import Matrix, given_matrix, score_matrix
from fbeta._files.names import PREDICTION, bare
from fbeta._files.options import Request
from fbeta._files.problem import Problem
from fbeta._files.table import MatrixTable

_SUM_SLACK = 0.011  # Two probabilities, each rounded to two decimals.


def read_values(layout: Layout, request: Request) -> Problem:
    """The scores: a vector, or a matrix whose rows are the table's."""
    table = layout.table
    if isinstance(table, MatrixTable):
        matrix = given_matrix(table)
    elif layout.is_matrix:
        values, labels = score_matrix(layout)
        matrix = Matrix(table, values, labels, open_labels=is_sparse(values))
        if layout.family:
            check_no_totals(table, layout.columns[0], values[:, 0])
    else:
        column = str(layout.column)
        values = numbers(table, column)
        check_no_totals(table, column, values)
        _check_not_confidence(layout, values, chosen=bool(request.score))
        if request.classes:
            raise ValueError(f"--classes names many scores a row, but {table.name} has one")
        return Problem(table.name, values, layout=layout)
    if request.classes and matrix.labels != list(request.classes):
        if matrix.labels != list(map(str, range(len(matrix.labels)))):
            raise ValueError(f"{table.name} names its labels, so leave out --classes")
        matrix = replace(
            matrix, labels=name_columns(table.name, len(matrix.labels), request.classes)
        )
    if (at := positive_column(matrix.values, matrix.labels, request)) is not None:
        note(f"{table.name}: two classes, so the scores are those of {matrix.labels[at]!r}")
        return Problem(table.name, matrix.values[:, at].copy(), layout=layout)
    return Problem(table.name, matrix.values, labels=matrix.labels, layout=layout, matrix=matrix)


def positive_column(values: Data, labels: list[str], request: Request) -> int | None:
    """Which column matters, if these are the probabilities of the two classes of one problem."""
    if request.wants_matrix or is_sparse(values) or values.shape[1:] != (2,):
        return None
    if values.dtype.kind != "f" or not np.allclose(values.sum(axis=1), 1, atol=_SUM_SLACK):
        return None
    positive = request.pos_label
    if positive is not None and (at := int(find_labels([positive], labels)[0])) >= 0:
        return at
    wanted, meanings = positive is None or meaning(positive), list(map(meaning, labels))
    if wanted is None or set(meanings) != {True, False}:
        return None
    return meanings.index(wanted)


def _check_not_confidence(layout: Layout, scores: Array, *, chosen: bool) -> None:
    """Some tools give the probability of whichever class they predict, which no cut can use."""
    table = layout.table
    predicted = [c for c in table.columns if bare(c) in PREDICTION.names - {"selected"}]
    predicted = [c for c in predicted if c != layout.column and not has_fractions(table, c)]
    if not predicted or scores.min() < 0.5 or scores.max() > 1:
        return
    classes = as_text(table, predicted[0]).fill_null("")
    first = (classes == classes[0]).to_numpy()
    if (
        first.all()
        or scores[first].min() > scores[~first].max()
        or scores[first].max() < scores[~first].min()
    ):
        return
    finding = (
        f"{table.name}: {layout.column!r} is never below 0.5, so it looks like the probability of "
        f"the predicted class in {predicted[0]!r}, not of the positive class"
    )
    if not chosen:
        raise ValueError(f"{finding}; export that instead, or insist with --score")
    warn(finding)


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
    label = problem.labels[column[0]] if problem.labels else ""
    name = layout.column or layout.family.get(label, label)
    fault = "is not a probability; for log-odds pass --logits, and see fbeta calibrate for others"
    layout.table.refuse(row, name, worst.item(), fault)
