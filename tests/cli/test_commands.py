"""Each command gives what the library gives for the same data."""

import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import fbeta
from tests.cases import held_out


def test_tune_then_apply(run, binary):
    y, p = binary
    rule, honest = (
        fbeta.tune(y, p, beta=2, min_precision=0.5),
        held_out(y, p, beta=2, min_precision=0.5).score,
    )
    found = run("tune binary.csv --beta 2 --min-precision 0.5 -o rule.json --json").json
    assert (found["threshold"], found["tuning_score"]) == (rule.threshold, rule.tuning_score)
    assert (found["held_out_score"], found["held_out"]) == (honest.estimate, asdict(honest))
    assert fbeta.load("rule.json") == rule
    assert run("apply rule.json binary.csv -o out.csv --json").json["selected_count"] == sum(
        rule.predict(p)
    )
    assert pl.read_csv("out.csv")["selected"].to_list() == rule.predict(p).tolist()


def test_tune_prints_the_held_out_score_first_and_the_threshold_in_full(run):
    rows = "id,label,score\n" + "".join(f"a{n},0,0.41231\nb{n},1,0.41234\n" for n in range(10))
    lines = run("tune -", stdin=rows.encode()).out.splitlines()
    assert lines[0].startswith("Held-out F1")
    assert "on the tuning rows" in lines[1]
    assert 0.41231 < float(lines[2].split()[1]) <= 0.41234
    assert "scores from 'score'" in lines[-2]


def test_nothing_to_select_is_valid_json(run):
    result = run("tune - --json -o rule.json", stdin=b"label,score\n0,0.7\n0,2.5\n")
    assert (result.json["threshold"], result.json["held_out_score"]) == ("inf", None)
    assert "fbeta: warning:" in result.err


def test_rule_keeps_the_files_labels_and_travels_through_a_pipe(run):
    Path("s.csv").write_text("label,ok,fraud\nfraud,0.1,0.9\nok,0.8,0.2\n")
    saved = run("tune s.csv --pos-label fraud -o -")
    assert "Threshold" in saved.err
    Path("rule.json").write_text(saved.out)
    assert fbeta.load("rule.json").predict([0.9, 0.1]).tolist() == ["fraud", "ok"]
    applied = run("apply - s.csv -o -", stdin=saved.out.encode()).out
    assert applied == "label,ok,fraud,selected\nfraud,0.1,0.9,1\nok,0.8,0.2,0\n"


@pytest.mark.parametrize("average", ["macro", "micro", "samples"])
def test_many_labels(run, wide, average):
    y, p = wide
    rule = fbeta.tune(y, p, average=average, zero_division=1)
    flags = f"--average {average} --zero-division 1"
    run(f"tune wide.csv --truth truth.csv {flags} -o rule.json")
    np.testing.assert_array_equal(fbeta.load("rule.json").threshold, rule.threshold)
    pl.read_csv("wide.csv")["id", "c", "a", "b"].write_parquet("new.parquet")
    for output in ("-o out.csv", "-o out.csv --lists", "-o out.jsonl --lists", "-o out.xlsx"):
        run(f"apply rule.json new.parquet {output}")
        scored = run(f"score {output.split()[1]} --truth truth.csv {flags} --json").json
        assert scored["score"] == pytest.approx(rule.tuning_score)
    decided = run(f"decide wide.csv {flags} --max-items 40 --json").json
    assert (
        decided["expected"]
        == fbeta.decide(p, average=average, zero_division=1, max_items=40).expected
    )
    assert decided["set_keys"][0] == {"macro": "a", "micro": 0, "samples": "r0"}[average]


def test_a_rule_for_each_label_needs_those_labels(run, wide):
    run("tune wide.csv --truth truth.csv --average macro -o rule.json")
    assert "lacks 'c' and has 'd'" in run("apply rule.json -", 2, b"a,b,d\n0.1,0.2,0.3\n").err
    assert "one score a row" in run("apply rule.json -", 2, b"score\n0.1\n").err
    result = run("apply rule.json - -o -", stdin=b"c:1 new:1 a:0\n\nb:1\n")
    assert result.out == "id,labels\n0,c\n1,\n2,b\n"
    assert "nothing was saved for 'new'" in result.err


def test_a_long_summary_is_cut(run):
    np.savez("many.npz", scores=np.eye(25), labels=np.eye(25))
    assert "... and 5 more" in run("tune many.npz --average macro").out


def test_exclusive_classes(run, rng):
    p, classes = rng.dirichlet([1, 2, 3], 60), ["cat", "dog", "sea lion"]
    y = np.array([rng.choice(classes, p=row) for row in p])
    pl.DataFrame({"label": y} | dict(zip(classes, p.T, strict=True))).write_csv("s.csv")
    rule = fbeta.tune(y, p, average="macro", class_axis=1, classes=classes)
    assert "Offset" in run("tune s.csv --average macro -o rule.json").out
    run("apply rule.json s.csv -o out.csv")
    assert pl.read_csv("out.csv")["selected"].to_list() == rule.predict(p).tolist()
    scored = run("score out.csv --average macro --ignore-class dog --json").json["score"]
    assert scored == pytest.approx(
        fbeta.score(y, rule.predict(p), average="macro", ignore_class="dog")
    )
    run("decide s.csv --average macro --class-axis 1 --lists -o out.csv")
    decision = fbeta.decide(p, average="macro", class_axis=1, classes=classes)
    assert pl.read_csv("out.csv")["label"].to_list() == decision.labels.tolist()


def test_masks(run, rng):
    p = rng.random((6, 4, 5))
    y = (rng.random(p.shape) < p).astype(np.uint8) * 255
    np.save("p.npy", p)
    np.save("y.npy", y)
    found = run("tune p.npy --truth y.npy --axis -2,-1 --json").json
    assert found["threshold"] == fbeta.tune(y, p, axis=(-2, -1)).threshold
    run("decide p.npy --axis -2,-1 -o out.npy")
    selected = fbeta.decide(p, axis=(-2, -1)).selected
    np.testing.assert_array_equal(np.load("out.npy"), selected, strict=True)
    scored = run("score out.npy --truth y.npy --against y.npy --axis 1,2 --json").json
    assert scored["difference"] == pytest.approx(fbeta.score(y, selected, axis=(1, 2)) - 1)
    assert "write it as .npy" in run("decide p.npy --axis 1,2 -o out.csv", 2).err
    assert "or --axis" in run("decide p.npy", 2).err


def test_class_first_masks(run, rng):
    p = rng.dirichlet([1, 1, 1], (2, 4, 5)).transpose(0, 3, 1, 2)
    np.savez("s.npz", probs=p, masks=p.argmax(axis=1))
    flags = "--axis -2,-1 --class-axis 1 --ignore-class 0"
    run(f"decide s.npz {flags} -o out.npz")
    decision = fbeta.decide(p, axis=(-2, -1), class_axis=1, ignore_class=0)
    np.testing.assert_array_equal(np.load("out.npz")["selected"], decision.labels)
    assert run(f"tune s.npz {flags} --zero-division 1 --json").json["tuning_score"] == 1


def test_positives_that_were_never_scored(run):
    scored = "".join(f"q,{item},{p}\n" for item, p in enumerate([0.9, 0.7, 0.6, 0.55, 0.5]))
    Path("s.csv").write_text("group,item,score\n" + scored)
    Path("t.csv").write_text("group,item\nq,0\nq,4\nq,7\nq,8\nq,9\n")
    for flags in ("", "--by group", "--average micro"):
        found = run(f"tune s.csv --truth t.csv {flags} --json").json
        assert (found["tuning_score"], found["recall"]) == pytest.approx((0.4, 0.4))
        assert "t.csv: 3 positives never scored, counted as missed" in found["notes"]


def test_decide_by_key(run):
    rows = b"order,product,prob\n7,tea,0.4\n07,tea,0.2\n7,jam,0.4\n07,egg,0.1\n"
    found = run("decide - --by order --zero-division 1 --json", stdin=rows).json
    assert (found["set_keys"], found["set_counts"]) == (["7", "07"], [2, 0])
    assert found["set_expected"] == pytest.approx([12 / 25, 18 / 25])


def test_calibrate_then_decide(run, binary):
    y, p = binary
    raw = 20 * p - 3
    pl.DataFrame({"label": y, "score": raw}).write_csv("raw.csv")
    assert "is not a probability; for log-odds pass --logits" in run("decide raw.csv", 2).err
    run("calibrate raw.csv --logits --method platt -o c.json")
    proba = fbeta.calibrate(y, raw, logits=True, method="platt").predict(raw)
    found = run("decide raw.csv --calibration c.json --json").json
    assert found["expected"] == fbeta.decide(proba).expected
    assert "is a calibration, not a rule" in run("apply c.json raw.csv", 2).err


def test_calibration_of_many_labels_goes_by_name(run, wide):
    y, p = wide
    run("calibrate wide.csv --truth truth.csv -o c.json")
    pl.read_csv("wide.csv")["id", "c", "a", "b"].write_csv("new.csv")
    found = run("decide new.csv --calibration c.json --average macro --json").json
    expected = fbeta.decide(fbeta.calibrate(y, p).predict(p), average="macro").set_expected
    assert found["set_expected"] == pytest.approx(expected[[2, 0, 1]])
    assert "leave out --logits" in run("decide new.csv --calibration c.json --logits", 2).err


def test_score_and_compare(run, binary):
    y, p = binary
    weights, sites = 1 + np.arange(200) % 3, np.arange(200) // 4
    table = pl.read_csv("binary.csv").with_columns(w=weights, site=sites)
    table.with_columns(selected=p > 0.3).write_csv("ours.csv")
    table.select("id", prediction=p > 0.6)[::-1].write_csv("theirs.csv")
    flags, keywords = "--sample-weight w --groups site", {"sample_weight": weights, "groups": sites}
    found, interval = (
        run(f"score ours.csv {flags} --json").json,
        fbeta.interval(y, p > 0.3, **keywords),
    )
    assert (found["score"], found["low"], found["high"]) == pytest.approx(
        (interval.estimate, interval.low, interval.high)
    )
    found = run(f"score ours.csv --against theirs.csv {flags} --json").json
    assert found["p_value"] == pytest.approx(fbeta.compare(y, p > 0.3, p > 0.6, **keywords).p_value)
    assert "Difference" in run("score ours.csv --against theirs.csv").out


def test_evaluate(run, binary):
    expected = fbeta.evaluate(*binary, cv=3)
    found = run("evaluate binary.csv --cv 3 --json").json
    assert (found["recommended"], found["reason"]) == (expected.recommended, expected.reason)
    assert found["held_out"] == {name: asdict(score) for name, score in expected.held_out.items()}


def test_sample_size(run):
    found = json.loads(run("sample-size --prevalence 0.1 --epsilon 0.01 --json").out)
    assert found["sample_size"] == fbeta.bounds.sample_size(0.01, 0.1)
    assert 10_000 < found["practical_sample_size"] < 200_000


def test_report(run, wide):
    result = run("evaluate wide.csv --truth truth.csv --average macro --report report.html")
    assert "Next: " in result.out
    assert "<title>F1 report: wide.csv</title>" in Path("report.html").read_text(encoding="utf-8")


def test_a_calibration_remembers_which_class_is_positive(run):
    Path("s.csv").write_text("label,prob_0,prob_1\n" + "0,0.9,0.1\n1,0.2,0.8\n" * 20)
    run("calibrate s.csv --pos-label 0 -o calibration.json")
    run("decide s.csv --calibration calibration.json -o out.csv")
    assert pl.read_csv("out.csv")["selected"].to_list() == [1, 0] * 20
