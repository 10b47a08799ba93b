"""Each set's confusion counts."""

import operator
from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from fbeta._core.arrays import (
    as_array,
    check_same_index,
    column_names,
    is_lazy,
    is_sparse,
    match_columns,
)
from fbeta._core.classes import counted_classes, encode_classes, parse_classes
from fbeta._core.labels import distinct_labels, is_positive, resolve_labels
from fbeta._core.lazy import LazyStream, compute, lazy_grid, map_blocks, spans_blocks
from fbeta._core.messages import listing
from fbeta._core.sets import Grid, Ragged, Sets
from fbeta._core.streams import Chunk, map_batches
from fbeta._core.truth import Labelled, parse_labelled, parse_missed
from fbeta._core.types import Array, Axis, Bools, Data, Floats


@dataclass(frozen=True)
class Counts:
    """True positives, false positives and false negatives of each set, and its say in the mean."""

    tp: Floats
    fp: Floats
    fn: Floats
    set_weights: Floats | None = None


class _Summary(NamedTuple):
    counts: Floats  # (sets, 4): tp, fp, fn and the total weight.
    true_labels: frozenset[Any]
    predicted_labels: frozenset[Any]


def binary_counts(data: Labelled) -> Counts:
    """Counts where each item is positive or negative."""
    truth_label = data.pos_label
    labelled_as = data.known_labels.positive if data.known_labels else truth_label
    # A boolean prediction, such as a Decision's, says "positive" whatever that label is called.
    says_positive = data.values.dtype == bool and labelled_as != 0
    mixed = data.values.dtype == bool and data.truth.dtype != bool
    if labelled_as == 0 and (mixed or data.absent is not None):
        raise ValueError(
            "with pos_label=0, a boolean or sparse y_pred could mean either label; "
            "pass y_true == 0 and a y_pred that is True for those items"
        )
    conventional = truth_label is None and labelled_as in (None, 1, 255)
    pos_labels = truth_label, None if says_positive or conventional else labelled_as
    summary = _summarise(data, pos_labels)

    labels = data.labels(summary.true_labels)
    predicted = resolve_labels(summary.predicted_labels, pos_labels[1], data.source, "y_pred")
    both_seen = labels.negative in summary.true_labels
    if pos_labels[1] is not None and both_seen and summary.predicted_labels - set(labels):
        raise ValueError(
            f"y_pred has the label {predicted.negative!r}, but y_true has {listing(labels)}"
        )
    tp, fp, fn, total = summary.counts.T
    set_weights = data.set_weights
    if data.weights is not None and isinstance(data.sets, Ragged) and data.absent is None:
        set_weights = (total + data.missed > 0) * 1.0  # A key whose rows all weigh 0 is not there.
    return Counts(tp, fp, fn + data.missed, set_weights)


def class_counts(
    y_true: Data,
    y_pred: Data,
    *,
    axis: Axis,
    by: Data,
    sample_weight: Data,
    missed_positives: Data,
    classes: Data,
    ignore_class: Hashable,
) -> Counts:
    """Counts where each item has one class: a set is a class, within each `axis` or `by` set."""
    check_same_index(y_true=y_true, y_pred=y_pred, by=by, sample_weight=sample_weight)
    if any(is_sparse(data) or is_lazy(data) for data in (y_true, y_pred)):
        raise TypeError("class labels must be in memory and dense")
    classes, (truth, predicted) = encode_classes(
        None if classes is None else parse_classes(classes),
        y_true=as_array(y_true, "y_true"),
        y_pred=match_columns(
            as_array(y_pred, "y_pred"), column_names(y_pred), column_names(y_true), "y_pred"
        ),
    )
    average = "micro" if axis is None and by is None else "binary"
    data = parse_labelled(
        truth, predicted, "y_pred", average=average, axis=axis, by=by, sample_weight=sample_weight
    )
    counted = counted_classes(classes, ignore_class)
    counts = np.zeros((3, data.sets.count, len(classes)))
    count_chunk = partial(_count_classes, len(classes))
    for batch, found in map_batches(
        lambda _, stream: stream.fold(count_chunk, operator.add), data.sets, data.arrays, threads=1
    ):
        counts[:, batch.ids] = found
    set_weights = data.set_weights
    if data.weights is not None and by is not None:
        set_weights = np.asarray(counts.any(axis=(0, 2)), np.float64)
    tp, fp, fn = counts[:, :, counted].reshape(3, -1)
    set_weights = None if set_weights is None else np.repeat(set_weights, counted.sum())
    return Counts(tp, fp, fn + parse_missed(missed_positives, len(fn)), set_weights)


def _summarise(data: Labelled, pos_labels: tuple[Hashable, Hashable]) -> _Summary:
    if not is_lazy(data.values):
        return _summarise_arrays(data.sets, pos_labels, *data.arrays)
    sets = lazy_grid(data.sets)
    if spans_blocks(sets):
        return LazyStream.over(sets, data.arrays).fold(partial(_count, pos_labels), _add)
    parts = compute(map_blocks(partial(_summarise_rows, sets.item_axes, pos_labels), data.arrays))
    return _with_labels_of(parts, np.concatenate([part.counts for part in parts]))


def _summarise_rows(
    item_axes: tuple[int, ...], pos_labels: tuple[Hashable, Hashable], *blocks: Array
) -> _Summary:
    return _summarise_arrays(Grid(blocks[0].shape, item_axes), pos_labels, *blocks)


def _summarise_arrays(
    sets: Sets, pos_labels: tuple[Hashable, Hashable], *arrays: Array
) -> _Summary:
    count_chunk = partial(_count, pos_labels)
    parts = map_batches(lambda _, stream: stream.fold(count_chunk, _add), sets, arrays, threads=1)
    counts = np.empty((sets.count, 4))
    for batch, part in parts:
        counts[batch.ids] = part.counts
    return _with_labels_of([part for _, part in parts], counts)


def _with_labels_of(parts: list[_Summary], counts: Floats) -> _Summary:
    none: frozenset[Any] = frozenset()
    true_labels = reduce(frozenset.union, (part.true_labels for part in parts), none)
    predicted_labels = reduce(frozenset.union, (part.predicted_labels for part in parts), none)
    return _Summary(counts, true_labels, predicted_labels)


def _add(first: _Summary, second: _Summary) -> _Summary:
    return _with_labels_of([first, second], first.counts + second.counts)


def _count(pos_labels: tuple[Hashable, Hashable], chunk: Chunk) -> _Summary:
    y_pred, y_true, *weights = map(np.ascontiguousarray, chunk)
    truth, predicted = is_positive(y_true, pos_labels[0]), is_positive(y_pred, pos_labels[1])

    def total(items: Bools) -> Array:
        if weights:
            return np.asarray((weights[0] * items).sum(axis=1, dtype=np.float64))
        return np.array([np.count_nonzero(items)]) if len(items) == 1 else items.sum(axis=1)

    cells = truth & predicted, predicted > truth, truth > predicted, np.ones_like(truth)
    counts = np.stack([total(cell) for cell in cells], axis=1, dtype=np.float64)
    return _Summary(counts, distinct_labels(y_true), distinct_labels(y_pred))


def _count_classes(classes: int, chunk: Chunk) -> Floats:
    predicted, truth, *weights = chunk
    weight, right = weights[0] if weights else 1.0, truth == predicted
    first_cell = np.arange(len(truth))[:, None] * classes
    counts = [
        np.bincount((first_cell + label).ravel(), (weight * mask).ravel(), len(truth) * classes)
        for label, mask in ((truth, right), (predicted, ~right), (truth, ~right))
    ]
    return np.array(counts, np.float64).reshape(3, len(truth), classes)
