"""Lists of cases of different sizes."""

import numpy as np
import pytest

import fbeta
from tests.conventions import twins
from tests.networks import network

SHAPES = {2: [(6, 7), (4, 9), (8, 3), (5, 5)] * 3, 3: [(3, 4, 5), (2, 6, 3), (4, 4, 4)] * 4}


def cases(ndim):
    drawn = [network(1, 3, shape, seed=seed) for seed, shape in enumerate(SHAPES[ndim])]
    return [truth[0] for truth, _ in drawn], [proba[0] for _, proba in drawn]


@pytest.mark.parametrize("ndim", [2, 3])
@pytest.mark.parametrize("keywords", [{}, {"class_axis": 1}, {"min_items": 30}], ids=str)
def test_each_case_is_decided_as_it_is_alone(ndim, keywords):
    _, proba = cases(ndim)
    keywords = keywords | {"axis": tuple(range(-ndim, 0)), "zero_division": 1, "presence": "peak"}
    together = fbeta.decide(proba, **keywords)
    alone = [fbeta.decide(case[None], **keywords) for case in proba]
    for at, each in enumerate(alone):
        np.testing.assert_array_equal(together.selected[at], each.selected[0])
        if "class_axis" in keywords:
            np.testing.assert_array_equal(together.labels[at], each.labels[0])
    assert together.expected == pytest.approx(np.mean([each.expected for each in alone]))
    assert f"of {sum(case.size for case in proba):,}," in repr(together)
    keywords.pop("min_items", None)
    again = fbeta.expected_score(proba, together.selected, **keywords)
    assert again == pytest.approx(together.expected)


def test_classes_may_come_last_and_a_set_may_span_the_cases():
    _, proba = cases(2)
    last = [np.moveaxis(case, 0, -1) for case in proba]
    flat = np.concatenate([case.reshape(-1, 3) for case in last])
    labels = fbeta.decide(last, class_axis=-1, presence="independent").labels
    joined = np.concatenate([case.ravel() for case in labels])
    np.testing.assert_array_equal(joined, fbeta.decide(flat, class_axis=1).labels)


@pytest.mark.parametrize("ndim", [2, 3])
def test_scores_and_intervals_are_by_case(ndim):
    truth, proba = cases(ndim)
    predicted = [case.argmax(axis=0) for case in proba]
    pairs = [[(y == c, p == c) for c in range(3)] for y, p in zip(truth, predicted, strict=True)]
    keywords = {"axis": tuple(range(1, ndim + 1)), "classes": range(3), "zero_division": np.nan}
    slow = twins.mean_by_case(pairs, np.nan)
    assert fbeta.score(truth, predicted, **keywords) == pytest.approx(slow)
    assert fbeta.interval(truth, predicted, **keywords).estimate == pytest.approx(slow)
    assert fbeta.compare(truth, truth, predicted, **keywords).difference == pytest.approx(1 - slow)


@pytest.mark.parametrize("method", ["empirical", "plugin", "expected"])
@pytest.mark.parametrize("exclusive", [False, True])
def test_a_rule_is_tuned_on_lists_and_applied_to_them(method, exclusive):
    truth, proba = cases(2)
    keywords = {"axis": (-2, -1), "zero_division": 1}
    if not exclusive:
        truth, proba = [case == 1 for case in truth], [case[1] for case in proba]
    rule = fbeta.tune(truth, proba, method=method, class_axis=1 if exclusive else None, **keywords)
    predicted = rule.predict(proba)
    assert [case.shape for case in predicted] == SHAPES[2]
    score = fbeta.score(truth, predicted, classes=range(3) if exclusive else None, **keywords)
    assert score == pytest.approx(rule.tuning_score)


def test_evaluate_holds_out_whole_cases():
    truth, proba = cases(2)
    keywords = {"axis": (-2, -1), "zero_division": 1}
    found = fbeta.evaluate(truth, proba, class_axis=1, cv=2, **keywords)
    argmax = fbeta.score(truth, [p.argmax(axis=0) for p in proba], classes=range(3), **keywords)
    assert found.held_out["default"].estimate == pytest.approx(argmax)
    decided = fbeta.decide(proba, class_axis=1, **keywords).labels
    score = fbeta.score(truth, decided, classes=range(3), **keywords)
    assert found.held_out["decide"].estimate == pytest.approx(score)
    assert "default (argmax)" in repr(found)


def test_faults_name_the_case():
    truth, proba = cases(2)
    keywords = {"axis": (-2, -1), "class_axis": 1}
    with pytest.raises(ValueError, match=r"y_true\[1\] needs the shape \(4, 9\), but has \(9, 4\)"):
        fbeta.tune([truth[0], truth[1].T, *truth[2:]], proba, **keywords)
    with pytest.raises(ValueError, match="an array for each of 12 cases"):
        fbeta.tune(truth[1:], proba, **keywords)
    with pytest.raises(ValueError, match=r"proba\[1\] has the shape \(2, 4, 9\)"):
        fbeta.decide([proba[0], proba[1][:2]], **keywords)
    proba[2][1, 4, 2] = np.nan
    with pytest.raises(ValueError, match=r"proba\[2\]\[1, 4, 2\] is nan"):
        fbeta.decide(proba, **keywords)
    proba[2][1, 4, 2] = 7
    with pytest.raises(ValueError, match=r"proba\[2\]\[1, 4, 2\] is 7"):
        fbeta.decide(proba, **keywords)
