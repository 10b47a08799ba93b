"""Scores with an axis of exclusive classes."""

from typing import NamedTuple

import numpy as np

from fbeta._core.memory import copy_by_tiles
from fbeta._core.messages import argument
from fbeta._core.scalars import check_integer
from fbeta._core.types import Array, Axis, Data, Floats, Ints
from fbeta._data.backends.backend import Backend
from fbeta._data.backends.dense import Dense
from fbeta._data.checks import are_probabilities, check_finite, check_probabilities
from fbeta._data.classes import parse_classes
from fbeta._data.conversion import as_array
from fbeta._data.grouping import parse_axes
from fbeta._data.names import Names, are_unnamed


class ClassAxis(NamedTuple):
    """Where the classes are in an array of scores."""

    position: int
    given: int  # Negative if the user counted from the end, which also suits a single case.
    size: int

    def item_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """The shape of the labels: that of the scores, without the classes."""
        return shape[: self.position] + shape[self.position + 1 :]

    def item_axes(self, axis: Axis, ndim: int) -> Axis:
        """A user's ``axis``, which counts the scores' axes, as axes of the labels."""
        if axis is None:
            return None
        axes = parse_axes(axis, ndim)
        if self.position in axes:
            raise ValueError(
                f"{argument('axis')} includes {argument('class_axis')}, which is "
                f"{self.position}; it names the items' axes only"
            )
        return tuple(each - (each > self.position) for each in axes)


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
    """Each class's column, if the columns bear the classes' names."""
    positions = {str(column): at for at, column in enumerate(columns or ())}
    wanted = list(map(str, classes))
    if are_unnamed(columns) or positions.keys() != set(wanted):
        return None
    return np.array([positions[label] for label in wanted])


def classes_first(scores: Backend, axis: int, *, logits: bool, any_scale: bool = False) -> Floats:
    """Checked float64 probabilities (scores, if `any_scale`), with the classes first."""
    moved = np.moveaxis(scores.dense(), axis, 0)
    p = copy_by_tiles(moved, np.float64) if moved.ndim == 2 else moved.astype(float, order="C")
    low = p.min(initial=0)
    high = p.max(initial=0)
    if logits or any_scale:
        if not np.isfinite([low, high]).all():
            check_finite(scores, scores.name)
    elif not are_probabilities(low, high):
        check_probabilities(scores, scores.name)
    elif low < 0 or high > 1:
        np.clip(p, 0, 1, out=p)
    if logits:
        with np.errstate(over="ignore", under="ignore"):
            p -= p.max(axis=0)
            np.exp(p, out=p)
            p /= p.sum(axis=0)
    return p
