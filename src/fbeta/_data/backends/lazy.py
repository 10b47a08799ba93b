"""Dask arrays, read a block of rows at a time by the current client or the local scheduler."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np

from fbeta._core.messages import advice, argument, require
from fbeta._core.sets import Batch, Grid, SetIds, Sets
from fbeta._core.streams import ArrayStream, Items, Stream, Summary, join_items, map_batches
from fbeta._core.types import Array, Bools, Data, Floats
from fbeta._data.backends.backend import (
    Backend,
    Entry,
    Index,
    Predicate,
    Selector,
    TopItems,
    label_marks,
    refuse_keys,
)
from fbeta._data.backends.dask_input import as_lazy
from fbeta._data.backends.dense import Dense, first_in_rows, prepare_block

_MERGED_AT_ONCE = 8
_SAMPLED_BLOCKS = 4


class Lazy(Backend):
    """A Dask array whose chunk sizes are known."""

    def item_sets(self, sets: Sets) -> Sets:
        return _as_grid(sets)

    def labelled(self, marks: Data, labels: Array) -> Data:
        meta = np.empty((0,) * marks.ndim, labels.dtype)
        return marks.map_blocks(partial(label_marks, labels), meta=meta)

    def first(self, test: Predicate) -> Entry | None:
        """Test all the blocks in one pass, and fetch only the first that has such an item."""
        (rows,) = _row_chunked([self.array])
        has_one = compute(map_blocks(partial(_any_in_block, test), [rows]))
        edges = pairwise([0, *accumulate(rows.chunks[0])])
        for found, (start, stop) in zip(has_one, edges, strict=True):
            if found:
                return first_in_rows(np.asarray(rows[start:stop]), start, test)
        return None

    def map_parts(self, function: Callable[[Array], Summary]) -> list[Summary]:
        return compute(map_blocks(function, [self.array]))

    def sample(self, size: int) -> Array:
        """Return nothing, since even one block may take the whole of a user's computation."""
        return np.empty(0)

    def excerpts(self, places: list[Index]) -> list[Array]:
        return compute([self.array[place] for place in places])

    @property
    def can_be_sorted(self) -> bool:
        return False

    def thread_count(self, threads: int | None) -> int:
        if threads is not None:
            lazy = advice(python="Dask input", shell="a file that is read in pieces")
            raise ValueError(
                f"{argument('threads')} does not apply to {lazy}: "
                "Dask's scheduler sets them, so leave it out"
            )
        return 1

    def checking_blocks(self, check: Callable[[Backend], None]) -> Self:
        meta = np.empty((0,) * self.array.ndim, self.array.dtype)
        return self.holding(self.array.map_blocks(_checked_block, check, self.name, meta=meta))

    def mark_items(self, test: Callable[[Backend, Array], Bools], per_column: Array) -> Data:
        blocks = self.array.rechunk({1: -1}) if per_column.ndim else self.array
        meta = np.empty((0,) * blocks.ndim, bool)
        return blocks.map_blocks(_test_block, test, per_column, self.name, meta=meta)

    def map_sets(
        self, work: Callable[[SetIds, Stream], Summary], sets: Sets, items: Items, threads: int
    ) -> list[tuple[SetIds, Summary]]:
        """Treat sets that span the blocks as one batch, and any others where they lie."""
        grid = _as_grid(sets)
        if grid.spans_rows or grid.count == 1:
            everything = slice(0, grid.count)
            return [(everything, work(everything, self.stream(grid, items)))]
        arrays = _row_chunked(items.arrays)
        sets_a_row = grid.count // grid.shape[0]
        first_sets = sets_a_row * np.cumsum([0, *arrays[0].chunks[0][:-1]])
        in_block = _delayed(partial(_map_sets_in_block, work, grid.item_axes))
        tasks = [
            in_block(first_set, *blocks)
            for first_set, blocks in zip(first_sets.tolist(), _delayed_blocks(arrays), strict=True)
        ]
        return [result for block in compute(tasks) for result in block]

    def stream(self, sets: Sets, items: Items) -> Stream:
        grid = _as_grid(sets)
        return _LazyStream(items.arrays, (grid.count, grid.size), partial(_arrange, grid.item_axes))

    def pool_sets(
        self,
        prepare: Callable[..., Items],
        sets: Sets,
        items: Items,
        per_set: list[Floats],
        threads: int,
    ) -> Stream:
        """Prepare each block anew in each pass."""
        grid = _as_grid(sets)
        if grid.spans_rows:
            raise ValueError(
                "one threshold for Dask sets that run along axis 0 would need a sort across "
                f"chunks; use {argument('average', 'micro')}, or {argument('average', 'macro')} "
                "for a threshold each"
            )
        arrays = _row_chunked(items.arrays)
        compact = [as_lazy(values.reshape(grid.keepdims_shape), "sets") for values in per_set]
        spread = [np.broadcast_to(values, grid.shape) for values in compact]
        spread = _row_chunked([arrays[0], *spread])[1:]
        prepare_rows = partial(prepare_block, prepare, grid.item_axes, len(per_set))
        return _LazyStream([*spread, *arrays], (1, self.array.size), prepare_rows)

    def select(self, selector: Selector, sets: Sets, threads: int) -> tuple[Data, Floats]:
        """Compute the outcomes, and leave the selection lazy."""
        grid = _as_grid(sets)
        if self.array.size == 0:
            _, outcomes = Dense(np.empty(self.shape), self.name).select(selector, grid, threads)
            return self.array.astype(bool), outcomes
        if grid.spans_rows:
            top = selector.cut(self.stream(grid, Items(self.array)))
            return _mark_top_items(self.array, grid, top), top.outcomes
        (rows,) = _row_chunked([self.array])
        in_block = partial(_select_in_block, selector, grid.item_axes)
        outcomes = np.hstack(compute([task[1] for task in map_blocks(in_block, [rows])]))
        meta = np.empty((0,) * rows.ndim, bool)
        return rows.map_blocks(partial(_marks_in_block, in_block), meta=meta), outcomes

    def in_memory(self, purpose: str) -> NoReturn:
        remedy = advice(
            python="call .compute() on them, or once on the frame whose columns they are",
            shell="a file that is read in pieces takes only --method empirical or auto",
        )
        raise TypeError(f"{purpose} needs its arrays in memory; {remedy}")


class _LazyStream(NamedTuple):
    """A stream over Dask arrays. `prepare` turns their blocks of rows into a chunk."""

    arrays: Sequence[Any]
    shape: tuple[int, ...]
    prepare: Callable[..., Items]
    is_short: bool = False
    is_medium: bool = False

    def reduce(
        self, summarise: Callable[[Items], Summary], merge: Callable[[Summary, Summary], Summary]
    ) -> Summary:
        """Make one pass, whose summaries the workers merge in a tree."""
        tasks = map_blocks(partial(_reduce_block, self.prepare, summarise, merge), self.arrays)
        merge_all = _delayed(partial(reduce, merge))
        while len(tasks) > 1:
            starts = range(0, len(tasks), _MERGED_AT_ONCE)
            tasks = [merge_all(tasks[at : at + _MERGED_AT_ONCE]) for at in starts]
        summary: Summary = compute(tasks)[0]
        return summary

    def sample(self, size: int) -> Items:
        """Sample a few blocks only, since reading all of them would be a whole pass."""
        tasks = map_blocks(partial(_sample_block, self.prepare, size), self.arrays)
        chosen = np.unique(np.linspace(0, len(tasks) - 1, _SAMPLED_BLOCKS).astype(int))
        return join_items(compute([tasks[index] for index in chosen]))

    def read(self) -> Items:
        return join_items(compute(map_blocks(self.prepare, self.arrays)))


def _as_grid(sets: Sets) -> Grid:
    if not isinstance(sets, Grid):
        refuse_keys("Dask input", ", or call .compute()")
    return sets


def _mark_top_items(values: Data, sets: Grid, top: TopItems) -> Data:
    thresholds = top.thresholds.reshape(sets.keepdims_shape)
    selected = values >= thresholds
    if not top.spare.any():
        return selected
    ties = sets.arrange(values == thresholds)
    ties_from_here = ties[:, ::-1].cumsum(axis=1)[:, ::-1]
    spare = ties & (ties_from_here <= top.spare[:, None])
    return selected & ~sets.restore(spare)


# Making and computing tasks.


def map_blocks(function: Callable[..., Any], arrays: Sequence[Any]) -> list[Any]:
    """Return a delayed ``function(*blocks)`` for each block of rows."""
    task = _delayed(function)
    return [task(*blocks) for blocks in _delayed_blocks(arrays)]


def compute(tasks: Sequence[Any]) -> list[Any]:
    return list(require("dask", "dask").compute(*tasks))


def _delayed(function: Callable[..., Any]) -> Any:
    return require("dask", "dask").delayed(function, pure=False, traverse=False)


def _delayed_blocks(arrays: Sequence[Any]) -> Iterator[tuple[Any, ...]]:
    """Yield the arrays' delayed blocks, side by side, for each block of rows."""
    return zip(*(array.to_delayed().ravel() for array in _row_chunked(arrays)), strict=True)


def _row_chunked(arrays: Sequence[Any]) -> list[Any]:
    """Cut the arrays into the same blocks, each of whole rows."""
    first = arrays[0]
    if any(len(chunks) > 1 for chunks in first.chunks[1:]):
        first = first.rechunk(dict.fromkeys(range(1, first.ndim), -1))
    return [first, *(array.rechunk(first.chunks[: array.ndim]) for array in arrays[1:])]


# What runs on the workers.


def _any_in_block(test: Predicate, block: Array) -> bool:
    return bool(block.size and test(block).any())


def _checked_block(block: Array, check: Callable[[Backend], None], name: str) -> Array:
    if np.isfinite(block).all():  # Otherwise the next step names the place of the fault.
        check(Dense(block, name))
    return block


def _test_block(
    block: Array,
    test: Callable[[Backend, Array], Bools],
    per_column: Array,
    name: str,
    block_id: Any = None,
) -> Bools:
    return test(Dense(block, f"{name}.blocks[{', '.join(map(str, block_id))}]"), per_column)


def _arrange(item_axes: tuple[int, ...], *blocks: Array) -> Items:
    return Items(*blocks).map(Grid(blocks[0].shape, item_axes).arrange)


def _map_sets_in_block(
    work: Callable[[SetIds, Stream], Summary],
    item_axes: tuple[int, ...],
    first_set: int,
    *arrays: Array,
) -> list[tuple[SetIds, Summary]]:
    sets = Grid(arrays[0].shape, item_axes)
    numbers = first_set + np.arange(sets.count)

    def on_batch(batch: Batch, stream: Stream) -> Summary:
        return work(numbers[batch.ids], stream)

    results = map_batches(on_batch, sets, Items(*arrays), threads=1)
    return [(numbers[ids], summary) for ids, summary in results]


def _select_in_block(
    selector: Selector, item_axes: tuple[int, ...], block: Array
) -> tuple[Bools, Floats]:
    return Dense(block, "block").select(selector, Grid(block.shape, item_axes), threads=1)


def _marks_in_block(select: Callable[[Array], tuple[Bools, Floats]], block: Array) -> Bools:
    return select(block)[0]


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
