"""What -o writes."""

import gzip
import json
import zipfile
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import sparse

import fbeta
from fbeta._files import delimited, writing

WIDE = b"id,cat,sea lion\n007,0.9,0.8\n008,0.01,0.02\n"
LONG = b"user,item,score\nu,a,0.9\nv,a,0.01\nu,b,0.8\n"
ROWS = "--average samples --zero-division 1"


@pytest.mark.parametrize(
    ("given", "flags", "written"),
    [
        (
            b',ID ,note,score\n0,007,"a,""b""",0.90\n1,NA,,1e-2\n',
            "",
            ',ID ,note,score,selected\n0,007,"a,""b""",0.90,1\n1,NA,,1e-2,0\n',
        ),
        (b"id;score\na;0,9\nb;1%\n", "", "id;score;selected\na;0,9;1\nb;1%;0\n"),
        (b"id,score\r\n\r\na,0.9\r\nb,0", "", "id,score,selected\na,0.9,1\nb,0,0\n"),
        (b"score,x\n0.9\n0,y", "", "score,x,selected\n0.9,,1\n0,y,0\n"),
        (b"title\n\nscore,x\n0,x\n0.9,y", "", "score,x,selected\n0,x,0\n0.9,y,1\n"),
        (b"score,selected\n0.9,x\n", "", "score,selected,selected_2\n0.9,x,1\n"),
        (
            WIDE,
            ROWS,
            "id,cat,sea lion,selected_cat,selected_sea lion\n007,0.9,0.8,1,1\n008,0.01,0.02,0,0\n",
        ),
        (WIDE, f"{ROWS} --lists", "id,labels\n007,cat|sea lion\n008,\n"),
        (WIDE, f"{ROWS} --lists --list-separator ,", 'id,labels\n007,"cat,sea lion"\n008,\n'),
        (LONG, ROWS, "user,item,score,selected\nu,a,0.9,1\nv,a,0.01,0\nu,b,0.8,1\n"),
        (LONG, f"{ROWS} --lists", "user,labels\nu,a b\nv,\n"),
        (LONG, "--by user --zero-division 1 --lists", "user,labels\nu,a b\nv,\n"),
        (
            LONG.replace(b"item", b"sku"),
            "--by user --zero-division 1 --lists",
            "user,labels\nu,a b\nv,\n",
        ),
        (b"3:0.9 10:0.8\n\n", ROWS, "id,labels\n0,3 10\n1,\n"),
        (
            b'{"id":1,"p":{"a":0.9,"b":0.01}}\n',
            ROWS,
            'id,p,selected\n1,"{""a"": 0.9, ""b"": 0.01}",a\n',
        ),
    ],
)
def test_csv(run, given, flags, written):
    assert run(f"decide - {flags} -o -", stdin=given).out == written


def test_marks_stay_with_their_rows_across_blocks(run, binary, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 50)
    monkeypatch.setattr(delimited, "_FIRST_BLOCK_BYTES", 50)
    expected = pl.read_csv("binary.csv").with_columns(selected=fbeta.decide(binary[1]).selected * 1)
    for name, separator in (("out.csv", ","), ("out.tsv", "\t")):
        run(f"decide binary.csv -o {name}")
        assert pl.read_csv(name, separator=separator).equals(expected)


def test_separator_compression_and_mark_follow_the_name_and_the_input(run):
    run("decide - -o out.csv.gz", stdin="id\tscore\né\t0.9\n".encode("utf-16"))
    assert gzip.decompress(
        Path("out.csv.gz").read_bytes()
    ) == "id,score,selected\né,0.9,1\n".encode("utf-8-sig")
    run("decide - -o out.TSV", stdin=b"id,score\na,0.9\n")
    assert Path("out.TSV").read_text() == "id\tscore\tselected\na\t0.9\t1\n"


def test_typed_formats_keep_text_as_text(run):
    given = b"id,score\n007,90%\n008,1%\n"
    rows = [{"id": "007", "score": 0.9, "selected": 1}, {"id": "008", "score": 0.01, "selected": 0}]
    readers = {
        "parquet": pl.read_parquet,
        "jsonl": pl.read_ndjson,
        "json": pl.read_json,
        "xlsx": pl.read_excel,
    }
    for suffix, read in readers.items():
        run(f"decide - -o out.{suffix}", stdin=given)
        assert read(f"out.{suffix}").to_dicts() == rows


def test_json_records_and_parquet_types_come_out_as_they_went_in(run):
    records = [{"id": 2**70, "p": {"a": 0.9}, "x": [1, {}]}, {"id": "b", "p": {"b": 0.01}}]
    run(f"decide - {ROWS} -o out.jsonl", stdin="\n".join(map(json.dumps, records)).encode())
    written = list(map(json.loads, Path("out.jsonl").read_text().splitlines()))
    assert written == [records[0] | {"selected": ["a"]}, records[1] | {"selected": []}]
    frame = pl.DataFrame({"day": [date(2020, 1, 2)], "x": [[1]], "score": np.float32([0.9])})
    frame.write_parquet("s.parquet")
    run("decide s.parquet -o out.parquet")
    assert pl.read_parquet("out.parquet").drop("selected").equals(frame)
    assert run("decide s.parquet -o -").out.endswith("2020-01-02,[1],0.9,1\n")


def test_a_workbook_has_no_formulas_and_no_rounded_ids(run):
    texts = ["=1+1", "{=A1}", "+SUM(A1)", "@x", "mailto:a"]
    frame = pl.DataFrame({"=name": texts, "id": [2**60 + n for n in range(5)], "score": 0.5})
    frame.write_parquet("s.parquet")
    run("decide s.parquet -o out.xlsx")
    with zipfile.ZipFile("out.xlsx") as book:
        sheet = book.read("xl/worksheets/sheet1.xml")
    assert b"<f" not in sheet
    assert b"hyperlink" not in sheet
    written = pl.read_excel("out.xlsx")
    assert (written["=name"].to_list(), written["id"][1]) == (texts, str(2**60 + 1))


def test_arrays(run):
    run(f"decide - {ROWS} -o out.npy", stdin=WIDE)
    assert np.load("out.npy").tolist() == [[True, True], [False, False]]
    run(f"decide - {ROWS} -o out.npz", stdin=b"3:0.9 10:0.01\n")
    assert sparse.load_npz("out.npz").toarray().tolist() == [[True, False]]
    np.save("p.npy", [0.9, 0.01])
    assert run("decide p.npy -o -").out == "id,selected\n0,1\n1,0\n"


def test_never_over_an_input(run, binary):
    before = Path("binary.csv").read_bytes()
    Path("link.csv").hardlink_to("binary.csv")
    Path("data").mkdir()
    for line in (
        "decide binary.csv -o ./binary.csv",
        "decide binary.csv -o link.csv",
        "tune other.csv --truth binary.csv -o binary.csv",
        "evaluate binary.csv --report binary.csv",
        "decide data -o data/out.parquet",
    ):
        assert "an input; write somewhere else" in run(line, 2).err
    assert Path("binary.csv").read_bytes() == before


def test_a_failure_while_writing_leaves_the_old_file(run, binary, monkeypatch):
    monkeypatch.setattr(writing, "_SHEET_ROWS", 100)
    Path("out.xlsx").write_text("old")
    assert "limit of 100 rows in a workbook" in run("decide binary.csv -o out.xlsx", 2).err
    assert Path("out.xlsx").read_text() == "old"
    assert sorted(path.name for path in Path().iterdir()) == ["binary.csv", "out.xlsx"]
