"""`at_most_one` in the library."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.model_selection import GroupShuffleSplit

import fbeta
from tests.matching import twins

SAMPLE = Path(__file__).parent.parent / "samples" / "rule-3-matching.json"
METHODS = "auto", "empirical"


def tangle(rng, size, key_count):
    """The keys of a few distinct pairs, most of which have rivals."""
    return np.divmod(rng.choice(20, size, replace=False), 4)[:key_count]


def predict(rule, problem):
    return rule.predict(problem.scores, at_most_one=problem.keys)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("key_count", [1, 2])
def test_empirical_is_the_best_cut_of_greedy_pairing(rng, key_count):
    for _ in range(60):
        keys = tangle(rng, 12, key_count)
        truth = rng.random(12) < 0.4
        scores = rng.integers(-3, 3, 12)
        settings = {"method": "empirical", "missed_positives": 2, "lower_is_positive": False}
        rule = fbeta.tune(truth, scores, at_most_one=keys, **settings)

        cuts = [twins.greedy(scores, keys) & (scores >= cut) for cut in range(3, -4, -1)]
        best = max(cuts, key=lambda selected: twins.f1(truth, selected, missed=2))
        assert np.array_equal(rule.predict(scores, at_most_one=keys), best)
        assert rule.tuning_score == pytest.approx(twins.f1(truth, best, missed=2))


@pytest.mark.parametrize("keys", [[[0, 0, 0, 1, 1, 2]], [[0, 0, 1, 1, 2, 2], [0, 1, 1, 2, 2, 3]]])
def test_without_cycles_the_cut_is_on_exact_chances(rng, keys):
    keys = tuple(np.array(keys))
    document = json.loads(SAMPLE.read_text())
    for _ in range(30):
        scores = rng.random(6)
        cut = rng.normal()
        document["matching"] |= {"keys": len(keys), "cut": cut}
        chances = twins.chances(np.exp(10 * scores - 5), keys)
        expected = twins.greedy(chances, keys) & (logit(chances) >= cut)
        assert np.array_equal(fbeta.load(document).predict(scores, at_most_one=keys), expected)


@pytest.mark.parametrize(
    "rescale",
    [np.positive, lambda s: expit(4 * s), lambda s: -np.exp(-s), lambda s: 1e200 * (s + 50)],
    ids=["margins", "probabilities", "distances", "huge"],
)
def test_the_default_beats_greedy_pairing_on_other_records(draw, rescale):
    old, new = (each._replace(scores=rescale(each.scores)) for each in (draw(300), draw(2000)))
    rules = [fbeta.tune(old.truth, old.scores, at_most_one=old.keys, method=m) for m in METHODS]
    default, greedy = (predict(rule, new) for rule in rules)
    assert twins.is_matching(default, new.keys)
    assert twins.f1(new.truth, default) > twins.f1(new.truth, greedy) + 0.03


@pytest.mark.parametrize("method", METHODS)
def test_ties_do_not_depend_on_the_order_of_rows_or_the_type_of_keys(draw, rng, method):
    truth, scores, keys = draw()
    scores = scores.round()
    rule = fbeta.tune(truth, scores, at_most_one=keys, method=method)

    order = rng.permutation(len(truth))
    texts = [[str(key) for key in each[order]] for each in keys]
    assert fbeta.tune(truth[order], scores[order], at_most_one=texts, method=method) == rule
    shuffled = rule.predict(scores[order], at_most_one=texts)
    assert np.array_equal(shuffled, rule.predict(scores, at_most_one=keys)[order])


@pytest.mark.parametrize(
    "keys", [[-1, -1, -2, "a"], [b"\xff", b"\xff", b"a", b"b"], [*"\udcff\udcffab"]]
)
def test_any_objects_are_keys(keys):
    decision = fbeta.decide([0.9, 0.1, 0.9, 0.9], at_most_one=np.array(keys, object))
    assert decision.selected.tolist() == [True, False, True, True]


@pytest.mark.parametrize("last", [["a", "b"], [-1, -2]], ids=["text", "one hash"])
def test_many_scattered_keys_are_told_apart(last):
    """In CPython, -1 and -2 have the same hash."""
    keys = np.array([*range(150_000), *range(150_000), *last], object)
    rule = fbeta.tune([0, 1], [0.2, 0.6], at_most_one=[0, 1], method="empirical")
    selected = rule.predict(np.ones(len(keys)), at_most_one=keys)
    assert np.flatnonzero(selected == 0).tolist() == [*range(150_000, 300_000)]


def test_scores_beyond_the_tuning_range_keep_their_order(draw):
    truth, scores, keys = draw()
    rule = fbeta.tune(truth, scores, at_most_one=keys)
    beyond = scores.max() + np.array([1, 4])
    assert rule.predict(beyond, at_most_one=([0, 0], [0, 1])).tolist() == [False, True]


def test_an_unlabelled_pair_is_still_a_rival():
    keys = [*"aabc"]
    settings = {"ignore_index": -1, "method": "empirical"}
    assert (
        fbeta.tune([1, -1, 1, 0], [0.8, 0.9, 0.7, 0.1], at_most_one=keys, **settings).recall == 0.5
    )


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("truth", "scores", "score"),
    [
        ([], [], 0),
        ([1], [0.3], 1),
        ([0, 0], [0.1, 0.2], 0),
        ([1, 1], [0, 0], 1),
        ([1, 0], [1, np.nextafter(1, 0)], 1),
        ([1, 0], [1e308, -1e308], 1),
    ],
)
def test_degenerate_input(method, truth, scores, score):
    keys = np.arange(len(truth)), np.arange(len(truth))
    rule = fbeta.load(fbeta.tune(truth, scores, at_most_one=keys, method=method).to_dict())
    assert rule.tuning_score == score
    assert rule.predict(scores, at_most_one=keys).sum() == sum(truth)


def test_decide_selects_the_survivors_that_expect_most(rng):
    for _ in range(10):
        keys = tangle(rng, 6, key_count=2)
        proba = rng.random(6) * rng.choice([1e-3, 0.25], 6)
        decision = fbeta.decide(proba, at_most_one=keys, zero_division=0)

        cuts = [twins.greedy(proba, keys) & (proba >= cut) for cut in proba]
        best = max(twins.expected_f1(proba, selected) for selected in cuts)
        assert twins.is_matching(decision.selected, keys)
        assert decision.expected == pytest.approx(best)
        assert twins.expected_f1(proba, decision.selected) == pytest.approx(best)


def test_decide_weighs_probabilities_that_ignore_their_rivals(draw):
    keys = [*"aabc"], [*"xyyz"]
    decision = fbeta.decide([0.8, 0.9, 0.8, 0.1], at_most_one=keys)
    assert decision.selected.tolist() == [True, False, True, False]
    assert not decision.exact

    truth, scores, keys = draw(1000)
    proba = fbeta.calibrate(truth, scores, logits=True).predict(scores)
    selected = fbeta.decide(proba, at_most_one=keys).selected
    assert twins.f1(truth, selected) > twins.f1(truth, fbeta.decide(proba).selected) + 0.15
    turned = fbeta.decide(-logit(proba), at_most_one=keys, logits=True, lower_is_positive=True)
    assert np.array_equal(turned.selected, selected)


@pytest.mark.parametrize("cv", [5, GroupShuffleSplit(3, random_state=0)])
def test_evaluate_recommends_a_matching(draw, cv):
    truth, scores, keys = draw()
    settings = {"at_most_one": keys, "lower_is_positive": True}
    found = fbeta.evaluate(truth, -scores, cv=cv, **settings)
    assert list(found.held_out) == ["auto", "empirical", "threshold"]
    assert found.recommended == "auto"
    assert found.rule == fbeta.tune(truth, -scores, **settings | found.tune_keywords)


def test_evaluate_recommends_a_threshold_if_records_have_several_partners(draw):
    truth, scores, keys = draw(partners=3)
    with pytest.warns(UserWarning, match=f"{truth.sum()} of {truth.sum()} true pairs .100.0%."):
        found = fbeta.evaluate(truth, scores, at_most_one=keys)
    assert found.recommended == "threshold"
    assert "without at_most_one" in found.reason
    assert found.rule == fbeta.tune(truth, scores, **{"at_most_one": keys} | found.tune_keywords)


def test_held_out_predictions_are_a_matching(rng):
    """Every pair is true, so recall tells how many were selected. Only 20 fit in a matching."""
    keys = np.divmod(rng.choice(60 * 20, 300, replace=False), 20)
    with pytest.warns(UserWarning, match="breaks at_most_one"):
        found = fbeta.evaluate(np.ones(300), rng.random(300), at_most_one=keys, metric="recall")
    assert found.held_out["auto"].estimate <= 20 / 300


def test_evaluate_compares_the_approaches_that_can_meet_a_floor(draw):
    truth, scores, keys = draw()
    assert list(fbeta.evaluate(truth, scores, at_most_one=keys, min_recall=0.95).held_out) == [
        "threshold"
    ]
    with pytest.raises(ValueError, match="cannot be certified"):
        fbeta.evaluate(truth, scores, at_most_one=keys, min_precision=0.9999)


def test_a_floor_holds_on_other_records(draw):
    new = draw(3000)
    precisions = []
    for truth, scores, keys in (draw() for _ in range(20)):
        rule = fbeta.tune(truth, scores, at_most_one=keys, min_precision=0.85)
        precisions.append(new.truth[predict(rule, new)].mean())
    assert rule.certificate == {"confidence": 0.9, "min_precision": 0.85, "exact": False}
    assert np.mean(np.less(precisions, 0.85)) <= 0.15


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"at_most_one": ([*"aba"], [1, 2, 1])}, r"the pair \('a', 1\) at both 0 and 2"),
        ({"at_most_one": ([1, 2, 3], [1, 2])}, r"at_most_one\[1\] needs a key for each of 3 pairs"),
        ({"at_most_one": np.eye(3)[:, :2]}, r"pass two keys as \(left, right\)"),
        ({"at_most_one": [(1, 1), (1, 2), (2, 1)]}, "or two as .left, right., not 3"),
        ({"at_most_one": ["a", None, "b"]}, r"missing value: at_most_one\[1\] is None"),
        ({"at_most_one": "left"}, "not the name 'left'"),
        ({"at_most_one": pd.Series([1, 1, 2], [2, 1, 0])}, "different pandas indexes"),
        ({"by": [1, 1, 2]}, "leave out by"),
        ({"max_items": 1}, "leave out max_items"),
        ({"groups": [1, 2, 2]}, "groups must keep together"),
        ({"method": "plugin"}, "use method='auto' or method='empirical'"),
    ],
)
def test_bad_input_is_refused(keywords, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fbeta.tune([1, 0, 1], pd.Series([0.9, 0.2, 0.8]), **{"at_most_one": [1, 1, 2]} | keywords)


def test_a_rule_takes_just_the_keys_that_it_was_tuned_with():
    rule = fbeta.load(SAMPLE)
    for keys in None, [1, 2]:
        with pytest.raises(ValueError, match="one to one, so it needs at_most_one"):
            rule.predict([0.9, 0.8], at_most_one=keys)
    with pytest.raises(ValueError, match="needs at_most_one"):
        rule.predict(0.9)
    with pytest.raises(ValueError, match=r"scores\[1\] is nan"):
        rule.predict([0.9, np.nan], at_most_one=([1, 2], [1, 2]))
    with pytest.raises(ValueError, match="a dense vector"):
        rule.predict(np.eye(2), at_most_one=([1, 2], [1, 2]))
    with pytest.raises(ValueError, match="leave out at_most_one"):
        fbeta.tune([0, 1], [0.2, 0.6]).predict([0.9, 0.8], at_most_one=[1, 1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"keys": 3}, "matching.keys"),
        ({"curve": {"scores": [1, 0], "log_weights": [0, 1]}}, "must be increasing"),
        ({"curve": {"scores": [0, 1], "log_weights": [0]}}, "a number for each"),
    ],
)
def test_a_damaged_file_is_refused(change, message):
    document = json.loads(SAMPLE.read_text())
    document["matching"] |= change
    with pytest.raises(ValueError, match=message):
        fbeta.load(document)
