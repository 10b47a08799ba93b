"""What `FBetaClassifier` is asked to predict, and how it learns to from out-of-fold scores."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator

from fbeta._arrays.names import Names, column_names
from fbeta._base.messages import listing, quietly
from fbeta._base.scalars import check_choice
from fbeta._base.types import Array, Bools, Data, Floats, Ints
from fbeta._calibration.calibrate import calibrate
from fbeta._calibration.calibration import Calibration
from fbeta._calibration.classes import calibrate_classes, calibrated_classes, class_probabilities
from fbeta._estimators.targets import parse_targets
from fbeta._estimators.wrapper.folds import OutOfFold
from fbeta._estimators.wrapper.models import Reader
from fbeta._expected.decide import decide
from fbeta._input.arguments import Arguments
from fbeta._input.classes import encode_classes
from fbeta._input.keys import factorize
from fbeta._input.parsing import parse_scores
from fbeta._input.task import LabelledTask
from fbeta._objectives.constraints import Floors
from fbeta._scoring.counts import count_predictions
from fbeta._thresholds.rule import Rule
from fbeta._thresholds.tuning import best_rule
from fbeta._validation.cross_prediction import by_rows, cross_decide, cross_tune
from fbeta._validation.folds import make_folds

_FOLDS = 5


@dataclass(frozen=True)
class Target:
    """The kind of target, and what is to be maximised on it."""

    reader: Reader
    labels: Array  # What to answer with: the negative and the positive, or the classes.
    average: str
    keywords: dict[str, Any]  # Of `tune`: the measure, and any floors.

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "goal" in state:  # The first release kept the keywords in objects of their own.
            goal = vars(state.pop("goal"))
            floors = Floors(*(goal[name] for name in Floors._fields))
            state["keywords"] = vars(goal["measure"]) | floors.given
        self.__dict__.update(state)

    @property
    def floors(self) -> list[str]:
        """The names of those that are set."""
        return [name for name in Floors._fields if name in self.keywords]

    @property
    def exclusive(self) -> bool:
        """Whether each row gets one of several classes, all of which count."""
        return not self.reader.multilabel and self.reader.positive is None

    @property
    def measure(self) -> dict[str, Any]:
        """The keywords ``beta``, ``metric`` and ``zero_division``."""
        return {name: self.keywords[name] for name in ("beta", "metric", "zero_division")}

    @property
    def scoring(self) -> dict[str, Any]:
        """The keywords of `score`."""
        pos_label = None if self.reader.positive is None else self.labels[1]
        return self.measure | {"average": self.average, "pos_label": pos_label}


@dataclass(frozen=True)
class Decider:
    """``method="expected"``: from a batch's scores to positions in `Target.labels`."""

    task: Target
    calibration: Calibration
    seen: Bools  # Whether each label ever was positive.

    def __call__(self, scores: Floats) -> Ints:
        """Calibrate, then decide."""
        target = self.task
        if target.exclusive:
            proba = class_probabilities(scores, target.reader.logits)
            with quietly():  # The scores are the model's own, so their scale is right.
                proba = calibrated_classes(self.calibration, proba)
            return np.asarray(decide(proba, class_axis=1, **target.measure).labels)
        with quietly():
            proba = self.calibration.predict(scores) * self.seen
        return np.asarray(decide(proba, average=target.average, **target.measure).selected, np.intp)


def parse_target(
    y: Data, rows: int, estimator: Any, average: str, pos_label: Hashable, keywords: dict[str, Any]
) -> tuple[Target, Array]:
    """The target, and `y` as class numbers or as a boolean matrix."""
    check_choice(average, "average", ("auto", "binary", "macro", "micro", "samples"))
    targets = parse_targets(y, "auto" if average == "samples" else average, rows)
    classes, logits = targets.classes, not hasattr(estimator, "predict_proba")
    if pos_label is not None and targets.average != "binary":
        raise ValueError("pos_label applies only to two classes under average='binary'")
    if targets.off_and_on is not None:
        if isinstance(estimator, FrozenEstimator):
            _check_label_order(estimator.estimator, column_names(y))
        average = "macro" if average == "auto" else average
        return Target(
            Reader(classes, None, True, logits), targets.off_and_on, average, keywords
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
        if floors := [name for name in Floors._fields if name in keywords]:
            raise ValueError(f"{floors[0]} does not apply to exclusive classes")
        return Target(Reader(classes, None, False, logits), classes, "macro", keywords), truth
    if len(classes) > 2:
        raise ValueError(
            f"average='binary' needs two classes, but the estimator has {len(classes)}"
        )
    if pos_label is not None and pos_label not in classes.tolist():
        raise ValueError(_unknown_positive(pos_label, classes))
    positive = 1 if pos_label is None else classes.tolist().index(pos_label)
    labels = classes[[1 - positive, positive]]
    return Target(Reader(classes, positive, False, logits), labels, "binary", keywords), truth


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
    target: Target,
    method: str,
    truth: Array,
    found: OutOfFold,
    weights: Array | None,
    groups: Ints | None,
    seed: int,
) -> tuple[Rule, Decider | None, float | None]:
    """The rule, what decides in its place under "expected", and the held-out score."""
    logits, positive = target.reader.logits, target.reader.positive
    truth = truth if positive is None else truth == positive
    calibrates = method != "empirical" and target.average == "macro" and not target.floors
    # A row that was tested several times must not be tuned on and held out at once.
    units = factorize(found.rows if groups is None else groups[found.rows], "groups")[1]
    arguments = Arguments(
        **target.keywords,
        average=target.average,
        class_axis=1 if target.exclusive else None,
        classes=np.arange(len(target.labels)) if target.exclusive else None,
        sample_weight=None if weights is None else weights[found.rows],
        groups=None if units.max() + 1 == len(units) else units,
        method="auto" if method == "expected" else method,
        logits=logits,
    )
    scores = found.informative() if calibrates else found.scores
    task = parse_scores(truth[found.rows], scores, arguments)
    rule = replace(best_rule(task), labels=tuple(target.labels.tolist()))

    decider = None
    if method == "expected":
        if task.classes is None:
            weights = arguments.sample_weight
            calibration = calibrate(truth[found.rows], scores, logits=logits, sample_weight=weights)
        else:
            calibration = calibrate_classes(task, task.classes)
        decider = Decider(target, calibration, np.asarray(truth.any(axis=0)))
    return rule, decider, _held_out_score(by_rows(task), method == "expected", seed)


def _held_out_score(task: LabelledTask, decides: bool, seed: int) -> float | None:
    folds = make_folds(task, _FOLDS, seed)
    if folds is None:
        return None
    try:
        predicted = cross_decide(task, folds) if decides else cross_tune(task, folds)
    except ValueError:  # A fold is too small to meet the floors, or has no weight.
        return None
    return count_predictions(task.with_values(predicted)).mean_score(task.objective)
