"""Void items: those whose label says to skip them, and the padding of cases."""

import operator
from collections.abc import Collection, Hashable
from functools import reduce

import numpy as np

from fbeta._core.messages import argument, listing
from fbeta._core.sets import Grid, Keyed
from fbeta._core.types import Array, Data, Ints
from fbeta._data.arguments import Arguments
from fbeta._data.backends.backend import Backend
from fbeta._data.backends.choice import open_array
from fbeta._data.cases import real_items
from fbeta._data.labels import USUAL_VOID, ignoring

# Pairs of labels in which these values are ordinary classes.
_BINARY_PAIRS = ({-1, 1}, {0, 255})
_STANDARD_ERRORS = 3


def existing_items(
    labels: Backend, sets: Grid | Keyed, arguments: Arguments, sizes: Ints | None
) -> Data:
    """Which items are not void; None if none is."""
    exists = None
    if sizes is not None and isinstance(sets, Grid):
        exists = real_items(sets, sizes)
    if not arguments.void_labels:
        return exists
    for void in arguments.void_labels:
        _check_void_label(void, labels, arguments)
    differences = (_differs(labels.array, void) for void in arguments.void_labels)
    is_labelled = reduce(operator.and_, differences)
    if exists is not None:
        return exists & is_labelled
    return None if labels.is_in_memory and is_labelled.all() else is_labelled


def with_void_filled(labels: Backend, exists: Data) -> Backend:
    """With a real item's label in each void place, so that only real labels are ever seen."""
    if exists is None:
        return labels
    real = open_array(exists, labels.name).first(np.asarray)
    filler = np.zeros((), labels.array.dtype) if real is None else labels.array[real.place]
    return labels.holding(np.where(exists, labels.array, filler))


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


def check_void_is_named(
    labels: Array, predicted: Collection[Ints], ignored: Collection[Hashable]
) -> None:
    """Refuse to score a usual void label as a class, if no prediction ever has it.

    `labels` are the sorted classes, and each of the `predicted` holds positions among them.
    """
    classes = labels.tolist()
    if labels.dtype.kind not in "iuf" or any(set(classes) <= pair for pair in _BINARY_PAIRS):
        return
    void = [label for label in (-1, *USUAL_VOID) if label in classes and label not in ignored]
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
            f"to skip. If so, pass {ignoring(unpredicted)}; if it is a class, list all the labels "
            f"in {argument('classes')}"
        )


def check_no_void(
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
    odd = max(outside, key=lambda label: (label in ignored, label in USUAL_VOID))
    likeliest = scores.argmax(axis=axis)
    has_gap = labels[-1] - labels[0] >= len(labels)
    are_named_void = all(label in ignored or label in USUAL_VOID for label in outside)
    suspect = has_gap and are_named_void
    if suspect and odd > 0 and odd not in USUAL_VOID:  # It may be a class that is not counted.
        is_odd = labels[ranks] == odd
        suspect = np.mean(likeliest[is_odd] == ranks[is_odd]) <= 0.5
    if suspect or _fit_better_as_positions(labels, ranks, likeliest):
        raise ValueError(
            f"y_true has the labels {listing(labels)} for {len(labels)} classes, and {odd!r} "
            f"looks like a void label. If so, pass {argument('ignore_index', odd)}; if it is a "
            f"class, list the labels in {argument('classes')}"
        )


def _fit_better_as_positions(labels: Array, ranks: Ints, likeliest: Ints) -> bool:
    """Whether the highest score is clearly more often at a label's value than at its rank."""
    if labels[:-1].tolist() == list(range(len(labels) - 1)):
        return False
    values = labels[ranks]
    telling = (values != ranks) & (values >= 0) & (values < len(labels))
    by_value = np.count_nonzero(telling & (likeliest == values))
    by_rank = np.count_nonzero(telling & (likeliest == ranks))
    # A weak model gives most items its commonest class, whichever way the labels are read.
    by_chance = np.bincount(likeliest.ravel(), minlength=len(labels)) / likeliest.size
    chances = by_chance[values[telling].astype(np.intp)]
    beats_chance = by_value - chances.sum() > _STANDARD_ERRORS * np.sqrt(chances @ (1 - chances))
    beats_ranks = by_value - by_rank > _STANDARD_ERRORS * np.sqrt(by_value + by_rank)
    return bool(beats_chance and beats_ranks)
