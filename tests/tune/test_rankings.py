"""Scores that mean little until they are compared within their query."""

import math
import statistics
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse, special

import fbeta

SAMPLE = Path(__file__).parent.parent / "samples" / "rule-3-standing.json"


class Run:
    """Each query has its own level and spread, and from 1 to 8 documents that stand out."""

    def __init__(self, seed, count=120, depth=30):
        rng = np.random.default_rng(seed)
        self.truth = np.arange(depth) < rng.integers(1, 9, (count, 1))
        self.truth = rng.permuted(self.truth, axis=1)
        merit = 3 * self.truth + rng.normal(size=self.truth.shape)
        self.scores = rng.uniform(20, 60, (count, 1)) + rng.uniform(1, 4, (count, 1)) * merit
        self.by = np.repeat(np.arange(count), depth)

    def tune(self, **keywords):
        keywords = {"method": "expected", "logits": True} | keywords
        return fbeta.tune(self.truth.ravel(), self.scores.ravel(), by=self.by, **keywords)

    def predict(self, rule):
        return rule.predict(self.scores.ravel(), by=self.by).reshape(self.truth.shape)

    def score(self, rule, **keywords):
        return fbeta.score(self.truth, self.predict(rule), axis=1, **keywords)


def standing_of(rule):
    return rule.to_dict()["set_rule"].get("standing")


def twin_log_odds(scores, standing):
    """The model of docs/saved-files.md, for the logits of one set."""
    top = sorted(scores, reverse=True)[: standing["depth"]]
    for score in scores:
        standard = gap = 0
        if top[0] > top[-1]:
            standard = (score - statistics.mean(top)) / statistics.pstdev(top)
            gap = (score - top[0]) / (top[0] - top[-1])
        rank = sum(other > score for other in scores) + (scores.count(score) + 1) / 2
        features = score, standard, gap, -math.log(rank)
        yield standing["intercept"] + np.dot(standing["slopes"], features)


@pytest.mark.parametrize("seed", range(3))
def test_a_saved_rule_follows_its_twin_on_ties_and_on_sets_of_any_size(seed):
    rng = np.random.default_rng(seed)
    by = rng.permutation(np.repeat(np.arange(60), rng.integers(1, 20, 60)))
    scores = rng.integers(-6, 30, len(by)) / 10
    scores[by < 5] = 0.1
    rule = fbeta.load(SAMPLE)
    log_odds = np.empty(len(by))
    for key in range(60):
        log_odds[by == key] = list(twin_log_odds(scores[by == key].tolist(), standing_of(rule)))
    # A coverage of a quarter doubles beta.
    decision = fbeta.decide(log_odds, by=by, logits=True, beta=2, zero_division=0)
    np.testing.assert_array_equal(rule.predict(scores, by=by), decision.selected)


@pytest.mark.parametrize("keywords", [{}, {"beta": 2}, {"metric": "jaccard"}])
def test_evaluate_beats_a_fixed_k_on_new_queries_with_a_rule_that_tune_finds(keywords):
    old, new = Run(0), Run(1)
    keywords = keywords | {"missed_positives": np.arange(120) % 3}
    found = fbeta.evaluate(
        old.truth.ravel(), old.scores.ravel(), by=old.by, logits=True, cv=3, **keywords
    )
    assert found.rule == old.tune(**found.tune_keywords, **keywords)
    assert fbeta.load(found.rule.to_dict()) == found.rule
    ranks = (-new.scores).argsort().argsort()
    best_k = max(fbeta.score(new.truth, ranks < k, axis=1, **keywords) for k in range(1, 12))
    assert new.score(found.rule, **keywords) > best_k + 0.02


def test_a_small_lead_is_not_given_up_for_a_simpler_rule(monkeypatch):
    monkeypatch.setattr("fbeta._assess.evaluate._NEGLIGIBLE", 0.5)
    run = Run(0)
    found = fbeta.evaluate(run.truth, run.scores, axis=1, logits=True, cv=2)
    assert found.recommended == "expected"


def test_keys_rows_sparse_rows_and_distances_give_one_answer():
    run = Run(0)
    expected = run.predict(run.tune())
    keywords = {"axis": 1, "method": "expected", "logits": True}
    rule = fbeta.tune(run.truth, -run.scores, lower_is_positive=True, **keywords)
    np.testing.assert_array_equal(rule.predict(-run.scores), expected)
    stored = sparse.csr_array(np.vstack([run.scores, np.zeros(30)]))
    predicted = fbeta.tune(run.truth, stored[:-1], **keywords).predict(stored).toarray()
    np.testing.assert_array_equal(predicted, np.vstack([expected, np.zeros(30)]))


def test_padding_is_not_compared():
    run = Run(0)
    sizes = np.arange(120) % 30 + 1
    truth = [row[:size] for row, size in zip(run.truth, sizes, strict=True)]
    scores = [row[:size] for row, size in zip(run.scores, sizes, strict=True)]
    keywords = {"method": "expected", "logits": True, "zero_division": 0}
    listed = fbeta.tune(truth, scores, axis=1, **keywords)
    by = np.repeat(np.arange(120), sizes)
    keyed = fbeta.tune(np.concatenate(truth), np.concatenate(scores), by=by, **keywords)
    assert standing_of(listed)["slopes"] == pytest.approx(standing_of(keyed)["slopes"], abs=0.01)
    assert listed.tuning_score == pytest.approx(keyed.tuning_score, abs=0.002)


def test_a_selection_is_the_top_of_its_ranking_even_if_the_top_is_seldom_right():
    run = Run(0)
    run.truth[np.arange(120), run.scores.argmax(axis=1)] = False
    rule = run.tune(zero_division=0)
    assert min(standing_of(rule)["slopes"]) == 0
    ranked = np.take_along_axis(run.predict(rule), (-run.scores).argsort(), axis=1)
    assert np.all(ranked[:, :-1] >= ranked[:, 1:])


def test_queries_without_an_answer_stay_empty_though_every_score_is_large():
    old, new = Run(0), Run(1)
    for run in old, new:
        run.truth[:40] = False
        run.scores[:40] = 15 + run.scores[:40] / 20
    predicted = new.predict(old.tune(zero_division=1))
    assert predicted[:40].any(axis=1).mean() < 0.2 < 0.8 < predicted[40:].any(axis=1).mean()


def test_a_query_with_one_item_or_equal_scores_gets_an_answer():
    assert Run(0).tune().predict([30.0] * 4, by=[*"abbb"]).all()


def test_a_deeper_ranking_gets_the_same_answer(rng):
    run = Run(0)
    rule = run.tune()
    expected = run.predict(rule)
    deeper = np.hstack([run.scores, rng.uniform(-20, 0, (120, 70))])
    predicted = rule.predict(deeper.ravel(), by=np.repeat(np.arange(120), 100)).reshape(120, 100)
    np.testing.assert_array_equal(predicted[:, :30], expected)


def test_a_run_that_is_cut_short_gets_a_warning():
    with pytest.warns(UserWarning, match="pass the top 30, or tune it on the top 10"):
        Run(1, depth=10).predict(Run(0).tune())


def test_missed_positives_lengthen_the_selection():
    run = Run(0)
    assert run.tune(missed_positives=3 * run.truth.sum(axis=1)).rate > 1.1 * run.tune().rate


def test_probabilities_that_need_no_comparing_get_none(rng):
    proba = rng.beta(0.5, 3, 3000)
    by = rng.integers(300, size=3000)
    rule = fbeta.tune(rng.random(3000) < proba, proba, by=by, method="expected", zero_division=1)
    assert standing_of(rule) is None


def test_a_cosine_may_stray_below_zero_but_not_be_nan():
    run = Run(0)
    run.scores = special.expit(run.scores / 20 - 2)
    rule = run.tune(logits=False)
    run.scores[0, 0] = -0.02
    assert not run.predict(rule)[0, 0]
    run.scores[0, 1] = np.nan
    with pytest.raises(ValueError, match=r"scores\[1\] is nan"):
        run.predict(rule)


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"slopes": [1, 1, 1]}, "slopes"),
        ({"slopes": [1, 1, 1, -1]}, "slopes"),
        ({"depth": 0}, "depth"),
    ],
)
def test_a_damaged_standing_is_refused(change, field):
    document = fbeta.load(SAMPLE).to_dict()
    document["set_rule"]["standing"] |= change
    with pytest.raises(ValueError, match=field):
        fbeta.load(document)
