"""Putting truth, or a second set of predictions, beside the first file's values."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fbeta._core.labels import Labels
from fbeta._core.messages import warn
from fbeta._core.types import Data
from fbeta._files.cells import binary, meaning
from fbeta._files.columns import is_binary
from fbeta._files.entries import stored_entries
from fbeta._files.feedback import counted, note
from fbeta._files.layout import Layout
from fbeta._files.marks import mark_matrix
from fbeta._files.matching import align, check_positional, match_rows
from fbeta._files.matrix import Matrix, pivot, row_ids
from fbeta._files.names import PREDICTION, bare
from fbeta._files.options import Request
from fbeta._files.problem import Problem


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
    if bare(column) == "selected" or (predicted and meaning(pos_label) is None):
        pos_label = None
    return binary(layout.table, column, pos_label)


def join(problem: Problem, other: Layout, request: Request) -> Marks:
    """The marks in `other`, in the shape and order of the problem's values."""
    first = problem.layout
    assert first is not None
    joined = other.table is not first.table
    if joined and not (first.keys and other.keys):
        check_positional(first, other)
    if problem.matrix is not None:
        return _join_matrix(problem, first, other, request)
    if joined and len(first.keys) == 2 and other.keys:
        return _join_pairs(problem, first, other, request)
    if other.is_matrix or (joined and len(other.keys) == 2):
        raise ValueError(
            f"{first.table.name} has one value a row, but {other.table.name} has several: "
            "choose one column with --label, or say what a set is with --average"
        )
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
    _, rows = match_rows(reference, marks, ignore_unscored=request.ignore_unscored)
    scored = (rows >= 0) & (rows < problem.rows)
    aligned = np.zeros(problem.rows, bool)
    aligned[rows[scored]] = values[scored]
    return Marks(problem, aligned, int((rows >= problem.rows).sum()), labels)


def _join_matrix(problem: Problem, first: Layout, other: Layout, request: Request) -> Marks:
    reference = problem.matrix
    assert reference is not None
    joined = other.table is not first.table
    if joined and reference.ids is None and other.keys:
        reference = replace(reference, ids=row_ids(first))
    marks = mark_matrix(other, request.pos_label, reference.labels, joined=joined)
    if reference.entries is not None and marks.values.sum(axis=1).max() <= 1:
        marks = replace(marks, open_rows=marks.ids is not None)  # Pairs, one a group.
    reference, values = align(reference, marks, ignore_unscored=request.ignore_unscored)
    if request.ignore_unscored and reference.entries is not None:
        values = values.multiply(stored_entries(reference.values)).tocsr()
    grown = replace(problem, values=reference.values, labels=reference.labels, matrix=reference)
    return Marks(grown, values)


def _join_pairs(problem: Problem, first: Layout, other: Layout, request: Request) -> Marks:
    """One mark for each line of a long table."""
    long = pivot(first.table, first.keys, problem.values)
    assert long.entries is not None
    marks = _join_matrix(replace(problem, matrix=long), first, other, request).values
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
