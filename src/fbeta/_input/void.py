"""Refusing to take a label for a class when it seems to mark the items to skip."""

from collections.abc import Hashable

import numpy as np

from fbeta._base.messages import argument, listing
from fbeta._base.types import Array, Ints

# What segmentation data sets and PyTorch's losses use.
_USUAL_VOID = (255, -100, 65535)
_STANDARD_ERRORS = 3


def check_no_void(
    labels: Array, ranks: Ints, scores: Array, axis: int, ignore_class: Hashable
) -> None:
    """Refuse to pair the sorted `labels` with the scores' classes, if one of them seems void.

    When a class does not occur, a void label makes up the number, and shifts the classes after it.
    """
    if labels.dtype.kind not in "iuf":
        return
    outside = labels[(labels < 0) | (labels >= len(labels))].tolist()
    if not outside or labels.tolist() == [0, 255]:
        return
    odd = max(outside, key=lambda label: (label == ignore_class, label in _USUAL_VOID))
    likeliest = scores.argmax(axis=axis)
    has_gap = labels[-1] - labels[0] >= len(labels)
    are_named_void = all(label == ignore_class or label in _USUAL_VOID for label in outside)
    suspect = has_gap and are_named_void
    if suspect and odd > 0 and odd not in _USUAL_VOID:  # It may be a class that is not counted.
        is_odd = labels[ranks] == odd
        suspect = np.mean(likeliest[is_odd] == ranks[is_odd]) <= 0.5
    if suspect or _fit_better_as_positions(labels, ranks, likeliest):
        raise ValueError(
            f"y_true has the labels {listing(labels)} for {len(labels)} classes, and {odd!r} "
            f"looks like a void label. If so, leave those items out, and list the classes from 0 "
            f"to {len(labels) - 1} in {argument('classes')}; if it is a class, list the "
            "labels there"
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
    expected = by_chance[values[telling].astype(np.intp)].sum()
    rival = max(by_rank, expected)
    return bool(by_value - rival > _STANDARD_ERRORS * np.sqrt(by_value + rival))
