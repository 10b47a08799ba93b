"""The loops of a calibration's fit, each over all columns at once."""

import numpy as np

from fbeta._core.jit import bare_kernel, kernel, vector_kernel
from fbeta._core.types import Bools, Floats, Ints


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
