"""The expected score at the edges of a long set's cells, and which cells could beat it.

A cell's amounts are its power sums: column m is the sum of ``p ** m`` over its items.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fbeta._core.arithmetic import TIE, first_best
from fbeta._core.cells import Cells
from fbeta._core.overlap import Overlap
from fbeta._core.types import Bools, Floats, Ints
from fbeta._decide.criterion import Criterion
from fbeta._decide.probabilities import as_probabilities
from fbeta._decide.sets.long_kernels import could_reach
from fbeta._decide.sets.series import chance_of_none, largest_small, series_scores
from fbeta._decide.sets.survey import POWERS


class BestCut(NamedTuple):
    """A set's best selection: the items from `threshold` up, less `spare` of those equal to it."""

    size: float
    expected: float
    chance_of_none: float
    threshold: float
    spare: int


class _Edges(NamedTuple):
    """The selections that end at a cell's edge: no cell, the first, the first two, and so on."""

    cells: Cells
    large: Floats  # Each cell's probability if it is too large for the series, and otherwise 0.
    sizes: Floats
    masses: Floats  # The sums of the selected probabilities.
    scores: Floats
    allowed_scores: Floats  # -1 where the item limits rule the size out.


@dataclass
class CutFinder:
    """Steers the narrowing of one set, and keeps the edges that it scored last."""

    criterion: Criterion
    size: int
    _edges: _Edges | None = None

    def open_cells(self, cells: Cells) -> Bools:
        """The cells that must be split before the best cut is known."""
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

    def best_cut(self) -> BestCut:
        """The best edge, once no cell is open."""
        edges = self._edges
        assert edges is not None
        cells = edges.cells
        edge = int(first_best(edges.allowed_scores))
        threshold = cells.low[edge - 1] if edge else np.inf
        left_out = cells[edge:]
        return BestCut(
            size=edges.sizes[edge],
            expected=edges.scores[edge],
            chance_of_none=chance_of_none(cells.amounts, edges.large),
            threshold=threshold,
            spare=int(left_out.count @ (left_out.low == threshold)),
        )


def _may_hold_large_items(cells: Cells, highest: Floats, total: float) -> Bools:
    # The last power sum bounds the largest item, where the cell's own upper end is loose.
    largest_power = np.minimum(highest**POWERS, cells.amounts[:, POWERS])
    return np.asarray(largest_power > largest_small(total) ** POWERS)


def _score_edges(
    cells: Cells, large: Floats, objective: Overlap, limits: tuple[int, int]
) -> _Edges:
    scores = series_scores(objective, cells.amounts, large)
    running = np.zeros((2, len(scores)))
    np.cumsum(cells.amounts[:, :2].T, axis=1, out=running[:, 1:])
    sizes, masses = running
    least, most = limits
    allowed_scores = np.where((least <= sizes) & (sizes <= most), scores, -1)
    return _Edges(cells, large, sizes, masses, scores, allowed_scores)


def _could_beat(
    edges: _Edges, p_ranges: Floats, total: float, objective: Overlap, limits: tuple[int, int]
) -> Bools:
    """Whether a cut within each cell could tie with the best edge.

    An edge's score is ``hit * mass / H``, and H less the size never falls (docs/math.md).
    """
    # Where the score is 0 it does not tell H, and a lower bound stands in.
    lowest = max(total - 1, 0) if objective.over_union else objective.b * max(total - 1, 1)
    denominators = np.full(len(edges.scores), float(lowest))
    is_known = (edges.masses > 0) & (edges.scores > 0)
    np.divide(objective.hit * edges.masses, edges.scores, out=denominators, where=is_known)
    to_beat = edges.allowed_scores.max() * (1 - 2 * TIE) / objective.hit
    overlap = float(objective.over_union)
    return could_reach(p_ranges, edges.sizes, edges.masses, denominators, overlap, *limits, to_beat)


def _cut_ties_at(cells: Cells, sizes: tuple[int, int]) -> tuple[Cells, Ints]:
    """The cells with an edge at each of `sizes` that falls in a tie, and where each came from."""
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
        cells.count[at : at + 2] = [count - after, after]  # Exactly, unlike the product.
    return cells, parent
