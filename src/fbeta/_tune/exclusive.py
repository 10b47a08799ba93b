"""Tuning a rule for exclusive classes.

A free search over every class's scale and offset overfits. The labels therefore only choose among
a dozen rules that theory suggests, argmax among them (docs/math.md, "Exclusive classes").
"""

from dataclasses import replace

import numpy as np

from fbeta._calibrate.calibration import calibrate_classes, calibrated_classes
from fbeta._core.arithmetic import first_best
from fbeta._core.jit import as_floats
from fbeta._core.messages import argument
from fbeta._core.threads import map_threads
from fbeta._core.types import Floats
from fbeta._data.classes import Classes, classes_first
from fbeta._data.counts import as_averaged, count_classes
from fbeta._data.score_scale import check_direction
from fbeta._data.task import LabelledTask, Task
from fbeta._decide.class_rules import ClassRule, assign
from fbeta._rule.blank import untuned_rule
from fbeta._rule.figures import pooled_counts, with_counts
from fbeta._rule.rule import Rule
from fbeta._tune.class_candidates import ClassItems, candidate_rules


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
    check_direction(task)

    def mean_score(candidate: ClassRule) -> float:
        return _mean_score(_predicted(task, p, candidate), classes)

    candidates = [ClassRule.argmax(len(p))]
    if weights.any():
        items = ClassItems(p, truth, weights, calibrated=None)
        if task.method != "plugin":
            candidates += candidate_rules(task, classes.counted, items)
        # No candidate of the micro average's own undoes class weights, so it borrows the plug-in's.
        if task.method == "plugin" or (task.average == "micro" and items.are_probabilities):
            calibrated = as_floats(calibrated_classes(calibrate_classes(task, classes), p.T).T)
            items = items._replace(calibrated=calibrated)
            candidates += candidate_rules(task, classes.counted, items)
    scores = np.nan_to_num(list(map_threads(mean_score, candidates, task.thread_count)))
    return _as_rule(task, classes, p, candidates[int(first_best(scores))])


def argmax_rule(task: LabelledTask, classes: Classes) -> Rule:
    """The rule that gives each item its likeliest class, with its figures on these rows."""
    p = _class_scores(task, classes, any_scale=True)
    return _as_rule(task, classes, p, ClassRule.argmax(len(p)))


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
