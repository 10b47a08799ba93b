"""A prediction's hits and errors, and the independent units in which they were drawn.

Where each set lies within one unit, such as an image or a key, the score is a mean of independent
terms. Where sets span units, as a label spans rows, each set's score is a ratio of sums over its
`PositiveItems`. docs/uncertainty.md has the rules.
"""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fbeta._core.arithmetic import ratio, sums
from fbeta._core.measures import Proportion
from fbeta._core.messages import argument
from fbeta._core.sets import Grid, Keyed
from fbeta._core.types import Bools, Floats, Ints
from fbeta._data.counts import SetCounts, count_predictions, predicted_positive
from fbeta._data.task import LabelledTask
from fbeta._data.truth import is_positive

_LIGHTEST = 1e-50


class PositiveItems(NamedTuple):
    """The items that are positive in truth or prediction. True negatives change no score."""

    positions: Ints  # Flat, with the true items first. Exclusive classes are a further last axis.
    units: Ints
    sets: Ints
    is_true: Bools
    is_predicted: Bools
    weights: Floats
    missed: Floats  # For each set, positives without a row. Each is a unit of its own.
    are_alone: bool = False  # Whether it is known that no unit has two items in one set.

    def hits(self, objective: Proportion) -> Floats:
        """What each item adds to the first term of ``score = hits / (hits + errors)``."""
        return self.weights * objective.hit * (self.is_true & self.is_predicted)

    def errors(self, objective: Proportion) -> Floats:
        """What each item adds to the second term."""
        return self.weights * (
            objective.miss * ~self.is_predicted + objective.false_alarm * ~self.is_true
        )


class Prediction:
    """A task whose values are predictions. It is counted once, however often it is compared."""

    def __init__(self, task: LabelledTask) -> None:
        self.task = with_safe_squares(task)
        self.counts = count_predictions(self.task)

    @cached_property
    def items(self) -> PositiveItems:
        """Needed only where sets span units."""
        return positive_items(self.task, self.counts)


def is_plain(task: LabelledTask) -> bool:
    """Whether there is one set of independent items of equal weight."""
    one_vector = isinstance(task.sets, Grid) and len(task.sets.shape) == 1
    truth = task.truth
    return one_vector and task.classes is None and truth.groups is None and truth.weights is None


def units_of_sets(task: LabelledTask, count: int) -> Ints | None:
    """The unit of each of the `count` sets of the mean, or None if sets span units."""
    sets = task.sets
    groups = task.truth.groups
    units: Ints
    if isinstance(sets, Keyed):
        units = np.arange(sets.count)
        if groups is not None:
            item_groups = groups.reshape(-1, *[1] * (sets.codes.ndim - 1))
            units[sets.codes] = item_groups
            if (units[sets.codes] != item_groups).any():
                return None
    elif sets.spans_rows:
        return None
    else:
        units = np.arange(sets.shape[0]) if groups is None else groups
    return np.repeat(units, count // max(1, len(units)))


def positive_items(task: LabelledTask, counts: SetCounts) -> PositiveItems:
    """The items behind the `counts` of a task's predictions."""
    true, predicted, classes = _positions(task)
    place = np.searchsorted(true, predicted)
    is_hit = np.append(true, -1)[place] == predicted
    false = predicted[~is_hit]
    is_true = np.arange(len(true) + len(false)) < len(true)
    is_predicted = ~is_true
    is_predicted[place[is_hit]] = True

    positions = np.concatenate([true, false])
    flat, label = np.divmod(positions, classes)
    shape = task.sets.shape
    index = np.unravel_index(flat, shape) if len(flat) else (flat,) * len(shape)
    sets = task.sets.owners(index)
    if task.average != "micro":
        sets = sets * classes + label
    rows = index[0]
    weights = np.ones(len(rows)) if task.truth.weights is None else row_weights(task)[rows]

    fn = counts.confusion.fn
    seen = sums(sets, weights * ~is_predicted, len(fn))
    missed = np.where(np.isclose(fn, seen, rtol=1e-6, atol=0), 0, fn - seen)
    units = rows if task.truth.groups is None else task.truth.groups[rows]
    are_alone = task.per_label and task.classes is None and task.truth.groups is None
    return PositiveItems(positions, units, sets, is_true, is_predicted, weights, missed, are_alone)


def row_weights(task: LabelledTask) -> Floats:
    """The weight of each row, or of the typical one."""
    weights = task.truth.weights
    return np.ones(1) if weights is None else np.asarray(weights, np.float64)


def effective_count(sizes: Floats) -> float:
    """How many parts of equal size would vary as these do (Kish)."""
    return float(ratio(sizes.sum(), typical_size(sizes)))


def typical_size(sizes: Floats) -> float:
    """The size of the part in which a random piece of the total lies."""
    return float(ratio(sizes @ sizes, sizes.sum()))


def with_safe_squares(task: LabelledTask) -> LabelledTask:
    """With the weights scaled up, which changes no score, if their squares would vanish."""
    heaviest = row_weights(task).max(initial=0)
    if not 0 < heaviest < _LIGHTEST:
        return task
    if not task.objective.has_finite_range:  # It may be a total, which scaling would change.
        raise ValueError(
            f"the heaviest row weighs {heaviest:g}; scale {argument('sample_weight')} up"
        )
    if task.truth.missed.any():
        raise ValueError(
            f"each of {argument('missed_positives')} weighs 1, but the heaviest row only "
            f"{heaviest:g}; scale {argument('sample_weight')} up"
        )
    return replace(task, truth=replace(task.truth, weights=task.truth.weights / heaviest))


def _positions(task: LabelledTask) -> tuple[Ints, Ints, int]:
    """The flat positions of the true and of the predicted positives.

    With exclusive classes they count along a further last axis, whose length comes third.
    """
    truth = task.truth.values.in_memory("an interval over these sets")
    values = task.values.in_memory("an interval over these sets")
    if task.classes is None:
        true = truth.flat_positions(is_positive(truth.items, task.truth.pos_label))
        predicted = values.flat_positions(is_positive(values.items, predicted_positive(task)))
        return _existing(task, true, 1), _existing(task, predicted, 1), 1
    counted = task.classes.counted
    count = max(1, int(counted.sum()))
    rank = np.cumsum(counted) - 1

    def positions(labels: Ints) -> Ints:
        flat = (np.arange(len(labels)) * count + rank[labels])[counted[labels]]
        return _existing(task, flat, count)

    return positions(truth.items.ravel()), positions(values.items.ravel()), count


def _existing(task: LabelledTask, positions: Ints, classes: int) -> Ints:
    """Those of the `positions` whose items are not void."""
    if task.truth.exists is None:
        return positions
    return np.asarray(positions[task.truth.exists.reshape(-1)[positions // classes]])
