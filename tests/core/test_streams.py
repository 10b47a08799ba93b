"""A pass reads each item once."""

import operator

import numpy as np
import pytest

from fbeta._core.streams import CHUNK_ITEMS, ArrayStream, Items


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_pass_reads_each_item_once(order):
    values = np.ones((4, CHUNK_ITEMS + 5), np.int8, order=order)
    stream = ArrayStream(Items(values))
    assert stream.reduce(lambda chunk: chunk.values.size, operator.add) == values.size
