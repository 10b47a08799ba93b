"""The counts behind a score on the device, against the host's."""

import numpy as np
import pytest
import torch

import fbeta


@pytest.mark.parametrize(
    ("true", "predicted", "shape", "keywords"),
    [
        ([False, True], [False, True], (9000,), {"metric": "mcc"}),
        ([-1.0, 1.0], [0, 1], (7, 2), {"average": "weighted", "missed_positives": [1, 2]}),
        ([0, 255], [0, 255], (7, 2), {"average": "micro"}),
        ([0, 1, 255], [False, True], (2, 3, 4), {"axis": (0, 2), "ignore_index": 255}),
        ([0, 2, 5], [0, 2, 7], (30,), {"average": "macro", "metric": "jaccard"}),
        ([0, 2, 5], [0, 2, 7], (30,), {"average": "micro", "ignore_class": 0}),
        (
            [0, 1, 2, -100],
            [0, 1, 2],
            (2, 2, 2),
            {"axis": (1, 2), "classes": [3, 2, 1, 0], "ignore_index": -100, "ignore_empty": True},
        ),
    ],
)
def test_scores_are_the_hosts(device, rng, true, predicted, shape, keywords):
    arrays = [rng.choice(labels, shape) for labels in (true, predicted)]
    tensors = [device.put(each, torch.float32 if each.dtype == float else None) for each in arrays]
    ours = device.in_one_wait(fbeta.set_scores, *tensors, **keywords)
    np.testing.assert_array_equal(device.get(ours), fbeta.set_scores(*arrays, **keywords))
    assert fbeta.score(*tensors, **keywords) == fbeta.score(*arrays, **keywords)


@pytest.mark.parametrize(
    ("true", "predicted", "keywords"),
    [([0, 255, 255], [0, 1, 1], {}), ([0, 5000, 7], [0, 5000, 0], {"average": "macro"})],
)
def test_unusual_labels_are_counted_on_the_host(device, true, predicted, keywords):
    ours = fbeta.score(device.put(true), device.put(predicted), **keywords)
    assert ours == fbeta.score(true, predicted, **keywords)


@pytest.mark.parametrize(
    ("predicted", "keywords"),
    [([0, 0.5, 1], {}), ([0, np.nan, 1], {}), ([-1, 0, 1], {}), ([0, 2, 1], {"classes": [0, 1]})],
)
def test_bad_labels_give_the_hosts_error(device, predicted, keywords):
    arrays = np.array([0, 1, 1]), np.array(predicted, np.float32)
    with pytest.raises(ValueError, match="y_pred") as hosts:
        fbeta.score(*arrays, **keywords)
    with pytest.raises(ValueError, match="y_pred") as ours:
        fbeta.score(*map(device.put, arrays), **keywords)
    assert str(ours.value) == str(hosts.value)


@pytest.mark.parametrize("voids", [255, [255], [255, -100]])
@pytest.mark.parametrize("classes", [{}, {"classes": [0, 1, 2], "ignore_class": [0, 2]}])
def test_a_set_that_is_all_void_is_no_set(device, voids, classes):
    true = np.array([[1, 1, 0], [255, 255, 255], [1, 0, np.ravel(voids)[-1]]])
    tensors = device.put(true), device.put([[1, 0, 0], [1, 0, 0], [1, 0, 1]])
    keywords = {"axis": 1, "ignore_index": voids, "zero_division": 0, **classes}
    scores = device.get(fbeta.set_scores(*tensors, **keywords))
    np.testing.assert_allclose(scores, [2 / 3, np.nan, 1])
    assert fbeta.score(*tensors, **keywords) == pytest.approx(5 / 6)
