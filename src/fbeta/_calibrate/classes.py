"""Calibration of exclusive classes: each class against the rest, then scaled to sum to one."""

import numpy as np

from fbeta._calibrate.calibration import Calibration
from fbeta._calibrate.fit import fit_curves
from fbeta._calibrate.odds import softmax, summing_to_one
from fbeta._core.sets import Grid
from fbeta._core.types import Array, Floats
from fbeta._data.backends.choice import open_array
from fbeta._data.classes import Classes
from fbeta._data.task import LabelledTask
from fbeta._data.truth import Truth


def class_probabilities(scores: Array, logits: bool) -> Array:
    """Scores with their classes on the last axis, through a softmax if they are `logits`."""
    return softmax(scores) if logits else scores


def one_against_rest(task: LabelledTask, classes: Classes) -> LabelledTask:
    """A task with a row of probabilities for each item, and a binary label for each class."""
    count = len(classes.labels)
    scores = np.moveaxis(task.values.dense(), classes.axis, -1)
    proba = class_probabilities(scores, task.logits).reshape(-1, count)
    is_true = task.truth.values.array.reshape(-1, 1) == np.arange(count)
    weights = task.item_weights()
    if weights is not None:
        weights = weights.ravel()
    return LabelledTask(
        values=open_array(proba, task.values.name),
        truth=Truth(open_array(is_true, "y_true"), missed=np.zeros(1), weights=weights),
        sets=Grid.whole(proba.shape),
        average="micro",
        objective=task.objective,
        checks_direction=task.checks_direction,
        threads=task.threads,
    )


def calibrate_classes(task: LabelledTask, classes: Classes) -> Calibration:
    """A calibration of each class's probability."""
    fit = fit_curves(one_against_rest(task, classes), by_column=True)
    return Calibration(fit.method, False, None, fit.curves)


def calibrated_classes(calibration: Calibration, proba: Array) -> Floats:
    """Apply the result of `calibrate_classes`, with the classes on the last axis."""
    each = calibration.predict(proba.reshape(-1, proba.shape[-1]))
    return summing_to_one(each).reshape(proba.shape)
