"""Fitting curves to labelled scores. The method is set out in docs/calibration.md."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fbeta._calibrate.curves import Curves, Line, Link
from fbeta._calibrate.isotonic import fit_isotonic
from fbeta._calibrate.links import Links
from fbeta._calibrate.observations import Observations, observe
from fbeta._calibrate.platt import along_lines, fit_lines, fit_platt
from fbeta._calibrate.sample import Sample
from fbeta._core.types import Floats
from fbeta._data.task import LabelledTask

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

    def log_odds(self) -> Floats:
        """The calibrated log-odds of the sample's entries."""
        links = Links.of(self.curves.links)
        return links(self.sample.scores, self.sample.columns, self.curves.table())


class _Candidates(NamedTuple):
    """A link for each column by each method. The tables have a row a method."""

    methods: list[str]
    links: list[Links]
    losses: Floats

    def costs(self, per_parameter: float) -> Floats:
        """The log loss, plus a charge for each knot and for the slope."""
        parameters = np.array([each.sizes + 1 for each in self.links])
        return np.asarray(self.losses + per_parameter * parameters)

    def best(self, columns: list[int]) -> list[tuple[str, Link]]:
        """The method and the link of each of these columns."""
        chosen = self.costs(_BY_CHANCE).argmin(axis=0).tolist()
        return [(self.methods[chosen[at]], self.links[chosen[at]].link(at)) for at in columns]


def fit_curves(task: LabelledTask, *, by_column: bool, method: str = "auto") -> CurveFit:
    """One curve for all items, or one for each column."""
    return fit_observed(observe(task, by_column=by_column), by_column=by_column, method=method)


def identity_fit(task: LabelledTask, *, by_column: bool) -> CurveFit:
    """Curves that leave probabilities as they are."""
    items = observe(task, by_column=by_column)
    lines = (Line(0, 1.0, 0.0),) * items.column_count
    curves = Curves(items.clip, (Link((0.0,), (0.0,), 1.0),), lines)
    return CurveFit("platt", curves, items.sample())


def fit_observed(items: Observations, *, by_column: bool, method: str = "auto") -> CurveFit:
    """As `fit_curves`, for items that are at hand."""
    sample = items.sample()
    ((kind, shared),) = _candidates(sample.pooled(), method).best([0])
    if not by_column:
        return CurveFit(kind, Curves(items.clip, (shared,)), sample)

    lines, losses = _adjust_for_each_column(sample, shared)
    links = [shared]
    for column, (own_kind, own) in _columns_that_leave(sample, losses, method).items():
        lines[column] = Line(len(links), 1.0, 0.0)
        links.append(own)
        if own_kind != kind:
            kind = "mixed"
    return CurveFit(kind, Curves(items.clip, tuple(links), tuple(lines)), sample)


def _adjust_for_each_column(sample: Sample, shared: Link) -> tuple[list[Line], Floats]:
    """Each column's line through the shared curve, and its log loss."""
    linked = replace(
        sample, scores=Links.of([shared])(sample.scores, np.zeros_like(sample.columns))
    )
    unchanged = np.array([np.ones(sample.count), np.zeros(sample.count)])
    fitted = fit_lines(linked, unchanged, _PRECISION)
    lines = [Line(0, slope, intercept) for slope, intercept in fitted.T.tolist()]
    return lines, linked.losses(along_lines(linked, fitted))


def _columns_that_leave(sample: Sample, losses: Floats, method: str) -> dict[int, tuple[str, Link]]:
    """The method and the link of each column that does far better alone than by these `losses`."""
    positives = sample.totals(sample.positives)
    negatives = sample.totals(sample.weights) - positives
    may_leave = np.minimum(positives, negatives) >= _ENOUGH_TO_LEAVE
    if not may_leave.any():
        return {}
    alone = _candidates(sample.only(may_leave), method)
    leaves = losses[may_leave] - alone.costs(per_parameter=1).min(axis=0) > _WORTH_LEAVING
    columns = np.flatnonzero(may_leave)[leaves].tolist()
    return dict(zip(columns, alone.best(np.flatnonzero(leaves).tolist()), strict=True))


def _candidates(sample: Sample, method: str) -> _Candidates:
    platt = fit_platt(sample)
    links = {}
    if method != "isotonic":
        links["platt"] = platt
    if method != "platt":
        links["isotonic"] = fit_isotonic(sample, platt)
    losses = [sample.losses(each(sample.scores, sample.columns)) for each in links.values()]
    return _Candidates(list(links), list(links.values()), np.array(losses))
