"""Passes over the items of sets that may be too long to handle at once.

An algorithm says how to summarise a chunk of items and how two summaries add up. Whether threads or
Dask map the chunks is the back end's concern.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from fbeta._core.arithmetic import copy_by_tiles
from fbeta._core.sets import LONGEST_COPIED_SET, Batch, SetIds, Sets
from fbeta._core.threads import map_threads
from fbeta._core.types import Array, Data

Summary = TypeVar("Summary")

LONGEST_SHORT_SET = 1 << 15
LONGEST_MEDIUM_SET = 1 << 20
CHUNK_ITEMS = 1 << 20
_NARROWEST_CHUNK = 1 << 14


class Items(NamedTuple):
    """Arrays of one shape that describe the same items. Each needs those before it."""

    values: Data  # Scores, probabilities or predictions.
    truth: Data = None
    weights: Data = None
    steps: Data = None  # How selecting each item moves the mean score, under a shared threshold.

    @property
    def arrays(self) -> list[Data]:
        return [array for array in self if array is not None]

    def map(self, function: Callable[[Data], Data]) -> "Items":
        return Items(*[function(array) for array in self if array is not None])

    def at(self, index: object) -> "Items":
        return Items(*[array[index] for array in self if array is not None])


def join_items(parts: Sequence[Items]) -> Items:
    """Join the parts end to end, along their last axis."""
    fields = zip(*(part.arrays for part in parts), strict=True)
    return Items(*[np.concatenate(arrays, axis=-1) for arrays in fields])


class Stream(Protocol):
    """Sets of equal size that can be read any number of times. A chunk has one set a row."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of sets, and the size of each."""

    @property
    def is_short(self) -> bool:
        """Whether these sets are best read whole and sorted. Longer ones are narrowed."""

    @property
    def is_medium(self) -> bool:
        """Whether these sets are in memory, and a kernel can read each several times over."""

    def reduce(
        self, summarise: Callable[[Items], Summary], merge: Callable[[Summary, Summary], Summary]
    ) -> Summary:
        """Make one pass: summarise each chunk, and merge the summaries in order."""

    def sample(self, size: int) -> Items:
        """Return about `size` items of each set. They steer the work, and never the answer."""

    def read(self) -> Items:
        """Return all the items as one chunk."""


class ArrayStream(NamedTuple):
    """A stream over arrays in memory or mapped from disk."""

    items: Items
    threads: int = 1

    @property
    def shape(self) -> tuple[int, ...]:
        shape: tuple[int, ...] = self.items.values.shape
        return shape

    @property
    def is_short(self) -> bool:
        return self.shape[1] <= LONGEST_SHORT_SET

    @property
    def is_medium(self) -> bool:
        size = self.shape[1]
        would_need_a_copy = size > LONGEST_COPIED_SET and _is_interleaved(self.items.values)
        return size <= LONGEST_MEDIUM_SET and not would_need_a_copy

    def spans(self) -> list[slice]:
        """Return the chunks' columns. They ignore `threads`, so that rounding does too."""
        count, size = self.shape
        if size == 0:
            return [slice(0, 0)]
        step = CHUNK_ITEMS
        if count * size > CHUNK_ITEMS and _is_interleaved(self.items.values):
            step = max(CHUNK_ITEMS // count, _NARROWEST_CHUNK)
        return [slice(at, at + step) for at in range(0, size, step)]

    def chunk(self, span: slice) -> Items:
        """Return a span's items. Interleaved sets are copied apart, unless they are many."""
        items = self.items.at((slice(None), span))
        return items.map(_apart) if items.values.size <= CHUNK_ITEMS else items

    def reduce(
        self, summarise: Callable[[Items], Summary], merge: Callable[[Summary, Summary], Summary]
    ) -> Summary:
        def summarise_span(span: slice) -> Summary:
            return summarise(self.chunk(span))

        return reduce(merge, map_threads(summarise_span, self.spans(), self.threads))

    def sample(self, size: int) -> Items:
        """Take evenly spaced items. The step is odd, to miss most images' periods."""
        step = self.shape[1] // size | 1
        return self.items.at((slice(None), slice(step // 2, None, step)))

    def read(self) -> Items:
        return self.items


class RowStream(NamedTuple):
    """A stream whose chunks `prepare` makes from a few rows of the arrays, anew in each pass."""

    arrays: Sequence[Array]
    shape: tuple[int, ...]
    prepare: Callable[..., Items]
    is_short: bool = False
    is_medium: bool = False

    def reduce(
        self, summarise: Callable[[Items], Summary], merge: Callable[[Summary, Summary], Summary]
    ) -> Summary:
        return reduce(merge, map(summarise, self._chunks()))

    def sample(self, size: int) -> Items:
        """Sample the first chunk only."""
        return ArrayStream(next(self._chunks())).sample(size)

    def read(self) -> Items:
        return join_items(list(self._chunks()))

    def _chunks(self) -> Iterator[Items]:
        rows = len(self.arrays[0])
        step = max(1, CHUNK_ITEMS * rows // self.arrays[0].size)
        for at in range(0, rows, step):
            yield self.prepare(*(array[at : at + step] for array in self.arrays))


def map_batches(
    work: Callable[[Batch, ArrayStream], Summary], sets: Sets, items: Items, threads: int
) -> list[tuple[SetIds, Summary]]:
    """Apply `work` to each batch of sets. Threads share out the batches, or else their chunks."""
    arranged = items.map(sets.arrange)
    batches = sets.batches()
    among_batches = threads if len(batches) >= threads else 1
    within_a_batch = threads // among_batches

    def run(batch: Batch) -> tuple[SetIds, Summary]:
        rows = arranged.map(lambda array: sets.read(array, batch))
        if batch.size <= LONGEST_COPIED_SET:
            rows = rows.map(_apart)
        return batch.ids, work(batch, ArrayStream(rows, within_a_batch))

    if among_batches == 1:
        return list(map(run, batches))
    return list(map_threads(run, batches, among_batches))


def _is_interleaved(rows: Array) -> bool:
    return rows.strides[1] > rows.itemsize


def _apart(rows: Array) -> Array:
    """Make each row contiguous."""
    return copy_by_tiles(rows, rows.dtype) if _is_interleaved(rows) else rows
