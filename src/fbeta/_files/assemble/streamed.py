"""Parquet files larger than memory, as Dask arrays with one block for each piece.

Each piece is a small table, which the functions for tables in memory convert.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn

import numpy as np

from fbeta._backends.dask_blocks import compute, map_blocks
from fbeta._base.extras import require
from fbeta._base.types import Array, Data
from fbeta._files.assemble.binary import MOST_SPELLINGS, read_binary, sort_labels
from fbeta._files.assemble.confidence import (
    Confidence,
    Span,
    find_confidence,
    find_spans,
    merge_spans,
)
from fbeta._files.assemble.dataset import Dataset, given_keywords
from fbeta._files.assemble.indicators import indicator_matrix
from fbeta._files.assemble.matching import Extra, in_columns
from fbeta._files.assemble.matrix import Matrix, Values, Vector
from fbeta._files.assemble.scores import require_probabilities, stored_scores
from fbeta._files.assemble.sets import flagged_sets, read_weights
from fbeta._files.feedback import counted, note
from fbeta._files.formats.cells import as_text
from fbeta._files.formats.parquet import ParquetTable, Piece
from fbeta._files.formats.table import FrameTable
from fbeta._files.layout.columns import named
from fbeta._files.layout.layout import Layout
from fbeta._files.layout.plan import StreamPlan
from fbeta._files.names import SCORE
from fbeta._files.options import ReadOptions
from fbeta._input.labels import Labels

SAMPLED_VALUES = 5_000_000


def assemble_streamed(plan: StreamPlan) -> Dataset:
    """The dataset, with nothing read but its first rows and its distinct labels."""
    table = plan.table
    options = plan.options
    require("dask.array", "dask")
    note(f"{table.name}: streamed in {counted(len(table.pieces), 'piece')}")
    read_piece = partial(stored_scores if plan.role is SCORE else _predictions, options=options)
    head = read_piece(_on_head(plan.layout))
    confidence = None
    if plan.role is SCORE and not plan.layout.is_matrix:
        spans_beside = partial(_all_spans, plan)
        confidence = find_confidence(head, plan.layout, plan.truth, options, spans_beside)
    convert = partial(_checked_values, read_piece, head.labels, confidence, options)
    values = _lazy(table, plan.layout, convert, beside=[confidence.column] if confidence else [])
    weighting = given_keywords(
        missed_positives=options.missed_positives or None, sample_weight=_lazy_weights(plan)
    )
    truth, binary_labels = _lazy_truth(plan, head.labels)
    return Dataset(
        name=table.name,
        values=values,
        truth=truth,
        sets=flagged_sets(options),
        weighting=weighting,
        labels=head.labels,
        binary_labels=binary_labels,
        layout=plan.layout,
        streamed=True,
    )


def sample_rows(data: Dataset, purpose: str) -> Dataset:
    """A streamed dataset cut to a random sample of rows that fits in memory; any other as it is."""
    if not data.streamed:
        return data
    share = min(1.0, SAMPLED_VALUES / data.values.size)
    weighting = dict(data.weighting)
    arrays = [data.values, data.truth]
    if "sample_weight" in weighting:
        arrays.append(weighting["sample_weight"])
    blocks = compute(map_blocks(partial(_some_rows, share), arrays))
    values, truth, *weights = map(np.concatenate, zip(*blocks, strict=True))
    if weights:
        weighting["sample_weight"] = weights[0]
    if "missed_positives" in weighting:
        weighting["missed_positives"] *= share
    if share < 1:
        note(f"{data.name}: {purpose} a random sample of {counted(len(values), 'row')}")
    return replace(data, values=values, truth=truth, weighting=weighting, streamed=False)


def _some_rows(share: float, *blocks: Array) -> list[Array]:
    kept = np.random.default_rng(0).random(len(blocks[0])) < share
    return [block[kept] for block in blocks]


def _predictions(piece: Layout, options: ReadOptions) -> Values:
    if piece.is_matrix:
        return indicator_matrix(piece, None)
    return Vector(piece, read_binary(piece, options.pos_label)[0])


def _checked_values(
    read_piece: Callable[[Layout], Values],
    labels: Sequence[str] | None,
    confidence: Confidence | None,
    options: ReadOptions,
    piece: Layout,
) -> Data:
    found = read_piece(piece)
    if found.labels != labels or (isinstance(found, Matrix) and found.open_labels):
        raise ValueError(f"{piece.table.name} does not have the same scores as the first rows")
    if options.probabilities:
        require_probabilities(found)
    if confidence:
        return confidence.of_positive(piece, found.values)
    return found.values


def _all_spans(plan: StreamPlan, column: str) -> dict[str, Span]:
    tasks = _tasks(plan.table, plan.layout, partial(_spans, plan.options, column), [column])
    return merge_spans(compute(tasks))


def _spans(options: ReadOptions, column: str, piece: Layout) -> dict[str, Span]:
    return find_spans(piece, column, stored_scores(piece, options).values)


def _lazy_weights(plan: StreamPlan) -> Data:
    if not plan.options.sample_weight:
        return None
    column = named(plan.table, plan.options.sample_weight, "--sample-weight")
    return _lazy(plan.table, Layout(plan.table, column=column), _weights)


def _weights(piece: Layout) -> Array:
    return read_weights(piece.table, piece.columns[0])


def _lazy_truth(plan: StreamPlan, labels: Sequence[str] | None) -> tuple[Data, Labels | None]:
    """The truth, if there is any, and its two labels if it is binary."""
    if plan.truth is None:
        return None, None
    if labels:
        return _lazy(plan.table, plan.truth, partial(_indicators, plan.options, labels)), None
    pos_label = plan.options.pos_label
    positives, pair = _check_labels(plan.table, plan.truth, pos_label)
    if pos_label is None:
        return _lazy(plan.table, plan.truth, _is_positive), pair
    # One piece alone cannot tell if "a" and "A" differ.
    return _lazy(plan.table, plan.truth, partial(_is_among, positives)), pair


def _indicators(options: ReadOptions, labels: Sequence[str], piece: Layout) -> Data:
    classes = options.classes
    found = indicator_matrix(piece, options.pos_label, labels, classes=classes, joined=False)
    return in_columns(found, labels, Extra.of_truth(options.ignore_unscored)).values


def _is_positive(piece: Layout) -> Array:
    return read_binary(piece, None)[0]


def _is_among(positives: list[str], piece: Layout) -> Array:
    return as_text(piece.table, piece.columns[0]).is_in(positives).to_numpy()


def _check_labels(
    table: ParquetTable, truth: Layout, pos_label: str | None
) -> tuple[list[str], Labels]:
    """Each piece may have two labels, and all of them together three."""
    if truth.column is None:
        raise ValueError(f"{table.name} has one score a row: choose one --label column")
    places: dict[str, str] = {}
    for found in compute(_tasks(table, truth, _distinct)):
        places |= {label: place for label, place in found.items() if label not in places}

    def refuse(label: str, fault: str) -> NoReturn:
        raise ValueError(f"{places[label]}, column {truth.column!r}: {label!r} {fault}")

    return sort_labels(list(places), pos_label, refuse)


def _distinct(piece: Layout) -> dict[str, str]:
    """Some of a piece's labels, each with the place where it first occurs."""
    labels = as_text(piece.table, piece.columns[0]).fill_null("")
    return {
        labels[row]: piece.table.place(row) for row in labels.arg_unique()[: MOST_SPELLINGS + 1]
    }


def _lazy(
    table: ParquetTable,
    layout: Layout,
    convert: Callable[[Layout], Array],
    beside: Sequence[str] = (),
) -> Data:
    """A Dask array of what `convert` makes of each piece."""
    dask_array = require("dask.array", "dask")
    like = convert(_on_head(layout))
    tasks = _tasks(table, layout, partial(_as_type, convert, like.dtype), beside)
    blocks = [
        dask_array.from_delayed(task, (len(piece.rows), *like.shape[1:]), like.dtype)
        for task, piece in zip(tasks, table.pieces, strict=True)
    ]
    return dask_array.concatenate(blocks)


def _as_type(convert: Callable[[Layout], Array], dtype: np.dtype[Any], piece: Layout) -> Array:
    return convert(piece).astype(dtype, copy=False)


def _tasks(
    table: ParquetTable,
    layout: Layout,
    convert: Callable[[Layout], Data],
    beside: Sequence[str] = (),
) -> list[Any]:
    """A delayed `convert` of each piece, with any columns `beside` the layout's."""
    columns = table.stored([*layout.columns, *beside])
    travelling = _on(layout, None)  # Workers are not sent the whole table.
    run = partial(_convert_piece, convert, travelling, columns)
    delayed = require("dask", "dask").delayed
    return [delayed(partial(run, piece), pure=False)() for piece in table.pieces]


def _convert_piece(
    convert: Callable[[Layout], Data], layout: Layout, columns: list[str], piece: Piece
) -> Data:
    return convert(_on(layout, piece.table(columns)))


def _on_head(layout: Layout) -> Layout:
    table = layout.table
    return _on(layout, FrameTable(table.name, table.head, table.dialect))


def _on(layout: Layout, table: Any) -> Layout:
    return replace(layout, table=table, keys=())
