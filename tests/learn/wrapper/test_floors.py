"""`FBetaClassifier` with certificates, floors for each label and other measures."""

import numpy as np
import pytest
from sklearn.datasets import make_classification, make_multilabel_classification
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import RepeatedKFold

import fbeta
from fbeta import FBetaClassifier

X, y = make_classification(400, n_features=5, random_state=0)


def cost(tp, fp, fn, tn):
    return -fp - 5 * fn


@pytest.mark.parametrize("keywords", [{"metric": "mcc"}, {"metric": cost}, {"min_precision": 0.8}])
def test_a_frozen_model_gets_the_rule_of_tune(keywords):
    frozen = FrozenEstimator(LogisticRegression().fit(X[:100], y[:100]))
    model = FBetaClassifier(frozen, method="empirical", **keywords).fit(X[100:], y[100:])
    rule = fbeta.tune(y[100:], frozen.predict_proba(X[100:])[:, 1], **keywords)
    assert (model.rule_.threshold, model.rule_.certificate) == (rule.threshold, rule.certificate)
    assert model.score(X[100:], y[100:]) == pytest.approx(rule.tuning_score)


def test_a_label_out_of_reach_is_skipped():
    features, labels = make_multilabel_classification(200, n_classes=2, random_state=0)
    floors = {"min_recall": [0.1, 1], "max_rate": 0.3, "infeasible": "skip"}
    with pytest.warns(UserWarning, match="floors cannot be certified for 1 of 2 labels") as caught:
        model = FBetaClassifier(LogisticRegression(max_iter=500), **floors).fit(features, labels)
    assert len(caught) == 1
    assert model.predict(features).any(axis=0).tolist() == [True, False]


@pytest.mark.parametrize(
    ("parameters", "arguments"),
    [
        ({}, {}),
        ({}, {"groups": np.arange(400) // 2}),
        ({}, {"sample_weight": 1.0 + np.arange(400) % 3}),
        ({"method": "plugin"}, {}),
        ({"cv": RepeatedKFold(n_splits=2, n_repeats=2, random_state=0)}, {}),
    ],
)
def test_floors_are_certified_by_default(parameters, arguments):
    model = FBetaClassifier(LogisticRegression(), min_recall=0.96, **parameters)
    rule = model.fit(X, y, **arguments).rule_
    assert rule.certificate == {"confidence": 0.9, "min_recall": 0.96, "exact": False}
    bare = model.set_params(confidence=None).fit(X, y, **arguments).rule_
    assert bare.certificate is None
    assert rule.recall > bare.recall >= 0.96


def test_copies_are_no_further_evidence():
    copies = np.repeat(np.arange(40), 9)
    model = FBetaClassifier(LogisticRegression(), min_recall=0.96)
    with pytest.raises(ValueError, match=r"cannot be certified.*confidence=None"):
        model.fit(X[copies], y[copies])
    assert model.set_params(confidence=None).fit(X[copies], y[copies]).rule_.recall >= 0.96


def test_expected_takes_only_overlaps():
    with pytest.raises(ValueError, match="not MCC"):
        FBetaClassifier(LogisticRegression(), metric="mcc", method="expected").fit(X, y)
