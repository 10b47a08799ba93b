"""The band in which a set's best cut lies (docs/math.md, "The band").

It rests on t, the maximum of P_k / (k + offset), which is the root of the convex function
surplus(s) = sum(max(p - s, 0)) - offset * s. A pass tallies that function at several trial points.
Its tangents then bound t from below, and a chord from above.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from fbeta._core import arithmetic
from fbeta._cuda import launching
from fbeta._cuda.arithmetic import INFINITY, STAGES, load_values, probability
from fbeta._cuda.launching import launch, parts_of_rows
from fbeta._cuda.problem import LEAST_PEAK, B, Problem
from fbeta._cuda.table import MASS, PEAK, SQUARES, WIDTH, own_part, own_set

TIE = tl.constexpr(arithmetic.TIE)
# Two nearly always suffice. A set whose bracket is narrow is not read again.
_PASSES = 3
_TRIALS = tl.constexpr(8)
# A set's tallies are rows of `_TRIALS`: the points, and then each part's counts and excesses.
_TALLY = tl.constexpr(2 * _TRIALS.value)
# The passes are in float32, which gaming cards run 64 times as fast. Sums of so many tiles, and
# the sigmoid above such a peak, move t by less than `_ROUNDING`.
_TILES_IN_FLOAT32 = tl.constexpr(64)
_SMALLEST_PEAK = tl.constexpr(2.0**-70)
_ROUNDING = tl.constexpr(2e-5)
_ITEMS_TO_SPARE = tl.constexpr(16.0)


def tally_thresholds(rows: Tensor, table: Tensor, problem: Problem) -> Tensor:
    """The tallies of the last pass, for `band_of_long_set`."""
    tiling = launching.TILING
    grid, span = parts_of_rows(rows)
    constants, _ = problem.constants(rows)
    # Zeros say nothing of t. They stand before the first pass, and for any that is skipped.
    shape = _PASSES + 1, grid[0], grid[1] + 1, _TALLY.value
    previous, *passes = rows.new_zeros(shape, dtype=torch.float64).unbind()
    form = problem.objective.over_union, problem.logits, tiling.tile, tiling.most_parts
    for tallies in passes:
        launch(_tally, grid, rows, table, constants, previous, tallies, rows.shape[1], span, *form)
        previous = tallies
    return previous


@triton.jit
def offset_of(mass, b, JACCARD: tl.constexpr):
    """The upper bound on c_k."""
    return mass if JACCARD else b * (mass + 1)


@triton.jit
def first_bracket(peak, mass, squares, offset):
    """Bounds on t from a set's summaries."""
    lower = tl.maximum(squares / (mass + offset), peak / (1 + offset))
    return lower, peak / (1 + peak * (offset / mass))


@triton.jit
def band_ends(lower, upper, peak, mass, size, b, JACCARD: tl.constexpr, LOGITS: tl.constexpr):
    """As float32 values: no item below the first is selected, and all above the second are.

    Rounding the ends moves no item to their wrong side, since the items are float32 too.
    """
    others = tl.maximum(mass - 1, 0.0)
    least_offset = others if JACCARD else b * tl.maximum(others, 1.0)
    # No smaller selection could win, even if all its items were as likely as the likeliest.
    fewest = tl.maximum(lower * least_offset / (peak - lower), 1.0)
    if JACCARD:
        union = tl.maximum(mass, fewest)
        margin = tl.where(union > 2, union * (union + 1) / ((union - 2) * (union - 2)), INFINITY)
    else:
        mean = fewest + b * (mass + 1)
        least = fewest + b * others
        margin = mean * (mean + 1) * (least + 3 * b) / (least * least * least)
    high = upper * (margin + (offset_of(mass, b, JACCARD) + size + 1) * (8 * TIE))
    has_top = high < 1
    if LOGITS:
        lower = tl.log(lower / (1 - lower))
        high = tl.log(high / (1 - high))
    return lower.to(tl.float32), tl.where(has_top, high.to(tl.float32), INFINITY)


@triton.jit
def band_of_long_set(
    entry,
    tallies,
    constants,
    size,
    JACCARD: tl.constexpr,
    LOGITS: tl.constexpr,
    MOST_PARTS: tl.constexpr,
):
    """The `band_ends`, for a program on the same grid as the tallies'."""
    b = tl.load(constants + B)
    lower, upper = _bracket(entry, tallies, b, JACCARD, MOST_PARTS)
    lower -= lower * _ROUNDING
    upper += upper * _ROUNDING
    peak = tl.load(entry + PEAK)
    return band_ends(lower, upper, peak, tl.load(entry + MASS), size, b, JACCARD, LOGITS)


@triton.jit
def _own_tallies(tallies):
    return tallies + own_set() * (tl.num_programs(1) + 1) * _TALLY + tl.arange(0, _TRIALS)


@triton.jit
def _bracket(entry, tallies, b, JACCARD: tl.constexpr, MOST_PARTS: tl.constexpr):
    """Bounds on t, up to `_ROUNDING`. All programs of a set find the same."""
    mass = tl.load(entry + MASS)
    offset = offset_of(mass, b, JACCARD)
    lower, upper = first_bracket(tl.load(entry + PEAK), mass, tl.load(entry + SQUARES), offset)

    points = tl.load(_own_tallies(tallies))
    part = tl.arange(0, MOST_PARTS)[:, None]
    of_parts = _own_tallies(tallies)[None, :] + (part + 1) * _TALLY
    exists = part < tl.num_programs(1)
    counts = tl.sum(tl.load(of_parts, exists, other=0.0), 0)
    excess = tl.sum(tl.load(of_parts + _TRIALS, exists, other=0.0), 0)
    if tl.min(points) > 0:  # They span the last bracket.
        tangents = (excess + counts * points) / (counts + offset)
        lower = tl.maximum(lower, tl.maximum(tl.min(points), tl.max(tangents)))
        upper = tl.minimum(upper, tl.max(points))
        surplus = excess - offset * points
        left = tl.max(tl.where(surplus >= 0, points, 0.0))
        right = tl.min(tl.where(surplus < 0, points, INFINITY))
        if (left > 0) & (right < INFINITY):
            rise = tl.min(tl.where(surplus >= 0, surplus, INFINITY))
            fall = tl.min(tl.where(surplus < 0, -surplus, INFINITY))
            upper = tl.minimum(upper, left + (right - left) * (rise / (rise + fall)))
    return lower, upper


@triton.jit
def _tally(
    rows,
    table,
    constants,
    previous,
    tallies,
    size,
    span,
    JACCARD: tl.constexpr,
    LOGITS: tl.constexpr,
    TILE: tl.constexpr,
    MOST_PARTS: tl.constexpr,
):
    entry = table + own_set() * WIDTH
    if tl.load(entry + PEAK) <= tl.maximum(tl.load(constants + LEAST_PEAK), _SMALLEST_PEAK):
        return
    lower, upper = _bracket(entry, previous, tl.load(constants + B), JACCARD, MOST_PARTS)
    steps = tl.arange(0, _TRIALS).to(tl.float64) / (_TRIALS - 1)
    points = (lower * tl.exp(steps * tl.log(upper / lower))).to(tl.float32)
    if tl.program_id(1) == 0:
        tl.store(_own_tallies(tallies), points)
    if upper - lower <= tl.maximum(lower * _ROUNDING, lower * _ITEMS_TO_SPARE / size):
        return

    row = rows + own_set() * size
    start, stop, _ = own_part(size, span)
    counts = tl.zeros([_TRIALS], tl.float64)
    excess = tl.zeros([_TRIALS], tl.float64)
    for run in range(start, stop, _TILES_IN_FLOAT32 * TILE):
        run_counts = tl.zeros([_TRIALS, TILE], tl.float32)
        run_excess = tl.zeros([_TRIALS, TILE], tl.float32)
        run_stop = tl.minimum(run + _TILES_IN_FLOAT32 * TILE, stop)
        for first in tl.range(run, run_stop, TILE, num_stages=STAGES):
            p = probability(load_values(row, first + tl.arange(0, TILE), stop, LOGITS), LOGITS)
            over = p[None, :] - points[:, None]
            run_counts += (over > 0).to(tl.float32)
            run_excess += tl.maximum(over, 0.0)
        counts += tl.sum(run_counts, 1).to(tl.float64)
        excess += tl.sum(run_excess, 1).to(tl.float64)
    of_part = _own_tallies(tallies) + (tl.program_id(1) + 1) * _TALLY
    tl.store(of_part, counts)
    tl.store(of_part + _TRIALS, excess)
