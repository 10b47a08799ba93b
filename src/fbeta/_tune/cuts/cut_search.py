"""The best cut of each set: by pruning where that applies, or else by sorting or narrowing.

One threshold that many sets share.

That is a search on one set. Each item carries its step: the change in the mean score when it joins
the selection. The best threshold maximises the sum of the steps above it.
"""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fbeta._core.jit import as_doubles, as_floats, bare_kernel
from fbeta._core.measures import Objective, Overlap
from fbeta._core.messages import argument, warn
from fbeta._core.narrowing import Cells, Narrowing, narrow
from fbeta._core.sets import Batch, SetIds, Sets
from fbeta._core.streams import ArrayStream, Items, Stream, map_batches
from fbeta._core.types import Bools, Floats, Ints
from fbeta._data.counts import count_truth, weighted_by_support
from fbeta._data.task import LabelledTask
from fbeta._data.truth import LabelledItems, Labels, Truth, Unscored, distinct_labels
from fbeta._tune.cuts.best_cut import (
    Cuts,
    Goal,
    amounts_of,
    best_of_cells,
    best_of_sorted,
    join_cuts,
    open_cells,
    positives_of,
    sort_rows,
)
from fbeta._tune.cuts.histogram import count_into, grids_for, sum_into
from fbeta._tune.cuts.pruning import Pruned, prune_long, prune_medium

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


def single_threshold_search(task: LabelledTask, data: LabelledItems, threads: int) -> Search:
    """The search for one threshold, whether the task has one set or many."""
    if data.sets.count == 1 and data.set_weights is None:
        return separate_search(data, threads)
    objective = task.objective
    nothing_selected = weighted_by_support(task, count_truth(data))
    counts = nothing_selected.confusion
    shares = nothing_selected.shares
    set_weights = task.set_weights

    prepare = partial(_with_steps, data.truth.pos_label, objective, threads)
    per_set = [data.unscored.positives, data.unscored.negatives, set_weights, shares]
    stream = data.backend.pool_sets(prepare, data.sets, data.items, per_set, threads)
    is_hopeless = objective.is_undefined(counts) & (counts.positives == 0) & (shares > 0)
    only_set = slice(0, 1)
    pooled_unscored = Unscored(*[np.array([amounts @ set_weights]) for amounts in data.unscored])
    return Search(
        map_sets=lambda work: [(only_set, work(only_set, stream))],
        stream=lambda: stream,
        truth=data.truth,
        unscored=pooled_unscored,
        is_weighted=True,  # An item counts by its steps, which are no whole numbers.
        baseline=nothing_selected.mean_score(objective),
        undefined=int(np.count_nonzero(is_hopeless)),
    )


def warn_of_sets_without_positives(count: int, objective: Objective) -> None:
    """Say so if the default ``zero_division`` bears on a shared threshold."""
    if objective.warns and count:
        warn(
            f"{count} of the sets have no positives, and score 0 whatever is selected; pass "
            f"{argument('zero_division', 1)} to reward leaving them empty, or "
            f"{argument('zero_division', 0)}"
        )


def _with_steps(
    pos_label: Hashable,
    objective: Objective,
    threads: int,
    sets: Sets,
    items: Items,
    unscored_positives: Floats,
    unscored_negatives: Floats,
    set_weights: Floats,
    shares: Floats,
) -> Items:
    """All items as one set, with their weights in the pooled counts, and their steps."""
    unscored = Unscored(unscored_positives, unscored_negatives, np.zeros(sets.count))
    steps = sets.blank(np.float64)

    def fill_steps(batch: Batch, stream: ArrayStream) -> None:
        own = unscored.of(batch.ids)
        if isinstance(objective, Overlap) and items.weights is None:
            changes = _overlap_steps(stream.items, pos_label, objective, own)
        else:
            changes = _any_steps(stream.items, pos_label, objective, own)
        changes *= shares[batch.ids, None]
        steps[sets.index(batch)] = changes

    map_batches(fill_steps, sets, items, threads)
    pooled = items.map(sets.arrange)
    weights = _for_each_item(set_weights, sets, steps.shape)
    if pooled.weights is not None:
        weights = weights * pooled.weights
    pooled = pooled._replace(weights=weights, steps=steps)
    return pooled.map(lambda array: array.reshape(1, steps.size))


def _any_steps(
    rows: Items, pos_label: Hashable, objective: Objective, unscored: Unscored
) -> Floats:
    """How each item changes its own set's score."""
    ordered = sort_rows(rows, pos_label)
    steps = np.empty(rows.values.shape)
    steps.reshape(-1)[ordered.order] = np.diff(Goal(objective).at_edges(ordered.sums, unscored))
    return steps


def _overlap_steps(
    rows: Items, pos_label: Hashable, objective: Overlap, unscored: Unscored
) -> Floats:
    """The same without weights, in a quarter of the time. Bad scores are left to the search."""
    steps = np.empty(rows.values.shape)
    _walk_down(
        np.ascontiguousarray(as_floats(rows.values).argsort()),
        positives_of(rows.truth, pos_label),
        as_doubles(unscored.positives[:, 0]),
        (float(objective.hit), float(objective.b), float(objective.empty)),
        steps,
    )
    return steps


@bare_kernel
def _walk_down(
    orders: Ints, truth: Bools, missed: Floats, measure: tuple[float, float, float], steps: Floats
) -> None:
    hit, b, empty = measure
    size = orders.shape[1]
    for r in range(len(orders)):
        scored = 0
        for i in range(size):
            scored += truth[r, i]
        positives = scored + missed[r]
        before = 0.0 if positives else empty
        tp = 0
        for k in range(1, size + 1):
            item = np.uint64(orders[r, size - k])
            tp += truth[r, item]
            score = hit * tp / (hit * tp + b * (positives - tp) + (k - tp))
            steps[r, item] = score - before
            before = score


def _for_each_item(set_weights: Floats, sets: Sets, shape: tuple[int, ...]) -> Floats:
    if np.all(set_weights == 1):
        return np.broadcast_to(1.0, shape)
    weights = sets.blank(np.float64)
    for batch in sets.batches():
        weights[sets.index(batch)] = set_weights[batch.ids, None]
    return weights
