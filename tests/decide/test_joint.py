import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fbeta
from tests.decide import twins


@given(
    seed=st.integers(0, 10**6), beta=st.sampled_from([0.001, 0.5, 1, 4]), empty=st.integers(0, 1)
)
def test_equals_enumeration(seed, beta, empty):
    rng = np.random.default_rng(seed)
    draws = rng.random((3, rng.integers(1, 7), 5)) < rng.random() ** 2
    weights = rng.random(draws.shape[:2])
    decision = fbeta.decide_joint(draws, weights=weights, beta=beta, zero_division=empty)
    for row, w, selected, expected in zip(
        draws, weights, decision.selected, decision.set_expected, strict=True
    ):
        every = np.vstack([selected, twins.all_vectors(5)])
        sizes = every.sum(axis=1)
        scores = twins.measure(every @ row.T, sizes[:, None], row.sum(1), beta, zero_division=empty)
        values = scores @ w / w.sum()
        assert [values[0], expected] == pytest.approx([values.max()] * 2, abs=1e-13)
        assert sizes[0] == sizes[values >= values.max() * (1 - 1e-13)].min()


def test_independent_labels_give_what_decide_gives(rng, monkeypatch):
    monkeypatch.setattr("fbeta._decide.joint._ENTRIES_AT_ONCE", 200)
    p, draws = rng.random(6), twins.all_vectors(6)
    joint = fbeta.decide_joint(draws, weights=np.where(draws, p, 1 - p).prod(axis=1))
    assert np.array_equal(joint.selected, fbeta.decide(p).selected)
    assert joint.expected == pytest.approx(fbeta.decide(p).expected, abs=1e-13)


def test_warns_when_most_draws_are_empty():
    with pytest.warns(UserWarning, match="zero_division=1"):
        assert fbeta.decide_joint([[0, 0], [0, 0], [0, 1]]).selected.tolist() == [False, True]


@pytest.mark.parametrize(
    ("samples", "weights", "message"),
    [
        ([0, 1], None, "needs the shape"),
        ([[0.5, 1]], None, r"samples\[0, 0\] is 0.5"),
        ([[0, 1]], [1, 1], "one a draw"),
        ([[0, 1]], [-1], r"weights\[0\] is -1"),
        ([[[0, 1]], [[1, 1]]], [[1], [0]], r"weights\[1\] are all zero"),
    ],
)
def test_refusals(samples, weights, message):
    with pytest.raises(ValueError, match=message):
        fbeta.decide_joint(samples, weights=weights)
