"""Sets that may be empty (docs/math-sets.md).

A set has a positive with some chance, its presence, and given that its items are independent. The
best selection that is not empty is then as before, so all that is left is whether to make it.
"""

import numpy as np

from fbeta._core.arithmetic import TIE, ratio
from fbeta._core.objective import Objective
from fbeta._core.types import Bools, Floats
from fbeta._data.presence import Presence
from fbeta._data.task import Task
from fbeta._decide.criterion import Outcomes
from fbeta._decide.summaries import Summaries

_MOST_STEPS = 100
TYPICAL_SCORE = 0.5


def presence_of(given: Presence, summaries: Summaries) -> Floats:
    """Each set's chance of having any positive."""
    if given is None:
        return summaries.chance_of_any
    if isinstance(given, str):
        return summaries.peak
    return given.reshape(summaries.peak.shape)


def with_presence(expected: Floats, presence: Floats, chance_of_any: Floats) -> Floats:
    """The expected scores of selections that are not empty, given those under independence."""
    return presence * np.minimum(ratio(expected, chance_of_any), 1)


def worth_predicting(
    if_predicted: Floats, presence: Floats, objective: Objective, sets_a_case: int
) -> Bools:
    """Which sets do better with their selection, which expects `if_predicted`, than empty."""
    if not objective.skips_undefined:
        return np.asarray(if_predicted * (1 - TIE) > (1 - presence) * objective.empty)
    # A set that is left out is as good as the mean of the rest: first of its case, then of all.
    shape = -1, sets_a_case
    within_case, case_means = _best_mean(if_predicted.reshape(shape), presence.reshape(shape))
    case_presence = 1 - np.prod(1 - presence.reshape(shape), axis=1)
    cases, _ = _best_mean(case_means[None], case_presence[None], imagined=1)
    return np.asarray(within_case & cases.T).reshape(if_predicted.shape)


def _best_mean(if_predicted: Floats, presence: Floats, imagined: int = 0) -> tuple[Bools, Floats]:
    """For each row, the sets to predict for the best expected total over the expected count.

    A set counts if it is predicted or present. Dinkelbach's iteration rises to the best ratio. The
    `imagined` sets stand for the rest of the data, as a lone case would always be painted.
    """
    mean = np.zeros(len(presence))
    for _ in range(_MOST_STEPS):
        predicted = if_predicted * (1 - TIE) > (1 - presence) * mean[:, None]
        total = (if_predicted * predicted).sum(axis=1) + imagined * TYPICAL_SCORE
        better = ratio(total, np.where(predicted, 1, presence).sum(axis=1) + imagined)
        if np.all(better <= mean):
            break
        mean = np.maximum(mean, better)
    return predicted, mean


def mean_expected(task: Task, outcomes: Outcomes, mass: Floats | None = None) -> float:
    """The mean over sets. "weighted" goes by each set's `mass`, its expected positives."""
    if task.average == "weighted" and mass is not None and mass.any():
        return task.objective.mean(outcomes.expected, mass)
    if not task.objective.skips_undefined:
        return task.objective.mean(outcomes.expected)
    shape = -1, task.sets_a_case
    chance_to_count = np.where(outcomes.counts > 0, 1, 1 - outcomes.chance_of_none).reshape(shape)
    case_means = ratio(outcomes.expected.reshape(shape).sum(axis=1), chance_to_count.sum(axis=1))
    return task.objective.mean(case_means, 1 - np.prod(1 - chance_to_count, axis=1))
