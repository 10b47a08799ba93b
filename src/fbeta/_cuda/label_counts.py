"""The counts behind a score: how often each label is true, predicted, and both."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from fbeta._cuda import launching
from fbeta._cuda.launching import INFINITY, launch, own_part, own_set, parts_of, power_of_two

_TRUE, _PREDICTED, _BOTH, _KINDS = map(tl.constexpr, range(4))
# This stands for NaN and infinity. No known label may be so large.
_STRANGE = tl.constexpr(2.0**64)
_LONGEST_TILE = 4096


def count_labels(truth: Tensor, predicted: Tensor, known: Tensor, void: object) -> Tensor:
    """Count by set, label and kind, in matrices with a set a row. Skip items whose truth is `void`.

    `known` has the labels in float32. One more label at the end stands for all others.
    """
    sets, size = truth.shape
    tile = min(max(power_of_two(size), launching.TILING.tile), _LONGEST_TILE)
    grid, span = parts_of(sets, size, tile, launching.TILING.programs)
    counts = truth.new_zeros((sets, len(known) + 1, _KINDS.value), dtype=torch.int32)
    sizes = len(known), size, span, power_of_two(len(known)), tile
    launch(_count_labels, grid, truth, predicted, known, counts, void, *sizes)
    return counts


@triton.jit
def _load_labels(labels, cells, is_inside):
    values = tl.load(labels + cells, is_inside, other=0).to(tl.float32)
    return tl.where(tl.abs(values) < _STRANGE, values, _STRANGE)


@triton.jit
def _count_labels(
    truth,
    predicted,
    known,
    counts,
    void,
    labels,
    size,
    span,
    LABELS: tl.constexpr,
    TILE: tl.constexpr,
):
    """A tile of a mask has few distinct labels, so it takes them one at a time."""
    slots = tl.arange(0, LABELS)
    known_labels = tl.load(known + slots, slots < labels, other=INFINITY)
    start, stop, _ = own_part(size, span)
    for first in range(start, stop, TILE):
        places = first + tl.arange(0, TILE)
        exists = places < stop
        true = _load_labels(truth, own_set() * size + places, exists)
        guess = _load_labels(predicted, own_set() * size + places, exists)
        if void is not None:
            exists &= true != void
        true = tl.where(exists, true, INFINITY)
        guess = tl.where(exists, guess, INFINITY)
        label = tl.min(tl.minimum(true, guess))
        while label < INFINITY:
            is_true = true == label
            is_guess = guess == label
            slot = tl.min(tl.where(known_labels == label, slots, labels))
            entry = counts + (own_set() * (labels + 1) + slot) * _KINDS
            tl.atomic_add(entry + _TRUE, tl.sum(is_true.to(tl.int32)), sem="relaxed")
            tl.atomic_add(entry + _PREDICTED, tl.sum(is_guess.to(tl.int32)), sem="relaxed")
            tl.atomic_add(entry + _BOTH, tl.sum((is_true & is_guess).to(tl.int32)), sem="relaxed")
            true = tl.where(is_true, INFINITY, true)
            guess = tl.where(is_guess, INFINITY, guess)
            # After one strange label the counts are of no use, and scores would have very many.
            label = tl.where(slot < labels, tl.min(tl.minimum(true, guess)), INFINITY)
