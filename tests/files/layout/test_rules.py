"""Rules are tried in order, and a weak choice says so."""

import polars as pl
import pytest

from fbeta._files.layout.plan import StreamPlan, TablePlan, plan_labelled, plan_scores
from fbeta._files.layout.rules import Evidence, choose, firm, weak
from tests.files.helpers import options


def test_the_first_rule_that_applies_decides():
    rules = [lambda _: firm([]), lambda _: firm(["a"]), lambda _: weak(["b"], "unheard")]
    assert choose(rules, None).columns == ["a"]
    assert choose(rules[:1], None).columns == []


def test_a_weak_choice_gives_its_warning():
    with pytest.warns(UserWarning, match="a doubt"):
        assert choose([lambda _: weak(["b"], "a doubt")], None).evidence is Evidence.WEAK


@pytest.mark.parametrize(
    ("flags", "columns"),
    [
        ({}, ["score"]),
        ({"average": "macro"}, ["prob_cat", "prob_dog"]),
        ({"average": "macro", "score": ("other",)}, ["other"]),
    ],
)
def test_the_order_of_the_rules_for_scores(flags, columns):
    text = "score,prob_cat,prob_dog,other\n0.9,0.9,0.2,0.5\n0.7,0.3,0.7,0.4\n"
    assert plan_scores(options(text, **flags)).layout.columns == columns


@pytest.mark.parametrize(
    ("name", "flags", "evidence"),
    [
        ("user_id", {}, Evidence.FIRM),
        ("index", {}, Evidence.WEAK),
        ("name", {}, Evidence.WEAK),
        ("name", {"id": ("name",)}, Evidence.FIRM),
    ],
)
def test_the_evidence_for_an_id(name, flags, evidence):
    layout = plan_scores(options(f"{name},score\na,0.9\nb,0.2\n", **flags)).layout
    assert layout.keys == (name,)
    assert layout.key_evidence is evidence


def test_the_plan_says_whether_to_stream(monkeypatch):
    pl.DataFrame({"label": [1, 0], "score": [0.9, 0.2]}).write_parquet("s.parquet")
    assert isinstance(plan_labelled(options("s.parquet")), TablePlan)
    monkeypatch.setattr("fbeta._files.layout.streaming.IN_MEMORY_VALUES", 1)
    assert isinstance(plan_labelled(options("s.parquet")), StreamPlan)
    assert isinstance(plan_labelled(options("s.parquet", by="label", label=("label",))), TablePlan)


def test_a_rival_column_of_fractions_is_named():
    with pytest.warns(UserWarning, match="though 'p' could be them too"):
        assert plan_scores(options("score,p\n0.9,0.1\n0.2,0.7\n")).layout.columns == ["score"]
