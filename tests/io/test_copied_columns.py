"""Columns come out as they went in. One that cannot be read matters only if used or copied."""

import json
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fbeta
from tests.io.helpers import labelled, refused, save, scores, table, workbook


@pytest.fixture
def apply(run):
    """Write a file's rows with a cut at 0.5, and return the output's name."""
    fbeta.tune([0, 1], [0.4, 0.6]).save("rule.json")

    def apply(file, output, flags=""):
        run(f"apply rule.json {file} -o {output} {flags}")
        return output

    return apply


def beside_long_decimals(**columns):
    unreadable = pa.array([Decimal("1.5")] * 3, pa.decimal256(50, 2))
    pq.write_table(pa.table(columns | {"x": unreadable}), "s.parquet")
    return "s.parquet"


@pytest.mark.parametrize(
    ("columns", "values"),
    [
        ({"score": [0.25, 0.5, 0.75]}, [0.25, 0.5, 0.75]),
        ({"score": ["1", "9007199254740992", "2.5"]}, [1, 2**53, 2.5]),
        ({"score": [0.9, 0.1, 0.2], "notes": pa.nulls(3, pa.string())}, [0.9, 0.1, 0.2]),
    ],
    ids=["like a total", "long whole number", "empty column"],
)
def test_checks_read_only_what_they_need(columns, values):
    assert scores(beside_long_decimals(**columns)).values.tolist() == values


def test_a_total_is_still_found():
    with pytest.raises(ValueError, match=r"row 3, column 'score': 0\.75 is a total"):
        scores(beside_long_decimals(id=["a", "b", "Total"], score=[0.25, 0.5, 0.75]))


@pytest.mark.parametrize("ids", [{"id": ["0", "1", "2"]}, {}])
def test_lists_copy_only_the_ids(apply, ids):
    name = beside_long_decimals(**ids, prob_a=[0.9, 0.1, 0.6], prob_b=[0.8, 0.7, 0.1])
    apply(name, "o.csv", "--lists")
    assert Path("o.csv").read_text() == "id,labels\n0,a b\n1,b\n2,a\n"


UNUSUAL = {
    "period": pa.Table.from_pandas(pd.period_range("2020", periods=2).to_frame(name="x"))["x"],
    "interval": pa.Table.from_pandas(pd.DataFrame({"x": pd.interval_range(0, 2)}))["x"],
    "decimal": pa.array([Decimal("1.5")] * 2, pa.decimal256(50, 2)),
    "zone": pa.array([datetime(2020, 1, 1)] * 2, pa.timestamp("us", "+05:30")),
    "far date": pa.array([2**62, 1], pa.timestamp("us")),
    "json": pa.array(["1", "2"], pa.json_()),
}


def with_column(kind):
    columns = {"x": UNUSUAL[kind], "label": [1, 0], "score": [0.9, 0.1]}
    pq.write_table(pa.table(columns), "s.parquet")
    return "s.parquet"


@pytest.mark.parametrize("kind", UNUSUAL)
def test_an_unused_column_does_not_matter(kind):
    assert labelled(with_column(kind)).values.tolist() == [0.9, 0.1]


@pytest.mark.parametrize("kind", sorted(UNUSUAL.keys() - {"decimal", "json"}))
def test_an_unused_column_is_copied_to_parquet(apply, kind):
    assert pq.read_table(apply(with_column(kind), "o.parquet"))["x"].equals(
        pq.read_table("s.parquet")["x"]
    )


def test_a_zone_keeps_its_offset_in_text(apply):
    written = Path(apply(with_column("zone"), "o.csv")).read_text()
    assert written.splitlines()[1] == "2020-01-01T05:30:00+05:30,1,0.9,1"


@pytest.mark.parametrize("output", ["o.csv", "o.json", "o.xlsx"])
@pytest.mark.parametrize("kind", ["period", "interval", "decimal"])
def test_a_column_that_would_change_is_refused(run, apply, kind, output):
    failed = run(f"apply rule.json {with_column(kind)} -o {output}", 2)
    assert "store the column as text" in failed.err
    with refused("s.parquet, column 'x'"):
        scores("s.parquet", by="x")
    frame = pd.read_parquet("s.parquet").astype({"x": str})
    frame.to_parquet("s.parquet")
    assert table(apply("s.parquet", output))["x"].to_list() == list(frame["x"])


def test_an_error_cell_in_an_unused_column_is_copied(apply):
    book = openpyxl.Workbook()
    for row in (["score", "note"], [0.9, "#N/A"], [0.1, 0.1234567890123]):
        book.active.append(row)
    book.save(name := "s.xlsx")
    written = Path(apply(name, "o.csv")).read_text()
    assert written == "score,note,selected\n0.9,#N/A,1\n0.1,0.1234567890123,0\n"


def test_json_at_the_limit_of_nesting_is_copied(apply):
    depth = 199
    name = save("s.jsonl", '{"score":0.9,"x":' + "[" * depth + "]" * depth + "}\n")
    assert "[" * depth in Path(apply(name, "o.jsonl")).read_text()


@pytest.mark.parametrize("name", ["^a$", "^.*$", "*"])
@pytest.mark.parametrize("kind", ["csv", "json", "parquet", "xlsx", "npz"])
def test_names_that_polars_takes_for_patterns(apply, name, kind):
    frame = pl.DataFrame({name: [" x", "y"], "a": ["p", "q"], "score": [0.9, 0.1]})
    if kind == "xlsx":
        workbook("s.xlsx", Data=[frame.columns, *frame.rows()])
    elif kind == "npz":
        np.savez("s.npz", **frame.to_dict(as_series=False))
    else:
        getattr(frame, f"write_{kind}")(f"s.{kind}")
    read = table(f"s.{kind}")
    for cells in (read[name], read.head[name], next(read.batches())[name]):
        assert cells.str.strip_chars().to_list() == ["x", "y"]
    assert pl.read_parquet(apply(f"s.{kind}", "o.parquet")).columns[0] == name


def test_a_decimal_keeps_every_digit_in_json(apply):
    digits = "12345678901234567890.25"
    pl.DataFrame({"id": [Decimal(digits)], "score": [0.9]}).write_parquet("s.parquet")
    written = Path(apply("s.parquet", "o.jsonl", "--score score")).read_text()
    assert json.loads(written) == {"id": digits, "score": 0.9, "selected": 1}


def test_ids_in_two_unicode_forms_get_one_list(apply):
    save("s.csv", "group,item,score\n\u00e9,a,0.9\nx,a,0.1\ne\u0301,b,0.8\n")
    written = Path(apply("s.csv", "o.csv", "--lists")).read_text(encoding="utf-8")
    assert written == "group,labels\n\u00e9,a b\nx,\n"
