"""From out-of-fold scores to the rule of `FBetaClassifier`, and to its held-out score."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fbeta._assess.cross_prediction import by_rows, cross_decide, cross_tune
from fbeta._calibrate.calibration import calibrate, calibrate_classes
from fbeta._core.types import Array, Data
from fbeta._data.arguments import Arguments
from fbeta._data.checks import factorize
from fbeta._data.counts import count_predictions
from fbeta._data.folds import Splits, make_folds
from fbeta._data.parsing import parse_scores
from fbeta._data.task import LabelledTask
from fbeta._learn.wrapper.decider import Decider
from fbeta._learn.wrapper.out_of_fold import OutOfFold
from fbeta._learn.wrapper.target import LabelledRows, Target
from fbeta._rule.rule import Rule
from fbeta._tune.tuning import best_rule

_FOLDS = 5


class Tuned(NamedTuple):
    """What the out-of-fold scores have taught."""

    rule: Rule
    decider: Decider | None  # What predicts in the rule's place, under "expected".
    held_out_score: float  # NaN if the rows are too few.


def learn_rule(
    target: Target, method: str, rows: LabelledRows, found: OutOfFold, seed: int
) -> Tuned:
    """Tune on the out-of-fold scores."""
    decides = method == "expected"
    truth = rows.truth
    if target.response.positive is not None:
        truth = truth == target.response.positive
    tested = _tested_rows(rows._replace(truth=truth), found)
    scores = found.scores
    if method != "empirical" and target.average == "macro" and not target.floors.given:
        scores = found.informative()  # These scores get calibrated, which constants would skew.

    task = _tuning_task(target, "auto" if decides else method, tested, scores)
    rule = replace(best_rule(task), labels=tuple(target.labels.tolist()))
    decider = None
    if decides:
        if task.classes is None:
            calibration = calibrate(
                tested.truth,
                scores,
                logits=task.logits,
                lower_is_positive=False,
                sample_weight=tested.weights,
            )
        else:
            calibration = calibrate_classes(task, task.classes)
        decider = Decider(target, calibration, seen=np.asarray(truth.any(axis=0)))
    return Tuned(rule, decider, _held_out_score(by_rows(task), decides, seed))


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


def _tuning_task(target: Target, method: str, tested: LabelledRows, scores: Data) -> LabelledTask:
    arguments = Arguments(
        average=target.average,
        sample_weight=tested.weights,
        groups=tested.groups,
        method=method,
        logits=target.response.logits,
        lower_is_positive=False,  # `Diagnosis` judges the direction, allowing for the folds.
    )
    if target.exclusive:
        arguments = arguments._replace(class_axis=1, classes=np.arange(len(target.labels)))
    task = parse_scores(tested.truth, scores, arguments)
    return replace(
        task, objective=target.objective, floors=target.floors, item_limits=target.item_limits
    )


def _held_out_score(task: LabelledTask, decides: bool, seed: int) -> float:
    folds = make_folds(task, _FOLDS, seed)
    if folds is None:
        return math.nan
    splits = Splits(folds)
    try:
        predicted = cross_decide(task, splits) if decides else cross_tune(task, splits)
    except ValueError:  # A fold is too small to meet the floors, or has no weight.
        return math.nan
    return count_predictions(task.with_values(predicted)).mean_score(task.objective)
