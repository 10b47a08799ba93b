import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import model_selection as ms
from sklearn.datasets import make_classification, make_multilabel_classification
from sklearn.exceptions import DataConversionWarning
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.metrics import f1_score, fbeta_score
from sklearn.multioutput import MultiOutputClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from fbeta import FBetaClassifier, decide, tune

METHODS = "auto", "empirical", "plugin", "expected"
LINEAR = LogisticRegression()
TREE = DecisionTreeClassifier(min_samples_leaf=5, random_state=0)
X, y = make_classification(300, n_features=5, weights=[0.85], class_sep=0.7, random_state=0)
X3, y3 = make_classification(150, n_informative=4, n_classes=3, weights=[0.6, 0.3], random_state=0)
XM, Y = make_multilabel_classification(120, n_classes=4, allow_unlabeled=False, random_state=0)
XM /= 4  # The linear models then take fewer iterations.

EXEMPT = {"check_classifiers_train": "wants predict to be the argmax of predict_proba"}


@pytest.mark.filterwarnings("ignore::UserWarning")  # The checks use degenerate data on purpose.
@parametrize_with_checks(
    [FBetaClassifier(LogisticRegression(max_iter=10), cv=2)],
    expected_failed_checks=lambda _: EXEMPT,
)
def test_scikit_learn_checks(estimator, check):
    if "check_estimator_sparse_" in repr(check):  # These fit once for each format of X.
        estimator = sklearn.clone(estimator).set_params(method="empirical")
    check(estimator)


@pytest.mark.parametrize("method", METHODS[:3])
@pytest.mark.parametrize("cv", [4, ms.KFold(3, shuffle=True, random_state=0)])
def test_the_rule_is_tuned_on_out_of_fold_scores(method, cv):
    model = FBetaClassifier(LINEAR, method=method, beta=2, cv=cv).fit(X, y)
    if cv == 4:
        cv = ms.StratifiedKFold(4, shuffle=True, random_state=0)
    scores = ms.cross_val_predict(LINEAR, X, y, cv=cv, method="predict_proba")[:, 1]
    assert model.rule_.threshold == tune(y, scores, method=method, beta=2).threshold
    assert_array_equal(model.predict(X), model.predict_proba(X)[:, 1] >= model.rule_.threshold)
    assert model.score(X, y) == pytest.approx(fbeta_score(y, model.predict(X), beta=2))
    assert model.held_out_score_ == pytest.approx(model.rule_.tuning_score, abs=0.1)


class Recorder(GaussianNB):
    calls = None

    def fit(self, X, y, sample_weight=None, note=None):
        self.calls.append((len(X), sample_weight, note))
        return super().fit(X, y, sample_weight)


@pytest.fixture
def calls(monkeypatch):
    monkeypatch.setattr(Recorder, "calls", [])
    return Recorder.calls


@pytest.mark.parametrize("method", METHODS)
def test_one_set_of_fits_gets_the_weights_and_parameters(calls, method):
    weights = 1 + y * 2.0
    model = FBetaClassifier(make_pipeline(StandardScaler(), Recorder()), method=method, cv=3)
    model.fit(X, y, sample_weight=weights, recorder__note="hello")
    assert [(n, w.sum(), note) for n, w, note in calls[:1]] == [(300, weights.sum(), "hello")]
    assert [(n, len(w)) for n, w, _ in calls[1:]] == [(200, 200)] * 3
    predicted = model.predict(X)
    expected = f1_score(y, predicted, sample_weight=weights)
    assert model.score(X, y, weights) == pytest.approx(expected)


def test_expected_calibrates_then_decides_the_batch():
    weighted = LogisticRegression(class_weight="balanced")
    model = FBetaClassifier(weighted, method="expected").fit(X, y)
    proba = model.calibration_.predict(model.predict_proba(X)[:, 1])
    assert proba.sum() == pytest.approx(y.sum(), rel=0.1)
    assert_array_equal(model.predict(X), decide(proba).selected)
    assert model.rule_ == FBetaClassifier(weighted).fit(X, y).rule_


def test_expected_does_not_select_every_row_that_comes_alone():
    model = FBetaClassifier(LINEAR, method="expected").fit(X, y)
    one_by_one = np.concatenate([model.predict(row[None]) for row in X[:40]])
    assert_array_equal(one_by_one, FBetaClassifier(LINEAR).fit(X, y).predict(X[:40]))


@pytest.mark.parametrize("method", ["auto", "expected"])
@pytest.mark.parametrize("inner", [LINEAR, LinearSVC()])
def test_either_class_may_be_the_positive(inner, method):
    words = np.where(y, "fraud", "ok")
    model = FBetaClassifier(inner, method=method, pos_label="fraud").fit(X, words)
    plain = FBetaClassifier(inner, method=method).fit(sparse.csr_matrix(X), y)
    assert_array_equal(model.predict(X) == "fraud", plain.predict(X))
    assert model.score(X, words) == pytest.approx(plain.score(X, y))
    assert hasattr(model, "predict_proba") == hasattr(inner, "predict_proba")


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("inner", [GaussianNB(), RidgeClassifier()])
def test_classes_with_a_single_member(inner, method):
    words = np.array(["b", "c", "d"])[y3]
    words[0] = "a"
    model = FBetaClassifier(inner, method=method, zero_division=0).fit(X3, words)
    assert model.classes_.tolist() == ["a", "b", "c", "d"]
    expected = f1_score(words, model.predict(X3), average="macro")
    assert model.score(X3, words) == pytest.approx(expected)
    assert expected > 0.45


def test_a_fold_may_see_two_of_three_classes():
    labels = np.r_[2, y[1:]]
    model = FBetaClassifier(LinearSVC(), zero_division=0).fit(X, labels)
    assert np.mean(model.predict(X) == labels) > 0.8


@pytest.mark.parametrize("method", ["auto", "empirical", "expected"])
@pytest.mark.parametrize("inner", [LINEAR, LinearSVC(), TREE])
def test_labels_too_rare_to_fit(inner, method):
    labels = np.c_[Y, np.arange(120) == 3, np.zeros(120), np.ones(120)].astype(int)
    model = FBetaClassifier(inner, method=method, zero_division=0)
    with pytest.warns(UserWarning, match="no positives for 1 of 7 labels"):
        model.fit(XM, labels)
    predicted = model.predict(XM)
    assert not predicted[:, 5].any()
    assert predicted[:, 6].all()
    assert f1_score(Y, predicted[:, :4], average="macro") > 0.7
    assert np.isfinite(model.rule_.threshold[4])
    assert model.n_features_in_ == 20


@pytest.mark.parametrize("average", ["macro", "micro", "samples"])
def test_a_model_a_label_agrees_with_scikit_learn(average):
    own = FBetaClassifier(LINEAR, average=average, cv=2)
    own.fit(sparse.csr_array(XM), sparse.csr_array(Y))
    theirs = FBetaClassifier(MultiOutputClassifier(LINEAR), average=average, cv=2).fit(XM, Y)
    assert_allclose(own.predict_proba(XM), theirs.predict_proba(XM))
    assert_array_equal(own.estimator_.predict(XM), theirs.estimator_.predict(XM))
    assert_array_equal(own.predict(XM), theirs.predict(XM))
    assert own.score(XM, Y) == pytest.approx(f1_score(Y, own.predict(XM), average=average))


def test_frames_keep_their_names():
    features = pd.DataFrame(XM).add_prefix("x")
    labels = pd.DataFrame(Y, columns=list("abcd"))
    model = FBetaClassifier(LINEAR, cv=ms.StratifiedKFold(3)).fit(features, labels)
    assert model.feature_names_in_.tolist() == list(features)
    assert model.rule_.columns == ("a", "b", "c", "d")
    reordered = labels[list("dcab")]
    assert model.score(features, reordered) == pytest.approx(model.score(features, labels))
    with pytest.raises(ValueError, match="different pandas indexes"):
        model.fit(features, labels[::-1])


@pytest.mark.parametrize("cv", [5, ms.GroupKFold(3), ms.GroupShuffleSplit(4, random_state=0)])
def test_groups_reach_the_folds(rng, cv):
    groups = np.repeat(np.arange(60), 3)
    labels, memory = (rng.random(60) < 0.4)[groups], KNeighborsClassifier(1)
    alike = rng.normal(groups, 0.01)[:, None]
    assert FBetaClassifier(memory, cv=cv).fit(alike, labels, groups=groups).held_out_score_ < 0.8
    assert FBetaClassifier(memory).fit(alike, labels).held_out_score_ > 0.9


@pytest.mark.parametrize(
    "cv",
    [
        ms.RepeatedStratifiedKFold(n_splits=3, n_repeats=2, random_state=0),
        ms.ShuffleSplit(3, test_size=0.5, random_state=0),
        ms.TimeSeriesSplit(3),
        [(np.arange(300) < 150, np.arange(300) >= 150)],
    ],
)
def test_any_splitter(cv):
    model = FBetaClassifier(LINEAR, cv=cv).fit(X, y)
    assert model.score(X, y) == pytest.approx(
        FBetaClassifier(LINEAR).fit(X, y).score(X, y), abs=0.06
    )


def test_a_splitter_gets_the_users_own_groups(rng):
    groups, cv = rng.integers(30, size=300), ms.GroupShuffleSplit(2, random_state=0)
    listed = FBetaClassifier(LINEAR, cv=list(cv.split(X, y, groups))).fit(X, y)
    assert FBetaClassifier(LINEAR, cv=cv).fit(X, y, groups=groups).rule_ == listed.rule_


def test_a_frozen_estimator_is_not_fitted(calls):
    fitted = Recorder().fit(X[:100], y[:100])
    model = FBetaClassifier(FrozenEstimator(fitted), method="empirical").fit(X[100:], y[100:])
    assert len(calls) == 1
    assert model.rule_.threshold == tune(y[100:], fitted.predict_proba(X[100:])[:, 1]).threshold
    with pytest.raises(TypeError, match="no use for"):
        model.fit(X, y, note=1)


def test_a_frozen_estimator_may_know_more_classes():
    frozen, some = FrozenEstimator(GaussianNB().fit(X3, y3)), y3 > 0
    model = FBetaClassifier(frozen, zero_division=0).fit(X3[some], y3[some])
    assert model.classes_.tolist() == [0, 1, 2]
    with pytest.raises(ValueError, match="pos_label applies only to two classes"):
        model.set_params(pos_label=1).fit(X3[some], y3[some])
    with pytest.raises(ValueError, match="the estimator has 3"):
        model.set_params(average="binary").fit(X3[some], y3[some])


def test_a_precomputed_kernel():
    kernel = FBetaClassifier(SVC(kernel="precomputed")).fit(X @ X.T, y)
    linear = FBetaClassifier(SVC(kernel="linear")).fit(X, y)
    assert_array_equal(kernel.predict(X @ X.T), linear.predict(X))


def test_constraints_and_too_few_rows():
    assert FBetaClassifier(LINEAR, min_recall=0.9).fit(X, y).rule_.recall >= 0.9
    assert np.isnan(FBetaClassifier(LINEAR).fit([[0], [1], [2], [3]], [0, 0, 1, 1]).held_out_score_)
    frozen = FrozenEstimator(LinearSVC().fit([[0], [9]], [0, 1]))
    lucky = FBetaClassifier(frozen, min_precision=1, confidence=None)
    assert np.isnan(lucky.fit(np.c_[:10], [1, 1] + [0] * 7 + [1]).held_out_score_)


def test_it_is_searched_pickled_and_threaded():
    pipeline = make_pipeline(StandardScaler(), FBetaClassifier(LINEAR, cv=2, random_state=1))
    grid = {"fbetaclassifier__estimator__tol": [1e-2, 1e-4], "fbetaclassifier__beta": [2]}
    best = ms.GridSearchCV(pipeline, grid, cv=2).fit(X, y).best_estimator_
    assert_array_equal(pickle.loads(pickle.dumps(best)).predict(X), best.predict(X))
    with joblib.parallel_config("threading"):
        threaded = sklearn.clone(best).set_params(fbetaclassifier__n_jobs=2).fit(X, y)
    assert threaded[-1].rule_ == best[-1].rule_


def test_metadata_routing(calls):
    with sklearn.config_context(enable_metadata_routing=True):
        inner = make_pipeline(Recorder().set_fit_request(sample_weight=True))
        model = FBetaClassifier(inner, cv=ms.GroupKFold(2))
        model.set_fit_request(sample_weight=True, groups=True)
        make_pipeline(model).fit(X, y, sample_weight=np.ones(300), groups=np.arange(300) // 3)
    assert [weights.sum() for _, weights, _ in calls] == [300, 150, 150]


class Doubled(RidgeClassifier):
    def decision_function(self, X):
        return np.tile(super().decision_function(X), 2)


@pytest.mark.parametrize(
    ("keywords", "data", "error", "message"),
    [
        ({"method": "best"}, (X, y), ValueError, "method must be"),
        ({"method": "expected", "max_rate": 0.1}, (X, y), ValueError, "takes no max_rate"),
        ({"estimator": LinearRegression()}, (X, y), TypeError, "neither predict_proba"),
        ({"estimator": KNeighborsClassifier()}, (X, y, y + 1), TypeError, "no sample_weight"),
        ({"average": "samples"}, (X, y), ValueError, "needs a matrix"),
        ({"pos_label": 2}, (X, y), ValueError, "pos_label is 2"),
        ({"pos_label": 1}, (X3, y3), ValueError, "only to two classes"),
        ({"min_recall": 0.5}, (X3, y3), ValueError, "exclusive classes"),
        ({"cv": 0.5}, (X, y), TypeError, "cv must be an integer"),
        ({"cv": [([0], [1])]}, (X, y), ValueError, "no split"),
        ({"cv": [([0, 1], [2])]}, (X, y, None, np.arange(300) % 2), ValueError, "both sides"),
        (
            {"estimator": Doubled()},
            (X, np.arange(300) % 3),
            ValueError,
            "6 scores for 3 classes",
        ),
    ],
)
def test_bad_input(keywords, data, error, message):
    with pytest.raises(error, match=message):
        FBetaClassifier(**{"estimator": LINEAR} | keywords).fit(*data)


def test_a_column_of_labels_is_scored_as_it_was_fitted():
    column = pd.DataFrame({"label": y})
    with pytest.warns(DataConversionWarning):
        model = FBetaClassifier(LINEAR).fit(X, column)
    assert model.score(X, column) == model.score(X, y)


def test_with_two_classes_the_score_of_their_pair_is_taken():
    pairs = SVC(decision_function_shape="ovo")
    assert FBetaClassifier(pairs).fit(X, y).rule_ == FBetaClassifier(SVC()).fit(X, y).rule_


def test_errors_about_a_fitted_model_say_what_would_work():
    fitted = GaussianNB().fit(X, y)
    with pytest.raises(ValueError, match="FrozenEstimator"):
        FBetaClassifier(fitted, cv="prefit").fit(X, y)
    with pytest.raises(ValueError, match="y has 2, but the frozen estimator knows only 0, 1"):
        FBetaClassifier(FrozenEstimator(fitted)).fit(X, y + 1)
