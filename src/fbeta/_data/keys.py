"""Numbering the distinct values of an array."""

import numpy as np

from fbeta._core.types import Array, Ints
from fbeta._data.checks import first_place
from fbeta._data.conversion import is_missing


def factorize(values: Array, name: str) -> tuple[Array, Ints]:
    """The distinct values in order of first appearance, and each item's index among them."""
    flat = values.reshape(-1)
    codes: Ints
    if flat.dtype.kind in "OUT":
        index: dict[object, int] = {}
        numbers = [index.setdefault(value, len(index)) for value in flat.tolist()]
        keys, codes = np.fromiter(index, flat.dtype, len(index)), np.array(numbers, np.intp)
    else:
        keys, codes = _factorize_runs(flat)
    missing = np.vectorize(is_missing, otypes=[bool])
    if (missing(keys) if keys.dtype == object else keys != keys).any():
        raise ValueError(f"{name} has a missing value: {first_place(values, name, missing)}")
    return keys, codes.reshape(values.shape)


def _factorize_runs(flat: Array) -> tuple[Array, Ints]:
    # Equal keys tend to be neighbours, so only the first of each run is sorted.
    starts = np.flatnonzero(np.append(flat.size > 0, flat[1:] != flat[:-1]))
    keys, first, codes = np.unique(flat[starts], return_index=True, return_inverse=True)
    order = np.argsort(first)
    rank = np.empty_like(order)
    rank[order] = np.arange(len(order))
    return keys[order], np.repeat(rank[codes], np.diff(starts, append=flat.size))
