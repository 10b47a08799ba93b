"""Measures that treat the two classes alike."""

import numpy as np

from fbeta._core.arithmetic import ratio
from fbeta._core.objective import Confusion, Objective
from fbeta._core.types import Bools, Floats


class MatthewsCorrelation(Objective):
    """The correlation of truth and prediction; as in scikit-learn, 0 if either is constant."""

    metric = "mcc"
    limits = (-1.0, 1.0)
    suits_classes = False

    @property
    def name(self) -> str:
        """Its usual abbreviation."""
        return "MCC"

    def __call__(self, counts: Confusion) -> Floats:
        """The correlation of each set of counts."""
        tp, fp, fn, _ = counts
        tn = counts.tn
        # Two roots, for the product of all four margins could overflow.
        spread = np.sqrt((tp + fp) * (tn + fn)) * np.sqrt((tp + fn) * (tn + fp))
        correlation = np.clip(ratio(tp * tn - fp * fn, spread), -1, 1)
        return np.where(self.is_undefined(counts), self.empty, correlation)

    def is_undefined(self, counts: Confusion) -> Bools:
        """Where nothing is true and nothing is predicted."""
        return np.asarray(counts.tp + counts.fp + counts.fn == 0)


class BalancedAccuracy(Objective):
    """The mean recall of the two classes; as in scikit-learn, of those that occur."""

    metric = "balanced_accuracy"
    undefined_without = "items"
    suits_classes = False

    def __call__(self, counts: Confusion) -> Floats:
        """The balanced accuracy of each set of counts."""
        recalls = counts.recall + ratio(counts.tn, counts.negatives)
        classes = (counts.positives > 0).astype(np.float64) + (counts.negatives > 0)
        return ratio(recalls, classes, self.empty)

    def is_undefined(self, counts: Confusion) -> Bools:
        """Where there are no items."""
        return np.asarray(counts.positives + counts.negatives == 0)
