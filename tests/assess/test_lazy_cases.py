"""A lazy list of cases gives what the same cases give in memory, and is read sparingly."""

import weakref
from collections import Counter

import numpy as np
import pytest

import fbeta
from fbeta._assess.held_out import tune_with_held_out
from fbeta._assess.report import class_scores, evaluate_with_report
from fbeta._data.lazy_cases import LazyCases
from tests.networks import network

MASKS = {"axis": (-2, -1), "zero_division": 1}
LABEL_MAPS = {"axis": (-2, -1), "classes": [0, 1, 2], "ignore_class": 0, "zero_division": np.nan}


class Reader:
    """Hands out copies, and records how often each case is read and how many are alive."""

    def __init__(self, arrays):
        self.arrays = arrays
        self.reads = Counter()
        self.most_alive = 0
        self._handed_out = []
        self.cases = LazyCases([f"case{at}" for at in range(len(arrays))], self._read)

    def _read(self, number):
        self.reads[number] += 1
        array = self.arrays[number].copy()
        self._handed_out.append(weakref.ref(array))
        alive = sum(each() is not None for each in self._handed_out)
        self.most_alive = max(self.most_alive, alive)
        return array


def lazy(arrays):
    return Reader(arrays).cases


def labels_and_predictions(classes):
    rng = np.random.default_rng(0)
    truth = [rng.integers(classes, size=(6, 5 + at % 3)) * (at % 5 > 0) for at in range(12)]
    return truth, *([y * (rng.random(y.shape) < right) for y in truth] for right in (0.9, 0.6))


@pytest.mark.parametrize(
    ("classes", "keywords"),
    [(2, MASKS), (2, MASKS | {"ignore_empty": True}), (3, LABEL_MAPS)],
)
@pytest.mark.parametrize("groups", [None, list("aabbccddeeff")])
def test_lazy_cases_score_as_a_list_does(classes, keywords, groups):
    lists = labels_and_predictions(classes)
    y, a, b = map(lazy, lists)
    assert fbeta.score(y, a, **keywords) == pytest.approx(fbeta.score(*lists[:2], **keywords))
    np.testing.assert_allclose(
        fbeta.set_scores(y, a, **keywords), fbeta.set_scores(*lists[:2], **keywords)
    )
    keywords = keywords | {"groups": groups}
    in_memory = vars(fbeta.interval(*lists[:2], **keywords))
    assert vars(fbeta.interval(y, a, **keywords)) == pytest.approx(in_memory)
    in_memory = vars(fbeta.compare(*lists, **keywords))
    assert vars(fbeta.compare(y, a, b, **keywords)) == pytest.approx(in_memory)


def test_predictions_are_read_once_and_one_at_a_time():
    y, a, b = map(Reader, labels_and_predictions(3))
    fbeta.interval(y.cases, a.cases, **LABEL_MAPS, groups=np.arange(12) // 2)
    fbeta.compare(y.cases, a.cases, b.cases, **LABEL_MAPS)
    assert class_scores(y.cases, a.cases, **LABEL_MAPS).names == [1, 2]
    assert set(a.reads.values()) == set(b.reads.values()) == {1}
    assert max(y.most_alive, a.most_alive) <= 2  # The one being read, and the one before it.


def test_other_keywords_or_another_truth_are_counted_afresh():
    y, a, b = map(lazy, labels_and_predictions(2))
    dice = fbeta.score(y, a, **MASKS)
    assert fbeta.score(y, a, **MASKS, metric="precision") == 1 > dice
    assert fbeta.score(b, a, **MASKS) < dice


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"axis": (0, 1, 2)}, "axis must lie within each"),
        (MASKS | {"sample_weight": np.ones(12)}, "sample_weight needs all the cases in memory"),
        (MASKS | {"ignore_class": 0}, "classes must name their classes"),
        (MASKS | {"groups": [0, 1]}, "a key for each of 12 cases"),
    ],
)
def test_what_needs_all_the_cases_is_refused(keywords, message):
    y, a, _ = map(lazy, labels_and_predictions(2))
    with pytest.raises(ValueError, match=message):
        fbeta.interval(y, a, **keywords)


def test_a_faulty_case_is_named():
    y, a, _ = labels_and_predictions(2)
    a[3] = a[3][:-1]
    with pytest.raises(ValueError, match=r"^case3: y_true has the shape"):
        fbeta.score(lazy(y), lazy(a), **MASKS)
    with pytest.raises(ValueError, match="y_true has 11 cases, and the other list has 12"):
        fbeta.score(lazy(y[1:]), lazy(a), **MASKS)


@pytest.fixture(params=["label maps", "masks", "masks whose low scores are positive"])
def scored(request):
    """The truth, the scores and the keywords of 15 images."""
    maps, proba = network(15, 3, (12, 12))
    if request.param == "label maps":
        return maps, proba, MASKS | {"class_axis": 1, "ignore_class": 0, "classes": [0, 1, 2]}
    if request.param == "masks":
        return maps == 1, proba[:, 1], MASKS
    return maps == 1, 1 - proba[:, 1], MASKS | {"lower_is_positive": True}


def test_lazy_cases_are_tuned_as_a_batch_is(scored):
    truth, scores, keywords = scored
    rule = fbeta.tune(lazy(truth), lazy(scores), method="expected", **keywords)
    batch = fbeta.tune(truth, scores, method="expected", **keywords)
    np.testing.assert_array_equal(rule.predict(scores), batch.predict(scores))
    for figure in ("tuning_score", "precision", "recall", "rate"):
        assert getattr(rule, figure) == pytest.approx(getattr(batch, figure))
    in_memory = fbeta.tune(truth, scores, method="empirical", **keywords)
    assert fbeta.tune(lazy(truth), lazy(scores), method="empirical", **keywords) == in_memory


def test_lazy_cases_are_evaluated_in_three_passes(scored):
    truth, scores, keywords = scored
    reader = Reader(scores)
    found = fbeta.evaluate(lazy(truth), reader.cases, **keywords)
    assert set(reader.reads.values()) == {3}
    batch = fbeta.evaluate(truth, scores, cv=2, **keywords)
    assert list(found.held_out) == ["default", "expected"]
    assert vars(found.held_out["default"]) == pytest.approx(vars(batch.held_out["default"]))
    assert found.miscalibration.error == pytest.approx(batch.miscalibration.error)
    assert found.rule.lower_is_positive == ("lower_is_positive" in keywords)

    tuned = tune_with_held_out(lazy(truth), reader.cases, method="expected", **keywords)
    assert set(reader.reads.values()) == {6}
    assert tuned.held_out.score == found.held_out["expected"]
    assert tuned.rule == fbeta.tune(lazy(truth), lazy(scores), method="expected", **keywords)
    _, page = evaluate_with_report(lazy(truth), reader.cases, title="cases", **keywords)
    assert "15 labelled cases" in page


def test_floors_need_all_the_cases():
    maps, proba = network(4, 2, (6, 6))
    cases = lazy(maps), lazy(proba[:, 1])
    with pytest.raises(ValueError, match="for floors on a folder of cases"):
        fbeta.evaluate(*cases, **MASKS, min_recall=0.5)
    with pytest.raises(ValueError, match="takes no min_recall"):
        fbeta.tune(*cases, **MASKS, method="expected", min_recall=0.5)
