"""Each layout gives the arrays that its author meant."""

import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import sparse

from tests.io.helpers import dense, labelled, predictions, refused, save, scores

WIDE = "id,cat,dog,bird\n007,0.9,0.6,0.1\n008,0.2,0.7,0\n009,0.1,0.2,0.3\n"
WIDE_SCORES = [[0.9, 0.6, 0.1], [0.2, 0.7, 0], [0.1, 0.2, 0.3]]
WIDE_TRUTH = [[1, 1, 0], [0, 1, 0], [0, 0, 0]]
LONG = "group,item,score\nq1,a,0.9\nq2,a,0\nq1,b,0.4\n"
COLUMN = "id,score\na,0.9\nb,0.2\nc,0.4\n"


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ("y_true,y_pred\n1,0.9\n0,0.2\n", {}),
        ("PassengerId,Survived,xgb\n1,1,0.9\n2,0,0.2\n", {"label": ("Survived",)}),
        ("id,label,score,prob_0,prob_1\na,1,0.9,0.5,0.5\nb,0,0.2,0.5,0.5\n", {}),
        ("id,label,p0,p1\na,1,0.1,0.9\nb,0,0.8,0.2\n", {}),
        ("label,fraud,ok\nFraud,0.9,0.1\nok,0.2,0.8\n", {"pos_label": "fraud"}),
        ("label,score\na,0.9\nA,0.2\n", {"pos_label": "a"}),
        ("label,score\n0,0.9\n1,0.2\n", {"pos_label": "0"}),
        ('label,probs\n1,"[0.1, 0.9]"\n0,"[0.8, 0.2]"\n', {}),
        ("a,b,c,d\n1,0,0.9,0.5\n0,1,0.2,0.5\n", {"label": ("A",), "score": ("c",)}),
    ],
)
def test_one_score_a_row(text, flags):
    problem = labelled(text, **flags)
    assert (dense(problem.values), dense(problem.truth)) == ([0.9, 0.2], [1, 0])


@pytest.mark.parametrize(
    "truth",
    [
        "id,label\nc,1\na,1\nb,0\n",
        "Name,is_fraud\nc,yes\na,yes\nb,no\n",
        "label,text,ID\n1,x,c\n1,x,a\n0,x, b\n",
        "c,1\na,1\nb,0\n",
        "id\nc\na\n",
        "c\na\n",
        "label\n1\n0\n1\n",
    ],
)
def test_binary_truth_in_another_file(truth):
    assert dense(labelled(COLUMN, truth).truth) == [1, 0, 1]


def test_accents_and_spaces_written_another_way():
    truth = "id,Sea Lion,cat\ne\u0301,1,0\n"
    assert dense(labelled("id,cat,sea_lion\n\u00e9,0.1,0.2\n", truth, average="micro").truth) == [
        [0, 1]
    ]


def test_escaped_labels():
    text = '{"labels":["\\ud83d\\udc08"],"scores":{"\U0001f408":0.5,"b":0.1}}\n'
    assert dense(labelled(text, average="micro").truth) == [[0, 1]]


def test_truth_without_a_score(caplog):
    assert labelled(COLUMN, "id\na\nz\n", missed_positives=2).keywords == {"missed_positives": 3}
    more = "id,label\na,1\nb,0\nc,1\nz,1\n"
    with refused(
        "t.csv, line 5: the id 'z' is not in s.csv (1 of 4 ids unmatched): pass --ignore-un"
    ):
        labelled(COLUMN, more)
    assert labelled(COLUMN, more, ignore_unscored=True).keywords == {}
    assert "left out 1 id" in caplog.text


@pytest.mark.parametrize(
    "truth",
    [
        "id,Bird,dog,cat\n009,0,0,0\n008,no,TRUE,0\n007,0,1,1\n",
        "id,true_dog,true_cat,true_bird\n009,0,0,0\n008,1,0,0\n007,1,1,0\n",
        "id,labels\n009,\n008,dog\n007,cat dog\n",
        "Id,Target\n009,\n008,Dog\n007,cat  dog \n",
        "id,labels\n009,\n008,dog\n007,cat\u00a0dog\n",
        "008,dog\n009,\n007,dog|cat\n",
        'id,tags\n009,[]\n008,[\'dog\']\n007,"[""cat"", ""dog""]"\n',
        '{"id":"009","labels":[]}\n{"id":"008","labels":["dog"]}\n{"id":"007","labels":["cat","dog"]}\n',
        "id,label\n007,cat\n008,dog\n007,dog\n",
        "id,item\n007,cat\n008,dog\n007,dog\n",
        "cat,dog,bird\n1,1,0\n0,1,0\n0,0,0\n",
    ],
)
def test_wide_scores_meet_truth_by_id_and_by_name(truth):
    problem = labelled(WIDE, truth, average="macro")
    assert (dense(problem.values), dense(problem.truth)) == (WIDE_SCORES, WIDE_TRUTH)
    assert (problem.labels, problem.sets) == (["cat", "dog", "bird"], {"average": "macro"})


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ("image,fold,labels,a,b\n5,1,a,0.9,0.2\n6,2,a b,0.3,0.4\n", {}),
        ("true_b,true_a,score_a,score_b\n0,1,0.9,0.2\n1,1,0.3,0.4\n", {}),
        ("b!,a!,a?,b?\n0,1,0.9,0.2\n1,1,0.3,0.4\n", {"label": ("*!",), "score": ("*?",)}),
        ("id,labels,score,a,b\nx,a,0.9,0.9,0.2\ny,a;b,0.4,0.3,0.4\n", {}),
        (
            '{"labels":["a"],"scores":{"a":0.9,"b":0.2}}\n{"labels":["a","b"],"scores":{"b":0.4,"a":0.3}}\n',
            {},
        ),
        (
            '{"labels":["a"],"out":[0.9,0.2]}\n{"labels":["a","b"],"out":[0.3,0.4]}\n',
            {"classes": ("a", "b")},
        ),
    ],
)
def test_many_labels_with_truth_in_the_same_file(text, flags):
    problem = labelled(text, average="samples", **flags)
    assert problem.labels == ["a", "b"]
    assert (dense(problem.values), dense(problem.truth)) == (
        [[0.9, 0.2], [0.3, 0.4]],
        [[1, 0], [1, 1]],
    )


@pytest.mark.parametrize("header", ["id,0,1", ",0,1", "image,0,1"])
def test_numbers_can_name_classes(header):
    assert scores(f"{header}\n5,0.9,0.3\n6,0.2,0.4\n", average="macro").labels == ["0", "1"]
    assert scores("0,1\n0.9,0.3\n0.2,0.4\n", average="macro").labels == ["0", "1"]


def test_one_class_a_row_is_exclusive_unless_the_sets_are_rows():
    text = "label,None,NA,New York\nNew York,0.1,0.2,0.7\nNA,0.2,0.7,0.1\nNone,0.5,0.3,0.2\n"
    problem = labelled(text, average="macro", ignore_class=("none",))
    assert dense(problem.truth) == ["New York", "NA", "None"]
    assert problem.sets["classes"] == ["None", "NA", "New York"]
    assert problem.sets["ignore_class"] == ["None"]
    assert dense(labelled(text, average="samples").truth) == [[0, 0, 1], [0, 1, 0], [1, 0, 0]]


@pytest.mark.parametrize(
    "truth",
    [
        "group,item\nq1,b\nq1,z\nq3,a\n",
        "item,group\nb,q1\nz,q1\na,q3\n",
        "query,doc\nq1,b\nq1,z\nq3,a\n",
        "q1,b\nq1,z\nq3,a\n",
        "group,item,remarks,\nq1,b,checked,\nq1,z,,\nq3,a,new,\n",
        "group,items\nq1,b z\nq2,\nq3,a\n",
        "group,item,label\nq1,b,1\nq1,z,1\nq3,a,1\nq1,a,0\nq2,a,0\n",
    ],
)
def test_true_pairs_that_were_never_scored_are_missed(truth):
    pooled = labelled(LONG, truth)
    assert (dense(pooled.truth), pooled.keywords) == ([0, 0, 1], {"missed_positives": 2})
    grouped = labelled(LONG, truth, by="group")
    assert (grouped.sets, grouped.labels) == ({"axis": (1,)}, ["a", "b", "z"])
    assert dense(grouped.truth) == [[0, 1, 1], [0, 0, 0], [1, 0, 0]]
    assert grouped.values.nnz == 3, "a score of 0 is still a score"
    assert labelled(LONG, truth, ignore_unscored=True).keywords == {}


@pytest.mark.parametrize(
    ("header", "flags"),
    [
        ("left,right", {}),
        ("id,label", {}),
        ("a_id,b_id", {}),
        ("left,right", {"id": ("left", "right")}),
    ],
)
def test_pairs_under_other_names(header, flags):
    problem = labelled(LONG.replace("group,item", header), f"{header}\nq1,b\nq2,z\n", **flags)
    assert (dense(problem.truth), problem.keywords) == ([0, 0, 1], {"missed_positives": 1})


def test_by_with_truth_for_each_id():
    problem = labelled(
        "user,id,score\nu,1,0.9\nv,2,0.2\nu,3,0.4\n", "id,label\n3,1\n2,0\n1,0\n", by="user"
    )
    assert (dense(problem.truth), dense(problem.sets["by"])) == ([0, 0, 1], [0, 1, 0])


def test_long_table_with_its_own_labels_weights_and_groups():
    text = "group,item,label,score,w,site\nq1,a,1,0.9,2,x\nq2,a,0,0.1,3,y\nq1,b,0,0.4,2,x\n"
    problem = labelled(text, average="macro", sample_weight="w", groups="site")
    assert dense(problem.truth) == [[1, 0], [0, 0]]
    assert (dense(problem.keywords["sample_weight"]), dense(problem.groups)) == ([2, 3], [0, 1])
    with refused("line 4, column 'w': '5' differs from the first of its group"):
        labelled(text.replace("0.4,2", "0.4,5"), average="macro", sample_weight="w")
    with refused("line 3, column 'w': '-3' is negative"):
        labelled(text.replace(",3,", ",-3,"), sample_weight="w")


@pytest.mark.parametrize("header", ["", "3 12\n"])
@pytest.mark.parametrize("truth", ["2:1\n\n10:1 11:1\n", "2\n\n10,11\n\n", "3 12\n2\n\n10 11\n"])
def test_scored_lines(header, truth):
    problem = labelled(header + "2:0.9 10:0\n\n10:0.5\n", truth, average="micro")
    columns = [problem.labels.index(label) for label in ("2", "10", "11")]
    assert dense(problem.values[:, columns]) == [[0.9, 0, 0], [0, 0, 0], [0, 0.5, 0]]
    assert dense(problem.truth[:, columns]) == [[1, 0, 0], [0, 0, 0], [0, 1, 1]]
    assert problem.values.nnz == 3


@pytest.mark.parametrize(
    "cells",
    [
        [{"a": 0.9, "b": None}, {"a": 0.3, "b": 0.4}],
        [
            [{"label": "a", "score": 0.9}],
            [{"label": "b", "score": 0.4}, {"label": "a", "score": 0.3}],
        ],
    ],
)
def test_parquet_maps(cells):
    pl.DataFrame({"id": [1, 2], "scores": cells}).write_parquet("s.parquet")
    pl.DataFrame({"id": [2.0, 1.0], "labels": [["b", "c"], []]}).write_parquet("t.parquet")
    problem = labelled("s.parquet", "t.parquet", average="micro")
    assert dense(problem.values) == [[0.9, 0, 0], [0.3, 0.4, 0]]
    assert dense(problem.truth) == [[0, 0, 0], [0, 1, 1]]


def test_parquet_list_column_keeps_float32():
    cells = np.array([[0.1, 0.2, 0.7], [0.6, 0.3, 0.1]], np.float32)
    pl.DataFrame({"label": [2, 0], "proba": cells}).write_parquet("s.parquet")
    problem = labelled("s.parquet", average="macro")
    np.testing.assert_array_equal(problem.values, cells, strict=True)
    assert dense(problem.truth) == [2, 0]


def test_folder_in_order_with_columns_from_its_paths():
    for part, dtype in ((10, pl.Float64), (9, pl.Float32)):
        Path(f"data/day={part}").mkdir(parents=True)
        pl.DataFrame({"score": pl.Series([part / 16], dtype=dtype)}).write_parquet(
            f"data/day={part}/0.parquet"
        )
    save("data/_SUCCESS", "")
    problem = scores("data", by="day")
    assert (dense(problem.values), problem.set_keys.to_list()) == ([9 / 16, 10 / 16], ["9", "10"])
    assert dense(scores("data/*/*.parquet").values) == [9 / 16, 10 / 16]
    pl.DataFrame({"other": [1]}).write_parquet("data/day=9/1.parquet")
    with refused("has the column"):
        scores("data")
    with pytest.raises(FileNotFoundError, match="no Parquet file"):
        scores("*.parquet")


def test_arrays_alone_and_beside_tables():
    np.save("s.npy", WIDE_SCORES)
    np.save("t.npy", WIDE_TRUTH)
    sparse.save_npz("s.npz", sparse.csr_array(WIDE_SCORES))
    np.savez("both.npz", probs=WIDE_SCORES, y_true=WIDE_TRUTH, w=[1, 2, 3])
    lists = "id,labels\n007,cat dog\n008,dog\n009,\n"
    for problem in (
        labelled("s.npy", "t.npy", average="macro"),
        labelled("s.npz", "t.npy", average="macro"),
        labelled("both.npz", average="macro", sample_weight="w"),
        labelled("s.npy", lists, average="macro", classes=("cat", "dog", "bird")),
    ):
        assert (dense(problem.values), dense(problem.truth)) == (WIDE_SCORES, WIDE_TRUTH)


def test_vectors_in_arrays():
    np.savez("s.npz", label=np.array([b"no", b"yes"]), score=np.array([0.25, 0.5], ">f2"))
    np.save("two.npy", [[0.75, 0.25], [0.5, 0.5]])
    np.save("t.npy", [0, 1])
    for problem in (
        labelled("s.npz"),
        labelled("two.npy", "t.npy"),
        labelled("p\n.25\n.5\n", "t.npy"),
    ):
        assert (dense(problem.values), dense(problem.truth)) == ([0.25, 0.5], [0, 1])


def test_arrays_are_never_unpickled_nor_trusted():
    np.save("object.npy", np.array([{}], object))
    np.savez("object.npz", scores=np.array([{}], object))
    np.save("s.npy", [0.5])
    huge = Path("s.npy").read_bytes().replace(b"(1,), }           ", b"(999999999999,), }")
    with zipfile.ZipFile("huge.npz", "w") as archive:
        archive.writestr("scores.npy", huge)
    with zipfile.ZipFile("other.zip", "w") as archive:
        archive.writestr("s.csv", COLUMN)
    np.savez("bad.npz", format="csr", shape=[1, 2], data=[0.5], indices=[7], indptr=[0, 1])
    np.savez("many.npz", a=np.ones((2, 2)), b=np.ones(2))
    np.save("none.npy", np.ones(0))
    np.save("cube.npy", np.ones((3, 2, 2)))
    for name, flags, message in [
        ("object.npy", {}, "cannot be read as numbers or text"),
        ("object.npz", {}, "cannot be read as numbers or text"),
        (save("huge.npy", huge), {}, "cannot be read as numbers or text"),
        ("huge.npz", {}, "cannot be read as numbers or text"),
        ("other.zip", {}, "unpack it first"),
        ("bad.npz", {}, "not a valid sparse matrix"),
        ("many.npz", {}, "pass --score a or --score b"),
        ("many.npz", {"score": ("c",)}, "--score is 'c', but many.npz has 'a', 'b'"),
        ("many.npz", {"score": ("a", "b")}, "names one array"),
        ("none.npy", {}, "no rows of data"),
        ("s.npy", {"id": ("a",)}, "no columns for --score or --id"),
    ]:
        with refused(message):
            scores(name, **flags)
    with refused("only another array can match"):
        labelled("cube.npy", COLUMN)


@pytest.mark.parametrize(
    ("file", "truth", "flags", "message"),
    [
        (COLUMN, "id,label\na,1\nb,0\n", {}, "s.csv, line 4: the id 'c' is not in t.csv (1 of 3"),
        (
            COLUMN,
            "id,label\na,1\nb,0\na,1\n",
            {},
            "t.csv, line 4: the id 'a' is also at t.csv, line 2",
        ),
        (COLUMN, "id,label\na,1\n,0\n", {}, "line 3, column 'id': an empty cell cannot identify"),
        (COLUMN, "label\n1\n0\n", {}, "s.csv has 3 rows and t.csv has 2"),
        (COLUMN, COLUMN, {}, "no column of labels"),
        (COLUMN, "id,u,v\na,1,0\nb,1,0\nc,1,0\n", {}, "pass --label u"),
        (COLUMN, "id,y_a,y_b\na,1,0\nb,1,0\nc,1,0\n", {}, "pass --label y_a or --label y_b"),
        ("score\n0.5\n", "id\na\n", {}, "t.csv lists ids, but s.csv has none"),
        ("score,a\n0.5,x\n0.1,x\n", "label,b\n1,x\n0,x\n", {}, "no id in common"),
        (WIDE, "id,cat,dog\n007,1,1\n008,1,1\n009,1,1\n", {}, "t.csv has no column for 'bird'"),
        (WIDE, "id,labels\n007,cat\n008,fish\n009,\n", {}, "line 3: the label 'fish' is not one"),
        (WIDE, "id,labels\n7,cat\n8,dog\n9,\n", {}, "the id '007' is not in t.csv (3 of 3"),
        (WIDE, "id,labels\n007,cat\n007,dog\n", {}, "the id '007' is also at"),
        (WIDE, "id,label\n007,cat\n008,\n009,dog\n", {}, "line 3, column 'label': an empty cell"),
        (WIDE, "id,labels\n007,[cat]\n008,[dog]\n009,cat\n", {}, "'cat' is not a list of labels"),
        (WIDE, "id\n007\n", {}, "has ids but no labels"),
        (WIDE, "id,labels\n007,cat dog\n008,dog\n009,\n", {"class_axis": 1}, "has 2 true classes"),
        (WIDE, "id,labels\n007,cat\n008,dog\n009,\n", {"class_axis": 0}, "--class-axis is 1"),
        (
            WIDE,
            "id,labels\n007,cat\n008,dog\n009,\n",
            {"ignore_class": ("cat",)},
            "is for exclusive",
        ),
        (WIDE, "label\ncat\n", {"classes": ("a", "b", "c")}, "names its labels, so leave out"),
        (COLUMN, "label\n1\n", {"classes": ("a", "b")}, "but s.csv has one"),
        ("1:0.5\n", "1\n", {"id": ("a",)}, "has no columns for --score or --id"),
        (WIDE, None, {"id": ("id", "cat")}, "--id can name one column"),
        (LONG + "q1,a,0.5\n", "group,item\nq1,a\n", {}, "line 5: the pair ('q1', 'a') is also at"),
        (LONG, "group,item\nq1,a\nq1,a\n", {}, "t.csv, line 3: the pair ('q1', 'a') is also at"),
        (LONG, "group,item\nq2,b\n", {}, "no pair of t.csv is in s.csv"),
        (
            LONG,
            "group,item\nq1,a\nq1,z\n",
            {"sample_weight": "score", "score": ("score",)},
            "no --sample-w",
        ),
        (LONG, "group,item\nq1,a\n", {"by": "group", "average": "macro"}, "pass only one"),
        ("1:0.5 2:0.5\n3:x\n", "1\n2\n", {}, "s.csv, line 2: '3:x' is not label:score"),
        ("1:0.5 1:0.4\n", "1\n", {}, "line 1: '1:0.4' repeats a label"),
        ("1 2\n2:0.5\n", "1\n", {}, "line 2: '2:0.5' has a label outside 0 to 1"),
        ("2 9\n2:0.5\n", "1\n", {}, "declares 2 rows on line 1, but has 1"),
        ("1:0.5\n", "1:0.5\n", {}, "t.csv, line 1: the label '1' has 0.5, not 0 or 1"),
        (
            '{"y":1,"p":[0.5]}\n{"y":1,"p":[0.5,1]}\n',
            None,
            {},
            "line 2, column 'p': [0.5, 1.0] has 2",
        ),
        ('{"y":1,"p":[0.5]}\n{"y":1,"p":{"a":1}}\n', None, {}, "other rows map labels to scores"),
        ('{"y":1,"p":{"a":"high"}}\n', None, {}, "is not a list of scores or a map"),
        ('{"y":1,"p":[NaN]}\n', None, {}, "nan is not a finite number"),
        ('{"y":1,"p":[0.5]}\n', None, {"classes": ("a", "b")}, "--classes needs 1 names"),
    ],
)
def test_mismatches_are_reported(file, truth, flags, message):
    with refused(message):
        labelled(file, truth, **flags)


def test_repeats_are_reported_without_a_join(caplog):
    scores(COLUMN + "a,0.5\n")
    assert "line 5: the id 'a' is also at s.csv, line 2" in caplog.text
    with refused("the pair ('q1', 'a') is also at"):
        scores(LONG + "q1,a,0.5\n", by="group")
    labelled(LONG, "group,item,label\nq1,a,1\n")
    assert "no label for at least 2 pairs" in caplog.text


@pytest.mark.parametrize(
    ("text", "flags", "place"),
    [
        (COLUMN.replace("0.2", "-2"), {}, "line 3, column 'score': -2.0"),
        (WIDE.replace("0.7", "7"), {"average": "macro"}, "line 3, column 'dog': 7.0"),
        (LONG.replace("0.4", "4"), {"average": "macro"}, "line 4, column 'score': 4.0"),
        ("a:0.5\nb:3\n", {}, "line 2, column 'b': 3.0"),
    ],
)
def test_what_is_no_probability_is_placed(text, flags, place):
    with refused(f"{place} is not a probability; for log-odds pass --logits"):
        scores(text, probabilities=True, **flags)


@pytest.mark.parametrize(
    ("file", "truth", "flags"),
    [
        ("label,score,selected\nfraud,0.9,1\nok,0.2,1\n", None, {"pos_label": "fraud"}),
        ("truth,pred\nfraud,fraud\nok,fraud\n", None, {"pos_label": "fraud"}),
        ("id,label\na,1\nb,1\n", "id,label\nb,0\na,1\n", {}),
        ("id,Survived\na,1\nb,1\n", "id,Survived\nb,0\na,1\n", {}),
        ("group,item\nq,a\nq,b\n", "group,item\nq,a\n", {}),
    ],
)
def test_binary_predictions(file, truth, flags):
    problem = predictions(file, truth, **flags)
    assert (dense(problem.values), dense(problem.truth)) == ([1, 1], [1, 0])


def test_predicted_lists_truth_and_a_rival_share_all_labels():
    files = ("id,labels\n1,a b\n2,\n", "id,labels\n2,c\n1,a\n", "id,labels\n1,d\n2,a\n")
    problem = predictions(*files, average="macro", ignore_class=("b",))
    assert problem.labels == ["a", "c", "d"]
    assert dense(problem.values) == [[1, 0, 0], [0, 0, 0]]
    assert dense(problem.truth) == [[1, 0, 0], [0, 1, 0]]
    assert dense(problem.against) == [[0, 0, 1], [1, 0, 0]]


def test_spaces_in_class_names_are_not_taken_for_lists():
    text = "label,pred\nNew York,New Jersey\nOhio,Ohio\n"
    assert predictions(text, average="macro").labels == ["New Jersey", "Ohio", "New York"]
    split = predictions(text, average="macro", list_separator=" ")
    assert split.labels == ["Jersey", "New", "Ohio", "York"]


def test_classes_fix_the_labels_of_predictions():
    text = "label,pred\na,a\nb,a\n"
    problem = predictions(text, average="macro", classes=("c", "b", "a"))
    assert dense(problem.truth) == [[0, 0, 1], [0, 1, 0]]
    with refused("line 3: the label 'b' is not one of 'a', 'c'"):
        predictions(text, average="macro", classes=("a", "c"))
    with refused("--classes needs --average"):
        predictions(text, classes=("a", "b"))


def test_scores_are_not_predictions():
    with refused("fbeta apply and fbeta decide make them from scores"):
        predictions("id,label,score\na,1,0.5\n")


@pytest.mark.parametrize("header", ["id,shop", "shop,id"])
def test_truth_by_id_with_sets_by_another_column(header):
    rows = [("1", "a", ".9"), ("2", "a", ".2"), ("3", "b", ".7")]
    rows = rows if header == "id,shop" else [(shop, key, p) for key, shop, p in rows]
    text = f"{header},score\n" + "".join(",".join(row) + "\n" for row in rows)
    problem = labelled(text, "id,label\n3,1\n2,0\n1,1\n", by="shop")
    assert (dense(problem.truth), dense(problem.sets["by"])) == ([True, False, True], [0, 0, 1])


def test_predictions_that_are_fractions_are_the_scores():
    assert dense(labelled("id,y_true,y_pred,age\n1,1,.8,33\n2,0,.1,44\n").values) == [0.8, 0.1]


def test_a_header_that_lacks_a_name_is_still_the_header():
    assert dense(scores("id,,score\na,0.3,0.9\nb,0.4,0.1\n").values) == [0.9, 0.1]
    with pytest.raises(ValueError, match="line 2: 3 cells, but the table has 2 columns"):
        scores("id,score\na,0,53\nb,0,11\nc,0,9\n")
