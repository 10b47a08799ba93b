"""The approaches that `evaluate` sets side by side, and each one's held-out prediction."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from fbeta._assess.held_out import cross_tune
from fbeta._assess.study import Study
from fbeta._calibration.calibrate import calibrate
from fbeta._calibration.classes import calibrate_classes, calibrated_classes, class_probabilities
from fbeta._core.arrays import is_sparse
from fbeta._core.sparse import keep_entries
from fbeta._core.types import Ints
from fbeta._expected.decide import decide

# From the simplest to use to the most demanding.
DESCRIPTIONS = {
    "default": "the default cut",
    "plugin": "the plug-in threshold",
    "empirical": "the empirical threshold",
    "shared": "one threshold for all labels",
    "decide": "decide on the raw probabilities",
    "decide_calibrated": "decide on calibrated probabilities",
}
TUNE_KEYWORDS: dict[str, dict[str, Any]] = {
    "plugin": {"method": "plugin"},
    "empirical": {"method": "empirical"},
    "shared": {"average": "binary", "axis": 0},
}


def predictions(
    study: Study, folds: Ints, measure: Mapping[str, Any], logits: bool
) -> dict[str, Any]:
    """The prediction of each approach that applies. None has seen a row's own label."""
    tuned = ["plugin", "empirical"]
    if not study.classes and study.average in ("macro", "weighted"):
        tuned.append("shared")
    found = {"default": _default(study, logits)}
    for name in tuned:
        found[name] = cross_tune(study, folds, **measure, logits=logits, **TUNE_KEYWORDS[name])
    found["decide"] = _decide(study, study.scores, measure, logits)
    found["decide_calibrated"] = cross_decide(study, folds, measure, logits)
    return found


def cross_decide(study: Study, folds: Ints, measure: Mapping[str, Any], logits: bool) -> Any:
    """`decide` on all rows at once, each calibrated by the other folds."""
    return _decide(study, study.cross_predict(folds, partial(_calibrator, logits)), measure, False)


def _default(study: Study, logits: bool) -> Any:
    if study.classes:
        return study.scores.argmax(axis=-1)
    cut = 0 if logits else 0.5
    if is_sparse(study.scores):
        return keep_entries(study.scores, study.scores.data >= cut)
    return study.scores >= cut


def _decide(study: Study, proba: Any, measure: Mapping[str, Any], logits: bool) -> Any:
    decision = decide(proba, **measure, **study.sets, logits=logits)
    return decision.labels if study.classes else decision.selected


def _calibrator(logits: bool, part: Study) -> Callable[[Any], Any]:
    truth, scores, weights = part.truth, part.scores, part.weights
    if part.classes:
        calibration = calibrate_classes(truth, class_probabilities(scores, logits), weights)
        return lambda new: calibrated_classes(calibration, class_probabilities(new, logits))
    columns_are_labels = scores.ndim == 2 and part.average != "binary"
    if not (columns_are_labels or is_sparse(scores)):  # Pixels, say, share one curve.
        weights = None if weights is None else np.repeat(weights, truth[:1].size)
        truth, scores = truth.ravel(), scores.ravel()
    return calibrate(truth, scores, logits=logits, sample_weight=weights).predict
