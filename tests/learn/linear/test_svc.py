import pickle
import re
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, DataConversionWarning
from sklearn.metrics import fbeta_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from fbeta import FBetaLogisticRegression, FBetaSVC
from tests.learn.margin import twins

BOTH = pytest.mark.parametrize("learner", [FBetaSVC, FBetaLogisticRegression])


def blobs(rng, n=120, share=0.25, distance=2.0):
    y = rng.permutation(n) < share * n
    return rng.normal(size=(n, 3)) + [distance, 0, 0] * y[:, None].astype(float), y


def tagged(rng, n=90):
    Y = rng.random((n, 3)) < [0.2, 0.3, 0.5]
    return 4 * Y + rng.normal(size=(n, 3)), Y.astype(np.int8)


@pytest.mark.compiled
# Many of the checks fit random labels, or features far from the origin.
@pytest.mark.filterwarnings("ignore:the model collapsed", "ignore:no fold can hold out")
@parametrize_with_checks(
    [
        FBetaSVC(),
        FBetaSVC(kernel="rbf", C="auto", n_components=10, tol=0.1),
        FBetaLogisticRegression(),
    ]
)
def test_scikit_learn_checks(monkeypatch, estimator, check):
    # Fewer folds and values of C take the same way through the code, in a quarter of the solves.
    monkeypatch.setattr("fbeta._learn.estimator_folds.FOLDS", 2)
    monkeypatch.setattr("fbeta._learn.svc._PATH_STEPS", 2)
    with warnings.catch_warnings():
        if not re.search("check_classifiers_(train|classes)", repr(check)):
            # The others look at shapes, errors and repeatability, which a few iterations show.
            is_sparse = "check_estimator_sparse_" in repr(check)  # These fit once for each format.
            estimator = clone(estimator).set_params(max_iter=1 if is_sparse else 6)
            warnings.simplefilter("ignore", ConvergenceWarning)
        check(estimator)


@pytest.mark.parametrize(("beta", "weight"), [(1, 1), (2, 1), (0.5, 3)])
def test_the_attributes_describe_the_solution(rng, beta, weight):
    X, y = blobs(rng)
    model = FBetaSVC(beta=beta, C=0.5, positive_weight=weight).fit(X, y)
    w, scores = np.append(model.coef_, model.intercept_), X @ model.coef_[0] + model.intercept_
    assert model.objective_ == pytest.approx(
        twins.linear_objective(w, scores, y, 0.5, beta, weight)
    )
    assert 0 <= model.duality_gap_ <= 1e-3 * model.objective_
    assert (model.predict(X) == (scores >= model.threshold_)).all()
    assert model.score(X, y) == pytest.approx(fbeta_score(y, model.predict(X), beta=beta))


def test_tuning_moves_only_the_threshold(rng):
    X, y = blobs(rng)
    raw, tuned = FBetaSVC(tune_threshold=False).fit(X, y), FBetaSVC().fit(X, y)
    assert raw.threshold_ == 0 != tuned.threshold_
    assert (raw.coef_ == tuned.coef_).all()
    assert raw.intercept_ == tuned.intercept_


def test_the_threshold_comes_from_held_out_scores(rng):
    # The model memorises these rows, so only held-out scores show that it knows nothing.
    X, y = rng.normal(size=(40, 100)), np.arange(40) < 20
    assert FBetaSVC(beta=3).fit(X, y).predict(rng.normal(size=(200, 100))).mean() > 0.8


@BOTH
@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array])
def test_hashed_sparse_features_give_the_dense_model(rng, learner, form):
    X, y = blobs(rng, 50)
    wide = np.zeros((50, 40))
    wide[:, [3, 17, 30]] = X
    dense, hashed = learner().fit(X, y), learner().fit(form(wide), y)
    assert np.flatnonzero(hashed.coef_).tolist() == [3, 17, 30]
    assert hashed.objective_ == pytest.approx(dense.objective_, rel=2e-3)
    assert np.mean(hashed.predict(form(wide)) == dense.predict(X)) > 0.95


def test_collapse_is_reported_and_recovered_from(rng):
    X, y = blobs(rng, 600, share=0.05, distance=1.2)
    with pytest.warns(UserWarning, match="learnt nothing: try positive_weight='auto'"):
        assert not FBetaSVC(positive_weight=1).fit(X, y).coef_.any()
    model = FBetaSVC().fit(X, y)
    assert model.positive_weight_ == 19
    assert model.score(*blobs(rng, 4000, share=0.05, distance=1.2)) > 0.2


def test_features_without_signal_are_reported():
    with pytest.warns(UserWarning, match="no linear signal"):
        model = FBetaSVC().fit(np.zeros((10, 2)), [0, 1] * 5)
    assert model.predict([[0, 0]]) == [1]


@BOTH
def test_stopping_short_warns(rng, learner):
    with pytest.warns(ConvergenceWarning, match="stopped short"):
        assert learner(max_iter=2).fit(*blobs(rng)).n_iter_ == 2


def test_a_solve_that_stops_at_zero_does_not_blame_the_features(rng):
    with pytest.warns(ConvergenceWarning) as caught:
        model = FBetaSVC(max_iter=1).fit(*blobs(rng, share=0.1, distance=1))
    assert not model.coef_.any()
    assert len(caught) == 1


@BOTH
def test_progress_only_on_request(rng, capsys, learner):
    X, y = blobs(rng, 40)
    learner().fit(X, y)
    assert capsys.readouterr() == ("", "")
    learner(verbose=True).fit(X, y)
    shown = capsys.readouterr().out
    assert "objective" in shown
    assert "fold 5 of 5" in shown


@BOTH
def test_macro_trains_each_label_by_itself(rng, learner):
    X, Y = tagged(rng, 50)
    model = learner().fit(X, sparse.csr_array(Y))
    assert model.coef_[2] == pytest.approx(learner().fit(X, Y[:, 2]).coef_[0])
    assert model.threshold_.shape == model.objective_.shape == (3,)
    assert model.predict(X).dtype == Y.dtype
    assert model.score(X, Y) > 0.9


def test_micro_shares_one_objective_and_one_threshold(rng):
    X, Y = tagged(rng, 50)
    model = FBetaSVC(average="micro").fit(X, 2 * Y - 1)
    w, scores = np.append(model.coef_, model.intercept_), X @ model.coef_.T + model.intercept_
    expected = twins.linear_objective(w, scores.ravel(), Y.ravel() == 1, 1, 1, 1)
    assert model.objective_ == pytest.approx(expected)
    assert (model.predict(X) == np.where(scores >= float(model.threshold_), 1, -1)).all()


def test_a_constant_label_is_named_and_predicted(rng):
    X, Y = tagged(rng, 40)
    frame = pd.DataFrame({"never": 0, "cat": Y[:, 1], "always": 1})
    with pytest.warns(UserWarning, match="only one class for labels 'never', 'always'"):
        model = FBetaSVC().fit(X, frame)
    assert (model.predict(X)[:, [0, 2]] == [0, 1]).all()
    assert model.score(X, frame[["cat", "always", "never"]]) == model.score(X, frame)


@BOTH
def test_a_single_positive_is_enough(learner):
    X, y = np.array([[0.0], [0.5], [1.0], [9.0]]), [0, 0, 0, 1]
    assert learner().fit(X, y).predict(X).tolist() == y


@pytest.mark.parametrize(("count", "average"), [(2, "auto"), (2, "macro"), (3, "auto")])
def test_classes_keep_their_names(rng, count, average):
    index = np.arange(45) % count
    X, y = 6 * np.eye(3)[index] + rng.normal(size=(45, 3)), np.array(["a", "b", "c"])[index]
    model = FBetaSVC(average=average).fit(X, y)
    assert (model.predict(X) == y).all()
    assert model.score(X, y) == 1


def test_classes_compete_fairly_although_their_scales_differ(rng):
    y = np.repeat([0, 1, 2], [20, 40, 140])
    X = 4 * np.eye(3)[y] + rng.normal(size=(200, 3))
    # So small a C leaves each class's weights in proportion to its size, and far below 1.
    model = FBetaSVC(C=1e-5, positive_weight=10).fit(X, y)
    assert model.score(X, y) > 0.95
    margins = X @ model.coef_.T + model.intercept_ - model.threshold_
    assert np.ptp(margins, axis=0).max() > 3 * np.ptp(margins, axis=0).min()
    assert np.ptp(model.decision_function(X), axis=0).min() > 0.5


@BOTH
def test_clones_and_pickles_agree(rng, learner):
    X, y = blobs(rng, 40)
    model = learner(beta=2).fit(X, y)
    for other in (clone(model).fit(X, y), pickle.loads(pickle.dumps(model))):
        assert (other.decision_function(X) == model.decision_function(X)).all()


def test_soft_decisions_agree_with_predictions(rng):
    X, Y = tagged(rng, 40)
    for y in (Y[:, 0], Y.argmax(axis=1)):
        model = FBetaLogisticRegression().fit(X, y)
        assert model.predict_proba(X).sum(axis=1) == pytest.approx(1)
        assert (model.predict_proba(X).argmax(axis=1) == model.predict(X)).all()
    model.fit(X, Y)
    assert ((model.predict_proba(X) >= 0.5) == model.predict(X)).all()


@BOTH
@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([[0], [1]], [1, 1], "only one class, 1"),
        ([[0], [1]], [[0, 1], [0, 1]], "only one class"),
        ([[0], [np.nan]], [0, 1], r"X\[1, 0\] is nan"),
        (sparse.csr_array([[0], [-np.inf]]), [0, 1], r"X\[1, 0\] is -inf"),
        ([[0], [1e200]], [0, 1], r"X\[1, 0\] is 1e\+200"),
        ([np.eye(2), np.eye(2)[:1]], [0, 1], "use LatentFBetaSVC"),
        (np.ones((2, 2, 2)), [0, 1], "use LatentFBetaSVC"),
        ([[0], [1]], [0, 1, 1], "X has 2 and y 3"),
        ([[0], [1]], [0, np.nan], r"y\[1\] is nan"),
        ([[0], [1]], ["a", None], "missing label"),
        ([[0], [1]], None, "y is None"),
        ([[0], [1]], [[0, 2], [1, 0]], "y has the labels 0, 1, 2"),
        (pd.DataFrame([[0], [1]]), pd.Series([0, 1], index=[1, 0]), "indexes"),
    ],
)
def test_bad_data(learner, X, y, message):
    with pytest.raises(ValueError, match=message):
        learner().fit(X, y)


@BOTH
def test_unequal_feature_counts(rng, learner):
    with pytest.raises(ValueError, match=r"X has 2 features, but .* expecting 3"):
        learner().fit(*blobs(rng, 20, distance=5)).predict([[0, 1]])


@pytest.mark.parametrize(
    ("parameters", "y"),
    [
        ({"beta": 0}, [0, 1, 1]),
        ({"C": -1}, [0, 1, 1]),
        ({"tol": 0}, [0, 1, 1]),
        ({"max_iter": 0}, [0, 1, 1]),
        ({"positive_weight": "balanced"}, [0, 1, 1]),
        ({"positive_weight": 0}, [0, 1, 1]),
        ({"average": "samples"}, [0, 1, 1]),
        ({"average": "micro"}, [0, 1, 2]),
        ({"average": "binary"}, [0, 1, 2]),
        ({"average": "binary"}, np.eye(3)),
    ],
)
def test_bad_parameters(parameters, y):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        FBetaSVC(**parameters).fit(np.eye(3), y)


@BOTH
@pytest.mark.parametrize("column", [np.asarray, pd.DataFrame, sparse.csr_array])
def test_a_column_of_labels_is_scored_as_it_was_fitted(rng, learner, column):
    X, y = blobs(rng, n=40)
    with pytest.warns(DataConversionWarning):
        model = learner().fit(X, column(y[:, None]))
    assert model.score(X, column(y[:, None])) == model.score(X, y)


def test_labels_that_mix_text_and_numbers_are_placed():
    with pytest.raises(TypeError, match=r"all text or all numbers, but y\[2\] is 1"):
        FBetaSVC().fit(np.eye(3), ["a", "a", 1])


def test_a_narrow_numpy_beta_does_not_overflow(rng):
    X, y = blobs(rng, n=40)
    narrow, plain = (FBetaLogisticRegression(beta=beta).fit(X, y) for beta in (np.int8(20), 20))
    assert narrow.objective_ == plain.objective_


def test_a_learner_without_tol_does_not_blame_it(rng):
    with pytest.warns(ConvergenceWarning, match="short of an optimum"):
        FBetaLogisticRegression(max_iter=1).fit(*blobs(rng, n=40))
