"""Certified floors against a plain walk down the cuts, and a floor for each label."""

import math
import re
from itertools import pairwise
from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom, norm

import fbeta

SAMPLE = Path(__file__).parent.parent / "samples" / "rule-2-certified.json"


def precise_enough(hits, sizes, floor, budget):
    """The sizes that the sequence of tests passes. `sizes` rises to the number of items."""
    first = math.ceil(math.log(0.4 * budget) / math.log(floor))
    starts = [math.ceil(first * 2.5**step) for step in range(30)]
    starts = [start for start in starts if start <= sizes[-1]] or [first]
    total = sum(0.6**step for step in range(len(starts)))
    passed, level = set(), 0
    for step, (start, stop) in enumerate(pairwise([*starts, math.inf])):
        level += budget * 0.6**step / total
        for hit, size in zip(hits, sizes, strict=True):
            if start <= size < stop:
                if binom.sf(hit - 1, size, floor) > level:
                    level = 0
                    break
                passed.add(size)
    return passed


def certified_selection(y, scores, confidence, **floors):
    """The certified selection with the best F1, or None."""
    budget = (1 - confidence) / len(floors)
    selections = [scores >= threshold for threshold in [np.inf, *np.unique(scores)[::-1]]]
    sizes = np.sum(selections, axis=1)
    hits = np.sum(selections & y, axis=1)
    allowed = np.ones(len(sizes), bool)
    if "min_precision" in floors:
        passed = precise_enough(hits, sizes, floors["min_precision"], budget)
        allowed &= np.isin(sizes, list(passed))
    if "min_recall" in floors:
        allowed &= binom.sf(hits - 1, y.sum(), floors["min_recall"]) <= budget
    if "max_rate" in floors:
        allowed &= binom.cdf(np.maximum(sizes, 1), len(y), floors["max_rate"]) <= budget
    f1 = np.where(allowed, 2 * hits / np.maximum(sizes + y.sum(), 1), -1)
    return selections[f1.argmax()] if allowed.any() else None


def draw(rng, rows=400):
    scores = rng.random(rows).round(rng.choice([1, 2, 6]))
    dip = (scores > 0.95) * rng.choice([0, 0.6])
    return rng.random(rows) < scores**0.8 - dip, scores


FLOORS = [
    {"min_precision": 0.8},
    {"min_precision": 0.7},
    {"min_recall": 0.95},
    {"max_rate": 0.3},
    {"min_precision": 0.65, "min_recall": 0.4, "max_rate": 0.6},
]


def check(rng, floors, wrap):
    y, scores = draw(rng)
    expected = certified_selection(y, scores, 0.9, **floors)
    if expected is None:
        with pytest.raises(ValueError, match="cannot be certified"):
            fbeta.tune(wrap(y), wrap(scores), **floors)
        return
    rule = fbeta.tune(wrap(y), wrap(scores), **floors)
    assert np.array_equal(scores >= rule.threshold, expected)
    assert rule.certificate == {"confidence": 0.9, **floors, "exact": True}


@pytest.mark.parametrize("floors", FLOORS)
def test_arrays(rng, path, floors):
    for _ in range(6):
        check(rng, floors, np.asarray)


@pytest.mark.parametrize("floors", FLOORS)
def test_dask(rng, floors):
    check(rng, floors, lambda values: da.from_array(values, chunks=150))


@pytest.mark.filterwarnings("ignore:.*(cannot be certified|no positives|all equal)")
@pytest.mark.parametrize("floors", [*FLOORS, {"min_recall": 0.6}])
def test_unlike_labels_are_each_certified_as_if_alone(rng, floors):
    y, scores = np.stack([draw(rng) for _ in range(12)], axis=-1)
    y = (y > 0) & (rng.random(y.shape) < [0, 0.02, 0.1, *[1] * 9])
    scores[:, -1] = 0.5
    by_label = {name: floor * rng.uniform(0.8, 1, 12) for name, floor in floors.items()}
    rule = fbeta.tune(y, scores, average="macro", infeasible="skip", zero_division=0, **by_label)
    for label, selected in enumerate(rule.predict(scores).T):
        own = {name: floor[label] for name, floor in by_label.items()}
        expected = certified_selection(y[:, label], scores[:, label], 0.9, **own)
        assert np.array_equal(selected, np.zeros(400) if expected is None else expected)


@pytest.mark.parametrize("floors", FLOORS)
def test_floors_hide_no_bad_or_reversed_scores(rng, floors):
    y, scores = draw(rng, 2000)
    with pytest.raises(ValueError, match="lower_is_positive"):
        fbeta.tune(y, -scores, **floors)
    for bad in np.inf, -np.inf, np.nan:
        with pytest.raises(ValueError, match="must be finite"):
            fbeta.tune(y, np.where(np.arange(2000) == 7, bad, scores), **floors)


def test_a_floor_holds_on_new_rows_unless_that_is_waived(rng):
    """Each column is a draw."""
    y = rng.random((1000, 300)) < 0.3
    scores = rng.normal(size=y.shape) + 2.5 * y

    def share_broken(**keywords):
        rule = fbeta.tune(
            y, scores, average="macro", metric="recall", min_precision=0.7, **keywords
        )
        hits = 0.3 * norm.sf(rule.threshold - 2.5)
        return np.mean(hits / (hits + 0.7 * norm.sf(rule.threshold)) < 0.7)

    assert share_broken() <= 0.12
    assert share_broken(confidence=None) > 0.35


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "floor", [{"min_precision": 0.9}, {"min_recall": 0.95}, {"max_rate": 0.02}]
)
def test_each_remedy_for_an_uncertified_floor_works(floor, weighted):
    scores = np.arange(100.0)
    y = (scores >= 80) & (scores != 90)

    def tune(times=1, **keywords):
        weights = np.tile(1 + scores % 2, times) if weighted else None
        return fbeta.tune(
            np.tile(y, times), np.tile(scores, times), sample_weight=weights, **keywords
        )

    with pytest.raises(ValueError, match="pass confidence=None") as caught:
        tune(**floor)
    (name,) = floor
    nearest = float(re.search(rf"that can is {name}=([\d.]+)\. ", str(caught.value))[1])
    times = float(re.search(r"roughly ([\d.]+) times", str(caught.value))[1])
    assert tune(**{name: nearest}).certificate[name] == nearest
    with pytest.raises(ValueError, match="cannot be certified"):
        tune(**{name: nearest + (-0.001 if name == "max_rate" else 0.001)})
    assert tune(2 * math.ceil(times), **floor).certificate["exact"] is not weighted
    assert tune(**floor, confidence=None).certificate is None


def test_more_rows_are_not_offered_for_a_floor_out_of_reach():
    with pytest.raises(ValueError, match=r"unlikely to help.*attainable precision is 0\.5"):
        fbeta.tune([0, 1, 0, 0], [4, 3, 2, 1], min_precision=0.9, confidence=0.9)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"confidence": 1}, "confidence must be"),
        ({"min_recall": None, "confidence": 0.95}, "is that of a floor"),
        ({"min_recall": [0.5, 0.6]}, "must be one number"),
        ({"infeasible": "ignore"}, "infeasible must be"),
    ],
)
def test_refusals(rng, keywords, message):
    with pytest.raises(ValueError, match=message):
        fbeta.tune(*draw(rng), **{"min_recall": 0.5, "confidence": 0.9} | keywords)


@pytest.fixture
def labels(rng):
    scores = pd.DataFrame(rng.random((400, 3)), columns=list("abc"))
    return rng.random(scores.shape) < scores, scores


@pytest.mark.parametrize("confidence", [None, 0.9])
@pytest.mark.parametrize("form", [dict, pd.Series, lambda floors: [floors[at] for at in "abc"]])
def test_each_label_has_its_own_floor(labels, path, confidence, form):
    y, scores = labels
    floors = {"c": 0.8, "a": 0.6, "b": 0.7}
    keywords = {"metric": "recall", "confidence": confidence}
    rule = fbeta.tune(y, scores, average="macro", min_precision=form(floors), **keywords)
    alone = [fbeta.tune(y[at], scores[at], min_precision=floors[at], **keywords) for at in "abc"]
    assert rule.threshold.tolist() == [each.threshold for each in alone]


def test_a_label_out_of_reach_is_named_or_skipped(labels):
    keywords = {"average": "macro", "min_precision": [0.6, 0.999, 0.6], "confidence": 0.9}
    with pytest.raises(ValueError, match=r"1 of 3 labels \('b'\).*infeasible='skip'"):
        fbeta.tune(*labels, **keywords)
    with pytest.warns(UserWarning, match=r"1 of 3 labels \('b'\)") as caught:
        rule = fbeta.tune(*labels, **keywords, infeasible="skip")
    assert len(caught) == 1
    assert np.isinf(rule.threshold).tolist() == [False, True, False]
    predicted = rule.predict(labels[1])
    assert rule.tuning_score == pytest.approx(fbeta.score(labels[0], predicted, average="macro"))


def test_floors_must_name_every_label(labels):
    with pytest.raises(ValueError, match="give each label a floor"):
        fbeta.tune(*labels, average="macro", min_recall={"a": 0.5})


def test_a_tally_certifies_as_tune_does(rng):
    y, scores = draw(rng)
    scores = scores.round(1)
    tally = fbeta.Tally()
    tally.update(y, scores)
    keywords = {"min_precision": 0.7, "confidence": 0.9}
    assert tally.tune(**keywords).recall == fbeta.tune(y, scores, **keywords).recall


def test_a_saved_certificate_opens():
    rule = fbeta.load(SAMPLE)
    assert rule.certificate == {"confidence": 0.9, "min_precision": [0.6, 0.7]}
    assert rule.metric == "mcc"


def test_a_rate_too_low_to_certify_is_an_error(rng):
    y, scores = draw(rng)
    with pytest.raises(ValueError, match="as many labelled rows"):
        fbeta.tune(y, scores, max_rate=0.005, confidence=0.95)
    with pytest.warns(UserWarning, match="cannot be certified"):
        rule = fbeta.tune(y, scores, max_rate=0.005, confidence=0.95, infeasible="skip")
    assert rule.certificate is None


def test_labels_named_by_numbers_get_their_own_floors(labels):
    y, scores = (frame.set_axis([2, 1, 0], axis=1) for frame in labels)
    rule = fbeta.tune(y, scores, average="macro", min_recall={0: 1, 1: 0, 2: 0}, confidence=None)
    assert (rule.recall == 1).tolist() == [False, False, True]
