"""Void labels, sets that are left out, and the methods for many labels and classes."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

import fbeta


def columns(names, values):
    return dict(zip(names, values.T, strict=True))


@pytest.fixture
def classes(run, rng):
    """Tokens, of which some are void, also in tokens.csv."""
    p = rng.dirichlet([2, 1, 1], 120).round(4)
    y = np.array([rng.choice(3, p=row / row.sum()) for row in p])
    y[::7] = -100
    pl.DataFrame({"label": y} | columns(["p_0", "p_1", "p_2"], p)).write_csv("tokens.csv")
    return y, p


@pytest.mark.parametrize("is_joined", [False, True])
def test_void_rows_are_as_if_absent(run, rng, is_joined):
    p = rng.random(60).round(3)
    table = pl.DataFrame({"id": range(60), "user": np.arange(60) % 7, "score": p})
    table = table.with_columns(w=rng.integers(1, 4, 60), label=np.float64(rng.random(60) < p))
    is_void = rng.random(60) < 0.3
    table.filter(~is_void).write_csv("clean.csv")
    table = table.with_columns(label=np.where(is_void, -1, table["label"]))
    table.write_csv("void.csv")
    table.select("id", "label")[::-1].write_csv("truth.csv")
    table.drop("label").write_csv("scores.csv")
    source = "scores.csv --truth truth.csv" if is_joined else "void.csv"
    flags = "--by user --sample-weight w --zero-division 1 --json"
    found = run(f"tune {source} --ignore-index -1 {flags}").json
    clean = run(f"tune clean.csv {flags}").json
    assert (found["threshold"], found["tuning_score"]) == pytest.approx(
        (clean["threshold"], clean["tuning_score"])
    )


@pytest.mark.parametrize("truth", ["truth.csv", "truth.npy", "truth.jsonl"])
def test_void_cells(run, wide, rng, truth):
    y, p = wide
    y[rng.random(y.shape) < 0.2] = -1
    ids = [f"r{row}" for row in range(len(y))]
    table = pl.DataFrame({"id": ids} | columns("abc", y))
    table.write_csv("truth.csv")
    np.save("truth.npy", y)
    pl.DataFrame({"id": ids, "labels": y.tolist()}).write_ndjson("truth.jsonl")
    flags = f"--truth {truth} --average macro --ignore-index -1 --classes a,b,c --json"
    rule = fbeta.tune(y, p, average="macro", ignore_index=-1)
    printed = run(f"tune wide.csv {flags} -o rule.json").json
    assert printed["threshold"] == pytest.approx(rule.threshold)
    run("apply rule.json wide.csv --lists -o out.csv")
    assert run(f"score out.csv {flags}").json["score"] == pytest.approx(rule.tuning_score)


def test_void_pairs_of_a_long_table(run):
    Path("s.csv").write_text("query,doc,score\na,1,.9\na,2,.8\na,3,.3\nb,1,.7\nb,2,.2\n")
    Path("t.csv").write_text("query,doc,label\na,1,1\na,2,?\na,3,0\nb,1,1\nb,2,0\n")
    for sets in ("", "--by query"):
        printed = run(f"tune s.csv --truth t.csv {sets} --ignore-index ? --json").json
        assert printed["tuning_score"] == 1


@pytest.mark.parametrize(
    ("flags", "keywords"),
    [
        ("--average macro", {"average": "macro"}),
        ("--average micro --ignore-class 0", {"average": "micro", "ignore_class": 0}),
        ("--average weighted --class-axis 1", {"average": "weighted"}),
    ],
)
def test_averages_over_classes(run, classes, flags, keywords):
    y, p = classes
    kept = y >= 0
    rule = fbeta.tune(y[kept], p[kept], **keywords)
    printed = run(f"tune tokens.csv {flags} --ignore-index -100 -o rule.json --json").json
    assert printed["tuning_score"] == pytest.approx(rule.tuning_score)
    run("apply rule.json tokens.csv -o out.csv")
    scoring = flags.replace("--class-axis 1", "")
    score = run(f"score out.csv {scoring} --ignore-index -100 --json").json["score"]
    assert score == pytest.approx(rule.tuning_score)
    assert "argmax" in run(f"evaluate tokens.csv {flags} --ignore-index -100 --cv 2").out
    run(f"decide tokens.csv {scoring} --class-axis 1 -o decided.csv")
    labels = fbeta.decide(p, class_axis=1, **keywords).labels
    assert pl.read_csv("decided.csv")["selected"].to_list() == labels.tolist()


def test_calibrate_classes(run, classes):
    y, p = classes
    run("calibrate tokens.csv --class-axis 1 --ignore-index -100 -o calibration.json")
    pl.read_csv("tokens.csv")[:, ::-1].write_csv("reversed.csv")
    run("decide reversed.csv --class-axis 1 --calibration calibration.json -o out.csv")
    calibrated = fbeta.calibrate(y[y >= 0], p[y >= 0], class_axis=1).predict(p)
    labels = fbeta.decide(calibrated, class_axis=1).labels
    assert pl.read_csv("out.csv")["selected"].to_list() == labels.tolist()


def test_void_in_arrays(run, rng):
    p = rng.random((30, 4))
    y = np.where(rng.random(p.shape) < 0.2, 255, rng.random(p.shape) < p)
    np.savez("a.npz", scores=p, truth=y)
    run("calibrate a.npz --ignore-index 255 -o calibration.json")
    expected = fbeta.calibrate(y, p, ignore_index=255).predict(p)
    assert fbeta.load("calibration.json").predict(p) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("flags", "keywords"),
    [
        ("--average macro --method stacked", {"average": "macro", "method": "stacked"}),
        ("--average micro --method stacked", {"average": "micro", "method": "stacked"}),
        ("--average samples --method stacked", {"average": "samples", "method": "stacked"}),
        ("--average samples --method expected", {"average": "samples", "method": "expected"}),
        ("--average macro --max-items 1", {"average": "macro", "max_items": 1}),
        ("--average samples --ignore-empty", {"average": "samples", "ignore_empty": True}),
    ],
)
@pytest.mark.parametrize("direction", ["", "--lower-is-positive"])
def test_rules_for_many_labels_find_their_columns(run, wide, flags, keywords, direction):
    y, p = wide
    table = pl.read_csv("wide.csv")
    if direction:
        table = table.with_columns((1 - pl.col("a", "b", "c")).name.keep())
    table.write_csv("wide.csv")
    table[:, ::-1].write_csv("reversed.csv")
    run(f"tune wide.csv --truth truth.csv {flags} {direction} --zero-division 1 --cv 2 -o r.json")
    run("apply r.json reversed.csv -o out.csv")
    selected = pl.read_csv("out.csv").select(f"selected_{label}" for label in "abc")
    expected = fbeta.tune(y, p, zero_division=1, **keywords).predict(p)
    assert np.array_equal(selected.to_numpy(), expected)


def test_stacked_calibration(run, wide):
    y, p = wide
    run("calibrate wide.csv --truth truth.csv --method stacked -o calibration.json")
    line = "decide wide.csv --calibration calibration.json --average macro --json"
    calibrated = fbeta.calibrate(y, p, method="stacked").predict(p)
    expected = fbeta.decide(calibrated, average="macro").expected
    assert run(line).json["expected"] == pytest.approx(expected)


def test_a_score_that_is_left_out_is_null_in_json(run):
    Path("empty.csv").write_text("label,selected\n0,0\n0,0\n")
    assert run("score empty.csv --zero-division nan --json").json["score"] is None
    Path("two.csv").write_text("true_a,true_b,selected_a,selected_b\n1,0,1,0\n0,0,0,0\n")
    printed = run("score two.csv --average macro --zero-division nan --json").json
    assert printed["class_scores"] == {"a": 1, "b": None}
