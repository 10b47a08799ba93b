"""The increasing functions that both kinds of calibration come down to."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fbeta._calibrate.odds import on_log_odds_scale, sigmoid
from fbeta._core.types import Array, Floats, Ints


@dataclass(frozen=True)
class Link:
    """From a score to calibrated log-odds: straight lines between knots, `slope` beyond them.

    Platt scaling has one knot, and isotonic regression one for each of its blocks.
    """

    knots: tuple[float, ...]
    log_odds: tuple[float, ...]
    slope: float

    def __call__(self, scores: Floats) -> Floats:
        """The calibrated log-odds."""
        return _through(scores, self.knots, self.log_odds, self.slope)

    def inverse(self, log_odds: Floats) -> Floats:
        """The scores that have these calibrated log-odds."""
        return _through(log_odds, self.log_odds, self.knots, 1 / self.slope)


class Line(NamedTuple):
    """One column's log-odds: ``slope * links[link](score) + intercept``."""

    link: int
    slope: float
    intercept: float


@dataclass(frozen=True)
class Curves:
    """The calibration of every column."""

    clip: tuple[float, float] | None  # For the log-odds of probabilities; None for raw scores.
    links: tuple[Link, ...]  # The shared link, then those of columns that have their own.
    lines: tuple[Line, ...] | None = None  # None for a vector.

    def log_odds(self, scores: Array, columns: Ints) -> Floats:
        """The calibrated log-odds of a user's scores. `columns` runs along their last axis."""
        links, slopes, intercepts = self.table()[:, columns]
        linked = self._each_link(on_log_odds_scale(scores, self.clip), links, inverse=False)
        return np.asarray(slopes * linked + intercepts)

    def scores_at(self, log_odds: Floats) -> Floats:
        """For each column, the user's score at which the calibrated log-odds reach a value."""
        links, slopes, intercepts = self.table()
        scores = self._each_link((log_odds - intercepts) / slopes, links, inverse=True)
        if self.clip is None:
            return scores
        low, high = self.clip
        return np.where(scores <= low, 0, sigmoid(np.minimum(scores, high)))

    def table(self) -> Floats:
        """The lines, with a row for each of their fields."""
        return np.array([*zip(*self.lines or [Line(0, 1, 0)], strict=True)], np.float64)

    def _each_link(self, values: Floats, links: Floats, *, inverse: bool) -> Floats:
        functions = [link.inverse if inverse else link for link in self.links]
        if len(functions) == 1:
            return functions[0](values)
        order = np.argsort(links.astype(np.min_scalar_type(len(functions))), kind="stable")
        starts = np.searchsorted(links[order], np.arange(1, len(functions)))
        result = np.empty(values.shape)
        for function, own in zip(functions, np.split(order, starts), strict=True):
            result[..., own] = function(values[..., own])
        return result


def _through(at: Floats, xs: tuple[float, ...], ys: tuple[float, ...], slope: float) -> Floats:
    with np.errstate(over="ignore"):  # Infinite log-odds are a probability of 0 or 1.
        if len(xs) == 1:
            return np.asarray(ys[0] + slope * (at - xs[0]))
        beyond_knots = at - np.clip(at, xs[0], xs[-1])
        return np.asarray(np.interp(at, xs, ys) + slope * beyond_knots)
