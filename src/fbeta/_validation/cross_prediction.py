"""Each row's prediction by what was learnt from the other folds."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from fbeta._base.types import Array, Data, Floats
from fbeta._calibration.calibration import Calibration
from fbeta._calibration.classes import calibrate_classes, calibrated_classes, class_probabilities
from fbeta._calibration.fit import fit_curves
from fbeta._expected.deciding import best_decision
from fbeta._input.checks import check_finite
from fbeta._input.classes import Classes
from fbeta._input.task import LabelledTask
from fbeta._thresholds.tuning import best_rule
from fbeta._uncertainty.units import with_safe_squares
from fbeta._validation.long_vectors import cross_tune_long, is_long_vector
from fbeta._validation.splits import Splits


def by_rows(task: LabelledTask) -> LabelledTask:
    """The task ready to be cut into folds: rows first, any classes last, and plain labels."""
    task.values.in_memory("cross-validation")
    task = with_safe_squares(task).with_boolean_truth()
    if task.classes is None:
        return replace(task, values=task.values.named(None))
    check_finite(task.values, task.values.name)  # While a fault still has the user's own place.
    scores = np.moveaxis(task.values.dense(), task.classes.axis, -1)
    classes = Classes(np.arange(len(task.classes.labels)), task.classes.counted, scores.ndim - 1)
    return replace(task.with_values(scores), classes=classes)


def for_tuning(task: LabelledTask) -> LabelledTask:
    """With the nearest average that can be tuned for. Weighting labels moves no threshold."""
    if task.average == "weighted" or task.classes is not None:
        return replace(task, average="macro")
    return task


def cross_tune(task: LabelledTask, splits: Splits) -> Data:
    """Each tested row's prediction by the rule that the task's method finds on its split."""
    if splits.pairs is None and is_long_vector(task, splits.folds):
        return cross_tune_long(task, splits.folds)

    def learn(part: LabelledTask) -> Callable[[Data], Data]:
        return best_rule(part).predict

    return _cross_predict(for_tuning(task), splits, learn)


def cross_decide(task: LabelledTask, splits: Splits) -> Data:
    """`decide` on all the tested rows at once, each calibrated within its split."""
    proba = _cross_predict(task, splits, _learn_calibration)
    return decided(replace(splits.tested(task).with_values(proba), logits=False))


def decided(task: LabelledTask) -> Data:
    """What `decide` predicts, in the form of the truth."""
    decision = best_decision(task)
    return decision.selected if decision.labels is None else decision.labels


def _cross_predict(
    task: LabelledTask, splits: Splits, learn: Callable[[LabelledTask], Callable[[Data], Data]]
) -> Data:
    values = task.values.in_memory("cross-validation")
    parts = []
    for train, test in splits.sides():
        predict = learn(task.take(train))
        parts.append(predict(values.take(test).array))
    return values.interleave(parts, splits.folds)


def _learn_calibration(task: LabelledTask) -> Callable[[Data], Data]:
    if task.classes is not None:
        return partial(_calibrate_classes, calibrate_classes(task, task.classes), task.logits)
    # Columns are labels if the user averages over them, or stores few. Pixels share one curve.
    are_labels = task.average != "binary" or not task.values.is_complete
    fit = fit_curves(task.pooled(), by_column=len(task.values.shape) == 2 and are_labels)
    return Calibration(fit.method, task.logits, None, fit.curves).predict


def _calibrate_classes(calibration: Calibration, logits: bool, scores: Array) -> Floats:
    return calibrated_classes(calibration, class_probabilities(scores, logits))
