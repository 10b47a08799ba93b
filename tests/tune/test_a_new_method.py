"""The steps of docs/architecture.md for adding a method, taken with the page's own example."""

import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression

import fbeta
from fbeta._tune.methods import METHODS
from tests.cli.conftest import run as run

PAGE = Path(__file__).parents[2] / "docs" / "architecture.md"
RNG = np.random.default_rng(0)
SCORES = RNG.beta(1, 4, (200, 3))
TRUTH = RNG.random(SCORES.shape) < SCORES
Y, P = TRUTH[:, 0], SCORES[:, 0]


@pytest.fixture(autouse=True)
def _registered(monkeypatch):
    section = PAGE.read_text(encoding="utf-8").partition("## Add a method")[2]
    module = {}
    exec(re.search(r"```python\n(.*?)```", section, re.DOTALL)[1], module)
    monkeypatch.setitem(METHODS, "prevalence", module["PREVALENCE"])


@pytest.mark.parametrize(("truth", "scores"), [(Y, P), (TRUTH, SCORES)])
@pytest.mark.parametrize("turned", [False, True])
def test_its_rule_has_figures_and_is_saved(truth, scores, turned):
    measure = {"average": "binary" if truth.ndim == 1 else "macro"}
    given = 1 - scores if turned else scores
    rule = fbeta.tune(truth, given, method="prevalence", lower_is_positive=turned, **measure)
    selected = scores >= truth.mean()
    assert rule.tuning_score == pytest.approx(fbeta.score(truth, selected, **measure))
    assert np.shape(rule.threshold) == np.shape(rule.recall) == truth.shape[1:]
    assert np.array_equal(fbeta.load(rule.to_dict()).predict(given), selected)


def test_evaluate_sets_it_beside_the_others():
    assert 0 < fbeta.evaluate(Y, P).held_out["prevalence"].estimate < 1
    assert "prevalence" not in fbeta.evaluate(Y, P, min_recall=0.3).held_out


def test_the_wrapper_takes_it():
    model = fbeta.FBetaClassifier(LogisticRegression(), method="prevalence").fit(SCORES, Y)
    assert model.rule_.threshold == pytest.approx(Y.mean())


def test_the_command_takes_it(run):
    pl.DataFrame({"label": Y, "score": P}).write_csv("scores.csv")
    run("tune scores.csv --method prevalence -o rule.json")
    applied = run("apply rule.json scores.csv -o out.csv --json")
    assert applied.json["selected_count"] == np.sum(Y.mean() <= P)


@pytest.mark.parametrize(
    ("truth", "scores", "keywords", "message"),
    [
        (Y, P, {"min_recall": 0.5}, "takes no min_recall"),
        (TRUTH.argmax(axis=1), SCORES, {"average": "macro"}, "not for exclusive classes"),
        (Y, 5 * P, {}, "must be probabilities"),
        (Y, 1 - (P + Y) / 2, {}, "point the wrong way"),
    ],
)
def test_what_it_does_not_claim_is_refused(truth, scores, keywords, message):
    with pytest.raises(ValueError, match=message):
        fbeta.tune(truth, scores, method="prevalence", **keywords)
