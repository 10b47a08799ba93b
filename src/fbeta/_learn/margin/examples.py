"""The training examples of the linear learners: single rows, or bags of instances."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from fbeta._core.jit import kernel
from fbeta._core.types import Bools, Data, Floats, Ints
from fbeta._learn.feature_matrix import linear_scores, row_products, weighted_sum
from fbeta._learn.margin.dual import halves

# Shorter planes stay in the cache as they are.
_FEWEST_WEIGHTS = 50_000
# A combination takes two numbers for each instance.
_FEATURES_PER_INSTANCE = 3


@dataclass(frozen=True)
class Examples:
    """Examples that have one instance each, which is a row of the matrix."""

    instances: Data

    def __len__(self) -> int:
        return int(self.instances.shape[0])

    def take(self, positions: Ints) -> Self:
        """Return the examples at the ascending `positions`."""
        return type(self)(self.instances[positions])

    def instance_weights(self, weights: Floats) -> Floats:
        """Divide each example's weight among its instances."""
        return weights

    def means(self) -> Data:
        """Return the mean instance of each example."""
        return self.instances

    def scores(self, w: Floats) -> Floats:
        """Return the (examples, labels) table of scores."""
        return linear_scores(self.instances, w)


@dataclass(frozen=True)
class Bags(Examples):
    """Bag i is rows ``starts[i]:starts[i + 1]`` of `instances`, and is never empty.

    This is a `LatentModel` whose examples are the (bag, label) pairs, bag by bag. The latent choice
    is the witness: the instance that explains the label. Under label 1 a pair's features are those
    of its witness, in that label's weights. Under label 0 they are zero.
    """

    starts: Ints

    def __len__(self) -> int:
        return len(self.starts) - 1

    def take(self, positions: Ints) -> Self:
        sizes = np.diff(self.starts)
        is_taken = np.isin(np.arange(len(self)), positions)
        rows = np.flatnonzero(np.repeat(is_taken, sizes))
        return type(self)(self.instances[rows], np.r_[0, np.cumsum(sizes[positions])])

    def instance_weights(self, weights: Floats) -> Floats:
        sizes = np.diff(self.starts)
        return np.repeat(weights / sizes, sizes)

    def means(self) -> Data:
        shares = self.instance_weights(np.ones(len(self)))
        averaging = sparse.csr_array((shares, np.arange(len(shares)), self.starts))
        return averaging @ self.instances

    def scores(self, w: Floats) -> Floats:
        highest, _ = self.best(w, 1)
        return highest.reshape(len(self), -1)

    def best(self, w: Floats, label: int) -> tuple[Floats, Ints]:
        """Return each pair's highest score, and the row of the first instance that has it."""
        scores = self._instance_scores(w)
        rows = _highest_rows(scores, self.starts)
        return label * np.take_along_axis(scores, rows, axis=0).ravel(), rows.ravel()

    def best_unless_fixed(self, w: Floats, latent: Ints, fixed: Bools) -> tuple[Floats, Ints]:
        """Do as `best` does under label 1, but keep the `latent` rows of the `fixed` pairs."""
        scores = self._instance_scores(w)
        rows = np.where(fixed, latent, _highest_rows(scores, self.starts).ravel())
        return np.take_along_axis(scores, rows.reshape(len(self), -1), axis=0).ravel(), rows

    def features(self, latent: Ints, label: int, weights: Floats) -> Floats:
        """Sum the chosen instances under `weights`, label by label."""
        rows = latent.reshape(len(self), -1)
        spread = np.zeros((self.instances.shape[0], rows.shape[1]))
        np.put_along_axis(spread, rows, label * weights.reshape(rows.shape), axis=0)
        return self._instance_sum(spread)

    def _instance_scores(self, w: Floats) -> Floats:
        return linear_scores(self.instances, w)

    def _instance_sum(self, weights: Floats) -> Floats:
        return weighted_sum(self.instances, weights)


@kernel
def _highest_rows(scores: Floats, starts: Ints) -> Ints:
    rows = np.empty((len(starts) - 1, scores.shape[1]), np.int64)
    for bag in range(len(rows)):
        for label in range(scores.shape[1]):
            highest = starts[bag]
            for row in range(starts[bag] + 1, starts[bag + 1]):
                if scores[row, label] > scores[highest, label]:
                    highest = row
            rows[bag, label] = highest
    return rows


@dataclass(frozen=True)
class WideBags(Bags):
    """Bags whose weight vectors are stored as combinations of rows, as in the dual solver.

    The rows are the instances and, last, each label's first weights, which the instances may not
    span. More of these shorter planes fit in memory, so the answer can differ within `tol`.
    """

    w0: Floats  # The first weights, as a (features + 1, labels) table.
    w0_scores: Floats

    @staticmethod
    def suit(bags: Bags, w: Floats) -> bool:
        """Tell whether weights like `w` are better stored as a combination of the instances."""
        count, width = bags.instances.shape
        return bool(len(w) >= _FEWEST_WEIGHTS and width >= _FEATURES_PER_INSTANCE * count)

    @classmethod
    def of(cls, bags: Bags, w: Floats) -> Self:
        """Prepare the bags for a descent that starts at `w`."""
        scores = linear_scores(bags.instances, w)
        return cls(bags.instances, bags.starts, w.reshape(-1, scores.shape[1]), scores)

    def start(self) -> Floats:
        """Return the first weights as a combination."""
        squared_norms = (self.w0**2).sum(axis=0)
        coefficients = np.zeros_like(self.w0_scores), np.ones_like(squared_norms)
        return np.vstack([*coefficients, self.w0_scores, squared_norms]).ravel()

    def weights(self, vector: Floats) -> Floats:
        """Turn a combination back into weights on the features."""
        coefficients, _ = halves(vector)
        table = coefficients.reshape(-1, self.w0.shape[1])
        from_w0: Floats = table[-1] * self.w0
        return weighted_sum(self.instances, table[:-1]) + from_w0.ravel()

    def _instance_scores(self, w: Floats) -> Floats:
        _, scores = halves(w)
        return scores.reshape(-1, self.w0.shape[1])[:-1]

    def _instance_sum(self, weights: Floats) -> Floats:
        scores = row_products(self.instances, weights)
        with_w0 = (weights * self.w0_scores).sum(axis=0)
        return np.vstack([weights, np.zeros_like(with_w0), scores, with_w0]).ravel()
