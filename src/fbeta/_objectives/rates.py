"""Precision and recall, as objectives."""

from fbeta._base.arithmetic import ratio
from fbeta._base.types import Floats
from fbeta._objectives.objective import Confusion, Objective


class Precision(Objective):
    """The share of the selected items that are positive."""

    metric = "precision"

    def __call__(self, counts: Confusion) -> Floats:
        """The precision of each set of counts."""
        return ratio(counts.tp, counts.selected, self.empty)


class Recall(Objective):
    """The share of the positive items that are selected."""

    metric = "recall"

    def __call__(self, counts: Confusion) -> Floats:
        """The recall of each set of counts."""
        return ratio(counts.tp, counts.positives, self.empty)
