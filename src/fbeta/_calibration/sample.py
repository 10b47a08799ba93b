"""The labelled items that a calibration is fitted to."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fbeta._base.arithmetic import sums
from fbeta._base.types import Array, Floats, Ints

_BINS = 4096


@dataclass(frozen=True)
class Sample:
    """Flat arrays, in which one entry stands for one item or for several with a like score."""

    scores: Floats  # On the log-odds scale.
    weights: Floats  # Above zero, and in items: the priors are measured against them.
    positives: Floats  # The part of the weight that is positive.
    columns: Ints

    @classmethod
    def of(cls, scores: Floats, truth: Array, weights: Array | None, columns: Ints) -> Self:
        """A sample of single items."""
        if weights is None:
            return cls(scores, np.ones(len(scores)), truth.astype(np.float64), columns)
        kept = weights > 0
        weights = weights[kept].astype(np.float64)
        if 0 < weights.sum() < len(weights):  # They are shares, not counts.
            weights /= weights.mean()
        return cls(scores[kept], weights, weights * truth[kept], columns[kept])

    def take(self, index: Array) -> Self:
        """Some of the entries."""
        parts: tuple[Array, ...] = self.scores, self.weights, self.positives, self.columns
        return type(self)(*(part[index] for part in parts))

    def totals(self, values: Floats, count: int) -> Floats:
        """The sum of `values` in each of `count` columns."""
        if count == 1:
            return np.atleast_1d(values.sum())
        return sums(self.columns, values, count)

    def losses(self, log_odds: Floats) -> Floats:
        """Each entry's log loss."""
        softplus = np.maximum(log_odds, 0) + np.log1p(np.exp(-np.abs(log_odds)))
        return np.asarray(self.weights * softplus - self.positives * log_odds)

    def location_and_scale(self) -> tuple[float, float]:
        """A centre and a spread of the scores, which a few wild ones do not move."""
        some = self.scores[:: 1 + len(self.scores) // (16 * _BINS)]
        low, middle, high = np.quantile(some, [0.05, 0.5, 0.95], method="nearest")
        # Each is divided first, so that the difference cannot overflow.
        scale = (high / 4 - low / 4) or np.ptp(self.scores / 4) or 1
        return float(middle), float(scale)

    def pooled(self) -> Self:
        """All columns as one, in few entries."""
        columns = np.zeros_like(self.columns)
        return type(self)(self.scores, self.weights, self.positives, columns).binned(1)

    def binned(self, count: int) -> Self:
        """Long columns with near scores merged, so that a fit's cost stops growing."""
        if len(self.scores) <= 4 * _BINS * count:
            return self
        middle, scale = self.location_and_scale()
        # Bins are even near the middle and widen in the tails.
        spread = np.arcsinh((self.scores - middle) / scale)
        spread -= spread.min()
        spread *= (_BINS - 1) / (spread.max() or 1)
        cells = spread.astype(np.intp) + _BINS * self.columns
        weights = sums(cells, self.weights)
        moments = sums(cells, self.weights * self.scores)
        positives = sums(cells, self.positives)
        used = np.flatnonzero(weights)
        weights = weights[used]
        return type(self)(moments[used] / weights, weights, positives[used], used // _BINS)
