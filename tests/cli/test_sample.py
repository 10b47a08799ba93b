"""`fbeta sample`, and the way of its sheet into the other commands."""

from pathlib import Path

import numpy as np
import openpyxl
import polars as pl
import pytest

import fbeta


@pytest.fixture
def pool(run, rng):
    """Truth and scores. The scores are also in pool.csv, with ids whose zeros must survive."""
    p = rng.beta(0.3, 3, 3000).round(5)
    pl.DataFrame({"id": [f"{row:05}" for row in range(3000)], "score": p}).write_csv("pool.csv")
    return (rng.random(3000) < p).astype(int), p


def read(name):
    return pl.read_csv(name, schema_overrides={"id": pl.String})


def fill(name, y):
    sheet = read(name)
    sheet.with_columns(label=y[sheet["id"].cast(int)]).write_csv(name)


@pytest.mark.parametrize(
    ("flags", "keywords"),
    [
        ("", {}),
        ("--beta 2 --random-state 3", {"beta": 2, "random_state": 3}),
        ("--logits --lower-is-positive", {"logits": True, "lower_is_positive": True}),
    ],
)
def test_the_sheet_has_the_librarys_rows(run, pool, flags, keywords):
    _, p = pool
    run(f"sample pool.csv --size 80 -o sheet.csv {flags}")
    sample = fbeta.sample_to_label(p, 80, **keywords)
    assert read("sheet.csv").to_dict(as_series=False) == {
        "id": [f"{row:05}" for row in sample.rows],
        "score": p[sample.rows].tolist(),
        "sample_weight": sample.weights.tolist(),
        "label": [None] * 80,
    }


def test_a_labelled_sheet_is_tuned_and_evaluated_with_its_weights(run, pool):
    y, p = pool
    run("sample pool.csv --size 150 -o sheet.csv")
    fill("sheet.csv", y)
    sample = fbeta.sample_to_label(p, 150)
    arguments = y[sample.rows], p[sample.rows]
    rule = fbeta.tune(*arguments, sample_weight=sample.weights)
    assert run("tune sheet.csv -o rule.json --json").json["threshold"] == rule.threshold
    assert run("apply rule.json pool.csv --json").json["selected_count"] == rule.predict(p).sum()
    run("evaluate sheet.csv -o best.json")
    best = fbeta.evaluate(*arguments, sample_weight=sample.weights).rule
    assert fbeta.load("best.json").threshold == best.threshold


@pytest.mark.parametrize("lower", [False, True])
def test_an_audit_is_scored(run, pool, lower):
    y, p = pool
    run("sample pool.csv --size 150 --threshold 0.2 -o audit.csv" + " --lower-is-positive" * lower)
    fill("audit.csv", y)
    sample = fbeta.sample_to_label(p, 150, threshold=0.2, lower_is_positive=lower)
    selected = p <= 0.2 if lower else p >= 0.2
    expected = fbeta.interval(y[sample.rows], selected[sample.rows], sample_weight=sample.weights)
    found = run("score audit.csv --json").json
    assert (found["score"], found["low"]) == pytest.approx((expected.estimate, expected.low))


def test_a_workbook_is_labelled_in_words(run, pool):
    y, p = pool
    run("sample pool.csv --size 100 -o sheet.xlsx")
    book = openpyxl.load_workbook("sheet.xlsx")
    for id_, score, _, label in book.active.iter_rows(min_row=2):
        assert score.value == p[int(id_.value)]
        label.value = "Yes" if y[int(id_.value)] else "no"
    book.save("sheet.xlsx")
    sample = fbeta.sample_to_label(p, 100)
    rule = fbeta.tune(y[sample.rows], p[sample.rows], sample_weight=sample.weights)
    assert run("tune sheet.xlsx --json").json["recall"] == pytest.approx(rule.recall)


@pytest.mark.parametrize("command", ["tune", "evaluate", "score"])
@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet", "jsonl"])
def test_a_sheet_that_nobody_has_labelled_is_refused(run, pool, command, suffix):
    run(f"sample pool.csv --size 40 --threshold 0.2 -o sheet.{suffix}")
    assert "40 of 40 unlabelled" in run(f"{command} sheet.{suffix}", status=2).err


def test_unlabelled_rows_are_counted(run, pool):
    run("sample pool.csv --size 40 -o sheet.csv")
    labels = pl.Series([1, 0, None, 0] * 10)
    read("sheet.csv").with_columns(label=labels).write_csv("sheet.csv")
    error = run("tune sheet.csv", status=2).err
    assert "line 4" in error
    assert "10 of 40 unlabelled" in error


def test_weights_take_the_files_decimal_comma(run):
    Path("pool.csv").write_text("*;score\n" + "".join(f"r{n};0,{n:02}\n" for n in range(99)))
    run("sample pool.csv --size 20 -o sheet.csv")
    header, *lines = Path("sheet.csv").read_text().splitlines()
    assert header == "*;score;sample_weight;label"
    assert all(line.count(",") == 2 and "." not in line for line in lines)


def test_the_inputs_own_label_is_kept_but_not_taken_for_the_new_one(run, binary):
    y, _ = binary
    assert "'old_label'" in run("sample binary.csv --size 30 -o sheet.csv").out
    sheet = pl.read_csv("sheet.csv")
    assert sheet["old_label"].to_list() == y[sheet["id"]].tolist()
    assert "30 of 30 unlabelled" in run("tune sheet.csv", status=2).err


@pytest.mark.parametrize("name", ["bare.npy", "bare.csv", "bare.parquet"])
def test_bare_scores_get_their_positions(run, pool, name):
    _, p = pool
    np.save("bare.npy", p)
    pl.DataFrame({"score": p}).write_csv("bare.csv")
    pl.DataFrame({"score": p}).write_parquet("bare.parquet", row_group_size=700)
    run(f"sample {name} --size 50 -o sheet.csv")
    sheet = pl.read_csv("sheet.csv")
    assert sheet.columns == ["id", "score", "sample_weight", "label"]
    assert sheet["score"].to_list() == p[sheet["id"]].tolist()


def test_rows_without_ids_get_their_positions(run, pool):
    _, p = pool
    np.savez("pool.npz", score=p, month=np.arange(len(p)) % 12)
    run("sample pool.npz --size 50 -o sheet.csv")
    sheet = pl.read_csv("sheet.csv")
    assert sheet["score"].to_list() == p[sheet["id"]].tolist()


@pytest.mark.parametrize("name", ["sheet.csv", "sheet.xlsx"])
def test_a_sheet_is_replaced_only_until_it_has_a_label(run, pool, name):
    line = f"sample pool.csv --size 20 -o {name}"
    Path(name).touch()
    run(line)
    run(line)
    if name == "sheet.csv":
        read(name).with_columns(label=pl.Series([None] * 19 + [0])).write_csv(name)
    else:
        book = openpyxl.load_workbook(name)
        book.active["D21"] = 0
        book.save(name)
    before = Path(name).read_bytes()
    assert "has labels, which would be lost" in run(line, status=2).err
    assert Path(name).read_bytes() == before


def test_the_rate_of_a_sheet_is_not_taken_for_drift(run, pool):
    y, _ = pool
    fbeta.tune(np.arange(10_000) >= 9900, np.linspace(0, 0.6, 10_000)).save("rule.json")
    run("sample pool.csv --size 300 --threshold 0.594 -o sheet.csv")
    fill("sheet.csv", y)
    result = run("apply rule.json sheet.csv --json")
    assert result.json["rate"] > 5 * result.json["tuned_rate"]
    assert result.json["rate_warning"] is None


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("pool.csv --size 9 -o pool.csv", "is an input"),
        ("pool.csv --size 9 -o sheet.npy", "a sheet is a table"),
        ("pool.csv --size 0 -o sheet.csv", "--size must be at least 1"),
        ("pool.csv --size 9 --threshold inf -o sheet.csv", "--threshold must be finite"),
        ("wide.csv --size 9 -o sheet.csv", "--score a"),
        ("first.csv --size 9 -o sheet.csv", "a sample already"),
    ],
)
def test_refusals(run, pool, wide, line, message):
    run("sample pool.csv --size 20 -o first.csv")
    assert message in run(f"sample {line}", status=2).err
    assert not list(Path().glob("sheet.*"))
