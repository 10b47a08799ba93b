"""`score` and `set_scores` against scikit-learn, and the inputs on which other tools go wrong."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.metrics import fbeta_score, jaccard_score

import fbeta

seeds, betas = st.integers(0, 10**6), st.sampled_from([0.001, 0.5, 1, 3, 1000, "jaccard"])


def both(y, predicted, beta, **options):
    """Our score, and scikit-learn's."""
    if beta == "jaccard":
        return fbeta.score(y, predicted, metric=beta, **options), jaccard_score(
            y, predicted, **options
        )
    return fbeta.score(y, predicted, beta=beta, **options), fbeta_score(
        y, predicted, beta=beta, **options
    )


@given(seed=seeds, beta=betas, empty=st.integers(0, 1), weighted=st.booleans())
@pytest.mark.parametrize("average", ["binary", "macro", "micro", "samples", "weighted"])
def test_equals_scikit_learn(average, seed, beta, empty, weighted):
    rng = np.random.default_rng(seed)
    y, predicted = (rng.random((2, 6) if average == "binary" else (2, 6, 3)) < 0.3).astype(int)
    weights = rng.integers(1, 5, 6) / 3 if weighted else None
    options = {"average": average, "zero_division": empty, "sample_weight": weights}
    ours, theirs = both(y, predicted, beta, **options)
    assert ours == pytest.approx(theirs, abs=1e-14)
    if y.ndim == 2 and beta != "jaccard":
        for kinds in (
            (sparse.csr_array, sparse.coo_matrix),
            (np.array, sparse.csc_array),
            (sparse.csr_array, np.array),
        ):
            found = fbeta.score(kinds[0](y), kinds[1](predicted), beta=beta, **options)
            assert found == pytest.approx(ours, abs=1e-14)


@given(
    seed=seeds,
    beta=betas,
    names=st.sampled_from([[0, 1, 2, 7], list("dcba"), [-2.0, 2.0, 0.0, 1.0]]),
)
@pytest.mark.parametrize("average", ["macro", "micro", "weighted"])
def test_exclusive_classes_equal_scikit_learn(average, seed, beta, names):
    rng = np.random.default_rng(seed)
    y, predicted = rng.choice(names, (2, 9))
    options = {"average": average, "zero_division": 0, "sample_weight": rng.random(9)}
    ours, theirs = both(y, predicted, beta, **options)
    assert ours == pytest.approx(theirs, abs=1e-14)


def test_classes_within_each_image(rng):
    y, predicted = rng.integers(0, 3, (2, 4, 5, 5))
    options = {"classes": [2, 0, 1, 3], "ignore_class": 0, "zero_division": 1}
    slow = [
        fbeta_score(a.ravel(), b.ravel(), beta=1, labels=[2, 1, 3], average=None, zero_division=1)
        for a, b in zip(y, predicted, strict=True)
    ]
    np.testing.assert_allclose(
        fbeta.set_scores(y, predicted, axis=(1, 2), **options), np.ravel(slow)
    )
    keys, weights = np.repeat(np.arange(4), 25), np.repeat([1, 0, 1, 1], 25)
    keyed = fbeta.score(y.ravel(), predicted.ravel(), by=keys, sample_weight=weights, **options)
    assert keyed == pytest.approx(np.mean([slow[0], *slow[2:]]))


def test_zero_division_applies_only_to_empty_on_empty():
    assert fbeta.score([1, 1, 0, 0], [0, 0, 1, 0], zero_division=1) == 0
    y, predicted = [[0, 0], [0, 0], [1, 1]], [[0, 0], [1, 0], [1, 0]]
    assert fbeta.score(y, predicted, average="samples", zero_division=1) == pytest.approx(5 / 9)
    assert fbeta.score(y, predicted, average="micro") == 1 / 2
    with pytest.warns(UserWarning, match="1 of 3 sets") as caught:
        assert fbeta.score(y, predicted, average="samples") == pytest.approx(2 / 9)
    assert [warning.filename for warning in caught] == [__file__]


def test_empty_input_scores_zero_division():
    assert fbeta.score([], [], zero_division=0.25) == 0.25
    none = np.empty((0, 3))
    for average in ("samples", "macro", "micro"):
        assert fbeta.score(none, none, average=average, zero_division=1) == 1
    assert fbeta.score([], [], by=[], zero_division=1) == 1
    assert fbeta.score([], [], average="macro", zero_division=1) == 1


@pytest.mark.parametrize(
    ("y", "predicted", "pos_label"),
    [
        ([1, -1, -1, 1], [1, 1, -1, -1], None),
        (np.uint8([255, 0, 0, 255]), [True, True, False, False], None),
        ([1.0, 0.0, 0.0, 1.0], [1, 1, 0, 0], None),
        (["f", "ok", "ok", "f"], ["f", "f", "ok", "ok"], "f"),
        (["f", "ok", "ok", "f"], [True, True, False, False], "f"),
        (pd.Series(["f", "ok", "ok", "f"], dtype="category"), ["f", "f", "ok", "ok"], "f"),
        ([2, 1, 1, 2], [2, 2, 1, 1], 2),
        ([False, True, True, False], [False, False, True, True], False),
        ([0, 1, 1, 0], [0, 0, 1, 1], 0),
    ],
)
def test_kinds_of_label(y, predicted, pos_label):
    assert fbeta.score(y, predicted, pos_label=pos_label) == 0.5


def test_missed_positives_are_false_negatives():
    assert fbeta.score([1, 0], [1, 0], missed_positives=2) == 0.5
    assert fbeta.set_scores([1, 1], [1, 1], by=["b", "a"], missed_positives=[2, 0]).tolist() == [
        0.5,
        1,
    ]
    assert fbeta.score([0, 1], [0, 1], average="macro", missed_positives=[2, 0]) == 0.75


def test_integer_weights_equal_repeated_rows(rng):
    y, predicted = rng.integers(0, 2, (2, 40))
    keys, weights = rng.integers(0, 15, 40), rng.integers(0, 3, 40)
    repeated = (np.repeat(array, weights) for array in (y, predicted))
    slow = fbeta.score(*repeated, by=np.repeat(keys, weights), zero_division=1)
    assert fbeta.score(
        y, predicted, by=keys, sample_weight=weights, zero_division=1
    ) == pytest.approx(slow)


def test_frames_are_matched_by_column_name():
    y = pd.DataFrame({"cat": [1, 0], "dog": [1, 1]})
    assert fbeta.score(y, y[["dog", "cat"]], average="macro") == 1
    with pytest.raises(ValueError, match="y_true lacks 'cow' and also has 'dog'"):
        fbeta.score(y, y.rename(columns={"dog": "cow"}), average="macro")


@pytest.mark.parametrize(
    ("y", "predicted", "options", "message"),
    [
        ([0, 1], [True, False], {"pos_label": 0}, "could mean either"),
        (np.eye(2), sparse.eye_array(2), {"axis": 0, "pos_label": 0}, "could mean either"),
        ([0, 1, 2], [0, 1, 2], {}, "average='macro'"),
        ([0, 1], [0, 1], {"sample_weight": [1, 1e308]}, "at most 1e100"),
        ([0, 1], [0.2, 0.9], {}, r"y_pred\[0\] is 0.2"),
        (["a", "b"], ["a", "c"], {"pos_label": "a"}, "y_pred has the label 'c'"),
        ([0, 1], [0, 1], {"missed_positives": [1, 2]}, "a number for each of 1 sets"),
        ([0, 1], [0, 1], {"missed_positives": -1}, r"missed_positives\[0\] is -1"),
        ([0, 1], [0, 5], {"classes": [0, 1]}, r"y_pred\[1\] is 5, which is not one of the classes"),
        ([0, 1], [0, 1], {"classes": [0, 1, 1]}, "distinct labels"),
        ([0, 1], [0, 1], {"ignore_class": 4}, "ignore_class is 4"),
        ([0, 0], [0, 0], {"ignore_class": 0}, "no other class is left"),
        ([0, 1], [0.5, 1], {"average": "macro"}, r"y_pred\[0\] is 0.5"),
        ([0, 1], ["a", "b"], {"average": "macro"}, "mix types"),
        ([0, 1], [0, 1], {"average": "macro", "pos_label": 1}, "pos_label does not apply"),
        ([0, 1], [0, 1], {"average": "samples", "classes": [0, 1]}, "no meaning"),
        (sparse.eye_array(2), sparse.eye_array(2), {"classes": [0, 1]}, "cannot be sparse here"),
        (
            sparse.eye_array(2),
            sparse.eye_array(2),
            {"average": "micro", "pos_label": 0},
            "cannot be 0",
        ),
    ],
)
def test_refusals(y, predicted, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fbeta.score(y, predicted, **options)


@pytest.mark.parametrize("dtype", [np.int64, bool])
@pytest.mark.parametrize("rates", [(0.3, 0.4), (0, 0.4), (0.3, 0), (1, 1)])
def test_wide_integer_labels_are_counted_as_booleans_are(dtype, rates, path, rng):
    y, predicted = (rng.random(700) < rate for rate in rates)
    expected = 2 * np.sum(y & predicted) / (y.sum() + predicted.sum())
    assert fbeta.score(y.astype(np.int64), predicted.astype(dtype)) == pytest.approx(expected)
    mcc = {"metric": "mcc", "zero_division": 0}
    wide = fbeta.score(y.astype(np.int64), predicted.astype(dtype), **mcc)
    assert wide == fbeta.score(y, predicted, **mcc)


@pytest.mark.parametrize("stray", [2, -1, 1 << 40])
@pytest.mark.parametrize(("which", "name"), [(0, "y_true"), (1, "y_pred")])
def test_a_late_third_label_among_wide_integers_is_named(stray, which, name, path, monkeypatch):
    monkeypatch.setattr("fbeta._data.counts._GLANCE", 2)
    pair = np.tile([0, 1], (2, 350))
    pair[which, 699] = stray
    with pytest.raises(ValueError, match=rf"{name}\[699\] is {stray}"):
        fbeta.score(*pair)
