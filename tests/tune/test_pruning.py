"""Pruned thresholds of many labels and of long sets, against sorting."""

import numpy as np
import pytest

import fbeta
from fbeta._data.conversion import format_of_dtype
from fbeta._tune.cuts.best_cut import readable_thresholds
from fbeta._tune.cuts.cut_search import _Cutter
from tests.tune import twins
from tests.tune.test_exactness import RESCALINGS

pytestmark = [pytest.mark.compiled, pytest.mark.filterwarnings("ignore:the scores are all equal")]


def check_columns(y, scores, beta):
    rule = fbeta.tune(y, scores, average="macro", beta=beta)
    best = [twins.best_by_sorting(*pair, beta=beta) for pair in zip(y.T, scores.T, strict=True)]
    lowest_selected, values = np.transpose(best)
    assert rule.tuning_score == pytest.approx(values.mean(), abs=1e-14)
    assert np.array_equal(rule.predict(scores), scores >= lowest_selected)
    return rule


@pytest.mark.parametrize("rescaling", [*RESCALINGS, "one octave each"])
@pytest.mark.parametrize("beta", [1, 0.001, 30])
def test_many_labels(rescaling, beta, rng):
    p = rng.beta(0.3, 2.7, (2000, 20))
    y = rng.random(p.shape) < p
    rescale = RESCALINGS.get(rescaling, lambda p: np.exp2(p.argsort().argsort() / 20 - 1000))
    check_columns(y, rescale(p.ravel()).reshape(p.shape), beta)


@pytest.mark.parametrize("rescaling", RESCALINGS)
def test_long_sets_get_the_threshold_that_medium_ones_do(rescaling, rng, monkeypatch):
    p = rng.beta(0.3, 2.7, (60_000, 2))
    y = rng.random(p.shape) < p
    scores = RESCALINGS[rescaling](p.ravel()).reshape(p.shape)
    medium = fbeta.tune(y, scores, average="macro")
    monkeypatch.setattr("fbeta._core.streams.LONGEST_MEDIUM_SET", 0)
    monkeypatch.setattr("fbeta._core.streams.CHUNK_ITEMS", 1 << 15)
    assert check_columns(y, scores, 1) == medium


@pytest.mark.parametrize("longest", [0, 1 << 21])
def test_reversed_and_bad_scores_are_still_named(longest, rng, monkeypatch):
    monkeypatch.setattr("fbeta._core.streams.LONGEST_MEDIUM_SET", longest)
    p = rng.beta(0.3, 2.7, (40_000, 3))
    y = rng.random(p.shape) < p
    p[:, 1] = 1 - p[:, 1]
    with pytest.raises(ValueError, match=r"wrong way for 1 of 3 labels \(1\)"):
        fbeta.tune(y, p, average="macro")
    p[39_998, 2] = -np.inf
    with pytest.raises(ValueError, match=r"scores\[39998, 2\] is -inf"):
        fbeta.tune(y, p, average="macro")


@pytest.fixture
def long_set(rng, monkeypatch):
    monkeypatch.setattr("fbeta._core.streams.LONGEST_MEDIUM_SET", 0)
    monkeypatch.setattr("fbeta._core.streams.CHUNK_ITEMS", 1 << 14)
    p = rng.random(70_001) ** 4
    return rng.random(len(p)) < p, p


@pytest.mark.parametrize("dtype", ["i8", "i4", ">i8", "i2"])
@pytest.mark.parametrize(
    ("labels", "pos_label"), [((0, 1), None), ((0, 1), 1), ((1, 0), 0), ((-1, 1), None)]
)
def test_integer_labels_of_a_long_set(dtype, labels, pos_label, long_set):
    y, p = long_set
    rule = fbeta.tune(np.array(labels, dtype).take(y), p, pos_label=pos_label)
    lowest_selected, value = twins.best_by_sorting(y, p, beta=1)
    assert rule.tuning_score == pytest.approx(value, abs=1e-14)
    assert np.array_equal(p >= rule.threshold, p >= lowest_selected)
    assert repr(tuple(rule.labels)) == repr(labels)


@pytest.mark.parametrize("stray", [2, -1, 1 << 32, -(1 << 63)])
@pytest.mark.parametrize("at", [1, 70_000])
def test_a_third_label_that_the_sample_misses_is_named(stray, at, long_set):
    y, p = long_set
    y = y.astype(np.int64)
    y[at] = stray
    p[at] = 1
    with pytest.raises(ValueError, match=rf"y_true\[{at}\] is {stray}"):
        fbeta.tune(y, p)


def test_a_bad_score_beside_integer_labels_is_named(long_set):
    y, p = long_set
    p[70_000] = np.nan
    with pytest.raises(ValueError, match=r"scores\[70000\] is (nan|NaN)"):
        fbeta.tune(y.astype(np.int64), p)


WEIGHTS = {
    "uneven": lambda rng, y: rng.uniform(0.5, 2, len(y)),
    "one tenth": lambda rng, y: np.full(len(y), 0.1),
    "mostly void": lambda rng, y: (rng.random(len(y)) < 0.3).astype(np.float32),
    "by class": lambda rng, y: np.where(y, 3e-40, 1e-40),
}


@pytest.fixture
def shortened(monkeypatch):
    """Record whether each weighted search ended in a shortened set."""
    monkeypatch.setattr("fbeta._tune.cuts.histogram.SAMPLE_SIZE", 3000)
    outcomes = []
    search = _Cutter._by_shortening

    def recording(*arguments):
        found = search(*arguments)
        outcomes.append(found is not None)
        return found

    monkeypatch.setattr(_Cutter, "_by_shortening", recording)
    return outcomes


@pytest.mark.parametrize("weigh", WEIGHTS.values(), ids=WEIGHTS)
@pytest.mark.parametrize("beta", [1, 0.3])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_weighted_set_is_shortened_to_the_same_cut(
    weigh, beta, dtype, long_set, shortened, rng, monkeypatch
):
    y, p = long_set
    p = (p**0.5).round(4).astype(dtype)
    weights = weigh(rng, y)
    rule = fbeta.tune(y, p, sample_weight=weights, beta=beta)
    assert shortened == [True]
    real = weights > 0
    lowest_selected, value = twins.best_by_sorting(y[real], p[real], weights[real], beta)
    assert rule.tuning_score == pytest.approx(value, abs=1e-14)
    assert np.array_equal(p[real] >= rule.threshold, p[real] >= lowest_selected)
    monkeypatch.setattr(_Cutter, "_by_shortening", lambda *_: None)
    assert rule.threshold == fbeta.tune(y, p, sample_weight=weights, beta=beta).threshold


def test_void_items_do_not_narrow_the_gap_of_a_shortened_set(long_set, shortened, rng):
    p = rng.random(len(long_set[1]))
    weights = 1.0 * ((p < 0.8) | (p > 0.9))
    rule = fbeta.tune(p > 0.85, p, sample_weight=weights)
    assert shortened == [True]
    assert (rule.threshold, rule.tuning_score) == (0.85, 1)


def test_shortened_labels_keep_their_missed_positives_and_names(shortened, rng):
    p = rng.random((40_000, 3))
    y = np.where(rng.random(p.shape) < p**6, "yes", "no")
    options = {"average": "macro", "pos_label": "yes", "missed_positives": [0, 900, 3000]}
    rule = fbeta.tune(y, p, sample_weight=np.ones(len(p)), **options)
    assert set(shortened) == {True}
    assert np.array_equal(rule.threshold, fbeta.tune(y, p, **options).threshold)


def test_faults_in_a_weighted_set_are_still_named(long_set):
    y, p = long_set
    weights = np.full(len(p), 0.5)
    with pytest.raises(ValueError, match="wrong way"):
        fbeta.tune(y, -p, sample_weight=weights)
    for bad in -1e-300, np.nan, 2e100:
        with pytest.raises(ValueError, match=r"sample_weight\[70000\]"):
            fbeta.tune(y, p, sample_weight=np.append(weights[1:], bad))
    with pytest.raises(ValueError, match=r"scores\[70000\] is (nan|NaN)"):
        fbeta.tune(y, np.append(p[:-1], np.nan), sample_weight=np.append(weights[1:], -0.0))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_one_gap_gets_the_decimal_that_it_would_among_many(dtype, rng):
    precision = format_of_dtype(np.dtype(dtype))
    lower = rng.normal(size=3000) * 10 ** rng.uniform(-8, 8, 3000)
    lower[::2] = lower[::2].round(2)
    upper = lower + rng.choice([0.01, 0.1, 1, np.pi], 3000) * 10.0 ** rng.integers(-6, 6, 3000)
    each = [readable_thresholds(*gap, precision)[0] for gap in np.c_[lower, upper][..., None]]
    assert each == readable_thresholds(lower, upper, precision).tolist()
