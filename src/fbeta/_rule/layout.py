"""Where a rule finds the sets in new scores, if its answer depends on them."""

from dataclasses import replace
from typing import NamedTuple

from fbeta._core.messages import argument
from fbeta._core.sets import Grid, Keyed
from fbeta._core.types import Data
from fbeta._data.arguments import parse_sets
from fbeta._data.task import Task


class SetLayout(NamedTuple):
    """The sets of the tuning scores."""

    ndim: int
    item_axes: tuple[int, ...] | None  # Among the scores' axes; None if the sets had keys.

    @classmethod
    def of(cls, task: Task) -> "SetLayout":
        """That of a task's own sets if each lies in a row or a key, or else of its rows."""
        sets = task.sets
        ndim = len(task.values.shape)
        if isinstance(sets, Keyed):
            return cls(ndim, None)
        if not sets.spans_rows:
            class_axis = ndim if task.classes is None else task.classes.axis
            return cls(ndim, tuple(axis + (axis >= class_axis) for axis in sets.item_axes))
        if ndim != 2:
            raise ValueError(
                f"{argument('min_items')} and {argument('max_items')} limit each row of a matrix, "
                f"or each set along {argument('axis')} or {argument('by')}; for a share of all the "
                f"items, use {argument('max_rate')}"
            )
        return cls(ndim, (1,))

    def is_one_case(self, shape: tuple[int, ...]) -> bool:
        """Whether scores of this shape lack just the axis of cases."""
        return self.item_axes is not None and len(shape) == self.ndim - 1

    def sets(self, shape: tuple[int, ...], class_axis: int | None, by: Data) -> Grid | Keyed:
        """The sets in scores of this shape, over their axes other than the classes'."""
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


def with_limited_sets(task: Task) -> Task:
    """The task with the sets of its `SetLayout`."""
    if isinstance(task.sets, Keyed) or not task.sets.spans_rows:
        return task
    return replace(task, sets=SetLayout.of(task).sets(task.values.shape, None, None))
