"""The best cut of each set: by pruning where that applies, or else by sorting or narrowing."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fbeta._core.cells import Cells
from fbeta._core.narrowing import Narrowing, narrow
from fbeta._core.overlap import Overlap
from fbeta._core.sets import SetIds
from fbeta._core.streams import ArrayStream, Stream
from fbeta._core.types import Floats
from fbeta._data.labels import Labels, distinct_labels
from fbeta._data.truth import LabelledItems, Truth, Unscored
from fbeta._tune.cuts.best import (
    Cuts,
    best_of_cells,
    best_of_sorted,
    join_cuts,
    open_cells,
    sort_rows,
)
from fbeta._tune.cuts.goals import Goal
from fbeta._tune.cuts.histogram import count_into, grids_for, sum_into
from fbeta._tune.cuts.long_pruning import prune_long
from fbeta._tune.cuts.pruning import Pruned, prune_medium
from fbeta._tune.cuts.totals import amounts_of, positives_of

# Fewer items are sorted, so that a small call need not wait a second for Numba to start.
_FEWEST_PRUNED = 500
# Of a longer set, the buckets that stay would hold too many items to keep.
_LONGEST_PRUNED = 1 << 28


class Search(NamedTuple):
    """Sets that each get a threshold of their own."""

    # Applies a function to each batch of the sets, as `Backend.map_sets` does.
    map_sets: Callable[[Callable[[SetIds, Stream], Any]], list[tuple[SetIds, Any]]]
    stream: Callable[[], Stream]  # All of them at once, if they are of one size.
    truth: Truth
    unscored: Unscored
    is_weighted: bool
    # If the one set pools several: their mean score with nothing selected, and how many of them
    # then have an undefined score.
    baseline: float | None = None
    undefined: int = 0


def separate_search(data: LabelledItems, threads: int) -> Search:
    """A threshold for each set."""
    return Search(
        map_sets=lambda work: data.backend.map_sets(work, data.sets, data.items, threads),
        stream=lambda: data.backend.stream(data.sets, data.items),
        truth=data.truth,
        unscored=data.unscored,
        is_weighted=data.items.weights is not None,
    )


def best_cuts(search: Search, goal: Goal) -> tuple[Cuts, Labels]:
    """Each set's best cut, and the two labels."""
    cut_sets = partial(_cut_sets, goal, search.truth.pos_label, search.unscored, search.is_weighted)
    table = np.empty((len(Cuts._fields), len(search.unscored.positives)))
    found = frozenset[Any]()
    for ids, (cuts, labels) in search.map_sets(cut_sets):
        table[:, ids] = cuts
        found |= labels
    return Cuts(*table), search.truth.check_labels(found)


def _cut_sets(
    goal: Goal,
    pos_label: Hashable,
    unscored: Unscored,
    is_weighted: bool,
    ids: SetIds,
    stream: Stream,
) -> tuple[Cuts, frozenset[Any]]:
    objective = goal.objective
    if is_weighted or goal.floors.given or not isinstance(objective, Overlap):
        return _cut_any_sets(goal, pos_label, unscored, is_weighted, ids, stream)
    own = Unscored(*[amounts[ids] for amounts in unscored])
    found = _pruned(stream, pos_label, objective, own.positives)
    if found is None:
        return _cut_any_sets(goal, pos_label, unscored, is_weighted, ids, stream)

    pruned, labels = found
    cuts = pruned.cuts(objective, own)
    unsettled = pruned.unsettled()
    if len(unsettled) == 0:
        return cuts, labels
    if not stream.is_medium:
        return _cut_any_sets(goal, pos_label, unscored, is_weighted, ids, stream)
    numbers = np.arange(len(unscored.positives))[ids][unsettled]
    others = ArrayStream(stream.read().at(unsettled))
    table = np.array(cuts)
    table[:, unsettled], _ = _cut_any_sets(goal, pos_label, unscored, False, numbers, others)
    return Cuts(*table), labels


def is_worth_pruning(stream: Stream) -> bool:
    """Whether these sets have neither too few items nor too many."""
    count, size = stream.shape
    return count * size >= _FEWEST_PRUNED and size <= _LONGEST_PRUNED


def _pruned(
    stream: Stream, pos_label: Hashable, objective: Overlap, missed: Floats
) -> tuple[Pruned, frozenset[Any]] | None:
    if not is_worth_pruning(stream):
        return None
    if not stream.is_medium:
        return prune_long(stream, pos_label, objective, missed)
    scores, truth = stream.read().arrays
    pruned = prune_medium(scores, positives_of(truth, pos_label), missed, objective)
    return pruned, distinct_labels(truth)


def _cut_any_sets(
    goal: Goal,
    pos_label: Hashable,
    unscored: Unscored,
    is_weighted: bool,
    ids: SetIds,
    stream: Stream,
) -> tuple[Cuts, frozenset[Any]]:
    if stream.is_short or not goal.can_be_narrowed:
        chunk = stream.read()
        cuts = best_of_sorted(sort_rows(chunk, pos_label), goal.of(ids), unscored.of(ids))
        return cuts, distinct_labels(chunk.truth)

    if is_weighted:
        histograms = sum_into(stream, pos_label, grids_for(stream, pos_label, focus=None))
    else:
        histograms = count_into(stream, pos_label, grids_for(stream, pos_label, focus=goal))
    numbers = np.arange(len(unscored.positives))[ids].tolist()
    each = [(goal.of(number), unscored.of(number)) for number in numbers]
    tables = narrowed(stream, histograms.cells, pos_label, each)
    parts = [best_of_cells(cells, *own) for cells, own in zip(tables, each, strict=True)]
    return join_cuts(parts), histograms.labels


def narrowed(
    stream: Stream, tables: list[Cells], pos_label: Hashable, goals: list[tuple[Goal, Unscored]]
) -> list[Cells]:
    """Each set's cells, split until its best cut is at an edge."""
    sets = [
        Narrowing(cells.occupied(), partial(open_cells, *own))
        for cells, own in zip(tables, goals, strict=True)
    ]
    narrow(stream, partial(amounts_of, pos_label), sets)
    return [each.cells for each in sets]
