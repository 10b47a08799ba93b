"""The best cut of each independent set, from the band in which it lies (docs/math.md, "The band").

The band rests on t, the maximum of P_k / (k + offset), which is the root of the convex function
surplus(s) = sum(max(p - s, 0)) - offset * s. A short set fits the registers of one program, which
finds t by Newton's iteration. A long set is shared by several programs, and each of its kernels
reads only what earlier kernels have written:

1. `_tally` evaluates the surplus at trial points, whose tangents and chord bracket t.
2. `_survey_band` sums up the items, and counts the band's distinct values in a hash table.
3. `_walk_band` scores each cut within the band.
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
    TIE,
    ceil_div,
    clipped,
    complement_of_exp,
    double,
    groups_of,
    launch,
    load_values,
    log_complement,
    own_part,
    own_set,
    parts_of_rows,
    power_of_two,
    probability,
)
from fbeta._cuda.selection_scores import (
    LIST_BYTES,
    SelectionSums,
    add_powers,
    expected_score,
    include,
    is_aligned,
    least_large,
    list_large,
    no_sums,
    read_survey,
    store_sums,
    tile_places,
)
from fbeta._cuda.set_table import (
    CHANCE,
    EMPTY,
    LEAST_PEAK,
    MASS,
    PEAK,
    SQUARES,
    WIDTH,
    B,
    DeviceCriterion,
    are_faults,
    blank_table,
    load_nodes,
    log_of_none,
    store_outcome,
    store_summaries,
    summarise,
)

_MARKED_AT_ONCE = 2048

_A_WARP = 32
_ITEMS_A_WARP = 512  # More would not fit its registers.
_ROUNDING = tl.constexpr(1e-9)  # This is far more than any float64 sum's relative error.

# Two passes nearly always suffice. A set whose bracket is narrow is not read again.
_PASSES = 3
_TRIALS = tl.constexpr(8)
# A set's tallies are rows of `_TRIALS`: the points, and then each part's counts and excesses.
_TALLY = tl.constexpr(2 * _TRIALS.value)
# The passes are in float32, which gaming cards run 64 times as fast. Sums of so many tiles, and
# the sigmoid above such a peak, move t by less than `_FLOAT32_ROUNDING`.
_TILES_IN_FLOAT32 = tl.constexpr(64)
_SMALLEST_PEAK = tl.constexpr(2.0**-70)
_FLOAT32_ROUNDING = tl.constexpr(2e-5)
_ITEMS_TO_SPARE = tl.constexpr(16.0)

_MOST_PROBES = tl.constexpr(128)
_FIBONACCI = tl.constexpr(0x9E3779B1)
_SLOT_BYTES = 8


def cut_sets(rows: Tensor, criterion: DeviceCriterion) -> Tensor:
    """Return a table with each set's summaries and its best cut."""
    tiling = launching.TILING
    if rows.shape[1] <= tiling.longest_short_set:
        return _cut_short_sets(rows, criterion)
    table = summarise(rows, criterion)
    for group in groups_of(rows, LIST_BYTES + _SLOT_BYTES * tiling.band_slots):
        _cut_long_sets(rows[group], table[group], criterion)
    return table


def mark_sets(rows: Tensor, cuts: Tensor, *, logits: bool) -> Tensor:
    """Mark the items from each set's cut up."""
    count, size = rows.shape
    marks = torch.empty_like(rows, dtype=torch.bool)
    items = min(power_of_two(size), _MARKED_AT_ONCE)
    sets = _MARKED_AT_ONCE // items
    grid = (ceil_div(count, sets) * ceil_div(size, items),)
    launch(_mark, grid, rows, cuts, marks, count, size, logits, sets, items)
    return marks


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


# The band, for sets of any length.


@triton.jit
def _offset_of(mass, b, JACCARD: tl.constexpr):
    """Return the upper bound on c_k."""
    return mass if JACCARD else b * (mass + 1)


@triton.jit
def _first_bracket(peak, mass, squares, offset):
    """Return bounds on t from a set's summaries."""
    lower = tl.maximum(squares / (mass + offset), peak / (1 + offset))
    return lower, peak / (1 + peak * (offset / mass))


@triton.jit
def _band_ends(lower, upper, peak, mass, size, b, JACCARD: tl.constexpr, LOGITS: tl.constexpr):
    """Return two float32 values: no item below the first is selected, and all above the second.

    Rounding the ends moves no item to their wrong side, since the items are float32 too.
    """
    others = tl.maximum(mass - 1, 0.0)
    least_offset = others if JACCARD else b * tl.maximum(others, 1.0)
    # No smaller selection could win, even if all its items were as likely as the likeliest.
    fewest = tl.maximum(lower * least_offset / (peak - lower), 1.0)
    if JACCARD:
        union = tl.maximum(mass, fewest)
        margin = tl.where(union > 2, union * (union + 1) / ((union - 2) * (union - 2)), INFINITY)
    else:
        mean = fewest + b * (mass + 1)
        least = fewest + b * others
        margin = mean * (mean + 1) * (least + 3 * b) / (least * least * least)
    high = upper * (margin + (_offset_of(mass, b, JACCARD) + size + 1) * (8 * TIE))
    has_top = high < 1
    if LOGITS:
        lower = tl.log(lower / (1 - lower))
        high = tl.log(high / (1 - high))
    return lower.to(tl.float32), tl.where(has_top, high.to(tl.float32), INFINITY)


@triton.jit
def _store_best_cut(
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
    """Store the best cut, starting from the `size` items above `top` and adding a tie at a time.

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


# Short sets.


def _cut_short_sets(rows: Tensor, criterion: DeviceCriterion) -> Tensor:
    count, size = rows.shape
    constants, nodes = criterion.constants(rows)
    table = blank_table(rows)
    items = max(power_of_two(size), _A_WARP)
    form = criterion.objective.over_union, criterion.logits, items, nodes
    warps = ceil_div(items, _ITEMS_A_WARP)
    launch(_cut_short, (count,), rows, constants, table, size, *form, num_warps=warps)
    return table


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
    offset = _offset_of(mass, b, JACCARD)
    start, _ = _first_bracket(peak, mass, squares, offset)
    threshold = _threshold(p, start, offset)
    slack = threshold * _ROUNDING
    lower = threshold - slack
    bottom, top = _band_ends(lower, threshold + slack, peak, mass, size, b, JACCARD, LOGITS)
    band = tl.where((values >= bottom) & (values <= top) & (p > 0), values, -INFINITY)
    above = tl.sum(((values > top) & (p > 0)).to(tl.int32)).to(tl.float64)

    nodes = load_nodes(constants, NODES)
    product = tl.full([NODES], 1.0, tl.float64)
    hits = tl.zeros([NODES], tl.float64)
    for place in range(size):
        value = load_values(row, place, size, LOGITS)
        item = probability(value.to(tl.float64), LOGITS)
        product, hits = include(product, hits, item, value > top, nodes[2], JACCARD)
    _store_best_cut(entry, band, 1, top, above, product, hits, nodes, of_nothing, JACCARD, LOGITS)


@triton.jit
def _threshold(p, start, offset):
    """Return t. Newton's iteration rises to it, and then stands still."""
    previous = double(0.0)
    threshold = start
    while threshold > previous:
        previous = threshold
        is_above = p > threshold
        threshold = tl.sum(tl.where(is_above, p, 0.0)) / (offset + tl.sum(is_above.to(tl.int32)))
    return previous


# Long sets.


def _cut_long_sets(rows: Tensor, table: Tensor, criterion: DeviceCriterion) -> None:
    """Fill in the rest of a table that has its summaries."""
    tiling = launching.TILING
    grid, span = parts_of_rows(rows)
    constants, nodes = criterion.constants(rows)
    tallies = _tally_thresholds(rows, table, criterion)
    tops = rows.new_empty(len(rows), dtype=torch.float32)
    findings = SelectionSums.blank(rows, grid[1]), _TieTable.blank(rows, tiling.band_slots), tops
    form = criterion.objective.over_union, criterion.logits, tiling.most_parts, tiling.band_slots
    sizes = rows.shape[1], span
    tiles = tiling.tile, is_aligned(rows)
    launch(_survey_band, grid, rows, table, constants, tallies, *findings, *sizes, *form, *tiles)
    launch(_walk_band, grid[:1], table, constants, *findings, grid[1], *form, nodes)


def _tally_thresholds(rows: Tensor, table: Tensor, criterion: DeviceCriterion) -> Tensor:
    """Run the passes that narrow the bracket on t, and return the tallies of the last."""
    tiling = launching.TILING
    grid, span = parts_of_rows(rows)
    constants, _ = criterion.constants(rows)
    # Zeros say nothing of t. They stand before the first pass, and for any that is skipped.
    shape = _PASSES + 1, grid[0], grid[1] + 1, _TALLY.value
    previous, *passes = rows.new_zeros(shape, dtype=torch.float64).unbind()
    form = criterion.objective.over_union, criterion.logits, tiling.tile, tiling.most_parts
    for tallies in passes:
        launch(_tally, grid, rows, table, constants, previous, tallies, rows.shape[1], span, *form)
        previous = tallies
    return previous


@triton.jit
def _tally(
    rows,
    table,
    constants,
    previous,
    tallies,
    size,
    span,
    JACCARD: tl.constexpr,
    LOGITS: tl.constexpr,
    TILE: tl.constexpr,
    MOST_PARTS: tl.constexpr,
):
    entry = table + own_set() * WIDTH
    if tl.load(entry + PEAK) <= tl.maximum(tl.load(constants + LEAST_PEAK), _SMALLEST_PEAK):
        return
    lower, upper = _bracket(entry, previous, tl.load(constants + B), JACCARD, MOST_PARTS)
    steps = tl.arange(0, _TRIALS).to(tl.float64) / (_TRIALS - 1)
    points = (lower * tl.exp(steps * tl.log(upper / lower))).to(tl.float32)
    if tl.program_id(1) == 0:
        tl.store(_own_tallies(tallies), points)
    if upper - lower <= tl.maximum(lower * _FLOAT32_ROUNDING, lower * _ITEMS_TO_SPARE / size):
        return

    row = rows + own_set() * size
    start, stop, _ = own_part(size, span)
    counts = tl.zeros([_TRIALS], tl.float64)
    excess = tl.zeros([_TRIALS], tl.float64)
    for run in range(start, stop, _TILES_IN_FLOAT32 * TILE):
        run_counts = tl.zeros([_TRIALS, TILE], tl.float32)
        run_excess = tl.zeros([_TRIALS, TILE], tl.float32)
        run_stop = tl.minimum(run + _TILES_IN_FLOAT32 * TILE, stop)
        for first in tl.range(run, run_stop, TILE, num_stages=STAGES):
            p = probability(load_values(row, first + tl.arange(0, TILE), stop, LOGITS), LOGITS)
            over = p[None, :] - points[:, None]
            run_counts += (over > 0).to(tl.float32)
            run_excess += tl.maximum(over, 0.0)
        counts += tl.sum(run_counts, 1).to(tl.float64)
        excess += tl.sum(run_excess, 1).to(tl.float64)
    of_part = _own_tallies(tallies) + (tl.program_id(1) + 1) * _TALLY
    tl.store(of_part, counts)
    tl.store(of_part + _TRIALS, excess)


@triton.jit
def _own_tallies(tallies):
    return tallies + own_set() * (tl.num_programs(1) + 1) * _TALLY + tl.arange(0, _TRIALS)


@triton.jit
def _bracket(entry, tallies, b, JACCARD: tl.constexpr, MOST_PARTS: tl.constexpr):
    """Return bounds on t, up to `_FLOAT32_ROUNDING`. All programs of a set find the same."""
    mass = tl.load(entry + MASS)
    offset = _offset_of(mass, b, JACCARD)
    lower, upper = _first_bracket(tl.load(entry + PEAK), mass, tl.load(entry + SQUARES), offset)

    points = tl.load(_own_tallies(tallies))
    part = tl.arange(0, MOST_PARTS)[:, None]
    of_parts = _own_tallies(tallies)[None, :] + (part + 1) * _TALLY
    exists = part < tl.num_programs(1)
    counts = tl.sum(tl.load(of_parts, exists, other=0.0), 0)
    excess = tl.sum(tl.load(of_parts + _TRIALS, exists, other=0.0), 0)
    if tl.min(points) > 0:  # They span the last bracket.
        tangents = (excess + counts * points) / (counts + offset)
        lower = tl.maximum(lower, tl.maximum(tl.min(points), tl.max(tangents)))
        upper = tl.minimum(upper, tl.max(points))
        surplus = excess - offset * points
        left = tl.max(tl.where(surplus >= 0, points, 0.0))
        right = tl.min(tl.where(surplus < 0, points, INFINITY))
        if (left > 0) & (right < INFINITY):
            rise = tl.min(tl.where(surplus >= 0, surplus, INFINITY))
            fall = tl.min(tl.where(surplus < 0, -surplus, INFINITY))
            upper = tl.minimum(upper, left + (right - left) * (rise / (rise + fall)))
    return lower, upper


@triton.jit
def _band_of_long_set(
    entry,
    tallies,
    constants,
    size,
    JACCARD: tl.constexpr,
    LOGITS: tl.constexpr,
    MOST_PARTS: tl.constexpr,
):
    """Return the band's ends, for a program on the same grid as that of the tallies."""
    b = tl.load(constants + B)
    lower, upper = _bracket(entry, tallies, b, JACCARD, MOST_PARTS)
    lower -= lower * _FLOAT32_ROUNDING
    upper += upper * _FLOAT32_ROUNDING
    peak = tl.load(entry + PEAK)
    return _band_ends(lower, upper, peak, tl.load(entry + MASS), size, b, JACCARD, LOGITS)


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
    bottom, top = _band_of_long_set(entry, tallies, constants, size, JACCARD, LOGITS, MOST_PARTS)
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
            _count_ties(ties, values, places, in_band, SLOTS)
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
    band, copies = _read_ties(ties, SLOTS)
    top = tl.load(tops + own_set())
    _store_best_cut(
        entry, band, copies, top, above, product, hits, nodes, of_nothing, JACCARD, LOGITS
    )


class _TieTable(NamedTuple):
    """For each set, a hash table of its band's distinct values. Kernels take it whole.

    Half precision has few values, each with very many items, so a list of items would overflow.
    """

    keys: Tensor  # A value's bits, inverted: 0 would be NaN, and so marks a free slot.
    copies: Tensor
    is_full: Tensor

    @classmethod
    def blank(cls, rows: Tensor, slots: int) -> "_TieTable":
        sets = len(rows)
        zeros = rows.new_zeros((2 * slots + 1) * sets, dtype=torch.int32)
        return cls(*zeros.split_with_sizes([slots * sets, slots * sets, sets]))


@triton.jit
def _count_ties(ties, values, places, in_band, SLOTS: tl.constexpr):
    """Add a tile's items of the band to the hash table, which all the set's programs fill."""
    # Only the lowest value can be very common. One item brings all its copies, to spare atomics.
    is_lowest = in_band & (values == tl.min(tl.where(in_band, values, INFINITY)))
    is_bearer = places == tl.max(tl.where(is_lowest, places, -1))
    copies = tl.where(is_bearer, tl.sum(is_lowest.to(tl.int32)), 1)
    is_pending = is_bearer | (in_band & ~is_lowest)

    keys = ~tl.where(values == 0, 0, values.to(tl.int32, bitcast=True))  # -0.0 is 0.0.
    hashes = ((keys.to(tl.uint32, bitcast=True) * _FIBONACCI) >> 16).to(tl.int32)
    probes = 0
    while (tl.max(is_pending.to(tl.int32)) > 0) & (probes < _MOST_PROBES):
        # A swap takes no mask, so the other lanes swap 0 for 0, each in a slot of its own.
        hashes += probes
        slots = own_set() * SLOTS + tl.where(is_pending, hashes, places) % SLOTS
        offered = tl.where(is_pending, keys, 0)
        found = tl.atomic_cas(ties.keys + slots, tl.zeros_like(keys), offered, sem="relaxed")
        is_home = is_pending & ((found == 0) | (found == keys))
        tl.atomic_add(ties.copies + slots, copies, is_home, sem="relaxed")
        is_pending &= ~is_home
        probes += 1
    if probes == _MOST_PROBES:
        tl.store(ties.is_full + own_set(), 1)


@triton.jit
def _read_ties(ties, SLOTS: tl.constexpr):
    """Return the hash table's values, with -inf for a free slot, and the copies of each."""
    slots = own_set() * SLOTS + tl.arange(0, SLOTS)
    keys = tl.load(ties.keys + slots)
    values = tl.where(keys != 0, (~keys).to(tl.float32, bitcast=True), -INFINITY)
    return values, tl.load(ties.copies + slots)
