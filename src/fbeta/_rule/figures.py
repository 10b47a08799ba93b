"""How a rule does on its tuning rows, found by applying it."""

from dataclasses import replace

import numpy as np

from fbeta._core.arithmetic import ratio
from fbeta._core.measures import Confusion
from fbeta._core.types import Floats
from fbeta._data.classes import Classes
from fbeta._data.counts import count_classes, count_predictions
from fbeta._data.task import LabelledTask
from fbeta._rule.applying import predict_task
from fbeta._rule.rule import Rule


def with_figures(rule: Rule, task: LabelledTask) -> Rule:
    """The rule with its score, precision and recall on this task."""
    task = task.with_boolean_truth()
    predicted = task.with_values(predict_task(rule, task))
    score = count_predictions(predicted).mean_score(task.objective)
    missed = 0.0 if task.classes is not None else task.pooled_missed.squeeze()
    return with_counts(rule, score, pooled_counts(predicted), missed)


def with_counts(rule: Rule, score: float, pooled: Confusion, missed: Floats | float = 0) -> Rule:
    """The rule with this score, and with the figures of these `pooled_counts`.

    Binary labels may have `missed` some of their positives, which are then no items to select.
    """
    items = pooled.positives + pooled.negatives - missed
    if rule.class_axis is not None:
        items = pooled.selected.sum()
    figures = (pooled.precision, pooled.recall, np.minimum(ratio(pooled.selected, items), 1))
    precision, recall, rate = (each if each.ndim else float(each) for each in figures)
    return replace(rule, tuning_score=score, precision=precision, recall=recall, rate=rate)


def pooled_counts(predicted: LabelledTask) -> Confusion:
    """Over all the sets: for each class in the user's order, for each label, or in total."""
    if predicted.classes is not None:
        return _of_each_class(predicted, predicted.classes)
    counts = count_predictions(predicted).confusion
    if predicted.per_label:
        return counts
    return Confusion(*np.array(counts) @ predicted.set_weights)


def _of_each_class(predicted: LabelledTask, classes: Classes) -> Confusion:
    """Of every class, ignored or not."""
    missed = np.zeros(len(classes.labels))
    missed_by_set = predicted.truth.missed.reshape(-1, classes.counted.sum())
    missed[classes.counted] = predicted.set_weights @ missed_by_set
    pooled = predicted.pooled()
    pooled = replace(pooled, truth=replace(pooled.truth, missed=missed))
    counts = count_classes(pooled, classes._replace(counted=np.ones(len(missed), bool)))
    return Confusion(*np.take(counts.confusion, classes.as_given, axis=1))
