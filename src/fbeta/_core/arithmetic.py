"""Small array functions that NumPy lacks."""

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from fbeta._core.types import Array, Floats, Ints

# Answers this close to the best, relatively, are ties, and the smallest set wins.
TIE = 1e-13

_TILE = 256
_FEWEST_AT_ONCE = 1 << 13  # Smaller copies would not hide Python's overhead.


def ratio(part: ArrayLike, whole: ArrayLike, otherwise: float = 0.0) -> Floats:
    """Divide `part` by `whole`, and give `otherwise` where `whole` is zero."""
    is_defined = np.not_equal(whole, 0)
    if is_defined.all():  # A masked division takes several times as long.
        return np.asarray(np.divide(part, whole, dtype=np.float64))
    result = np.full(np.broadcast(part, whole).shape, otherwise, np.float64)
    np.divide(part, whole, out=result, where=is_defined)
    return result


def sums(index: Ints, values: Floats, count: int = 0) -> Floats:
    """Sum the `values` at each index. The result is in floats even if there are none."""
    return np.bincount(index, values, count).astype(np.float64, copy=False)


def sigmoid(log_odds: ArrayLike) -> Floats:
    """Return the probabilities of these log-odds. SciPy's `expit` would slow a command's start."""
    values = np.array(log_odds, np.float64)  # One copy: fresh memory costs as much as the sums.
    with np.errstate(over="ignore", under="ignore"):
        np.exp(np.negative(values, out=values), out=values)
        values += 1
        return np.asarray(np.reciprocal(values, out=values))


def logit(proba: ArrayLike) -> Floats:
    """Return the log-odds of these probabilities, which are infinite at 0 and 1."""
    proba = np.asarray(proba, np.float64).clip(0, 1)
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(proba / (1 - proba)))


def softmax(logits: Floats, axis: int = -1, out: Floats | None = None) -> Floats:
    """Return the classes' probabilities along an axis, in the dtype of the logits."""
    with np.errstate(over="ignore", under="ignore"):
        p = np.subtract(logits, logits.max(axis=axis, keepdims=True), out=out)
        np.exp(p, out=p)
        p /= p.sum(axis=axis, keepdims=True)
    return np.asarray(p)


def least_tie(best: Floats) -> Floats:
    """Return the lowest value that ties with `best`, which may be negative."""
    return np.asarray(best - TIE * np.abs(best))


def first_best(values: Floats) -> Ints:
    """Return the position of the first value that ties with the best, along the last axis."""
    ties = values >= least_tie(values.max(axis=-1, keepdims=True))
    return np.asarray(ties.argmax(axis=-1))


def copy_by_tiles(matrix: Array, dtype: DTypeLike) -> Array:
    """Copy to C order. In a transposed matrix, a tile's first row caches the others."""
    copy = np.empty(matrix.shape, dtype)
    step = max(_TILE, _FEWEST_AT_ONCE // max(len(matrix), 1))
    for at in range(0, matrix.shape[1], step):
        copy[:, at : at + step] = matrix[:, at : at + step]
    return copy


def running_total(start: float, steps: Floats) -> Floats:
    """Return the total before any of the steps, and after each."""
    return np.append(start, steps).cumsum()


class InterleavedGroups:
    """Running totals within groups, for items that come in an order which mixes the groups."""

    def __init__(self, groups: Ints) -> None:
        self.groups = groups
        narrow = groups.astype(np.min_scalar_type(groups.max(initial=0)))
        self._order = np.argsort(narrow, kind="stable")
        self._starts = np.flatnonzero(np.diff(groups[self._order], prepend=-1))

    def running(self, amounts: Floats) -> Floats:
        """Return, for each item, the total of its group up to and including it."""
        totals = running_total(0.0, amounts[self._order])
        sizes = np.diff(self._starts, append=len(amounts))
        running = np.empty(len(amounts))
        running[self._order] = totals[1:] - np.repeat(totals[self._starts], sizes)
        return running

    def steps(self, after: Floats, at_first: Floats) -> Floats:
        """Return each item's change to its group's figures, from those after it and at first."""
        grouped = after[:, self._order]
        before = np.roll(grouped, 1, axis=1)
        before[:, self._starts] = at_first[:, self.groups[self._order[self._starts]]]
        steps = np.empty(after.shape)
        steps[:, self._order] = grouped - before
        return steps
