import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fbeta._learn.margin import inference
from fbeta._learn.margin.inference import CountScan, FBetaSearch, falling_order, loss_scale
from tests.learn.margin import twins

BETAS = st.sampled_from([0.001, 0.3, 1.0, 2.0, np.pi, 1000.0])
GAINS = st.sampled_from([-2.0, -1.0, -0.5, 0.0, 0.5]) | st.floats(-4, 4)
ITEMS = st.lists(st.tuples(st.booleans(), GAINS), min_size=1, max_size=8)


def unzip(items):
    y, gains = map(np.array, zip(*items, strict=True))
    y[0] = True
    return y, gains


def check(violation, y, gains, beta, best, loss=None):
    lost = twins.scaled_loss(y, y ^ violation.flipped, beta, loss)
    assert violation.loss == pytest.approx(lost, rel=1e-9, abs=1e-9)
    assert violation.fp == np.sum(violation.flipped & ~y)
    assert lost + gains[violation.flipped].sum() == pytest.approx(best, rel=1e-11, abs=1e-8)


@given(ITEMS, BETAS)
def test_search_equals_enumeration(items, beta):
    y, gains = unzip(items)
    check(FBetaSearch(y, beta)(gains), y, gains, beta, twins.worst_value(y, gains, beta))


@pytest.mark.parametrize("beta", [0.05, 0.5, 1, 3])
def test_search_equals_a_full_scan_on_long_inputs(rng, beta):
    for _ in range(60):
        y = np.append(rng.random(200) < rng.random(), True)
        gains = rng.normal(np.where(y, -rng.uniform(0, 6), -rng.uniform(0, 3)), rng.uniform(0, 2))
        gains = gains.round(rng.integers(1, 4))
        best = twins.worst_value_by_counts(y, gains, beta)
        check(FBetaSearch(y, beta)(gains), y, gains, beta, best)


@given(ITEMS, st.sampled_from([1, 1 << 18]))
def test_scan_equals_enumeration_for_any_loss(monkeypatch, items, cells):
    def erratic(tp, fp, fn, tn):
        return np.sin(tp + 2 * fp + 5 * fn * tn) ** 2

    monkeypatch.setattr(inference, "_CELLS_PER_CALL", cells)
    y, gains = unzip(items)
    violation = CountScan(y, erratic, loss_scale(y, 1))(gains)
    check(violation, y, gains, 1, twins.worst_value(y, gains, 1, erratic), erratic)


@pytest.mark.digits
@pytest.mark.parametrize("size", [0, 1, 20, 5000])
@pytest.mark.parametrize("distinct", [1, 7, 10**9])
def test_equal_gains_keep_their_order(rng, size, distinct):
    gains = rng.integers(distinct, size=size) / 2
    assert falling_order(gains).tolist() == sorted(range(size), key=lambda at: -gains[at])
