"""The back ends, one for each way to store an array, and the choice among them.

To *open* a user's array is to wrap it in its back end: `Dense` for NumPy, `Mapped` for a file,
`Sparse` for SciPy, `Lazy` for Dask, or `Cuda` for a tensor that the kernels can take.
"""

import math
from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise

import numpy as np

from fbeta._core.streams import CHUNK_ITEMS
from fbeta._core.types import Array, Data
from fbeta._data.backends.backend import Backend
from fbeta._data.backends.cuda import Cuda, suits_kernels
from fbeta._data.backends.dask_input import as_lazy, as_lazy_numbers
from fbeta._data.backends.dense import Dense, Mapped, is_mapped
from fbeta._data.backends.lazy import Lazy
from fbeta._data.backends.sparse import Sparse
from fbeta._data.conversion import (
    FloatFormat,
    Names,
    as_array,
    as_numbers,
    column_names,
    float_format,
    format_of_dtype,
    is_lazy,
    is_sparse,
)


def open_array(data: Data, name: str, *, numeric: bool = True, lazy: bool = False) -> Backend:
    """Wrap data in the back end that suits it, or in Dask's if `lazy`. `numeric` refuses text."""
    if type(data) is np.ndarray and data.ndim and data.dtype.kind in "fiub" and not lazy:
        return _in_numpy(data, name, None, format_of_dtype(data.dtype))  # The usual case, quickly.
    if isinstance(data, Backend):
        return data
    if is_sparse(data) and not lazy:
        return Sparse.open(data, name)
    if lazy or is_lazy(data):
        array = as_lazy_numbers(data, name) if numeric else as_lazy(data, name)
        return Lazy(array, name, column_names(data), float_format(data, array.dtype))
    array = as_numbers(data, name) if numeric else as_array(data, name)
    return _in_numpy(array, name, column_names(data), float_format(data, array.dtype))


def open_in_place(data: Data, name: str) -> Backend:
    """Open data for a caller that has CUDA kernels, and so needs no copy on the host."""
    return Cuda(data, name) if suits_kernels(data) else open_array(data, name)


def open_pair(
    y_true: Data, values: Data, name: str, *, numeric: bool = True
) -> tuple[Backend, Backend]:
    """Open the truth and the values called `name`. If either is Dask's, both become so."""
    lazy = is_lazy(y_true) or is_lazy(values)
    given = open_array(values, name, numeric=numeric, lazy=lazy)
    truth = open_array(y_true, "y_true", numeric=False, lazy=lazy)
    if lazy and given.array.size == 0:  # There is nothing to distribute.
        return _without_items(truth), _without_items(given)
    return truth, given


def open_beside(data: Data, name: str, values: Backend | None) -> Backend:
    """Open a vector of numbers that goes with `values`, and is lazy if they are."""
    if isinstance(values, Lazy):
        return open_array(data, name, lazy=True)
    return Dense(as_numbers(data, name), name)


def row_blocks(data: Data) -> Iterator[tuple[int, Array]]:
    """Yield a few rows of a NumPy or Dask array at a time, with the index of the first."""
    step = max(1, CHUNK_ITEMS // max(1, math.prod(data.shape[1:])))
    edges: Iterable[int] = range(0, len(data) + step, step)
    if is_lazy(data):
        edges = accumulate(data.chunks[0], initial=0)
    for start, stop in pairwise(edges):
        yield start, np.asarray(data[start:stop])


def _in_numpy(array: Array, name: str, columns: Names | None, precision: FloatFormat) -> Dense:
    kind = Mapped if is_mapped(array) else Dense
    return kind(array, name, columns, precision)


def _without_items(lazy: Backend) -> Dense:
    return Dense(np.empty(lazy.shape, lazy.array.dtype), lazy.name, lazy.columns)
