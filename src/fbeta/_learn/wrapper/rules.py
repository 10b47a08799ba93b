"""From out-of-fold scores to the rule of `FBetaClassifier`, and to its held-out score."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fbeta._assess.cross_prediction import by_rows, cross_predict
from fbeta._calibrate.calibration import calibrate, fit_calibration
from fbeta._core.types import Array, Data, Floats, Ints
from fbeta._data.arguments import Arguments
from fbeta._data.checks import factorize
from fbeta._data.counts import count_predictions
from fbeta._data.folds import Splits, make_folds
from fbeta._data.parsing import parse_probabilities, parse_scores
from fbeta._data.task import LabelledClassTask, LabelledTask
from fbeta._learn.wrapper.out_of_fold import OutOfFold
from fbeta._learn.wrapper.target import LabelledRows, Target
from fbeta._rule.pipeline import Pipeline
from fbeta._rule.predictors import Predictor
from fbeta._rule.rule import Rule
from fbeta._tune.methods.expected import DECIDE_CALIBRATED, EXPECTED, BatchDecision
from fbeta._tune.methods.method import Method
from fbeta._tune.methods.plugin import AUTO
from fbeta._tune.tune import tuned_rule

_FOLDS = 5


class Tuned(NamedTuple):
    """What the out-of-fold scores have taught."""

    rule: Rule
    batch_pipeline: Pipeline[Predictor] | None  # Under "expected", it predicts in the rule's place.
    held_out_score: float  # NaN if the rows are too few.


def learn_rule(
    target: Target, method: Method, rows: LabelledRows, found: OutOfFold, seed: int
) -> Tuned:
    """Tune on the out-of-fold scores."""
    truth = rows.truth
    if target.response.positive is not None:
        truth = truth == target.response.positive
    tested = _tested_rows(rows._replace(truth=truth), found)
    scores = found.scores
    if method.needs_probabilities and target.average == "macro" and not target.floors.given:
        scores = found.informative()  # These scores get calibrated, which constants would skew.

    task = _tuning_task(target, tested, scores)
    # A classifier's rows are no sets, so "expected" calibrates and then decides on whole batches.
    # A row that comes alone gets the thresholds of "auto".
    decides = method is EXPECTED
    rule = tuned_rule(task, AUTO if decides else method)
    rule = replace(rule, labels=tuple(target.labels.tolist()))
    if not decides:
        return Tuned(rule, None, _held_out_score(by_rows(task), method, seed))
    if isinstance(task, LabelledClassTask):
        pipeline = Pipeline(BatchDecision(), fit_calibration(task))
    else:
        calibration = calibrate(
            tested.truth,
            scores,
            logits=task.logits,
            lower_is_positive=False,
            sample_weight=tested.weights,
        )
        predictor = BatchDecision(possible_labels=np.asarray(truth.any(axis=0)))
        pipeline = Pipeline(predictor, calibration, target.item_limits)
    return Tuned(rule, pipeline, _held_out_score(by_rows(task), DECIDE_CALIBRATED, seed))


def predict_batch(pipeline: Pipeline[Predictor], target: Target, scores: Floats) -> Ints:
    """Return the positions in `Target.labels` that are best for the batch as a whole."""
    arguments = Arguments(average=target.average, logits=target.response.logits)
    if target.exclusive:
        arguments = arguments._replace(class_axis=1)
    task, _ = parse_probabilities(scores, arguments)
    return np.asarray(pipeline.predict(replace(task, objective=target.objective)), np.intp)


def is_batch(target: Target, scores: Floats) -> bool:
    """Tell whether there is a choice. Alone, a row has nothing to lose by being selected."""
    return len(scores) > 1 or target.average == "samples" or target.objective.empty > 0


def _tested_rows(rows: LabelledRows, found: OutOfFold) -> LabelledRows:
    """What is known of the row behind each out-of-fold score."""
    # A row that was tested several times must not be tuned on and held out at once.
    keys: Array = found.rows if rows.groups is None else rows.groups[found.rows]
    _, groups = factorize(keys, "groups")
    return LabelledRows(
        truth=rows.truth[found.rows],
        weights=None if rows.weights is None else rows.weights[found.rows],
        groups=None if groups.max() + 1 == len(groups) else groups,
    )


def _tuning_task(target: Target, tested: LabelledRows, scores: Data) -> LabelledTask:
    arguments = Arguments(
        average=target.average,
        sample_weight=tested.weights,
        groups=tested.groups,
        logits=target.response.logits,
        lower_is_positive=False,  # `Diagnosis` judges the direction, allowing for the folds.
    )
    if target.exclusive:
        arguments = arguments._replace(class_axis=1, classes=np.arange(len(target.labels)))
    task = parse_scores(tested.truth, scores, arguments)
    return replace(
        task, objective=target.objective, floors=target.floors, item_limits=target.item_limits
    )


def _held_out_score(task: LabelledTask, method: Method, seed: int) -> float:
    folds = make_folds(task, _FOLDS, seed)
    if folds is None:
        return math.nan
    splits = Splits(folds)
    try:
        predicted = cross_predict([method], task, splits)[method.name]
    except ValueError:  # A fold is too small to meet the floors, or has no weight.
        return math.nan
    return count_predictions(task.with_values(predicted)).mean_score(task.objective)
