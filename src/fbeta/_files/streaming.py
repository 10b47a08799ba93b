"""Parquet files larger than memory, as Dask arrays with one block for each piece."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn

import numpy as np

from fbeta._arrays.conversion import is_lazy, is_sparse
from fbeta._backends.dask_blocks import compute, map_blocks
from fbeta._base.extras import require
from fbeta._base.types import Array, Data
from fbeta._files.cells import as_text, sort_labels
from fbeta._files.columns import named
from fbeta._files.confidence import (
    Confidence,
    Span,
    class_column,
    could_be_confidence,
    find_spans,
    judge,
    merge_spans,
)
from fbeta._files.feedback import counted, note
from fbeta._files.layout import Layout
from fbeta._files.marks import mark_matrix
from fbeta._files.matching import Extra, align
from fbeta._files.matrix import Matrix
from fbeta._files.options import Request
from fbeta._files.parquet import ParquetTable, Piece
from fbeta._files.problem import Problem
from fbeta._files.scores import check_no_classes, require_probabilities, stored_values
from fbeta._files.sets import are_classes, flagged_sets, read_weights
from fbeta._files.table import FrameTable
from fbeta._files.truth import read_binary
from fbeta._input.labels import Labels

IN_MEMORY_VALUES = 50_000_000
SAMPLED_VALUES = 5_000_000


def applies(request: Request, layout: Layout, truth: Layout | None, joined: bool = False) -> bool:
    """Whether to stream. What needs a join or a shuffle of the rows is done in memory."""
    table = layout.table
    if not isinstance(table, ParquetTable):
        if request.scheduler:
            raise ValueError(f"--scheduler needs Parquet files, which {table.name} is not")
        return False
    width = len(layout.columns)
    ragged = False
    if layout.column and layout.is_matrix:
        cells = table.head[layout.column]
        inner = getattr(cells.dtype, "inner", None)
        ragged = inner is None or not inner.is_numeric() or layout.entry_labels is not None
        width = 1 if ragged or cells[0] is None else len(cells[0])
    if not request.scheduler and table.height * width <= IN_MEMORY_VALUES:
        return False
    obstacles = {
        "a second file": joined,
        "--by or --groups": request.by or request.groups,
        "exclusive classes": are_classes(truth, request) or request.ignore_class,
        "a long table, label lists or maps": ragged
        or (request.wants_matrix and not layout.is_matrix),
    }
    obstacle = next((what for what, present in obstacles.items() if present), None)
    if obstacle and request.scheduler:
        raise ValueError(f"--scheduler cannot be used with {obstacle}, which must fit in memory")
    return obstacle is None


def read(
    request: Request, layout: Layout, truth: Layout | None, predictions: bool = False
) -> Problem:
    """The problem, with nothing read but its first rows and its distinct labels."""
    table = layout.table
    assert isinstance(table, ParquetTable)
    require("dask.array", "dask")
    note(f"{table.name}: streamed in {counted(len(table.pieces), 'piece')}")
    labels = _read_values(_on_head(layout), request, predictions).labels
    confidence = None if predictions else _find_confidence(layout, truth, request)
    beside = [confidence.column] if confidence else []
    values = _lazy(layout, partial(_values, request, predictions, labels, confidence), beside)
    problem = Problem(table.name, values, flagged_sets(request), labels=labels, layout=layout)
    if truth is None:
        return problem
    weighting = {"missed_positives": request.missed_positives} if request.missed_positives else {}
    if request.sample_weight:
        weights = Layout(table, column=named(table, request.sample_weight, "--sample-weight"))
        weighting["sample_weight"] = _lazy(weights, _weights)
    pair = None
    convert = partial(_marks, request, labels)
    if not labels:
        positives, pair = _check_labels(truth, request.pos_label)
        if request.pos_label is not None:  # One piece alone cannot tell if "a" and "A" differ.
            convert = partial(_is_among, positives)
    marks = _lazy(truth, convert)
    return replace(problem, truth=marks, weighting=weighting, binary_labels=pair)


def _find_confidence(layout: Layout, truth: Layout | None, request: Request) -> Confidence | None:
    """The first rows can rule it out, but it takes all of them to show it."""
    if layout.is_matrix:
        return None
    column = class_column(layout, truth, request)
    head = _on_head(layout)
    scores = stored_values(head, request).values
    if column and (request.classes or could_be_confidence(head, column, scores)):
        spans = merge_spans(compute(_tasks(layout, partial(_spans, request, column), [column])))
        if confidence := judge(layout, truth, column, spans, request):
            return confidence
    check_no_classes(layout, request)
    return None


def _spans(request: Request, column: str, layout: Layout) -> dict[str, Span]:
    return find_spans(layout, column, stored_values(layout, request).values)


def sample(problem: Problem, purpose: str) -> Problem:
    """A streamed problem cut to a random sample of rows that fits in memory; any other as it is."""
    if not is_lazy(problem.values):
        return problem
    share = min(1.0, SAMPLED_VALUES / problem.values.size)
    weighting = dict(problem.weighting)
    weights = [weighting["sample_weight"]] if "sample_weight" in weighting else []
    blocks = compute(
        map_blocks(partial(_some_rows, share), [problem.values, problem.truth, *weights])
    )
    values, truth, *weights = map(np.concatenate, zip(*blocks, strict=True))
    weighting |= {"sample_weight": weights[0]} if weights else {}
    if "missed_positives" in weighting:
        weighting["missed_positives"] *= share
    if share < 1:
        note(f"{problem.name}: {purpose} a random sample of {counted(len(values), 'row')}")
    return replace(problem, values=values, truth=truth, weighting=weighting)


def _some_rows(share: float, *blocks: Array) -> list[Array]:
    kept = np.random.default_rng(0).random(len(blocks[0])) < share
    return [block[kept] for block in blocks]


def _on(layout: Layout, table: Any) -> Layout:
    return replace(layout, table=table, keys=())


def _on_head(layout: Layout) -> Layout:
    table = layout.table
    return _on(layout, FrameTable(table.name, table.head, table.dialect))


def _tasks(
    layout: Layout, convert: Callable[[Layout], Data], beside: Sequence[str] = ()
) -> list[Any]:
    """A delayed `convert` of each piece, with any columns `beside` the layout's.

    The layout travels without its table.
    """
    table = layout.table
    assert isinstance(table, ParquetTable)
    columns = table.stored([*layout.columns, *beside])
    run = partial(_convert_piece, convert, _on(layout, None), columns)
    delayed = require("dask", "dask").delayed
    return [delayed(partial(run, piece), pure=False)() for piece in table.pieces]


def _convert_piece(
    convert: Callable[[Layout], Data], layout: Layout, columns: list[str], piece: Piece
) -> Data:
    return convert(_on(layout, piece.table(columns)))


def _lazy(layout: Layout, convert: Callable[[Layout], Array], beside: Sequence[str] = ()) -> Data:
    table, dask_array = layout.table, require("dask.array", "dask")
    assert isinstance(table, ParquetTable)
    like = convert(_on_head(layout))
    tasks = _tasks(layout, partial(_as_type, convert, like.dtype), beside)
    return dask_array.concatenate(
        [
            dask_array.from_delayed(task, (len(piece.rows), *like.shape[1:]), like.dtype)
            for task, piece in zip(tasks, table.pieces, strict=True)
        ]
    )


def _as_type(convert: Callable[[Layout], Array], dtype: np.dtype[Any], layout: Layout) -> Array:
    return convert(layout).astype(dtype, copy=False)


def _read_values(layout: Layout, request: Request, predictions: bool) -> Problem:
    if not predictions:
        return stored_values(layout, request)
    if not layout.is_matrix:
        return Problem(layout.table.name, read_binary(layout, request.pos_label)[0])
    matrix = mark_matrix(layout, None)
    return Problem(layout.table.name, matrix.values, labels=matrix.labels)


def _values(
    request: Request,
    predictions: bool,
    labels: list[str] | None,
    confidence: Confidence | None,
    layout: Layout,
) -> Data:
    problem = _read_values(layout, request, predictions)
    if problem.labels != labels or is_sparse(problem.values):
        raise ValueError(f"{layout.table.name} does not have the same scores as the first rows")
    if request.probabilities:
        require_probabilities(problem)
    if confidence:
        return confidence.of_positive(layout, problem.values)
    return problem.values


def _weights(layout: Layout) -> Array:
    return read_weights(layout.table, str(layout.column))


def _is_among(positives: list[str], layout: Layout) -> Array:
    return as_text(layout.table, str(layout.column)).is_in(positives).to_numpy()


def _marks(request: Request, labels: list[str] | None, layout: Layout) -> Data:
    if labels is None:
        return read_binary(layout, request.pos_label)[0]
    marks = mark_matrix(layout, request.pos_label, labels, classes=request.classes, joined=False)
    blank = np.broadcast_to(False, (marks.values.shape[0], len(labels)))
    extra = Extra.of_truth(request.ignore_unscored)
    return align(Matrix(layout.table, blank, labels), marks, extra)[1]


def _distinct(layout: Layout) -> dict[str, str]:
    """Some of a piece's labels, each with the place where it first occurs."""
    labels = as_text(layout.table, str(layout.column)).fill_null("")
    return {labels[row]: layout.table.place(row) for row in labels.arg_unique()[:101]}


def _check_labels(layout: Layout, pos_label: str | None) -> tuple[list[str], Labels]:
    """Each piece may have two labels, and all of them together three."""
    if layout.column is None:
        raise ValueError(f"{layout.table.name} has one score a row: choose one --label column")
    places: dict[str, str] = {}
    for found in compute(_tasks(layout, _distinct)):
        places |= {label: place for label, place in found.items() if label not in places}

    def refuse(label: str, fault: str) -> NoReturn:
        raise ValueError(f"{places[label]}, column {layout.column!r}: {label!r} {fault}")

    return sort_labels(list(places), pos_label, refuse)
