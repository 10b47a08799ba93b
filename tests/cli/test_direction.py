"""`--lower-is-positive`, and the rule that `fbeta evaluate -o` saves."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

import fbeta
from fbeta._assess.evaluate import Recommendation


@pytest.fixture
def turned(binary):
    """The rows of binary.csv, as distances in turned.csv."""
    y, p = binary
    pl.DataFrame({"label": y, "distance": (1 - p).round(4)}).write_csv("turned.csv")
    return y, (1 - p).round(4)


def test_the_warning_names_the_flag(run):
    Path("d.csv").write_text("id,label,distance\n1,1,1\n2,1,2\n3,0,7\n4,0,8\n5,0,9\n6,0,9.5\n")
    assert "wrong way" in run("tune d.csv").err
    assert "pass --lower-is-positive" in run("tune d.csv").err
    done = run("tune d.csv --lower-is-positive -o rule.json")
    assert "4.0  (select when score <= threshold)" in done.out
    assert "warning" not in done.err
    for flag in ("", "--lower-is-positive"):
        run(f"apply rule.json d.csv -o out.npy {flag}")
        assert np.load("out.npy").tolist() == [1, 1, 0, 0, 0, 0]
    refusal = run("apply rule.json d.csv --no-lower-is-positive", 2).err
    assert "was made for scores where lower is positive" in refusal
    assert fbeta.load("rule.json").predict([3.9, 4.0, 4.1]).tolist() == [1, 1, 0]


@pytest.mark.parametrize("command", ["tune", "evaluate", "calibrate"])
def test_no_rule_is_saved_for_scores_that_are_clearly_reversed(run, turned, command):
    refusal = run(f"{command} turned.csv -o saved.json", 2).err
    assert "pass --lower-is-positive" in refusal
    assert "pass --no-lower-is-positive" in refusal
    assert not Path("saved.json").exists()
    run(f"{command} turned.csv --no-lower-is-positive -o saved.json")


@pytest.mark.parametrize("command", ["tune", "tune --method plugin", "evaluate --beta 3"])
def test_a_rule_for_distances_selects_the_same_rows(run, turned, command):
    run(f"{command} binary.csv -o plain.json")
    run(f"{command} turned.csv --lower-is-positive -o turned.json")
    plain, rule = fbeta.load("plain.json"), fbeta.load("turned.json")
    assert rule.tuning_score == plain.tuning_score
    assert (rule.predict(turned[1]) == plain.predict(1 - turned[1])).all()


def test_deciding_and_calibrating(run, turned):
    def expected(line):
        return pytest.approx(run(f"decide {line} --json").json["expected"])

    assert expected("turned.csv --lower-is-positive") == expected("binary.csv").expected
    run("calibrate binary.csv -o plain.json")
    run("calibrate turned.csv --lower-is-positive -o turned.json")
    plain = expected("binary.csv --calibration plain.json").expected
    assert expected("turned.csv --calibration turned.json") == plain


def test_tiny_p_values_stay_apart(run):
    Path("p.csv").write_text("label,p\n1,1e-40\n1,1e-30\n0,1e-20\n0,0.5\n")
    assert run("tune p.csv --lower-is-positive --json").json["tuning_score"] == 1


def test_a_label_without_positives_selects_nothing(run):
    Path("s.csv").write_text("score_a,score_b,true_a,true_b\n0.1,0.1,1,0\n0.9,0.2,0,0\n")
    run("tune s.csv --average macro --lower-is-positive -o rule.json")
    assert fbeta.load("rule.json").threshold.tolist() == [0.5, -np.inf]


def test_distances_to_classes(run):
    Path("s.csv").write_text("label,a,b\n" + "a,0.1,0.7\nb,0.8,0.3\n" * 5)
    run("tune s.csv --average macro --lower-is-positive -o rule.json")
    assert fbeta.load("rule.json").predict([[0.1, 0.7], [0.8, 0.3]]).tolist() == ["a", "b"]
    assert "pass --logits too" in run("decide s.csv --class-axis 1 --lower-is-positive", 2).err
    run("decide s.csv --class-axis 1 --lower-is-positive --logits -o out.csv")
    assert pl.read_csv("out.csv")["selected"].to_list() == ["a", "b"] * 5


def test_the_flag_cannot_contradict_a_saved_rule(run, turned):
    run("tune binary.csv -o rule.json")
    assert "leave out --lower" in run("apply rule.json turned.csv --lower-is-positive", 2).err


def test_evaluate_saves_its_recommendation(run, binary):
    assert "Saved the rule as rule.json" in run("evaluate binary.csv --beta 3 -o rule.json").out
    assert fbeta.load("rule.json") == fbeta.evaluate(*binary, beta=3).rule
    assert fbeta.load("rule.json").beta == 3


def test_evaluate_prints_the_threshold_that_an_audit_needs(run, turned):
    printed = run("evaluate turned.csv --beta 3 --lower-is-positive -o rule.json").out
    threshold = fbeta.load("rule.json").threshold
    assert f"Threshold  {threshold}  (select when score <= threshold)" in printed


def test_evaluate_saves_a_rule_that_has_no_single_threshold(run, wide):
    printed = run("evaluate wide.csv --truth truth.csv --average macro --beta 3 -o rule.json").out
    assert np.ndim(fbeta.load("rule.json").threshold) == 1
    assert ".\n\nSaved the rule as rule.json" in printed


def test_evaluate_says_when_there_is_no_rule(run, binary, monkeypatch):
    verdict = Recommendation("decide", "Use decide.", True)
    monkeypatch.setattr("fbeta._assess.evaluate.recommend", lambda *_, **__: verdict)
    assert "go on with fbeta decide" in run("evaluate binary.csv -o rule.json", 2).err
    assert not Path("rule.json").exists()
    assert "Next: fbeta decide" in run("evaluate binary.csv").out


def test_p_values_that_would_tie_are_refused_with_a_remedy_that_works(run):
    exponents = np.arange(120) / 2 - 60
    labels = (np.arange(120) < 40).astype(int)
    pl.DataFrame({"label": labels, "score": 10**exponents}).write_csv("p.csv")
    assert (
        "give their logarithms, with --logits" in run("evaluate p.csv --lower-is-positive", 2).err
    )
    pl.DataFrame({"label": labels, "score": exponents}).write_csv("p.csv")
    found = run("evaluate p.csv --lower-is-positive --logits --json").json
    assert found["held_out"]["empirical"]["estimate"] > 0.95
