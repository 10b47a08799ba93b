"""Cutting sets into parts, launching a program for each, and what a program needs to read its part.

In a kernel, a float literal beside a tensor takes the tensor's precision in ``+ - * /``. Anywhere
else Triton rounds it to float32, so it goes through `double` unless float32 holds it exactly.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from fbeta._core import arithmetic
from fbeta._core.types import Array

# Places within a set are int32, and a pass may step a whole span beyond the last.
MOST_ITEMS = 1 << 30
_WORKSPACE_SHARE = 4  # A workspace takes at most a quarter as much as the input.
TIE = tl.constexpr(arithmetic.TIE)
INFINITY = tl.constexpr(float("inf"))
# A pass has so many tiles on their way from memory, so that it computes while they travel.
STAGES = tl.constexpr(3)
# In float64, a logit beyond this stands for exactly 0 or 1.
_LARGEST_LOGIT = tl.constexpr(1024.0)


class Tiling(NamedTuple):
    """Sizes that bear on speed and room, and never on an answer."""

    longest_short_set: int = 1024
    tile: int = 512  # The items that a program loads at once: four for each of its threads.
    fewest_tiles: int = 8  # A part has at least so many, so that starting it is a small share.
    most_parts: int = 128  # Each program of the next pass adds up the results of all a set's parts.
    programs: int = 2048  # These would fill the largest card twice.
    class_tile: int = 4096  # The classes times the items of a tile.
    band_slots: int = 4096
    least_workspace: int = 1 << 25  # In bytes.


TILING = Tiling()


class SetParts(NamedTuple):
    """Each set is cut into parts of `span` items, and each part is one program's."""

    grid: tuple[int, int]  # The sets, and the parts of each.
    span: int


def parts_of(sets: int, size: int, tile: int, most_parts: int) -> SetParts:
    """Cut the sets into parts of whole tiles, and into enough of them to keep the device busy."""
    tiles = ceil_div(size, tile)
    wanted = min(ceil_div(TILING.programs, sets), ceil_div(tiles, TILING.fewest_tiles), most_parts)
    span = ceil_div(tiles, wanted) * tile
    return SetParts((sets, ceil_div(size, span)), span)


def parts_of_rows(rows: Tensor) -> SetParts:
    """Cut up a matrix with a set a row, for a pass with the usual tile."""
    sets, size = rows.shape
    return parts_of(sets, size, TILING.tile, TILING.most_parts)


def groups_of(rows: Tensor, bytes_a_set: int) -> Iterator[slice]:
    """Group the sets to take turns with a workspace, which would outgrow many medium sets."""
    room = max(TILING.least_workspace, rows.nbytes // _WORKSPACE_SHARE)
    step = max(1, room // bytes_a_set)
    return (slice(start, start + step) for start in range(0, len(rows), step))


def trial_size(size: int) -> int:
    """Return the length of a small set that takes the same kernels as one of this `size`."""
    if size <= TILING.longest_short_set:
        return power_of_two(size)
    two_parts = 2 * TILING.fewest_tiles * TILING.tile
    return two_parts - bool(size % 16)  # Triton compiles apart for multiples of 16.


def launch(kernel: Any, grid: tuple[int, ...], first: Tensor, *others: Any, **options: Any) -> None:
    """Queue a kernel on the device of its first argument; Triton would take the current one."""
    options = {"enable_fp_fusion": True} | options
    try:
        with torch.cuda.device_of(first):
            kernel[grid](first, *others, **options)
    except Exception as error:  # Triton's compilers raise many kinds, some like a user's own.
        raise RuntimeError(f"{kernel.__name__} could not be compiled or run ({error})") from error


def fetch(*tensors: Tensor) -> list[Array]:
    """Copy tensors to the host, with one wait for the stream that they are computed on."""
    copies = [tensor.to("cpu", non_blocking=True) for tensor in tensors]
    if tensors[0].is_cuda:
        torch.cuda.current_stream(tensors[0].device).synchronize()
    # Leave the pinned memory: torch could reuse it while an upload of a part is still queued.
    return [copy.numpy().copy() for copy in copies]


def ceil_div(amount: int, step: int) -> int:
    """Divide, rounding up. Triton's own takes microseconds, being made for kernels too."""
    return -(-amount // step)


def power_of_two(least: int) -> int:
    """Return the first power of two that is at least this, and at least 2."""
    return 1 << max(least - 1, 1).bit_length()


# Within a kernel.


@triton.jit
def own_set():
    """Return the number of this program's set. It is int64, as offsets are multiples of it."""
    return tl.program_id(0).to(tl.int64)


@triton.jit
def own_part(size, span):
    """Return where this program's part of its set starts and stops, and its number among all."""
    start = tl.program_id(1) * span
    return start, tl.minimum(start + span, size), own_set() * tl.num_programs(1) + tl.program_id(1)


@triton.jit
def load_values(row, places, stop, LOGITS: tl.constexpr):
    """Load the `clipped` values at some places of a row."""
    return clipped(tl.load(row + places, places < stop, other=0.0), places < stop, LOGITS)


@triton.jit
def clipped(values, is_inside, LOGITS: tl.constexpr):
    """Clip values to their range, in float32. NaN and what is not inside get a probability of 0."""
    values = values.to(tl.float32)
    lowest: tl.constexpr = -_LARGEST_LOGIT if LOGITS else 0.0
    highest: tl.constexpr = _LARGEST_LOGIT if LOGITS else 1.0
    return tl.where(is_inside & (values > lowest), tl.minimum(values, highest), lowest)


@triton.jit
def probability(values, LOGITS: tl.constexpr):
    """Convert `clipped` values to probabilities, in their own precision."""
    if LOGITS:
        values = 1 / (1 + tl.exp(-values))
    return values


@triton.jit
def double(value: tl.constexpr):
    return tl.full([], value, tl.float64)


@triton.jit
def log_complement(x):
    """Return log(1 - x), with all its digits even if x is tiny. libdevice's has no interpreter."""
    rounded = 1 - x
    return tl.log(rounded) + ((1 - rounded) - x) / rounded


@triton.jit
def complement_of_exp(x):
    """Return 1 - exp(x) for x up to 0, by Kahan's method."""
    x = tl.maximum(x, -64.0)
    rounded = tl.exp(x)
    return tl.where(rounded < 1, (1 - rounded) * x / tl.log(rounded), -x)
