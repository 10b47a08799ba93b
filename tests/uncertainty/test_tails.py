"""Long tails of labels, and the measures that are no proportion."""

import numpy as np
import pytest

import fbeta

MACRO = {"average": "macro", "zero_division": 0}


def test_the_interval_reaches_the_population_and_warns(rng):
    frequency = 1 / np.arange(1, 1001)
    frequency /= frequency.sum()
    truth = np.mean(0.7 + 0.3 * frequency)
    covered = 0
    for _ in range(20):
        y, guess = rng.choice(1000, (2, 5000), p=frequency)
        with pytest.warns(UserWarning, match="fewer than 2 positives.*are alike"):
            found = fbeta.interval(y, np.where(rng.random(5000) < 0.7, y, guess), **MACRO)
        assert found.estimate < truth - 0.04
        covered += found.low <= truth <= found.high
    assert covered >= 17


@pytest.mark.filterwarnings("ignore:.*fewer than 2 positives")
@pytest.mark.parametrize("positives", [(0.3, 3), (3, 10)])
def test_unlike_biases_are_no_difference(rng, positives):
    prevalence = np.geomspace(*positives, 300) / 200
    rejected = 0
    for _ in range(15):
        own, cautious, eager = rng.random((3, 200, 300))
        y = own < prevalence
        pair = y & (cautious < 0.5), y | (eager < prevalence / (1 - prevalence))
        found = fbeta.compare(y, *pair, **MACRO)
        assert (found.p_value < 0.05) == (found.low > 0 or found.high < 0)
        rejected += found.p_value < 0.05
    assert rejected <= 2


def test_a_real_difference_is_still_found(rng):
    y = rng.random((300, 100)) < 0.005
    good, poor = (y & (rng.random(y.shape) < recall) for recall in (0.9, 0.3))
    with pytest.warns(UserWarning, match="fewer than 2 positives"):
        assert fbeta.compare(y, good, poor, **MACRO).p_value < 0.01
    with pytest.warns(UserWarning, match="samples of this size"):
        fbeta.interval(y, good, metric="mcc", **MACRO)
    assert fbeta.interval(y, good, average="micro").estimate > 0.9


def test_a_difference_on_few_positives_warns():
    y = np.arange(100) < 7
    with pytest.warns(UserWarning, match="7 positives are too few"):
        fbeta.compare(y, np.arange(100) < 60, np.arange(100) < 6)


def cost(tp, fp, fn, tn):
    return -(fp + 5 * fn) / (tp + fp + fn + tn)


@pytest.mark.parametrize("metric", ["precision", "recall", "mcc", "balanced_accuracy", cost])
def test_other_measures_cover_and_keep_their_size(rng, metric):
    def draw(rows):
        y = rng.random(rows) < 0.2
        return y, *(rng.random((2, rows)) < np.where(y, 0.7, 0.1))

    truth = fbeta.score(*draw(400_000)[:2], metric=metric)
    found, rejected = [], 0
    for _ in range(100):
        y, first, second = draw(300)
        found.append(fbeta.interval(y, first, metric=metric))
        rejected += fbeta.compare(y, first, second, metric=metric).p_value < 0.05
    assert sum(each.low <= truth <= each.high for each in found) >= 90
    spread = np.std([each.estimate for each in found])
    assert np.mean([each.high - each.low for each in found]) < 5 * spread
    assert rejected <= 11
    assert fbeta.compare(y, y, first, metric=metric).p_value < 0.01


@pytest.mark.filterwarnings("ignore:.*fewer than 5 positives")
def test_the_bias_of_a_mean_correlation_is_allowed_for(rng):
    truth = np.sqrt(0.8 * 0.98 / (1 - 0.8 * 0.02))
    covered = 0
    for _ in range(20):
        y = rng.random((300, 200)) < 0.02
        found = fbeta.interval(y, y & (rng.random(y.shape) < 0.8), metric="mcc", **MACRO)
        covered += found.low <= truth <= found.high
    assert covered >= 17


def test_sets_that_all_agree_warn_if_the_range_is_unknown():
    y = np.eye(20, dtype=bool)
    with pytest.warns(UserWarning, match="may be too narrow"):
        fbeta.interval(y, y, metric=cost, average="samples")


@pytest.mark.parametrize("metric", ["mcc", "balanced_accuracy", cost])
def test_no_rows(metric):
    assert fbeta.compare([], [], [], metric=metric, zero_division=0).p_value == 1
    assert fbeta.interval([], [], metric=metric, zero_division=0).high > 0.9
