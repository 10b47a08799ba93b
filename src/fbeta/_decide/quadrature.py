"""Exact expected scores by quadrature (docs/math.md, "The expected score").

Writing 1/x as a sum of exponentials makes the expectation factorise over the items. This module has
the nodes and weights of that sum, and two kernels that use them: `score_edges` for the selections
that end in a band, and `expected_of_cells` for those that end at the cells of a long set.

Each rule has a relative error under 1e-14 on its range of x. For the trapezoid rule, the two cut
tails contribute about exp(-40) and exp(-36), and the step h a term of the order exp(-π² / h).
"""

import math
from functools import cache, lru_cache

import numpy as np
from numpy.polynomial.laguerre import laggauss, lagvander

from fbeta._core.arithmetic import TIE
from fbeta._core.jit import read_only, subkernel, vector_kernel
from fbeta._core.lanes import LANES, Lanes, floor, load, minimum, power_of_two, spread, total
from fbeta._core.measures import Overlap
from fbeta._core.narrowing import running_sums
from fbeta._core.types import Floats
from fbeta._decide.power_sums import ABOVE, BELOW, POWERS

# The rows of a table of nodes: t, its weight, and u = 1 - exp(-bt).
T, WEIGHT, U = range(3)
# A row of the `ladder` has `LANES` nodes, their weights, and the reach of the rule they are in.
REACH = 2 * LANES
# The rows of the work array. Items that are listed one by one are CHOSEN if they are above the
# band, and otherwise OTHERS. The BAND has distinct probabilities, descending, with the COPIES of
# each and the SCORES of stopping just before each, or after the last.
CHOSEN, OTHERS, BAND, COPIES, SCORES = range(5)
WORK_ROWS = 5

_STEP = 0.26
_FIRST = -3.6
_LAST_EXPONENT = 36
# The Gauss-Laguerre rules, by their number of nodes, and the ratio of x that each can cover.
_LAGUERRE_REACH = {16: 4.0, 32: 13.0}
_MOST_NODES = 160
_NODES_A_VECTOR = 8

_BELOW_ONE = 1 - 2.0**-53
_LN2 = math.log(2)
_TAYLOR = tuple(1 / math.factorial(m) for m in range(13, 0, -1))
_STEPS_WITHOUT_DRIFT = 32
_LARGEST_EXPONENT = 300.0  # A larger one could lead to subnormal numbers, which are slow.
_NEGLIGIBLE_EXPONENT = 40


# The nodes and weights.


@lru_cache(maxsize=256)
def nodes_for(objective: Overlap, size: int) -> Floats:
    """Return the nodes for any selection from a set of `size` items, in whole vectors.

    For F-beta the weights include the factor (1 + b) z of the formula.
    """
    b = objective.b
    size = max(size, 1)
    if objective.over_union:
        t, weight = reciprocal_rule(1, size, _NODES_A_VECTOR)
    else:
        t, weight = reciprocal_rule(1 + b, size * (1 + b), _NODES_A_VECTOR)
        weight = weight * (1 + b) * np.exp(-b * t)
    return read_only(np.array([t, weight, -np.expm1(-b * t)]))


def live_nodes(objective: Overlap, size: int, mass: float) -> Floats:
    """Leave out of `nodes_for` those at which the product over all the items has died away."""
    nodes = nodes_for(objective, size)
    exponents = (mass - 1) * nodes[U] - np.log(nodes[T] * (size + 1) * (1 + objective.b))
    return np.ascontiguousarray(nodes[:, exponents < _NEGLIGIBLE_EXPONENT])


def item_factors(p: Floats, t: Floats | float, b: float) -> Floats:
    """Return g = 1 - pu, each item's factor in the generating function of the positives."""
    return np.asarray((1 - p) + p * np.exp(-b * t))


@cache
def ladder() -> Floats:
    """Return ever longer rules for 1/x on [1, reach], each in rows that share their reach."""
    rules = []
    for count, reach in _LAGUERRE_REACH.items():
        # The rule is made exact at the geometric middle of the range.
        s, weight = _gauss_laguerre(count)
        rules.append((s / reach**0.5, weight / reach**0.5, reach))
    for count in range(max(_LAGUERRE_REACH) + LANES, _MOST_NODES + 1, LANES):
        reach = np.exp(_FIRST + (count - 1.01) * _STEP) / _LAST_EXPONENT
        rules.append((*reciprocal_rule(1, reach, LANES), reach))
    rows = [
        np.concatenate([t[at : at + LANES], weight[at : at + LANES], [reach]])
        for t, weight, reach in rules
        for at in range(0, len(t), LANES)
    ]
    end = np.full(REACH + 1, np.inf)
    return read_only(np.array([*rows, end]))


def reciprocal_rule(low: float, high: float, multiple_of: int = 1) -> tuple[Floats, Floats]:
    """Return nodes t and weights w with sum(w * exp(-x * t)) = 1/x for x in [low, high]."""
    last = np.log(_LAST_EXPONENT * high / low)
    needed = (last - _FIRST) / _STEP + 1
    count = multiple_of * int(np.ceil(needed / multiple_of))
    # This is the trapezoid rule in s, after a change of variable that makes both tails fall fast.
    s, step = np.linspace(_FIRST, last, count, retstep=True)
    t = np.exp(s - np.exp(-s)) / high
    return t, step * t * (1 + np.exp(-s))


def _gauss_laguerre(count: int) -> tuple[Floats, Floats]:
    """Return the nodes, and the weights for an integrand that includes its factor exp(-s)."""
    s, _ = laggauss(count)
    # NumPy's own weights lose two digits. Christoffel's sum of squares does not.
    squares = np.square(lagvander(s, count - 1)).sum(axis=1)
    return s, np.exp(s) / squares


# Selections that end in a band.


@subkernel
def score_edges(
    sums: Floats,
    work: Floats,
    lengths: tuple[int, int, int],
    large: float,
    mass: float,
    b: float,
    jaccard: bool,
    rules: Floats,
) -> None:
    """Fill in the SCORES, given the `lengths` of CHOSEN, OTHERS and BAND.

    Items below `large` are known by their power `sums`. Each item of the band must also be in
    OTHERS or in the sums BELOW. `mass` is the sum of all the probabilities.

    Each lane holds a node. Products are updated as ``x -= x * small``: a factor ``1 - small`` would
    round the same way for each of many equal probabilities, and drift.
    """
    chosen, others, distinct = lengths
    first = last = sums[ABOVE, 0] + chosen
    for edge in range(distinct):
        last += work[COPIES, edge]

    # The denominator falls below this range with a chance under 1e-26. Above it, the chance falls
    # faster than the rule's error grows, even for a Poisson count, which has the longest tail.
    deviation = math.sqrt(mass)
    fewest = mass - 11 * deviation if mass - 11 * deviation > 1 else 1.0
    least = (first if first > 1 else 1.0) + b * fewest
    if jaccard:
        least = first if first > fewest else fewest
    most = last + b * (mass + 2 * deviation + 4)
    rule = 0
    while rules[rule, REACH] * least < most:
        rule += 1

    tile = rule
    while rules[tile, REACH] == rules[rule, REACH]:
        nodes = rules[tile]
        t = load(nodes, 0, 0.0) * (1 / least)
        weight = load(nodes, LANES, 0.0) * (1 / least)
        z, u = decay(b * t)
        u = minimum(u, _BELOW_ONE)  # No factor may be 0.
        v = u if b == 1 else decay(t)[1]

        # There are two products, so that neither waits for its last step.
        product = second = spread(1.0)
        work[OTHERS, others] = 0.0
        for i in range(0, others, 2):
            product -= product * (work[OTHERS, np.uint64(i)] * u)
            second -= second * (work[OTHERS, np.uint64(i + 1)] * u)
        product *= second
        # Jaccard's product leaves out the selected items, and its hits are just their sum.
        within = 0.0 if jaccard else 1.0
        selected_u = within * u
        hits = log_small = spread(0.0)
        for m in range(POWERS if large else 0, 0, -1):
            log_small = u * (log_small + (sums[BELOW, m] + within * sums[ABOVE, m]) * (1 / m))
            hits = selected_u * hits + sums[ABOVE, m]
        hits *= product
        for i in range(chosen):
            loss = work[CHOSEN, i] * selected_u
            hits = (hits - hits * loss) + work[CHOSEN, i] * product
            product -= product * loss
        if not jaccard:
            weight *= (1 + b) * z

        size = first
        factor = weight
        steps = 0  # How many more times `factor` may be updated by multiplication.
        for edge in range(distinct + 1):
            if steps:
                factor -= factor * v
                steps -= 1
            else:
                factor = weight * decay(minimum(size * t + log_small, _LARGEST_EXPONENT))[0]
                steps = _STEPS_WITHOUT_DRIFT
            before = work[SCORES, edge] if tile > rule else 0.0
            work[SCORES, edge] = before + total(factor * hits)
            if edge == distinct:
                break
            p = work[BAND, edge]
            copies = work[COPIES, edge]
            size += copies
            if copies > 1:
                steps = 0
            x = p * u
            if not jaccard:
                hits += copies * p * product / (1.0 - x)
                continue
            hits += copies * p * product
            if p < large:
                series = 1 + x * (1 / 2 + x * (1 / 3 + x * (1 / 4 + x * (1 / 5 + x * (1 / 6)))))
                log_small -= copies * x * series
                steps = 0
            while p >= large and copies:
                odds = x / (1.0 - x)
                hits += hits * odds
                product += product * odds
                copies -= 1
        tile += 1


@subkernel
def chance_of_none(sums: Floats, work: Floats, lengths: tuple[int, int, int]) -> float:
    """Return the chance that no item is positive, from what `score_edges` takes."""
    exponent = 0.0
    for m in range(POWERS, 0, -1):
        exponent -= (sums[ABOVE, m] + sums[BELOW, m]) / m
    chance = math.exp(exponent)
    for row in range(2):
        for i in range(lengths[row]):
            chance -= chance * work[row, i]
    return chance


@subkernel
def best_edge(work: Floats, distinct: int, of_nothing: float) -> tuple[int, float, float]:
    """Return the first edge that ties with the best, the band's items before it, and its score.

    The edge is -1 if selecting nothing, which scores `of_nothing`, does as well.
    """
    best = of_nothing
    for edge in range(distinct + 1):
        best = work[SCORES, edge] if work[SCORES, edge] > best else best
    if of_nothing >= best * (1 - TIE):
        return -1, 0.0, of_nothing
    edge = 0
    count = 0.0
    while work[SCORES, edge] < best * (1 - TIE):
        count += work[COPIES, edge]
        edge += 1
    return edge, count, work[SCORES, edge] if work[SCORES, edge] < 1 else 1.0


@subkernel
def decay(x: Lanes) -> tuple[Lanes, Lanes]:
    """Return exp(-x) and 1 - exp(-x), each to the last digit or two, for x up to 700."""
    x = minimum(x, 700.0)
    # exp(-x) = 2 ** twos * exp(r), with r small enough for Taylor's series.
    twos = floor(0.5 - x * (1 / _LN2))
    r = twos * -_LN2 - x
    series = spread(0.0)
    for coefficient in _TAYLOR:
        series = series * r + coefficient
    scale = power_of_two(twos)
    change = scale * r * series
    return scale + change, (1.0 - scale) - change


# Selections that end at the edges of cells.


def expected_of_cells(objective: Overlap, sums: Floats, large: Floats) -> Floats:
    """Return the expected score of selecting no cell, the first, the first two, and so on.

    A row of `sums` is a cell's count and power sums. `large` is the probability of the cell's
    items if they are too large for the series, and then all equal; otherwise 0.
    """
    sizes = sums[:, 0].cumsum()
    total = float(sums[:, 1].sum())
    size = int(sizes[-1]) if len(sizes) else 0
    nodes = live_nodes(objective, size, total)
    is_large = large > 0
    small = running_sums(np.where(is_large[:, None], 0.0, sums[:, 1:]))
    listed = np.column_stack([large, sums[:, 0]])
    scores = _score_cells(sizes, small, listed, nodes, objective.b, objective.over_union)
    of_nothing = 0.0
    if objective.empty:
        of_nothing = objective.empty * chance_of_none_in_cells(sums, large)
    return np.append(of_nothing, scores)


def chance_of_none_in_cells(sums: Floats, large: Floats) -> float:
    """Return the chance that no item is positive, from what `expected_of_cells` takes."""
    is_large = large > 0
    series = sums[~is_large, 1:].sum(axis=0) / np.arange(1, POWERS + 1)
    with np.errstate(divide="ignore", under="ignore"):
        log_large = (sums[is_large, 0] * np.log1p(-large[is_large])).sum()
        return float(np.exp(log_large - series.sum()))


@vector_kernel
def _score_cells(
    sizes: Floats, small: Floats, large: Floats, nodes: Floats, b: float, jaccard: bool
) -> Floats:
    """Return the expected score of selecting the cells up to and including each one.

    `sizes` is the size of each such selection. `small` has running sums of the small items'
    powers. `large` has each cell's probability and count if its items are large, and else zeros.
    """
    count = nodes.shape[1]
    log_large = np.zeros(count)
    hits_large = np.zeros(count)
    u = nodes[U]
    for cell in range(len(sizes)):
        if large[cell, 0]:
            for q in range(count):
                log_large[q] += large[cell, 1] * _log_g(large[cell, 0], u[q], b * nodes[T, q])

    scores = np.empty(len(sizes))
    whole = small[-1]
    for cell in range(len(sizes)):
        p = large[cell, 0]
        copies = large[cell, 1]
        top = small[cell + 1]
        if p:
            for q in range(count):
                log_g = _log_g(p, u[q], b * nodes[T, q])
                hits_large[q] += copies * p * (1.0 if jaccard else math.exp(-log_g))
                log_large[q] -= copies * log_g if jaccard else 0.0
        # Jaccard's product leaves out the selected items, and its hits are just their sum.
        out, within = (1.0, 0.0) if jaccard else (0.0, 1.0)
        # The power sums of the items in the product (c), and of those selected (h).
        c1, c2, c3 = whole[0] - out * top[0], whole[1] - out * top[1], whole[2] - out * top[2]
        c4, c5, c6 = whole[3] - out * top[3], whole[4] - out * top[4], whole[5] - out * top[5]
        h1, h2, h3, h4, h5, h6 = top[0], top[1], top[2], top[3], top[4], top[5]
        score = 0.0
        size = sizes[cell]
        for q in range(count):
            x = u[q]
            log_small = x * (
                c1 + x * (c2 / 2 + x * (c3 / 3 + x * (c4 / 4 + x * (c5 / 5 + x * c6 / 6))))
            )
            hits = h1 + within * x * (h2 + x * (h3 + x * (h4 + x * (h5 + x * h6)))) + hits_large[q]
            score += nodes[WEIGHT, q] * hits * _exp(log_large[q] - log_small - size * nodes[T, q])
        scores[cell] = min(score, 1.0)
    return scores


@vector_kernel
def _log_g(p: float, u: float, bt: float) -> float:
    """Return log(1 - pu), by whichever of two forms keeps its digits."""
    return math.log1p(-p * u) if p * u < 0.5 else math.log(max(1 - p, 0.0) + p * math.exp(-bt))


@vector_kernel
def _exp(x: float) -> float:
    """Return exp(x) for x up to about 0, to the last digit or two. Unlike libm's, it vectorises."""
    x = x if x > -600 else -600.0
    # exp(x) = 2 ** twos * exp(r), with r small enough for Taylor's series.
    twos = np.rint(x * (1 / math.log(2)))
    r = x - twos * math.log(2)
    series = 1.0
    for m in range(13, 0, -1):
        series = 1 + series * (r * (1 / m))
    power_of_two = np.int64((np.int64(twos) + 1023) << 52).view(np.float64)  # From its bits.
    return float(series * power_of_two)
