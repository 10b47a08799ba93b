"""The increasing functions that both kinds of calibration come down to.

Many links in flat arrays, so that a fit need not visit columns one by one.

The loops of a calibration's fit, each over all columns at once.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from fbeta._calibrate.odds import on_log_odds_scale, sigmoid
from fbeta._core.jit import bare_kernel, kernel, vector_kernel
from fbeta._core.types import Array, Bools, Floats, Ints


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


class Links(NamedTuple):
    """The fields of several `Link`s. The knots of each lie between two of the `edges`."""

    edges: Ints
    knots: Floats
    log_odds: Floats
    slopes: Floats

    @classmethod
    def of(cls, links: Sequence[Link]) -> Self:
        """These links, end to end."""
        return cls(
            edges=np.cumsum([0, *(len(link.knots) for link in links)]),
            knots=np.concatenate([link.knots for link in links], dtype=np.float64),
            log_odds=np.concatenate([link.log_odds for link in links], dtype=np.float64),
            slopes=np.array([link.slope for link in links], np.float64),
        )

    @property
    def sizes(self) -> Ints:
        """How many knots each has."""
        return np.diff(self.edges)

    def link(self, number: int) -> Link:
        """One of them."""
        own = slice(self.edges[number], self.edges[number + 1])
        knots = tuple(self.knots[own].tolist())
        return Link(knots, tuple(self.log_odds[own].tolist()), float(self.slopes[number]))

    def __call__(self, scores: Floats, columns: Ints, lines: Floats | None = None) -> Floats:
        """The log-odds of flat scores.

        Each column has the link of its own number, unless there is a `Curves.table` of `lines`.
        """
        if lines is None:
            count = len(self.slopes)
            lines = np.array([np.arange(count), np.ones(count), np.zeros(count)])
        log_odds = np.empty(len(scores))
        parts = self.edges, self.knots, self.log_odds, self._gradients()
        follow_links(scores, columns, lines, *parts, log_odds)
        return log_odds

    def _gradients(self) -> Floats:
        """From each knot to the next."""
        with np.errstate(all="ignore"):  # Between two links it means nothing, and is replaced.
            gradients = np.diff(self.log_odds, append=0) / np.diff(self.knots, append=0)
        gradients[self.edges[1:] - 1] = self.slopes
        return np.asarray(np.minimum(gradients, np.finfo(float).max))


@bare_kernel
def survey_columns(scores: Floats, columns: Ints, sizes: Ints, low: Floats, high: Floats) -> None:
    """Count each column's scores, and find the lowest and the highest."""
    for at in range(len(scores)):
        column = np.uintp(columns[at])
        sizes[column] += 1
        low[column] = min(low[column], scores[at])
        high[column] = max(high[column], scores[at])


@bare_kernel
def find_bins(
    spread: Floats, columns: Ints, low: Floats, density: Floats, edges: Ints, bins: Ints
) -> None:
    """Each item's bin. A column's bins are even in `spread`, and numbered between two `edges`."""
    for at in range(len(spread)):
        column = np.uintp(columns[at])
        within = int((spread[at] - low[column]) * density[column])
        bins[at] = min(edges[column] + max(within, 0), edges[column + 1] - 1)


@bare_kernel
def add_to_bins(
    bins: Ints, scores: Floats, weights: Floats, positives: Floats, totals: Floats
) -> None:
    """Add to each bin's weight, weighted score and positive weight."""
    for at in range(len(bins)):
        row = np.uintp(bins[at])
        totals[row, 0] += weights[at]
        totals[row, 1] += weights[at] * scores[at]
        totals[row, 2] += positives[at]


@vector_kernel
def sum_derivatives(
    edges: Ints, scores: Floats, weights: Floats, positives: Floats, proba: Floats, sums: Floats
) -> None:
    """The gradient and the Hessian of each column's log loss, in a slope and an intercept.

    The rows of `sums` are the gradient, and then the Hessian's upper triangle.
    """
    for column in range(len(edges) - 1):
        by_slope = by_intercept = squares = cross = ones = 0.0
        for at in range(np.uintp(edges[column]), np.uintp(edges[column + 1])):
            expected = weights[at] * proba[at]
            residual = expected - positives[at]
            variance = expected * (1 - proba[at])
            by_slope += residual * scores[at]
            by_intercept += residual
            squares += variance * scores[at] * scores[at]
            cross += variance * scores[at]
            ones += variance
        sums[0, column] = by_slope
        sums[1, column] = by_intercept
        sums[2, column] = squares
        sums[3, column] = cross
        sums[4, column] = ones


@kernel
def pool_violators(
    found: Floats, size: Floats, columns: Ints, tolerance: float, is_start: Bools
) -> None:
    """Isotonic regression of the rates ``found / size`` in each column: mark where blocks start.

    `found` and `size` are used up: a block's totals gather at its start.
    """
    previous = np.empty(len(size), np.intp)
    last = -1
    for at in range(len(size)):
        block = at
        is_start[at] = True
        while last >= 0 and columns[last] == columns[block]:
            if found[block] / size[block] > found[last] / size[last] * (1 + tolerance):
                break
            found[last] += found[block]
            size[last] += size[block]
            is_start[block] = False
            block = last
            last = previous[last]
        previous[block] = last
        last = block


@bare_kernel
def follow_links(
    scores: Floats,
    columns: Ints,
    lines: Floats,
    edges: Ints,
    knots: Floats,
    heights: Floats,
    gradients: Floats,
    log_odds: Floats,
) -> None:
    """Each score's log-odds. `lines` has the link, the slope and the intercept of each column.

    The gradient at a link's last knot also holds below its first.
    """
    for at in range(len(scores)):
        score = scores[at]
        column = np.uintp(columns[at])
        link = np.uintp(lines[0, column])
        knot = edges[link]
        left = edges[link + np.uintp(1)] - knot
        last = knot + left - 1
        while left > 1:  # A bisection without branches, which scores in no order would mislead.
            half = left >> 1
            knot += half * (knots[np.uintp(knot + half)] <= score)
            left -= half
        beyond = score - knots[np.uintp(knot)]
        gradient = gradients[np.uintp(last if beyond < 0 else knot)]
        height = heights[np.uintp(knot)] + beyond * gradient
        log_odds[at] = lines[1, column] * height + lines[2, column]
