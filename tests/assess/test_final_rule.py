"""`Evaluation.rule` and `tune_keywords` do what `evaluate` recommends."""

import threading
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

import fbeta

TUNED = {
    "plugin": {"method": "plugin"},
    "empirical": {"method": "empirical"},
    "shared": {"average": "binary", "axis": 0},
}


@pytest.fixture
def frames(rng):
    p = rng.beta(0.7, 2, (300, 3))
    y = np.where(rng.random(p.shape) < p**1.5, "on", "off")
    return pd.DataFrame(y, columns=[*"abc"])[[*"cab"]], pd.DataFrame(p, columns=[*"abc"])


@pytest.mark.parametrize("approach", TUNED)
def test_a_tuned_rule_keeps_the_measure_labels_and_columns(frames, recommend, approach):
    recommend(approach)
    asked = {"beta": 3, "average": "macro", "pos_label": "on", "sample_weight": np.arange(300)}
    found = fbeta.evaluate(*frames, **asked)
    assert found.tune_keywords == TUNED[approach]
    assert found.rule == fbeta.tune(*frames, **asked | TUNED[approach])
    assert (found.rule.beta, found.rule.labels) == (3, ("off", "on"))


@pytest.mark.parametrize("average", ["macro", "micro", "samples"])
@pytest.mark.parametrize("logits", [False, True])
def test_the_default_cut_is_a_rule(frames, recommend, average, logits):
    recommend("default")
    y, p = frames
    asked = {"average": average, "pos_label": "on", "zero_division": 1}
    scores = logit(p) if logits else p
    found = fbeta.evaluate(y, scores, **asked, logits=logits)
    assert (found.rule.predict(scores) == np.where(p >= 0.5, "on", "off")).all()
    assert found.rule.tuning_score == pytest.approx(found.held_out["default"].estimate)


def test_argmax_is_a_rule(rng, recommend):
    recommend("default")
    p = rng.dirichlet([3, 1, 0.5], 200)
    y = np.array([*"xyz"])[(rng.random((200, 1)) > p.cumsum(axis=1)).sum(axis=1)]
    found = fbeta.evaluate(y, p, average="macro", ignore_class="x")
    assert (found.rule.predict(p) == np.array([*"xyz"])[p.argmax(axis=1)]).all()
    assert found.rule.tuning_score == pytest.approx(found.held_out["default"].estimate)


@pytest.mark.parametrize("approach", ["decide", "decide_calibrated"])
def test_deciding_on_a_batch_has_no_rule(frames, recommend, approach):
    recommend(approach)
    found = fbeta.evaluate(*frames, average="macro", pos_label="on")
    assert (found.rule, found.tune_keywords) == (None, None)


def test_threads_that_evaluate_silence_no_other_warning(frames):
    y, p = frames[0].a == "on", frames[1].a
    filters = list(warnings.filters)
    threads = [threading.Thread(target=fbeta.evaluate, args=(y, p)) for _ in range(3)]
    for thread in threads:
        thread.start()
    while any(thread.is_alive() for thread in threads):
        with pytest.raises(UserWarning, match="no true and no predicted"):
            fbeta.score([0], [0])
    assert warnings.filters == filters


@pytest.mark.parametrize("scale", [1e-200, 1e-290, 1e90])
def test_the_scale_of_the_weights_is_no_matter(frames, scale):
    y, p = frames[0].a == "on", frames[1].a
    weights = 1.0 + np.arange(300) % 3

    def limits(weights):
        return [
            fbeta.interval(y, p > 0.3, sample_weight=weights).low,
            fbeta.compare(y, p > 0.3, p > 0.5, sample_weight=weights).high,
            fbeta.evaluate(y, p, sample_weight=weights).held_out["empirical"].low,
        ]

    assert limits(weights * scale) == pytest.approx(limits(weights))
