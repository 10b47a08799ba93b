"""The commonest call of all: two NumPy vectors and a measure, with nothing to warn of.

The general way builds a task, and works on arrays with an entry a set. For one set of a few
thousand items, that costs several times as much as finding the cut does.
"""

import numpy as np

from fbeta._core.measure_names import parse_objective
from fbeta._core.measures import Overlap
from fbeta._core.messages import check_integer
from fbeta._core.streams import ArrayStream, Items
from fbeta._core.types import Data
from fbeta._data.arguments import Arguments
from fbeta._data.backends import open_array
from fbeta._data.score_scale import range_of
from fbeta._data.truth import distinct_labels, resolve_labels
from fbeta._rule.file_layout import FileLayout
from fbeta._rule.rule import Rule
from fbeta._tune.cuts.best_cut import NO_LIFT, positives_of, readable_thresholds
from fbeta._tune.cuts.cut_search import is_worth_pruning
from fbeta._tune.cuts.pruning import prune_medium

_NONE_MISSED = np.zeros(1)


def plain_rule(y_true: Data, scores: Data, arguments: Arguments) -> Rule | None:
    """The best rule; or None if the call is of another kind, and must go the general way."""
    if not (arguments.is_plain and _are_plain_vectors(y_true, scores)):
        return None
    if arguments.threads is not None:
        check_integer(arguments.threads, "threads", 1)
    objective = parse_objective(arguments.beta, arguments.metric, arguments.zero_division)
    stream = ArrayStream(Items(scores[None], y_true[None]))
    if not (isinstance(objective, Overlap) and stream.is_medium and is_worth_pruning(stream)):
        return None

    pruned = prune_medium(scores[None], positives_of(y_true[None], None), _NONE_MISSED, objective)
    tp = pruned.tp.item()
    fp = pruned.fp.item()
    positives = pruned.positives.item()
    has_lift = tp * pruned.negatives.item() > NO_LIFT * fp * positives
    if pruned.least_area.item() < 0 or not has_lift:
        return None

    values = open_array(scores, "scores")
    hits = objective.hit * tp
    return Rule(
        threshold=readable_thresholds(pruned.lower, pruned.upper, values.precision).item(),
        tuning_score=hits / (hits + objective.b * (positives - tp) + fp),
        precision=tp / (tp + fp),
        recall=tp / positives,
        rate=(tp + fp) / len(scores),
        beta=objective.beta,
        metric=objective.metric,
        labels=tuple(resolve_labels(distinct_labels(y_true), None, y_true)),
        _score_range=range_of(values),
        _file_layout=FileLayout(is_matrix=False),
    )


def _are_plain_vectors(y_true: Data, scores: Data) -> bool:
    """Subclasses, such as masked and mapped arrays, are not."""
    if type(y_true) is not np.ndarray or type(scores) is not np.ndarray:
        return False
    are_numbers = y_true.dtype.kind in "biuf" and scores.dtype.char in "fd"
    return are_numbers and scores.ndim == 1 and y_true.shape == scores.shape
