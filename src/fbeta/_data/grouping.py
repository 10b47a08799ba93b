"""From ``average``, ``axis`` and ``by`` to sets."""

import numpy as np

from fbeta._core.messages import argument
from fbeta._core.scalars import check_integer
from fbeta._core.sets import Grid, Keyed, Sets
from fbeta._core.types import Array, Axis, Data, Floats, Ints, Rows
from fbeta._data.conversion import as_array
from fbeta._data.keys import factorize
from fbeta._data.names import Names

AVERAGES = ("binary", "macro", "samples", "micro", "weighted")
_ITEM_AXES = {"macro": (0,), "weighted": (0,), "samples": (1,)}


def parse_sets(
    shape: tuple[int, ...], average: str, axis: Axis, by: Data, name: str
) -> Grid | Keyed:
    """The sets that a user's arguments describe in the array `name`."""
    if (average != "binary") + (axis is not None) + (by is not None) > 1:
        raise ValueError(
            f"{argument('average')}, {argument('axis')} and {argument('by')} each say what a set "
            "is: pass only one of them"
        )
    if by is not None:
        return _by_key(shape, by, name)
    if axis is not None:
        return Grid(shape, parse_axes(axis, len(shape)))
    if average == "binary" and len(shape) != 1:
        raise ValueError(f"{name} has the shape {shape}, so say what a set is: {_ways(shape)}")
    if average not in _ITEM_AXES:
        return Grid.whole(shape)
    if len(shape) != 2:
        remedy = f"use {_ways(shape)}" if len(shape) > 2 else "leave it out for one set"
        raise ValueError(
            f"{argument('average', average)} needs a matrix, but {name} has the shape {shape}; "
            + remedy
        )
    return Grid(shape, _ITEM_AXES[average])


def parse_axes(axis: object, ndim: int, name: str = "axis") -> tuple[int, ...]:
    """A user's axis or axes, non-negative and in order."""
    given = axis if isinstance(axis, tuple | list) else (axis,)
    axes = [check_integer(each, name, -ndim) for each in given]
    if not axes or max(axes) >= ndim or len({each % ndim for each in axes}) < len(axes):
        raise ValueError(f"{argument(name)} must name distinct axes out of {ndim}, not {axis!r}")
    return tuple(sorted(each % ndim for each in axes))


def set_keys(sets: Sets, columns: Names | None) -> Array:
    """What a user calls each set: its key, its column's name, or its number."""
    if columns is not None and isinstance(sets, Grid) and sets.set_axes == (1,):
        return as_array(columns, "columns")
    return sets.keys


def take_sets(sets: Grid | Keyed, rows: Rows) -> tuple[Grid | Keyed, Ints, Floats]:
    """The sets within some rows, the number that each had, and the share of it that is left."""
    if isinstance(sets, Keyed):
        kept, codes = factorize(sets.codes[rows], "by")
        keyed = Keyed(sets.keys[kept], codes)
        return keyed, kept, keyed.sizes / sets.sizes[kept]
    count = int(np.count_nonzero(rows)) if rows.dtype == bool else len(rows)
    grid = Grid((count, *sets.shape[1:]), sets.item_axes)
    if sets.spans_rows:
        return grid, np.arange(sets.count), np.full(sets.count, count / sets.shape[0])
    kept = np.arange(sets.count).reshape(sets.shape[0], -1)[rows].ravel()
    return grid, kept, np.ones(len(kept))


def _by_key(shape: tuple[int, ...], by: Data, name: str) -> Keyed:
    keys = as_array(by, "by")
    if {keys.shape, shape} == {shape[:1], (shape[0], 1)}:  # A column stands for a vector.
        keys = keys.reshape(shape)
    if keys.shape != shape:
        raise ValueError(
            f"by needs a key an item, but has the shape {keys.shape} and {name} {shape}"
        )
    return Keyed(*factorize(keys, "by"))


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
