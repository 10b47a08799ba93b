"""The best cut of each set, wherever the data lives."""

from collections.abc import Callable, Set
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fbeta._core.buckets import COUNT
from fbeta._core.labels import Labels, distinct_labels
from fbeta._core.narrowing import Search, narrow
from fbeta._core.sets import Batch, Sets
from fbeta._core.streams import ArrayStream, Chunk, Stream, map_batches
from fbeta._core.types import Array, Floats, Ints
from fbeta._thresholds.cuts import CUT, best_of_cells, best_of_rows, open_cells
from fbeta._thresholds.goal import Contribution, Goal, Unscored
from fbeta._thresholds.survey import grids_for, survey


@dataclass(frozen=True)
class Problem:
    """Sets that each get a threshold of their own."""

    items: tuple[Sets, Chunk] | Stream  # Scores, truth, and perhaps weights and steps.
    plain: bool  # Whether there are only scores and truth.
    contribution: Contribution
    unscored: Unscored
    check_labels: Callable[[Set[Any]], Labels]
    empty_mean: float | None = None
    sets_without_positives: int = 0  # Among those that share the threshold.

    def unscored_of(self, ids: slice | Ints | int) -> Unscored:
        """The unscored weight of one set, or of several as a column."""
        return Unscored(self.unscored.missed[ids, None], self.unscored.absent[ids, None])


def best_cuts(problem: Problem, goal: Goal, threads: int) -> tuple[Array, Labels]:
    """Each set's best cut, and the two labels."""
    cuts = np.empty(len(problem.unscored.missed), CUT)
    ids = np.arange(len(cuts))

    def search(batch: Batch, stream: Stream) -> frozenset[Any]:
        if batch.is_short and isinstance(stream, ArrayStream):
            unscored = problem.unscored_of(batch.ids)
            cuts[batch.ids] = best_of_rows(stream.arrays, problem.contribution, goal, unscored)
            return distinct_labels(stream.arrays[1])
        tables, found = narrowed_cells(problem, stream, ids[batch.ids], goal, plain=problem.plain)
        for at, cells in zip(ids[batch.ids], tables, strict=True):
            cuts[at] = best_of_cells(cells, goal, problem.unscored_of(at))[0]
        return found

    if isinstance(problem.items, tuple):
        found = [labels for _, labels in map_batches(search, *problem.items, threads)]
    else:
        found = [search(Batch(ids, problem.items.shape[1]), problem.items)]
    return cuts, problem.check_labels(frozenset().union(*found))


def narrowed_cells(
    problem: Problem, stream: Stream, ids: Ints, goal: Goal, *, plain: bool
) -> tuple[list[Floats], frozenset[Any]]:
    """For each set of the stream, cells with the best cut at an edge; and the labels seen."""
    grids = grids_for(stream, problem.contribution, focus=goal if plain else None)
    tables, found = survey(stream, problem.contribution, grids, plain=plain)
    searches = [
        Search(cells[cells[:, COUNT] > 0], partial(open_cells, goal, problem.unscored_of(at)))
        for at, cells in zip(ids, tables, strict=True)
    ]
    narrow(stream, problem.contribution, searches)
    return [search.cells for search in searches], found
