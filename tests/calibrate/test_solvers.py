"""The solvers beneath calibration, against general-purpose ones."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special

from fbeta._calibrate.curve_fit import _pool_violators
from fbeta._calibrate.regression import Regressions
from fbeta._calibrate.scaling import ScalingSample, fit_class_scaling, fit_label_scaling
from tests.calibrate import twins

# How well the scores tell the truth: not at all, poorly, backwards, and perfectly.
STRENGTHS = 0, 0.5, -2, 1000


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 4), st.integers(4, 9)), min_size=1))
def test_blocks_are_scipys_in_each_column(entries):
    columns, found, size = np.array(sorted(entries, key=lambda entry: entry[0]), float).T
    is_start = np.empty(len(size), bool)
    _pool_violators(found.copy(), size.copy(), columns.astype(np.int32), is_start)
    blocks = is_start.cumsum() - 1
    rates = (np.bincount(blocks, found) / np.bincount(blocks, size))[blocks]
    for own in columns == np.unique(columns)[:, None]:
        assert_allclose(rates[own], twins.isotonic_rates(found[own], size[own]), atol=1e-12)


def test_the_regressions_and_their_evidence_agree_with_plain_algebra(rng):
    edges = np.array([0, 7, 7, 150, 450])
    X = rng.normal(size=(450, 4))
    offsets = rng.normal(size=450)
    y = rng.random(450) < special.expit(offsets + X[:, 2])
    weights = rng.random(450) * 2
    model = Regressions(X, offsets, weights, weights * y, edges)
    precision = np.array([5.0, 50.0, 0.7, 0.7])
    evidence = 0
    for found, own in zip(model.fit(precision), map(slice, edges[:-1], edges[1:]), strict=True):
        expected = twins.ridge_logistic(X[own], y[own], offsets[own], weights[own], precision)
        assert_allclose(found, expected, atol=1e-5)
        proba = special.expit(offsets[own])
        gradient = X[own].T @ (weights[own] * (proba - y[own]))
        hessian = X[own].T * (weights[own] * proba * (1 - proba)) @ X[own]
        evidence += twins.gaussian_evidence(gradient, hessian, precision)
        evidence -= twins.gaussian_evidence(gradient[:2], hessian[:2, :2], precision[:2])
    assert model.log_bayes_factors((5.0, 50.0), np.array([0.7])) == pytest.approx(evidence)


@pytest.mark.parametrize("strength", STRENGTHS)
def test_the_scaling_of_labels_is_the_most_probable(rng, strength):
    scores = rng.normal(size=400) * 3
    channels = rng.integers(0, 3, 400)  # The fourth has no item.
    y = rng.random(400) < special.expit(strength * scores + channels - 1)
    weights = rng.random(400)
    found = fit_label_scaling(ScalingSample(scores, y, weights, channels), 4, axis=1)
    slope, shifts = twins.label_scaling(scores, y, weights, channels, 4)
    assert found.slope == pytest.approx(slope, rel=1e-3)
    assert_allclose(found.shifts, shifts, atol=1e-3)


@pytest.mark.parametrize("spread", [1e-3, 2])
@pytest.mark.parametrize("strength", STRENGTHS)
def test_the_scaling_of_classes_is_the_most_probable(rng, strength, spread):
    logits = rng.normal(size=(4, 400))
    truth = np.argmax(strength * logits + rng.gumbel(size=logits.shape), axis=0)
    is_present = (rng.random(logits.shape) < 0.8) | (truth == np.arange(4)[:, None])
    logs = special.log_softmax(spread * logits, axis=0)
    weights = rng.random(400)
    found = fit_class_scaling(ScalingSample(logs, truth, weights, is_present), axis=1)
    slope, shifts = twins.class_scaling(logs, truth, weights, is_present)
    assert found.slope == pytest.approx(slope, rel=1e-3)
    assert_allclose(found.shifts, shifts, atol=1e-3)
