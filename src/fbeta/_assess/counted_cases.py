"""Intervals and comparisons from cases that are read one at a time, and leave only their counts."""

from collections.abc import Sequence
from typing import NamedTuple

from fbeta._assess.compare import Comparison, comparison_of
from fbeta._assess.interval import Interval, interval_of
from fbeta._assess.predictions import CountedSets
from fbeta._core.measures import Objective
from fbeta._core.types import Ints
from fbeta._data.counts import SetCounts


class CountedCases(NamedTuple):
    """The counts of one prediction in each case, from `count_predictions`."""

    cases: Sequence[SetCounts]
    objective: Objective
    groups: Ints | None = None

    def interval(self, confidence: float = 0.95) -> Interval:
        return interval_of(CountedSets.of_cases(*self), confidence)

    def compare(self, other: "CountedCases", confidence: float = 0.95, seed: int = 0) -> Comparison:
        first, second = CountedSets.of_cases(*self), CountedSets.of_cases(*other)
        return comparison_of(first, second, confidence, seed)
