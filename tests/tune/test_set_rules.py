"""``tune(method="expected")``."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special

import fbeta
from fbeta._tune import set_rule_study
from tests.networks import network

MASKS = {"axis": (-2, -1), "zero_division": 1}
TUNING = network(40, 4, (24, 24), seed=1)
NEW = network(80, 4, (24, 24), seed=2)


def one_hot(truth):
    return truth[:, None] == np.arange(4)[:, None, None]


def baskets(seed, count=600):
    """An overconfident model, of which one order in three comes to nothing."""
    rng = np.random.default_rng(seed)
    log_odds = rng.normal(-1.5, 1.2, (count, 6)) + rng.normal(0, 1, (count, 1))
    return rng.random(log_odds.shape) < special.expit(log_odds), special.expit(2 * log_odds + 2)


@pytest.mark.parametrize("zero_division", [1, np.nan])
def test_exclusive_classes_beat_argmax_on_new_images(zero_division):
    keywords = MASKS | {"zero_division": zero_division}
    rule = fbeta.tune(*TUNING, class_axis=1, method="expected", **keywords)
    assert rule.threshold is None
    ours, argmax = (
        fbeta.score(NEW[0], predicted, classes=range(4), **keywords)
        for predicted in (rule.predict(NEW[1]), NEW[1].argmax(axis=1))
    )
    assert ours > argmax + 0.01
    own = fbeta.score(TUNING[0], rule.predict(TUNING[1]), classes=range(4), **keywords)
    assert rule.tuning_score == pytest.approx(own)


@pytest.mark.parametrize("channels", [1, slice(1, None)])
def test_masks_and_channels_beat_even_odds_on_new_images(channels):
    rule = fbeta.tune(
        one_hot(TUNING[0])[:, channels], TUNING[1][:, channels], method="expected", **MASKS
    )
    truth, proba = one_hot(NEW[0])[:, channels], NEW[1][:, channels]
    assert fbeta.score(truth, rule.predict(proba), **MASKS) > fbeta.score(
        truth, proba >= 0.5, **MASKS
    )


@pytest.mark.parametrize("exclusive", [False, True])
def test_an_images_answer_is_its_own_and_survives_saving(exclusive, tmp_path):
    truth = TUNING[0] if exclusive else one_hot(TUNING[0])
    rule = fbeta.tune(
        truth, TUNING[1], method="expected", class_axis=1 if exclusive else None, **MASKS
    )
    rule.save(tmp_path / "rule.json")
    batch = rule.predict(NEW[1][:6])
    for copy in (fbeta.load(tmp_path / "rule.json"), pickle.loads(pickle.dumps(rule))):
        assert copy == rule
        np.testing.assert_array_equal([copy.predict(image) for image in NEW[1][:6]], batch)
    with pytest.raises(ValueError, match="this rule has 4"):
        rule.predict(NEW[1][:, :3])
    with pytest.raises(ValueError, match="4 axes, or 3 for one case"):
        rule.predict(NEW[1][0, 0])
    with pytest.raises(ValueError, match="must be probabilities"):
        rule.predict(np.log(NEW[1]))


def test_the_scores_of_void_pixels_teach_nothing_of_the_truth():
    truth = TUNING[0].astype(np.uint8)
    truth[:, :4] = 255
    keywords = MASKS | {"ignore_index": 255}
    rule = fbeta.tune(truth, TUNING[1], class_axis=1, ignore_class=0, method="expected", **keywords)
    score = fbeta.score(
        truth, rule.predict(TUNING[1]), classes=range(4), ignore_class=0, **keywords
    )
    assert rule.tuning_score == pytest.approx(score)


def test_a_class_that_the_tuning_cases_lack_is_still_known():
    truth = np.minimum(TUNING[0], 2)
    rule = fbeta.tune(truth, TUNING[1], class_axis=1, method="expected", **MASKS)
    assert rule.labels == (0, 1, 2, 3)


def test_class_weights_in_the_network_are_calibrated_away():
    def weighted(proba):
        skewed = proba * np.array([1, 12, 12, 12])[:, None, None]
        return skewed / skewed.sum(axis=1, keepdims=True)

    def held_out(change):
        rule = fbeta.tune(TUNING[0], change(TUNING[1]), class_axis=1, method="expected", **MASKS)
        return fbeta.score(NEW[0], rule.predict(change(NEW[1])), classes=range(4), **MASKS)

    assert held_out(weighted) > held_out(np.asarray) - 0.03


def test_large_cases_are_tried_on_a_sample_to_the_same_end(monkeypatch):
    whole = fbeta.tune(*TUNING, class_axis=1, method="expected", **MASKS)
    monkeypatch.setattr(set_rule_study, "_MOST_TRIED", 300)
    sampled = fbeta.tune(*TUNING, class_axis=1, method="expected", **MASKS)
    assert sampled.tuning_score == pytest.approx(whole.tuning_score, abs=0.01)


def test_baskets_are_served_as_rows_keys_sparse_rows_and_frames():
    truth, proba = baskets(0)
    new_truth, new_proba = baskets(1, 3000)
    keywords = {"zero_division": 1, "method": "expected"}
    by_row = {"average": "samples", "zero_division": 1}
    raw = fbeta.score(new_truth, fbeta.decide(new_proba, **by_row).selected, **by_row)

    frame = pd.DataFrame(proba, columns=list("abcdef"))
    rule = fbeta.tune(truth, frame, average="samples", **keywords)
    predicted = rule.predict(new_proba)
    assert fbeta.score(new_truth, predicted, **by_row) > raw + 0.01
    shuffled = pd.DataFrame(new_proba, columns=list("abcdef"))[list("fedcba")]
    np.testing.assert_array_equal(rule.predict(shuffled), predicted[:, ::-1])
    stored = fbeta.tune(truth, sparse.csr_array(proba), average="samples", **keywords)
    np.testing.assert_array_equal(stored.predict(sparse.csr_array(new_proba)).toarray(), predicted)

    keyed = fbeta.tune(truth.ravel(), proba.ravel(), by=np.arange(truth.size) // 6, **keywords)
    flat = keyed.predict(new_proba.ravel(), by=np.arange(new_truth.size) // 6)
    assert fbeta.score(new_truth, flat.reshape(-1, 6), **by_row) > raw + 0.01


@pytest.mark.parametrize(
    ("keywords", "fault"),
    [
        ({"average": "macro"}, "run across rows"),
        ({"average": "micro"}, "run across rows"),
        ({"average": "samples", "min_precision": 0.5}, "takes no min_precision"),
        ({"average": "samples", "metric": "mcc"}, "F-beta or Jaccard"),
        ({"by": np.zeros((600, 6))}, "at least two"),
    ],
)
def test_what_it_cannot_serve_is_refused(keywords, fault):
    with pytest.raises(ValueError, match=fault):
        fbeta.tune(*baskets(0), method="expected", **keywords)


def test_the_default_zero_division_is_warned_of():
    with pytest.warns(UserWarning, match="will not learn to leave them empty"):
        fbeta.tune(*baskets(0), average="samples", method="expected")


def test_a_row_that_is_a_series_goes_by_its_names():
    truth, proba = baskets(0)
    frame = pd.DataFrame(proba, columns=list("abcdef"))
    rule = fbeta.tune(truth, frame, average="macro", max_items=2)
    backwards = [rule.predict(row[::-1]) for _, row in frame[:20].iterrows()]
    np.testing.assert_array_equal(backwards, rule.predict(frame[:20])[:, ::-1])


def test_monais_label_maps_are_taken():
    truth = np.minimum(TUNING[0], 2)
    rule = fbeta.tune(truth[:, None].astype(np.float32), TUNING[1], class_axis=1, **MASKS)
    assert rule == fbeta.tune(truth, TUNING[1], class_axis=1, **MASKS)
