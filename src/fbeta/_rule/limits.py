"""Holding each set's selection to ``min_items`` and ``max_items``, and finding those sets."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from fbeta._core.messages import argument
from fbeta._core.sets import Batch, Grid, Keyed, Sets
from fbeta._core.streams import ArrayStream, Items, map_batches
from fbeta._core.types import Bools, Data, Floats, Ints
from fbeta._data.arguments import parse_sets
from fbeta._data.task import ClassTask, Task


class SetLayout(NamedTuple):
    """Where a rule finds the sets in new scores, if it limits or decides each set."""

    ndim: int
    item_axes: tuple[int, ...] | None  # They count the scores' axes. Sets with keys have none.

    @classmethod
    def of(cls, task: Task) -> Self:
        """Describe a task's own sets if each lies in a row or a key, or else its rows."""
        sets = task.sets
        ndim = len(task.values.shape)
        if isinstance(sets, Keyed):
            return cls(ndim, None)
        if not sets.spans_rows:
            class_axis = task.classes.axis if isinstance(task, ClassTask) else ndim
            return cls(ndim, tuple(axis + (axis >= class_axis) for axis in sets.item_axes))
        if ndim != 2:
            raise ValueError(
                f"{argument('min_items')} and {argument('max_items')} limit each row of a matrix, "
                f"or each set along {argument('axis')} or {argument('by')}; for a share of all the "
                f"items, use {argument('max_rate')}"
            )
        return cls(ndim, (1,))

    def is_one_case(self, shape: tuple[int, ...]) -> bool:
        """Tell whether scores of this shape lack just the axis of cases."""
        return self.item_axes is not None and len(shape) == self.ndim - 1

    def sets(self, shape: tuple[int, ...], class_axis: int | None, by: Data) -> Grid | Keyed:
        """Find the sets in scores of this shape. They lie over all axes but that of the classes."""
        if len(shape) != self.ndim:
            one_case = "" if self.item_axes is None else f", or {self.ndim - 1} for one case"
            raise ValueError(
                f"this rule takes scores with {self.ndim} axes{one_case}, not the shape {shape}"
            )
        dropped = self.ndim if class_axis is None else class_axis % self.ndim
        shape = shape[:dropped] + shape[dropped + 1 :]
        if self.item_axes is not None:
            return Grid(shape, tuple(axis - (axis > dropped) for axis in self.item_axes))
        if by is None:
            raise ValueError(
                f"this rule decides each key's items together, so it needs {argument('by')}"
            )
        return parse_sets(shape, "binary", None, by, "scores")


def within_limits(task: Task, marks: Bools) -> Bools:
    """Drop a set's worst selected items, or add its best others, until it meets the task's limits.

    Of equal scores, the earlier item wins.
    """
    scores = task.values.in_memory("a rule with limits").items
    if task.lower_is_positive:
        scores = -scores.astype(np.float64)
    sets = _limited_sets(task)
    limited = sets.blank()

    def limit(batch: Batch, stream: ArrayStream) -> None:
        rows, selected = stream.items.arrays
        counts = selected.sum(axis=1)
        allowed = np.clip(counts, *task.item_limits.within(batch.size))
        broken = np.flatnonzero(counts != allowed)
        # Those that must stay as they are get an infinite score, to be taken first or never.
        is_short = (counts < allowed)[broken, None]
        fixed = np.where(is_short, np.inf, -np.inf)
        merits = np.where(selected[broken] == is_short, fixed, rows[broken])
        mended = selected.copy()
        mended[broken] = _top_items(merits, allowed[broken, None])
        sets.write(limited, batch, mended)

    map_batches(limit, sets, Items(scores, marks), threads=1)
    return sets.restore(limited)


def _top_items(rows: Floats, counts: Ints) -> Bools:
    """Mark so many of each row's highest items. A stable sort would take several times as long."""
    cuts = np.take_along_axis(np.sort(rows), -counts.clip(1), axis=1)
    is_above = rows > cuts
    is_tied = rows == cuts
    spare = counts - is_above.sum(axis=1, keepdims=True)
    return np.asarray(is_above | (is_tied & (is_tied.cumsum(axis=1) <= spare)))


def ranks_within_sets(task: Task) -> Ints:
    """Rank each stored item within the set that limits apply to, from 0 for the highest score."""
    sets = _limited_sets(task)
    ranks = sets.blank(np.int64)

    def rank(batch: Batch, stream: ArrayStream) -> None:
        order = np.argsort(-stream.items.values.astype(np.float64), kind="stable")
        found = np.empty(order.shape, np.int64)
        np.put_along_axis(found, order, np.arange(batch.size), axis=1)
        sets.write(ranks, batch, found)

    map_batches(rank, sets, Items(task.values.items), threads=1)
    return sets.restore(ranks)


def _limited_sets(task: Task) -> Sets:
    """Return the stored items' sets that limits apply to: the task's own, or else its rows."""
    if not task.has_whole_sets:
        task = replace(task, sets=SetLayout.of(task).sets(task.values.shape, None, None))
    return task.values.item_sets(task.real_sets)
