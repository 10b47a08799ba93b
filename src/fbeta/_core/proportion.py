"""Measures that are the share of hits among hits and errors."""

from abc import abstractmethod

import numpy as np

from fbeta._core.arithmetic import ratio
from fbeta._core.objective import Confusion, Objective
from fbeta._core.types import Bools, Floats


class Proportion(Objective):
    """A score of the form ``hits / (hits + errors)``, which ignores true negatives."""

    @property
    @abstractmethod
    def hit(self) -> float:
        """What a true positive adds to the hits."""

    @property
    @abstractmethod
    def miss(self) -> float:
        """What a false negative adds to the errors."""

    @property
    @abstractmethod
    def false_alarm(self) -> float:
        """What a false positive adds to the errors."""

    def __call__(self, counts: Confusion) -> Floats:
        """The score of each set of counts."""
        return ratio(self.hit * counts.tp, self.denominator(counts), self.empty)

    def denominator(self, counts: Confusion) -> Floats:
        """The hits and the errors together."""
        errors = self.miss * counts.fn + self.false_alarm * counts.fp
        return np.asarray(self.hit * counts.tp + errors)

    def is_undefined(self, counts: Confusion) -> Bools:
        """Where there are neither hits nor errors."""
        return np.asarray(self.denominator(counts) == 0)


class Precision(Proportion):
    """The share of the selected items that are positive."""

    metric = "precision"
    undefined_without = "predicted positives"
    hit = 1.0
    miss = 0.0
    false_alarm = 1.0


class Recall(Proportion):
    """The share of the positive items that are selected."""

    metric = "recall"
    undefined_without = "true positives"
    hit = 1.0
    miss = 1.0
    false_alarm = 0.0
