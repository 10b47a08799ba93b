"""The units of the features: whether they would spoil training, and how to train without them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fbeta._core.arithmetic import ratio
from fbeta._core.types import Data, Floats
from fbeta._learn.margin.matrices import (
    column_means,
    column_variances,
    is_sparse,
    varying_columns,
    with_single_entries,
)

# Standardising features that are already alike gives the noisy ones more say, and so loses.
_MOST_FACTOR = 10.0


def are_badly_scaled(X: Data, *, has_kernel: bool) -> bool:
    """Whether dense features differ greatly in size, lie far from zero, or are all huge or tiny.

    The last does not matter to a kernel, whose width follows the features.
    """
    if is_sparse(X):
        return False
    variances = column_variances(X)
    varies = varying_columns(X, variances)
    if not varies.any():
        return False
    # A feature that is mostly zero, such as a rare word's, varies little whatever its units.
    filled = np.count_nonzero(X, axis=0)[varies] / len(X)
    spreads = np.sqrt(variances[varies] / filled)
    typical = np.quantile(spreads, 0.5, method="lower")
    narrowest = spreads.min(where=filled > 0.5, initial=typical)
    are_unlike = max(spreads.max() / typical, typical / narrowest) > _MOST_FACTOR
    are_offset = np.abs(column_means(X)).max() > _MOST_FACTOR * typical
    are_huge = typical > _MOST_FACTOR
    are_tiny = np.linalg.norm(spreads) < 1 / _MOST_FACTOR
    return bool(are_unlike or are_offset or (not has_kernel and (are_huge or are_tiny)))


@dataclass(frozen=True)
class StandardUnits:
    """The change of units in which a linear model is trained. Its weights are then changed back."""

    origins: Floats
    factors: Floats  # Zero for a feature that has nothing to say.

    @classmethod
    def of(cls, X: Data) -> Self:
        """Centring would fill a sparse matrix, so its features are measured from zero."""
        means = column_means(X)
        variances = column_variances(X)
        if is_sparse(X):
            return cls(np.zeros(len(means)), ratio(1, np.sqrt(variances + means**2)))
        return cls(means, ratio(varying_columns(X, variances), np.sqrt(variances)))

    def __call__(self, X: Data) -> Data:
        """The rows in these units."""
        if not is_sparse(X):
            return (X - self.origins) * self.factors
        X = with_single_entries(X).copy()
        X.data *= self.factors[X.indices]
        return X

    def in_given_units(self, coef: Floats, intercept: Floats) -> tuple[Floats, Floats]:
        """The weights that give the user's own rows the same scores."""
        coef = coef * self.factors
        return coef, intercept - coef @ self.origins
