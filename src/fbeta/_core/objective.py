"""What every measure offers."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from fbeta._core.arithmetic import ratio
from fbeta._core.types import Bools, Floats


class Confusion(NamedTuple):
    """Weighted confusion counts, as arrays that broadcast together."""

    tp: Floats
    fp: Floats
    fn: Floats
    negatives: Floats  # Kept in place of `tn`, which most measures never need.

    @property
    def tn(self) -> Floats:
        """The true negatives."""
        return np.asarray(np.maximum(self.negatives - self.fp, 0))

    @property
    def positives(self) -> Floats:
        """The items that are truly positive."""
        return np.asarray(self.tp + self.fn)

    @property
    def selected(self) -> Floats:
        """The items that are predicted positive."""
        return np.asarray(self.tp + self.fp)

    @property
    def precision(self) -> Floats:
        """It is 0 where nothing is selected."""
        return ratio(self.tp, self.selected)

    @property
    def recall(self) -> Floats:
        """It is 0 where nothing is positive."""
        return ratio(self.tp, self.positives)


@dataclass(frozen=True)
class Objective(ABC):
    """A score of one set's confusion counts. Higher is better, and it may be negative."""

    beta: float = 1.0
    zero_division: float | str = "warn"  # NaN leaves the undefined sets out of the mean.
    ignore_empty: bool = False  # Whether the sets without a positive are left out.

    metric: ClassVar[str]  # What users pass.
    takes_beta: ClassVar[bool] = False
    limits: ClassVar[tuple[float, float]] = (0.0, 1.0)
    undefined_without: ClassVar[str] = "true and no predicted positives"  # For a warning.
    can_be_bounded: ClassVar[bool] = True  # Whether `upper_bound` says anything.
    # Whether its mean over exclusive classes, each against the rest, is what people mean by it.
    suits_classes: ClassVar[bool] = True

    @abstractmethod
    def __call__(self, counts: Confusion) -> Floats:
        """The score of each set of counts, in a new array."""

    def upper_bound(self, corner: Confusion) -> Floats:
        """A bound on the score of any cut within a cell of scores.

        `corner` has the counts if all the cell's positives were selected, and none of its
        negatives. That is the best case for a measure that prefers each right answer.
        """
        return self(corner)

    def is_undefined(self, counts: Confusion) -> Bools:
        """Where the score is `zero_division`, for want of anything to divide by."""
        return np.zeros(counts.tp.shape, bool)

    @property
    def name(self) -> str:
        """What people call it."""
        return self.metric.replace("_", " ")

    @property
    def has_finite_range(self) -> bool:
        """If not, its units are the user's own, and it may be a total over the items."""
        return bool(np.isfinite(self.limits).all())

    def tolerance(self, step: float, best: float) -> float:
        """A `step` on the scale from 0 to 1, in this measure's units near the score `best`."""
        return step if self.has_finite_range else step * abs(best)

    @property
    def warns(self) -> bool:
        """Whether the user left the score of an empty set open, and wants to hear of it."""
        return isinstance(self.zero_division, str) and not self.ignore_empty

    @property
    def empty(self) -> float:
        """The score of an empty prediction on an empty truth; 0 if that is left out."""
        if isinstance(self.zero_division, str) or self.skips_undefined:
            return 0.0
        return self.zero_division

    @property
    def skips_undefined(self) -> bool:
        """Whether `zero_division` is NaN."""
        return not isinstance(self.zero_division, str) and math.isnan(self.zero_division)

    @property
    def leaves_sets_out(self) -> bool:
        """Whether some sets may have no part in the mean."""
        return self.skips_undefined or self.ignore_empty

    def is_left_out(self, counts: Confusion) -> Bools:
        """Which sets have no part in the mean."""
        left_out = self.ignore_empty & (counts.positives == 0)
        if self.skips_undefined:
            left_out |= self.is_undefined(counts)
        return np.asarray(left_out)

    def mean(self, scores: Floats, weights: Floats | None = None) -> float:
        """The mean over sets. Having no sets counts as one empty set."""
        total = float(len(scores))
        if weights is not None:
            scores = scores * weights
            total = float(weights.sum())
        if total == 0:
            return math.nan if self.leaves_sets_out else self.empty
        return float(np.add.reduce(scores)) / total
