import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit

from fbeta import adjust_prior, estimate_prevalence
from tests.calibrate import twins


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


def draw(rng, rows, share, trained=0.1, apart=1.5, moved=0.0):
    """The probabilities of a model for the prevalence `trained`, on unit normals `apart`."""
    x = rng.normal(moved, size=rows) + apart * (rng.random(rows) < share)
    return expit(apart * x - apart**2 / 2 + logit(trained))


@pytest.mark.parametrize("moved", [-0.3, 0.3])
def test_scores_that_have_moved_are_refused(rng, moved):
    old, new = draw(rng, 20_000, 0.1), draw(rng, 20_000, 0.1, moved=moved)
    with pytest.raises(ValueError, match=r"differ from those of reference.*Keep your threshold"):
        estimate_prevalence(new, 0.1, reference=old)


@pytest.mark.parametrize("upside_down", [False, True])
def test_without_a_reference_a_pinned_estimate_gives_them_away(rng, upside_down):
    proba = draw(rng, 20_000, 0.1, apart=1, moved=-0.7)
    with pytest.raises(ValueError, match="would be 0 or 1"):
        estimate_prevalence(*((1 - proba, 0.9) if upside_down else (proba, 0.1)))


def test_a_change_of_prevalence_alone_is_never_refused(rng):
    sizes = 1, 8, 100, 3000
    shares = 0, 0.002, 0.1, 0.6, 1
    for rows, old_rows, share, apart, trained in itertools.product(
        sizes, sizes, shares, (0.2, 1.5, 3, 8), (0.02, 0.5)
    ):
        # A model that was trained on balanced classes has a reference of another prevalence.
        old = draw(rng, old_rows, 0.02, trained, apart)
        new = draw(rng, rows, share, trained, apart)
        assert estimate_prevalence(new, trained, reference=old) == estimate_prevalence(new, trained)


def test_tied_probabilities_are_tested_too():
    old = np.repeat([0.1, 0.5, 0.9], 1000)
    shifted = np.repeat([0.1, 0.5, 0.9], [1400, 1000, 600])
    assert estimate_prevalence(shifted, 0.5, reference=old) == pytest.approx(0.25)
    with pytest.raises(ValueError, match="no change of prevalence"):
        estimate_prevalence(np.repeat([0.1, 0.5, 0.9], [1200, 1400, 400]), 0.5, reference=old)


def test_the_column_that_fails_is_named(rng):
    old = pd.DataFrame({"b": draw(rng, 9000, 0.1, apart=3), "a": draw(rng, 9000, 0.1)})
    new = pd.DataFrame({"a": draw(rng, 9000, 0.3), "b": draw(rng, 9000, 0.05, apart=3)})
    assert_allclose(estimate_prevalence(new, 0.1, reference=old), [0.3, 0.05], atol=0.02)
    with pytest.raises(ValueError, match=r"\(columns 'b'\)"):
        estimate_prevalence(new.assign(b=new.b**2), 0.1, reference=old)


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
        (lambda: estimate_prevalence([0.2], 0.5, reference=[]), "reference must be a vector"),
        (lambda: estimate_prevalence([0.2], 0.5, reference=[3]), r"reference\[0\] is 3"),
        (lambda: estimate_prevalence([0.2], 0.5, reference=[[0.1, 0.2]]), "the columns of proba"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
