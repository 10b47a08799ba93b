"""Fitting curves to labelled scores. The method is set out in docs/calibration.md."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fbeta._base.types import Floats, Ints
from fbeta._calibration.calibration import check_scores
from fbeta._calibration.curves import Curves, Line, Link
from fbeta._calibration.isotonic import fit_isotonic
from fbeta._calibration.odds import finite_range, on_log_odds_scale
from fbeta._calibration.platt import fit_lines, fit_platt
from fbeta._calibration.sample import Sample
from fbeta._input.task import LabelledTask, Task

# The log loss, in nats, that a smoothed knot saves by chance: isotonic regression must save more.
_BY_CHANCE = 0.3
# How firmly a column's slope and intercept are held to the shared curve's 1 and 0.
_PRECISION = 50.0, 5.0
# A column with this many items of each class may leave the pool...
_ENOUGH_TO_LEAVE = 10
# ...if its own curve saves this much log loss, in nats, and one more for each parameter.
_WORTH_LEAVING = 6.0


class CurveFit(NamedTuple):
    """Which method was used, its curves, and what they were fitted to."""

    method: str
    curves: Curves
    sample: Sample


def fit_curves(task: LabelledTask, *, by_column: bool, method: str = "auto") -> CurveFit:
    """One curve for all items, or one for each column."""
    sample, clip = _sample(task, by_column)
    count = task.values.shape[1] if by_column else 1
    sample = sample.binned(count)
    pool = sample.pooled()
    kind, shared = _best(pool, _candidates(pool, method))
    if not by_column:
        return CurveFit(kind, Curves(clip, (shared,)), sample)

    lines, losses = _adjust_for_each_column(sample, shared, count)
    links = [shared]
    for column, alone in _columns_that_may_leave(sample, count):
        candidates = _candidates(alone, method)
        least_cost = min(_cost(alone, link, per_parameter=1) for link in candidates.values())
        if losses[column] - least_cost > _WORTH_LEAVING:
            own_kind, own = _best(alone, candidates)
            lines[column] = Line(len(links), 1.0, 0.0)
            links.append(own)
            if own_kind != kind:
                kind = "mixed"
    return CurveFit(kind, Curves(clip, tuple(links), tuple(lines)), sample)


def columns_of(task: Task, by_column: bool) -> Ints:
    """The column of each stored item, or 0 throughout."""
    values = task.values.in_memory("calibration")
    per_column = np.arange(values.shape[1]) if by_column else np.zeros((), np.intp)
    return np.broadcast_to(values.for_each_column(per_column), values.items.shape)


def _adjust_for_each_column(sample: Sample, shared: Link, count: int) -> tuple[list[Line], Floats]:
    """Each column's line through the shared curve, and its log loss."""
    linked = replace(sample, scores=shared(sample.scores))
    slopes, intercepts = fit_lines(linked, count, (1, 0), _PRECISION)
    lines = [Line(0, *pair) for pair in zip(slopes.tolist(), intercepts.tolist(), strict=True)]
    log_odds = slopes[sample.columns] * linked.scores + intercepts[sample.columns]
    return lines, sample.totals(sample.losses(log_odds), count)


def _columns_that_may_leave(sample: Sample, count: int) -> Iterator[tuple[int, Sample]]:
    positives = sample.totals(sample.positives, count)
    negatives = sample.totals(sample.weights, count) - positives
    order = np.argsort(sample.columns.astype(np.min_scalar_type(count)), kind="stable")
    edges = np.searchsorted(sample.columns[order], np.arange(count + 1))
    for column in np.flatnonzero(np.minimum(positives, negatives) >= _ENOUGH_TO_LEAVE).tolist():
        yield column, sample.take(order[edges[column] : edges[column + 1]]).pooled()


def _sample(task: LabelledTask, by_column: bool) -> tuple[Sample, tuple[float, float] | None]:
    """The items on the log-odds scale, and the range that probabilities were clipped to."""
    columns = columns_of(task, by_column).reshape(-1)
    check_scores(task.values, task.logits)
    items = task.with_boolean_truth().labelled_items().items.map(np.ravel)
    counted = items.values if items.weights is None else items.values[items.weights > 0]
    if not counted.size:
        raise ValueError("there is nothing to calibrate on: no score has a weight above zero")
    clip = None if task.logits else finite_range(counted)
    scores = on_log_odds_scale(items.values, clip)
    return Sample.of(scores, items.truth, items.weights, columns), clip


def _candidates(sample: Sample, method: str) -> dict[str, Link]:
    platt = fit_platt(sample)
    if method == "platt":
        return {"platt": platt}
    isotonic = {"isotonic": fit_isotonic(sample, platt)}
    return isotonic if method == "isotonic" else {"platt": platt} | isotonic


def _best(sample: Sample, candidates: dict[str, Link]) -> tuple[str, Link]:
    return min(candidates.items(), key=lambda named: _cost(sample, named[1], _BY_CHANCE))


def _cost(sample: Sample, link: Link, per_parameter: float) -> float:
    """The log loss, plus a charge for each knot and for the slope."""
    return float(sample.losses(link(sample.scores)).sum()) + per_parameter * (len(link.knots) + 1)
