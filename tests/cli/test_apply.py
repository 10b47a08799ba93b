"""`apply` reads a file as `tune` did, and the rule's claim is what `score` then gives."""

import json

import numpy as np
import pandas as pd
import pytest

import fbeta
from tests.io.helpers import save

LOGITS = np.array([[3.0, 3], [-3, -3], [3, -3], [-3, 3]] * 3)
TOP = "guess,score,label\nspam,0.9,1\nham,0.95,0\nspam,0.7,1\nham,0.6,0\n"


def applied(run, line):
    run(f"apply rule.json {line} -o out.npy")
    return np.load("out.npy").astype(int).tolist()


@pytest.mark.parametrize("name", ["z.npy", "z.csv", "z.jsonl"])
def test_two_labels_of_logits_stay_two_labels(run, name):
    np.save("z.npy", LOGITS), np.save("t.npy", LOGITS > 0)
    pd.DataFrame(LOGITS, columns=["logit_0", "logit_1"]).to_csv("z.csv", index=False)
    pd.DataFrame({"logits": LOGITS.tolist()}).to_json("z.jsonl", orient="records", lines=True)
    run(f"tune {name} --truth t.npy --average micro --logits -o rule.json")
    assert applied(run, name) == (LOGITS > 0).tolist()


def test_two_classes_of_logits_stay_one_score(run):
    np.save("z.npy", LOGITS[2:4]), np.save("t.npy", [0, 1])
    run("tune z.npy --truth t.npy --logits -o rule.json")
    assert applied(run, "z.npy") == [0, 1]


@pytest.mark.parametrize("prefix", ["", "x"])
@pytest.mark.parametrize("sets", ["--average micro", "--average samples", "--by shop"])
def test_the_pairs_that_it_was_tuned_on(run, prefix, sets):
    pairs = [f"{prefix}{shop},{prefix}{item}" for shop in (1, 2) for item in (10, 11)]
    rows = (f"{pair},{p}\n" for pair, p in zip(pairs, (0.9, 0.2, 0.3, 0.8), strict=True))
    save("p.csv", "shop,catalogue,score\n" + "".join(rows))
    save("t.csv", f"shop,catalogue\n{pairs[0]}\n{pairs[3]}\n")
    run(f"tune p.csv --truth t.csv {sets} --max-items 1 -o rule.json")
    assert applied(run, "p.csv") == [1, 0, 0, 1]


@pytest.mark.parametrize(
    ("text", "flags", "expected"),
    [
        ("label,score,xgb\n1,0.1,0.9\n0,0.8,0.2\n", "--score xgb", [1, 0]),
        ("fraud,a,b\n1,0.1,0.9\n0,0.8,0.2\n", "--label fraud --score b", [1, 0]),
        ("1,0.1,0.9\n0,0.8,0.2\n", "--label 1 --score 3", [1, 0]),
        ("label,w,xgb\n1,0.5,0.9\n0,2.5,0.2\n", "--sample-weight w", [1, 0]),
        (TOP, "--classes ham,spam", [1, 0, 1, 0]),
        ("label,score\n1,0.9\n0,0.7\n1,0.65\n0,0.6\n1,0.95\n", "", [1, 1, 1, 0, 1]),
        (
            "shop,label,score\n1,1,.9\n1,0,.8\n2,1,.4\n2,0,.3\n",
            "--by shop --max-items 1",
            [1, 0, 1, 0],
        ),
        (
            "labels,u_a,u_b,v_a,v_b\na,.1,.9,.9,.1\nb,.9,.1,.1,.9\n",
            "--score 'v_*' --average macro",
            [[1, 0], [0, 1]],
        ),
        (
            'labels,out\nb,"[0.1,0.9]"\na,"[0.8,0.3]"\n',
            "--classes a,b --average macro",
            [[0, 1], [1, 0]],
        ),
    ],
)
def test_the_flags_that_chose_the_columns_are_not_needed_again(run, text, flags, expected):
    save("s.csv", text)
    run(f"tune s.csv {flags} -o rule.json")
    assert applied(run, "s.csv") == expected


def test_the_array_that_it_was_tuned_on(run):
    np.savez("s.npz", u=[[0.9, 0.1]], v=[[0.1, 0.9]], truth=[[0, 1]])
    run("tune s.npz --score v --average micro -o rule.json")
    assert applied(run, "s.npz") == [[0, 1]]


def test_a_new_file_may_have_other_names_but_not_another_models_column(run):
    save("s.csv", "label,lgb,xgb\n1,0.1,0.9\n0,0.8,0.2\n")
    run("tune s.csv --score xgb -o rule.json")
    assert applied(run, save("new.csv", "id,probability\na,0.1\nb,0.9\n")) == [0, 1]
    save("new.csv", "id,lgb\na,0.1\nb,0.9\n")
    assert "no column of scores" in run("apply rule.json new.csv", 2).err
    assert applied(run, "new.csv --score lgb") == [0, 1]


@pytest.mark.parametrize("width", [2, 3])
def test_a_rule_from_python_knows_that_it_was_tuned_on_labels(run, width):
    logits = LOGITS.reshape(-1, width)
    fbeta.tune(logits > 0, logits, average="micro", logits=True).save("rule.json")
    np.save("z.npy", logits)
    assert applied(run, "z.npy") == (logits > 0).tolist()
    assert "leave out --average" in run("apply rule.json z.npy --average binary", 2).err


def test_a_rule_from_python_knows_that_it_was_tuned_on_one_score(run):
    fbeta.tune([0, 1], [-6, 6], logits=True).save("rule.json")
    np.save("z.npy", LOGITS[2:4])
    assert applied(run, "z.npy") == [0, 1]


def test_a_rule_that_does_not_know_asks_what_two_logits_are(run):
    document = fbeta.tune(LOGITS > 0, LOGITS, average="micro", logits=True).to_dict()
    del document["layout"]
    save("rule.json", json.dumps(document))
    np.save("z.npy", LOGITS[2:4])
    asked = run("apply rule.json z.npy", 2).err
    for answer, expected in ("binary", [0, 1]), ("micro", [[1, 0], [0, 1]]):
        assert f"--average {answer}" in asked
        assert applied(run, f"z.npy --average {answer}") == expected


def test_a_rule_without_a_scale_notes_unbounded_scores(run, binary):
    document = fbeta.tune(*binary).to_dict()
    del document["score_range"]
    save("rule.json", json.dumps(document))
    save("logits.csv", "score\n" + "-3\n0.01\n4\n" * 20)
    assert "if the rule was tuned on probabilities" in run("apply rule.json logits.csv").out
    for line in "logits.csv --no-check-scale", "binary.csv":
        assert "tuned on probabilities" not in run(f"apply rule.json {line}").out


def test_scores_on_another_scale_need_a_flag(run, binary):
    run("tune binary.csv -o rule.json")
    save("logits.csv", "score\n" + "-3\n0.01\n4\n" * 20)
    assert "--no-check-scale" in run("apply rule.json logits.csv", 2).err
    assert applied(run, "logits.csv --no-check-scale") == [0, 0, 1] * 20


@pytest.mark.parametrize("rule", ["--max-items 1", "--min-items 2", "--method expected", ""])
@pytest.mark.parametrize("void", ["255", "?"])
def test_void_rows_take_their_place_in_a_set(run, rule, void):
    rows = "".join(f"q{k},0.9,{void}\nq{k},0.8,1\nq{k},0.1,0\n" for k in range(10))
    save("a.csv", f"query,score,label\n{rows}all,0.5,{void}\n")
    sets = f"--by query --ignore-index {void} --zero-division 0 --json"
    claimed = run(f"tune a.csv {sets} {rule} -o rule.json").json["tuning_score"]
    run("apply rule.json a.csv -o out.csv")
    assert run(f"score out.csv {sets}").json["score"] == pytest.approx(claimed)
    assert claimed == pytest.approx(0 if "max" in rule else 1)


def test_void_cells_take_their_place_in_a_row(run):
    save("a.csv", "true_a,true_b,p_a,p_b\n" + "-1,1,0.9,0.8\n1,0,0.9,0.1\n" * 5)
    sets = "--average samples --ignore-index -1 --zero-division 0 --json"
    assert run(f"tune a.csv {sets} --max-items 1 -o rule.json").json["tuning_score"] == 0.5
    run("apply rule.json a.csv -o out.csv")
    assert run(f"score out.csv {sets}").json["score"] == 0.5


def test_void_items_of_sparse_scores_cannot_meet_a_limit(run):
    save("s.csv", "query,doc,score\na,1,.9\na,2,.8\nb,1,.7\nb,3,.2\n")
    save("t.csv", "query,doc,label\na,1,?\na,2,1\nb,1,1\nb,3,0\n")
    line = "tune s.csv --truth t.csv --by query --ignore-index ? --max-items 1"
    assert "in the same row of a long table" in run(line, 2).err


def test_a_set_whose_only_true_item_is_void_is_empty(run):
    save("a.csv", "order,label,selected\n1,?,1\n1,0,0\n2,1,0\n3,?,0\n")
    line = "score a.csv --by order --ignore-index ? --none-label None --json"
    assert run(line).json["score"] == 0.5


@pytest.mark.parametrize("truth", ["t.csv", "t.npz"])
def test_weights_and_groups_may_be_beside_the_truth(run, binary, truth):
    y, p = binary
    beside = {"w": 1 + np.arange(200) % 3, "site": np.arange(200) // 4}
    table = pd.read_csv("binary.csv").assign(**beside)
    table.to_csv("whole.csv", index=False)
    table[["id", "score"]].to_csv("s.csv", index=False)
    table.drop(columns="score")[::-1].to_csv("t.csv", index=False)
    np.savez("t.npz", label=y, **beside)
    flags = "--sample-weight w --groups site --json"
    found = run(f"tune s.csv --truth {truth} {flags}").json
    assert found["tuning_score"] == fbeta.tune(y, p, sample_weight=beside["w"]).tuning_score
    assert found["held_out"] == run(f"tune whole.csv {flags}").json["held_out"]
