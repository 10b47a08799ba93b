"""From labelled scores to a search for thresholds: one a set, or one that all sets share.

A shared threshold is a problem of one set. Each item carries its step: the change in the mean
score when it joins the selection. The best threshold maximises the sum of the steps above it.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np

from fbeta._core.arrays import is_lazy
from fbeta._core.checks import BadValueError, check_exact_in_float64, check_finite
from fbeta._core.lazy import LazyStream, as_lazy, lazy_grid, spans_blocks
from fbeta._core.measure import Measure, ratio
from fbeta._core.messages import argument
from fbeta._core.sets import Batch, Grid, Sets
from fbeta._core.streams import ArrayStream, Chunk, RowStream, Stream, map_batches
from fbeta._core.truth import Labelled
from fbeta._core.types import Array, Data, Floats
from fbeta._scoring.counts import binary_counts
from fbeta._thresholds.cuts import sort_rows
from fbeta._thresholds.goal import Contribution, Goal, Unscored
from fbeta._thresholds.search import Problem


@contextmanager
def checking_scores(data: Labelled) -> Iterator[None]:
    """Give a bad score that the block runs into its place in the user's array."""
    check_exact_in_float64(data.source, "scores")
    try:
        yield
    except BadValueError:
        check_finite(data.source, "scores")
        raise


def separate_problem(data: Labelled) -> Problem:
    """A threshold for each set."""
    lazy = is_lazy(data.values)
    return Problem(
        LazyStream.over(lazy_grid(data.sets), data.arrays) if lazy else (data.sets, data.arrays),
        data.weights is None,
        Contribution(data.pos_label),
        Unscored(data.missed, np.zeros(data.sets.count) if data.absent is None else data.absent),
        data.labels,
    )


def shared_problem(data: Labelled, measure: Measure, threads: int) -> Problem:
    """One threshold for all sets."""
    sets, contribution = data.sets, Contribution(data.pos_label)
    if is_lazy(data.values) and spans_blocks(lazy_grid(sets)):
        raise ValueError(
            "one threshold for Dask sets that run along axis 0 would need a sort across chunks; "
            f"use {argument('average', 'micro')}, or {argument('average', 'macro')} for a "
            "threshold each"
        )
    counts = binary_counts(replace(data, values=data.truth))  # The truth against itself.
    row_weights = np.ones(sets.count) if data.set_weights is None else data.set_weights
    shares = np.ones(sets.count) if counts.set_weights is None else counts.set_weights
    is_empty = (counts.tp + counts.fn == 0) & (shares > 0)

    per_set = data.missed, row_weights, ratio(shares, shares.sum())
    stepper = partial(_with_steps, contribution, measure)
    items: tuple[Sets, Chunk] | Stream
    if isinstance(sets, Grid) and not spans_blocks(sets) and (is_lazy(data.values) or data.mapped):
        arrays = [
            data.values,
            data.truth,
            *(_spread(array, sets, data.values) for array in per_set),
        ]
        prepare, shape = partial(_block_with_steps, stepper, sets.item_axes), (1, data.values.size)
        items = (LazyStream if is_lazy(data.values) else RowStream)(arrays, shape, prepare)
    else:
        chunk = stepper(sets, data.arrays, *per_set, threads=threads)
        items = Grid(chunk[0].shape, (1,)), chunk
    absent = 0.0 if data.absent is None else data.absent @ row_weights
    return Problem(
        items,
        False,
        contribution,
        Unscored(np.array([data.missed @ row_weights]), np.array([absent])),
        data.labels,
        measure.mean(is_empty * measure.empty, shares),
        int(is_empty.sum()),
    )


def _with_steps(
    contribution: Contribution,
    measure: Measure,
    sets: Sets,
    arrays: Chunk,
    missed: Floats,
    row_weights: Floats,
    shares: Floats,
    *,
    threads: int = 1,
) -> Chunk:
    """All items as one set: scores, truth, weights and steps."""
    steps, weighted = sets.blank(np.float64), len(arrays) > 2
    weights = sets.blank(np.float64) if not weighted and np.any(row_weights != 1) else None

    def step(batch: Batch, stream: ArrayStream) -> None:
        order, _, sums = sort_rows(stream.arrays, contribution)
        scores = Goal(measure).at_edges(sums, Unscored(missed[batch.ids, None], np.zeros(1)))
        changes = np.empty(stream.shape)
        changes.reshape(-1)[order] = np.diff(scores) * shares[batch.ids, None]
        steps[sets.index(batch)] = changes
        if weights is not None:
            weights[sets.index(batch)] = row_weights[batch.ids, None]

    map_batches(step, sets, arrays, threads)
    flat = [sets.arrange(array) for array in arrays]
    if not weighted:
        flat.append(np.broadcast_to(1.0, steps.shape) if weights is None else weights)
    return tuple(array.reshape(1, steps.size) for array in (*flat, steps))


def _block_with_steps(
    stepper: Callable[..., Chunk], item_axes: tuple[int, ...], *blocks: Array
) -> Chunk:
    sets = Grid(blocks[0].shape, item_axes)
    return stepper(sets, blocks[:2], *(sets.arrange(block)[:, 0] for block in blocks[2:]))


def _spread(per_set: Floats, sets: Grid, like: Data) -> Data:
    """A value a set, repeated for its items without using memory, so it is chunked as they are."""
    compact = per_set.reshape(sets.keepdims_shape)
    return np.broadcast_to(as_lazy(compact, "sets") if is_lazy(like) else compact, sets.shape)
