"""Other tools' exports are understood."""

import json
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

from fbeta._io import reading
from fbeta._io.formats import parquet
from tests.io.helpers import dense, labelled, save, scores

CONFIDENCES = [0.98, 0.99, 0.7, 0.8]


def selected(run, line):
    """The marks that a command writes, and its warnings."""
    result = run(f"{line} -o out.npy")
    return np.load("out.npy").astype(int).tolist(), result.err


def quiet_score(run, line):
    result = run(f"{line} --json")
    assert "warning" not in result.err
    return result.json.get("tuning_score", result.json.get("score"))


def top_labels(name, negative, positive):
    frame = pd.DataFrame({"label": [positive, negative, negative, positive], "score": CONFIDENCES})
    if name.endswith(".csv"):
        frame.to_csv(name)
    else:
        frame.to_json(name, orient="records", lines=name.endswith(".jsonl"))
    return name


@pytest.fixture
def streamed(monkeypatch):
    monkeypatch.setattr(reading, "IN_MEMORY_VALUES", 0)
    monkeypatch.setattr(parquet, "PIECE_CELLS", 4)


@pytest.mark.parametrize("name", ["top.json", "top.jsonl", "top.csv"])
@pytest.mark.parametrize("classes", [("NEGATIVE", "POSITIVE"), ("LABEL_0", "LABEL_1")])
def test_a_pipelines_top_label_is_converted(run, name, classes):
    top_labels(name, *classes)
    assert selected(run, f"decide {name}")[0] == [1, 0, 0, 1]
    assert f"converted to that of {classes[1]!r}" in run(f"decide {name}").out
    assert selected(run, f"decide {name} --classes {','.join(classes)}") == ([1, 0, 0, 1], "")
    assert selected(run, f"decide {name} --score score") == ([1, 1, 1, 1], "")


def test_top_labels_that_are_all_negative(run):
    assert (
        selected(run, f"decide {top_labels('s.json', 'NEG', 'NEG')} --zero-division 1")[0]
        == [0] * 4
    )


def test_top_labels_are_tuned_and_applied_for_the_positive_label(run):
    top_labels("s.json", "NEGATIVE", "POSITIVE")
    assert "a pipeline's predicted class" in run("tune s.json", 2).err
    save("t.csv", "label\nPOSITIVE\nNEGATIVE\nNEGATIVE\nPOSITIVE\n")
    found = run("tune s.json --truth t.csv --pos-label NEGATIVE -o rule.json --json").json
    assert found["tuning_score"] == 1
    assert selected(run, "apply rule.json s.json")[0] == [0, 1, 1, 0]


def test_top_labels_whose_names_do_not_say_which_is_positive(run):
    top_labels("s.json", "ham", "spam")
    assert "--classes ham,spam" in run("decide s.json", 2).err
    assert selected(run, "decide s.json --classes ham,spam") == ([1, 0, 0, 1], "")
    assert "must name the two classes" in run("decide s.json --classes ham,eggs", 2).err
    save("low.csv", "label,score\nham,0.2\nspam,0.9\n")
    assert "leave out --classes" in run("decide low.csv --classes ham,spam", 2).err


def test_top_labels_of_many_classes(run):
    frame = pd.DataFrame({"label": ["joy", "fear", "joy", "anger"], "score": [0.9, 0.4, 0.6, 0.8]})
    frame.to_json("s.json", orient="records")
    frame.to_csv("s.csv", index=False)
    assert "top_k=None" in run("decide s.json", 2).err
    assert "top_k=None" in run("decide s.csv", 2).err
    assert selected(run, "decide s.csv --score score")[1] == ""
    frame[1:].to_json("one_set.json", orient="records")
    assert selected(run, "decide one_set.json")[1] == ""


def test_streamed_confidence_is_judged_on_all_rows(run, streamed):
    labels = ["POSITIVE", "NEGATIVE", "NEGATIVE", "POSITIVE"]
    pl.DataFrame({"label": labels, "score": CONFIDENCES}).write_parquet("top.parquet")
    assert selected(run, "decide top.parquet")[0] == [1, 0, 0, 1]
    pl.DataFrame({"label": labels, "score": [0.9, 0.8, 0.01, 0.9]}).write_parquet("s.parquet")
    assert selected(run, "decide s.parquet") == ([1, 1, 0, 1], "")


@pytest.mark.parametrize(
    "header",
    [
        "cycle,actual_failure,predicted_failure,failure_probability",
        "Cycle,ActualFailure,PredictedFailure,FailureProb",
    ],
)
def test_words_within_names(run, header):
    save("s.csv", f"{header}\n2,0,0,0.1\n4,1,1,0.9\n4,1,0,0.4\n8,0,0,0.2\n")
    assert quiet_score(run, "tune s.csv") == 1
    assert quiet_score(run, "score s.csv") == pytest.approx(2 / 3)


def test_a_label_may_have_such_a_word(run):
    save("s.csv", "id,self_confidence,true_crime\na,0.9,0.3\nb,0.2,0.8\n")
    save("t.csv", "id,self_confidence,true_crime\na,1,0\nb,0,1\n")
    assert labelled("s.csv", "t.csv").labels == ["self_confidence", "true_crime"]
    assert quiet_score(run, "score t.csv --truth t.csv --average macro") == 1


def test_a_family_whose_first_member_reads_like_a_usual_name(run):
    problem = scores("prob_a,prob_b,prob_c\n0.2,0.3,0.5\n", average="macro")
    assert problem.labels == ["a", "b", "c"]


def test_trec(run):
    save(
        "run.txt",
        "q1 Q0 d1 1 12.5 bm25\nq1 Q0 d2 2 3.5 bm25\nq2 Q0 d1 1 9.5 bm25\n".replace(" ", "\t"),
    )
    save("qrels.txt", "q1 0 d2 0\nq1 0 d1 1\nq2 0 d1 1\n")
    assert quiet_score(run, "tune run.txt --truth qrels.txt --id 1 --id 3 --score 5 --label 4") == 1


def test_h2o(run):
    save("s.csv", '"predict","p0","p1","actual"\n0,0.9,0.1,0\n0,0.6,0.4,1\n1,0.2,0.8,1\n')
    assert quiet_score(run, "tune s.csv") == 1
    assert quiet_score(run, "score s.csv") == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    "text",
    [
        f"label,score\n0,{2**53}\n1,{2**53 + 1}\n",
        f"label,score\n0,1\n1,-{2**53 + 1}.0\n",
        f'label,score\n0,1\n1,"{2**53 + 1:,}"\n',
        f'{{"label":0,"score":0.5}}\n{{"label":1,"score":{2**70 + 1}}}\n',
        f'{{"label":0,"score":[1,2]}}\n{{"label":1,"score":[{2**53 + 1},2]}}\n',
    ],
)
def test_scores_that_a_float_would_change_are_refused(run, text):
    assert "more digits than float64 keeps" in run(f"tune {save('s.txt', text)}", 2).err


def test_large_scores_that_are_floats_are_kept(run):
    assert dense(scores(f"score\n1e300\n{2**60}\n").values) == [1e300, 2.0**60]


@pytest.mark.parametrize("dtype", [pl.String, pl.UInt64, pl.Decimal(38, 0)])
def test_large_ids_keys_and_labels_stay_apart(run, dtype):
    texts = [str(2**63 + 1), str(2**63 + 2)]
    large = pl.Series(texts).cast(dtype)
    pl.DataFrame({"id": large, "shop": large, "score": [0.9, 0.1]}).write_parquet("s.parquet")
    pl.DataFrame({"id": large, "label": large})[::-1].write_parquet("t.parquet")
    problem = labelled("s.parquet", "t.parquet", by="shop", groups="shop", pos_label=texts[0])
    assert problem.set_keys.to_list() == texts
    assert (dense(problem.groups), dense(problem.truth)) == ([0, 1], [1, 0])


def test_decimal_scores_that_a_float_would_change(run):
    pl.DataFrame({"label": [0, 1], "score": [Decimal(1), Decimal(2**53 + 1)]}).write_parquet("s.pq")
    assert "more digits" in run("tune s.pq", 2).err


def test_keys_stay_text_whatever_the_first_rows_are(run):
    save("s.csv", "shop,score\n" + "0,0.5\n1,0.5\n" * 600 + "01,0.5\n001,0.5\n")
    assert run("decide s.csv --by shop --json").json["set_keys"] == ["0", "1", "01", "001"]


def test_columns_that_begin_empty_or_constant(run):
    rows = range(1200)
    save("s.csv", "id,score\n" + "".join(f"r{n},0.5\n" for n in rows))
    save("t.csv", "id,fraud\n" + "".join(f"r{n},{'' if n < 1100 else 0}\n" for n in rows))
    assert "line 2, column 'fraud': an empty cell" in run("tune s.csv --truth t.csv", 2).err
    save("w.csv", "id,a,b,c\n" + "".join(f"r{n},.1,.2,{'' if n < 1100 else 0.9}\n" for n in rows))
    assert "line 2, column 'c': an empty cell" in run("decide w.csv --average macro", 2).err
    save("w.csv", "id,a,b\n" + "".join(f"r{n},.1,.2\n" for n in rows))
    save("t.csv", "id,labels\n" + "".join(f"r{n},{'' if n < 1100 else ['a']}\n" for n in rows))
    assert labelled("w.csv", "t.csv", average="macro").truth.sum(axis=0).tolist() == [100, 0]
    save("long.csv", "query,doc,score\n" + "".join(f"q,{n},0.5\n" for n in rows))
    verdicts = (f"q,{n},{'good' if n < 1100 else 'bad'}\n" for n in rows)
    save("t.csv", "query,doc,verdict\n" + "".join(verdicts))
    assert labelled("long.csv", "t.csv", pos_label="good").truth.sum() == 1100


def test_streamed_labels_mean_the_same_in_every_piece(run, streamed):
    pl.DataFrame({"label": list("aaAA"), "score": [0.9, 0.8, 0.2, 0.1]}).write_parquet("s.parquet")
    assert 0.2 < run("tune s.parquet --pos-label a --json").json["threshold"] <= 0.8


def test_many_distinct_items(run):
    lines = [(f"q{n // 10},d{n}", n % 10 / 10) for n in range(1200)]
    save("run.csv", "query,doc,score\n" + "".join(f"{pair},{p}\n" for pair, p in lines))
    save("t.csv", "query,doc\n" + "".join(f"{pair}\n" for pair, p in lines if p > 0.65))
    assert quiet_score(run, "tune run.csv --truth t.csv") == 1
    assert quiet_score(run, "tune run.csv --truth t.csv --average micro -o rule.json") == 1
    assert len(selected(run, "decide run.csv --average samples")[0]) == 1200


@pytest.mark.parametrize(
    ("text", "flags", "expected"),
    [
        ("y,logit_0,logit_1\n0,5,3\n1,-3,-1\n", {}, [-2, 2]),
        ("y,logit_0,logit_1\n0,5,3\n1,-3,-1\n", {"pos_label": "0"}, [2, -2]),
        ('{"y":0,"logits":[5,3]}\n{"y":1,"logits":[-3,-1]}\n', {}, [-2, 2]),
        ("true_0,true_1,logit_0,logit_1\n0,0,5,3\n1,1,-3,-1\n", {}, [[5, 3], [-3, -1]]),
    ],
)
def test_two_logits_are_their_difference(run, text, flags, expected):
    assert dense(labelled(text, logits=True, **flags).values) == expected


def test_two_logits_in_an_array(run):
    np.save("s.npy", [[5, 3], [-3, -1]])
    assert dense(scores("s.npy", logits=True).values) == [-2, 2]


@pytest.mark.parametrize("classes", [("NEG", "POS"), ("LABEL_0", "LABEL_1")])
def test_all_labels_of_a_pipeline(run, classes):
    negative, positive = classes
    rows = [
        [{"label": positive, "score": 0.75}, {"label": negative, "score": 0.25}],
        [{"score": 0.875, "label": negative}, {"score": 0.125, "label": positive}],
    ]
    save("s.json", json.dumps(rows))
    save("named.json", json.dumps([{"text": "t", "output": row} for row in rows]))
    pl.DataFrame({"id": [1, 2], "output": rows}).write_parquet("s.parquet")
    for name in ("s.json", "named.json", "s.parquet"):
        assert dense(scores(name).values) == [0.75, 0.125]


def test_numbered_classes_of_a_pipeline(run):
    rows = [[{"score": p, "label": f"LABEL_{c}"} for c, p in enumerate(row)] for row in np.eye(3)]
    assert dense(
        labelled(json.dumps(rows) + "\n", "y\n2\n1\n0\n", average="samples").truth
    ) == dense(np.eye(3)[::-1])
    numbered = '{"scores":[{"score":0.75,"label":1},{"score":0.25,"label":0}]}\n'
    assert dense(scores(numbered).values) == [0.75]


def test_zero_shot_scores_go_by_each_rows_own_labels(run):
    rows = [
        {"sequence": "u", "labels": ["sport", "art"], "scores": [0.9, 0.3]},
        {"sequence": "v", "labels": ["art", "sport"], "scores": [0.8, 0.1]},
    ]
    save("s.json", json.dumps(rows))
    pl.DataFrame(rows).write_parquet("s.parquet")
    for name in ("s.json", "s.parquet"):
        problem = scores(name, average="macro")
        assert problem.labels == ["art", "sport"]
        assert dense(problem.values) == [[0.3, 0.9], [0.8, 0.1]]


def test_truth_as_a_vector_of_indicators(run):
    text = '{"labels":[0,0,1],"scores":[0.1,0.2,0.9]}\n{"labels":[1,1,0],"scores":[0.8,0.7,0.1]}\n'
    for flags in ({}, {"classes": ("a", "b", "c")}):
        assert dense(labelled(text, average="micro", **flags).truth) == [[0, 0, 1], [1, 1, 0]]


DENSE = {"type": 1, "size": None, "indices": None, "values": [0.25, 0.75]}
SPARSE = {"type": 0, "size": 2, "indices": [0], "values": [1.0]}


@pytest.mark.parametrize(
    ("vectors", "expected"), [([DENSE, DENSE], [0.75, 0.75]), ([DENSE, SPARSE], [0.75, 0])]
)
def test_spark_vectors(run, vectors, expected):
    rows = [
        {"features": SPARSE, "label": 1.0, "probability": v, "prediction": 1.0} for v in vectors
    ]
    pl.DataFrame(rows).write_parquet("s.parquet")
    # Spark's JSON leaves out the fields that are null.
    text = "\n".join(map(json.dumps, rows)).replace('"size": null, "indices": null, ', "")
    for name in ("s.parquet", save("s.jsonl", text)):
        assert dense(labelled(name).values) == expected


@pytest.mark.parametrize(
    ("change", "message"),
    [({"size": 10**9}, "values in all"), ({"indices": [-1]}, "outside its size")],
)
def test_bad_spark_vectors(run, change, message):
    Path("s.jsonl").write_text(json.dumps({"probability": SPARSE | change}))
    assert message in run("decide s.jsonl", 2).err


def test_lists_of_one_label_are_said_to_be_no_classes(run):
    Path("one.csv").write_text("labels,a,b\n" + "a,0.9,0.1\nb,0.3,0.7\n" * 5)
    assert "--class-axis 1 gives each row one" in run("tune one.csv --average macro").out
