"""F-beta and Jaccard: the measures of overlap."""

from typing import ClassVar

from fbeta._core.arithmetic import ratio
from fbeta._core.objective import Confusion, Objective
from fbeta._core.proportion import Proportion
from fbeta._core.types import Floats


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
        """Beta squared."""
        return self.b

    def __call__(self, counts: Confusion) -> Floats:
        """The score of each set of counts."""
        return self.of_counts(counts.tp, counts.fp, counts.fn)

    def of_counts(self, tp: Floats | float, fp: Floats | float, fn: Floats | float) -> Floats:
        """The same, without the negatives."""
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
        """F1, F0.5 and so on."""
        return f"F{self.beta:g}"


class Jaccard(Overlap):
    """Intersection over union."""

    metric = "jaccard"
    over_union = True
    hit = 1.0

    @property
    def name(self) -> str:
        """Its author's."""
        return "Jaccard"


def require_overlap(objective: Objective, purpose: str) -> Overlap:
    """The objective, for a method that knows only these measures."""
    if not isinstance(objective, Overlap):
        raise ValueError(f"{purpose} takes F-beta or Jaccard, not {objective.name}")
    return objective
