"""The SVMs' kernel, as a map of the features, which it may standardise first."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from sklearn.kernel_approximation import Nystroem
from sklearn.preprocessing import StandardScaler

from fbeta._core.types import Bools, Data, Floats
from fbeta._learn.margin.matrices import (
    are_constant,
    clip_in_place,
    densified,
    is_sparse,
    overall_variance,
    with_single_entries,
)
from fbeta._learn.margin.rows import Rows

# A feature that is nearly always zero would otherwise decide every distance in which it is not.
_MOST_DEVIATIONS = 5.0
# The reciprocal of a smaller variance could overflow.
_LEAST_VARIANCE = 1e-300


class Rbf(NamedTuple):
    """The kernel exp(-gamma·|x - x'|²). A `gamma` of None is to suit the data."""

    gamma: float | None
    n_components: int


@dataclass(frozen=True)
class FeatureMap:
    """From a user's features to those that the weights multiply. By default they are the same."""

    scaler: StandardScaler | None = None
    nystroem: Nystroem | None = None

    @classmethod
    def fit(
        cls,
        examples: Rows,
        truth: Bools,
        standardize: bool,
        kernel: Rbf,
        random: np.random.RandomState,
    ) -> Self:
        """The map for these training examples."""
        X = with_single_entries(examples.instances)
        scaler = _fit_scaler(X) if standardize else None
        chances = examples.shared_out(_equal_for_each_class(truth))
        return cls(scaler, _fit_nystroem(cls(scaler)(X), chances, kernel, random))

    def __call__(self, X: Data) -> Data:
        """The mapped rows."""
        if self.scaler is not None or self.nystroem is not None:
            X = with_single_entries(X)
        if self.scaler is not None:
            if self.scaler.with_mean:
                X = densified(X)
            X = self.scaler.transform(X)
            clip_in_place(X, _MOST_DEVIATIONS)
        if self.nystroem is not None:
            X = self.nystroem.transform(X)
        return X


def _fit_scaler(X: Data) -> StandardScaler:
    """Centring would fill a sparse matrix, so its features are measured from zero."""
    scaler = StandardScaler(with_mean=not is_sparse(X)).set_output(transform="default").fit(X)
    if is_sparse(X):
        # In deviations from its mean, a feature that lies far from zero would all be clipped.
        root_mean_square = np.sqrt(scaler.var_ + scaler.mean_**2)
        scaler.scale_ = np.where(root_mean_square > 0, root_mean_square, 1.0)
    return scaler


def _equal_for_each_class(truth: Bools) -> Floats:
    """Weights on the examples, under which a label's positives count as much as its negatives."""
    positives = truth.sum(axis=0)
    class_sizes = np.where(truth, positives, len(truth) - positives)
    return np.asarray((1 / class_sizes).sum(axis=1))


def _fit_nystroem(X: Data, chances: Floats, kernel: Rbf, random: np.random.RandomState) -> Nystroem:
    """Nyström features. Its own even draw of landmarks would miss a rare class."""
    if are_constant(X):  # Any other kernel would take their rounding for a signal.
        return Nystroem(gamma=0.0, n_components=1).set_output(transform="default").fit(X[:1])
    count = min(kernel.n_components, X.shape[0])
    landmarks = random.choice(X.shape[0], count, replace=False, p=chances / chances.sum())
    gamma = kernel.gamma or _suitable_gamma(X)
    nystroem = Nystroem(gamma=gamma, n_components=count, random_state=random)
    return nystroem.set_output(transform="default").fit(X[landmarks])


def _suitable_gamma(X: Data) -> float:
    """What ``gamma="scale"`` means in scikit-learn's `SVC`."""
    variance = overall_variance(X)
    if variance < _LEAST_VARIANCE:
        return 1.0
    return float(1 / (X.shape[1] * variance))
