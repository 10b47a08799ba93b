"""A call that is nearly right is told what it lacks."""

import numpy as np
import pytest

import fbeta


def test_an_axis_too_many_may_be_the_classes():
    with pytest.raises(ValueError, match="if axis 1 has exclusive classes, pass class_axis=1"):
        fbeta.tune(np.ones((3, 4, 4), bool), np.full((3, 2, 4, 4), 0.5), axis=(-2, -1))


def test_missed_positives_by_key_are_told_the_order():
    with pytest.raises(TypeError, match=r"in the sets' order \('b', 'a'\)"):
        fbeta.tune([1, 0], [0.9, 0.1], by=["b", "a"], missed_positives={"a": 1, "b": 2})
