"""The score that the search for a class rule follows."""

import numpy as np
import pytest

from fbeta._core.measure_names import parse_objective
from fbeta._decide.class_rules import follow_gradient


@pytest.mark.parametrize(("metric", "scores"), [("fbeta", [6 / 9, 4 / 7]), ("jaccard", [0.5, 0.4])])
def test_a_step_has_the_score_of_its_counts(metric, scores):
    counts = np.array([[3.0, 2.0], [4.0, 4.0]])
    positives = np.array([5.0, 3.0])
    objective = parse_objective(1, metric)
    steps = follow_gradient(lambda *_: counts, positives, np.ones(2, bool), objective)
    assert next(steps).value == pytest.approx(np.mean(scores))
