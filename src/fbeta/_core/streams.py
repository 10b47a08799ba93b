"""Passes over sets that are too long to handle at once.

An algorithm says how to summarise a chunk of items and how two summaries add up. Who maps the
chunks, threads or Dask, is the back end's concern.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import NamedTuple, Protocol, TypeVar

from fbeta._core.items import Items, join_items
from fbeta._core.memory import copy_by_tiles
from fbeta._core.sets import LONGEST_COPIED_SET, Batch, SetIds, Sets
from fbeta._core.threads import map_threads
from fbeta._core.types import Array

Summary = TypeVar("Summary")

LONGEST_SHORT_SET = 1 << 15
LONGEST_MEDIUM_SET = 1 << 20
CHUNK_ITEMS = 1 << 20
_NARROWEST_CHUNK = 1 << 14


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
        """One pass: the chunks' summaries, merged in order."""

    def sample(self, size: int) -> Items:
        """About `size` items of each set. It steers the work, and never affects the answer."""

    def read(self) -> Items:
        """All the items, as one chunk."""


class ArrayStream(NamedTuple):
    """A stream over arrays in memory or mapped from disk."""

    items: Items
    threads: int = 1

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of sets, and the size of each."""
        shape: tuple[int, ...] = self.items.values.shape
        return shape

    @property
    def is_short(self) -> bool:
        """Whether sorting a set takes less time than narrowing it."""
        return self.shape[1] <= LONGEST_SHORT_SET

    @property
    def is_medium(self) -> bool:
        """Whether a kernel can read each set several times over, from the cache."""
        size = self.shape[1]
        would_need_a_copy = size > LONGEST_COPIED_SET and _is_interleaved(self.items.values)
        return size <= LONGEST_MEDIUM_SET and not would_need_a_copy

    def spans(self) -> list[slice]:
        """The chunks' columns. They do not depend on `threads`, so neither does any rounding."""
        count, size = self.shape
        if size == 0:
            return [slice(0, 0)]
        step = CHUNK_ITEMS
        if count * size > CHUNK_ITEMS and _is_interleaved(self.items.values):
            step = max(CHUNK_ITEMS // count, _NARROWEST_CHUNK)
        return [slice(at, at + step) for at in range(0, size, step)]

    def chunk(self, span: slice) -> Items:
        """The items of a span: copied apart if they are interleaved, unless they are too many."""
        items = self.items.at((slice(None), span))
        return items.map(_apart) if items.values.size <= CHUNK_ITEMS else items

    def reduce(
        self, summarise: Callable[[Items], Summary], merge: Callable[[Summary, Summary], Summary]
    ) -> Summary:
        """One pass: the chunks' summaries, merged in order."""

        def summarise_span(span: slice) -> Summary:
            return summarise(self.chunk(span))

        return reduce(merge, map_threads(summarise_span, self.spans(), self.threads))

    def sample(self, size: int) -> Items:
        """Evenly spaced items. The step is odd, to miss the period of most images and tables."""
        step = self.shape[1] // size | 1
        return self.items.at((slice(None), slice(step // 2, None, step)))

    def read(self) -> Items:
        """The arrays themselves."""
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
        """One pass: the chunks' summaries, merged in order."""
        return reduce(merge, map(summarise, self._chunks()))

    def sample(self, size: int) -> Items:
        """Items of the first chunk."""
        return ArrayStream(next(self._chunks())).sample(size)

    def read(self) -> Items:
        """All the chunks, joined."""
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
        rows = arranged.at(sets.index(batch))
        if batch.size <= LONGEST_COPIED_SET:
            rows = rows.map(_apart)
        return batch.ids, work(batch, ArrayStream(rows, within_a_batch))

    if among_batches == 1:
        return list(map(run, batches))
    return list(map_threads(run, batches, among_batches))


def _is_interleaved(rows: Array) -> bool:
    return rows.strides[1] > rows.itemsize


def _apart(rows: Array) -> Array:
    """The rows, each contiguous."""
    return copy_by_tiles(rows, rows.dtype) if _is_interleaved(rows) else rows
