"""The estimators' warnings and errors say what is so, and their hints work."""

import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn import model_selection as ms
from sklearn.datasets import load_iris, make_classification, make_multilabel_classification
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import ConvergenceWarning, DataConversionWarning
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.multioutput import MultiOutputClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from fbeta import FBetaClassifier, FBetaLogisticRegression, FBetaSVC, LatentFBetaSVC

LINEAR = LogisticRegression(solver="newton-cholesky")
X, y = make_classification(203, n_features=5, weights=[0.8], class_sep=1.5, random_state=0)
XM, Y = make_multilabel_classification(121, n_classes=3, allow_unlabeled=False, random_state=0)
IRIS, SPECIES = load_iris(return_X_y=True)


def the_warning(model, *data):
    with pytest.warns(UserWarning, match=".") as caught:
        model.fit(*data)
    (warning,) = caught
    assert warning.filename == __file__
    return str(warning.message)


@pytest.mark.parametrize("method", ["auto", "empirical", "expected"])
@pytest.mark.parametrize("data", [(X, y), (IRIS[3:], SPECIES[3:]), (XM, Y)])
def test_a_constant_model_is_reported(data, method):
    model = FBetaClassifier(DummyClassifier(), method=method, cv=3)
    assert "it is constant" in the_warning(model, *data)
    assert model.set_params(estimator=GaussianNB()).fit(*data).score(*data) > 0.7


def test_a_model_that_is_regularised_to_a_constant_is_reported():
    model = FBetaClassifier(DecisionTreeClassifier(ccp_alpha=1, random_state=0))
    assert "regularise this one less" in the_warning(model, X, y)
    assert model.set_params(estimator__ccp_alpha=0.01).fit(X, y).score(X, y) > 0.8


def test_one_constant_label_is_named():
    labels = pd.DataFrame({"learnt": X[:, 0] > 0, "noise": np.arange(203) % 2 == 0})
    stump = DecisionTreeClassifier(min_impurity_decrease=0.1)
    model = FBetaClassifier(MultiOutputClassifier(stump))
    assert "for 1 of 2 labels ('noise')" in the_warning(model, X, labels)


def test_a_constant_model_is_reported_when_each_split_tests_one_row():
    model = FBetaClassifier(DummyClassifier(), cv=ms.LeaveOneOut())
    assert "point the wrong way" in the_warning(model, X[:60], y[:60])


@pytest.mark.parametrize("inner", [LogisticRegression(), LinearSVC()])
def test_reversed_scores_are_refused(inner):
    model = FBetaClassifier(FrozenEstimator(inner.fit(X, 1 - y)))
    with pytest.raises(ValueError, match=r"point the wrong way.*fitted to the same labels"):
        model.fit(X, y)
    model.set_params(estimator=FrozenEstimator(inner.fit(X, y)))
    assert model.fit(X, y).score(X, y) > 0.8


def test_a_weak_frozen_model_that_is_reversed_is_refused():
    rng = np.random.default_rng(0)
    truth = rng.random(3000) < 0.3
    features = (0.4 * truth + rng.normal(size=3000))[:, None]
    model = FBetaClassifier(FrozenEstimator(LogisticRegression().fit(features, ~truth)))
    with pytest.raises(ValueError, match="point the wrong way"):
        model.fit(features, truth)


def test_folds_of_sorted_classes_are_refused():
    model = FBetaClassifier(GaussianNB(), cv=ms.KFold(3))
    with pytest.raises(ValueError, match="shuffles rows that are sorted"):
        model.fit(IRIS, SPECIES)
    model.set_params(cv=ms.KFold(3, shuffle=True, random_state=0))
    assert model.fit(IRIS, SPECIES).held_out_score_ > 0.9


@pytest.mark.parametrize("rows", [20, 60, 400])
def test_noise_is_not_taken_for_reversed_scores(rng, rows):
    for _ in range(5):
        labels = rng.permutation(rows) < rows // 4
        model = FBetaClassifier(GaussianNB(), method="empirical")
        assert model.fit(rng.normal(size=(rows, 3)), labels).rule_.tuning_score < 0.8


def test_one_negative_is_reported():
    assert "no split of cv tests a negative" in the_warning(
        FBetaClassifier(LINEAR), X, X[:, 0] > X[:, 0].min()
    )


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "model",
    [
        FBetaClassifier(LINEAR),
        FBetaClassifier(LINEAR, method="expected"),
        FBetaSVC(kernel="rbf", n_components=10, tol=0.05),
        FBetaLogisticRegression(),
    ],
    ids=repr,
)
@pytest.mark.parametrize("classes", [2, 3])
def test_a_weak_model_is_not_refused(rng, model, classes):
    for rows in 12, 40:
        labels = rng.permutation(rows) % classes
        noise = rng.normal(size=(rows, 3))
        assert set(model.fit(noise, labels).predict(noise)) <= set(labels)


@pytest.mark.parametrize("rare", [-100, -1, 255])
@pytest.mark.parametrize("model", [FBetaClassifier(GaussianNB()), FBetaLogisticRegression()])
def test_a_class_that_looks_void_is_scored_as_any_other(model, rare):
    model.fit(IRIS, np.array([rare, 1, 2])[SPECIES])
    truth = np.r_[rare, SPECIES[51:]]
    expected = f1_score(truth, model.predict(IRIS[50:]), average="macro")
    assert model.score(IRIS[50:], truth) == pytest.approx(expected)


def test_one_positive_is_not_called_none():
    labels = np.zeros(203, int)
    first = np.flatnonzero(y)[:2]
    labels[first[0]] = 1
    model = FBetaClassifier(LINEAR)
    message = the_warning(model, X, labels)
    assert "no positives" not in message
    assert "it takes at least two" in message
    labels[first[1]] = 1
    assert np.isfinite(model.fit(X, labels).rule_.threshold)


@pytest.mark.parametrize(("pos_label", "kind"), [(1, "positive"), (0, "negative")])
def test_a_class_that_no_split_tests_is_refused(pos_label, kind):
    order = np.argsort(y)
    model = FBetaClassifier(LINEAR, cv=ms.KFold(3), pos_label=pos_label)
    with pytest.raises(ValueError, match=f"no split of cv tests a {kind}"):
        model.fit(X[order], y[order])
    assert model.set_params(cv=3).fit(X[order], y[order]).score(X, y) > 0.8


@pytest.mark.parametrize("zero_division", [0, 1])
def test_rows_without_labels_ask_for_zero_division(zero_division):
    labels = Y * (np.arange(121) >= 7)[:, None]
    model = FBetaClassifier(LINEAR, average="samples", cv=2)
    assert the_warning(model, XM, labels).startswith("7 of the sets have no positives")
    assert model.set_params(zero_division=zero_division).fit(XM, labels).score(XM, labels) > 0.6


@pytest.mark.parametrize("method", ["auto", "expected"])
def test_predict_trusts_the_scale_of_its_own_model(method):
    model = FBetaClassifier(LinearSVC(), method=method).fit(X, y)
    line = np.linspace(X[y == 0].mean(axis=0), X[y == 1].mean(axis=0), 2000)
    margins = model.decision_function(line)
    like_probabilities = line[(margins > 0.5) & (margins < 1)]
    assert len(like_probabilities) > 100
    assert model.predict(like_probabilities).all()


FITTED = GaussianNB().fit(X, y)
NEIGHBOURS = KNeighborsClassifier().fit(X, y)
GROUPED = (X, y, None, np.arange(203) % 20)


@pytest.mark.parametrize(
    ("keywords", "data", "hint", "remedy"),
    [
        ({"cv": "prefit"}, (X, y), "drop it", {"cv": 5, "estimator": FrozenEstimator(FITTED)}),
        ({"method": "expected", "max_rate": 0.3}, (X, y), "='auto'", {"method": "auto"}),
        ({"method": "expected", "max_rate": 0.9}, (XM, Y), "='auto'", {"method": "auto"}),
        ({"cv": ms.KFold(2)}, GROUPED, "use an integer", {"cv": 2}),
        ({"cv": ms.KFold(2)}, GROUPED, "such as GroupKFold", {"cv": ms.GroupKFold(2)}),
        ({"average": "binary"}, (IRIS, SPECIES), "use 'macro'", {"average": "macro"}),
        ({"average": "binary"}, (XM, Y), "average='macro' or", {"average": "macro"}),
        ({"average": "binary"}, (XM, Y), "or 'micro'", {"average": "micro"}),
        (
            {"average": "binary", "pos_label": 1},
            (IRIS, SPECIES),
            "use 'macro', which has no positive class",
            {"average": "macro", "pos_label": None},
        ),
        (
            {"estimator": NEIGHBOURS},
            (X, y, 1 + y),
            "pass it in a FrozenEstimator",
            {"estimator": FrozenEstimator(NEIGHBOURS)},
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_the_wrappers_hints_work(keywords, data, hint, remedy):
    model = FBetaClassifier(GaussianNB()).set_params(**keywords)
    with pytest.raises((ValueError, TypeError), match=hint):
        model.fit(*data)
    assert model.set_params(**remedy).fit(*data).score(*data[:2]) > 0.7


def test_a_matrix_of_other_values_is_not_told_to_use_pos_label():
    words = np.where(Y, "yes", "no")
    model = FBetaClassifier(LINEAR)
    with pytest.raises(ValueError, match="0 and 1; compare it with the positive value"):
        model.fit(XM, words)
    assert_array_equal(model.fit(XM, words == "yes").predict(XM), model.fit(XM, Y).predict(XM))
    columns = np.c_[SPECIES, SPECIES[::-1]]
    with pytest.raises(ValueError, match="fit a model to each column"):
        FBetaSVC().fit(IRIS, columns)
    assert FBetaSVC().fit(IRIS, columns[:, 0]).score(IRIS, SPECIES) > 0.8


@pytest.mark.parametrize("model", [FBetaClassifier(LINEAR), FBetaLogisticRegression()])
def test_score_refuses_weights_in_another_order(model):
    features = pd.DataFrame(X).add_prefix("x")
    weights = pd.Series(1.0 + y)[::-1]
    with pytest.raises(ValueError, match="different pandas indexes"):
        model.fit(features, y).score(features, y, weights)


@pytest.mark.parametrize("inner", [FBetaClassifier(LINEAR, cv=2), FBetaLogisticRegression()])
def test_a_frozen_models_labels_keep_their_order(inner):
    labels = pd.DataFrame(Y, columns=["a", "b", "c"])
    model = FBetaClassifier(FrozenEstimator(inner.fit(XM, labels)))
    with pytest.raises(ValueError, match="'a', 'b', 'c'; give the columns of y in that order"):
        model.fit(XM, labels[["c", "a", "b"]])
    assert model.fit(XM, labels).score(XM, labels) > 0.8


def test_the_classes_of_a_one_column_frame_are_named_as_classes():
    column = pd.DataFrame({"species": SPECIES})
    with (
        pytest.warns(DataConversionWarning),
        pytest.warns(ConvergenceWarning, match="for labels 0, 1, 2"),
    ):
        FBetaLogisticRegression(max_iter=1).fit(IRIS, column)


def test_each_remedy_for_stopping_short_works():
    model = FBetaSVC(max_iter=40, tune_threshold=False, standardize=False)
    with pytest.warns(ConvergenceWarning, match="scale the features, lower C or raise max_iter"):
        model.fit(XM * 3, Y[:, 0])
    assert model.fit(XM / 300, Y[:, 0]).n_iter_ < 40
    assert model.set_params(C=1e-5).fit(XM * 3, Y[:, 0]).n_iter_ < 40
    assert model.set_params(C=1, max_iter=2000).fit(XM * 3, Y[:, 0]).n_iter_ < 2000


def test_features_that_do_not_vary_are_reported():
    message = the_warning(FBetaLogisticRegression(), np.zeros((20, 2)), [0, 1] * 10)
    assert "X needs features that vary" in message
    assert FBetaLogisticRegression().fit(X, y).score(X, y) > 0.8


def test_rows_are_sent_to_the_learner_for_rows():
    with pytest.raises(ValueError, match="for one row an example use FBetaSVC"):
        LatentFBetaSVC().fit(X, y)
    assert FBetaSVC().fit(X, y).score(X, y) > 0.8
    with pytest.raises(ValueError, match=r"has shape \(2, 2, 2\)$"):
        LatentFBetaSVC().fit(np.zeros((2, 2, 2, 2)), [0, 1])


def test_fitting_bags_leaves_the_warning_filters_to_other_threads():
    # Every thread shares the filters, so whatever a fit sets meanwhile holds for all of them.
    model = LatentFBetaSVC(tune_threshold=False).fit(X[:, None], y)  # Imports add filters.
    before = list(warnings.filters)
    during = []

    def watch(frame, event, argument):
        if event == "call" and frame.f_code.co_name == "minimize":
            during.append(list(warnings.filters))

    sys.setprofile(watch)
    try:
        model.fit(X[:, None], y)
    finally:
        sys.setprofile(None)
    assert during == [before]
