"""Baskets in which "nothing" is a label, which may be predicted beside items.

The truth of a set without positives is that label alone (docs/math-sets.md).
"""

import numpy as np

from fbeta._core.arithmetic import first_best
from fbeta._core.jit import vector_kernel
from fbeta._core.messages import argument
from fbeta._core.sets import Batch
from fbeta._core.streams import ArrayStream, Items, map_batches
from fbeta._core.types import Floats
from fbeta._data.arguments import set_keys
from fbeta._data.task import Task
from fbeta._decide.decision import Criterion, Decision
from fbeta._decide.presence import presence_of, with_presence
from fbeta._decide.quadrature import WEIGHT, T, nodes_for
from fbeta._decide.set_summaries import as_probabilities, summarise_sets


def decide_with_none(task: Task, criterion: Criterion) -> Decision:
    """Try every top k of each set, with the label and without, and keep the best."""
    if not (task.objective.warns or task.objective.empty == 1):
        raise ValueError(
            f"with {argument('none_label', True)}, nothing on nothing is a hit and scores 1; "
            f"leave out {argument('zero_division')}"
        )
    values = task.values.in_memory("none_label")
    summaries = summarise_sets(task)
    presence = presence_of(task.presence, summaries)
    sets = values.item_sets(task.real_sets)
    selected = sets.blank()
    counts = np.empty(sets.count, np.int64)
    says_none = np.empty(sets.count, bool)
    expected = np.empty(sets.count)

    def decide_batch(batch: Batch, stream: ArrayStream) -> None:
        ids = batch.ids
        p = as_probabilities(stream.items.values, criterion.logits)
        order = np.argsort(-p, axis=1, kind="stable")
        ranked = np.take_along_axis(p, order, 1)
        scores = _candidate_scores(ranked, presence[ids], summaries.chance_of_any[ids], criterion)
        flat = scores.reshape(len(p), -1)
        best = first_best(flat)
        counts[ids], says_none[ids] = np.divmod(best, 2)
        expected[ids] = flat[np.arange(len(p)), best]
        marks = np.empty(p.shape, bool)
        np.put_along_axis(marks, order, np.arange(batch.size) < counts[ids, None], 1)
        sets.write(selected, batch, marks)

    map_batches(decide_batch, sets, Items(values.items), task.thread_count)
    is_weighted = task.average == "weighted" and summaries.mass.any()
    mean = task.objective.mean(expected, summaries.mass if is_weighted else None)
    return Decision(
        selected=values.from_items(sets.restore(selected)),
        labels=None,
        expected=mean if sets.count else 1.0,
        exact=task.average != "weighted",
        set_keys=set_keys(task.sets, values.columns),
        set_expected=expected,
        set_counts=counts,
        set_none=says_none,
    )


def _candidate_scores(
    p: Floats, presence: Floats, chance_of_any: Floats, criterion: Criterion
) -> Floats:
    """Return the expected scores by set, size and use of the label, or -1 if not allowed."""
    objective = criterion.objective
    size = p.shape[1]
    nodes = nodes_for(objective, size + 1)
    top_scores = _top_jaccard if objective.over_union else _top_fbeta
    scores = top_scores(p, nodes[T], nodes[WEIGHT], objective.b)
    scores = with_presence(scores, presence[:, None, None], chance_of_any[:, None, None])
    # If the set is empty, the label is the one hit, and each item a false alarm.
    scores[:, :, 1] += np.outer(1 - presence, objective.of_counts(1.0, np.arange(size + 1.0), 0.0))

    least, most = criterion.item_limits.within(size)
    scores[:, :least] = -1
    scores[:, most + 1 :] = -1
    scores[:, 0, 0] = -1  # Saying nothing at all is never right.
    return np.asarray(scores)


@vector_kernel
def _top_fbeta(p: Floats, t: Floats, weight: Floats, b: float) -> Floats:
    """Return the expected F-beta of each row's top k, alone and beside one certain false alarm."""
    scores = np.zeros((len(p), p.shape[1] + 1, 2))
    one_more = np.exp(-t)
    positive = np.exp(-b * t)
    factor = np.empty(len(t))
    hits = np.empty(len(t))
    for r in range(len(p)):
        for j in range(len(t)):
            factor[j] = weight[j]
            hits[j] = 0.0
        for chance in p[r]:
            for j in range(len(t)):
                factor[j] *= (1 - chance) + chance * positive[j]
        for k in range(1, p.shape[1] + 1):
            chance = p[r, k - 1]
            alone = 0.0
            beside = 0.0
            for j in range(len(t)):
                hits[j] += chance / max((1 - chance) + chance * positive[j], positive[j])
                factor[j] *= one_more[j]
                alone += factor[j] * hits[j]
                beside += factor[j] * hits[j] * one_more[j]
            scores[r, k, 0] = alone
            scores[r, k, 1] = beside
    return scores


@vector_kernel
def _top_jaccard(p: Floats, t: Floats, weight: Floats, _: float) -> Floats:
    """Do as `_top_fbeta` for Jaccard, where only the items left out can add to the union."""
    scores = np.zeros((len(p), p.shape[1] + 1, 2))
    one_more = np.exp(-t)
    left_out = np.empty(len(t))
    for r in range(len(p)):
        hits = np.cumsum(p[r])
        for j in range(len(t)):
            left_out[j] = weight[j]
        for k in range(p.shape[1], 0, -1):
            chance = p[r, k - 1]
            for j in range(len(t)):
                term = hits[k - 1] * left_out[j] * np.exp(-k * t[j])
                scores[r, k, 0] += term
                scores[r, k, 1] += term * one_more[j]
                left_out[j] *= (1 - chance) + chance * one_more[j]
    return scores
