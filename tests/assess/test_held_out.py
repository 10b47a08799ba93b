import subprocess
import sys

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special

from fbeta import evaluate, score, tune
from fbeta._assess import cross_validation
from fbeta._data.folds import stratified_folds
from tests.cases import NAMES, binary_cases, classified, held_out, labelled


@pytest.mark.parametrize("name", sorted(set(NAMES) - {"weighted"}))
def test_leaving_one_out_agrees_with_a_loop(rng, name):
    y, proba, keywords = binary_cases(rng, 25)[name]
    keywords["zero_division"] = 0
    weights, predicted = keywords.pop("sample_weight", np.ones(25)), []
    for row in range(25):
        rest = np.arange(25) != row
        rule = tune(y[rest], proba[rest], **keywords, sample_weight=weights[rest])
        predicted.append(rule.predict(proba[[row]])[0])
    found = held_out(y, proba, cv=25, **keywords, sample_weight=weights)
    assert found.score.estimate == pytest.approx(
        score(y, predicted, **keywords, sample_weight=weights)
    )


@pytest.mark.filterwarnings("ignore:the scores are all equal")
@pytest.mark.parametrize(
    "keywords", [{}, {"beta": 30}, {"min_precision": 0.25}, {"min_recall": 1}, {"max_rate": 0}]
)
@pytest.mark.parametrize(
    "form",
    [
        lambda p: p,
        lambda p: p.round(1).astype(np.float32),
        lambda p: (1000 * p).astype(int) - 500,
        lambda p: np.zeros_like(p),
    ],
)
def test_the_shortcut_for_long_vectors_changes_nothing(monkeypatch, rng, form, keywords):
    y, proba = labelled(rng, (1500,))
    keywords = keywords | {"confidence": None}
    expected = held_out(y, form(proba), **keywords)
    monkeypatch.setattr(cross_validation, "_LONG", 0)
    assert held_out(y, form(proba), **keywords) == expected


def test_it_is_not_optimistic(rng):
    errors = []
    for seed in range(150):
        y = rng.random(100) < 0.1
        scores = rng.normal(size=100) + 1.5 * y
        rule, found = tune(y, scores), held_out(y, scores, random_state=seed)
        tp, fp = special.ndtr(np.array([1.5, 0]) - rule.threshold) * [0.1, 0.9]
        errors.append(
            np.array([rule.tuning_score, found.score.estimate]) - 2 * tp / (tp + fp + 0.1)
        )
    tuning, held = np.mean(errors, axis=0)
    assert abs(held) < tuning / 4


def test_forms_of_one_problem_agree(rng):
    y, proba = labelled(rng, (80, 3))
    expected = held_out(y, proba, average="macro")
    frames = [pd.DataFrame(each, columns=list("abc")) for each in (y, proba)]
    assert held_out(frames[0][list("cab")], frames[1], average="macro") == expected
    assert held_out(np.where(y, "a", "b"), proba, average="macro", pos_label="a") == expected
    for pair in ((y, sparse.csc_array(proba)), (sparse.csr_matrix(y), proba)):
        assert held_out(*pair, average="macro") == expected
    assert held_out(*map(sparse.csr_matrix, (y, proba)), average="macro") == expected


def test_classes_may_lie_on_any_axis(rng):
    y, proba = classified(rng, (20, 6))
    keywords = {"method": "empirical", "zero_division": 0}
    last = held_out(y, proba, class_axis=2, axis=1, ignore_class=0, **keywords)
    first = np.moveaxis(proba, 2, 0)
    names = np.array(["x", "b", "a"])
    keywords |= {"classes": names, "ignore_class": "x"}
    assert held_out(names[y], first, class_axis=0, axis=2, **keywords) == last


@pytest.mark.parametrize(
    ("keywords", "missed", "of_tested"),
    [
        ({"average": "macro"}, [4, 8], [3, 6]),
        ({"average": "samples"}, [1, 2, 3, 4], [2, 3, 4]),
        ({"by": np.array([["a"] * 2, ["b"] * 2, ["c"] * 2, ["b"] * 2])}, [4, 1, 7], [1, 7]),
    ],
)
def test_missed_positives_are_shared_out(keywords, missed, of_tested):
    y = np.array([[1, 0], [0, 1], [1, 0], [0, 1]])
    found = evaluate(y, y * 0.9, cv=[([0], [1, 2, 3])], missed_positives=missed, **keywords)
    of_rest = {name: value[1:] if name == "by" else value for name, value in keywords.items()}
    expected = score(y[1:], y[1:], missed_positives=of_tested, **of_rest)
    assert found.held_out["default"].estimate == pytest.approx(expected)


def test_folds_keep_units_whole_and_spread_rare_labels(rng):
    y, _ = labelled(rng, (100, 2))
    y[:, 1] = np.arange(100) < 5
    assert sorted(stratified_folds(y, None, 5, 0)[:5]) == [0, 1, 2, 3, 4]
    units = rng.integers(20, size=100)
    dealt = stratified_folds(y[:, 0], units, 5, 0)
    assert len(set(zip(units, dealt, strict=True))) == len(set(units))


def test_the_rows_of_a_key_are_dealt_as_a_group_is(rng):
    y, proba = labelled(rng, (100,))
    keywords = {"by": np.arange(100) // 4, "zero_division": 1}
    assert held_out(y, proba, **keywords) == held_out(y, proba, **keywords, groups=keywords["by"])


def test_long_sorted_input_is_dealt_evenly():
    dealt = stratified_folds(np.zeros(1_000_003, bool), None, 5, 0)
    assert len(dealt) == 1_000_003
    assert np.bincount(dealt[-100_000:]) == pytest.approx(20_000, rel=0.15)


def test_too_little_gives_none():
    assert held_out([0, 1, 1], [0.1, 0.5, 0.9]) is None
    assert held_out([0] * 9 + [1], np.arange(10)) is None
    assert held_out([1, 1] + [0] * 7 + [1], np.arange(10), min_precision=1, confidence=None) is None


def test_errors_name_the_users_own_row():
    with pytest.raises(ValueError, match=r"scores\[17\] is nan"):
        held_out([0, 1] * 10, np.where(np.arange(20) == 17, np.nan, 0.5))
    with pytest.raises(TypeError, match="compute"):
        held_out([0, 1], da.arange(2.0))


@pytest.mark.compiled
def test_it_loads_nothing_slow():
    code = """
import sys
from fbeta._assess.held_out import tune_with_held_out
assert tune_with_held_out([0, 1] * 10, [0.1, 0.8] * 10).held_out
assert not {"sklearn", "scipy.stats", "scipy.optimize"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("form", "keywords"),
    [
        (lambda p: p, {}),
        (lambda p: (p**3).astype(np.float32), {"beta": 2}),
        (lambda p: np.round(1.3 * p, 1).clip(0, 1), {}),
        (lambda p: 1 - 1e-9 * (1 - p), {}),
        (lambda p: 50 * special.logit(p), {"logits": True}),
        (lambda p: p, {"min_precision": 0.6, "confidence": None}),
    ],
)
def test_the_shortcut_gives_each_approach_its_held_out_score(monkeypatch, rng, form, keywords):
    y, proba = labelled(rng, (40_000,))
    expected = evaluate(y, form(proba), **keywords).held_out
    monkeypatch.setattr(cross_validation, "_LONG", 0)
    found = evaluate(y, form(proba), **keywords).held_out
    assert list(found) == list(expected)
    for name, interval in expected.items():
        if name in ("plugin", "decide_calibrated"):  # Their calibrations have other bins.
            assert found[name].estimate == pytest.approx(interval.estimate, abs=1e-3)
        else:
            assert found[name] == interval
