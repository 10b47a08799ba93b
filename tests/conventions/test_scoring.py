"""``ignore_index``, ``zero_division=nan`` and ``ignore_empty``, against the libraries they copy."""

import math
import warnings

import dask.array as da
import numpy as np
import pytest
import torch
from sklearn.metrics import f1_score, jaccard_score, precision_score

import fbeta
from tests.conventions import twins

CONVENTIONS = [(1, False), (math.nan, False), (0, True)]


def label_maps(seed, shape=(7, 5, 6), classes=4):
    """Each image lacks some classes, and the last is all background."""
    rng = np.random.default_rng(seed)

    def draw():
        maps = np.array([rng.choice(rng.choice(classes, 2), shape[1:]) for _ in range(shape[0])])
        maps[-1] = 0
        return maps

    truth = draw()
    return truth, np.where(rng.random(shape) < 0.6, truth, draw()), rng.random(shape) < 0.2


@pytest.mark.parametrize("ignore_empty", [False, True])
@pytest.mark.parametrize("background", [False, True])
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_dice_is_monais(ignore_empty, background):
    from monai.metrics import DiceMetric

    truth, predicted, is_void = label_maps(0)
    truth[is_void] = 255
    metric = DiceMetric(background, ignore_empty=ignore_empty, num_classes=4, ignore_index=255)
    each = metric(torch.tensor(predicted)[:, None], torch.tensor(truth)[:, None])
    keywords = {
        "axis": (-2, -1),
        "classes": range(4),
        "ignore_class": None if background else 0,
        "ignore_index": 255,
        "ignore_empty": ignore_empty,
        "zero_division": 1,
    }
    assert fbeta.score(truth, predicted, **keywords) == pytest.approx(metric.aggregate().item())
    np.testing.assert_allclose(fbeta.set_scores(truth, predicted, **keywords), each.ravel(), 1e-6)


@pytest.mark.parametrize("average", ["macro", "samples", "weighted", "micro"])
def test_nan_is_scikit_learns(average):
    rng = np.random.default_rng(1)
    truth, predicted = rng.random((2, 30, 6)) < [0.3, 0.2, 0.1, 0.05, 0, 0]
    predicted[0, 4] = True
    weights = rng.integers(1, 4, 30)
    keywords = {"average": average, "zero_division": np.nan, "sample_weight": weights}
    ours = fbeta.score(truth, predicted, **keywords)
    assert ours == pytest.approx(f1_score(truth, predicted, **keywords))
    ours = fbeta.score(truth, predicted, metric="precision", **keywords)
    assert ours == pytest.approx(precision_score(truth, predicted, **keywords))


def test_with_every_set_left_out_the_score_is_nan():
    nothing = np.zeros((3, 2), bool)
    assert math.isnan(fbeta.score(nothing, nothing, average="samples", zero_division=np.nan))
    assert math.isnan(
        fbeta.interval(nothing, ~nothing, average="macro", ignore_empty=True).estimate
    )
    assert fbeta.compare(nothing, nothing, ~nothing, axis=1, ignore_empty=True).p_value == 1


def test_a_void_label_in_a_vector_of_classes_is_as_if_dropped():
    truth = np.array([0, 1, -100, 2, 2, -100, 1])
    predicted = np.array([0, 2, 7, 2, 1, -100, 1])
    ours = fbeta.score(truth, predicted, average="macro", metric="jaccard", ignore_index=-100)
    assert ours == pytest.approx(
        jaccard_score(truth[truth >= 0], predicted[truth >= 0], average="macro")
    )


@pytest.mark.parametrize(
    "keywords",
    [
        {},
        {"metric": "mcc"},
        {"max_rate": 0.2},
        {"method": "plugin"},
        {"min_precision": 0.5, "confidence": 0.8},
        {"min_recall": 0.5, "max_rate": 0.7, "confidence": 0.8},
    ],
    ids=str,
)
@pytest.mark.parametrize("size", [400, 20_000])
def test_tuning_with_void_items_is_tuning_without_them(keywords, size):
    rng = np.random.default_rng(2)
    scores = rng.random(size)
    truth = np.where(rng.random(size) < 0.3, 255, rng.random(size) < scores**2)
    kept = truth != 255
    rule = fbeta.tune(truth, scores, ignore_index=255, **keywords)
    without = fbeta.tune(truth[kept], scores[kept], **keywords)
    assert (rule.threshold, rule.labels) == (without.threshold, without.labels)
    assert rule.tuning_score == pytest.approx(without.tuning_score)


@pytest.mark.parametrize("metric", ["fbeta", "mcc"])
def test_intervals_with_void_items_are_those_without_them(metric):
    rng = np.random.default_rng(3)
    truth, first, second = (rng.random((3, 300)) < 0.4).astype(int)
    kept = rng.random(300) < 0.7
    marked = np.where(kept, truth, -100)
    with_void = fbeta.interval(marked, first, metric=metric, ignore_index=-100)
    without = fbeta.interval(truth[kept], first[kept], metric=metric)
    assert (with_void.low, with_void.high) == pytest.approx((without.low, without.high), abs=1e-3)
    with_void = fbeta.compare(marked, first, second, metric=metric, ignore_index=-100)
    without = fbeta.compare(truth[kept], first[kept], second[kept], metric=metric)
    assert with_void.difference == pytest.approx(without.difference)
    assert with_void.low == pytest.approx(without.low, abs=0.01)


def test_void_labels_of_any_type_and_storage():
    scores = np.array([0.1, 0.9, 0.4, 0.6])
    text = np.array(["no", "?", "yes", "yes"])
    assert fbeta.tune(text, scores, pos_label="yes", ignore_index="?").labels == ("no", "yes")
    assert fbeta.tune([0, np.nan, 1, 1], scores, ignore_index=np.nan).tuning_score == 1
    lazy = da.from_array(np.array([255, 255, 0, 1]), 2)
    assert fbeta.tune(lazy, da.from_array(scores, 2), ignore_index=255).threshold == 0.5


@pytest.mark.parametrize(
    ("keywords", "fault"),
    [
        ({"ignore_index": "255"}, "y_true holds int"),
        ({"ignore_index": [[255]]}, "label"),
        ({"ignore_index": 1, "pos_label": 1}, "are both 1"),
        ({"ignore_empty": 1}, "True or False"),
    ],
)
def test_bad_conventions_are_refused(keywords, fault):
    with pytest.raises((ValueError, TypeError), match=fault):
        fbeta.score([0, 1], [0, 1], **keywords)


@pytest.mark.parametrize(("zero_division", "ignore_empty"), CONVENTIONS)
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("seed", range(4))
def test_a_shared_threshold_is_the_best_under_each_convention(
    zero_division, ignore_empty, channels, seed
):
    rng = np.random.default_rng(seed)
    scores = rng.random((6, channels, 4)).round(1)
    truth = (rng.random(scores.shape) < scores) & (rng.random((6, channels, 1)) < 0.6)
    weights = rng.integers(0, 3, 6).tolist() if seed else None
    truth[np.argmax(weights), 0, scores[np.argmax(weights), 0].argmax()] = True

    def at(threshold):
        cases = [zip(*case, strict=True) for case in zip(truth, scores >= threshold, strict=True)]
        return twins.mean_by_case(cases, zero_division, ignore_empty, weights)

    keywords = {"zero_division": zero_division, "ignore_empty": ignore_empty}
    keywords |= {"axis": -1, "sample_weight": weights}
    points = fbeta.curve(truth, scores, **keywords)
    assert points.score == pytest.approx([at(threshold) for threshold in points.thresholds])
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        rule = fbeta.tune(truth, scores, **keywords)
    assert rule.tuning_score == pytest.approx(max(map(at, [np.inf, *scores.ravel()])))
    assert rule.tuning_score == pytest.approx(at(rule.threshold))


@pytest.mark.parametrize("keywords", [{"average": "macro"}, {"axis": 1}], ids=str)
def test_compare_allows_for_sets_that_only_one_prediction_leaves_out(keywords):
    rng = np.random.default_rng(4)
    truth = rng.random((200, 6)) < [0.3, 0.3, 0.2, 0.2, 0.2, 0]
    careful = truth & (rng.random(truth.shape) < 0.8)
    careless = careful | (rng.random(truth.shape) < 0.3)
    keywords = keywords | {"zero_division": np.nan}
    found = fbeta.compare(truth, careful, careless, **keywords)
    apart = fbeta.score(truth, careful, **keywords) - fbeta.score(truth, careless, **keywords)
    assert found.difference == pytest.approx(apart)
    assert 0 < found.low < apart < found.high


def test_a_real_item_that_is_predicted_void_is_missed():
    keywords = {"classes": range(2), "ignore_index": 255}
    assert fbeta.set_scores([0, 1, 1], [0, 1, 255], **keywords) == pytest.approx([1, 2 / 3])


def test_a_key_with_only_void_items_is_not_there():
    keywords = {"by": [0, 0, 1, 1], "ignore_index": 9, "zero_division": 1}
    np.testing.assert_array_equal(
        fbeta.set_scores([1, 0, 9, 9], [0, 1, 1, 1], **keywords), [0, np.nan]
    )


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_evaluate_refuses_a_truth_in_which_nothing_counts():
    proba = np.tile([0.9, 0.1], (10, 1))
    with pytest.raises(ValueError, match="nothing to evaluate"):
        fbeta.evaluate(
            [0] * 10, proba, average="macro", classes=[0, 1], ignore_class=0, ignore_empty=True
        )


@pytest.mark.parametrize("convention", [{"zero_division": np.nan}, {"ignore_empty": True}], ids=str)
@pytest.mark.parametrize("rows", [50, 6000])
def test_a_tally_keeps_to_the_conventions(convention, rows):
    rng = np.random.default_rng(5)
    scores = rng.random((rows, 3))
    truth = np.where(rng.random((rows, 3)) < 0.2, -100, rng.random((rows, 3)) < scores * [1, 1, 0])
    tally = fbeta.Tally()
    tally.update(truth, scores, ignore_index=-100)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        streamed = tally.tune(average="macro", **convention)
        whole = fbeta.tune(truth, scores, average="macro", ignore_index=-100, **convention)
    np.testing.assert_array_equal(streamed.threshold, whole.threshold)
    assert streamed.tuning_score == pytest.approx(whole.tuning_score)
