"""The learners do as well whatever units the features come in."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_digits

from fbeta import FBetaLogisticRegression, FBetaSVC, LatentFBetaSVC

LINEAR = [FBetaSVC(), FBetaLogisticRegression(), LatentFBetaSVC()]
KERNELS = [FBetaSVC(kernel="rbf", n_components=30), LatentFBetaSVC(kernel="rbf", n_components=30)]
UNITS = {
    "a wide feature": ([1, 1, 1, 1000], 0),
    "half are wide": ([1, 1, 1000, 1000], 0),
    "a narrow feature": ([0.001, 1, 1, 1], 0),
    "all huge": (1e6, 0),
    "all tiny": (1e-6, 0),
    "a timestamp": (1, [0, 0, 0, 1.7e9]),
    "all offset": (1, 300),
}


def rows(rng, count):
    X = rng.normal(size=(count, 4))
    return X, X[:, 0] + X[:, 1] + 0.7 * rng.normal(size=count) > 1.5


def for_model(model, X):
    return X[:, None] if isinstance(model, LatentFBetaSVC) else X


@pytest.mark.parametrize("model", LINEAR + KERNELS, ids=repr)
def test_other_units_are_no_worse(rng, model):
    X, y = rows(rng, 800)

    def score_in(scale, offset):
        Z = for_model(model, X * scale + offset)
        return clone(model).fit(Z[:200], y[:200]).score(Z[200:], y[200:])

    least = max(score_in(1, 0) - 0.05, 0.55)
    assert [name for name, units in UNITS.items() if score_in(*units) <= least] == []


@pytest.mark.parametrize("standardize", ["auto", True])
@pytest.mark.parametrize("model", LINEAR, ids=repr)
def test_the_weights_are_in_the_users_units(rng, model, standardize):
    X, y = rows(rng, 100)
    X = X * [0.01, 1, 1, 1000] + [5, 0, 0, 0]
    model = clone(model).set_params(standardize=standardize).fit(for_model(model, X), y)
    new = 10 * X
    found = model.decision_function(for_model(model, new))
    assert found == pytest.approx(new @ model.coef_[0] + model.intercept_ - model.threshold_)

    scaled, new = ((Z - X.mean(axis=0)) / X.std(axis=0) for Z in (X, new))
    by_hand = clone(model).set_params(standardize=False).fit(for_model(model, scaled), y)
    assert found == pytest.approx(by_hand.decision_function(for_model(model, new)), rel=0.02)


def test_each_label_has_its_weights_changed_back(rng):
    Y = rng.random((60, 2)) < 0.4
    X = (5 * Y + rng.normal(size=Y.shape)) * [1, 1e4] + 1e6
    for average in "macro", "micro":
        assert FBetaSVC(average=average).fit(X, Y).score(X, Y) > 0.9


def test_a_constant_feature_gets_no_weight(rng):
    X, y = rows(rng, 100)
    X[:, 3] = 1.7e18 + 256
    model = FBetaSVC().fit(X, y)
    assert model.coef_[0, 3] == 0
    assert model.score(X, y) > 0.6


def test_sound_features_are_left_alone(rng):
    pixels, digit = load_digits(return_X_y=True)
    X, y = rows(rng, 200)
    rare_categories = rng.random((200, 20)) < 0.005
    embeddings = np.c_[X, rng.normal(size=(200, 396))] / 20
    for features, labels in [
        (pixels[:200] / 16, digit[:200] == 3),
        (np.c_[X, rare_categories], y),
        (embeddings, y),
        (sparse.csr_array(X * [1, 1, 1, 20]), y),
    ]:
        auto, off = (
            FBetaLogisticRegression(standardize=each).fit(features, labels)
            for each in ("auto", False)
        )
        assert np.array_equal(auto.coef_, off.coef_)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_under_the_kernel_far_values_are_clipped(rng, form):
    X, y = rows(rng, 60)
    model = FBetaSVC(kernel="rbf", C=10, n_components=20, standardize=True).fit(form(X), y)
    centre = X.mean(axis=0) if form is np.asarray else 0
    spread = np.sqrt(np.mean((X - centre) ** 2, axis=0))
    new = centre + spread * np.array([[4, 0, 0, 0], [5, 0, 0, 0], [1e3, 0, 0, 0]])
    for given in new.copy(), sparse.csr_array(new):
        near, edge, far = model.decision_function(given)
        assert far == pytest.approx(edge)
        assert near != pytest.approx(edge)
        assert given[2, 0] == new[2, 0]


def test_standardising_keeps_a_sparse_feature_that_lies_far_from_zero(rng):
    y = np.arange(20) % 2
    bags = [sparse.csr_array(rng.normal(20 + 4 * label, 0.3, (2, 1))) for label in y]
    assert LatentFBetaSVC(standardize=True, C=1e3).fit(bags, y).score(bags, y) == 1
