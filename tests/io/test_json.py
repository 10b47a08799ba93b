"""JSON documents and JSON Lines."""

import json

import pytest

from tests.io.helpers import save, scores, table

PIPELINE = [
    [{"label": "NEG", "score": 0.25}, {"label": "POS", "score": 0.75}],
    [{"label": "NEG", "score": 0.5}, {"label": "POS", "score": 0.5}],
]
WRITERS = {
    "one line": json.dumps,
    "indented": lambda rows: json.dumps(rows, indent=2),
    "a row a line": lambda rows: "[" + ",\n".join(map(json.dumps, rows)) + "]\n",
    "json lines": lambda rows: "\n".join(map(json.dumps, rows)) + "\n",
}


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("rows", [PIPELINE, [[0.25, 0.75], [0.5, 0.5]], [[], ["a", "b"]]])
def test_rows_that_are_arrays_are_one_nested_column(writer, rows):
    read = table(save("s.json", WRITERS[writer](rows)))
    assert read.columns == ["score"]
    assert list(map(json.loads, read["score"])) == rows
    assert read.records == [{"score": row} for row in rows]


@pytest.mark.parametrize("writer", ["one line", "indented"])
def test_a_flat_array_is_one_score_a_row(writer):
    assert scores(save("s.json", WRITERS[writer]([0.9, 0.1]))).values.tolist() == [0.9, 0.1]


@pytest.mark.parametrize("text", ["[id],[score]\na,0.5\n", "[2024]\nid,score\na,0.5\n"])
def test_brackets_in_a_header_or_a_title_are_not_json(text):
    assert scores(text).values.tolist() == [0.5]


@pytest.mark.parametrize(
    "array",
    ['[{"score": 0.9}, {"score": 0.2}]', '[\n {"score": 0.9},\n {"score": 0.2}\n]', "[0.9, 0.2]"],
)
@pytest.mark.parametrize(
    "wrapping",
    ["// scores\n%s\n", "# scores\n\n%s\n", "```json\n%s\n```\n", "Here:\n```\n%s\n```\n"],
)
def test_a_wrapped_array_is_called_json(array, wrapping):
    with pytest.raises(ValueError, match=r"JSON"):
        scores(wrapping % array)
    assert scores(array + "\n").values.tolist() == [0.9, 0.2]


def test_a_header_may_look_like_a_comment():
    assert scores("#id,score\n[a],0.9\n[b],0.2\n").values.tolist() == [0.9, 0.2]


@pytest.mark.parametrize("text", ["{}\n{}\n", "[{}, {}]\n", "[]\n"])
def test_records_without_fields_are_no_data(text):
    with pytest.raises(ValueError, match="has no rows of data"):
        scores(text)
