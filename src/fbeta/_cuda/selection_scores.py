"""Exact expected scores, with a node of the quadrature a lane (docs/math.md, "The expected score").

At each node, `product` is that of g = 1 - pu over the items: for Jaccard, over those not selected.
`hits` is the product times the sum of p / g over the selected items: for Jaccard, of p.

All that a long set's expected score needs, in fixed room (docs/math.md, "Power sums").

Small items leave their power sums, apart for those that are selected. Large ones are listed, and
those that are not selected with a minus sign.
"""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from fbeta._cuda.launching import INFINITY, TIE, double, log_complement, probability
from fbeta._cuda.set_table import CUT, EXPECTED, SELECTED, own_set


@triton.jit
def include(product, hits, p, is_selected, u, JACCARD: tl.constexpr):
    """With one more item. A factor 1 - pu would round alike for equal items, and drift."""
    loss = (tl.where(is_selected, 0.0, p) if JACCARD else p) * u
    hits = (hits - hits * loss) + tl.where(is_selected, p, 0.0) * product
    return product - product * loss, hits


@triton.jit
def expected_score(hits, exponent, weight):
    """`exponent` is the size of the selection times t."""
    return tl.minimum(tl.sum(weight * hits * tl.exp(-exponent)), 1.0)


@triton.jit
def store_best_cut(
    entry,
    band,
    copies,
    top,
    size,
    product,
    hits,
    nodes,
    of_nothing,
    JACCARD: tl.constexpr,
    LOGITS: tl.constexpr,
):
    """Start from the `size` items above `top`, and add the band's, a whole tie at a time.

    `band` has values in any order, with -inf for a gap, and each stands for some `copies`.
    """
    t, weight, u = nodes
    score = expected_score(hits, size * t, weight)
    is_better = score * (1 - TIE) > of_nothing
    best = tl.where(is_better, score, of_nothing)
    best_size = tl.where(is_better, size, 0.0)
    just_above = top.to(tl.float64) + tl.abs(top).to(tl.float64) * 2.0**-30 + double(1e-300)
    cut = tl.where(is_better, just_above, INFINITY)

    freed = tl.zeros_like(t)  # The log of the factors that Jaccard's product has since lost.
    value = tl.max(band)
    while value > -INFINITY:
        tied = tl.sum(tl.where(band == value, copies, 0)).to(tl.float64)
        p = probability(value.to(tl.float64), LOGITS)
        size += tied
        if JACCARD:
            hits += tied * p * product
            freed += tied * log_complement(p * u)
        else:
            hits += tied * p * product / (1 - p * u)
        score = expected_score(hits, size * t + freed, weight)
        if score * (1 - TIE) > best:
            best = score
            best_size = size
            cut = value.to(tl.float64)
        value = tl.max(tl.where(band < value, band, -INFINITY))
    store_outcome(entry, best_size, best, cut)


@triton.jit
def store_outcome(entry, size, expected, cut):
    """Into a set's row of the table."""
    tl.store(entry + SELECTED, size)
    tl.store(entry + EXPECTED, expected)
    tl.store(entry + CUT, cut)


_POWERS = tl.constexpr(6)
_SMALL = tl.constexpr(1e-3)
_LIST_ROOM = tl.constexpr(1024)  # At most 1 / `_SMALL` items are large.
# A part's sums: how many items are selected, their power sums, and those of the others.
_SUMS = tl.constexpr(1 + 2 * _POWERS.value)
# Each thread adds up so many neighbours first, and so keeps one of each sum in its registers.
NEIGHBOURS = tl.constexpr(4)
_ALIGNMENT = 16
LIST_BYTES = 8 * _LIST_ROOM.value


class Survey(NamedTuple):
    """Room for each set's findings. Kernels take it whole."""

    sums: Tensor
    listed: Tensor
    lengths: Tensor

    @classmethod
    def blank(cls, rows: Tensor, parts: int) -> "Survey":
        """For a pass over these rows."""
        return cls(
            sums=rows.new_empty((len(rows), parts, _SUMS.value), dtype=torch.float64),
            listed=rows.new_empty((len(rows), _LIST_ROOM.value), dtype=torch.float64),
            lengths=rows.new_zeros(len(rows), dtype=torch.int32),
        )


@triton.jit
def least_large(mass):
    """The probability from which an item is too large for the series."""
    return tl.maximum(mass, 1.0) * _SMALL


def is_aligned(rows: Tensor) -> bool:
    """Whether Triton knows that a thread can load its neighbours from these rows at once."""
    return rows.shape[1] % _ALIGNMENT == 0 and rows.data_ptr() % _ALIGNMENT == 0


@triton.jit
def tile_places(TILE: tl.constexpr, ALIGNED: tl.constexpr):
    """0 to `TILE`, with a row for each thread. Single loads must be a warp's neighbours."""
    threads = tl.arange(0, TILE // NEIGHBOURS)[:, None]
    own = tl.arange(0, NEIGHBOURS)[None, :]
    return threads * NEIGHBOURS + own if ALIGNED else threads + own * (TILE // NEIGHBOURS)


@triton.jit
def no_sums(TILE: tl.constexpr):
    """What `add_powers` starts from."""
    sums = (tl.zeros([TILE // NEIGHBOURS], tl.int32),)
    for _ in tl.static_range(2 * _POWERS):
        sums += (tl.zeros([TILE // NEIGHBOURS], tl.float64),)  # type: ignore[assignment]
    return sums


@triton.jit
def add_powers(sums, p, is_selected, is_large):
    """The sums, with those of one more tile."""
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
def store_sums(survey, part, sums):
    """At the end of a part."""
    for index in tl.static_range(_SUMS):
        tl.store(survey.sums + part * _SUMS + index, tl.sum(sums[index]))


@triton.jit
def list_large(survey, p, is_selected, is_large):
    """Their order varies from run to run, and with it the last digit of an expected score."""
    length = survey.lengths + own_set() + tl.zeros(p.shape, tl.int32)
    places = tl.atomic_add(length, 1, is_large, sem="relaxed")
    signed = tl.where(is_selected, p, -p)
    fits = is_large & (places < _LIST_ROOM)
    tl.store(survey.listed + own_set() * _LIST_ROOM + places, signed, fits)


@triton.jit
def read_survey(survey, parts, u, JACCARD: tl.constexpr, MOST_PARTS: tl.constexpr):
    """The size of the selection, and its `product` and `hits` at each node."""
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
