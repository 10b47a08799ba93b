from typing import NamedTuple

import numpy as np
import pytest


class Linkage(NamedTuple):
    truth: np.ndarray
    scores: np.ndarray
    keys: tuple


@pytest.fixture
def draw(rng):
    """Five candidates for each record. A record's own level hides which pairs are true."""

    def draw(records=200, partners=1):
        left, place = np.divmod(np.arange(5 * records), 5)
        right = (left + 7 * place) % records
        truth = (place < partners) & (rng.random(records) < 0.85)[left]
        levels = rng.normal(size=(2, records)) * (partners == 1)
        scores = 2.5 * truth + rng.normal(size=len(left)) + levels[0, left] + levels[1, right]
        return Linkage(truth, scores, (left, right))

    return draw
