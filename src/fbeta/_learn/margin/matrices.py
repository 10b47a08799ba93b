"""Operations on a matrix of features, dense or CSR. Training asks nowhere else which it has.

Weights travel as one flat vector: a (features + 1, labels) table with the intercepts last.
"""

import numpy as np
from scipy import sparse

from fbeta._core.arithmetic import sums
from fbeta._core.jit import bare_kernel, subkernel, vector_kernel
from fbeta._core.memory import read_only
from fbeta._core.types import Bools, Data, Floats, Ints

# Dropping columns copies the indices, which pays only if it drops a good many.
_MOST_USED_SHARE = 0.75
# How many neighbouring rows coordinate ascent visits together.
_RUN = 16
# After each pass over all the rows, it makes this many over those that have a share.
_SHORT_PASSES = 2


def is_sparse(X: Data) -> bool:
    """Whether `X` leaves its zeros out."""
    return bool(sparse.issparse(X))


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


def with_single_entries(X: Data) -> Data:
    """`X`, or a copy in which entries at the same place are summed.

    Lengths, variances and clipping all take a stored value for a whole entry.
    """
    if not sparse.issparse(X) or X.has_canonical_format:
        return X
    X = X.copy()
    X.sum_duplicates()
    return X


def clip_in_place(X: Data, limit: float) -> None:
    """Bring the entries of `X` within ±`limit`."""
    values = X.data if sparse.issparse(X) else X
    np.clip(values, -limit, limit, out=values)


def column_means(X: Data) -> Floats:
    """The mean of each column."""
    return np.asarray(X.mean(axis=0)).ravel()


def column_variances(X: Data) -> Floats:
    """The variance of each column."""
    if not sparse.issparse(X):
        return np.asarray(X.var(axis=0))
    # The mean square less the squared mean would leave a constant column its rounding error.
    X = with_single_entries(X)
    count, width = X.shape
    means = column_means(X)
    zeros = count - np.bincount(X.indices, minlength=width)
    of_stored = sums(X.indices, (X.data - means[X.indices]) ** 2, width)
    return np.asarray((of_stored + zeros * means**2) / count)


def are_constant(X: Data) -> bool:
    """Whether no column varies."""
    return not varying_columns(X, column_variances(X)).any()


def varying_columns(X: Data, variances: Floats) -> Bools:
    """Which columns vary by more than the rounding of their own means."""
    return np.asarray(variances > (1e-12 * column_means(X)) ** 2)


def overall_variance(X: Data) -> float:
    """The variance of all the entries together."""
    return float(column_variances(X).mean() + column_means(X).var())


def run_means(X: Data, starts: Ints) -> Data:
    """The mean of each run of rows ``starts[i]:starts[i + 1]``, stored as `X` is."""
    sizes = np.diff(starts)
    rows = np.arange(starts[-1])
    return sparse.csr_array((np.repeat(1 / sizes, sizes), rows, starts)) @ X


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
        _add_sparse(*_parts(X), weights, total)
    elif np.count_nonzero(weights) < weights.size // 4:
        _add_dense(read_only(X), weights, total)
    else:
        total[:-1] = X.T @ weights
    total[-1] = weights.sum(axis=0)
    return total.ravel()


def row_products(X: Data, weights: Floats) -> Floats:
    """The scores of the weighted sum of the rows: the Gram matrix times `weights`."""
    # SciPy's product serves several labels in one pass, but is the slower for one.
    if sparse.issparse(X) and weights.shape[1] == 1:
        products = np.empty(len(weights))
        _multiply_by_gram(*_parts(X), weights.ravel(), np.zeros(X.shape[1]), products)
        return products[:, None]
    return linear_scores(X, weighted_sum(X, weights))


def hinge_shares(X: Data, signs: Floats, C: float, rounds: int) -> Floats:
    """Rough dual shares, in [0, 1], of an ordinary SVM for one label.

    Row i loses ``max(0, 1 + signs[i] * score)``. The method is coordinate ascent.
    """
    signs = np.ascontiguousarray(signs)
    shares = np.zeros(len(signs))
    w = np.zeros(X.shape[1] + 1)

    def visit(rows: Ints) -> None:
        if sparse.issparse(X):
            _ascend_sparse(*_parts(X), signs, C, rows, shares, w)
        else:
            _ascend_dense(read_only(X), signs, C, rows, shares, w)

    # Rows that are sorted by class must be mixed, but neighbours are quicker to read.
    runs = np.random.default_rng(0).permutation(-(-len(signs) // _RUN))
    order = (runs[:, None] * _RUN + np.arange(_RUN)).ravel()
    order = order[order < len(signs)]
    for _ in range(rounds):
        visit(order)
        for _ in range(_SHORT_PASSES):
            visit(order[shares[order] > 0])
    return shares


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


def _parts(X: Data) -> tuple[Floats, Ints, Ints]:
    """A CSR matrix as the kernels take it."""
    return read_only(X.data), _unsigned(X.indices), _unsigned(X.indptr)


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


@subkernel
def _dot(data: Floats, indices: Ints, w: Floats) -> float:
    """One sparse row times `w`. Four sums beat both a single one and the vector gathers."""
    first = second = third = fourth = 0.0
    whole = len(data) - len(data) % 4
    for at in range(0, whole, 4):
        first += data[at] * w[indices[at]]
        second += data[at + 1] * w[indices[at + 1]]
        third += data[at + 2] * w[indices[at + 2]]
        fourth += data[at + 3] * w[indices[at + 3]]
    for at in range(whole, len(data)):
        first += data[at] * w[indices[at]]
    return first + second + third + fourth


@bare_kernel
def _multiply_by_gram(
    data: Floats, indices: Ints, indptr: Ints, weights: Floats, w: Floats, products: Floats
) -> None:
    """Sum the rows into `w`, which starts at zero, and score them under it."""
    intercept = 0.0
    for row in range(len(weights)):
        weight = weights[row]
        if weight != 0:
            intercept += weight
            for at in range(indptr[row], indptr[row + 1]):
                w[indices[at]] += weight * data[at]
    for row in range(len(weights)):
        start, stop = indptr[row], indptr[row + 1]
        products[row] = intercept + _dot(data[start:stop], indices[start:stop], w)


@bare_kernel
def _ascend_sparse(
    data: Floats,
    indices: Ints,
    indptr: Ints,
    signs: Floats,
    C: float,
    rows: Ints,
    shares: Floats,
    w: Floats,
) -> None:
    for row in rows:
        start, stop = indptr[row], indptr[row + 1]
        score = w[-1] + _dot(data[start:stop], indices[start:stop], w)
        loss = 1 + signs[row] * score
        if loss <= 0 and shares[row] == 0:
            continue
        length = 1.0  # The row's squared length, with the intercept's constant.
        for at in range(start, stop):
            length += data[at] * data[at]
        weight = _move_share(shares, row, loss, signs[row], C, length)
        w[-1] += weight
        for at in range(start, stop):
            w[indices[at]] += weight * data[at]


@vector_kernel
def _ascend_dense(
    X: Floats, signs: Floats, C: float, rows: Ints, shares: Floats, w: Floats
) -> None:
    for row in rows:
        score = w[-1]
        length = 1.0
        for column in range(X.shape[1]):
            score += X[row, column] * w[column]
            length += X[row, column] ** 2
        weight = _move_share(shares, row, 1 + signs[row] * score, signs[row], C, length)
        if weight != 0:
            w[-1] += weight
            for column in range(X.shape[1]):
                w[column] += weight * X[row, column]


@subkernel
def _move_share(
    shares: Floats, row: int, loss: float, sign: float, C: float, length: float
) -> float:
    """Give a row its best share, and return the multiple of the row that the weights gain."""
    before = shares[row]
    shares[row] = min(max(before + loss / (C * sign**2 * length), 0.0), 1.0)
    return float(C * sign * (before - shares[row]))


@vector_kernel
def _add_dense(X: Floats, weights: Floats, total: Floats) -> None:
    for row in range(weights.shape[0]):
        for label in range(weights.shape[1]):
            weight = weights[row, label]
            if weight != 0:
                for column in range(X.shape[1]):
                    total[column, label] += weight * X[row, column]
