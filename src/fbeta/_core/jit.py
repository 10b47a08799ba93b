"""The decorators that compile kernels, and the form of the arrays that kernels take.

Kernels are serial and release the GIL; `fbeta._core.threads` maps them. Numba's own
``parallel=True`` is not safe after a fork or under other threads.

Starting Numba takes longer than many whole jobs, and compiling far longer. So a kernel on small
arrays is interpreted until that has cost as much. The clock decides only who does the work: both
give the same bits, which tests/core/test_interpreter.py checks.
"""

import inspect
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, update_wrapper
from typing import Any, ClassVar, TypeVar, cast

import numpy as np

from fbeta._core.interpreter import GivenUpError, arrays_in, interpret, interpretable
from fbeta._core.threads import postponing_forks
from fbeta._core.types import Array

Function = TypeVar("Function", bound=Callable[..., Any])

# About what it takes to start Numba for kernels that are on disk, and to compile one that is not.
_SECONDS_TO_LOAD = 0.5
_SECONDS_TO_COMPILE = 1.0
# One pass over a longer array could take the interpreter more than either.
_LONGEST_INTERPRETED = 1 << 17

_HALVES = 1 << 16  # The number of float16 values.


def kernel(function: Function) -> Function:
    """Compile a function, with arithmetic exactly as written."""
    return cast(Function, _Kernel(function, "exact"))


def vector_kernel(function: Function) -> Function:
    """Compile a function whose sums may be reordered and fused, so that its loops vectorise.

    NaN and infinity keep their meaning: input checks rely on them. The rounding is the compiler's
    choice, so the interpreter cannot match it, and even a small first call waits for Numba.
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


def stop_interpreting() -> None:
    """Run only compiled kernels from now on, as befits a process that has large arrays."""
    _Kernel.may_interpret = False


class _Kernel:
    """A stand-in for Numba's dispatcher, which takes over once the interpreter has cost as much."""

    may_interpret: ClassVar[bool] = True
    # What starting Numba would cost, less the time that all kernels have been interpreted for.
    seconds_left: ClassVar[float] = _SECONDS_TO_LOAD

    def __init__(self, function: Callable[..., Any], style: str) -> None:
        self._function = function
        self._style = style
        self._seconds = 0.0
        self._compiled: Any = None
        update_wrapper(self, function)

    def __call__(self, *arguments: object, **keywords: object) -> Any:
        if self._compiled is None:
            if keywords:
                return self(*inspect.signature(self._function).bind(*arguments, **keywords).args)
            if self._suits_interpreter(arguments):
                with suppress(GivenUpError):
                    return self._interpret(arguments)
            self._compiled = _dispatcher(self)
            _Kernel.seconds_left = 0.0  # Once Numba has started, loading costs little.
        return self._compiled(*arguments, **keywords)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # Doctest and `inspect` look for these, and need no Numba.
            raise AttributeError(name)
        return getattr(_dispatcher(self), name)

    def __reduce__(self) -> str:
        return self._function.__qualname__

    def _suits_interpreter(self, arguments: tuple[object, ...]) -> bool:
        if any(array.size > _LONGEST_INTERPRETED for array in arrays_in(arguments)):
            stop_interpreting()
        return _Kernel.may_interpret and _rounds_as_written(self) and not self._is_overdue(0.0)

    def _interpret(self, arguments: tuple[object, ...]) -> Any:
        def is_overdue() -> bool:
            return self._is_overdue(time.thread_time() - start)

        start = time.thread_time()
        try:
            return interpret(_interpretable(self), arguments, is_overdue)
        finally:
            seconds = time.thread_time() - start
            self._seconds += seconds
            _Kernel.seconds_left -= seconds

    def _is_overdue(self, running_for: float) -> bool:
        """Tell whether interpreting has cost about what compiling, or else loading, would."""
        if self._seconds + running_for > _SECONDS_TO_COMPILE:
            return True
        return running_for >= _Kernel.seconds_left and _is_on_disk(self)

    def _globals(self) -> dict[str, object]:
        names = self._function.__code__.co_names
        return {name: self._function.__globals__.get(name) for name in names}

    def _callees(self) -> dict[str, "_Kernel"]:
        used = self._globals().items()
        return {name: each for name, each in used if isinstance(each, _Kernel) and each is not self}

    def _source_files(self) -> set[str]:
        """Return the files of the functions that the kernel calls, at any depth."""
        files = set(map(inspect.getfile, filter(inspect.isfunction, self._globals().values())))
        for callee in self._callees().values():
            files |= {inspect.getfile(callee._function), *callee._source_files()}
        return files


# These would be cached properties, except that a fork could leave a cached property's lock held.


@cache
def _dispatcher(kernel: _Kernel) -> Any:
    with postponing_forks():
        from fbeta._core.compiler import make_dispatcher

        return make_dispatcher(kernel._function, kernel._style, kernel._source_files())


@cache
def _is_on_disk(kernel: _Kernel) -> bool:
    with postponing_forks():
        from fbeta._core.compiler import is_on_disk

        return is_on_disk(_dispatcher(kernel))


@cache
def _interpretable(kernel: _Kernel) -> Callable[..., Any]:
    callees = {name: _interpretable(callee) for name, callee in kernel._callees().items()}
    return interpretable(kernel._function, callees)


@cache
def _rounds_as_written(kernel: _Kernel) -> bool:
    return kernel._style != "vector" and all(map(_rounds_as_written, kernel._callees().values()))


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
