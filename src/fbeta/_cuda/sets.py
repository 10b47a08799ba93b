"""Independent sets: each row's best cut, the score of a given selection, and the marks."""

from collections.abc import Iterator

import torch
import triton
import triton.language as tl
from torch import Tensor

from fbeta._cuda import launching
from fbeta._cuda.arithmetic import INFINITY, clipped
from fbeta._cuda.launching import ceil_div, launch, power_of_two
from fbeta._cuda.long_sets import cut_long, score_long
from fbeta._cuda.problem import Problem
from fbeta._cuda.short_sets import cut_short
from fbeta._cuda.summaries import summarise
from fbeta._cuda.survey import LIST_BYTES
from fbeta._cuda.ties import SLOT_BYTES

_MARKED_AT_ONCE = 2048
_WORKSPACE_SHARE = 4  # A quarter of the input.


def cut_sets(rows: Tensor, problem: Problem) -> Tensor:
    """The table, with each set's summaries and its best cut."""
    tiling = launching.TILING
    if rows.shape[1] <= tiling.longest_short_set:
        return cut_short(rows, problem)
    table = summarise(rows, problem)
    for group in _groups(rows, LIST_BYTES + SLOT_BYTES * tiling.band_slots):
        cut_long(rows[group], table[group], problem)
    return table


def score_selections(
    rows: Tensor, table: Tensor, problem: Problem, marks: Tensor, may_have_marks: Tensor
) -> None:
    """Put each given selection's size and expected score into a table that has its summaries."""
    for group in _groups(rows, LIST_BYTES):
        score_long(rows[group], table[group], problem, marks[group], may_have_marks[group])


def mark_sets(rows: Tensor, cuts: Tensor, *, logits: bool) -> Tensor:
    """The items from each set's cut up."""
    count, size = rows.shape
    marks = torch.empty_like(rows, dtype=torch.bool)
    items = min(power_of_two(size), _MARKED_AT_ONCE)
    sets = _MARKED_AT_ONCE // items
    grid = (ceil_div(count, sets) * ceil_div(size, items),)
    launch(_mark, grid, rows, cuts, marks, count, size, logits, sets, items)
    return marks


def _groups(rows: Tensor, bytes_a_set: int) -> Iterator[slice]:
    """Runs of sets that take turns with the workspace, which would outgrow many medium sets."""
    room = max(launching.TILING.least_workspace, rows.nbytes // _WORKSPACE_SHARE)
    step = max(1, room // bytes_a_set)
    return (slice(start, start + step) for start in range(0, len(rows), step))


@triton.jit(do_not_specialize=["count"])
def _mark(
    rows, cuts, marks, count, size, LOGITS: tl.constexpr, SETS: tl.constexpr, ITEMS: tl.constexpr
):
    tiles = tl.cdiv(size, ITEMS)
    sets = (tl.program_id(0) // tiles).to(tl.int64) * SETS + tl.arange(0, SETS)[:, None]
    places = tl.program_id(0) % tiles * ITEMS + tl.arange(0, ITEMS)[None, :]
    cut = tl.load(cuts + sets, sets < count, other=INFINITY)
    is_inside = (sets < count) & (places < size)
    is_read = is_inside & (cut < INFINITY)
    values = clipped(tl.load(rows + sets * size + places, is_read, other=0.0), is_read, LOGITS)
    tl.store(marks + sets * size + places, values.to(tl.float64) >= cut, is_inside)
