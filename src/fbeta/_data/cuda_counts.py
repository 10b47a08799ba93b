"""The counts behind a score, for two tensors on one CUDA device.

A kernel counts each label in each set. The usual checks then run on a miniature of the call, with
the same sets and labels but only an item or two for each label.
"""

from contextlib import suppress
from typing import Any

import numpy as np

from fbeta._core.measures import Confusion
from fbeta._core.sets import Grid
from fbeta._core.types import Array, Data, Ints
from fbeta._data.arguments import Arguments, parse_sets
from fbeta._data.backends.cuda import LABEL_DTYPES, Cuda, suits_kernels
from fbeta._data.conversion import is_column
from fbeta._data.counts import SetCounts, as_averaged, count_predictions
from fbeta._data.parsing import are_exclusive, parse_predictions
from fbeta._data.task import LabelledTask

_BINARY_LABELS = np.array([-1, 0, 1, 255])
_CLASS_LABELS = np.arange(1024)
_MOST_COUNTS = 1 << 22  # Sets times labels.
_LARGEST_VOID = 1 << 23  # The kernel compares labels in float32.
_TRIAL_ITEMS = 40_000  # Enough for several programs to add to each count.


def count_on_device(
    y_true: Data, y_pred: Data, arguments: Arguments
) -> tuple[LabelledTask, SetCounts] | None:
    """A task with the call's sets and measure, and the counts. None if it takes the host.

    So does any call that is refused, as only the host can say where the fault is.
    """
    if not _suit_kernel(y_true, y_pred, arguments):
        return None
    truth = Cuda(y_true, "y_true")
    with suppress(TypeError, ValueError), truth.falling_back():
        return _count(truth, Cuda(y_pred, "y_pred"), arguments)
    return None


def _suit_kernel(y_true: Data, y_pred: Data, arguments: Arguments) -> bool:
    if not (suits_kernels(y_true, LABEL_DTYPES) and suits_kernels(y_pred, LABEL_DTYPES)):
        return False
    if y_true.device != y_pred.device or y_true.shape != y_pred.shape or is_column(y_true):
        return False
    voids = arguments.void_labels
    is_plain = arguments.by is None and arguments.sample_weight is None
    has_usual_void = len(voids) < 2 and all(
        type(void) is int and abs(void) < _LARGEST_VOID for void in voids
    )
    return is_plain and has_usual_void and arguments.pos_label is None


def _count(
    truth: Cuda, predicted: Cuda, arguments: Arguments
) -> tuple[LabelledTask, SetCounts] | None:
    from fbeta import _cuda

    labels = _BINARY_LABELS
    average = arguments.average
    if are_exclusive(truth, arguments):
        labels = _CLASS_LABELS
        average = "micro" if arguments.axis is None else "binary"
    sets = parse_sets(truth.shape, average, arguments.axis, None, predicted.name)
    if not isinstance(sets, Grid) or sets.size > _cuda.MOST_ITEMS:
        return None
    if sets.count * len(labels) > _MOST_COUNTS:
        return None
    rows = [_cuda.set_rows(each.tensor, sets) for each in (truth, predicted)]
    void = next(iter(arguments.void_labels), None)
    truth.check_kernels(_counts_agree, rows[0].dtype, rows[1].dtype, len(labels), void is not None)
    known = truth.upload(labels.astype(np.float32))
    (table,) = truth.fetch(_cuda.count_labels(rows[0], rows[1], known, void))
    true, guessed, hits = np.moveaxis(table[:, :-1], -1, 0)
    has_unknown_labels = table[:, -1].any()
    has_void_sets = not true.any(axis=1).all()  # The miniature could not show that they are.
    if has_unknown_labels or has_void_sets:
        return None

    seen = [labels[each.any(axis=0)] for each in (true, guessed)]
    length = max(2, *map(len, seen))
    miniatures = [_miniature(each, length, sets) for each in seen]
    (task,) = parse_predictions(miniatures[0], arguments, y_pred=miniatures[1])
    if task.classes is None:
        count_predictions(task)  # It checks the labels.
        positive = {label for each in seen for label in each.tolist() if label > 0} or {1}
        if len(positive) > 1:  # The kernel does not know that 1 and 255 agree.
            return None
        scored = list(positive)
    else:
        scored = task.classes.labels[task.classes.counted].tolist()
    columns = list(map(labels.tolist().index, scored))
    tp, positives, selected = (each[:, columns].ravel() for each in (hits, true, guessed))
    negatives = true.sum(axis=1).repeat(len(columns)) - positives
    counts = np.array([tp, selected - tp, positives - tp, negatives], np.float64)
    counts[2] += task.truth.missed
    return task, as_averaged(task, SetCounts(Confusion(*counts)))


def _counts_agree(
    device: Any, true_dtype: Any, predicted_dtype: Any, label_count: int, has_void: bool
) -> bool:
    """On random labels from 0 to 3, of which 3 may be void."""
    from fbeta import _cuda

    drawn = np.random.default_rng(0).integers(4, size=(2, 2, _TRIAL_ITEMS))
    truth = Cuda.made_of(drawn[0], device, true_dtype)
    predicted = Cuda.made_of(drawn[1], device, predicted_dtype)
    known = np.arange(label_count, dtype=np.float32)
    void = 3 if has_void else None
    counts = _cuda.count_labels(truth.tensor, predicted.tensor, truth.upload(known), void)

    hosts = np.zeros(counts.shape, int)
    for label in range(4):
        is_true = (truth.array == label) & (truth.array != void)
        is_guessed = (predicted.array == label) & (truth.array != void)
        hosts[:, label] = np.sum([is_true, is_guessed, is_true & is_guessed], axis=2).T
    return np.array_equal(truth.fetch(counts)[0], hosts)


def _miniature(labels: Ints, length: int, sets: Grid) -> Array:
    """Each set has `length` items, among which are all these labels."""
    along_items = [1] * len(sets.shape)
    along_items[sets.item_axes[-1]] = length  # On the first, it could make a column.
    items = np.resize(labels, length).reshape(along_items)
    return np.asarray(items + np.zeros(sets.keepdims_shape, np.int16))
