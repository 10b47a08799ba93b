"""Long tails: many labels with so few positives that their scores are biased.

Averaging such labels shrinks the variance of the mean, but not its bias. Counted as one label, they
have enough positives to be scored fairly. docs/uncertainty.md says when that is right.
"""

from typing import NamedTuple

import numpy as np

from fbeta._base.arithmetic import sums
from fbeta._base.messages import argument, warn
from fbeta._base.types import Floats
from fbeta._objectives.objective import Confusion, Objective
from fbeta._objectives.proportion import Proportion
from fbeta._scoring.counts import SetCounts
from fbeta._uncertainty.limits import effective_count
from fbeta._uncertainty.units import PositiveItems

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
        seen = np.bincount(items.sets[items.is_true], minlength=len(items.missed))
        return cls(seen + items.missed, counts.shares, isinstance(objective, Proportion))

    @property
    def scarce_below(self) -> int:
        """The number of positives under which a label's bias is beyond the jackknife."""
        return _SCARCE if self.can_be_pooled else _POOLED_BELOW

    @property
    def is_long(self) -> bool:
        """Whether the bias may be as large as the standard error."""
        scarce = self.shares[(self.positives < self.scarce_below) & (self.shares > 0)]
        root = effective_count(self.shares) ** 0.5
        return len(scarce) >= _FEWEST_LABELS and scarce.sum() * root > _TIMES_THE_ROOT

    def pooled(self, items: PositiveItems, counts: SetCounts) -> tuple[PositiveItems, SetCounts]:
        """With the rare sets as one, which has the share of them all."""
        is_common = self.positives >= _POOLED_BELOW
        merged = np.where(is_common, np.cumsum(is_common), 0)
        confusion = Confusion(*(sums(merged, each) for each in counts.confusion))
        items = items._replace(sets=merged[items.sets], missed=sums(merged, items.missed))
        return items, SetCounts(confusion, sums(merged, self.shares))

    def warn(self) -> None:
        """Say what the limits are about."""
        scarce = np.count_nonzero(self.positives < self.scarce_below)
        meaning = "are those of the score on samples of this size, not on the population"
        if self.can_be_pooled:
            meaning = (
                f"reach the population's score only if the labels with under {_POOLED_BELOW} "
                "positives are alike, which these rows cannot show"
            )
        warn(
            f"{scarce} of {len(self.shares)} labels have fewer than {self.scarce_below} positives, "
            f"which biases their mean score. The limits {meaning}; "
            f"{argument('average', 'micro')} has no such bias"
        )
