"""Operations on a matrix of features, which is either dense or CSR.

Weights are passed as one flat vector: a (features + 1, labels) table with the intercepts last.
"""

import numpy as np
from scipy import sparse

from fbeta._core.arithmetic import sums
from fbeta._core.jit import bare_kernel, read_only, subkernel, vector_kernel
from fbeta._core.types import Array, Bools, Data, Floats, Ints
from fbeta._data.checks import describe_first

# Dropping columns copies the indices, which pays only if it drops a good many.
_MOST_USED_SHARE = 0.75
# Coordinate ascent visits this many neighbouring rows together.
_RUN_LENGTH = 16
# After each pass over all the rows, it makes this many over those with a non-zero share.
_SHORT_PASSES = 2

# The solver squares sums of features, and then multiplies those squares.
_LARGEST_FEATURE = 1e50


def check_features(X: Data, name: str) -> None:
    """Refuse NaN, infinity and values so large that training would overflow."""
    values = stored_values(X)
    if values.size == 0 or max(float(values.max()), -float(values.min())) <= _LARGEST_FEATURE:
        return
    fault = describe_first(X, name, _is_out_of_range)
    raise ValueError(
        f"{name} must be finite (no NaN or inf) and within ±{_LARGEST_FEATURE:g}, but {fault}"
    )


def _is_out_of_range(values: Array) -> Bools:
    return ~(np.abs(values, dtype=float) <= _LARGEST_FEATURE)  # Negated, so that NaN fails too.


def stored_values(X: Data) -> Floats:
    """Return the stored entries as a flat array."""
    if sparse.issparse(X):
        return np.asarray(X.data)
    return np.asarray(X).ravel(order="K")


def densified(X: Data) -> Data:
    if sparse.issparse(X):
        return X.toarray()
    return X


def with_single_entries(X: Data) -> Data:
    """Return `X`, or a copy in which duplicate sparse entries are summed.

    Norms, variances and clipping all assume that a stored value is a whole entry.
    """
    if not sparse.issparse(X) or X.has_canonical_format:
        return X
    X = X.copy()
    X.sum_duplicates()
    return X


def stack_rows(blocks: list[Data]) -> Data:
    """Stack the rows of all blocks. The result is sparse if any block is."""
    if not any(map(sparse.issparse, blocks)):
        return np.ascontiguousarray(np.concatenate(blocks))
    blocks = [block if sparse.issparse(block) else sparse.csr_array(block) for block in blocks]
    return sparse.csr_array(sparse.vstack(blocks, format="csr"))


def without_empty_columns(X: Data) -> tuple[Data, Ints]:
    """Drop the unused columns that hashing leaves, and return the positions of the others too."""
    row_count, width = X.shape
    if not sparse.issparse(X):
        return X, np.arange(width)
    used = np.zeros(width, dtype=bool)
    _mark_used(_unsigned(X.indices), used)
    columns = np.flatnonzero(used)
    if not 0 < len(columns) < _MOST_USED_SHARE * width:
        return X, np.arange(width)
    new_numbers = (np.cumsum(used) - 1).astype(X.indices.dtype)
    entries = X.data, new_numbers[X.indices], X.indptr
    return sparse.csr_array(entries, shape=(row_count, len(columns))), columns


@vector_kernel
def _mark_used(indices: Ints, used: Bools) -> None:
    for index in indices:
        used[index] = True


def column_means(X: Data) -> Floats:
    return np.asarray(X.mean(axis=0)).ravel()


def column_variances(X: Data) -> Floats:
    if not sparse.issparse(X):
        return np.asarray(X.var(axis=0))
    # The mean square less the squared mean would leave a constant column its rounding error.
    X = with_single_entries(X)
    count, width = X.shape
    means = column_means(X)
    zeros = count - np.bincount(X.indices, minlength=width)
    of_stored = sums(X.indices, (X.data - means[X.indices]) ** 2, width)
    return np.asarray((of_stored + zeros * means**2) / count)


def varying_columns(X: Data, variances: Floats) -> Bools:
    """Mark the columns that vary by more than the rounding error of their means."""
    return np.asarray(variances > (1e-12 * column_means(X)) ** 2)


def are_constant(X: Data) -> bool:
    return not varying_columns(X, column_variances(X)).any()


def linear_scores(X: Data, w: Floats) -> Floats:
    """Return the (rows, labels) table of scores under the weights `w`."""
    table = w.reshape(X.shape[1] + 1, -1)
    scores: Floats = X @ table[:-1]
    scores += table[-1]
    return scores


def weighted_sum(X: Data, weights: Floats) -> Floats:
    """Sum the rows under each column of `weights`. This is the transpose of `linear_scores`.

    Rows of weight zero are skipped wherever that saves time.
    """
    total = np.zeros((X.shape[1] + 1, weights.shape[1]))
    if sparse.issparse(X):
        _add_sparse(*_csr_arrays(X), weights, total)
    elif np.count_nonzero(weights) < weights.size // 4:
        _add_dense(read_only(X), weights, total)
    else:
        total[:-1] = X.T @ weights
    total[-1] = weights.sum(axis=0)
    return total.ravel()


@vector_kernel
def _add_dense(X: Floats, weights: Floats, total: Floats) -> None:
    for row in range(weights.shape[0]):
        for label in range(weights.shape[1]):
            weight = weights[row, label]
            if weight != 0:
                for column in range(X.shape[1]):
                    total[column, label] += weight * X[row, column]


@vector_kernel
def _add_sparse(data: Floats, indices: Ints, indptr: Ints, weights: Floats, total: Floats) -> None:
    for row in range(weights.shape[0]):
        for label in range(weights.shape[1]):
            weight = weights[row, label]
            if weight != 0:
                for at in range(indptr[row], indptr[row + 1]):
                    total[indices[at], label] += weight * data[at]


def row_products(X: Data, weights: Floats) -> Floats:
    """Multiply `weights` by the Gram matrix of the rows, without forming that matrix."""
    # SciPy's product serves several labels in one pass, but is the slower for one.
    if sparse.issparse(X) and weights.shape[1] == 1:
        products = np.empty(len(weights))
        _multiply_by_gram(*_csr_arrays(X), weights.ravel(), np.zeros(X.shape[1]), products)
        return products[:, None]
    return linear_scores(X, weighted_sum(X, weights))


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


def hinge_shares(X: Data, signs: Floats, C: float, rounds: int) -> Floats:
    """Approximate the dual variables of an ordinary SVM for one label, by coordinate ascent.

    Row i has the loss ``max(0, 1 + signs[i] * score)``. Its share is its dual variable divided by
    C, and so lies in [0, 1].
    """
    signs = np.ascontiguousarray(signs)
    shares = np.zeros(len(signs))
    w = np.zeros(X.shape[1] + 1)

    def visit(rows: Ints) -> None:
        if sparse.issparse(X):
            _ascend_sparse(*_csr_arrays(X), signs, C, rows, shares, w)
        else:
            _ascend_dense(read_only(X), signs, C, rows, shares, w)

    # Rows that are sorted by class must be mixed, but neighbours are quicker to read.
    runs = np.random.default_rng(0).permutation(-(-len(signs) // _RUN_LENGTH))
    order = (runs[:, None] * _RUN_LENGTH + np.arange(_RUN_LENGTH)).ravel()
    order = order[order < len(signs)]
    for _ in range(rounds):
        visit(order)
        for _ in range(_SHORT_PASSES):
            visit(order[shares[order] > 0])
    return shares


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


@subkernel
def _move_share(
    shares: Floats, row: int, loss: float, sign: float, C: float, length: float
) -> float:
    """Optimise one row's share, and return the multiple of the row to add to the weights."""
    before = shares[row]
    shares[row] = min(max(before + loss / (C * np.square(sign) * length), 0.0), 1.0)
    return float(C * sign * (before - shares[row]))


@subkernel
def _dot(data: Floats, indices: Ints, w: Floats) -> float:
    """Multiply a sparse row by `w`. Four partial sums beat both one sum and vector gathers."""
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


def _csr_arrays(X: Data) -> tuple[Floats, Ints, Ints]:
    return read_only(X.data), _unsigned(X.indices), _unsigned(X.indptr)


def _unsigned(indices: Ints) -> Ints:
    """View the indices as unsigned, which spares the kernels a test for negative ones."""
    return read_only(indices.view(f"u{indices.itemsize}"))
