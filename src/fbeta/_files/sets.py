"""From flags and columns to the keywords that say what a set is, and what a row weighs."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from fbeta._arrays.conversion import is_sparse
from fbeta._base.messages import listing
from fbeta._base.types import Array, Ints
from fbeta._files.cells import as_value, keys, meaning, numbers
from fbeta._files.columns import is_nested, named
from fbeta._files.entries import positions
from fbeta._files.feedback import note
from fbeta._files.layout import Layout
from fbeta._files.matching import find_labels
from fbeta._files.names import LISTS, bare
from fbeta._files.options import Request
from fbeta._files.problem import Problem
from fbeta._files.table import Table


def flagged_sets(request: Request) -> dict[str, Any]:
    """The keywords that flags give directly."""
    sets: dict[str, Any] = {} if request.average == "binary" else {"average": request.average}
    return sets | ({"axis": request.axis} if request.axis else {})


def with_sets(problem: Problem, request: Request) -> Problem:
    """The problem with `average`, `axis` and `by`."""
    assert problem.layout is not None
    if request.by and flagged_sets(request):
        raise ValueError("--average, --axis and --by each say what a set is: pass only one")
    if problem.sets or not request.by:
        return replace(problem, sets=problem.sets | flagged_sets(request))
    if problem.matrix is not None:
        raise ValueError(
            f"--by groups rows that have one score each, but {problem.name} has "
            f"{listing(problem.matrix.labels)}: pass --average in place of --by"
            f"{_or_one_column(problem)}"
        )
    table = problem.layout.table
    names, codes = _numbered(table, named(table, request.by, "--by"))
    return replace(problem, sets={"by": codes}, set_keys=names)


def require_sets(problem: Problem) -> None:
    """Refuse a matrix, unless the user has said what a set is."""
    if problem.values.ndim > 1 and not problem.sets:
        has = f"the shape {problem.values.shape}"
        other = "; or pass --axis"
        if problem.labels:
            has = f"the labels {listing(problem.labels)}"
            other = _or_one_column(problem)
            if problem.values.dtype != bool and _are_yes_and_no(problem.labels):
                other += "; for the logits of two classes, pass --logits"
        raise ValueError(
            f"{problem.name} has {has}, so say what a set is: --average macro (each label), "
            f"samples (each row) or micro (the whole){other}"
        )


def _are_yes_and_no(labels: list[str]) -> bool:
    return len(labels) == 2 and set(map(meaning, labels)) == {True, False}


def _or_one_column(problem: Problem) -> str:
    """The other remedy for a matrix, where its labels are columns."""
    if problem.layout is None or not problem.layout.family:
        return ""
    return f"; or choose one of {listing(problem.layout.columns)} with --score"


def with_row_columns(problem: Problem, request: Request) -> Problem:
    """The problem with its `sample_weight` and `groups`."""
    assert problem.layout is not None
    table = problem.layout.table
    if request.sample_weight:
        column = named(table, request.sample_weight, "--sample-weight")
        weights = _per_row(problem, column, read_weights(table, column), 1.0)
        problem = replace(problem, weighting=problem.weighting | {"sample_weight": weights})
    if request.groups:
        column = named(table, request.groups, "--groups")
        problem = replace(
            problem, groups=_per_row(problem, column, _numbered(table, column)[1], -1)
        )
    return problem


def read_weights(table: Table, column: str) -> Array:
    """A column of numbers, none negative."""
    weights = numbers(table, column)
    for row in np.flatnonzero(weights < 0)[:1].tolist():
        table.refuse(row, column, weights[row].item(), "is negative, which a weight cannot be")
    return weights


def _numbered(table: Table, column: str) -> tuple[pl.Series, Ints]:
    texts = keys(table, [column]).to_series()
    distinct = texts.unique(maintain_order=True)
    return distinct, positions(texts, distinct)


def _per_row(problem: Problem, column: str, values: Array, default: float) -> Array:
    """One value for each row of the problem; a long table's lines must agree within a group."""
    if problem.matrix is None or problem.matrix.entries is None:
        return values
    rows = problem.matrix.entries[0]
    result = np.full(problem.rows, default, values.dtype)
    result[rows[::-1]] = values[::-1]
    table = problem.matrix.table
    for line in np.flatnonzero(result[rows] != values)[:1].tolist():
        table.refuse(line, column, table[column][line], "differs from the first of its group")
    return result


def are_classes(truth: Layout | None, request: Request) -> bool:
    """Whether the flags, or truth that could be one class a row, ask for exclusive classes."""
    if request.class_axis is not None:
        return True
    if truth is None or truth.column is None or request.average != "macro":
        return False
    return bare(truth.column) not in LISTS and not is_nested(truth.table, truth.column)


def as_classes(problem: Problem, request: Request, truth: Layout | None) -> Problem:
    """The problem as exclusive classes, if it is that."""
    labels, marks = problem.labels, problem.truth
    dense = labels is not None and not is_sparse(problem.values)
    counts = marks.sum(axis=1) if dense and marks is not None else np.ones(1)
    if request.class_axis is not None:
        if not dense or request.class_axis not in (1, -1):
            raise ValueError("in a table, --class-axis is 1, and needs a score for every class")
        for row in np.flatnonzero(counts != 1)[:1].tolist():
            assert problem.matrix is not None
            raise ValueError(f"{problem.matrix.place(row)}: has {counts[row]} true classes, not 1")
    elif not (dense and are_classes(truth, request) and (counts == 1).all()):
        if request.ignore_class is not None:
            remedy = "they need a score for every class, and one true class a row"
            if dense and (counts == 1).all():
                remedy = "pass --class-axis 1 and --average macro"
            raise ValueError(f"--ignore-class is for exclusive classes: {remedy}")
        return problem
    else:
        note(f"{problem.name}: each row has one true label, so the classes are exclusive")
    assert labels is not None
    names = list(map(as_value, labels))
    names = names if all(isinstance(name, int) for name in names) else labels
    sets = problem.sets | {"class_axis": 1, "classes": names}
    if request.ignore_class is not None:
        sets["ignore_class"] = names[_ignored(labels, request.ignore_class)]
    classes = None if marks is None else np.array(names)[marks.argmax(axis=1)]
    return replace(problem, truth=classes, sets=sets)


def without_class(problem: Problem, request: Request) -> Problem:
    """Hard predictions without the label of --ignore-class."""
    if request.ignore_class is None:
        return problem
    labels = problem.labels or []
    kept = np.delete(np.arange(len(labels)), _ignored(labels, request.ignore_class))
    against = None if problem.against is None else problem.against[:, kept]
    return replace(
        problem,
        values=problem.values[:, kept],
        truth=problem.truth[:, kept],
        against=against,
        labels=[labels[at] for at in kept],
    )


def _ignored(labels: list[str], name: str) -> int:
    if (at := int(find_labels([name], labels)[0])) < 0:
        raise ValueError(f"--ignore-class is {name!r}, but the classes are [{listing(labels)}]")
    return at
