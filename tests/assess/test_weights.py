"""Limits under sampling weights, where one row that was not drawn may stand for thousands."""

import numpy as np
import pytest
from scipy import special

import fbeta
from fbeta._assess.unseen import UnseenWeights

MEASURES = {"metric": "recall"}, {"metric": "precision"}, {}, {"beta": 2}, {"metric": "mcc"}


@pytest.fixture(scope="module")
def pool():
    """The truth and the scores of 100,000 rows, of which about 1,500 are positive."""
    rng = np.random.default_rng(0)
    y = rng.random(100_000) < 0.015
    return y, special.expit(3.5 * y + rng.normal(size=len(y)) - 2.5)


def draw(rng, strata, size):
    """As many rows from each stratum, and the number that each stands for."""
    members = [np.flatnonzero(strata == each) for each in np.unique(strata)]
    rows = np.concatenate([rng.choice(each, size, replace=False) for each in members])
    return rows, np.repeat([len(each) / size for each in members], size)


def sample(tp, fp, fn, tn):
    """Rows from the count and the weight of each outcome."""
    counts, weights = zip(tp, fp, fn, tn, strict=True)
    y, selected, weights = np.repeat([[1, 0, 1, 0], [1, 1, 0, 0], weights], counts, axis=1)
    return {"y_true": y, "y_pred": selected, "sample_weight": weights}


def test_an_audit_without_a_miss_does_not_promise_recall():
    audit = sample((180, 1), (20, 1), (0, 0), (300, 1000))
    recall = fbeta.interval(**audit, metric="recall")
    assert recall.low < 180 / 1180
    precision = fbeta.interval(**audit, metric="precision")
    unweighted = fbeta.interval(**audit | {"sample_weight": None}, metric="precision")
    assert (precision.low, precision.high) == pytest.approx((unweighted.low, unweighted.high))
    assert fbeta.interval(**audit).high < 0.97  # The false alarms are known, whatever was missed.


def test_downsampled_negatives_without_a_false_alarm_do_not_promise_precision():
    thinned = sample((180, 1), (0, 0), (20, 1), (300, 1000))
    assert fbeta.interval(**thinned, metric="precision").low < 180 / 1180
    recall = fbeta.interval(**thinned, metric="recall")
    unweighted = fbeta.interval(**thinned | {"sample_weight": None}, metric="recall")
    assert (recall.low, recall.high) == pytest.approx((unweighted.low, unweighted.high))


@pytest.mark.parametrize(
    ("seen", "expected"),
    [
        (([3], [3], [3], [3]), (3, 3, 3, 3)),
        (([1], [1], [], [90]), (1, 1, 90, 90)),  # An audit.
        (([1], [], [90], [90]), (1, 1, 90, 90)),
        (([1], [90], [], [90]), (1, 90, 1, 90)),  # Downsampled negatives.
        (([1], [], [1], [90]), (1, 90, 1, 90)),
        (([1], [], [], [90]), (1, 90, 90, 90)),  # Either of the two.
        (([1], [1], [2], [2, 0, 2e9]), (1, 1, 2e9, 2e9)),  # Rows drawn by their scores.
        (([], [], [], []), (1, 1, 1, 1)),
    ],
)
def test_the_weights_show_how_the_rows_were_drawn(seen, expected):
    assert UnseenWeights.like(*(np.array(each, float) for each in seen)) == pytest.approx(expected)


@pytest.mark.parametrize("design", ["audit", "downsampled", "by score"])
def test_limits_cover_the_pool(rng, pool, design):
    y, scores = pool
    selected, rival = scores > 0.6, scores > 0.5
    strata = {"audit": selected, "downsampled": y, "by score": np.digitize(scores, [0.3, 0.7])}
    truths = [fbeta.score(y, selected, **measure) for measure in MEASURES]
    truths.append(fbeta.score(y, selected) - fbeta.score(y, rival))
    covered = np.zeros(len(truths))
    for _ in range(60):
        rows, weights = draw(rng, strata[design], 250)
        pair = y[rows], selected[rows]
        found = [fbeta.interval(*pair, sample_weight=weights, **measure) for measure in MEASURES]
        found.append(fbeta.compare(*pair, rival[rows], sample_weight=weights))
        covered += [each.low <= at <= each.high for each, at in zip(found, truths, strict=True)]
    assert covered.min() >= 54


def test_held_out_limits_allow_for_misses_that_an_audit_lacks():
    scores = np.r_[np.linspace(0.9, 0.8, 200), np.linspace(0.1, 0, 300)]
    y = (scores > 0.5) & (np.arange(500) % 10 != 5)
    weights = np.where(scores > 0.5, 1, 1000)
    held_out = fbeta.evaluate(y, scores, sample_weight=weights).held_out["default"]
    assert held_out.low < 0.3 < 0.9 < held_out.estimate


def test_heavy_sets_may_fail_as_the_light_ones_do():
    y = np.ones((400, 2), bool)
    flawed = y & (np.arange(400) >= 100)[:, None]
    keywords = {"average": "samples", "sample_weight": np.repeat([1, 100], 200)}
    one_heavy_set = 100 / 20200
    found = fbeta.interval(y, flawed, **keywords)
    assert found.low < found.estimate - 2 * one_heavy_set
    assert fbeta.compare(y, y, flawed, **keywords).p_value > 0.05


@pytest.mark.parametrize("extra", [{"ignore_index": 9}, {}])
def test_void_and_weightless_rows_show_nothing_of_the_design(extra):
    given = sample((50, 5), (10, 5), (20, 9), (300, 9))
    y, weight = (9, 10_000) if extra else (0, 0)
    padded = {key: np.append(given[key], at) for key, at in zip(given, (y, 0, weight), strict=True)}
    found, expected = fbeta.interval(**padded, **extra), fbeta.interval(**given)
    assert (found.low, found.high) == pytest.approx((expected.low, expected.high))
