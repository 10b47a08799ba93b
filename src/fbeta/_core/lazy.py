"""Streams over Dask arrays. Work goes to the current client, or to Dask's local scheduler."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np

from fbeta._core.arrays import as_array, has_method, is_lazy
from fbeta._core.extras import require
from fbeta._core.precision import is_ml_float
from fbeta._core.sets import Grid, Sets
from fbeta._core.streams import ArrayStream, Chunk, Summary
from fbeta._core.types import Data

_MERGED_AT_ONCE = 8
_SAMPLED_BLOCKS = 4


def as_lazy(data: Data, name: str) -> Any:
    """The data as a Dask array whose chunk sizes are known, which costs a pass if they are not."""
    dask_array = require("dask.array", "dask")
    if not is_lazy(data):
        return dask_array.from_array(as_array(data, name), name=False)
    if has_method(data, "to_dask_array"):
        data = _frame_as_array(_in_steady_order(_with_numpy_dtypes(data)))
    elif isinstance(data._meta, np.ma.MaskedArray):
        raise ValueError(f"{name} is a masked array; fill it, or leave the masked items out")
    elif np.isnan(data.size):
        data = data.copy().compute_chunk_sizes()
    if data.size == 0:
        return dask_array.empty(data.shape, dtype=data.dtype, chunks=-1)
    # Dask broadcasts an axis of length 1 wrongly if it has empty chunks.
    return data.rechunk(tuple(tuple(filter(None, sizes)) for sizes in data.chunks))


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
    plan = frame.expr.lower_completely()
    steps = [type(step).__name__ for step in plan.walk()]
    if not any("Shuffle" in step or "Join" in step for step in steps):
        return frame.optimize()
    while (on_disk := next(plan.find_operations(shuffles.DiskShuffle), None)) is not None:
        plan = plan.substitute(on_disk, shuffles.TaskShuffle(*on_disk.operands))
    return expressions.new_collection(plan)


def _with_numpy_dtypes(frame: Data) -> Data:
    """Nullable and Arrow columns as NumPy holds them: a missing number becomes NaN."""
    dtypes = [frame.dtype] if frame.ndim == 1 else list(frame.dtypes)
    if all(isinstance(dtype, np.dtype) for dtype in dtypes):
        return frame
    kinds = {dtype.kind for dtype in dtypes}
    return frame.astype(bool if kinds == {"b"} else np.float64 if kinds <= set("fiub") else object)


def as_lazy_numbers(data: Data, name: str) -> Any:
    """As `as_lazy`, for real numbers."""
    array = as_lazy(data, name)
    if is_ml_float(array.dtype):
        return array.astype(np.float32)
    if array.dtype.kind not in "fiub":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}; use astype(float)")
    return array


def lazy_grid(sets: Sets) -> Grid:
    """Refuse the sets that would need a shuffle of the data."""
    if not isinstance(sets, Grid):
        raise ValueError("by cannot group Dask input; use average or axis, or call .compute()")
    return sets


def spans_blocks(sets: Grid) -> bool:
    """Whether each set runs through all blocks of rows, rather than lying within one row."""
    return 0 in sets.item_axes


def row_chunked(arrays: Sequence[Any]) -> list[Any]:
    """The arrays in the same blocks, each of whole rows."""
    first = arrays[0]
    if any(len(chunks) > 1 for chunks in first.chunks[1:]):
        first = first.rechunk(dict.fromkeys(range(1, first.ndim), -1))
    return [first, *(array.rechunk(first.chunks[: array.ndim]) for array in arrays[1:])]


def map_blocks(function: Callable[..., Any], arrays: Sequence[Any]) -> list[Any]:
    """A delayed ``function(*blocks)`` for each block of rows."""
    task = require("dask", "dask").delayed(function, pure=False, traverse=False)
    blocks = [array.to_delayed().ravel() for array in row_chunked(arrays)]
    return [task(*parts) for parts in zip(*blocks, strict=True)]


def compute(tasks: Sequence[Any]) -> list[Any]:
    """The tasks' results."""
    return list(require("dask", "dask").compute(*tasks))


@dataclass(frozen=True)
class LazyStream:
    """A stream over Dask arrays. `prepare` turns their blocks of rows into a chunk."""

    arrays: Sequence[Any]
    shape: tuple[int, ...]
    prepare: Callable[..., Chunk]

    @classmethod
    def over(cls, sets: Grid, arrays: Sequence[Any]) -> "LazyStream":
        """The stream of sets that span the blocks."""
        return cls(arrays, (sets.count, sets.size), partial(_arrange, sets.item_axes))

    def fold(
        self, summarise: Callable[[Chunk], Summary], merge: Callable[[Summary, Summary], Summary]
    ) -> Summary:
        """One pass. Summaries are merged on the workers, in a tree."""
        tasks = map_blocks(partial(_fold_block, self.prepare, summarise, merge), self.arrays)
        merge_all = require("dask", "dask").delayed(partial(reduce, merge), traverse=False)
        while len(tasks) > 1:
            starts = range(0, len(tasks), _MERGED_AT_ONCE)
            tasks = [merge_all(tasks[at : at + _MERGED_AT_ONCE]) for at in starts]
        summary: Summary = compute(tasks)[0]
        return summary

    def sample(self, size: int) -> Chunk:
        """Items from a few blocks only: reading all of them would be a whole pass."""
        tasks = map_blocks(partial(_sample_block, self.prepare, size), self.arrays)
        chosen = np.unique(np.linspace(0, len(tasks) - 1, _SAMPLED_BLOCKS).astype(int))
        samples = compute([tasks[index] for index in chosen])
        return tuple(np.concatenate(parts, axis=1) for parts in zip(*samples, strict=True))


def _arrange(item_axes: tuple[int, ...], *blocks: Any) -> Chunk:
    return tuple(map(Grid(blocks[0].shape, item_axes).arrange, blocks))


def _fold_block(
    prepare: Callable[..., Chunk],
    summarise: Callable[[Chunk], Summary],
    merge: Callable[[Summary, Summary], Summary],
    *blocks: Any,
) -> Summary:
    return ArrayStream(prepare(*blocks)).fold(summarise, merge)


def _sample_block(prepare: Callable[..., Chunk], size: int, *blocks: Any) -> Chunk:
    sample = ArrayStream(prepare(*blocks)).sample(max(1, size // _SAMPLED_BLOCKS))
    return tuple(array.copy() for array in sample)
