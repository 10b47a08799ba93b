"""The report's plots and pictures. No text of the user's is drawn in them."""

import base64
import io
import math
from itertools import cycle
from typing import Any, cast

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgba_array
from matplotlib.figure import Figure
from matplotlib.image import imsave

from fbeta._assess.evaluate import Evaluation
from fbeta._assess.report.findings import Findings
from fbeta._assess.report.gallery import VOID, Gallery
from fbeta._core.types import Ints
from fbeta._tune.curve import plot_curve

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
