"""Linear maps over a dense or CSR matrix of rows, with one weight vector for each label.

Weights travel as one flat vector: a (features + 1, labels) table with the intercepts last.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from fbeta._base.types import Bools, Data, Floats, Ints
from fbeta._engine.jit import vector_kernel
from fbeta._engine.memory import read_only


@dataclass(frozen=True)
class Rows:
    """Examples that are one row each."""

    instances: Data

    def __len__(self) -> int:
        return int(self.instances.shape[0])

    def __getitem__(self, chosen: Bools) -> Self:
        return type(self)(self.instances[np.flatnonzero(chosen)])

    def scores(self, w: Floats) -> Floats:
        """The score of each example for each label."""
        return linear_scores(self.instances, w)


def linear_scores(X: Data, w: Floats) -> Floats:
    """The score of each row for each label."""
    table = w.reshape(X.shape[1] + 1, -1)
    scores: Floats = X @ table[:-1]
    scores += table[-1]
    return scores


def weighted_sum(X: Data, weights: Floats) -> Floats:
    """The transpose of `linear_scores`: the rows summed under each column of weights.

    Rows of weight zero are mostly not read.
    """
    total = np.zeros((X.shape[1] + 1, weights.shape[1]))
    if sparse.issparse(X):
        _add_sparse(read_only(X.data), _unsigned(X.indices), _unsigned(X.indptr), weights, total)
    elif np.count_nonzero(weights) < weights.size // 4:
        _add_dense(read_only(X), weights, total)
    else:
        total[:-1] = X.T @ weights
    total[-1] = weights.sum(axis=0)
    return total.ravel()


def without_empty_columns(X: Data) -> tuple[Data, Ints]:
    """`X` less the columns that hashing left unused, and which columns remain."""
    if sparse.issparse(X):
        used = np.zeros(X.shape[1], dtype=bool)
        _mark(_unsigned(X.indices), used)
        columns = np.flatnonzero(used)
        if 0 < len(columns) < 0.75 * len(used):
            renumbered = (np.cumsum(used) - 1).astype(X.indices.dtype)[X.indices]
            shape = X.shape[0], len(columns)
            return sparse.csr_array((X.data, renumbered, X.indptr), shape=shape), columns
    return X, np.arange(X.shape[1])


def _unsigned(indices: Ints) -> Ints:
    """The same numbers in a type that spares the kernels a test for negative indices."""
    return read_only(indices.view(f"u{indices.itemsize}"))


@vector_kernel
def _mark(indices: Ints, used: Bools) -> None:
    for index in indices:
        used[index] = True


@vector_kernel
def _add_sparse(data: Floats, indices: Ints, indptr: Ints, weights: Floats, total: Floats) -> None:
    for row in range(weights.shape[0]):
        for label in range(weights.shape[1]):
            weight = weights[row, label]
            if weight != 0:
                for at in range(indptr[row], indptr[row + 1]):
                    total[indices[at], label] += weight * data[at]


@vector_kernel
def _add_dense(X: Floats, weights: Floats, total: Floats) -> None:
    for row in range(weights.shape[0]):
        for label in range(weights.shape[1]):
            weight = weights[row, label]
            if weight != 0:
                for column in range(X.shape[1]):
                    total[column, label] += weight * X[row, column]
