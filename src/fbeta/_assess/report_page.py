"""The page of `fbeta evaluate --report`: one file of HTML, which runs no script.

The template escapes all text, and none of the user's is drawn in the plots and pictures.
"""

import base64
import io
import math
from collections.abc import Hashable, Sequence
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
from fbeta._core.constraints import NO_ITEM_LIMITS
from fbeta._core.measures import Confusion, FBeta
from fbeta._core.sets import Grid
from fbeta._core.types import Array, Data, Floats, Ints
from fbeta._data.arguments import Arguments
from fbeta._data.counts import count_predictions
from fbeta._data.lazy_cases import CaseTasks, LazyCases
from fbeta._data.parsing import parse_scores
from fbeta._data.score_scale import upright
from fbeta._data.task import LabelledClassTask, LabelledTask
from fbeta._rule.rule import Rule
from fbeta._tune.curve import Curve, curve_of
from fbeta._tune.fitted_rule import pooled_counts
from fbeta._tune.methods.baselines import DEFAULT
from fbeta._tune.methods.empirical import EMPIRICAL
from fbeta._tune.tune import tuned_rule

_MOST_LABELS = 1000
_NEAR_BEST = 0.01
_AVERAGES = {
    "macro": "the mean over labels",
    "weighted": "the mean over labels, weighted by their positives",
    "samples": "the mean over rows",
    "micro": "that of all labels together",
}

# The gallery ranks cases by their gain, so that it shows the worst as readily as the best.
_SHOWN_QUANTILES = {"the best": 1.0, "a typical one": 0.5, "the worst": 0.0}
_MOST_RANKED = 200
_LONGEST_SIDE = 384
_VOID = -1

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


class LabelRow(NamedTuple):
    """How the rule does on one label."""

    name: str
    positives: float
    threshold: float | None
    score: float
    precision: float
    recall: float


class Panel(NamedTuple):
    picture: Ints  # Positions among the classes, or 0 and 1.
    score: float | None  # That of the whole case, unless this is the truth.


class ShownCase(NamedTuple):
    """A case's truth, the default's mask and any tuned rule's, side by side."""

    name: str
    rank: str
    place: str | None  # Which slice of a volume is shown.
    panels: list[Panel]


class Gallery(NamedTuple):
    cases: list[ShownCase]
    classes: list[str]  # The name of each position in the pictures.
    background: int | None  # The position that is drawn black.
    is_tuned: bool


@dataclass(frozen=True)
class Findings:
    """What the page shows beside the evaluation, from the rule that `method` tunes on all rows."""

    rows: int
    unit: str  # What a row is called.
    sets: str | None  # In words, if there are several.
    method: str
    rule: Rule
    labels: list[LabelRow]  # From the commonest.
    gallery: Gallery | None
    curve: Curve | None = None  # Exclusive classes and lazy cases have none.
    tolerance: float = 0.0  # How much a threshold may lose, and still be near the best.

    @property
    def near_best(self) -> tuple[float, float] | None:
        """The unbroken range of thresholds around the best one, unless that selects nothing."""
        if self.curve is None or not (best := int(self.curve.score.argmax())):
            return None
        scores = self.curve.score
        worse = np.flatnonzero(scores < scores[best] - self.tolerance)
        first = max(1, worse[worse < best].max(initial=0) + 1)
        last = worse[worse > best].min(initial=len(scores)) - 1
        low, high = sorted(self.curve.thresholds[[first, last]].tolist())
        return low, high


def render(title: str, evaluation: Evaluation, findings: Findings, folds: int) -> str:
    source = files("fbeta._assess").joinpath("report_page.html").read_text(encoding="utf-8")
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    low = min(interval.low for interval in evaluation.held_out.values())
    high = max(interval.high for interval in evaluation.held_out.values())

    def position(score: float) -> str:
        """Place a score on the intervals' common axis, which has a margin at each end."""
        span = (high - low) or 1
        return f"{2 + 96 * (score - low) / span:.1f}%"

    return environment.from_string(source).render(
        title=title,
        version=__version__,
        evaluation=evaluation,
        findings=findings,
        folds=folds,
        most_labels=_MOST_LABELS,
        descriptions=evaluation._descriptions,
        shared_threshold=isinstance(findings.rule.threshold, float),
        position=position,
        colours=_class_colours(findings.gallery) if findings.gallery else {},
        mask_figure=_mask_figure,
        threshold_figure=_threshold_figure(findings, evaluation.measure),
        calibration_figure=_calibration_figure(evaluation),
    )


def findings_of(
    evaluation: Evaluation,
    y_true: Data,
    scores: Data,
    labels: Sequence[Hashable] | None,
    arguments: Arguments,
) -> Findings:
    """Apply the recommended rule. If it has no tuned cut to show, arrays get the empirical one."""
    method = evaluation.recommended
    rule = evaluation.rule
    if isinstance(scores, LazyCases):
        assert rule is not None  # Both approaches for lazy cases are rules.
        cases = CaseTasks(y_true, scores, arguments, parse_scores)
        sets = "the mean over cases" + (" and their classes" if evaluation._has_classes else "")
        rows = _label_rows(rule, cases, None)
        gallery = _gallery(cases, cases.names, None if method == "default" else rule)
        return Findings(len(cases), "case", sets, method, rule, rows, gallery)

    # The evaluation has judged the direction of the scores.
    task = replace(parse_scores(y_true, scores, arguments), checks_direction=False)
    if rule is None or method == "default":
        method = "empirical"
        rule = tuned_rule(task, EMPIRICAL)
    gallery = _gallery_of_rows(task, rule) if _has_masks(task) else None
    curve = None
    if not isinstance(task, LabelledClassTask):
        curve = curve_of(replace(task, item_limits=NO_ITEM_LIMITS))
    return Findings(
        rows=scores.shape[0],
        unit="row" if gallery is None else "case",
        sets=_sets_in_words(task, arguments),
        method=method,
        rule=rule,
        labels=_label_rows(rule, [task], labels),
        gallery=gallery,
        curve=curve,
        tolerance=task.objective.tolerance(_NEAR_BEST, rule.tuning_score),
    )


def _sets_in_words(task: LabelledTask, arguments: Arguments) -> str | None:
    if arguments.by is not None:
        return "the mean over groups of rows"
    if arguments.axis == (1,) and len(task.values.shape) == 2:
        return _AVERAGES["samples"]
    if arguments.axis is not None:
        return "the mean over the sets along the given axes"
    return _AVERAGES.get(arguments.average)


# The table of labels.


def _label_rows(
    rule: Rule, parts: Sequence[LabelledTask], labels: Sequence[Hashable] | None
) -> list[LabelRow]:
    """Return a row for each class or label, or else one for all items, pooled over the `parts`."""
    total: Floats | int = 0
    for part in parts:
        total += np.array(_label_counts(rule, part))
    counts = Confusion(*np.asarray(total))

    names: Sequence[Hashable] = ["All items"]
    if isinstance(part, LabelledClassTask):
        names = rule.labels
    elif _has_labels(part):
        names = labels or range(len(counts.tp))
    thresholds = np.broadcast_to(np.asarray(rule.threshold), len(counts.tp))
    columns = counts.positives, thresholds, part.objective(counts), counts.precision, counts.recall
    rows = map(LabelRow, map(str, names), *(column.tolist() for column in columns))
    return sorted(rows, key=lambda row: -row.positives)


def _has_labels(task: LabelledTask) -> bool:
    return len(task.values.shape) == 2 and task.average != "binary"


def _label_counts(rule: Rule, task: LabelledTask) -> Confusion:
    """Count each class or label, or else all the items together, whatever the sets were."""
    task = task.with_boolean_truth()
    predicted = task.with_values(rule._pipeline.predict(task))
    if isinstance(task, LabelledClassTask):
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


# The gallery.


def _has_masks(task: LabelledTask) -> bool:
    """Return whether each row is an image or a volume."""
    return sum(length > 1 for length in task.sets.shape[1:]) >= 2


def _gallery_of_rows(task: LabelledTask, rule: Rule) -> Gallery | None:
    count = task.sets.shape[0]
    rows = np.unique(np.linspace(0, count - 1, min(count, _MOST_RANKED)).astype(np.intp))
    cases = [task.take(row) for row in rows[:, None]]
    return _gallery(cases, [f"Case {row}" for row in rows], rule)


def _gallery(
    cases: Sequence[LabelledTask], names: Sequence[str], rule: Rule | None
) -> Gallery | None:
    """Choose the cases by what a tuned `rule` gains, or without one by the default's score."""
    merits = np.array([_merit(_predictions(case, rule)) for case in cases])
    ranked = [at for at in np.argsort(merits, kind="stable").tolist() if not np.isnan(merits[at])]
    if not ranked:
        return None
    last = len(ranked) - 1
    ranks = {ranked[round(share * last)]: rank for rank, share in _SHOWN_QUANTILES.items()}
    shown = []
    for at, rank in ranks.items():
        case = cases[at]
        if _has_masks(case):
            shown.append(_show(names[at], rank, _predictions(case, rule)))
    if not shown:
        return None
    is_tuned = rule is not None
    if not isinstance(case, LabelledClassTask):
        return Gallery(shown, ["negative", "positive"], 0, is_tuned)
    ignored = np.flatnonzero(~case.classes.counted).tolist()
    labels = list(map(str, case.classes.labels))
    return Gallery(shown, labels, next(iter(ignored), None), is_tuned)


def _predictions(case: LabelledTask, rule: Rule | None) -> list[LabelledTask]:
    """Return the case as the default predicts it, and as any tuned rule does."""
    case = case.with_boolean_truth()
    turned = upright(case, probabilities=not case.logits)
    masks = [DEFAULT.fit(turned).pipeline(turned).predict(turned)]
    if rule is not None:
        masks.append(rule._pipeline.predict(case))
    return list(map(case.with_values, masks))


def _merit(predictions: list[LabelledTask]) -> float:
    if not any(np.any(mask) for mask in _masks(predictions)):
        return np.nan  # There is nothing to see.
    default, *tuned = map(_score, predictions)
    return tuned[0] - default if tuned else default


def _score(prediction: LabelledTask) -> float:
    return count_predictions(prediction).mean_score(prediction.objective)


def _masks(predictions: list[LabelledTask]) -> list[Array]:
    """Return the truth and each prediction, without their axes of length 1."""
    arrays = [predictions[0].truth.values, *(each.values for each in predictions)]
    return [array.dense().squeeze() for array in arrays]


def _show(name: str, rank: str, predictions: list[LabelledTask]) -> ShownCase:
    masks = np.stack(_masks(predictions)).astype(np.int32)
    if (exists := predictions[0].truth.exists) is not None:
        masks[0, ~exists.squeeze()] = _VOID
    places = []
    while masks.ndim > 3:
        axis, at = _telling_slice(masks)
        places.append(f"{at + 1} of {masks.shape[axis]}")
        masks = np.moveaxis(masks, axis, 0)[at]
    stride = math.ceil(max(masks.shape[1:]) / _LONGEST_SIDE)
    scores = [None, *map(_score, predictions)]
    panels = list(map(Panel, masks[:, ::stride, ::stride], scores))
    return ShownCase(name, rank, ", ".join(places) or None, panels)


def _telling_slice(masks: Ints) -> tuple[int, int]:
    """Slice the shortest axis where the predictions differ most, or else the truth is largest."""
    axis = 1 + int(np.argmin(masks.shape[1:]))
    slices = np.moveaxis(masks, axis, 1).reshape(len(masks), masks.shape[axis], -1)
    differences = (slices[-2] != slices[-1]).sum(axis=1)
    areas = (slices[0] > 0).sum(axis=1)
    return axis, int(np.lexsort((areas, differences))[-1])


# Plots and pictures. Each is returned as a data URL.


def _threshold_figure(findings: Findings, measure: str) -> str | None:
    """Plot the curve, with the chosen cut and the near-best range."""
    if findings.curve is None:
        return None
    with mpl.rc_context(_STYLE):
        axes = findings.curve.plot(_new_axes())
        axes.lines[0].set_label(measure[:1].upper() + measure[1:])
        if near_best := findings.near_best:
            axes.axvspan(*near_best, color=_BLUE, alpha=0.12, linewidth=0, label="Near best")
        if isinstance(cut := findings.rule.threshold, float) and math.isfinite(cut):
            axes.axvline(cut, color="black", linewidth=0.9, label="Chosen cut")
        return _as_svg(axes)


def _calibration_figure(evaluation: Evaluation) -> str:
    """Plot the reliability diagram."""
    found = evaluation.miscalibration
    with mpl.rc_context(_STYLE):
        axes = _new_axes()
        top = 1.05 * max([*found.predicted, *found.observed, 1e-3])
        axes.axline((0, 0), slope=1, color=_GREY, linewidth=0.9, linestyle="--", label="Calibrated")
        axes.plot(found.predicted, found.observed, "o-", color=_BLUE, ms=4, label="These scores")
        axes.set(xlabel="Predicted probability", ylabel="Share that is positive")
        axes.set(xlim=(-0.02 * top, top), ylim=(-0.02 * top, top))
        return _as_svg(axes)


def _new_axes() -> Axes:
    return Figure(figsize=(4.4, 3.5), layout="constrained").add_subplot()


def _as_svg(axes: Axes) -> str:
    axes.legend(
        frameon=False, ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1), columnspacing=1.2
    )
    image = io.BytesIO()
    cast(Figure, axes.figure).savefig(image, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()


def _class_colours(gallery: Gallery) -> dict[int, str]:
    """Give a colour to each position that the pictures hold."""
    pictures = [panel.picture.ravel() for case in gallery.cases for panel in case.panels]
    present = np.unique(np.concatenate(pictures)).tolist()
    fixed = {_VOID: "#ffffff", gallery.background: _INK}
    if len(gallery.classes) == 2 and gallery.background == 0:  # A few pixels must stand out.
        fixed[1] = _YELLOW
    strong_then_pale = mpl.colormaps["tab20"]([*range(0, 20, 2), *range(1, 20, 2)])
    further = mpl.colormaps["tab20b"](range(20))
    colours = cycle(map(to_hex, [*strong_then_pale, *further]))
    return {position: fixed.get(position) or next(colours) for position in present}


def _mask_figure(picture: Ints, colours: dict[int, str]) -> str:
    table = to_rgba_array(list(colours.values()))
    image = io.BytesIO()
    imsave(image, table[np.searchsorted(list(colours), picture)], format="png")
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()
