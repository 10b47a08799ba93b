"""The expected score of each selection that ends in a band (docs/math.md, "The expected score").

Each lane holds a node of the quadrature. Products are updated as ``x -= x * small``: a factor
``1 - small`` would round the same way for each of many equal probabilities, and drift.
"""

import math

from fbeta._core.arithmetic import TIE
from fbeta._core.jit import subkernel
from fbeta._core.lanes import LANES, Lanes, floor, load, minimum, power_of_two, spread, total
from fbeta._core.types import Floats
from fbeta._decide.sets.quadrature import REACH
from fbeta._decide.sets.survey import ABOVE, BELOW, POWERS

# The rows of the work array. Items that are listed one by one are CHOSEN if they are above the
# band, and otherwise OTHERS. The BAND has distinct probabilities, descending, with the COPIES of
# each and the SCORES of stopping just before each, or after the last.
CHOSEN, OTHERS, BAND, COPIES, SCORES = range(5)
WORK_ROWS = 5
# The rows of the results: those of `Outcomes`.
COUNT, EXPECTED, NONE = range(3)

_BELOW_ONE = 1 - 2.0**-53
_LN2 = math.log(2)
_TAYLOR = tuple(1 / math.factorial(m) for m in range(13, 0, -1))
_STEPS_WITHOUT_DRIFT = 32
_NEGLIGIBLE = 300.0  # A larger exponent could lead to subnormal numbers, which are slow.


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
    """
    chosen, others, distinct = lengths
    first = last = sums[ABOVE, 0] + chosen
    for edge in range(distinct):
        last += work[COPIES, edge]

    # A range that the denominator seldom leaves, and then not so far that the rule's error shows.
    deviation = math.sqrt(mass)
    fewest = mass - 11 * deviation if mass - 11 * deviation > 1 else 1.0
    least = (first if first > 1 else 1.0) + b * fewest
    if jaccard:
        least = first if first > fewest else fewest
    most = last + b * (mass + 5 * deviation + 8)
    rule = 0
    while rules[rule, REACH] * least < most:
        rule += 1

    tile = rule
    while rules[tile, REACH] == rules[rule, REACH]:
        nodes = rules[tile]
        t = load(nodes, 0, 0.0) * (1 / least)
        weight = load(nodes, LANES, 0.0) * (1 / least)
        z, u = decay(b * t)
        u = minimum(u, _BELOW_ONE)  # So that no factor is 0.
        v = u if b == 1 else decay(t)[1]

        # Two products, so that neither waits for its last step.
        product = second = spread(1.0)
        work[OTHERS, others] = 0.0
        for i in range(0, others, 2):
            product -= product * (work[OTHERS, i] * u)
            second -= second * (work[OTHERS, i + 1] * u)
        product *= second
        # Jaccard's product leaves out the selected items, and its hits are just their sum.
        within = 0.0 if jaccard else 1.0
        selected_u = within * u
        hits = log_small = spread(0.0)
        for m in range(POWERS, 0, -1):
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
        steps = 0  # That `factor` can still take by multiplication.
        for edge in range(distinct + 1):
            if steps:
                factor -= factor * v
                steps -= 1
            else:
                factor = weight * decay(minimum(size * t + log_small, _NEGLIGIBLE))[0]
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
    """The chance that no item is positive."""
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
    """The first edge that ties with the best, the band's items before it, and its score.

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
    """exp(-x) and 1 - exp(-x), each to the last digit or two, for x up to 700."""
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
