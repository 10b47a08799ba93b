"""Putting truth, or a second set of predictions, beside the first file's values."""

from dataclasses import replace
from typing import NamedTuple, NoReturn

import numpy as np

from fbeta._base.messages import warn
from fbeta._base.types import Data
from fbeta._files.cells import binary, meaning
from fbeta._files.columns import is_binary
from fbeta._files.entries import compress, stored_entries
from fbeta._files.feedback import counted, note
from fbeta._files.layout import Layout
from fbeta._files.marks import mark_matrix
from fbeta._files.matching import Extra, align, check_guessed_id, check_positional, match_rows
from fbeta._files.matrix import Matrix, pivot, row_ids
from fbeta._files.names import PREDICTION, bare
from fbeta._files.options import Request
from fbeta._files.problem import Problem
from fbeta._input.labels import Labels


class Marks(NamedTuple):
    """Marks for each value of a `problem`, which may have grown; `missed` more have no value."""

    problem: Problem
    values: Data
    missed: int = 0
    labels: Labels | None = None


def read_binary(layout: Layout, pos_label: str | None) -> tuple[Data, Labels]:
    """One mark a row. Predictions of 0 and 1 need not be in the truth's words."""
    column = str(layout.column)
    predicted = bare(column) in PREDICTION.names and is_binary(layout.table, column)
    if predicted and (bare(column) == "selected" or meaning(pos_label) is None):
        pos_label = None
    return binary(layout.table, column, pos_label)


def join(problem: Problem, other: Layout, request: Request, extra: Extra) -> Marks:
    """The marks in `other`, in the shape and order of the problem's values."""
    first = problem.layout
    assert first is not None
    joined = other.table is not first.table
    if joined and request.by_position:
        return _join_by_position(problem, first, other, request, extra)
    if joined and not (first.keys and other.keys):
        check_positional(first, other)
    if joined and not request.id:
        check_guessed_id(first, other)
    if problem.matrix is not None:
        return _join_matrix(problem, first, other, request, extra)
    if joined and len(first.keys) == 2 and other.keys:
        return _join_pairs(problem, first, other, request, extra)
    if other.is_matrix or (joined and len(other.keys) == 2):
        _refuse_several(problem, other)
    if other.column is None:
        values, labels = np.ones(other.table.height, bool), Labels(0, 1)
    else:
        values, labels = read_binary(other, request.pos_label)
    if not joined:
        return Marks(problem, values, labels=labels)
    listed = other.column is None
    if listed and not first.keys:
        raise ValueError(f"{other.table.name} lists ids, but {first.table.name} has none")
    reference = Matrix(first.table, problem.values, [], row_ids(first), open_rows=listed)
    marks = Matrix(other.table, values, [], row_ids(other), open_rows=listed)
    _, rows = match_rows(reference, marks, extra)
    scored = (rows >= 0) & (rows < problem.rows)
    aligned = np.zeros(problem.rows, bool)
    aligned[rows[scored]] = values[scored]
    return Marks(problem, aligned, int((rows >= problem.rows).sum()), labels)


def _refuse_several(problem: Problem, other: Layout) -> NoReturn:
    if other.family:
        remedy = "choose one column with --label"
    elif problem.values.dtype == bool and len(other.keys) < 2:
        remedy = "say what a set is with --average"
    else:
        remedy = f"if {problem.name} is a long table, name its group and item with --id, twice"
    raise ValueError(
        f"{problem.name} has one value a row, but {other.table.name} has several: {remedy}"
    )


def _join_by_position(
    problem: Problem, first: Layout, other: Layout, request: Request, extra: Extra
) -> Marks:
    """Each line of one file with the same line of the other, whatever their ids."""
    ours, theirs = first.table, other.table
    if not (other.columns or other.is_matrix):
        raise ValueError(f"{theirs.name} lists positives by id, so leave out --by-position")
    if ours.height != theirs.height:
        raise ValueError(
            f"--by-position needs files of the same length, but {ours.name} has "
            f"{counted(ours.height, 'row')} and {theirs.name} has {theirs.height:,}"
        )
    matrix = problem.matrix
    if matrix is not None and matrix.entries is None:
        unkeyed = replace(problem, matrix=replace(matrix, ids=None))
        return _join_matrix(unkeyed, first, replace(other, keys=()), request, extra)
    if other.is_matrix:
        _refuse_several(problem, other)
    note(f"{theirs.name}: rows matched with {ours.name} by position")
    values, labels = read_binary(other, request.pos_label)
    if matrix is None or matrix.entries is None:
        return Marks(problem, values, labels=labels)
    rows, columns = matrix.entries
    marks = compress(values[values], rows[values], columns[values], problem.values.shape)
    return Marks(problem, marks)


def _join_matrix(
    problem: Problem, first: Layout, other: Layout, request: Request, extra: Extra
) -> Marks:
    reference = problem.matrix
    assert reference is not None
    joined = other.table is not first.table
    if joined and reference.ids is None and other.keys:
        reference = replace(reference, ids=row_ids(first))
    marks = mark_matrix(
        other, request.pos_label, reference.labels, classes=request.classes, joined=joined
    )
    if reference.entries is not None and marks.values.sum(axis=1).max() <= 1:
        marks = replace(marks, open_rows=marks.ids is not None)  # Pairs, one a group.
    reference, values = align(reference, marks, extra)
    if extra is Extra.IGNORED_TRUTH and reference.entries is not None:
        values = values.multiply(stored_entries(reference.values)).tocsr()
    grown = replace(problem, values=reference.values, labels=reference.labels, matrix=reference)
    return Marks(grown, values)


def _join_pairs(
    problem: Problem, first: Layout, other: Layout, request: Request, extra: Extra
) -> Marks:
    """One mark for each line of a long table."""
    long = pivot(first.table, first.keys, problem.values)
    assert long.entries is not None
    marks = _join_matrix(replace(problem, matrix=long), first, other, request, extra).values
    values = np.asarray(marks[long.entries]).reshape(-1)
    if other.column and len(other.keys) == 2 and other.table.height < problem.rows:
        unlabelled = counted(problem.rows - other.table.height, "pair")
        warn(f"{other.table.name} has no label for at least {unlabelled}, taken as negative")
    if marks.sum() and not values.any():
        raise ValueError(
            f"no pair of {other.table.name} is in {first.table.name}: do their ids agree?"
        )
    return Marks(problem, values, int(marks.sum() - values.sum()))


def report_missed(name: str, missed: int) -> None:
    """Say how many positives have no score."""
    if missed:
        note(f"{name}: {counted(missed, 'positive')} never scored, counted as missed")
