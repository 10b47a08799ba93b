"""The choice among exclusive classes, each of which has a model of its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import softmax

from fbeta._core.messages import quietly
from fbeta._core.types import Bools, Floats
from fbeta._rule.rule import Rule
from fbeta._tune.tune import tune


@dataclass(frozen=True)
class OneVsRestRule:
    """Makes one-against-rest margins comparable: each class's model has a scale of its own."""

    spreads: Floats
    rule: Rule

    @classmethod
    def tune(cls, truth: Bools, columns: Sequence[Floats], beta: float) -> Self:
        """Tune for macro-F on each class's held-out margins."""
        margins = np.hstack(columns)
        spreads = np.where(np.ptp(margins, axis=0) > 0, margins.std(axis=0), 1.0)
        labels = truth.argmax(axis=1)
        with quietly():  # Its warnings are about scores that the user never handles.
            rule = tune(
                labels,
                margins / spreads,
                beta=beta,
                average="macro",
                logits=True,
                lower_is_positive=False,
            )
        return cls(spreads, rule)

    def class_scores(self, margins: Floats) -> Floats:
        """What the rule takes the highest of."""
        proba = softmax(margins / self.spreads, axis=1)
        return np.asarray(self.rule.scale * proba - self.rule.offset)
