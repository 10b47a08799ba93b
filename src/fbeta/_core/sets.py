"""Every problem is a collection of sets, and algorithms see them one way: as rows of a matrix.

`Sets.batches` groups sets of equal size. Reading a batch from an arranged array gives a matrix
with one set a row, whether the user had a vector, columns, image axes, keys or sparse rows.
"""

import math
from abc import ABC, abstractmethod
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fbeta._core.arrays import Names, as_array
from fbeta._core.keys import factorize
from fbeta._core.messages import argument
from fbeta._core.scalars import check_choice, check_integer
from fbeta._core.types import Array, Axis, Bools, Data, Ints

AVERAGES = ("binary", "macro", "samples", "micro")
LONGEST_SHORT_SET = 1 << 13
# Small enough for a batch's scratch arrays to stay in cache, large enough to hide Python's cost.
BATCH_ITEMS = 1 << 17
# Interleaved sets up to this size are copied apart. Longer ones are read in shared passes.
LONGEST_COPIED_SET = 1 << 19


class Batch(NamedTuple):
    """Some sets, all of one size."""

    ids: slice | Ints
    size: int

    @property
    def is_short(self) -> bool:
        """Whether these sets are best sorted. Longer ones are narrowed."""
        return self.size <= LONGEST_SHORT_SET


class Sets(ABC):
    """How the items of an array fall into sets."""

    shape: tuple[int, ...]
    count: int

    @property
    def keys(self) -> Array:
        """What identifies each set."""
        return np.arange(self.count)

    @property
    @abstractmethod
    def sizes(self) -> Ints:
        """The number of items in each set."""

    @abstractmethod
    def batches(self) -> list[Batch]:
        """All sets, each once. The grouping depends on the sets' sizes alone."""

    @abstractmethod
    def index(self, batch: Batch) -> slice | Ints:
        """The index that reads or writes a batch in an arranged array, one set a row."""

    @abstractmethod
    def arrange(self, array: Array) -> Array:
        """An array of `shape`, ready for `index`; a view where possible."""

    @abstractmethod
    def blank(self, dtype: type = bool) -> Array:
        """An uninitialised arranged array."""

    @abstractmethod
    def restore(self, arranged: Array) -> Array:
        """Undo `arrange`."""


class Grid(Sets):
    """Sets that lie along `item_axes`, numbered in C order of the other axes."""

    def __init__(self, shape: tuple[int, ...], item_axes: tuple[int, ...]) -> None:
        self.shape, self.item_axes = shape, item_axes
        self.set_axes = tuple([axis for axis in range(len(shape)) if axis not in item_axes])
        self.count = math.prod([shape[axis] for axis in self.set_axes])
        self.size = math.prod([shape[axis] for axis in item_axes])

    @property
    def sizes(self) -> Ints:
        """All the same."""
        return np.full(self.count, self.size)

    @property
    def keepdims_shape(self) -> tuple[int, ...]:
        """The shape in which a value a set broadcasts against the items."""
        return tuple(1 if axis in self.item_axes else n for axis, n in enumerate(self.shape))

    def batches(self) -> list[Batch]:
        """Runs of neighbouring sets."""
        step = max(1, BATCH_ITEMS // max(1, self.size))
        if self.item_axes == (0,):  # Columns are interleaved: reading one reads its neighbours.
            step = max(step, 16 if self.size <= LONGEST_COPIED_SET else self.count)
        return [Batch(slice(at, at + step), self.size) for at in range(0, self.count, step)]

    def index(self, batch: Batch) -> slice | Ints:
        """The batch's rows."""
        return batch.ids

    def arrange(self, array: Array) -> Array:
        """One set a row."""
        return array.transpose(self.set_axes + self.item_axes).reshape(self.count, self.size)

    def blank(self, dtype: type = bool) -> Array:
        """One set a row."""
        return np.empty((self.count, self.size), dtype)

    def restore(self, arranged: Array) -> Array:
        """A view in the user's shape."""
        order = self.set_axes + self.item_axes
        if len(order) == 1:
            return arranged.reshape(-1)
        moved = arranged.reshape([self.shape[axis] for axis in order])
        return moved.transpose([order.index(axis) for axis in range(len(order))])


class Ragged(Sets):
    """Sets of any sizes: set `i` is the flat positions ``order[offsets[i]:offsets[i + 1]]``.

    An `order` of None leaves the positions as they are.
    """

    def __init__(
        self, shape: tuple[int, ...], offsets: Ints, order: Ints | None, keys: Array | None = None
    ) -> None:
        self.shape, self.offsets, self.order, self._keys = shape, offsets, order, keys
        self.count = len(offsets) - 1

    @property
    def keys(self) -> Array:
        """The user's keys, if there are any."""
        return super().keys if self._keys is None else self._keys

    @property
    def sizes(self) -> Ints:
        """From the offsets."""
        return np.diff(self.offsets)

    @cached_property
    def _batches(self) -> list[Batch]:
        sizes = self.sizes
        ids = np.argsort(sizes, kind="stable")
        edges = np.flatnonzero(np.diff(sizes[ids], prepend=-1, append=-1))
        batches = []
        for start, stop in pairwise(edges):
            size = int(sizes[ids[start]])
            step = max(1, BATCH_ITEMS // max(1, size))
            batches += [
                Batch(ids[at : min(at + step, stop)], size) for at in range(start, stop, step)
            ]
        return batches

    def batches(self) -> list[Batch]:
        """Sets of equal size, wherever they lie."""
        return self._batches

    def index(self, batch: Batch) -> slice | Ints:
        """The flat position of each item."""
        positions: Ints = self.offsets[batch.ids, None] + np.arange(batch.size)
        return positions if self.order is None else self.order[positions]

    def arrange(self, array: Array) -> Array:
        """Flat."""
        return array.reshape(-1)

    def blank(self, dtype: type = bool) -> Array:
        """Flat."""
        return np.empty(math.prod(self.shape), dtype)

    def restore(self, arranged: Bools) -> Array:
        """A view in the user's shape."""
        return arranged.reshape(self.shape)


def parse_sets(shape: tuple[int, ...], average: str, axis: Axis, by: Data, name: str) -> Sets:
    """The sets that a user's ``average``, ``axis`` and ``by`` describe in the array `name`."""
    check_choice(average, "average", AVERAGES)
    if (average != "binary") + (axis is not None) + (by is not None) > 1:
        raise ValueError(
            f"{argument('average')}, {argument('axis')} and {argument('by')} each say what a set "
            "is: pass only one of them"
        )
    if by is not None:
        return _by_key(shape, as_array(by, "by"), name)
    if axis is not None:
        return Grid(shape, parse_axes(axis, len(shape)))
    if average == "binary" and len(shape) != 1:
        raise ValueError(f"{name} has the shape {shape}, so say what a set is: {_ways(shape)}")
    if average in ("macro", "samples") and len(shape) != 2:
        raise ValueError(
            f"{argument('average', average)} needs a matrix, but {name} has the shape {shape}; "
            + (f"use {_ways(shape)}" if len(shape) > 2 else "leave it out for one set")
        )
    return Grid(shape, {"macro": (0,), "samples": (1,)}.get(average, tuple(range(len(shape)))))


def _ways(shape: tuple[int, ...]) -> str:
    """The ways to say what a set is that work on an array of this shape."""
    whole = f"{argument('average', 'micro')} (the whole)"
    if len(shape) > 2:
        return f"{argument('axis')} (the axes that each lies along) or {whole}"
    ways = (
        f"{argument('average', 'macro')} (each column), {argument('average', 'samples')} "
        f"(each row) or {whole}"
    )
    if shape[1] == 2:
        return f"{ways}; if these are two classes, pass only the positive one's column"
    return ways


def set_keys(sets: Sets, names: Names | None) -> Array:
    """What a user calls each set: its key, its column's name, or its number."""
    are_columns = names is not None and isinstance(sets, Grid) and sets.set_axes == (1,)
    return as_array(names, "columns") if are_columns else sets.keys


def parse_axes(axis: object, ndim: int, name: str = "axis") -> tuple[int, ...]:
    """A user's axis or axes, non-negative and in order."""
    given = axis if isinstance(axis, tuple | list) else (axis,)
    axes = [check_integer(each, name, -ndim) for each in given]
    if not axes or max(axes) >= ndim or len({each % ndim for each in axes}) < len(axes):
        raise ValueError(f"{argument(name)} must name distinct axes out of {ndim}, not {axis!r}")
    return tuple(sorted(each % ndim for each in axes))


def _by_key(shape: tuple[int, ...], by: Array, name: str) -> Ragged:
    if by.shape != shape:
        raise ValueError(f"by needs a key an item, but has the shape {by.shape} and {name} {shape}")
    keys, codes = factorize(by, "by")
    codes = codes.reshape(-1)
    offsets = np.append(0, np.bincount(codes, minlength=len(keys)).cumsum())
    grouped = np.all(codes[1:] >= codes[:-1])
    order = None if grouped else codes.astype(np.min_scalar_type(len(keys))).argsort(kind="stable")
    return Ragged(shape, offsets, order, keys)
