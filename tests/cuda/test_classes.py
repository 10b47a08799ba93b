"""Exclusive classes on the device, against the host's answers."""

import numpy as np
import pytest
import torch
from scipy import special

import fbeta

MASKS = {"class_axis": 1, "axis": 2}


def probabilities(rng, cases=1, size=6000):
    """Two common classes, and one that is a faint haze with a single likelier pixel."""
    logits = rng.normal(size=(cases, 3, size)) + np.array([[0.7], [0], [-12]])
    logits[:, 2, 0] = -1
    return special.softmax(logits, axis=1)


@pytest.fixture(autouse=True)
def few_tiles(device):
    device.tile(tile=2048, class_tile=8192, programs=2)


@pytest.mark.parametrize(
    ("dtype", "cases", "keywords"),
    [
        (torch.float32, 2, {"presence": "peak", "zero_division": 1}),
        (torch.float16, 1, {"presence": [[1, 0.9, 0.99]], "zero_division": 0, "ignore_class": 0}),
        (torch.bfloat16, 2, {"zero_division": np.nan, "metric": "jaccard"}),
        (torch.float32, 1, {"zero_division": 1, "beta": 2}),
        (torch.float32, 1, {"presence": "peak"}),
    ],
)
def test_they_reach_the_hosts_expected_score(device, rng, dtype, cases, keywords, monkeypatch):
    monkeypatch.setattr("fbeta._decide.cuda_decisions.MOST_GRADIENT_STEPS", 6)
    keywords = {"presence": "independent"} | keywords
    tensor = device.put(probabilities(rng, cases), dtype)
    ours = device.in_one_wait(fbeta.decide, tensor, **MASKS, **keywords)
    p = device.get(tensor)
    assert ours.expected == pytest.approx(fbeta.decide(p, **MASKS, **keywords).expected, abs=1e-4)

    labels = device.get(ours.labels)
    exact = fbeta.expected_score(p, labels, **MASKS, **keywords)
    assert ours.expected == pytest.approx(exact, abs=1e-12)
    np.testing.assert_array_equal(device.get(ours.selected), labels[:, None] == [[0], [1], [2]])
    counts = device.get(ours.selected).sum(axis=2)[:, "ignore_class" in keywords :]
    np.testing.assert_array_equal(device.get(ours.set_counts), counts.ravel())


def test_logits_with_named_classes_last(device, rng):
    logits = np.log(probabilities(rng)[0].T).astype(np.float32)
    keywords = {"class_axis": -1, "classes": [7, 3, 5], "logits": True, "presence": "peak"}
    ours = device.in_one_wait(fbeta.decide, device.put(logits), zero_division=1, **keywords)
    hosts = fbeta.decide(logits, zero_division=1, **keywords)
    assert ours.expected == pytest.approx(hosts.expected, abs=1e-4)
    assert np.mean(device.get(ours.labels) == hosts.labels) > 0.999
    assert np.mean(device.get(ours.selected) == hosts.selected) > 0.999


def test_ties_that_only_a_mixture_splits_go_to_the_host(device, monkeypatch):
    monkeypatch.setattr("fbeta._decide.cuda_decisions.MOST_GRADIENT_STEPS", 2)
    p = np.full((9000, 2), 0.5, np.float32)
    ours = fbeta.decide(device.put(p), class_axis=1)
    assert (device.fetches, device.copies) == (1, 1)
    assert ours.expected == fbeta.decide(p, class_axis=1).expected


@pytest.mark.parametrize(("bad", "logits"), [(np.nan, False), (-np.inf, True)])
def test_bad_values_give_the_hosts_error(device, bad, logits):
    p = np.zeros((3, 2), np.float32)
    p[2, 1] = bad
    with pytest.raises(ValueError, match=rf"proba must be finite, but proba\[2, 1\] is {bad}"):
        fbeta.decide(device.put(p), class_axis=1, logits=logits, zero_division=np.nan)
    assert device.fetches == 1
