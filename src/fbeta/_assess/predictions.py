"""A prediction's counts, and the independent units in which they were drawn.

Where each set lies within one unit, such as an image or a key, the score is a mean of independent
terms, and the counts are all that an interval needs: that is `CountedSets`. Where sets span units,
as a label spans rows, each set's score is a ratio of sums over its items: that is `CountedItems`.
docs/uncertainty.md has the rules.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from fbeta._core.arithmetic import ratio, sums
from fbeta._core.measures import Confusion, Objective, Proportion
from fbeta._core.messages import argument
from fbeta._core.sets import Grid, Keyed
from fbeta._core.types import Bools, Data, Floats, Ints
from fbeta._data import frames
from fbeta._data.arguments import Arguments
from fbeta._data.counts import SetCounts, count_marks, count_predictions, predicted_positive
from fbeta._data.lazy_cases import LazyCases, groups_of_cases, parse_lazy_predictions
from fbeta._data.parsing import parse_predictions
from fbeta._data.task import LabelledClassTask, LabelledTask
from fbeta._data.truth import is_positive

# The squares of weights below this would underflow in a variance.
_LIGHTEST = 1e-50


class CountedSets(NamedTuple):
    """A prediction each of whose sets lies within one unit."""

    counts: SetCounts
    objective: Objective
    units: Ints  # Of each set.

    @classmethod
    def of_cases(
        cls, cases: Sequence[SetCounts], objective: Objective, groups: Ints | None
    ) -> Self:
        """Join the counts of cases that were read one at a time. A case, or a group, is a unit."""
        units = np.arange(len(cases)) if groups is None else groups
        sizes = [len(case.confusion.tp) for case in cases]
        return cls(SetCounts.joined(cases), objective, units.repeat(sizes))


class PositiveItems(NamedTuple):
    """The items that are positive in truth or prediction. True negatives change no proportion."""

    positions: Ints  # Flat, with the true items first. Exclusive classes are a further last axis.
    units: Ints
    sets: Ints
    is_true: Bools
    is_predicted: Bools
    weights: Floats
    missed: Floats  # For each set, positives without a row. Each is a unit of its own.
    are_alone: bool = False  # Whether it is known that no unit has two items in one set.

    def hits(self, objective: Proportion) -> Floats:
        """Return what each item adds to the hits in ``score = hits / (hits + errors)``."""
        return self.weights * objective.hit * (self.is_true & self.is_predicted)

    def errors(self, objective: Proportion) -> Floats:
        """Return what each item adds to the errors in ``score = hits / (hits + errors)``."""
        return self.weights * (
            objective.miss * ~self.is_predicted + objective.false_alarm * ~self.is_true
        )


@dataclass(frozen=True)
class CountedItems:
    """A prediction whose sets span units. Its items are listed once, however often it is used."""

    counts: SetCounts
    task: LabelledTask  # Its values are the prediction.

    @property
    def objective(self) -> Objective:
        return self.task.objective

    @property
    def is_plain(self) -> bool:
        """Whether there is one set of independent items of equal weight."""
        task = self.task
        is_one_vector = isinstance(task.sets, Grid) and len(task.sets.shape) == 1
        are_plain_rows = task.truth.groups is None and task.truth.weights is None
        return is_one_vector and are_plain_rows and not isinstance(task, LabelledClassTask)

    @cached_property
    def items(self) -> PositiveItems:
        return _positive_items(self.task, self.counts)


CountedPrediction: TypeAlias = CountedSets | CountedItems


def count_each(y_true: Data, arguments: Arguments, **predictions: Data) -> list[CountedPrediction]:
    """Count each of a user's predictions, whether they are arrays or lazy cases."""
    if all(isinstance(each, LazyCases) for each in predictions.values()):
        return [count_cases(y_true, each, arguments) for each in predictions.values()]
    return list(map(count_task, parse_predictions(y_true, arguments, **predictions)))


def count_cases(y_true: Data, y_pred: LazyCases, arguments: Arguments) -> CountedSets:
    """Count lazy cases. They are read once for a score, its interval and its comparisons."""
    key = y_true, repr(arguments._replace(groups=None, confidence=None))
    if key not in y_pred.cache:
        counts = []
        # Each case lives until the next is read. Freed sooner, its pages would go back to the
        # system, and fetching them again slows the pass by a sixth.
        for task in parse_lazy_predictions(y_true, y_pred, arguments):
            counts.append(count_predictions(task))
        y_pred.cache[key] = counts, task.objective
    counts, objective = y_pred.cache[key]
    return CountedSets.of_cases(counts, objective, groups_of_cases(arguments.groups, len(counts)))


def count_in_engine(table: "frames.LazyTable") -> CountedPrediction:
    """Count a lazy frame's prediction. Its rows are spelt out only if the counts will not do."""
    rows = frames.DistinctRows.whole(table)
    task = rows.weighted_task()
    unweighted = replace(task, truth=replace(task.truth, weights=None))
    counted = CountedItems(count_predictions(task), unweighted)
    if counted.is_plain and not table.is_weighted and isinstance(task.objective, Proportion):
        return counted
    return count_task(rows.repeated_task())


def count_task(task: LabelledTask) -> CountedPrediction:
    """Count a task whose values are predictions."""
    task = with_safe_squares(task)
    counts = count_predictions(task)
    units = _units_of_sets(task)
    if units is None:
        return CountedItems(counts, task)
    sets_a_unit = len(counts.confusion.tp) // max(1, len(units))
    return CountedSets(counts, task.objective, units.repeat(sets_a_unit))


def counts_of_overlap(first: CountedItems, second: CountedItems) -> Confusion:
    """Return the counts if only the items that both dense predictions select were selected."""
    one, other = (
        is_positive(task.values.items, predicted_positive(task))
        for task in (first.task, second.task)
    )
    return count_marks(first.task.labelled_items(), one & other).confusion


def with_safe_squares(task: LabelledTask) -> LabelledTask:
    """Scale the weights up, which changes no score, if their squares would vanish."""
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


def row_weights(task: LabelledTask) -> Floats:
    """Return the weight of each row, or a single 1 that broadcasts over them."""
    weights = task.truth.weights
    return np.ones(1) if weights is None else np.asarray(weights, np.float64)


def labelled_row_weights(task: LabelledTask) -> Floats:
    """Return a weight for each row, which is 0 if all its items are void."""
    weights = np.broadcast_to(row_weights(task), task.sets.shape[:1])
    if task.truth.exists is None:
        return weights
    return np.asarray(weights * task.truth.exists.reshape(len(weights), -1).any(axis=1))


def classes_in_mean(task: LabelledTask) -> int:
    """Return the number of exclusive classes in the mean, or 1 for binary labels."""
    return max(1, int(task.classes.counted.sum())) if isinstance(task, LabelledClassTask) else 1


def effective_count(sizes: Floats) -> float:
    """Return Kish's effective sample size: how many equal parts would vary as these do."""
    return float(ratio(sizes.sum(), typical_size(sizes)))


def typical_size(sizes: Floats) -> float:
    """Return the mean size, weighted by size: that of the part in which a random item lies."""
    return float(ratio(sizes @ sizes, sizes.sum()))


def _units_of_sets(task: LabelledTask) -> Ints | None:
    """Return the unit of each key, or else of each row; None if a set spans several units."""
    sets = task.sets
    groups = task.truth.groups
    if not isinstance(sets, Keyed):
        if sets.spans_rows:
            return None
        return np.arange(sets.shape[0]) if groups is None else groups
    units = np.arange(sets.count)
    if groups is None:
        return units
    item_groups = groups.reshape(-1, *[1] * (sets.codes.ndim - 1))
    units[sets.codes] = item_groups
    return units if (units[sets.codes] == item_groups).all() else None


def _positive_items(task: LabelledTask, counts: SetCounts) -> PositiveItems:
    true, predicted = _positive_positions(task)
    place = np.searchsorted(true, predicted)
    is_hit = np.append(true, -1)[place] == predicted
    positions = np.concatenate([true, predicted[~is_hit]])
    is_true = np.arange(len(positions)) < len(true)
    is_predicted = ~is_true
    is_predicted[place[is_hit]] = True

    classes = classes_in_mean(task)
    flat, label = np.divmod(positions, classes)
    shape = task.sets.shape
    index = np.unravel_index(flat, shape) if len(flat) else (flat,) * len(shape)
    sets = task.sets.owners(index)
    if task.average != "micro":
        sets = sets * classes + label

    rows = index[0]
    groups = task.truth.groups
    units = rows if groups is None else groups[rows]
    weights = np.ones(len(rows)) if task.truth.weights is None else row_weights(task)[rows]
    fn = counts.confusion.fn
    listed_fn = sums(sets, weights * ~is_predicted, len(fn))
    missed = np.where(np.isclose(fn, listed_fn, rtol=1e-6, atol=0), 0, fn - listed_fn)
    are_alone = task.per_label and groups is None
    return PositiveItems(positions, units, sets, is_true, is_predicted, weights, missed, are_alone)


def _positive_positions(task: LabelledTask) -> list[Ints]:
    """Return the flat positions of the true positives and of the predicted ones, less any void."""
    truth = task.truth.values.in_memory("an interval over these sets")
    values = task.values.in_memory("an interval over these sets")
    if isinstance(task, LabelledClassTask):
        both = [_class_positions(task, each.items.ravel()) for each in (truth, values)]
    else:
        both = [
            truth.flat_positions(is_positive(truth.items, task.truth.pos_label)),
            values.flat_positions(is_positive(values.items, predicted_positive(task))),
        ]
    if task.truth.exists is None:
        return both
    exists = task.truth.exists.reshape(-1)
    return [positions[exists[positions // classes_in_mean(task)]] for positions in both]


def _class_positions(task: LabelledClassTask, labels: Ints) -> Ints:
    """Return where the ones would be, if the classes in the mean were one-hot on a last axis."""
    counted = task.classes.counted
    rank = np.cumsum(counted) - 1
    positions = np.arange(len(labels)) * classes_in_mean(task) + rank[labels]
    return np.asarray(positions[counted[labels]])
