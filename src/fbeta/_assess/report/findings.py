"""What the report shows beside the evaluation: the curve, the chosen cut, and each label."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fbeta._assess.evaluate import Evaluation
from fbeta._assess.report.gallery import Gallery, choose_cases, has_masks
from fbeta._core.constraints import NO_ITEM_LIMITS
from fbeta._core.measures import Confusion, FBeta, Objective
from fbeta._core.messages import quietly
from fbeta._core.sets import Grid
from fbeta._core.types import Data
from fbeta._data.arguments import Arguments
from fbeta._data.counts import count_predictions
from fbeta._data.parsing import parse_scores
from fbeta._data.task import LabelledTask
from fbeta._rule.applying import predict_task
from fbeta._rule.figures import pooled_counts
from fbeta._rule.rule import Rule
from fbeta._tune.curve import Curve, curve_of
from fbeta._tune.tuning import users_rule

_NEAR_BEST = 0.01
MOST_LABELS = 1000
_MOST_RANKED = 200
_AVERAGES = {
    "macro": "the mean over labels",
    "weighted": "the mean over labels, weighted by their positives",
    "samples": "the mean over rows",
    "micro": "that of all labels together",
}


class LabelRow(NamedTuple):
    """How the rule does on one label."""

    name: str
    positives: float
    threshold: float | None
    score: float
    precision: float
    recall: float


@dataclass(frozen=True)
class Findings:
    """All on the given rows, with the rule that `method` tunes on them."""

    rows: int
    unit: str  # What a row is called.
    sets: str | None  # In words, if there are several.
    method: str
    rule: Rule
    labels: list[LabelRow]
    label_count: int
    gallery: Gallery | None
    curve: Curve | None = None  # Exclusive classes have no threshold.
    near_best: tuple[float, float] | None = None
    tolerance: float = 0.0  # How near.


def gather_findings(
    evaluation: Evaluation,
    truth: Data,
    scores: Data,
    labels: list[str] | None,
    arguments: Arguments,
) -> Findings:
    """Look at the recommended rule or, if that is no tuned one, at the empirical rule."""
    # The evaluation has judged the direction of the scores.
    task = replace(parse_scores(truth, scores, arguments), checks_direction=False)
    sets = _sets_in_words(task, arguments)
    with quietly():  # The evaluation has given the warnings.
        if evaluation.rule and evaluation.recommended != "default":
            method = evaluation.recommended
            rule = evaluation.rule
        else:
            method = "empirical"
            rule = users_rule(task)
        points = _curve(task)
        rows = _label_rows(rule, task, labels)
        gallery = _gallery_of_rows(task, rule) if has_masks(task) else None
    tolerance = task.objective.tolerance(_NEAR_BEST, rule.tuning_score)
    return Findings(
        rows=scores.shape[0],
        unit="row" if gallery is None else "case",
        sets=sets,
        method=method,
        rule=rule,
        labels=_commonest(rows),
        label_count=len(rows),
        gallery=gallery,
        curve=points,
        near_best=_near_best(points, tolerance) if points else None,
        tolerance=tolerance,
    )


def gather_findings_of_cases(
    evaluation: Evaluation, cases: Sequence[LabelledTask], names: Sequence[str]
) -> Findings:
    """Look at the recommended rule, with one case in memory at a time."""
    rule = evaluation.rule
    assert rule is not None
    with quietly():
        counts = np.sum([_label_counts(rule, case) for case in cases], axis=0)
        gallery = choose_cases(cases, names, None if evaluation.recommended == "default" else rule)
    has_classes = rule.class_axis is not None
    labels = rule.labels if has_classes else ["All items"]
    rows = _as_rows(labels, Confusion(*counts), rule, cases[0].objective)
    return Findings(
        rows=len(cases),
        unit="case",
        sets="the mean over cases and their classes" if has_classes else "the mean over cases",
        method=evaluation.recommended,
        rule=rule,
        labels=_commonest(rows),
        label_count=len(rows),
        gallery=gallery,
    )


def _curve(task: LabelledTask) -> Curve | None:
    """Of one plain threshold, where that can be had."""
    if task.classes is not None:
        return None
    return curve_of(replace(task, item_limits=NO_ITEM_LIMITS))


def _gallery_of_rows(task: LabelledTask, rule: Rule) -> Gallery | None:
    count = task.sets.shape[0]
    rows = np.unique(np.linspace(0, count - 1, min(count, _MOST_RANKED)).astype(np.intp))
    cases = [task.take(row) for row in rows[:, None]]
    return choose_cases(cases, [f"Case {row}" for row in rows], rule)


def _commonest(rows: list[LabelRow]) -> list[LabelRow]:
    return sorted(rows, key=lambda row: -row.positives)[:MOST_LABELS]


def _sets_in_words(task: LabelledTask, arguments: Arguments) -> str | None:
    if arguments.by is not None:
        return "the mean over groups of rows"
    if arguments.axis == (1,) and len(task.values.shape) == 2:
        return _AVERAGES["samples"]
    if arguments.axis is not None:
        return "the mean over the sets along the given axes"
    return _AVERAGES.get(arguments.average)


def _near_best(points: Curve, tolerance: float) -> tuple[float, float] | None:
    """The unbroken range of thresholds around the best one that lose at most `tolerance`."""
    best = int(points.score.argmax())
    if not best:
        return None
    worse = np.flatnonzero(points.score < points.score[best] - tolerance)
    first = max(1, worse[worse < best].max(initial=0) + 1)
    last = worse[worse > best].min(initial=len(points.score)) - 1
    low, high = sorted(points.thresholds[[first, last]].tolist())
    return low, high


def _label_rows(rule: Rule, task: LabelledTask, labels: list[str] | None) -> list[LabelRow]:
    names: Data = ["All items"]
    if task.classes is not None:
        names = rule.labels
    elif _has_labels(task):
        names = labels or range(task.values.shape[1])
    return _as_rows(names, _label_counts(rule, task), rule, task.objective)


def _has_labels(task: LabelledTask) -> bool:
    return len(task.values.shape) == 2 and task.average != "binary"


def _label_counts(rule: Rule, task: LabelledTask) -> Confusion:
    """For each class or label, or else for all the items, whatever the sets were."""
    task = task.with_boolean_truth()
    predicted = task.with_values(predict_task(rule, task))
    if task.classes is not None:
        return pooled_counts(predicted)
    missed = task.truth.missed
    predicted = replace(predicted.pooled(), objective=FBeta(zero_division=0))
    if _has_labels(task):
        predicted = replace(predicted, sets=Grid(task.sets.shape, (0,)), average="macro")
        if not task.per_label:  # Those that were missed have no label.
            missed = np.zeros(predicted.sets.count)
    else:
        missed = np.array([task.pooled_missed.sum()])
    predicted = replace(predicted, truth=replace(predicted.truth, missed=missed))
    return count_predictions(predicted).confusion


def _as_rows(names: Data, counts: Confusion, rule: Rule, objective: Objective) -> list[LabelRow]:
    thresholds = np.broadcast_to(np.asarray(rule.threshold), len(counts.tp))
    columns = counts.positives, thresholds, objective(counts), counts.precision, counts.recall
    return list(map(LabelRow, map(str, names), *(column.tolist() for column in columns)))
