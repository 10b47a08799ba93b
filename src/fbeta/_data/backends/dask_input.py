"""A user's Dask collections as arrays whose chunk sizes are known."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fbeta._core.extras import require
from fbeta._core.types import Array, Data
from fbeta._data.backends.dask_blocks import compute
from fbeta._data.conversion import LARGEST_EXACT_INTEGER, as_array, is_lazy
from fbeta._data.dask_order import check_steady, is_lazy_frame, shuffles_of
from fbeta._data.precision import is_ml_float


def as_lazy(data: Data, name: str) -> Any:
    """The data as a Dask array whose chunk sizes are known, which costs a pass if they are not."""
    dask_array = require("dask.array", "dask")
    if not is_lazy(data):
        return dask_array.from_array(as_array(data, name), name=False)
    if is_lazy_frame(data):
        data = _frame_as_array(_in_steady_order(_with_numpy_dtypes(data)))
    else:
        data = _with_known_chunks(data, name)
    if data.size == 0:
        return dask_array.empty(data.shape, dtype=data.dtype, chunks=-1)
    # Dask broadcasts an axis of length 1 wrongly if it has empty chunks.
    return data.rechunk(tuple(tuple(filter(None, sizes)) for sizes in data.chunks))


def map_rows(function: Callable[[Data], Array], frame: Data) -> Data:
    """A function of each row, as a series or a frame that Dask keeps beside these rows.

    An array would be put beside them by position, in an order that may not come again.
    """
    in_partition = partial(_map_rows_of_partition, function)
    return frame.map_partitions(in_partition, meta=in_partition(frame._meta))


def _map_rows_of_partition(function: Callable[[Data], Array], rows: Data) -> Data:
    pandas = require("pandas", "dask")
    results = function(rows)
    if results.ndim == 1:
        return pandas.Series(results, rows.index)
    return pandas.DataFrame(results, rows.index, rows.columns)


def _with_known_chunks(array: Data, name: str) -> Any:
    if isinstance(array._meta, np.ma.MaskedArray):
        raise ValueError(f"{name} is a masked array; fill it, or leave the masked items out")
    check_steady(array, name)
    return array.copy().compute_chunk_sizes() if np.isnan(array.size) else array


def _frame_as_array(frame: Data) -> Any:
    """A block for each partition. Dask's own conversion would optimise the plan once more."""
    dask_array = require("dask.array", "dask")
    partitions = frame.to_delayed(optimize_graph=False)
    lengths = compute([partition.shape[0] for partition in partitions])
    empty = frame._meta.to_numpy()
    blocks = [
        dask_array.from_delayed(partition.to_numpy(), (length, *empty.shape[1:]), meta=empty)
        for partition, length in zip(partitions, lengths, strict=True)
    ]
    return dask_array.concatenate(blocks)


def _in_steady_order(frame: Data) -> Data:
    """The frame with its plan fixed, so that its rows pair with those of its sibling columns.

    Each column is computed by itself. After a merge or a sort, the order of its rows would depend
    on the timing of the shuffle on disk, and on the partitions that the optimiser picks for it.
    """
    expressions = require("dask.dataframe.dask_expr", "dask")
    shuffles = expressions._shuffle
    if not shuffles_of(frame):
        return frame.optimize()
    plan = frame.expr.lower_completely()
    while (on_disk := next(plan.find_operations(shuffles.DiskShuffle), None)) is not None:
        plan = plan.substitute(on_disk, shuffles.TaskShuffle(*on_disk.operands))
    return expressions.new_collection(plan)


def _with_numpy_dtypes(frame: Data) -> Data:
    """Nullable and Arrow columns as NumPy holds them: a missing number becomes NaN."""
    dtypes = [frame.dtype] if frame.ndim == 1 else list(frame.dtypes)
    if all(isinstance(dtype, np.dtype) for dtype in dtypes):
        return frame
    kinds = {dtype.kind for dtype in dtypes}
    if kinds == {"b"}:
        return frame.astype(bool)
    if not kinds <= set("fiub"):
        return frame.astype(object)
    if kinds.isdisjoint("iu"):
        return frame.astype(np.float64)
    return frame.map_partitions(_as_exact_floats, meta=frame._meta.astype(np.float64))


def _as_exact_floats(partition: Data) -> Data:
    floats = partition.astype(np.float64)
    if (np.abs(floats.to_numpy()) >= LARGEST_EXACT_INTEGER).any():
        raise ValueError(
            "a nullable or Arrow column has integers that float64 cannot hold exactly; "
            "use astype('int64')"
        )
    return floats


def as_lazy_numbers(data: Data, name: str) -> Any:
    """As `as_lazy`, for real numbers."""
    array = as_lazy(data, name)
    if is_ml_float(array.dtype):
        return array.astype(np.float32)
    if array.dtype.kind not in "fiub":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}; use astype(float)")
    return array
