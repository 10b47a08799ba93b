"""Scores that run against the labels get a warning, and its remedy works."""

import dask.array as da
import numpy as np
import pytest

import fbeta

WRONG_WAY = "point the wrong way.*pass -scores, or 1 - scores"


@pytest.fixture
def distances(rng):
    p = rng.random((600, 3))
    return rng.random(p.shape) < p**2, 1 - p


def tally(y, scores):
    counts = fbeta.Tally()
    counts.update(y, scores)
    return counts.tune()


def test_six_distances(path):
    y, distance = [1, 1, 0, 0, 0, 0], np.array([0.1, 0.2, 0.7, 0.8, 0.9, 0.95])
    with pytest.warns(UserWarning, match=WRONG_WAY):
        fbeta.tune(y, distance)
    assert fbeta.tune(y, -distance).tuning_score == 1


@pytest.mark.parametrize(
    "function",
    [
        fbeta.tune,
        fbeta.calibrate,
        fbeta.evaluate,
        tally,
        lambda y, s: fbeta.tune(y, s, max_rate=0.1),
        lambda y, s: fbeta.tune(y, s, method="plugin"),
        lambda y, s: fbeta.tune(y, s, by=np.arange(600) // 4, zero_division=1),
        lambda y, s: fbeta.tune(y, da.from_array(s, 200)),
        lambda y, s: fbeta.tune(np.where(y, "a", "b"), s, pos_label="a"),
    ],
)
def test_each_function_warns_once(distances, function):
    y, distance = (each[:, 0] for each in distances)
    with pytest.warns(UserWarning, match=WRONG_WAY) as caught:
        function(y, distance)
    assert len(caught) == 1
    assert function(y, 1 - distance)


def test_one_label_among_several_is_named(distances):
    y, scores = distances
    scores[:, :2] = 1 - scores[:, :2]
    with pytest.warns(UserWarning, match=r"wrong way for 1 of 3 labels \(2\)"):
        fbeta.tune(y, scores, average="macro")


def test_distances_to_exclusive_classes(rng):
    distance = rng.random((300, 4)) * 5
    with pytest.warns(UserWarning, match=WRONG_WAY):
        fbeta.tune(distance.argmin(axis=1), distance, average="macro")
    assert fbeta.tune(distance.argmin(axis=1), -distance, average="macro").tuning_score == 1


def test_weak_scores_of_many_rare_labels_are_quiet(rng):
    y = np.zeros((300, 200), bool)
    y[rng.integers(300, size=(2, 200)), np.arange(200)] = True
    assert fbeta.tune(y, rng.random(y.shape), average="macro").tuning_score < 0.2


def test_the_order_of_tied_rows_is_no_evidence():
    for y in ([1] * 20 + [0] * 80, [0] * 80 + [1] * 20):
        with pytest.warns(UserWarning, match="all equal"):
            fbeta.tune(y, np.full(100, 0.3))
