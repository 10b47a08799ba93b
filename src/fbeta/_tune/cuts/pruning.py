"""The best cuts by F-beta or Jaccard of sets that fit in cache (docs/math.md, "Pruning")."""

from typing import NamedTuple

import numpy as np

from fbeta._core.memory import as_floats
from fbeta._core.objective import Confusion
from fbeta._core.overlap import Overlap
from fbeta._core.types import Array, Bools, Floats, Ints
from fbeta._data.direction import reversal
from fbeta._data.truth import Unscored
from fbeta._tune.cuts.best import NO_LIFT, Cuts
from fbeta._tune.cuts.pruning_kernels import MOST_BUCKETS, prune_rows

_NONE_ABOVE = np.zeros(2)
_ROOM = 1 << 17  # A set that keeps many more items than this is better narrowed.


class Pruned(NamedTuple):
    """What pruning finds for each set: the rows of the kernel's results, named as in `Cuts`."""

    upper: Floats
    lower: Floats
    tp: Floats
    fp: Floats
    positives: Floats  # Of those that were scored.
    negatives: Floats
    is_constant: Floats
    least_area: Floats  # Under the ROC curve. It is -1 if pruning failed.

    def cuts(self, objective: Overlap, unscored: Unscored) -> Cuts:
        """As cuts, of which the `unsettled` mean nothing."""
        positives = self.positives + unscored.positives
        negatives = self.negatives + unscored.negatives
        return Cuts(
            value=objective(Confusion(self.tp, self.fp, positives - self.tp, negatives)),
            upper=self.upper,
            lower=self.lower,
            tp=self.tp,
            fp=self.fp,
            positives=positives,
            negatives=negatives,
            is_constant=self.is_constant * (unscored.absent == 0),
            reversal=np.zeros(len(positives)),
        )

    def unsettled(self) -> Ints:
        """The sets that another method must cut, or must test for scores that are reversed."""
        is_unsettled = self.least_area < 0
        lacks_lift = self.tp * self.negatives <= NO_LIFT * self.fp * self.positives
        if np.count_nonzero(lacks_lift):
            at_worst = reversal(self.least_area, self.positives, self.negatives)
            is_unsettled |= lacks_lift & (at_worst > 0)
        return is_unsettled.nonzero()[0]


def prune_medium(rows: Array, positive: Bools, missed: Floats, objective: Overlap) -> Pruned:
    """The best cut of each row, which is a whole set but for the positives that were `missed`."""
    size = rows.shape[1]
    return prune(rows, positive, missed, _NONE_ABOVE, objective, min(3 * size, _ROOM + size // 4))


def prune(
    rows: Array, positive: Bools, elsewhere: Floats, above: Floats, objective: Overlap, room: int
) -> Pruned:
    """Each row's best cut, if its set has so many positives `elsewhere`.

    `above` counts the negatives and the positives that score higher than the row's items. A row
    that would keep more than `room` items at once is left unsettled.
    """
    scores = as_floats(rows)
    count, size = scores.shape
    results = np.empty((len(Pruned._fields), count))
    prune_rows(
        scores,
        positive,
        np.array(elsewhere, np.float64),
        (int(above[0]), int(above[1])),
        float(not objective.over_union),
        float(objective.b),
        np.empty(size, np.uint16),
        np.empty((MOST_BUCKETS, 2), np.int32),
        np.empty((min(size, 4 * MOST_BUCKETS) + MOST_BUCKETS, 4), np.int64),
        np.empty(room, scores.dtype),
        np.empty(room, bool),
        results,
    )
    return Pruned(*results)
