"""The inputs on which other tuners go wrong, and what must not change a result."""

import itertools
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import fbeta

BETA = [1, 0, 0, 1, 0], [0.9, 0.8, 0.7, 0.6, 0.1]


@pytest.mark.parametrize(
    ("y", "s", "options", "selected", "score"),
    [
        ([1, 1, 1], [0.8, 0.5, 0.2], {}, 3, 1),
        ([0, 1, 1], [0.41231, 0.41234, 0.9], {}, 2, 1),
        ([0, 0, 1, 1], np.float32([20, 25, 30, 35]), {"logits": True}, 2, 1),
        ([0, 0, 1, 1, 0], [0.001, 0.002, 0.003, 0.004, 0.9], {}, 3, 4 / 5),
        ([0, 1, 1, 0], [0.9, 0.7, 0.6, 0.1], {}, 3, 4 / 5),
        ([1, 1, 1, 0], [0.9, 0.8, 0.7, 0.6], {"sample_weight": np.float32([2**24, 1, 1, 1])}, 3, 1),
        ([1, 0, 0, 0, 1], [0.9, 0.7, 0.6, 0.55, 0.5], {"missed_positives": 3}, 5, 2 / 5),
        (*BETA, {"beta": 2}, 4, 5 / 6),
        (*BETA, {"beta": 0.5}, 1, 5 / 6),
        (*BETA, {}, 1, 2 / 3),
    ],
)
def test_small_cases(path, y, s, options, selected, score):
    rule = fbeta.tune(y, s, **options)
    assert np.sum(np.asarray(s) >= float(repr(rule.threshold))) == selected
    assert rule.tuning_score == pytest.approx(score, abs=1e-15)


def test_no_cut_inside_tied_scores_in_any_order():
    y, s = np.array([1, 1, 0, 0, 0]), np.array([0.9, 0.4, 0.4, 0.4, 0.4])
    for order in map(list, itertools.permutations(range(5))):
        rule = fbeta.tune(y[order], s[order])
        assert 0.4 < rule.threshold <= 0.9
        assert rule.tuning_score == 2 / 3


def test_constant_scores_select_everything(path):
    with pytest.warns(UserWarning, match="all equal"):
        rule = fbeta.tune([1, 1, 0, 0, 0], [0.3] * 5)
    assert (rule.threshold, rule.tuning_score) == (0.3, 4 / 7)


@pytest.mark.parametrize(("y", "s"), [([0, 0, 0], [0.7, 2.5, 9]), ([], [])])
def test_no_positives_select_nothing(path, y, s):
    with pytest.warns(UserWarning, match="no positives"):
        rule = fbeta.tune(y, s)
    assert (rule.threshold, rule.tuning_score, rule.predict([1e300])[0]) == (np.inf, 0, 0)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_adjacent_floats(path, dtype):
    s = np.array([0.5, np.nextafter(dtype(0.5), dtype(1))], dtype)
    rule = fbeta.tune([0, 1], s)
    assert (rule.threshold, rule.tuning_score) == (float(s[1]), 1)


@given(data=st.data(), width=st.sampled_from([16, 32, 64]))
def test_the_threshold_cuts_alike_in_every_dtype(data, width):
    floats = st.floats(allow_nan=False, allow_infinity=False, width=width)
    s = np.sort(
        np.array(data.draw(st.lists(floats, min_size=2, max_size=2, unique=True)), f"f{width // 8}")
    )
    threshold = fbeta.tune([0, 1], s).threshold
    assert (s >= threshold).tolist() == (s.astype(float) >= threshold).tolist() == [False, True]


@pytest.mark.parametrize(
    ("gap", "threshold"),
    [
        ((0.41231, 0.41234), 0.41232),
        ((-3, 2), 0),
        ((25, 30), 28),
        ((1e-40, 3e-40), 2e-40),
        ((0.09, 0.12), 0.1),
    ],
)
def test_the_threshold_is_a_short_decimal(gap, threshold):
    assert fbeta.tune([0, 1], gap).threshold == pytest.approx(threshold, rel=3e-5, abs=0)
    assert len(repr(fbeta.tune([0, 1], gap).threshold)) <= len(repr(float(threshold)))


def test_zero_weights_make_no_cuts(path):
    rule = fbeta.tune([0, 1, 0, 1], [0.95, 0.8, 0.3, 0.1], sample_weight=[0, 2, 1, 0])
    assert rule == fbeta.tune([1, 0], [0.8, 0.3], sample_weight=[2, 1])


@pytest.mark.parametrize("labels", [(-1, 1), (0, 255), (False, True), (0.0, 1.0)])
def test_predictions_come_in_the_labels_own_values(labels):
    y = np.take(labels, [1, 0, 0, 1])
    predicted = fbeta.tune(y, [2, -1, 0.5, 1]).predict([2, -1, 0.5, 1])
    assert (predicted.tolist(), predicted.dtype) == (y.tolist(), y.dtype)


def test_text_labels_need_pos_label(path):
    y, s = ["fraud", "ok", "ok", "fraud", "ok"], [0.9, 0.2, 0.6, 0.5, 0.1]
    rule = fbeta.tune(y, s, pos_label="fraud")
    assert rule.tuning_score == 4 / 5
    assert rule.predict(s).tolist() == ["fraud", "ok", "fraud", "fraud", "ok"]
    with pytest.raises(ValueError, match=r"'fraud', 'ok'.*pos_label"):
        fbeta.tune(y, s)


@pytest.fixture
def table(rng):
    s = rng.random((40, 5)).round(2)
    y = rng.random(s.shape) < s
    y[:, 0] |= ~y.any(axis=1)
    return y, s


@pytest.mark.parametrize("average", ["macro", "micro", "samples"])
def test_invariants(path, table, rng, average, tmp_path):
    (y, s), options = table, {"average": average, "beta": 1.5}
    rule = fbeta.tune(y, s, **options)
    rule.save(tmp_path / "rule.json")
    predicted = fbeta.load(tmp_path / "rule.json").predict(s)
    assert fbeta.score(y, predicted, **options) == pytest.approx(rule.tuning_score, abs=1e-14)
    assert pickle.loads(pickle.dumps(rule)) == rule != "something else"
    assert "threshold=" in repr(rule)

    order, rescaled = rng.permutation(40), np.exp(20 * s) - 7
    assert np.array_equal(fbeta.tune(y[order], s[order], **options).threshold, rule.threshold)
    assert np.array_equal(fbeta.tune(y, rescaled, **options).predict(rescaled), predicted)
    weights = rng.integers(0, 4, 40)
    repeated = fbeta.tune(y.repeat(weights, 0), s.repeat(weights, 0), **options)
    weighted = fbeta.tune(y, s, sample_weight=weights, **options)
    assert np.array_equal(weighted.threshold, repeated.threshold)
    assert weighted.tuning_score == pytest.approx(repeated.tuning_score, abs=1e-14)

    thin = fbeta.tune(sparse.csr_array(y), sparse.csr_array(s * (s > 0.05)), **options)
    assert np.array_equal(thin.threshold, fbeta.tune(y, s * (s > 0.05), **options).threshold)
    assert np.array_equal(thin.predict(sparse.coo_array(s)).toarray(), thin.predict(s))


def test_dense_axis_and_shuffled_keys_agree(path, table, rng):
    (y, s), order = table, rng.permutation(200)
    rule = fbeta.tune(y, s, average="samples")
    keyed = fbeta.tune(y.ravel()[order], s.ravel()[order], by=order // 5)
    for other in fbeta.tune(y.T, s.T, axis=0), keyed:
        assert other.threshold == rule.threshold
        assert other.tuning_score == pytest.approx(rule.tuning_score, abs=1e-14)
    assert fbeta.curve(y, s, average="macro").score.max() == pytest.approx(
        fbeta.tune(y, s, axis=0).tuning_score
    )


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_columns_are_matched_by_name(frame):
    y = frame({"c": [0, 1], "a": [1, 0], "b": [0, 1]})
    s = frame({"a": [0.3, 0.1], "b": [0.4, 0.6], "c": [0.7, 0.9]})
    rule = fbeta.tune(y, s, average="macro")
    assert (rule.columns, rule.threshold.tolist()) == (("a", "b", "c"), [0.2, 0.5, 0.8])
    assert rule.predict(s[["c", "a", "b"]]).tolist() == [[0, 1, 0], [1, 0, 1]]
    with pytest.raises(ValueError, match="scores lacks 'c'"):
        rule.predict(s[["a", "b"]])
    with pytest.raises(ValueError, match=r"needs the shape \(rows, 3\)"):
        rule.predict([0.1, 0.2, 0.3])


def test_one_warning_covers_all_labels_without_positives():
    y, s = [[1, 0, 0], [0, 0, 0]], pd.DataFrame([[0.9] * 3, [0.1] * 3], columns=list("abc"))
    with pytest.warns(UserWarning, match=r"2 of 3 labels \('b', 'c'\)") as caught:
        assert fbeta.tune(y, s, average="macro").threshold.tolist() == [0.5, np.inf, np.inf]
    assert len(caught) == 1
    with pytest.warns(UserWarning, match="1 of the sets have no positives"):
        fbeta.tune(y, s, average="samples")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_precision": 0.9}, "highest attainable precision is 0.666666$"),
        ({"min_precision": 0.65, "min_recall": 1}, "precision with min_recall=1 is 0.6$"),
        ({"min_recall": 0.9, "missed_positives": 1}, "highest attainable recall is 0.75$"),
        (
            {"min_recall": 0.9, "max_rate": 0.4, "min_precision": 0.1},
            "recall with max_rate=0.4 is 0.333333$",
        ),
        ({"min_precision": 0.1, "max_rate": 0.1}, "more than max_rate allows"),
    ],
)
def test_an_impossible_constraint_gives_the_nearest_figure(path, options, message):
    with pytest.raises(ValueError, match=message):
        fbeta.tune([0, 1, 1, 0, 1], [5, 4, 3, 2, 1], **options)


@pytest.mark.parametrize(
    ("y", "s", "options", "message"),
    [
        ([0, 1], [0.1, np.nan], {}, r"scores\[1\] is nan"),
        ([0, 1], [-np.inf, 0], {"sample_weight": [0, 1]}, r"scores\[0\] is -inf"),
        ([[0, 1]] * 2, [[0, 0], [np.inf, 0]], {"average": "samples"}, r"scores\[1, 0\] is inf"),
        ([0, 1], [2**70, 2**70 + 1], {}, "float64 cannot hold"),
        ([0, 1], [2**53, 2**53 + 1], {}, r"scores\[1\] is 9007199254740993, which float64"),
        ([0, 1], [0.1, 0.2], {"sample_weight": [1, -1]}, r"sample_weight\[1\] is -1"),
        ([0, 1], [0.1, 0.2], {"sample_weight": [1]}, "a weight for each of 2 rows"),
        ([0, 1, 1], [0.1, 0.2], {}, r"y_true has the shape \(3,\), but scores has \(2,\)"),
        ([0, 1], [[0.9, 0.1], [0.2, 0.8]], {}, r"scores\[:, 1\]"),
        ([0, 1, 2], [1, 2, 3], {}, r"y_true\[2\] is 2"),
        ([0, 1, np.nan], [1, 2, 3], {}, r"missing label: y_true\[2\] is nan"),
        (["a", None], [1, 2], {"pos_label": "a"}, r"missing label: y_true\[1\] is None"),
        (["a", np.nan], [1, 2], {"pos_label": "a"}, r"missing label: y_true\[1\] is nan"),
        (list("abac"), [1, 2, 3, 4], {"pos_label": "a"}, r"two labels.*y_true\[3\] is 'c'"),
        ([0, 1], [1, 2], {"pos_label": "1"}, "pos_label is '1', but y_true has the labels 0, 1"),
        ([0, 1], [1, 2], {"pos_label": [1]}, "one label"),
        ([0, 1], [1, 2], {"min_precision": 80}, r"min_precision must be in \[0, 1\]"),
        ([0, 1], [1, 2], {"method": "best"}, "method must be one of"),
        (pd.Series([0, 1]), pd.Series([1, 2], index=[1, 0]), {}, r"scores.loc\[y_true.index\]"),
    ],
)
def test_refusals(path, y, s, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fbeta.tune(y, s, **options)
