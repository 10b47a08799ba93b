import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn import metrics

from fbeta import calibrate, score, tune
from tests.calibrate.twins import plugin_selection

BOTH = pytest.mark.parametrize("method", ["plugin", "auto"])


def draw(rng, shape):
    """Labels, and the inflated probabilities of a class-weighted model."""
    log_odds = rng.normal(-3, 2, shape)
    return rng.random(shape) < special.expit(log_odds), special.expit(log_odds + 2)


@pytest.mark.parametrize("beta", [0.5, 1, 3])
@pytest.mark.parametrize("logits", [False, True])
@pytest.mark.parametrize(("shape", "average"), [((300,), "binary"), ((300, 4), "macro")])
def test_it_is_the_best_cut_of_the_calibrated_scores(rng, shape, average, logits, beta):
    y, scores = draw(rng, shape)
    scores = 50 * special.logit(scores) if logits else scores
    rule = tune(y, scores, method="plugin", beta=beta, average=average, logits=logits)
    proba = calibrate(y, scores, logits=logits).predict(scores)
    assert_array_equal(rule.predict(scores), np.apply_along_axis(plugin_selection, 0, proba, beta))


@BOTH
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("average", ["macro", "micro", "samples"])
def test_its_figures_are_those_of_its_predictions(rng, method, average, dtype):
    y, scores = draw(rng, (200, 3))
    scores, weights = scores.round(2).astype(dtype), rng.integers(0, 4, 200)
    keywords = {"average": average, "sample_weight": weights, "zero_division": 0}
    rule = tune(y, scores, method=method, **keywords)
    predicted = rule.predict(scores)
    assert rule.tuning_score == pytest.approx(metrics.f1_score(y, predicted, **keywords))
    keywords["average"] = None if average == "macro" else "micro"
    assert_allclose(rule.precision, metrics.precision_score(y, predicted, **keywords))
    assert_allclose(rule.recall, metrics.recall_score(y, predicted, **keywords))
    assert_array_equal(scores >= np.asarray(rule.threshold).astype(dtype), predicted)


@BOTH
def test_it_beats_the_empirical_threshold_on_new_rows(rng, method):
    new_y, new_scores = draw(rng, 20_000)
    gains = []
    for _ in range(30):
        y, scores = draw(rng, 150)
        rules = tune(y, scores, method=method), tune(y, scores)
        gains.append(np.subtract(*(score(new_y, rule.predict(new_scores)) for rule in rules)))
    assert np.mean(gains) > 0.005


def test_weights_count_as_rows_and_missed_positives_lower_the_cut(rng):
    y, scores = draw(rng, 300)
    weights = rng.integers(0, 4, 300)
    rows = np.repeat(np.arange(300), weights)
    weighted = tune(y, scores, method="plugin", sample_weight=weights)
    assert weighted.threshold == tune(y[rows], scores[rows], method="plugin").threshold
    missing = tune(y, scores, method="plugin", sample_weight=weights, missed_positives=100)
    assert missing.threshold < weighted.threshold


@BOTH
@pytest.mark.parametrize("average", ["macro", "micro", "samples"])
def test_constraints_hold_on_the_rows(rng, method, average):
    y, scores = draw(rng, (400, 3))
    y[scores.argmax(axis=0), np.arange(3)] = True

    def fit(**constraint):
        keywords = {"average": average, "zero_division": 0, "confidence": None}
        return tune(y, scores, method=method, **keywords, **constraint)

    assert np.all(fit(min_precision=0.9).precision >= 0.9)
    assert np.all(fit(min_recall=0.95).recall >= 0.95)
    assert fit(max_rate=0.03).predict(scores).mean() <= 0.03
    assert fit(min_recall=0.01) == fit()


def test_a_shared_threshold_is_near_the_best_in_any_row_order(rng):
    y, scores = draw(rng, (1000, 5))
    keywords = {"average": "samples", "zero_division": 1}
    rule, order = tune(y, scores, method="plugin", **keywords), rng.permutation(1000)
    assert rule.tuning_score > tune(y, scores, **keywords).tuning_score - 0.015
    assert tune(y[order], scores[order], method="plugin", **keywords).threshold == rule.threshold


def test_sparse_scores_agree_with_dense(rng):
    y, scores = draw(rng, (200, 3))
    rules = (
        tune(form(y), form(scores), average="macro", method="plugin")
        for form in (np.asarray, sparse.csr_array)
    )
    assert_array_equal(*(rule.threshold for rule in rules))


def test_auto_is_empirical_where_that_is_safe(rng):
    y, scores = draw(rng, 30_000)
    assert tune(y, scores, method="auto") == tune(y, scores)
    few = y[:200], scores[:200]
    assert tune(few[0], da.from_array(few[1]), method="auto") == tune(*few)
    assert tune([0, 0, 1], [0.1, 0.2, 0.21], method="auto").tuning_score == 1


@BOTH
@pytest.mark.parametrize("is_scored", [True, False])
def test_a_label_without_positives_borrows_a_threshold(rng, method, is_scored):
    y, scores = draw(rng, (300, 6))
    y[:, 0] = False
    scores[:, 0] *= 0.1 * is_scored
    with pytest.warns(UserWarning, match="no positives for 1 of 6 labels .* borrows"):
        rule = tune(y, sparse.csr_array(scores), average="macro", method=method)
    # It is like the others', however low its own scores have been.
    assert abs(rule.threshold[0] - np.median(rule.threshold[1:])) < 0.15


def test_a_label_whose_positives_were_missed_keeps_a_low_cut(rng):
    y, scores = draw(rng, (300, 6))
    y[:, 0] = False
    scores[:, 0] *= 0.1
    rule = tune(y, scores, average="macro", method="auto", missed_positives=[1, 0, 0, 0, 0, 0])
    assert rule.predict(scores)[:, 0].any()


@BOTH
def test_nothing_is_borrowed_from_nothing_or_under_a_floor(rng, method):
    y, scores = draw(rng, (100, 2))
    y[:, 0] = False
    keywords = {"average": "macro", "method": method}
    with pytest.warns(UserWarning, match="nothing is selected"):
        assert tune(y, scores, max_rate=0.5, **keywords).threshold[0] == np.inf
    with pytest.warns(UserWarning, match="nothing is selected"):
        assert np.all(tune(np.zeros_like(y), scores, **keywords).threshold == np.inf)


def test_useless_scores_select_everything():
    assert tune([0, 1] * 20, np.linspace(1, 0, 40), method="plugin").recall == 1


@BOTH
def test_labels_are_kept_and_raw_scores_need_saying(method):
    y, scores = ["ok", "ok", "bad", "ok", "bad", "bad"], [-9, -4, -1, 1, 4, 9]
    rule = tune(y, scores, method=method, pos_label="bad", logits=True)
    assert rule.predict([-20, 20]).tolist() == ["ok", "bad"]
    with pytest.raises(ValueError, match="logits=True"):
        tune(y, scores, method=method, pos_label="bad")


def test_plugin_needs_its_data_in_memory():
    with pytest.raises(TypeError, match="compute"):
        tune(np.array([0, 1]), da.from_array(np.array([0.1, 0.9])), method="plugin")
