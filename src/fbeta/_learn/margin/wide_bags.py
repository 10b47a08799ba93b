"""Bags whose weights are `combinations`. See "Wide bags" in docs/math-training.md."""

from dataclasses import dataclass

import numpy as np

from fbeta._core.types import Floats
from fbeta._learn.margin.bags import Bags
from fbeta._learn.margin.combinations import halves
from fbeta._learn.margin.matrices import linear_scores, row_products, weighted_sum

# Shorter planes stay in the cache as they are.
_FEWEST_WEIGHTS = 50_000
# A combination takes two numbers for each instance.
_FEATURES_PER_INSTANCE = 3


def is_wide(bags: Bags, weights: int) -> bool:
    """Whether so many `weights` are better held as a combination of the instances."""
    count, width = bags.instances.shape
    return bool(weights >= _FEWEST_WEIGHTS and width >= _FEATURES_PER_INSTANCE * count)


@dataclass(frozen=True)
class WideBags(Bags):
    """A label's weights combine the instances and, as one last row, that label's first weights."""

    first: Floats  # The first weights, as a (features + 1, labels) table.
    first_scores: Floats

    @staticmethod
    def of(bags: Bags, w: Floats) -> "WideBags":
        """The same bags, for a descent that starts at `w`."""
        scores = linear_scores(bags.instances, w)
        return WideBags(bags.instances, bags.starts, w.reshape(-1, scores.shape[1]), scores)

    def first_point(self) -> Floats:
        """The first weights as a combination."""
        squared_norms = (self.first**2).sum(axis=0)
        coefficients = np.zeros_like(self.first_scores), np.ones_like(squared_norms)
        return np.vstack([*coefficients, self.first_scores, squared_norms]).ravel()

    def weights(self, vector: Floats) -> Floats:
        """The weights on the features that a combination stands for."""
        coefficients, _ = halves(vector)
        table = coefficients.reshape(-1, self.first.shape[1])
        from_first: Floats = table[-1] * self.first
        return weighted_sum(self.instances, table[:-1]) + from_first.ravel()

    def _instance_scores(self, w: Floats) -> Floats:
        _, scores = halves(w)
        return scores.reshape(-1, self.first.shape[1])[:-1]

    def _instance_sum(self, weights: Floats) -> Floats:
        scores = row_products(self.instances, weights)
        with_first = (weights * self.first_scores).sum(axis=0)
        return np.vstack([weights, np.zeros_like(with_first), scores, with_first]).ravel()
