"""How a rule does on its tuning rows, found by applying it."""

from dataclasses import replace

import numpy as np

from fbeta._base.types import Floats
from fbeta._input.classes import Classes
from fbeta._input.task import LabelledTask
from fbeta._objectives.objective import Confusion
from fbeta._objectives.overlap import FBeta
from fbeta._scoring.counts import count_classes, count_predictions
from fbeta._thresholds.rule import Rule
from fbeta._thresholds.rules.applying import predict_task


def with_figures(rule: Rule, task: LabelledTask) -> Rule:
    """The rule with its score, precision and recall on this task."""
    task = task.with_boolean_truth()
    predicted = task.with_values(predict_task(rule, task))
    score = count_predictions(predicted).mean_score(task.objective)
    return with_counts(rule, score, pooled_counts(predicted))


def with_counts(rule: Rule, score: float, pooled: Confusion) -> Rule:
    """The rule with this score, and the precision and recall of these `pooled_counts`."""
    if pooled.tp.ndim:
        return replace(rule, tuning_score=score, precision=pooled.precision, recall=pooled.recall)
    return replace(
        rule, tuning_score=score, precision=float(pooled.precision), recall=float(pooled.recall)
    )


def pooled_counts(predicted: LabelledTask) -> Confusion:
    """Over all the sets: for each class in the user's order, for each label, or in total."""
    if predicted.classes is not None:
        return _of_each_class(predicted, predicted.classes)
    plain_mean = replace(predicted, objective=FBeta(zero_division=0))
    counts = count_predictions(plain_mean)
    if predicted.per_label:
        return counts.confusion
    return Confusion(*np.average(counts.confusion, axis=1, weights=_or_none(counts.weights)))


def _or_none(weights: Floats | None) -> Floats | None:
    return weights if weights is not None and weights.any() else None


def _of_each_class(predicted: LabelledTask, classes: Classes) -> Confusion:
    """Of every class, ignored or not."""
    missed = np.zeros(len(classes.labels))
    missed[classes.counted] = predicted.truth.missed.reshape(-1, classes.counted.sum()).sum(axis=0)
    pooled = predicted.pooled()
    pooled = replace(pooled, truth=replace(pooled.truth, missed=missed))
    counts = count_classes(pooled, classes._replace(counted=np.ones(len(missed), bool)))
    return Confusion(*np.take(counts.confusion, classes.as_given, axis=1))
