"""--none-label, --presence, and the rules that decide or limit each set."""

import csv
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import fbeta


def read_lists(name):
    with Path(name).open() as file:
        header, *rows = csv.reader(file)
    return header, {key: set(items.split()) for key, items in rows}


def write_lists(name, lists, header="order_id,products"):
    lines = (f"{key},{' '.join(sorted(items))}\n" for key, items in lists.items())
    Path(name).write_text(f"{header}\n{''.join(lines)}")


def competition_f1(truth, submission):
    pairs = ((truth[key] or {"None"}, submission[key] or {"None"}) for key in truth)
    return np.mean([2 * len(true & chosen) / (len(true) + len(chosen)) for true, chosen in pairs])


def as_lists(table, marks):
    chosen = table.filter(marks)
    return {
        order: set(chosen.filter(order_id=order)["product_id"])
        for order in table["order_id"].unique()
    }


@pytest.fixture
def baskets(run, rng):
    """A long table, in scores.csv; with its labels in labelled.csv, and as lists in truth.csv."""
    rows = [
        (f"o{order}", f"p{product}")
        for order in range(40)
        for product in rng.choice(30, rng.integers(1, 6), replace=False)
    ]
    table = pl.DataFrame(rows, ["order_id", "product_id"], orient="row").sample(
        fraction=1, shuffle=True, seed=0
    )
    p = rng.beta(1.5, 4, len(rows)).round(4)
    table = table.with_columns(score=p, label=(rng.random(len(p)) < p).astype(int))
    table.write_csv("labelled.csv")
    table.drop("label").write_csv("scores.csv")
    truth = as_lists(table, table["label"] == 1)
    write_lists("truth.csv", {key: items or {"None"} for key, items in truth.items()})
    write_lists("blank.csv", truth)
    return table, truth


@pytest.mark.parametrize("sets", ["--by order_id", "--average samples"])
def test_a_submission_and_its_score(run, baskets, sets):
    table, truth = baskets
    decision = fbeta.decide(table["score"], by=table["order_id"], none_label=True)
    expected = as_lists(table, decision.selected)
    for key in decision.set_keys[decision.set_none]:
        expected[key].add("None")
    assert any("None" in items and len(items) > 1 for items in expected.values())
    result = run(
        f"decide scores.csv {sets} --none-label None --lists --lists-column products -o out.csv"
    )
    assert not result.err
    assert read_lists("out.csv") == (["order_id", "products"], expected)
    for name in ("truth.csv", "blank.csv"):
        result = run(f"score out.csv --truth {name} --none-label None --json")
        assert result.json["score"] == pytest.approx(competition_f1(truth, expected))
        assert "warning" not in result.err


def test_an_empty_prediction_scores_as_none(run, baskets):
    table, truth = baskets
    marks = table["score"] > 0.35
    ours = as_lists(table, marks)
    theirs = {key: items | {"None"} for key, items in ours.items()}
    write_lists("ours.csv", ours)
    write_lists("theirs.csv", theirs)
    expected = competition_f1(truth, ours)
    printed = run("score ours.csv --truth truth.csv --against theirs.csv --none-label None --json")
    assert printed.json["score"] == pytest.approx(expected)
    assert printed.json["against"] == pytest.approx(competition_f1(truth, theirs))
    table.with_columns(selected=marks.cast(int)).write_csv("long.csv")
    for truth_flag in ("", "--truth truth.csv"):
        printed = run(f"score long.csv --by order_id {truth_flag} --none-label None --json").json
        assert printed["score"] == pytest.approx(expected)


@pytest.mark.parametrize("column", ["products", "PredictionString"])
def test_lists_under_one_name_in_both_files_are_no_pairs(run, column):
    write_lists("ours.csv", {"1": {"7", "8"}, "2": {"9"}}, f"order_id,{column}")
    write_lists("truth.csv", {"1": {"7"}, "2": {"9"}}, f"order_id,{column}")
    pl.read_csv("ours.csv")[:, ::-1].write_csv("reversed.csv")
    for name in ("ours.csv", "reversed.csv"):
        score = run(f"score {name} --truth truth.csv --average samples --json").json["score"]
        assert score == pytest.approx((2 / 3 + 1) / 2)


def test_none_in_a_wide_table(run):
    Path("p.csv").write_text("id,a,b\nx,0.9,0.1\ny,0.1,0.1\nz,0.45,0.05\n")
    Path("t.csv").write_text("id,a,b\nx,1,0\ny,0,0\nz,0,0\n")
    run("decide p.csv --average samples --none-label - --lists -o out.jsonl")
    assert pl.read_ndjson("out.jsonl")["labels"].to_list() == [["a"], ["-"], ["a", "-"]]
    score = run("score out.jsonl --truth t.csv --none-label - --json").json["score"]
    assert score == pytest.approx((1 + 1 + 2 / 3) / 3)


@pytest.mark.parametrize("command", ["tune", "evaluate"])
def test_none_is_an_empty_truth(run, baskets, command):
    given = run(f"{command} scores.csv --by order_id --truth truth.csv --none-label None --json")
    blank = run(f"{command} scores.csv --by order_id --truth blank.csv --zero-division 1 --json")
    assert given.json["held_out"] == blank.json["held_out"]
    assert "warning" not in given.err


@pytest.mark.parametrize("source", ["labelled.csv", "scores.csv --truth blank.csv"])
@pytest.mark.parametrize("flags", ["", "--method expected", "--min-items 1 --max-items 2"])
def test_a_rule_for_baskets_takes_new_products(run, baskets, source, flags):
    table, truth = baskets
    line = f"tune {source} --by order_id --zero-division 1 {flags} -o rule.json --json"
    tuning_score = run(line).json["tuning_score"]
    renamed = table.with_columns(product_id="new_" + table["product_id"])
    renamed.drop("label").write_csv("new.csv")
    run("apply rule.json new.csv --by order_id --lists --none-label None -o out.csv")
    lists = read_lists("out.csv")[1]
    assert all(lists.values())
    chosen = {key: {item.removeprefix("new_") for item in items} for key, items in lists.items()}
    assert competition_f1(truth, chosen) == pytest.approx(tuning_score)
    if "items" in flags:
        assert all(len(items) <= 2 and "None" not in items for items in lists.values())


def test_presence_from_a_column_an_array_or_a_number(run, baskets, rng):
    table, _ = baskets
    chances = {order: rng.random() for order in sorted(set(table["order_id"]))}
    table = table.with_columns(any=pl.col("order_id").replace_strict(chances))
    table.drop("label").write_csv("p.csv")
    keywords = {"by": table["order_id"], "zero_division": 1}
    for flag, presence in {"any": chances, "0.4": 0.4, "peak": "peak"}.items():
        expected = fbeta.decide(table["score"], presence=presence, **keywords).selected
        for sets in ("--by order_id", "--average samples"):
            run(f"decide p.csv {sets} --presence {flag} --zero-division 1 -o out.csv")
            assert pl.read_csv("out.csv")["selected"].to_list() == expected.tolist()

    p = np.full((2, 3, 3), 0.8)
    np.savez("masks.npz", maps=p, present=[0.1, 0.9])
    np.save("masks.npy", p)
    np.save("present.npy", [0.1, 0.9])
    for source in ("masks.npz --presence present", "masks.npy --presence present.npy"):
        printed = run(f"decide {source} --axis 1,2 --zero-division 1 --json").json
        assert printed["set_counts"] == [0, 9]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("decide scores.csv --by order_id --none-label None -o o.csv", "pass --lists too"),
        ("decide scores.csv --none-label None --lists -o o.csv", "each list must be one set"),
        ("decide scores.csv --by order_id --none-label p3", "has that as an item"),
        ("decide scores.csv --none-label ''", "takes a word"),
        ("decide scores.csv --lists-column x -o o.csv", "the column that --lists writes"),
        ("decide labelled.csv --by order_id --presence label", "differs from the first"),
        ("tune scores.csv --truth both.csv --by order_id --none-label None", "line 2: the truth"),
        ("apply keyed.json scores.csv", "name its keys with --by"),
    ],
)
def test_refusals(run, baskets, line, message):
    write_lists("both.csv", {"o1": {"None", "p1"}})
    if "keyed" in line:
        table, _ = baskets
        keywords = {"by": table["order_id"], "max_items": 1, "zero_division": 1}
        fbeta.tune(table["label"], table["score"], **keywords).save("keyed.json")
    assert message in run(line, status=2).err
