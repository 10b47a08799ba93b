"""`curve`: precision, recall and score at each threshold, and their plot."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from fbeta._core.messages import require
from fbeta._core.narrowing import Cells
from fbeta._core.sets import Grid
from fbeta._core.types import Axis, Data, Floats, Ints, Metric
from fbeta._data import frames
from fbeta._data.arguments import Arguments
from fbeta._data.parsing import parse_scores
from fbeta._data.score_scale import upright
from fbeta._data.task import LabelledTask
from fbeta._data.truth import LabelledItems, Unscored, distinct_labels
from fbeta._tune.cuts.best_cut import Goal, Totals, confusion_at, sort_rows
from fbeta._tune.cuts.cut_search import (
    CutSearch,
    locating_bad_scores,
    narrowed,
    single_threshold_search,
    warn_of_sets_without_positives,
)
from fbeta._tune.cuts.histogram import SAMPLE_SIZE, ScoreGrid, grids_for, summed_histograms
from fbeta._tune.cuts.sweep import needs_sweep, swept_curve
from fbeta._tune.in_engine import narrowed_in_engine

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_POINTS = 400
# The lines differ in their dashes too, for readers who are colour-blind.
_LINES: dict[str, dict[str, Any]] = {
    "score": {"color": "#0b5cad", "linewidth": 2.2, "zorder": 3},
    "precision": {"color": "#c8600a", "linewidth": 1.3, "linestyle": "--"},
    "recall": {"color": "#12805c", "linewidth": 1.3, "linestyle": ":"},
}


@dataclass(frozen=True, eq=False, repr=False)
class Curve:
    """What each threshold gives, from selecting nothing to selecting everything.

    Attributes
    ----------
    thresholds : ndarray of shape (n_points,)
        ``inf``, then each distinct score in descending order. Under ``lower_is_positive`` they
        rise from ``-inf``.
    precision, recall : ndarray of shape (n_points,)
        Of the pooled counts; 0 where they would divide by zero.
    score : ndarray of shape (n_points,)
        The mean score of the sets.
    thinned : bool
        Whether only some of the scores are listed. Each point is still exact.

    Examples
    --------
    >>> import fbeta
    >>> fbeta.curve([0, 1, 1, 0], [0.9, 0.7, 0.6, 0.1])
    Curve(5 thresholds, best score 0.8 at 0.6)
    """

    thresholds: Floats
    precision: Floats
    recall: Floats
    score: Floats
    thinned: bool = False

    def __repr__(self) -> str:
        best = self.score.argmax()
        thinned = "thinned to " if self.thinned else ""
        return (
            f"Curve({thinned}{len(self.thresholds):,} thresholds, "
            f"best score {self.score[best]:.4g} at {self.thresholds[best]:.6g})"
        )

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the three against the threshold. This needs the ``plot`` extra.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default a new figure.

        Returns
        -------
        matplotlib.axes.Axes

        Examples
        --------
        >>> import fbeta
        >>> from matplotlib.figure import Figure
        >>> ax = fbeta.curve([0, 1, 1], [0.1, 0.6, 0.7]).plot(Figure().subplots())
        """
        axes: Axes = ax or require("matplotlib.pyplot", "plot").subplots()[1]
        shown = _points_to_draw(self)
        scores = self.score[shown]
        of_score = axes
        if np.abs(scores).max(initial=0) > 1:  # A cost or a profit needs a scale of its own.
            of_score = axes.twinx()
            of_score.tick_params(axis="y", colors=_LINES["score"]["color"])
            axes.plot([], label="Score", **_LINES["score"])  # For the legend.
        for name, style in _LINES.items():
            target = of_score if name == "score" else axes
            # A threshold between two scores selects what the higher of them does.
            values = getattr(self, name)[shown]
            target.step(
                self.thresholds[shown], values, where="post", label=name.capitalize(), **style
            )
        if best := int(self.score.argmax()):
            of_score.plot(self.thresholds[best], self.score[best], "o", **_LINES["score"])
        lowest = scores.min(initial=0) if of_score is axes else 0
        axes.set(xlabel="Threshold", ylim=(lowest - 0.02, 1.02))
        axes.legend(frameon=False)
        return axes


def curve(
    y_true: Data,
    scores: Data,
    *,
    data: Data = None,
    beta: float = 1.0,
    metric: Metric = "fbeta",
    zero_division: float | str = "warn",
    ignore_empty: bool = False,
    average: str = "binary",
    axis: Axis = None,
    by: Data = None,
    pos_label: Hashable = None,
    ignore_index: Data = None,
    sample_weight: Data = None,
    missed_positives: Data = 0,
    lower_is_positive: bool = False,
) -> Curve:
    """Precision, recall and score at each value of one threshold that all sets share.

    The parameters are those of `tune`.

    Returns
    -------
    Curve
        Thinned for Dask input, a long lazy frame, and a memory map of more than 2²⁴ scores.

    Examples
    --------
    >>> import fbeta
    >>> fbeta.curve([0, 1, 1, 0], [0.9, 0.7, 0.6, 0.1]).score.round(2)
    array([0.  , 0.  , 0.5 , 0.8 , 0.67])
    """
    arguments = Arguments.among(locals())
    if data is not None:
        if frames.is_in_engine(data):
            return _in_engine(frames.LazyTable(data, y_true, scores, "scores", arguments))
        y_true, scores, arguments = frames.read_columns(data, y_true, scores, "scores", arguments)
    return curve_of(parse_scores(y_true, scores, arguments, allows_classes=False))


def curve_of(task: LabelledTask) -> Curve:
    if task.lower_is_positive:
        turned = curve_of(upright(task, probabilities=False))
        return replace(turned, thresholds=-turned.thresholds)
    if needs_sweep(task, per_label=False):
        cuts = swept_curve(task)
        return Curve(cuts.thresholds, cuts.pooled.precision, cuts.pooled.recall, cuts.score)
    data = task.labelled_items()
    thinned = not task.values.can_be_sorted
    with locating_bad_scores(task.values):
        if thinned and isinstance(task.sets, Grid) and task.sets.count > 1 and task.sets.spans_rows:
            return _on_one_grid(task, data)
        search = single_threshold_search(task, data, threads=1)
        goal = Goal(task.objective, baseline=search.baseline)
        thresholds, sums = _some_cuts(search, goal) if thinned else _all_cuts(search)
    warn_of_sets_without_positives(search.undefined, task.objective)
    unscored = search.unscored.of(0)
    return _curve(thresholds, sums, unscored, goal.at_edges(sums, unscored), thinned)


def _curve(
    thresholds: Floats, sums: Totals, unscored: Unscored, score: Floats, thinned: bool
) -> Curve:
    counts = confusion_at(sums.tp, sums.fp, sums.whole, unscored)
    return Curve(np.append(np.inf, thresholds), counts.precision, counts.recall, score, thinned)


def _all_cuts(search: CutSearch) -> tuple[Floats, Totals]:
    items = search.stream().read()
    search.truth.check_labels(distinct_labels(items.truth))
    rows = sort_rows(items, search.truth.pos_label)
    (scores,) = rows.scores
    ends_a_tie = scores > np.append(scores[1:], -np.inf)
    return scores[ends_a_tie], Totals(rows.sums.table[0, np.append(True, ends_a_tie)])


def _some_cuts(search: CutSearch, goal: Goal) -> tuple[Floats, Totals]:
    """Return the cuts that narrowing leaves, which include the best."""
    stream = search.stream()
    pos_label = search.truth.pos_label
    histograms = summed_histograms(stream, pos_label, grids_for(stream, pos_label, focus=None))
    search.truth.check_labels(histograms.labels)
    cells = histograms.cells[0].occupied()
    if goal.can_be_narrowed:
        (cells,) = narrowed(stream, [cells], pos_label, [(goal, search.unscored.of(0))])
    return cells.low, Totals(cells.cumulative())


def _on_one_grid(task: LabelledTask, data: LabelledItems) -> Curve:
    """Trace sets that cannot be sorted, from a histogram of each in the same buckets."""
    stream = task.values.stream(data.sets, data.items)
    count, size = stream.shape
    grid = ScoreGrid.around(stream.sample(SAMPLE_SIZE).values.ravel(), min(size, 1 << 20))
    histograms = summed_histograms(stream, task.truth.pos_label, [grid] * count)
    task.truth.check_labels(histograms.labels)
    pooled = reduce(Cells.merge, histograms.cells)
    used = pooled.count > 0
    sums = Totals(np.array([cells[used].cumulative() for cells in histograms.cells]))
    return _mean_curve(task, pooled.low[used], sums, data.unscored, thinned=True)


def _in_engine(table: "frames.LazyTable") -> Curve:
    """Trace a lazy frame's sets from cells that its engine fills. One set has its best cut too."""
    task = table.placeholder_task()
    if needs_sweep(task, per_label=False):
        frames.refuse_lazy("a curve whose mean may leave labels out")
    engine = frames.EngineCells(table, pooled=not task.per_label, negated=task.lower_is_positive)
    engine.split_alike()
    unscored = task.labelled_items().unscored
    if task.sets.count == 1 and task.objective.can_be_bounded:
        narrowed_in_engine(engine, Goal(task.objective), unscored)
    thinned = any(cells.can_split.any() for cells in engine.tables)
    found = _mean_curve(task, *_at_common_edges(engine.tables), unscored, thinned=thinned)
    return replace(found, thresholds=-found.thresholds) if task.lower_is_positive else found


def _at_common_edges(tables: list[Cells]) -> tuple[Floats, Totals]:
    """Return the thresholds that cut through no set's cells, and each set's sums above them."""
    lows = np.unique(Cells.concatenate(tables).low)[::-1]
    above = [(cells, np.searchsorted(-cells.low, -lows, side="right")) for cells in tables]
    is_edge = np.all([np.append(cells.high, -np.inf)[count] < lows for cells, count in above], 0)
    sums = [cells.cumulative()[np.append(0, count[is_edge])] for cells, count in above]
    return lows[is_edge], Totals(np.array(sums))


def _mean_curve(
    task: LabelledTask, thresholds: Floats, sums: Totals, unscored: Unscored, *, thinned: bool
) -> Curve:
    """Average over sets whose running `sums`, a row each, are at the same thresholds."""
    positives = sums.tp[:, -1] + unscored.positives
    if len(positives) > 1:
        warn_of_sets_without_positives(int(np.sum(positives == 0)), task.objective)
    support = positives if task.average == "weighted" and positives.any() else None
    of_each_set = Goal(task.objective).at_edges(sums, unscored.of(slice(None)))
    score = np.average(of_each_set, axis=0, weights=support)
    pooled = Unscored(*np.sum(unscored, axis=1))
    return _curve(thresholds, Totals(sums.table.sum(axis=0)), pooled, score, thinned)


def _points_to_draw(curve: Curve) -> Ints:
    """Pick the best point, and others spread evenly by threshold, by rank and by recall."""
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
