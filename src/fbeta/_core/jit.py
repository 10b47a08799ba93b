"""How kernels are compiled.

Kernels are serial and release the GIL; `fbeta._core.threads` maps them. Numba's own
``parallel=True`` is not safe after a fork or under other threads. Numba's cache does not notice
a change to another file, so kernels that call each other share a file.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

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
    options |= {"nogil": True, "error_model": "numpy"}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # Neither the package nor the home folder is writable.
        return cast(Function, numba.njit(**options)(function))
