"""One threshold that many sets share.

That is a search on one set. Each item carries its step: the change in the mean score when it joins
the selection. The best threshold maximises the sum of the steps above it.
"""

from collections.abc import Hashable
from functools import partial

import numpy as np

from fbeta._core.items import Items
from fbeta._core.jit import bare_kernel
from fbeta._core.memory import as_doubles, as_floats
from fbeta._core.messages import argument, warn
from fbeta._core.objective import Objective
from fbeta._core.overlap import Overlap
from fbeta._core.sets import Batch, Sets
from fbeta._core.streams import ArrayStream, map_batches
from fbeta._core.types import Bools, Floats, Ints
from fbeta._data.counts import count_truth, weighted_by_support
from fbeta._data.task import LabelledTask
from fbeta._data.truth import LabelledItems, Unscored
from fbeta._tune.cuts.best import sort_rows
from fbeta._tune.cuts.goals import Goal
from fbeta._tune.cuts.search import Search, separate_search
from fbeta._tune.cuts.totals import positives_of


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
