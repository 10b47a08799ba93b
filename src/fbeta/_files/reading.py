"""What each command reads: scores alone, scores with truth, or predictions with truth."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from operator import contains

import numpy as np

from fbeta._arrays.conversion import is_sparse
from fbeta._base.messages import warn
from fbeta._files import streaming
from fbeta._files.arrays import Arrays
from fbeta._files.cells import as_text, repeated_key
from fbeta._files.columns import is_binary, is_distinct, named
from fbeta._files.entries import stored_entries
from fbeta._files.formats import open_file
from fbeta._files.layout import (
    Layout,
    joined_layout,
    own_truth_layout,
    prediction_layout,
    score_layout,
)
from fbeta._files.marks import mark_matrix
from fbeta._files.matching import Extra, grown, with_labels
from fbeta._files.matrix import pivot, unique_pairs
from fbeta._files.names import LABEL, LISTS, PREDICTION, SCORE, USUAL, Role, bare
from fbeta._files.options import Request
from fbeta._files.problem import Problem
from fbeta._files.raw import read_arrays
from fbeta._files.scores import read_values, require_probabilities
from fbeta._files.sets import as_classes, with_row_columns, with_sets, without_class
from fbeta._files.table import MatrixTable, Table
from fbeta._files.truth import join, read_binary, report_missed

# Looking for repeated ids costs more than reading a file, so long ones are checked only in a join.
_CHECKED_ROWS = 1_000_000


def read_scores(request: Request) -> Problem:
    """Scores without truth."""
    file = open_file(request.file, request.dialect)
    if isinstance(file, Arrays):
        return _checked(read_arrays(request, SCORE, file), request)
    layout = score_layout(file, request, None, labelled=False).announce(SCORE)
    if streaming.applies(request, layout, None):
        return streaming.read(request, layout, None)
    _preload(request, layout, None)
    problem = _shaped(read_values(layout, None, request), request)
    _check_ids(problem)
    return _checked(as_classes(with_sets(problem, request), request, None), request)


def read_labelled(request: Request) -> Problem:
    """Scores and their truth."""
    return _checked(_read_with_truth(request, SCORE, None), request)


def read_predictions(request: Request, against: str | None) -> Problem:
    """Hard predictions, their truth, and perhaps other predictions to compare with."""
    return _read_with_truth(request, PREDICTION, against)


def _checked(problem: Problem, request: Request) -> Problem:
    if request.probabilities:
        require_probabilities(problem)
    return problem


def _read_with_truth(request: Request, role: Role, against: str | None) -> Problem:
    if [request.file, request.truth, against].count("-") > 1:
        raise ValueError("only one file can come from standard input")
    if request.by_position and not (request.truth or against):
        raise ValueError("--by-position matches the rows of two files, but there is only one")
    file = open_file(request.file, request.dialect)
    truth, other = (_open_second(name, request, file) for name in (request.truth, against))
    if isinstance(file, Arrays) and not isinstance(truth, Table) and not isinstance(other, Table):
        return read_arrays(request, role, file, truth or file, other)
    table = _as_table(file, role, request.score, request)
    partner = _as_table(truth, LABEL, request.label, request) if truth else None
    request = replace(
        request,
        score=() if isinstance(file, Arrays) else request.score,
        label=() if isinstance(truth, Arrays) else request.label,
    )
    if role is SCORE:
        layout = score_layout(table, request, partner, labelled=partner is None)
    else:
        request = _by_lists(table, request)
        layout = prediction_layout(table, request, partner)
    layout.announce(role)
    own = None if partner else own_truth_layout(layout, request).announce(LABEL, keys=False)
    if request.logits and _has_many_marks(own, partner):
        request = replace(request, logits=False)  # Two logits are then of two separate labels.
    if streaming.applies(request, layout, own, joined=bool(partner or other)):
        return streaming.read(request, layout, own, predictions=role is PREDICTION)
    _preload(request, layout, own, scores=role is SCORE)
    problem = read_values(layout, own, request) if role is SCORE else _predictions(layout, request)
    problem = _shaped(problem, request, listed=partner is not None and not request.by_position)
    if partner is None:
        _check_ids(problem)
    truth_layout = own or _second_layout(partner, LABEL, request.label, problem, request)
    problem = _with_truth(problem, truth_layout, request)
    if other is not None:
        second = _as_table(other, PREDICTION, request.score, request)
        layout = _second_layout(second, PREDICTION, request.score, problem, request)
        problem = _with_against(problem, layout, request)
    problem = with_row_columns(with_sets(problem, request), request)
    if role is PREDICTION:
        return without_class(problem, request)
    return as_classes(problem, request, truth_layout)


def _has_many_marks(own: Layout | None, partner: Table | None) -> bool:
    """Whether the truth has room for several labels a row."""
    if own is not None:
        column = str(own.column)
        return own.is_matrix or (bare(column) in LISTS and not is_binary(own.table, column))
    assert partner is not None
    if isinstance(partner, MatrixTable):
        return True
    binary = [column for column in partner.columns if is_binary(partner, column)]
    if any(bare(column) in LABEL.names for column in binary):
        return False
    return len(binary) > 1 or any(bare(column) in LISTS for column in partner.columns)


def _by_lists(table: Table, request: Request) -> Request:
    """In what ``--by COL --lists`` writes, each row is one of the sets."""
    if not request.by or request.wants_matrix or len(table.columns) != 2:
        return request
    by = named(table, request.by, "--by")
    (other,) = set(table.columns) - {by}
    if bare(other) not in LISTS or not is_distinct(table, by):
        return request
    return replace(request, by=None, id=(by,), average="samples")


def _open_second(
    name: str | None, request: Request, first: Table | Arrays
) -> Table | Arrays | None:
    if name is None:
        return None
    rows = first.height if isinstance(first, MatrixTable) else None
    dialect = replace(request.dialect, header_row=None)
    return open_file(name, dialect, rows=rows, marks=True)


def _as_table(file: Table | Arrays, role: Role, given: tuple[str, ...], request: Request) -> Table:
    return file.as_table(role, given, request.classes) if isinstance(file, Arrays) else file


def _second_layout(
    table: Table | None, role: Role, given: tuple[str, ...], problem: Problem, request: Request
) -> Layout:
    first = problem.layout
    assert first is not None
    assert table is not None
    ids = (as_text(first.table, key) for key in first.keys)
    names = [name for name in table.columns if bare(name) not in USUAL]
    if names == table.columns and any(map(contains, ids, names)):
        table = table.without_header()  # What looked like names is a row of ids and labels.
    if request.by_position:
        first = replace(first, keys=())
    layout = joined_layout(table, role, given, first, problem.labels)
    return layout.announce(role, keys=not request.by_position)


def _preload(request: Request, layout: Layout, own: Layout | None, scores: bool = True) -> None:
    """Read all that will be needed in one pass."""
    table = layout.table
    if isinstance(table, MatrixTable):
        return
    texts = list(own.columns) if own else []
    if request.truth or layout.family:  # Beside many columns, ids cost less than another pass.
        texts += layout.keys
    texts += [named(table, name, "--by") for name in (request.by, request.groups) if name]
    flat = scores and not (layout.column and layout.is_matrix)
    # Only here, where nothing is imported: two threads that import SciPy can deadlock.
    with ThreadPoolExecutor(1) as pool:
        pool.submit(request.meanwhile)
        table.load(texts + ([] if flat else layout.columns), layout.columns if flat else ())


def _predictions(layout: Layout, request: Request) -> Problem:
    name = layout.table.name
    long = len(layout.keys) == 2
    if request.classes and (long or not request.wants_matrix):
        raise ValueError("--classes needs --average, and one row of predictions for each id")
    if layout.column and not layout.is_matrix and (long or not request.wants_matrix):
        return Problem(name, read_binary(layout, request.pos_label)[0], layout=layout)
    if long and not layout.family:
        return Problem(name, np.ones(layout.table.height, bool), layout=layout)
    pos_label = request.pos_label
    if layout.family and all(is_binary(layout.table, column) for column in layout.columns):
        pos_label = None  # Predictions of 0 and 1 need not be in the truth's words.
    joined = request.truth is not None and not request.by_position
    matrix = mark_matrix(layout, pos_label, request.classes, classes=request.classes, joined=joined)
    if request.classes:
        matrix = with_labels(matrix, list(request.classes))
    return Problem(name, matrix.values, labels=matrix.labels, layout=layout, matrix=matrix)


def _shaped(problem: Problem, request: Request, *, listed: bool = False) -> Problem:
    """A long table as a sparse matrix, where sets are its groups or its items."""
    layout = problem.layout
    assert layout is not None
    if problem.matrix is not None or len(layout.keys) < 2:
        return problem
    pair, sets = layout.keys, {}
    if listed and request.by and (by := named(layout.table, request.by, "--by")) in pair:
        # A group may be in the truth alone, which only a matrix has room for.
        pair, sets = (by, *(key for key in pair if key != by)), {"average": "samples"}
    elif not request.wants_matrix:
        return problem
    matrix = pivot(layout.table, pair, problem.values)
    return replace(problem, values=matrix.values, labels=matrix.labels, matrix=matrix, sets=sets)


def _check_ids(problem: Problem) -> None:
    """Report repeated ids even where nothing is joined: they often mean repeated rows."""
    layout = problem.layout
    assert layout is not None
    if len(layout.keys) == 2 and problem.matrix is None:
        unique_pairs(layout.table, layout.keys)
    elif len(layout.keys) == 1 and problem.rows <= _CHECKED_ROWS:
        ids = as_text(layout.table, layout.keys[0]).fill_null("").to_frame("0")
        if repeat := repeated_key(layout.table, ids):
            warn(f"{repeat}; each row counts")


def _with_truth(problem: Problem, layout: Layout, request: Request) -> Problem:
    extra = Extra.of_truth(request.ignore_unscored)
    problem, truth, missed, labels = join(problem, layout, request, extra)
    unscored = 0
    if is_sparse(problem.values) and problem.values.dtype != bool:
        unscored = int(truth.sum() - truth.multiply(stored_entries(problem.values)).sum())
    report_missed(layout.table.name, missed + unscored)
    if missed and (request.by or request.sample_weight):
        raise ValueError(
            f"{layout.table.name} has positives without a score, which have no "
            f"{'--by key' if request.by else '--sample-weight'}; --ignore-unscored leaves them out"
        )
    missed_in_all = missed + request.missed_positives
    weighting = {"missed_positives": missed_in_all} if missed_in_all else {}
    return replace(problem, truth=truth, weighting=weighting, binary_labels=labels)


def _with_against(problem: Problem, layout: Layout, request: Request) -> Problem:
    problem, against, unmatched, _ = join(problem, layout, request, Extra.PREDICTIONS)
    if unmatched:
        assert problem.layout is not None
        remedy = "give those a row there"
        if len(problem.layout.keys) == 2:
            remedy = "compare them as one set with --average micro"
        raise ValueError(
            f"{layout.table.name} selects {unmatched:,} items that {problem.name} lacks; {remedy}"
        )
    truth = grown(problem.truth, problem.values.shape)
    return replace(problem, truth=truth, against=against)
