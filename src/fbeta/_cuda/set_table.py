"""The two float64 tables that the kernels share, and the first pass, which summarises each set.

The constants hold the measure and its quadrature, since Triton would round a float argument to
float32. The table of results has a row for each set, which the first pass begins to fill.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from fbeta._core.devices import upload
from fbeta._core.measures import Overlap
from fbeta._core.types import Data, Floats
from fbeta._cuda import launching
from fbeta._cuda.launching import (
    STAGES,
    clipped,
    complement_of_exp,
    double,
    launch,
    log_complement,
    own_part,
    own_set,
    parts_of_rows,
    power_of_two,
    probability,
)

# The constants start with these, and go on with the nodes.
B, HIT, EMPTY, LEAST_PEAK, _BELOW_VALID, _ABOVE_VALID, _NODES = map(tl.constexpr, range(7))
_BELOW_ONE = 1 - 2.0**-53


class DeviceCriterion(NamedTuple):
    """What the kernels need to know, besides the values."""

    objective: Overlap
    logits: bool
    valid_range: tuple[float, float]  # Valid values lie strictly between these two.
    quadrature: Callable[[Overlap, int], Floats]  # Gives t, its weight and u, for a set's size.
    least_peak: float = 0.0  # Nothing is selected from a set whose peak is no higher.

    def constants(self, rows: Tensor) -> tuple[Tensor, int]:
        """Return the constants for sets of this length, and the number of nodes among them."""
        stream = torch.cuda.current_stream(rows.device) if rows.is_cuda else None
        return _upload_constants(self, power_of_two(rows.shape[-1]), rows.device, stream)


@lru_cache(maxsize=64)
def _upload_constants(
    criterion: DeviceCriterion, size: int, device: torch.device, _: object
) -> tuple[Tensor, int]:
    """Upload the constants. Each stream has its own, or it could read them before they arrive."""
    objective = criterion.objective
    t, weight, u = criterion.quadrature(objective, size)
    count = power_of_two(len(t))
    nodes = np.zeros((3, count))  # The spare ones have no weight.
    nodes[:, : len(t)] = t, weight, np.minimum(u, _BELOW_ONE)  # No factor 1 - pu may be 0.
    head = objective.b, objective.hit, objective.empty, criterion.least_peak, *criterion.valid_range
    return upload(np.append(head, nodes), device), count


@triton.jit
def load_nodes(constants, NODES: tl.constexpr):
    """Load the nodes t, their weights, and u = 1 - exp(-bt)."""
    first = constants + _NODES + tl.arange(0, NODES)
    return tl.load(first), tl.load(first + NODES), tl.load(first + 2 * NODES)


class TableColumns(NamedTuple):
    """Views of the columns of a table of results, on the device or on the host."""

    peak: Data
    mass: Data
    squares: Data
    likely: Data
    chance_of_any: Data
    faults: Data  # Above zero if some value is not allowed.
    selected: Data  # How many items; or negative, if the set's band did not fit its room.
    expected: Data
    cut: Data  # The items from this value up are selected.

    @classmethod
    def of(cls, table: Data) -> "TableColumns":
        return cls(*(table[..., column] for column in range(len(cls._fields))))


PEAK, MASS, SQUARES, LIKELY, CHANCE, FAULTS, SELECTED, EXPECTED, CUT, WIDTH = map(
    tl.constexpr, range(len(TableColumns._fields) + 1)
)
# A part's results are the table's first columns, with the log of the chance of none for `CHANCE`.
_SUMMARIES = tl.constexpr(FAULTS.value + 1)


def blank_table(rows: Tensor) -> Tensor:
    return rows.new_empty((len(rows), WIDTH.value), dtype=torch.float64)


@triton.jit
def store_summaries(entry, peak, mass, squares, likely, chance, faults):
    """Write the summaries to a set's row of the table, or to a part's."""
    tl.store(entry + PEAK, peak)
    tl.store(entry + MASS, mass)
    tl.store(entry + SQUARES, squares)
    tl.store(entry + LIKELY, likely)
    tl.store(entry + CHANCE, chance)
    tl.store(entry + FAULTS, faults)


@triton.jit
def store_outcome(entry, size, expected, cut):
    tl.store(entry + SELECTED, size)
    tl.store(entry + EXPECTED, expected)
    tl.store(entry + CUT, cut)


def summarise(rows: Tensor, criterion: DeviceCriterion) -> Tensor:
    """Return a new table, with each set's summaries and a count of its bad values."""
    tiling = launching.TILING
    grid, span = parts_of_rows(rows)
    constants, _ = criterion.constants(rows)
    of_parts = rows.new_empty((*grid, _SUMMARIES.value), dtype=torch.float64)
    table = blank_table(rows)
    size = rows.shape[1]
    launch(_summarise, grid, rows, constants, of_parts, size, span, criterion.logits, tiling.tile)
    launch(_merge_parts, grid[:1], of_parts, table, grid[1], tiling.most_parts, num_warps=1)
    return table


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


@triton.jit
def are_faults(raw, constants):
    """Find which of a user's values are not allowed."""
    wide = raw.to(tl.float32).to(tl.float64)
    return ~(
        (wide > tl.load(constants + _BELOW_VALID)) & (wide < tl.load(constants + _ABOVE_VALID))
    )


@triton.jit
def log_of_none(chances):
    """Return the log of the chance that none of these independent events happens."""
    return tl.sum(log_complement(tl.minimum(chances, double(1 - 2.0**-53))))
