"""Fitting curves to labelled scores. The method is set out in docs/calibration.md."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fbeta._calibration.calibration import check_scores
from fbeta._calibration.curves import Curves, Line, Link
from fbeta._calibration.isotonic import fit_isotonic
from fbeta._calibration.odds import finite_range, on_log_odds_scale
from fbeta._calibration.platt import fit_lines, fit_platt
from fbeta._calibration.sample import Sample
from fbeta._core.arrays import is_lazy, is_sparse
from fbeta._core.labels import binary_labels
from fbeta._core.messages import advice
from fbeta._core.truth import Labelled
from fbeta._core.types import Bools, Ints

# The log loss, in nats, that a smoothed knot saves by chance: isotonic regression must save more.
_BY_CHANCE = 0.3
# How firmly a column's slope and intercept are held to the shared curve's 1 and 0.
_PRECISION = 50.0, 5.0
# A column with this many items of each class may leave the pool...
_ENOUGH_TO_LEAVE = 10
# ...if its own curve saves this much log loss, in nats, and one more for each parameter.
_WORTH_LEAVING = 6.0


class Fit(NamedTuple):
    """Which method was used, its curves, and what they were fitted to."""

    method: str
    curves: Curves
    sample: Sample


def fit_curves(data: Labelled, logits: bool, *, by_column: bool, method: str = "auto") -> Fit:
    """One curve for all items, or one for each column."""
    sample, clip = _sample(data, logits, by_column)
    count = data.source.shape[1] if by_column else 1
    sample = sample.binned(count)
    pool = sample.pooled()
    kind, shared = _best(pool, _candidates(pool, method))
    if not by_column:
        return Fit(kind, Curves(clip, (shared,)), sample)

    linked = replace(sample, scores=shared(sample.scores))
    slopes, intercepts = fit_lines(linked, count, (1, 0), _PRECISION)
    lines = [Line(0, *pair) for pair in zip(slopes.tolist(), intercepts.tolist(), strict=True)]
    log_odds = slopes[sample.columns] * linked.scores + intercepts[sample.columns]
    losses, weights, positives = (
        sample.totals(part, count)
        for part in (sample.losses(log_odds), sample.weights, sample.positives)
    )
    order = np.argsort(sample.columns.astype(np.min_scalar_type(count)), kind="stable")
    edges = np.searchsorted(sample.columns[order], np.arange(count + 1))
    links = [shared]
    for column in np.flatnonzero(np.minimum(positives, weights - positives) >= _ENOUGH_TO_LEAVE):
        alone = sample.take(order[edges[column] : edges[column + 1]]).pooled()
        candidates = _candidates(alone, method)
        if (
            losses[column] - min(_cost(alone, link, 1) for link in candidates.values())
            > _WORTH_LEAVING
        ):
            own_kind, own = _best(alone, candidates)
            lines[column] = Line(len(links), 1.0, 0.0)
            links.append(own)
            kind = kind if own_kind == kind else "mixed"
    return Fit(kind, Curves(clip, tuple(links), tuple(lines)), sample)


def positives_of(data: Labelled) -> Bools:
    """Which of `data.values` are truly positive."""
    return np.asarray(
        data.truth if data.known_labels else binary_labels(data.truth, data.pos_label)[0]
    )


def columns_of(data: Labelled, by_column: bool) -> Ints:
    """The column of each of `data.values`, or 0 throughout."""
    if by_column and is_sparse(data.source):
        return np.asarray(data.source.indices[: data.source.nnz], np.intp)
    return np.broadcast_to(np.arange(data.source.shape[1]) if by_column else 0, data.values.shape)


def _sample(
    data: Labelled, logits: bool, by_column: bool
) -> tuple[Sample, tuple[float, float] | None]:
    """The items on the log-odds scale, and the range that probabilities were clipped to."""
    if is_lazy(data.values):
        remedy = advice(
            python="call .compute() on them",
            shell="streamed files take only --method empirical or auto",
        )
        raise TypeError(f"calibration needs y_true and scores in memory; {remedy}")
    check_scores(data.source, logits)
    values, weights = data.values.ravel(), None if data.weights is None else data.weights.ravel()
    counted = values if weights is None else values[weights > 0]
    if not counted.size:
        raise ValueError("there is nothing to calibrate on: no score has a weight above zero")
    clip = None if logits else finite_range(counted)
    truth, columns = positives_of(data).ravel(), columns_of(data, by_column).reshape(-1)
    return Sample.of(on_log_odds_scale(values, clip), truth, weights, columns), clip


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
