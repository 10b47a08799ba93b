"""From a rule for turned scores back to the rule for the user's own."""

from dataclasses import replace
from decimal import Decimal

import numpy as np

from fbeta._data.score_scale import range_of_task
from fbeta._data.task import LabelledTask
from fbeta._rule.figures import with_figures
from fbeta._rule.rule import Rule


def turned_back(rule: Rule, given: LabelledTask, *, probabilities: bool) -> Rule:
    """The rule for the `given` task, from that for the `upright` one."""
    if not given.lower_is_positive:
        return rule
    rule = reversed_rule(rule, probabilities=probabilities)
    rule = replace(rule, _score_range=range_of_task(given))
    if rule.threshold is None or not probabilities:
        return rule
    # One minus a score is rounded, so a score at the very cut may have changed sides.
    is_shared = np.ndim(rule.threshold) == 0 and given.per_label
    return with_figures(rule, replace(given, average="binary") if is_shared else given)


def reversed_rule(rule: Rule, *, probabilities: bool) -> Rule:
    """The rule that selects the low scores, where this one selects the high turned scores."""

    def back(threshold: float) -> float:
        # In decimals, so that 1 - 0.7 is 0.3.
        return float(int(probabilities) - Decimal(repr(float(threshold))))

    threshold = rule.threshold
    if isinstance(threshold, np.ndarray):
        threshold = np.array([back(each) for each in threshold])
    elif threshold is not None:
        threshold = back(threshold)
    return replace(rule, threshold=threshold, lower_is_positive=True)
