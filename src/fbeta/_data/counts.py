"""Counting each set's hits, false alarms and misses, for binary labels and exclusive classes."""

import operator
from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fbeta._core.arithmetic import ratio
from fbeta._core.jit import bare_kernel, read_only
from fbeta._core.measures import Confusion, Objective
from fbeta._core.messages import argument, listing, warn
from fbeta._core.sets import Keyed, SetIds
from fbeta._core.streams import Items, Stream
from fbeta._core.types import Array, Bools, Data, Floats, Ints
from fbeta._data.tag_task import EntityTask
from fbeta._data.task import ClassTask, LabelledClassTask, LabelledTask, Task
from fbeta._data.truth import LabelledItems, distinct_labels, is_positive, resolve_labels

_GLANCE = 256  # So many labels show whether all may be 0 and 1.


class SetCounts(NamedTuple):
    """The confusion counts of each set, and its weight in the mean."""

    confusion: Confusion
    weights: Floats | None = None

    @classmethod
    def joined(cls, parts: Sequence["SetCounts"]) -> "SetCounts":
        """Put the sets of several parts end to end."""
        confusion = Confusion(*np.concatenate([part.confusion for part in parts], axis=1))
        return cls(confusion, np.concatenate([part._set_weights for part in parts]))

    @property
    def _set_weights(self) -> Floats:
        return np.ones(len(self.confusion.tp)) if self.weights is None else self.weights

    @property
    def shares(self) -> Floats:
        """Each set's share of the mean."""
        weights = self._set_weights
        return weights / (weights.sum() or 1)

    def mean_score(self, objective: Objective) -> float:
        return objective.mean(objective(self.confusion), self.weights)


def count_predictions(task: LabelledTask) -> SetCounts:
    """Return the counts behind the score of a task whose values are predictions."""
    if isinstance(task, LabelledClassTask):
        return as_averaged(task, count_classes(task))
    return as_averaged(task, _count_labels(task))


def as_averaged(task: Task, counts: SetCounts) -> SetCounts:
    """Pool and weight the counts of a task's sets as its mean takes them."""
    if isinstance(task, ClassTask) and task.average == "micro":
        counts = SetCounts(Confusion(*np.sum(counts.confusion, axis=1, keepdims=True)))
    counts = weighted_by_support(task, counts)
    if isinstance(task, EntityTask) and task.average == "macro":
        occurs = counts.confusion.positives + counts.confusion.selected > 0
        counts = SetCounts(counts.confusion, occurs.astype(np.float64) if occurs.any() else None)
    if not task.objective.leaves_sets_out:
        return counts
    weights = _weights_by_case(~task.objective.is_left_out(counts.confusion), task.sets_a_case)
    if counts.weights is not None:
        weights *= counts.weights
    return SetCounts(counts.confusion, weights)


def weighted_by_support(task: Task, counts: SetCounts) -> SetCounts:
    """Under ``average="weighted"``, weight each label by its positives."""
    if task.average == "weighted" and (support := counts.confusion.positives).any():
        return SetCounts(counts.confusion, support)
    return counts


def _weights_by_case(is_kept: Array, sets_a_case: int) -> Floats:
    """Return the weights of a mean over each case's kept sets, then over the cases with any."""
    by_case = is_kept.reshape(-1, sets_a_case)
    return ratio(by_case, by_case.sum(axis=1, keepdims=True)).reshape(-1)


def set_scores_of(counts: SetCounts, objective: Objective) -> Floats:
    """Return each set's score, with the warning that the default ``zero_division`` asks for."""
    undefined = objective.is_undefined(counts.confusion)
    if counts.weights is not None:
        undefined &= counts.weights > 0
    if objective.warns and (undefined.any() or not undefined.size):
        which = "the input has"
        if undefined.size > 1:
            which = f"{undefined.sum()} of {undefined.size} sets have"
        warn(
            f"{which} no {objective.undefined_without}, which scores 0; "
            f"pass {argument('zero_division', 0)} or {argument('zero_division', 1)} to choose"
        )
    return objective(counts.confusion)


def _weights_in_mean(data: LabelledItems, sizes: Floats) -> Floats | None:
    """Return each set's weight in the mean. A key whose rows all weigh 0 is not there."""
    if data.items.weights is not None and isinstance(data.sets, Keyed):
        return (sizes > 0).astype(np.float64)
    return data.set_weights


# Binary labels.


class _LabelCounts(NamedTuple):
    """The counts of some items, and the labels that were seen there, which are checked later."""

    counts: Floats  # A row for each of the fields of `Confusion`, and a column a set.
    true_labels: frozenset[Any]
    predicted_labels: frozenset[Any]

    def add(self, other: "_LabelCounts") -> "_LabelCounts":
        return _LabelCounts(
            self.counts + other.counts,
            self.true_labels | other.true_labels,
            self.predicted_labels | other.predicted_labels,
        )


def predicted_positive(task: LabelledTask) -> Hashable:
    """Return the predictions' label for a positive, or None if that is any value above zero."""
    truth = task.truth
    label = truth.pos_label if truth.labels is None else truth.labels.positive
    is_boolean = task.values.array.dtype == bool
    if label == 0:
        if (is_boolean and truth.values.array.dtype != bool) or not task.values.is_complete:
            raise ValueError(
                f"with pos_label=0, a boolean or sparse {task.values.name} could mean either "
                f"label; pass y_true == 0 and a {task.values.name} that is True for those items"
            )
        return label
    if is_boolean:  # Such as a Decision's, which does not know what the positives are called.
        return None
    if truth.pos_label is None and label in (1, 255):
        return None
    return label


def count_marks(data: LabelledItems, marks: Data) -> SetCounts:
    """Return the counts if the marked items are selected."""
    return _count_items(data, marks, None)[0]


def count_truth(data: LabelledItems) -> SetCounts:
    """Return the counts if nothing is selected."""
    perfect, _ = _count_items(data, data.items.truth, data.truth.pos_label)
    nothing = np.zeros(data.sets.count)
    counts = Confusion(nothing, nothing, perfect.confusion.positives, perfect.confusion.negatives)
    return SetCounts(counts, perfect.weights)


def _count_labels(task: LabelledTask) -> SetCounts:
    data = task.labelled_items()
    positive = predicted_positive(task)
    counts, seen = _count_items(data, data.items.values, positive)
    name = task.values.name
    labels = task.truth.check_labels(seen.true_labels)
    predicted = resolve_labels(seen.predicted_labels, positive, task.values, name)
    has_negatives = labels.negative in seen.true_labels
    if positive is not None and has_negatives and seen.predicted_labels - set(labels):
        raise ValueError(
            f"{name} has the label {predicted.negative!r}, but y_true has {listing(labels)}"
        )
    return counts


def _count_items(
    data: LabelledItems, values: Data, positive: Hashable
) -> tuple[SetCounts, _LabelCounts]:
    work = partial(_count_stream, data.truth.pos_label, positive)
    parts = data.backend.map_sets(work, data.sets, data.items._replace(values=values), threads=1)
    counts = np.empty((4, data.sets.count))
    for ids, part in parts:
        counts[:, ids] = part.counts
    true_labels = frozenset[Any]().union(*(part.true_labels for _, part in parts))
    predicted_labels = frozenset[Any]().union(*(part.predicted_labels for _, part in parts))
    data.truth.check_labels(true_labels)

    tp, fp, fn, negatives = counts
    confusion = Confusion(tp, fp, fn + data.unscored.positives, negatives + data.unscored.negatives)
    weights = _weights_in_mean(data, confusion.positives + confusion.negatives)
    return SetCounts(confusion, weights), _LabelCounts(counts, true_labels, predicted_labels)


def _count_stream(true: Hashable, predicted: Hashable, _: SetIds, stream: Stream) -> _LabelCounts:
    # Shorter sets are counted before Numba could even start.
    is_long = not (stream.is_short or stream.is_medium)
    may_be_bits = is_long and true in (None, 1) and predicted in (None, 1)
    count = _count_integers if may_be_bits else _count_chunk
    return stream.reduce(partial(count, true, predicted), _LabelCounts.add)


def _count_integers(true_label: Hashable, predicted_label: Hashable, chunk: Items) -> _LabelCounts:
    """Count labels of 0 and 1 in one read, if they are wide. Leave any others to `_count_chunk`."""
    pair = chunk.truth, chunk.values
    are_wide = chunk.truth.dtype == np.int64 and chunk.values.dtype in (np.int64, bool)
    is_one_row = len(chunk.truth) == 1 and chunk.weights is None
    if (
        are_wide
        and is_one_row
        and all(distinct_labels(each[:, :_GLANCE]) <= {0, 1} for each in pair)
    ):
        rows = (np.ascontiguousarray(each[0]).view(f"i{each.itemsize}") for each in pair)
        tp, positives, selected, bits_seen = _sum_bits(*map(read_only, rows))
        if bits_seen in (0, 1):
            size = chunk.truth.size
            counts = np.array([[tp], [selected - tp], [positives - tp], [size - positives]], float)
            true_labels = distinct_labels(np.array([positives == size, positives > 0], np.int64))
            ends = np.array([selected == size, selected > 0], chunk.values.dtype)
            return _LabelCounts(counts, true_labels, distinct_labels(ends))
    return _count_chunk(true_label, predicted_label, chunk)


@bare_kernel
def _sum_bits(truth: Ints, predicted: Ints) -> tuple[np.int64, ...]:
    """Return the hits, the positives, the selected, and all the labels' bits together."""
    hits = positives = selected = bits_seen = np.int64(0)
    for i in range(len(truth)):
        prediction = np.int64(predicted[i])  # Plain Python would sum bytes in a byte.
        hits += truth[i] & prediction
        positives += truth[i]
        selected += prediction
        bits_seen |= truth[i] | prediction
    return hits, positives, selected, bits_seen


def _count_chunk(true_label: Hashable, predicted_label: Hashable, chunk: Items) -> _LabelCounts:
    chunk = chunk.map(np.ascontiguousarray)
    truth = is_positive(chunk.truth, true_label)
    predicted = is_positive(chunk.values, predicted_label)

    def total(marks: Bools) -> Array:
        if chunk.weights is not None:
            return np.asarray((chunk.weights * marks).sum(axis=1, dtype=np.float64))
        if not marks.any():  # As for the errors in `count_truth`.
            return np.zeros(len(marks))
        if len(marks) == 1:  # Without an axis, NumPy counts many times as fast.
            return np.array([np.count_nonzero(marks)])
        return np.asarray(marks.sum(axis=1))

    tp = total(truth & predicted)
    fp = total(predicted > truth)
    fn = total(truth > predicted)
    negatives = truth.shape[1] - tp - fn if chunk.weights is None else total(~truth)
    counts = np.array([tp, fp, fn, negatives], np.float64)
    return _LabelCounts(counts, distinct_labels(chunk.truth), distinct_labels(chunk.values))


# Exclusive classes.


def count_classes(task: LabelledClassTask) -> SetCounts:
    """Return the counts of each class in the mean, within each set. Classes vary fastest."""
    data = task.labelled_items()
    table = np.zeros((2, data.sets.count, task.channels, 2))
    work = partial(_class_table, task.channels)
    for ids, part in data.backend.map_sets(work, data.sets, data.items, threads=1):
        table[:, ids] = part
    return counts_of_class_table(task, data, table)


def counts_of_class_table(task: LabelledClassTask, data: LabelledItems, table: Floats) -> SetCounts:
    """Finish `count_classes`, given the `_class_table` of all the sets."""
    (fn, tp), (fp, _) = table.transpose(0, 3, 1, 2)
    positives = tp + fn
    sizes = positives.sum(axis=1)
    negatives = sizes[:, None] - positives

    counted = task.classes.counted
    tp, fp, fn, negatives = (each[:, counted].ravel() for each in (tp, fp, fn, negatives))
    weights = _weights_in_mean(data, sizes)
    if weights is not None:
        weights = weights.repeat(counted.sum())
    return SetCounts(Confusion(tp, fp, fn + task.truth.missed, negatives), weights)


def _class_table(classes: int, _: SetIds, stream: Stream) -> Floats:
    """Count the wrong and the right items of each set, by true and then by predicted class."""
    return stream.reduce(partial(_class_table_of_chunk, classes), operator.add)


def _class_table_of_chunk(classes: int, chunk: Items) -> Floats:
    sets = len(chunk.truth)
    first_cell = np.arange(sets)[:, None] * classes
    weights = None if chunk.weights is None else chunk.weights.ravel()
    is_right = chunk.truth == chunk.values

    def wrong_and_right(labels: Ints) -> Array:
        cells = first_cell + labels
        cells *= 2
        cells += is_right
        return np.bincount(cells.ravel(), weights, 2 * sets * classes).reshape(sets, classes, 2)

    return np.array([wrong_and_right(chunk.truth), wrong_and_right(chunk.values)], np.float64)
