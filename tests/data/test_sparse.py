"""The sparse back end."""

import numpy as np
import pytest
from scipy import sparse

import fbeta


def test_held_out_predictions_go_back_to_their_rows(rng):
    scores = rng.uniform(0.01, 1, (60, 3))
    y = rng.random(scores.shape) < scores
    dense = fbeta.evaluate(y, scores, average="macro", cv=3)
    stored = fbeta.evaluate(y, sparse.csr_array(scores), average="macro", cv=3)
    assert stored.held_out["empirical"] == pytest.approx(dense.held_out["empirical"])


def test_a_dense_column_pairs_with_a_sparse_one():
    y, scores = np.array([[0], [1]]), np.array([[0.2], [0.9]])
    for pair in (y, sparse.csr_array(scores)), (sparse.csr_array(y), scores):
        assert fbeta.tune(*pair, average="micro").threshold == 0.6
