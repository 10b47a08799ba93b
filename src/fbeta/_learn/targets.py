"""The `y` of every estimator: two classes, several classes, or a matrix of labels."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from fbeta._assess.score import score
from fbeta._core.messages import check_choice, listing, plain
from fbeta._core.types import Array, Bools, Data
from fbeta._data.checks import first_place
from fbeta._data.conversion import (
    Names,
    as_array,
    column_names,
    dimensions,
    is_missing,
    match_columns,
)
from fbeta._data.truth import binary_labels, distinct_labels
from fbeta._learn.feature_matrix import check_features, densified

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
    check_choice(average, "average", ("auto", "binary", "macro", "micro"))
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
        if fault := first_place(labels, "y", np.vectorize(is_missing)):
            raise ValueError(f"y has a missing label: {fault}")
        is_text = np.vectorize(lambda label: isinstance(label, str))
        if fault := first_place(labels, "y", lambda part: is_text(part) != is_text(labels[:1])):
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


def _dense(y: Data) -> Array:
    return as_array(densified(y), "y")
