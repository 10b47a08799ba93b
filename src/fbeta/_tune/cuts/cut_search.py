"""The search for the best cut of each set, or for one that many sets share.

It prunes where that applies. Otherwise it sorts short sets, and narrows long ones.
"""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fbeta._core.measures import Objective, Overlap
from fbeta._core.messages import argument, warn
from fbeta._core.narrowing import Cells, Narrowing, narrow
from fbeta._core.sets import SetIds
from fbeta._core.streams import ArrayStream, Stream
from fbeta._core.types import Ints
from fbeta._data.backends.backend import Backend
from fbeta._data.checks import BadValueError, check_exact_in_float64, check_finite
from fbeta._data.counts import count_truth, weighted_by_support
from fbeta._data.task import LabelledTask
from fbeta._data.truth import LabelledItems, Labels, Truth, Unscored, distinct_labels
from fbeta._tune.cuts.best_cut import (
    NO_LIFT,
    Cuts,
    Goal,
    amounts_of,
    best_of_cells,
    best_of_sorted,
    join_cuts,
    open_cells,
    sort_rows,
)
from fbeta._tune.cuts.histogram import (
    counted_histograms,
    grids_for,
    has_large_ties,
    summed_histograms,
)
from fbeta._tune.cuts.pruning import prune_sets
from fbeta._tune.cuts.steps import with_steps
from fbeta._tune.cuts.under_floors import best_by_landmarks, prune_under_recall
from fbeta._tune.cuts.weighted_pruning import shorten_sets

# Of a longer set, the buckets that stay would hold too many items to keep.
_LONGEST_PRUNED = 1 << 28
# Under floors, a longer set is better narrowed, unless its precision is to be certified.
_LONGEST_UNDER_FLOORS = 1 << 18


class CutSearch(NamedTuple):
    """Sets that each get a threshold of their own, and the means to read them."""

    # This applies a function to each batch of the sets, as `Backend.map_sets` does.
    map_sets: Callable[[Callable[[SetIds, Stream], Any]], list[tuple[SetIds, Any]]]
    stream: Callable[[], Stream]  # This gives all of them at once, if they are of one size.
    truth: Truth
    unscored: Unscored
    is_weighted: bool
    # If the one set pools several, these are their mean score with nothing selected, and the
    # number of them whose score is then undefined.
    baseline: float | None = None
    undefined: int = 0

    def best_cuts(self, goal: Goal) -> tuple[Cuts, Labels]:
        """Return each set's best cut, and the two labels."""
        cutter = _Cutter(goal, self.truth.pos_label, self.unscored, self.is_weighted)
        table = np.empty((len(Cuts._fields), len(self.unscored.positives)))
        seen = frozenset[Any]()
        for ids, (cuts, labels) in self.map_sets(cutter):
            table[:, ids] = cuts
            seen |= labels
        return Cuts(*table), self.truth.check_labels(seen)


def separate_search(data: LabelledItems, threads: int) -> CutSearch:
    """Set up the search for a threshold for each set."""
    return CutSearch(
        map_sets=lambda work: data.backend.map_sets(work, data.sets, data.items, threads),
        stream=lambda: data.backend.stream(data.sets, data.items),
        truth=data.truth,
        unscored=data.unscored,
        is_weighted=data.items.weights is not None,
    )


def single_threshold_search(task: LabelledTask, data: LabelledItems, threads: int) -> CutSearch:
    """Set up the search for one threshold, whether the task has one set or many.

    Many sets are pooled into one, `with_steps`. The best threshold maximises the sum of the steps
    above it.
    """
    if data.sets.count == 1 and data.set_weights is None:
        return separate_search(data, threads)
    objective = task.objective
    nothing_selected = weighted_by_support(task, count_truth(data))
    counts = nothing_selected.confusion
    shares = nothing_selected.shares
    set_weights = task.set_weights

    prepare = partial(with_steps, data.truth.pos_label, objective, threads)
    per_set = [data.unscored.positives, data.unscored.negatives, set_weights, shares]
    stream = data.backend.pool_sets(prepare, data.sets, data.items, per_set, threads)
    is_hopeless = objective.is_undefined(counts) & (counts.positives == 0) & (shares > 0)
    only_set = slice(0, 1)
    pooled_unscored = Unscored(*[np.array([amounts @ set_weights]) for amounts in data.unscored])
    return CutSearch(
        map_sets=lambda work: [(only_set, work(only_set, stream))],
        stream=lambda: stream,
        truth=data.truth,
        unscored=pooled_unscored,
        is_weighted=data.items.weights is not None or data.set_weights is not None,
        baseline=nothing_selected.mean_score(objective),
        undefined=int(np.count_nonzero(is_hopeless)),
    )


@contextmanager
def locating_bad_scores(scores: Backend) -> Iterator[None]:
    """If the block meets a bad score, raise the error that names its place in the user's array."""
    check_exact_in_float64(scores)
    try:
        yield
    except BadValueError:
        check_finite(scores, scores.name)
        raise


def warn_of_sets_without_positives(count: int, objective: Objective) -> None:
    """Warn if the default ``zero_division`` bears on a shared threshold."""
    if objective.warns and count:
        warn(
            f"{count} of the sets have no positives, and score 0 whatever is selected; pass "
            f"{argument('zero_division', 1)} to reward leaving them empty, or "
            f"{argument('zero_division', 0)}"
        )


def _is_worth_pruning(stream: Stream) -> bool:
    count, size = stream.shape
    return count > 0 and 0 < size <= _LONGEST_PRUNED


@dataclass(frozen=True)
class _Cutter:
    """Finds the best cuts of a batch of sets, and the label values that occur in it."""

    goal: Goal
    pos_label: Hashable
    unscored: Unscored  # For all the sets, and not only the batch's.
    is_weighted: bool

    def __call__(self, ids: SetIds, stream: Stream) -> tuple[Cuts, frozenset[Any]]:
        quickly = self._by_shortening if self.is_weighted else self._by_pruning
        return quickly(ids, stream) or self._by_sorting_or_narrowing(ids, stream)

    def _by_pruning(self, ids: SetIds, stream: Stream) -> tuple[Cuts, frozenset[Any]] | None:
        """Return None if pruning does not suit the goal or the scores."""
        objective = self.goal.objective
        floors = self.goal.of(ids).floors
        if not (isinstance(objective, Overlap) and self._is_plain(stream)):
            return None
        unscored = Unscored(*[amounts[ids] for amounts in self.unscored])
        found = None
        if not floors.given:
            found = prune_sets(stream, self.pos_label, objective, unscored.positives)
        elif floors.given.keys() == {"min_recall"} and self._has_quick_floors(stream):
            chunk = stream.read()
            found = prune_under_recall(chunk, self.pos_label, objective, unscored.positives, floors)
        if found is None:
            return None
        pruned, labels = found
        cuts = pruned.cuts(objective, unscored)
        unsettled = pruned.unsettled()
        if len(unsettled) == 0:
            return cuts, labels
        if not stream.is_medium:
            return None
        others = ArrayStream(stream.read().at(unsettled))
        table = np.array(cuts)
        table[:, unsettled], _ = self._by_sorting_or_narrowing(
            self._numbers(ids)[unsettled], others
        )
        return Cuts(*table), labels

    def _by_shortening(self, ids: SetIds, stream: Stream) -> tuple[Cuts, frozenset[Any]] | None:
        """Prune sets of weighted items and cut what is left, or return None as pruning does."""
        objective = self.goal.objective
        is_plain = self.goal.baseline is None and not self.goal.floors.given
        if not (is_plain and isinstance(objective, Overlap) and _is_worth_pruning(stream)):
            return None
        if stream.is_short or has_large_ties(stream):
            return None
        found = shorten_sets(stream, self.pos_label, objective, self.unscored.positives[ids])
        if found is None:
            return None
        shortened, labels = found
        cut = replace(self, pos_label=None)._by_sorting_or_narrowing
        numbers = self._numbers(ids)[:, None]
        parts = [
            cut(at, ArrayStream(items))[0] for at, items in zip(numbers, shortened, strict=True)
        ]
        cuts = join_cuts(parts)
        # Only all of a set's items can tell whether a cut without lift means reversed scores.
        positives = cuts.positives - self.unscored.positives[ids]
        negatives = cuts.negatives - self.unscored.negatives[ids]
        has_lift = cuts.tp * negatives > NO_LIFT * cuts.fp * positives
        return (cuts, labels) if has_lift.all() else None

    def _by_sorting_or_narrowing(self, ids: SetIds, stream: Stream) -> tuple[Cuts, frozenset[Any]]:
        goal = self.goal
        pos_label = self.pos_label
        if goal.floors.given and self._has_quick_floors(stream):
            chunk = stream.read()
            cuts = best_by_landmarks(chunk, pos_label, goal.of(ids), self.unscored.of(ids))
            return cuts, distinct_labels(chunk.truth)
        if stream.is_short or not goal.can_be_narrowed:
            chunk = stream.read()
            cuts = best_of_sorted(sort_rows(chunk, pos_label), goal.of(ids), self.unscored.of(ids))
            return cuts, distinct_labels(chunk.truth)
        is_pooled = goal.baseline is not None
        if self.is_weighted or (is_pooled and has_large_ties(stream)):
            histograms = summed_histograms(
                stream, pos_label, grids_for(stream, pos_label, focus=None)
            )
        else:
            focus = None if is_pooled else goal
            histograms = counted_histograms(stream, pos_label, grids_for(stream, pos_label, focus))
        goals = [(goal.of(at), self.unscored.of(at)) for at in self._numbers(ids).tolist()]
        tables = narrowed(stream, histograms.cells, pos_label, goals)
        parts = [best_of_cells(cells, *own) for cells, own in zip(tables, goals, strict=True)]
        return join_cuts(parts), histograms.labels

    def _has_quick_floors(self, stream: Stream) -> bool:
        floors = self.goal.floors
        has_walks = floors.min_precision is not None and floors.confidence is not None
        is_quicker = stream.is_medium and (has_walks or stream.shape[1] <= _LONGEST_UNDER_FLOORS)
        return is_quicker and isinstance(self.goal.objective, Overlap) and self._is_plain(stream)

    def _is_plain(self, stream: Stream) -> bool:
        """Tell whether each item counts as one, in sets of a size that can be pruned."""
        return self.goal.baseline is None and not self.is_weighted and _is_worth_pruning(stream)

    def _numbers(self, ids: SetIds) -> Ints:
        return np.arange(len(self.unscored.positives))[ids]


def narrowed(
    stream: Stream, tables: list[Cells], pos_label: Hashable, goals: list[tuple[Goal, Unscored]]
) -> list[Cells]:
    """Split each set's cells until its best cut is at an edge."""
    sets = [
        Narrowing(cells.occupied(), partial(open_cells, *own))
        for cells, own in zip(tables, goals, strict=True)
    ]
    narrow(stream, partial(amounts_of, pos_label), sets)
    return [each.cells for each in sets]
