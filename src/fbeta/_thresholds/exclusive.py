"""Tuning a rule for exclusive classes.

A free search over every class's scale and offset overfits. The labels therefore only choose among
a dozen rules that theory suggests, argmax among them (docs/math.md, "Exclusive classes").
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from fbeta._base.arithmetic import first_best, ratio
from fbeta._base.types import Bools, Floats, Ints
from fbeta._engine.threads import map_threads
from fbeta._expected.class_rule import ClassRule, assign, count_expected, follow_gradient
from fbeta._input.checks import are_probabilities
from fbeta._input.class_scores import classes_first
from fbeta._input.classes import Classes
from fbeta._input.direction import check_direction
from fbeta._input.score_range import range_of
from fbeta._input.task import LabelledTask, Task
from fbeta._objectives.objective import Confusion
from fbeta._objectives.overlap import FBeta, Overlap
from fbeta._scoring.counts import count_classes
from fbeta._thresholds.rule import Rule

_STRENGTHS = (0.25, 0.5, 0.75, 1.0)
_MOST_CHECKED = 1 << 12


def tune_classes(task: LabelledTask, classes: Classes) -> Rule:
    """The best of the candidate rules on these rows."""
    p = class_scores(task, classes, any_scale=task.method == "empirical")
    truth = task.truth.values.array.reshape(-1)
    weights = np.ones(len(truth))
    if task.truth.weights is not None:
        weights = task.truth.values.for_each_item(task.truth.weights).astype(np.float64).ravel()
    _check_direction(p, truth, weights)

    def mean_score(candidate: ClassRule) -> float:
        return count_classes(_predicted(task, p, candidate), classes).mean_score(task.objective)

    # The candidates follow a gradient that only the measures of overlap have.
    guide = task.objective if isinstance(task.objective, Overlap) else FBeta()
    candidates = list(_candidates(p, truth, weights, classes.counted, guide, task.method))
    scores = np.array(list(map_threads(mean_score, candidates, task.thread_count)))
    return _as_rule(task, classes, p, candidates[int(first_best(scores))])


def argmax_rule(task: LabelledTask, classes: Classes) -> Rule:
    """The rule that gives each item its likeliest class, with its figures on these rows."""
    p = class_scores(task, classes, any_scale=True)
    return _as_rule(task, classes, p, ClassRule.argmax(len(p)))


def class_scores(task: Task, classes: Classes, *, any_scale: bool) -> Floats:
    """The task's scores with a row a class, and a column an item."""
    p = classes_first(task.values, classes.axis, logits=task.logits, any_scale=any_scale)
    return p.reshape(len(p), p[0].size)


def _predicted(task: LabelledTask, p: Floats, rule: ClassRule) -> LabelledTask:
    return task.with_values(assign(p, *rule).reshape(task.sets.shape))


def _as_rule(task: LabelledTask, classes: Classes, p: Floats, chosen: ClassRule) -> Rule:
    predicted = _predicted(task, p, chosen)
    pooled = _pooled_counts(predicted, classes)
    # The rule follows the user's columns, so that a frame and its array get the same answer.
    as_given = classes.as_given
    columns = task.values.columns
    return Rule(
        threshold=None,
        scale=chosen.scale[as_given],
        offset=chosen.offset[as_given],
        tuning_score=count_classes(predicted, classes).mean_score(task.objective),
        precision=pooled.precision[as_given],
        recall=pooled.recall[as_given],
        beta=task.objective.beta,
        metric=task.objective.metric,
        labels=tuple(classes.labels[as_given].tolist()),
        columns=columns and tuple(columns[at] for at in as_given),
        class_axis=classes.given_axis,
        logits=task.logits,
        _score_range=range_of(task.values, logits=task.logits),
    )


def _pooled_counts(predicted: LabelledTask, classes: Classes) -> Confusion:
    """The counts of every class, ignored or not, over all the sets."""
    missed = np.zeros(len(classes.labels))
    missed[classes.counted] = predicted.truth.missed.reshape(-1, classes.counted.sum()).sum(axis=0)
    pooled = predicted.pooled()
    pooled = replace(pooled, truth=replace(pooled.truth, missed=missed))
    return count_classes(pooled, classes._replace(counted=np.ones(len(missed), bool))).confusion


def _check_direction(p: Floats, truth: Ints, weights: Floats) -> None:
    """Warn if the true classes score lower than the others, judging by some of the items."""
    some = slice(None, None, p.size // _MOST_CHECKED | 1)
    is_true = truth[some] == np.arange(len(p))[:, None]
    each = np.broadcast_to(weights[some], is_true.shape)
    check_direction(p[:, some].ravel(), (each * is_true).ravel(), each.ravel())


def _candidates(
    p: Floats, truth: Ints, weights: Floats, counted: Bools, objective: Overlap, method: str
) -> Iterator[ClassRule]:
    """Argmax; then the gradient's rule at several strengths; then shifts of the priors."""
    argmax = ClassRule.argmax(len(p))
    yield argmax
    if not weights.any():
        return
    least = weights[weights > 0].min()
    support = np.maximum(np.bincount(truth, weights, len(p)), least)
    rarity = support.max() / support
    # Shifting the priors also undoes class weights, which the gradient would take at their word.
    shifts = [sign * strength for strength in _STRENGTHS for sign in (1, -1)]
    if not are_probabilities(p.min(), p.max()):
        spread = p.std(axis=0).mean()
        for shift in shifts:
            yield argmax._replace(offset=-shift * np.log(rarity) * spread / 2)
        return

    count = partial(count_expected, p, weights)
    steps = follow_gradient(count, np.maximum(p @ weights, least), counted, objective)
    scale, offset = max(steps, key=lambda step: step.value).rule
    for strength in _STRENGTHS:
        yield ClassRule(scale**strength, strength * ratio(offset, scale) * scale**strength)
    if method != "plugin":
        for shift in shifts:
            yield argmax._replace(scale=rarity**shift)
