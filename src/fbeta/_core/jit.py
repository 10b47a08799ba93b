"""The decorators that compile kernels, and the form of the arrays that kernels take.

Kernels are serial and release the GIL; `fbeta._core.threads` maps them. Numba's own
``parallel=True`` is not safe after a fork or under other threads. Numba is imported only when a
kernel is first called, since that takes longer than many whole jobs.
"""

import inspect
from collections.abc import Callable
from functools import cache, update_wrapper
from typing import Any, TypeVar, cast

import numpy as np

from fbeta._core.threads import postponing_forks
from fbeta._core.types import Array

Function = TypeVar("Function", bound=Callable[..., Any])

_HALVES = 1 << 16  # The number of float16 values.


def kernel(function: Function) -> Function:
    """Compile a function, with arithmetic exactly as written."""
    return cast(Function, _Kernel(function, "exact"))


def vector_kernel(function: Function) -> Function:
    """Compile a function whose sums may be reordered and fused, so that its loops vectorise.

    NaN and infinity keep their meaning: input checks rely on them.
    """
    return cast(Function, _Kernel(function, "vector"))


def bare_kernel(function: Function) -> Function:
    """Compile a function that neither makes nor returns an array.

    It counts no references, so it compiles sooner, and its slices and calls cost nothing.
    """
    return cast(Function, _Kernel(function, "bare"))


def subkernel(function: Function) -> Function:
    """Compile a `bare_kernel` that only other kernels call, so it needs no Python wrapper."""
    return cast(Function, _Kernel(function, "inner"))


class _Kernel:
    """A stand-in for Numba's dispatcher, which it makes when the kernel is first used."""

    def __init__(self, function: Callable[..., Any], style: str) -> None:
        self._function = function
        self._style = style
        self._dispatcher: Any = None
        update_wrapper(self, function)

    def __call__(self, *arguments: object, **keywords: object) -> Any:
        return (self._dispatcher or self._load())(*arguments, **keywords)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # Doctest and `inspect` look for these, and need no Numba.
            raise AttributeError(name)
        return getattr(self._dispatcher or self._load(), name)

    def __reduce__(self) -> str:
        return self._function.__qualname__

    def _load(self) -> Any:
        with postponing_forks():
            from fbeta._core.compiler import make_dispatcher

            self._dispatcher = make_dispatcher(self._function, self._style, self._source_files())
        return self._dispatcher

    def _source_files(self) -> set[str]:
        """Return the files of the functions that the kernel calls, at any depth."""
        files = set()
        for name in self._function.__code__.co_names:
            called = self._function.__globals__.get(name)
            if isinstance(called, _Kernel) and called is not self:
                files |= {inspect.getfile(called._function), *called._source_files()}
            elif inspect.isfunction(called):
                files.add(inspect.getfile(called))
        return files


# The arrays that kernels take.


def as_floats(array: Array) -> Array:
    """Return numbers as kernels take them: contiguous, read-only, and float32 or float64."""
    if array.dtype == np.float16 and array.size >= _HALVES:
        return read_only(_widen_halves(array))
    narrow = array.dtype.kind == "f" and array.dtype.itemsize <= 4
    return read_only(np.ascontiguousarray(array, np.float32 if narrow else np.float64))


def as_doubles(array: Array) -> Array:
    """Return `as_floats` in float64 only: each further dtype would compile a kernel again."""
    return read_only(np.ascontiguousarray(array, np.float64))


def read_only(array: Array) -> Array:
    """Return a read-only view. Numba would compile a kernel twice if it saw both kinds."""
    view = array.view()
    view.setflags(write=False)
    return view


def _widen_halves(array: Array) -> Array:
    """Convert float16 by a table. NumPy's bitwise way is slow for scores near zero."""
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
