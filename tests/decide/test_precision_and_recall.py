"""The expected precision and recall, against a sum over every labelling."""

import itertools
import math

import numpy as np
import pytest
from scipy import sparse

import fbeta
from tests.decide.twins import all_vectors

METRICS = ["precision", "recall"]


def share(hits, selected, positives, metric, zero_division):
    whole = selected if metric == "precision" else positives
    return hits / whole if whole else zero_division


def enumerated(p, selected, metric, zero_division):
    total = 0.0
    for y in all_vectors(len(p)):
        chance = np.where(y, p, 1 - p).prod()
        total += chance * share(y @ selected, selected.sum(), y.sum(), metric, zero_division)
    return total


@pytest.mark.parametrize("zero_division", [0, 0.3, 1])
@pytest.mark.parametrize("metric", METRICS)
def test_rows(rng, metric, zero_division):
    p = rng.random((12, 6)) ** rng.choice([0.2, 1, 30], (12, 1))
    p[0, :3] = 0, 1, 1
    selected = rng.random(p.shape) < np.linspace(1, 0, 12)[:, None]
    keywords = {"metric": metric, "zero_division": zero_division}
    rows = [enumerated(*row, **keywords) for row in zip(p, selected, strict=True)]
    found = [fbeta.expected_score(*row, **keywords) for row in zip(p, selected, strict=True)]
    assert found == pytest.approx(rows, rel=1e-10, abs=1e-15)
    stored = sparse.csr_array(p[1:]), sparse.csr_array(selected[1:])
    mean = fbeta.expected_score(*stored, average="samples", **keywords)
    assert mean == pytest.approx(np.mean(rows[1:]))


@pytest.mark.parametrize("average", ["macro", "micro"])
@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("labels", [[0, 1, 1, 0], [0, 0, 0, 0], [2, 1, 0, 2]])
def test_classes_beside_a_background(rng, metric, average, labels):
    p = rng.dirichlet([2, 1, 1], 4)
    selected = np.equal.outer(labels, [1, 2])
    total = 0.0
    for y in itertools.product(range(3), repeat=4):
        true = np.equal.outer(y, [1, 2])
        counts = np.sum([true & selected, selected, true], axis=1)
        sets = counts.T if average == "macro" else [counts.sum(axis=1)]
        total += p[range(4), y].prod() * np.mean([share(*each, metric, 1) for each in sets])
    keywords = {"class_axis": 1, "ignore_class": 0, "average": average, "zero_division": 1}
    assert fbeta.expected_score(p, labels, metric=metric, **keywords) == pytest.approx(total)


def test_a_long_set(rng):
    p = rng.beta(0.3, 3, 200_000)
    selected = p > 0.3
    precision, recall = (fbeta.expected_score(p, selected, metric=metric) for metric in METRICS)
    assert precision == pytest.approx(p[selected].mean(), rel=1e-11)
    assert recall == pytest.approx(p[selected].sum() / p.sum(), rel=1e-4)


def test_sets_that_may_be_undefined():
    p = [[0.8, 0.4], [0.1, 0.2]]
    selected = [[True, True], [False, False]]
    keywords = {"average": "samples", "zero_division": math.nan}
    assert fbeta.expected_score(p, selected, metric="precision", **keywords) == pytest.approx(0.6)
    everything = fbeta.expected_score(p, np.ones((2, 2), bool), metric="recall", **keywords)
    assert everything == pytest.approx(1)
    assert fbeta.expected_score(p[0], [1, 1], metric="recall", presence=0.5) == pytest.approx(0.5)


def test_other_measures_are_refused():
    with pytest.raises(ValueError, match="precision or recall, not MCC"):
        fbeta.expected_score([0.5], [True], metric="mcc")
