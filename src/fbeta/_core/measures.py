"""The measures, which score confusion counts.

`Objective` says what every measure offers. A new one subclasses it, in a file of its own if it
likes, and gets a line in `measure_names.py`.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from fbeta._core.arithmetic import ratio
from fbeta._core.types import Bools, Floats


class Confusion(NamedTuple):
    """Weighted confusion counts, as arrays that broadcast together."""

    tp: Floats
    fp: Floats
    fn: Floats
    negatives: Floats  # It is kept in place of `tn`, which most measures never need.

    @property
    def tn(self) -> Floats:
        return np.asarray(np.maximum(self.negatives - self.fp, 0))

    @property
    def positives(self) -> Floats:
        return np.asarray(self.tp + self.fn)

    @property
    def selected(self) -> Floats:
        return np.asarray(self.tp + self.fp)

    @property
    def precision(self) -> Floats:
        """The precision, which is 0 where nothing is selected."""
        return ratio(self.tp, self.selected)

    @property
    def recall(self) -> Floats:
        """The recall, which is 0 where nothing is positive."""
        return ratio(self.tp, self.positives)


@dataclass(frozen=True)
class Objective(ABC):
    """A score of one set's confusion counts. Higher is better, and it may be negative."""

    beta: float = 1.0
    zero_division: float | str = "warn"  # NaN leaves the undefined sets out of the mean.
    ignore_empty: bool = False  # Whether the sets without a positive are left out.

    metric: ClassVar[str]  # The value of ``metric`` that names it.
    takes_beta: ClassVar[bool] = False
    limits: ClassVar[tuple[float, float]] = (0.0, 1.0)
    undefined_without: ClassVar[str] = "true and no predicted positives"  # Words for a warning.
    can_be_bounded: ClassVar[bool] = True  # Whether `upper_bound` says anything.
    # Whether its mean over exclusive classes, each against the rest, is what people mean by it.
    suits_classes: ClassVar[bool] = True

    @abstractmethod
    def __call__(self, counts: Confusion) -> Floats:
        """Score each set of counts, into a new array."""

    def upper_bound(self, corner: Confusion) -> Floats:
        """Bound the score of any cut within a cell of scores.

        `corner` has the counts if all the cell's positives were selected, and none of its
        negatives. That is the best case for a measure that prefers each right answer.
        """
        return self(corner)

    def is_undefined(self, counts: Confusion) -> Bools:
        """Mark where the score is `zero_division`, for want of anything to divide by."""
        return np.zeros(counts.tp.shape, bool)

    @property
    def name(self) -> str:
        """The name that reports and messages show."""
        return self.metric.replace("_", " ")

    @property
    def has_finite_range(self) -> bool:
        """Whether it is bounded. If not, it may be a total in the user's own units."""
        return bool(np.isfinite(self.limits).all())

    def tolerance(self, step: float, best: float) -> float:
        """Convert a `step` on the scale from 0 to 1 to this measure's units near `best`."""
        return step if self.has_finite_range else step * abs(best)

    @property
    def warns(self) -> bool:
        """Whether the user left the score of an empty set open, and wants to hear of it."""
        return isinstance(self.zero_division, str) and not self.ignore_empty

    @property
    def empty(self) -> float:
        """The score of an empty prediction on an empty truth, or 0 if that is left out."""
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
        """Mark the sets that have no part in the mean."""
        left_out = self.ignore_empty & (counts.positives == 0)
        if self.skips_undefined:
            left_out |= self.is_undefined(counts)
        return np.asarray(left_out)

    def mean(self, scores: Floats, weights: Floats | None = None) -> float:
        """Return the mean over sets. Having no sets counts as having one empty set."""
        total = float(len(scores))
        if weights is not None:
            scores = scores * weights
            total = float(weights.sum())
        if total == 0:
            return math.nan if self.leaves_sets_out else self.empty
        return float(np.add.reduce(scores)) / total


# Shares of hits among hits and errors.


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
        return ratio(self.hit * counts.tp, self.denominator(counts), self.empty)

    def denominator(self, counts: Confusion) -> Floats:
        errors = self.miss * counts.fn + self.false_alarm * counts.fp
        return np.asarray(self.hit * counts.tp + errors)

    def is_undefined(self, counts: Confusion) -> Bools:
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


class Overlap(Proportion):
    """A score of the form ``hit * tp / (hit * tp + b * fn + fp)``.

    Expected scores, plug-in thresholds and rules for exclusive classes all build on that form.
    """

    # Whether the denominator is the union of truth and prediction, not the sum of their sizes.
    over_union: ClassVar[bool]
    false_alarm = 1.0

    @property
    def b(self) -> float:
        """Beta squared: what a false negative costs, in false positives."""
        return self.beta**2

    @property
    def miss(self) -> float:
        return self.b

    def __call__(self, counts: Confusion) -> Floats:
        return self.of_counts(counts.tp, counts.fp, counts.fn)

    def of_counts(self, tp: Floats | float, fp: Floats | float, fn: Floats | float) -> Floats:
        """Score the three counts that this form needs."""
        hits = self.hit * tp
        return ratio(hits, hits + self.b * fn + fp, self.empty)


class FBeta(Overlap):
    """The weighted harmonic mean of precision and recall. Dice is F1."""

    metric = "fbeta"
    takes_beta = True
    over_union = False

    @property
    def hit(self) -> float:
        """A hit counts once in the prediction's size, and `b` times in the truth's."""
        return 1 + self.b

    @property
    def name(self) -> str:
        return f"F{self.beta:g}"


class Jaccard(Overlap):
    """Intersection over union."""

    metric = "jaccard"
    over_union = True
    hit = 1.0
    name = "Jaccard"


def require_overlap(objective: Objective, purpose: str) -> Overlap:
    """Refuse any measure but F-beta and Jaccard, on behalf of the method `purpose`."""
    if not isinstance(objective, Overlap):
        raise ValueError(f"{purpose} takes F-beta or Jaccard, not {objective.name}")
    return objective


# Measures that treat the two classes alike.


class MatthewsCorrelation(Objective):
    """The correlation of truth and prediction. As in scikit-learn, a constant gives 0."""

    metric = "mcc"
    limits = (-1.0, 1.0)
    suits_classes = False
    name = "MCC"

    def __call__(self, counts: Confusion) -> Floats:
        tp, fp, fn, _ = counts
        tn = counts.tn
        # There are two roots because the product of all four margins could overflow.
        spread = np.sqrt((tp + fp) * (tn + fn)) * np.sqrt((tp + fn) * (tn + fp))
        correlation = np.clip(ratio(tp * tn - fp * fn, spread), -1, 1)
        return np.where(self.is_undefined(counts), self.empty, correlation)

    def is_undefined(self, counts: Confusion) -> Bools:
        return np.asarray(counts.tp + counts.fp + counts.fn == 0)


class BalancedAccuracy(Objective):
    """The mean recall of the two classes or, as in scikit-learn, of the one that occurs."""

    metric = "balanced_accuracy"
    undefined_without = "items"
    suits_classes = False

    def __call__(self, counts: Confusion) -> Floats:
        recalls = counts.recall + ratio(counts.tn, counts.negatives)
        classes = (counts.positives > 0).astype(np.float64) + (counts.negatives > 0)
        return ratio(recalls, classes, self.empty)

    def is_undefined(self, counts: Confusion) -> Bools:
        return np.asarray(counts.positives + counts.negatives == 0)


# Measures that the user defines.


@dataclass(frozen=True, kw_only=True)
class Custom(Objective):
    """A user's ``function(tp, fp, fn, tn)``. Where it gives NaN, the score is `zero_division`."""

    function: Callable[..., Any]

    metric = "custom"
    limits = (-np.inf, np.inf)
    undefined_without = "value for the metric"
    can_be_bounded = False  # It may rise and fall in any way between two cuts.
    name = "score"

    def __call__(self, counts: Confusion) -> Floats:
        values = self._evaluate(counts)
        if (infinite := np.isinf(values)).any():
            tp, fp, fn, tn = (each[infinite][0] for each in _as_arguments(counts))
            raise ValueError(
                f"metric must be finite, but gives {values[infinite][0]} at tp={tp:g}, fp={fp:g}, "
                f"fn={fn:g}, tn={tn:g}"
            )
        return np.where(np.isnan(values), self.empty, values)

    def upper_bound(self, corner: Confusion) -> Floats:
        return np.full(corner.tp.shape, np.inf)

    def is_undefined(self, counts: Confusion) -> Bools:
        return np.isnan(self._evaluate(counts))

    def _evaluate(self, counts: Confusion) -> Floats:
        arguments = _as_arguments(counts)
        with np.errstate(divide="ignore", invalid="ignore"):
            values = np.asarray(self.function(*arguments), np.float64)
        if values.shape != arguments[0].shape:
            raise ValueError(
                f"metric must give a score for each entry of its arrays, the shape "
                f"{arguments[0].shape}, but gives {values.shape}; use NumPy's elementwise functions"
            )
        return values


def _as_arguments(counts: Confusion) -> list[Floats]:
    """Broadcast the four counts, into copies that the user's function is free to change."""
    arrays = np.broadcast_arrays(counts.tp, counts.fp, np.maximum(counts.fn, 0), counts.tn)
    return [np.array(each, np.float64) for each in arrays]


@dataclass(frozen=True, kw_only=True)
class Costs(Objective):
    """The total cost of the errors, negated. Unlike a `Custom` measure, it can be narrowed."""

    false_positive: float
    false_negative: float

    metric = "custom"
    limits = (-np.inf, 0.0)
    name = "negative cost"

    def __call__(self, counts: Confusion) -> Floats:
        return np.asarray(0.0 - self.false_positive * counts.fp - self.false_negative * counts.fn)
