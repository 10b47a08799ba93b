"""Running a kernel as plain Python, with the very result that its compiled code would give.

It works on copies of the arrays, and writes to the originals only when it is done. So a run can be
given up at any point, and left to the compiled kernel.

The copies are widened to 64 bits. To give the same bits both ways, a kernel must:

- multiply a float32 by 1.0 before it meets another;
- write ``x * x`` and `math.exp`, and not ``x ** 2`` and `np.exp`;
- neither mix `np.uint64` with signed numbers, nor add two comparisons.
"""

import threading
from collections.abc import Callable, Mapping
from itertools import permutations
from types import FunctionType
from typing import Any

import numpy as np

from fbeta._core.types import Array

# Reading a thread's clock is a system call, so it is done only once in so many loops.
_LOOPS_UNWATCHED = 16

_THIS_THREAD = threading.local()


class GivenUpError(Exception):
    """The interpreter cannot or should not finish a call. The arguments are as they were."""


def interpretable(function: Callable[..., Any], callees: Mapping[str, object]) -> FunctionType:
    """Return a copy of a kernel's function that has these `callees`, and stops when told to."""
    names = {**function.__globals__, **callees, "range": _watched_range}
    return FunctionType(function.__code__, names, None, function.__defaults__, function.__closure__)


def interpret(call: Callable[..., Any], arguments: Any, is_overdue: Callable[[], bool]) -> Any:
    """Call an `interpretable` function, and give up if it `is_overdue` before it ends."""
    originals = {id(array): array for array in arrays_in(arguments)}
    for first, second in permutations(originals.values(), 2):
        if first.flags.writeable and np.may_share_memory(first, second):
            raise GivenUpError  # One copy would not see what is written to the other.

    _THIS_THREAD.is_overdue = is_overdue
    _THIS_THREAD.loops = 0
    with np.errstate(all="ignore"):  # Compiled code overflows in silence.
        copies = {key: _widened(array) for key, array in originals.items()}
        before = {key: copies[key].copy() for key in copies if originals[key].flags.writeable}
        wide = _map_values(lambda value: copies.get(id(value), _as_python(value)), arguments)
        try:
            result = call(*wide)
        except Exception as error:  # Python refuses much that compiled code takes, such as 0 / 0.
            raise GivenUpError from error
        for key, earlier in before.items():
            # Other threads may be writing to other parts of the same array.
            is_changed = _bits(copies[key]) != _bits(earlier)
            np.copyto(originals[key], copies[key], "unsafe", where=is_changed)
    return _map_values(_as_python, result)


def arrays_in(value: object) -> list[Array]:
    if isinstance(value, tuple):
        return [array for part in value for array in arrays_in(part)]
    return [value] if isinstance(value, np.ndarray) else []


def _map_values(function: Callable[[Any], Any], value: Any) -> Any:
    if not isinstance(value, tuple):
        return function(value)
    make = getattr(value, "_make", tuple)
    return make(_map_values(function, part) for part in value)


def _widened(array: Array) -> Array:
    """Copy to 64 bits. Numba widens a narrow number that meets another, whereas NumPy does not."""
    if array.dtype == bool or array.itemsize == 8:
        return np.array(array)
    return np.array(array, np.float64 if array.dtype.kind == "f" else np.int64)


def _as_python(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _bits(array: Array) -> Array:
    return array.view(f"u{array.itemsize}")


def _watched_range(*limits: int) -> range:
    """Stand in for `range`. Work that outgrows the size of the arguments starts many loops."""
    _THIS_THREAD.loops += 1
    if _THIS_THREAD.loops % _LOOPS_UNWATCHED == 0 and _THIS_THREAD.is_overdue():
        raise TimeoutError
    return range(*limits)
