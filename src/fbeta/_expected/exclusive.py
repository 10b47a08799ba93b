"""One class for each item, chosen for the best expected macro average that we can find."""

from collections.abc import Hashable, Iterator
from functools import partial

import numpy as np

from fbeta._core.arrays import as_array
from fbeta._core.class_scores import ClassScores
from fbeta._core.classes import counted_classes, encode_classes
from fbeta._core.measure import Measure
from fbeta._core.messages import argument
from fbeta._core.sets import Batch, Grid, Sets
from fbeta._core.streams import ArrayStream, map_batches
from fbeta._core.types import Array, Bools, Data, Floats, Ints
from fbeta._expected.class_rule import (
    Step,
    assign,
    assign_by_mixture,
    count_expected,
    follow_gradient,
)
from fbeta._expected.decision import Decision, warn_of_empty_sets
from fbeta._expected.local_moves import improve_by_moves
from fbeta._expected.request import Request
from fbeta._expected.selection import expected_of_sets

_MOST_FOR_MOVES = 1 << 14  # Items times classes.
_SAMPLE_SIZE = 1 << 15
_WORTH_MIXING = 1e-4
_MIXING_STEPS = 1000  # A mixture converges far more slowly than the best single rule.


def decide_classes(
    scores: ClassScores, groups: Sets, ignore_class: Hashable, request: Request, threads: int
) -> Decision:
    """The decision for each group of items."""
    if request.min_items or request.max_items is not None:
        raise ValueError(
            f"{argument('min_items')} and {argument('max_items')} do not apply to exclusive classes"
        )
    classes, counted = _classes(scores, ignore_class)
    codes, outcomes = groups.blank(np.int32), np.empty((3, groups.count, counted.sum()))

    def decide_batch(batch: Batch, stream: ArrayStream) -> None:
        labels = np.empty(stream.shape, np.int32)
        for row, group in enumerate(np.arange(groups.count)[batch.ids]):
            p = _group(stream, row)
            labels[row], expected = _best_labels(p, counted, request.measure)
            sizes = np.bincount(labels[row], minlength=len(p))
            none = [np.prod(1 - each) if each.sum() < 1 else 0 for each in p]
            outcomes[:, group] = sizes[counted], expected, np.array(none)[counted]
        codes[groups.index(batch)] = labels

    map_batches(decide_batch, groups, list(scores.by_class(request.logits)), threads)
    codes = groups.restore(codes)
    selected = np.stack([codes == c for c in scores.order.argsort()], axis=scores.class_axis)
    sizes, expected, none = outcomes.reshape(3, -1)
    keys, mean = np.tile(classes[counted], groups.count), request.measure.mean(expected)
    warn_of_empty_sets(request.measure, none)
    return Decision(selected, classes[codes], mean, False, keys, expected, sizes.astype(np.int64))


def expected_of_classes(
    scores: ClassScores, labels: Data, groups: Sets, ignore_class: Hashable, request: Request
) -> Floats:
    """The expected score of each set, given each item's class or a decision's ``selected``."""
    classes, counted = _classes(scores, ignore_class)
    labels = as_array(labels, "selected")
    if labels.dtype == bool and labels.shape == scores.values.shape:
        if np.any(labels.sum(axis=scores.class_axis) != 1):
            raise ValueError("selected must mark exactly one class for each item")
        codes = scores.order.argsort()[labels.argmax(axis=scores.class_axis)]
    elif labels.shape == scores.item_shape:
        _, (codes,) = encode_classes(classes, selected=labels)
    else:
        raise ValueError(f"selected needs the shape {scores.item_shape}, not {labels.shape}")
    p, plain = scores.by_class(request.logits), Request(request.measure)
    each = [expected_of_sets(p[c], codes == c, groups, plain) for c in np.flatnonzero(counted)]
    return np.column_stack(each).reshape(-1)


def _classes(scores: ClassScores, ignore_class: Hashable) -> tuple[Array, Bools]:
    classes = np.arange(scores.count) if scores.classes is None else scores.classes
    return classes, counted_classes(classes, ignore_class)


def _group(stream: ArrayStream, row: int) -> Floats:
    return np.stack([array[row] for array in stream.arrays])


def _best_labels(p: Floats, counted: Bools, measure: Measure) -> tuple[Ints, Floats]:
    """The best of the candidates by exact expected score, and that of each counted class."""
    sets, request = Grid((p.shape[1],), (0,)), Request(measure)

    def judged(labels: Ints) -> tuple[Ints, Floats]:
        each = [expected_of_sets(p[c], labels == c, sets, request) for c in np.flatnonzero(counted)]
        return labels, np.concatenate(each)

    best = max(map(judged, _candidates(p, counted, measure)), key=lambda pair: pair[1].sum())
    if 0 < p.size <= _MOST_FOR_MOVES:
        return judged(improve_by_moves(p, best[0], counted, measure))
    return best


def _candidates(p: Floats, counted: Bools, measure: Measure) -> Iterator[Ints]:
    """Argmax; the gradient's rule; and that rule without the classes that do better if empty."""
    yield assign(p, np.ones(len(p)), np.zeros(len(p)))
    if p.size == 0:
        return
    step, is_tied = _best_rule(p, counted, measure)
    yield from _assignments(p, step, is_tied, counted, measure)
    if measure.empty:
        tp, predicted = step.counts
        totals = p.sum(axis=1)
        if_empty = np.array([measure.empty * np.prod(1 - row) for row in p])
        kept = ~counted | (
            measure.of_counts(tp, predicted - tp, np.maximum(totals, 1) - tp) > if_empty
        )
        if not kept.all() and kept.any():
            rest = p[kept]
            if counted[kept].any():
                step, is_tied = _best_rule(rest, counted[kept], measure)
                for labels in _assignments(rest, step, is_tied, counted[kept], measure):
                    yield np.flatnonzero(kept).astype(np.int32)[labels]
            else:
                yield np.full(p.shape[1], kept.argmax(), np.int32)


def _assignments(
    p: Floats, best: Step, is_tied: bool, counted: Bools, measure: Measure
) -> Iterator[Ints]:
    """By the best rule; and by a mixture, if there are ties that no single moves will split."""
    yield assign(p, best.scale, best.offset)
    if is_tied and p.size > _MOST_FOR_MOVES:
        sample = _sample(p)
        count = partial(count_expected, sample, np.ones(sample.shape[1]))
        steps = follow_gradient(count, _positives(sample), counted, measure, None, _MIXING_STEPS)
        yield assign_by_mixture(p, list(steps))


def _best_rule(p: Floats, counted: Bools, measure: Measure) -> tuple[Step, bool]:
    """The best rule, and whether tied items keep it behind a mixture of rules.

    A long input is first solved on a sample, so that few steps read all of it.
    """
    count = partial(count_expected, p, np.ones(p.shape[1]))
    if p.shape[1] <= 4 * _SAMPLE_SIZE:
        steps = list(follow_gradient(count, _positives(p), counted, measure))
        best = max(steps, key=lambda step: step.value)
        return best, steps[-1].mixture_value > best.value + _WORTH_MIXING
    sample, positives = _sample(p), _positives(p)
    first, is_tied = _best_rule(sample, counted, measure)
    start = first.counts * p.shape[1] / sample.shape[1]
    start[0] = np.minimum(start[0], positives)
    later = follow_gradient(count, positives, counted, measure, start)
    return max(later, key=lambda step: step.value), is_tied


def _positives(p: Floats) -> Floats:
    # A hit means that the class has a positive, however unlikely that was.
    return np.asarray(np.maximum(p.sum(axis=1), 1))


def _sample(p: Floats) -> Floats:
    return np.ascontiguousarray(p[:, :: p.shape[1] // _SAMPLE_SIZE | 1])
