"""Exclusive classes: class labels as positions on an axis of classes."""

from collections.abc import Hashable

import numpy as np

from fbeta._core.arrays import as_array
from fbeta._core.checks import first_place
from fbeta._core.keys import factorize
from fbeta._core.messages import argument, listing
from fbeta._core.types import Array, Bools, Data, Ints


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
                    f"labels in {argument('classes')} or, if it marks items to skip, leave them out"
                )
        encoded.append(np.array([position[key] for key in keys.tolist()], np.intp)[codes])
    return classes, encoded


def counted_classes(classes: Array, ignore_class: Hashable) -> Bools:
    """Which classes count towards the mean."""
    counted = np.array([ignore_class is None or c != ignore_class for c in classes.tolist()], bool)
    if ignore_class is not None and counted.all():
        raise ValueError(
            f"{argument('ignore_class')} is {ignore_class!r}, but the classes are "
            f"{listing(classes)}; if it is a class that does not occur here, list it in "
            f"{argument('classes')} or leave {argument('ignore_class')} out"
        )
    if classes.size and not counted.any():
        raise ValueError(
            f"{argument('ignore_class')} is {ignore_class!r}, the only class: nothing is left"
        )
    return counted


def _distinct(labels: Array, name: str) -> tuple[Array, Ints]:
    if labels.dtype.kind in "iu" and labels.size and 0 <= labels.min() <= labels.max() < 1 << 16:
        present = np.bincount(labels.reshape(-1).astype(np.intp, copy=False)) > 0
        return np.flatnonzero(present), (present.cumsum() - 1)[labels]
    keys, codes = factorize(labels, name)
    if keys.dtype.kind == "f" and (fault := first_place(labels, name, lambda y: y != np.round(y))):
        raise ValueError(f"{name} must hold class labels, but {fault}")
    return keys, codes
