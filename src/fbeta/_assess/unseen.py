"""What an item that the sample lacks would weigh. "Sampling weights" in docs/uncertainty.md.

Limits allow for the outcomes that a sample may have missed by imagining one. Under sampling weights
it matters greatly what that item weighs, and the sample's own weights must show how it was drawn.
"""

from typing import NamedTuple, Self

import numpy as np

from fbeta._assess.units import PositiveItems, row_weights, typical_size
from fbeta._core.arithmetic import ratio
from fbeta._core.types import Floats
from fbeta._data.task import LabelledTask

# Weights that differ by less than this factor hide nothing that equal weights would show.
_FAR_HEAVIER = 2.0


class UnseenWeights(NamedTuple):
    """The weight of one more item of each outcome."""

    tp: float
    fp: float
    fn: float
    tn: float

    @classmethod
    def of(cls, task: LabelledTask, items: PositiveItems) -> Self:
        """Those of a task's predictions."""
        if task.truth.weights is None:
            return cls(1.0, 1.0, 1.0, 1.0)
        return cls.like(
            tp=items.weights[items.is_true & items.is_predicted],
            fp=items.weights[~items.is_true],
            fn=items.weights[~items.is_predicted],
            tn=true_negative_weights(task, items),
        )

    @classmethod
    def like(cls, tp: Floats, fp: Floats, fn: Floats, tn: Floats) -> Self:
        """From the weights of the items that were seen, where any outcome may have none.

        An audit draws rows by their side of the cut, so a miss weighs as a true negative does.
        Downsampling draws them by their class, so a miss weighs as a hit does. A side of the cut
        that has both classes tells the two apart. Without one, the heavier reading is taken.
        """
        tp, fp, fn, tn = (weights[weights > 0] for weights in (tp, fp, fn, tn))
        hit, false_alarm, miss, rejection = map(typical_size, (tp, fp, fn, tn))
        thinning = _thinning(fn, tn) or _thinning(tp, fp)

        miss = max(miss, hit, rejection / (thinning or 1))
        if not false_alarm:
            false_alarm = min(hit * thinning, rejection) if hit and thinning else rejection
        hit = hit or false_alarm / (thinning or 1)
        weights = hit, max(false_alarm, hit), miss, rejection
        return cls(*(weight or max(weights) or 1.0 for weight in weights))


def true_negative_weights(task: LabelledTask, *listed: PositiveItems) -> Floats:
    """The weights of the rows that hold a true negative of all the `listed` predictions."""
    row_count = task.sets.shape[0]
    classes = 1 if task.classes is None else max(1, int(task.classes.counted.sum()))
    places = classes * int(np.prod(task.sets.shape[1:]))
    positions = np.unique(np.concatenate([items.positions for items in listed]))
    positive_counts = np.bincount(positions // places, minlength=row_count)
    item_counts = places
    if task.truth.exists is not None:
        item_counts = classes * task.truth.exists.reshape(row_count, places // classes).sum(axis=1)
    return np.asarray(row_weights(task)[item_counts > positive_counts])


def excess_weight(unseen: float, seen: float) -> float:
    """The part of an `unseen` item's weight that the noise among those `seen` does not cover."""
    return max(0.0, unseen - _FAR_HEAVIER * seen)


def unseen_share(shares: Floats, deviations: Floats) -> float:
    """The excess share of a unit in a mean, where the heavy units vary less than the light ones.

    Each unit has its share of the mean, and adds its deviation to that mean.
    """
    squares = ratio(deviations, shares) ** 2
    if not squares.any():
        return 0.0
    return excess_weight(typical_size(shares), float(np.average(shares, weights=squares)))


def _thinning(positives: Floats, negatives: Floats) -> float | None:
    """How many times heavier the negatives on one side of the cut are; None if a class is absent.

    The lightest of each class are compared. Their means would also differ where rows were drawn by
    their scores, since the negatives then lie where fewer rows were drawn.
    """
    if not len(positives) or not len(negatives):
        return None
    return max(1.0, float(negatives.min() / positives.min()))
