import pickle

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special

from fbeta import calibrate
from tests.calibrate import twins

METHODS = "auto", "platt", "isotonic"


def draw(rng, shape, link=lambda z: 2 * z - 1):
    """Labels, raw scores and the true probabilities."""
    scores = rng.normal(size=shape)
    proba = special.expit(link(scores))
    return rng.random(shape) < proba, scores, proba


def staircase(z):
    return np.where(z > 0, 1.0, -3.0)


def test_platt_agrees_with_a_general_optimiser(rng):
    y, scores, _ = draw(rng, 300)
    found = calibrate(y, scores, method="platt", logits=True).predict(scores)
    assert_allclose(found, twins.platt(y, scores, scores), atol=1e-5)


@pytest.mark.parametrize("rows", [10_000, 100_000])
@pytest.mark.parametrize("method", METHODS)
def test_class_weighting_is_undone(rng, method, rows):
    y, _, proba = draw(rng, rows)
    inflated = special.expit(special.logit(proba) + 3)
    assert np.abs(calibrate(y, inflated, method=method).predict(inflated) - proba).mean() < 0.015


def test_auto_takes_the_curve_only_where_the_line_fails(rng):
    assert [calibrate(*draw(rng, 200)[:2], logits=True).method for _ in range(9)].count("platt") > 6
    y, scores, proba = draw(rng, 5000, staircase)
    fitted = calibrate(y, scores, logits=True)
    assert fitted.method == "isotonic"
    line = calibrate(y, scores, method="platt", logits=True)
    errors = [np.abs(each.predict(scores) - proba).mean() for each in (fitted, line)]
    assert errors[0] < errors[1] / 3


@pytest.mark.parametrize("method", METHODS)
def test_separable_classes_stay_apart_and_short_of_certain(rng, method):
    scores = np.r_[rng.uniform(-8, -0.5, 400), rng.uniform(0.5, 2, 100)]
    proba = calibrate(scores > 0, scores, method=method, logits=True).predict(scores)
    assert_array_equal(proba > 0.5, scores > 0)
    assert 0 < proba.min() < proba.max() < 1


@pytest.mark.filterwarnings("ignore:the scores point the wrong way")
@given(
    st.lists(st.tuples(st.booleans(), st.floats(0, 1)), max_size=30),
    st.sampled_from(METHODS),
    st.sampled_from([None, 1e-9, 1.0, 1e50]),
)
def test_any_calibration_is_an_increasing_probability(rows, method, scale):
    y, scores = map(np.array, zip((True, 0.5), (False, 0.5), *rows, strict=True))
    fitted = calibrate(y, scores * (scale or 1), method=method, logits=scale is not None)
    proba = fitted.predict(np.linspace(0, 1, 101) * (scale or 1))
    assert np.all(np.diff(proba) >= -1e-15)
    assert 0 <= proba[0] <= proba[-1] <= 1


def test_reversed_scores_get_the_base_rate(rng):
    y, scores, _ = draw(rng, 2000)
    calibration = calibrate(y, -scores, logits=True, lower_is_positive=False)
    assert_allclose(calibration.predict([-2, 2]), y.mean(), atol=0.01)


@pytest.mark.parametrize("shape", [(200,), (200, 4)])
@pytest.mark.parametrize("method", METHODS)
def test_scale_order_and_weights_mean_what_they_should(rng, method, shape):
    y, scores, _ = draw(rng, shape)
    weights = rng.integers(0, 4, 200)

    def fit(rows=slice(None), scale=1, **keywords):
        fitted = calibrate(y[rows], scores[rows] * scale, method=method, logits=True, **keywords)
        return fitted.predict(scores * scale)

    assert_allclose(fit(scale=1e6), fit(), atol=1e-6)
    assert_allclose(fit(rng.permutation(200)), fit(), atol=1e-6)
    assert_allclose(fit(sample_weight=weights), fit(np.repeat(np.arange(200), weights)), atol=1e-5)
    assert_allclose(fit(sample_weight=np.full(200, 1 / 200)), fit(), atol=1e-6)


def test_rare_labels_gain_from_the_pool(rng):
    y, scores, proba = draw(rng, (150, 40), lambda z: 2 * z - 5)
    y[scores.argmax(axis=0), np.arange(40)] |= ~y.any(axis=0)
    pooled = calibrate(y, scores, logits=True).predict(scores)
    alone = [calibrate(a, s, logits=True).predict(s) for a, s in zip(y.T, scores.T, strict=True)]
    assert np.mean((pooled - proba) ** 2) < np.mean((np.transpose(alone) - proba) ** 2) / 3


@pytest.mark.parametrize("rows", [3000, 20_000])
def test_a_label_unlike_the_rest_leaves_the_pool(rng, rows):
    y, scores, proba = draw(rng, (rows, 4))
    y[:, 1], scores[:, 1], proba[:, 1] = draw(rng, rows, staircase)
    scores[:, 2] *= 100
    fitted = calibrate(y, scores, logits=True)
    assert np.abs(fitted.predict(scores) - proba).mean(axis=0).max() < 0.03
    assert_allclose(fitted.predict(sparse.csr_array(scores)).toarray(), fitted.predict(scores))


def test_votes_of_exactly_zero_and_one_are_not_certain(rng):
    votes = rng.integers(0, 11, 4000) / 10
    y = rng.random(4000) < 0.1 + 0.8 * votes
    assert_allclose(calibrate(y, votes).predict([0, 0.5, 1]), [0.1, 0.5, 0.9], atol=0.05)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_columns_are_matched_by_name(rng, frame):
    y, _, proba = draw(rng, (300, 3), lambda z: z + np.array([-2, 0, 2]))
    proba = proba**2

    def named(array, order="abc"):
        return frame({name: array[:, "abc".index(name)] for name in order})

    fitted = calibrate(named(y, "bca"), named(proba))
    assert fitted.columns == ("a", "b", "c")
    assert_allclose(fitted.predict(proba), calibrate(y, proba).predict(proba))
    assert_allclose(fitted.predict(named(proba, "cab")), fitted.predict(proba)[:, [2, 0, 1]])
    with pytest.raises(ValueError, match="lacks 'c'"):
        fitted.predict(named(proba, "ab"))
    with pytest.raises(ValueError, match="has 3 columns"):
        fitted.predict(proba[:, 0])


def test_absent_entries_are_left_out(rng):
    y, _, proba = draw(rng, (400, 1))
    stored = proba > 0.2
    found = calibrate(sparse.csr_array(y), sparse.csc_array(proba * stored))
    result = found.predict(sparse.csr_array(proba * stored))
    rows = stored[:, 0]
    assert_allclose(result.data, calibrate(y[rows], proba[rows]).predict(proba[rows])[:, 0])


def test_one_curve_takes_any_shape_and_pickles():
    fitted = calibrate(["no", "yes", "no", "yes"], [0.1, 0.4, 0.5, 0.9], pos_label="yes")
    assert pickle.loads(pickle.dumps(fitted)) == fitted
    assert_array_equal(fitted.predict(np.full((2, 3, 4), 0.3)), fitted.predict([0.3])[0])
    assert fitted.predict(sparse.csr_array([[0, 0.3]])).data == fitted.predict([0.3])


def test_a_single_number_gives_a_float():
    fitted = calibrate([0, 1, 0, 1], [0.1, 0.4, 0.5, 0.9])
    for number in 0.25, np.float32(0.25), np.array(0.25):
        assert type(fitted.predict(number)) is float
        assert fitted.predict(number) == fitted.predict([0.25])[0]


def test_one_class_warns():
    with pytest.warns(UserWarning, match="one class only"):
        assert calibrate([0, 0, 0], [0.1, 0.2, 0.9]).predict([0.9])[0] < 0.25


@pytest.mark.parametrize(
    ("y", "scores", "keywords", "error", "message"),
    [
        ([0, 1], [-2, 3], {}, ValueError, "logits=True"),
        ([0, 1], [0.1, np.nan], {}, ValueError, r"scores\[1\] is nan"),
        ([0, 1], [0, 1e200], {"logits": True}, ValueError, "too large"),
        ([0, 1], [0.1, 0.2], {"method": "beta"}, ValueError, "method must be"),
        ([0, 1], [0.1, 0.2], {"sample_weight": [0, 0]}, ValueError, "nothing to calibrate"),
        ([], [], {}, ValueError, "nothing to calibrate"),
        ([0, 2], [0.1, 0.2], {}, ValueError, "pos_label"),
        ([[[0, 1]]], [[[0.1, 0.2]]], {}, ValueError, "flatten"),
        ([0, 1], da.ones(2), {}, TypeError, "compute"),
    ],
)
def test_bad_input(y, scores, keywords, error, message):
    with pytest.raises(error, match=message):
        calibrate(y, scores, **keywords)
