"""Passes over sets that are too long to handle at once.

An algorithm says how to summarise a chunk and how two summaries add up. Who maps the chunks,
threads here or Dask in `fbeta._core.lazy`, is not its concern.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Protocol, TypeAlias, TypeVar

from fbeta._core.arrays import copy_by_tiles
from fbeta._core.sets import LONGEST_COPIED_SET, Batch, Sets
from fbeta._core.threads import map_threads
from fbeta._core.types import Array

Summary = TypeVar("Summary")

# The same items in each of several arrays, such as scores and labels; one set a row.
Chunk: TypeAlias = tuple[Array, ...]

CHUNK_ITEMS = 1 << 19
_NARROWEST_CHUNK = 1 << 14


class Stream(Protocol):
    """Sets of equal size that can be read any number of times, a chunk of items at a time."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of sets, and the size of each."""

    def fold(
        self, summarise: Callable[[Chunk], Summary], merge: Callable[[Summary, Summary], Summary]
    ) -> Summary:
        """One pass: the chunks' summaries, merged in order."""

    def sample(self, size: int) -> Chunk:
        """About `size` items of each set. It steers the work, and never affects the answer."""


@dataclass(frozen=True)
class ArrayStream:
    """A stream over arrays in memory or mapped from disk."""

    arrays: Chunk
    threads: int = 1

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of sets, and the size of each."""
        return self.arrays[0].shape

    def spans(self) -> list[slice]:
        """The chunks' columns. They do not depend on `threads`, so neither does any rounding."""
        (count, size), first = self.shape, self.arrays[0]
        interleaved = count * size > CHUNK_ITEMS and first.strides[1] > first.itemsize
        step = max(CHUNK_ITEMS // count, _NARROWEST_CHUNK) if interleaved else CHUNK_ITEMS
        return [slice(at, at + step) for at in range(0, size, step)] if size else [slice(0, 0)]

    def fold(
        self, summarise: Callable[[Chunk], Summary], merge: Callable[[Summary, Summary], Summary]
    ) -> Summary:
        """One pass: the chunks' summaries, merged in order."""
        summaries = map_threads(lambda span: summarise(self._cut(span)), self.spans(), self.threads)
        return reduce(merge, summaries)

    def sample(self, size: int) -> Chunk:
        """Evenly spaced items. The step is odd, to miss the period of most images and tables."""
        step = self.shape[1] // size | 1
        return self._cut(slice(step // 2, None, step))

    def _cut(self, span: slice) -> Chunk:
        return tuple(array[:, span] for array in self.arrays)


@dataclass(frozen=True)
class RowStream:
    """A stream whose chunks `prepare` makes from a few rows of the arrays, anew in each pass."""

    arrays: Sequence[Array]
    shape: tuple[int, ...]
    prepare: Callable[..., Chunk]

    def fold(
        self, summarise: Callable[[Chunk], Summary], merge: Callable[[Summary, Summary], Summary]
    ) -> Summary:
        """One pass: the chunks' summaries, merged in order."""
        return reduce(merge, map(summarise, self._chunks()))

    def sample(self, size: int) -> Chunk:
        """Items of the first chunk."""
        return ArrayStream(next(self._chunks())).sample(size)

    def _chunks(self) -> Iterator[Chunk]:
        rows = len(self.arrays[0])
        step = max(1, CHUNK_ITEMS * rows // self.arrays[0].size)
        for at in range(0, rows, step):
            yield self.prepare(*(array[at : at + step] for array in self.arrays))


def map_batches(
    work: Callable[[Batch, ArrayStream], Summary], sets: Sets, arrays: Sequence[Array], threads: int
) -> list[tuple[Batch, Summary]]:
    """Apply `work` to each batch of sets. Threads share out the batches, or else their chunks."""
    arranged, batches = [sets.arrange(array) for array in arrays], sets.batches()
    outer, inner = (threads, 1) if len(batches) >= threads else (1, threads)

    def run(batch: Batch) -> tuple[Batch, Summary]:
        index = sets.index(batch)
        rows = tuple([_apart(array[index]) for array in arranged])
        return batch, work(batch, ArrayStream(rows, inner))

    return list(map_threads(run, batches, outer))


def _apart(rows: Array) -> Array:
    """Interleaved rows, each made contiguous, unless that would take too much memory."""
    interleaved = rows.strides[1] > rows.itemsize and rows.shape[1] <= LONGEST_COPIED_SET
    return copy_by_tiles(rows, rows.dtype) if interleaved else rows
