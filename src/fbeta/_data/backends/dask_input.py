"""A user's Dask collections as arrays, with their rows in a steady order.

Rows are paired by position. Their order shows in how a collection was made: `from_pandas` sorts
them by their index, and a merge, a sort or a group-by shuffles them. Dask offers no public way to
ask, so this module reads its plans and the names of its tasks. No other module does, and
tests/data/test_dask_internals.py fails if they change.
"""

import re
from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple, NoReturn

import numpy as np

from fbeta._core.messages import require
from fbeta._core.types import Array, Data
from fbeta._data.conversion import (
    LARGEST_EXACT_INTEGER,
    as_array,
    dimensions,
    has_method,
    is_lazy,
    is_ml_float,
    is_pandas,
)

# The tasks in the middle of each kind of shuffle. A persisted collection has none of them.
_SHUFFLING_TASKS = (
    "group-stage",
    "group-taskshuffle",
    "group-simpleshuffle",
    "inter-broadcastjoin",
    "join-transfer",
    "shuffle-transfer",
    "shuffle-partition",
)
_HASHES = 2**64
_PERSIST = "call frame = frame.persist() first"


# Conversion.


def as_lazy(data: Data, name: str) -> Any:
    """Convert data to a Dask array with known chunk sizes, which costs a pass if they are not."""
    dask_array = require("dask.array", "dask")
    if not is_lazy(data):
        return dask_array.from_array(as_array(data, name), name=False)
    if _is_lazy_frame(data):
        data = _frame_as_array(_in_steady_order(_with_numpy_dtypes(data)))
    else:
        data = _with_known_chunks(data, name)
    if data.size == 0:
        return dask_array.empty(data.shape, dtype=data.dtype, chunks=-1)
    # Dask broadcasts an axis of length 1 wrongly if it has empty chunks.
    return data.rechunk(tuple(tuple(filter(None, sizes)) for sizes in data.chunks))


def as_lazy_numbers(data: Data, name: str) -> Any:
    array = as_lazy(data, name)
    if is_ml_float(array.dtype):
        return array.astype(np.float32)
    if array.dtype.kind not in "fiub":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}; use astype(float)")
    return array


def map_rows(function: Callable[[Data], Array], frame: Data) -> Data:
    """Apply a function of each row, giving a series or a frame that Dask keeps beside the rows.

    An array would be put beside them by position, in an order that may not come again.
    """
    in_partition = partial(_map_rows_of_partition, function)
    return frame.map_partitions(in_partition, meta=in_partition(_empty_like(frame)))


def _map_rows_of_partition(function: Callable[[Data], Array], rows: Data) -> Data:
    pandas = require("pandas", "dask")
    results = function(rows)
    if results.ndim == 1:
        return pandas.Series(results, rows.index)
    return pandas.DataFrame(results, rows.index, rows.columns)


def _with_known_chunks(array: Data, name: str) -> Any:
    empty = require("dask.array.utils", "dask").meta_from_array(array)
    if isinstance(empty, np.ma.MaskedArray):
        raise ValueError(f"{name} is a masked array; fill it, or leave the masked items out")
    check_fixed_order(array, name)
    return array.copy().compute_chunk_sizes() if np.isnan(array.size) else array


def _frame_as_array(frame: Data) -> Any:
    """Make a block of each partition. Dask's own way would optimise the plan once more."""
    dask_array = require("dask.array", "dask")
    partitions = frame.to_delayed(optimize_graph=False)
    lengths = require("dask", "dask").compute(*(partition.shape[0] for partition in partitions))
    empty = _empty_like(frame).to_numpy()
    blocks = [
        dask_array.from_delayed(partition.to_numpy(), (length, *empty.shape[1:]), meta=empty)
        for partition, length in zip(partitions, lengths, strict=True)
    ]
    return dask_array.concatenate(blocks)


def _with_numpy_dtypes(frame: Data) -> Data:
    """Convert nullable and Arrow columns to NumPy's. A missing number becomes NaN."""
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
    return frame.map_partitions(_as_exact_floats, meta=_empty_like(frame).astype(np.float64))


def _as_exact_floats(partition: Data) -> Data:
    floats = partition.astype(np.float64)
    if (np.abs(floats.to_numpy()) >= LARGEST_EXACT_INTEGER).any():
        raise ValueError(
            "a nullable or Arrow column has integers that float64 cannot hold exactly; "
            "use astype('int64')"
        )
    return floats


def _empty_like(frame: Data) -> Data:
    """Return a pandas frame or series with the same columns and dtypes, and no rows."""
    return require("dask.dataframe.utils", "dask").make_meta(frame)


def _is_lazy_frame(data: Data) -> bool:
    return has_method(data, "to_dask_array")


# Checks of the order of rows.


def check_same_order(arguments: dict[str, Data]) -> None:
    """Refuse any Dask collection whose rows may not be in the order of another argument's."""
    if not any(map(is_lazy, arguments.values())):
        return
    with_rows = [name for name, data in arguments.items() if dimensions(data)]
    for one, other in combinations(with_rows, 2):
        if is_lazy(arguments[one]) or is_lazy(arguments[other]):
            _check_pair(arguments[one], arguments[other], f"{one} and {other}")


def check_fixed_order(data: Data, name: str) -> None:
    """Refuse a Dask collection whose rows come in another order each time that it is computed."""
    if is_lazy(data) and _is_shuffled_on_disk(data):
        raise ValueError(
            f"{name} comes from a Dask frame that is shuffled on disk, as by a merge or a sort, "
            f"so its rows have no fixed order; {_PERSIST}"
        )


def is_rearranged(data: Data) -> bool:
    """Tell whether this is a Dask frame whose rows have left the order that they came in."""
    return _is_lazy_frame(data) and (bool(_shuffles_of(data)) or _was_sorted_on_entry(data))


def _check_pair(one: Data, other: Data, names: str) -> None:
    """Compare the order of two arguments, of which at least one is a Dask collection."""
    if _are_of_one_frame(one, other):
        return
    if _has_index(one) and _has_index(other):
        ours = _IndexDigest.of(one)
        theirs = _IndexDigest.of(other)
        are_comparable = ours.are_meaningful and theirs.are_meaningful
        if are_comparable and ours.in_any_order == theirs.in_any_order:
            if ours.in_order != theirs.in_order:
                _refuse_indexes(f"{names} have the same index in different orders")
            if ours.are_unique:
                return
    elif _may_be_sorted_apart(one, other) or _may_be_sorted_apart(other, one):
        _refuse_indexes(f"only one of {names} may have been sorted by its index")
    if not _are_shuffled_alike(one, other):
        raise ValueError(
            f"the rows of {names} may be in different orders, as Dask does not shuffle them "
            f"alike; pass columns of one Dask frame, or {_PERSIST}"
        )


def _refuse_indexes(fault: str) -> NoReturn:
    raise ValueError(
        f"{fault}, and rows are paired by position. Dask's from_pandas sorts by the index unless "
        "it is given sort=False; pass that, or columns of one Dask frame"
    )


def _has_index(data: Data) -> bool:
    return is_pandas(data) or _is_lazy_frame(data)


def _may_be_sorted_apart(made: Data, partner: Data) -> bool:
    """Tell whether `from_pandas` may have sorted `made`, but not its `partner`."""
    if _is_lazy_frame(made):
        return _was_sorted_on_entry(made) and not _has_tasks(partner, "frompandas")
    is_unsorted = is_pandas(partner) and not partner.index.is_monotonic_increasing
    return is_unsorted and _has_tasks(made, "frompandas")


class _IndexDigest(NamedTuple):
    """What is known of an index from its hashes, which are found where its partitions lie."""

    rows: int
    in_any_order: int  # The sum of the hashes.
    in_order: int  # The same, with each weighted by its position.
    are_unique: bool  # Whether no label is repeated within a partition.
    are_meaningful: bool  # False if the labels start again from 0 in each partition.

    @classmethod
    def of(cls, data: Data) -> "_IndexDigest":
        if not is_lazy(data):
            return cls._of_index(data.index)._replace(are_meaningful=True)
        dask = require("dask", "dask")
        summarise = dask.delayed(cls._of_index)
        parts = dask.compute(*(summarise(part.index) for part in data.to_delayed()))
        rows = in_any_order = in_order = 0
        for part in parts:
            in_order += part.in_order + rows * part.in_any_order
            in_any_order += part.in_any_order
            rows += part.rows
        are_unique = all(part.are_unique for part in parts)
        are_meaningful = len(parts) == 1 or any(part.are_meaningful for part in parts)
        return cls(rows, in_any_order % _HASHES, in_order % _HASHES, are_unique, are_meaningful)

    @classmethod
    def _of_index(cls, index: Any) -> "_IndexDigest":
        pandas = require("pandas", "dask")
        hashes = pandas.util.hash_pandas_object(index).to_numpy()
        positions = np.arange(len(index), dtype=np.uint64)
        only_counts = index.equals(pandas.RangeIndex(len(index)))
        sums = int(hashes.sum()), int(hashes @ positions)
        return cls(len(index), *sums, index.is_unique, not only_counts)


# What Dask's private plans and task names reveal.


def _in_steady_order(frame: Data) -> Data:
    """Fix the frame's plan, so that its rows pair with those of its sibling columns.

    Each column is computed by itself. After a merge or a sort, the order of its rows would depend
    on the timing of the shuffle on disk, and on the partitions that the optimiser picks for it.
    """
    expressions = require("dask.dataframe.dask_expr", "dask")
    shuffles = expressions._shuffle
    if not _shuffles_of(frame):
        return frame.optimize()
    plan = frame.expr.lower_completely()
    while (on_disk := next(plan.find_operations(shuffles.DiskShuffle), None)) is not None:
        plan = plan.substitute(on_disk, shuffles.TaskShuffle(*on_disk.operands))
    return expressions.new_collection(plan)


def _are_of_one_frame(one: Data, other: Data) -> bool:
    if not (_is_lazy_frame(one) and _is_lazy_frame(other)):
        return False
    expressions = require("dask.dataframe.dask_expr._expr", "dask")
    return bool(expressions.are_co_aligned(one.expr, other.expr))


def _are_shuffled_alike(one: Data, other: Data) -> bool:
    """Tell whether frames share their shuffles, or arrays have as many shuffling tasks.

    Dask plans each array by itself, and may split the rows otherwise for each column.
    """
    if _is_lazy_frame(one) and _is_lazy_frame(other):
        ours, theirs = ({step._name for step in _shuffles_of(each)} for each in (one, other))
        return ours == theirs
    return _shuffling_tasks(one) == _shuffling_tasks(other)


def _is_shuffled_on_disk(data: Data) -> bool:
    if _is_lazy_frame(data):
        return any(type(step).__name__ == "DiskShuffle" for step in _shuffles_of(data))
    return _has_tasks(data, "shuffle-partition")


def _was_sorted_on_entry(frame: Data) -> bool:
    sources = (step for step in frame.expr.walk() if type(step).__name__ == "FromPandas")
    return any(
        source.sort and not source.operand("frame").index.is_monotonic_increasing
        for source in sources
    )


def _shuffles_of(frame: Data) -> list[Any]:
    """Return the steps of a Dask frame's plan that move rows between its partitions."""
    steps = frame.expr.lower_completely().walk()
    return [step for step in steps if re.search("Shuffle|Join", type(step).__name__)]


def _shuffling_tasks(data: Data) -> list[int]:
    """Count the shuffling tasks of each kind and, if any, the Parquet partitions read."""
    *shuffling, reading = _count_tasks(data, *_SHUFFLING_TASKS, "read_parquet")
    return [*shuffling, reading] if any(shuffling) else []


def _has_tasks(data: Data, name: str) -> bool:
    return any(_count_tasks(data, name))


def _count_tasks(data: Data, *names: str) -> list[int]:
    """Count the tasks that have each of these in their name. Only Dask's data has any."""
    keys = data.__dask_graph__() if is_lazy(data) else ()
    counts = Counter(str(key[0] if isinstance(key, tuple) else key) for key in keys)
    return [sum(count for task, count in counts.items() if name in task) for name in names]
