"""Small array functions that NumPy lacks."""

import numpy as np
from numpy.typing import ArrayLike

from fbeta._core.types import Floats, Ints

# Answers this close to the best, relatively, are ties, and the smallest set wins.
TIE = 1e-13


def ratio(part: ArrayLike, whole: ArrayLike, otherwise: float = 0.0) -> Floats:
    """`part` over `whole`, and `otherwise` where `whole` is zero."""
    is_defined = np.not_equal(whole, 0)
    if is_defined.all():  # A masked division takes several times as long.
        return np.asarray(np.divide(part, whole, dtype=np.float64))
    result = np.full(np.broadcast(part, whole).shape, otherwise, np.float64)
    np.divide(part, whole, out=result, where=is_defined)
    return result


def sums(index: Ints, values: Floats, count: int = 0) -> Floats:
    """The sum of `values` at each index, as floats even where there are none."""
    return np.bincount(index, values, count).astype(np.float64, copy=False)


def least_tie(best: Floats) -> Floats:
    """The lowest value that ties with `best`, which may be negative."""
    return np.asarray(best - TIE * np.abs(best))


def first_best(values: Floats) -> Ints:
    """Along the last axis, the first value that ties with the best."""
    ties = values >= least_tie(values.max(axis=-1, keepdims=True))
    return np.asarray(ties.argmax(axis=-1))
