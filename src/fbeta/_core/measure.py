"""F-beta and Jaccard, as functions of confusion counts."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from fbeta._core.messages import argument
from fbeta._core.scalars import check_choice, check_number
from fbeta._core.types import Floats

# Answers this close to the best, relatively, are ties, and the smallest set wins.
TIE = 1e-13


@dataclass(frozen=True)
class Measure:
    """The checked ``beta``, ``metric`` and ``zero_division`` of a call."""

    beta: float = 1.0
    metric: str = "fbeta"
    zero_division: float | str = "warn"

    @classmethod
    def parse(
        cls, beta: object = 1.0, metric: object = "fbeta", zero_division: object = "warn"
    ) -> Self:
        """Check a user's arguments."""
        beta = check_number(beta, "beta", 0.001, 1000)
        metric = check_choice(metric, "metric", ("fbeta", "jaccard"))
        if metric == "jaccard" and beta != 1:
            raise ValueError(
                f"{argument('metric', metric)} takes no {argument('beta')}, which is {beta:g}"
            )
        if not isinstance(zero_division, str):
            return cls(beta, metric, check_number(zero_division, "zero_division", 0, 1))
        if zero_division != "warn":
            raise ValueError(
                f"{argument('zero_division')} must be 'warn' or in [0, 1], not {zero_division!r}"
            )
        return cls(beta, metric)

    @property
    def b(self) -> float:
        """Beta squared: what a false negative costs, in false positives."""
        return self.beta**2

    @property
    def jaccard(self) -> bool:
        """Whether this is the Jaccard index."""
        return self.metric == "jaccard"

    @property
    def warns(self) -> bool:
        """Whether the user left the score of an empty set open, and wants to hear of it."""
        return isinstance(self.zero_division, str)

    @property
    def empty(self) -> float:
        """The score of an empty prediction on an empty truth."""
        return 0.0 if isinstance(self.zero_division, str) else self.zero_division

    @property
    def name(self) -> str:
        """What people call it: F1, F0.5, Jaccard."""
        return "Jaccard" if self.jaccard else f"F{self.beta:g}"

    def of_counts(self, tp: ArrayLike, fp: ArrayLike, fn: ArrayLike) -> Floats:
        """The score of each triple of counts."""
        hits = np.multiply(tp, 1.0 if self.jaccard else 1 + self.b)
        return ratio(hits, hits + np.multiply(fn, self.b) + np.asarray(fp), self.empty)

    def mean(self, scores: Floats, weights: Floats | None = None) -> float:
        """The mean over sets. Having no sets counts as one empty set."""
        total = len(scores) if weights is None else weights.sum()
        if total == 0:
            return self.empty
        return float(np.add.reduce(scores if weights is None else scores * weights)) / float(total)


def ratio(part: ArrayLike, whole: ArrayLike, otherwise: float = 0.0) -> Floats:
    """`part` over `whole`, and `otherwise` where `whole` is zero."""
    result = np.full(np.broadcast(part, whole).shape, otherwise)
    np.divide(part, whole, out=result, where=np.not_equal(whole, 0))
    return result
