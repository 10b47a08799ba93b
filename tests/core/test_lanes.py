"""Compiled lanes do what their NumPy definitions say, and touch nothing beyond an array."""

import numpy as np
import pytest

from fbeta._core import lanes
from fbeta._core.jit import bare_kernel

pytestmark = pytest.mark.compiled


def every_operation(values, flags, doubles, codes, marks):
    counted = 0.0
    for at in range(0, len(values), lanes.LANES):
        lanes.prefetch(values, at + lanes.AHEAD)
        x = lanes.load(values, at, 0.5)
        chosen = ((x > 1) & (x <= 6.0)) | (lanes.load(flags, at, 0.0) >= 1.0)
        y = lanes.where(chosen, lanes.minimum(3.0, x), lanes.maximum(x, 2.0)) / 4 - 1.0
        y += lanes.power_of_two(lanes.floor(lanes.maximum(x, lanes.spread(0.0))))
        lanes.store(doubles, at, y + lanes.load(flags, at, 0.0))
        lanes.store(codes, at, lanes.maximum(2 * x, 0.0))
        lanes.store(marks, at, chosen)
        word = lanes.bits(chosen) | 1 << lanes.LANES
        counted += lanes.bit_count(word) + 100 * lanes.first_bit(word)
        known = lanes.where(y < np.inf, y, 0.0)
        counted += lanes.total(known) + lanes.highest(known) - 2 * lanes.lowest(known)
    return counted


compiled = bare_kernel(every_operation)


@pytest.mark.parametrize("size", [0, 1, 15, 16, 17, 100])
def test_compiled_and_plain_agree(size, rng):
    values = (rng.integers(-16, 64, size) / 8).astype(np.float32)
    values[3::7] = np.nan
    flags = rng.choice(np.uint8([0, 0, 0, 0, 1, 2, 255]), size).view(bool)
    results = []
    for function in (every_operation, compiled):
        outputs = [np.ones(size + 20, dtype) for dtype in (np.float64, np.uint16, bool)]
        counted = function(values, flags, *[output[:size] for output in outputs])
        assert all(np.all(output[size:] == 1) for output in outputs)
        results.append([counted, *outputs])
    np.testing.assert_equal(*results)
