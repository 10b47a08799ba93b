"""A kernel that is wrong, or does not compile, costs time and never an answer."""

from functools import partial

import numpy as np
import pytest
import torch
from scipy import special

import fbeta
from tests.cuda.rules import set_rule
from tests.cuda.test_compiling import launched_kernels

RNG = np.random.default_rng(0)
SHORT = RNG.random((2, 5), np.float32)
LONG = RNG.random((1, 1500), np.float32)
CLASSES = special.softmax(RNG.normal(size=(1, 3, 5500)) - [[0], [1], [1]], 1).astype(np.float32)
LABELS = RNG.integers(2, size=50)


def decide(proba, **keywords):
    return fbeta.decide(proba, axis=-1, zero_division=1, **keywords).selected


# For each family of kernels: a call, and its input.
FAMILIES = {
    "short sets": (decide, SHORT),
    "long sets": (decide, LONG),
    "sharing": (partial(decide, class_axis=1, presence="peak"), CLASSES),
    "gradient": (partial(decide, class_axis=1), CLASSES),
    "class rule": (lambda p: fbeta.tune([0, 1, 2], np.eye(3), average="macro").predict(p), CLASSES),
    "set rule": (lambda p: set_rule(2, [1]).predict(p), SHORT),
    "set rule of classes": (lambda p: set_rule(3, [2], 1).predict(p), CLASSES),
    "counts": (lambda y: fbeta.set_scores(y[1:], y[:-1]), LABELS),
}
KERNELS = {
    "short sets": "_cut_short _mark",
    "long sets": "_summarise _merge_parts _tally _survey_band _walk_band",
    "sharing": "_judge_presence _set_stakes _count_expected _survey_marks _score_marks",
    "gradient": "_take_best_step",
    "class rule": "_apply_rule",
    "set rule": "_cut_short",
    "set rule of classes": "_take_damped_step",
    "counts": "_count_labels",
}
LAUNCHES = [(name, family) for family, names in KERNELS.items() for name in names.split()]


def sabotage(monkeypatch, launch):
    """Have every launch go through ``launch(name, run, tensors)``."""
    from fbeta._cuda.label_counts import _count_labels

    kind = type(_count_labels)
    run = kind.run

    def instead(kernel, *arguments, **options):
        flat = [x for each in arguments for x in (each if isinstance(each, tuple) else [each])]
        tensors = [each for each in flat if isinstance(each, torch.Tensor)]
        launch(kernel.__name__, partial(run, kernel, *arguments, **options), tensors)

    monkeypatch.setattr(kind, "run", instead)


def assert_the_host_takes_over(device, family, cause):
    call, array = FAMILIES[family]
    with pytest.warns(UserWarning, match=f"copied to the host: .*{cause}") as caught:
        first = call(device.put(array))
    assert len(caught) == 1
    device.fetches = 0
    for result in first, call(device.put(array)):
        np.testing.assert_array_equal(device.get(result), call(array))
    assert device.fetches == 0


@pytest.mark.parametrize("family", FAMILIES)
def test_sound_kernels_are_checked_once(new_device, family):
    call, array = FAMILIES[family]
    call(new_device.put(array))
    first_waits = new_device.fetches
    new_device.fetches = new_device.copies = 0
    assert np.mean(new_device.get(call(new_device.put(array))) == call(array)) > 0.999
    assert new_device.copies == 0
    assert 0 < new_device.fetches < first_waits


def test_every_kernel_is_tried_below():
    assert {name for name, _ in LAUNCHES} == launched_kernels()


@pytest.mark.parametrize(("kernel", "family"), LAUNCHES)
def test_a_kernel_that_writes_wrong_numbers_is_caught(new_device, monkeypatch, rng, kernel, family):
    def spoil(name, run, tensors):
        """The floats that this kernel writes shrink at random, and other numbers become 0 or 1."""
        before = [tensor.clone() for tensor in tensors]
        run()
        for tensor, old in zip(tensors, before, strict=True) if name == kernel else ():
            # Fresh memory may happen to hold the very booleans that are written to it.
            is_new = (tensor != old) | (tensor.dtype == torch.bool)
            new = tensor[is_new]
            if new.is_floating_point():
                tensor[is_new] = new * torch.tensor(rng.uniform(0, 0.5, len(new)), dtype=new.dtype)
            else:
                tensor[is_new] = (new == 0).to(new.dtype)

    sabotage(monkeypatch, spoil)
    assert_the_host_takes_over(new_device, family, "differs from the host's")


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("when", ["new_device", "device"], ids=["at first", "later"])
def test_a_kernel_that_does_not_compile(request, monkeypatch, family, when):
    def refuse(*_):
        raise ValueError("no code for this card")

    device = request.getfixturevalue(when)
    sabotage(monkeypatch, refuse)
    assert_the_host_takes_over(device, family, "no code for this card")


def test_a_users_fault_is_not_held_against_the_kernels(new_device):
    with pytest.raises(ValueError, match=r"proba\[0, 1\] is 2"):
        decide(new_device.put([[0.5, 2]], torch.float32))
    new_device.in_one_wait(decide, new_device.put([[0.5, 0.2]], torch.float32))


@pytest.mark.parametrize("family", FAMILIES)
def test_they_can_be_turned_off(new_device, monkeypatch, family):
    monkeypatch.setenv("FBETA_CUDA", "0")
    call, array = FAMILIES[family]
    np.testing.assert_array_equal(new_device.get(call(new_device.put(array))), call(array))
    assert new_device.fetches == 0
