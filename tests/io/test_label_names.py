"""Numbered labels behave as a list of them would, and cost no memory."""

import tracemalloc

import pytest

from fbeta._io.label_names import Numerals, find_labels
from tests.io.helpers import labelled

NAMES = ["2", "cat", "LABEL_1", "03", "0.0", "7", "-1", "3", "3.0"]


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize(
    ("wanted", "among"),
    [
        (NAMES, Numerals(5)),
        (Numerals(5), NAMES),
        (Numerals(5), Numerals(3)),
        (Numerals(3), Numerals(5)),
        (["cat"], Numerals(2)),
        (Numerals(2), ["cat"]),
    ],
)
def test_numerals_are_found_as_their_texts_are(wanted, among, exact):
    expected = find_labels(list(wanted), list(among), exact=exact)
    assert find_labels(wanted, among, exact=exact).tolist() == expected.tolist()


@pytest.mark.parametrize("truth", ["2 3000000\n3\n2999999\n", "labels\n3\n2999999\n"])
def test_declared_labels_are_not_spelled_out(truth):
    tracemalloc.start()
    try:
        data = labelled("2 3000000\n3:0.9\n2999999:0.8\n", truth, average="micro")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert data.truth.indices.tolist() == [3, 2_999_999]
    assert peak < 100_000_000  # The labels as text take twice that.
