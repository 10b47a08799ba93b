"""Tasks and passes over the blocks of rows of Dask arrays."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from fbeta._core.extras import require
from fbeta._core.items import Items, join_items
from fbeta._core.streams import ArrayStream, Summary
from fbeta._core.types import Array

_MERGED_AT_ONCE = 8
_SAMPLED_BLOCKS = 4


def row_chunked(arrays: Sequence[Any]) -> list[Any]:
    """The arrays in the same blocks, each of whole rows."""
    first = arrays[0]
    if any(len(chunks) > 1 for chunks in first.chunks[1:]):
        first = first.rechunk(dict.fromkeys(range(1, first.ndim), -1))
    return [first, *(array.rechunk(first.chunks[: array.ndim]) for array in arrays[1:])]


def one_for_each_block(values: Array) -> Any:
    """An array that hands `map_blocks` one of these values with each block."""
    return require("dask.array", "dask").from_array(values, chunks=1)


def map_blocks(
    function: Callable[..., Any], arrays: Sequence[Any], *, rechunk: bool = True
) -> list[Any]:
    """A delayed ``function(*blocks)`` for each block of rows."""
    task = require("dask", "dask").delayed(function, pure=False, traverse=False)
    if rechunk:
        arrays = row_chunked(arrays)
    blocks = [array.to_delayed().ravel() for array in arrays]
    return [task(*parts) for parts in zip(*blocks, strict=True)]


def compute(tasks: Sequence[Any]) -> list[Any]:
    """The tasks' results."""
    return list(require("dask", "dask").compute(*tasks))


class LazyStream(NamedTuple):
    """A stream over Dask arrays. `prepare` turns their blocks of rows into a chunk."""

    arrays: Sequence[Any]
    shape: tuple[int, ...]
    prepare: Callable[..., Items]
    is_short: bool = False
    is_medium: bool = False

    def reduce(
        self, summarise: Callable[[Items], Summary], merge: Callable[[Summary, Summary], Summary]
    ) -> Summary:
        """One pass. Summaries are merged on the workers, in a tree."""
        tasks = map_blocks(partial(_reduce_block, self.prepare, summarise, merge), self.arrays)
        merge_all = require("dask", "dask").delayed(partial(reduce, merge), traverse=False)
        while len(tasks) > 1:
            starts = range(0, len(tasks), _MERGED_AT_ONCE)
            tasks = [merge_all(tasks[at : at + _MERGED_AT_ONCE]) for at in starts]
        summary: Summary = compute(tasks)[0]
        return summary

    def sample(self, size: int) -> Items:
        """Items from a few blocks only: reading all of them would be a whole pass."""
        tasks = map_blocks(partial(_sample_block, self.prepare, size), self.arrays)
        chosen = np.unique(np.linspace(0, len(tasks) - 1, _SAMPLED_BLOCKS).astype(int))
        return join_items(compute([tasks[index] for index in chosen]))

    def read(self) -> Items:
        """All the blocks, joined."""
        return join_items(compute(map_blocks(self.prepare, self.arrays)))


def _reduce_block(
    prepare: Callable[..., Items],
    summarise: Callable[[Items], Summary],
    merge: Callable[[Summary, Summary], Summary],
    *blocks: Any,
) -> Summary:
    return ArrayStream(prepare(*blocks)).reduce(summarise, merge)


def _sample_block(prepare: Callable[..., Items], size: int, *blocks: Any) -> Items:
    sample = ArrayStream(prepare(*blocks)).sample(max(1, size // _SAMPLED_BLOCKS))
    return sample.map(np.copy)  # A view would keep its whole block alive.
