"""Quick cuts by F-beta or Jaccard under floors, for unweighted sets that fit in cache.

A floor on recall alone asks for some number of hits. Lowering every higher score to that of the
last hit needed leaves only the cuts that have enough, and the empty one. Pruning finds the best.

Other floors are tested only beside *landmarks*: the positives, the top score, and the items at
which a certificate's walk may start. Between two landmarks there are only negatives, so the measure
falls and no test gets easier. The first cut of such a run is its best, and the last shows whether
a walk gets through.
"""

from collections.abc import Hashable
from typing import Any

import numpy as np

from fbeta._core.constraints import Floors
from fbeta._core.jit import as_floats, bare_kernel
from fbeta._core.measures import Overlap
from fbeta._core.streams import Items
from fbeta._core.types import Bools, Floats, Ints
from fbeta._data.checks import BadValueError
from fbeta._data.truth import Unscored, distinct_labels
from fbeta._tune.cuts.best_cut import Cuts, Goal, Totals, best_of_edges, positives_of
from fbeta._tune.cuts.certificates import fewest_hits, ranks_of_starts
from fbeta._tune.cuts.pruning import Pruned, prune_medium


def prune_under_recall(
    chunk: Items, pos_label: Hashable, objective: Overlap, missed: Floats, floors: Floors
) -> tuple[Pruned, frozenset[Any]]:
    """Return each row's best cut among those with enough hits, and the labels seen."""
    rows = as_floats(chunk.values)
    positive = positives_of(chunk.truth, pos_label)
    hits = _scores_of_positives(rows, positive)
    scored = np.count_nonzero(hits > -np.inf, axis=1, keepdims=True)
    needed = fewest_hits(floors, scored + missed[:, None])
    last = np.take_along_axis(hits, np.minimum(needed - 1, scored), axis=1)
    capped = np.minimum(rows, np.where(needed > 0, last, np.inf))
    pruned = prune_medium(capped, positive, missed, objective)
    # A floor that is out of reach has capped its row at -inf, which leaves it unsettled too.
    # Capping can hide an infinite score, or make a row look constant, so those are cut again.
    hides_something = (pruned.is_constant > 0) | (rows.max(axis=1) == np.inf)
    pruned.least_area[hides_something] = -1
    return pruned, distinct_labels(chunk.truth)


def best_by_landmarks(chunk: Items, pos_label: Hashable, goal: Goal, unscored: Unscored) -> Cuts:
    """Try only the cuts beside a positive, the top score, or the start of a certificate's walk."""
    rows = as_floats(chunk.values)
    size = rows.shape[1]
    scores = _descending(rows)
    if not np.isfinite(scores[:, [0, size - 1]]).all():
        raise BadValueError
    hits = _scores_of_positives(rows, positives_of(chunk.truth, pos_label))
    ranks = ranks_of_starts(goal.floors, size + unscored.absent).clip(1, size)
    starts = _descending(np.take_along_axis(scores, ranks - 1, axis=1))

    edges = np.zeros((2, len(rows), 2 * (hits.shape[1] + starts.shape[1])), np.intp)
    width = _find_edges(scores, hits, starts, *edges)
    sizes, tp = np.maximum.accumulate(edges[..., :width], axis=-1)  # The last edge pads its row.
    lows = np.take_along_axis(scores, sizes[:, 1:] - 1, axis=1)
    highs = np.take_along_axis(scores, sizes[:, :-1], axis=1)
    sums = Totals(np.array([sizes, tp, sizes - tp], np.float64).transpose(1, 2, 0))
    return best_of_edges(lows, highs, sums, goal, unscored)


def _scores_of_positives(rows: Floats, positive: Bools) -> Floats:
    """Return the scores of each row's positives, from the top down and padded with -inf."""
    places = np.flatnonzero(positive)
    counts = np.diff(places.searchsorted(rows.shape[1] * np.arange(len(rows) + 1)))
    hits = np.full((len(rows), counts.max()), -np.inf, rows.dtype)
    hits[np.arange(counts.max()) < counts[:, None]] = rows.take(places)
    return _descending(hits)


def _descending(rows: Floats) -> Floats:
    """Sort each row from the top down, and end it with -inf."""
    padded = np.append(np.full((len(rows), 1), -np.inf, rows.dtype), rows, axis=1)
    padded.sort()
    return padded[:, ::-1]


@bare_kernel
def _find_edges(scores: Floats, hits: Floats, starts: Floats, sizes: Ints, tps: Ints) -> int:
    """List the size and the hits of each cut beside a landmark; return the most that a row has."""
    most = 0
    for row in range(len(scores)):
        size = tp = start = edge = 0
        while size < scores.shape[1] - 1:
            high = scores[row, size]
            while starts[row, start] > high:
                start += 1
            landmark = max(hits[row, tp], starts[row, start])
            # Either all that ties with the landmark is passed, or else all that is above it.
            while scores[row, size] > landmark or scores[row, size] == high:
                size += 1
            while hits[row, tp] == high:
                tp += 1
            edge += 1
            sizes[row, edge] = size
            tps[row, edge] = tp
        most = max(most, edge + 1)
    return most
