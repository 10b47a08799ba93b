"""Labels that mark items to skip must not pass for classes, nor classes for such labels."""

import numpy as np
import pytest

import fbeta


def tune(labels, likeliest, **keywords):
    scores = np.eye(len(labels))[likeliest * 100]
    return fbeta.tune(labels * 100, scores, class_axis=1, **keywords)


@pytest.mark.parametrize(
    ("labels", "likeliest"),
    [
        ([0, 2, 3, 254, 255], [0, 2, 3, 0, 0]),
        ([-100, 0, 1, 255], [1, 0, 1, 0]),
    ],
)
def test_void_labels_are_refused(labels, likeliest):
    with pytest.raises(ValueError, match="looks like a void label"):
        tune(labels, likeliest)


@pytest.mark.parametrize("labels", [[1, 2, 4], [0, 1, 3], [0, 128, 255]])
def test_labels_that_the_model_predicts_are_classes(labels):
    assert tune(labels, [0, 1, 2], ignore_class=labels[-1]).tuning_score == 1


@pytest.mark.parametrize("void", [-100, -1, 255])
@pytest.mark.parametrize("function", [fbeta.score, fbeta.set_scores, fbeta.interval])
def test_a_usual_void_label_is_not_scored_as_a_class(void, function):
    y = np.array([0, 1, 2, void] * 25)
    with pytest.raises(ValueError, match=f"pass ignore_index={void}.*classes"):
        function(y, y.clip(0, 2), average="macro")


@pytest.mark.parametrize("void", [-100, -1, 255])
def test_either_remedy_for_such_a_label_works(void):
    y = np.array([0, 1, 2, void] * 25)
    predicted = np.where(y == void, 0, y)
    assert fbeta.score(y, predicted, average="macro", ignore_index=void) == 1
    as_class = fbeta.score(y, predicted, average="macro", classes=[0, 1, 2, void])
    assert as_class == pytest.approx((2 / 3 + 1 + 1 + 0) / 4)
    assert fbeta.score(y, y, average="macro") == 1


@pytest.mark.parametrize("void", [-100, -1, 255])
@pytest.mark.parametrize("named", [{}, {"pos_label": 1}])
def test_a_binary_truth_with_a_usual_void_label_is_told_to_name_it(void, named):
    y, predicted = [0, 1, void], [0, 1, 1]
    for function in fbeta.score, fbeta.tune, fbeta.curve, fbeta.calibrate:
        with pytest.raises(ValueError, match=f"pass ignore_index={void}"):
            function(y, predicted, **named)
    assert fbeta.score(y, predicted, ignore_index=void, **named) == 1


def test_minus_one_does_not_take_the_place_of_a_class_that_is_absent():
    y = np.array([0] * 6 + [1] * 5 + [-1] * 2)
    proba = np.eye(3)[y.clip(0)] * 0.7 + 0.1
    with pytest.raises(ValueError, match="pass ignore_index=-1"):
        fbeta.tune(y, proba, average="macro")
    rule = fbeta.tune(y, proba, average="macro", ignore_index=-1, zero_division=1)
    assert np.array_equal(rule.predict(proba)[:11], y[:11])


def test_several_void_labels_and_ignored_classes():
    y = np.array([0, 1, 2, 3, 254, 255, 2, 3])
    predicted = np.array([1, 0, 2, 3, 2, 3, 2, 2])
    found = fbeta.score(y, predicted, average="macro", ignore_index=[254, 255], ignore_class=[0, 1])
    assert found == pytest.approx((4 / 5 + 2 / 3) / 2)


def test_ignore_class_is_not_dropped_for_one_hot_masks():
    truth, predicted = np.zeros((2, 1, 2, 5), int)
    truth[0, 0, :2] = predicted[0, 0, 1:3] = 1
    one_hot = [np.moveaxis(np.eye(2, dtype=int)[each], -1, 1) for each in (truth, predicted)]
    with pytest.raises(ValueError, match=r"ignore_class.*pass label maps"):
        fbeta.score(*one_hot, axis=(-2, -1), ignore_class=0)
    assert fbeta.score(truth, predicted, axis=(-2, -1), ignore_class=0) == 0.5


def test_a_set_that_is_wholly_void_is_no_set():
    y = np.array([[1, 0], [1, 1], [255, 255]])
    predicted = np.array([[1, 0], [1, 0], [1, 1]])
    keywords = {"average": "samples", "ignore_index": 255}
    assert fbeta.score(y, predicted, **keywords) == pytest.approx((1 + 2 / 3) / 2)
    assert np.isnan(fbeta.set_scores(y, predicted, **keywords)[2])
