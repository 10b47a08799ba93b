"""Sets that several programs share. Each kernel reads only what earlier kernels have written."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from fbeta._cuda import launching
from fbeta._cuda.arithmetic import INFINITY, STAGES, load_values, probability
from fbeta._cuda.band import band_of_long_set, tally_thresholds
from fbeta._cuda.expectation import expected_score, store_best_cut, store_outcome
from fbeta._cuda.launching import launch, parts_of_rows
from fbeta._cuda.problem import EMPTY, LEAST_PEAK, Problem, load_nodes
from fbeta._cuda.survey import (
    Survey,
    add_powers,
    is_aligned,
    least_large,
    list_large,
    no_sums,
    read_survey,
    store_sums,
    tile_places,
)
from fbeta._cuda.table import CHANCE, MASS, PEAK, WIDTH, own_part, own_set
from fbeta._cuda.ties import Ties, count_ties, read_ties


def cut_long(rows: Tensor, table: Tensor, problem: Problem) -> None:
    """Fill in the rest of a table that has its summaries."""
    tiling = launching.TILING
    grid, span = parts_of_rows(rows)
    constants, nodes = problem.constants(rows)
    tallies = tally_thresholds(rows, table, problem)
    tops = rows.new_empty(len(rows), dtype=torch.float32)
    findings = Survey.blank(rows, grid[1]), Ties.blank(rows, tiling.band_slots), tops
    form = problem.objective.over_union, problem.logits, tiling.most_parts, tiling.band_slots
    sizes = rows.shape[1], span
    tiles = tiling.tile, is_aligned(rows)
    launch(_survey_band, grid, rows, table, constants, tallies, *findings, *sizes, *form, *tiles)
    launch(_walk_band, grid[:1], table, constants, *findings, grid[1], *form, nodes)


def score_long(
    rows: Tensor, table: Tensor, problem: Problem, marks: Tensor, may_have_marks: Tensor
) -> None:
    """Fill in the size and the expected score of a given selection from each set."""
    tiling = launching.TILING
    grid, span = parts_of_rows(rows)
    constants, nodes = problem.constants(rows)
    survey = Survey.blank(rows, grid[1])
    shared = table, may_have_marks, survey
    tiles = tiling.tile, is_aligned(rows)
    launch(_survey_marks, grid, rows, marks, *shared, rows.shape[1], span, *tiles)
    form = problem.objective.over_union, tiling.most_parts, nodes
    launch(_score_marks, grid[:1], constants, *shared, grid[1], *form, num_warps=1)


@triton.jit
def _survey_band(
    rows,
    table,
    constants,
    tallies,
    survey,
    ties,
    tops,
    size,
    span,
    JACCARD: tl.constexpr,
    LOGITS: tl.constexpr,
    MOST_PARTS: tl.constexpr,
    SLOTS: tl.constexpr,
    TILE: tl.constexpr,
    ALIGNED: tl.constexpr,
):
    """Survey each set as if the items above its band were selected, and count those within."""
    entry = table + own_set() * WIDTH
    if tl.load(entry + PEAK) <= tl.load(constants + LEAST_PEAK):
        return
    bottom, top = band_of_long_set(entry, tallies, constants, size, JACCARD, LOGITS, MOST_PARTS)
    if tl.program_id(1) == 0:
        tl.store(tops + own_set(), top)
    large = least_large(tl.load(entry + MASS))

    row = rows + own_set() * size
    start, stop, part = own_part(size, span)
    sums = no_sums(TILE)
    for first in tl.range(start, stop, TILE, num_stages=STAGES):
        places = first + tile_places(TILE, ALIGNED)
        values = load_values(row, places, stop, LOGITS)
        p = probability(values.to(tl.float64), LOGITS)
        is_above = (values > top) & (p > 0)
        in_band = (values >= bottom) & (values <= top) & (p > 0)
        is_large = p >= large
        sums = add_powers(sums, p, is_above, is_large)
        if tl.max((in_band | is_large).to(tl.int32)) > 0:
            list_large(survey, p, is_above, is_large)
            count_ties(ties, values, places, in_band, SLOTS)
    store_sums(survey, part, sums)


@triton.jit(do_not_specialize=["parts"])
def _walk_band(
    table,
    constants,
    survey,
    ties,
    tops,
    parts,
    JACCARD: tl.constexpr,
    LOGITS: tl.constexpr,
    MOST_PARTS: tl.constexpr,
    SLOTS: tl.constexpr,
    NODES: tl.constexpr,
):
    entry = table + own_set() * WIDTH
    of_nothing = tl.load(constants + EMPTY) * (1 - tl.load(entry + CHANCE))
    if tl.load(entry + PEAK) <= tl.load(constants + LEAST_PEAK):
        store_outcome(entry, 0.0, of_nothing, INFINITY)
        return
    if tl.load(ties.is_full + own_set()) > 0:
        store_outcome(entry, -1.0, 0.0, INFINITY)
        return
    nodes = load_nodes(constants, NODES)
    above, product, hits = read_survey(survey, parts, nodes[2], JACCARD, MOST_PARTS)
    band, copies = read_ties(ties, SLOTS)
    top = tl.load(tops + own_set())
    store_best_cut(
        entry, band, copies, top, above, product, hits, nodes, of_nothing, JACCARD, LOGITS
    )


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
