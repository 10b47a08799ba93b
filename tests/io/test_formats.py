"""No row is dropped, no key merged and no name mistaken, and each hint leads to a result."""

import gzip
import json
import re
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl.chart import BarChart
from scipy import sparse

from fbeta._io import size_limits
from fbeta._io.formats import source
from tests.io.helpers import dense, labelled, refused, save, scores, table, workbook


def book(rows):
    made = openpyxl.Workbook()
    for row in rows:
        made.active.append(row)
    return made


def saved(made):
    made.save("s.xlsx")
    return "s.xlsx"


def with_xml(name, old, new, part="sheet1"):
    with zipfile.ZipFile(name) as before, zipfile.ZipFile("edited.xlsx", "w") as after:
        for member in before.namelist():
            content = before.read(member)
            after.writestr(member, re.sub(old, new, content) if part in member else content)
    return "edited.xlsx"


# Empty values


@pytest.mark.parametrize(
    ("text", "place"),
    [
        ('score\n0.9\n""\n0.1\n', "line 3"),
        ('score\n0.9\n0.1\n""\n\n', "line 4"),
        ("score\n0.9\n\n0.1\n", "line 3"),
        ("score\r\n\r\n0.9\r\n0.1\r\n", "line 2"),
        ("0.9\n \n0.1\n", "line 2"),
        ("cat,dog\n0.9,0.1\n\n,\n0.2,0.3\n", "line 4"),
        ('{"score":0.9}\n{"score":null}\n', "line 2"),
        ('{"score":0.9}\n{}\n{"score":0.1}\n', "line 2"),
        ("[0.9, null, 0.1]\n", "record 2"),
    ],
)
def test_a_missing_score_is_no_empty_row(text, place):
    with pytest.raises(ValueError, match=f"{place}.* an empty cell"):
        scores(text)


@pytest.mark.parametrize("rows", [[["score"], [0.9]], [["cat", "dog"], [0.9, 0.1]]])
def test_a_missing_score_in_a_workbook(rows):
    with pytest.raises(ValueError, match=r"row 3.* an empty cell"):
        scores(workbook("s.xlsx", Data=[*rows, [], rows[1]]))


@pytest.mark.parametrize("block", range(1, 12))
def test_a_missing_value_at_the_edge_of_a_block(monkeypatch, block):
    monkeypatch.setattr(source, "BLOCK_LENGTH", block)
    monkeypatch.setattr(source, "FIRST_BLOCK_LENGTH", block)
    cells = table("labels\na\n\n\nbb\n\nc\n\n")["labels"]
    assert cells.to_list() == ["a", None, None, "bb", None, "c"]


def test_a_missing_label_is_no_empty_row():
    with refused("t.csv, line 3, column 'label': an empty cell"):
        labelled("score\n0.9\n0.1\n0.2\n", 'label\n1\n""\n0\n')


def test_an_empty_list_of_labels_keeps_its_row():
    data = labelled("a,b\n0.9,0.1\n0.1,0.2\n0.2,0.8\n", "labels\na\n\nb\n", average="macro")
    assert dense(data.truth) == [[True, False], [False, False], [False, True]]


@pytest.mark.parametrize(
    "text",
    [
        "y,p\n-1.0,0.5\n,\n1.0,0.5\n",
        "score\n0.9\n0.1\n\n \n",
        "id\na\n\nb\n",
        "a,b\n0.9,0.1\n\n0.2,0.3\n,\n",
    ],
)
def test_empty_rows_that_stand_for_nothing_are_skipped(text):
    assert table(text).height == 2


# Keys and numbers


@pytest.mark.parametrize("late", [["01", "001"], ["+1", "-0"], ["2", "02"]])
def test_keys_that_begin_like_labels_stay_text(late):
    keys = ["0", "1"] * 600 + late
    data = scores("g,score\n" + "".join(f"{key},0.5\n" for key in keys), by="g")
    assert data.set_keys.to_list() == ["0", "1", *late]


def test_keys_whose_type_changes_late():
    keys = [0, 1] * 600 + ["01", "001"]
    save("s.jsonl", "".join(json.dumps({"g": key, "score": 0.5}) + "\n" for key in keys))
    workbook("s.xlsx", Data=[["g", "score"], *([key, 0.5] for key in keys)])
    for name in ("s.jsonl", "s.xlsx"):
        assert scores(name, by="g").set_keys.to_list() == ["0", "1", "01", "001"]


@pytest.mark.parametrize(
    "text",
    [
        "score\n9007199254740993\n9007199254740992\n",
        '{"score":9007199254740993}\n{"score":0.5}\n',
        '{"score":18446744073709551617}\n',
        "3:9007199254740993 4:0.5\n",
    ],
)
def test_scores_that_floats_would_merge(text):
    with refused("has more digits than float64 keeps"):
        scores(text)


def test_long_integers_in_a_workbook_keep_their_digits():
    workbook("s.xlsx", Data=[["g", "score"], [71, 0.5], [72, 0.5]])
    name = with_xml("s.xlsx", rb"<v>7(\d)</v>", rb"<v>922337203685477580\1</v>")
    assert table(name)["g"].to_list() == [9223372036854775801, 9223372036854775802]


def test_long_integers_beside_floats_in_parquet_files():
    Path("parts").mkdir()
    pl.DataFrame({"id": [2**53 + 1]}).write_parquet("parts/0.parquet")
    pl.DataFrame({"id": [1.0]}).write_parquet("parts/1.parquet")
    with refused("column 'id': some files have floats"):
        table("parts")
    pl.DataFrame({"id": [1]}).write_parquet("parts/1.parquet")
    assert table("parts")["id"].to_list() == [2**53 + 1, 1]


# Encodings


@pytest.mark.parametrize("text", ["id,score\n茅,0.5\n", '{"id":"茅","score":0.5}\n'])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_named_encoding_is_obeyed(text, pack):
    assert table(pack(text.encode("gbk")))["id"].to_list() == ["é"]
    assert table(pack(text.encode("gbk")), encoding="gbk")["id"].to_list() == ["茅"]


def test_a_named_encoding_is_obeyed_in_ascii_bytes_and_in_lines():
    assert table("語:0.5\n".encode("iso2022_jp"), encoding="iso2022_jp").labels == ["語"]


@pytest.mark.parametrize("encoding", ["nonsense", "hex", ""])
def test_no_encoding_is_refused_whatever_the_format(encoding):
    np.save("s.npy", [0.5])
    for file in ("s.npy", "score\n0.5\n"):
        with refused(f"--encoding {encoding} is unknown"):
            scores(file, encoding=encoding)


def test_an_encoding_shows_only_late(monkeypatch):
    text = "id\n" + "a\n" * 500_000 + "é\n"
    assert table(text.encode("cp1252"))["id"][-1] == "é"
    monkeypatch.setattr(source, "DETECTED_BYTES", 64)
    assert table(text.encode())["id"][-1] == "é"
    with refused("is not valid utf-8 text: pass --encoding latin-1"):
        table(text.encode("cp1252"))["id"]


# Names


@pytest.mark.parametrize(
    "text",
    [
        "start,end,score\n09:00,09:30,0.9\n10:00,10:30,0.2\n",
        "09:00,09:30,0.9\n10:00,10:30,0.2\n",
        "src dst score\nhost:80 host:81 0.9\nhost:82 host:83 0.2\n",
    ],
)
def test_times_and_ports_are_not_scored_labels(text):
    assert scores(text).values.tolist() == [0.9, 0.2]


@pytest.mark.parametrize("header", ["3,17,42", "1,2,3", "1.0,2.0,3.0", "-1,0,1", "42,3,17"])
def test_a_header_of_numbers(header):
    data = scores(f"{header}\n0.1,0.5,0.9\n0.2,0.3,0.4\n", average="macro")
    assert data.labels == header.split(",")
    assert data.rows == 2


def test_a_header_of_numbers_above_truth_and_in_a_workbook():
    workbook("s.xlsx", Data=[[3, 17], [0.1, 0.5], [0.2, 0.3]])
    data = labelled("s.xlsx", "3,17\n0,1\n1,1\n", average="macro")
    assert dense(data.truth) == [[False, True], [True, True]]


@pytest.mark.parametrize("text", ["3,17\n-1.5,2.5\n", "1,0\n0.3,0.7\n", "0\n0.5\n", "7\n0.5\n"])
def test_numbers_that_may_be_names_or_scores_are_asked_about(text):
    with refused("pass --header-row 1 (names) or --header-row 0 (data)"):
        table(text)
    assert table(text, header_row=(1,)).height == 1
    assert table(text, header_row=(0,)).height == 2


@pytest.mark.parametrize("text", ["1\n0.5\n", "7,1\n8,0.5\n", "1,0\n0,1\n", "7,1,0\n8,0.5,0.5\n"])
def test_a_first_row_of_whole_numbers_that_is_data(text):
    assert table(text).height == 2


# Workbooks


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_only_visible_worksheets_are_candidates(state):
    made = book([["score"], [0.9]])
    old = made.create_sheet("Old", 0)
    for row in (["score"], [0.1], [0.2]):
        old.append(row)
    old.sheet_state = state
    made.active = 1
    made.create_chartsheet("Chart").add_chart(BarChart())
    assert scores(saved(made)).values.tolist() == [0.9]
    assert scores("s.xlsx", sheet="Old").values.tolist() == [0.1, 0.2]
    with refused("has no sheet 'Chart', only 'Old', 'Sheet'"):
        scores("s.xlsx", sheet="Chart")


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (["#N/A", "#N/A"], "the cell holds the error #N/A"),
        (["b", "#DIV/0!"], "row 3, column 'score': the cell holds the error #DIV/0!"),
        (["#REF!", 0.5], "row 3, column 'g': the cell holds the error #REF!"),
        (["=A2", "=B2"], "a formula has no saved value"),
    ],
)
def test_error_cells(row, message):
    rows = [["g", "score"], ["a", 0.9], row, ["c", 0.1]]
    with refused(message):
        scores(saved(book([[None, *cells] for cells in rows])), by="g")


def test_a_workbook_of_hidden_sheets():
    workbook("s.xlsx", Data=[["score"], [0.5]])
    name = with_xml("s.xlsx", b"<sheet ", b'<sheet state="hidden" ', "workbook.xml")
    with refused("only hidden sheets: pass --sheet Data"):
        scores(name)
    assert scores(name, sheet="Data").values.tolist() == [0.5]


def test_cells_without_addresses():
    name = with_xml(saved(book([["id", "score"], ["a", "#N/A"]])), rb' r="\w+"', b"")
    with refused("row 2, column 'score': the cell holds the error #N/A"):
        scores(name, score=("score",))


# Parquet


def test_a_null_partition():
    days = pa.table({"day": ["a=b/c", None], "score": [0.9, 0.1]})
    pq.write_to_dataset(days, "parts", partition_cols=["day"])
    read = table("parts")
    assert dict(zip(read["score"], read["day"], strict=True)) == {0.9: "a=b/c", 0.1: None}


# Small files that claim much


@pytest.mark.parametrize("depth", [201, 975, 100_000])
def test_deep_json(depth):
    with refused("nested more than 200 deep"):
        scores('{"score":0.5,"x":' + "[" * depth + "]" * depth + "}\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("2 50000000\n3:0.9\n4:0.8\n", "4,000,000 labels, for a file of its size"),
        ("".join(f'{{"k{at}":1}}\n' for at in range(3000)), "records times fields"),
        ("id," + ",".join(map(str, range(3000))) + "\n" * 9000 + "1\n", "shorter than its header"),
    ],
    ids=["labels", "fields", "short lines"],
)
def test_text_that_is_nearly_all_gaps(text, message):
    with refused(message):
        scores(text)


def test_large_label_numbers_cost_nothing():
    assert table("999999999999:0.9 3:0.1\n").labels == ["3", "999999999999"]


def test_arrays_that_are_nearly_all_gaps():
    sparse.save_npz("rows.npz", sparse.coo_array(([0.5], ([0], [0])), shape=(40_000_000, 2)))
    np.savez("empty.npz", score=np.empty((10**12, 0)))
    with refused("for a file of its size"):
        table("rows.npz")
    with refused("has no rows of data"):
        table("empty.npz")


def test_files_that_expand_too_far(monkeypatch):
    monkeypatch.setattr(size_limits, "EXPANDED_BYTES", 1000)
    monkeypatch.setattr(size_limits, "PARQUET_ROWS", 1000)
    monkeypatch.setattr(size_limits, "PARQUET_ROWS_PER_BYTE", 10)
    np.save("score.npy", np.zeros(500_000))
    with zipfile.ZipFile("s.npz", "w", zipfile.ZIP_BZIP2) as archive:
        archive.write("score.npy")
    pl.DataFrame({"score": np.zeros(100_000)}).write_parquet("s.parquet")
    for name in ("s.npz", "s.parquet"):
        with refused("for a file of its size"):
            table(name)


def test_a_stray_cell_is_located():
    made = book([["id", "score"], ["a", 0.9]])
    made.active.cell(10**6, 150, "x")
    with refused("they reach row 1,000,000 and column 150, so delete any"):
        scores(saved(made))
    made.active.cell(10**6, 150).value = None
    made.active.cell(10**6, 150).number_format = "0.0"
    made.create_sheet("Notes").cell(10**6, 150, "x")
    assert scores(saved(made)).values.tolist() == [0.9]


# Temporary copies


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    folder = tmp_path / "temporary"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.mark.parametrize("order", "CF")
def test_no_named_temporary_file_is_mapped(temporary, order):
    np.save("s.npy", np.array([[0.1, 0.2], [0.3, 0.4]], order=order))
    array = table(gzip.compress(Path("s.npy").read_bytes())).arrays["array"]
    assert array.tolist() == [[0.1, 0.2], [0.3, 0.4]]
    assert not list(temporary.iterdir())


def test_an_interrupted_copy_is_removed_at_once(temporary):
    def chunks():
        yield b"score\n"
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as kept:
        source.Source.spool("standard input", chunks())
    assert kept.traceback  # It holds on to the source.
    assert not list(temporary.iterdir())


# Hints


@pytest.mark.parametrize(
    ("content", "hint", "flags"),
    [
        (b"id,score\n\x81,0.5\n", "--encoding", {"encoding": "latin-1"}),
        (b"id\1\1,score\n\xe9,0.5\n", "latin-1", {"encoding": "latin-1"}),
        ("id;b,score\nx;y,0.5\nx;y;z,0.5\nu;v,0.5,\n", "--separator", {"separator": ","}),
    ],
)
def test_following_a_hint_gives_a_result(content, hint, flags):
    with refused(hint):
        scores(content)
    assert set(scores(content, **flags).values) == {0.5}


def test_following_the_hints_about_other_files():
    np.savez("two.npz", a=[[0.5]], b=[[0.25]])
    with refused("pass --score a or --score b"):
        scores("two.npz")
    assert scores("two.npz", score=("b",)).values.tolist() == [[0.25]]
    with zipfile.ZipFile("s.zip", "w") as archive:
        archive.writestr("inner.csv", "score\n0.5\n")
    with refused("unpack it first"):
        scores("s.zip")
    with zipfile.ZipFile("s.zip") as archive:
        assert scores(archive.extract("inner.csv")).values.tolist() == [0.5]
    with refused("--classes needs 2 names"):
        scores("[[0.5, 0.25]]\n", classes=("a",))
    assert scores("[[0.5, 0.25]]\n", classes=("a", "b")).labels == ["a", "b"]
