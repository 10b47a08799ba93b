"""Long tails of labels, and the measures that are no proportion."""

import numpy as np
import pytest

import fbeta
from tests.assess import twins

MACRO = {"average": "macro", "zero_division": 0}


def zipf(count):
    return 1 / np.arange(1, count + 1) / np.sum(1 / np.arange(1, count + 1))


def macro_f1(frequency, right):
    """Of a model that is `right` so often on each class, and otherwise draws a class at random."""
    recall = right + (1 - right) * frequency
    return np.mean(2 * recall / (1 + right + frequency @ (1 - right)))


@pytest.mark.parametrize("common_and_rare", [(0.7, 0.7), (0.4, 0.95), (0.9, 0.05)])
def test_the_limits_reach_the_population_whatever_the_rare_classes_score(rng, common_and_rare):
    frequency, right, even = zipf(1000), np.linspace(*common_and_rare, 1000), np.full(1000, 0.6)
    truth = macro_f1(frequency, right)
    for _ in range(8):
        y, guess = rng.choice(1000, (2, 2000), p=frequency)
        first, second = (np.where(rng.random(2000) < each[y], y, guess) for each in (right, even))
        found = fbeta.interval(y, first, **MACRO)
        assert found.low <= truth <= found.high
        gap = fbeta.compare(y, first, second, **MACRO)
        assert gap.low <= truth - macro_f1(frequency, even) <= gap.high


def test_a_tail_widens_the_limits_by_its_share():
    y = np.zeros((4000, 40), bool)
    y[:2000, :30] = y[0, 30:] = True
    found = fbeta.interval(y, y, **MACRO)
    assert (found.low, found.high) == pytest.approx((0.75, 1), abs=0.01)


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
    assert fbeta.compare(y, good, poor, **MACRO).p_value < 0.01
    assert fbeta.interval(y, good, average="micro").low > 0.85


def test_few_positives_cannot_show_that_caution_pays(rng):
    rejected = 0
    for _ in range(200):
        y = rng.random(50) < 0.1
        luck = rng.random(50)
        # Both have an F2 of 0.5.
        eager, cautious = luck < np.where(y, 0.727, 0.283), luck < np.where(y, 0.533, 0.089)
        rejected += fbeta.compare(y, eager, cautious, beta=2, zero_division=0).p_value < 0.05
    assert rejected <= 12


def test_few_positives_still_show_a_gross_difference():
    rows = np.arange(100)
    assert fbeta.compare(rows < 7, rows < 60, rows < 6).p_value < 0.01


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


def test_the_bias_of_a_mean_correlation_is_allowed_for(rng):
    truth = np.sqrt(0.8 * 0.98 / (1 - 0.8 * 0.02))
    covered = 0
    for _ in range(20):
        y = rng.random((300, 200)) < 0.02
        found = fbeta.interval(y, y & (rng.random(y.shape) < 0.8), metric="mcc", **MACRO)
        covered += found.low <= truth <= found.high
    assert covered >= 17


def test_sets_that_all_agree_allow_for_errors_even_if_the_range_is_unknown():
    y = np.eye(20, dtype=bool)
    found = fbeta.interval(y, y, metric=cost, average="samples")
    all_wrong = cost(0, 19, 1, 0)
    assert found.high == pytest.approx(0)
    assert found.low == pytest.approx(all_wrong * (1 - twins.binomial_low(20, 0)), rel=1e-4)


def test_a_measure_that_divides_by_any_count_has_limits_on_a_long_tail(rng):
    y = rng.random((50, 100)) < 0.02
    found = fbeta.interval(y, ~y, metric=lambda tp, fp, fn, tn: np.log(fp), **MACRO)
    assert -np.inf < found.low < found.estimate <= found.high < np.inf


@pytest.mark.parametrize("metric", ["mcc", "balanced_accuracy", cost])
def test_no_rows(metric):
    assert fbeta.compare([], [], [], metric=metric, zero_division=0).p_value == 1
    assert fbeta.interval([], [], metric=metric, zero_division=0).high > 0.9
