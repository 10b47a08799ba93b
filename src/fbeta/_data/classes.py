"""Exclusive classes: class labels as positions on an axis of classes."""

from collections.abc import Collection, Hashable
from typing import NamedTuple

import numpy as np

from fbeta._core.messages import argument, listing
from fbeta._core.types import Array, Bools, Data, Ints
from fbeta._data.checks import first_place
from fbeta._data.conversion import as_array
from fbeta._data.keys import factorize

_MOST_COUNTED = 1 << 16


class Classes(NamedTuple):
    """The classes of a task, in the order in which the user's scores have them."""

    labels: Array
    counted: Bools  # Which count towards the mean.
    axis: int = -1  # Of the classes, among the axes of the scores. Predictions have none.
    given_axis: int = -1  # The same, as the user counted it.

    @property
    def as_given(self) -> Ints:
        """The identity: classes are already in the order of the user's axis."""
        return np.arange(len(self.labels))


def parse_classes(classes: Data) -> Array:
    """A user's ``classes``: distinct labels, in the order given."""
    given = as_array(classes, "classes")
    if given.ndim != 1 or not 0 < len(factorize(given, "classes")[0]) == len(given):
        raise ValueError(f"classes must be a list of distinct labels, not [{listing(given)}]")
    return given


def encode_classes(classes: Array | None, **labels: Array) -> tuple[Array, list[Ints]]:
    """The classes (by default, the sorted labels) and each named array as positions among them."""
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
                fault = first_place(labels[name], name, np.asarray(key, object).__eq__)
                raise ValueError(
                    f"{fault}, which is not one of the classes {listing(classes)}; list all the "
                    f"labels in {argument('classes')} or, if it marks true items to skip, pass "
                    + argument("ignore_index", key)
                )
        encoded.append(np.array([position[key] for key in keys.tolist()], np.intp)[codes])
    return classes, encoded


def counted_classes(classes: Array, ignored: Collection[Hashable]) -> Bools:
    """Which classes count towards the mean."""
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
    is_integer = labels.dtype.kind in "iu" and labels.size > 0
    if is_integer and 0 <= labels.min() <= labels.max() < _MOST_COUNTED:
        present = np.bincount(labels.reshape(-1).astype(np.intp, copy=False)) > 0
        return np.flatnonzero(present), (present.cumsum() - 1)[labels]
    keys, codes = factorize(labels, name)
    if keys.dtype.kind == "f" and (fault := first_place(labels, name, lambda y: y != np.round(y))):
        raise ValueError(f"{name} must hold class labels, but {fault}")
    return keys, codes
