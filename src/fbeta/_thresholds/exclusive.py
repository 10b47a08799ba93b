"""Tuning a rule for exclusive classes.

A free search over every class's scale and offset overfits. The labels therefore only choose among
a dozen rules that theory suggests, argmax among them (docs/math.md, "Exclusive classes").
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fbeta._base.arithmetic import first_best, ratio
from fbeta._base.messages import argument
from fbeta._base.types import Bools, Floats, Ints
from fbeta._calibration.classes import calibrated_classes
from fbeta._engine.memory import as_floats
from fbeta._engine.threads import map_threads
from fbeta._expected.classes.class_kernels import assign, count_expected
from fbeta._expected.classes.class_rule import ClassRule, follow_gradient
from fbeta._expected.classes.sharing import likeliest_kept
from fbeta._input.checks import are_probabilities
from fbeta._input.class_scores import classes_first
from fbeta._input.classes import Classes
from fbeta._input.direction import check_direction
from fbeta._input.task import LabelledTask, Task
from fbeta._objectives.objective import Confusion, Objective
from fbeta._objectives.overlap import FBeta, Overlap
from fbeta._scoring.counts import as_averaged, count_classes
from fbeta._thresholds.rule import Rule
from fbeta._thresholds.rules.blank import calibrate_as_given, untuned_rule
from fbeta._thresholds.rules.figures import pooled_counts, with_counts
from fbeta._thresholds.rules.steps import Steps

_STRENGTHS = (0.25, 0.5, 0.75, 1.0)
_MOST_CHECKED = 1 << 12


def tune_classes(task: LabelledTask, classes: Classes) -> Rule:
    """The best of the candidate rules on these rows."""
    if task.method == "stacked":
        raise ValueError(
            f"{argument('method', 'stacked')} is for a matrix of labels; to calibrate exclusive "
            f"classes, use {argument('method', 'plugin')}"
        )
    p = _class_scores(task, classes, any_scale=task.method == "empirical")
    truth = task.truth.values.array.reshape(-1)
    weights = task.item_weights()
    weights = np.ones(len(truth)) if weights is None else weights.astype(np.float64).ravel()
    _check_direction(p, truth, weights)
    calibration = None
    if task.method == "plugin" and weights.any():
        calibration = calibrate_as_given(task, classes)
        given = calibrated_classes(calibration, p[classes.as_given].T).T
        p = as_floats(given[classes.as_given.argsort()])

    def mean_score(candidate: ClassRule) -> float:
        return _mean_score(_predicted(task, p, candidate), classes)

    candidates = [ClassRule.argmax(len(p))]
    if weights.any():
        candidates += _candidates(task, classes.counted, _Items(p, truth, weights))
    scores = np.nan_to_num(list(map_threads(mean_score, candidates, task.thread_count)))
    rule = _as_rule(task, classes, p, candidates[int(first_best(scores))])
    return replace(rule, _steps=Steps(calibration=calibration))


def argmax_rule(task: LabelledTask, classes: Classes) -> Rule:
    """The rule that gives each item its likeliest class, with its figures on these rows."""
    p = _class_scores(task, classes, any_scale=True)
    return _as_rule(task, classes, p, ClassRule.argmax(len(p)))


class _Items(NamedTuple):
    """All the items of a task. `p` has a row a class."""

    p: Floats
    truth: Ints
    weights: Floats

    @property
    def are_probabilities(self) -> bool:
        return are_probabilities(self.p.min(), self.p.max())


def _class_scores(task: Task, classes: Classes, *, any_scale: bool) -> Floats:
    p = classes_first(task.values, classes.axis, logits=task.logits, any_scale=any_scale)
    return as_floats(p.reshape(len(p), p[0].size))


def _predicted(task: LabelledTask, p: Floats, rule: ClassRule) -> LabelledTask:
    return task.with_values(assign(p, *rule).reshape(task.sets.shape))


def _mean_score(predicted: LabelledTask, classes: Classes) -> float:
    return as_averaged(predicted, count_classes(predicted, classes)).mean_score(predicted.objective)


def _as_rule(task: LabelledTask, classes: Classes, p: Floats, chosen: ClassRule) -> Rule:
    predicted = _predicted(task, p, chosen)
    as_given = classes.as_given
    rule = replace(untuned_rule(task), scale=chosen.scale[as_given], offset=chosen.offset[as_given])
    return with_counts(rule, _mean_score(predicted, classes), pooled_counts(predicted))


def _check_direction(p: Floats, truth: Ints, weights: Floats) -> None:
    """Warn if the true classes score lower than the others, judging by some of the items."""
    some = slice(None, None, p.size // _MOST_CHECKED | 1)
    is_true = truth[some] == np.arange(len(p))[:, None]
    each = np.broadcast_to(weights[some], is_true.shape)
    check_direction(p[:, some].ravel(), (each * is_true).ravel(), each.ravel())


def _candidates(task: LabelledTask, counted: Bools, items: _Items) -> Iterator[ClassRule]:
    """The gradient's rule at several strengths, or a cut on the background; then shifted priors."""
    # The candidates follow a gradient that only the measures of overlap have.
    guide = task.objective if isinstance(task.objective, Overlap) else FBeta()
    p, truth, weights = items
    least = weights[weights > 0].min()
    support = np.maximum(np.bincount(truth, weights, len(p)), least)
    if task.average == "micro":
        if not counted.all():
            yield _background_cut(task, counted, items, guide)
        return
    argmax = ClassRule.argmax(len(p))
    rarity = support.max() / support
    # Shifting the priors also undoes class weights, which the gradient would take at their word.
    shifts = [sign * strength for strength in _STRENGTHS for sign in (1, -1)]
    if not items.are_probabilities:
        spread = p.std(axis=0).mean()
        for shift in shifts:
            yield argmax._replace(offset=-shift * np.log(rarity) * spread / 2)
        return

    worth = counted / rarity if task.average == "weighted" else counted.astype(np.float64)
    count = partial(count_expected, p, weights)
    steps = follow_gradient(count, np.maximum(p @ weights, least), worth, guide)
    scale, offset = max(steps, key=lambda step: step.value).rule
    for strength in _STRENGTHS:
        yield ClassRule(scale**strength, strength * ratio(offset, scale) * scale**strength)
    if task.method != "plugin":
        for shift in shifts:
            yield argmax._replace(scale=rarity**shift)


def _background_cut(task: LabelledTask, counted: Bools, items: _Items, guide: Overlap) -> ClassRule:
    """The likeliest counted class if it reaches a threshold, and otherwise the background.

    Scores that are no probabilities have no common zero, so the background's is subtracted.
    """
    p, truth, weights = items
    best = likeliest_kept(p, counted)
    evidence = p[best, np.arange(len(best))]
    if not items.are_probabilities:
        evidence = evidence - p[~counted].max(axis=0)
    hits = (best == truth).astype(np.float64)
    counts_as_true = counted[truth].astype(np.float64)
    objective: Objective = guide
    if task.method == "plugin":  # Expected counts are steadier than the labels' own.
        hits = evidence
        counts_as_true = p[counted].sum(axis=0)
    else:
        objective = task.objective

    order = np.flatnonzero(weights)
    order = order[np.argsort(-evidence[order])]
    upper = np.append(evidence[order[0]] + 2, evidence[order])
    lower = np.append(evidence[order], evidence[order[-1]] - 2)
    edges = np.flatnonzero(upper > lower)
    tp = np.append(0, (weights * hits)[order].cumsum())[edges]
    selected = np.append(0, weights[order].cumsum())[edges]
    positives = weights @ counts_as_true
    fn = np.maximum(positives - tp, 0) + task.truth.missed.sum()
    negatives = np.full(len(edges), weights.sum() * counted.sum() - positives)
    edge = edges[first_best(objective(Confusion(tp, selected - tp, fn, negatives)))]
    threshold = (lower[edge] + upper[edge]) / 2
    scale = counted if items.are_probabilities else np.ones(len(p))
    return ClassRule(scale.astype(np.float64), np.where(counted, threshold, 0.0))
