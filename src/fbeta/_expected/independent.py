"""The best selection from each set of independent labels, wherever the data lives."""

from functools import partial
from typing import Any

import numpy as np

from fbeta._core.lazy import LazyStream, compute, map_blocks, row_chunked, spans_blocks
from fbeta._core.sets import Batch, Grid, Sets
from fbeta._core.streams import ArrayStream, map_batches
from fbeta._core.types import Array, Bools, Floats
from fbeta._expected.edges import Cut
from fbeta._expected.long_sets import best_cuts, mark_cuts
from fbeta._expected.request import Request
from fbeta._expected.short_sets import decide_short


def select(values: Array, sets: Sets, request: Request, threads: int) -> tuple[Bools, Floats]:
    """The selection, and three rows: each set's count, expected score and chance of no positive."""
    selected, outcomes = sets.blank(), np.empty((3, sets.count))

    def decide_batch(batch: Batch, stream: ArrayStream) -> None:
        in_place = isinstance(batch.ids, slice)
        marks = selected[batch.ids] if in_place else np.empty(stream.shape, bool)
        if batch.is_short:
            outcomes[:, batch.ids] = decide_short(stream.arrays[0], request, marks)
        else:
            cuts = best_cuts(stream, request)
            mark_cuts(stream, cuts, marks)
            outcomes[:, batch.ids] = _outcomes(cuts)
        if not in_place:
            selected[sets.index(batch)] = marks

    map_batches(decide_batch, sets, [values], threads)
    return sets.restore(selected), outcomes


def select_lazily(values: Any, sets: Grid, request: Request) -> tuple[Any, Floats]:
    """As `select`, for a Dask array. The selection stays lazy."""
    if values.size == 0:
        return values != values, select(np.empty(values.shape), sets, request, 1)[1]
    if not spans_blocks(sets):
        in_block = partial(_select_in_block, sets.item_axes, request)
        outcomes = compute([task[1] for task in map_blocks(in_block, [values])])
        rows, meta = row_chunked([values])[0], np.empty((0,) * values.ndim, bool)
        marks = rows.map_blocks(partial(_marks_in_block, sets.item_axes, request), meta=meta)
        return marks, np.hstack(outcomes)

    cuts = best_cuts(LazyStream.over(sets, [values]), request)
    thresholds = np.array([cut.threshold for cut in cuts]).reshape(sets.keepdims_shape)
    selected = values >= thresholds
    if any(cut.spare for cut in cuts):
        ties = sets.arrange(values == thresholds)
        ties_from_here = ties[:, ::-1].cumsum(axis=1)[:, ::-1]
        spare = ties & (ties_from_here <= np.array([[cut.spare] for cut in cuts]))
        selected = selected & ~sets.restore(spare)
    return selected, _outcomes(cuts)


def _outcomes(cuts: list[Cut]) -> Floats:
    return np.array([[cut.size, cut.expected, cut.chance_of_none] for cut in cuts]).T


def _select_in_block(
    item_axes: tuple[int, ...], request: Request, block: Array
) -> tuple[Bools, Floats]:
    return select(block, Grid(block.shape, item_axes), request, threads=1)


def _marks_in_block(item_axes: tuple[int, ...], request: Request, block: Array) -> Bools:
    return _select_in_block(item_axes, request, block)[0]
