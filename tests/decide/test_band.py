"""The band that medium and long sets are decided from, against sorting and against binomials."""

import numpy as np
import pytest
from scipy import special, stats

import fbeta
from fbeta._core.streams import Items
from fbeta._decide.quadrature import REACH, ladder
from tests.decide import twins
from tests.decide.test_exactness import MEASURES, SHAPES

pytestmark = pytest.mark.compiled


def mask(rng, n):
    """A network's probabilities, in half precision: most near 0, some near 1, and many ties."""
    logits = rng.normal(rng.uniform(-14, -4), 2, n) + 16 * (rng.random(n) < rng.choice([0, 0.1]))
    return special.expit(logits).astype(np.float16).astype(np.float32)


@pytest.fixture
def only_the_band(monkeypatch):
    def refuse(*_):
        raise AssertionError("a set was left to the slower methods")

    monkeypatch.setattr("fbeta._decide.independent_sets._LONGEST_SORTED", 0)
    monkeypatch.setattr("fbeta._decide.independent_sets._mark_unsettled", refuse)


@pytest.mark.parametrize("options", MEASURES)
def test_the_band_holds_the_best_cut_at_any_sum(only_the_band, options, rng):
    rows = rng.beta(*10 ** rng.uniform(-1, 1, (2, 40, 1)), (40, 60))
    rows *= 10 ** np.minimum(rng.uniform(-3, 2, (40, 1)), 0)
    decision = fbeta.decide(rows, axis=1, zero_division=1, **options)
    for p, count, expected in zip(rows, decision.set_counts, decision.set_expected, strict=True):
        curve = twins.quadratic_curve(p, zero_division=1, **options)
        assert [expected, curve[count]] == pytest.approx([curve.max()] * 2, rel=1e-12, abs=0)
    assert np.array_equal(decision.selected.sum(axis=1), decision.set_counts)


@pytest.mark.filterwarnings("ignore:.*sets get a selection although")
@pytest.mark.parametrize("metric", ["fbeta", "jaccard"])
def test_masks_need_no_slower_method(only_the_band, metric, rng):
    rows = np.stack([*(mask(rng, 20_000) for _ in range(12)), np.zeros(20_000, np.float32)])
    rows[0, :3000] = 1.00005
    rows[0, -3000:] = -0.00005
    decision = fbeta.decide(rows, axis=1, metric=metric, zero_division=1)
    for p, selected, expected in zip(rows, decision.selected, decision.set_expected, strict=True):
        curve = fbeta.expected_curve(p, metric=metric, zero_division=1)
        assert [expected, curve[selected.sum()]] == pytest.approx([curve.max()] * 2, rel=1e-12)
        assert p[selected].min(initial=2) > p[~selected].max()


@pytest.mark.parametrize("logits", [False, True])
@pytest.mark.parametrize("shape", ["skewed", "two decimals", "rare and a few likely", "mask"])
def test_one_pass_gives_what_several_do(only_the_band, shape, logits, rng, monkeypatch):
    p = {**SHAPES, "mask": mask}[shape](rng, 400_000).reshape(-1, 2)
    if logits:
        p = special.logit(np.clip(p, 1e-9, 0.999))
    options = {"axis": 0, "logits": logits, "zero_division": 0}
    several = fbeta.decide(p, **options)
    monkeypatch.setattr("fbeta._core.streams.LONGEST_MEDIUM_SET", 0)
    monkeypatch.setattr("fbeta._core.streams.CHUNK_ITEMS", 1 << 16)
    monkeypatch.setattr("fbeta._decide.independent_sets._LONGEST_RETRIED", 0)
    one = fbeta.decide(p, **options)
    assert np.array_equal(one.selected, several.selected)
    np.testing.assert_allclose(one.set_expected, several.set_expected, rtol=1e-13)


@pytest.mark.parametrize("value", [0.0, 1e-9, 0.2, 0.6, 1.0, np.nan])
@pytest.mark.parametrize("shape", ["skewed", "rare and a few likely"])
def test_a_misleading_sample_changes_nothing(shape, value, rng, monkeypatch):
    p = SHAPES[shape](rng, 50_000)
    honest = fbeta.decide(p)
    sample = Items(np.full((1, 99), value))
    monkeypatch.setattr("fbeta._core.streams.LONGEST_MEDIUM_SET", 0)
    monkeypatch.setattr("fbeta._core.streams.ArrayStream.sample", lambda *_: sample)
    misled = fbeta.decide(p)
    assert np.array_equal(misled.selected, honest.selected)
    assert misled.expected == pytest.approx(honest.expected, abs=1e-13)


def test_a_set_with_too_wide_a_band_is_settled_among_the_others(rng):
    rows = np.stack([SHAPES[shape](rng, 3000) for shape in ("skewed", "constant", "rare")])
    rows[1] = 1e-5 * (1 + 1e-6 * rng.random(3000))
    decision = fbeta.decide(rows, axis=1, zero_division=0)
    best = [fbeta.expected_curve(p).max() for p in rows]
    np.testing.assert_allclose(decision.set_expected, best, rtol=1e-12)


@pytest.mark.parametrize("beta", [0.1, 1.0, 7.0])
def test_the_nodes_reach_far_enough_into_the_tail(beta):
    """Many unlikely items have the longest tail of any with their sum."""
    n = 5000
    for mass in np.geomspace(0.01, 1000, 60):
        for certain in (1, 2, 4, 8, 30, 300):
            p = np.append(np.ones(certain), np.full(n, mass / n))
            others = np.arange(n + 1)
            scores = twins.measure(certain, certain, certain + others, beta)
            slow = stats.binom.pmf(others, n, mass / n) @ scores
            assert fbeta.expected_score(p, p == 1, beta=beta) == pytest.approx(slow, rel=2e-13)


def test_each_rule_keeps_its_error_bound():
    rules = ladder()[:-1]
    for reach in np.unique(rules[:, REACH]):
        t, weight = np.hsplit(rules[rules[:, REACH] == reach, :REACH], 2)
        x = np.geomspace(1, reach, 1000)
        assert np.abs(x * (np.exp(-np.outer(x, t)) @ weight.ravel()) - 1).max() < 1e-14


@pytest.mark.compiled
@pytest.mark.parametrize("measure", [{}, {"beta": 30}, {"metric": "jaccard"}])
@pytest.mark.parametrize("size", [110_000, 1_200_000])
def test_three_powers_do_for_a_large_sum_what_six_do(measure, size, rng, monkeypatch):
    p = np.where(rng.random(size) < 0.9, 1, rng.random(size))
    by_three = fbeta.decide(p, **measure)
    of_selection = fbeta.expected_score(p, by_three.selected, **measure)
    # Narrowing always takes all six.
    monkeypatch.setattr("fbeta._core.streams.LONGEST_MEDIUM_SET", -1)
    monkeypatch.setattr("fbeta._decide.independent_sets._LONGEST_RETRIED", -1)
    monkeypatch.setattr("fbeta._decide.long_sets._guess_window", lambda *_: None)
    by_six = fbeta.decide(p, **measure)
    assert np.array_equal(by_three.selected, by_six.selected)
    assert [by_three.expected, of_selection] == pytest.approx([by_six.expected] * 2, rel=5e-14)


@pytest.mark.compiled
@pytest.mark.parametrize("measure", [{}, {"beta": 3}, {"metric": "jaccard"}])
@pytest.mark.parametrize("mass", [0.1, 1, 10])
@pytest.mark.parametrize("spread", [0.1, 10, 1000])
def test_rare_and_nearly_constant_scores_are_narrowed_to_the_best_cut(
    measure, mass, spread, rng, monkeypatch
):
    size = 5000
    p = mass / size * (1 + spread / size * rng.random(size))
    options = {"zero_division": 0, **measure}
    monkeypatch.setattr("fbeta._decide.independent_sets._LONGEST_SORTED", size)
    by_sorting = fbeta.decide(p, **options)
    monkeypatch.setattr("fbeta._core.streams.LONGEST_SHORT_SET", 0)
    monkeypatch.setattr("fbeta._core.streams.LONGEST_MEDIUM_SET", -1)
    monkeypatch.setattr("fbeta._decide.independent_sets._LONGEST_RETRIED", -1)
    monkeypatch.setattr("fbeta._decide.long_sets._guess_window", lambda *_: None)
    narrowed = fbeta.decide(p, **options)
    assert np.array_equal(narrowed.selected, by_sorting.selected)
    assert narrowed.expected == pytest.approx(by_sorting.expected, rel=1e-12)
