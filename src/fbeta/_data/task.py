"""What a call asks for, checked. Algorithms take a task, and never keywords."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np

from fbeta._core.arithmetic import sums
from fbeta._core.constraints import NO_FLOORS, NO_ITEM_LIMITS, Floors, ItemLimits
from fbeta._core.measures import Objective
from fbeta._core.numbering import number_keys
from fbeta._core.pairs import Pairs
from fbeta._core.sets import Grid, Keyed, Sets
from fbeta._core.streams import Items
from fbeta._core.types import Array, Data, Floats, Ints, Rows
from fbeta._data.arguments import Presence
from fbeta._data.backends import open_array
from fbeta._data.backends.backend import Backend
from fbeta._data.classes import Classes, classes_first
from fbeta._data.padding import Unpadded
from fbeta._data.truth import LabelledItems, Truth, Unscored

PER_LABEL_AVERAGES = ("macro", "weighted")


@dataclass(frozen=True, kw_only=True)
class Task:
    """Scores, probabilities or predictions, the sets that they fall into, and what is wanted."""

    values: Backend
    sets: Grid | Keyed
    average: str
    objective: Objective
    floors: Floors = NO_FLOORS
    item_limits: ItemLimits = NO_ITEM_LIMITS
    pairs: Pairs | None = None  # Under ``at_most_one``, which items are each other's rivals.
    presence: Presence = None
    none_label: bool = False
    sizes: Ints | None = None  # If the rows are padded cases, how many items of a set are real.
    logits: bool = False
    lower_is_positive: bool = False
    checks_direction: bool = False  # Whether to refuse scores that run against the truth.
    threads: int | None = None

    @property
    def thread_count(self) -> int:
        return self.values.thread_count(self.threads)

    @property
    def per_label(self) -> bool:
        """Whether each column is a label with a threshold of its own."""
        return self.average in PER_LABEL_AVERAGES

    @property
    def has_whole_sets(self) -> bool:
        """Whether each set lies within one row or key, so that it can be decided alone."""
        return isinstance(self.sets, Keyed) or not self.sets.spans_rows

    @cached_property
    def real_sets(self) -> Sets:
        """The sets without any padding. Where there is a truth, padding is also void."""
        if self.sizes is not None and isinstance(self.sets, Grid):
            return Unpadded(self.sets, self.sizes)
        return self.sets

    @property
    def sets_a_case(self) -> int:
        """How many consecutive sets in the mean are the classes or channels of one case."""
        if self.sets.spans_rows:
            return 1
        return max(1, self.sets.count // max(1, self.sets.shape[0]))

    @property
    def channels(self) -> int:
        """How many classes or channels a case has, including any that the mean leaves out."""
        return self.sets_a_case

    def scores_by_item(self) -> Array:
        """Return the dense scores with the items' axes first, and any classes last."""
        return self.values.dense()


@dataclass(frozen=True, kw_only=True)
class LabelledTask(Task):
    """A task that also has the truth."""

    truth: Truth

    @cached_property
    def models(self) -> dict[str, Any]:
        """What has been fitted to this very task, so that several methods can share a fit."""
        return {}

    def labelled_items(self) -> LabelledItems:
        """Put each stored value beside its truth and its weight."""
        values = self.values
        sets = self.sets
        item_sets = values.item_sets(sets)
        row_weights = self.truth.weights if sets.spans_rows else None
        labels, unstored_positives = values.align(self.truth.values)
        items = Items(values.items, labels, self.truth.item_weights(values, row_weights))
        unscored = self._unscored(unstored_positives, row_weights)
        return LabelledItems(
            values, self.truth, item_sets, items, self._uneven_set_weights, unscored
        )

    def _unscored(self, unstored_positives: tuple[Ints, ...], row_weights: Data) -> Unscored:
        absent = self.values.unstored_weight(self.sets, row_weights)
        rows = unstored_positives[0]
        if len(rows) == 0:
            return Unscored(self.truth.missed, absent, absent)
        amounts = np.ones(len(rows)) if row_weights is None else row_weights[rows]
        positives = sums(self.sets.owners(unstored_positives), amounts, self.sets.count)
        return Unscored(self.truth.missed + positives, np.maximum(absent - positives, 0), absent)

    @cached_property
    def _uneven_set_weights(self) -> Floats | None:
        """Each set's weight in the mean, if every set lies within a row; None if all weigh 1.

        A set whose items are all void is not there. A padded case of the size 0 is, and is empty.
        """
        sets = self.sets
        truth = self.truth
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
        if self.sizes is not None:
            is_there |= np.repeat(self.sizes == 0, sets_a_row)
        if is_there.all():
            return weights
        return np.where(is_there, 1.0 if weights is None else weights, 0.0)

    @property
    def set_weights(self) -> Floats:
        """What each set weighs in pooled counts: as much as its row, if it lies within one."""
        weights = self._uneven_set_weights
        return np.ones(self.sets.count) if weights is None else weights

    @property
    def pooled_missed(self) -> Floats:
        """The weight of the unscored positives, for each threshold of binary labels."""
        missed = self.truth.missed
        return missed if self.per_label else np.array([missed @ self.set_weights])

    @property
    def has_independent_items(self) -> bool:
        """Whether the counts under each threshold are of independent draws of equal weight."""
        truth = self.truth
        sets = self.sets
        is_one_vector = isinstance(sets, Grid) and sets.count == 1 and sets.size == sets.shape[0]
        are_plain_rows = truth.weights is None and truth.groups is None
        return (self.per_label or is_one_vector) and are_plain_rows and not np.any(truth.missed % 1)

    def with_values(self, values: Data) -> Self:
        """Put in other scores, or a prediction in the form of the truth."""
        return replace(self, values=open_array(values, self.values.name))

    def with_predictions(self, predictions: Mapping[str, Data]) -> dict[str, "LabelledTask"]:
        """Return the task in which each prediction is counted. They all have the same items."""
        return {name: self.with_values(each) for name, each in predictions.items()}

    def with_boolean_truth(self) -> Self:
        """Check any binary labels, and replace them by False and True."""
        positives, _ = self.truth.positives()
        return replace(
            self, truth=replace(self.truth, values=positives, pos_label=None, labels=None)
        )

    def pooled(self) -> Self:
        """Make all the scored items one set."""
        truth = replace(self.truth, missed=np.zeros(1))
        whole = Grid.whole(self.sets.shape)
        return replace(self, sets=whole, average="micro", truth=truth, sizes=None)

    def item_weights(self) -> Data:
        """Return each item's weight in the shape of the truth, or None if all weigh 1."""
        return self.truth.item_weights(self.truth.values, self.truth.weights)

    def with_labels_of(self, rows: Ints) -> Self:
        """Make all the other rows of a vector void. Unlike `take`, this keeps them as rivals."""
        truth = self.truth
        is_kept = np.zeros(self.values.shape, bool)
        is_kept[rows] = True
        exists = is_kept if truth.exists is None else is_kept & truth.exists
        missed = truth.missed * is_kept.mean()
        return replace(self, truth=replace(truth, exists=exists, missed=missed))

    def take(self, rows: Rows) -> Self:
        """Return the task for some rows. Only the whole can tell which way scores point."""
        sets, kept, share = _take_sets(self.sets, rows)
        missed = self.truth.missed.reshape(self.sets.count, -1)[kept] * share[:, None]
        truth = self.truth.take(rows, missed.ravel())
        values = self.values.in_memory("taking rows").take(rows)
        sizes = None if self.sizes is None else self.sizes[rows]
        return replace(
            self,
            values=values,
            sets=sets,
            truth=truth,
            sizes=sizes,
            pairs=None,
            checks_direction=False,
        )


@dataclass(frozen=True, kw_only=True)
class ClassTask(Task):
    """A task in which each item has exactly one of several classes.

    The `sets` lie over the items' axes, and each class is scored within each of them. Scores have
    one more axis, for the classes. Predictions, like the truth, are positions among the classes.
    """

    classes: Classes

    @property
    def per_label(self) -> bool:
        return False

    @property
    def sets_a_case(self) -> int:
        return 1 if self.average == "micro" else max(1, int(self.classes.counted.sum()))

    @property
    def channels(self) -> int:
        return len(self.classes.labels)

    def scores_by_item(self) -> Array:
        return np.moveaxis(self.values.dense(), self.classes.axis, -1)

    def class_probabilities(self, *, any_scale: bool = False) -> Floats:
        """Return checked probabilities (or scores, if `any_scale`), with the classes first."""
        axis = self.classes.axis
        return classes_first(self.values, axis, logits=self.logits, any_scale=any_scale)


@dataclass(frozen=True, kw_only=True)
class LabelledClassTask(ClassTask, LabelledTask):
    """A task of exclusive classes that also has each item's true class."""

    def with_boolean_truth(self) -> Self:
        return self


AnyTask = TypeVar("AnyTask", bound=Task)


def _take_sets(sets: Grid | Keyed, rows: Rows) -> tuple[Grid | Keyed, Ints, Floats]:
    """Return the sets within some rows, their former numbers, and the share left of each."""
    if isinstance(sets, Keyed):
        codes = sets.codes[rows]
        numbering = number_keys(codes.reshape(-1))
        kept = codes.flat[numbering.firsts]
        keyed = Keyed(codes.shape, sets.keys[kept], numbering)
        return keyed, kept, keyed.sizes / sets.sizes[kept]
    count = int(np.count_nonzero(rows)) if rows.dtype == bool else len(rows)
    grid = Grid((count, *sets.shape[1:]), sets.item_axes)
    if sets.spans_rows:
        return grid, np.arange(sets.count), np.full(sets.count, count / sets.shape[0])
    kept = np.arange(sets.count).reshape(sets.shape[0], -1)[rows].ravel()
    return grid, kept, np.ones(len(kept))
