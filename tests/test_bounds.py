import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from fbeta import bounds


def f_beta(tp, fp, fn, beta):
    return (1 + beta**2) * tp / ((1 + beta**2) * tp + beta**2 * fn + fp)


def test_the_formulae():
    r = math.sqrt(math.log(60) / 2e6)
    setting = {"beta": 2, "confidence": 0.9}
    assert bounds.deviation(10**6, 0.2, **setting) == pytest.approx(15 * r / (0.8 - 10 * r))
    tighter = bounds.deviation(10**6, 0.2, **setting, score=0.6, predicted_rate=0.3)
    assert tighter == pytest.approx(11 * r / (1.1 - 10 * r))
    r = math.sqrt((math.log(120) + 3 * math.log(2e6 * math.e / 3)) / 1e6)
    assert bounds.regret(10**6, 0.2, 3, **setting) == pytest.approx(30 * r / (0.8 - 10 * r))


@pytest.mark.parametrize("beta", [0.5, 1, 2])
@pytest.mark.parametrize(("n", "prevalence"), [(20_000, 0.5), (10**6, 0.1), (10**8, 0.02)])
def test_deviations_stay_within_bounds_below_one(rng, n, prevalence, beta):
    cells = prevalence * np.array([0.7, 0.2, 0.3])
    truth = f_beta(*cells, beta)
    drawn = f_beta(*rng.multinomial(n, [*cells, 0], 10_000).T[:3], beta)
    tighter = bounds.deviation(n, prevalence, beta=beta, score=truth, predicted_rate=sum(cells[:2]))
    assert np.quantile(abs(drawn - truth), 0.95) < tighter
    assert tighter < bounds.deviation(n, prevalence, beta=beta) < 1


@pytest.mark.parametrize("beta", [0.5, 1, 2])
def test_a_tuned_threshold_stays_within_a_regret_bound_below_one(rng, beta):
    edges = np.r_[np.inf, np.linspace(4, -3, 200), -np.inf]
    cells = np.diff([0.3 * special.ndtr(1.5 - edges), 0.7 * special.ndtr(-edges)])

    def curve(counts):
        tp, fp = counts.reshape(2, -1).cumsum(axis=1)
        return f_beta(tp, fp, tp[-1] - tp, beta)

    true = curve(cells)
    tuned = [true[curve(counts).argmax()] for counts in rng.multinomial(10**6, cells.ravel(), 200)]
    assert true.max() - min(tuned) < bounds.regret(10**6, 0.3, 1, beta=beta) < 1


@given(st.floats(0.01, 1), st.floats(0.01, 1), st.floats(0.5, 5))
def test_the_sample_size_is_the_least_that_suffices(epsilon, prevalence, beta):
    n = bounds.sample_size(epsilon, prevalence, beta=beta)
    enough, too_few = (bounds.deviation(size, prevalence, beta=beta) for size in (n, n - 1))
    assert enough < epsilon * (1 + 1e-13)
    assert too_few >= epsilon * (1 - 1e-13)


def test_a_bound_that_does_not_apply_is_infinite():
    assert bounds.deviation(100, 0.1) == bounds.regret(100, 0.1, 1) == math.inf
    assert bounds.regret(10, 0.5, 1000) == math.inf


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bounds.deviation(0, 0.1), "n must be at least 1"),
        (lambda: bounds.deviation(10, 0), "prevalence must be in"),
        (lambda: bounds.deviation(10, 0.1, score=0.5), "come together"),
        (lambda: bounds.regret(10, 0.1, 0), "vc_dimension"),
        (lambda: bounds.sample_size(0.1, 0.1, confidence=1), "confidence"),
        (lambda: bounds.sample_size(1e-200, 0.1), "1e300"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
