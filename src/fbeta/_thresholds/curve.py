"""`curve`: precision, recall and score at each threshold."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np

from fbeta._core.arrays import is_lazy
from fbeta._core.buckets import COUNT, LOW, running_sums
from fbeta._core.forks import postponing_forks
from fbeta._core.labels import distinct_labels
from fbeta._core.lazy import spans_blocks
from fbeta._core.measure import Measure, ratio
from fbeta._core.narrowing import merge_cells
from fbeta._core.sets import Grid
from fbeta._core.streams import ArrayStream, Stream
from fbeta._core.truth import Labelled, parse_labelled
from fbeta._core.types import Axis, Data, Floats
from fbeta._thresholds.cuts import sort_rows
from fbeta._thresholds.empirical import one_threshold, warn_of_empty_sets
from fbeta._thresholds.goal import FP, TP, Goal
from fbeta._thresholds.problems import checking_scores, separate_problem
from fbeta._thresholds.search import Problem, narrowed_cells
from fbeta._thresholds.survey import SAMPLE_SIZE, ScoreGrid, survey

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LARGEST_MAPPED_CURVE = 1 << 24


@dataclass(frozen=True, eq=False, repr=False)
class Curve:
    """What each threshold gives, from selecting nothing to selecting everything.

    Attributes
    ----------
    thresholds : ndarray of shape (n_points,)
        ``inf``, then each distinct score in descending order.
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
        return (
            f"Curve({'thinned to ' * self.thinned}{len(self.thresholds):,} thresholds, "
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
        with postponing_forks():
            from fbeta._thresholds.plot import plot_curve

        return plot_curve(self, ax)


def curve(
    y_true: Data,
    scores: Data,
    *,
    beta: float = 1.0,
    metric: str = "fbeta",
    zero_division: float | str = "warn",
    average: str = "binary",
    axis: Axis = None,
    by: Data = None,
    pos_label: Hashable = None,
    sample_weight: Data = None,
    missed_positives: Data = 0,
) -> Curve:
    """Precision, recall and score at each value of one threshold that all sets share.

    The parameters are those of `tune`.

    Returns
    -------
    Curve
        Thinned for Dask input, and for a memory map of more than 2²⁴ scores.

    Examples
    --------
    >>> import fbeta
    >>> fbeta.curve([0, 1, 1, 0], [0.9, 0.7, 0.6, 0.1]).score.round(2)
    array([0.  , 0.  , 0.5 , 0.8 , 0.67])
    """
    goal = Goal(Measure.parse(beta, metric, zero_division))
    data = parse_labelled(
        y_true,
        scores,
        "scores",
        average=average,
        axis=axis,
        by=by,
        pos_label=pos_label,
        sample_weight=sample_weight,
        missed_positives=missed_positives,
    )
    thin = is_lazy(data.values) or (data.mapped and data.values.size > _LARGEST_MAPPED_CURVE)
    with checking_scores(data):
        if thin and isinstance(data.sets, Grid) and data.sets.count > 1 and spans_blocks(data.sets):
            return _on_one_grid(data, goal)
        problem = one_threshold(data, goal, threads=1)
        goal = replace(goal, empty_mean=problem.empty_mean)
        thresholds, sums = _some_cuts(problem, goal) if thin else _all_cuts(problem)
    warn_of_empty_sets(problem, goal)
    unscored = problem.unscored_of(0)
    return _curve(thresholds, sums, unscored.missed[0], goal.at_edges(sums, unscored), thin)


def _curve(thresholds: Floats, sums: Floats, missed: float, score: Floats, thinned: bool) -> Curve:
    tp, fp = sums[:, TP], sums[:, FP]
    precision, recall = ratio(tp, tp + fp), ratio(tp, tp[-1] + missed)
    return Curve(np.append(np.inf, thresholds), precision, recall, score, thinned)


def _stream(problem: Problem) -> Stream:
    if not isinstance(problem.items, tuple):
        return problem.items
    sets, arrays = problem.items
    return ArrayStream(tuple(np.atleast_2d(sets.arrange(array)) for array in arrays))


def _all_cuts(problem: Problem) -> tuple[Floats, Floats]:
    chunks = _stream(problem).fold(lambda chunk: [chunk], list.__add__)
    items = tuple(np.hstack(parts) for parts in zip(*chunks, strict=True))
    problem.check_labels(distinct_labels(items[1]))
    _, (scores,), (sums,) = sort_rows(items, problem.contribution)
    last_of_tie = scores > np.append(scores[1:], -np.inf)
    return scores[last_of_tie], sums[np.append(True, last_of_tie)]


def _some_cuts(problem: Problem, goal: Goal) -> tuple[Floats, Floats]:
    """The cuts that narrowing leaves, the best among them."""
    (cells,), found = narrowed_cells(problem, _stream(problem), np.zeros(1, int), goal, plain=False)
    problem.check_labels(found)
    return cells[:, LOW], running_sums(np.ascontiguousarray(cells[:, COUNT:]))


def _on_one_grid(data: Labelled, goal: Goal) -> Curve:
    """For sets that cannot be sorted: a histogram of each, in the same buckets."""
    problem = separate_problem(data)
    stream = _stream(problem)
    grid = ScoreGrid.around(stream.sample(SAMPLE_SIZE)[0].ravel(), min(stream.shape[1], 1 << 20))
    tables, found = survey(stream, problem.contribution, [grid] * stream.shape[0], plain=False)
    problem.check_labels(found)
    pooled = reduce(merge_cells, tables)
    used = pooled[:, COUNT] > 0
    sums = np.array([running_sums(np.ascontiguousarray(t[used, COUNT:])) for t in tables])
    empty = np.count_nonzero(sums[:, -1, TP] + data.missed == 0)
    warn_of_empty_sets(replace(problem, sets_without_positives=int(empty)), goal)
    score = goal.at_edges(sums, problem.unscored_of(slice(None))).mean(axis=0)
    return _curve(pooled[used, LOW], sums.sum(axis=0), data.missed.sum(), score, thinned=True)
