"""From a user's checked values to float64 probabilities."""

import numpy as np

from fbeta._core.types import Array, Floats


def as_probabilities(values: Array, logits: bool) -> Floats:
    """A new float64 array in [0, 1]."""
    if not logits:
        p = values.astype(np.float64, order="C")
        return np.minimum(np.maximum(p, 0.0, out=p), 1.0, out=p)
    odds_against = np.negative(values, dtype=np.float64, order="C")
    with np.errstate(over="ignore", under="ignore"):
        np.exp(odds_against, out=odds_against)
        return np.reciprocal(np.add(odds_against, 1, out=odds_against), out=odds_against)
