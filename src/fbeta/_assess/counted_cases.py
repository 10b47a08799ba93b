"""Intervals and comparisons from cases that are read one at a time, and leave only their counts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fbeta._assess.compare import Comparison, compare_sets
from fbeta._assess.interval import Interval, interval_of_sets
from fbeta._core.measures import Confusion, Objective
from fbeta._core.types import Ints
from fbeta._data.counts import SetCounts


class CountedCases(NamedTuple):
    """The counts of one prediction in each case, from `count_predictions`."""

    cases: Sequence[SetCounts]
    objective: Objective
    groups: Ints | None = None  # Each case's, numbered from 0, if they are not independent.

    def interval(self, confidence: float = 0.95) -> Interval:
        """The mean score, with limits for which each case or group is one draw."""
        return interval_of_sets(self._joined(), self._units(), self.objective, confidence)

    def compare(self, other: "CountedCases", confidence: float = 0.95, seed: int = 0) -> Comparison:
        """Its score, less that of another prediction for the same cases."""
        counts = [self._joined(), other._joined()]
        return compare_sets(counts, self._units(), self.objective, confidence, seed)

    def _joined(self) -> SetCounts:
        confusion = Confusion(*np.concatenate([case.confusion for case in self.cases], axis=1))
        weights = [
            np.ones(len(case.confusion.tp)) if case.weights is None else case.weights
            for case in self.cases
        ]
        return SetCounts(confusion, np.concatenate(weights))

    def _units(self) -> Ints:
        units = np.arange(len(self.cases)) if self.groups is None else self.groups
        return np.repeat(units, [len(case.confusion.tp) for case in self.cases])
