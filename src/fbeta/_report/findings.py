"""What the report shows beside the evaluation: the curve, the chosen cut, and each label."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fbeta._base.messages import quietly
from fbeta._base.types import Data
from fbeta._input.arguments import Arguments
from fbeta._input.parsing import parse_predictions, parse_scores
from fbeta._scoring.counts import count_predictions
from fbeta._thresholds.curve import Curve, curve_of
from fbeta._thresholds.rule import Rule
from fbeta._thresholds.tuning import best_rule
from fbeta._validation.evaluate import Evaluation

_NEAR_BEST = 0.01
MOST_LABELS = 1000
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
    sets: str | None  # In words, if there are several.
    method: str
    rule: Rule
    curve: Curve | None  # Exclusive classes have no threshold.
    near_best: tuple[float, float] | None
    tolerance: float  # How near.
    labels: list[LabelRow]
    label_count: int


def gather_findings(
    evaluation: Evaluation,
    truth: Data,
    scores: Data,
    labels: list[str] | None,
    arguments: Arguments,
) -> Findings:
    """Look at the recommended rule or, if that is no tuned one, at the empirical rule."""
    sets = _sets_in_words(arguments)
    if arguments.average == "weighted":  # The same thresholds are best for both.
        arguments = arguments._replace(average="macro")
    task = parse_scores(truth, scores, arguments)
    with quietly():  # The evaluation has given the warnings.
        if evaluation.tune_keywords and evaluation.rule:
            method = evaluation.recommended
            rule = evaluation.rule
        else:
            method = "empirical"
            rule = best_rule(task)
        points = None if rule.threshold is None else curve_of(task)
    tolerance = task.objective.tolerance(_NEAR_BEST, rule.tuning_score)
    rows = _label_rows(rule, truth, scores, labels, arguments)
    return Findings(
        rows=scores.shape[0],
        sets=sets,
        method=method,
        rule=rule,
        curve=points,
        near_best=_near_best(points, tolerance) if points else None,
        tolerance=tolerance,
        labels=sorted(rows, key=lambda row: -row.positives)[:MOST_LABELS],
        label_count=len(rows),
    )


def _sets_in_words(arguments: Arguments) -> str | None:
    if arguments.by is not None:
        return "the mean over groups of rows"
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
    return float(points.thresholds[last]), float(points.thresholds[first])


def _label_rows(
    rule: Rule, truth: Data, scores: Data, labels: list[str] | None, arguments: Arguments
) -> list[LabelRow]:
    # The table has a row for each class or label, whatever the sets were.
    counting = Arguments(
        beta=arguments.beta,
        metric=arguments.metric,
        zero_division=arguments.zero_division,
        pos_label=arguments.pos_label,
        sample_weight=arguments.sample_weight,
    )
    names: Data
    if rule.threshold is None:
        names = rule.labels
        counting = counting._replace(classes=rule.labels)
    elif scores.ndim == 2 and arguments.average != "binary":
        names = labels or range(scores.shape[1])
        counting = counting._replace(average="macro")
    else:
        names = ["All items"]
        counting = counting._replace(
            average="micro" if scores.ndim > 1 else "binary",
            missed_positives=np.sum(arguments.missed_positives),
        )
    (task,) = parse_predictions(truth, counting, y_pred=rule.predict(scores))
    counts = count_predictions(task).confusion
    thresholds = np.broadcast_to(np.asarray(rule.threshold), len(counts.tp))
    columns = counts.positives, thresholds, task.objective(counts), counts.precision, counts.recall
    return list(map(LabelRow, map(str, names), *(column.tolist() for column in columns)))
