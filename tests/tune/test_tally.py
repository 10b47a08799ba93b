import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import fbeta
from tests.tune import twins

SCALES = [
    lambda p: p,
    lambda p: 1e9 + p,
    lambda p: 40 * (p - 0.4),
    lambda p: p**30,
    lambda p: p.round(1),
]


def tally_of(*arrays, batches=1):
    tally = fbeta.Tally()
    for batch in zip(*(np.array_split(array, batches) for array in arrays), strict=True):
        tally.update(*batch)
    return tally


@given(
    seed=st.integers(0, 10**6),
    scale=st.sampled_from(SCALES),
    options=st.sampled_from(
        [{}, {"beta": 0.1}, {"metric": "jaccard"}, {"min_recall": 0.9}, {"max_rate": 0.2}]
    ),
    cells=st.sampled_from([4, 16, 40]),
)
def test_max_loss_holds(monkeypatch, seed, scale, options, cells):
    monkeypatch.setattr("fbeta._tune.tally._CELLS", cells)
    monkeypatch.setattr("fbeta._tune.tally._FEWEST_CELLS", cells)
    rng = np.random.default_rng(seed)
    p = np.sort(rng.random(60)) if seed % 2 else rng.random(60)
    y, s, w = rng.random(60) < p, scale(p), rng.integers(0, 3, 60)
    parts = [tally_of(y[part], s[part], w[part], batches=3) for part in (slice(25), slice(25, 60))]
    rule = pickle.loads(pickle.dumps(sum(parts))).tune(**options, confidence=None)
    measure = {name: options[name] for name in options.keys() & {"beta", "metric"}}
    attained = fbeta.score(y, rule.predict(s), sample_weight=w, **measure)
    assert rule.tuning_score == pytest.approx(attained, abs=1e-14)
    best = float(twins.best_cut(y, s, weights=w, **options)[1])
    assert -1e-14 <= best - attained <= rule.max_loss + 1e-14


@pytest.mark.parametrize("average", ["macro", "micro"])
def test_exact_until_it_is_full(rng, average):
    s = rng.random((200, 3), np.float32)
    y = np.where(rng.random(s.shape) < s, 1, -1)
    options = {"average": average, "min_precision": 0.8, "confidence": None}
    assert tally_of(y, s, batches=7).tune(**options) == fbeta.tune(y, s, **options)


@pytest.mark.compiled
def test_state_is_bounded_and_the_loss_is_small(rng):
    s = rng.beta(0.3, 2.7, 600_000)
    y = rng.random(len(s)) < s
    tally = tally_of(y, s, batches=37)
    rule = tally.tune()
    assert len(pickle.dumps(tally)) < 4e6
    assert 0 <= fbeta.tune(y, s).tuning_score - rule.tuning_score <= rule.max_loss < 1e-4


@pytest.mark.compiled
@pytest.mark.parametrize("scale", SCALES)
def test_a_full_tally_loses_no_weight_and_parts_no_cell(monkeypatch, scale, rng):
    monkeypatch.setattr("fbeta._tune.tally._CELLS", 300)
    monkeypatch.setattr("fbeta._tune.tally._FEWEST_CELLS", 300)
    p = rng.random(6000)
    y, s, w = rng.random(6000) < p, scale(p), rng.integers(0, 3, 6000)
    (sketch,) = tally_of(y, s, w, batches=6)._settled()
    inside = (sketch.cells[:, :1] <= s) & (s <= sketch.cells[:, 1:2])
    assert np.all(inside.sum(axis=0)[w > 0] == 1)
    assert np.array_equal(sketch.cells[:, 2:], inside @ np.column_stack([w * y, w * ~y]))


@pytest.mark.compiled
@pytest.mark.parametrize("scale", SCALES)
def test_repeated_scores_keep_it_exact(scale, rng):
    p = rng.random(60_000).round(4)
    y, s, w = rng.random(len(p)) < p, scale(p), rng.integers(0, 3, len(p))
    (sketch,) = tally_of(y, s, w, batches=4)._settled()
    distinct, cell = np.unique(s[w > 0], return_inverse=True)
    weights = [np.bincount(cell, (w * side)[w > 0]) for side in (y, ~y)]
    assert np.array_equal(sketch.cells, np.column_stack([distinct, distinct, *weights]))


@pytest.mark.compiled
def test_repeated_scores_keep_no_room_for_each_row(rng):
    s = rng.random((100_000, 5)).round(2)
    y = rng.random(s.shape) < s
    tally_of(y, s)  # What the compiler keeps is not the tally's.
    tracemalloc.start()
    tally = tally_of(y, s)
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert repr(tally) == "Tally(100,000 rows, 5 labels)"
    assert kept < 4e6


def test_columns_are_matched_by_name_and_adding_changes_neither():
    y, s = (
        pd.DataFrame({"a": [1, 0], "b": [0, 1]}),
        pd.DataFrame({"a": [0.3, 0.1], "b": [0.6, 0.8]}),
    )
    first, second = fbeta.Tally(), fbeta.Tally()
    first.update(y, s)
    first.update(y, s[["b", "a"]])
    second.update(y, s[["b", "a"]])
    total = fbeta.Tally() + first + second
    assert total.tune(average="macro") == fbeta.tune(y, s, average="macro")
    assert [repr(t) for t in (first, total)] == [
        "Tally(4 rows, 2 labels)",
        "Tally(6 rows, 2 labels)",
    ]


def test_an_empty_tally_selects_nothing():
    with pytest.warns(UserWarning, match="no positives"):
        assert fbeta.Tally().tune().threshold == np.inf


@pytest.mark.parametrize(
    ("y", "s", "message"),
    [
        ([1, 0], [0.5, np.nan], r"scores\[1\] is nan"),
        ([1, -1], [0.5, 0.1], r"labels \(-1, 1\), but so far \(0, 1\)"),
        ([[1, 0]], [[0.5, 0.1]], "rows have the shape"),
        ([[[1]]], [[[0.5]]], "flatten"),
        (np.eye(2), sparse.eye_array(2), "dense"),
    ],
)
def test_a_refused_batch_leaves_no_trace(y, s, message):
    tally = tally_of([0, 1], [0.2, 0.6])
    with pytest.raises((ValueError, TypeError), match=message):
        tally.update(y, s)
    assert tally.tune() == fbeta.tune([0, 1], [0.2, 0.6])


def test_only_tallies_add():
    with pytest.raises(TypeError):
        fbeta.Tally() + 1
