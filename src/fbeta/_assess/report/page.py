"""The report as one page of HTML, which needs no other file and runs no script.

What the report shows beside the evaluation: the curve, the chosen cut, and each label.

A few cases side by side: the truth, the default's mask and the tuned rule's.

The report's plots and pictures. No text of the user's is drawn in them.
"""

from __future__ import annotations

import base64
import io
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.resources import files
from itertools import cycle
from typing import Any, NamedTuple, cast

import jinja2
import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgba_array
from matplotlib.figure import Figure
from matplotlib.image import imsave

from fbeta import __version__
from fbeta._assess.evaluate import Evaluation
from fbeta._assess.recommendation import descriptions_for
from fbeta._core.constraints import NO_ITEM_LIMITS
from fbeta._core.measures import Confusion, FBeta, Objective
from fbeta._core.messages import quietly
from fbeta._core.sets import Grid
from fbeta._core.types import Array, Data, Ints
from fbeta._data.arguments import Arguments
from fbeta._data.counts import count_predictions
from fbeta._data.parsing import parse_scores
from fbeta._data.task import LabelledTask
from fbeta._rule.rule import Rule
from fbeta._tune.curve import Curve, curve_of, plot_curve
from fbeta._tune.fitted_rule import pooled_counts
from fbeta._tune.methods.baselines import DEFAULT
from fbeta._tune.methods.empirical import EMPIRICAL
from fbeta._tune.tune import tuned_rule


def render(title: str, evaluation: Evaluation, findings: Findings, folds: int) -> str:
    """The page. All text is escaped."""
    source = files("fbeta._assess.report").joinpath("page.html").read_text(encoding="utf-8")
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    low = min(interval.low for interval in evaluation.held_out.values())
    high = max(interval.high for interval in evaluation.held_out.values())

    def position(score: float) -> str:
        """Where a score lies on the intervals' common axis, which has a margin at each end."""
        span = (high - low) or 1
        return f"{2 + 96 * (score - low) / span:.1f}%"

    return environment.from_string(source).render(
        title=title,
        version=__version__,
        evaluation=evaluation,
        findings=findings,
        folds=folds,
        descriptions=descriptions_for(evaluation._has_classes),
        shared_threshold=isinstance(findings.rule.threshold, float),
        position=position,
        colours=class_colours(findings.gallery) if findings.gallery else {},
        mask_figure=mask_figure,
        threshold_figure=threshold_figure(findings, evaluation.measure),
        calibration_figure=calibration_figure(evaluation),
    )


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
            rule = tuned_rule(task, EMPIRICAL)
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
    predicted = task.with_values(rule._pipeline.predict(task))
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


VOID = -1
_LONGEST_SIDE = 384
# By their gain, so that the page shows the worst case as readily as the best.
_SHOWN = {"the best": 1.0, "a typical one": 0.5, "the worst": 0.0}


class Panel(NamedTuple):
    """A picture of positions among the classes, or of 0 and 1; and the whole case's score."""

    picture: Ints
    score: float | None = None


class ShownCase(NamedTuple):
    """`place` says which slice of a volume is shown."""

    name: str
    rank: str
    place: str | None
    panels: list[Panel]


class Gallery(NamedTuple):
    """`classes` names the positions in the pictures, of which `background` is drawn black."""

    cases: list[ShownCase]
    classes: list[str]
    background: int | None
    is_tuned: bool


def has_masks(task: LabelledTask) -> bool:
    """Whether each row is an image or a volume."""
    return sum(length > 1 for length in task.sets.shape[1:]) >= 2


def choose_cases(
    cases: Sequence[LabelledTask], names: Sequence[str], rule: Rule | None
) -> Gallery | None:
    """Without a tuned `rule`, the cases are ranked by the default's own score."""
    merits = np.array([_merit(_predicted(case, rule)) for case in cases])
    ranked = [at for at in np.argsort(merits, kind="stable").tolist() if not np.isnan(merits[at])]
    if not ranked:
        return None
    ranks = {ranked[round(share * (len(ranked) - 1))]: rank for rank, share in _SHOWN.items()}
    shown = []
    for at, rank in ranks.items():
        case = cases[at]
        if has_masks(case):
            shown.append(_show(names[at], rank, _predicted(case, rule)))
    if not shown:
        return None
    if case.classes is None:
        return Gallery(shown, ["negative", "positive"], 0, rule is not None)
    ignored = np.flatnonzero(~case.classes.counted).tolist()
    labels = list(map(str, case.classes.labels))
    return Gallery(shown, labels, next(iter(ignored), None), rule is not None)


def _predicted(case: LabelledTask, rule: Rule | None) -> list[LabelledTask]:
    """By the default, and by any tuned rule."""
    case = case.with_boolean_truth()
    pipelines = [DEFAULT.fit(case).pipeline(case)]
    if rule is not None:
        pipelines.append(rule._pipeline)
    return [case.with_values(each.predict(case)) for each in pipelines]


def _score(predicted: LabelledTask) -> float:
    return count_predictions(predicted).mean_score(predicted.objective)


def _merit(predicted: list[LabelledTask]) -> float:
    """NaN for a case with nothing to see."""
    if not any(np.any(mask) for mask in _masks(predicted)):
        return np.nan
    default, *tuned = map(_score, predicted)
    return tuned[0] - default if tuned else default


def _masks(predicted: list[LabelledTask]) -> list[Array]:
    """The truth and each prediction, without their axes of length 1."""
    arrays = [predicted[0].truth.values, *(each.values for each in predicted)]
    return [array.dense().squeeze() for array in arrays]


def _show(name: str, rank: str, predicted: list[LabelledTask]) -> ShownCase:
    masks = np.stack(_masks(predicted)).astype(np.int32)
    if (exists := predicted[0].truth.exists) is not None:
        masks[0, ~exists.squeeze()] = VOID
    places = []
    while masks.ndim > 3:
        axis, at = _telling_slice(masks)
        places.append(f"{at + 1} of {masks.shape[axis]}")
        masks = np.moveaxis(masks, axis, 0)[at]
    stride = -(-max(masks.shape[1:]) // _LONGEST_SIDE)
    scores = [None, *map(_score, predicted)]
    panels = list(map(Panel, masks[:, ::stride, ::stride], scores))
    return ShownCase(name, rank, ", ".join(places) or None, panels)


def _telling_slice(masks: Ints) -> tuple[int, int]:
    """Across the shortest axis: where the predictions differ most, or else the truth is largest."""
    axis = 1 + int(np.argmin(masks.shape[1:]))
    slices = np.moveaxis(masks, axis, 1).reshape(len(masks), masks.shape[axis], -1)
    differences = (slices[-2] != slices[-1]).sum(axis=1)
    areas = (slices[0] > 0).sum(axis=1)
    return axis, int(np.lexsort((areas, differences))[-1])


_STYLE: Any = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 10,
    "svg.hashsalt": "fbeta",  # The same data gives the same page.
}
_BLUE = "#0b5cad"
_INK = "#1b2129"
_YELLOW = "#ffc20a"
_GREY = "#5c6670"


def threshold_figure(findings: Findings, measure: str) -> str | None:
    """The curve, with the chosen cut and the near-best range."""
    if findings.curve is None:
        return None
    with mpl.rc_context(_STYLE):
        axes = plot_curve(findings.curve, _axes())
        axes.lines[0].set_label(measure[:1].upper() + measure[1:])
        if findings.near_best:
            axes.axvspan(
                *findings.near_best, color=_BLUE, alpha=0.12, linewidth=0, label="Near best"
            )
        if isinstance(cut := findings.rule.threshold, float) and math.isfinite(cut):
            axes.axvline(cut, color="black", linewidth=0.9, label="Chosen cut")
        return _finish(axes)


def calibration_figure(evaluation: Evaluation) -> str:
    """How often items are positive, against their probability."""
    found = evaluation.miscalibration
    with mpl.rc_context(_STYLE):
        axes = _axes()
        top = 1.05 * max([*found.predicted, *found.observed, 1e-3])
        axes.axline((0, 0), slope=1, color=_GREY, linewidth=0.9, linestyle="--", label="Calibrated")
        axes.plot(found.predicted, found.observed, "o-", color=_BLUE, ms=4, label="These scores")
        axes.set(xlabel="Predicted probability", ylabel="Share that is positive")
        axes.set(xlim=(-0.02 * top, top), ylim=(-0.02 * top, top))
        return _finish(axes)


def class_colours(gallery: Gallery) -> dict[int, str]:
    """The colour of each position that the pictures hold."""
    pictures = [panel.picture for case in gallery.cases for panel in case.panels]
    present = sorted({position for picture in pictures for position in np.unique(picture).tolist()})
    fixed = {VOID: "#ffffff", gallery.background: _INK}
    if len(gallery.classes) == 2 and gallery.background == 0:  # A few pixels must stand out.
        fixed[1] = _YELLOW
    # The strong colours of each scale come before its pale ones.
    strong_first = (
        to_hex(mpl.colormaps["tab20"](at)) for at in [*range(0, 20, 2), *range(1, 20, 2)]
    )
    colours = cycle([*strong_first, *map(to_hex, mpl.colormaps["tab20b"](range(20)))])
    return {position: fixed.get(position) or next(colours) for position in present}


def mask_figure(picture: Ints, colours: dict[int, str]) -> str:
    """A PNG with a pixel for each of the picture's."""
    table = to_rgba_array(list(colours.values()))
    image = io.BytesIO()
    imsave(image, table[np.searchsorted(list(colours), picture)], format="png")
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()


def _axes() -> Axes:
    return Figure(figsize=(4.4, 3.5), layout="constrained").add_subplot()


def _finish(axes: Axes) -> str:
    """The figure as an address that holds the image itself."""
    axes.legend(
        frameon=False, ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1), columnspacing=1.2
    )
    image = io.BytesIO()
    cast(Figure, axes.figure).savefig(image, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
