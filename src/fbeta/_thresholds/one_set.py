"""The commonest call of all, in plain floats: one unweighted set that has a useful cut.

The general search works on arrays with an entry a set. For one set of a few thousand items, those
little arrays cost several times as much as finding the cut does.
"""

from typing import NamedTuple

from fbeta._engine.items import Items
from fbeta._engine.streams import ArrayStream
from fbeta._input.labels import Labels, distinct_labels
from fbeta._input.task import LabelledTask
from fbeta._objectives.overlap import Overlap
from fbeta._thresholds.cuts.best import NO_LIFT
from fbeta._thresholds.cuts.pruning import prune_medium
from fbeta._thresholds.cuts.totals import positives_of
from fbeta._thresholds.search import is_worth_pruning


class PlainCut(NamedTuple):
    """A cut above the score `lower` and at or below `upper`, and how it does."""

    lower: float
    upper: float
    score: float
    precision: float
    recall: float
    labels: Labels


def plain_cut(task: LabelledTask) -> PlainCut | None:
    """The best cut; or None, if the task is of another kind or there is anything to warn of."""
    values = task.values
    truth = task.truth
    objective = task.objective
    if len(values.shape) != 1 or task.sets.count != 1 or not values.is_in_memory:
        return None
    is_weighted = truth.weights is not None or truth.exists is not None
    if is_weighted or task.floors.given or not isinstance(objective, Overlap):
        return None
    stream = ArrayStream(Items(values.array[None], truth.values.array[None]))
    if not (stream.is_medium and is_worth_pruning(stream)):
        return None

    scores, given = stream.items.arrays
    rows = prune_medium(scores, positives_of(given, truth.pos_label), truth.missed, objective)
    upper, lower, tp, fp, scored, negatives, _, area = [row.item() for row in rows]
    if area < 0 or tp * negatives <= NO_LIFT * fp * scored:
        return None
    labels = truth.check_labels(distinct_labels(given))
    positives = scored + truth.missed.item()
    score = objective.hit * tp / (objective.hit * tp + objective.b * (positives - tp) + fp)
    return PlainCut(lower, upper, score, tp / (tp + fp), tp / positives, labels)
