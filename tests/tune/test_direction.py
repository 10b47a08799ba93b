"""Scores that run against the labels are refused, and `lower_is_positive` settles it."""

import dask.array as da
import numpy as np
import pytest

import fbeta
from fbeta._data.score_scale import _spread_over

WRONG_WAY = "point the wrong way.*pass lower_is_positive=True"


@pytest.fixture
def distances(rng):
    p = rng.random((600, 3))
    return rng.random(p.shape) < p**2, 1 - p


def tally(y, scores, **direction):
    counts = fbeta.Tally()
    counts.update(y, scores)
    return counts.tune(**direction)


CALLS = {
    "plain": fbeta.tune,
    "tally": tally,
    "evaluate": lambda y, s, **given: fbeta.evaluate(y, s, **given).rule,
    "floor": lambda y, s, **given: fbeta.tune(y, s, max_rate=0.1, **given),
    "weighted floor": lambda y, s, **given: fbeta.tune(
        y, s, min_recall=0.5, sample_weight=1 + np.arange(600) % 3, **given
    ),
    "plugin": lambda y, s, **given: fbeta.tune(y, s, method="plugin", **given),
    "keys": lambda y, s, **given: fbeta.tune(
        y, s, by=np.arange(600) // 4, zero_division=1, **given
    ),
    "dask": lambda y, s, **given: fbeta.tune(y, da.from_array(s, 200), **given),
    "words": lambda y, s, **given: fbeta.tune(np.where(y, "a", "b"), s, pos_label="a", **given),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_the_remedy_gives_the_rule_of_the_upright_scores(distances, call):
    y, distance = (each[:, 0] for each in distances)
    with pytest.raises(ValueError, match=WRONG_WAY):
        call(y, distance)
    turned = call(y, distance, lower_is_positive=True)
    upright = call(y, 1 - distance)
    assert turned.tuning_score == pytest.approx(upright.tuning_score)
    assert np.array_equal(turned.predict(distance), upright.predict(1 - distance))
    assert np.array_equal(fbeta.load(turned.to_dict()).predict(distance), turned.predict(distance))


def test_a_calibration_turns_them(distances):
    y, distance = (each[:, 0] for each in distances)
    with pytest.raises(ValueError, match=WRONG_WAY):
        fbeta.calibrate(y, distance)
    turned = fbeta.calibrate(y, distance, lower_is_positive=True).predict(distance)
    assert turned == pytest.approx(fbeta.calibrate(y, 1 - distance).predict(1 - distance))


def test_a_curve_turns_them(distances):
    y, distance = (each[:, 0] for each in distances)
    curve = fbeta.curve(y, distance, lower_is_positive=True)
    best = curve.score.argmax()
    assert fbeta.score(y, distance <= curve.thresholds[best]) == pytest.approx(curve.score[best])


def test_they_can_be_taken_as_they_are(distances):
    y, distance = (each[:, 0] for each in distances)
    rule = fbeta.tune(y, distance, lower_is_positive=False)
    assert rule.tuning_score == pytest.approx(fbeta.score(y, np.ones(600, bool)), abs=0.01)


def test_upright_scores_are_not_turned(distances):
    y, distance = distances
    with pytest.raises(ValueError, match="drop it, if you did"):
        fbeta.tune(y[:, 0], 1 - distance[:, 0], lower_is_positive=True)


def test_six_distances_are_too_few_to_refuse(path):
    y, distance = [1, 1, 0, 0, 0, 0], np.array([0.1, 0.2, 0.7, 0.8, 0.9, 0.95])
    with pytest.warns(UserWarning, match=WRONG_WAY):
        fbeta.tune(y, distance)
    rule = fbeta.tune(y, distance, lower_is_positive=True)
    assert rule.predict(distance).tolist() == y


def test_one_label_among_several_is_named(distances):
    y, scores = distances
    scores[:, :2] = 1 - scores[:, :2]
    with pytest.raises(ValueError, match=r"wrong way for 1 of 3 labels \(2\).*turn the scores"):
        fbeta.tune(y, scores, average="macro")


def test_distances_to_exclusive_classes(rng):
    distance = rng.random((300, 4)) * 5
    y = distance.argmin(axis=1)
    with pytest.raises(ValueError, match=WRONG_WAY):
        fbeta.tune(y, distance, average="macro")
    rule = fbeta.tune(y, distance, average="macro", lower_is_positive=True)
    assert np.array_equal(rule.predict(distance), y)


@pytest.mark.parametrize("count", [100, 1000])
def test_distances_to_many_classes_are_refused(rng, count):
    distance = rng.random((200, count)) * 5
    with pytest.raises(ValueError, match=WRONG_WAY):
        fbeta.tune(distance.argmin(axis=1), distance, average="macro", classes=range(count))


def test_p_values_that_would_tie_as_probabilities_are_refused():
    p_values = np.logspace(-40, 0, 200)
    y = p_values < 1e-30
    assert fbeta.tune(y, p_values, lower_is_positive=True).tuning_score == 1
    with pytest.raises(ValueError, match="give their logarithms"):
        fbeta.tune(y, p_values, lower_is_positive=True, method="plugin")


def test_weak_scores_of_many_rare_labels_are_quiet(rng):
    y = np.zeros((300, 200), bool)
    y[rng.integers(300, size=(2, 200)), np.arange(200)] = True
    assert fbeta.tune(y, rng.random(y.shape), average="macro").tuning_score < 0.2


def test_the_order_of_tied_rows_is_no_evidence():
    for y in ([1] * 20 + [0] * 80, [0] * 80 + [1] * 20):
        with pytest.warns(UserWarning, match="all equal"):
            fbeta.tune(y, np.full(100, 0.3))


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 1])
def test_the_sampled_items_are_evenly_spaced_among_the_marked(rng, share):
    marks = rng.random((91, 13)) < share
    positions = np.flatnonzero(marks)
    assert np.array_equal(_spread_over(marks, 20), positions[:: len(positions) // 20 | 1])
