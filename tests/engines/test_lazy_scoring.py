"""`score`, `set_scores` and `interval` on a lazy frame give what they give in memory."""

from dataclasses import astuple

import numpy as np
import polars as pl
import pytest

import fbeta

ROWS = 300
LABELS = (["a", "b"], ["guess a", "guess b"])
CALLS = {
    "plain": ("a", "guess a", {}),
    "mcc": ("a", "guess a", {"metric": "mcc", "missed_positives": 4}),
    "weights": ("a", "guess a", {"sample_weight": "weight", "beta": 2}),
    "text": ("pet", "guess pet", {"pos_label": "cat", "ignore_index": "?"}),
    "classes": ("pet", "guess pet", {"average": "macro", "ignore_index": "?"}),
    "macro": (*LABELS, {"average": "macro", "sample_weight": "weight"}),
    "micro": (*LABELS, {"average": "micro", "missed_positives": 4}),
    "weighted": (*LABELS, {"average": "weighted", "metric": "jaccard"}),
}


@pytest.fixture
def columns(rng):
    a, b = rng.random((2, ROWS)) < 0.3
    is_wrong = rng.random((2, ROWS)) < 0.2
    pets = np.array(["dog", "cat"])
    return {
        "a": a.astype(np.int32),
        "b": b,
        "guess a": a ^ is_wrong[0],
        "guess b": b ^ is_wrong[1],
        "pet": np.where(is_wrong[1], "?", pets[1 * a]),
        "guess pet": pets[1 * (a ^ is_wrong[0])],
        "weight": rng.choice([0, 0.3, 1, 25], ROWS),
    }


@pytest.mark.parametrize("call", CALLS)
def test_scores_and_intervals(lazy, columns, call):
    y_true, y_pred, options = CALLS[call]

    def figures(data):
        scores = fbeta.set_scores(y_true, y_pred, data=data, **options)
        limits = fbeta.interval(y_true, y_pred, data=data, **options)
        return [fbeta.score(y_true, y_pred, data=data, **options), *scores, *astuple(limits)]

    assert figures(lazy(columns)) == pytest.approx(figures(pl.DataFrame(columns)), rel=1e-9)


def test_an_empty_table_scores_zero_division(lazy):
    empty = lazy({"y": np.empty(0, int), "guess": np.empty(0, bool)})
    assert fbeta.score("y", "guess", data=empty, zero_division=1) == 1


@pytest.mark.parametrize(
    ("guesses", "options", "message"),
    [
        ([0, None, None, 1], {}, "missing label: y_pred is null or NaN for 2 of 4"),
        ([0, None, None, 1], {"average": "macro"}, "missing label: y_pred is null or NaN for 2"),
        ([0.5, 0.5, 0.7, 1.0], {}, "y_pred is 0.5, 0.7 for 3 of 4"),
        ([0, 5, 5, 5], {"classes": [0, 1]}, "y_pred is 5 for 3 of 4 items, which is not one of"),
    ],
)
def test_bad_labels_are_counted(lazy, guesses, options, message):
    with pytest.raises(ValueError, match=message):
        fbeta.score("y", "guess", data=lazy({"y": [0, 1, 1, 1], "guess": guesses}), **options)


def test_entities_are_not_taken_for_tokens():
    frame = pl.LazyFrame({"tag": ["B-PER", "I-PER", "O"], "guess": ["B-PER", "O", "O"]})
    with pytest.raises(ValueError, match="cannot take entities"):
        fbeta.score("tag", "guess", data=frame, average="micro")
    assert fbeta.score("tag", "guess", data=frame, average="micro", spans=False) == 2 / 3


def test_only_a_plain_interval_has_no_limit_on_rows(columns, monkeypatch):
    monkeypatch.setattr("fbeta._data.frames.distinct_rows._MOST_REPEATED_ITEMS", ROWS - 1)
    frame = pl.LazyFrame(columns)
    assert fbeta.interval("a", "guess a", data=frame).low > 0
    with pytest.raises(ValueError, match="pass a sample"):
        fbeta.interval("a", "guess a", data=frame, metric="mcc")


def test_scores_in_place_of_predictions_are_not_all_fetched(rng, monkeypatch):
    monkeypatch.setattr("fbeta._data.frames.lazy_table._MOST_GROUPS", 50)
    frame = pl.LazyFrame({"y": np.ones(ROWS), "s": rng.random(ROWS)})
    with pytest.raises(ValueError, match="no column of labels holds scores"):
        fbeta.score("y", "s", data=frame)
