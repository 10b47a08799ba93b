"""What -o writes."""

import gzip
import json
import zipfile
from datetime import date
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import sparse

import fbeta
from fbeta._io import output_files as writers
from fbeta._io import size_limits as limits
from fbeta._io.formats import parquet, source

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
    monkeypatch.setattr(source, "BLOCK_LENGTH", 50)
    monkeypatch.setattr(source, "FIRST_BLOCK_LENGTH", 50)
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


@pytest.mark.parametrize(
    ("cells", "written"),
    [
        ([Decimal(10**19 + 1), Decimal(7)], ["10000000000000000001", 7]),
        ([Decimal("0.12345678901234567891"), Decimal("0.5")], ["0.12345678901234567891", 0.5]),
        ([Decimal(10**15), Decimal(10**15 - 1)], ["1000000000000000", 10**15 - 1]),
        (np.uint64([2**64 - 1, 1]), [str(2**64 - 1), 1]),
        ([date(1850, 1, 2), None], ["1850-01-02", None]),
    ],
)
def test_what_a_workbook_would_change_is_text(run, cells, written):
    pq.write_table(pa.table({"x": cells, "score": [0.9, 0.1]}), "s.parquet")
    run("decide s.parquet --score score -o out.xlsx")
    assert [cell.value for cell in openpyxl.load_workbook("out.xlsx").active["A"][1:]] == written


def strict_json(text):
    return json.loads(text, parse_constant=pytest.fail)


def test_json_has_null_for_nan_and_infinity(run):
    nested = {"x": [np.nan], "list": [[1.5, -np.inf]], "map": [{"a": [np.inf]}], "text": ["NaN"]}
    pq.write_table(pa.table(nested | {"score": [0.9]}), "s.parquet")
    expected = {"x": None, "list": [1.5, None], "map": {"a": [None]}, "text": "NaN"}
    expected |= {"score": 0.9, "selected": 1}
    run("decide s.parquet --score score -o out.json")
    assert strict_json(Path("out.json").read_text()) == [expected]
    run("decide s.parquet --score score -o out.jsonl")
    assert strict_json(Path("out.jsonl").read_text()) == expected
    assert '"[1.5, null]"' in run("decide s.parquet --score score -o -").out


def test_json_records_lose_their_nan_and_nothing_else(run):
    run("decide - -o out.jsonl", stdin=b'{"id":%d,"score":0.9,"x":[NaN,0.1]}' % 2**70)
    expected = {"id": 2**70, "score": 0.9, "x": [None, 0.1], "selected": 1}
    assert strict_json(Path("out.jsonl").read_text()) == expected


@pytest.mark.parametrize("label", ["=1+1", "+A1", "-1+1", "@SUM(A1)"])
@pytest.mark.parametrize("flags", [f"{ROWS} --lists", "--average macro --class-axis 1"])
def test_a_label_like_a_formula_is_a_warning_and_a_workbook_keeps_it_text(run, label, flags):
    given = f"id,{label},b\n=A1,0.99,0.01\n-x,0.01,0.99\n".encode()
    result = run(f"decide - {flags} -o out.csv", stdin=given)
    assert (
        f"for a formula ({label!r}); to open the decision in one, write it as .xlsx" in result.err
    )
    written = pl.read_csv("out.csv")
    assert written[:, 0].to_list() == ["=A1", "-x"]
    assert written[:, -1].to_list() == [label, "b"]
    assert "formula" not in run(f"decide - {flags} -o out.xlsx", stdin=given).err
    cell = openpyxl.load_workbook("out.xlsx").active[2][-1]
    assert (cell.value, cell.data_type) == (label, "s")


def test_an_item_like_a_formula_is_a_warning(run):
    given = LONG.replace(b",b,", b",=b,")
    assert "formula ('=b')" in run(f"decide - {ROWS} --lists -o out.tsv", stdin=given).err


def test_numbers_signs_ids_and_labels_not_chosen_are_no_formulas(run):
    given = b"user,item,score\n=u,-1,0.9\n=u,+2.5e3,0.9\n=u,-,0.9\n=u,=x,0.01\n"
    result = run(f"decide - {ROWS} --lists -o -", stdin=given)
    assert result.out == "user,labels\n=u,-1 +2.5e3 -\n"
    assert "warning" not in result.err


@pytest.mark.parametrize("piece_cells", [5, 100])
def test_column_names_are_not_patterns(run, monkeypatch, piece_cells):
    monkeypatch.setattr(parquet, "PIECE_CELLS", piece_cells)
    given = {"^a$": [b"\xff", b"\xfe"], "*": [[1], [2]], "a": [3, 4], "score": [0.9, 0.01]}
    pq.write_table(pa.table(given), "s.parquet")
    for suffix in ("parquet", "jsonl", "csv"):
        run(f"decide s.parquet --score score -o out.{suffix}")
    assert pq.read_table("out.parquet").to_pydict() == given | {"selected": [1, 0]}
    assert Path("out.csv").read_text().startswith("^a$,*,a,score,selected\nff,[1],3,0.9,1\n")
    first = json.loads(Path("out.jsonl").read_text().splitlines()[0])
    assert first == {"^a$": "ff", "*": [1], "a": 3, "score": 0.9, "selected": 1}


@pytest.mark.parametrize(
    ("line", "hint", "followed", "written"),
    [
        ("decide l.csv --lists", "say where with -o", "decide l.csv --lists -o o.csv", "u,a b"),
        ("decide l.csv -o o.doc", "end it in .csv", "decide l.csv -o o.csv", "u,a,0.9,1"),
        ("decide l.csv -o l.csv", "somewhere else", "decide l.csv -o o.csv", "u,a,0.9,1"),
        (
            "decide odd.csv --lists -o o.csv",
            "--id k --id w",
            "decide odd.csv --lists -o o.csv --id k --id w",
            "u,a b",
        ),
        (
            "apply rule.json odd.csv --lists -o o.csv",
            "--id k --id w",
            "apply rule.json odd.csv --lists -o o.csv --id k --id w",
            "u,a b",
        ),
        (
            "decide l.csv --lists --list-separator a -o o.csv",
            "choose another --list-separator",
            "decide l.csv --lists --list-separator / -o o.csv",
            "u,a/b",
        ),
        (
            "decide l.csv --calibration rule.json",
            "fbeta apply takes a rule",
            "apply rule.json l.csv -o o.csv",
            "u,a,0.9,1",
        ),
        ("tune l.csv -o o.csv", "decide write decisions", "decide l.csv -o o.csv", "u,a,0.9,1"),
    ],
)
def test_hints_lead_to_a_result(run, line, hint, followed, written):
    Path("l.csv").write_bytes(LONG)
    Path("odd.csv").write_text("k,w,x,score\nu,a,p,0.9\nv,a,q,0.01\nu,b,p,0.8\nv,b,q,0.02\n")
    fbeta.tune([0, 1], [0.2, 0.6]).save("rule.json")
    assert hint in run(line, 2).err
    run(followed)
    assert Path("o.csv").read_text().splitlines()[1] == written


def test_hints_of_other_formats_lead_to_a_result(run, monkeypatch):
    monkeypatch.setattr(limits, "ARRAY_BYTES", 3)
    np.save("p.npy", np.full((2, 2, 2), 0.9))
    assert "write it as .npy or .npz" in run("decide p.npy --axis 1,2 -o out.csv", 2).err
    assert "write .npz instead" in run("decide p.npy --axis 1,2 -o out.npy", 2).err
    run("decide p.npy --axis 1,2 -o out.npz")
    with np.load("out.npz") as written:
        assert written["selected"].sum() == 8
    given = b"note,score\n%s,0.9\n" % (b"x" * 40_000)
    assert "write .csv or .parquet instead" in run("decide - -o out.xlsx", 2, given).err
    run("decide - -o out.parquet", stdin=given)
    assert len(pl.read_parquet("out.parquet")["note"][0]) == 40_000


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
    monkeypatch.setattr(writers, "_SHEET_ROWS", 100)
    Path("out.xlsx").write_text("old")
    assert "limit of 100 rows in a workbook" in run("decide binary.csv -o out.xlsx", 2).err
    assert Path("out.xlsx").read_text() == "old"
    assert sorted(path.name for path in Path().iterdir()) == ["binary.csv", "out.xlsx"]
