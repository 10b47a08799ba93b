"""Operations on a matrix of features, dense or CSR. Training asks nowhere else which it has.

Weights travel as one flat vector: a (features + 1, labels) table with the intercepts last.
"""

import numpy as np
from scipy import sparse

from fbeta._base.types import Bools, Data, Floats, Ints
from fbeta._engine.jit import vector_kernel
from fbeta._engine.memory import read_only

# Dropping columns copies the indices, which pays only if it drops a good many.
_MOST_USED_SHARE = 0.75


def stored_values(X: Data) -> Floats:
    """The entries that `X` stores, flat. Any others are zero."""
    if sparse.issparse(X):
        return np.asarray(X.data)
    return np.asarray(X).ravel(order="K")


def densified(X: Data) -> Data:
    """A sparse matrix as an array, and anything else as it is."""
    if sparse.issparse(X):
        return X.toarray()
    return X


def stack(blocks: list[Data]) -> Data:
    """The rows of all blocks in one matrix, which is sparse if any block is."""
    if not any(map(sparse.issparse, blocks)):
        return np.ascontiguousarray(np.concatenate(blocks))
    blocks = [block if sparse.issparse(block) else sparse.csr_array(block) for block in blocks]
    return sparse.csr_array(sparse.vstack(blocks, format="csr"))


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
    row_count, width = X.shape
    if not sparse.issparse(X):
        return X, np.arange(width)
    used = np.zeros(width, dtype=bool)
    _mark(_unsigned(X.indices), used)
    columns = np.flatnonzero(used)
    if not 0 < len(columns) < _MOST_USED_SHARE * width:
        return X, np.arange(width)
    new_numbers = (np.cumsum(used) - 1).astype(X.indices.dtype)
    entries = X.data, new_numbers[X.indices], X.indptr
    return sparse.csr_array(entries, shape=(row_count, len(columns))), columns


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
