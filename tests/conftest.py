import os
from contextlib import nullcontext

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from fbeta._core.jit import stop_interpreting
from tests.both_ways import running_both_ways

# The tests' arrays are small, but it is the compiled kernels that they are to test.
stop_interpreting()

# Seeded, and without deadlines: the first example may wait for the compiler.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--every-layout",
        action="store_true",
        help="Hold each pair of options to the contracts on every layout, and not on one.",
    )
    parser.addoption(
        "--both-ways",
        action="store_true",
        help="Interpret each test's first calls of a kernel too, and require the same bits.",
    )
    parser.addoption("--spark", action="store_true", help="Run the tests that start Spark too.")


def pytest_runtest_setup(item):
    if os.environ.get("NUMBA_DISABLE_JIT") == "1" and item.get_closest_marker("compiled"):
        pytest.skip("needs the JIT")


@pytest.fixture(autouse=True)
def both_ways_if_asked(request):
    is_asked = request.config.getoption("both_ways")
    with running_both_ways(most_calls=3) if is_asked else nullcontext():
        yield


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=["short", "medium", "long"])
def path(request, monkeypatch):
    """Send small input down each of the paths that sets of different sizes take."""
    if request.param == "short":
        monkeypatch.setattr("fbeta._tune.cuts.cut_search._LONGEST_PRUNED", 0)
    else:
        monkeypatch.setattr("fbeta._core.streams.LONGEST_SHORT_SET", 0)
        monkeypatch.setattr("fbeta._core.numbering.MOST_SORTED_KEYS", 0)
        monkeypatch.setattr("fbeta._core.numbering._FIRST_SLOTS", 4)
        monkeypatch.setattr("fbeta._core.sets._FEWEST_AS_RECORDS", 0)
        monkeypatch.setattr("fbeta._core.sorting._FEWEST_PACKED", 0)
        monkeypatch.setattr("fbeta._data.conversion.MOST_SORTED_KEYS", 0)
    if request.param == "long":
        monkeypatch.setattr("fbeta._core.streams.LONGEST_MEDIUM_SET", -1)
        monkeypatch.setattr("fbeta._decide.independent_sets._LONGEST_RETRIED", -1)
        monkeypatch.setattr("fbeta._core.narrowing._MOST_KEPT", 0)
        monkeypatch.setattr("fbeta._core.narrowing._MANY_BUCKETS", 8)
        monkeypatch.setattr("fbeta._core.streams.CHUNK_ITEMS", 200)
        monkeypatch.setattr("fbeta._core.streams._NARROWEST_CHUNK", 50)
