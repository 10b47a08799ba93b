"""How a tuned rule does on rows that it has not seen: its score, precision, recall and floors."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fbeta._assess.cross_validation import held_out_prediction, units_of_rows
from fbeta._assess.interval import Interval, interval_of
from fbeta._assess.predictions import CountedSets, count_task
from fbeta._core.constraints import Floors, confidence_name
from fbeta._core.measures import Custom, Objective, Precision, Recall
from fbeta._core.messages import argument, check_integer, quietly
from fbeta._core.sets import Grid
from fbeta._core.types import Data, Floats
from fbeta._data.arguments import Arguments
from fbeta._data.conversion import Names
from fbeta._data.counts import SetCounts, count_predictions
from fbeta._data.lazy_cases import LazyCases
from fbeta._data.parsing import parse_scores
from fbeta._data.score_scale import upright
from fbeta._data.task import LabelledClassTask, LabelledTask
from fbeta._rule.rule import Rule
from fbeta._tune.case_by_case import Scorecard, checking_direction, open_cases
from fbeta._tune.cuts.poor_cuts import for_labels, label_names
from fbeta._tune.fitted_rule import Fit
from fbeta._tune.methods import method_for
from fbeta._tune.methods.expected import EXPECTED
from fbeta._tune.set_rule_study import SetRuleStudy
from fbeta._tune.tune import tuned_rule


class HeldOut(NamedTuple):
    """The figures of cross-validated predictions."""

    score: Interval
    precision: Interval
    recall: Interval


class ValidatedRule(NamedTuple):
    """A rule that was tuned on all the rows, and what cross-validation says of it."""

    rule: Rule
    held_out: HeldOut | None  # None if the rows are too few, or a fold cannot meet the floors.
    floors: str | None  # Whether they will hold on new rows, in words, if there are any.


def tune_with_held_out(
    y_true: Data,
    scores: Data,
    *,
    cv: int = 5,
    random_state: int = 0,
    rule: Rule | None = None,
    method: str | None = None,
    **keywords: Any,
) -> ValidatedRule:
    """Do what `tune` does with the same keywords, and cross-validate it.

    If these rows are only a sample, `rule` is what `tune` has found on all of them.
    """
    arguments = Arguments(**keywords)
    if isinstance(scores, LazyCases):
        if method == EXPECTED.name:
            rule, counted = cross_validate_cases(y_true, scores, arguments, cv, random_state)
            figures = HeldOut(interval_of(counted), *precision_and_recall_of_cases(counted))
            return ValidatedRule(rule, figures, floors=None)
        y_true, scores = list(y_true), list(scores)

    task = parse_scores(y_true, scores, arguments)
    chosen = method_for(task, method)
    rule = rule or tuned_rule(task, chosen)
    with quietly():  # Tuning on all the rows has given the warnings.
        turned = upright(task, probabilities=chosen.needs_probabilities and not task.logits)
        predicted = held_out_prediction(chosen, turned, cv, random_state)
        held_out = None
        if predicted is not None:
            held_out = HeldOut(interval_of(count_task(predicted)), *precision_and_recall(predicted))
    return ValidatedRule(rule, held_out, verdict_on_floors(task.floors, rule, predicted))


def cross_validate_cases(
    y_true: Data,
    scores: LazyCases,
    arguments: Arguments,
    cv: Any,
    random_state: int,
    visit: Callable[[LabelledTask], None] = lambda case: None,
) -> tuple[Rule, CountedSets]:
    """Return the rule of ``method="expected"``, and the counts of its held-out predictions.

    The study has each candidate's score in each fold, so it knows the best rule without a fold and
    need not be run again. One more pass scores those rules, and lets the caller `visit` each case.
    """
    folds = check_integer(cv, "cv", 2)
    seed = check_integer(random_state, "random_state")
    cases = open_cases(y_true, scores, arguments)
    study = SetRuleStudy(cases, cases.groups, folds, seed)
    best = study.best()
    by_fold = [study.best(fold) for fold in range(study.fold_count)]

    tuning = Scorecard(arguments)
    held_out = []
    for number, case in enumerate(checking_direction(cases)):
        tuning.add(Fit(best), case)
        unseen = Fit(by_fold[study.fold_of(number)])
        predicted = case.with_values(unseen.pipeline(case).predict(case))
        held_out.append(count_predictions(predicted))
        visit(case)
    return tuning.rule(), CountedSets.of_cases(held_out, tuning.objective, cases.groups)


def precision_and_recall(predicted: LabelledTask) -> tuple[Interval, Interval]:
    """Return each as a mean over the labels or classes that are tuned apart, or else pooled."""
    has_classes = isinstance(predicted, LabelledClassTask)
    task = predicted if predicted.per_label or has_classes else as_one_set(predicted)
    # Most classes are absent from most images, and would drag both means towards 0.
    undefined = math.nan if has_classes and task.sets.count > 1 else 0.0
    precision = interval_under(Precision(zero_division=undefined), task)
    recall = interval_under(Recall(zero_division=undefined), task)
    return precision, recall


def precision_and_recall_of_cases(counted: CountedSets) -> tuple[Interval, Interval]:
    """Return the mean of each over the sets in which it is defined."""
    confusion = counted.counts.confusion

    def mean_of(objective: Objective) -> Interval:
        weights = 1.0 - objective.is_undefined(confusion)
        return interval_of(CountedSets(SetCounts(confusion, weights), objective, counted.units))

    return mean_of(Precision(zero_division=0)), mean_of(Recall(zero_division=0))


def as_one_set(task: LabelledTask) -> LabelledTask:
    """Pool the items as the floors count them. The rows of a key are still one draw."""
    missed = task.pooled_missed.sum(keepdims=True)
    truth = replace(task.truth, missed=missed, groups=units_of_rows(task))
    return replace(task, sets=Grid.whole(task.sets.shape), average="micro", truth=truth)


def interval_under(objective: Objective, task: LabelledTask) -> Interval:
    with quietly():
        return interval_of(count_task(replace(task, objective=objective)))


# Whether the floors will hold.


def verdict_on_floors(
    floors: Floors, rule: Rule | None, predicted: LabelledTask | None
) -> str | None:
    """Say whether a rule will keep to its floors on new rows, given its held-out predictions."""
    if not floors.given or rule is None:
        return None
    if floors.confidence is not None:
        return _certified_verdict(floors.confidence, rule)
    if predicted is None:
        return "With rows held out, too few are left to meet the floors, so they may well fail."
    if predicted.per_label:
        sentences = [
            _verdict_by_label(name, predicted, rule._figure_names) for name in floors.given
        ]
    else:
        sentences = [_pooled_verdict(name, predicted) for name in floors.given]
    remedy = f"To make sure of a floor, leave {confidence_name()} at its default."
    return " ".join([*sentences, remedy])


def _certified_verdict(confidence: float, rule: Rule) -> str:
    is_skipped = np.atleast_1d(rule.rate == 0)
    if is_skipped.all():
        return "Nothing is selected, so no floor is certified."
    about = "" if rule.certificate and rule.certificate["exact"] else "about "
    promise = f"hold on new rows like these, with confidence {about}{confidence:g}."
    if len(is_skipped) == 1:
        return f"The floors {promise}"
    if not is_skipped.any():
        return f"Each label's floors {promise}"
    which = for_labels(is_skipped, label_names(rule._figure_names, len(is_skipped)))
    return f"Nothing is selected{which}. Each other label's floors {promise}"


def _verdict_by_label(name: str, predicted: LabelledTask, columns: Names | None) -> str:
    counts = count_predictions(predicted).confusion
    floor = Floors(**{name: predicted.floors.given[name]})  # type: ignore[arg-type]
    items = counts.positives + counts.negatives - predicted.truth.missed
    is_broken = floor.broken_by(counts, counts.selected, items)
    if not is_broken.any():
        return f"On held-out rows, every label meets {argument(name)}."
    which = for_labels(np.asarray(is_broken), label_names(columns, len(is_broken)))
    return f"On new rows, {argument(name)} is unlikely to hold{which}: held-out rows break it."


def _pooled_verdict(name: str, predicted: LabelledTask) -> str:
    floor = predicted.floors.given[name]
    if name == "max_rate":
        figure = "share selected"
        found = _share_selected(predicted)
        is_broken = found.estimate > floor
        is_safe = found.high <= floor
    else:
        figure = name.removeprefix("min_")
        measure = Precision if name == "min_precision" else Recall
        found = interval_under(measure(zero_division=0.0), as_one_set(predicted))
        is_broken = found.estimate < floor
        is_safe = found.low >= floor
    verdict = "may well fail"
    if is_broken:
        verdict = "is unlikely to hold"
    elif is_safe:
        verdict = "is likely to hold"
    return f"On new rows, {argument(name, floor)} {verdict}: the held-out {figure} is {found}."


def _share_selected(predicted: LabelledTask) -> Interval:
    def share(tp: Floats, fp: Floats, fn: Floats, tn: Floats) -> Floats:
        return (tp + fp) / (tp + fp + fn + tn)

    found = interval_under(Custom(function=share), as_one_set(predicted).pooled())
    return replace(found, low=max(found.low, 0.0), high=min(found.high, 1.0))
