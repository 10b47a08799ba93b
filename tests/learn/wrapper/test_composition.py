"""`FBetaClassifier` around, and within, other estimators and splitters."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import model_selection as ms
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_blobs, make_classification, make_multilabel_classification
from sklearn.ensemble import (
    BaggingClassifier,
    StackingClassifier,
    VotingClassifier,
)
from sklearn.feature_selection import RFE, SelectKBest, chi2
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from fbeta import FBetaClassifier, FBetaLogisticRegression, FBetaSVC

LINEAR = LogisticRegression()
TREE = DecisionTreeClassifier(min_samples_leaf=3, random_state=0)
X, y = make_classification(300, n_features=5, weights=[0.85], class_sep=0.7, random_state=0)
X3, y3 = make_blobs(90, centers=[[0, 0], [5, 0], [0, 5]], random_state=0)
XM, Y = make_multilabel_classification(120, n_classes=3, allow_unlabeled=False, random_state=0)


class HomeMade(ClassifierMixin, BaseEstimator):
    def __init__(self, base):
        self.base = base

    def fit(self, X, y):
        self._model = clone(self.base).fit(X, y)
        self.classes_ = self._model.classes_
        return self

    def decision_function(self, X):
        return self._model.decision_function(X)


def svc(shape):
    return SVC(kernel="linear", decision_function_shape=shape)


def search(model, **grid):
    return ms.GridSearchCV(model, grid, cv=2)


WRAPPERS = {
    "none": svc,
    "search": lambda shape: search(svc(shape), C=[1]),
    "the search's choice": lambda shape: search(SVC(), decision_function_shape=[shape]),
    "nested": lambda shape: make_pipeline(StandardScaler(), search(make_pipeline(svc(shape)))),
    "frozen": lambda shape: FrozenEstimator(search(svc(shape)).fit(X3, y3)),
    "elimination": lambda shape: RFE(svc(shape), n_features_to_select=2),
    "stack": lambda shape: StackingClassifier([("bayes", GaussianNB())], svc(shape), cv=2),
    "home-made": lambda shape: HomeMade(svc(shape)),
    "home-made bag": lambda shape: HomeMade(BaggingClassifier(svc(shape), 2, random_state=0)),
}


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_pair_scores_are_refused_behind_any_wrapper(wrap):
    with pytest.raises(ValueError, match="set decision_function_shape='ovr'"):
        FBetaClassifier(wrap("ovo"), cv=2).fit(X3, y3)
    assert FBetaClassifier(wrap("ovr"), cv=2).fit(X3, y3).score(X3, y3) > 0.9


@pytest.mark.parametrize(
    "inner",
    [
        search(svc("ovo"), decision_function_shape=["ovr"]),
        StackingClassifier([("pairs", svc("ovo"))], LinearSVC(), cv=2),
        make_pipeline(RFE(svc("ovo"), n_features_to_select=2), LinearSVC()),
        OneVsRestClassifier(svc("ovo")),
        CalibratedClassifierCV(OneVsRestClassifier(svc("ovo")), cv=2),
    ],
)
def test_pair_scores_that_are_not_passed_on_do_no_harm(inner):
    assert FBetaClassifier(inner, cv=2).fit(X3, y3).score(X3, y3) > 0.9


ENSEMBLES = {
    "voting": lambda model: VotingClassifier([("tuned", model)]),
    "stacking": lambda model: StackingClassifier([("tuned", model)], cv=2, stack_method="predict"),
    "bagging": lambda model: BaggingClassifier(model, 1, bootstrap=False),
}


@pytest.mark.parametrize("ensemble", ENSEMBLES.values(), ids=ENSEMBLES)
def test_within_an_ensemble_pos_label_is_a_position(ensemble):
    words = np.where(y, "fraud", "ok")
    by_name = FBetaClassifier(LINEAR, pos_label="fraud", cv=2)
    with pytest.raises(ValueError, match=r"renumber the classes.* pos_label=0 for the earlier"):
        ensemble(by_name).fit(X, words)
    by_position = ensemble(FBetaClassifier(LINEAR, pos_label=0, cv=2)).fit(X, words)
    (inner,) = by_position.estimators_
    by_name.set_params(random_state=inner.random_state)  # Bagging draws one, which moves the folds.
    assert inner.rule_.recall == by_name.fit(X, words).rule_.recall


def test_labels_one_and_two_are_tuned_rightly_around_or_within_a_vote():
    labels = 2 - y
    alone = FBetaClassifier(LINEAR, pos_label=1).fit(X, labels)
    within = VotingClassifier([("tuned", FBetaClassifier(LINEAR, pos_label=0))])
    around = FBetaClassifier(VotingClassifier([("linear", LINEAR)], voting="soft"), pos_label=1)
    assert_array_equal(within.fit(X, labels).predict(X), alone.predict(X))
    assert_array_equal(around.fit(X, labels).predict(X), alone.predict(X))


@pytest.mark.parametrize(
    "wrap",
    [
        OneVsRestClassifier,
        lambda model: VotingClassifier([("only", model)], voting="soft"),
        lambda model: BaggingClassifier(model, 1, bootstrap=False),
        lambda model: CalibratedClassifierCV(model, cv=2),
    ],
)
def test_a_wrapper_that_reads_scores_goes_inside(wrap):
    outside = wrap(FBetaClassifier(LINEAR, min_recall=0.95, confidence=None, cv=2)).fit(X, y)
    assert_array_equal(outside.predict(X), wrap(LINEAR).fit(X, y).predict(X))
    inside = FBetaClassifier(wrap(LINEAR), min_recall=0.95, confidence=None, cv=2).fit(X, y)
    assert inside.predict(X)[y == 1].mean() > outside.predict(X)[y == 1].mean() + 0.2


def test_a_model_for_each_label_keeps_its_rule():
    each = MultiOutputClassifier(FBetaClassifier(LINEAR, beta=3, cv=2)).fit(XM, Y)
    first = FBetaClassifier(LINEAR, beta=3, cv=2).fit(XM, Y[:, 0])
    assert_array_equal(each.predict(XM)[:, 0], first.predict(XM))


@pytest.mark.parametrize("learner", [FBetaSVC, FBetaLogisticRegression])
def test_one_against_the_rest_keeps_a_learners_threshold(learner):
    labels = np.c_[y3 == 1, y3 == 2]
    each = OneVsRestClassifier(learner(beta=3)).fit(X3, labels)
    assert_array_equal(each.predict(X3)[:, 0], learner(beta=3).fit(X3, labels[:, 0]).predict(X3))


class Backwards(LogisticRegression):
    """Lists its classes from last to first."""

    def fit(self, X, y):
        super().fit(X, -y)
        self.classes_ = -self.classes_
        return self


@pytest.mark.parametrize("data", [(X, y), (X3, y3)])
def test_scores_follow_the_wrappers_order_of_classes(data):
    features = data[0]
    model = FBetaClassifier(Backwards()).fit(*data)
    usual = FBetaClassifier(LINEAR).fit(*data)
    assert_allclose(model.predict_proba(features), usual.predict_proba(features), atol=1e-6)
    assert_allclose(model.decision_function(features), usual.decision_function(features), atol=1e-6)


@pytest.mark.parametrize(
    ("name", "keywords"),
    [
        ("MultilabelStratifiedKFold", {"shuffle": True}),
        ("MultilabelStratifiedShuffleSplit", {"test_size": 0.5}),
        ("RepeatedMultilabelStratifiedKFold", {"n_repeats": 2}),
    ],
)
def test_a_splitter_of_labels_gets_the_matrix(name, keywords):
    splitters = pytest.importorskip("iterstrat.ml_stratifiers")
    cv = getattr(splitters, name)(n_splits=2, random_state=0, **keywords)
    listed = FBetaClassifier(GaussianNB(), cv=list(cv.split(XM, Y))).fit(XM, Y)
    assert FBetaClassifier(GaussianNB(), cv=cv).fit(XM, Y).rule_ == listed.rule_


def test_a_splitter_of_classes_is_known_by_what_it_takes():
    class Balanced(ms.StratifiedKFold):
        pass

    renamed = FBetaClassifier(LINEAR, cv=Balanced(3)).fit(XM, Y)
    assert renamed.rule_ == FBetaClassifier(LINEAR, cv=ms.StratifiedKFold(3)).fit(XM, Y).rule_


def test_a_shuffled_split_takes_a_combination_of_labels_that_occurs_once():
    labels = np.c_[y, np.arange(300) % 2, np.arange(300) % 2]
    labels[np.flatnonzero(y)[0]] = [1, 1, 0]
    cv = ms.StratifiedShuffleSplit(2, test_size=0.5, random_state=0)
    features = np.c_[X, labels[:, 1]]
    assert FBetaClassifier(LINEAR, cv=cv).fit(features, labels).score(features, labels) > 0.8


@pytest.mark.parametrize(
    "inner",
    [
        make_pipeline(SelectKBest(k=5), TREE),
        search(make_pipeline(SelectKBest(k=5), TREE)),
        make_pipeline(RFE(LinearSVC(), n_features_to_select=19), TREE),
    ],
)
def test_a_step_that_takes_no_matrix_is_copied_for_each_label(inner):
    model = FBetaClassifier(inner, cv=2).fit(XM, Y)
    expected = clone(inner).fit(XM, Y[:, 1]).predict_proba(XM)[:, 1]
    assert_array_equal(model.predict_proba(XM)[:, 1], expected)


def test_a_step_that_takes_a_matrix_gets_it():
    inner = make_pipeline(SelectKBest(chi2, k=5), TREE)
    model = FBetaClassifier(inner, cv=2).fit(XM, Y)
    assert_array_equal(model.estimator_.predict(XM), clone(inner).fit(XM, Y).predict(XM))


def test_a_model_that_fails_either_way_gives_its_first_reason():
    inner = MultiOutputClassifier(LINEAR)
    with pytest.raises(ValueError, match="contains NaN"):
        FBetaClassifier(inner, cv=2).fit(np.where(XM > 8, np.nan, XM), Y)


@pytest.mark.parametrize(
    "inner",
    [
        XGBClassifier(n_estimators=5, n_jobs=1),
        XGBClassifier(n_estimators=5, n_jobs=1, objective="multi:softprob", num_class=4),
        LogisticRegression(class_weight={1: 2}),
    ],
)
def test_a_fold_may_lack_a_class_that_the_model_insists_on(inner):
    labels = np.array([0, 2, 3])[y3]
    labels[0] = 1
    model = FBetaClassifier(inner, cv=3, zero_division=0)
    model.fit(X3, labels, sample_weight=np.ones(90))
    assert np.mean(model.predict(X3) == labels) > 0.9
    # The class of one row can never be right out of fold, and the other three can.
    assert 0.65 < model.held_out_score_ <= 0.75


def test_a_fold_may_lack_a_label_that_the_model_insists_on():
    labels = np.c_[Y, np.arange(120) == 3]
    theirs = FBetaClassifier(MultiOutputClassifier(LINEAR), cv=3).fit(XM, labels)
    own = FBetaClassifier(LINEAR, cv=3).fit(XM, labels)
    assert_allclose(theirs.predict_proba(XM), own.predict_proba(XM))
    assert np.mean(theirs.predict(XM) == own.predict(XM)) > 0.97


def test_xgboost_fits_a_matrix_of_labels_itself():
    inner = XGBClassifier(n_estimators=5, n_jobs=1)
    model = FBetaClassifier(inner, cv=2).fit(XM, Y)
    assert_allclose(model.predict_proba(XM), clone(inner).fit(XM, Y).predict_proba(XM))
