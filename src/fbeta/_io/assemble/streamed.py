"""Parquet files larger than memory, as Dask arrays with one block for each piece.

Each piece is a small table, which goes through the same steps as any other.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn

import numpy as np

from fbeta._core.extras import require
from fbeta._core.messages import quietly
from fbeta._core.types import Array
from fbeta._data.backends.dask_blocks import compute, map_blocks
from fbeta._io.assemble.binary import MOST_SPELLINGS, sort_labels
from fbeta._io.assemble.dataset import Dataset
from fbeta._io.feedback import counted, note
from fbeta._io.formats.cells import as_text
from fbeta._io.formats.parquet import ParquetTable, Piece
from fbeta._io.formats.table import FrameTable
from fbeta._io.layout.columns import named
from fbeta._io.layout.plan import Plan
from fbeta._io.options import Dialect

SAMPLED_VALUES = 5_000_000

_Assemble = Callable[[Plan], Dataset]


def in_pieces(plan: Plan, table: ParquetTable, assemble: _Assemble) -> Dataset:
    """The dataset, with nothing read but its first rows and its distinct labels."""
    note(f"{table.name}: streamed in {counted(len(table.pieces), 'piece')}")
    plan = _with_named_weights(plan, table)
    head = FrameTable(table.name, table.head, table.dialect)
    data = assemble(_on(plan, head))
    truth = plan.own_truth
    if truth and data.binary_labels:
        spellings = _spellings(table, truth.columns[0], plan.options.pos_label)
        plan = replace(plan, own_truth=replace(truth, spellings=spellings))
        data = assemble(_on(plan, head))

    like = [array[:0] for array in _arrays(data)]
    without_table = _on(plan, None)  # Workers are not sent the whole table.
    read = partial(_read_piece, assemble, without_table, _needed_columns(plan, table), like)
    tasks = _for_each_piece(read, table)
    arrays = [_stacked(table, tasks, at, empty) for at, empty in enumerate(like)]
    return replace(_holding(data, arrays), layout=plan.layout, matrix=None, streamed=True)


def _stacked(table: ParquetTable, tasks: list[Any], at: int, like: Array) -> Any:
    """One Dask array, whose blocks are the array number `at` of each piece's task."""
    dask_array = require("dask.array", "dask")
    blocks = []
    for task, piece in zip(tasks, table.pieces, strict=True):
        shape = (len(piece.rows), *like.shape[1:])
        blocks.append(dask_array.from_delayed(task[at], shape, like.dtype))
    return dask_array.concatenate(blocks)


def _with_named_weights(plan: Plan, table: ParquetTable) -> Plan:
    """The plan with the weights' column by name, as a piece numbers its columns differently."""
    options = plan.options
    if not options.sample_weight:
        return plan
    column = named(table, options.sample_weight, "--sample-weight")
    return replace(plan, options=replace(options, sample_weight=column))


def _needed_columns(plan: Plan, table: ParquetTable) -> list[str]:
    """The columns to read from each piece, as the file names them."""
    layout = plan.layout
    truth = plan.own_truth.columns if plan.own_truth else []
    needed = [*layout.columns, *truth, layout.predicted_class, plan.options.sample_weight]
    return [table.stored[column] for column in dict.fromkeys(needed) if column]


def sample_rows(data: Dataset, purpose: str) -> Dataset:
    """A streamed dataset cut to a random sample of rows that fits in memory; any other as it is."""
    if not data.streamed:
        return data
    share = min(1.0, SAMPLED_VALUES / data.values.size)
    tasks = map_blocks(partial(_some_rows, share), _arrays(data))
    blocks_by_array = zip(*compute(tasks), strict=True)
    data = _holding(data, [np.concatenate(blocks) for blocks in blocks_by_array])
    weighting = dict(data.weighting)
    if "missed_positives" in weighting:
        weighting["missed_positives"] *= share
    if share < 1:
        note(f"{data.name}: {purpose} a random sample of {counted(data.rows, 'row')}")
    return replace(data, weighting=weighting, streamed=False)


def _some_rows(share: float, *blocks: Array) -> list[Array]:
    kept = np.random.default_rng(0).random(len(blocks[0])) < share
    return [block[kept] for block in blocks]


def _arrays(data: Dataset) -> list[Any]:
    """All that has an entry for each row, in the order in which `_holding` takes it."""
    arrays: list[Any] = []
    data.mapping_rows(arrays.append)
    return arrays


def _holding(data: Dataset, arrays: list[Any]) -> Dataset:
    remaining = iter(arrays)
    return data.mapping_rows(lambda _: next(remaining))


def _on(plan: Plan, table: Any) -> Plan:
    """The plan for some of the rows, whose ids are not looked at."""
    truth = plan.own_truth and replace(plan.own_truth, table=table, keys=())
    layout = replace(plan.layout, table=table, keys=())
    return replace(plan, layout=layout, own_truth=truth, streamed=False)


def _for_each_piece(function: Callable[[Piece], Any], table: ParquetTable) -> list[Any]:
    delayed = require("dask", "dask").delayed
    return [delayed(partial(function, piece), pure=False)() for piece in table.pieces]


def _read_piece(
    assemble: _Assemble, plan: Plan, columns: list[str], like: list[Array], piece: Piece
) -> list[Array]:
    """The `_arrays` of one piece, in the types of those that they are to be `like`."""
    with quietly():
        table = piece.table(columns, plan.options.dialect)
        arrays = _arrays(assemble(_on(plan, table)))
    if arrays[0].shape[1:] != like[0].shape[1:]:
        raise ValueError(f"{piece.name} does not have the same scores as the first rows")
    return [array.astype(each.dtype, copy=False) for array, each in zip(arrays, like, strict=True)]


def _spellings(table: ParquetTable, column: str, pos_label: str | None) -> tuple[str, ...]:
    """The labels of binary truth. Each piece may have two, and all of them together three."""
    tasks = _for_each_piece(partial(_first_places, table.stored[column]), table)
    places: dict[str, str] = {}
    for found in compute(tasks):
        for label, place in found.items():
            places.setdefault(label, place)

    def refuse(label: str, fault: str) -> NoReturn:
        raise ValueError(f"{places[label]}, column {column!r}: {label!r} {fault}")

    sort_labels(list(places), pos_label, refuse)
    return tuple(places)


def _first_places(column: str, piece: Piece) -> dict[str, str]:
    """Where each label first occurs in a piece, up to one more than a column may have."""
    table = piece.table([column], Dialect())
    labels = as_text(table, table.columns[0])
    first_rows = labels.arg_unique().head(MOST_SPELLINGS + 1)
    return {labels[row]: table.place(row) for row in first_rows}
