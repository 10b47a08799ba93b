"""Binary labels: which values occur, and which one is the positive."""

from collections.abc import Hashable, Set
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from fbeta._core.messages import advice, argument, listing, plain
from fbeta._core.types import Array, Bools, Data
from fbeta._data.backends.backend import Backend
from fbeta._data.backends.choice import open_array
from fbeta._data.checks import first_place
from fbeta._data.conversion import is_missing

# The pairs that need no pos_label. In each, the positive is the value above zero.
_CONVENTIONS = ((0, 1), (-1, 1), (0, 255))
_ENOUGH_TO_LIST = 7
# What segmentation data sets and PyTorch's losses use.
USUAL_VOID = (255, -100, 65535)


class Labels(NamedTuple):
    """The two values of binary labels. `negative` is None if it never occurred and has no name."""

    negative: Any
    positive: Any


def binary_labels(y: Array, pos_label: Hashable, name: str = "y_true") -> tuple[Bools, Labels]:
    """Which items are positive, and the two label values."""
    labels = resolve_labels(distinct_labels(y), pos_label, y, name)
    return is_positive(y, pos_label), labels


def distinct_labels(y: Array) -> frozenset[Any]:
    """The values in `y`, or enough of them for an error message. A missing one is None."""
    if y.size == 0:
        return frozenset()
    if y.dtype == bool:
        return frozenset((bool(y.all()), bool(y.any())))
    if y.dtype.kind in "iuf":
        low = y.min().item()
        high = y.max().item()
        adjacent = y.dtype.kind != "f" and high - low <= 1
        if adjacent or np.all((y == low) | (y == high)):
            return frozenset((low, high))
    values = dict.fromkeys(y.ravel().tolist())
    some = (None if is_missing(value) else plain(value) for value in values)
    return frozenset(islice(some, _ENOUGH_TO_LIST))


def is_positive(y: Array, pos_label: Hashable) -> Bools:
    """Which items are positive. It means something only once `resolve_labels` has passed."""
    try:
        if pos_label is not None:
            return np.asarray(y == pos_label, bool)
        return y if y.dtype == bool else np.asarray(y > 0, bool)
    except TypeError:  # Text without pos_label, or missing labels: resolve_labels says which.
        return np.zeros(y.shape, bool)


def resolve_labels(found: Set[Any], pos_label: Hashable, y: Data, name: str = "y_true") -> Labels:
    """The two labels, given the values `found` in `y`, which is read only to place an error."""
    if None in found:
        fault = first_place(y, name, np.vectorize(is_missing, otypes=[bool]))
        raise ValueError(f"{name} has a missing label: {fault}")
    if not isinstance(pos_label, Hashable) or isinstance(pos_label, tuple):
        raise TypeError(f"pos_label must be one label, not {pos_label!r}")
    values = open_array(y, name, numeric=False)
    kind = next(map(type, found), bool if values.array.dtype == bool else int)
    if pos_label is None:
        return Labels(*map(kind, _conventional_pair(found, values, name)))

    others = found - {pos_label}
    mistyped = any(isinstance(value, str) != isinstance(pos_label, str) for value in found)
    if pos_label not in found and (len(others) > 1 or mistyped):
        raise ValueError(
            f"{argument('pos_label')} is {pos_label!r}, but {name} has the labels {_listed(found)}"
        )
    if len(others) > 1:
        fault = _first_third(values, pos_label, name)
        fault = f"{name} must have two labels, but has {_listed(found)} ({fault})"
        hint = _hint_of_void(found, name)
        raise ValueError(f"{fault}; {hint}" if hint else fault)
    positive = next((value for value in found if value == pos_label), plain(pos_label))
    implied_negative = kind(0) if positive in (1, 255) else None
    return Labels(next(iter(others), implied_negative), positive)


def _conventional_pair(found: Set[Any], values: Backend, name: str) -> tuple[int, int]:
    for pair in _CONVENTIONS:
        if found <= set(pair):
            return pair
    nearest = max(_CONVENTIONS, key=lambda pair: len(found & set(pair)))
    fault = first_place(values, name, lambda y: (y != nearest[0]) & (y != nearest[1]))
    remedy = "compare it with the positive label"
    if name == "y_true" and len(found) > 2:
        remedy += (
            ", or treat the labels as exclusive classes: a vector of them, with "
            f"{argument('average', 'macro')} and any scores in a column each"
        )
    elif name == "y_true":
        remedy = f"say which is positive, with {argument('pos_label')} or by comparing with it"
    if hint := _hint_of_void(found, name):
        remedy = f"{hint}; if not, {remedy}"
    raise ValueError(
        f"{name} has the labels {_listed(found)}, not {{0, 1}}, {{-1, 1}} or {{0, 255}} "
        f"({fault}); {remedy}"
    )


def _hint_of_void(found: Set[Any], name: str) -> str | None:
    """Words for a truth that would be binary without its usual void labels, if it is one."""
    void = [label for label in (-1, *USUAL_VOID) if label in found]
    if name != "y_true" or not void or len(found) - len(void) != 2:
        return None
    return f"if {listing(void)} marks items to skip, pass {ignoring(void)}"


def ignoring(void: list[int]) -> str:
    """The argument that makes these labels void, as the reader would type it."""
    return advice(
        python=argument("ignore_index", void if len(void) > 1 else void[0]),
        shell=" ".join(argument("ignore_index", label) for label in void),
    )


def _first_third(values: Backend, pos_label: Hashable, name: str) -> str | None:
    """Words for the first value that is neither the positive nor the first negative."""
    entry = values.first(lambda y: y != pos_label)
    negative = next(iter(values.implicit_values), entry and entry.value)
    return first_place(values, name, lambda y: (y != pos_label) & (y != negative))


def _listed(found: Set[Any]) -> str:
    return listing(sorted(found, key=str))
