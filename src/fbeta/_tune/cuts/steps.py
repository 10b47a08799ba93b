"""Pooling sets that share a threshold into one (docs/math.md, "Thresholds").

Each item carries its *step*: the change in the mean score when it joins its set's selection.
"""

from collections.abc import Hashable

import numpy as np

from fbeta._core.jit import as_doubles, as_floats, bare_kernel
from fbeta._core.lanes import LANES, bit_count, bits, load
from fbeta._core.measures import Objective, Overlap
from fbeta._core.sets import Batch, Sets
from fbeta._core.sorting import order_rows
from fbeta._core.streams import ArrayStream, Items, map_batches
from fbeta._core.types import Bools, Floats, Ints
from fbeta._data.truth import Unscored
from fbeta._tune.cuts.best_cut import Goal, positives_of, sort_rows


def with_steps(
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
    """Return all items as one set, with their weights in the pooled counts, and their steps."""
    unscored = Unscored(unscored_positives, unscored_negatives, np.zeros(sets.count))
    steps = sets.blank(np.float64)

    def fill_steps(batch: Batch, stream: ArrayStream) -> None:
        own = unscored.of(batch.ids)
        own_shares = shares[batch.ids]
        if isinstance(objective, Overlap) and items.weights is None:
            changes = _steps_of_overlap(stream.items, pos_label, objective, own, own_shares)
        else:
            changes = _steps_of_any_measure(stream.items, pos_label, objective, own)
            changes *= own_shares[:, None]
        sets.write(steps, batch, changes)

    map_batches(fill_steps, sets, items, threads)
    pooled = items.map(sets.arrange)
    weights = np.broadcast_to(1.0, steps.shape)
    if np.any(set_weights != 1):
        weights = sets.arrange(np.broadcast_to(sets.spread(set_weights), sets.shape))
    if pooled.weights is not None:
        weights = weights * pooled.weights
    pooled = pooled._replace(weights=weights, steps=steps)
    return pooled.map(lambda array: array.reshape(1, steps.size))


def _steps_of_any_measure(
    rows: Items, pos_label: Hashable, objective: Objective, unscored: Unscored
) -> Floats:
    """Return how each item changes its own set's score."""
    ordered = sort_rows(rows, pos_label)
    steps = np.empty(rows.values.shape)
    steps.reshape(-1)[ordered.order] = np.diff(Goal(objective).at_edges(ordered.sums, unscored))
    return steps


def _steps_of_overlap(
    rows: Items, pos_label: Hashable, objective: Overlap, unscored: Unscored, shares: Floats
) -> Floats:
    """Return the steps of unweighted items, times their set's share. This checks no score."""
    steps = np.empty(rows.values.shape)
    _fill_overlap_steps(
        order_rows(as_floats(rows.values)),
        positives_of(rows.truth, pos_label),
        as_doubles(unscored.positives[:, 0]),
        as_doubles(shares),
        (float(objective.hit), float(objective.b), float(objective.empty)),
        objective.over_union,
        steps,
    )
    return steps


@bare_kernel
def _fill_overlap_steps(
    orders: Ints,
    truth: Bools,
    missed: Floats,
    shares: Floats,
    measure: tuple[float, float, float],
    jaccard: bool,
    steps: Floats,
) -> None:
    hit, b, empty = measure
    size = orders.shape[1]
    for r in range(len(orders)):
        labels = truth[r]
        scored = 0
        for at in range(0, size, LANES):
            scored += bit_count(bits(load(labels, at, 0.0) > 0.0))
        positives = scored + missed[r]
        before = 0.0 if positives else empty
        share = shares[r]
        tp = 0
        for k in range(1, size + 1):
            item = np.uint64(orders[r, np.uint64(size - k)])
            tp += labels[item]
            score = hit * tp / (b * positives + (k - tp if jaccard else k))
            steps[r, item] = (score - before) * share
            before = score
