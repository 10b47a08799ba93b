"""Fitting curves to labelled scores. The method is set out in docs/calibration.md.

Platt scaling: a straight line from score to log-odds, for many columns at once.

Isotonic regression, drawn towards Platt's line where its blocks are small.

All columns are fitted at once. Their entries lie end to end, and no block spans two of them.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fbeta._calibrate.curves import Curves, Line, Link, Links, pool_violators, sum_derivatives
from fbeta._calibrate.odds import logit, sigmoid
from fbeta._calibrate.sample import Observations, Sample, observe
from fbeta._core.types import Bools, Floats, Ints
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


# A calibration never reorders scores, so a slope that wants to be negative stops here.
FLATTEST = 1e-6
_RIDGE = 1e-6
_SUREST = 1 - 1e-15
_MOST_STEPS = 100
_CONVERGED = 1e-12


def fit_platt(sample: Sample) -> Links:
    """The best line through each column."""
    each = sample.for_each_entry
    total = sample.totals(sample.weights)
    positives = sample.totals(sample.positives)
    # Platt's softened targets keep the line finite where the classes are separable.
    high = each((positives + 1) / (positives + 2))
    low = each(1 / (total - positives + 2))
    targets = high * sample.positives + low * (sample.weights - sample.positives)
    middle = sample.quantiles(0.5)
    scale = _scales(sample)
    scores = (sample.scores - each(middle)) / each(scale)
    rates = np.minimum(sample.totals(targets) / total, _SUREST)  # Huge weights can round it to 1.
    flat = np.array([np.full(sample.count, FLATTEST), logit(rates)])
    standard = replace(sample, scores=scores, positives=targets)
    slopes, intercepts = fit_lines(standard, flat, (_RIDGE, _RIDGE))
    return Links(np.arange(sample.count + 1), middle, intercepts, slopes / scale)


def fit_lines(sample: Sample, prior: Floats, precision: tuple[float, float]) -> Floats:
    """The columns' slopes and intercepts, in two rows, under a Gaussian prior on each."""
    pull = np.array(precision)[:, None]

    def assess(lines: Floats) -> tuple[Floats, Floats]:
        """Each entry's log-odds, and each column's objective."""
        log_odds = along_lines(sample, lines)
        penalty = (pull * (lines - prior) ** 2).sum(axis=0) / 2
        return log_odds, sample.losses(log_odds) + penalty

    lines = prior
    log_odds, value = assess(lines)
    for _ in range(_MOST_STEPS):
        step, gain = _newton_step(sample, log_odds, lines, pull * (lines - prior), pull)
        noise = _CONVERGED * (1 + value)
        if np.all(gain <= noise):
            break
        log_odds, tried = assess(lines - step)
        while (worse := tried > value + noise).any():
            step[:, worse] /= 2
            log_odds, tried = assess(lines - step)
        lines = lines - step
        value = tried
    return np.array([np.maximum(lines[0], FLATTEST), lines[1]])


def along_lines(sample: Sample, lines: Floats) -> Floats:
    """Each entry's log-odds, given its column's slope and intercept."""
    slopes, intercepts = map(sample.for_each_entry, lines)
    return np.asarray(slopes * sample.scores + intercepts)


def _newton_step(
    sample: Sample, log_odds: Floats, lines: Floats, prior_gradient: Floats, pull: Floats
) -> tuple[Floats, Floats]:
    """What to take off each line, and its product with the gradient."""
    sums = np.empty((5, sample.count))
    entries = sample.scores, sample.weights, sample.positives
    sum_derivatives(sample.edges, *entries, sigmoid(log_odds), sums)
    # The gradient, and the Hessian [[squares, cross], [cross, ones]], of each column.
    by_slope, by_intercept = sums[:2] + prior_gradient
    squares, ones = sums[2::2] + pull
    cross = sums[3]

    # The intercept is solved for whatever step the slope may take.
    curvature = np.maximum(squares - cross**2 / ones, pull[0])
    slope_step = (by_slope - by_intercept * cross / ones) / curvature
    slope_step = np.minimum(slope_step, lines[0] - FLATTEST)
    intercept_step = (by_intercept - cross * slope_step) / ones
    gain = slope_step * by_slope + intercept_step * by_intercept
    return np.array([slope_step, intercept_step]), gain


def _scales(sample: Sample) -> Floats:
    """A spread of each column's scores, which a few wild ones do not move."""
    inner = (sample.quantiles(0.95) - sample.quantiles(0.05)) / 4
    whole = (sample.quantiles(1) - sample.quantiles(0)) / 4
    return np.select([inner > 0, whole > 0], [inner, whole], 1.0)


# Each block gets this many further items, labelled by Platt's line, so none is 0 or 1.
_PRIOR_ITEMS = 10
_LEAST_RATE = 1e-12
_ROUNDING = 1e-12
# The share of Platt's slope that a level stretch keeps, so that it ties no scores.
_LEVEL = 0.01
# A jump in the rate shows at four standard errors.
_SHOWS = 4**2


class _Knots(NamedTuple):
    """Points of the columns' curves."""

    columns: Ints
    scores: Floats
    log_odds: Floats

    def at(self, index: Bools | Ints) -> "_Knots":
        return _Knots(self.columns[index], self.scores[index], self.log_odds[index])


def fit_isotonic(sample: Sample, platt: Links) -> Links:
    """Curves through the centres of the blocks: unlike their steps, they keep scores apart."""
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
    return Links(edges, knots.scores, knots.log_odds, platt.slopes)


def _without_ties(sample: Sample) -> Sample:
    is_new = np.append(True, sample.scores[1:] > sample.scores[:-1])
    is_new[sample.edges[:-1]] = True
    if is_new.all():
        return sample
    starts = np.flatnonzero(is_new)
    weights = np.add.reduceat(sample.weights, starts)
    positives = np.add.reduceat(sample.positives, starts)
    return Sample(sample.scores[starts], weights, positives, sample.columns[starts], sample.count)


def _smoothed_blocks(entries: Sample, platt: Links) -> Sample:
    """An entry for each block, whose positives include what the prior says."""
    is_start = _isotonic_starts(entries)
    is_start[_inner_edges_of_pure_ends(entries)] = True
    blocks = _merged(entries, is_start)
    by_platt = entries.weights * sigmoid(platt(entries.scores, entries.columns))
    expected = np.add.reduceat(by_platt, np.flatnonzero(is_start))
    size = blocks.weights
    rates = (blocks.positives + _PRIOR_ITEMS * expected / size) / (size + _PRIOR_ITEMS)
    positives = np.clip(rates, _LEAST_RATE, 1 - _LEAST_RATE) * size
    blocks = Sample(blocks.scores, size, positives, blocks.columns, blocks.count)
    return _merged(blocks, _isotonic_starts(blocks))  # The prior can put neighbours out of order.


def _isotonic_starts(sample: Sample) -> Bools:
    is_start = np.empty(len(sample.scores), bool)
    found = sample.positives.copy()
    pool_violators(found, sample.weights.copy(), sample.columns, _ROUNDING, is_start)
    return is_start


def _merged(sample: Sample, is_start: Bools) -> Sample:
    starts = np.flatnonzero(is_start)
    weights = np.add.reduceat(sample.weights, starts)
    centres = np.add.reduceat(sample.weights * sample.scores, starts) / weights
    positives = np.add.reduceat(sample.positives, starts)
    return Sample(centres, weights, positives, sample.columns[starts], sample.count)


def _inner_edges_of_pure_ends(entries: Sample) -> Ints:
    """Where to split a one-class end block. Without a knot there, the curve would rise early."""
    first = entries.edges[:-1]
    last = entries.edges[1:] - 1
    after = np.cumsum(entries.weights)
    before = after - entries.weights
    positive_from = np.where(entries.positives > 0, before, entries.for_each_entry(after[last]))
    is_mixed = entries.positives < entries.weights
    negative_to = np.where(is_mixed, after, entries.for_each_entry(before[first]))
    first_positive = np.minimum.reduceat(positive_from, first)
    last_negative = np.maximum.reduceat(negative_to, first)
    places = np.array([first_positive - _PRIOR_ITEMS, last_negative + _PRIOR_ITEMS])
    edges = np.searchsorted(before, places - _ROUNDING * before[last])
    return np.asarray(edges[(first < edges) & (edges <= last)])


def _shoulders(entries: Sample, blocks: Sample, rates: Floats) -> list[_Knots]:
    """Knots on either side of a jump that is too sharp to be a slope."""
    lower = np.flatnonzero(blocks.columns[1:] == blocks.columns[:-1])
    upper = lower + 1
    log_odds = logit(rates)
    rise = _LEVEL * (log_odds[upper] - log_odds[lower])
    middle = (rates[upper] + rates[lower]) / 2
    jump = rates[upper] - rates[lower]
    reach = _SHOWS * middle * (1 - middle) / jump**2  # The items that it takes to show the jump.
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
    """Where the outermost item is of the wrong class, the rate levels off rather than go on."""
    first = entries.edges[:-1]
    last = entries.edges[1:] - 1
    span = entries.scores[last] - entries.scores[first]
    rise = _LEVEL * slopes * span
    columns = np.arange(entries.count)
    lowest = knots.at(np.searchsorted(knots.columns, columns))
    highest = knots.at(np.searchsorted(knots.columns, columns, side="right") - 1)
    before = _Knots(columns, lowest.scores - span, lowest.log_odds - rise)
    after = _Knots(columns, highest.scores + span, highest.log_odds + rise)
    ends_negative = entries.positives[last] < entries.weights[last]
    return before.at(entries.positives[first] > 0), after.at(ends_negative)


def _in_order(*parts: _Knots) -> _Knots:
    knots = _Knots(*map(np.concatenate, zip(*parts, strict=True)))
    return knots.at(np.lexsort((knots.scores, knots.columns)))


def _above_all_before(values: Floats, columns: Ints) -> Bools:
    """Within each column."""
    # By rank, each column can be lifted above all before it, without rounding.
    ranks = np.searchsorted(np.sort(values), values) + len(values) * columns.astype(np.int64)
    return np.append(True, ranks[1:] > np.maximum.accumulate(ranks)[:-1])
