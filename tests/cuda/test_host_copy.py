"""What has no kernel takes one copy to the host, and gives tensors on the input's device."""

import subprocess
import sys

import numpy as np
import pytest
import torch

import fbeta
from fbeta.torch import Apply, Decide

Y = [0, 0, 1, 0, 1, 1]
P = [0.1, 0.3, 0.4, 0.6, 0.7, 0.9]


def test_an_accelerator_without_kernels(accelerator):
    p = accelerator.put(P, torch.bfloat16).requires_grad_()
    on_host = accelerator.get(p)
    calibration = fbeta.calibrate(Y, P)
    rule = fbeta.tune(Y, P)
    for call in calibration.predict, rule.predict, lambda p: fbeta.decide(p).set_expected:
        accelerator.copies = 0
        np.testing.assert_array_equal(accelerator.get(call(p)), call(on_host), strict=True)
        assert accelerator.copies == 1
    assert fbeta.tune(accelerator.put(Y), p).tuning_score == rule.tuning_score
    assert fbeta.decide(p).selected.equal(Decide()(p))
    assert rule.predict(p).equal(Apply(rule)(p))
    assert isinstance(calibration.predict(p[0]), float)


def test_cases_of_different_sizes_give_lists_of_tensors(accelerator):
    decision = fbeta.decide([accelerator.put(P), accelerator.put(P[3:])], axis=1)
    assert [accelerator.get(case).sum() for case in decision.selected] == [4, 3]


@pytest.mark.parametrize(
    ("dtype", "keywords"),
    [
        (torch.float64, {"axis": 1}),
        (torch.float32, {"axis": 1, "max_items": 1}),
        (torch.float32, {"axis": 1, "none_label": True}),
        (torch.float32, {"by": [[0, 1], [0, 0], [1, 1]]}),
        (torch.float32, {"class_axis": 1}),
        (torch.float32, {"class_axis": 1, "average": "micro"}),
    ],
)
def test_what_the_kernels_lack(device, dtype, keywords):
    p = device.put(P, dtype).view(3, 2)
    ours = fbeta.decide(p, zero_division=1, **keywords)
    assert (device.fetches, device.copies) == (0, 1)
    hosts = fbeta.decide(device.get(p), zero_division=1, **keywords)
    np.testing.assert_array_equal(device.get(ours.selected), hosts.selected)


def test_a_function_without_kernels_gives_the_hosts_answer(device):
    expected = fbeta.expected_score(device.put(P, torch.float32), device.put(Y))
    assert expected == fbeta.expected_score(np.float32(P), Y)


def test_labels_that_are_text_stay_in_numpy(device):
    rule = fbeta.tune(["ok", "fraud"], [0.2, 0.6], pos_label="fraud")
    assert rule.predict(device.put([0.9, 0.1], torch.float32)).tolist() == ["fraud", "ok"]


def test_nothing_imports_torch_unless_it_is_given_a_tensor():
    script = (
        "import fbeta, sys; fbeta.decide; fbeta.Rule; fbeta.score([1], [1]);"
        "assert not {'torch', 'triton'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
