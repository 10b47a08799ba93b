"""Scores with an axis of exclusive classes."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fbeta._core.arrays import (
    Names,
    are_unnamed,
    as_array,
    as_numbers,
    column_names,
    copy_by_tiles,
)
from fbeta._core.checks import are_probabilities, check_finite, check_probabilities
from fbeta._core.classes import parse_classes
from fbeta._core.messages import argument
from fbeta._core.scalars import check_integer
from fbeta._core.sets import Sets, parse_axes, parse_sets
from fbeta._core.types import Array, Axis, Data, Floats, Ints


@dataclass(frozen=True)
class ClassScores:
    """A user's array, and what its axis of classes is called."""

    values: Array
    class_axis: int
    classes: Array | None  # As the user gave them, or else the frame's column names.
    columns: Names | None
    name: str
    order: Ints  # Where each class stood on the user's axis.
    given_axis: int  # Negative if the user counted from the end, which also suits a single case.

    @classmethod
    def parse(cls, data: Data, name: str, class_axis: object, classes: Data) -> Self:
        """Check the shape. Columns that bear the classes' names are put in their order."""
        values = as_numbers(data, name)
        if isinstance(class_axis, tuple | list):
            raise TypeError(f"class_axis must be one axis, not {class_axis!r}")
        (axis,) = parse_axes(class_axis, values.ndim, "class_axis")
        given_axis = check_integer(class_axis, "class_axis", -values.ndim)
        count = values.shape[axis]
        if values.ndim < 2 or count < 2:
            raise ValueError(
                f"{name} needs an axis of items and at least two classes along class_axis, "
                f"but has the shape {values.shape}"
            )
        names = column_names(data) if axis == 1 else None
        if classes is None:
            named = None if are_unnamed(names) else as_array(names, "columns")
            return cls(values, axis, named, names, name, np.arange(count), given_axis)
        classes, order = parse_classes(classes), np.arange(count)
        if len(classes) != count:
            raise ValueError(f"classes lists {len(classes)}, but {name} has {count} on class_axis")
        texts = [str(column) for column in names or ()]
        if not are_unnamed(names) and set(texts) == set(wanted := list(map(str, classes.tolist()))):
            order = np.array([texts.index(label) for label in wanted])
            values, names = values[:, order], tuple(np.array(names, object)[order])
        return cls(values, axis, classes, names, name, order, given_axis)

    @property
    def count(self) -> int:
        """The number of classes."""
        return int(self.values.shape[self.class_axis])

    @property
    def item_shape(self) -> tuple[int, ...]:
        """The shape of the labels: that of the scores, without the classes."""
        return self.values.shape[: self.class_axis] + self.values.shape[self.class_axis + 1 :]

    def label_axes(self, axis: Axis) -> Axis:
        """A user's ``axis``, which counts the scores' axes, as axes of the labels."""
        if axis is None:
            return None
        axes = parse_axes(axis, self.values.ndim)
        if self.class_axis in axes:
            raise ValueError(
                f"{argument('axis')} includes {argument('class_axis')}, which is "
                f"{self.class_axis}; it names the items' axes only"
            )
        return tuple(each - (each > self.class_axis) for each in axes)

    def groups(self, average: str, axis: Axis, by: Data) -> Sets:
        """The groups of items within which each class is a set."""
        if average not in ("binary", "macro"):
            raise ValueError(
                f"exclusive classes are macro-averaged, so {argument('average')} "
                f"cannot be {average!r}"
            )
        whole = "micro" if axis is None and by is None else "binary"
        return parse_sets(self.item_shape, whole, self.label_axes(axis), by, "the items")

    def by_class(self, logits: bool, *, any_scale: bool = False) -> Floats:
        """Checked float64 probabilities (scores, if `any_scale`), with the classes first."""
        moved = np.moveaxis(self.values, self.class_axis, 0)
        p = copy_by_tiles(moved, np.float64) if moved.ndim == 2 else moved.astype(float, order="C")
        low, high = p.min(initial=0), p.max(initial=0)
        if logits or any_scale:
            if not np.isfinite([low, high]).all():
                check_finite(self.values, self.name)
        elif not are_probabilities(low, high):
            check_probabilities(self.values, self.name)
        elif low < 0 or high > 1:
            np.clip(p, 0, 1, out=p)
        if logits:
            with np.errstate(over="ignore", under="ignore"):
                np.exp(np.subtract(p, p.max(axis=0), out=p), out=p)
                p /= p.sum(axis=0)
        return p


def has_classes(class_axis: object, classes: object, ignore_class: object) -> bool:
    """Whether a call is about exclusive classes."""
    if class_axis is None and (classes is not None or ignore_class is not None):
        raise ValueError(
            f"{argument('classes')} and {argument('ignore_class')} describe exclusive classes: "
            f"pass {argument('class_axis')} too"
        )
    return class_axis is not None
