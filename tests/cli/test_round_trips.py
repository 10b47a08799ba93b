"""What one command writes, the next one reads with the same meaning."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

import fbeta


@pytest.mark.parametrize(
    ("labels", "columns", "flags"),
    [
        ((1, 0), (1, 0), "--pos-label 0"),
        ((1, 0), ("yes", "no"), "--pos-label 0"),
        ((1, 2), (1, 2), "--pos-label 2"),
        ((2, 1), (2, 1), "--pos-label 1"),
        ((-1, 1), (0, 1), ""),
        ((0, 255), (0, 1), ""),
    ],
)
def test_a_rule_keeps_its_labels_and_their_column(run, binary, labels, columns, flags):
    y, p = binary
    scores = {f"prob_{name}": each for name, each in zip(columns, (1 - p, p), strict=True)}
    pl.DataFrame({"label": np.array(labels)[y], **scores}).write_csv("two.csv")
    run(f"tune two.csv {flags} -o rule.json")
    run("apply rule.json two.csv -o out.csv")
    rule = fbeta.load("rule.json")
    assert rule.labels == labels
    assert pl.read_csv("out.csv")["selected"].to_list() == (p >= rule.threshold).tolist()


def test_numbered_classes_stay_numbers(run, rng):
    p, y = rng.dirichlet([1, 1, 1], 60), np.arange(60) % 3
    pl.DataFrame({"label": y, "probability": p}).write_parquet("classes.parquet")
    run("tune classes.parquet --average macro --ignore-class 0 -o rule.json")
    run("apply rule.json classes.parquet -o out.parquet")
    assert fbeta.load("rule.json").labels == (0, 1, 2)
    assert pl.read_parquet("out.parquet")["selected"].dtype.is_integer()


def test_a_label_may_have_the_name_of_an_id(run, wide):
    expected = run("tune wide.csv --truth truth.csv --average macro --json").json["threshold"]
    for name in ("wide.csv", "truth.csv"):
        pl.read_csv(name).rename({"a": "key"}).write_csv(name)
    found = run("tune wide.csv --truth truth.csv --average macro --json").json
    assert (found["columns"], found["threshold"]) == (["key", "b", "c"], expected)


@pytest.mark.parametrize("out", ["lists.csv", "lists.parquet"])
def test_lists_are_scored_by_the_column_that_made_them(run, out):
    Path("long.csv").write_text("shop,item,score\nu,a,.9\nu,b,.9\nv,a,.01\nv,b,.9\n")
    Path("truth.csv").write_text("shop,item\nu,a\nv,b\n")
    run(f"decide long.csv --by shop --lists -o {out}")
    found = run(f"score {out} --truth truth.csv --by shop --json").json
    assert found["score"] == pytest.approx((2 / 3 + 1) / 2)


@pytest.mark.parametrize("header", ["", "4 3\n"])
def test_decided_lines_are_scored_against_lines_of_labels(run, header):
    Path("scores.txt").write_text("0:.9 1:.9\n0:.9\n2:.9\n1:.9\n")
    Path("truth.txt").write_text(header + "0,1\n0,1,2\n\n1\n")
    run("decide scores.txt --average samples -o out.csv")
    found = run("score out.csv --truth truth.txt --average micro --json").json
    assert found["score"] == pytest.approx(8 / 11)


@pytest.mark.parametrize("separator", [" ", "\t", ";"])
def test_row_names_as_r_writes_them(run, separator):
    text = '"label" "score"\n"r1" 1 0.9\n"r2" 0 0.1\n'.replace(" ", separator)
    Path("r.txt").write_text(text)
    run("decide r.txt -o out.jsonl")
    assert pl.read_ndjson("out.jsonl").rows() == [("r1", "1", 0.9, 1), ("r2", "0", 0.1, 0)]


@pytest.mark.parametrize(
    ("ids", "texts"), [([b"a", b"b"], ["a", "b"]), ([b"\xfe", b"\xff"], ["fe", "ff"])]
)
def test_ids_of_bytes(run, ids, texts):
    pl.DataFrame({"id": ids, "score": [0.9, 0.1]}).write_parquet("s.parquet")
    for suffix in ("csv", "jsonl", "parquet"):
        run(f"decide s.parquet -o out.{suffix}")
    assert pl.read_csv("out.csv")["id"].to_list() == texts
    assert pl.read_ndjson("out.jsonl")["id"].to_list() == texts
    assert pl.read_parquet("out.parquet")["id"].to_list() == ids
