"""`decide` for a tensor on an accelerator. Kernels search each set, and the host does the rest.

The kernels' results come in one table, after one wait. What follows from it is queued again.

Exclusive classes for a tensor on a CUDA device, by the methods of `assignment`.
"""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fbeta._core.constraints import NO_ITEM_LIMITS
from fbeta._core.devices import accelerator_of, beside
from fbeta._core.measures import Overlap
from fbeta._core.sets import Grid
from fbeta._core.types import Array, Bools, Data, Floats
from fbeta._data.backends.cuda import Cuda
from fbeta._data.checks import BadValueError
from fbeta._data.classes import Classes
from fbeta._data.task import ClassTask, Task
from fbeta._decide.assignment import MOST_FOR_MOVES, WORTH_MIXING
from fbeta._decide.class_rules import (
    MOST_GRADIENT_STEPS,
    SHARING_REVIEW,
    SHARING_STEP_SIZE,
    SHARING_STEPS,
)
from fbeta._decide.decision import Criterion, Decision, Outcomes
from fbeta._decide.exclusive_classes import (
    class_decision,
    decide_classes,
    expected_of_classes,
    softmax,
    stakes_of,
)
from fbeta._decide.independent_sets import best_selections
from fbeta._decide.presence import TYPICAL_SCORE, least_presence, with_presence
from fbeta._decide.quadrature import nodes_for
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


if TYPE_CHECKING:
    from fbeta._cuda import Contenders

_STEP_SIZES = [1.0] + [SHARING_STEP_SIZE] * (SHARING_STEPS - 1)
_TRIAL_ITEMS = 2048
# Both sides work in float32, so items next to a boundary may fall either way.
_MOST_MOVED = 0.01
_SCORE_ROUNDING = 1e-6


def decide_classes_on_device(
    task: Task, device: DeviceSets, classes: Classes, objective: Overlap
) -> Decision | None:
    """None for what takes the host's own methods: class averages, single moves and mixtures."""
    is_small = len(classes.labels) * device.sets.size <= MOST_FOR_MOVES
    if task.average in ("micro", "weighted") or (is_small and not objective.skips_undefined):
        return None
    by_sharing = task.presence is not None or objective.skips_undefined
    check_class_kernels(task, device, classes, by_sharing=by_sharing)
    return _decide_classes(task, device, classes, objective)


def check_class_kernels(
    task: Task, device: DeviceSets, classes: Classes, *, by_sharing: bool
) -> None:
    """Try against the host those that share items among classes, or else follow the gradient."""
    dtype = device.values.tensor.dtype
    form = dtype, task.logits, type(task.objective), len(classes.labels), by_sharing
    device.values.check_kernels(_classes_agree, *form)


def _classes_agree(
    device: Any, dtype: Any, logits: bool, measure: type[Overlap], count: int, by_sharing: bool
) -> bool:
    """On two sets with a common class, a rare one that argmax neglects, and a haze of the rest.

    In the second set the rare class is so faint that its presence decides its fate.
    """
    size = MOST_FOR_MOVES // count + _TRIAL_ITEMS
    scores = np.random.default_rng(0).normal(size=(2, count, size))
    scores[:, 1:-1] -= 20
    scores[0, -1] -= 2
    scores[1] /= 3
    scores[1, -1] -= 3
    scores = scores if logits else np.stack([softmax(each) for each in scores])
    sets = DeviceSets(Cuda.made_of(scores, device, dtype), Grid((2, size), (1,)))
    classes = Classes(np.arange(count), np.ones(count, bool), 1)
    objective = measure(zero_division=1.0)
    task = ClassTask(
        values=sets.values,
        sets=sets.sets,
        average="binary",
        objective=objective,
        classes=classes,
        presence="peak" if by_sharing else None,
        logits=logits,
    )
    ours = _decide_classes(task, sets, classes, objective)
    if ours is None:
        return False
    labels, marks = sets.values.fetch(ours.labels, ours.selected)
    hosts = decide_classes(task, classes, objective)
    return bool(
        np.mean(labels != hosts.labels) < _MOST_MOVED
        and np.array_equal(marks, labels[:, None] == classes.labels[:, None])
        and abs(ours.expected - expected_of_classes(task, classes, objective, labels))
        < _SCORE_ROUNDING
    )


def _decide_classes(
    task: Task, device: DeviceSets, classes: Classes, objective: Overlap
) -> Decision | None:
    from fbeta import _cuda

    p, extremes = class_probabilities(device, classes, logits=task.logits)
    problem = problem_of(Criterion(objective))
    contenders = _cuda.Contenders.of(p, problem, classes.counted, task.presence)
    if task.presence is not None or objective.skips_undefined:
        is_kept = _cuda.probably_present(contenders, TYPICAL_SCORE)
        is_kept &= contenders.presence.view_as(is_kept) > least_presence(task)
        rules = [shared_rule(contenders, is_kept)]
        gaps = p.new_zeros(1).float()
    else:
        rules, gaps = _cuda.find_by_gradient(contenders, MOST_GRADIENT_STEPS)
    scored, codes, marks = contenders.score(rules)

    tables, gap, *extremes = device.values.fetch(scored, gaps, *extremes, with_sample=task.logits)
    check_extremes(extremes)
    search = Search.read(tables)
    if gap.max() > WORTH_MIXING:
        return None
    summaries = Summaries(*(each[0] for each in search.summaries))
    stakes = stakes_of(task, classes, summaries)
    counts = search.outcomes.counts
    if_predicted = with_presence(search.outcomes.expected, stakes.presence, stakes.chance_of_any)
    expected = np.where(counts > 0, if_predicted, objective.empty * (1 - stakes.presence))
    best = (expected * stakes.shares).sum(axis=2).argmax(axis=0)
    if np.any(best != len(rules) - 1):  # The last rule's labels are in hand.
        codes = _cuda.apply_rule(p, _cuda.pick_rules(rules, best), marks=marks)
    chosen = best, np.arange(len(best))
    return class_decision(
        task,
        classes,
        summaries,
        counts[chosen],
        expected[chosen],
        selected=_cuda.unrow_classes(marks, classes.axis, device.sets),
        labels=device.values.look_up(classes.labels, _cuda.unrow(codes, device.sets)),
    )


def class_probabilities(
    device: DeviceSets, classes: Classes, *, logits: bool
) -> tuple[Data, list[Data]]:
    """By set, class and item; and for `check_extremes`, those of any logits."""
    from fbeta import _cuda

    scores = _cuda.class_rows(device.values.tensor, classes.axis, device.sets)
    if not logits:
        return scores, []
    return _cuda.softmax(scores), _cuda.extremes(scores)


def check_extremes(extremes: list[Floats]) -> None:
    """Raise `BadValueError` unless they are finite."""
    if not np.isfinite(extremes).all():
        raise BadValueError


def shared_rule(contenders: "Contenders", is_kept: Data) -> Data:
    """The rule by which `share_items` ends."""
    from fbeta import _cuda

    return _cuda.find_by_sharing(contenders, is_kept, _STEP_SIZES, SHARING_REVIEW)
