from functools import partial

import numpy as np
import pytest
from scipy import sparse

from fbeta._learn.margin.smooth import fit_smooth, log_loss, penalized, smooth_loss
from tests.learn.margin import twins


def differences(function, w):
    return [(function(w + step) - function(w - step)) / 2e-6 for step in 1e-6 * np.eye(len(w))]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("beta", [0.3, 1, 4])
def test_the_smooth_gradient_matches_finite_differences(rng, form, beta):
    X, y, w, centre = (
        rng.normal(size=(30, 4)),
        rng.random(30) < 0.3,
        rng.normal(size=5),
        rng.random(4),
    )
    twin = partial(twins.smooth_objective, X=X - centre, y=y, C=3, beta=beta)
    value, gradient = penalized(w, form(X), centre, partial(smooth_loss, truth=y, beta=beta), 3)
    assert value == pytest.approx(twin(w))
    assert gradient == pytest.approx(differences(twin, w), rel=1e-6, abs=1e-6)


def test_the_likelihood_gradient_matches_finite_differences(rng):
    scores, loss = 3 * rng.normal(size=8), partial(log_loss, truth=rng.random(8) < 0.5)
    assert loss(scores)[1] == pytest.approx(differences(lambda s: loss(s)[0], scores), abs=1e-7)


def test_the_fit_is_stationary_wherever_the_features_are_centred(rng):
    y = rng.random(200) < 0.2
    X = rng.normal(size=(200, 3)) + y[:, None]
    fit, shifted = (fit_smooth(rows, y, 1, 2, 1000) for rows in (X, X + 1000))
    twin = partial(twins.smooth_objective, X=X, y=y, C=1, beta=2)
    assert fit.objective == pytest.approx(twin(fit.w))
    assert differences(twin, fit.w) == pytest.approx(np.zeros(4), abs=0.01)
    assert shifted.w[:-1] == pytest.approx(fit.w[:-1], abs=1e-3)
