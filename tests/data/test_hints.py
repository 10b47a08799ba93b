"""A call that is nearly right is told what it lacks."""

import numpy as np
import pytest

import fbeta


def test_an_axis_too_many_may_be_the_classes():
    with pytest.raises(ValueError, match=r"if axis 1 has exclusive classes, .* class_axis=1"):
        fbeta.tune(np.ones((3, 4, 4), bool), np.full((3, 2, 4, 4), 0.5), axis=(-2, -1))


def test_a_hint_names_no_keyword_that_the_function_lacks():
    truth, predicted = np.ones((2, 4, 4), int), np.ones((2, 1, 4, 4), int)
    with pytest.raises(ValueError, match="drop its axis 1") as caught:
        fbeta.score(truth, predicted, axis=(-2, -1), classes=range(3))
    assert "class_axis" not in str(caught.value)


@pytest.mark.parametrize(
    ("scores", "hint"),
    [
        ([[0.8, 0.2], [0.3, 0.7]], "scores[:, 1]"),
        ([[3, -1], [5, 9]], "scores[:, 1] - scores[:, 0]"),
    ],
)
def test_the_hint_for_two_columns_suits_their_scale(scores, hint):
    with pytest.raises(ValueError, match="shape") as caught:
        fbeta.tune([0, 1], scores)
    assert hint in str(caught.value)
    assert ("-" in hint) == ("] - scores" in str(caught.value))


def test_missed_positives_by_key_are_told_the_order():
    with pytest.raises(TypeError, match=r"in the sets' order \('b', 'a'\)"):
        fbeta.tune([1, 0], [0.9, 0.1], by=["b", "a"], missed_positives={"a": 1, "b": 2})
