"""Each row's prediction by what was learnt from the other folds."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fbeta._assess.long_vectors import cross_tune_long, is_long_vector
from fbeta._assess.predictions import with_safe_squares
from fbeta._core.types import Data
from fbeta._data.checks import check_finite
from fbeta._data.classes import Classes
from fbeta._data.folds import Splits
from fbeta._data.task import LabelledTask
from fbeta._rule.pipeline import Pipeline
from fbeta._rule.predictors import Predictor, Threshold
from fbeta._tune.fitted_rule import Fit
from fbeta._tune.methods.empirical import EMPIRICAL
from fbeta._tune.methods.expected import BatchDecision
from fbeta._tune.methods.method import Method

_EASINGS = 4  # The steps by which a split's confidence may fall to a half.


def by_rows(task: LabelledTask) -> LabelledTask:
    """The task ready to be cut into folds: rows first, any classes last, and plain labels."""
    task.values.in_memory("cross-validation")
    task = replace(with_safe_squares(task).with_boolean_truth(), checks_direction=False)
    if task.classes is None:
        return replace(task, values=task.values.named(None))
    check_finite(task.values, task.values.name)  # While a fault still has the user's own place.
    scores = np.moveaxis(task.values.dense(), task.classes.axis, -1)
    classes = Classes(np.arange(len(task.classes.labels)), task.classes.counted, scores.ndim - 1)
    return replace(task.with_values(scores), classes=classes)


def cross_predict(methods: Sequence[Method], task: LabelledTask, splits: Splits) -> dict[str, Data]:
    """Return each method's prediction for the tested rows, none of which saw its own label."""
    found = {}
    if EMPIRICAL in methods and splits.pairs is None and is_long_vector(task, splits.folds):
        found[EMPIRICAL.name] = cross_tune_long(task, splits.folds)
    remaining = [method for method in methods if method.name not in found]
    if remaining:
        by_split = [_fit_all(remaining, task.take(train)) for train, _ in splits]
        for method, pipelines in zip(remaining, zip(*by_split, strict=True), strict=True):
            found[method.name] = _predict_tests(pipelines, task, splits)
    return {method.name: found[method.name] for method in methods}


def _fit_all(methods: Sequence[Method], training: LabelledTask) -> list[Pipeline[Predictor]]:
    """Fit every method to one task, so that those which start from the same model share it."""
    must_certify = training.floors.confidence is not None and not training.floors.skips_infeasible
    fit = _surest_fit if must_certify else Method.fit
    return [fit(method, training).pipeline(training) for method in methods]


def _predict_tests(
    pipelines: Sequence[Pipeline[Predictor]], task: LabelledTask, splits: Splits
) -> Data:
    tests = zip(pipelines, (task.take(test) for _, test in splits), strict=True)
    first = pipelines[0]
    if not isinstance(first.predictor, BatchDecision):
        return splits.join([pipeline.predict(test) for pipeline, test in tests])
    # Only the calibration is learnt. The decision is made for all the tested rows at once.
    tested = splits.tested(task)
    if first.calibration is not None:
        proba = splits.join([pipeline.prepared(test).values.array for pipeline, test in tests])
        tested = replace(tested.with_values(proba), logits=False)
    return first._replace(calibration=None).predict(tested)


def _surest_fit(method: Method, task: LabelledTask) -> Fit:
    """Fit a split's thresholds, with each label's floors as sure as its rows can make them.

    A split has fewer rows than the whole, so it may not certify what the whole does. If it then
    selected nothing, the held-out figures would say little about the final rule.
    """

    def fit_at(confidence: float | None) -> Fit:
        floors = task.floors._replace(confidence=confidence, skips_infeasible=True)
        return method.fit(replace(task, floors=floors))

    asked = task.floors.confidence
    assert asked is not None
    fit = fit_at(asked)
    may_select_nothing = task.floors.given.keys() == {"max_rate"}
    if may_select_nothing or not isinstance(fit.predictor, Threshold):
        return fit
    thresholds = fit.predictor.values
    is_settled = np.greater(fit.figures_on(task).rate, 0)
    for confidence in [*np.linspace(asked, 0.5, _EASINGS + 1)[1:].tolist(), None]:
        if is_settled.all():
            break
        eased = fit_at(confidence)
        assert isinstance(eased.predictor, Threshold)
        thresholds = np.where(is_settled, thresholds, eased.predictor.values)[()]
        is_settled |= np.greater(eased.figures_on(task).rate, 0)
    return Fit(Threshold(thresholds))
