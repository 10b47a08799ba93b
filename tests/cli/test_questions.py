"""A file is read right, or the refusal prints the flags that settle it."""

import re

import numpy as np
import pandas as pd
import pytest

from tests.io.helpers import save, workbook

NEAR = np.linspace(0.02, 0.98, 200).round(3)
FILES = {
    "column.csv": "id,score\na,0.9\nb,0.2\nc,0.7\n",
    "wide.csv": "id,cat,dog\na,0.9,0.3\nb,0.2,0.8\nc,0.1,0.1\n",
    "status.csv": "id,status,probability\n1,0,0.1\n2,1,0.6\n",
    "age.csv": "label,age,a,b\na,30,0.9,0.1\nb,30,0.2,0.8\n",
    "income.csv": "labels,income,a,b\na,30.5,0.9,0.1\nb,41.5,0.2,0.8\n",
    "sas.csv": "BAD,I_BAD,P_BAD1,P_BAD0\n1,1,.8,.2\n0,0,.1,.9\n1,0,.4,.6\n",
    "pycaret.csv": "Purchase,Label,Score\n1,1,0.9\n0,0,0.8\n1,0,0.6\n0,0,0.95\n1,1,0.7\n",
    "afresh.csv": "id,name,score\n0,a,.9\n1,b,.1\n2,c,.2\n",
    "afresh_truth.csv": "id,name,label,note\n0,c,0,x\n1,b,0,x\n2,a,1,x\n",
    "conll.tsv": 'EU\tORG\tORG\n"\tO\tO\n\nBo\tPER\tPER\n"\tO\tO\n',
    "rank.csv": "label,rank,xgb\n1,2,0.9\n0,3,0.1\n0,2,0.3\n",
    "two_truths.csv": "y,label,score\n0,1,0.1\n1,0,0.6\n",
    "two_scores.csv": "label,p,score\n0,0.2,0.6\n1,0.4,0.1\n",
    "two_lists.csv": 'y,u,v\n0,"[0.9,0.1]",[1]\n1,"[0.2,0.8]",[2]\n',
    "two_models.csv": "text,true_label,a_pred,b_pred\nu,0,1,0\nv,1,1,1\nw,2,0,2\nx,1,1,1\n",
    "two_families.csv": "y,a_prob_0,a_prob_1,b_prob_0,b_prob_1\n0,.9,.1,.2,.8\n1,.2,.8,.7,.3\n",
    "words.csv": "label,prob_ham,prob_spam\nspam,0.1,0.9\nham,0.8,0.2\n",
    "classes.csv": "label_true,label_pred\na,a\nb,b\nc,c\n",
    "graded.csv": "id,grade,flagged\na,3,1\nb,1,0\nc,3,1\n",
    "none.csv": "id,labels\na,cat\nb,dog\nc,None\n",
    "dash.csv": "id,labels\na,cat\nb,dog\nc,-\n",
    "empty.csv": "id,labels\na,cat\nb,dog\nc,\n",
    "baskets.csv": "order,product,score\n1,a,0.9\n2,a,0.1\n",
    "bought.csv": "order,product\n1,a\n2,NA\n",
    "void.csv": "label,pred\n0,0\n1,1\n2,2\n255,1\n",
    "void_scores.csv": "label,p_0,p_1,p_2\n0,.8,.1,.1\n1,.1,.8,.1\n2,.1,.1,.8\n-100,.8,.1,.1\n",
    "void_binary.csv": "label,score\n0,0.1\n1,0.8\n-1,0.9\n",
    "rare_first.txt": "owl\ncat\ndog\ncat\n",
    "headed.txt": "animal\ncat\ndog\ncat\n",
    "customers.txt": "customer\na\nc\n",
    "numbers.csv": "3,17\n-1.5,2.5\n2.5,-1.5\n",
    "numbers_truth.csv": "label\n17\n3\n",
    "top.csv": "truth,sentiment,score\n1,good,0.9\n0,bad,0.95\n1,good,0.7\n0,bad,0.6\n",
    "fasttext.txt": "__label__ham 1.00001\n__label__spam .97\n__label__ham .95\n__label__spam .8\n",
    "spam.txt": "ham\nspam\nham\nspam\n",
    "libsvm.txt": "labels 1 -1\n1 0.9 0.1\n-1 0.2 0.8\n",
    "signs.txt": "1\n-1\n",
    "cut.csv": "class,score\n" + "".join(f"{int(p > 0.5)},{p}\n" for p in NEAR),
    "argmax.csv": "label,a,b,c\n"
    + "".join(f"{'ab'[p < 0.5]},{p},{1 - p:.3f},0.0\n" for p in NEAR.tolist()),
    "names.csv": "name,mail,score\nu,x,0.9\nv,y,0.2\n",
    "names_truth.csv": "name,mail,note,label\nu,y,-,1\nv,x,-,0\n",
    "counted.csv": ",text,score\n0,u,0.9\n1,v,0.2\n",
    "counted_truth.csv": ",source,label\n0,x,1\n1,x,0\n",
    "long.csv": "shop,thing,score\na,cat,0.9\na,dog,0.3\nb,cat,0.2\nb,dog,0.8\n",
    "pairs.csv": "group,item\na,cat\nb,dog\n",
    "per_cent.csv": "truth,prediction,score\n1,yes,90.5\n0,no,95\n1,yes,70\n0,no,60\n",
    "knime.csv": "Churn,P (Churn=0),P (Churn=1),Prediction (Churn)\n1,.6,.4,0\n0,.9,.1,0\n",
    "run.txt": "1 Q0 D1 1 0.9 bm25\n1 Q0 D2 2 0.4 bm25\n2 Q0 D3 1 0.8 bm25\n3 Q0 D4 1 0.1 bm25\n",
    "qrels.txt": "1 0 D1 1\n1 0 D2 0\n2 0 D3 1\n3 0 D4 0\n",
    "commas.csv": "label;score\n1;1,500\n0;1,200\n",
    "bytes.csv": b"label,score,note\n1,0.9,\x81\n0,0.1,a\n",
}


@pytest.fixture(autouse=True)
def files(run):
    for name, content in FILES.items():
        save(name, content)
    months = {"May": [[1, 0.2], [0, 0.9]], "June": [[1, 0.9], [0, 0.2]]}
    workbook("months.xlsx", **{name: [["label", "score"], *rows] for name, rows in months.items()})
    np.savez("arrays.npz", u=[[0.9, 0.1]], v=[[0.1, 0.9]], truth=[[1, 0]])


def printed_flags(run, line):
    """Each answer that a refusal offers, without the words that say what it would mean."""
    answers = run(line, 2).err.strip().rpartition("pass ")[2]
    return [re.sub(r" \([^*]*\)$", "", answer) for answer in re.split(r" or (?=--)", answers)]


def figure(run, line):
    found = run(f"{line} --json").json
    return found.get("tuning_score", found.get("score"))


@pytest.mark.parametrize(
    ("line", "answers"),
    [
        ("tune status.csv", ["--label status"]),
        ("tune age.csv --average micro", ["--score a --score b"]),
        ("tune income.csv --average micro", ["--score a --score b"]),
        ("tune sas.csv", ["--label BAD"]),
        ("tune pycaret.csv", ["--label Purchase", "--classes 0,1"]),
        ("tune afresh.csv --truth afresh_truth.csv", ["--id name"]),
        ("score conll.tsv --average micro", ["--score 'column 3'", "--label 'column 2'"]),
        ("tune rank.csv", ["--score xgb"]),
        ("tune two_truths.csv", ["--label y"]),
        ("tune two_scores.csv", ["--score p"]),
        ("tune two_lists.csv", ["--score u"]),
        ("score two_models.csv --average macro", ["--score b_pred"]),
        ("tune two_families.csv", ["--score 'a_prob_*'"]),
        ("tune words.csv", ["--pos-label spam"]),
        ("score classes.csv", ["--average macro"]),
        ("tune column.csv --truth graded.csv", ["--label flagged"]),
        ("score empty.csv --truth none.csv --average micro", ["--none-label None"]),
        ("score dash.csv --truth empty.csv --average micro", ["--none-label -"]),
        ("tune wide.csv --truth none.csv --average micro", ["--none-label None"]),
        ("tune baskets.csv --truth bought.csv --by order", ["--none-label NA"]),
        ("tune void_scores.csv --average macro", ["--ignore-index -100"]),
        ("tune void_binary.csv", ["--ignore-index -1"]),
        ("score rare_first.txt --truth rare_first.txt --average macro", ["--header-row 0"]),
        ("score headed.txt --truth headed.txt --average macro", ["--header-row 1"]),
        ("tune column.csv --truth customers.txt", ["--header-row 1 --header-row 1"]),
        ("tune numbers.csv --truth numbers_truth.csv --average micro", ["--header-row 1"]),
        ("tune top.csv", ["--classes bad,good"]),
        ("tune per_cent.csv", ["--classes no,yes"]),
        ("tune knime.csv", ["--label Churn"]),
        (
            "tune fasttext.txt --truth spam.txt",
            ["--classes __label__ham,__label__spam", "--pos-label spam"],
        ),
        ("tune cut.csv", ["--label class"]),
        ("tune argmax.csv --average micro --class-axis 1", ["--label label"]),
        ("tune names.csv --truth names_truth.csv", ["--id name"]),
        ("tune counted.csv --truth counted_truth.csv", ["--by-position"]),
        ("tune long.csv --truth pairs.csv", ["--id shop --id thing"]),
        ("tune commas.csv", ["--decimal ,"]),
        ("tune bytes.csv", ["--encoding latin-1"]),
        ("tune months.xlsx", ["--sheet June"]),
        ("tune arrays.npz --average micro", ["--score u"]),
    ],
)
def test_the_printed_flags_reach_the_right_answer(run, line, answers):
    for answer in answers:
        assert answer in printed_flags(run, line)
        line += f" {answer}"
    assert figure(run, line) == 1


@pytest.mark.parametrize("void", [-100, -1, 255])
def test_a_usual_void_label_that_is_never_predicted(run, void):
    save("s.csv", FILES["void.csv"].replace("255", str(void)))
    line = "score s.csv --average macro"
    assert f"pass --ignore-index {void}" in run(line, 2).err
    assert figure(run, f"{line} --ignore-index {void}") == 1
    assert figure(run, f"{line} --classes 0,1,2,{void}") == pytest.approx((2 + 2 / 3) / 4)


def test_libsvm_has_predictions_and_no_truth(run):
    assert printed_flags(run, "tune libsvm.txt") == ["--truth FILE"]
    assert figure(run, "tune libsvm.txt --truth signs.txt") == 1


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        (FILES["fasttext.txt"], "--classes __label__ham,__label__spam"),
        ("label,score\nham,0.99\nspam,0.97\nham,0.95\nspam,0.8\n", "--classes ham,spam"),
        ("id,guess,p\n1,0,0.99\n2,1,0.97\n3,0,0.95\n4,1,0.8\n", "--classes 0,1"),
        ("row,pred,conf\na,no,0.99\nb,yes,0.97\nc,no,0.95\nd,yes,0.8\n", "--classes no,yes"),
    ],
)
def test_the_probability_of_the_predicted_class(run, text, flags):
    save("s.txt", text)
    assert flags in printed_flags(run, "decide s.txt")
    run(f"decide s.txt {flags} -o out.npy")
    assert np.load("out.npy").tolist() == [False, True, False, True]


@pytest.mark.parametrize("separator", ["\t", " ", ",", "|"])
@pytest.mark.parametrize("mark", ['"', '"Hi', '"Hi"there'])
def test_quotation_marks_that_are_tokens(run, separator, mark):
    text = f"token label prediction\nAnn PER PER\n{mark} O O\nRome LOC O\nand O LOC\n\n"
    text += f"Oslo LOC O\n{mark} O O\nBo PER PER\n"
    save("a.tsv", text.replace(" ", separator))
    assert figure(run, "score a.tsv --average micro --ignore-class O") == pytest.approx(4 / 7)


def test_a_quoted_cell_of_two_lines_is_one_row_and_said(run):
    save("a.tsv", 'text\tlabel\tscore\n"two\nlines"\t1\t0.9\n"a ""b"""\t0\t0.1\n')
    found = run("tune a.tsv --json").json
    assert found["tuning_score"] == 1
    assert "a.tsv: quoted cells hold 1 line break" in found["notes"]


@pytest.mark.parametrize(
    ("predicted", "true", "flags", "expected"),
    [
        ("cat dog cat bird dog cat", "dog dog cat bird dog cat", "--average macro", 13 / 15),
        ("1 0 1 1 0 0", "1 1 1 0 0 0", "", 2 / 3),
        ("y n y y n n", "y y y n n n", "", 2 / 3),
        ("true false true", "true true true", "", 4 / 5),
        ("2 0 1 1", "2 0 1 0", "--average micro", 3 / 4),
        ("prediction cat dog cat", "animal cat dog dog", "--average micro", 2 / 3),
        ("id,Survived a,1 b,1 c,0", "id,Survived c,0 b,0 a,1", "", 2 / 3),
        ("7,1 8,1 9,0", "9,0 8,0 7,1", "", 2 / 3),
    ],
)
def test_files_of_one_label_a_line(run, predicted, true, flags, expected):
    save("p.txt", predicted.replace(" ", "\n")), save("y.txt", true.replace(" ", "\n"))
    assert figure(run, f"score p.txt --truth y.txt {flags}") == pytest.approx(expected)


def test_a_header_row_reaches_the_truth_only_where_that_is_in_doubt(run):
    save("s.txt", "0.9\n0.2\n0.8\n")
    for truth in ("spam\nham\nspam\n", "label\nspam\nham\nspam\n"):
        save("y.txt", truth)
        assert figure(run, "tune s.txt --truth y.txt --pos-label spam --header-row 0") == 1
    save("y.txt", "Run 7\nkind\nspam\nham\nspam\n")
    assert (
        figure(run, "tune s.txt --truth y.txt --pos-label spam --header-row 0 --header-row 2") == 1
    )


def test_a_header_within_concatenated_files_is_no_class(run):
    save("s.csv", "label,prediction\na,a\nlabel,prediction\nb,b\n")
    assert "line 3, column 'prediction'" in run("score s.csv --average macro", 2).err


@pytest.mark.parametrize("classes", [(0, 1), ("no", "yes"), ("False", "True")])
@pytest.mark.parametrize(
    "pattern",
    [
        "probability({})",
        "P (churn={})",
        ".pred_{}",
        "confidence({})",
        "prob.{}",
        "Prob[{}]",
        "churn_{}_PREDICTION",
        "prediction_score_{}",
        "Scored Probabilities_{}",
        "Logistic Regression ({})",
        "class_{}",
    ],
)
def test_columns_that_differ_only_in_a_class(run, pattern, classes):
    negative, positive = classes
    header = f"income,churn,{pattern.format(positive)},{pattern.format(negative)}\n"
    rows = (
        f"3.5,{positive},.8,.2\n9.5,{negative},.1,.9\n1.5,{positive},.4,.6\n2.5,{negative},.3,.7\n"
    )
    save("a.csv", header + rows)
    assert 0.3 < run("tune a.csv --label churn --json").json["threshold"] <= 0.4


@pytest.mark.parametrize("more", [{}, {"note": "x"}])
@pytest.mark.parametrize("afresh", [False, True])
def test_row_numbers_yield_to_a_column_that_both_files_have(run, afresh, more):
    frame = pd.DataFrame({"name": list("abc"), "label": [1, 0, 0], "score": [0.9, 0.2, 0.1]})
    frame[["name", "score"]].to_csv("s.csv")
    truth = frame[["name", "label"]][::-1].assign(**more)
    (truth.reset_index(drop=True) if afresh else truth).to_csv("t.csv")
    assert figure(run, "tune s.csv --truth t.csv") == 1


def test_repeated_ids_stay_in_one_fold(run, binary):
    pd.concat([pd.read_csv("binary.csv")] * 5).to_csv("s.csv", index=False)
    plain, grouped, apart = (
        run(f"tune s.csv {flags} --json").json["held_out"]
        for flags in ("", "--groups id", "--groups none")
    )
    assert plain == grouped
    assert apart["high"] - apart["low"] < 0.6 * (plain["high"] - plain["low"])


def test_the_summary_accounts_for_columns_and_labels(run):
    save("s.csv", "label,fold,sample_weight,a,b,c\na,1,1,.9,.1,.2\nb,2,3,.2,.7,.1\n")
    notes = run("tune s.csv --average micro --json").json["notes"]
    for said in ("weights from 'sample_weight'", "not used: 'fold'", "never true: 'c'"):
        assert f"s.csv: {said}" in notes


@pytest.mark.parametrize("flags", ["--beta 1 --beta 2", "--by a --by b", "--header-row 1 " * 3])
def test_a_flag_given_too_often_is_refused(run, flags):
    assert flags.split()[0] in run(f"tune status.csv --label status {flags}", 2).err


def test_an_empty_cell_does_not_make_lists_of_names_with_spaces(run):
    save("s.csv", "label,prediction\nNew York,New York\nOhio,\n")
    assert "line 3, column 'prediction': an empty cell" in run("score s.csv --average macro", 2).err


def test_an_accent_in_two_forms_is_one_class(run):
    save("s.csv", "label,prediction\ncaf\u00e9,cafe\u0301\ncaf\u00e9,caf\u00e9\n")
    assert figure(run, "score s.csv --average macro") == 1


def test_a_table_in_a_markdown_fence_is_refused(run):
    save("s.csv", "```csv\nlabel,prediction\na,a\n```\n")
    assert "Markdown fence" in run("score s.csv --average macro", 2).err


def test_many_classes_in_the_truth_alone_need_an_average(run):
    save("p.txt", "1\n0\n1\n"), save("y.txt", "2\n0\n1\n")
    assert "--average micro" in printed_flags(run, "score p.txt --truth y.txt")
    assert figure(run, "score p.txt --truth y.txt --average micro") == pytest.approx(2 / 3)


@pytest.mark.parametrize("twin", ["Dog", "dog.", "ｄｏｇ"])
def test_a_label_that_is_spelled_in_two_ways(run, twin):
    save("s.csv", f"label,prediction\ndog,dog\ndog,{twin}\n")
    (answer,) = printed_flags(run, "score s.csv --average micro")
    assert figure(run, f"score s.csv --average micro {answer}") == 0.5


def test_neither_a_prediction_nor_a_constant_is_offered_as_the_truth(run):
    assert printed_flags(run, "tune knime.csv") == ["--label Churn", "--truth FILE"]
    line = "tune run.txt --truth qrels.txt --score 5"
    assert printed_flags(run, line) == ["--label 'column 4'"]


def test_void_is_offered_only_where_it_leaves_two_labels(run):
    save("folds.csv", "label,score\na,0.1\nb,0.2\nc,0.3\nd,0.4\n")
    assert printed_flags(run, "tune folds.csv") == ["--label COLUMN"]


def test_numbered_models_beside_binary_truth_are_offered_one_by_one(run):
    save("models.csv", "label,score_1,score_2\n1,0.9,0.3\n0,0.2,0.5\n")
    assert printed_flags(run, "tune models.csv") == ["--score score_1", "--score score_2"]


@pytest.mark.parametrize("column", ["prob_0", "p0", "P(no)"])
def test_the_probability_of_the_negative_class_alone(run, column):
    save("negative.csv", f"id,{column}\na,0.99\nb,0.98\nc,0.01\n")
    answers = printed_flags(run, "decide negative.csv")
    decided = [run(f"decide negative.csv {answer} --json").json for answer in answers]
    assert [each["selected_count"] for each in decided] == [1, 2]


@pytest.mark.parametrize(
    ("ours", "truth", "line"),
    [
        ("y_test,y_proba\n1,0.9\n0,0.2\n", None, "tune"),
        ("image,kind\na,cat\nb,dog\n", "image,kind\nb,dog\na,cat\n", "score --average macro"),
        (
            "__label__a\n__label__b\n__label__a\n",
            '__label__a so, "good\n__label__b bad\n__label__a fine, really\n',
            "score --average macro",
        ),
        (
            "__label__a 0.9 __label__b 0.8\n__label__b 0.7 __label__a 0.1\n",
            "__label__a __label__b both, here\n__label__b one\n",
            "tune --average micro",
        ),
        ("1:0.8 2:0.2\n1:0.3 2:0.7\n", "1\n2\n", "tune --average macro --class-axis 1"),
    ],
    ids=["y_test", "Kaggle", "fastText", "fastText's lists", "Vowpal Wabbit"],
)
def test_files_that_need_no_question(run, ours, truth, line):
    beside = f"--truth {save('truth.txt', truth)}" if truth else ""
    assert figure(run, f"{line} {save('ours.txt', ours)} {beside}") == 1


@pytest.mark.parametrize("orient", ["columns", "split"])
def test_a_frame_as_one_json_object_names_the_way_to_save_it(run, orient):
    frame = pd.DataFrame({"label": [1, 0], "score": [0.9, 0.2]})
    frame.to_json("frame.json", orient=orient)
    assert 'orient="records"' in run("tune frame.json", 2).err
    frame.to_json("frame.json", orient="records")
    assert figure(run, "tune frame.json") == 1


def test_a_predicted_class_is_noticed_in_a_file_that_is_sorted_by_it(run):
    rows = "bad,0.9\nbad,0.6\n" * 600 + "good,0.8\n"
    save("sorted.csv", f"sentiment,score\n{rows}")
    assert "--classes bad,good" in printed_flags(run, "decide sorted.csv")
