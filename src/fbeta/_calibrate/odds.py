"""Between probabilities and log-odds, in NumPy alone: SciPy would slow the commands' start."""

import numpy as np
from numpy.typing import ArrayLike

from fbeta._core.types import Array, Floats

# Nearer to 0 or 1 than this, a probability says more about rounding than about the item.
_NEAREST = 1e-15
_CHUNK_ITEMS = 1 << 14


def sigmoid(log_odds: ArrayLike) -> Floats:
    """The probabilities with these log-odds."""
    values = np.array(log_odds, np.float64)  # One copy: fresh memory costs as much as the sums.
    with np.errstate(over="ignore"):
        np.exp(np.negative(values, out=values), out=values)
    values += 1
    return np.asarray(np.reciprocal(values, out=values))


def logit(proba: ArrayLike) -> Floats:
    """The log-odds of these probabilities; infinite at 0 and 1."""
    proba = np.asarray(proba, np.float64).clip(0, 1)
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(proba / (1 - proba)))


def softplus(log_odds: Floats) -> Floats:
    """The log loss of a negative: `np.logaddexp` with 0, in a third of its time."""
    values = np.abs(log_odds)
    np.exp(np.negative(values, out=values), out=values)
    np.log1p(values, out=values)
    values += np.maximum(log_odds, 0)
    return values


def softmax(logits: Array) -> Floats:
    """The probabilities of the classes on the last axis."""
    odds = np.exp(logits.astype(np.float64) - logits.max(axis=-1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=-1, keepdims=True))


def summing_to_one(proba: Floats) -> Floats:
    """Scaled along the last axis. Where all are zero, they become equal."""
    above_zero = proba + np.finfo(float).tiny
    return np.asarray(above_zero / above_zero.sum(axis=-1, keepdims=True))


def finite_range(proba: Array) -> tuple[float, float]:
    """The log-odds at which to clip `proba`.

    A forest's vote of exactly 0 means "less than one tree", so it goes halfway to the next value.
    """
    from_zero = from_one = 0.0
    if proba.min() <= 0:
        from_zero = float(proba[proba > 0].min(initial=0.02)) / 2
    if proba.max() >= 1:
        from_one = (1 - float(proba[proba < 1].max(initial=0.98))) / 2
    return float(logit(max(from_zero, _NEAREST))), -float(logit(max(from_one, _NEAREST)))


def on_log_odds_scale(scores: Array, clip: tuple[float, float] | None) -> Floats:
    """Probabilities as log-odds within `clip`; without one, `scores` are raw and stay so."""
    if clip is None:
        # Kernels would compile anew for an array that is strided or read-only.
        return np.require(scores, np.float64, ["C", "W"])
    flat = scores.reshape(-1)
    log_odds = np.empty(len(flat))
    for part in chunks(len(flat)):
        logit(flat[part]).clip(*clip, out=log_odds[part])
    return log_odds.reshape(scores.shape)


def chunks(size: int) -> list[slice]:
    """Slices of a flat array, so short that the steps of a formula stay in cache."""
    return [slice(start, start + _CHUNK_ITEMS) for start in range(0, size, _CHUNK_ITEMS)]
