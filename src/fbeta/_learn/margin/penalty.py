"""The constants of the training objective."""

from dataclasses import dataclass

import numpy as np

from fbeta._core.types import Bools, Floats
from fbeta._learn.margin.inference import loss_scale


@dataclass(frozen=True)
class Penalty:
    """How much the loss weighs, which F it is, and how much a positive's score counts."""

    C: float
    beta: float
    positive_weight: float = 1.0

    def signs(self, truth: Bools) -> Floats:
        """What flipping each item gains, for each unit of its score."""
        return np.where(truth, -self.positive_weight, 1.0)

    def at_zero(self, truth: Bools) -> float:
        """The objective of w = 0, under 1 - F."""
        return self.C * loss_scale(truth, self.beta)
