"""The sparse back end."""

import numpy as np
from scipy import sparse

import fbeta
from fbeta._data.backends import open_array


def test_folds_go_back_to_their_rows():
    matrix = sparse.csr_array(np.arange(1.0, 11).reshape(5, 2))
    folds = np.array([2, 0, 1, 0, 2])
    values = open_array(matrix, "scores")
    parts = [values.take(folds == fold).array for fold in range(3)]
    assert values.interleave(parts, folds).toarray().tolist() == matrix.toarray().tolist()


def test_a_dense_column_pairs_with_a_sparse_one():
    y, scores = np.array([[0], [1]]), np.array([[0.2], [0.9]])
    for pair in (y, sparse.csr_array(scores)), (sparse.csr_array(y), scores):
        assert fbeta.tune(*pair, average="micro").threshold == 0.6
