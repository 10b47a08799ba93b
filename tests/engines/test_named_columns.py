"""With an eager frame, ``data=`` only names the columns."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fbeta


@pytest.fixture
def columns(rng):
    truth = rng.random((2, 200)) < 0.4
    scores = (0.3 * truth + 0.7 * rng.random(truth.shape)).astype(np.float32)
    return {
        **dict(zip(["a", "b"], truth, strict=True)),
        **dict(zip(["p.a", "^p b$"], scores, strict=True)),
        "weight": rng.random(200),
        "key": np.arange(200) % 10,
    }


@pytest.fixture(params=[pd.DataFrame, pl.DataFrame, pa.table])
def frame(request, columns):
    return request.param(columns)


@pytest.mark.parametrize(
    ("function", "values", "named"),
    [
        (fbeta.tune, "p.a", {"sample_weight": "weight", "by": "key"}),
        (fbeta.curve, "p.a", {"by": "key"}),
        (fbeta.score, "b", {"by": "key"}),
        (fbeta.interval, "b", {"groups": "key"}),
    ],
)
def test_names_stand_for_their_columns(frame, columns, function, values, named):
    arrays = {keyword: columns[name] for keyword, name in named.items()}
    expected = repr(function(columns["a"], columns[values], **arrays))
    assert repr(function("a", values, data=frame, **named)) == expected
    assert repr(function("a", values, data=frame, **arrays)) == expected


def test_two_names_stand_for_the_records_of_pairs():
    pairs = {"y": [1, 0, 0, 1], "s": [0.9, 0.8, 0.7, 0.6], "left": [*"aabb"], "right": [*"cdcd"]}
    frame = pl.DataFrame(pairs)
    rule = fbeta.tune("y", "s", data=frame, at_most_one=("left", "right"), method="empirical")
    assert rule.tuning_score == 1


def test_lists_pair_up_in_order_and_the_scores_name_the_labels(frame, columns):
    rule = fbeta.tune(["b", "a"], ["^p b$", "p.a"], data=frame, average="macro")
    alone = [
        fbeta.tune(columns[y], columns[p]).threshold for y, p in [("b", "^p b$"), ("a", "p.a")]
    ]
    assert rule.threshold.tolist() == alone
    assert rule.columns == ("^p b$", "p.a")


def test_exclusive_classes():
    frame = pd.DataFrame({"pet": ["cat", "dog"], "dog": [0.3, 0.8], "cat": [0.7, 0.2]})
    rule = fbeta.tune("pet", ["dog", "cat"], data=frame, average="macro")
    assert rule.predict(frame[["cat", "dog"]]).tolist() == ["cat", "dog"]


def test_pandas_may_number_its_columns():
    assert fbeta.tune(1, 0, data=pd.DataFrame([[0.2, 0], [0.6, 1]])).threshold == 0.4


@pytest.mark.parametrize("kind", [pl.DataFrame, pl.LazyFrame])
@pytest.mark.parametrize(
    ("y_true", "scores", "message"),
    [
        ("a", "score", "scores names 'score', but data has the columns 'a', 'b'"),
        (np.zeros(200), "p.a", "y_true must be a column's name or a list of them"),
        ([], [], "y_true must be a column's name or a list of them"),
        (["a", "b"], ["p.a", "p.a"], "scores names a column twice"),
    ],
)
def test_wrong_names(columns, kind, y_true, scores, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fbeta.tune(y_true, scores, data=kind(columns))


def test_data_must_be_a_frame(columns):
    with pytest.raises(TypeError, match=r"data must be a data frame, .* not dict"):
        fbeta.score("a", "b", data=columns)
