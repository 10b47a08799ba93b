"""`apply` sets its rate of selection beside the tuned one, and says what to expect."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import fbeta

SAMPLES = Path(__file__).parent.parent / "samples"


def rule_at(rate, rows):
    """Save a rule that selects this share of so many scores, which fill [0, 1] evenly."""
    scores = (np.arange(rows) + 0.5) / rows
    fbeta.tune(scores > 1 - rate, scores).save("rule.json")


def watch(run, scores, flags=""):
    np.save("new.npy", scores)
    result = run(f"apply rule.json new.npy --json {flags}")
    warning = result.json["rate_warning"]
    assert result.err == (f"fbeta: warning: {warning}\n" if warning else "")
    return result.json


@pytest.mark.parametrize(
    ("rate", "tuning_rows", "selected", "rows", "word"),
    [
        (0.008, 10_000, 6512, 10_000, "selects 65.1% of these items, far more than the 0.8%"),
        (0.05, 10_000, 0, 1000, "selects 0% of these items, far fewer than the 5%"),
        (0.6, 10_000, 950, 1000, "far more"),
        (0.05, 100_000, 7000, 100_000, None),  # It is clear, but not far.
        (0.01, 10_000, 4, 100, None),  # The batch is small.
        (0.01, 200, 300, 10_000, None),  # So were the tuning rows.
        (0.01, 10_000, 10, 10, None),
    ],
)
def test_one_threshold(run, rate, tuning_rows, selected, rows, word):
    rule_at(rate, tuning_rows)
    found = watch(run, np.where(np.arange(rows) < selected, 1.0, 0.0))
    assert (found["rate"], found["tuned_rate"]) == pytest.approx((selected / rows, rate))
    assert word in found["rate_warning"] if word else found["rate_warning"] is None


def test_the_summary(run):
    rule_at(0.1, 100)
    watch(run, [0.99, 0.2, 0.3, 0.4])
    assert "Rate      25%  (10% in tuning)" in run("apply rule.json new.npy").out
    assert "(unknown in tuning)" in run(f"apply {SAMPLES / 'rule-1-binary.json'} new.npy").out


def test_a_few_chosen_rows_tell_the_rate_well(run):
    scores = np.linspace(0, 1, 200)
    fbeta.tune(scores > 0.5, scores, sample_weight=np.where(scores > 0.5, 1, 99)).save("rule.json")
    found = watch(run, np.where(np.arange(5000) < 150, 1.0, 0.0))
    assert "3% of these items, far more than the 1%" in found["rate_warning"]


def test_the_pixels_of_an_image_are_one_draw(run):
    scores = np.zeros((40, 20, 20))
    scores[:4, :10] = 1
    fbeta.tune(scores > 0, scores, average="micro").save("rule.json")
    scores[:10, :10] = 1
    assert watch(run, scores)["rate_warning"] is None
    scores[:, :10] = 1
    assert "far more" in watch(run, scores)["rate_warning"]


def test_a_long_table_is_judged_by_the_pairs_that_it_lists(run, rng):
    pairs = pl.DataFrame({"query": np.arange(4000) // 10, "doc": range(4000)})
    table = pairs.with_columns(score=rng.random(4000))
    table.write_csv("run.csv")
    pairs.filter(table["score"] > 0.8).write_csv("true.csv")
    run("tune run.csv --truth true.csv --average micro -o rule.json")
    table.head(500).write_csv("new.csv")
    found = run("apply rule.json new.csv --json").json
    assert found["tuned_rate"] == pytest.approx((table["score"] > 0.8).mean())
    assert found["rate_warning"] is None


def test_a_label_is_named(run, wide):
    run("tune wide.csv --truth truth.csv --average macro -o rule.json")
    run("calibrate wide.csv --truth truth.csv -o calibration.json")
    pl.read_csv("wide.csv").with_columns(a=0.0)[:, ::-1].write_csv("new.csv")
    found = run("apply rule.json new.csv --calibration calibration.json --json").json
    assert "selects 0% of these items for 'a', far fewer" in found["rate_warning"]
    p = wide[1] * [0, 1, 1]
    both = fbeta.load("calibration.json").predict(p), fbeta.load("rule.json").predict(p)
    recall = fbeta.expected_score(*both, metric="recall", average="macro")
    assert found["expected"]["recall"] == pytest.approx(recall)


def test_classes(run, rng):
    p = rng.dirichlet([1, 1, 1], 200)
    y = [rng.choice(list("abc"), p=row) for row in p]
    table = pl.DataFrame(dict(zip("abc", p.T, strict=True)) | {"label": y})
    table.write_csv("old.csv")
    table[:, ::-1].write_csv("new.csv")
    run("tune old.csv --average macro -o rule.json")
    run("calibrate old.csv --class-axis 1 -o calibration.json")
    found = run("apply rule.json new.csv --calibration calibration.json --json").json
    assert found["rate"] == pytest.approx(fbeta.load("rule.json").rate)
    both = fbeta.load("calibration.json").predict(p), fbeta.load("rule.json").predict(p)
    f1 = fbeta.expected_score(*both, average="macro", class_axis=1, classes=list("abc"))
    assert found["expected"]["F1"] == pytest.approx(f1)
    table.with_columns(a=0.1, b=0.8, c=0.1).write_csv("new.csv")
    assert "for 'a', far fewer" in run("apply rule.json new.csv").err


def test_expected_scores(run, binary):
    run("tune binary.csv --beta 2 -o rule.json")
    run("calibrate binary.csv -o calibration.json")
    _, p = binary
    both = fbeta.load("calibration.json").predict(p), fbeta.load("rule.json").predict(p)
    expected = {name: fbeta.expected_score(*both, metric=name) for name in ("precision", "recall")}
    expected["F2"] = fbeta.expected_score(*both, beta=2)
    line = "apply rule.json binary.csv --calibration calibration.json"
    assert run(f"{line} --json").json["expected"] == pytest.approx(expected)
    assert f"Expected precision  {expected['precision']:.4f}" in run(line).out

    before = Path("calibration.json").read_text()
    run(f"{line} -o calibration.json", status=2)
    Path("calibration.json").write_text(
        json.dumps(json.loads(before) | {"lower_is_positive": True})
    )
    assert "disagree on which way the scores point" in run(line, status=2).err
