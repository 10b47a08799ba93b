"""Fitting curves to labelled scores, by Platt scaling or isotonic regression.

All columns are fitted at once, with their entries end to end. They share one curve, which each
adjusts by a line, unless it does far better with a curve of its own (docs/calibration.md).
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from fbeta._calibrate.curves import Curves, Line, Link, PackedLinks
from fbeta._calibrate.regression import LogisticModel, residuals_and_variances
from fbeta._calibrate.sample import Observations, Sample
from fbeta._core.arithmetic import logit, sigmoid
from fbeta._core.jit import kernel
from fbeta._core.types import Bools, Floats, Ints
from fbeta._data.task import LabelledTask

# A smoothed knot saves this log loss, in nats, by chance. Isotonic regression must save more.
_BY_CHANCE = 0.3
# This prior holds a column's intercept and slope to the shared curve's 0 and 1.
_PRECISION = 5.0, 50.0
# A column with this many items of each class may leave the pool...
_ENOUGH_TO_LEAVE = 10
# ...if its own curve saves this much log loss, in nats, and one more for each parameter.
_WORTH_LEAVING = 6.0

# A calibration never reorders scores, so a slope that wants to be negative stops here.
_FLATTEST = 1e-6
_PLATT_PRECISION = 1e-6, 1e-6
_HIGHEST_RATE = 1 - 1e-15

# Each isotonic block gets this many further items, labelled by Platt's line, so none is 0 or 1.
_PRIOR_ITEMS = 10
_LEAST_BLOCK_RATE = 1e-12
_ROUNDING = 1e-12
# A level stretch keeps this share of Platt's slope, so that it ties no scores.
_LEVEL = 0.01
# A jump in the rate is evident at four standard errors.
_EVIDENT_Z_SQUARED = 4**2


class CurveFit(NamedTuple):
    """Fitted curves, with the method that gave them and the sample that they were fitted to."""

    method: str
    curves: Curves
    sample: Sample

    def log_odds(self) -> Floats:
        """Return the calibrated log-odds of the sample's entries."""
        links = PackedLinks.of(self.curves.links)
        lines = self.curves.line_table() if self.curves.lines else None
        return links(self.sample.scores, self.sample.columns, lines)


def fit_curves(task: LabelledTask, *, by_column: bool, method: str = "auto") -> CurveFit:
    """Fit one curve to all items, or one to each column."""
    return fit_observations(Observations.of(task, by_column=by_column), by_column, method)


def fit_observations(items: Observations, by_column: bool, method: str = "auto") -> CurveFit:
    sample = items.sample()
    ((kind, shared),) = _Contenders.fit(sample.pooled(), method).winners([0])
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


def identity_fit(task: LabelledTask, *, by_column: bool) -> CurveFit:
    """Return curves that leave probabilities as they are."""
    items = Observations.of(task, by_column=by_column)
    lines = (Line(0, 1.0, 0.0),) * items.column_count
    curves = Curves(items.clip, (Link((0.0,), (0.0,), 1.0),), lines)
    return CurveFit("platt", curves, items.sample())


class _Contenders(NamedTuple):
    """Each column's link by each of the methods allowed. `losses` has a row for each method."""

    methods: list[str]
    links: list[PackedLinks]
    losses: Floats

    @classmethod
    def fit(cls, sample: Sample, method: str) -> Self:
        platt = _fit_platt(sample)
        links = {}
        if method != "isotonic":
            links["platt"] = platt
        if method != "platt":
            links["isotonic"] = _fit_isotonic(sample, platt)
        losses = [sample.losses(each(sample.scores, sample.columns)) for each in links.values()]
        return cls(list(links), list(links.values()), np.array(losses))

    def costs(self, per_parameter: float) -> Floats:
        """Return the log losses, plus a charge for each knot and for the slope."""
        parameters = np.array([np.diff(each.edges) + 1 for each in self.links])
        return np.asarray(self.losses + per_parameter * parameters)

    def winners(self, columns: list[int]) -> list[tuple[str, Link]]:
        """Return the better method of each of these columns, and its link."""
        chosen = self.costs(_BY_CHANCE).argmin(axis=0).tolist()
        return [(self.methods[chosen[at]], self.links[chosen[at]].link(at)) for at in columns]


def _adjust_for_each_column(sample: Sample, shared: Link) -> tuple[list[Line], Floats]:
    """Return each column's line through the shared curve, and its log loss."""
    log_odds = PackedLinks.of([shared])(sample.scores, np.zeros_like(sample.columns))
    linked = replace(sample, scores=log_odds)
    unchanged = np.tile([0.0, 1.0], (sample.count, 1))
    intercepts, slopes = _RisingLines(linked, unchanged).best_lines(_PRECISION)
    lines = [Line(0, *line) for line in zip(slopes.tolist(), intercepts.tolist(), strict=True)]
    return lines, linked.losses(linked.along_lines(intercepts, slopes))


def _columns_that_leave(sample: Sample, losses: Floats, method: str) -> dict[int, tuple[str, Link]]:
    """Return the method and link of each column that does far better alone than these `losses`."""
    positives = sample.totals(sample.positives)
    negatives = sample.totals(sample.weights) - positives
    may_leave = np.minimum(positives, negatives) >= _ENOUGH_TO_LEAVE
    if not may_leave.any():
        return {}
    alone = _Contenders.fit(sample.only(may_leave), method)
    savings = losses[may_leave] - alone.costs(per_parameter=1).min(axis=0)
    leaves = savings > _WORTH_LEAVING
    columns = np.flatnonzero(may_leave)[leaves].tolist()
    return dict(zip(columns, alone.winners(np.flatnonzero(leaves).tolist()), strict=True))


# Platt scaling.


def _fit_platt(sample: Sample) -> PackedLinks:
    """Fit a straight line from score to log-odds in each column."""
    each = sample.for_each_entry
    total = sample.totals(sample.weights)
    positives = sample.totals(sample.positives)
    # Platt's softened targets keep the line finite where the classes are separable.
    high = each((positives + 1) / (positives + 2))
    low = each(1 / (total - positives + 2))
    targets = high * sample.positives + low * (sample.weights - sample.positives)
    # Huge weights can round a rate to 1.
    rates = np.minimum(sample.totals(targets) / total, _HIGHEST_RATE)

    middle = sample.quantiles(0.5)
    scale = _robust_scales(sample)
    scores = (sample.scores - each(middle)) / each(scale)
    standardised = replace(sample, scores=scores, positives=targets)
    flat = np.column_stack([logit(rates), np.full(sample.count, _FLATTEST)])
    intercepts, slopes = _RisingLines(standardised, flat).best_lines(_PLATT_PRECISION)
    return PackedLinks(np.arange(sample.count + 1), middle, intercepts, slopes / scale)


def _robust_scales(sample: Sample) -> Floats:
    inner = (sample.quantiles(0.95) - sample.quantiles(0.05)) / 4
    whole = (sample.quantiles(1) - sample.quantiles(0)) / 4
    return np.select([inner > 0, whole > 0], [inner, whole], 1.0)


@dataclass(frozen=True)
class _RisingLines(LogisticModel):
    """A line of positive slope for each column. The coefficients are its changes from a prior line.

    `Regressions` could fit these too, but takes twice as long over so few features.
    """

    sample: Sample
    prior: Floats  # Each column's intercept and slope.

    @property
    def group_count(self) -> int:
        return self.sample.count

    def best_lines(self, precision: tuple[float, float]) -> tuple[Floats, Floats]:
        """Return the intercepts and the slopes."""
        intercepts, slopes = (self.prior + self.fit(np.array(precision))).T
        return intercepts.copy(), np.maximum(slopes, _FLATTEST)

    def predict(self, coefficients: Floats) -> Floats:
        intercepts, slopes = (self.prior + coefficients).T
        return self.sample.along_lines(intercepts, slopes)

    def losses(self, predictions: Floats) -> Floats:
        return self.sample.losses(predictions)

    def derivatives(self, coefficients: Floats, predictions: Floats) -> tuple[Floats, Floats]:
        sample = self.sample
        residuals, variances = residuals_and_variances(
            predictions, sample.weights, sample.positives
        )
        moments = variances * sample.scores
        terms = residuals, residuals * sample.scores, variances, moments, moments * sample.scores
        by_intercept, by_slope, ones, cross, squares = map(sample.totals, terms)
        return np.array([by_intercept, by_slope]).T, np.array([[ones, cross], [cross, squares]]).T

    def newton_step(
        self, coefficients: Floats, gradients: Floats, hessians: Floats, precision: Floats
    ) -> Floats:
        """Bound the slope's step, and then solve for the intercept's."""
        by_intercept, by_slope = gradients.T
        ones = hessians[:, 0, 0] + precision[0]
        cross = hessians[:, 0, 1]
        squares = hessians[:, 1, 1] + precision[1]
        curvature = np.maximum(squares - cross**2 / ones, precision[1])
        slope_step = (by_slope - by_intercept * cross / ones) / curvature
        slopes = self.prior[:, 1] + coefficients[:, 1]
        slope_step = np.minimum(slope_step, slopes - _FLATTEST)
        return np.column_stack([(by_intercept - cross * slope_step) / ones, slope_step])


# Isotonic regression, drawn towards Platt's line where its blocks are small.


class _Knots(NamedTuple):
    columns: Ints
    scores: Floats
    log_odds: Floats

    def at(self, index: Bools | Ints) -> "_Knots":
        return _Knots(self.columns[index], self.scores[index], self.log_odds[index])


def _fit_isotonic(sample: Sample, platt: PackedLinks) -> PackedLinks:
    """Draw curves through the centres of the isotonic blocks. Steps would tie their scores."""
    entries = _without_ties(sample)
    blocks = _smoothed_blocks(entries, platt)
    rates = blocks.positives / blocks.weights
    centres = _Knots(blocks.columns, blocks.scores, logit(rates))
    knots = _in_order(centres, *_shoulders(entries, blocks, rates))
    before, after = _level_ends(entries, knots, platt.slopes)
    knots = _in_order(before, knots, after)
    rising = _above_all_before(knots.scores, knots.columns)  # Rounding can tie them.
    knots = knots.at(rising & _above_all_before(knots.log_odds, knots.columns))
    edges = np.searchsorted(knots.columns, np.arange(sample.count + 1))
    return PackedLinks(edges, knots.scores, knots.log_odds, platt.slopes)


def _without_ties(sample: Sample) -> Sample:
    is_new = np.append(True, sample.scores[1:] > sample.scores[:-1])
    is_new[sample.edges[:-1]] = True
    if is_new.all():
        return sample
    # A mean of equal scores could be rounded to another.
    return replace(_merged(sample, is_new), scores=sample.scores[is_new])


def _smoothed_blocks(entries: Sample, platt: PackedLinks) -> Sample:
    """Return an entry for each isotonic block, with its rate drawn towards Platt's line."""
    is_start = _block_starts(entries)
    is_start[_inner_edges_of_pure_ends(entries)] = True
    blocks = _merged(entries, is_start)
    by_platt = entries.weights * sigmoid(platt(entries.scores, entries.columns))
    expected = np.add.reduceat(by_platt, np.flatnonzero(is_start))
    size = blocks.weights
    rates = (blocks.positives + _PRIOR_ITEMS * expected / size) / (size + _PRIOR_ITEMS)
    rates = np.clip(rates, _LEAST_BLOCK_RATE, 1 - _LEAST_BLOCK_RATE)
    blocks = replace(blocks, positives=rates * size)
    return _merged(blocks, _block_starts(blocks))  # The prior can put neighbours out of order.


def _block_starts(sample: Sample) -> Bools:
    is_start = np.empty(len(sample.scores), bool)
    _pool_violators(sample.positives.copy(), sample.weights.copy(), sample.columns, is_start)
    return is_start


@kernel
def _pool_violators(positives: Floats, weights: Floats, columns: Ints, is_start: Bools) -> None:
    """Mark where each column's isotonic blocks start, and gather a block's totals at its start.

    SciPy's `isotonic_regression` takes one column at a time, which is up to ten times as slow, and
    importing it takes longer than most fits.
    """
    previous = np.empty(len(weights), np.intp)
    last = -1
    for at in range(len(weights)):
        block = at
        is_start[at] = True
        while last >= 0 and columns[last] == columns[block]:
            rate = positives[block] / weights[block]
            if rate > positives[last] / weights[last] * (1 + _ROUNDING):
                break
            positives[last] += positives[block]
            weights[last] += weights[block]
            is_start[block] = False
            block = last
            last = previous[last]
        previous[block] = last
        last = block


def _merged(sample: Sample, is_start: Bools) -> Sample:
    starts = np.flatnonzero(is_start)
    weights = np.add.reduceat(sample.weights, starts)
    centres = np.add.reduceat(sample.weights * sample.scores, starts) / weights
    positives = np.add.reduceat(sample.positives, starts)
    return Sample(centres, weights, positives, sample.columns[starts], sample.count)


def _inner_edges_of_pure_ends(entries: Sample) -> Ints:
    """Find where to split an end block of one class. With no knot there, the curve rises early."""
    first = entries.edges[:-1]
    last = entries.edges[1:] - 1
    after = np.cumsum(entries.weights)
    before = after - entries.weights
    positive_from = np.where(entries.positives > 0, before, entries.for_each_entry(after[last]))
    has_negatives = entries.positives < entries.weights
    negative_to = np.where(has_negatives, after, entries.for_each_entry(before[first]))
    first_positive = np.minimum.reduceat(positive_from, first)
    last_negative = np.maximum.reduceat(negative_to, first)
    places = np.array([first_positive - _PRIOR_ITEMS, last_negative + _PRIOR_ITEMS])
    edges = np.searchsorted(before, places - _ROUNDING * before[last])
    return np.asarray(edges[(first < edges) & (edges <= last)])


def _shoulders(entries: Sample, blocks: Sample, rates: Floats) -> list[_Knots]:
    """Return knots on either side of each jump that is too sharp to be a slope."""
    lower = np.flatnonzero(blocks.columns[1:] == blocks.columns[:-1])
    upper = lower + 1
    log_odds = logit(rates)
    rise = _LEVEL * (log_odds[upper] - log_odds[lower])
    middle = (rates[upper] + rates[lower]) / 2
    jump = rates[upper] - rates[lower]
    # It takes so many items to show the jump.
    reach = _EVIDENT_Z_SQUARED * middle * (1 - middle) / jump**2
    boundary = np.cumsum(blocks.weights)[lower]
    passed = np.cumsum(entries.weights)
    shoulders = []
    # A shoulder lies `reach` items from the boundary, on either side whose block has the room.
    for side, block in ((-1, lower), (1, upper)):
        columns = blocks.columns[block]
        at = np.searchsorted(passed, boundary + side * reach)
        at = np.clip(at, entries.edges[columns], entries.edges[columns + 1] - 1)
        knots = _Knots(columns, entries.scores[at], log_odds[block] - side * rise)
        shoulders.append(knots.at(blocks.weights[block] > 4 * reach))
    return shoulders


def _level_ends(entries: Sample, knots: _Knots, slopes: Floats) -> tuple[_Knots, _Knots]:
    """Return knots that level a curve off where its outermost item is of the wrong class."""
    first = entries.edges[:-1]
    last = entries.edges[1:] - 1
    span = entries.scores[last] - entries.scores[first]
    rise = _LEVEL * slopes * span
    columns = np.arange(entries.count)
    lowest = knots.at(np.searchsorted(knots.columns, columns))
    highest = knots.at(np.searchsorted(knots.columns, columns, side="right") - 1)
    before = _Knots(columns, lowest.scores - span, lowest.log_odds - rise)
    after = _Knots(columns, highest.scores + span, highest.log_odds + rise)
    starts_positive = entries.positives[first] > 0
    ends_negative = entries.positives[last] < entries.weights[last]
    return before.at(starts_positive), after.at(ends_negative)


def _in_order(*parts: _Knots) -> _Knots:
    knots = _Knots(*map(np.concatenate, zip(*parts, strict=True)))
    return knots.at(np.lexsort((knots.scores, knots.columns)))


def _above_all_before(values: Floats, columns: Ints) -> Bools:
    """Return whether each value is above all the earlier ones in its column."""
    # By rank, each column can be lifted above all before it, without rounding.
    ranks = np.searchsorted(np.sort(values), values) + len(values) * columns.astype(np.int64)
    return np.append(True, ranks[1:] > np.maximum.accumulate(ranks)[:-1])
