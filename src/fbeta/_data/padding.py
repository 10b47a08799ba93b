"""Lists of cases of different sizes.

Each case's items are laid along one axis, and padded to the longest. The result has as many axes as
the stacked cases would, so ``axis`` and ``class_axis`` keep their meaning, and a case is still a
row for weights, groups and folds.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fbeta._core.messages import argument
from fbeta._core.sets import Grid, Ragged, parse_axes
from fbeta._core.types import Array, Bools, Data, Ints
from fbeta._data.arguments import Arguments
from fbeta._data.conversion import as_array, as_numbers, dimensions


class Cases(NamedTuple):
    """The shapes of the cases in one list."""

    shapes: list[tuple[int, ...]]
    item_axes: tuple[int, ...]  # They count the axes of one case.

    @property
    def sizes(self) -> Ints:
        """How many items each case has in each of its sets."""
        return np.array([Grid(shape, self.item_axes).size for shape in self.shapes])

    def pad(self, arrays: Sequence[Array]) -> Array:
        """Stack the cases. The padding repeats a real value, so that it passes any check."""
        shape = [1 if axis in self.item_axes else n for axis, n in enumerate(self.shapes[0])]
        shape[self.item_axes[-1]] = int(self.sizes.max())
        with_items = [array for array in arrays if array.size]  # NumPy makes an empty list float.
        dtype = np.result_type(*{array.dtype for array in with_items or arrays})
        filler = with_items[0].flat[0] if with_items else 0
        padded = np.full((len(arrays), *shape), filler, dtype)
        for row, array in zip(padded, arrays, strict=True):
            items = Grid(array.shape, self.item_axes).arrange(array)
            target = self._items_last(row)[..., : items.shape[1]]
            target[...] = items.reshape(target.shape)
        return padded

    def unpad(self, padded: Array) -> list[Array]:
        """Undo `pad`."""
        grids = [Grid(shape, self.item_axes) for shape in self.shapes]
        return [
            grid.restore(self._items_last(row)[..., : grid.size])
            for grid, row in zip(grids, padded, strict=True)
        ]

    def without_axis(self, class_axis: object) -> "Cases":
        """Return the cases of the labels that go with these scores, which may have classes."""
        if class_axis is None:
            return self
        (stacked,) = parse_axes(class_axis, 1 + len(self.shapes[0]), "class_axis")
        at = stacked - 1
        shapes = [shape[:at] + shape[at + 1 :] for shape in self.shapes]
        return Cases(shapes, tuple(axis - (axis > at) for axis in self.item_axes))

    def _items_last(self, row: Array) -> Array:
        return np.moveaxis(row, self.item_axes[-1], -1)


class Unpadded(Ragged):
    """The sets of a padded array, with the real items alone."""

    def __init__(self, sets: Grid, sizes: Ints) -> None:
        is_real = sets.arrange(real_items(sets, sizes))
        positions = sets.arrange(np.arange(math.prod(sets.shape)).reshape(sets.shape))
        super().__init__(sets.shape, np.append(0, is_real.sum(axis=1).cumsum()), positions[is_real])

    def blank(self, dtype: type = bool) -> Array:
        """Return zeros, since no batch will fill in the padding."""
        return np.zeros(math.prod(self.shape), dtype)


def real_items(sets: Grid, sizes: Ints) -> Bools:
    """Mark the entries of a padded array that are not padding."""
    along = sets.item_axes[-1]
    shape = [1] * len(sets.shape)
    shape[0] = len(sizes)
    shape[along] = sets.shape[along]
    is_real = np.arange(sets.shape[along]) < sizes[:, None]
    return np.broadcast_to(is_real.reshape(shape), sets.shape)


def differ_in_size(data: Data) -> bool:
    """Tell whether this is a list of arrays that cannot be stacked."""
    if not isinstance(data, list | tuple) or dimensions(data) < 2:
        return False
    shapes = set(map(_shape, data))
    return len(shapes) > 1 and () not in shapes


def is_list_of_cases(data: Data, arguments: Arguments) -> bool:
    """Tell whether to pad the data. Without keywords that count axes, uneven rows are an error."""
    return (arguments.axis is not None or arguments.names_classes) and differ_in_size(data)


def pad_scores(
    data: Data, name: str, arguments: Arguments, check: Callable[[Array, str], None]
) -> tuple[Array, Cases]:
    """Make one array of a list of cases' scores, after a ``check(array, name)`` of each."""
    arrays = [as_numbers(case, f"{name}[{at}]") for at, case in enumerate(data)]
    for at, array in enumerate(arrays):  # After padding, a fault would have another place.
        check(array, f"{name}[{at}]")
    cases = _find_cases(arrays, name, arguments)
    return cases.pad(arrays), cases


def pad_labels(data: Data, name: str, arguments: Arguments) -> tuple[Array, Cases]:
    """Make one array of a list of cases' labels."""
    arrays = [as_array(case, f"{name}[{at}]") for at, case in enumerate(data)]
    cases = _find_cases(arrays, name, arguments)
    return cases.pad(arrays), cases


def pad_like(data: Data, name: str, cases: Cases) -> Array:
    """Make one array of the labels that go with these cases."""
    if not isinstance(data, list | tuple) or len(data) != len(cases.shapes):
        raise ValueError(
            f"{name} must be a list with an array for each of {len(cases.shapes)} cases"
        )
    arrays = [as_array(case, f"{name}[{at}]") for at, case in enumerate(data)]
    for at, (array, shape) in enumerate(zip(arrays, cases.shapes, strict=True)):
        if array.shape != shape:
            raise ValueError(f"{name}[{at}] needs the shape {shape}, but has {array.shape}")
    return cases.pad(arrays)


def _find_cases(arrays: list[Array], name: str, arguments: Arguments) -> Cases:
    if arguments.by is not None:
        raise ValueError(f"by cannot group cases of different sizes; use {argument('axis')}")
    item_axes = _item_axes(1 + arrays[0].ndim, arguments)

    def of_sets(array: Array) -> list[int]:
        return [n for axis, n in enumerate(array.shape) if axis not in item_axes]

    for at, array in enumerate(arrays):
        if array.ndim != arrays[0].ndim or of_sets(array) != of_sets(arrays[0]):
            raise ValueError(
                f"{name}[{at}] has the shape {array.shape}, but {name}[0] has {arrays[0].shape}; "
                f"cases may differ only along {argument('axis')}, which counts as if they were "
                "stacked"
            )
    return Cases([array.shape for array in arrays], item_axes)


def _item_axes(ndim: int, arguments: Arguments) -> tuple[int, ...]:
    """Return the items' axes within a case, if the stacked cases would have `ndim` axes."""
    stacked = set(range(ndim) if arguments.axis is None else parse_axes(arguments.axis, ndim))
    if arguments.class_axis is not None:
        class_axes = parse_axes(arguments.class_axis, ndim, "class_axis")
        if 0 in class_axes:
            raise ValueError("class_axis counts as if the cases were stacked, so it cannot be 0")
        stacked -= set(class_axes)
    return tuple(sorted(axis - 1 for axis in stacked if axis))


def _shape(case: Data) -> tuple[int, ...]:
    if hasattr(case, "shape"):
        return tuple(case.shape)
    if not isinstance(case, list | tuple):
        return ()
    return (len(case), *(_shape(case[0]) if case else ()))
