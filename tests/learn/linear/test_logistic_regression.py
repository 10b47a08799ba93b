from functools import partial

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression

from fbeta import FBetaLogisticRegression
from fbeta._learn.logistic_regression import log_loss, penalized, rough_logistic, smooth_loss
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
    model = FBetaLogisticRegression(beta=2, standardize=False)
    shifted = model.fit(X + 1000, y).coef_
    w = np.append(model.fit(X, y).coef_, model.intercept_)
    twin = partial(twins.smooth_objective, X=X, y=y, C=1, beta=2)
    assert model.objective_ == pytest.approx(twin(w))
    assert differences(twin, w) == pytest.approx(np.zeros(4), abs=0.01)
    assert shifted == pytest.approx(model.coef_, abs=1e-3)


def test_the_start_for_bags_is_scikit_learns_logistic_regression():
    X, y = make_classification(203, n_features=5, weights=[0.8], class_sep=1.5, random_state=0)
    model = LogisticRegression(max_iter=50).fit(X, y, sample_weight=np.full(203, 3.0))
    expected = np.append(model.coef_, model.intercept_)
    assert rough_logistic(X, y == 1, 3.0) == pytest.approx(expected, rel=1e-7)
