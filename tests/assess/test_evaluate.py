import pickle

import numpy as np
import pytest
from scipy import sparse, special

from fbeta import decide, evaluate, interval, score, tune
from fbeta._assess.evaluate import recommend
from fbeta._core.measures import FBeta
from fbeta._tune.methods import METHODS
from tests.cases import NAMES, binary_cases, classified, held_out, labelled


def rare(rng, n):
    proba = special.expit(rng.normal(-4, 1.7, n))
    return rng.random(n) < proba, proba


@pytest.mark.parametrize("name", NAMES)
def test_each_figure_is_that_of_its_approach(rng, name):
    y, proba, keywords = binary_cases(rng, 40)[name]
    keywords["zero_division"] = 1
    found = evaluate(y, proba, **keywords)
    assert found.held_out["default"] == interval(y, proba >= 0.5, **keywords)
    assert found.held_out["empirical"] == held_out(y, proba, **keywords).score
    assert ("shared" in found.held_out) == (name == "macro")
    assert found.recommended in found.held_out
    if name not in ("weights", "weighted"):
        selected = decide(proba, **keywords).selected
        assert found.held_out["decide"].estimate == score(y, selected, **keywords)


def test_class_weighted_scores_are_caught(rng):
    y, proba = rare(rng, 3000)
    inflated = special.logit(proba) + 3.5
    found = evaluate(y, inflated, logits=True)
    scores = {name: result.estimate for name, result in found.held_out.items()}
    assert scores["decide_calibrated"] > scores["decide"] + 0.1
    assert found.recommended not in ("default", "decide")
    assert found.decisive
    assert "clearly above the default cut" in found.reason
    assert found.miscalibration.significant
    assert found.miscalibration.expected_positives == pytest.approx(special.expit(inflated).sum())
    assert f"where there are {y.sum()}" in repr(found)
    assert pickle.loads(pickle.dumps(found)) == found


def test_calibrated_scores_are_cleared(rng):
    y, proba = rare(rng, 3000)
    found = evaluate(y, proba)
    fault = found.miscalibration
    assert "no clear miscalibration" in fault.summary
    assert np.dot(fault.weight, fault.observed) == pytest.approx(y.mean())
    gaps = np.abs(np.subtract(fault.predicted, fault.observed))
    assert fault.error == pytest.approx(gaps @ fault.weight)
    assert found.tune_keywords == {"method": found.recommended}
    assert found.rule == tune(y, proba, **found.tune_keywords)
    assert found.rule.threshold < 0.4


def test_overconfidence_is_caught_though_the_total_is_right(rng):
    log_odds = rng.normal(size=2000)
    fault = evaluate(rng.random(2000) < special.expit(log_odds), 4 * log_odds, logits=True)
    assert fault.miscalibration.summary.count("on average. Calibrate") == 1


def test_a_few_rows_cannot_tell(rng):
    found = evaluate(*labelled(rng, (30,)))
    assert not found.decisive
    assert "cannot tell" in found.reason


@pytest.mark.parametrize(
    ("scores", "trust_raw", "expected", "words"),
    [
        ({"default": 0.5, "plugin": 0.52, "empirical": 0.55}, True, "plugin", "steadiest"),
        ({"default": 0.55, "plugin": 0.552, "empirical": 0.5}, True, "default", "as good as any"),
        ({"default": 0.2, "plugin": 0.5, "empirical": 0.502}, True, "plugin", "and simpler"),
        ({"default": 0.401, "plugin": 0.499, "empirical": 0.502}, True, "plugin", "simpler; the"),
        ({"default": 0.2, "plugin": 0.5, "decide": 0.55}, True, "decide", "from the plug-in"),
        ({"default": 0.2, "plugin": 0.5, "decide": 0.55}, False, "plugin", "(0.200)."),
    ],
)
def test_the_recommendation(scores, trust_raw, expected, words):
    def p_value(a, b):
        return float(scores[a] - scores[b] < 0.1)

    descriptions = {name: method.description for name, method in METHODS.items()}
    chosen, reason, _ = recommend(scores, p_value, FBeta(), descriptions, trust_raw=trust_raw)
    assert chosen == expected
    assert words in reason


@pytest.mark.parametrize("average", ["macro", "micro", "weighted"])
def test_classes(rng, average):
    y, proba = classified(rng, (60,))
    names, keywords = np.array(["a", "b", "c"]), {"average": average}
    keywords["sample_weight"] = rng.uniform(1, 2, 60)
    found = evaluate(names[y], np.log(proba), logits=True, **keywords)
    assert found.held_out["default"] == interval(y, proba.argmax(axis=1), **keywords)
    assert not found.miscalibration.significant


def test_sparse_scores_and_keys(rng):
    y, proba = labelled(rng, (40, 4))
    dense = evaluate(y, proba, average="samples", zero_division=0)
    stored = evaluate(*map(sparse.csr_array, (y, proba)), average="samples", zero_division=0)
    keyed = evaluate(y.ravel(), proba.ravel(), by=np.arange(160) // 4, zero_division=0)
    for name, result in dense.held_out.items():
        assert stored.held_out[name].estimate == pytest.approx(result.estimate)
    assert keyed.held_out["decide"].low == pytest.approx(dense.held_out["decide"].low)


def test_groups_widen_the_intervals(rng):
    groups = np.repeat(np.arange(40), 6)
    y, proba = (each[groups] for each in labelled(rng, (40,)))
    wide, narrow = (evaluate(y, proba, groups=g).held_out["plugin"] for g in (groups, None))
    assert wide.high - wide.low > 2 * (narrow.high - narrow.low)


@pytest.mark.parametrize(
    ("y", "scores", "keywords", "message"),
    [
        ([0, 1] * 5, range(10), {}, "logits=True"),
        ([0, 1], [0.1, 0.9], {}, "too few"),
        ([0, 1], [0.1, 0.9], {"cv": 1}, "cv must be at least 2"),
        ([0, 1], np.eye(2), {"class_axis": 1, "pos_label": 1}, "pos_label"),
        ([0, 1], np.eye(2), {}, r"\[:, 1\]"),
    ],
)
def test_bad_input(y, scores, keywords, message):
    with pytest.raises(ValueError, match=message):
        evaluate(y, scores, **keywords)


def test_the_rule_has_the_score_that_it_claims_under_the_weighted_average():
    measure = {"average": "weighted", "metric": "mcc", "zero_division": 0}
    for seed in range(10):
        rng = np.random.default_rng(seed)
        y = rng.random((60, 8)) < np.linspace(0.1, 0.6, 8)
        scores = np.clip(0.1 + 0.15 * y + 0.04 * rng.normal(size=y.shape), 0, 1)
        rule = evaluate(y, scores, **measure).rule
        assert rule.tuning_score == pytest.approx(score(y, rule.predict(scores), **measure))


def test_long_sorted_rows_have_their_positives_in_every_fold():
    y = np.arange(2**18 + 1) < 15
    assert held_out(y, np.where(y, 0.3, 0.01)).score.estimate == 1
