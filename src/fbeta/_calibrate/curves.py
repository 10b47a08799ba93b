"""The increasing curves from scores to log-odds that Platt scaling and isotonic regression give.

`Curves` applies them in NumPy alone, so that predicting need not wait for Numba to start.
`PackedLinks` does the same in a kernel, for fits that handle thousands of links at once.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from fbeta._core.arithmetic import logit, sigmoid
from fbeta._core.jit import kernel
from fbeta._core.types import Array, Floats, Ints

_CHUNK_ITEMS = 1 << 14
_SEARCHED_AT_ONCE = 128


@dataclass(frozen=True)
class Link:
    """A map from scores to calibrated log-odds: linear between knots, and of `slope` beyond them.

    Platt scaling has one knot, and isotonic regression one for each of its blocks.
    """

    knots: tuple[float, ...]
    log_odds: tuple[float, ...]
    slope: float

    def __call__(self, scores: Floats) -> Floats:
        return _interpolate(scores, self.knots, self.log_odds, self.slope)

    def inverse(self, log_odds: Floats) -> Floats:
        return _interpolate(log_odds, self.log_odds, self.knots, 1 / self.slope)


class Line(NamedTuple):
    """One column's adjustment: its log-odds are ``slope * links[link](score) + intercept``."""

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
        """Return the calibrated log-odds of a user's scores, whose last axis has these columns."""
        links, slopes, intercepts = self.line_table()[:, columns]
        linked = _apply_each(self.links, links, on_log_odds_scale(scores, self.clip))
        return np.asarray(slopes * linked + intercepts)

    def scores_at(self, log_odds: Floats) -> Floats:
        """Return, for each column, the user's score that has these calibrated log-odds."""
        links, slopes, intercepts = self.line_table()
        inverses = [link.inverse for link in self.links]
        scores = _apply_each(inverses, links, (log_odds - intercepts) / slopes)
        if self.clip is None:
            return scores
        low, high = self.clip
        return np.where(scores <= low, 0, sigmoid(np.minimum(scores, high)))

    def line_table(self) -> Floats:
        """Return the columns' links, slopes and intercepts, in three rows."""
        lines = self.lines or [Line(0, 1, 0)]
        return np.array([*zip(*lines, strict=True)], np.float64)


class PackedLinks(NamedTuple):
    """Several links in flat arrays. The knots of each lie between two of the `edges`."""

    edges: Ints
    knots: Floats
    log_odds: Floats
    slopes: Floats

    @classmethod
    def of(cls, links: Sequence[Link]) -> Self:
        return cls(
            edges=np.cumsum([0, *(len(link.knots) for link in links)]),
            knots=np.concatenate([link.knots for link in links], dtype=np.float64),
            log_odds=np.concatenate([link.log_odds for link in links], dtype=np.float64),
            slopes=np.array([link.slope for link in links], np.float64),
        )

    def link(self, number: int) -> Link:
        own = slice(self.edges[number], self.edges[number + 1])
        knots = tuple(self.knots[own].tolist())
        return Link(knots, tuple(self.log_odds[own].tolist()), float(self.slopes[number]))

    def __call__(self, scores: Floats, columns: Ints, lines: Floats | None = None) -> Floats:
        """Return the log-odds of flat scores.

        Each column takes the link of its own number, unless `lines` is a `Curves.line_table`.
        """
        if lines is None and len(self.slopes) == 1:
            return self.link(0)(scores)
        if lines is None:
            count = len(self.slopes)
            lines = np.array([np.arange(count), np.ones(count), np.zeros(count)])
        log_odds = np.empty(len(scores))
        parts = self.edges, self.knots, self.log_odds, self._gradients()
        _follow_links(scores, columns, lines, *parts, log_odds)
        return log_odds

    def _gradients(self) -> Floats:
        """Return the gradient from each knot to the next, and the link's slope at its last."""
        with np.errstate(all="ignore"):  # Between two links it means nothing, and is replaced.
            gradients = np.diff(self.log_odds, append=0) / np.diff(self.knots, append=0)
        gradients[self.edges[1:] - 1] = self.slopes
        return np.asarray(np.minimum(gradients, np.finfo(float).max))


def on_log_odds_scale(scores: Array, clip: tuple[float, float] | None) -> Floats:
    """Turn probabilities into log-odds within `clip`. Without one, the scores are raw, and stay."""
    if clip is None:
        # Kernels would compile anew for an array that is strided or read-only.
        return np.require(scores, np.float64, ["C", "W"])
    flat = scores.reshape(-1)
    log_odds = np.empty(len(flat))
    for part in cache_sized_slices(len(flat)):
        logit(flat[part]).clip(*clip, out=log_odds[part])
    return log_odds.reshape(scores.shape)


def cache_sized_slices(size: int) -> list[slice]:
    """Cut a flat array into slices so short that the steps of a formula stay in cache."""
    return [slice(start, start + _CHUNK_ITEMS) for start in range(0, size, _CHUNK_ITEMS)]


def _apply_each(
    functions: Sequence[Callable[[Floats], Floats]], chosen: Floats, values: Floats
) -> Floats:
    """Apply to each place on the last axis of `values` the function that is `chosen` for it."""
    if len(functions) == 1:
        return functions[0](values)
    order = np.argsort(chosen.astype(np.min_scalar_type(len(functions))), kind="stable")
    starts = np.searchsorted(chosen[order], np.arange(1, len(functions)))
    result = np.empty(values.shape)
    for function, own in zip(functions, np.split(order, starts), strict=True):
        result[..., own] = function(values[..., own])
    return result


def _interpolate(at: Floats, xs: tuple[float, ...], ys: tuple[float, ...], slope: float) -> Floats:
    with np.errstate(over="ignore"):  # Infinite log-odds are a probability of 0 or 1.
        if len(xs) == 1:
            return np.asarray(ys[0] + slope * (at - xs[0]))
        beyond_knots = at - np.clip(at, xs[0], xs[-1])
        return np.asarray(np.interp(at, xs, ys) + slope * beyond_knots)


@kernel
def _follow_links(
    scores: Floats,
    columns: Ints,
    lines: Floats,
    edges: Ints,
    knots: Floats,
    heights: Floats,
    gradients: Floats,
    log_odds: Floats,
) -> None:
    """Fill in each score's log-odds. The gradient at a link's last knot holds below its first."""
    found = np.empty(_SEARCHED_AT_ONCE, np.intp)
    lasts = np.empty(_SEARCHED_AT_ONCE, np.intp)
    for start in range(0, len(scores), _SEARCHED_AT_ONCE):
        some = scores[start : start + _SEARCHED_AT_ONCE]
        owners = columns[start : start + _SEARCHED_AT_ONCE]
        left = 0
        for at in range(len(some)):
            link = np.uintp(lines[0, np.uintp(owners[at])])
            found[at] = edges[link]
            lasts[at] = edges[link + np.uintp(1)] - 1
            left = max(left, lasts[at] - found[at])
        # The bisections advance together, so that their waits for memory overlap.
        while left > 0:
            step = (left + 1) >> 1
            for at in range(len(some)):
                tried = min(found[at] + step, lasts[at])
                found[at] += (tried - found[at]) * (knots[np.uintp(tried)] <= some[at])
            left -= step
        for at in range(len(some)):
            knot = np.uintp(found[at])
            column = np.uintp(owners[at])
            beyond = some[at] - knots[knot]
            height = heights[knot] + beyond * gradients[np.uintp(lasts[at]) if beyond < 0 else knot]
            log_odds[start + at] = lines[1, column] * height + lines[2, column]
