"""Every problem is a collection of sets, and algorithms see them one way: as rows of a matrix.

`Sets.batches` groups sets of equal size. Reading a batch from an arranged array gives a matrix
with one set a row, whether the user had a vector, columns, image axes, keys or sparse rows.
"""

import math
from abc import ABC, abstractmethod
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np

from fbeta._core.messages import argument, check_integer
from fbeta._core.numbering import Numbering
from fbeta._core.types import Array, Ints

# The numbers of some sets.
SetIds: TypeAlias = slice | Ints

# Small enough for a batch's scratch arrays to stay in cache, large enough to hide Python's cost.
BATCH_ITEMS = 1 << 18
# Interleaved sets up to this size are copied apart. Longer ones are read in shared passes.
LONGEST_COPIED_SET = 1 << 19
_COLUMNS_AT_ONCE = 32
_MOST_COPIED = 1 << 23
_FEWEST_AS_RECORDS = 1 << 12


class Batch(NamedTuple):
    """Some sets, all of one size."""

    ids: SetIds
    size: int


class Sets(ABC):
    """How the items of an array fall into sets."""

    shape: tuple[int, ...]
    count: int
    spans_rows = True  # Whether a set may have items in several rows.

    @property
    def keys(self) -> Array:
        """The key or the number that identifies each set."""
        return np.arange(self.count)

    @property
    @abstractmethod
    def sizes(self) -> Ints:
        """The number of items in each set."""

    @abstractmethod
    def batches(self) -> list[Batch]:
        """Group all the sets into batches, in a way that depends on their sizes alone."""

    @abstractmethod
    def read(self, arranged: Array, batch: Batch) -> Array:
        """Return a batch of an arranged array, one set a row."""

    @abstractmethod
    def write(self, arranged: Array, batch: Batch, rows: Array) -> None:
        """Undo `read`."""

    @abstractmethod
    def arrange(self, array: Array) -> Array:
        """Lay out an array of this `shape` for `read`, as a view where possible."""

    @abstractmethod
    def blank(self, dtype: type = bool) -> Array:
        """Return an uninitialised arranged array."""

    @abstractmethod
    def restore(self, arranged: Array) -> Array:
        """Undo `arrange`."""

    def spread(self, per_set: Array) -> Array:
        """Give each item its set's value, in a shape that broadcasts against the items."""
        arranged = self.blank(per_set.dtype.type)
        for batch in self.batches():
            self.write(arranged, batch, per_set[batch.ids, None])
        return self.restore(arranged)

    def set_of_each_item(self) -> Ints:
        """Return the number of each item's set. Padding has the number after the last."""
        # The sets are counted from below zero, since padding comes out as 0.
        numbers = self.spread(np.arange(-self.count, 0)) + self.count
        return np.broadcast_to(numbers, self.shape)


class Grid(Sets):
    """Sets that lie along `item_axes`, numbered in C order of the other axes.

    An arranged array has one set a row.
    """

    def __init__(self, shape: tuple[int, ...], item_axes: tuple[int, ...]) -> None:
        self.shape = shape
        self.item_axes = item_axes
        self.set_axes = tuple([axis for axis in range(len(shape)) if axis not in item_axes])
        self.count = math.prod([shape[axis] for axis in self.set_axes])
        self.size = math.prod([shape[axis] for axis in item_axes])
        self.spans_rows = 0 in item_axes

    @classmethod
    def whole(cls, shape: tuple[int, ...]) -> "Grid":
        """Make one set of all the items."""
        return cls(shape, tuple(range(len(shape))))

    @property
    def sizes(self) -> Ints:
        return np.full(self.count, self.size)

    @property
    def keepdims_shape(self) -> tuple[int, ...]:
        """The shape in which one value for each set broadcasts against the items."""
        return tuple(1 if axis in self.item_axes else n for axis, n in enumerate(self.shape))

    def owners(self, index: tuple[Ints, ...]) -> Ints:
        """Return the set of each item at this index."""
        owners = np.zeros(len(index[0]), np.intp)
        for axis in self.set_axes:
            owners = owners * self.shape[axis] + index[axis]
        return owners

    def batches(self) -> list[Batch]:
        step = _sets_a_batch(self.size)
        if self.item_axes == (0,):  # Columns are interleaved: reading one reads its neighbours.
            step = max(step, min(_COLUMNS_AT_ONCE, _MOST_COPIED // max(self.size, 1)))
            if self.size > LONGEST_COPIED_SET:
                step = max(self.count, 1)
        return [Batch(slice(at, at + step), self.size) for at in range(0, self.count, step)]

    def read(self, arranged: Array, batch: Batch) -> Array:
        return arranged[batch.ids]

    def write(self, arranged: Array, batch: Batch, rows: Array) -> None:
        arranged[batch.ids] = rows

    def arrange(self, array: Array) -> Array:
        return array.transpose(self.set_axes + self.item_axes).reshape(self.count, self.size)

    def blank(self, dtype: type = bool) -> Array:
        return np.empty((self.count, self.size), dtype)

    def restore(self, arranged: Array) -> Array:
        order = self.set_axes + self.item_axes
        if len(order) == 1:
            return arranged.reshape(-1)
        moved = arranged.reshape([self.shape[axis] for axis in order])
        return moved.transpose([order.index(axis) for axis in range(len(order))])

    def spread(self, per_set: Array) -> Array:
        return per_set.reshape(self.keepdims_shape)


class Ragged(Sets):
    """Sets of any sizes: set `i` is the flat positions ``order[offsets[i]:offsets[i + 1]]``.

    An `order` of None leaves the positions as they are. An arranged array is flat.
    """

    def __init__(self, shape: tuple[int, ...], offsets: Ints, order: Ints | None) -> None:
        self.shape = shape
        self.offsets = offsets
        self.order = order
        self.count = len(offsets) - 1
        self._batches: list[Batch] | None = None

    @property
    def sizes(self) -> Ints:
        return np.diff(self.offsets)

    def batches(self) -> list[Batch]:
        if self._batches is None:
            self._batches = _batches_by_size(self.sizes)
        return self._batches

    def read(self, arranged: Array, batch: Batch) -> Array:
        if self.order is None:
            return self._read_runs(arranged, batch)
        positions = self._read_runs(self.order, batch)
        # `take` is quicker without its checks, but would copy all of any other array.
        if arranged.flags.c_contiguous and arranged.flags.aligned:
            return arranged.take(positions, mode="clip")
        return arranged[positions]

    def write(self, arranged: Array, batch: Batch, rows: Array) -> None:
        starts = self.offsets[batch.ids]
        if self.order is not None:
            arranged[self._read_runs(self.order, batch).astype(np.intp, copy=False)] = rows
        elif (runs := _runs_as_records(arranged, batch.size)) is not None:
            rows = np.broadcast_to(rows, (len(starts), batch.size))
            runs[starts] = np.ascontiguousarray(rows, arranged.dtype).view(runs.dtype)[:, 0]
        else:
            arranged[starts[:, None] + np.arange(batch.size)] = rows

    def _read_runs(self, flat: Array, batch: Batch) -> Array:
        starts = self.offsets[batch.ids]
        if (runs := _runs_as_records(flat, batch.size)) is not None:
            return runs[starts].view(flat.dtype).reshape(-1, batch.size)
        positions: Ints = starts[:, None] + np.arange(batch.size)
        return flat[positions]

    def arrange(self, array: Array) -> Array:
        return array.reshape(-1)

    def blank(self, dtype: type = bool) -> Array:
        return np.empty(math.prod(self.shape), dtype)

    def restore(self, arranged: Array) -> Array:
        return arranged.reshape(self.shape)


class Keyed(Ragged):
    """Sets of the items that share a key."""

    def __init__(self, shape: tuple[int, ...], keys: Array, numbering: Numbering) -> None:
        super().__init__(shape, *numbering.grouped())
        self._keys = keys
        self._numbering = numbering

    @cached_property
    def codes(self) -> Ints:
        """Each item's position among the `keys`."""
        return self._numbering.codes.reshape(self.shape)

    @property
    def keys(self) -> Array:
        return self._keys

    @property
    def first_of_each_row(self) -> Ints:
        """The set of each row's first item."""
        return self.codes.reshape(self.shape[0], -1)[:, 0]

    def owners(self, index: tuple[Ints, ...]) -> Ints:
        """Return the set of each item at this index."""
        return np.asarray(self.codes[index])


def parse_axes(axis: object, ndim: int, name: str = "axis") -> tuple[int, ...]:
    """Check a user's axis or axes, and return them non-negative and in order."""
    given = axis if isinstance(axis, tuple | list) else (axis,)
    axes = [check_integer(each, name, -ndim) for each in given]
    if not axes or max(axes) >= ndim or len({each % ndim for each in axes}) < len(axes):
        raise ValueError(f"{argument(name)} must name distinct axes out of {ndim}, not {axis!r}")
    return tuple(sorted(each % ndim for each in axes))


def _runs_as_records(flat: Array, size: int) -> Array | None:
    """View ``flat[i : i + size]`` as record `i`, which NumPy copies whole, if that can help."""
    length = size * flat.itemsize
    if len(flat) < _FEWEST_AS_RECORDS or not 0 < length < 1 << 31:
        return None
    if not (flat.flags.c_contiguous and flat.dtype.kind in "biuf"):
        return None
    return np.ndarray(len(flat) - size + 1, f"V{length}", flat, strides=(flat.itemsize,))


def _sets_a_batch(size: int) -> int:
    return max(1, BATCH_ITEMS // max(1, size))


def _batches_by_size(sizes: Ints) -> list[Batch]:
    ids = sizes.astype(np.min_scalar_type(sizes.max(initial=0))).argsort(kind="stable")
    edges = np.flatnonzero(np.diff(sizes[ids], prepend=-1, append=-1))
    batches = []
    for start, stop in pairwise(edges):
        size = int(sizes[ids[start]])
        step = _sets_a_batch(size)
        batches += [Batch(ids[at : min(at + step, stop)], size) for at in range(start, stop, step)]
    return batches
