"""The report as one page of HTML, which needs no other file and runs no script."""

from importlib.resources import files

import jinja2

from fbeta import __version__
from fbeta._assess.approaches import descriptions_for
from fbeta._assess.evaluate import Evaluation
from fbeta._assess.report.figures import (
    calibration_figure,
    class_colours,
    mask_figure,
    threshold_figure,
)
from fbeta._assess.report.findings import Findings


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
