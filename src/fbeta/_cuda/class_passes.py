"""Passes that give each item the class with the highest ``scale * p - offset``.

Scores are contiguous, by set, class and item. A rule is float64, by set and class, with the scale
and the offset on its last axis. An infinite offset bars a class, which is then not read.
"""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from fbeta._cuda import launching
from fbeta._cuda.launching import INFINITY, launch, own_part, own_set, parts_of, power_of_two

# A tile holds all the classes of its items.
MOST_CLASSES = 512
# A tile has at least so many items, which make a whole line of the cache for each class.
FEWEST_ITEMS = 32
# Programs add their true positives as whole multiples of this, so their order does not matter.
TP_UNIT = tl.constexpr(2.0**-24)
_VALUES_A_WARP = 512


def apply_rule(
    scores: Tensor,
    rule: Tensor,
    *,
    marks: Tensor | None = None,
    exactly: bool = False,
    logits: bool = False,
) -> Tensor:
    """Return each item's class: of equals, the first. `marks` gets the same as booleans by class.

    `exactly` computes in float64. `logits` takes the softmax first.
    """
    tiles = _ClassTiles.of(scores)
    labels = scores.new_empty((len(scores), scores.shape[2]), dtype=torch.int64)
    form = *tiles.arguments, exactly, logits
    # The host rounds the product before it subtracts, and a tie must fall the same way.
    options = {"num_warps": tiles.warps, "enable_fp_fusion": not exactly}
    launch(_apply_rule, tiles.grid, scores, rule, labels, marks, *form, **options)
    return labels


def count_expected(p: Tensor, rule: Tensor, counts: Tensor, is_done: Tensor | None = None) -> None:
    """Add each class's expected true positives and its predictions to the int64 `counts`."""
    tiles = _ClassTiles.of(p)
    others = rule, counts, is_done, *tiles.arguments
    launch(_count_expected, tiles.grid, p, *others, num_warps=tiles.warps)


class _ClassTiles(NamedTuple):
    grid: tuple[int, int]
    arguments: tuple[int, ...]  # Both kernels take these after their tensors.
    warps: int

    @classmethod
    def of(cls, scores: Tensor) -> "_ClassTiles":
        tiling = launching.TILING
        sets, classes, size = scores.shape
        height = power_of_two(classes)
        width = max(tiling.class_tile // height, FEWEST_ITEMS)
        grid, span = parts_of(sets, size, width, tiling.programs)
        warps = min(max(height * width // _VALUES_A_WARP, 1), 16)
        return cls(grid, (classes, size, span, height, width), warps)


@triton.jit
def _load_rule(rule, classes, HEIGHT: tl.constexpr):
    """Return each class's number, its number among all sets' classes, its scale and its offset."""
    own = tl.arange(0, HEIGHT)[:, None]
    numbers = own_set() * classes + own
    scale = tl.load(rule + 2 * numbers, own < classes, other=0.0)
    return own, numbers, scale, tl.load(rule + 2 * numbers + 1, own < classes, other=INFINITY)


@triton.jit
def _apply_rule(
    scores,
    rule,
    labels,
    marks,
    classes,
    size,
    span,
    HEIGHT: tl.constexpr,
    WIDTH: tl.constexpr,
    EXACTLY: tl.constexpr,
    LOGITS: tl.constexpr,
):
    precision: tl.constexpr = tl.float64 if EXACTLY else tl.float32
    own, numbers, scale, offset = _load_rule(rule, classes, HEIGHT)
    start, stop, _ = own_part(size, span)
    for first in range(start, stop, WIDTH):
        # With longer runs for the marks' bytes, a thread would hold fewer of an item's classes.
        places = tl.max_contiguous(first + tl.arange(0, WIDTH), 4)
        cells = numbers * size + places[None, :]
        is_inside = places[None, :] < stop
        is_needed = own < classes if LOGITS else offset < INFINITY
        p = tl.load(scores + cells, is_inside & is_needed, other=0.0)
        p = p.to(tl.float32).to(precision)
        if LOGITS:
            p = tl.where(own < classes, p, -INFINITY)
            p = tl.exp(p - tl.max(p, 0)[None, :])
            p /= tl.sum(p, 0)[None, :]
        # NaN is refused later. Until then it must not give a class that does not exist.
        label = tl.minimum(
            tl.argmax(scale.to(precision) * p - offset.to(precision), 0), classes - 1
        )
        tl.store(labels + own_set() * size + places, label, places < stop)
        if marks is not None:
            tl.store(marks + cells, own == label[None, :], is_inside & (own < classes))


@triton.jit
def _count_expected(
    scores, rule, counts, is_done, classes, size, span, HEIGHT: tl.constexpr, WIDTH: tl.constexpr
):
    own, numbers, scale, offset = _load_rule(rule, classes, HEIGHT)
    start, stop, _ = own_part(size, span)
    if is_done is not None:
        stop = tl.where(tl.load(is_done + own_set()), start, stop)
    tp = tl.zeros([HEIGHT, WIDTH], tl.float32)
    predicted = tl.zeros([HEIGHT, WIDTH], tl.int32)
    for first in range(start, stop, WIDTH):
        places = first + tl.arange(0, WIDTH)[None, :]
        is_read = (places < stop) & (offset < INFINITY)
        p = tl.load(scores + numbers * size + places, is_read, other=0.0).to(tl.float32)
        label = tl.argmax(scale.to(tl.float32) * p - offset.to(tl.float32), 0)
        is_won = is_read & (own == label[None, :])
        tp += tl.where(is_won, p, 0.0)
        predicted += is_won.to(tl.int32)
    won = tl.sum(predicted, 1, keep_dims=True).to(tl.int64)
    units = (tl.sum(tp, 1, keep_dims=True).to(tl.float64) / TP_UNIT + 0.5).to(tl.int64)
    tl.atomic_add(counts + 2 * numbers, units, won > 0, sem="relaxed")
    tl.atomic_add(counts + 2 * numbers + 1, won, won > 0, sem="relaxed")
