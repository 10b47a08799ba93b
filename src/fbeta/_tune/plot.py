"""Drawing a `Curve`."""

from typing import TYPE_CHECKING, Any

import numpy as np

from fbeta._core.extras import require
from fbeta._core.types import Ints

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from fbeta._tune.curve import Curve

_POINTS = 400
# Told apart by their dashes too, and by readers who are colour-blind.
_LINES: dict[str, dict[str, Any]] = {
    "score": {"color": "#0b5cad", "linewidth": 2.2, "zorder": 3},
    "precision": {"color": "#c8600a", "linewidth": 1.3, "linestyle": "--"},
    "recall": {"color": "#12805c", "linewidth": 1.3, "linestyle": ":"},
}


def plot_curve(curve: "Curve", ax: "Axes | None" = None) -> "Axes":
    """Draw score, precision and recall against the threshold, with a dot at the best score."""
    axes: Axes = ax or require("matplotlib.pyplot", "plot").subplots()[1]
    shown = _points_to_draw(curve)
    scores = curve.score[shown]
    of_score = axes
    if np.abs(scores).max(initial=0) > 1:  # A cost or a profit needs a scale of its own.
        of_score = axes.twinx()
        of_score.tick_params(axis="y", colors=_LINES["score"]["color"])
        axes.plot([], label="Score", **_LINES["score"])  # For the legend.
    for name, style in _LINES.items():
        target = of_score if name == "score" else axes
        # A threshold between two scores selects what the higher of them does.
        values = getattr(curve, name)[shown]
        target.step(curve.thresholds[shown], values, where="post", label=name.capitalize(), **style)
    if best := int(curve.score.argmax()):
        of_score.plot(curve.thresholds[best], curve.score[best], "o", **_LINES["score"])
    lowest = scores.min(initial=0) if of_score is axes else 0
    axes.set(xlabel="Threshold", ylim=(lowest - 0.02, 1.02))
    axes.legend(frameon=False)
    return axes


def _points_to_draw(curve: "Curve") -> Ints:
    """The best point, and others spread evenly along the threshold, the ranks and the recall."""
    last = len(curve.thresholds) - 1  # Point 0 selects nothing, and has an infinite threshold.
    if last <= _POINTS:
        return np.arange(1, last + 1)
    rising = curve.thresholds[:0:-1] * np.sign(curve.thresholds[0])
    share = np.linspace(0, 1, _POINTS)
    points = (
        last - np.searchsorted(rising, rising[0] * (1 - share) + rising[-1] * share),
        np.linspace(1, last, _POINTS // 4).astype(np.intp),
        np.searchsorted(curve.recall, share[::4]),
        [curve.score.argmax()],
    )
    return np.unique(np.concatenate(points).clip(1, last))
