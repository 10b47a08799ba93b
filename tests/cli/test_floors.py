"""Floors, certificates and costs from the shell."""

from pathlib import Path

import pytest

import fbeta


def test_a_certified_floor(run, binary):
    flags = "--metric recall --min-precision 0.4"
    rule = fbeta.tune(*binary, metric="recall", min_precision=0.4)
    assert (
        run(f"tune binary.csv {flags} -o rule.json --json").json["certificate"] == rule.certificate
    )
    assert fbeta.load("rule.json") == rule
    assert "with confidence 0.9" in run(f"evaluate binary.csv {flags} -o rule.json").out
    assert fbeta.load("rule.json") == rule


def test_every_summary_says_whether_a_floor_will_hold(run, binary):
    found = fbeta.evaluate(*binary, metric="recall", min_precision=0.6, confidence=None)
    flags = "binary.csv --metric recall --min-precision 0.6 --floor-confidence none"
    verdict = run(f"tune {flags} --json").json["floors"]
    assert "--floor-confidence at its default" in verdict
    for text in (run(f"tune {flags}").out, run(f"evaluate {flags} --report report.html").out):
        assert f"Held-out precision  {found.precision.estimate:.4f}" in text
        assert verdict in text
    page = Path("report.html").read_text(encoding="utf-8")
    assert "The scores are those in the column “score”" in page
    assert verdict in page
    assert str(found.recall) in page


def test_costs(run, binary):
    y, p = binary
    rule = fbeta.tune(y, p, metric=lambda tp, fp, fn, tn: -fp - 4 * fn)
    found = run("tune binary.csv --costs 1,4 -o rule.json --json").json
    assert (found["threshold"], found["tuning_score"]) == (rule.threshold, rule.tuning_score)
    run("apply rule.json binary.csv -o out.csv")
    assert run("score out.csv --costs 1,4 --json").json["score"] == rule.tuning_score
    assert "negative cost" in run("evaluate binary.csv --costs 1,4 --report report.html").out


def test_a_floor_for_each_label(run, wide):
    flags = "wide.csv --truth truth.csv --average macro --floor-confidence none --json"
    found = run(f"tune {flags} --min-recall c=0.9,a=0.5,b=1").json
    rule = fbeta.tune(*wide, average="macro", min_recall=[0.5, 1, 0.9], confidence=None)
    assert found["threshold"] == rule.threshold.tolist()
    skipped = run(f"tune {flags} --min-recall c=1,a=0,b=0 --max-rate 0.2 --infeasible skip")
    assert skipped.json["threshold"][2] == "inf"
    assert "'c'" in skipped.err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--costs 1", "such as 1,20"),
        ("--costs 1,-2", "both above 0"),
        ("--costs 1,2 --beta 2", "leave out --metric and --beta"),
        ("--min-precision high", "takes a number"),
        ("--min-precision a=0.5", "must name each label once"),
        ("--floor-confidence 0.95", "--floor-confidence is that of a floor"),
        ("--min-recall 0.999", "pass --floor-confidence none"),
    ],
)
def test_refusals(run, binary, flags, message):
    assert message in run(f"tune binary.csv {flags} -o rule.json", status=2).err
    assert not Path("rule.json").exists()


def test_the_report_names_labels_and_their_floors(run, wide):
    flags = (
        "--average macro --min-recall a=0.5,b=0.5,c=1 --floor-confidence none --report report.html"
    )
    found = run(f"evaluate wide.csv --truth truth.csv {flags} --json").json
    assert "('c')" in found["floors"]
    assert "is unlikely to hold" in Path("report.html").read_text(encoding="utf-8")


def test_floors_that_a_fold_cannot_meet(run):
    rows = "label,score\n" + "".join(f"{int(n in (0, 1, 9))},{n}\n" for n in range(10))
    done = run("tune - --min-precision 1 --floor-confidence none", stdin=rows.encode())
    assert "may well fail" in done.out
