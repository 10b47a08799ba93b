import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit

from fbeta import adjust_prior, estimate_prevalence
from tests.calibration import twins


def posterior(x, prevalence):
    """For unit normals at -1 and 1."""
    return expit(2 * x + logit(prevalence))


def test_adjusting_gives_the_new_posterior(rng):
    x = rng.normal(size=(50, 2))
    assert_allclose(adjust_prior(posterior(x, 0.5), 0.5, [0.1, 0.7]), posterior(x, [0.1, 0.7]))


def test_certainty_stays():
    assert_array_equal(adjust_prior([0, 0.5, 1], 0.5, 0), [0, 0, 1])
    assert_array_equal(adjust_prior([0, 0.5, 1], 0.5, 1), [0, 1, 1])


def test_the_estimate_is_where_em_ends(rng):
    x = rng.normal(size=(3000, 2)) + np.where(rng.random((3000, 2)) < [0.05, 0.6], 1, -1)
    proba = posterior(x, 0.3)
    found = estimate_prevalence(proba, 0.3)
    assert_allclose(found, [twins.em_prevalence(p, 0.3, 500) for p in proba.T], rtol=1e-9)
    assert_allclose(found, [0.05, 0.6], atol=0.03)


@given(st.lists(st.floats(0, 1), max_size=20), st.floats(0.01, 0.99))
def test_no_prevalence_is_likelier(values, before):
    proba = np.array([*values, before / 2])
    found = estimate_prevalence(proba, before)
    shares = np.r_[found, np.linspace(0, 1, 101)][:, None]
    likelihood = (shares * proba / before + (1 - shares) * (1 - proba) / (1 - before)).prod(axis=1)
    assert type(found) is float
    assert likelihood[0] >= likelihood.max() * (1 - 1e-9)


def test_edges():
    assert estimate_prevalence([0.1, 0.2], 0.5) == 0
    assert estimate_prevalence([0.9, 1.0], 0.5) == 1
    assert estimate_prevalence([0, 0, 0, 1], 0.5) == pytest.approx(0.25)
    with pytest.warns(UserWarning, match="cannot show a shift"):
        assert estimate_prevalence([0.2, 0.2], 0.2) == 0.2


def test_a_series_of_prevalences_is_matched_by_name():
    proba, now = pd.DataFrame({"a": [0.5], "b": [0.5]}), pd.Series({"b": 0.2, "a": 0.1})
    assert_allclose(adjust_prior(proba, 0.5, now), [[0.1, 0.2]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: adjust_prior([2.0], 0.5, 0.5), r"proba\[0\] is 2.0"),
        (lambda: adjust_prior([0.2], 0, 0.5), r"train_prevalence must be in \(0, 1\)"),
        (lambda: adjust_prior([[0.2, 0.2]], 0.5, [0.5, 2]), r"prevalence\[1\] is 2.0"),
        (lambda: adjust_prior([0.2, 0.2], 0.5, [0.5, 0.5]), "one for each column"),
        (lambda: estimate_prevalence([], 0.5), "with rows"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
