"""Exclusive classes for a tensor on a CUDA device, by the methods of `assignment`."""

from typing import TYPE_CHECKING, Any

import numpy as np

from fbeta._core.overlap import Overlap
from fbeta._core.sets import Grid
from fbeta._core.types import Data, Floats
from fbeta._data.backends.cuda import Cuda
from fbeta._data.checks import BadValueError
from fbeta._data.classes import Classes
from fbeta._data.task import ClassTask, Task
from fbeta._decide.classes.assignment import MOST_FOR_MOVES, WORTH_MIXING
from fbeta._decide.classes.class_kernels import SHARING_REVIEW, SHARING_STEP_SIZE, SHARING_STEPS
from fbeta._decide.classes.class_rule import MOST_GRADIENT_STEPS
from fbeta._decide.classes.class_sets import softmax
from fbeta._decide.classes.exclusive import (
    class_decision,
    decide_classes,
    expected_of_classes,
    stakes_of,
)
from fbeta._decide.criterion import Criterion
from fbeta._decide.decision import Decision
from fbeta._decide.masks import least_presence
from fbeta._decide.on_device import DeviceSets, Search, problem_of
from fbeta._decide.presence import TYPICAL_SCORE, with_presence
from fbeta._decide.summaries import Summaries

if TYPE_CHECKING:
    from fbeta._cuda import Contenders

_STEP_SIZES = [1.0] + [SHARING_STEP_SIZE] * (SHARING_STEPS - 1)
_TRIAL_ITEMS = 2048
# Both sides work in float32, so items next to a boundary may fall either way.
_MOST_MOVED = 0.01
_ROUNDING = 1e-6


def decide_classes_on_device(
    task: Task, device: DeviceSets, classes: Classes, objective: Overlap
) -> Decision | None:
    """None for what takes the host's own methods: class averages, single moves and mixtures."""
    is_small = len(classes.labels) * device.sets.size <= MOST_FOR_MOVES
    if task.average in ("micro", "weighted") or (is_small and not objective.skips_undefined):
        return None
    by_sharing = task.presence is not None or objective.skips_undefined
    check_class_kernels(task, device, classes, by_sharing=by_sharing)
    return _decide(task, device, classes, objective)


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
    ours = _decide(task, sets, classes, objective)
    if ours is None:
        return False
    labels, marks = sets.values.fetch(ours.labels, ours.selected)
    hosts = decide_classes(task, classes, objective)
    return bool(
        np.mean(labels != hosts.labels) < _MOST_MOVED
        and np.array_equal(marks, labels[:, None] == classes.labels[:, None])
        and abs(ours.expected - expected_of_classes(task, classes, objective, labels)) < _ROUNDING
    )


def _decide(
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
