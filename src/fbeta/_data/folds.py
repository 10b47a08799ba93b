"""Assigning rows to folds."""

import numpy as np

from fbeta._core.scalars import check_integer
from fbeta._core.sets import Keyed
from fbeta._core.types import Array, Data, Ints
from fbeta._data.keys import factorize
from fbeta._data.task import LabelledTask

# Beyond this many rows, shuffling all would cost more than tuning. Only the rare kinds are then
# dealt, since chance alone spreads the common ones evenly.
_MOST_DEALT = 1 << 18
_MOST_RARE = 1 << 15


def make_folds(task: LabelledTask, cv: object, random_state: object) -> Ints | None:
    """Each row's fold; None if there are too few units or positives to hold any out."""
    count = check_integer(cv, "cv", 2)
    seed = check_integer(random_state, "random_state")
    truth = task.truth.values
    units = units_of_rows(task)
    unit_count = truth.shape[0] if units is None else units.max(initial=-1) + 1
    has_positives = task.classes is not None or np.count_nonzero(truth.items) >= 2
    if unit_count < count or not has_positives:
        return None
    return stratified_folds(truth.array, units, count, seed)


def units_of_rows(task: LabelledTask) -> Ints | None:
    """What must stay on one side of a split: a group, or else a key. None if rows stand alone."""
    if task.truth.groups is None and isinstance(task.sets, Keyed) and task.sets.codes.size:
        return factorize(task.sets.first_of_each_row, "by")[1]
    return task.truth.groups


def stratified_folds(truth: Data, units: Ints | None, count: int, seed: int) -> Ints:
    """Each row's fold. A unit stays whole, and each class or label is spread evenly.

    `truth` is a vector of class numbers, or else is not zero where an item is positive.
    """
    rng = np.random.default_rng(seed)
    kinds = strata(truth)
    if units is not None:
        return _dealt(np.bincount(units, kinds), count, rng)[units]
    if len(kinds) <= _MOST_DEALT:
        return _dealt(kinds, count, rng)
    folds = rng.integers(count, size=len(kinds), dtype=np.min_scalar_type(count))
    rare = _rows_of_rare_kinds(kinds, most=max(_MOST_RARE, 100 * count))
    folds[rare] = _dealt(kinds[rare], count, rng)
    return folds


def _rows_of_rare_kinds(kinds: Array, most: int) -> Ints:
    if kinds.dtype != bool:
        return np.flatnonzero((np.bincount(kinds) <= most)[kinds])
    # Booleans can be counted without the copy that would make them indices.
    positives = np.count_nonzero(kinds)
    negatives = len(kinds) - positives
    return np.flatnonzero((kinds & (positives <= most)) | (~kinds & (negatives <= most)))


def _dealt(kinds: Array, count: int, rng: np.random.Generator) -> Ints:
    """The folds that come of shuffling each kind, and dealing it out like cards."""
    shuffled = rng.permutation(len(kinds))
    by_kind = shuffled[np.argsort(kinds[shuffled], kind="stable")]
    folds = np.empty(len(kinds), np.min_scalar_type(count))
    folds[by_kind] = np.resize(np.arange(count), len(kinds))
    return folds


def strata(truth: Data) -> Array:
    """A number for each row: its class, or in a matrix the rank of its rarest label."""
    if truth.ndim == 1:
        return np.asarray(truth, bool if truth.dtype == bool else np.intp)
    if truth.ndim > 2:
        return np.asarray(truth.any(axis=tuple(range(1, truth.ndim))), np.intp)
    rows, labels = truth.nonzero()
    rarity = np.argsort(np.argsort(-np.bincount(labels), kind="stable")) + 1
    rarest = np.zeros(truth.shape[0], np.intp)
    np.maximum.at(rarest, rows, rarity[labels])
    return rarest
