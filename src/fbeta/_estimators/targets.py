"""What the learners accept: matrices of rows, lists of bags, and three kinds of target."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from fbeta._arrays.conversion import as_array, as_numbers, dimensions, is_missing
from fbeta._arrays.names import Names, column_names, match_columns
from fbeta._base.messages import listing, plain
from fbeta._base.scalars import check_choice
from fbeta._base.types import Array, Bools, Data
from fbeta._input.checks import first_place
from fbeta._input.labels import binary_labels, distinct_labels
from fbeta._margin.bags import Bags

# The solver squares sums of features, and then multiplies those squares.
_LARGEST_FEATURE = 1e50
# What a matrix of labels may hold. There is no pos_label for any other pair.
_LABEL_VALUES = ({0, 1}, {-1, 1}, {0, 255})


class Targets(NamedTuple):
    """Labels as a (examples, columns) truth, and how to turn a prediction back into labels."""

    truth: Bools
    classes: Array
    average: str
    off_and_on: Array | None  # The two values of a multi-label matrix; None for a vector.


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


def shaped_like(y: Data, predicted: Array) -> Data:
    """A `y` of one column as the vector that `fit` took it for; any other as it is."""
    if predicted.ndim == 1 and dimensions(y) == 2:
        labels = _dense(y)
        return labels[:, 0] if labels.shape[1] == 1 else y
    return y


def _dense(y: Data) -> Array:
    return as_array(y.toarray() if sparse.issparse(y) else y, "y")


def _from_vector(labels: Array, average: str) -> Targets:
    if labels.dtype == object:
        if fault := first_place(labels, "y", np.vectorize(is_missing)):
            raise ValueError(f"y has a missing label: {fault}")
        is_text = np.vectorize(lambda label: isinstance(label, str))
        if fault := first_place(labels, "y", lambda part: is_text(part) != is_text(labels[:1])):
            raise TypeError(f"y must be all text or all numbers, but {fault}, unlike y[0]")
    if labels.dtype.kind == "f":
        check_features(labels, "y")
    check_classification_targets(labels)
    classes = np.unique(labels)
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
    if average == "macro" or len(classes) > 2:
        return Targets(labels[:, None] == classes, classes, "macro", None)
    return Targets(labels[:, None] == classes[1:], classes, "binary", None)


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
    average = "macro" if average == "auto" else average
    return Targets(truth, np.arange(truth.shape[1]), average, np.array(values, labels.dtype))


def check_features(X: Data, name: str) -> None:
    """Refuse NaN, infinity and values so large that training would overflow."""
    values = X.data if sparse.issparse(X) else X
    if values.size and not max(float(values.max()), -float(values.min())) <= _LARGEST_FEATURE:
        fault = first_place(X, name, lambda part: ~(np.abs(part, dtype=float) <= _LARGEST_FEATURE))
        raise ValueError(
            f"{name} must be finite (no NaN or inf) and within ±{_LARGEST_FEATURE:g}, but {fault}"
        )


def parse_bags(X: Data, columns: Names | None) -> tuple[Bags, Names | None]:
    """Stack a list of bags. Frames are matched by name to `columns`, or else to the first."""
    if sparse.issparse(X) or hasattr(X, "columns") or not hasattr(X, "__len__"):
        raise TypeError(
            f"X must be a list of bags, each an (instances, features) matrix, "
            f"not a {type(X).__name__}"
        )
    if len(X) == 0:
        raise ValueError("X has no bags")
    bags: list[Any] = []
    for index, given in enumerate(X):
        name = f"X[{index}]"
        columns = columns or column_names(given)
        bag = match_columns(_bag(given, name), column_names(given), columns, name)
        if bags and bag.shape[1] != bags[0].shape[1]:
            raise ValueError(
                f"all bags need the same features, but X[0] has {bags[0].shape[1]} "
                f"and {name} has {bag.shape[1]}"
            )
        bags.append(bag)
    if any(map(sparse.issparse, bags)):
        blocks = [bag if sparse.issparse(bag) else sparse.csr_array(bag) for bag in bags]
        instances = sparse.csr_array(sparse.vstack(blocks, format="csr"))
    else:
        instances = np.ascontiguousarray(np.concatenate(bags))
    return Bags(instances, np.cumsum([0, *(bag.shape[0] for bag in bags)])), columns


def _bag(given: Data, name: str) -> Data:
    if not sparse.issparse(given) and not hasattr(given, "__len__"):
        raise TypeError(f"{name} must be an (instances, features) matrix, not {given!r}")
    bag = given.tocsr() if sparse.issparse(given) else as_numbers(given, name)
    if bag.shape[0] == 0:
        raise ValueError(f"{name} is an empty bag; each bag needs at least one instance")
    if bag.ndim != 2 or bag.shape[1] == 0:
        remedy = "; for one row an example use FBetaSVC" if bag.ndim == 1 else ""
        raise ValueError(
            f"X must be a list of bags, each an (instances, features) matrix, but {name} has "
            f"shape {bag.shape}{remedy}"
        )
    bag = bag.astype(float, casting="same_kind", copy=False)
    check_features(bag, name)
    return bag
