"""`decide` for a tensor on an accelerator. Kernels search each set, and the host does the rest.

The kernels' results come in one table, after one wait. What follows from it is queued again.
"""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fbeta._core.constraints import NO_ITEM_LIMITS
from fbeta._core.devices import accelerator_of, beside
from fbeta._core.sets import Grid
from fbeta._core.types import Array, Bools, Data
from fbeta._data.backends.cuda import Cuda
from fbeta._data.checks import BadValueError
from fbeta._data.task import Task
from fbeta._decide.criterion import Criterion, Outcomes
from fbeta._decide.decision import Decision
from fbeta._decide.independent import best_selections
from fbeta._decide.sets.quadrature import nodes_for
from fbeta._decide.summaries import Summaries, summarise_sets

if TYPE_CHECKING:
    from fbeta._cuda import Problem

# The relative difference up to which a sum of the kernels is the host's.
_ROUNDING = 1e-9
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

    def check_kernels(self, rows: Data, criterion: Criterion) -> None:
        """Try those that summarise, search and mark such rows against the host."""
        from fbeta import _cuda

        size = _cuda.trial_size(self.sets.size)
        self.values.check_kernels(_sets_agree, rows.dtype, size, criterion.never_empty())

    def search(self, rows: Data, criterion: Criterion, least_peak: float) -> "Search":
        """Each set's best selection; or none, if its peak is no higher than `least_peak`."""
        from fbeta import _cuda

        self.check_kernels(rows, criterion)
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


def _sets_agree(device: Any, dtype: Any, size: int, criterion: Criterion) -> bool:
    """On three sets: a common label, a few likely items in a haze, and ties."""
    from fbeta import _cuda

    rng = np.random.default_rng(0)
    p = rng.uniform(0.01, 0.99, (3, size))
    p[1, :-4] *= 1e-4
    p[2] = rng.choice([0.125, 0.25, 0.375, 0.625], size)
    values = Cuda.made_of(np.log(p / (1 - p)) if criterion.logits else p, device, dtype)
    sets = DeviceSets(values, Grid(p.shape, (1,)))
    rows = sets.rows()
    problem = problem_of(criterion)
    tables = values.fetch(_cuda.cut_sets(rows, problem), _cuda.summarise(rows, problem))
    search, summarised = map(Search.read, tables)
    (marks,) = values.fetch(sets.marks(rows, search.cuts, np.ones(3, bool), logits=problem.logits))

    task = Task(
        values=values,
        sets=sets.sets,
        average="binary",
        objective=criterion.objective,
        logits=criterion.logits,
    )
    selected, outcomes = best_selections(task, criterion)
    summaries = summarise_sets(task)
    ours = (
        *search.summaries,
        *summarised.summaries,
        search.outcomes.counts,
        search.outcomes.expected,
    )
    hosts = *summaries, *summaries, outcomes.counts, outcomes.expected
    return np.array_equal(marks, selected) and np.allclose(ours, hosts, rtol=_ROUNDING, atol=0)


def decision_beside(proba: Data, decision: Decision) -> Decision:
    """The decision with its arrays on the accelerator that has the probabilities, if one does."""
    if accelerator_of(proba) is None:
        return decision
    return replace(decision, **{name: beside(proba, getattr(decision, name)) for name in _ARRAYS})
