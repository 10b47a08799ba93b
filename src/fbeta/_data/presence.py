"""From a user's ``presence`` to each set's chance of having any positive."""

from collections.abc import Mapping
from typing import Literal, TypeAlias

import numpy as np

from fbeta._core.messages import listing, plain
from fbeta._core.scalars import check_choice, check_number
from fbeta._core.sets import Grid, Keyed
from fbeta._core.types import Data, Floats
from fbeta._data.checks import first_place
from fbeta._data.classes import Classes
from fbeta._data.conversion import as_numbers, dimensions, is_pandas
from fbeta._data.grouping import set_keys
from fbeta._data.names import Names, are_unnamed, column_names, match_columns

# A chance for each set; with exclusive classes, for each class within it, and classes vary fastest.
Presence: TypeAlias = Literal["peak", "independent"] | Floats | None
NAMED_PRESENCES = ("peak", "independent")


def parse_presence(
    given: Data, sets: Grid | Keyed, classes: Classes | None, columns: Names | None
) -> Presence:
    """Check the argument, and put its chances in the order of the sets."""
    if given is None:
        return None
    if isinstance(given, str):
        check_choice(given, "presence", NAMED_PRESENCES)
        return "peak" if given == "peak" else "independent"
    count = sets.count * (1 if classes is None else len(classes.labels))
    if not (isinstance(given, Mapping) or dimensions(given)):
        return np.full(count, check_number(plain(given), "presence", 0, 1))
    if isinstance(given, Mapping) or _has_keys(given, sets):
        if classes is not None and sets.count > 1:
            raise ValueError("presence needs an array here, with a row a set and a column a class")
        keys = set_keys(sets, columns) if classes is None else classes.labels
        given = _in_order_of(dict(given), keys.tolist())
    elif classes is not None:
        given = match_columns(
            as_numbers(given, "presence"), column_names(given), _names(classes), "presence"
        )

    chances = as_numbers(given, "presence").astype(np.float64)
    if fault := first_place(chances, "presence", lambda q: ~((q >= 0) & (q <= 1))):
        raise ValueError(f"presence must be chances in [0, 1], but {fault}")
    shape, class_axis = _shape_of_sets(sets, classes)
    flat = chances.shape == (count,)
    if not (flat or _without_ones(chances.shape) == _without_ones(shape)):
        raise ValueError(
            f"presence needs a chance for each set, in the shape {shape}, but has {chances.shape}"
        )
    if classes is None:
        return chances.reshape(-1)
    return np.moveaxis(chances.reshape(shape), class_axis, -1).reshape(-1)


def _has_keys(given: Data, sets: Grid | Keyed) -> bool:
    """Whether this is a pandas series whose index names the sets, rather than numbers its rows."""
    if not is_pandas(given) or dimensions(given) != 1:
        return False
    index = tuple(given.index)
    if isinstance(sets, Keyed):
        return set(index) == set(sets.keys.tolist()) or not are_unnamed(index)
    return sets.spans_rows and not are_unnamed(index)


def _names(classes: Classes) -> Names:
    """The classes in the user's order, as a frame's columns are named."""
    labels = classes.labels.tolist()
    return tuple(label if type(label) is int else str(label) for label in labels)


def _in_order_of(by_key: dict[object, object], keys: list[object]) -> list[object]:
    if absent := [key for key in keys if key not in by_key]:
        raise ValueError(f"presence has no chance for {listing(absent)}")
    return [by_key[key] for key in keys]


def _shape_of_sets(sets: Grid | Keyed, classes: Classes | None) -> tuple[tuple[int, ...], int]:
    """The probabilities' shape without the items' axes, and where in it any classes are."""
    if isinstance(sets, Keyed):
        shape = [sets.count]
        class_axis = 1
    else:
        shape = [sets.shape[axis] for axis in sets.set_axes]
        class_axis = sum(classes is not None and axis < classes.axis for axis in sets.set_axes)
    if classes is not None:
        shape.insert(class_axis, len(classes.labels))
    return tuple(shape), class_axis


def _without_ones(shape: tuple[int, ...]) -> list[int]:
    return [n for n in shape if n != 1]
