"""A rule for a run and its judgements serves new queries, whose documents are new too."""

import numpy as np
import polars as pl
import pytest

import fbeta
from fbeta._assess.evaluate import Recommendation


def write_run(name, seed):
    rng = np.random.default_rng(seed)
    run = pl.DataFrame(
        {
            "query": [f"q{row // 8}" for row in range(480)],
            "doc": [f"{name}-{row % 40}" for row in range(480)],
            "score": rng.random(480).round(4),
        }
    )
    run.write_csv(f"{name}.csv")
    is_relevant = rng.random(480) < run["score"].to_numpy() ** 2
    run.filter(is_relevant).drop("score").write_csv(f"{name}-relevant.csv")
    return run


@pytest.mark.parametrize("approach", ["plugin", "top_k", "decide", "decide_calibrated", "expected"])
def test_the_shell_and_python_select_the_same_new_documents(run, monkeypatch, approach):
    verdict = Recommendation(approach, "", True)
    monkeypatch.setattr("fbeta._assess.evaluate.recommend", lambda *_, **__: verdict)
    write_run("old", 0)
    new = write_run("new", 1)
    files = "old.csv --truth old-relevant.csv"
    told = run(f"evaluate {files} --by query --zero-division 1 -o rule.json").out
    assert ("That is the top 4." in told) == (approach == "top_k")
    assert "warning" not in run("apply rule.json new.csv --by query -o out.csv").err

    selected = pl.read_csv("out.csv")["selected"].to_numpy()
    assert 0.2 < selected.mean() < 0.8
    in_python = fbeta.load("rule.json").predict(new["score"], by=new["query"])
    np.testing.assert_array_equal(in_python, selected)
