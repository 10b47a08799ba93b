"""What `FBetaClassifier` is asked to predict, and how it learns to from out-of-fold scores."""

from collections.abc import Hashable
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator

from fbeta._assess.approaches import cross_decide
from fbeta._assess.held_out import cross_tune
from fbeta._assess.study import Study
from fbeta._calibration.calibrate import calibrate
from fbeta._calibration.calibration import Calibration
from fbeta._calibration.classes import calibrate_classes, calibrated_classes, class_probabilities
from fbeta._core.arrays import Names, column_names
from fbeta._core.classes import encode_classes
from fbeta._core.keys import factorize
from fbeta._core.messages import listing, quietly
from fbeta._core.scalars import check_choice
from fbeta._core.types import Array, Bools, Data, Floats, Ints
from fbeta._estimators.classifier_folds import OutOfFold
from fbeta._estimators.classifier_models import Reader
from fbeta._estimators.learner_input import parse_targets
from fbeta._expected.decide import decide
from fbeta._scoring.score import score
from fbeta._thresholds.goal import Goal
from fbeta._thresholds.rule import Rule
from fbeta._thresholds.tune import tune

_FOLDS = 5


@dataclass(frozen=True)
class Task:
    """The kind of target, and what is to be maximised on it."""

    reader: Reader
    labels: Array  # What to answer with: the negative and the positive, or the classes.
    average: str
    goal: Goal

    @property
    def exclusive(self) -> bool:
        """Whether each row gets one of several classes, all of which count."""
        return not self.reader.multilabel and self.reader.positive is None

    @property
    def measure(self) -> dict[str, Any]:
        """The keywords ``beta``, ``metric`` and ``zero_division``."""
        return asdict(self.goal.measure)

    @property
    def scoring(self) -> dict[str, Any]:
        """The keywords of `score`."""
        pos_label = None if self.reader.positive is None else self.labels[1]
        return self.measure | {"average": self.average, "pos_label": pos_label}


@dataclass(frozen=True)
class Decider:
    """``method="expected"``: from a batch's scores to positions in `Task.labels`."""

    task: Task
    calibration: Calibration
    seen: Bools  # Whether each label ever was positive.

    def __call__(self, scores: Floats) -> Ints:
        """Calibrate, then decide."""
        task = self.task
        if task.exclusive:
            proba = class_probabilities(scores, task.reader.logits)
            with quietly():  # The scores are the model's own, so their scale is right.
                proba = calibrated_classes(self.calibration, proba)
            return np.asarray(decide(proba, class_axis=1, **task.measure).labels)
        with quietly():
            proba = self.calibration.predict(scores) * self.seen
        return np.asarray(decide(proba, average=task.average, **task.measure).selected, np.intp)


def parse_task(
    y: Data, rows: int, estimator: Any, average: str, pos_label: Hashable, goal: Goal
) -> tuple[Task, Array]:
    """The task, and `y` as class numbers or as a boolean matrix."""
    check_choice(average, "average", ("auto", "binary", "macro", "micro", "samples"))
    targets = parse_targets(y, "auto" if average == "samples" else average, rows)
    classes, logits = targets.classes, not hasattr(estimator, "predict_proba")
    if pos_label is not None and targets.average != "binary":
        raise ValueError("pos_label applies only to two classes under average='binary'")
    if targets.off_and_on is not None:
        if isinstance(estimator, FrozenEstimator):
            _check_label_order(estimator.estimator, column_names(y))
        average = "macro" if average == "auto" else average
        return Task(
            Reader(classes, None, True, logits), targets.off_and_on, average, goal
        ), targets.truth
    if average == "samples":
        raise ValueError("average='samples' needs a matrix of labels, but y is a vector of classes")

    truth = targets.truth.argmax(axis=1) if targets.average == "macro" else targets.truth[:, 0] * 1
    if isinstance(estimator, FrozenEstimator):  # It may know classes that these rows lack.
        known = np.sort(estimator.classes_)
        if unknown := [label for label in classes.tolist() if label not in known.tolist()]:
            raise ValueError(
                f"y has {listing(unknown)}, but the frozen estimator knows only {listing(known)}"
            )
        classes, truth = known, encode_classes(known, y=classes[truth])[1][0]
    if targets.average == "macro" or (len(classes) > 2 and average == "auto"):
        if goal.constraints:
            raise ValueError(f"{next(iter(goal.constraints))} does not apply to exclusive classes")
        return Task(Reader(classes, None, False, logits), classes, "macro", goal), truth
    if len(classes) > 2:
        raise ValueError(
            f"average='binary' needs two classes, but the estimator has {len(classes)}"
        )
    if pos_label is not None and pos_label not in classes.tolist():
        raise ValueError(_unknown_positive(pos_label, classes))
    positive = 1 if pos_label is None else classes.tolist().index(pos_label)
    labels = classes[[1 - positive, positive]]
    return Task(Reader(classes, positive, False, logits), labels, "binary", goal), truth


def _check_label_order(model: Any, names: Names | None) -> None:
    """Refuse a frame of labels in another order than a fitted model's. Only ours keep theirs."""
    known = getattr(model, "_label_names", None)
    if isinstance(rule := getattr(model, "rule_", None), Rule):
        known = rule.columns
    if known and names and names != known and set(names) == set(known):
        raise ValueError(
            f"the frozen estimator scores the labels {listing(known)}; "
            "give the columns of y in that order"
        )


def _unknown_positive(pos_label: Hashable, classes: Array) -> str:
    message = f"pos_label is {pos_label!r}, but y has the classes {listing(classes)}"
    if classes.tolist() != [0, 1]:
        return message
    return (
        f"{message}. Ensembles such as VotingClassifier renumber the classes: within one, "
        "pass pos_label=0 for the earlier class in sorted order, or 1 for the later"
    )


def learn_rule(
    task: Task,
    method: str,
    truth: Array,
    found: OutOfFold,
    weights: Array | None,
    groups: Ints | None,
    seed: int,
) -> tuple[Rule, Decider | None, float | None]:
    """The rule, what decides in its place under "expected", and the held-out score."""
    logits, positive = task.reader.logits, task.reader.positive
    truth = truth if positive is None else truth == positive
    calibrates = method != "empirical" and task.average == "macro" and not task.goal.constraints
    # A row that was tested several times must not be tuned on and held out at once.
    units = factorize(found.rows if groups is None else groups[found.rows], "groups")[1]
    study = Study(
        truth=truth[found.rows],
        scores=found.informative() if calibrates else found.scores,
        average=task.average,
        axis=None,
        keys=None,
        weights=None if weights is None else weights[found.rows],
        missed=None,
        groups=None if units.max() + 1 == len(units) else units,
        classes=len(task.labels) if task.exclusive else 0,
    )
    search: dict[str, Any] = {**task.measure, **task.goal.constraints}
    search |= {"method": "auto" if method == "expected" else method, "logits": logits}
    rule = tune(study.truth, study.scores, **study.sets, **study.amounts, **search)
    rule = replace(rule, labels=tuple(task.labels.tolist()))

    decider = None
    if method == "expected":
        if task.exclusive:
            proba = class_probabilities(study.scores, logits)
            calibration = calibrate_classes(study.truth, proba, study.weights)
        else:
            calibration = calibrate(
                study.truth, study.scores, logits=logits, sample_weight=study.weights
            )
        decider = Decider(task, calibration, np.asarray(truth.any(axis=0)))
    return rule, decider, _held_out_score(study, task, search, method == "expected", seed)


def _held_out_score(
    study: Study, task: Task, search: dict[str, Any], decides: bool, seed: int
) -> float | None:
    if (folds := study.folds(_FOLDS, seed)) is None:
        return None
    try:
        if decides:
            predicted = cross_decide(study, folds, task.measure, task.reader.logits)
        else:
            predicted = cross_tune(study, folds, **search)
    except ValueError:  # A fold is too small to meet the constraints, or has no weight.
        return None
    return score(study.truth, predicted, **task.measure, **study.scoring)
