"""The keywords that public functions share, and the parsers of those that describe the data."""

import math
import operator
from collections.abc import Hashable, Iterable, Mapping, Set
from numbers import Real
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from fbeta._core.constraints import (
    FLOOR_CONFIDENCE,
    FLOOR_NAMES,
    NO_FLOORS,
    Floor,
    Floors,
    confidence_name,
)
from fbeta._core.messages import argument, check_choice, check_number, listing, plain
from fbeta._core.sets import Grid, Keyed, Sets, parse_axes
from fbeta._core.types import Array, Axis, Bools, Data, Floats, Ints
from fbeta._data.backends import open_array, open_beside
from fbeta._data.backends.backend import Backend
from fbeta._data.checks import check_non_negative, describe_first
from fbeta._data.classes import Classes
from fbeta._data.conversion import (
    Names,
    are_unnamed,
    as_array,
    as_names,
    as_numbers,
    column_names,
    dimensions,
    factorize,
    find_keys,
    has_method,
    is_column,
    is_pandas,
    match_columns,
)

AVERAGES = ("binary", "macro", "samples", "micro", "weighted")
_ITEM_AXES = {"macro": (0,), "weighted": (0,), "samples": (1,)}

# An array has a chance for each set, or for each exclusive class within it. Classes vary fastest.
Presence: TypeAlias = Literal["peak", "independent"] | Floats | None
NAMED_PRESENCES = ("peak", "independent")


class Arguments(NamedTuple):
    """A call's keywords, as the user gave them and as yet unchecked.

    A function that lacks a keyword leaves it at its default.
    """

    # What is measured.
    beta: object = 1.0
    metric: object = "fbeta"
    zero_division: object = "warn"
    ignore_empty: object = False
    none_label: object = False
    # What a set is.
    average: str = "binary"
    axis: Axis = None
    by: Data = None
    class_axis: object = None
    classes: Data = None
    ignore_class: Data = None
    at_most_one: Data = None
    where: Data = None
    # What is known of the truth.
    pos_label: Hashable = None
    ignore_index: Data = None
    sample_weight: Data = None
    missed_positives: Data = 0
    groups: Data = None
    # How the scores are read, and what is searched for.
    presence: Data = None
    logits: object = False
    lower_is_positive: object = None
    min_precision: object = None
    min_recall: object = None
    max_rate: object = None
    confidence: object = FLOOR_CONFIDENCE  # Only scores have floors, so predictions ignore it.
    infeasible: object = "raise"
    min_items: object = 0
    max_items: object = None
    threads: object = None
    # A function without this keyword counts tokens. Those that have it default to None.
    spans: object = False

    @classmethod
    def among(cls, parameters: Mapping[str, Any]) -> "Arguments":
        """Pick the keywords out of a function's ``locals()``, so that none is left behind."""
        return cls._make(map(parameters.get, cls._fields, _DEFAULTS))

    def first_given(self, names: Iterable[str]) -> str | None:
        """Return the first of these keywords that is not at its default, if there is one."""
        for name in names:
            given = getattr(self, name)
            default = self._field_defaults[name]
            if given is not None and (default is None or not np.array_equal(given, default)):
                return name
        return None

    @property
    def names_classes(self) -> bool:
        """Whether a keyword describes exclusive classes."""
        return self.class_axis is not None or self.classes is not None or bool(self.ignored_classes)

    @property
    def void_labels(self) -> tuple[Hashable, ...]:
        return _one_or_several(self.ignore_index, "ignore_index")

    @property
    def ignored_classes(self) -> tuple[Hashable, ...]:
        return _one_or_several(self.ignore_class, "ignore_class")

    @property
    def is_plain(self) -> bool:
        """Whether all is left at its default but `beta`, `metric`, `zero_division`, `threads`."""
        given: tuple[object, ...] = self
        if self.spans is not None and self.spans is not False:
            return False
        return all(map(operator.is_, given[_BEYOND_PLAIN], _DEFAULTS[_BEYOND_PLAIN]))


_DEFAULTS: tuple[object, ...] = tuple(Arguments())
# The fields that `is_plain` looks at. It is asked in the smallest calls, where a slice is quickest.
_BEYOND_PLAIN = slice(Arguments._fields.index("ignore_empty"), Arguments._fields.index("threads"))


def _one_or_several(given: Data, name: str) -> tuple[Hashable, ...]:
    if given is None:
        return ()
    is_several = isinstance(given, Set) or np.ndim(given) > 0
    labels = tuple(map(plain, given if is_several else [given]))
    if not all(isinstance(label, str | bytes | Real) for label in labels):
        raise TypeError(f"{argument(name)} must be a label or a list of labels, not {given!r}")
    return labels


# The sets: ``average``, ``axis`` and ``by``.


def parse_sets(
    shape: tuple[int, ...], average: str, axis: Axis, by: Data, name: str
) -> Grid | Keyed:
    """Return the sets that a user's arguments describe in the array called `name`."""
    if (average != "binary") + (axis is not None) + (by is not None) > 1:
        raise ValueError(
            f"{argument('average')}, {argument('axis')} and {argument('by')} each say what a set "
            "is: pass only one of them"
        )
    if by is not None:
        return _keyed_sets(shape, by, name)
    if axis is not None:
        return Grid(shape, parse_axes(axis, len(shape)))
    if average == "binary" and len(shape) != 1:
        raise ValueError(
            f"{name} has the shape {shape}, so say what a set is: {_ways_to_say_sets(shape)}"
        )
    if average not in _ITEM_AXES:
        return Grid.whole(shape)
    if len(shape) != 2:
        remedy = f"use {_ways_to_say_sets(shape)}" if len(shape) > 2 else "leave it out for one set"
        raise ValueError(
            f"{argument('average', average)} needs a matrix, but {name} has the shape {shape}; "
            + remedy
        )
    return Grid(shape, _ITEM_AXES[average])


def set_keys(sets: Sets, columns: Names | None) -> Array:
    """Return what a user calls each set: its key, its column's name, or its number."""
    if columns is not None and isinstance(sets, Grid) and sets.set_axes == (1,):
        return as_array(columns, "columns")
    return sets.keys


def _keyed_sets(shape: tuple[int, ...], by: Data, name: str) -> Keyed:
    given, keys, numbering = find_keys(by, "by")
    is_column_for_vector = {given, shape} == {shape[:1], (shape[0], 1)}
    if given != shape and not is_column_for_vector:
        raise ValueError(f"by needs a key an item, but has the shape {given} and {name} {shape}")
    return Keyed(shape, keys, numbering)


def _ways_to_say_sets(shape: tuple[int, ...]) -> str:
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


# What is known of the rows and of the sets.


def parse_weights(sample_weight: Data, rows: int, beside: Backend | None = None) -> Data:
    """Check that each row has a weight. They are lazy if the array `beside` them is."""
    if sample_weight is None:
        return None
    weights = open_beside(as_vector(sample_weight, "sample_weight"), "sample_weight", beside)
    if weights.shape != (rows,):
        raise ValueError(
            f"sample_weight needs a weight for each of {rows} rows, not the shape {weights.shape}"
        )
    check_non_negative(weights, "sample_weight")
    return weights.array


def parse_missed(missed_positives: Data, count: int) -> Floats:
    """Return the weight of the positives that were never scored, for each of `count` sets."""
    if type(missed_positives) is int and missed_positives == 0:  # The default needs no checks.
        return np.zeros(count)
    name = argument("missed_positives")
    single = np.ndim(missed_positives) == 0
    missed = as_numbers([missed_positives] if single else missed_positives, name)
    check_non_negative(missed, name)
    if single and missed[0] == 0:
        return np.zeros(count)
    if missed.size != count:
        raise ValueError(f"{name} needs a number for each of {count} sets, but has {missed.size}")
    return missed.astype(np.float64).reshape(-1)


def parse_groups(groups: Data, rows: int) -> Ints | None:
    """Check that each row has a group, and number the groups from 0."""
    if groups is None:
        return None
    given = as_array(as_vector(groups, "groups"), "groups")
    if given.shape != (rows,):
        raise ValueError(f"groups needs a key for each of {rows} rows, not the shape {given.shape}")
    keys, codes = factorize(given, "groups")
    if len(keys) == 1:
        raise ValueError(
            f"{argument('groups')} has a single key, but folds and intervals need at least two"
        )
    return codes


def as_vector(data: Data, name: str) -> Data:
    """Return a matrix of one column as a vector, and anything else as it is."""
    if not is_column(data):
        return data
    if has_method(data, "detach"):  # A tensor keeps its dtype, which NumPy may not have.
        return data[:, 0]
    return open_array(data, name, numeric=False).array[:, 0]


# The presence.


def parse_presence(given: Data, sets: Grid | Keyed, columns: Names | None) -> Presence:
    """Check each set's chance of having a positive, and put the chances in the sets' order."""
    if isinstance(given, str):
        return _named_presence(given)
    if _has_keys(given, sets):
        given = _in_order_of(dict(given), set_keys(sets, columns).tolist())
    return _chances(given, _shape_of_sets(sets)).reshape(-1)


def parse_class_presence(given: Data, sets: Grid | Keyed, classes: Classes) -> Presence:
    """Check each class's chance of occurring in each set, and let the classes vary fastest."""
    if isinstance(given, str):
        return _named_presence(given)
    labels = classes.labels.tolist()
    if _has_keys(given, sets):
        if sets.count > 1:
            raise ValueError("presence needs an array here, with a row a set and a column a class")
        given = _in_order_of(dict(given), labels)
    elif dimensions(given):
        chances = as_numbers(given, "presence")
        given = match_columns(chances, column_names(given), as_names(labels), "presence")

    # The user's array has the axes of the probabilities, without those of the items.
    class_axis = 1
    if isinstance(sets, Grid):
        class_axis = sum(axis < classes.axis for axis in sets.set_axes)
    shape = _shape_of_sets(sets)
    shape = (*shape[:class_axis], len(labels), *shape[class_axis:])
    return np.moveaxis(_chances(given, shape), class_axis, -1).reshape(-1)


def _named_presence(name: str) -> Presence:
    check_choice(name, "presence", NAMED_PRESENCES)
    return "peak" if name == "peak" else "independent"


def _chances(given: Data, shape: tuple[int, ...]) -> Floats:
    """Check one chance for all sets, or one for each, and return them in this shape."""
    if not dimensions(given):
        return np.full(shape, check_number(plain(given), "presence", 0, 1))
    chances = as_numbers(given, "presence").astype(np.float64)
    if fault := describe_first(chances, "presence", _is_outside_unit):
        raise ValueError(f"presence must be chances in [0, 1], but {fault}")
    is_flat = chances.shape == (math.prod(shape),)
    if not (is_flat or _without_ones(chances.shape) == _without_ones(shape)):
        raise ValueError(
            f"presence needs a chance for each set, in the shape {shape}, but has {chances.shape}"
        )
    return chances.reshape(shape)


def _is_outside_unit(numbers: Array) -> Bools:
    """Mark whatever is not in [0, 1], including NaN."""
    return ~((numbers >= 0) & (numbers <= 1))


def _has_keys(given: Data, sets: Grid | Keyed) -> bool:
    """Tell whether this is a mapping, or a pandas series whose index names the sets."""
    if isinstance(given, Mapping):
        return True
    if not is_pandas(given) or dimensions(given) != 1:
        return False
    index = tuple(given.index)
    if isinstance(sets, Keyed):
        return set(index) == set(sets.keys.tolist()) or not are_unnamed(index)
    return sets.spans_rows and not are_unnamed(index)


def _in_order_of(by_key: dict[object, object], keys: list[object]) -> list[object]:
    if absent := [key for key in keys if key not in by_key]:
        raise ValueError(f"presence has no chance for {listing(absent)}")
    return [by_key[key] for key in keys]


def _shape_of_sets(sets: Grid | Keyed) -> tuple[int, ...]:
    if isinstance(sets, Keyed):
        return (sets.count,)
    return tuple(sets.shape[axis] for axis in sets.set_axes)


def _without_ones(shape: tuple[int, ...]) -> list[int]:
    return [n for n in shape if n != 1]


# The floors.


def parse_floors(arguments: Arguments, labels: int | None, columns: Names | None = None) -> Floors:
    """Check the floors. `labels` is the number of labels, if each has its own threshold."""
    given = {name: getattr(arguments, name) for name in FLOOR_NAMES}
    skips = check_choice(arguments.infeasible, "infeasible", ("raise", "skip")) == "skip"
    if all(floor is None for floor in given.values()):
        if arguments.confidence not in (None, FLOOR_CONFIDENCE):
            floors = " or ".join(map(argument, FLOOR_NAMES))
            raise ValueError(f"{confidence_name()} is that of a floor: pass {floors} too")
        return NO_FLOORS
    confidence = arguments.confidence
    if confidence is not None:
        confidence = check_number(confidence, confidence_name(), 0.5, 1, ends="[)")
    precision, recall, rate = (
        _parse_floor(floor, name, labels, columns) for name, floor in given.items()
    )
    return Floors(precision, recall, rate, confidence, skips)


def _parse_floor(given: Data, name: str, labels: int | None, columns: Names | None) -> Floor:
    if given is None:
        return None
    if not (isinstance(given, Mapping) or dimensions(given)):
        return check_number(given, name, 0, 1)
    if labels is None:
        raise ValueError(
            f"{argument(name)} must be one number, unless each label has its own threshold under "
            f"{argument('average', 'macro')}"
        )
    if isinstance(given, Mapping) or is_pandas(given):
        given = _in_label_order(dict(given), name, columns or tuple(range(labels)))
    floors = as_numbers(given, name).astype(np.float64)
    if floors.shape != (labels,):
        raise ValueError(
            f"{name} needs a floor for each of {labels} labels, not the shape {floors.shape}"
        )
    if fault := describe_first(floors, name, _is_outside_unit):
        raise ValueError(f"{name} must be in [0, 1], but {fault}")
    return floors


def _in_label_order(by_label: dict[object, object], name: str, columns: Names) -> list[object]:
    if are_unnamed(tuple(by_label)) and by_label.keys() != set(columns):
        return list(by_label.values())
    if by_label.keys() != set(columns):
        raise ValueError(
            f"{name} is given for {listing(by_label)}, but the labels are {listing(columns)}; "
            "give each label a floor, or pass a list in their order"
        )
    return [by_label[label] for label in columns]
