"""The calibration that a set rule may carry: a temperature, and a shift for each channel."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fbeta._calibrate.odds import sigmoid
from fbeta._core.arithmetic import ratio, sums
from fbeta._core.jit import as_floats
from fbeta._core.types import Array, Bools, Floats
from fbeta._data.backends.backend import InMemory
from fbeta._decide.exclusive_classes import softmax
from fbeta._rule.fitting import minimise

# About the last digit of a float32 near 1. Probabilities are held this far from 0 and 1.
EDGE = 1e-7
# A normal prior on the shifts, which matters only for channels with a handful of positives.
_SHIFT_PENALTY = 2.0
_WEAK_PENALTY = 0.1


class Scaling(NamedTuple):
    """Log-odds, or the logs of exclusive classes' probabilities, times `slope` plus a shift."""

    slope: float
    shifts: tuple[float, ...]  # One for all, or one for each place along `axis`.
    axis: int | None = None

    def of_labels(self, scores: InMemory, logits: bool) -> Array:
        """The calibrated log-odds of each stored item."""
        log_odds = log_odds_of(scores.items, logits)
        log_odds *= self.slope
        log_odds += along_axis(scores, np.array(self.shifts, log_odds.dtype), self.axis)
        return log_odds

    def of_classes(self, p: Floats, is_kept: Bools) -> Floats:
        """The kept classes' calibrated probabilities, given that the truth is among them."""
        logs = logs_of(p[is_kept])
        logs *= self.slope
        logs += np.array(self.shifts, logs.dtype)[is_kept, None]
        return as_floats(softmax(logs))


class ItemSample(NamedTuple):
    """Labelled items to fit a scaling to. The last axis of each array runs over them."""

    scores: Floats  # Log-odds; or the logs of probabilities, with a row a class.
    truth: Array
    weights: Floats
    context: Array  # Each item's channel; or, with a row a class, the classes in its set.

    @classmethod
    def joined(cls, parts: list["ItemSample"]) -> "ItemSample":
        """The items of them all."""
        return cls(*(np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True)))


def log_odds_of(scores: Array, logits: bool) -> Floats:
    """In a new array, of float32 unless the scores are wider."""
    floats = as_floats(scores)
    if logits:
        return floats.copy()
    p = np.clip(floats, EDGE, 1 - EDGE)
    return np.asarray(np.log(p / (1 - p)))


def logs_of(p: Floats) -> Floats:
    """In a new array."""
    return np.asarray(np.log(np.maximum(p, EDGE)))


def along_axis(scores: InMemory, per_channel: Array, axis: int | None) -> Array:
    """Each stored item's value of its place along `axis`, in a shape that broadcasts."""
    if axis is None:
        return per_channel.reshape(())
    if axis == len(scores.shape) - 1:
        return scores.for_each_column(per_channel)
    return per_channel.reshape(-1, *[1] * (len(scores.shape) - 1 - axis))


def fit_to_labels(sample: ItemSample, channels: int, axis: int | None) -> Scaling:
    """Platt scaling, with each channel's intercept drawn towards the common one."""
    spread = float(sample.scores.std()) or 1.0
    scores = sample.scores / spread
    weights = _counting_items(sample.weights)

    def loss(parameters: Floats) -> tuple[float, Floats]:
        log_slope, common, own = parameters[0], parameters[1], parameters[2:]
        scaled = np.exp(log_slope) * scores
        log_odds = scaled + common + own[sample.context]
        value = weights @ (np.logaddexp(0, log_odds) - sample.truth * log_odds)
        errors = weights * (sigmoid(log_odds) - sample.truth)
        by_own = sums(sample.context, errors, channels) + _SHIFT_PENALTY * own
        gradient = np.concatenate([[errors @ scaled, errors.sum()], by_own])
        return value + _SHIFT_PENALTY * own @ own / 2, gradient

    log_slope, common, *own = minimise(_with_weak_prior(loss), np.zeros(2 + channels))
    return Scaling(float(np.exp(log_slope)) / spread, tuple(np.add(common, own).tolist()), axis)


def fit_to_classes(sample: ItemSample, axis: int) -> Scaling:
    """Temperature scaling with a bias for each class, among the classes that are present."""
    logs = sample.scores.astype(np.float64)
    is_true = sample.truth == np.arange(len(logs))[:, None]
    ruled_out = np.where(sample.context, 0.0, -np.inf)
    weights = _counting_items(sample.weights)

    def loss(parameters: Floats) -> tuple[float, Floats]:
        log_slope, shifts = parameters[0], parameters[1:]
        scaled = np.exp(log_slope) * logs
        p = softmax(scaled + shifts[:, None] + ruled_out)
        value = -weights @ np.log(np.maximum((p * is_true).sum(axis=0), np.finfo(float).tiny))
        errors = weights * (p - is_true)
        gradient = np.append(np.vdot(errors, scaled), errors.sum(axis=1) + _SHIFT_PENALTY * shifts)
        return value + _SHIFT_PENALTY * shifts @ shifts / 2, gradient

    log_slope, *shifts = minimise(_with_weak_prior(loss), np.zeros(1 + len(logs))).tolist()
    return Scaling(float(np.exp(log_slope)), tuple(shifts), axis)


def _counting_items(weights: Floats) -> Floats:
    """Scaled to a mean of 1, as the priors are measured against the items of the sample."""
    return ratio(weights * len(weights), weights.sum())


def _with_weak_prior(
    loss: Callable[[Floats], tuple[float, Floats]],
) -> Callable[[Floats], tuple[float, Floats]]:
    """Scores that separate the labels perfectly would drive the slope to infinity."""

    def penalised(parameters: Floats) -> tuple[float, Floats]:
        value, gradient = loss(parameters)
        value += _WEAK_PENALTY * float(parameters @ parameters) / 2
        return value, gradient + _WEAK_PENALTY * parameters

    return penalised
