"""`tune(method="expected")` and `evaluate`, for cases that are read one at a time.

Each case is a task of one row. All are read three times, in order: twice by the study, and once
to score them.
"""

from collections.abc import Sequence

import numpy as np

from fbeta._base.messages import quietly
from fbeta._base.scalars import check_integer
from fbeta._base.types import Ints
from fbeta._input.task import LabelledTask
from fbeta._objectives.objective import Confusion, Objective
from fbeta._objectives.proportion import Precision, Recall
from fbeta._scoring.counts import SetCounts, count_predictions
from fbeta._set_rules.study import Study
from fbeta._thresholds.by_set import rule_for_sets
from fbeta._thresholds.rule import Rule
from fbeta._thresholds.rules.applying import predict_task
from fbeta._thresholds.rules.figures import pooled_counts, with_counts
from fbeta._thresholds.tuning import default_rule
from fbeta._uncertainty.by_case import CountedCases
from fbeta._uncertainty.interval import Interval
from fbeta._validation.approaches import descriptions_for, tune_keywords
from fbeta._validation.evaluate import Evaluation
from fbeta._validation.held_out import HeldOut
from fbeta._validation.miscalibration import miscalibration_of, totals_by_bin
from fbeta._validation.outlook import Outlook
from fbeta._validation.recommendation import recommend


def tune_cases(
    cases: Sequence[LabelledTask], groups: Ints | None = None, cv: int = 5, seed: int = 0
) -> tuple[Rule, HeldOut]:
    """The rule, and how such a rule does on new cases. `groups` numbers the cases from 0."""
    trial = _Trial(cases, groups, cv, seed)
    for number in range(len(cases)):
        objective = trial.score(number, cases[number])
    held_out = CountedCases(trial.held_out, objective, groups)
    return trial.rule(objective), HeldOut(held_out.interval(), _outlook(held_out))


def evaluate_cases(
    cases: Sequence[LabelledTask], groups: Ints | None = None, cv: int = 5, seed: int = 0
) -> Evaluation:
    """The tuned rule beside the default, which is argmax or even odds."""
    trial = _Trial(cases, groups, cv, seed)
    default = _Figures()
    totals = []
    for number in range(len(cases)):
        case = cases[number].with_boolean_truth()
        objective = trial.score(number, case)
        with quietly():
            plain_rule = default_rule(case)
        default.add(case.with_values(predict_task(plain_rule, case)))
        totals.append(totals_by_bin(case))

    scored = {
        "default": CountedCases(default.counts, objective, groups),
        "expected": CountedCases(trial.held_out, objective, groups),
    }
    with quietly():
        held_out = {approach: each.interval() for approach, each in scored.items()}
        verdict = recommend(
            {approach: result.estimate for approach, result in held_out.items()},
            lambda a, b: scored[a].compare(scored[b], seed=seed).p_value,
            objective,
            trust_raw=False,
            descriptions=descriptions_for(case.classes is not None),
        )
    is_tuned = verdict.approach == "expected"
    rule = trial.rule(objective) if is_tuned else default.given_to(plain_rule, objective)
    outlook = _outlook(scored[verdict.approach])
    return Evaluation(
        held_out=held_out,
        recommended=verdict.approach,
        reason=verdict.reason,
        decisive=verdict.decisive,
        measure=objective.name,
        miscalibration=miscalibration_of(np.sum(totals, axis=0)),
        tune_keywords=tune_keywords(verdict.approach, rule, case.logits),
        rule=rule,
        precision=outlook.precision,
        recall=outlook.recall,
        _has_classes=case.classes is not None,
    )


class _Figures:
    """One rule's counts, gathered case by case."""

    def __init__(self) -> None:
        self.counts: list[SetCounts] = []
        self._pooled: list[Confusion] = []

    def add(self, predicted: LabelledTask) -> None:
        self.counts.append(count_predictions(predicted))
        self._pooled.append(pooled_counts(predicted))

    def given_to(self, rule: Rule, objective: Objective) -> Rule:
        with quietly():
            score = CountedCases(self.counts, objective).interval().estimate
        return with_counts(rule, score, Confusion(*np.sum(self._pooled, axis=0)))


class _Trial:
    """A study's rules, and their counts in the cases that have been scored so far."""

    def __init__(self, cases: Sequence[LabelledTask], groups: Ints | None, cv: int, seed: int):
        folds = check_integer(cv, "cv", 2)
        self._study = Study(cases, groups, folds, check_integer(seed, "random_state"))
        self._best = self._study.best()
        self._by_fold = [self._study.best(fold) for fold in range(self._study.fold_count)]
        self._tuning = _Figures()
        self.held_out: list[SetCounts] = []

    def score(self, number: int, case: LabelledTask) -> Objective:
        case = case.with_boolean_truth()
        self._rule = rule_for_sets(self._best, case)
        self._tuning.add(case.with_values(predict_task(self._rule, case)))
        fold = self._study.folds[self._study.starts[number]]
        unseen = rule_for_sets(self._by_fold[fold], case)
        self.held_out.append(count_predictions(case.with_values(predict_task(unseen, case))))
        return case.objective

    def rule(self, objective: Objective) -> Rule:
        return self._tuning.given_to(self._rule, objective)


def _outlook(counted: CountedCases) -> Outlook:
    """Means over the sets in which each is defined."""

    def mean_of(objective: Objective) -> Interval:
        cases = [
            SetCounts(case.confusion, 1.0 - objective.is_undefined(case.confusion))
            for case in counted.cases
        ]
        return CountedCases(cases, objective, counted.groups).interval()

    return Outlook(mean_of(Precision(zero_division=0)), mean_of(Recall(zero_division=0)), None)
