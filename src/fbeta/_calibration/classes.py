"""Calibration of exclusive classes: each class against the rest, then scaled to sum to one."""

import numpy as np

from fbeta._calibration.calibration import Calibration
from fbeta._calibration.fit import fit_curves
from fbeta._core.truth import parse_labelled
from fbeta._core.types import Array, Floats, Ints


def class_probabilities(scores: Array, logits: bool) -> Array:
    """Scores with their classes on the last axis, through a softmax if they are `logits`."""
    if not logits:
        return scores
    odds = np.exp(scores.astype(np.float64) - scores.max(axis=-1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=-1, keepdims=True))


def calibrate_classes(truth: Ints, proba: Array, row_weights: Array | None) -> Calibration:
    """Fit to `truth`, which holds positions on the last axis of `proba`."""
    count = proba.shape[-1]
    data = parse_labelled(
        truth.reshape(-1, 1) == np.arange(count),
        proba.reshape(-1, count),
        "scores",
        average="micro",
        sample_weight=None if row_weights is None else np.repeat(row_weights, truth[:1].size),
    )
    fit = fit_curves(data, logits=False, by_column=True)
    return Calibration(fit.method, False, None, fit.curves)


def calibrated_classes(calibration: Calibration, proba: Array) -> Floats:
    """Apply the result of `calibrate_classes`."""
    each = calibration.predict(proba.reshape(-1, proba.shape[-1])) + np.finfo(float).tiny
    return np.asarray(each / each.sum(axis=1, keepdims=True)).reshape(proba.shape)
