"""Choosing the rows to label, and what is then made of their weights."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit

import fbeta


def pool(rng, rows=20_000):
    """Labels, about 2% of them positive, and the probabilities that they were drawn from."""
    p = expit(rng.normal(-7, 2.8, rows))
    return rng.random(rows) < p, p


SCALES = {
    "probabilities": lambda p: p,
    "margins": lambda p: 7 * logit(p) + 1e6,
    "votes": lambda p: np.rint(10 * p).astype(np.uint8),
    "marks": lambda p: p > 0.3,
    "half precision": lambda p: p.astype(np.float16),
    "zeros": np.zeros_like,
}


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("threshold", [None, 0.3, -1e4])
@pytest.mark.parametrize("size", [1, 60, 1999])
def test_so_many_distinct_rows_are_chosen(rng, scale, threshold, size):
    sample = fbeta.sample_to_label(SCALES[scale](pool(rng, 2000)[1]), size, threshold=threshold)
    assert len(set(sample.rows)) == len(sample.rows) == len(sample.weights) == size
    assert 1 <= sample.weights.min() <= sample.weights.max() <= 4.001 * 2000 / size


@pytest.mark.parametrize("threshold", [None, 0.3])
@pytest.mark.parametrize(("rows", "size"), [(30, 12), (300, 4)], ids=["all ranked", "shortlisted"])
def test_each_row_is_drawn_as_often_as_its_weight_says(rng, rows, size, threshold):
    scores = rng.beta(0.3, 3, rows).round(2)
    draws = 1500
    totals = np.zeros((draws, rows))
    for seed in range(draws):
        sample = fbeta.sample_to_label(scores, size, threshold=threshold, random_state=seed)
        totals[seed, sample.rows] = sample.weights
    assert np.count_nonzero(totals.any(axis=0)) > 0.97 * rows
    for tenth in np.array_split(np.argsort(scores, kind="stable"), 10):
        means = totals[:, tenth].mean(axis=1)
        assert abs(means.mean() - 1) <= 4 * means.std() / draws**0.5 + 1e-9


@pytest.mark.parametrize("size", [5, 6])
def test_a_small_pool_is_labelled_whole(size):
    sample = fbeta.sample_to_label([0.1, 0.9, 0.5, 0.5, 0], size)
    assert sorted(sample.rows) == [0, 1, 2, 3, 4]
    assert sample.weights.tolist() == [1] * 5


def test_tied_rows_are_equals_wherever_they_lie():
    sample = fbeta.sample_to_label(np.full(100_000, 0.2), 200)
    assert_allclose(sample.weights, 500)
    assert 70 < np.count_nonzero(sample.rows < 50_000) < 130


def test_the_order_of_the_rows_says_nothing_of_their_scores(rng):
    _, p = pool(rng)
    sample = fbeta.sample_to_label(p, 400)
    assert abs(np.corrcoef(np.arange(400), sample.weights)[0, 1]) < 0.2


def assert_same(sample, other):
    assert_array_equal(sample.rows, other.rows)
    assert_allclose(sample.weights, other.weights)


def test_only_the_ranks_and_the_seed_matter(rng):
    _, p = pool(rng)
    margins = logit(p)
    sample = fbeta.sample_to_label(margins, 100)
    assert_same(sample, fbeta.sample_to_label(np.exp(margins / 3) + 5, 100))
    assert_same(sample, fbeta.sample_to_label(-margins, 100, lower_is_positive=True))
    assert_same(sample, fbeta.sample_to_label(pd.Series(margins, index=p), 100))
    assert_same(sample, fbeta.sample_to_label(margins[:, None], 100))
    assert_same(sample, pickle.loads(pickle.dumps(sample)))
    assert set(sample.rows) != set(fbeta.sample_to_label(margins, 100, random_state=1).rows)


@pytest.mark.parametrize("cut", [None, 0.3])
def test_logits_and_complements_are_as_their_probabilities(rng, cut):
    _, p = pool(rng)
    sample = fbeta.sample_to_label(p, 100, threshold=cut)
    as_logits = fbeta.sample_to_label(logit(p), 100, threshold=cut and logit(cut), logits=True)
    turned = fbeta.sample_to_label(1 - p, 100, threshold=cut and 1 - cut, lower_is_positive=True)
    assert_same(sample, as_logits)
    assert_same(sample, turned)


@pytest.mark.parametrize("threshold", [None, 0.3])
def test_labels_move_down_as_recall_matters_more(rng, threshold):
    _, p = pool(rng)
    samples = [fbeta.sample_to_label(p, 300, beta=beta, threshold=threshold) for beta in (0.5, 3)]
    for_precision, for_recall = (np.mean(p[sample.rows] > 0.3) for sample in samples)
    assert for_precision > 1.3 * for_recall


@pytest.mark.parametrize("odds", [1, 20, 0.05])
def test_designed_labels_beat_twice_as_many_uniform_ones(rng, odds):
    y, p = pool(rng)
    scores = expit(logit(p) + np.log(odds))

    def achieved(rows, weights=None):
        rule = fbeta.tune(y[rows], scores[rows], sample_weight=weights)
        return fbeta.score(y, rule.predict(scores))

    samples = (fbeta.sample_to_label(scores, 200, random_state=seed) for seed in range(40))
    designed = [achieved(sample.rows, sample.weights) for sample in samples]
    uniform = [achieved(rng.choice(len(y), 400, replace=False)) for _ in range(40)]
    assert np.mean(designed) > np.mean(uniform)


def test_an_audit_allows_for_positives_among_the_low_scores(rng):
    y, p = pool(rng)
    y[rng.choice(len(y), y.sum() // 4)] = True
    selected = p >= 0.3
    truth = fbeta.score(y, selected)
    covered = 0
    for seed in range(60):
        sample = fbeta.sample_to_label(p, 300, threshold=0.3, random_state=seed)
        found = fbeta.interval(y[sample.rows], selected[sample.rows], sample_weight=sample.weights)
        covered += found.low <= truth <= found.high
    assert covered >= 55


def test_a_recall_floor_is_refused_rather_than_met_by_selecting_everything(rng):
    _, p = pool(rng)
    sample = fbeta.sample_to_label(p, 200)
    scores = p[sample.rows]

    def tune(copies):
        repeated, weights = scores.repeat(copies), sample.weights.repeat(copies)
        return fbeta.tune(repeated > 0.3, repeated, sample_weight=weights, min_recall=0.8)

    with pytest.raises(ValueError, match=r"roughly 15 times .* among the low scores"):
        tune(copies=1)
    assert tune(copies=15).precision == 1


def test_a_calibration_knows_how_few_rows_stand_behind_the_weights(rng):
    y, p = pool(rng)
    rows = fbeta.sample_to_label(p, 200).rows
    weights = np.where(p[rows] > 0.1, 1.0, 12.0)

    def fitted(weights):
        calibration = fbeta.calibrate(y[rows], p[rows], sample_weight=weights)
        rule = fbeta.tune(y[rows], p[rows], sample_weight=weights, method="auto")
        return np.append(calibration.predict(p), rule.threshold)

    assert_allclose(fitted(1000 * weights), fitted(weights), atol=1e-9)
    assert_allclose(fitted(np.full(200, 500)), fitted(None), atol=1e-9)


@pytest.mark.parametrize("gap", [None, np.nan])
@pytest.mark.parametrize("function", [fbeta.tune, fbeta.evaluate, fbeta.score, fbeta.calibrate])
def test_unlabelled_rows_are_counted(function, gap):
    with pytest.raises(ValueError, match=r"y_true\[1\] .*2 of 5 unlabelled"):
        function([1, gap, 0, gap, 1], [1, 0, 0, 1, 1])


@pytest.mark.parametrize(
    ("scores", "keywords", "message"),
    [
        ([], {}, "nothing to label"),
        ([0.1, np.nan], {}, r"scores\[1\] is nan"),
        ([[0.1, 0.9]], {}, "one score a row"),
        (["a", "b"], {}, "must hold numbers"),
        ([0.1], {"size": 0}, "size must be at least 1"),
        ([0.1], {"size": 0.5}, "size must be an integer"),
        ([0.1], {"beta": 0}, "beta"),
        ([0.1], {"threshold": np.nan}, "threshold"),
        ([0.1], {"logits": "yes"}, "logits"),
    ],
)
def test_bad_input_is_refused(scores, keywords, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fbeta.sample_to_label(scores, **{"size": 1} | keywords)


def test_held_out_figures_are_those_of_a_rule_with_a_barely_certified_floor(rng):
    y = rng.random(100_000) < 0.01
    p = 1 / (1 + np.exp(12.6 - 4 * rng.normal(4.0 * y)))
    errors = []
    for seed in range(5):
        sample = fbeta.sample_to_label(p, 1000, random_state=seed)
        labelled = y[sample.rows], p[sample.rows]
        found = fbeta.evaluate(*labelled, sample_weight=sample.weights, min_recall=0.42)
        errors.append(found.precision.estimate - y[p >= found.rule.threshold].mean())
    assert np.mean(np.abs(errors)) < 0.06
