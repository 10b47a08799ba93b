"""Deciding sets that are too long for the cache.

A sample suggests where the best cut is. `decide_sampled` then reads a set in memory once, and
settles it unless the sample misled. Narrowing may take several passes, but settles any set in any
storage. The amounts of its cells are power sums: column m is the sum of ``p ** m``.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from fbeta._core.arithmetic import TIE, first_best
from fbeta._core.jit import as_floats, kernel
from fbeta._core.measures import Overlap
from fbeta._core.narrowing import (
    Buckets,
    Cells,
    Narrowing,
    Split,
    merge_buckets,
    narrow,
    room_for_items,
)
from fbeta._core.streams import ArrayStream, Items, Stream
from fbeta._core.threads import map_threads
from fbeta._core.types import Array, Bools, Floats, Ints
from fbeta._data.backends.backend import TopItems
from fbeta._data.checks import BadValueError
from fbeta._decide.band import COUNT, HIGH, LOW, UNSETTLED, decide_by_band, kernel_probabilities
from fbeta._decide.decision import ABOVE_VALID, BELOW_VALID, Criterion
from fbeta._decide.power_sums import (
    POWERS,
    SUMS_SHAPE,
    BandSurvey,
    item_powers,
    largest_small,
    survey,
)
from fbeta._decide.quadrature import chance_of_none_in_cells, expected_of_cells
from fbeta._decide.set_summaries import as_probabilities

_STANDARD_ERRORS = 4
_MOST_STEPS = 20
# The window has no upper end if fewer sampled items lie above the threshold, or if the
# probabilities have a smaller sum. The band's place is then too uncertain.
_FEWEST_ABOVE = 64
_LEAST_MASS = 2000
_BAND_WIDTH = 0.01  # The band's width relative to the threshold, at that sum.
_MOST_LISTED = 1 / 8
_HOPELESS_LOGIT = -700.0


# One pass, guided by a sample.


class _Window(NamedTuple):
    """The pass lists the probabilities in (low, high], and those from `large` up."""

    low: float
    high: float
    large: float


def decide_sampled(stream: ArrayStream, criterion: Criterion, selected: Bools) -> Floats:
    """Do as `decide_medium`, in one pass. A set whose sample misleads is left unsettled."""
    rows = stream.items.values
    samples = (kernel_probabilities(sample, criterion) for sample in _sample_of(stream))
    guesses = (_guess_window(sample, rows.shape[1], criterion.objective) for sample in samples)
    windows = {row: window for row, window in enumerate(guesses) if window is not None}

    def survey_span(span: slice) -> list[BandSurvey]:
        parts = []
        chunk = stream.chunk(span).values
        for row, (low, high, large) in windows.items():
            p = kernel_probabilities(chunk[row], criterion)
            part = survey(p, p, (BELOW_VALID, low, high, large), selected[row, span])
            parts.append(part._replace(positions=part.positions + span.start))
        return parts

    by_span = list(map_threads(survey_span, stream.spans(), stream.threads))
    results = np.full((HIGH + 1, len(rows)), UNSETTLED)
    for (row, window), *parts in zip(windows.items(), *by_span, strict=True):
        results[:, row] = _settle(parts, window, criterion, selected[row])
    return results


def _sample_of(stream: Stream) -> Array:
    """Sample so much of each set that it costs about as much as listing the items in doubt."""
    size = stream.shape[1]
    samples: Array = stream.sample(max(1, min(size // 16, int(6 * size**0.5), 1 << 17))).values
    return samples


def _probable_threshold(p: Floats, size: int, objective: Overlap) -> tuple[float, float]:
    """Estimate from a sample the best threshold of `size` items, and a margin for the error."""
    chosen = p[p > 0]
    if len(chosen) == 0:
        return 0.0, 0.0
    # This is the offset of a large selection (see `band`), in the scale of the sample.
    b = objective.b
    offset = b * (p.sum() + (0 if objective.over_union else len(p) / size))
    for _ in range(_MOST_STEPS):  # Dinkelbach's iteration for the maximum of P / (k + offset).
        count = len(chosen)
        threshold = chosen.sum() / (count + offset)
        chosen = chosen.compress(chosen >= threshold * (1 - TIE))
        if len(chosen) >= 0.99 * count:
            break
    influence = np.maximum(p - threshold, 0) - threshold * b * p
    margin = _STANDARD_ERRORS * influence.std() * len(p) ** 0.5 / (len(chosen) + offset)
    return float(threshold), float(margin)


def _guess_window(sample: Floats, size: int, objective: Overlap) -> _Window | None:
    """Return a window that probably holds the band, or None if it would hold too many items."""
    if len(sample) == 0:
        return None
    p = np.fmin(np.fmax(sample, 0, dtype=np.float64), 1)
    threshold, margin = _probable_threshold(p, size, objective)
    mass = float(p.mean()) * size
    # The band lies just above the threshold, and is wider the smaller the set's sum is.
    low = (threshold - margin) * (1 - _BAND_WIDTH / 10)
    high = (threshold + margin) * (1 + _BAND_WIDTH * (0.1 + _LEAST_MASS / max(mass, 1)))
    is_vague = np.count_nonzero(p >= threshold) < _FEWEST_ABOVE
    if is_vague:
        low = float(np.sort(p)[-_FEWEST_ABOVE:][0]) * (1 - _BAND_WIDTH)
    if is_vague or mass < _LEAST_MASS or high >= 1:
        high = np.inf
    if np.mean((p > low) & (p <= high)) > _MOST_LISTED:
        return None
    large = largest_small(mass / 4)  # This allows for a sample that overstates the sum.
    return _Window(max(low, 0.0), high, large)


def _settle(parts: list[BandSurvey], window: _Window, criterion: Criterion, marks: Bools) -> Floats:
    """Decide among the listed items, and check that the others could make no difference."""
    outer = np.zeros(SUMS_SHAPE)
    # NumPy sums along the last axis in pairs, which keeps the rounding error flat.
    outer[:2] = np.stack([part.sums for part in parts], axis=-1).sum(axis=-1)
    listed = as_floats(np.concatenate([part.keys for part in parts])[None])
    chosen = np.empty(listed.shape, bool)
    results: Floats = decide_by_band(listed, outer, criterion, chosen)[:, 0]
    if results[COUNT] == UNSETTLED:
        return results

    mass = outer[:, 1].sum() + listed.sum(dtype=np.float64)
    are_small = window.large <= largest_small(mass)
    if are_small and window.low <= results[LOW] and results[HIGH] <= window.high:
        marks[np.concatenate([part.positions for part in parts])] = chosen[0]
        if results[COUNT] == 0:
            marks[:] = False
    else:
        results[COUNT] = UNSETTLED
    return results


# Narrowing.


def decide_by_narrowing(stream: ArrayStream, criterion: Criterion, selected: Bools) -> Floats:
    """Mark each set's best items in `selected`, and return the `Outcomes` with a column a set."""
    top = cut_by_narrowing(criterion, stream)
    rows = stream.items.values
    spans = stream.spans()

    def mark(span: slice) -> None:
        for row, marks, threshold in zip(rows, selected, top.thresholds, strict=True):
            _mark_from(as_floats(row[span]), threshold, marks[span])

    list(map_threads(mark, spans, stream.threads))
    # Where a limit splits a tie, the later items lose.
    for at in np.flatnonzero(top.spare):
        spare = top.spare[at]
        for span in reversed(spans):
            last_ties = np.flatnonzero(rows[at, span] == top.thresholds[at])[::-1][:spare]
            selected[at, span][last_ties] = False
            spare -= len(last_ties)
    return top.outcomes


@kernel
def _mark_from(values: Floats, threshold: float, selected: Bools) -> None:
    for i in range(len(values)):
        selected[i] = values[i] >= threshold


def cut_by_narrowing(criterion: Criterion, stream: Stream) -> TopItems:
    """Find each set's best cut. A sample suggests where it is, so one pass is usually enough."""
    size = stream.shape[1]
    room = room_for_items(stream, share=_MOST_LISTED)
    samples = _sample_of(stream)
    guesses = [_guess_split(as_floats(sample), size, room, criterion) for sample in samples]
    first = stream.reduce(partial(_first_pass, guesses, criterion), _FirstPass.merge)

    finders = [_CutFinder(criterion, size) for _ in guesses]
    sets = []
    for finder, guess, outside, peak, buckets in zip(finders, guesses, *first, strict=True):
        narrowing = Narrowing(_outer_cells(guess, outside, peak, criterion), finder.open_cells)
        narrowing.absorb(guess, buckets)
        sets.append(narrowing)
    narrow(stream, partial(_power_sums, criterion.logits), sets)

    cuts = np.reshape([finder.best_cut() for finder in finders], (-1, len(_BestTop._fields)))
    *outcomes, thresholds, spare = cuts.T
    return TopItems(thresholds, spare.astype(np.int64), np.array(outcomes))


def _guess_split(sample: Floats, size: int, room: int, criterion: Criterion) -> Split:
    """Return a request to split the interval in which the best threshold probably lies."""
    least, greatest = criterion.valid_range
    sample = sample[(sample > least) & (sample < greatest)]
    p = as_probabilities(sample, criterion.logits)
    if not p.any():
        return _no_split(room)

    threshold, margin = _probable_threshold(p, size, criterion.objective)
    # Include one sampled item beyond the margin, which may be the first of a large tie.
    highest = p[p > threshold + margin].min(initial=1)
    near = sample[(p >= threshold - margin) & (p <= highest)]
    if len(near) == 0:
        return _no_split(room)
    lowest = float(near.min())
    if lowest == sample.min():  # The few items below the whole sample may be selected too.
        farther = lowest - (float(sample.max()) - lowest)
        lowest = min(lowest, max(farther, _HOPELESS_LOGIT if criterion.logits else 0.0))
    lows, highs = np.array([[lowest], [near.max()]], np.float64)
    return Split.of(lows, highs, np.array([len(near) / len(p) * size]), room)


def _no_split(room: int) -> Split:
    """Return a request for the value 0 alone, when the sample suggests nothing."""
    return Split.of(np.zeros(1), np.zeros(1), np.zeros(1), room)


class _FirstPass(NamedTuple):
    """For each set: the power sums on each side of a guessed interval, its peak and buckets."""

    outside: Floats
    peaks: Floats
    buckets: list[Buckets]

    def merge(self, other: "_FirstPass") -> "_FirstPass":
        peaks = np.maximum(self.peaks, other.peaks)
        buckets = merge_buckets(self.buckets, other.buckets)
        return _FirstPass(self.outside + other.outside, peaks, buckets)


def _first_pass(guesses: list[Split], criterion: Criterion, chunk: Items) -> _FirstPass:
    """Sum up a chunk's items outside each set's guessed interval, and split those inside it."""
    found = _FirstPass(np.empty((len(guesses), 2, 1 + POWERS)), np.empty(len(guesses)), [])
    for row, guess in enumerate(guesses):
        values = as_floats(chunk.values[row])
        p = kernel_probabilities(values, criterion)
        just_below = np.nextafter(guess.lows[0], -np.inf)
        limits = BELOW_VALID, just_below, guess.highs[0], ABOVE_VALID
        found.outside[row], _, inside = survey(values, p, limits)
        found.peaks[row] = values.max(initial=-np.inf)
        buckets = guess.run(partial(_power_sums, criterion.logits), Items(inside))
        found.buckets.append(buckets)
        if buckets.found != len(inside):  # The survey also lists NaN, and what is out of range.
            raise BadValueError
    return found


def _power_sums(logits: bool, items: Items) -> Floats:
    return item_powers(as_probabilities(items.values, logits))


def _outer_cells(guess: Split, power_sums: Floats, peak: float, criterion: Criterion) -> Cells:
    """Return one cell for all that lies above the guessed interval, and one for all below."""
    least, _ = criterion.valid_range
    above = [np.nextafter(guess.highs[0], np.inf), peak]
    below = [least, np.nextafter(guess.lows[0], -np.inf)]
    return Cells.of(np.array([above, below]), power_sums)


class _BestTop(NamedTuple):
    """A set's best selection: the items from `threshold` up, less `spare` of those equal to it."""

    size: float
    expected: float
    chance_of_none: float
    threshold: float
    spare: int


class _CellEdges(NamedTuple):
    """The selections that end at a cell's edge: no cell, the first, the first two, and so on."""

    cells: Cells
    large: Floats  # Each cell's probability if it is too large for the series, and otherwise 0.
    sizes: Floats
    masses: Floats  # The sums of the selected probabilities.
    scores: Floats
    allowed_scores: Floats  # -1 where the item limits rule the size out.


@dataclass
class _CutFinder:
    """Steers the narrowing of one set, and keeps the edges that it scored last."""

    criterion: Criterion
    size: int
    _edges: _CellEdges | None = None

    def open_cells(self, cells: Cells) -> Bools:
        """Find the cells that must be split before the best cut is known."""
        p_ranges = as_probabilities(cells.ranges, self.criterion.logits)
        total = cells.amounts[:, 1].sum()
        is_large = _may_hold_large_items(cells, p_ranges[:, 1], total)
        if (unlisted := is_large & cells.can_split).any():
            return unlisted  # The series needs each large probability by itself.

        limits = self.criterion.item_limits.within(self.size)
        finer, parent = _cut_ties_at(cells, limits)
        large = np.where(is_large, p_ranges[:, 1], 0)[parent]
        self._edges = _score_edges(finer, large, self.criterion.objective, limits)
        promising = _could_beat(
            self._edges, p_ranges[parent], total, self.criterion.objective, limits
        )
        is_open = np.zeros(len(cells), bool)
        is_open[parent[promising]] = True
        return is_open & cells.can_split

    def best_cut(self) -> _BestTop:
        """Return the best edge, once no cell is open."""
        edges = self._edges
        assert edges is not None
        cells = edges.cells
        edge = int(first_best(edges.allowed_scores))
        threshold = cells.low[edge - 1] if edge else np.inf
        left_out = cells[edge:]
        return _BestTop(
            size=edges.sizes[edge],
            expected=edges.scores[edge],
            chance_of_none=chance_of_none_in_cells(cells.amounts, edges.large),
            threshold=threshold,
            spare=int(left_out.count @ (left_out.low == threshold)),
        )


def _may_hold_large_items(cells: Cells, highest: Floats, total: float) -> Bools:
    # The last power sum bounds the largest item, where the cell's own upper end is loose.
    largest_power = np.minimum(highest**POWERS, cells.amounts[:, POWERS])
    return np.asarray(largest_power > largest_small(total) ** POWERS)


def _cut_ties_at(cells: Cells, sizes: tuple[int, int]) -> tuple[Cells, Ints]:
    """Split each tie that one of `sizes` falls in. Return the cells, and where each came from."""
    parent = np.arange(len(cells))
    for size in sizes:
        ends = cells.count.cumsum()
        at = int(ends.searchsorted(size))
        if not 0 < size < ends[at] or cells.can_split[at]:
            continue
        count = cells.count[at]
        after = ends[at] - size
        doubled = np.insert(np.arange(len(cells)), at, at)
        cells = cells[doubled]
        parent = parent[doubled]
        cells.amounts[at : at + 2] *= np.array([[count - after], [after]]) / count
        cells.count[at : at + 2] = [count - after, after]  # The product is not exact.
    return cells, parent


def _score_edges(
    cells: Cells, large: Floats, objective: Overlap, limits: tuple[int, int]
) -> _CellEdges:
    scores = expected_of_cells(objective, cells.amounts, large)
    running = np.zeros((2, len(scores)))
    np.cumsum(cells.amounts[:, :2].T, axis=1, out=running[:, 1:])
    sizes, masses = running
    least, most = limits
    allowed_scores = np.where((least <= sizes) & (sizes <= most), scores, -1)
    return _CellEdges(cells, large, sizes, masses, scores, allowed_scores)


def _could_beat(
    edges: _CellEdges, p_ranges: Floats, total: float, objective: Overlap, limits: tuple[int, int]
) -> Bools:
    """Whether a cut within each cell could beat the best edge, or tie with it and select less.

    An edge's score is ``hit * mass / H``, and H less the size never falls (see `band`).
    """
    # Where the score is 0 it does not tell H, and a lower bound stands in.
    lowest = max(total - 1, 0) if objective.over_union else objective.b * max(total - 1, 1)
    denominators = np.full(len(edges.scores), float(lowest))
    is_known = (edges.masses > 0) & (edges.scores > 0)
    np.divide(objective.hit * edges.masses, edges.scores, out=denominators, where=is_known)
    to_beat = np.full(len(p_ranges), edges.allowed_scores.max() / objective.hit)
    to_beat[: first_best(edges.allowed_scores)] *= 1 - 2 * TIE
    overlap = float(objective.over_union)
    b = objective.b
    mean = total if objective.over_union else b * (total + 1 - p_ranges.max(initial=0))
    return _could_reach(
        p_ranges,
        edges.sizes,
        edges.masses,
        denominators,
        (mean, b * b * total),
        overlap,
        *limits,
        to_beat,
    )


@kernel
def _could_reach(
    cells: Floats,
    sizes: Floats,
    masses: Floats,
    denominators: Floats,
    moments: tuple[float, float],
    overlap: float,
    least: int,
    most: int,
    goals: Floats,
) -> Bools:
    """Whether a cut inside each cell, of `least` to `most` items, could give P/H of its goal.

    `cells` has the lowest and highest probability. The next three have k, P_k and H_k at each
    cell's start, and at the last one's end.

    The `moments`, c and V, give a further bound on the offset: c - V / (k + V / (k + c)). It holds
    since E[1 / X] <= 1 / m + V / (k m²) for any X >= k with the mean m and the variance V. It is
    what settles the first cell where the probabilities are tiny and nearly constant.
    """
    mean, variance = moments
    reaches = np.zeros(len(cells), np.bool_)
    for cell in range(len(cells)):
        low = cells[cell, 0]
        high = cells[cell, 1]
        start = sizes[cell]
        stop = sizes[cell + 1]
        first = max(start + 1, least)
        last = min(stop - 1, most)
        offset_at_start = denominators[cell] - start + overlap * masses[cell]
        # P_k is under two lines, one from each edge; the ratio peaks where they meet, or at an end.
        mass = masses[cell + 1] - masses[cell]
        corner = start + (mass - (stop - start) * low) / (high - low) if high > low else start
        while first <= last:  # Each doubling of k has a better bound on the offset.
            end = min(2 * first, last)
            offset = max(offset_at_start, mean - variance / (first + variance / (first + mean)))
            for k in (first, min(max(corner, first), end), end):
                top = masses[cell] + min((k - start) * high, mass - (stop - k) * low)
                reaches[cell] |= top >= goals[cell] * (k - overlap * top + offset)
            first = end + 1
    return reaches
