"""Sets that fit in the registers of one program, which decides each without a sort."""

import triton
import triton.language as tl
from torch import Tensor

from fbeta._cuda.arithmetic import (
    INFINITY,
    clipped,
    complement_of_exp,
    double,
    load_values,
    probability,
)
from fbeta._cuda.band import band_ends, first_bracket, offset_of
from fbeta._cuda.expectation import include, store_best_cut, store_outcome
from fbeta._cuda.launching import ceil_div, launch, power_of_two
from fbeta._cuda.problem import EMPTY, LEAST_PEAK, B, Problem, load_nodes
from fbeta._cuda.summaries import are_faults, log_of_none, store_summaries
from fbeta._cuda.table import WIDTH, blank_table, own_set

_A_WARP = 32
_ITEMS_A_WARP = 512  # More would not fit its registers.
_ROUNDING = tl.constexpr(1e-9)  # Far more than any sum's relative error.


def cut_short(rows: Tensor, problem: Problem) -> Tensor:
    """The whole table."""
    count, size = rows.shape
    constants, nodes = problem.constants(rows)
    table = blank_table(rows)
    items = max(power_of_two(size), _A_WARP)
    form = problem.objective.over_union, problem.logits, items, nodes
    launch(
        _cut_short,
        (count,),
        rows,
        constants,
        table,
        size,
        *form,
        num_warps=ceil_div(items, _ITEMS_A_WARP),
    )
    return table


@triton.jit
def _threshold(p, start, offset):
    """The maximum of P_k / (k + offset). Newton's iteration rises to it, and then stands still."""
    previous = double(0.0)
    threshold = start
    while threshold > previous:
        previous = threshold
        is_above = p > threshold
        threshold = tl.sum(tl.where(is_above, p, 0.0)) / (offset + tl.sum(is_above.to(tl.int32)))
    return previous


@triton.jit(do_not_specialize=["size"])
def _cut_short(
    rows,
    constants,
    table,
    size,
    JACCARD: tl.constexpr,
    LOGITS: tl.constexpr,
    ITEMS: tl.constexpr,
    NODES: tl.constexpr,
):
    row = rows + own_set() * size
    entry = table + own_set() * WIDTH
    places = tl.arange(0, ITEMS)
    raw = tl.load(row + places, places < size, other=0.0)
    values = clipped(raw, places < size, LOGITS)
    p = probability(values.to(tl.float64), LOGITS)
    peak = tl.max(p)
    mass = tl.sum(p)
    squares = tl.sum(p * p)
    chance = complement_of_exp(log_of_none(p))
    likely = tl.sum((p > 0.5).to(tl.int32))
    faults = tl.sum(are_faults(raw, constants).to(tl.int32))
    store_summaries(entry, peak, mass, squares, likely, chance, faults)
    of_nothing = tl.load(constants + EMPTY) * (1 - chance)
    if peak <= tl.load(constants + LEAST_PEAK):
        store_outcome(entry, 0.0, of_nothing, INFINITY)
        return

    b = tl.load(constants + B)
    offset = offset_of(mass, b, JACCARD)
    start, _ = first_bracket(peak, mass, squares, offset)
    threshold = _threshold(p, start, offset)
    slack = threshold * _ROUNDING
    lower = threshold - slack
    bottom, top = band_ends(lower, threshold + slack, peak, mass, size, b, JACCARD, LOGITS)
    band = tl.where((values >= bottom) & (values <= top) & (p > 0), values, -INFINITY)
    above = tl.sum(((values > top) & (p > 0)).to(tl.int32)).to(tl.float64)

    nodes = load_nodes(constants, NODES)
    product = tl.full([NODES], 1.0, tl.float64)
    hits = tl.zeros([NODES], tl.float64)
    for place in range(size):
        value = load_values(row, place, size, LOGITS)
        item = probability(value.to(tl.float64), LOGITS)
        product, hits = include(product, hits, item, value > top, nodes[2], JACCARD)
    store_best_cut(entry, band, 1, top, above, product, hits, nodes, of_nothing, JACCARD, LOGITS)
