"""Each class is paired with its own scores, in tuning and in predicting."""

import numpy as np
import pandas as pd
import pytest

import fbeta


@pytest.mark.parametrize(
    ("labels", "ignored"),
    [([0, 2, 255], 255), ([0, 1, 255], None), ([1, 2, -100], None), ([0, 2, 9], 9)],
)
def test_a_void_label_is_not_taken_for_a_class(labels, ignored):
    y, scores = np.array(labels * 4), np.eye(3)[[*labels[:2], 0] * 4]
    for function in (fbeta.tune, fbeta.evaluate):
        with pytest.raises(ValueError, match=f"{labels[2]} looks like a void label.* in classes"):
            function(y, scores, class_axis=1, ignore_class=ignored)
    kept = y != labels[2]
    rule = fbeta.tune(y[kept], scores[kept], class_axis=1, classes=[0, 1, 2])
    assert rule.predict(np.eye(3)).tolist() == [0, 1, 2]


def test_the_scores_can_show_an_unusual_void_label(rng):
    y = rng.choice([0, 2, 3, 4], 400)  # Class 1 does not occur, and 4 is void.
    with pytest.raises(ValueError, match="4 looks like a void label"):
        fbeta.tune(y, np.eye(4)[y % 4], class_axis=1)


@pytest.mark.parametrize("labels", [[1, 2, 3], [-1, 0, 1], [0, 2, 4], [0, 1, 2, 4], [0, 255]])
def test_sorted_labels_that_are_all_classes(labels):
    scores = np.tile(np.eye(len(labels)), (50, 1))
    assert fbeta.tune(labels * 50, scores, class_axis=1).predict(scores).tolist() == labels * 50


@pytest.fixture
def frame(rng):
    scores = pd.DataFrame(rng.dirichlet([1, 3, 0.5], 200), columns=["c", "a", "b"])
    return (scores + 0.3 * rng.random(scores.shape)).idxmax(axis=1), scores


def test_classes_do_not_reorder_a_frame(frame):
    y, scores = frame
    rule = fbeta.tune(y, scores, class_axis=1, classes=["a", "b", "c"])
    assert rule.labels == rule.columns == ("c", "a", "b")
    predicted = rule.predict(scores)
    assert fbeta.score(y, predicted, average="macro") == pytest.approx(rule.tuning_score)
    assert (predicted == rule.predict(scores.to_numpy())).all()
    assert rule.recall == pytest.approx([(predicted[y == c] == c).mean() for c in "cab"])


def test_a_rule_from_an_array_finds_its_classes_in_a_frame(frame):
    y, scores = frame
    rule = fbeta.tune(y, scores.to_numpy(), class_axis=1, classes=["c", "a", "b"])
    assert (rule.predict(scores[["a", "b", "c"]]) == rule.predict(scores.to_numpy())).all()


def test_one_image_of_a_batch(rng, tmp_path):
    scores = rng.random((4, 3, 3, 5))
    y = scores.argmax(axis=1)
    fbeta.tune(y, scores, class_axis=-3).save(tmp_path / "rule.json")
    assert (fbeta.load(tmp_path / "rule.json").predict(scores[0]) == y[0]).all()

    counted_from_the_start = fbeta.tune(y[:, :2], scores[:, :, :2], class_axis=1)
    with pytest.raises(ValueError, match=r"a single case, pass scores\[None\]"):
        counted_from_the_start.predict(scores[0, :, :2])
    assert (counted_from_the_start.predict(scores[0, :, :2][None]) == y[0, :2]).all()


def test_missed_positives_follow_the_list_of_classes(frame):
    y, scores = frame
    listed = {"classes": ["a", "b", "c"], "missed_positives": [30, 0, 5]}
    by_name = fbeta.tune(y, scores, class_axis=1, **listed)
    by_position = fbeta.tune(y, scores[["a", "b", "c"]].to_numpy(), class_axis=1, **listed)
    assert by_name.tuning_score == pytest.approx(by_position.tuning_score)
    assert by_name.recall == pytest.approx(by_position.recall[[2, 0, 1]])
