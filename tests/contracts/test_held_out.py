"""What `evaluate` keeps to under each option."""

import numpy as np
import pytest

import fbeta
from tests.contracts.problems import LAYOUTS, OPTIONS, outcome, problem_of
from tests.contracts.test_library import keeps_its_claims

ONE_OF_EACH = [name for name in OPTIONS if not problem_of("vector", name).has("method")]


def evaluate(problem):
    return fbeta.evaluate(problem.truth, problem.scores, **problem.arguments(), cv=3)


def sorted_by_truth(problem):
    positives = problem.truth.reshape(len(problem.truth), -1).sum(axis=1)
    return problem.take(np.argsort(positives, kind="stable"))


def assert_within_noise(found, other):
    assert found.held_out.keys() == other.held_out.keys()
    for approach, result in found.held_out.items():
        rival = other.held_out[approach]
        assert result.low <= rival.high
        assert rival.low <= result.high


@pytest.mark.parametrize("option", ONE_OF_EACH)
def test_sorted_rows_change_no_figure_beyond_its_noise(request, option):
    layouts = [name for name in LAYOUTS if isinstance(outcome(name, option), fbeta.Rule)]
    if not request.config.getoption("--every-layout"):
        layouts = [layouts[ONE_OF_EACH.index(option) % len(layouts)]]
    for problem in (problem_of(layout, option) for layout in layouts):
        if problem.has_classes and problem.has("lower_is_positive"):  # They are no probabilities.
            continue
        found = evaluate(problem)
        assert_within_noise(found, evaluate(sorted_by_truth(problem)))
        if found.rule is not None and found.recommended != "shared":
            keeps_its_claims(problem, found.rule)


def test_nor_do_they_where_long_input_is_dealt_another_way():
    truth = np.arange(2**18 + 1) < 15
    scores = np.where(truth, 0.3, 0.01)
    order = np.random.default_rng(0).permutation(len(truth))
    shuffled = fbeta.evaluate(truth[order], scores[order], metric="mcc")
    assert_within_noise(shuffled, fbeta.evaluate(truth, scores, metric="mcc"))
