"""The true labels, their weights, and what else a user knows of the rows."""

from collections.abc import Hashable, Set
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fbeta._core.arithmetic import sums
from fbeta._core.items import Items
from fbeta._core.messages import argument
from fbeta._core.sets import Grid, Keyed, SetIds, Sets
from fbeta._core.types import Data, Floats, Ints
from fbeta._data.arguments import Arguments
from fbeta._data.backends.backend import Backend
from fbeta._data.backends.choice import open_beside
from fbeta._data.checks import check_non_negative
from fbeta._data.conversion import as_array, as_numbers
from fbeta._data.keys import factorize
from fbeta._data.labels import Labels, binary_labels, distinct_labels, is_positive, resolve_labels
from fbeta._data.vectors import as_vector

_ROWS_TO_JUDGE = 100


@dataclass(frozen=True)
class Truth:
    """The truth of a task.

    Checking binary labels takes a pass, so it is left to the first algorithm that makes one, which
    hands the values that it saw to `check_labels`.
    """

    values: Backend  # With exclusive classes, positions among them.
    missed: Floats  # For each set, the weight of its positives that were never scored.
    pos_label: Hashable = None
    labels: Labels | None = None  # The user's, if `values` has already been made boolean.
    weights: Data = None  # One a row.
    groups: Ints | None = None  # Each row's, numbered from 0.
    exists: Data = None  # False for void items, which weigh nothing; None if there are none.

    def check_labels(self, found: Set[Any]) -> Labels:
        """The two labels, given the values that a pass has found."""
        return self.labels or resolve_labels(found, self.pos_label, self.values)

    def positives(self) -> tuple[Backend, Labels]:
        """Which entries are positive, and the two labels."""
        if self.labels is not None:
            return self.values, self.labels
        positives, labels = as_booleans(self.values, self.pos_label)
        if self.exists is not None:
            positives = positives.holding(positives.array & self.exists)
        return positives, labels

    def item_weights(self, values: Backend, row_weights: Data) -> Data:
        """The weight of each of the `values`' items; None if all weigh 1."""
        weights = None if row_weights is None else values.for_each_item(row_weights)
        if self.exists is None:
            return weights
        return self.exists.astype(np.float32) if weights is None else weights * self.exists


class Unscored(NamedTuple):
    """Weight that no threshold can select, for each set."""

    positives: Floats  # Those that the user missed, and those that a sparse matrix leaves out.
    negatives: Floats  # Those that a sparse matrix leaves out.
    absent: Floats  # All that a sparse matrix leaves out.

    def of(self, ids: SetIds | int) -> "Unscored":
        """That of one set, or of several as a column."""
        return Unscored(*[amounts[ids, None] for amounts in self])


class LabelledItems(NamedTuple):
    """A labelled task as its algorithms see it: only the stored items, whatever the storage."""

    backend: Backend
    truth: Truth
    sets: Sets
    items: Items  # Their weights are those within a set.
    set_weights: Floats | None  # In the mean over sets, if each lies within one row.
    unscored: Unscored


def weights_of_sets(truth: Truth, sets: Grid | Keyed, sizes: Ints | None) -> Floats | None:
    """Each set's weight in the mean, if every set lies within a row; None if all weigh 1.

    A set whose items are all void is not there. A padded case of the size 0 is, and is empty.
    """
    if sets.spans_rows or not isinstance(sets, Grid) or sets.count == 0:
        return None
    sets_a_row = sets.count // sets.shape[0]
    weights = None
    if truth.weights is not None:
        weights = np.repeat(np.asarray(truth.weights, np.float64), sets_a_row)
    if truth.exists is None or sets.size == 0:
        return weights
    is_there = np.ravel(np.asarray(truth.exists.any(axis=sets.item_axes)))
    is_there = is_there | truth.missed.reshape(sets.count, -1).any(axis=1)
    if sizes is not None:
        is_there |= np.repeat(sizes == 0, sets_a_row)
    if is_there.all():
        return weights
    return np.where(is_there, 1.0 if weights is None else weights, 0.0)


def pair_items(
    values: Backend, truth: Truth, sets: Grid | Keyed, set_weights: Floats | None
) -> LabelledItems:
    """Put each value beside its truth and its weight."""
    item_sets = values.item_sets(sets)
    row_weights = truth.weights if sets.spans_rows else None
    labels, left_out = values.align(truth.values)
    weights = truth.item_weights(values, row_weights)

    absent = values.unstored_weight(sets, row_weights)
    unscored = Unscored(truth.missed, absent, absent)
    if len(rows := left_out[0]):
        amounts = np.ones(len(rows)) if row_weights is None else row_weights[rows]
        positives = sums(sets.owners(left_out), amounts, sets.count)
        unscored = Unscored(truth.missed + positives, np.maximum(absent - positives, 0), absent)
    items = Items(values.items, labels, weights)
    return LabelledItems(values, truth, item_sets, items, set_weights, unscored)


def parse_truth(labels: Backend, exists: Data, set_count: int, arguments: Arguments) -> Truth:
    """The labels, with all that the user says of their rows."""
    rows = labels.shape[0]
    return Truth(
        values=labels,
        pos_label=arguments.pos_label,
        weights=parse_weights(arguments.sample_weight, rows, labels),
        missed=parse_missed(arguments.missed_positives, set_count),
        groups=parse_groups(arguments.groups, rows),
        exists=exists,
    )


def check_same_shape(labels: Backend, values: Backend, pos_label: Hashable) -> None:
    """Refuse values that are not one for each label."""
    if labels.shape == values.shape:
        return
    fault = f"y_true has the shape {labels.shape}, but {values.name} has {values.shape}"
    raise ValueError(fault + _remedy_for_shape(labels, values, pos_label))


def _remedy_for_shape(labels: Backend, values: Backend, pos_label: Hashable) -> str:
    name = values.name
    axis = _extra_axis(values.shape, labels.shape)
    if axis is None:
        return ""
    if values.shape[axis] == 1:
        return f"; drop its axis {axis}, which has one entry"
    if name != "scores":
        return f"; if its axis {axis} has a score for each class, take the argmax along it"
    if values.shape == (*labels.shape, 2) and len(values.shape) == 2:
        # `predict_proba` puts the classes in sorted order.
        column = 1
        if pos_label is not None:
            negative, positive = binary_labels(np.asarray(labels.array), pos_label)[1]
            column = int(positive != 0 if negative is None else positive > negative)
        own = f"{name}[:, {column}]"
        if np.allclose(np.asarray(values.array[:_ROWS_TO_JUDGE].sum(axis=1)), 1, atol=0.01):
            return f"; for the positive class's column pass {own}"
        return f"; if these are the logits of two classes, pass {own} - {name}[:, {1 - column}]"
    classes = argument("class_axis", axis)
    return f"; if axis {axis} has exclusive classes, tune, evaluate and calibrate take {classes}"


def _extra_axis(shape: tuple[int, ...], wanted: tuple[int, ...]) -> int | None:
    """The first axis without which `shape` is the `wanted` one."""
    fits = (axis for axis in range(len(shape)) if shape[:axis] + shape[axis + 1 :] == wanted)
    return next(fits, None)


def as_booleans(values: Backend, pos_label: Hashable) -> tuple[Backend, Labels]:
    """Which of these binary labels are positive, and the two labels."""
    if pos_label == 0 and not values.is_complete:
        raise ValueError(
            f"pos_label cannot be 0 for a sparse {values.name}, whose absent entries are 0"
        )
    found = values.implicit_values.union(*values.map_parts(distinct_labels))
    labels = resolve_labels(found, pos_label, values, values.name)
    marks = values.mark_items(lambda part, _: is_positive(part.items, pos_label), np.zeros(()))
    return values.holding(values.from_items(marks)), labels


def parse_weights(sample_weight: Data, rows: int, beside: Backend | None = None) -> Data:
    """One checked weight a row, or None. They are lazy if the array `beside` them is."""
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
    """One checked amount for each of `count` sets."""
    single = np.ndim(missed_positives) == 0
    if single and type(missed_positives) is int and missed_positives == 0:
        return np.zeros(count)
    name = argument("missed_positives")
    missed = as_numbers([missed_positives] if single else missed_positives, name)
    check_non_negative(missed, name)
    if single and missed[0] == 0:
        return np.zeros(count)
    if missed.size != count:
        raise ValueError(f"{name} needs a number for each of {count} sets, but has {missed.size}")
    return missed.astype(np.float64).reshape(-1)


def parse_groups(groups: Data, rows: int) -> Ints | None:
    """Each row's group, numbered from 0."""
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
