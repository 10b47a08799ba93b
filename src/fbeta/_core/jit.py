"""How kernels are compiled.

Kernels are serial and release the GIL; `fbeta._core.threads` maps them. Numba's own
``parallel=True`` is not safe after a fork or under other threads. Numba is imported only when a
kernel is first called, since that takes longer than many whole jobs.
"""

import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import update_wrapper
from typing import Any, TypeVar, cast

import numpy as np

from fbeta._core.forks import postponing_forks

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile a function, with arithmetic exactly as written."""
    return cast(Function, _Kernel(function))


def vector_kernel(function: Function) -> Function:
    """Compile a function whose sums may be reordered and fused, so that its loops vectorise.

    NaN and infinity keep their meaning: input checks rely on them.
    """
    return cast(Function, _Kernel(function, fastmath={"reassoc", "contract", "nsz"}))


def bare_kernel(function: Function) -> Function:
    """Compile a function that neither makes nor returns an array.

    It counts no references, so it compiles sooner, and its slices and calls cost nothing.
    """
    return cast(Function, _Kernel(function, _nrt=False))


def subkernel(function: Function) -> Function:
    """A `bare_kernel` that only other kernels call, and so needs no wrapper for Python."""
    return cast(Function, _Kernel(function, _nrt=False, no_cpython_wrapper=True))


class _Kernel:
    """Stands in for Numba's dispatcher, in Python and in other kernels, until one is needed."""

    def __init__(self, function: Callable[..., Any], **options: object) -> None:
        self._function = function
        self._options = options
        self._dispatcher: Any = None
        update_wrapper(self, function)

    def __call__(self, *arguments: object, **keywords: object) -> Any:
        return (self._dispatcher or self._load())(*arguments, **keywords)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # Such as doctest and `inspect` look for.
            raise AttributeError(name)
        return getattr(self._dispatcher or self._load(), name)

    def __reduce__(self) -> str:
        return self._function.__qualname__

    def _load(self) -> Any:
        with postponing_forks():
            import numba

            from fbeta._core import lanes_llvm
            from fbeta._core.kernel_cache import KernelCache

        if numba.config.DISABLE_JIT:
            # Compiled code overflows in silence, and kernels count on that.
            self._dispatcher = np.errstate(all="ignore")(self._function)
            return self._dispatcher
        options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True} | self._options
        with postponing_forks():
            dispatcher = numba.njit(**options)(self._function)
            with suppress(RuntimeError):  # Neither the package nor the home folder is writable.
                # What `cache=True` does, with Numba's own.
                sources = {lanes_llvm.__file__, *self._source_files()}
                dispatcher._cache = KernelCache(self._function, sources)
        # A first call goes through these two, which import modules and take the compiler's lock.
        dispatcher.typeof_pyval = postponing_forks()(dispatcher.typeof_pyval)
        dispatcher._compile_for_args = postponing_forks()(dispatcher._compile_for_args)
        self._dispatcher = dispatcher
        return dispatcher

    def _source_files(self) -> set[str]:
        """The files of the functions that the kernel calls, at any depth."""
        files = set()
        for name in self._function.__code__.co_names:
            called = self._function.__globals__.get(name)
            if isinstance(called, _Kernel) and called is not self:
                files |= {inspect.getfile(called._function), *called._source_files()}
            elif inspect.isfunction(called):
                files.add(inspect.getfile(called))
        return files
