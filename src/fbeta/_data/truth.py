"""The true labels: which one is the positive, which items are void, and what each weighs."""

import operator
from collections.abc import Collection, Hashable, Set
from dataclasses import dataclass, replace
from functools import reduce
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from fbeta._core.messages import advice, argument, listing, plain
from fbeta._core.sets import Grid, Keyed, SetIds, Sets
from fbeta._core.streams import Items
from fbeta._core.types import Array, Bools, Data, Floats, Ints, Rows
from fbeta._data.arguments import Arguments, parse_groups, parse_missed, parse_weights
from fbeta._data.backends import open_array
from fbeta._data.backends.backend import Backend
from fbeta._data.checks import describe_first
from fbeta._data.conversion import are_missing, is_missing
from fbeta._data.padding import real_items

# The pairs that need no pos_label. In each, the positive is the value above zero.
_CONVENTIONS = ((0, 1), (-1, 1), (0, 255))
_ENOUGH_TO_LIST = 7
_FEW_LABELS = 256  # Python reads so few in less time than NumPy takes to start two reductions.
# The void labels of segmentation data sets and of PyTorch's losses.
_USUAL_VOID = (255, -100, 65535)
_POSSIBLE_VOID = (-1, *_USUAL_VOID)
_STANDARD_ERRORS = 3


class Labels(NamedTuple):
    """The two values of binary labels. `negative` is None if it never occurred and has no name."""

    negative: Any
    positive: Any


@dataclass(frozen=True)
class Truth:
    """A task's true labels, and all else that is known of its rows and sets.

    Checking binary labels takes a pass, so it is left to the first algorithm that makes one, which
    hands the values that it saw to `check_labels`.
    """

    values: Backend  # With exclusive classes, these are positions among them.
    missed: Floats  # For each set, the weight of its positives that were never scored.
    pos_label: Hashable = None
    labels: Labels | None = None  # The user's two labels, once `values` has been made boolean.
    weights: Data = None  # One for each row.
    groups: Ints | None = None  # Each row's group, numbered from 0.
    exists: Data = None  # False for void items, which weigh nothing; None if there are none.

    def check_labels(self, found: Set[Any]) -> Labels:
        """Return the two labels, given the values that a pass has found."""
        return self.labels or resolve_labels(found, self.pos_label, self.values)

    def positives(self) -> tuple[Backend, Labels]:
        """Return which entries are positive, and the two labels."""
        if self.labels is not None:
            return self.values, self.labels
        positives, labels = as_booleans(self.values, self.pos_label)
        if self.exists is not None:
            positives = positives.holding(positives.array & self.exists)
        return positives, labels

    def item_weights(self, values: Backend, row_weights: Data) -> Data:
        """Return the weight of each stored item of `values`, or None if all weigh 1."""
        weights = None if row_weights is None else values.for_each_item(row_weights)
        if self.exists is None:
            return weights
        return self.exists.astype(np.float32) if weights is None else weights * self.exists

    def take(self, rows: Rows, missed: Floats) -> "Truth":
        """Return the truth of some rows, whose sets have `missed` so many positives."""
        return replace(
            self,
            values=self.values.in_memory("taking rows").take(rows),
            missed=missed,
            weights=None if self.weights is None else self.weights[rows],
            groups=None if self.groups is None else self.groups[rows],
            exists=None if self.exists is None else self.exists[rows],
        )


def parse_truth(labels: Backend, exists: Data, set_count: int, arguments: Arguments) -> Truth:
    """Check all that the user says of the labels' rows, and keep it with the labels."""
    rows = labels.shape[0]
    return Truth(
        values=labels,
        pos_label=arguments.pos_label,
        weights=parse_weights(arguments.sample_weight, rows, labels),
        missed=parse_missed(arguments.missed_positives, set_count),
        groups=parse_groups(arguments.groups, rows),
        exists=exists,
    )


class Unscored(NamedTuple):
    """Weight that no threshold can select, for each set."""

    positives: Floats  # The user missed them, or a sparse matrix leaves them out.
    negatives: Floats  # A sparse matrix leaves them out.
    absent: Floats  # Everything that a sparse matrix leaves out.

    def of(self, ids: SetIds | int) -> "Unscored":
        """Return the amounts of one set, or those of several as a column."""
        return Unscored(*[amounts[ids, None] for amounts in self])


class LabelledItems(NamedTuple):
    """A labelled task as its algorithms see it: only the stored items, whatever the storage."""

    backend: Backend
    truth: Truth
    sets: Sets
    items: Items  # Their weights are those within a set.
    set_weights: Floats | None  # The sets' weights in the mean, if each lies within one row.
    unscored: Unscored


# Binary labels.


def as_booleans(values: Backend, pos_label: Hashable) -> tuple[Backend, Labels]:
    """Return which of a back end's binary labels are positive, and the two labels."""
    if pos_label == 0 and not values.is_complete:
        raise ValueError(
            f"pos_label cannot be 0 for a sparse {values.name}, whose absent entries are 0"
        )
    found = values.implicit_values.union(*values.map_parts(distinct_labels))
    labels = resolve_labels(found, pos_label, values, values.name)
    marks = values.mark_items(lambda part, _: is_positive(part.items, pos_label), np.zeros(()))
    return values.holding(values.from_items(marks)), labels


def binary_labels(y: Array, pos_label: Hashable, name: str = "y_true") -> tuple[Bools, Labels]:
    """Return which items of an array are positive, and the two labels."""
    labels = resolve_labels(distinct_labels(y), pos_label, y, name)
    return is_positive(y, pos_label), labels


def distinct_labels(y: Array) -> frozenset[Any]:
    """Return the values in `y`, or enough for an error message. A missing one is None."""
    if y.size == 0:
        return frozenset()
    if y.size <= _FEW_LABELS and y.dtype.kind in "biu":
        return frozenset(y.ravel().tolist())
    if y.dtype == bool:
        return frozenset((bool(y.all()), bool(y.any())))
    if y.dtype.kind in "iuf":
        low = y.min().item()
        high = y.max().item()
        adjacent = y.dtype.kind != "f" and high - low <= 1
        if adjacent or np.all((y == low) | (y == high)):
            return frozenset((low, high))
    values = dict.fromkeys(y.ravel().tolist())
    some = (None if is_missing(value) else plain(value) for value in values)
    return frozenset(islice(some, _ENOUGH_TO_LIST))


def is_positive(y: Array, pos_label: Hashable) -> Bools:
    """Mark the positives. The result means something only once `resolve_labels` has passed."""
    try:
        if pos_label is not None:
            return np.asarray(y == pos_label, bool)
        return y if y.dtype == bool else np.asarray(y > 0, bool)
    except TypeError:  # Text without pos_label, or missing labels: resolve_labels says which.
        return np.zeros(y.shape, bool)


def resolve_labels(found: Set[Any], pos_label: Hashable, y: Data, name: str = "y_true") -> Labels:
    """Return the two labels among those `found`. `y` is read only to place an error."""
    if None in found:
        fault = describe_first(y, name, are_missing)
        raise ValueError(f"{name} has a missing label: {fault}{_count_of_missing(y, name)}")
    kind: type = type(next(iter(found))) if found else _kind_of_no_labels(y, name)
    if pos_label is None:
        return Labels(*map(kind, _conventional_pair(found, y, name)))

    if not isinstance(pos_label, Hashable) or isinstance(pos_label, tuple):
        raise TypeError(f"pos_label must be one label, not {pos_label!r}")
    others = found - {pos_label}
    mistyped = any(isinstance(value, str) != isinstance(pos_label, str) for value in found)
    if pos_label not in found and (len(others) > 1 or mistyped):
        raise ValueError(
            f"{argument('pos_label')} is {pos_label!r}, but {name} has the labels {_listed(found)}"
        )
    if len(others) > 1:
        fault = _first_third_label(open_array(y, name, numeric=False), pos_label, name)
        fault = f"{name} must have two labels, but has {_listed(found)} ({fault})"
        hint = _hint_of_void(found, name)
        raise ValueError(f"{fault}; {hint}" if hint else fault)
    positive = next((value for value in found if value == pos_label), plain(pos_label))
    implied_negative = kind(0) if positive in (1, 255) else None
    return Labels(next(iter(others), implied_negative), positive)


def _kind_of_no_labels(y: Data, name: str) -> type:
    return bool if open_array(y, name, numeric=False).array.dtype == bool else int


def _count_of_missing(y: Data, name: str) -> str:
    """Say how many labels are missing, unless that would take another pass beyond memory."""
    labels = open_array(y, name, numeric=False)
    if not labels.is_in_memory:
        return ""
    items = labels.items
    is_unlabelled = are_missing(items) if items.dtype == object else items != items
    return f" ({np.count_nonzero(is_unlabelled):,} of {items.size:,} unlabelled)"


def _conventional_pair(found: Set[Any], values: Data, name: str) -> tuple[int, int]:
    for pair in _CONVENTIONS:
        if found <= set(pair):
            return pair
    nearest = max(_CONVENTIONS, key=lambda pair: len(found & set(pair)))
    fault = describe_first(values, name, lambda y: (y != nearest[0]) & (y != nearest[1]))
    remedy = "compare it with the positive label"
    if name == "y_true" and len(found) > 2:
        remedy += (
            ", or treat the labels as exclusive classes: a vector of them, with "
            f"{argument('average', 'macro')} and any scores in a column each"
        )
    elif name == "y_true":
        remedy = f"say which is positive, with {argument('pos_label')} or by comparing with it"
    if hint := _hint_of_void(found, name):
        remedy = f"{hint}; if not, {remedy}"
    raise ValueError(
        f"{name} has the labels {_listed(found)}, not {{0, 1}}, {{-1, 1}} or {{0, 255}} "
        f"({fault}); {remedy}"
    )


def _first_third_label(values: Backend, pos_label: Hashable, name: str) -> str | None:
    """Describe the first value that is neither the positive nor the first negative."""
    entry = values.first(lambda y: y != pos_label)
    negative = next(iter(values.implicit_values), entry and entry.value)
    return describe_first(values, name, lambda y: (y != pos_label) & (y != negative))


def _hint_of_void(found: Set[Any], name: str) -> str | None:
    """Suggest ``ignore_index`` for a truth that is binary but for the usual void labels."""
    void = [label for label in _POSSIBLE_VOID if label in found]
    if name != "y_true" or not void or len(found) - len(void) != 2:
        return None
    return f"if {listing(void)} marks items to skip, pass {_ignoring(void)}"


def _listed(found: Set[Any]) -> str:
    return listing(sorted(found, key=str))


# Void items: those whose label says to skip them, and the padding of cases.


def existing_items(
    labels: Backend, sets: Grid | Keyed, arguments: Arguments, sizes: Ints | None
) -> Data:
    """Mark the items that are neither void nor padding. Return None if all are real."""
    exists = None
    if sizes is not None and isinstance(sets, Grid):
        exists = real_items(sets, sizes)
    void_labels = arguments.void_labels
    if not void_labels:
        return exists
    for void in void_labels:
        _check_void_label(void, labels, arguments)
    differences = (_differs(labels.array, void) for void in void_labels)
    is_labelled = reduce(operator.and_, differences)
    if exists is not None:
        return exists & is_labelled
    return None if labels.is_in_memory and is_labelled.all() else is_labelled


def with_void_filled(labels: Backend, exists: Data) -> Backend:
    """Put a real item's label in each void place, so that only real labels are seen."""
    if exists is None:
        return labels
    real = open_array(exists, labels.name).first(np.asarray)
    filler = np.zeros((), labels.array.dtype) if real is None else labels.array[real.place]
    return labels.holding(np.where(exists, labels.array, filler))


def check_void_against_predictions(
    labels: Array, predicted: Collection[Ints], ignored: Collection[Hashable]
) -> None:
    """Refuse to score a usual void label as a class, if no prediction ever has it.

    `labels` are the sorted classes, and each of the `predicted` holds positions among them.
    """
    classes = labels.tolist()
    are_binary = any(set(classes) <= set(pair) for pair in _CONVENTIONS)
    if are_binary or labels.dtype.kind not in "iuf":
        return
    void = [label for label in _POSSIBLE_VOID if label in classes and label not in ignored]
    others = [label for label in classes if label not in void]
    # A label that continues the range of the others, as 255 does among 1,000, is one of them.
    lowest = min(others, default=0)
    highest = max(others, default=0)
    apart = [label for label in void if label < 0 <= lowest or label > highest + 1]
    unpredicted = [
        label
        for label in apart
        if not any(np.any(positions == classes.index(label)) for positions in predicted)
    ]
    if unpredicted:
        raise ValueError(
            f"y_true has {listing(unpredicted)}, which is never predicted and usually marks items "
            f"to skip. If so, pass {_ignoring(unpredicted)}; if it is a class, list all the labels "
            f"in {argument('classes')}"
        )


def check_void_against_scores(
    labels: Array, ranks: Ints, scores: Array, axis: int, ignored: Collection[Hashable]
) -> None:
    """Refuse to pair the sorted `labels` with the scores' classes, if one of them seems void.

    When a class does not occur, a void label makes up the number, and shifts the classes after it.
    """
    if labels.dtype.kind not in "iuf":
        return
    outside = labels[(labels < 0) | (labels >= len(labels))].tolist()
    if not outside or labels.tolist() == [0, 255]:
        return
    odd = max(outside, key=lambda label: (label in ignored, label in _USUAL_VOID))
    likeliest = scores.argmax(axis=axis)
    has_gap = labels[-1] - labels[0] >= len(labels)
    are_named_void = all(label in ignored or label in _USUAL_VOID for label in outside)
    suspect = has_gap and are_named_void
    if suspect and odd > 0 and odd not in _USUAL_VOID:  # It may be a class that is not counted.
        is_odd = labels[ranks] == odd
        suspect = np.mean(likeliest[is_odd] == ranks[is_odd]) <= 0.5
    if suspect or _fit_better_as_positions(labels, ranks, likeliest):
        raise ValueError(
            f"y_true has the labels {listing(labels)} for {len(labels)} classes, and {odd!r} "
            f"looks like a void label. If so, pass {argument('ignore_index', odd)}; if it is a "
            f"class, list the labels in {argument('classes')}"
        )


def _check_void_label(void: object, labels: Backend, arguments: Arguments) -> None:
    name = argument("ignore_index")
    kind = labels.array.dtype.kind
    if kind != "O" and isinstance(void, str) != (kind in "UT"):
        raise TypeError(f"{name} is {void!r}, but y_true holds {labels.array.dtype}")
    others = {"pos_label": [arguments.pos_label], "ignore_class": arguments.ignored_classes}
    for other, named in others.items():
        if void in named:
            raise ValueError(
                f"{name} and {argument(other)} are both {void!r}, but items with that label do "
                "not exist; pass only one of them"
            )


def _differs(labels: Data, void: object) -> Data:
    is_nan = void != void
    return labels == labels if is_nan else labels != void


def _fit_better_as_positions(labels: Array, ranks: Ints, likeliest: Ints) -> bool:
    """Tell whether the top score is clearly oftener at a label's value than its rank."""
    if labels[:-1].tolist() == list(range(len(labels) - 1)):
        return False
    values = labels[ranks]
    telling = (values != ranks) & (values >= 0) & (values < len(labels))
    by_value = np.count_nonzero(telling & (likeliest == values))
    by_rank = np.count_nonzero(telling & (likeliest == ranks))
    # A weak model gives most items its commonest class, whichever way the labels are read.
    by_chance = np.bincount(likeliest.ravel(), minlength=len(labels)) / likeliest.size
    chances = by_chance[values[telling].astype(np.intp)]
    standard_error = np.sqrt(chances @ (1 - chances))
    beats_chance = by_value - chances.sum() > _STANDARD_ERRORS * standard_error
    beats_ranks = by_value - by_rank > _STANDARD_ERRORS * np.sqrt(by_value + by_rank)
    return bool(beats_chance and beats_ranks)


def _ignoring(void: list[int]) -> str:
    """Spell the argument that makes these labels void."""
    return advice(
        python=argument("ignore_index", void if len(void) > 1 else void[0]),
        shell=" ".join(argument("ignore_index", label) for label in void),
    )
