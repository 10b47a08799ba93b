"""Parquet files larger than memory, as Dask arrays with one block for each piece.

Each piece is a small table, which goes through the same steps as any other.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from operator import getitem
from typing import Any, NoReturn

import numpy as np

from fbeta._backends.dask_blocks import compute, map_blocks
from fbeta._base.extras import require
from fbeta._base.messages import quietly
from fbeta._base.types import Array
from fbeta._files.assemble.dataset import Dataset
from fbeta._files.assemble.labels import MOST_SPELLINGS, sort_labels
from fbeta._files.feedback import counted, note
from fbeta._files.formats.cells import as_text
from fbeta._files.formats.parquet import ParquetTable, Piece
from fbeta._files.formats.table import FrameTable
from fbeta._files.layout.columns import named
from fbeta._files.layout.plan import Plan
from fbeta._files.options import Dialect

SAMPLED_VALUES = 5_000_000

_Assemble = Callable[[Plan], Dataset]


def in_pieces(plan: Plan, table: ParquetTable, assemble: _Assemble) -> Dataset:
    """The dataset, with nothing read but its first rows and its distinct labels."""
    dask_array = require("dask.array", "dask")
    note(f"{table.name}: streamed in {counted(len(table.pieces), 'piece')}")
    layout, options, truth = plan.layout, plan.options, plan.own_truth
    weights = options.sample_weight and named(table, options.sample_weight, "--sample-weight")
    # A piece has only some columns, so a flag that gives a column's number would be wrong for it.
    plan = replace(plan, options=replace(options, sample_weight=weights))
    head = FrameTable(table.name, table.head, table.dialect)
    first = assemble(_on(plan, head))
    if truth and first.binary_labels:
        spellings = _spellings(table, truth.columns[0], options.pos_label)
        plan = replace(plan, own_truth=replace(truth, spellings=spellings))
        first = assemble(_on(plan, head))
    needed = [*layout.columns, *(truth.columns if truth else ()), layout.predicted_class, weights]
    columns = [table.stored[column] for column in dict.fromkeys(filter(None, needed))]
    like = _arrays(first)
    # Workers are not sent the whole table.
    read = partial(_read_piece, assemble, _on(plan, None), columns, [a[:0] for a in like])
    tasks = _for_each_piece(read, table)

    def lazy(at: int) -> Any:
        shapes = [(len(piece.rows), *like[at].shape[1:]) for piece in table.pieces]
        blocks = zip((getitem(task, at) for task in tasks), shapes, strict=True)
        return dask_array.concatenate([dask_array.from_delayed(*b, like[at].dtype) for b in blocks])

    data = _holding(first, list(map(lazy, range(len(like)))))
    return replace(data, layout=layout, matrix=None, streamed=True)


def sample_rows(data: Dataset, purpose: str) -> Dataset:
    """A streamed dataset cut to a random sample of rows that fits in memory; any other as it is."""
    if not data.streamed:
        return data
    share = min(1.0, SAMPLED_VALUES / data.values.size)
    blocks = compute(map_blocks(partial(_some_rows, share), _arrays(data)))
    data = _holding(data, list(map(np.concatenate, zip(*blocks, strict=True))))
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
    with quietly():
        arrays = _arrays(assemble(_on(plan, piece.table(columns, plan.options.dialect))))
    if arrays[0].shape[1:] != like[0].shape[1:]:
        raise ValueError(f"{piece.name} does not have the same scores as the first rows")
    return [array.astype(each.dtype, copy=False) for array, each in zip(arrays, like, strict=True)]


def _spellings(table: ParquetTable, column: str, pos_label: str | None) -> tuple[str, ...]:
    """The labels of binary truth. Each piece may have two, and all of them together three."""
    places: dict[str, str] = {}
    for found in compute(_for_each_piece(partial(_first_places, table.stored[column]), table)):
        places |= {label: place for label, place in found.items() if label not in places}

    def refuse(label: str, fault: str) -> NoReturn:
        raise ValueError(f"{places[label]}, column {column!r}: {label!r} {fault}")

    sort_labels(list(places), pos_label, refuse)
    return tuple(places)


def _first_places(column: str, piece: Piece) -> dict[str, str]:
    table = piece.table([column], Dialect())
    labels = as_text(table, table.columns[0])
    return {labels[row]: table.place(row) for row in labels.arg_unique()[: MOST_SPELLINGS + 1]}
