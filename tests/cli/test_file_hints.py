"""What an error about a file advises leads to a result, and --by-position fits every layout."""

import numpy as np
import pytest

from tests.io.helpers import dense, labelled, predictions, save

FILES = {
    "column.csv": "id,score\na,0.9\nb,0.2\n",
    "wide.csv": "id,cat,dog\na,0.9,0.3\nb,0.2,0.8\n",
    "long.csv": "shop,thing,score\na,cat,0.9\na,dog,0.3\nb,cat,0.2\nb,dog,0.8\n",
    "lists.csv": "id,labels\na,cat\nb,dog\n",
    "marks.csv": "id,y_cat,y_dog\na,1,0\nb,0,1\n",
    "pairs.csv": "group,item\na,cat\nb,dog\n",
    "two.csv": "id,label,lgb_prob,xgb_prob\n1,0,0.1,0.3\n2,1,0.9,0.6\n",
    "suffixed.csv": "label,cat_prob,dog_prob\ncat,0.9,0.1\ndog,0.2,0.8\n",
    "vectors.csv": 'id,label,probs\na,cat,"[0.9,0.1]"\nb,dog,"[0.2,0.8]"\n',
    "no_id.csv": "outcome,p_no,p_yes\n0,0.9,0.1\n1,0.1,0.9\n0,0.6,0.4\n",
    "ages.csv": "age,outcome\n31,0\n45,1\n31,0\n",
    "other_ids.csv": "id,label\nx,1\ny,0\n",
    "same_ids.csv": "id,label\na,1\na,0\n",
    "more.csv": "id,label\na,1\nb,0\nc,1\n",
    "fish.csv": "id,labels\na,cat fish\nb,dog\n",
    "gaps.csv": "id,label\na,cat\nb,\n",
    "words.csv": "label,selected\nfraud,fraud\nok,ok\n",
    "word_marks.csv": "id,true_a,true_b,pred_a,pred_b\n1,on,off,on,off\n2,off,on,off,on\n",
    "classes.csv": "id,pred\na,1\nb,0\n",
    "shops.csv": "shop,prob_a,prob_b\nu,0.9,0.3\nu,0.2,0.8\n",
    "logits.csv": "y,logit_0,logit_1\n0,5,3\n1,-3,-1\n",
    "spaces.txt": "q1 d1 1 0.9 bm25\nq1 d2 0 0.2 bm25\n",
    "rivals.csv": "label,score,prob\n1,0.9,0.8\n0,0.1,0.2\n",
    "commas.csv": "label;score\n1;1,500\n0;1,200\n",
    "triples.csv": "user,item,day,score\nu,a,1,0.9\nu,a,2,0.1\n",
    "one_pair.csv": "group,item\na,cat\n",
    "pycaret.csv": "label,prediction_label,prediction_score\n1,1,0.9\n0,0,0.8\n1,1,0.6\n",
}


@pytest.fixture(autouse=True)
def files(run):
    for name, text in FILES.items():
        save(name, text)


@pytest.mark.parametrize(
    ("line", "hint", "flags"),
    [
        ("tune two.csv", "--score lgb_prob", "--score lgb_prob"),
        ("tune logits.csv", "--logits", "--logits"),
        ("tune spaces.txt", "--label 'column 3'", "--label 3"),
        ("tune commas.csv", "--decimal", "--decimal ,"),
        ("tune rivals.csv", "--score prob", "--score prob"),
        ("tune vectors.csv --average macro", "--classes names", "--classes cat,dog"),
        ("tune pycaret.csv", "--classes 0,1", "--classes 0,1"),
        ("tune no_id.csv --truth ages.csv --score p_yes", "--by-position", "--by-position"),
        ("tune column.csv --truth other_ids.csv", "--by-position", "--by-position"),
        ("tune column.csv --truth same_ids.csv", "--by-position", "--by-position"),
        ("tune column.csv", "--truth FILE", "--truth marks.csv --label y_cat"),
        ("tune column.csv --truth marks.csv", "--label y_cat", "--label y_cat"),
        ("tune column.csv --truth more.csv", "--ignore-unscored", "--ignore-unscored"),
        ("tune wide.csv --truth fish.csv --average macro", "--ignore-un", "--ignore-unscored"),
        ("tune wide.csv --truth lists.csv", "--average macro", "--average macro"),
        ("tune wide.csv --truth gaps.csv --average micro", "--list-sep", "--list-separator '|'"),
        ("tune long.csv --truth pairs.csv", "--id shop --id thing", "--id shop --id thing"),
        (
            "tune wide.csv --truth lists.csv --ignore-class cat",
            "--class-axis 1 --average macro",
            "--class-axis 1 --average macro",
        ),
        ("score words.csv", "--pos-label", "--pos-label fraud"),
        ("score word_marks.csv --average macro", "--pos-label", "--pos-label on"),
        ("score lists.csv --truth lists.csv --classes cat,dog", "--average", "--average macro"),
    ],
)
def test_adding_what_the_error_names_gives_a_perfect_score(run, line, hint, flags):
    assert hint in run(line, 2).err
    found = run(f"{line} {flags} --json").json
    assert found.get("tuning_score", found.get("score")) == 1


@pytest.mark.parametrize(
    ("line", "hint", "followed"),
    [
        ("decide shops.csv", "--score prob_a", "decide shops.csv --score prob_a"),
        ("decide shops.csv --by shop", "in place of --by", "decide shops.csv --average macro"),
        ("decide triples.csv", "--id item --id day", "decide triples.csv --id item --id day"),
        (
            "score one_pair.csv --truth pairs.csv --against pairs.csv",
            "--average micro",
            "score one_pair.csv --truth pairs.csv --against pairs.csv --average micro",
        ),
    ],
)
def test_changing_what_the_error_names_gives_a_result(run, line, hint, followed):
    assert hint in run(line, 2).err
    assert run(followed).out


@pytest.mark.parametrize(
    ("line", "useless"),
    [
        ("tune two.csv", "--ignore-unscored"),
        ("score classes.csv --truth classes.csv --against more.csv", "--ignore-unscored"),
        ("score fish.csv --truth lists.csv --average macro --classes cat,dog", "--ignore-unscored"),
        ("tune column.csv --truth marks.csv", "--average"),
        ("decide vectors.csv --classes cat,dog", "--score"),
        ("tune rivals.csv --score prob --ignore-class 0", "--class-axis"),
    ],
)
def test_no_flag_is_named_that_would_not_help(run, line, useless):
    assert useless not in run(line, 2).err


def test_scores_that_are_no_probabilities(run):
    save("raw.csv", "label,score\n" + "1,7\n0,-2\n1,3\n0,4\n" * 10)
    assert "fbeta calibrate --logits" in run("decide raw.csv", 2).err
    assert run("decide raw.csv --logits --json").json["selected_count"] == 30
    run("calibrate raw.csv --logits -o c.json")
    assert run("decide raw.csv --calibration c.json --json").json["selected_count"] >= 20


def test_apply_on_a_long_table(run):
    run("tune wide.csv --truth marks.csv --average macro -o each.json")
    run("tune wide.csv --truth marks.csv --average micro -o shared.json")
    for rule in ("each.json", "shared.json"):
        line = f"apply {rule} long.csv --lists -o -"
        told = run(line, 2).err
        assert "--id" in told
        assert "--by" not in told
        assert run(f"{line} --id shop --id thing").out == "shop,labels\na,cat\nb,dog\n"


def test_apply_on_labels_under_other_names(run):
    run("tune wide.csv --truth marks.csv --average macro -o rule.json")
    assert "--classes" in run("apply rule.json vectors.csv", 2).err
    for source in ("vectors.csv --classes cat,dog", "suffixed.csv"):
        assert run(f"apply rule.json {source} --json").json["selected_count"] == 2


@pytest.mark.parametrize(
    ("file", "truth", "flags", "expected"),
    [
        ("column.csv", "id,label\nb,1\na,0\n", {}, [1, 0]),
        ("wide.csv", "id,dog,cat\nb,1,0\nb,1,1\n", {"average": "micro"}, [[0, 1], [1, 1]]),
        ("wide.csv", "id,labels\nb,dog\na,cat dog\n", {"average": "micro"}, [[0, 1], [1, 1]]),
        ("wide.csv", "id,label\nb,dog\nb,cat\n", {"average": "samples"}, [[0, 1], [1, 0]]),
        ("0:0.9\n1:0.8\n", "id,labels\nb,1\na,0\n", {"average": "micro"}, [[0, 1], [1, 0]]),
        ("long.csv", "n,label\n1,0\n1,1\n1,1\n1,0\n", {"by": "shop"}, [0, 1, 1, 0]),
        (
            "long.csv",
            "group,item,label\nx,1,0\nx,2,1\nx,3,1\nx,4,1\n",
            {"average": "macro", "id": ("shop", "thing")},
            [[0, 1], [1, 1]],
        ),
    ],
)
def test_by_position_ignores_ids(file, truth, flags, expected):
    assert dense(labelled(file, truth, by_position=True, **flags).truth) == expected


def test_by_position_for_other_predictions():
    first, rival = "id,label,pred\na,1,1\nb,0,1\n", "id,pred\nb,1\na,0\n"
    assert dense(predictions(first, None, rival, by_position=True).against) == [1, 0]
    files = ("id,labels\na,x\na,y\n", "id,labels\nq,y\nr,x\n", "id,labels\ns,x y\nt,\n")
    problem = predictions(*files, by_position=True, average="macro")
    assert (dense(problem.truth), dense(problem.against)) == ([[0, 1], [1, 0]], [[1, 1], [0, 0]])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("tune two.csv", "there is only one"),
        ("tune column.csv --truth more.csv", "column.csv has 2 rows and more.csv has 3"),
        ("tune column.csv --truth three.npy", "column.csv has 2 rows and three.npy has 3"),
        ("tune wide.csv --truth pairs.csv --average macro", "leave out --by-position"),
    ],
)
def test_by_position_is_refused(run, line, message):
    np.save("three.npy", [0, 1, 0])
    assert message in run(f"{line} --by-position", 2).err
