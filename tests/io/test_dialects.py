"""A table saved another way reads the same, or the message says what settles it."""

import csv
import gzip
import io
import os
import re
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fbeta._io import size_limits
from fbeta._io.formats import source
from tests.io.helpers import labelled, save, scores, table, workbook

CLEAN = "id,label,score\n007,1,0.9\n008,0,0.125\nNA,1,0.07\n"
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
SAME = {
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "cr among lf": CLEAN.replace("0.9\n", "0.9\r"),
    "no last line end": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", " "),
    "decimal commas": GERMAN,
    "quoted decimal commas": 'id,label,score\n007,1,"0,9"\n008,0,"0,125"\nNA,1,"0,07"\n',
    "sep line": "sep=;\n" + GERMAN,
    "padding": CLEAN.replace(",", " , ").replace("\n", " \n"),
    "quote after a space": 'id, label, score\n"007", "1", "0.9"\n008, 0, 0.125\nNA, 1, 0.07\n',
    "capitals": CLEAN.upper(),
    "title": "Results, final\n\n" + CLEAN,
    "padded title": "Results,,\nRows,3,\n,,\n" + CLEAN,
    "group names": ",Truth,Model\n" + CLEAN,
    "empty rows": CLEAN.replace("\n008", "\n\n  \n,,\n008") + "\n,,\n",
    "empty column": CLEAN.replace("\n", ",\n"),
    "trailing separators": CLEAN.replace("\n", ",\n").replace("score,", "score"),
    "words": "id,label,score\n007,TRUE,0.9\n008,no,0.125\nNA,Yes,0.07\n",
    "signs": "id,label,score\n007,+1,9e-1\n008,−1,.125\nNA,1.0,０.07\n",
    "savetxt": "id,label,score\n007,1.000e+00,9.0e-01\n008,0.000e+00,1.25e-01\nNA,1E+00,7.0e-02\n",
    "percent": "id,label,score\n007,1,90%\n008,0,12.5 %\nNA,1,7%\n",
    "stray quote": 'id,label,score,note\n007,1,0.9,5" disk\n008,0,0.125,\nNA,1,0.07,3"\n',
    "line break in a cell": 'id,label,score,note\n007,1,0.9,"a\nb"\n008,0,0.125\nNA,1,0.07,c\n',
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "windows": ("Résumé\n" + CLEAN).encode("cp1252"),
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-32")},
    **{name: CLEAN.encode(name) for name in ("utf-16-le", "utf-16-be", "utf-32-le")},
    "cr cr lf": CLEAN.replace("\n", "\r\r\n"),
    "json lines": '{"id":"007","label":true,"score":0.9}\n\n{"score":0.125,"id":"008","label":0}\n'
    '{"id":"NA","label":1,"score":"0.07"}\n',
    "json array": '[\n{"id":"007","label":1,"score":0.9},{"id":"008","label":0,"score":0.125},'
    '{"id":"NA","label":1,"score":0.07}]',
}


def check(data):
    assert data.values.tolist() == [0.9, 0.125, 0.07]
    assert data.truth.tolist() == [True, False, True]
    ids = data.layout.table[data.layout.keys[0]]
    assert [text.strip() for text in ids] == ["007", "008", "NA"]


@pytest.mark.parametrize("variant", SAME)
def test_same_as_clean(variant):
    check(labelled(save("s.csv", SAME[variant])))


def test_workbook_with_titles_empty_rows_and_other_sheets(caplog):
    rows = [["Results"], [], ["ID", "Label", "Score"], ["007", True, 0.9], []]
    rows += [["008", False, "12.5%"], ["NA", True, 0.07]]
    check(labelled(workbook("s.xlsx", Notes=[["x"]], Data=rows)))
    assert "'Data', its only visible table" in caplog.text
    with pytest.raises(ValueError, match="has no sheet 'x', only 'Notes', 'Data'"):
        labelled("s.xlsx", sheet="x")
    with pytest.raises(ValueError, match="no rows of data"):
        labelled("s.xlsx", sheet="Notes")


def test_workbook_keeps_all_digits_and_all_text():
    rows = [["id", "score", "tag"], [1, 0.1234567890123456, 1], [2, "0.5", "NA"], [3, 1e-12, 2]]
    data = scores(workbook("s.xlsx", Data=rows))
    assert data.values.tolist() == [0.1234567890123456, 0.5, 1e-12]
    assert data.layout.table["tag"].to_list() == ["1", "NA", "2"]


def test_workbook_error_names_the_sheets_own_row():
    workbook("s.xlsx", Data=[[], ["id", "score"], ["a", 0.5], [], ["b", "n/a"]])
    with pytest.raises(ValueError, match=r"s\.xlsx, row 5, column 'score': 'n/a'"):
        scores("s.xlsx")


@pytest.mark.parametrize(
    ("text", "flags", "values"),
    [
        ("0.5\n0.25\n", {}, [0.5, 0.25]),
        ("score\n\u22121.5\n2.5\n", {}, [-1.5, 2.5]),
        ("score\n0,5\n0,25\n", {}, [0.5, 0.25]),
        ("0\n0.5\n0.25\n", {"header_row": (1,)}, [0.5, 0.25]),
        ("a,0.5\nb,0.25\n", {}, [0.5, 0.25]),
        (",0\n0,0.5\n1,0.25\n", {}, [0.5, 0.25]),
        ("a,0.5,0.1\nb,0.25,0.2\n", {"score": ("3",), "header_row": (0,)}, [0.1, 0.2]),
        ("id;score\na;1,234\nb;2\n", {"decimal": ","}, [1.234, 2]),
        ("id;score\na;1,234\nb;2\n", {"decimal": "."}, [1234, 2]),
        ("id;score\na;1,234\nb;2.5\n", {}, [1234, 2.5]),
        ("id;score\na;1.234,5\nb;1.000\n", {}, [1234.5, 1000]),
        ("id;score\na;1.234\nb;2\n", {"decimal": ","}, [1234, 2]),
        ("id:score\na:1\nb:2\n", {"separator": ":"}, [1, 2]),
        ("id,score\né,1\n".encode("utf-16-le"), {"encoding": "utf-16-le"}, [1]),
    ],
)
def test_what_flags_and_evidence_settle(text, flags, values):
    assert scores(text, **flags).values.tolist() == values


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            'id,label,score\n\n"a\nb",1,0.5\nc,0,n/a\n',
            "s.csv, line 5, column 'score': 'n/a' is not",
        ),
        ("id,label,score\na,1,0.5\nb,0,\n", "line 3, column 'score': an empty cell"),
        ("id,label,score\na,1,NaN\n", "line 2, column 'score': nan is not a finite"),
        ("id,label,score\na,1,0.5\nb,,0.5\n", "line 3, column 'label': an empty cell is not"),
        ("label,score\n1,0.5\n0,0.5\nNA,0.5\n", "line 4, column 'label': 'NA' is one label too"),
        ("label,score\n1,0.5\n0,0.5\n-1,0.5\n", "line 4, column 'label': '-1' is one label too"),
        ("label,score\nok,0.5\nfraud,0.5\n", "pass --pos-label ok or --pos-label fraud"),
        ("label,score,text\n1,0.5,a\n0,0.5,a\n0,0.5,b,c\n", "line 4: 4 cells, but the table has 3"),
        ('label,score,text\n1,0.5,a\n0,0.5,"b,\n1,0.5,c\n', "line 3: a quote is misplaced"),
        ("label;score\n1;1,234\n0;2\n", "line 2, column 'score': '1,234' may be read in two ways"),
        ("label,score\n1,50%\n0,40\n", "line 3, column 'score': '40' lacks the %"),
        ("id,label,score\na,1,2\nb,0,3\nTotal,1,5\n", "line 4, column 'score': 5.0 is a total"),
        ("label,score,score\n1,0.5,0.4\n", "2 columns called 'score'"),
        ("label,score,prob\n1,0.5,0.4\n", "pass --score score or --score prob"),
        ("id,score\na,0.5\n", "pass --label COLUMN or --truth FILE"),
        ("id,label\na,1\n", "no column of scores"),
        ("label,score\n", "no rows of data"),
        (b"", "s.csv is empty"),
        ("\n \n", "s.csv is empty"),
        ("sep=é\naéb\n", "cannot separate columns"),
        (b"\0\1\2\3\0\0\0\xff", "is not in a format that fbeta reads"),
        (b"label,score\n\x81,0.5\n", "pass --encoding latin-1"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "damaged gzip"),
        (b"\x80\x04K\x01.", "is a pickle"),
        (b"\xd0\xcf\x11\xe0", "save it as plain .xlsx"),
        (b"PK\x03\x04 and no more", "damaged archive"),
        (b"PAR1 and no more", "cannot be read as Parquet"),
        ('{"label":1,"score":0.5}\n{"label":\n', "line 2: '{\"label\":' is not valid JSON"),
        ('{"label":1,"score":0.5}\n[1]\n', "line 2: [1] is not an object"),
        ('{"label":1,"score":0.5,"score":1}\n', "'score' appears twice"),
        ('{"label":1,"score":0.5,"x":"\\ud800"}\n', "is no character"),
        ('{"label":1,"score":9007199254740993}\n', "more digits than float64 keeps"),
        ('// run 7\n{"label":1,"score":0.5}\n', "line 1: '// run 7' is not valid JSON"),
        ('[{"label":1,\n', "not valid JSON"),
        pytest.param('{"a":' + "[" * 200_000 + "\n", "not valid JSON", id="nesting"),
    ],
)
def test_errors_name_the_place_and_the_cause(text, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        labelled(text)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"header_row": (9,)}, "that row of s.csv is empty"),
        ({"score": ("x",)}, "--score is 'x', but s.csv has 'id', 'label', 'score'"),
        ({"score": ("score", "score")}, "twice"),
        ({"pos_label": "fraud"}, "but --pos-label is 'fraud'"),
        ({"scheduler": "anywhere"}, "--scheduler needs Parquet"),
    ],
)
def test_flags_that_do_not_fit(flags, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        labelled(CLEAN, **flags)


def test_unknown_encoding_and_missing_file():
    with pytest.raises(ValueError, match="--encoding x is unknown"):
        scores(b"score\n\xe9\n", encoding="x")
    with pytest.raises(FileNotFoundError, match="there is no file absent"):
        scores("absent")


def test_what_is_skipped_or_assumed_is_said(caplog):
    labelled("Résumé\nlabel,score\n1,0.5\n\n0,0.1\n\n\n".encode("cp1252"))
    for words in ("read as cp1252", "skipped 1 row above", "skipped 1 empty row"):
        assert words in caplog.text


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_read_once():
    os.mkfifo("pipe")
    writer = threading.Thread(target=save, args=("pipe", CLEAN))
    writer.start()
    check(labelled("pipe"))
    writer.join()


@pytest.mark.parametrize(
    ("limit", "value", "content", "message"),
    [
        ("COLUMNS", 2, CLEAN, "limit of 2 columns"),
        ("COLUMNS", 1, '{"a":1,"b":2}\n', "limit of 1 columns"),
        ("LINE_BYTES", 99, "score\n" + "1" * 3_000_000, "limit of 99 characters in a line"),
        ("EXPANDED_BYTES", 1000, gzip.compress(b"0\n" * 2_000_000, mtime=0), "when decompressed"),
        ("LABELS", 9, "1 10\n3:0.5\n", "limit of 9 labels"),
    ],
    ids=range(5),
)
def test_limits(monkeypatch, limit, value, content, message):
    monkeypatch.setattr(size_limits, limit, value)
    with pytest.raises(ValueError, match=message):
        scores(content)


def test_a_far_cell_is_refused_before_the_sheet_is_allocated():
    workbook("s.xlsx", Data=[["score"], [1], *[[]] * 20_000, [None] * 16_000 + [1]])
    with pytest.raises(ValueError, match="cells in a sheet"):
        scores("s.xlsx")


TEXT = st.text(st.sampled_from('ab1 ,;\t|"\né語'), max_size=6).map(lambda text: f"x{text}x")
ROWS = st.lists(st.tuples(TEXT, st.booleans(), st.floats(0, 1)), min_size=1, max_size=12)


@given(
    rows=ROWS,
    separator=st.sampled_from(",;\t|"),
    decimal=st.sampled_from(".,"),
    words=st.sampled_from([("0", "1"), ("-1", "1"), ("FALSE", "TRUE"), ("no", "Yes")]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    end=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    titles=st.sampled_from([[], [["Run 7"], []], [["Made by", "me"]]]),
    order=st.permutations(range(3)),
    block=st.integers(1, 200),
    packed=st.booleans(),
)
def test_random_dialects_read_back_equal(
    monkeypatch,
    rows,
    separator,
    decimal,
    words,
    encoding,
    end,
    quoting,
    titles,
    order,
    block,
    packed,
):
    monkeypatch.setattr(source, "BLOCK_LENGTH", block)
    monkeypatch.setattr(source, "FIRST_BLOCK_LENGTH", block)
    cells = [(t, words[y], f"{p:.17e}".replace(".", decimal)) for t, y, p in rows]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator=end, quoting=quoting)
    writer.writerows(
        titles + [[row[at] for at in order] for row in [("Text", "Label", "Score"), *cells]]
    )
    content = text.getvalue().encode(encoding)
    content = gzip.compress(content) if packed else content
    assert table(content)["Text"].to_list() == [row[0] for row in rows]
    data = labelled(content, score=("Score",), label=("Label",))
    assert list(zip(data.truth, data.values, strict=True)) == [row[1:] for row in rows]


def test_places_are_right_in_later_blocks(monkeypatch):
    monkeypatch.setattr(source, "BLOCK_LENGTH", 20)
    monkeypatch.setattr(source, "FIRST_BLOCK_LENGTH", 20)
    body = "title\ntext,score\n" + '"a\nb",0.5\n\n' * 10
    for last, message in [("c,x\n", "line 33, column"), ("c,1,2\n", "line 33: 3 cells")]:
        with pytest.raises(ValueError, match=message):
            scores(body + last)
