"""`decide` for a tensor on a CUDA device. Kernels search each set, and the host does the rest.

The kernels' results come in one table, after one wait, and what follows from it is queued again.
Before their first use the kernels solve a small problem, and must agree with the host.
"""

from typing import Any, NamedTuple

import numpy as np

from fbeta import _cuda
from fbeta._core.arithmetic import logit, softmax
from fbeta._core.constraints import NO_ITEM_LIMITS
from fbeta._core.measures import Overlap
from fbeta._core.sets import Grid
from fbeta._core.types import Array, Bools, Data, Floats
from fbeta._data.backends.cuda import Cuda
from fbeta._data.checks import BadValueError
from fbeta._data.classes import Classes
from fbeta._data.task import ClassTask, Task
from fbeta._decide.assignment import MOST_FOR_MOVES, WORTH_MIXING, Stakes
from fbeta._decide.class_rules import (
    MOST_GRADIENT_STEPS,
    SHARING_REVIEW,
    SHARING_STEP_SIZE,
    SHARING_STEPS,
)
from fbeta._decide.decision import Criterion, Decision, Outcomes
from fbeta._decide.exclusive_classes import class_decision, decide_classes, expected_of_classes
from fbeta._decide.independent_sets import best_selections, set_decision
from fbeta._decide.presence import (
    TYPICAL_SCORE,
    drop_unlikely_sets,
    least_presence,
    outcomes_with_presence,
    weighs_presence,
)
from fbeta._decide.quadrature import nodes_for
from fbeta._decide.set_summaries import Summaries, summarise_sets

_SHARING_STEP_SIZES = [1.0] + [SHARING_STEP_SIZE] * (SHARING_STEPS - 1)
# The relative difference up to which a sum of the kernels counts as the host's.
_SUM_ROUNDING = 1e-9
_TRIAL_ITEMS = 2048
# For classes both sides work in float32, so items next to a boundary may fall either way.
_MOST_MOVED = 0.01
_SCORE_ROUNDING = 1e-6


def decide_on_device(task: Task, criterion: Criterion) -> Decision | None:
    """Decide with the kernels, or return None if the host must do it."""
    device = DeviceSets.of(task)
    if device is None:
        return None
    with device.values.falling_back():
        if not isinstance(task, ClassTask):
            return _decide_sets(task, device, criterion)
        if _has_class_kernels(task, device):
            check_class_kernels(task, device, by_sharing=weighs_presence(task))
            return _decide_classes(task, device, criterion.objective)
    return None


class DeviceSets(NamedTuple):
    """The values and the sets of a task that the kernels can take."""

    values: Cuda
    sets: Grid

    @classmethod
    def of(cls, task: Task) -> "DeviceSets | None":
        """Take them from a task, or return None if it is not on a device or beyond the kernels."""
        if not isinstance(task.values, Cuda) or not isinstance(task.sets, Grid):
            return None
        if task.item_limits != NO_ITEM_LIMITS or task.none_label:
            return None
        if task.sets.size > _cuda.MOST_ITEMS:
            return None
        if isinstance(task, ClassTask) and task.channels > _cuda.MOST_CLASSES:
            return None
        return cls(task.values, task.sets)

    def rows(self) -> Data:
        """Return the values with a set a row."""
        return _cuda.set_rows(self.values.tensor, self.sets)

    def check_kernels(self, rows: Data, criterion: Criterion) -> None:
        """Try the kernels that summarise, cut and mark such rows against the host."""
        size = _cuda.trial_size(self.sets.size)
        self.values.check_kernels(_sets_agree, rows.dtype, size, criterion.never_empty())

    def marks(self, rows: Data, cuts: Array, is_kept: Bools, *, logits: bool) -> Data:
        """Mark the items from each kept set's cut up, in the user's shape."""
        on_device = self.values.upload(np.where(is_kept, cuts, np.inf))
        return _cuda.unrow(_cuda.mark_sets(rows, on_device, logits=logits), self.sets)


class DeviceResults(NamedTuple):
    """What the kernels found in each set."""

    summaries: Summaries
    outcomes: Outcomes
    cuts: Array

    @classmethod
    def read(cls, table: Array) -> "DeviceResults":
        """Read a table that has been fetched. Bad values raise `BadValueError`."""
        columns = _cuda.TableColumns.of(table)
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


def device_criterion(criterion: Criterion, least_peak: float = 0.0) -> "_cuda.DeviceCriterion":
    """Restate a criterion for the kernels. They leave a set empty up to the `least_peak`."""
    return _cuda.DeviceCriterion(
        criterion.objective, criterion.logits, criterion.valid_range, nodes_for, least_peak
    )


# Independent sets.


def _decide_sets(task: Task, device: DeviceSets, criterion: Criterion) -> Decision | None:
    """Follow `decide_sets`, or return None if some set's band does not fit its room."""
    least_peak = 0.0
    if isinstance(task.presence, str):  # Up to this peak, not even a score of 1 would pay.
        least_peak = max(task.objective.empty / (1 + task.objective.empty), least_presence(task))
    if weighs_presence(task):
        criterion = criterion.never_empty()
    rows = device.rows()
    device.check_kernels(rows, criterion)
    queued = _cuda.cut_sets(rows, device_criterion(criterion, least_peak))
    (table,) = device.values.fetch(queued, with_sample=task.logits)
    found = DeviceResults.read(table)
    if not found.is_settled:
        return None
    outcomes = found.outcomes
    if weighs_presence(task):
        outcomes = drop_unlikely_sets(task, found.summaries, outcomes)
    selected = device.marks(rows, found.cuts, outcomes.counts > 0, logits=task.logits)
    return set_decision(task, selected, outcomes, found.summaries.mass)


def _sets_agree(device: Any, dtype: Any, size: int, criterion: Criterion) -> bool:
    """Compare with the host on three sets: a common label, a few likely items in a haze, ties."""
    rng = np.random.default_rng(0)
    p = rng.uniform(0.01, 0.99, (3, size))
    p[1, :-4] *= 1e-4
    p[2] = rng.choice([0.125, 0.25, 0.375, 0.625], size)
    values = Cuda.made_of(logit(p) if criterion.logits else p, device, dtype)
    trial = DeviceSets(values, Grid(p.shape, (1,)))
    rows = trial.rows()
    on_device = device_criterion(criterion)
    tables = values.fetch(_cuda.cut_sets(rows, on_device), _cuda.summarise(rows, on_device))
    found, summarised = map(DeviceResults.read, tables)
    (marks,) = values.fetch(
        trial.marks(rows, found.cuts, np.ones(3, bool), logits=criterion.logits)
    )

    task = Task(
        values=values,
        sets=trial.sets,
        average="binary",
        objective=criterion.objective,
        logits=criterion.logits,
    )
    selected, outcomes = best_selections(task, criterion)
    summaries = summarise_sets(task)
    ours = *found.summaries, *summarised.summaries, found.outcomes.counts, found.outcomes.expected
    hosts = *summaries, *summaries, outcomes.counts, outcomes.expected
    return np.array_equal(marks, selected) and np.allclose(ours, hosts, rtol=_SUM_ROUNDING, atol=0)


# Exclusive classes.


def _has_class_kernels(task: ClassTask, device: DeviceSets) -> bool:
    """Tell whether the kernels suffice: they lack two averages, and a small set's single moves."""
    is_small = task.channels * device.sets.size <= MOST_FOR_MOVES
    needs_moves = is_small and not task.objective.skips_undefined
    return task.average not in ("micro", "weighted") and not needs_moves


def _decide_classes(task: ClassTask, device: DeviceSets, objective: Overlap) -> Decision | None:
    """Follow `decide_classes`, or return None if tied items need a mixture of rules."""
    classes = task.classes
    p, extremes = class_probabilities(task, device)
    criterion = device_criterion(Criterion(objective))
    device_classes = _cuda.DeviceClasses.of(p, criterion, classes.counted, task.presence)
    if weighs_presence(task):
        is_kept = _cuda.probably_present(device_classes, TYPICAL_SCORE)
        is_kept &= device_classes.presence.view_as(is_kept) > least_presence(task)
        rules = [shared_rule(device_classes, is_kept)]
        gaps = p.new_zeros(1).float()
    else:
        rules, gaps = _cuda.find_by_gradient(device_classes, MOST_GRADIENT_STEPS)
    queued, codes, marks = device_classes.score(rules)

    tables, gaps, *extremes = device.values.fetch(queued, gaps, *extremes, with_sample=task.logits)
    check_extremes(extremes)
    found = DeviceResults.read(tables)  # Its arrays run by rule, set and class.
    if gaps.max() > WORTH_MIXING:
        return None
    summaries = Summaries(*(each[0] for each in found.summaries))
    counts, if_independent, _ = found.outcomes
    _, expected, absence = outcomes_with_presence(task, summaries, counts, if_independent)
    best = (expected * Stakes.of(task, summaries).shares).sum(axis=2).argmax(axis=0)
    if np.any(best != len(rules) - 1):  # The last rule's labels are in hand.
        codes = _cuda.apply_rule(p, _cuda.pick_rules(rules, best), marks=marks)

    chosen = best, np.arange(len(best))
    outcomes = Outcomes(counts[chosen], expected[chosen], absence)
    selected = _cuda.unrow_classes(marks, classes.axis, device.sets)
    labels = device.values.look_up(classes.labels, _cuda.unrow(codes, device.sets))
    return class_decision(task, selected, labels, outcomes, summaries.mass)


def class_probabilities(task: ClassTask, device: DeviceSets) -> tuple[Data, list[Data]]:
    """Return the probabilities by set, class and item, and the extremes of any logits.

    A softmax would hide an infinite logit, so fetch the extremes and pass them to `check_extremes`.
    """
    scores = _cuda.class_rows(device.values.tensor, task.classes.axis, device.sets)
    if not task.logits:
        return scores, []
    return _cuda.softmax(scores), _cuda.extremes(scores)


def check_extremes(extremes: list[Floats]) -> None:
    if not np.isfinite(extremes).all():
        raise BadValueError


def shared_rule(device_classes: "_cuda.DeviceClasses", is_kept: Data) -> Data:
    """Return the rule with which `share_among` would end on the host."""
    return _cuda.find_by_sharing(device_classes, is_kept, _SHARING_STEP_SIZES, SHARING_REVIEW)


def check_class_kernels(task: ClassTask, device: DeviceSets, *, by_sharing: bool) -> None:
    """Try the kernels that share items among classes, or else follow the gradient, on a trial."""
    dtype = device.values.tensor.dtype
    form = dtype, task.logits, type(task.objective), task.channels, by_sharing
    device.values.check_kernels(_classes_agree, *form)


def _classes_agree(
    device: Any, dtype: Any, logits: bool, measure: type[Overlap], count: int, by_sharing: bool
) -> bool:
    """Compare with the host on two sets with a common class, a rare one, and a haze of the rest.

    Argmax neglects the rare class. In the second set it is so faint that its presence decides.
    """
    size = MOST_FOR_MOVES // count + _TRIAL_ITEMS
    scores = np.random.default_rng(0).normal(size=(2, count, size))
    scores[:, 1:-1] -= 20
    scores[0, -1] -= 2
    scores[1] /= 3
    scores[1, -1] -= 3
    values = scores if logits else softmax(scores, axis=1)
    trial = DeviceSets(Cuda.made_of(values, device, dtype), Grid((2, size), (1,)))
    classes = Classes(np.arange(count), np.ones(count, bool), 1)
    objective = measure(zero_division=1.0)
    task = ClassTask(
        values=trial.values,
        sets=trial.sets,
        average="binary",
        objective=objective,
        classes=classes,
        presence="peak" if by_sharing else None,
        logits=logits,
    )
    ours = _decide_classes(task, trial, objective)
    if ours is None:
        return False
    labels, marks = trial.values.fetch(ours.labels, ours.selected)
    hosts = decide_classes(task, objective)
    have_same_labels = np.mean(labels != hosts.labels) < _MOST_MOVED
    marks_fit_labels = np.array_equal(marks, labels[:, None] == classes.labels[:, None])
    if not (have_same_labels and marks_fit_labels):
        return False
    return abs(ours.expected - expected_of_classes(task, objective, labels)) < _SCORE_ROUNDING
