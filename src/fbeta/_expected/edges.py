"""The expected score at the edges of a long set's cells, and which cells could beat it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fbeta._core.buckets import COUNT, HIGH, LOW
from fbeta._core.measure import TIE
from fbeta._core.types import Array, Bools, Floats
from fbeta._expected.long_kernels import POWERS, could_reach
from fbeta._expected.probabilities import as_probabilities
from fbeta._expected.request import Request
from fbeta._expected.series import chance_of_none, largest_small, series_scores

_SUM = COUNT + 1


class Cut(NamedTuple):
    """A set's best selection: the items from `threshold` up, less `spare` of those equal to it."""

    size: float
    expected: float
    chance_of_none: float
    threshold: float
    spare: int


class _Edges(NamedTuple):
    cells: Floats
    large: Floats  # As `series_scores` takes it.
    sizes: Floats
    scores: Floats  # -1 where the size is not allowed.


@dataclass
class Referee:
    """Follows the search of one set, and holds its last table for the final answer."""

    request: Request
    size: int
    _edges: _Edges | None = None

    def review(self, cells: Floats) -> Bools:
        """Take note of a table, and say which of its cells are open."""
        measure, (least, most) = self.request.measure, self.request.limits(self.size)
        mixed: Bools = cells[:, LOW] < cells[:, HIGH]
        p_range, total = (
            as_probabilities(cells[:, :COUNT], self.request.logits),
            cells[:, _SUM].sum(),
        )
        # The last power sum bounds the largest item, where the cell's own upper end is loose.
        largest = np.minimum(p_range[:, 1] ** POWERS, cells[:, -1])
        is_large: Bools = largest > largest_small(total) ** POWERS
        if (is_large & mixed).any():  # Nothing can be evaluated until these are listed.
            return is_large & mixed

        finer, origin = _cut_ties_at(cells, (least, most))
        large = (p_range[:, 1] * is_large)[origin]
        scores = series_scores(measure, finer[:, COUNT:], large)
        edges = np.zeros((len(scores), 3))
        sizes, tops, denominators = edges.T
        np.cumsum(finer[:, COUNT : _SUM + 1], axis=0, out=edges[1:, :2])
        allowed = np.where((least <= sizes) & (sizes <= most), scores, -1)
        self._edges = _Edges(finer, large, sizes, allowed)

        # The score is scale * P / H. Where it is 0, a lower bound stands in for H.
        scale = 1.0 if measure.jaccard else 1 + measure.b
        denominators[:] = max(total - 1, 0) if measure.jaccard else measure.b * max(total - 1, 1)
        np.divide(scale * tops, scores, out=denominators, where=(tops > 0) & (scores > 0))
        goal = allowed.max() * (1 - 2 * TIE) / scale
        reaches = could_reach(p_range[origin], edges, float(measure.jaccard), least, most, goal)
        is_open = np.zeros(len(cells), bool)
        is_open[origin[reaches]] = True
        return is_open & mixed

    def best_cut(self) -> Cut:
        """The best edge, once a review has found no cell open."""
        assert self._edges is not None
        cells, large, sizes, scores = self._edges
        edge = int(np.argmax(scores >= scores.max() * (1 - TIE)))
        threshold = cells[edge - 1, LOW] if edge else np.inf
        spare = int(cells[edge:, COUNT] @ (cells[edge:, LOW] == threshold))
        none = chance_of_none(cells[:, COUNT:], large)
        return Cut(sizes[edge], scores[edge], none, threshold, spare)


def _cut_ties_at(cells: Floats, sizes: tuple[int, int]) -> tuple[Floats, Array]:
    """The cells with an edge at each of `sizes` that falls in a tie, and where each came from."""
    origin = np.arange(len(cells))
    for size in sizes:
        ends = cells[:, COUNT].cumsum()
        at = int(ends.searchsorted(size))
        if 0 < size < ends[at] and cells[at, LOW] == cells[at, HIGH]:
            count, after = cells[at, COUNT], ends[at] - size
            cells, origin = (
                np.insert(cells, at, cells[at], axis=0),
                np.insert(origin, at, origin[at]),
            )
            cells[at : at + 2, _SUM:] *= np.array([[count - after], [after]]) / count
            cells[at : at + 2, COUNT] = count - after, after
    return cells, origin
