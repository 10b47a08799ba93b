"""A task on some of its rows."""

import numpy as np

from fbeta._data.arguments import Arguments
from fbeta._data.parsing import parse_scores


def test_some_of_the_rows_have_their_share_of_the_missed_positives():
    task = parse_scores([0, 1, 0, 1], [0.1, 0.9, 0.2, 0.8], Arguments(missed_positives=8))
    assert task.take(np.array([True, True, True, False])).truth.missed.tolist() == [6]
