"""Exclusive classes for a tensor on a CUDA device, by the methods of `assignment`."""

from typing import TYPE_CHECKING

import numpy as np

from fbeta._base.types import Data, Floats
from fbeta._expected.classes.assignment import MOST_FOR_MOVES, WORTH_MIXING
from fbeta._expected.classes.class_kernels import SHARING_REVIEW, SHARING_STEP_SIZE, SHARING_STEPS
from fbeta._expected.classes.class_rule import MOST_GRADIENT_STEPS
from fbeta._expected.classes.exclusive import class_decision, stakes_of
from fbeta._expected.criterion import Criterion
from fbeta._expected.decision import Decision
from fbeta._expected.masks import least_presence
from fbeta._expected.on_device import DeviceSets, Search, problem_of
from fbeta._expected.presence import TYPICAL_SCORE, with_presence
from fbeta._expected.summaries import Summaries
from fbeta._input.checks import BadValueError
from fbeta._input.classes import Classes
from fbeta._input.task import Task
from fbeta._objectives.overlap import Overlap

if TYPE_CHECKING:
    from fbeta._cuda import Contenders

_STEP_SIZES = [1.0] + [SHARING_STEP_SIZE] * (SHARING_STEPS - 1)


def decide_classes_on_device(
    task: Task, device: DeviceSets, classes: Classes, objective: Overlap
) -> Decision | None:
    """None for what takes the host's own methods: class averages, single moves and mixtures."""
    from fbeta import _cuda

    is_small = len(classes.labels) * device.sets.size <= MOST_FOR_MOVES
    if task.average in ("micro", "weighted") or (is_small and not objective.skips_undefined):
        return None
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
