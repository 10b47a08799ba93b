"""Preparing the features of the linear learners: standardisation, and the RBF kernel's map.

A linear model is trained in `StandardUnits`, which are then folded into its weights. A kernel model
keeps its `FeatureMap`, and applies it to every new row.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.kernel_approximation import Nystroem
from sklearn.preprocessing import StandardScaler

from fbeta._core.arithmetic import ratio
from fbeta._core.types import Bools, Data, Floats
from fbeta._learn.feature_matrix import (
    are_constant,
    column_means,
    column_variances,
    densified,
    varying_columns,
    with_single_entries,
)
from fbeta._learn.margin.examples import Examples

# A feature that is nearly always zero would otherwise decide every distance in which it is not.
_MOST_DEVIATIONS = 5.0
# The reciprocal of a smaller variance could overflow.
_LEAST_VARIANCE = 1e-300

# Standardising features that are already alike gives the noisy ones more say, and so loses.
_MOST_RATIO = 10.0


def are_badly_scaled(X: Data, *, has_kernel: bool) -> bool:
    """Tell whether dense features differ greatly in size, lie far from zero, or are huge or tiny.

    The last does not matter to a kernel, whose width follows the features.
    """
    if sparse.issparse(X):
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
    are_unlike = max(spreads.max() / typical, typical / narrowest) > _MOST_RATIO
    are_offset = np.abs(column_means(X)).max() > _MOST_RATIO * typical
    are_huge = typical > _MOST_RATIO
    are_tiny = np.linalg.norm(spreads) < 1 / _MOST_RATIO
    return bool(are_unlike or are_offset or (not has_kernel and (are_huge or are_tiny)))


@dataclass(frozen=True)
class StandardUnits:
    """The shift and scale that give each feature a mean of 0 and a variance of 1."""

    origins: Floats
    factors: Floats  # Zero for a constant feature.

    @classmethod
    def of(cls, X: Data) -> Self:
        """Centring would fill a sparse matrix, so its features are measured from zero."""
        means = column_means(X)
        variances = column_variances(X)
        if sparse.issparse(X):
            return cls(np.zeros(len(means)), ratio(1, np.sqrt(variances + means**2)))
        return cls(means, ratio(varying_columns(X, variances), np.sqrt(variances)))

    def __call__(self, X: Data) -> Data:
        if not sparse.issparse(X):
            return (X - self.origins) * self.factors
        X = with_single_entries(X).copy()
        X.data *= self.factors[X.indices]
        return X

    def in_given_units(self, coef: Floats, intercept: Floats) -> tuple[Floats, Floats]:
        """Return the weights that give the user's own rows the same scores."""
        coef = coef * self.factors
        return coef, intercept - coef @ self.origins


class Rbf(NamedTuple):
    """The kernel exp(-gamma·|x - x'|²). A `gamma` of None is chosen from the data."""

    gamma: float | None
    n_components: int


@dataclass(frozen=True)
class FeatureMap:
    """Maps a user's features to those that the weights multiply. The default is the identity."""

    scaler: StandardScaler | None = None
    nystroem: Nystroem | None = None

    @classmethod
    def fit(
        cls,
        examples: Examples,
        truth: Bools,
        standardize: bool,
        kernel: Rbf,
        random: np.random.RandomState,
    ) -> Self:
        X = with_single_entries(examples.instances)
        scaler = _fit_scaler(X) if standardize else None
        chances = examples.instance_weights(_class_balanced_weights(truth))
        return cls(scaler, _fit_nystroem(cls(scaler)(X), chances, kernel, random))

    def __call__(self, X: Data) -> Data:
        if self.scaler is not None or self.nystroem is not None:
            X = with_single_entries(X)
        if self.scaler is not None:
            if self.scaler.with_mean:
                X = densified(X)
            X = self.scaler.transform(X)
            values = X.data if sparse.issparse(X) else X
            np.clip(values, -_MOST_DEVIATIONS, _MOST_DEVIATIONS, out=values)
        if self.nystroem is not None:
            X = self.nystroem.transform(X)
        return X


def _fit_scaler(X: Data) -> StandardScaler:
    """Centring would fill a sparse matrix, so its features are measured from zero."""
    scaler = StandardScaler(with_mean=not sparse.issparse(X)).set_output(transform="default").fit(X)
    if sparse.issparse(X):
        # In deviations from its mean, a feature that lies far from zero would all be clipped.
        root_mean_square = np.sqrt(scaler.var_ + scaler.mean_**2)
        scaler.scale_ = np.where(root_mean_square > 0, root_mean_square, 1.0)
    return scaler


def _class_balanced_weights(truth: Bools) -> Floats:
    """Weight the examples so that each label's positives count as much as its negatives."""
    positives = truth.sum(axis=0)
    class_sizes = np.where(truth, positives, len(truth) - positives)
    return np.asarray((1 / class_sizes).sum(axis=1))


def _fit_nystroem(X: Data, chances: Floats, kernel: Rbf, random: np.random.RandomState) -> Nystroem:
    """Draw landmarks with these `chances`. Nyström's own uniform draw would miss a rare class."""
    if are_constant(X):  # Any other kernel would take their rounding for a signal.
        return Nystroem(gamma=0.0, n_components=1).set_output(transform="default").fit(X[:1])
    count = min(kernel.n_components, X.shape[0])
    landmarks = random.choice(X.shape[0], count, replace=False, p=chances / chances.sum())
    gamma = kernel.gamma or _scale_gamma(X)
    nystroem = Nystroem(gamma=gamma, n_components=count, random_state=random)
    return nystroem.set_output(transform="default").fit(X[landmarks])


def _scale_gamma(X: Data) -> float:
    """Return what ``gamma="scale"`` means in scikit-learn's `SVC`."""
    variance = column_variances(X).mean() + column_means(X).var()
    if variance < _LEAST_VARIANCE:
        return 1.0
    return float(1 / (X.shape[1] * variance))
