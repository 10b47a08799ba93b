"""What a cut selects, summed."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from fbeta._core.items import Items
from fbeta._core.memory import read_only
from fbeta._core.objective import Confusion
from fbeta._core.types import Array, Bools, Floats
from fbeta._data.labels import is_positive
from fbeta._data.truth import Unscored


class Totals(NamedTuple):
    """Names for the last axis of an array of amounts, or of their running sums."""

    table: Floats

    @property
    def items(self) -> Floats:
        """How many items have any weight."""
        return self.table[..., 0]

    @property
    def tp(self) -> Floats:
        """The weight of the positives."""
        return self.table[..., 1]

    @property
    def fp(self) -> Floats:
        """The weight of the negatives."""
        return self.table[..., 2]

    @property
    def gain(self) -> Floats:
        """Where sets share a threshold: the rises in the mean of their scores."""
        return self.table[..., 3]

    @property
    def loss(self) -> Floats:
        """Where sets share a threshold: the falls in the mean of their scores."""
        return self.table[..., 4]

    @property
    def whole(self) -> "Totals":
        """Of running sums: those with everything selected, in a shape that broadcasts."""
        return Totals(self.table[..., -1:, :])


def positives_of(truth: Array, pos_label: Hashable) -> Bools:
    """Which items are positive, in the form that kernels take."""
    return read_only(np.ascontiguousarray(is_positive(truth, pos_label)))


def amounts_of(pos_label: Hashable, items: Items) -> Floats:
    """What each item adds to the `Totals` when it is selected, along a new last axis."""
    amounts = Totals(np.empty((*items.values.shape, 3 if items.steps is None else 5)))
    positive = is_positive(items.truth, pos_label)
    if items.weights is None:
        amounts.items[...] = 1
        amounts.tp[...] = positive
        amounts.fp[...] = ~positive
    else:
        amounts.items[...] = items.weights > 0
        amounts.tp[...] = positive * items.weights
        amounts.fp[...] = ~positive * items.weights
    if items.steps is not None:
        amounts.gain[...] = np.maximum(items.steps, 0)
        amounts.loss[...] = np.maximum(-items.steps, 0)
    return amounts.table


def confusion_at(tp: Floats, fp: Floats, whole: Totals, unscored: Unscored) -> Confusion:
    """The counts if so much is selected, out of the `whole` that could be."""
    positives = whole.tp + unscored.positives
    return Confusion(tp, fp, positives - tp, whole.fp + unscored.negatives)
