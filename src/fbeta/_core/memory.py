"""Arrays in the memory layout that kernels want."""

from functools import cache

import numpy as np
from numpy.typing import DTypeLike

from fbeta._core.types import Array

_TILE = 256
_FEWEST_AT_ONCE = 1 << 13  # To hide Python's cost.
_HALVES = 1 << 16  # How many float16 values there are.


def as_floats(array: Array) -> Array:
    """Numbers in the form that kernels take: contiguous, read-only, float32 or float64."""
    if array.dtype == np.float16 and array.size >= _HALVES:
        return read_only(_widen_halves(array))
    narrow = array.dtype.kind == "f" and array.dtype.itemsize <= 4
    return read_only(np.ascontiguousarray(array, np.float32 if narrow else np.float64))


def _widen_halves(array: Array) -> Array:
    """By a table. NumPy converts bit by bit, which is slowest for the many scores near zero."""
    codes = np.ascontiguousarray(array).view(np.uint16).reshape(-1)
    wide = np.empty(len(codes), np.float32)
    for at in range(0, len(codes), _HALVES):  # `take` copies its indices, which then stay in cache.
        part = slice(at, at + _HALVES)
        _every_half().take(codes[part], out=wide[part], mode="clip")
    return wide.reshape(array.shape)


@cache
def _every_half() -> Array:
    with np.errstate(invalid="ignore"):  # Some are signalling NaNs.
        return np.arange(_HALVES, dtype=np.uint16).view(np.float16).astype(np.float32)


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
