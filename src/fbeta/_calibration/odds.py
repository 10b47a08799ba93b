"""Between probabilities and log-odds, in NumPy alone: SciPy would slow the commands' start."""

import numpy as np
from numpy.typing import ArrayLike

from fbeta._base.types import Array, Floats

# Nearer to 0 or 1 than this, a probability says more about rounding than about the item.
_NEAREST = 1e-15


def sigmoid(log_odds: ArrayLike) -> Floats:
    """The probabilities with these log-odds."""
    with np.errstate(over="ignore"):
        return np.asarray(1 / (1 + np.exp(np.negative(log_odds, dtype=np.float64))))


def logit(proba: ArrayLike) -> Floats:
    """The log-odds of these probabilities; infinite at 0 and 1."""
    proba = np.clip(np.asarray(proba, np.float64), 0, 1)
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(proba / (1 - proba)))


def finite_range(proba: Array) -> tuple[float, float]:
    """The log-odds at which to clip `proba`.

    A forest's vote of exactly 0 means "less than one tree", so it goes halfway to the next value.
    """
    inner = proba[(proba > 0) & (proba < 1)]
    from_zero = from_one = 0.0
    if (proba <= 0).any():
        from_zero = float(inner.min(initial=0.02)) / 2
    if (proba >= 1).any():
        from_one = (1 - float(inner.max(initial=0.98))) / 2
    return float(logit(max(from_zero, _NEAREST))), -float(logit(max(from_one, _NEAREST)))


def on_log_odds_scale(scores: Array, clip: tuple[float, float] | None) -> Floats:
    """Probabilities as log-odds within `clip`; without one, `scores` are raw and stay so."""
    if clip is None:
        return np.asarray(scores, np.float64)
    return np.clip(logit(scores), *clip)
