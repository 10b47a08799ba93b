"""What `decide` does with each kind of input."""

import dataclasses
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit

import fbeta


@pytest.mark.parametrize(
    ("p", "options", "selected", "expected"),
    [
        ([1.00001, 0.2], {}, [1, 0], 14 / 15),
        ([0.4, -0.00001, 0.4], {}, [1, 0, 1], 12 / 25),
        ([0.2, 0.1], {"zero_division": 1}, [0, 0], 18 / 25),
        ([0.9, 0.9, 0.9], {}, [1, 1, 1], 0.9369),
        ([0.5, 1], {}, [0, 1], 5 / 6),
        ([0.96] + [0.31] * 7, {}, [1] * 8, 0.54458),
        ([0, 0], {"zero_division": 0}, [0, 0], 0),
        ([], {"zero_division": 1}, [], 1),
        ([0.5, 0.5, 0.5], {"max_items": 2}, [1, 1, 0], 31 / 60),
        ([40, 50, 45], {"max_items": 1, "logits": True}, [0, 1, 0], 0.5),
    ],
)
def test_small_cases(path, p, options, selected, expected):
    decision = fbeta.decide(p, **options)
    assert decision.selected.tolist() == selected
    assert decision.expected == pytest.approx(expected, abs=1e-4)
    assert (decision.exact, decision.labels) == (True, None)


def test_warns_once_when_nothing_is_likely(path):
    with pytest.warns(UserWarning, match="2 of 2 sets.*zero_division=1") as caught:
        decision = fbeta.decide(np.full((2, 50), 1e-4), average="samples")
    assert len(caught) == 1
    assert decision.selected.all()


@pytest.mark.parametrize("options", [{}, {"min_items": 2, "max_items": 3}, {"metric": "jaccard"}])
def test_all_layouts_agree(path, rng, options):
    p = rng.beta(0.5, 2, (6, 12)).round(1) + 0.01
    options = {"zero_division": 1, **options}
    rows = [fbeta.decide(row, **options) for row in p]
    selected, expected = np.array([row.selected for row in rows]), [row.expected for row in rows]
    # Sets are interleaved, but each keeps its order: a limit gives ties to the earlier item.
    keys = rng.permutation(np.repeat(np.arange(6), 12))
    order = keys.argsort(kind="stable").argsort()
    forms = [
        (p, selected, {"average": "samples"}),
        (p.T, selected.T, {"average": "macro"}),
        (p.reshape(2, 3, 3, 4), selected.reshape(2, 3, 3, 4), {"axis": (-2, -1)}),
        (
            p.reshape(6, 3, 4).swapaxes(0, 1),
            selected.reshape(6, 3, 4).swapaxes(0, 1),
            {"axis": (0, 2)},
        ),
        (p.ravel()[order], selected.ravel()[order], {"by": keys}),
        (sparse.csc_matrix(p), selected, {"average": "samples"}),
        (sparse.csr_array(p.T), selected.T, {"average": "macro"}),
    ]
    measure = {name: value for name, value in options.items() if "items" not in name}
    for given, marks, sets in forms:
        decision = fbeta.decide(given, **sets, **options)
        found = decision.selected.toarray() if sparse.issparse(given) else decision.selected
        assert np.array_equal(found, marks)
        np.testing.assert_allclose(decision.set_expected, np.take(expected, decision.set_keys))
        assert np.array_equal(decision.set_counts, selected.sum(axis=1)[decision.set_keys])
        again = fbeta.expected_score(given, decision.selected, **sets, **measure)
        assert again == pytest.approx(np.mean(expected), abs=1e-12)


@pytest.mark.parametrize("average", ["samples", "macro", "micro"])
def test_absent_entries_are_never_selected(rng, average):
    p = rng.random((8, 6)) * (rng.random((8, 6)) < 0.4)
    p[0] = 0
    dense, thin = (
        fbeta.decide(x, average=average, zero_division=1) for x in (p, sparse.csr_array(p))
    )
    assert np.array_equal(thin.selected.toarray(), dense.selected)
    assert thin.selected.nnz == dense.selected.sum()
    np.testing.assert_allclose(thin.set_expected, dense.set_expected, atol=1e-14)
    forced = fbeta.decide(sparse.csr_array(p), average=average, min_items=99, zero_division=1)
    assert np.array_equal(forced.selected.toarray(), p > 0)


def test_keys_of_any_size_in_order_of_appearance():
    decision = fbeta.decide([0.9, 0.6, 0.05, 0.7], by=["z", "a", "z", "z"])
    assert decision.set_keys.tolist() == ["z", "a"]
    assert decision.set_counts.tolist() == [2, 1]
    frame = pd.DataFrame({"cat": [0.9, 0.1], "dog": [0.6, 0.7]})
    assert fbeta.decide(frame, average="macro").set_keys.tolist() == ["cat", "dog"]


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_logits_and_dtypes(path, rng, dtype):
    logits = np.append(rng.normal(-2, 3, 300), [-900, 900]).astype(dtype)
    p = expit(logits.astype(float))
    for given, same, options in (
        (logits, p, {"logits": True}),
        (p.astype(dtype), p.astype(dtype).astype(float), {}),
    ):
        decision, plain = fbeta.decide(given, **options), fbeta.decide(same)
        assert np.array_equal(decision.selected, plain.selected)
        assert decision.expected == pytest.approx(plain.expected, abs=1e-13)
        assert fbeta.expected_curve(given, **options).max() == pytest.approx(
            plain.expected, abs=1e-13
        )


def test_no_sets():
    decision = fbeta.decide(np.empty((0, 4)), average="samples", zero_division=1)
    assert (decision.selected.shape, decision.expected, len(decision.set_keys)) == ((0, 4), 1, 0)
    assert fbeta.expected_curve([], zero_division=1).tolist() == [1]


def test_a_decision_is_frozen_and_pickles():
    decision = fbeta.decide([0.9, 0.1])
    assert repr(pickle.loads(pickle.dumps(decision))) == repr(decision)
    with pytest.raises(dataclasses.FrozenInstanceError):
        decision.expected = 1


@pytest.mark.parametrize(
    ("value", "options", "message"),
    [
        (np.nan, {}, r"finite, but proba\[2, 1\] is nan"),
        (np.inf, {"logits": True}, r"proba\[2, 1\] is inf"),
        (np.nan, {"logits": True}, r"proba\[2, 1\] is nan"),
        (-2, {}, r"proba\[2, 1\] is -2.0.*logits=True"),
        (1.001, {}, r"proba\[2, 1\] is 1.001"),
    ],
)
@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_bad_values_are_placed(path, form, value, options, message):
    p = np.full((4, 3), 0.5)
    p[2, 1] = value
    with pytest.raises(ValueError, match=message):
        fbeta.decide(form(p), average="macro", **options)
    with pytest.raises(ValueError, match=message):
        fbeta.expected_score(form(p), p > 0, average="macro", **options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fbeta.decide([0.5], min_items=2, max_items=1), "min_items cannot be 2"),
        (lambda: fbeta.decide([0.5], classes=[0, 1]), "pass class_axis"),
        (lambda: fbeta.expected_curve([[0.5]]), "one set"),
        (lambda: fbeta.expected_score([0.5], [1, 0]), r"selected has the shape \(2,\)"),
        (lambda: fbeta.expected_score([0.5], [0.5]), r"selected\[0\] is 0.5"),
        (
            lambda: fbeta.expected_score(sparse.eye_array(2), np.ones((2, 2)), axis=1),
            r"\[0, 1\] is set, but absent",
        ),
        (
            lambda: fbeta.expected_score(sparse.eye_array(2), np.eye(2) * 3, axis=1),
            r"\[0, 0\] is 3",
        ),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()
