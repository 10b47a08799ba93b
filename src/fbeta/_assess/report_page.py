"""The page of `fbeta evaluate --report`: one file of HTML, which runs no script.

The template escapes all text, and none of the user's is drawn in the plots and pictures.
"""

import base64
import io
import math
from importlib.resources import files
from typing import Any, cast

import jinja2
import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fbeta import __version__
from fbeta._assess.evaluate import Evaluation
from fbeta._assess.report_cuts import PlainCuts
from fbeta._assess.report_findings import Findings
from fbeta._assess.report_gallery import class_colours, mask_figure
from fbeta._core.types import Floats
from fbeta._rule.predictors import Predictor
from fbeta._rule.rates import percent
from fbeta._rule.rule import Rule

_MOST_LABELS = 1000
_SHADED_POINTS = 400

_STYLE: Any = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 10,
    "svg.hashsalt": "fbeta",  # The same data gives the same page.
}
_BLUE = "#0b5cad"
_GREY = "#5c6670"


def render(evaluation: Evaluation, findings: Findings, **words: object) -> str:
    """Fill in the template, which also takes the user's `words` for the data."""
    source = files("fbeta._assess").joinpath("report_page.html").read_text(encoding="utf-8")
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"percent": _whole_percent, "floor": _floor}
    low = min(interval.low for interval in evaluation.held_out.values())
    high = max(interval.high for interval in evaluation.held_out.values())

    def position(score: float) -> str:
        """Place a score on the intervals' common axis, which has a margin at each end."""
        span = (high - low) or 1
        return f"{2 + 96 * (score - low) / span:.1f}%"

    rule = evaluation.rule
    predictor = rule and rule._pipeline.predictor
    threshold = rule and rule.threshold
    if not (isinstance(threshold, float) and math.isfinite(threshold)):
        threshold = None
    return environment.from_string(source).render(
        **words,
        version=__version__,
        evaluation=evaluation,
        findings=findings,
        predictor=predictor,
        threshold=threshold,
        item_noun=(predictor or Predictor).item_noun,
        rate=_rate(rule, findings),
        digits=max(0, -round(math.log10(findings.stands_for / findings.rows))),  # For light rows.
        most_labels=_MOST_LABELS,
        position=position,
        colours=class_colours(findings.gallery) if findings.gallery else {},
        mask_figure=mask_figure,
        cuts_figure=findings.cuts and _cuts_figure(findings.cuts, evaluation.measure, threshold),
        calibration_figure=_calibration_figure(evaluation),
    )


def _rate(rule: Rule | None, findings: Findings) -> str | None:
    """Return the share of all the items that is selected, if each has a score."""
    if rule is None or rule.class_axis is not None or not findings.task.values.is_complete:
        return None
    return percent(float(np.mean(np.asarray(rule.rate))))


def _whole_percent(share: float) -> str:
    """Round to whole percent, but never to all or none."""
    distance = min(share, 1 - share)
    digits = -math.floor(math.log10(100 * distance)) if 1e-9 < distance < 0.01 else 0
    return f"{share:.{digits}%}"


def _floor(floor: float | Floats) -> str:
    low, high = 100 * np.min(floor), 100 * np.max(floor)
    return f"{low:g}%" if low == high else f"{low:g}% to {high:g}%"


# The plots. Each is returned as a data URL.


def _cuts_figure(cuts: PlainCuts, measure: str, threshold: float | None) -> str:
    """Plot the curve, with the floors, the rule's cut and the allowed cuts near the best."""
    with mpl.rc_context(_STYLE):
        axes = cuts.curve.plot(_new_axes())
        score, precision, recall = axes.lines[:3]
        score.set_label(measure[:1].upper() + measure[1:])
        if cuts.curve.score.argmax():  # Its dot is at the best cut, which may not be allowed.
            axes.figure.axes[-1].lines[-1].remove()
        floors = cuts.task.floors
        for line, floor in (precision, floors.min_precision), (recall, floors.min_recall):
            if isinstance(floor, float):
                label = f"{line.get_label()} floor"
                axes.axhline(floor, color=line.get_color(), linewidth=0.9, label=label)
            if line.get_label() == score.get_label():  # The measure's own line has drawn it.
                line.remove()
        if cuts.is_allowed.any() and floors.given:
            _shade_forbidden(axes, cuts)
        if near_best := cuts.near_best:
            axes.axvspan(*near_best, color=_BLUE, alpha=0.15, linewidth=0, label="Near best")
        if threshold is not None:
            axes.axvline(threshold, color="black", linewidth=0.9, label="The rule")
        return _as_svg(axes)


def _shade_forbidden(axes: Axes, cuts: PlainCuts) -> None:
    thresholds = cuts.curve.thresholds[1:]
    sign = np.sign(cuts.curve.thresholds[0])
    grid = np.linspace(thresholds[0], thresholds[-1], _SHADED_POINTS)
    is_allowed = cuts.is_allowed[np.searchsorted(-sign * thresholds, -sign * grid, side="right")]
    style: Any = {"color": _GREY, "alpha": 0.15, "linewidth": 0, "label": "Not allowed"}
    axes.fill_between(grid, 0, 1, where=~is_allowed, transform=axes.get_xaxis_transform(), **style)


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
