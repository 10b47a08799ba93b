"""Arrays in the memory layout that kernels want."""

import numpy as np
from numpy.typing import DTypeLike

from fbeta._base.types import Array

_TILE = 256
_FEWEST_AT_ONCE = 1 << 13  # To hide Python's cost.


def as_floats(array: Array) -> Array:
    """Numbers in the form that kernels take: contiguous, read-only, float32 or float64."""
    narrow = array.dtype.kind == "f" and array.dtype.itemsize <= 4
    return read_only(np.ascontiguousarray(array, np.float32 if narrow else np.float64))


def as_doubles(array: Array) -> Array:
    """As `as_floats`, but always float64: each further dtype would compile a kernel again."""
    return read_only(np.ascontiguousarray(array, np.float64))


def copy_by_tiles(matrix: Array, dtype: DTypeLike) -> Array:
    """A C-ordered copy. If the matrix is transposed, each tile's first row caches the others."""
    copy = np.empty(matrix.shape, dtype)
    step = max(_TILE, _FEWEST_AT_ONCE // max(len(matrix), 1))
    for at in range(0, matrix.shape[1], step):
        copy[:, at : at + step] = matrix[:, at : at + step]
    return copy


def read_only(array: Array) -> Array:
    """A read-only view. Numba would compile a kernel twice if it saw both kinds of array."""
    view = array.view()
    view.setflags(write=False)
    return view
