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
