"""The exact expected score of a selection, with a node of the quadrature in each lane.

At each node, `product` is that of g = 1 - pu over the items: for Jaccard, over those not selected.
`hits` is the product times the sum of p / g over the selected items: for Jaccard, of p
(docs/math.md, "The expected score").

A survey gathers these for a long set in fixed room (`_decide/power_sums.py`). Small items leave
their power sums, apart for those that are selected. Large ones are listed, and those that are not
selected get a minus sign.
"""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from fbeta._cuda import launching
from fbeta._cuda.launching import (
    INFINITY,
    STAGES,
    groups_of,
    launch,
    load_values,
    own_part,
    own_set,
    parts_of_rows,
)
from fbeta._cuda.set_table import MASS, WIDTH, DeviceCriterion, load_nodes, store_outcome

_POWERS = tl.constexpr(6)
_SMALL = tl.constexpr(1e-3)
_LIST_ROOM = tl.constexpr(1024)  # At most 1 / `_SMALL` items are large.
LIST_BYTES = 8 * _LIST_ROOM.value
# A part's sums: how many items are selected, their power sums, and those of the others.
_SUMS = tl.constexpr(1 + 2 * _POWERS.value)
# Each thread adds up so many neighbours first, and so keeps one of each sum in its registers.
_NEIGHBOURS = tl.constexpr(4)
_ALIGNMENT = 16


class SelectionSums(NamedTuple):
    """Room for what a survey finds in each set. Kernels take it whole."""

    sums: Tensor
    listed: Tensor
    lengths: Tensor

    @classmethod
    def blank(cls, rows: Tensor, parts: int) -> "SelectionSums":
        return cls(
            sums=rows.new_empty((len(rows), parts, _SUMS.value), dtype=torch.float64),
            listed=rows.new_empty((len(rows), _LIST_ROOM.value), dtype=torch.float64),
            lengths=rows.new_zeros(len(rows), dtype=torch.int32),
        )


def score_selections(
    rows: Tensor, table: Tensor, criterion: DeviceCriterion, marks: Tensor, may_have_marks: Tensor
) -> None:
    """Put each given selection's size and expected score into a table that has its summaries."""
    for group in groups_of(rows, LIST_BYTES):
        _score_group(rows[group], table[group], criterion, marks[group], may_have_marks[group])


def _score_group(
    rows: Tensor, table: Tensor, criterion: DeviceCriterion, marks: Tensor, may_have_marks: Tensor
) -> None:
    tiling = launching.TILING
    grid, span = parts_of_rows(rows)
    constants, nodes = criterion.constants(rows)
    survey = SelectionSums.blank(rows, grid[1])
    shared = table, may_have_marks, survey
    tiles = tiling.tile, is_aligned(rows)
    launch(_survey_marks, grid, rows, marks, *shared, rows.shape[1], span, *tiles)
    form = criterion.objective.over_union, tiling.most_parts, nodes
    launch(_score_marks, grid[:1], constants, *shared, grid[1], *form, num_warps=1)


@triton.jit(do_not_specialize_on_alignment=["table"])
def _survey_marks(
    rows,
    marks,
    table,
    may_have_marks,
    survey,
    size,
    span,
    TILE: tl.constexpr,
    ALIGNED: tl.constexpr,
):
    if not tl.load(may_have_marks + own_set()):
        return
    large = least_large(tl.load(table + own_set() * WIDTH + MASS))
    start, stop, part = own_part(size, span)
    sums = no_sums(TILE)
    for first in tl.range(start, stop, TILE, num_stages=STAGES):
        places = first + tile_places(TILE, ALIGNED)
        p = load_values(rows + own_set() * size, places, stop, False).to(tl.float64)
        is_marked = tl.load(marks + own_set() * size + places, places < stop, other=0) != 0
        is_large = p >= large
        sums = add_powers(sums, p, is_marked, is_large)
        if tl.max(is_large.to(tl.int32)) > 0:
            list_large(survey, p, is_marked, is_large)
    store_sums(survey, part, sums)


@triton.jit(do_not_specialize=["parts"], do_not_specialize_on_alignment=["table"])
def _score_marks(
    constants,
    table,
    may_have_marks,
    survey,
    parts,
    JACCARD: tl.constexpr,
    MOST_PARTS: tl.constexpr,
    NODES: tl.constexpr,
):
    entry = table + own_set() * WIDTH
    if not tl.load(may_have_marks + own_set()):
        store_outcome(entry, 0.0, 0.0, INFINITY)
        return
    t, weight, u = load_nodes(constants, NODES)
    size, _, hits = read_survey(survey, parts, u, JACCARD, MOST_PARTS)
    store_outcome(entry, size, expected_score(hits, size * t, weight), INFINITY)


@triton.jit
def expected_score(hits, exponent, weight):
    """Sum over the nodes. `exponent` is the size of the selection times t."""
    return tl.minimum(tl.sum(weight * hits * tl.exp(-exponent)), 1.0)


@triton.jit
def include(product, hits, p, is_selected, u, JACCARD: tl.constexpr):
    """Update the product and the hits for one more item.

    Multiplying by 1 - pu would round alike for equal items, and drift.
    """
    loss = (tl.where(is_selected, 0.0, p) if JACCARD else p) * u
    hits = (hits - hits * loss) + tl.where(is_selected, p, 0.0) * product
    return product - product * loss, hits


# The steps of a survey.


def is_aligned(rows: Tensor) -> bool:
    """Whether Triton knows that a thread can load its neighbours from these rows at once."""
    return rows.shape[1] % _ALIGNMENT == 0 and rows.data_ptr() % _ALIGNMENT == 0


@triton.jit
def tile_places(TILE: tl.constexpr, ALIGNED: tl.constexpr):
    """Lay out 0 to `TILE` with a row for each thread. Single loads must be a warp's neighbours."""
    threads = tl.arange(0, TILE // _NEIGHBOURS)[:, None]
    own = tl.arange(0, _NEIGHBOURS)[None, :]
    return threads * _NEIGHBOURS + own if ALIGNED else threads + own * (TILE // _NEIGHBOURS)


@triton.jit
def least_large(mass):
    """Return the probability from which an item is too large for the series."""
    return tl.maximum(mass, 1.0) * _SMALL


@triton.jit
def no_sums(TILE: tl.constexpr):
    """Return the zeros that `add_powers` starts from."""
    sums = (tl.zeros([TILE // _NEIGHBOURS], tl.int32),)
    for _ in tl.static_range(2 * _POWERS):
        sums += (tl.zeros([TILE // _NEIGHBOURS], tl.float64),)  # type: ignore[assignment]
    return sums


@triton.jit
def add_powers(sums, p, is_selected, is_large):
    """Add the small items of one more tile to the sums."""
    chosen = tl.where(is_selected & ~is_large, p, 0.0)
    others = tl.where(is_selected | is_large, 0.0, p)
    of_chosen = ()
    of_others = ()
    power = tl.full(p.shape, 1.0, tl.float64)
    for m in tl.static_range(_POWERS):
        of_chosen += (sums[1 + m] + tl.sum(chosen * power, 1),)  # type: ignore[assignment]
        of_others += (sums[1 + _POWERS + m] + tl.sum(others * power, 1),)  # type: ignore[assignment]
        power *= p
    return (sums[0] + tl.sum(is_selected.to(tl.int32), 1),) + of_chosen + of_others  # noqa: RUF005


@triton.jit
def list_large(survey, p, is_selected, is_large):
    """List a tile's large items. Their order varies between runs, and so may a last digit."""
    length = survey.lengths + own_set() + tl.zeros(p.shape, tl.int32)
    places = tl.atomic_add(length, 1, is_large, sem="relaxed")
    signed = tl.where(is_selected, p, -p)
    fits = is_large & (places < _LIST_ROOM)
    tl.store(survey.listed + own_set() * _LIST_ROOM + places, signed, fits)


@triton.jit
def store_sums(survey, part, sums):
    for index in tl.static_range(_SUMS):
        tl.store(survey.sums + part * _SUMS + index, tl.sum(sums[index]))


@triton.jit
def read_survey(survey, parts, u, JACCARD: tl.constexpr, MOST_PARTS: tl.constexpr):
    """Return the size of the selection, and its `product` and `hits` at each node."""
    part = tl.arange(0, MOST_PARTS)
    sums = survey.sums + (own_set() * parts + part) * _SUMS
    size = tl.sum(tl.load(sums, part < parts, other=0.0))
    exponent = tl.zeros_like(u)
    hits = tl.zeros_like(u)
    for m in tl.static_range(_POWERS, 0, -1):
        chosen = tl.sum(tl.load(sums + m, part < parts, other=0.0))
        others = tl.sum(tl.load(sums + _POWERS + m, part < parts, other=0.0))
        exponent = u * (exponent + (others if JACCARD else others + chosen) / m)
        hits = chosen + hits * (0.0 if JACCARD else u)
    product = tl.exp(-exponent)
    hits *= product
    for place in range(tl.minimum(tl.load(survey.lengths + own_set()), _LIST_ROOM)):
        signed = tl.load(survey.listed + own_set() * _LIST_ROOM + place)
        product, hits = include(product, hits, tl.abs(signed), signed > 0, u, JACCARD)
    return size, product, hits
