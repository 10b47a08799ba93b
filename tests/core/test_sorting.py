"""Rows are ordered exactly, though their keys keep only a part of each value."""

import numpy as np
import pytest

from fbeta._core.jit import as_floats
from fbeta._core.sorting import order_rows, sorted_rows

VALUES = {
    "spread": lambda rng, shape: rng.normal(size=shape),
    "a few close": lambda rng, shape: rng.integers(-999, 999, shape) + 1e-9 * rng.random(shape),
    "all close": lambda rng, shape: 1 - 1e-12 * rng.random(shape),
    "beyond float32": lambda rng, shape: (
        rng.normal(size=shape) * 10.0 ** rng.integers(-99, 99, shape)
    ),
    "tied": lambda rng, shape: rng.choice([-np.inf, -1, -0.0, 0.0, 5e-324, 0.1, np.inf], shape),
    "narrow": lambda rng, shape: (1 + 1e-4 * rng.normal(size=shape)).astype(np.float32),
}


@pytest.mark.parametrize("size", [0, 1, 2, 63, 64, 65, 300])
@pytest.mark.parametrize("kind", VALUES)
def test_the_order_sorts_each_row(path, kind, size, rng):
    rows = as_floats(VALUES[kind](rng, (70, size)))
    order = order_rows(rows)
    assert np.array_equal(np.take_along_axis(rows, order, axis=1), np.sort(rows))
    assert np.array_equal(sorted_rows(rows), np.sort(rows))
    assert np.all(np.sort(order) == np.arange(size))
