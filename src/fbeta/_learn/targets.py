"""Parsing the `y` of every estimator: two classes, several classes, or a matrix of labels."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from fbeta._assess.score import score
from fbeta._core.constraints import NO_FLOORS, NO_ITEM_LIMITS, Floors, ItemLimits
from fbeta._core.measure_names import parse_objective
from fbeta._core.measures import Custom, Objective
from fbeta._core.messages import check_choice, listing, plain
from fbeta._core.types import Array, Bools, Data, Ints
from fbeta._data.arguments import Arguments, parse_floors
from fbeta._data.checks import describe_first
from fbeta._data.conversion import (
    Names,
    as_array,
    column_names,
    dimensions,
    is_missing,
    match_columns,
)
from fbeta._data.parsing import check_suits_classes
from fbeta._data.truth import binary_labels, distinct_labels
from fbeta._learn.feature_matrix import check_features, densified
from fbeta._learn.response import Response
from fbeta._moved import with_current_names
from fbeta._rule.rule import Rule

_AVERAGES = ("auto", "binary", "macro", "micro")
# A matrix of labels may hold only these pairs, since no pos_label could name another's positive.
_LABEL_VALUES = ({0, 1}, {-1, 1}, {0, 255})


class Targets(NamedTuple):
    """The parsed `y`, and what it takes to turn a prediction back into the user's labels."""

    truth: Array  # Each example's position among the classes, or a boolean matrix of labels.
    classes: Array
    average: str
    off_and_on: Array | None  # The two values of a matrix of labels, or None for a vector.

    @property
    def is_multilabel(self) -> bool:
        return self.off_and_on is not None

    def columns(self) -> Bools:
        """Return the truth with a column for each label or class, or only for a positive class."""
        if self.is_multilabel:
            return self.truth
        first = 1 if self.average == "binary" else 0
        return np.asarray(self.truth[:, None] == np.arange(first, len(self.classes)))


def parse_targets(y: Data, average: str, count: int) -> Targets:
    """Check `y` for `count` examples, and resolve ``average="auto"``."""
    check_choice(average, "average", _AVERAGES)
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None")
    labels = _dense(y)
    if len(labels) != count:
        raise ValueError(f"X and y must be equally long, but X has {count} and y {len(labels)}")
    if labels.ndim == 2 and labels.shape[1] > 1:
        return _from_matrix(labels, average)
    return _from_vector(column_or_1d(labels, warn=True), average)


def _from_vector(labels: Array, average: str) -> Targets:
    _check_class_labels(labels)
    if labels.dtype == bool:  # NumPy miscompares a True whose byte is not 1.
        labels = labels.view(np.uint8) > 0
    classes, truth = np.unique(labels, return_inverse=True)
    if len(classes) == 1:
        raise ValueError(
            f"y has only one class, {plain(classes[0])!r}; training needs positives and negatives"
        )
    if average == "micro":
        raise ValueError("average='micro' needs a matrix of labels: of classes it is accuracy")
    if average == "binary" and len(classes) > 2:
        raise ValueError(
            f"average='binary' needs two classes, not {len(classes)}; "
            "use 'macro', which has no positive class"
        )
    if average == "auto":
        average = "macro" if len(classes) > 2 else "binary"
    return Targets(truth, classes, average, None)


def _check_class_labels(labels: Array) -> None:
    if labels.dtype == object:
        if fault := describe_first(labels, "y", np.vectorize(is_missing)):
            raise ValueError(f"y has a missing label: {fault}")
        is_text = np.vectorize(lambda label: isinstance(label, str))
        if fault := describe_first(labels, "y", lambda part: is_text(part) != is_text(labels[:1])):
            raise TypeError(f"y must be all text or all numbers, but {fault}, unlike y[0]")
    if labels.dtype.kind == "f":
        check_features(labels, "y")
    check_classification_targets(labels)


def _from_matrix(labels: Array, average: str) -> Targets:
    if average == "binary":
        raise ValueError(f"y has {labels.shape[1]} columns; use average='macro' or 'micro'")
    found = distinct_labels(labels)
    if None not in found and not any(found <= pair for pair in _LABEL_VALUES):
        raise ValueError(
            f"y has the labels {listing(sorted(found, key=str))}, but a matrix must hold 0 and 1; "
            "compare it with the positive value, or fit a model to each column of classes"
        )
    truth, values = binary_labels(labels, None, "y")
    if (truth == truth[0]).all():
        raise ValueError("each column of y has only one class; training needs both")
    if average == "auto":
        average = "macro"
    return Targets(truth, np.arange(truth.shape[1]), average, np.array(values, labels.dtype))


def _dense(y: Data) -> Array:
    return as_array(densified(y), "y")


@dataclass(frozen=True)
class ClassifierTarget:
    """What `FBetaClassifier` predicts, and what it maximises."""

    response: Response
    labels: Array  # The answers: the negative and the positive label, or else all the classes.
    average: str
    objective: Objective
    floors: Floors
    item_limits: ItemLimits = NO_ITEM_LIMITS

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "goal" in state:  # The first release kept the measure and the floors in one object.
            goal = state.pop("goal")
            state["objective"] = parse_objective(**vars(goal.measure))
            state["floors"] = Floors(goal.min_precision, goal.min_recall, goal.max_rate)
        vars(self).update(with_current_names(state))

    @property
    def exclusive(self) -> bool:
        """Whether each row gets one of several classes, all of which count."""
        return not self.response.multilabel and self.response.positive is None

    @property
    def pos_label(self) -> Any:
        return None if self.response.positive is None else self.labels[1]

    @property
    def measure(self) -> dict[str, Any]:
        """The objective, as the public functions take it."""
        objective = self.objective
        metric = objective.function if isinstance(objective, Custom) else objective.metric
        return {"beta": objective.beta, "metric": metric, "zero_division": objective.zero_division}


def parse_classifier_target(
    y: Data, count: int, estimator: Any, objective: Objective, arguments: Arguments
) -> tuple[ClassifierTarget, Array]:
    """Check the wrapper's parameters beside `y`, and return its target and `Targets.truth`."""
    given = check_choice(arguments.average, "average", (*_AVERAGES, "samples"))
    targets = parse_targets(y, "auto" if given == "samples" else given, count)
    truth, classes, average, off_and_on = targets
    is_frozen = isinstance(estimator, FrozenEstimator)
    if is_frozen and off_and_on is None:
        classes, truth = _among_known_classes(estimator, classes, truth)
        if given == "auto" and len(classes) > 2:
            average = "macro"
    if arguments.pos_label is not None and average != "binary":
        raise ValueError("pos_label applies only to two classes under average='binary'")
    limits = ItemLimits.parse(arguments.min_items, arguments.max_items)
    response = Response(classes=classes, logits=not hasattr(estimator, "predict_proba"))

    if off_and_on is not None:
        if is_frozen:
            _check_label_order(estimator.estimator, column_names(y))
        if given == "samples":
            average = given
        label_count = len(classes) if average == "macro" else None
        floors = parse_floors(arguments, label_count, column_names(y))
        response = replace(response, multilabel=True)
        return ClassifierTarget(response, off_and_on, average, objective, floors, limits), truth

    if limits.given:
        raise ValueError("min_items and max_items limit a row's labels, but y is a vector")
    if given == "samples":
        raise ValueError("average='samples' needs a matrix of labels, but y is a vector of classes")
    if average == "macro":
        check_suits_classes(arguments)
        parse_floors(arguments, None)  # No floor is set, but their other keywords may be wrong.
        return ClassifierTarget(response, classes, average, objective, NO_FLOORS), truth
    positive = _positive_class(classes, arguments.pos_label)
    labels = classes[[1 - positive, positive]]
    floors = parse_floors(arguments, None)
    response = replace(response, positive=positive)
    return ClassifierTarget(response, labels, average, objective, floors), truth


def _among_known_classes(frozen: Any, classes: Array, truth: Ints) -> tuple[Array, Ints]:
    """Renumber the truth by a frozen model's classes, which may include some that `y` lacks."""
    known = np.sort(frozen.classes_)
    if unknown := [label for label in classes.tolist() if label not in known.tolist()]:
        raise ValueError(
            f"y has {listing(unknown)}, but the frozen estimator knows only {listing(known)}"
        )
    positions = np.array([known.tolist().index(label) for label in classes.tolist()])
    return known, positions[truth]


def _positive_class(classes: Array, pos_label: Hashable) -> int:
    """Return the position of the positive one of two classes."""
    if len(classes) > 2:
        raise ValueError(
            f"average='binary' needs two classes, but the estimator has {len(classes)}"
        )
    if pos_label is None:
        return 1
    if pos_label in classes.tolist():
        return int(classes.tolist().index(pos_label))
    message = f"pos_label is {pos_label!r}, but y has the classes {listing(classes)}"
    if classes.tolist() == [0, 1]:
        message += (
            ". Ensembles such as VotingClassifier renumber the classes: within one, "
            "pass pos_label=0 for the earlier class in sorted order, or 1 for the later"
        )
    raise ValueError(message)


def _check_label_order(model: Any, names: Names | None) -> None:
    """Refuse a frame of labels in another order than a fitted model's.

    Only this library's estimators remember the names of their labels.
    """
    known = getattr(model, "_label_names", None)
    if isinstance(rule := getattr(model, "rule_", None), Rule):
        known = rule.columns
    if known and names and names != known and set(names) == set(known):
        raise ValueError(
            f"the frozen estimator scores the labels {listing(known)}; "
            "give the columns of y in that order"
        )


def score_predictions(
    y: Data, predicted: Array, label_names: Names | None, average: str, **keywords: Any
) -> float:
    """Score an estimator's prediction, reading `y` as its `fit` would."""
    if predicted.ndim == 1 and dimensions(y) == 2:
        labels = _dense(y)
        if labels.shape[1] == 1:  # `fit` took such a column for a vector.
            y = labels[:, 0]
    predicted = match_columns(predicted, label_names, column_names(y), "the model")
    classes = None if average == "binary" else _numeric_classes(y, predicted)
    return score(y, predicted, average=average, classes=classes, **keywords)


def _numeric_classes(y: Data, predicted: Array) -> Array | None:
    """List the classes that occur, so that `score` does not take -1 or 255 for a void label."""
    if predicted.ndim > 1 or predicted.dtype.kind not in "iuf":
        return None
    labels = _dense(y)
    if labels.dtype.kind not in "iuf" or not np.isfinite(labels).all():
        return None  # `score` names the fault.
    return np.union1d(labels, predicted)
