"""How kernels are compiled.

Kernels are serial and release the GIL; `fbeta._engine.threads` maps them. Numba's own
``parallel=True`` is not safe after a fork or under other threads. Numba's cache does not notice
a change to another file, so kernels that call each other share a file.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba

from fbeta._base.forks import postponing_forks
from fbeta._engine.kernel_cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile a function, with arithmetic exactly as written."""
    return _compile(function)


def vector_kernel(function: Function) -> Function:
    """Compile a function whose sums may be reordered and fused, so that its loops vectorise.

    NaN and infinity keep their meaning: input checks rely on them.
    """
    return _compile(function, fastmath={"reassoc", "contract", "nsz"})


def _compile(function: Function, **options: object) -> Function:
    if numba.config.DISABLE_JIT:
        return function
    dispatcher = numba.njit(nogil=True, error_model="numpy", **options)(function)
    with suppress(RuntimeError):  # Neither the package nor the home folder is writable.
        dispatcher._cache = KernelCache(function)  # What `cache=True` does, with Numba's own.
    # A first call goes through these two, which import modules and take the compiler's lock.
    dispatcher.typeof_pyval = postponing_forks()(dispatcher.typeof_pyval)
    dispatcher._compile_for_args = postponing_forks()(dispatcher._compile_for_args)
    return cast(Function, dispatcher)
