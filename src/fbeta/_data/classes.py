"""Exclusive classes: their labels, their axis in the scores, and their probabilities."""

from collections.abc import Collection, Hashable
from typing import NamedTuple

import numpy as np

from fbeta._core.arithmetic import copy_by_tiles, softmax
from fbeta._core.messages import argument, check_integer, listing
from fbeta._core.sets import parse_axes
from fbeta._core.types import Array, Axis, Bools, Data, Floats, Ints
from fbeta._data.backends.backend import Backend
from fbeta._data.backends.dense import Dense
from fbeta._data.checks import are_probabilities, check_finite, check_probabilities, describe_first
from fbeta._data.conversion import Names, are_unnamed, as_array, factorize

_MOST_COUNTED = 1 << 16


class Classes(NamedTuple):
    """The classes of a task, in the order in which the user's scores have them."""

    labels: Array
    counted: Bools  # Which of them count towards the mean.
    axis: int = -1  # Their axis among those of the scores. Predictions have none.
    given_axis: int = -1  # The same axis, as the user counted it.


class ClassAxis(NamedTuple):
    """Where the classes are in an array of scores."""

    position: int
    given: int  # Negative if the user counted from the end, which also suits a single case.
    size: int  # The number of classes.

    def item_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """Return the labels' shape, which is that of the scores without the classes."""
        return shape[: self.position] + shape[self.position + 1 :]

    def item_axes(self, axis: Axis, ndim: int) -> Axis:
        """Convert a user's ``axis``, which counts the scores' axes, to the labels' axes."""
        if axis is None:
            return None
        axes = parse_axes(axis, ndim)
        if self.position in axes:
            raise ValueError(
                f"{argument('axis')} includes {argument('class_axis')}, which is "
                f"{self.position}; it names the items' axes only. For a single case, which has no "
                f"axis of cases, count {argument('class_axis')} from the end"
            )
        return tuple(each - (each > self.position) for each in axes)


# The labels.


def parse_classes(classes: Data) -> Array:
    """Check that a user's ``classes`` are distinct labels, and keep their order."""
    given = as_array(classes, "classes")
    if given.ndim != 1 or not 0 < len(factorize(given, "classes")[0]) == len(given):
        raise ValueError(f"classes must be a list of distinct labels, not [{listing(given)}]")
    return given


def encode_classes(classes: Array | None, **labels: Array) -> tuple[Array, list[Ints]]:
    """Return the classes (by default the sorted labels), and each array as positions."""
    parts = {name: _distinct(array, name) for name, array in labels.items()}
    if classes is None:
        found = {key for keys, _ in parts.values() for key in keys.tolist()}
        try:
            classes = as_array(sorted(found), "classes")
        except TypeError:
            shown = listing(sorted(found, key=str))
            raise TypeError(f"the labels in {' and '.join(labels)} mix types: {shown}") from None
    position = {label: index for index, label in enumerate(classes.tolist())}
    encoded: list[Ints] = []
    for name, (keys, codes) in parts.items():
        for key in keys.tolist():
            if key not in position:
                fault = describe_first(labels[name], name, np.asarray(key, object).__eq__)
                raise ValueError(
                    f"{fault}, which is not one of the classes {listing(classes)}; list all the "
                    f"labels in {argument('classes')} or, if it marks true items to skip, pass "
                    + argument("ignore_index", key)
                )
        encoded.append(np.array([position[key] for key in keys.tolist()], np.intp)[codes])
    return classes, encoded


def counted_classes(classes: Array, ignored: Collection[Hashable]) -> Bools:
    """Mark the classes that count towards the mean."""
    labels = classes.tolist()
    name = argument("ignore_class")
    if unknown := [label for label in ignored if label not in labels]:
        raise ValueError(
            f"{name} is {listing(unknown)}, but the classes are {listing(classes)}; if it is a "
            f"class that does not occur here, list it in {argument('classes')} or leave {name} out"
        )
    counted = np.array([label not in ignored for label in labels], bool)
    if ignored and not counted.any():
        raise ValueError(f"{name} is {listing(ignored)}, and no other class is left")
    return counted


def _distinct(labels: Array, name: str) -> tuple[Array, Ints]:
    """Return the distinct labels and each item's index among them. Small integers are counted."""
    is_integer = labels.dtype.kind in "iu" and labels.size > 0
    if is_integer and 0 <= labels.min() <= labels.max() < _MOST_COUNTED:
        present = np.bincount(labels.reshape(-1).astype(np.intp, copy=False)) > 0
        return np.flatnonzero(present), (present.cumsum() - 1)[labels]
    keys, codes = factorize(labels, name)
    if keys.dtype.kind == "f" and (
        fault := describe_first(labels, name, lambda y: y != np.round(y))
    ):
        raise ValueError(f"{name} must hold class labels, but {fault}")
    return keys, codes


# The scores.


def parse_class_axis(scores: Backend, class_axis: object) -> ClassAxis:
    """Check that the scores have items, and at least two classes on this axis."""
    if isinstance(class_axis, tuple | list):
        raise TypeError(f"class_axis must be one axis, not {class_axis!r}")
    if not isinstance(scores, Dense):
        scores.dense()  # It refuses, with a remedy.
    ndim = len(scores.shape)
    (position,) = parse_axes(class_axis, ndim, "class_axis")
    if ndim < 2 or scores.shape[position] < 2:
        raise ValueError(
            f"{scores.name} needs an axis of items and at least two classes along class_axis, "
            f"but has the shape {scores.shape}"
        )
    given = check_integer(class_axis, "class_axis", -ndim)
    return ClassAxis(position, given, scores.shape[position])


def name_classes(scores: Backend, axis: ClassAxis, classes: Data) -> Array | None:
    """Return the classes in the order of the scores' axis, if the user or a frame names them."""
    columns = scores.columns
    if classes is None:
        return None if are_unnamed(columns) else as_array(columns, "columns")
    labels = parse_classes(classes)
    if len(labels) != axis.size:
        raise ValueError(
            f"classes lists {len(labels)}, but {scores.name} has {axis.size} on class_axis"
        )
    positions = columns_of_classes(columns, labels.tolist())
    return labels if positions is None else labels[positions.argsort()]


def columns_of_classes(columns: Names | None, classes: list[object]) -> Ints | None:
    """Return each class's column, if the columns bear the classes' names."""
    positions = {str(column): at for at, column in enumerate(columns or ())}
    wanted = list(map(str, classes))
    if are_unnamed(columns) or positions.keys() != set(wanted):
        return None
    return np.array([positions[label] for label in wanted])


def classes_first(scores: Backend, axis: int, *, logits: bool, any_scale: bool = False) -> Floats:
    """Return checked float64 probabilities (scores, if `any_scale`), with classes first."""
    moved = np.moveaxis(scores.dense(), axis, 0)
    p = copy_by_tiles(moved, np.float64) if moved.ndim == 2 else moved.astype(float, order="C")
    if logits or any_scale:
        with np.errstate(over="ignore", invalid="ignore"):
            seems_finite = np.isfinite(p.sum())
        if not seems_finite:
            check_finite(scores, scores.name)
    elif not are_probabilities(low := p.min(initial=0), high := p.max(initial=0)):
        check_probabilities(scores, scores.name)
    elif low < 0 or high > 1:
        np.clip(p, 0, 1, out=p)
    return softmax(p, axis=0, out=p) if logits else p
