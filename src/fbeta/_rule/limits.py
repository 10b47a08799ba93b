"""Holding each set's selection to ``min_items`` and ``max_items``."""

import numpy as np

from fbeta._core.constraints import ItemLimits
from fbeta._core.sets import Batch, Sets
from fbeta._core.streams import ArrayStream, Items, map_batches
from fbeta._core.types import Array, Bools, Ints


def within_limits(scores: Array, marks: Bools, sets: Sets, limits: ItemLimits) -> Bools:
    """The marks, less the lowest selected or with the highest others, where a set breaks a limit.

    Of equal scores, the earlier item wins.
    """
    limited = sets.blank()

    def limit(batch: Batch, stream: ArrayStream) -> None:
        rows, selected = stream.items.arrays
        counts = selected.sum(axis=1)
        allowed = np.clip(counts, *limits.within(batch.size))
        broken = np.flatnonzero(counts != allowed)
        order = np.lexsort((-rows[broken].astype(np.float64), ~selected[broken]))
        mended = selected.copy()
        mended[broken[:, None], order] = np.arange(batch.size) < allowed[broken, None]
        limited[sets.index(batch)] = mended

    map_batches(limit, sets, Items(scores, marks), threads=1)
    return sets.restore(limited)


def ranks_within(scores: Array, sets: Sets) -> Ints:
    """How many items of its set come before each, from the highest score down."""
    ranks = sets.blank(np.int64)

    def rank(batch: Batch, stream: ArrayStream) -> None:
        order = np.argsort(-stream.items.values.astype(np.float64), kind="stable")
        found = np.empty(order.shape, np.int64)
        np.put_along_axis(found, order, np.arange(batch.size), axis=1)
        ranks[sets.index(batch)] = found

    map_batches(rank, sets, Items(scores), threads=1)
    return sets.restore(ranks)
