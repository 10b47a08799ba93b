"""The micro and weighted averages of exclusive classes, in `decide` and in `tune`."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

import fbeta
from tests.conventions import twins


def relations(rows, seed):
    """Class 0 is "no relation", and the model is calibrated."""
    rng = np.random.default_rng(seed)
    proba = rng.dirichlet([3, 0.6, 0.4, 0.2], rows)
    return (rng.random((rows, 1)) > proba.cumsum(axis=1)).sum(axis=1), proba


@pytest.mark.parametrize("beta", [0.5, 2])
@pytest.mark.parametrize("ignored", [None, 0])
@pytest.mark.parametrize("seed", range(3))
def test_the_micro_decision_is_the_best_of_all(beta, ignored, seed):
    p = np.random.default_rng(seed).dirichlet([2, 1, 0.7], 3)
    counted = [c for c in range(3) if c != ignored]
    every = twins.expected_class_averages(p, counted, "micro", beta=beta)
    found = fbeta.decide(p, class_axis=1, average="micro", ignore_class=ignored, beta=beta)
    assert found.exact
    assert found.expected == pytest.approx(max(every.values()))
    assert found.expected == pytest.approx(every[tuple(found.labels)])


@pytest.mark.parametrize("seed", range(3))
def test_the_other_averages_say_that_they_are_not_exact_and_come_close(seed):
    p = np.random.default_rng(seed).dirichlet([2, 1, 0.7], 3)
    keywords = {"class_axis": 1, "average": "micro", "ignore_class": 0, "metric": "jaccard"}
    jaccard = fbeta.decide(p, **keywords)
    every = twins.expected_class_averages(p, [1, 2], "micro", jaccard=True)
    assert jaccard.expected == pytest.approx(every[tuple(jaccard.labels)])
    assert jaccard.expected > max(every.values()) - 0.02
    assert fbeta.expected_score(p, [1, 0, 2], **keywords) == pytest.approx(every[1, 0, 2])

    weighted = fbeta.decide(p, class_axis=1, average="weighted", zero_division=0)
    every = twins.expected_class_averages(p, [0, 1, 2], "weighted")
    assert every[tuple(weighted.labels)] > max(every.values()) - 0.05
    assert not jaccard.exact
    assert not weighted.exact


@pytest.mark.parametrize("on_log_scale", [False, True])
def test_no_cut_on_the_background_beats_the_tuned_rule(on_log_scale):
    truth, proba = relations(60, 0)
    scores = np.log(proba) if on_log_scale else proba
    evidence = scores[:, 1:].max(axis=1) - on_log_scale * scores[:, 0]
    likeliest = 1 + scores[:, 1:].argmax(axis=1)
    candidates = [likeliest * (evidence >= cut) for cut in evidence] + [scores.argmax(axis=1)]
    best = max(twins.class_average(truth, each, [1, 2, 3], "micro") for each in candidates)
    rule = fbeta.tune(truth, scores, average="micro", ignore_class=0, classes=range(4))
    assert rule.tuning_score >= best - 1e-12  # The plug-in's candidates may do better still.
    reached = twins.class_average(truth, rule.predict(scores), [1, 2, 3], "micro")
    assert reached == pytest.approx(rule.tuning_score)


@pytest.mark.parametrize(("average", "ignored"), [("micro", 0), ("weighted", None)])
def test_on_new_rows_every_way_beats_argmax(average, ignored):
    truth, proba = relations(6000, 1)
    new_truth, new_proba = relations(6000, 2)
    keywords = {"average": average, "ignore_class": ignored}

    def score(predicted):
        labels = [c for c in range(4) if c != ignored]
        return f1_score(new_truth, predicted, average=average, labels=labels)

    argmax = score(new_proba.argmax(axis=1))
    assert score(fbeta.decide(new_proba, class_axis=1, **keywords).labels) > argmax
    for method in ("empirical", "plugin"):
        assert (
            score(fbeta.tune(truth, proba, method=method, **keywords).predict(new_proba)) > argmax
        )


def test_the_plug_in_rule_undoes_class_weights_whatever_the_order_of_the_columns():
    truth, proba = relations(3000, 3)
    weighted = proba / proba.mean(axis=0)
    weighted /= weighted.sum(axis=1, keepdims=True)
    names = np.array(list("abcd"))
    frame = pd.DataFrame(weighted, columns=names)[list("cadb")]
    rule = fbeta.tune(names[truth], frame, average="macro", method="plugin", classes=names)
    honest = fbeta.tune(truth, proba, average="macro", method="plugin")
    assert rule.tuning_score == pytest.approx(honest.tuning_score, abs=0.015)
    loaded = fbeta.load(rule.to_dict())
    for scores in (frame, frame.to_numpy(), frame[list("abcd")]):
        score = fbeta.score(names[truth], loaded.predict(scores), average="macro")
        assert score == pytest.approx(rule.tuning_score)


def test_the_micro_average_takes_no_presence():
    p = np.array([[0.2, 0.8], [0.7, 0.3]])
    keywords = {"class_axis": 1, "average": "micro", "presence": 0.1}
    with pytest.raises(ValueError, match="pools; pass only one of them"):
        fbeta.decide(p, **keywords)
    with pytest.raises(ValueError, match="pools; pass only one of them"):
        fbeta.expected_score(p, [1, 0], **keywords)
