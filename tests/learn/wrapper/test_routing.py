"""`FBetaClassifier` with scikit-learn's metadata routing on."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import model_selection as ms
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.metrics import f1_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fbeta import FBetaClassifier

X, y = make_classification(240, n_features=5, weights=[0.8], class_sep=0.7, random_state=0)
WEIGHTS = 1 + 4.0 * y
GROUPS = np.arange(240) // 4


@pytest.fixture(autouse=True)
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


class Noting(GaussianNB):
    def fit(self, X, y, sample_weight=None, note=None):
        self.weights_ = sample_weight
        self.note_ = note
        return super().fit(X, y)


def tuned_with(weights):
    with sklearn.config_context(enable_metadata_routing=False):
        return FBetaClassifier(Noting()).fit(X, y, sample_weight=weights).rule_


def test_declined_weights_go_to_the_tuning_alone():
    declining = Noting().set_fit_request(sample_weight=False)
    model = FBetaClassifier(declining).fit(X, y, sample_weight=WEIGHTS)
    assert model.estimator_.weights_ is None
    assert model.rule_ == tuned_with(WEIGHTS) != tuned_with(None)
    model = FBetaClassifier(make_pipeline(declining)).fit(X, y, sample_weight=WEIGHTS)
    assert model.estimator_[-1].weights_ is None


def test_weights_may_go_to_the_model_alone():
    model = FBetaClassifier(Noting().set_fit_request(sample_weight=True))
    make_pipeline(model.set_fit_request(sample_weight=False)).fit(X, y, sample_weight=WEIGHTS)
    assert_array_equal(model.estimator_.weights_, WEIGHTS)
    assert model.rule_ == tuned_with(None)


def test_an_alias_is_honoured_through_an_outer_pipeline():
    model = FBetaClassifier(Noting().set_fit_request(sample_weight="costs", note=True))
    model.set_fit_request(sample_weight=True)
    make_pipeline(model).fit(X, y, sample_weight=WEIGHTS, costs=WEIGHTS + 1, note="hello")
    assert_array_equal(model.estimator_.weights_, WEIGHTS + 1)
    assert model.estimator_.note_ == "hello"
    assert model.rule_ == tuned_with(WEIGHTS)


def test_a_model_that_makes_no_request_gets_what_it_does_without_routing():
    model = FBetaClassifier(Noting()).fit(X, y, sample_weight=WEIGHTS, groups=GROUPS, note="hello")
    assert_array_equal(model.estimator_.weights_, WEIGHTS)
    assert model.estimator_.note_ == "hello"
    with pytest.raises(TypeError, match="takes no sample_weight"):
        FBetaClassifier(KNeighborsClassifier()).fit(X, y, sample_weight=WEIGHTS)


def test_nothing_is_dropped_in_silence():
    pipeline = make_pipeline(StandardScaler(), Noting())
    with pytest.raises(UnsetMetadataPassedError):
        FBetaClassifier(pipeline).fit(X, y, sample_weight=WEIGHTS)
    with pytest.raises(TypeError, match="unexpected argument"):
        FBetaClassifier(pipeline).fit(X, y, misspelt=1)
    inner = Noting().set_fit_request(note=False)
    with pytest.raises(TypeError, match=r"set_fit_request\(note=True\)"):
        FBetaClassifier(inner).fit(X, y, note=1)
    assert FBetaClassifier(inner.set_fit_request(note=True)).fit(X, y, note=1).estimator_.note_ == 1


def test_groups_reach_an_inner_search_and_the_splitter(rng):
    labels = (rng.random(60) < 0.4)[GROUPS]
    features = GROUPS[:, None]
    search = ms.GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1]}, cv=ms.GroupKFold(2))
    model = FBetaClassifier(search, cv=ms.GroupKFold(2))
    outer = ms.cross_validate(
        model,
        features,
        labels,
        cv=ms.GroupKFold(2),
        params={"groups": GROUPS},
        return_estimator=True,
    )
    for fitted in outer["estimator"]:  # Where a group leaks, its label is remembered exactly.
        assert fitted.estimator_.best_score_ < 0.8
        assert fitted.held_out_score_ < 0.8


def test_a_splitter_may_ask_for_groups_by_another_name():
    cv = ms.GroupKFold(3).set_split_request(groups="site")
    aliased = FBetaClassifier(Noting(), cv=cv).fit(X, y, site=GROUPS)
    plain = FBetaClassifier(Noting(), cv=ms.GroupKFold(3)).fit(X, y, groups=GROUPS)
    assert aliased.rule_ == plain.rule_
    assert aliased.held_out_score_ == plain.held_out_score_


def test_the_wrapper_may_ask_for_its_weights_by_another_name():
    model = FBetaClassifier(Noting()).set_fit_request(sample_weight="costs")
    scaler = StandardScaler(with_mean=False, with_std=False).set_fit_request(sample_weight=True)
    make_pipeline(scaler, model).fit(X, y, sample_weight=np.ones(240), costs=WEIGHTS)
    assert model.rule_ == tuned_with(WEIGHTS)


def test_requests_deep_in_a_pipeline_are_passed_outwards():
    scaler = StandardScaler().set_fit_request(sample_weight="exposure")
    columns = make_column_transformer((scaler, [0, 1, 2, 3, 4]))
    model = FBetaClassifier(make_pipeline(columns, Noting()), cv=2)
    make_pipeline(model).fit(X, y, exposure=WEIGHTS)
    means = model.estimator_[0].named_transformers_["standardscaler"].mean_
    assert_allclose(means, np.average(X, axis=0, weights=WEIGHTS))


@pytest.mark.parametrize("inner", [Noting(), make_pipeline(Noting())])
def test_weights_reach_score_and_not_a_fit_that_declines_them(inner):
    model = FBetaClassifier(inner).set_fit_request(sample_weight=False)
    model.set_score_request(sample_weight=True)
    train = np.arange(160)
    test = np.arange(160, 240)
    search = ms.GridSearchCV(model, {}, cv=[(train, test)]).fit(X, y, sample_weight=WEIGHTS)
    predicted = model.fit(X[train], y[train]).predict(X[test])
    expected = f1_score(y[test], predicted, sample_weight=WEIGHTS[test])
    assert search.best_score_ == pytest.approx(expected)
    assert make_pipeline(model).score(X[test], y[test], WEIGHTS[test]) == pytest.approx(expected)
