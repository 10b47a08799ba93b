"""Binary labels: which values occur, and which one is the positive."""

from collections.abc import Hashable, Set
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from fbeta._core.arrays import is_missing, is_sparse
from fbeta._core.checks import first_place, row_blocks
from fbeta._core.messages import listing, plain
from fbeta._core.types import Array, Bools, Data

# The pairs that need no pos_label. In each, the positive is the value above zero.
_CONVENTIONS = ((0, 1), (-1, 1), (0, 255))
_ENOUGH_TO_LIST = 7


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
        low, high = y.min().item(), y.max().item()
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
        raise ValueError(f"{name} has a missing label: {_first_missing(y, name)}")
    if not isinstance(pos_label, Hashable) or isinstance(pos_label, tuple):
        raise TypeError(f"pos_label must be one label, not {pos_label!r}")
    seen = listing(sorted(found, key=str))
    kind = next((type(value) for value in found), bool if y.dtype == bool else int)
    if pos_label is None:
        pair = max(_CONVENTIONS, key=lambda pair: len(found & set(pair)))
        if found <= set(pair):
            return Labels(*map(kind, pair))
        fault = first_place(y, name, lambda values: (values != pair[0]) & (values != pair[1]))
        advice = "say which is positive, with pos_label or by comparing with it"
        if name != "y_true":
            advice = "compare it with the positive label"
        elif len(found) > 2:
            advice = "compare it with the positive label, or treat the labels as exclusive "
            advice += (
                "classes: a vector of them, with average='macro' and any scores in a column each"
            )
        raise ValueError(
            f"{name} has the labels {seen}, not {{0, 1}}, {{-1, 1}} or {{0, 255}} "
            f"({fault}); {advice}"
        )
    others = found - {pos_label}
    mistyped = any(isinstance(value, str) != isinstance(pos_label, str) for value in found)
    if pos_label not in found and (len(others) > 1 or mistyped):
        raise ValueError(f"pos_label is {pos_label!r}, but {name} has the labels {seen}")
    if len(others) > 1:
        raise ValueError(
            f"{name} must have two labels, but has {seen} ({_first_third(y, pos_label, name)})"
        )
    positive = next((value for value in found if value == pos_label), plain(pos_label))
    implied = kind(0) if positive in (1, 255) else None
    return Labels(next(iter(others), implied), positive)


def _first_missing(y: Data, name: str) -> str | None:
    return first_place(y, name, np.vectorize(is_missing, otypes=[bool]))


def _first_third(y: Data, pos_label: Hashable, name: str) -> str | None:
    blocks = [np.zeros(1)] if is_sparse(y) else (rows for _, rows in row_blocks(y))
    negative = next(value for rows in blocks for value in rows[rows != pos_label])
    return first_place(y, name, lambda values: (values != pos_label) & (values != negative))
