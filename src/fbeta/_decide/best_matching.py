"""`decide` under ``at_most_one`` (docs/math-sets.md)."""

from bisect import bisect_left
from dataclasses import replace

import numpy as np

from fbeta._core.arithmetic import logit, sigmoid
from fbeta._core.pairs import Pairs
from fbeta._core.types import Floats
from fbeta._data.checks import SLACK, check_probabilities
from fbeta._data.task import Task
from fbeta._decide.best_survivors import decide_survivors
from fbeta._decide.decision import Criterion, Decision, Outcomes
from fbeta._decide.independent_sets import set_decision

# The amounts by which all the log-odds may be raised.
_SHIFTS = np.linspace(0, 6, 121)


def decide_pairs(task: Task, pairs: Pairs, criterion: Criterion) -> Decision:
    """Pair greedily by each pair's chance given its rivals, and stop where that expects most."""
    check_probabilities(task.values, task.values.name, logits=task.logits)
    given = task.values.dense().ravel()[pairs.rows].astype(np.float64)
    proba = sigmoid(given) if task.logits else given.clip(0, 1)
    if pairs.with_rivals(proba).max(initial=0) > 1 + SLACK:
        proba = _given_rivals(given if task.logits else logit(proba), pairs)

    selected, expected = decide_survivors(proba, pairs.matching(proba), criterion.objective)
    outcomes = Outcomes(*np.array([[selected.sum()], [expected], [np.prod(1 - proba)]]))
    marks = pairs.by_row(selected).reshape(task.values.shape)
    return replace(set_decision(task, marks, outcomes, mass=None), exact=False)


def _given_rivals(log_odds: Floats, pairs: Pairs) -> Floats:
    """Return the chances of pairs whose probabilities took no account of each other.

    Rivals lower each other's chances, but calibrated probabilities already add up to the number of
    true pairs. So all the odds are raised until they do again. Under a standard normal prior on
    that shift, a few pairs cannot raise them far.
    """
    total = sigmoid(log_odds).sum()

    def is_enough(shift: float) -> bool:
        return bool(sigmoid(pairs.log_odds(log_odds + shift)).sum() + shift >= total)

    shift = _SHIFTS[bisect_left(_SHIFTS[:-1], True, key=is_enough)]
    return sigmoid(pairs.log_odds(log_odds + shift))
