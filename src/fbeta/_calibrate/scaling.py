"""Temperature scaling with a shift for each channel or class, which a set rule may carry."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from fbeta._calibrate.regression import (
    LogisticModel,
    log_losses,
    residuals_and_variances,
    solve_with_prior,
)
from fbeta._core.arithmetic import ratio, softmax, sums
from fbeta._core.jit import as_floats
from fbeta._core.sets import Grid
from fbeta._core.types import Array, Bools, Floats, Ints
from fbeta._data.backends.backend import InMemory
from fbeta._data.task import ClassTask, Task

# Probabilities are held this far from 0 and 1, which is about the last digit of a float32 near 1.
EDGE = 1e-7
# Without this prior, scores that separate the labels would drive the slope to infinity.
_WEAK_PRECISION = 0.1
# The prior on each shift matters only for a channel with a handful of positives.
_SHIFT_PRECISION = 2.1


class Scaling(NamedTuple):
    """Log-odds, or the logs of exclusive classes' probabilities, times `slope` plus a shift."""

    slope: float
    shifts: tuple[float, ...]  # One for all, or one for each place along `axis`.
    axis: int | None = None

    def of_labels(self, scores: InMemory, logits: bool) -> Array:
        """Return the calibrated log-odds of each stored item."""
        log_odds = clipped_log_odds(scores.items, logits)
        log_odds *= self.slope
        log_odds += along_axis(scores, np.array(self.shifts, log_odds.dtype), self.axis)
        return log_odds

    def of_classes(self, p: Floats, is_kept: Bools) -> Floats:
        """Return the kept classes' calibrated probabilities, given that the truth is among them."""
        logs = clipped_logs(p[is_kept])
        logs *= self.slope
        logs += np.array(self.shifts, logs.dtype)[is_kept, None]
        return as_floats(softmax(logs, axis=0))


class ScalingSample(NamedTuple):
    """Labelled items to fit a scaling to. The last axis of each array runs over the items."""

    scores: Floats  # Log-odds; or the logs of probabilities, with a row for each class.
    truth: Array
    weights: Floats
    channels: Array  # Each item's channel; or whether each class is present in the item's set.

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        return cls(*(np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True)))

    def counting_weights(self) -> Floats:
        """Return weights with a mean of 1, since the priors are measured against the items."""
        return ratio(self.weights * len(self.weights), self.weights.sum())


def fit_label_scaling(sample: ScalingSample, channel_count: int, axis: int | None) -> Scaling:
    """Fit Platt scaling, with each channel's intercept drawn towards the common one."""
    spread = float(sample.scores.std()) or 1.0
    weights = sample.counting_weights()
    scores = sample.scores.astype(np.float64) / spread
    model = _SharedSlope(scores, sample.channels, weights, weights * sample.truth)
    precision = np.repeat([_WEAK_PRECISION, _SHIFT_PRECISION], [2, channel_count])
    log_slope, common, *own = model.fit(precision)[0].tolist()
    return Scaling(math.exp(log_slope) / spread, tuple(common + each for each in own), axis)


def fit_class_scaling(sample: ScalingSample, axis: int) -> Scaling:
    """Fit a temperature and a bias for each class, among the classes that are present."""
    class_count = len(sample.scores)
    model = _Softmax(
        logs=sample.scores.astype(np.float64),
        offsets=np.where(sample.channels, 0.0, -np.inf),
        is_true=sample.truth == np.arange(class_count)[:, None],
        weights=sample.counting_weights(),
    )
    precision = np.repeat([_WEAK_PRECISION, _SHIFT_PRECISION], [1, class_count])
    log_slope, *shifts = model.fit(precision)[0].tolist()
    return Scaling(math.exp(log_slope), tuple(shifts), axis)


# Both models fit the log of the slope, which keeps the slope positive. Its second derivative then
# gains the first as a further term. That term is taken as positive, so that every step descends.


@dataclass(frozen=True)
class _SharedSlope(LogisticModel):
    """The coefficients are the log of the slope, a common intercept, and each channel's own.

    There may be very many channels, but no two share an item. Their block of the Hessian is thus
    diagonal, and equals the common intercept's row, so only the first two rows are stored.
    """

    scores: Floats
    channels: Ints
    weights: Floats
    positives: Floats

    def predict(self, coefficients: Floats) -> Floats:
        log_slope, common, own = np.split(coefficients[0], [1, 2])
        return np.asarray(np.exp(log_slope) * self.scores + (common + own)[self.channels])

    def losses(self, predictions: Floats) -> Floats:
        return np.array([log_losses(predictions, self.weights, self.positives).sum()])

    def derivatives(self, coefficients: Floats, predictions: Floats) -> tuple[Floats, Floats]:
        scaled = np.exp(coefficients[0, 0]) * self.scores

        def times_design(values: Floats) -> Floats:
            by_channel = sums(self.channels, values, coefficients.shape[1] - 2)
            return np.append([values @ scaled, by_channel.sum()], by_channel)

        residuals, variances = residuals_and_variances(predictions, self.weights, self.positives)
        gradient = times_design(residuals)
        rows = np.array([times_design(variances * scaled), times_design(variances)])
        rows[0, 0] += abs(gradient[0])
        return gradient[None], rows[None]

    def newton_step(
        self, coefficients: Floats, gradients: Floats, hessians: Floats, precision: Floats
    ) -> Floats:
        """Eliminate the channels' own intercepts, and solve for the two shared coefficients."""
        corner, border = np.split(hessians[0], [2], axis=1)
        by_shared, by_own = np.split(gradients[0], [2])
        diagonal = border[1] + precision[2:]
        factors = border / diagonal
        reduced = corner - factors @ border.T
        shared = solve_with_prior(reduced, precision[:2], by_shared - factors @ by_own)
        own = (by_own - shared @ border) / diagonal
        return np.append(shared, own)[None]


@dataclass(frozen=True)
class _Softmax(LogisticModel):
    """The coefficients are the log of the slope, and each class's bias. Classes are the rows."""

    logs: Floats
    offsets: Floats
    is_true: Bools
    weights: Floats

    def predict(self, coefficients: Floats) -> Floats:
        log_slope, biases = np.split(coefficients[0], [1])
        return softmax(np.exp(log_slope) * self.logs + biases[:, None] + self.offsets, axis=0)

    def losses(self, predictions: Floats) -> Floats:
        of_truth = np.maximum((predictions * self.is_true).sum(axis=0), np.finfo(float).tiny)
        return np.array([-self.weights @ np.log(of_truth)])

    def derivatives(self, coefficients: Floats, predictions: Floats) -> tuple[Floats, Floats]:
        scaled = np.exp(coefficients[0, 0]) * self.logs
        centred = scaled - (predictions * scaled).sum(axis=0)
        expected = self.weights * predictions
        residuals = expected - self.weights * self.is_true
        gradient = np.append(np.vdot(residuals, scaled), residuals.sum(axis=1))

        hessian = np.empty((len(gradient), len(gradient)))
        hessian[0, 0] = np.vdot(expected, centred**2) + abs(gradient[0])
        hessian[0, 1:] = hessian[1:, 0] = (expected * centred).sum(axis=1)
        hessian[1:, 1:] = np.diag(expected.sum(axis=1)) - expected @ predictions.T
        return gradient[None], hessian[None]


def clipped_log_odds(scores: Array, logits: bool) -> Floats:
    """Return the log-odds in a new array, of float32 unless the scores are wider."""
    floats = as_floats(scores)
    if logits:
        return floats.copy()
    p = np.clip(floats, EDGE, 1 - EDGE)
    return np.asarray(np.log(p / (1 - p)))


def clipped_logs(p: Floats) -> Floats:
    return np.asarray(np.log(np.maximum(p, EDGE)))


def shift_axis(task: Task) -> int | None:
    """Return the axis of the scores whose places differ in kind: classes, channels or labels."""
    if isinstance(task, ClassTask):
        return task.classes.axis
    if task.average == "samples":
        return 1
    if isinstance(task.sets, Grid) and len(task.sets.set_axes) == 2:
        return task.sets.set_axes[1]
    return None


def along_axis(scores: InMemory, per_channel: Array, axis: int | None) -> Array:
    """Shape the values of the places along `axis` to broadcast against the stored items."""
    if axis is None:
        return per_channel.reshape(())
    if axis == len(scores.shape) - 1:
        return scores.for_each_column(per_channel)
    return per_channel.reshape(-1, *[1] * (len(scores.shape) - 1 - axis))
