"""What the report shows beside the evaluation: the curve, the chosen cut, and each label."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fbeta._base.messages import quietly
from fbeta._base.types import Data
from fbeta._input.arguments import Arguments
from fbeta._input.parsing import parse_predictions
from fbeta._scoring.counts import count_predictions
from fbeta._thresholds.curve import Curve, curve
from fbeta._thresholds.rule import Rule
from fbeta._thresholds.tune import tune
from fbeta._validation.evaluate import Evaluation

NEAR_BEST = 0.01
MOST_LABELS = 1000
_SETS: dict[str | None, str] = {
    "macro": "the mean over labels",
    "weighted": "the mean over labels, weighted by their positives",
    "samples": "the mean over rows",
    "micro": "that of all labels together",
    "by": "the mean over groups of rows",
    "axis": "the mean over the sets along the given axes",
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
    labels: list[LabelRow]
    label_count: int


def study(
    evaluation: Evaluation,
    truth: Data,
    scores: Data,
    labels: list[str] | None,
    keywords: dict[str, Any],
) -> Findings:
    """Tune as recommended, or exactly where no threshold is. `keywords` are those of `tune`."""
    method = evaluation.recommended if evaluation.tune_keywords else "empirical"
    sets = _SETS.get(next((k for k in ("by", "axis") if k in keywords), keywords.get("average")))
    keywords = dict(keywords)
    if keywords.get("average") == "weighted":  # The same thresholds are best for both.
        keywords["average"] = "macro"
    logits = keywords.pop("logits")
    with quietly():  # The evaluation has given the warnings.
        rule = tune(truth, scores, logits=logits, **keywords | dict(evaluation.tune_keywords or {}))
        points = None if rule.threshold is None else curve(truth, scores, **keywords)
    rows = _label_rows(rule, truth, scores, labels, keywords)
    shown = sorted(rows, key=lambda row: -row.positives)[:MOST_LABELS]
    near_best = _near_best(points) if points else None
    return Findings(scores.shape[0], sets, method, rule, points, near_best, shown, len(rows))


def _near_best(points: Curve) -> tuple[float, float] | None:
    """The unbroken range of thresholds around the best one that lose at most `NEAR_BEST`."""
    best = int(points.score.argmax())
    if not best:
        return None
    worse = np.flatnonzero(points.score < points.score[best] - NEAR_BEST)
    first = max(1, worse[worse < best].max(initial=0) + 1)
    last = worse[worse > best].min(initial=len(points.score)) - 1
    return float(points.thresholds[last]), float(points.thresholds[first])


def _label_rows(
    rule: Rule, truth: Data, scores: Data, labels: list[str] | None, keywords: dict[str, Any]
) -> list[LabelRow]:
    shared: dict[str, Any] = {
        name: keywords[name] for name in ("sample_weight", "pos_label") if name in keywords
    }
    names: Data
    sets: dict[str, Any]
    if rule.threshold is None:
        names, sets = rule.labels, {"classes": rule.labels}
    elif scores.ndim == 2 and "average" in keywords:
        names, sets = labels or range(scores.shape[1]), {"average": "macro"}
    else:
        names, sets = ["All items"], {"average": "micro" if scores.ndim > 1 else "binary"}
        shared["missed_positives"] = np.sum(keywords.get("missed_positives", 0))
    measure = {name: keywords[name] for name in ("beta", "metric", "zero_division")}
    arguments = Arguments(**measure, **sets, **shared)
    (task,) = parse_predictions(truth, arguments, y_pred=rule.predict(scores))
    counts = count_predictions(task).confusion
    thresholds = np.broadcast_to(np.asarray(rule.threshold), len(counts.tp))
    columns = counts.positives, thresholds, task.objective(counts), counts.precision, counts.recall
    return list(map(LabelRow, map(str, names), *(column.tolist() for column in columns)))
