"""The kernel, the search for C, groups and pooling."""

import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GroupKFold, cross_validate

from fbeta import FBetaLogisticRegression, FBetaSVC, LatentFBetaSVC
from tests.learn.margin import twins

RECOMMENDED = {"kernel": "rbf", "pooling": "auto", "standardize": True}


def disc(rng, n):
    X = rng.normal(size=(n, 2))
    return X, np.hypot(*X.T) < 0.9


def blobs(rng, n, share=0.3, distance=2.0):
    y = rng.permutation(n) < share * n
    return rng.normal(size=(n, 3)) + np.outer(y, [distance, 0, 0]), y


def two_kinds_of_label(rng, n):
    """Bags whose first label is due to one instance, and whose second to all of them."""
    Y = rng.random((n, 2)) < 0.5
    bags = rng.normal(size=(n, 12, 2))
    bags[:, 0, 0] += 6 * Y[:, 0]
    bags[:, :, 1] += 1.2 * Y[:, 1:]
    bags[:, 1, 1] = 5
    return bags, Y


def test_the_kernel_learns_what_no_line_can(rng):
    model = FBetaSVC(kernel="rbf", n_components=30).fit(*disc(rng, 150))
    assert model.score(*disc(rng, 500)) > 0.9
    assert model.coef_.shape == (1, 30)
    assert model.n_features_in_ == 2


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("gamma", ["scale", 0.3])
def test_with_every_row_a_landmark_it_is_the_exact_kernel_svm(rng, form, gamma):
    X = rng.normal(1, 2, size=(7, 3))
    y = np.arange(7) < 3
    model = FBetaSVC(kernel="rbf", gamma=gamma, C=3, tol=1e-6, tune_threshold=False)
    kernel = rbf_kernel(X, gamma=1 / (3 * X.var()) if gamma == "scale" else gamma)
    optimum = twins.quadratic_programme(np.linalg.cholesky(kernel + 1), y, 3, 1, 1)
    assert model.fit(form(X), y).objective_ == pytest.approx(optimum, rel=1e-5)


def test_c_is_searched_only_under_the_kernel(rng):
    X, y = disc(rng, 80)
    model = FBetaSVC(kernel="rbf", n_components=15)
    assert model.fit(X, y).C_ == clone(model).set_params(C="auto").fit(X, y).C_ != 1
    assert FBetaSVC().fit(*blobs(rng, 80)).C_ == 1


def test_a_rare_class_has_landmarks(rng):
    X, y = blobs(rng, 600, share=0.01, distance=30)
    model = FBetaSVC(kernel="rbf", n_components=10, tune_threshold=False).fit(X, y)
    assert model.score(X, y) == 1


@pytest.mark.parametrize("X", [np.ones((10, 2)), 1e-160 * np.eye(10)], ids=["equal", "tiny"])
def test_a_kernel_on_constant_features_reports_no_signal(X):
    with pytest.warns(UserWarning, match="may carry no signal"):
        FBetaSVC(kernel="rbf", C="auto").fit(X, [0, 1] * 5)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("stored", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("value", [3.3, 1e3 + 0.1])
def test_rounding_in_constant_features_is_no_signal(kernel, stored, value):
    X = stored(np.full((33, 50), value))
    with pytest.warns(UserWarning, match=r"may carry no (linear )?signal"):
        model = FBetaSVC(kernel=kernel, C="auto").fit(X, np.arange(33) % 3 == 0)
    assert model.C_ < 1000
    assert np.ptp(model.decision_function(X)) < 1e-9


@pytest.mark.parametrize("options", [{"kernel": "rbf"}, {"standardize": True}, {"C": "auto"}])
def test_sparse_entries_at_the_same_place_count_as_their_sum(rng, options):
    X, y = blobs(rng, 12, distance=4)
    whole = [sparse.csr_array(row[None]) for row in X]
    halved = [sparse.csr_array((np.tile(row / 2, 2), [0, 1, 2] * 2, [0, 6])) for row in X]
    model = LatentFBetaSVC(tune_threshold=False, tol=1e-6, **options)
    expected = clone(model).fit(whole, y).decision_function(whole)
    assert model.fit(halved, y).decision_function(halved) == pytest.approx(expected, abs=0.01)
    assert halved[0].nnz == 6


@pytest.mark.parametrize("tune_threshold", [True, False])
def test_the_chosen_c_gives_the_same_weights_when_passed(rng, tune_threshold):
    X, y = disc(rng, 60)
    model = FBetaSVC(kernel="rbf", C="auto", n_components=15, tune_threshold=tune_threshold)
    given = clone(model).set_params(C=model.fit(X, y).C_).fit(X, y)
    assert (model.C, given.C_) == ("auto", model.C_)
    assert (given.coef_ == model.coef_).all()
    assert model.score(X, y) > 0.9


def test_the_candidates_follow_the_scale_of_the_features(rng):
    X, y = blobs(rng, 60)
    model = FBetaSVC(C="auto", standardize=False)
    assert model.fit(X / 1024, y).C_ > 1e4 * model.fit(X, y).C_


@pytest.mark.parametrize(
    ("scores", "chosen", "unread"),
    [
        ([0.5, 0.4, 0.6, 0.5, 0.5, 0.9], 2, 1),
        ([0.0, 0.0, 0.0, 0.7, 0.7, 0.7], 3, 0),
        ([0.5, 1.0, 1.0], 1, 1),
    ],
)
def test_the_path_ends_after_two_worse_steps_but_crosses_a_plateau(
    monkeypatch, rng, capsys, scores, chosen, unread
):
    remaining = iter(scores)
    monkeypatch.setattr("fbeta._learn.svc._held_out_f_beta", lambda *_: next(remaining))
    model = FBetaSVC(C="auto", positive_weight=1, verbose=1).fit(*blobs(rng, 20, distance=6))
    tried = re.findall(r"\] C=(.*): held-out", capsys.readouterr().out)
    assert pytest.approx(float(tried[chosen]), rel=1e-5) == model.C_
    assert len(list(remaining)) == unread


def test_the_search_steers_clear_of_collapse(rng):
    model = FBetaSVC(C="auto").fit(*blobs(rng, 600, share=0.05, distance=1.2))
    assert model.positive_weight_ == 19
    assert model.score(*blobs(rng, 4000, share=0.05, distance=1.2)) > 0.2


@pytest.mark.parametrize(("average", "shape"), [("macro", (2,)), ("micro", ())])
def test_each_problem_has_a_c(rng, average, shape):
    Y = rng.random((40, 2)) < 0.4
    X = 5 * Y + rng.normal(size=Y.shape)
    model = FBetaSVC(C="auto", average=average).fit(X, Y)
    assert np.shape(model.C_) == shape
    assert model.score(X, Y) > 0.9


def test_wide_sparse_rows_give_the_dense_optimum(rng):
    X = rng.random((40, 1200)) * (rng.random((40, 1200)) < 0.1) / 6
    y = np.arange(40) < 12
    X[y, 0] = 0.5
    model = FBetaSVC(C="auto").fit(sparse.csr_array(X), y)
    dense = FBetaSVC(C=model.C_, tune_threshold=False).fit(X, y)
    assert model.objective_ == pytest.approx(dense.objective_, rel=2e-3)
    assert model.score(X, y) == 1


@pytest.mark.parametrize("count", [2, 5, 17])
def test_there_are_five_folds_or_one_for_each_group(rng, capsys, count):
    FBetaLogisticRegression(verbose=1).fit(*blobs(rng, 100), groups=np.arange(100) % count)
    assert capsys.readouterr().out.count("for the threshold") == min(count, 5)


def repeated_noise(rng):
    """Near copies of rows that say nothing of their labels. Only leaking folds predict them."""
    groups = np.repeat(np.arange(24), 4)
    X = rng.normal(size=(24, 60))[groups]
    return X + 1e-9 * np.arange(len(X))[:, None], groups % 2, groups


@pytest.mark.parametrize("model", [FBetaSVC(), FBetaSVC(C="auto"), FBetaLogisticRegression()])
def test_groups_stop_the_folds_from_leaking(rng, model):
    X, y, groups = repeated_noise(rng)
    new = rng.normal(size=(200, 60))
    model = clone(model).set_params(beta=3)
    assert model.fit(X, y).predict(new).mean() < 0.7
    assert model.fit(X, y, groups=groups.astype(str)).predict(new).mean() > 0.8


@pytest.mark.parametrize("model", [FBetaSVC(), FBetaLogisticRegression(), LatentFBetaSVC()])
def test_copies_are_folded_as_groups_are(rng, model):
    X, y = blobs(rng, 30)
    copies = np.repeat(np.arange(30), 3)
    X = X[copies, None] if isinstance(model, LatentFBetaSVC) else X[copies]
    grouped = clone(model).fit(X, y[copies], groups=copies)
    assert clone(model).fit(X, y[copies]).threshold_ == grouped.threshold_


def test_routed_groups_reach_the_folds(rng):
    X, y, groups = repeated_noise(rng)
    with config_context(enable_metadata_routing=True):
        results = cross_validate(
            FBetaSVC(),
            X,
            y,
            cv=GroupKFold(3),
            params={"groups": groups},
            return_estimator=True,
            return_indices=True,
        )
    train = results["indices"]["train"][0]
    direct = FBetaSVC().fit(X[train], y[train], groups=groups[train])
    assert results["estimator"][0].threshold_ == direct.threshold_


def test_a_class_that_cannot_be_held_out_is_reported():
    X = np.array([[0.0], [0.5], [1.0], [1.5], [9.0], [9.5]])
    y = np.array([0, 0, 0, 0, 1, 1])
    with pytest.warns(UserWarning, match="each class needs two examples"):
        assert FBetaSVC(C="auto").fit(X[:5], y[:5]).C_ == 1
    with pytest.warns(UserWarning, match="in different groups"):
        FBetaSVC().fit(X, y, groups=[0, 1, 2, 3, 4, 4])
    assert FBetaSVC(C="auto").fit(X, y, groups=[0, 1, 2, 3, 4, 5]).score(X, y) == 1


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ([0, 1], "a key for each of 3 rows"),
        ([7, 7, 7], "single key"),
        (pd.Series([0, 1, 2], index=[2, 1, 0]), "indexes"),
    ],
)
def test_bad_groups(groups, message):
    with pytest.raises(ValueError, match=message):
        FBetaSVC().fit(np.eye(3), pd.Series([0, 1, 1]), groups=groups)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_mean_pooling_is_the_plain_svm_on_the_means(rng, form):
    bags, Y = two_kinds_of_label(rng, 30)
    bags = [bag[: 2 + index % 5] for index, bag in enumerate(bags)]
    means = np.array([bag.mean(axis=0) for bag in bags])
    model = LatentFBetaSVC(pooling="mean", tune_threshold=False).fit(list(map(form, bags)), Y[:, 1])
    plain = FBetaSVC(tune_threshold=False).fit(means, Y[:, 1])
    assert model.objective_ == pytest.approx(plain.objective_, rel=2e-3)
    assert model.decision_function(bags) == pytest.approx(means @ model.coef_[0] + model.intercept_)
    assert model.witnesses(bags).tolist() == [np.argmax(bag @ model.coef_[0]) for bag in bags]


def test_mean_pooling_that_stops_short_is_cured_by_max_iter(rng):
    bags = rng.normal(size=(80, 2, 40))
    model = LatentFBetaSVC(pooling="mean", C=30, tol=1e-5, max_iter=1, tune_threshold=False)
    with pytest.warns(ConvergenceWarning, match="raise max_iter"):
        assert model.fit(bags, np.arange(80) % 2).n_iter_ == 100
    assert model.set_params(max_iter=50).fit(bags, np.arange(80) % 2).n_iter_ > 100


def test_each_label_gets_the_pooling_that_suits_it_and_says_so(rng, capsys):
    model = LatentFBetaSVC(pooling="auto", verbose=1).fit(*two_kinds_of_label(rng, 60))
    assert model.pooling_.tolist() == ["max", "mean"]
    assert "chose pooling='mean', C=1: held-out F" in capsys.readouterr().out
    assert model.score(*two_kinds_of_label(rng, 200)) > 0.93


@pytest.mark.compiled
def test_the_recommended_call_finds_witnesses_whatever_the_units(rng):
    def draw(n):
        bags, Y = two_kinds_of_label(rng, n)
        return bags * [1e-4, 1e4] + [0, 1e6], Y[:, 0]

    with config_context(transform_output="pandas"):
        model = LatentFBetaSVC(**RECOMMENDED, n_components=40).fit(*draw(50))
        bags, y = draw(200)
        assert pickle.loads(pickle.dumps(model)).score(bags, y) > 0.9
        assert np.mean(model.witnesses(bags)[y] == 0) > 0.9


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        ("C", "best", ValueError),
        ("C", [1], TypeError),
        ("kernel", "poly", ValueError),
        ("gamma", "auto", ValueError),
        ("gamma", 0, ValueError),
        ("n_components", 0, ValueError),
        ("n_components", 2.5, TypeError),
        ("pooling", "sum", ValueError),
        ("standardize", "yes", TypeError),
    ],
)
def test_bad_options(name, value, error):
    with pytest.raises(error, match=f"^{name} must be"):
        LatentFBetaSVC(**{name: value}).fit(np.eye(3)[:, None], [0, 1, 1])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("name", ["svc", "svc_of_classes", "latent"])
def test_released_pickles_keep_their_settings(name):
    folder = Path(__file__).parents[2] / "released" / "pickles"
    old = pickle.loads((folder / f"{name}.pickle").read_bytes())
    assert repr(clone(old)) == f"{type(old).__name__}(C=1.0, standardize=False)"
    assert np.array_equal(old.C_, np.ones_like(old.threshold_))
    assert getattr(old, "pooling_", "max") == "max"
