"""Each row's prediction by what was learnt from the other folds."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fbeta._assess.long_vectors import cross_tune_long, is_long_vector
from fbeta._assess.predictions import with_safe_squares
from fbeta._calibrate.calibration import (
    Calibration,
    calibrate_classes,
    calibrated_classes,
    class_probabilities,
)
from fbeta._calibrate.curve_fit import fit_curves
from fbeta._core.types import Data
from fbeta._data.checks import check_finite
from fbeta._data.classes import Classes
from fbeta._data.folds import Splits
from fbeta._data.task import LabelledTask
from fbeta._decide.decide import best_decision
from fbeta._rule.applying import predict_task
from fbeta._rule.rule import Rule
from fbeta._tune.tuning import best_rule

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


def cross_tune(task: LabelledTask, splits: Splits) -> Data:
    """Each tested row's prediction by the rule that the task's method finds on its split."""
    if splits.pairs is None and is_long_vector(task, splits.folds):
        return cross_tune_long(task, splits.folds)
    if task.floors.confidence is not None and not task.floors.skips_infeasible:
        return cross_apply(task, splits, _surest_rule)
    return cross_apply(task, splits, best_rule)


def _surest_rule(task: LabelledTask) -> Rule:
    """The rule of a split, with each label's floors as sure as its rows can make them.

    A split has fewer rows than the whole, so it may not certify what the whole does. If it then
    selected nothing, the held-out figures would say little about the final rule.
    """

    def rule_at(confidence: float | None) -> Rule:
        floors = task.floors._replace(confidence=confidence, skips_infeasible=True)
        return best_rule(replace(task, floors=floors))

    asked = task.floors.confidence
    assert asked is not None
    rule = rule_at(asked)
    if task.floors.given.keys() == {"max_rate"}:  # Selecting nothing is then an answer.
        return rule
    for confidence in [*np.linspace(asked, 0.5, _EASINGS + 1)[1:].tolist(), None]:
        is_settled = np.greater(np.asarray(rule.rate), 0)
        if is_settled.all():
            break
        eased = rule_at(confidence)
        threshold, rate = (
            np.where(is_settled, getattr(rule, name), getattr(eased, name))[()]
            for name in ("threshold", "rate")
        )
        rule = replace(rule, threshold=threshold, rate=rate)
    return rule


def cross_apply(task: LabelledTask, splits: Splits, learn: Callable[[LabelledTask], Rule]) -> Data:
    """Each tested row's prediction by the rule that `learn` finds on its split."""
    parts = [
        predict_task(learn(task.take(train)), task.take(test)) for train, test in splits.sides()
    ]
    return task.values.in_memory("cross-validation").interleave(parts, splits.folds)


def cross_decide(task: LabelledTask, splits: Splits) -> Data:
    """`decide` on all the tested rows at once, each calibrated within its split."""
    values = task.values.in_memory("cross-validation")
    parts = []
    for train, test in splits.sides():
        calibration = learn_calibration(task.take(train))
        scores = values.take(test).array
        if task.classes is None:
            parts.append(calibration.predict(scores))
        else:
            parts.append(calibrated_classes(calibration, class_probabilities(scores, task.logits)))
    return decided_on(values.interleave(parts, splits.folds), splits.tested(task))


def decided_on(proba: Data, task: LabelledTask) -> Data:
    """What `decide` predicts from these probabilities, in place of the task's scores."""
    return decided(replace(task.with_values(proba), logits=False))


def decided(task: LabelledTask) -> Data:
    """What `decide` predicts, in the form of the truth."""
    if task.objective.ignore_empty:  # An empty set does not count, so staying empty never pays.
        task = replace(task, objective=replace(task.objective, zero_division=0.0))
    decision = best_decision(task)
    return decision.selected if decision.labels is None else decision.labels


def learn_calibration(task: LabelledTask) -> Calibration:
    """That of "decide_calibrated"."""
    if task.classes is not None:
        return _calibrate_as_given(task, task.classes)
    # Columns are labels under an average, or as the sets of a sparse matrix. Pixels share one
    # curve, and so do a query's documents, which the next query will not have.
    are_sparse_sets = task.sets.spans_rows and not task.values.is_complete
    are_labels = task.average != "binary" or are_sparse_sets
    by_column = len(task.values.shape) == 2 and are_labels
    fit = fit_curves(task.pooled(), by_column=by_column)
    return Calibration(
        fit.method, task.logits, task.values.columns if by_column else None, fit.curves
    )


def _calibrate_as_given(task: LabelledTask, classes: Classes) -> Calibration:
    """A calibration of exclusive classes in the user's order, which is the rule's."""
    order = classes.as_given
    scores = task.values.dense().take(order, classes.axis)
    positions = task.truth.values.holding(order.argsort()[task.truth.values.array])
    as_given = replace(task.with_values(scores), truth=replace(task.truth, values=positions))
    return calibrate_classes(as_given, classes)
