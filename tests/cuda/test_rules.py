"""`Rule.predict` on the device, against the host's answers."""

import numpy as np
import pytest
import torch

import fbeta
from tests.cuda.rules import edited, set_rule
from tests.networks import network

PROBA = np.random.default_rng(0).dirichlet([2, 1, 0.4], (2, 2, 3)).transpose(0, 3, 1, 2)
GATE = {"coefficients": [1.0, 0.2, 0.1, 0.1, 0.0, 0.5], "offsets": [0.0, -0.5, 0.3]}
SCALING = {"slope": 0.8, "shifts": [0.1, -0.2, 0.4], "axis": 1}


def assert_as_on_the_host(device, rule, tensor):
    ours = device.get(device.in_one_wait(rule.predict, tensor))
    np.testing.assert_array_equal(ours, rule.predict(device.get(tensor)), strict=True)
    return ours


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_a_threshold_is_not_rounded_to_the_scores_precision(device, dtype):
    rule = edited(fbeta.tune(np.uint8([0, 255]), [0.2, 0.6]), threshold=0.5 + 1e-12)
    predicted = assert_as_on_the_host(device, rule, device.put([0.5, 0.6], dtype))
    assert predicted.tolist() == [0, 255]


def test_a_barred_class_still_has_its_part_in_the_softmax(device):
    rule = fbeta.tune([0, 1, 2], np.eye(3), average="macro")
    rule = edited(rule, logits=True, scale=[1, 1, 1], offset=[0, -0.1, 1e300], score_range=None)
    scores = device.put([[2, 0, 9], [2, 0, 0]], torch.float32)
    assert assert_as_on_the_host(device, rule, scores).tolist() == [1, 0]


def test_a_threshold_for_each_label(device, rng):
    scores = rng.random((40, 3))
    rule = fbeta.tune(scores + rng.random((40, 3)) > [0.7, 1, 1.3], scores, average="macro")
    assert_as_on_the_host(device, rule, device.put(scores, torch.float32))


@pytest.mark.parametrize(("shape", "logits"), [((50, 3), False), ((2, 3, 40), True)])
def test_scales_and_offsets(device, rng, shape, logits):
    rule = fbeta.tune([4, 5, 9], np.eye(3), average="macro")
    rule = edited(rule, scale=[1, 0.7, 2], offset=[0, -0.1, 0.5], logits=logits)
    scores = device.put(rng.random(shape), torch.bfloat16)
    predicted = assert_as_on_the_host(device, rule, scores)
    assert set(predicted.flat) == {4, 5, 9}


@pytest.mark.parametrize("class_axis", [None, 1])
@pytest.mark.parametrize("scaling", [None, SCALING], ids=["cut", "scaled and decided"])
def test_set_rules(device, class_axis, scaling):
    rule = set_rule(4, [2, 3], class_axis, decides=bool(scaling), gate=GATE, scaling=scaling)
    predicted = assert_as_on_the_host(device, rule, device.put(PROBA, torch.float32))
    assert len(np.unique(predicted)) > 1


def test_a_tuned_set_rule_takes_one_case(device):
    truth, proba = network(8, 3, (4, 5))
    rule = fbeta.tune(truth, proba, class_axis=1, axis=(2, 3), zero_division=1, method="expected")
    assert_as_on_the_host(device, rule, device.put(proba[0]))
    proba[0, 2, 1, 3] = np.nan
    with pytest.raises(ValueError, match=r"scores\[2, 1, 3\] is nan"):
        rule.predict(device.put(proba[0]))


def test_bad_scores_and_another_scale_are_noticed(device):
    rule = fbeta.tune([0, 1] * 10, [0.2, 0.6] * 10)
    with pytest.raises(ValueError, match=r"scores\[1\] is nan"):
        rule.predict(device.put([0.5, np.nan], torch.float32))
    with pytest.raises(ValueError, match="run from -3 to 4"):
        rule.predict(device.put([-3, 4], torch.float16))
