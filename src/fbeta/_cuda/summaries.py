"""The first pass: each set's peak, totals and chance of any positive, and a check of its values."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from fbeta._cuda import launching
from fbeta._cuda.arithmetic import (
    STAGES,
    clipped,
    complement_of_exp,
    double,
    log_complement,
    probability,
)
from fbeta._cuda.launching import launch, parts_of_rows
from fbeta._cuda.problem import ABOVE_VALID, BELOW_VALID, Problem
from fbeta._cuda.table import (
    CHANCE,
    FAULTS,
    LIKELY,
    MASS,
    PEAK,
    SQUARES,
    WIDTH,
    blank_table,
    own_part,
    own_set,
)

# A part's results are the table's first columns, with the log of the chance of none for `CHANCE`.
_SUMMARIES = tl.constexpr(FAULTS.value + 1)


def summarise(rows: Tensor, problem: Problem) -> Tensor:
    """A table with its summaries filled in."""
    tiling = launching.TILING
    grid, span = parts_of_rows(rows)
    constants, _ = problem.constants(rows)
    of_parts = rows.new_empty((*grid, _SUMMARIES.value), dtype=torch.float64)
    table = blank_table(rows)
    size = rows.shape[1]
    launch(_summarise, grid, rows, constants, of_parts, size, span, problem.logits, tiling.tile)
    launch(_merge_parts, grid[:1], of_parts, table, grid[1], tiling.most_parts, num_warps=1)
    return table


@triton.jit
def are_faults(raw, constants):
    """Which of a user's values are not allowed."""
    wide = raw.to(tl.float32).to(tl.float64)
    return ~((wide > tl.load(constants + BELOW_VALID)) & (wide < tl.load(constants + ABOVE_VALID)))


@triton.jit
def log_of_none(chances):
    """The log of the chance that none of these independent events happens."""
    return tl.sum(log_complement(tl.minimum(chances, double(1 - 2.0**-53))))


@triton.jit
def store_summaries(entry, peak, mass, squares, likely, chance, faults):
    """Into a row of the table, or a part's."""
    tl.store(entry + PEAK, peak)
    tl.store(entry + MASS, mass)
    tl.store(entry + SQUARES, squares)
    tl.store(entry + LIKELY, likely)
    tl.store(entry + CHANCE, chance)
    tl.store(entry + FAULTS, faults)


@triton.jit
def _summarise(rows, constants, of_parts, size, span, LOGITS: tl.constexpr, TILE: tl.constexpr):
    row = rows + own_set() * size
    start, stop, part = own_part(size, span)
    peak = tl.zeros([TILE], tl.float64)
    mass = tl.zeros([TILE], tl.float64)
    squares = tl.zeros([TILE], tl.float64)
    chance = tl.zeros([TILE], tl.float64)
    likely = tl.zeros([TILE], tl.int32)
    faults = tl.zeros([TILE], tl.int32)
    for first in tl.range(start, stop, TILE, num_stages=STAGES):
        places = first + tl.arange(0, TILE)
        raw = tl.load(row + places, places < stop, other=0.0)
        p = probability(clipped(raw, places < stop, LOGITS).to(tl.float64), LOGITS)
        peak = tl.maximum(peak, p)
        mass += p
        squares += p * p
        chance += p * (1 - chance)
        likely += (p > 0.5).to(tl.int32)
        faults += are_faults(raw, constants).to(tl.int32)
    store_summaries(
        of_parts + part * _SUMMARIES,
        tl.max(peak),
        tl.sum(mass),
        tl.sum(squares),
        tl.sum(likely),
        log_of_none(chance),
        tl.sum(faults),
    )


@triton.jit(do_not_specialize=["parts"])
def _merge_parts(of_parts, table, parts, MOST_PARTS: tl.constexpr):
    part = tl.arange(0, MOST_PARTS)
    entries = of_parts + (own_set() * parts + part) * _SUMMARIES
    exists = part < parts
    store_summaries(
        table + own_set() * WIDTH,
        tl.max(tl.load(entries + PEAK, exists, other=0.0)),
        tl.sum(tl.load(entries + MASS, exists, other=0.0)),
        tl.sum(tl.load(entries + SQUARES, exists, other=0.0)),
        tl.sum(tl.load(entries + LIKELY, exists, other=0.0)),
        complement_of_exp(tl.sum(tl.load(entries + CHANCE, exists, other=0.0))),
        tl.sum(tl.load(entries + FAULTS, exists, other=0.0)),
    )
