import warnings

import pytest

import fbeta
from tests.contracts.problems import CROSSINGS, layouts_for, outcome, problem_of


@pytest.fixture(autouse=True)
def _whatever_the_warnings():
    """A contract must hold for a user who reads no warning."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        yield


@pytest.fixture(params=CROSSINGS, ids=lambda options: "+".join(options) or "plain")
def outcomes(request):
    """For some options: each layout's name, its problem, and its rule or refusal."""
    options = request.param
    layouts = layouts_for(options, request.config.getoption("--every-layout"))
    return [(name, problem_of(name, *options), outcome(name, *options)) for name in layouts]


@pytest.fixture
def check(outcomes):
    """Hold each problem that is not refused to a contract, which takes it and its rule."""

    def check(contract):
        for layout, problem, rule in outcomes:
            if isinstance(rule, fbeta.Rule):
                try:
                    contract(problem, rule)
                except Exception as error:
                    error.add_note(f"The layout is {layout!r}.")
                    raise

    return check
