"""``method="expected"`` for lazy cases, of which one is in memory at a time.

The cases are read three times, in order: twice by the study, and once to score its rule on them.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fbeta._core.constraints import FLOOR_NAMES
from fbeta._core.measure_names import parse_objective
from fbeta._core.measures import Confusion, Objective
from fbeta._core.types import Array, Data
from fbeta._data.arguments import Arguments
from fbeta._data.counts import SetCounts, count_predictions
from fbeta._data.lazy_cases import CaseTasks, LazyCases
from fbeta._data.parsing import parse_scores
from fbeta._data.score_scale import judge_direction, sampled_reversals, upright
from fbeta._data.task import LabelledTask
from fbeta._rule.rule import Rule
from fbeta._rule.rule_file import RateBasis
from fbeta._tune.fitted_rule import Fit, TuningFigures, as_rule, pooled_counts, reversed_rule
from fbeta._tune.methods.expected import EXPECTED
from fbeta._tune.set_rule_study import SetRuleStudy


def tune_cases(y_true: Data, scores: LazyCases, arguments: Arguments) -> Rule:
    """Return the rule that `tune` would find for the same cases in memory."""
    cases = open_cases(y_true, scores, arguments)
    best = SetRuleStudy(cases, cases.groups).best()
    scorecard = Scorecard(arguments)
    for case in checking_direction(cases):
        scorecard.add(Fit(best), case)
    return scorecard.rule()


def open_cases(y_true: Data, scores: LazyCases, arguments: Arguments) -> CaseTasks:
    """Return each case's task, with its scores turned so that the high ones are the positives."""

    def parse(truth: Array, batch: Array, arguments: Arguments) -> LabelledTask:
        given = parse_scores(truth, batch, arguments)
        return upright(given, probabilities=not given.logits)

    objective = parse_objective(arguments.beta, arguments.metric)
    floors = [name for name in FLOOR_NAMES if getattr(arguments, name) is not None]
    EXPECTED.check_goal(objective, floors)
    return CaseTasks(y_true, scores, arguments, parse)


def checking_direction(cases: CaseTasks) -> Iterator[LabelledTask]:
    """Yield each case with boolean truth. At the end, refuse scores that most had reversed."""
    sampled = []
    for given in cases:
        case = given.with_boolean_truth()
        if case.checks_direction:
            sampled.append(sampled_reversals(case))
        yield case
    if not sampled:
        return
    reversals, can_tell = map(np.concatenate, zip(*sampled, strict=True))
    # A model may fail on a few cases, which says nothing of its direction.
    if 2 * np.count_nonzero(reversals) > can_tell.sum():
        judge_direction(reversals, can_tell)


class Scorecard:
    """How one fit does on upright cases, which are added one at a time."""

    # These come from the first case. The cases differ only in their figures.
    objective: Objective
    _rule: Rule
    _are_probabilities: bool

    def __init__(self, arguments: Arguments) -> None:
        self.counts: list[SetCounts] = []
        self._pooled: list[Confusion] = []
        self._were_turned = bool(arguments.lower_is_positive)

    def add(self, fit: Fit, case: LabelledTask) -> None:
        predicted = case.with_values(fit.pipeline(case).predict(case))
        if not self.counts:
            unknown = TuningFigures(math.nan, math.nan, math.nan, math.nan)
            self._rule = as_rule(fit._replace(figures=unknown), case)
            self._are_probabilities = not case.logits
            self.objective = case.objective
        self.counts.append(count_predictions(predicted))
        self._pooled.append(pooled_counts(predicted))

    def rule(self) -> Rule:
        """Return the rule for the user's own scores, with its figures on all the cases."""
        score = SetCounts.joined(self.counts).mean_score(self.objective)
        pooled = Confusion(*np.sum(self._pooled, axis=0))
        items = pooled.positives + pooled.negatives
        if self._rule.class_axis is not None:
            items = pooled.selected.sum()
        figures = TuningFigures.of_counts(score, pooled, items)
        cases = len(self.counts)
        basis = RateBasis(float(cases), max(1.0, float(np.sum(items)) / cases))
        rule = replace(self._rule, **figures._asdict(), _rate_basis=basis)
        if self._were_turned:
            return reversed_rule(rule, probabilities=self._are_probabilities)
        return rule
