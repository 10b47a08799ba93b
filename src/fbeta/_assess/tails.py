"""Long tails: many labels with so few positives that their scores are biased.

Averaging such labels shrinks the variance of the mean, but not its bias. docs/uncertainty.md says
how the limits allow for it.
"""

from typing import NamedTuple

import numpy as np

from fbeta._assess.units import PositiveItems, effective_count
from fbeta._core.arithmetic import sums
from fbeta._core.measures import Confusion, Objective, Proportion
from fbeta._core.types import Bools, Floats
from fbeta._data.counts import SetCounts

# A tail is long if the labels with fewer positives than this...
_SCARCE = 2
# ...number at least so many, and so many times the square root of the number of labels. The bias
# grows with their share, and the standard error falls with that root.
_FEWEST_LABELS = 5
_TIMES_THE_ROOT = 1.3
_POOLED_BELOW = 5


class Tail(NamedTuple):
    """The number of positive items in each set, whatever they weigh, and its share of the mean."""

    positives: Floats
    shares: Floats
    can_be_pooled: bool  # Only a proportion is the same for one label as for many like it.

    @classmethod
    def of(cls, items: PositiveItems, counts: SetCounts, objective: Objective) -> "Tail":
        """That of a prediction's sets. It depends on the truth alone."""
        seen = np.bincount(items.sets[items.is_true & (items.weights > 0)], None, len(items.missed))
        return cls(seen + items.missed, counts.shares, isinstance(objective, Proportion))

    @property
    def is_scarce(self) -> Bools:
        """Which labels have too few positives to say anything of their scores."""
        return self.positives < _SCARCE

    @property
    def is_long(self) -> bool:
        """Whether the bias may be as large as the standard error."""
        # The jackknife removes less of the bias of a measure that is no proportion.
        biased_below = _SCARCE if self.can_be_pooled else _POOLED_BELOW
        scarce = self.shares[(self.positives < biased_below) & (self.shares > 0)]
        root = effective_count(self.shares) ** 0.5
        return len(scarce) >= _FEWEST_LABELS and scarce.sum() * root > _TIMES_THE_ROOT

    def pooled(self, items: PositiveItems, counts: SetCounts) -> tuple[PositiveItems, SetCounts]:
        """With the rare sets as one, which has the share of them all."""
        is_common = self.positives >= _POOLED_BELOW
        merged = np.where(is_common, np.cumsum(is_common), 0)
        confusion = Confusion(*(sums(merged, each) for each in counts.confusion))
        items = items._replace(sets=merged[items.sets], missed=sums(merged, items.missed))
        return items, SetCounts(confusion, sums(merged, self.shares))
