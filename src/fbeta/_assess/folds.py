"""Dealing rows into folds."""

from typing import Any

import numpy as np

from fbeta._core.arrays import is_sparse
from fbeta._core.types import Array, Ints

# Beyond this many rows, short runs of them are dealt: shuffling each would cost more than tuning.
_MOST_SINGLE_ROWS = 1 << 18
_RUNS = 1 << 14


def deal(truth: Any, units: Ints | None, folds: int, seed: int) -> Ints:
    """Each row's fold. A unit stays whole, and each class or label is spread evenly.

    `truth` is a vector of class numbers, or else is not zero where an item is positive.
    """
    rng, rows = np.random.default_rng(seed), truth.shape[0]
    hand = np.arange(folds, dtype=np.min_scalar_type(folds))
    if units is None and rows > _MOST_SINGLE_ROWS:
        length = max(1, rows // max(_RUNS, folds))
        return np.repeat(rng.permutation(np.resize(hand, -(-rows // length))), length)[:rows]
    kinds = strata(truth)
    if units is not None:
        kinds = np.bincount(units, kinds)
    order = rng.permutation(len(kinds))
    dealt = np.empty(len(kinds), hand.dtype)
    dealt[order[np.argsort(kinds[order], kind="stable")]] = np.resize(hand, len(kinds))
    return dealt if units is None else dealt[units]


def strata(truth: Any) -> Array:
    """A number for each row: its class, or in a matrix the rank of its rarest label."""
    if truth.ndim == 1:
        return np.asarray(truth, np.intp)
    if truth.ndim > 2:
        return np.asarray(truth.any(axis=tuple(range(1, truth.ndim))), np.intp)
    rows, labels = (truth.tocsr() if is_sparse(truth) else truth).nonzero()
    rarity = np.argsort(np.argsort(-np.bincount(labels), kind="stable")) + 1
    rarest = np.zeros(truth.shape[0], np.intp)
    np.maximum.at(rarest, rows, rarity[labels])
    return rarest
