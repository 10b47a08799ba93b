"""Rules for exclusive classes: what they assign, and the score that their search follows."""

import numpy as np
import pytest

from fbeta._core.jit import as_floats
from fbeta._core.measure_names import parse_objective
from fbeta._decide.class_rules import assign, expected_counter, follow_gradient


@pytest.mark.parametrize(("metric", "scores"), [("fbeta", [6 / 9, 4 / 7]), ("jaccard", [0.5, 0.4])])
def test_a_step_has_the_score_of_its_counts(metric, scores):
    counts = np.array([[3.0, 2.0], [4.0, 4.0]])
    positives = np.array([5.0, 3.0])
    objective = parse_objective(1, metric)
    steps = follow_gradient(lambda *_: counts, positives, np.ones(2, bool), objective)
    assert next(steps).value == pytest.approx(np.mean(scores))


def draw_rule(rng, classes):
    """Round numbers make many ties. Some classes are barred, and one may be worth nothing."""
    scale = rng.integers(0, 5, classes) / 4
    offset = rng.choice([0, 1 / 16, 1 / 8, 1 / 4, np.inf], classes, p=[0.05, 0.2, 0.3, 0.3, 0.15])
    offset[rng.integers(classes)] = rng.choice([0, 1 / 16])
    return scale, offset


@pytest.mark.parametrize("classes", [1, 2, 7, 40, 101])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rules_assign_and_count_as_a_plain_argmax_does(classes, dtype, rng):
    p = as_floats((np.round(16 * rng.dirichlet([0.05] * classes, 300)).T / 16).astype(dtype))
    weights = rng.integers(0, 3, 300) / 2
    count = expected_counter(p, weights)
    for _ in range(5):
        scale, offset = draw_rule(rng, classes)
        labels = np.argmax(scale[:, None] * p - offset[:, None], axis=0)
        chosen = weights * (labels == np.arange(classes)[:, None])
        assert np.array_equal(assign(p, scale, offset), labels)
        assert np.array_equal(count(scale, offset), [(chosen * p).sum(axis=1), chosen.sum(axis=1)])


@pytest.mark.compiled
def test_blocks_of_items_are_counted_as_one(rng):
    p = as_floats(rng.dirichlet([1, 1, 1], 10_001).T)
    labels = p.argmax(axis=0)
    argmax = np.ones(3), np.zeros(3)
    assert np.array_equal(assign(p, *argmax), labels)
    counts = [np.bincount(labels, p.max(axis=0)), np.bincount(labels)]
    assert np.array_equal(expected_counter(p, np.empty(0))(*argmax), counts)
