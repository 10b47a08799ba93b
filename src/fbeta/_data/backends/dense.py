"""NumPy arrays, in memory or mapped from a file."""

import math
from collections.abc import Callable
from functools import partial
from typing import Self

import numpy as np

from fbeta._core.sets import Grid, Sets
from fbeta._core.streams import Items, RowStream, Stream
from fbeta._core.types import Array, Bools, Floats, Ints, Rows
from fbeta._data.backends.backend import Entry, InMemory, Predicate

_ITEMS_AT_ONCE = 1 << 18
_MOST_SORTED_FROM_A_FILE = 1 << 24


class Dense(InMemory):
    """A NumPy array."""

    def first(self, test: Predicate) -> Entry | None:
        step = max(1, _ITEMS_AT_ONCE // max(1, math.prod(self.shape[1:])))
        for start in range(0, self.shape[0], step):
            if entry := first_in_rows(self.array[start : start + step], start, test):
                return entry
        return None

    def dense(self) -> Array:
        array: Array = self.array
        return array

    def for_each_column(self, per_column: Array) -> Array:
        return per_column

    def flat_positions(self, marks: Bools) -> Ints:
        return np.flatnonzero(marks)

    def take(self, rows: Rows) -> Self:
        return self.holding(self.array[rows])


class Mapped(Dense):
    """A view of a file, which may be larger than memory."""

    @property
    def can_be_sorted(self) -> bool:
        return bool(self.array.size <= _MOST_SORTED_FROM_A_FILE)

    def pool_sets(
        self,
        prepare: Callable[..., Items],
        sets: Sets,
        items: Items,
        per_set: list[Floats],
        threads: int,
    ) -> Stream:
        """Prepare a few rows at a time, if each set lies within a row."""
        if not isinstance(sets, Grid) or sets.spans_rows or not is_mapped(self.array):
            return super().pool_sets(prepare, sets, items, per_set, threads)
        compact = [values.reshape(sets.keepdims_shape) for values in per_set]
        arrays = [*(np.broadcast_to(values, sets.shape) for values in compact), *items.arrays]
        prepare_rows = partial(prepare_block, prepare, sets.item_axes, len(per_set))
        return RowStream(arrays, (1, self.array.size), prepare_rows)


def is_mapped(array: object) -> bool:
    while isinstance(array, np.ndarray) and not isinstance(array, np.memmap):
        array = array.base
    return isinstance(array, np.memmap)


def first_in_rows(rows: Array, start: int, test: Predicate) -> Entry | None:
    """Find the first value that passes `test`, in rows that begin at `start`."""
    found = test(rows)
    if not np.count_nonzero(found):
        return None
    index = np.unravel_index(found.argmax(), rows.shape)
    return Entry((start + int(index[0]), *map(int, index[1:])), rows[index])


def prepare_block(
    prepare: Callable[..., Items], item_axes: tuple[int, ...], per_set_count: int, *blocks: Array
) -> Items:
    """Call `prepare` on some rows. The first blocks repeat each set's value for its items."""
    sets = Grid(blocks[0].shape, item_axes)
    per_set = [sets.arrange(block)[:, 0] for block in blocks[:per_set_count]]
    return prepare(sets, Items(*blocks[per_set_count:]), *per_set)
