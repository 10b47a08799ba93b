"""Arrays keep their values on the way to a kernel."""

import numpy as np
import pytest

from fbeta._core.jit import as_floats


@pytest.mark.parametrize("order", ["<", ">"])
def test_every_float16_is_widened_exactly(order, rng):
    halves = rng.permutation(3 << 16).astype(np.uint16).view(np.float16)
    halves[np.isnan(halves)] = np.nan  # A cast warns of the signalling ones.
    columns = halves.astype(order + "f2").reshape(-1, 3)[1:].T
    wide = as_floats(columns)
    assert wide.flags.c_contiguous
    np.testing.assert_array_equal(wide, columns.astype(np.float32), strict=True)
