"""Every kind of key gives the sets that a dictionary would, whether keys are sorted or hashed."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fbeta


def as_text(numbers):
    return [
        f"k\0{number}" if number % 2 else "é" * (number % 5) + str(number) for number in numbers
    ]


KINDS = {
    "dense": lambda n: n,
    "sparse": lambda n: (n - 20) * 832_040 * 10**6,
    "narrow": lambda n: (n - 20).astype(np.int8),
    "high bits": lambda n: n.astype(np.uint64) << np.uint64(57),
    "big-endian": lambda n: n.astype(">i4"),
    "floats": lambda n: np.where(np.arange(len(n)) % 2, n / 8, np.where(n, n / 8, -0.0)),
    "booleans": lambda n: (n % 3).astype(np.uint8).view(bool),
    "dates": lambda n: n.astype("M8[D]"),
    "bytes": lambda n: n.astype("S12"),
    "text": lambda n: np.repeat(as_text(n), 2)[::2],
    "objects": lambda n: np.array(as_text(n), object),
    "pandas text": lambda n: pd.Series(as_text(n)),
    "pandas objects": lambda n: pd.Series(as_text(n), dtype=object),
    "pandas categories": lambda n: pd.Series(pd.Categorical(n, range(99, -1, -1))),
    "pandas index": lambda n: pd.Index(as_text(n)),
    "polars text": lambda n: pl.Series(as_text(n)),
    "polars categories": lambda n: pl.Series(as_text(n), dtype=pl.Categorical),
    "polars enum": lambda n: pl.Series(as_text(n), dtype=pl.Enum(as_text(range(99)))),
    "arrow text": lambda n: pa.chunked_array([as_text(n[:9]), as_text(n[9:])]),
    "arrow dictionary": lambda n: pa.chunked_array([as_text(n)]).dictionary_encode(),
}
ORDERS = {
    "shuffled": lambda n: n,
    "ascending": np.sort,
    "descending": lambda n: np.sort(n)[::-1],
    "in two runs": lambda n: np.sort(n.reshape(2, -1)).ravel(),
}


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("kind", KINDS)
def test_sets_are_those_of_a_dictionary(path, kind, order, rng):
    by = KINDS[kind](ORDERS[order](rng.integers(0, 40, 120)))
    p = rng.random(len(by))
    members = {}
    for position, key in enumerate(np.asarray(by).tolist()):
        members.setdefault(key, []).append(position)

    # With one item a set to select, each must be its set's likeliest.
    decision = fbeta.decide(p, by=by, zero_division=0, max_items=1)
    assert decision.set_keys.tolist() == list(members)
    likeliest = [own[p[own].argmax()] for own in members.values()]
    assert np.flatnonzero(decision.selected).tolist() == sorted(likeliest)


def test_of_equal_items_the_earlier_wins_under_shuffled_keys(path, rng):
    by = rng.integers(0, 7, 200)
    decision = fbeta.decide(np.full(200, 0.5), by=by, max_items=1)
    firsts = np.unique(by, return_index=True)[1]
    assert np.flatnonzero(decision.selected).tolist() == sorted(firsts)


@pytest.mark.parametrize(
    "by",
    [
        np.array([1, 2, np.nan, 1, np.nan]),
        np.array([1, 2, "NaT", 1, "NaT"], "M8[D]"),
        np.array(["a", "b", pd.NA, "a", None], object),
        pd.Series(["a", "b", None, "a", None]),
        pd.Series(["a", "b", None, "a", None], dtype="string[pyarrow]"),
        pd.Series(["a", "b", None, "a", None], dtype="category"),
        pl.Series(["a", "b", None, "a", None]),
        pl.Series(["a", "b", None, "a", None], dtype=pl.Categorical),
        pa.chunked_array([["a", "b", None, "a", None]]),
        pa.chunked_array([["a", "b", None, "a", None]]).dictionary_encode(),
        pa.table({"key": pa.array(["a", "b", None, "a", None]).dictionary_encode()}),
    ],
)
def test_the_first_missing_key_is_named(path, by):
    with pytest.raises(ValueError, match=r"by has a missing value: by\[2(, 0)?\]"):
        fbeta.decide(np.full(5, 0.5), by=by)
