"""`tune(method="expected")` and `evaluate`, for cases that are read one at a time.

Each case is a task of one row. All are read three times, in order: twice by the study, and once
to score them.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fbeta._assess.counted_cases import CountedCases
from fbeta._assess.evaluate import Evaluation, tune_keywords
from fbeta._assess.held_out import HeldOut
from fbeta._assess.interval import Interval
from fbeta._assess.miscalibration import miscalibration_of, totals_by_bin
from fbeta._assess.outlook import Outlook
from fbeta._assess.recommendation import descriptions_for, recommend
from fbeta._core.measures import Confusion, Objective, Precision, Recall
from fbeta._core.messages import check_integer, quietly
from fbeta._core.types import Bools, Floats, Ints
from fbeta._data.counts import SetCounts, count_predictions
from fbeta._data.score_scale import judge_direction, sampled_reversals
from fbeta._data.task import LabelledTask
from fbeta._rule.rule import Rule
from fbeta._tune.fitted_rule import Fit, TuningFigures, as_rule, figures_of_counts, pooled_counts
from fbeta._tune.methods.baselines import DEFAULT
from fbeta._tune.study import Study


def tune_cases(
    cases: Sequence[LabelledTask], groups: Ints | None = None, cv: int = 5, seed: int = 0
) -> tuple[Rule, HeldOut]:
    """The rule, and how such a rule does on new cases. `groups` numbers the cases from 0."""
    rules = _StudiedRules(cases, groups, cv, seed)
    for number in range(len(cases)):
        rules.score(number, cases[number].with_boolean_truth())
    rules.check_direction()
    held_out = rules.held_out.counted(groups)
    return rules.tuning.rule(), HeldOut(held_out.interval(), _outlook(held_out))


def evaluate_cases(
    cases: Sequence[LabelledTask], groups: Ints | None = None, cv: int = 5, seed: int = 0
) -> Evaluation:
    """The tuned rule beside the default, which is argmax or even odds."""
    rules = _StudiedRules(cases, groups, cv, seed)
    default = _Scorecard()
    totals = []
    for number in range(len(cases)):
        case = cases[number].with_boolean_truth()
        rules.score(number, case)
        with quietly():
            default.add(DEFAULT.fit(case), case)
        totals.append(totals_by_bin(case))
    rules.check_direction()

    scored = {"default": default.counted(groups), "expected": rules.held_out.counted(groups)}
    objective = scored["default"].objective
    tuned = rules.tuning.rule()
    has_classes = tuned.class_axis is not None
    with quietly():
        held_out = {approach: each.interval() for approach, each in scored.items()}
        verdict = recommend(
            {approach: result.estimate for approach, result in held_out.items()},
            lambda a, b: scored[a].compare(scored[b], seed=seed).p_value,
            objective,
            trust_raw=False,
            descriptions=descriptions_for(has_classes),
        )
    rule = tuned if verdict.approach == "expected" else default.rule()
    outlook = _outlook(scored[verdict.approach])
    return Evaluation(
        held_out=held_out,
        recommended=verdict.approach,
        reason=verdict.reason,
        decisive=verdict.decisive,
        measure=objective.name,
        miscalibration=miscalibration_of(np.sum(totals, axis=0)),
        tune_keywords=tune_keywords(verdict.approach, rule, tuned.logits),
        rule=rule,
        precision=outlook.precision,
        recall=outlook.recall,
        _has_classes=has_classes,
    )


class _Result(NamedTuple):
    """How a rule did on one case."""

    objective: Objective
    counts: SetCounts
    pooled: Confusion


class _Scorecard:
    """Results, gathered case by case."""

    def __init__(self) -> None:
        self._results: list[_Result] = []

    def add(self, fit: Fit, case: LabelledTask) -> None:
        predicted = case.with_values(fit.pipeline(case).predict(case))
        counts = count_predictions(predicted)
        if not self._results:
            # The figures of all the cases will take the place of these.
            figures = figures_of_counts(math.nan, pooled_counts(predicted), case)
            self._rule = as_rule(fit._replace(figures=figures), case)
        self._results.append(_Result(case.objective, counts, pooled_counts(predicted)))

    def counted(self, groups: Ints | None) -> CountedCases:
        counts = [result.counts for result in self._results]
        return CountedCases(counts, self._results[0].objective, groups)

    def rule(self) -> Rule:
        """The one rule that all the cases met, with its figures on them."""
        with quietly():
            score = self.counted(None).interval().estimate
        pooled = Confusion(*np.sum([result.pooled for result in self._results], axis=0))
        items = pooled.positives + pooled.negatives
        if self._rule.class_axis is not None:
            items = pooled.selected.sum()
        return replace(self._rule, **TuningFigures.of_counts(score, pooled, items)._asdict())


class _StudiedRules:
    """A study's best rule, and for each fold the best without it."""

    def __init__(self, cases: Sequence[LabelledTask], groups: Ints | None, cv: int, seed: int):
        folds = check_integer(cv, "cv", 2)
        self._study = Study(cases, groups, folds, check_integer(seed, "random_state"))
        self._best = self._study.best()
        self._by_fold = [self._study.best(fold) for fold in range(self._study.fold_count)]
        self.tuning = _Scorecard()
        self.held_out = _Scorecard()
        self._reversals: list[tuple[Floats, Bools]] = []

    def check_direction(self) -> None:
        """Refuse scores that were reversed in most of the cases."""
        if not self._reversals:
            return
        reversals, can_tell = map(np.concatenate, zip(*self._reversals, strict=True))
        # A model may fail on a few cases, which says nothing of its direction.
        if 2 * np.count_nonzero(reversals) > can_tell.sum():
            judge_direction(reversals, can_tell)

    def score(self, number: int, case: LabelledTask) -> None:
        if case.checks_direction:
            self._reversals.append(sampled_reversals(case))
        self.tuning.add(Fit(self._best.counting_like(case)), case)
        unseen = self._by_fold[self._study.fold_of(number)]
        self.held_out.add(Fit(unseen.counting_like(case)), case)


def _outlook(counted: CountedCases) -> Outlook:
    """Means over the sets in which each is defined."""

    def mean_of(objective: Objective) -> Interval:
        cases = [
            SetCounts(case.confusion, 1.0 - objective.is_undefined(case.confusion))
            for case in counted.cases
        ]
        return CountedCases(cases, objective, counted.groups).interval()

    return Outlook(mean_of(Precision(zero_division=0)), mean_of(Recall(zero_division=0)), None)
