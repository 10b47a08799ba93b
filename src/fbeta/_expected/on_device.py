"""`decide` for a tensor on an accelerator. Kernels search each set, and the host does the rest.

The kernels' results come in one table, after one wait. What follows from it is queued again.
"""

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fbeta._arrays.devices import accelerator_of, beside
from fbeta._backends.cuda import Cuda
from fbeta._base.types import Array, Bools, Data
from fbeta._engine.sets import Grid
from fbeta._expected.criterion import Criterion, Outcomes
from fbeta._expected.decision import Decision
from fbeta._expected.sets.quadrature import nodes_for
from fbeta._expected.summaries import Summaries
from fbeta._input.checks import BadValueError
from fbeta._input.task import Task
from fbeta._objectives.constraints import NO_ITEM_LIMITS

if TYPE_CHECKING:
    from fbeta._cuda import Problem

_ARRAYS = ("selected", "labels", "set_expected", "set_counts", "set_none")


class DeviceSets(NamedTuple):
    """The values and the sets of a task that the kernels can take."""

    values: Cuda
    sets: Grid

    @classmethod
    def of(cls, task: Task) -> "DeviceSets | None":
        """None if the task is for the host."""
        if not isinstance(task.values, Cuda) or not isinstance(task.sets, Grid):
            return None
        from fbeta import _cuda

        is_plain = task.item_limits == NO_ITEM_LIMITS and not task.none_label
        classes = 0 if task.classes is None else len(task.classes.labels)
        fits = task.sets.size <= _cuda.MOST_ITEMS and classes <= _cuda.MOST_CLASSES
        return cls(task.values, task.sets) if is_plain and fits else None

    def rows(self) -> Data:
        """The values, with a set a row."""
        from fbeta import _cuda

        return _cuda.set_rows(self.values.tensor, self.sets)

    def search(self, rows: Data, criterion: Criterion, least_peak: float) -> "Search":
        """Each set's best selection; or none, if its peak is no higher than `least_peak`."""
        from fbeta import _cuda

        table = _cuda.cut_sets(rows, problem_of(criterion, least_peak))
        return Search.read(*self.values.fetch(table, with_sample=criterion.logits))

    def marks(self, rows: Data, cuts: Array, is_kept: Bools, *, logits: bool) -> Data:
        """The items from each kept set's cut up, in the user's shape."""
        from fbeta import _cuda

        on_device = self.values.upload(np.where(is_kept, cuts, np.inf))
        return _cuda.unrow(_cuda.mark_sets(rows, on_device, logits=logits), self.sets)


class Search(NamedTuple):
    """What the kernels found in each set."""

    summaries: Summaries
    outcomes: Outcomes
    cuts: Array

    @classmethod
    def read(cls, table: Array) -> "Search":
        """From the kernels' table. Bad values raise `BadValueError`."""
        from fbeta import _cuda

        columns = _cuda.Columns.of(table)
        if columns.faults.any():
            raise BadValueError
        return cls(
            Summaries(*(getattr(columns, name) for name in Summaries._fields)),
            Outcomes(columns.selected, columns.expected, 1 - columns.chance_of_any),
            columns.cut,
        )

    @property
    def is_settled(self) -> bool:
        """Whether every set's band fitted its room."""
        return bool(self.outcomes.counts.min() >= 0)


def problem_of(criterion: Criterion, least_peak: float = 0.0) -> "Problem":
    """The criterion as the kernels take it."""
    from fbeta import _cuda

    return _cuda.Problem(
        criterion.objective, criterion.logits, criterion.valid_range, nodes_for, least_peak
    )


def decision_beside(proba: Data, decision: Decision) -> Decision:
    """The decision with its arrays on the accelerator that has the probabilities, if one does."""
    if accelerator_of(proba) is None:
        return decision
    return replace(decision, **{name: beside(proba, getattr(decision, name)) for name in _ARRAYS})
