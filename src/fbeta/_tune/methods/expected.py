"""Methods that aim at the best expected score of each set.

``method="expected"`` learns how from labelled cases (docs/math-sets.md). Its rivals in `evaluate`
are `decide` itself, on the scores as given and on calibrated ones.
"""

from dataclasses import dataclass, replace

import numpy as np

from fbeta._calibrate.calibration import Calibration, fit_calibration
from fbeta._core.types import Bools, Data
from fbeta._data.backends import open_array
from fbeta._data.task import ClassTask, LabelledTask, Task
from fbeta._decide.decide import best_decision
from fbeta._rule.predictors import Predictor
from fbeta._rule.set_rule import SetRule
from fbeta._tune.fitted_rule import Fit
from fbeta._tune.methods.method import Method
from fbeta._tune.methods.plugin import is_one_vector, label_curves
from fbeta._tune.rankings import are_rankings, best_ranking_rule
from fbeta._tune.set_rule_study import SetRuleStudy

# If empty sets are left out of the mean, their worth is estimated anew so many times.
_ROUNDS = 3


def _fit_set_rule(task: LabelledTask) -> Fit:
    return Fit(best_ranking_rule(task) if are_rankings(task) else SetRuleStudy([task]).best())


EXPECTED = Method(
    name="expected",
    description="a learnt decision for each set",
    fit_labels=_fit_set_rule,
    fit_classes=_fit_set_rule,
    needs_probabilities=True,
    needs_overlap=True,
    needs_whole_sets=True,
)


@dataclass(frozen=True, eq=False)
class BatchDecision(Predictor):
    """Runs `decide` on a whole batch, in which each row's answer may depend on the others.

    No `Rule` can hold it. Where each set lies within a row, `deciding_each_set` gives one instead.
    """

    # If it is given, the other labels are never selected, whatever their probabilities.
    possible_labels: Bools | None = None

    decides_sets = True

    def predict(self, task: Task) -> Data:
        if self.possible_labels is not None:
            task = replace(
                task, values=task.values.holding(task.values.array * self.possible_labels)
            )
        if task.objective.ignore_empty:  # An empty set does not count, so staying empty never pays.
            task = replace(task, objective=replace(task.objective, zero_division=0.0))
        decision = best_decision(task)
        if isinstance(task, ClassTask):
            return decision.labels
        return task.values.align(open_array(decision.selected, "selected"))[0]


def _decide_on_raw_scores(task: LabelledTask) -> Fit:
    return Fit(BatchDecision())


def _decide_on_calibrated_scores(task: LabelledTask) -> Fit:
    is_matrix = len(task.values.shape) == 2 and not isinstance(task, ClassTask)
    has_labels = is_one_vector(task) or (is_matrix and task.average != "binary")
    curves = label_curves(task) if has_labels else None
    return Fit(BatchDecision(), fit_calibration(task, fit=curves))


def _keeps_to_limits(task: LabelledTask) -> bool:
    """Tell whether the sets that `decide` would limit are those that the user means."""
    return task.has_whole_sets or not task.item_limits.given


DECIDE = Method(
    name="decide",
    description="decide on the raw probabilities",
    fit_labels=_decide_on_raw_scores,
    fit_classes=_decide_on_raw_scores,
    needs_probabilities=True,
    needs_overlap=True,
    is_worth_comparing=_keeps_to_limits,
    is_baseline=True,
)
DECIDE_CALIBRATED = replace(
    DECIDE,
    name="decide_calibrated",
    description="decide on calibrated probabilities",
    fit_labels=_decide_on_calibrated_scores,
    fit_classes=_decide_on_calibrated_scores,
)


def deciding_each_set(task: LabelledTask, calibration: Calibration | None) -> Fit:
    """Return the set rule that does what `decide` does after this calibration, if there is one."""

    def with_empty_sets_scoring(value: float) -> Fit:
        return Fit(SetRule.like_decide(task, value), calibration)

    objective = task.objective
    if objective.ignore_empty:  # An empty set does not count, so staying empty never pays.
        return with_empty_sets_scoring(0.0)
    fit = with_empty_sets_scoring(objective.empty)
    # A set that is left out is as good as the mean, which each round raises towards its best.
    for _ in range(_ROUNDS if objective.skips_undefined else 0):
        mean = fit.figures_on(task).tuning_score
        fit = with_empty_sets_scoring(float(np.nan_to_num(mean)))
    return fit
