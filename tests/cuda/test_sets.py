"""Independent sets on the device, against the host's answers."""

import numpy as np
import pytest
import torch
from scipy import special

import fbeta
from tests.decide.hazes import hazy_masks

DTYPES = [torch.float32, torch.float16, torch.bfloat16]
SHORT = 13
LONG = 3001


def kinds_of_set(rng, size):
    """Ordinary, rare, tied, all-zero and hard. Few are large, for the interpreter's sake."""
    rare = rng.random(size) * 1e-4
    rare[:4] = 0.9, 0.4, 0.31, 0.02
    tied = rng.choice([0.0, 0.25, 0.375, 0.625, 0.875], size)
    hard = rng.random(size) < max(0.4 * (size == SHORT), 0.003)
    return np.array([rng.random(size), rare, tied, np.zeros(size), hard])


def assert_as_on_the_host(device, tensor, **keywords):
    if keywords.get("axis") == 1:  # Looking at long rows for images would be a second wait.
        keywords.setdefault("presence", "independent")
    ours = device.in_one_wait(fbeta.decide, tensor, **keywords)
    hosts = fbeta.decide(device.get(tensor), **keywords)
    np.testing.assert_allclose(device.get(ours.set_expected), hosts.set_expected, 0, 1e-12)
    np.testing.assert_array_equal(device.get(ours.selected), hosts.selected, strict=True)
    np.testing.assert_array_equal(device.get(ours.set_counts), hosts.set_counts, strict=True)
    assert ours.expected == pytest.approx(hosts.expected, abs=1e-12)
    assert ours.exact == hosts.exact
    return ours


@pytest.mark.parametrize("size", [SHORT, LONG])
@pytest.mark.parametrize(
    ("dtype", "measure"),
    [
        (torch.float32, {"zero_division": 1}),
        (torch.float16, {"zero_division": 0, "metric": "jaccard"}),
        (torch.bfloat16, {"zero_division": 0.3, "beta": 0.3}),
    ],
)
def test_every_kind_of_set(device, rng, size, dtype, measure):
    assert_as_on_the_host(device, device.put(kinds_of_set(rng, size), dtype), axis=1, **measure)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="too large for the interpreter")
@pytest.mark.parametrize("dtype", DTYPES)
def test_many_programs_at_once(device, rng, dtype, monkeypatch):
    from fbeta._cuda import launching

    monkeypatch.setattr(launching, "TILING", launching.Tiling())
    tensor = device.put(kinds_of_set(rng, 1 << 20), dtype)
    assert_as_on_the_host(device, tensor, axis=1, zero_division=0)


@pytest.mark.parametrize("size", [SHORT, LONG])
def test_logits(device, rng, size):
    logits = special.logit(kinds_of_set(rng, size)[:2])
    logits[0, :4] = 0.0, -0.0, 3e38, -3e38
    tensor = device.put(logits, torch.float32)
    assert_as_on_the_host(device, tensor, axis=1, logits=True, metric="jaccard", zero_division=1)


@pytest.mark.parametrize(
    "keywords",
    [
        {"presence": "peak", "zero_division": 1},
        {"presence": [0.1, 0.9, 0.5, 0.5, 1], "zero_division": 0.5},
        {"zero_division": np.nan},
    ],
)
def test_presence(device, rng, keywords):
    p = kinds_of_set(rng, 5) * np.array([[1], [0.5], [0.7], [1], [1]])
    assert_as_on_the_host(device, device.put(p, torch.float32), axis=1, **keywords)


def test_a_long_set_with_a_low_peak_is_left_empty(device, rng):
    p = device.put(rng.random((2, LONG)) * [[0.5], [0.9]], torch.float32)
    decision = assert_as_on_the_host(device, p, axis=1, presence="peak", zero_division=1)
    assert decision.set_counts.bool().tolist() == [False, True]


def test_masks_are_told_without_a_copy(device):
    tensor = device.put(hazy_masks()[1][:2], torch.float32)
    decision = assert_as_on_the_host(device, tensor, axis=(1, 2))
    assert decision.set_counts.bool().tolist() == [True, False]
    device.fetches = device.copies = 0
    flattened = fbeta.decide(tensor.flatten(1), axis=1)
    assert (device.fetches, device.copies) == (2, 0)
    assert flattened.selected.equal(decision.selected.flatten(1))


def test_ties_are_counted_in_little_room(device, rng):
    device.tile(band_slots=4, least_workspace=0)
    haze = rng.choice([1e-5, 2e-4, 2.001e-4, 2.002e-4], (2, LONG), p=[0.01, 0.97, 0.01, 0.01])
    tensor = device.put(haze, torch.float32)
    assert_as_on_the_host(device, tensor, axis=1, zero_division=0, metric="jaccard")


def test_a_band_that_overflows_is_decided_on_the_host(device, rng):
    device.tile(band_slots=2, tile=128)
    haze = (rng.random(128) * 1e-4).astype(np.float32)
    decision = fbeta.decide(device.put(haze), zero_division=0)
    assert (device.fetches, device.copies) == (1, 1)
    assert decision.expected == fbeta.decide(haze, zero_division=0).expected


def test_the_tiniest_probabilities(device, rng):
    p = rng.choice([0, 1e-44, 1e-40], 40)
    assert_as_on_the_host(device, device.put(p, torch.float32), zero_division=0)


def test_any_strides_with_gradients_attached(device, rng):
    p = rng.random((3, 4, 2))
    p[0, 0] = 1 + 5e-5, -5e-5  # Rounding error, which is clipped.
    tensor = device.put(p, torch.float32).requires_grad_()
    assert_as_on_the_host(device, tensor[:, ::2], axis=(0, 1), zero_division=1)
    assert_as_on_the_host(device, tensor[0], average="weighted", zero_division=1)


@pytest.mark.parametrize(
    ("size", "bad", "logits"),
    [(3, np.nan, False), (3, -0.01, False), (40, 1.01, False), (40, -np.inf, True)],
)
def test_bad_values_give_the_hosts_error(device, size, bad, logits):
    p = np.zeros(size, np.float32)
    p[-1] = bad
    with pytest.raises(ValueError, match=rf"proba\[{size - 1}\]") as hosts:
        fbeta.decide(p, logits=logits)
    with pytest.raises(ValueError, match="proba") as ours:
        fbeta.decide(device.put(p), logits=logits)
    assert str(ours.value) == str(hosts.value)


@pytest.mark.parametrize(
    ("p", "keywords", "warning"),
    [
        ([0.1, 0.1], {}, "more likely empty"),
        (np.linspace(0.1, 0.9, 9), {"logits": True}, "all lie in"),
    ],
)
def test_warnings_cost_no_second_wait(device, p, keywords, warning):
    with pytest.warns(UserWarning, match=warning):
        device.in_one_wait(fbeta.decide, device.put(p, torch.float32), **keywords)


def test_one_column_stays_on_the_device(device):
    column = np.random.default_rng(0).random((SHORT, 1))
    assert_as_on_the_host(device, device.put(column, torch.float32))
