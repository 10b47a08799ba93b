"""Fitting a stack to labelled scores. The method is set out in docs/many-labels.md."""

from typing import NamedTuple

import numpy as np

from fbeta._calibrate.curve_fit import CurveFit, fit_observed
from fbeta._calibrate.curves import Links
from fbeta._calibrate.odds import sigmoid
from fbeta._calibrate.regression import Regressions, Ridge, residuals_and_variances
from fbeta._calibrate.sample import Observations, observe, row_offsets
from fbeta._calibrate.stacking.kernels import (
    choose_neighbours,
    draw_surprises,
    find_leaders,
    gather_neighbours,
)
from fbeta._calibrate.stacking.rows import SUREST, Rows
from fbeta._calibrate.stacking.stack import OWN_LOG_ODDS_ALONE, Stack
from fbeta._core.arithmetic import ratio
from fbeta._core.types import Bools, Floats, Ints
from fbeta._data.task import LabelledTask

# benchmarks/many_labels.py chooses the first three constants, leaving out each data set in turn.
NEIGHBOURS = 16
# The neighbours' penalty starts here, and rises until the evidence against it is tolerable, in
# nats a label. The likeliest penalty would be too strong for rare labels, which macro-F1 rewards.
LEAST_PENALTY = 0.5
TOLERATED = 1.0
# The log Bayes factor at which labels count as related. Below it, the plain calibration stays.
_CONVINCING = 3.0
_PENALTY_STEPS = 2.0 ** np.arange(0, 15, 0.5)
# How firmly an intercept and a slope are held: those of all labels, and those of one.
_SHARED_PRECISION = 1.0, 1.0
_OWN_PRECISION = 5.0, 50.0
# The regressions see about this share of a label's items, and more where the data are few.
_DRAWN_SHARE = 1 / 24
_FEWEST_DRAWN = 1 << 16
_FEWEST_DRAWN_A_LABEL = 128
_MOST_FOR_SHARED = 1 << 15
_DECIMALS = 4  # Further ones would be noise, and lengthen the file.


class _Labels(NamedTuple):
    """What the plain calibration says of each label."""

    centres: Floats  # The mean log-odds of its stored scores.
    means: Floats  # Its mean probability, to which a row that does not store it adds 0.
    rates: Floats  # The chance that an item is drawn, for each unit of its surprise.


class _Drawn(NamedTuple):
    """The items that the regressions see, row by row."""

    positions: Ints
    columns: Ints
    truth: Bools
    weights: Floats
    bias: Floats  # What being drawn adds to an item's log-odds.


class _Shared(NamedTuple):
    """The coefficients of the context, from one regression over all labels."""

    intercept: float
    weights: Floats
    is_convincing: bool


class _Corrections(NamedTuple):
    """Each label's line through its shared log-odds, and its neighbours: none, at weight 0."""

    slopes: Floats
    intercepts: Floats
    neighbours: Ints
    weights: Floats


def fit_stack(task: LabelledTask, fit: CurveFit | None) -> tuple[CurveFit, Stack]:
    """The plain `fit` of a matrix, made here if need be, and the stack upon it.

    The task's sets must span the rows, so that its weights are those of the items.
    """
    items = observe(task, by_column=True)
    fit = fit or fit_observed(items, by_column=True)
    plain = Links.of(fit.curves.links)(items.scores, items.columns, fit.curves.table())
    offsets = np.unique(row_offsets(task.values.in_memory("calibration")))  # No empty rows.
    rows = Rows.of(offsets, items.columns, plain)
    labels = _describe_labels(fit, items, rows)
    drawn = _draw(items, rows, labels.rates)

    context = rows.context(labels.centres, drawn.positions)
    shared = _fit_shared(context, drawn)
    log_odds = shared.intercept + shared.weights @ context
    own = _fit_each_label(rows, labels.means, drawn, log_odds, shared.is_convincing)
    is_used = own.weights != 0
    stack = Stack(
        centres=labels.centres,
        intercepts=np.round(own.intercepts + own.slopes * shared.intercept, _DECIMALS),
        context_weights=np.round(own.slopes[:, None] * shared.weights, _DECIMALS),
        edges=np.append(0, is_used.sum(axis=1).cumsum()),
        neighbours=own.neighbours[is_used],
        weights=own.weights[is_used],
    )
    return fit, stack


def _describe_labels(fit: CurveFit, items: Observations, rows: Rows) -> _Labels:
    sample = fit.sample
    log_odds = np.clip(fit.log_odds(), -SUREST, SUREST)
    proba = sigmoid(log_odds)
    weights = sample.totals(sample.weights)
    firsts = rows.offsets[:-1]
    all_rows = float(len(firsts))
    if items.weights is not None:
        all_rows = np.maximum.reduceat(items.weights, firsts).sum()

    sizes = weights * (len(items.scores) / weights.sum())
    least_share = max(_DRAWN_SHARE, _FEWEST_DRAWN / len(items.scores))
    shares = np.maximum(least_share, ratio(_FEWEST_DRAWN_A_LABEL, sizes))
    mean_surprise = ratio(sample.totals(2 * sample.weights * proba * (1 - proba)), weights)
    return _Labels(
        centres=np.round(ratio(sample.totals(sample.weights * log_odds), weights), _DECIMALS),
        means=sample.totals(sample.weights * proba) / all_rows,
        rates=np.where(shares < 1, ratio(shares, mean_surprise), np.inf),
    )


def _draw(items: Observations, rows: Rows, rates: Floats) -> _Drawn:
    """Local case-control sampling: an item that the plain calibration foresaw teaches little.

    The bias is known, so the likelihood of the drawn items is exact, and so is their evidence.
    """
    kept = np.empty(len(items.truth), bool)
    draw_surprises(rows.columns, rows.proba, items.truth, rates, kept)
    if items.weights is not None:
        kept &= items.weights > 0
    positions = np.flatnonzero(kept)
    columns = rows.columns[positions]
    proba = rows.proba[positions]
    if_positive = np.minimum(1, rates[columns] * (1 - proba))
    if_negative = np.minimum(1, rates[columns] * proba)
    weights = np.ones(len(positions)) if items.weights is None else items.weights[positions]
    bias = np.log(if_positive / if_negative)
    return _Drawn(positions, columns, items.truth[positions], weights, bias)


def _fit_shared(context: Floats, drawn: _Drawn) -> _Shared:
    plain = _Shared(0.0, np.array(OWN_LOG_ODDS_ALONE), is_convincing=False)
    count = len(drawn.positions)
    if not count:
        return plain
    # Five coefficients need no more items than these.
    some = np.flatnonzero(np.random.default_rng(0).random(count) < _MOST_FOR_SHARED / count)
    weights = drawn.weights[some]
    middle = np.average(context[:, some], axis=1, weights=weights)
    design = np.ones((len(some), 1 + len(context)), np.float32)
    design[:, 1:] = context[:, some].T - middle
    offsets = context[0, some] + drawn.bias[some]
    problem = Regressions(design, offsets, drawn.truth[some], weights, np.array([0, len(some)]))
    ridge = Ridge(problem, _SHARED_PRECISION)
    evidence = ridge.evidence(_PENALTY_STEPS)
    if evidence.max() < _CONVINCING:
        return plain
    (found,) = ridge.fit(_PENALTY_STEPS[evidence.argmax()])
    return _Shared(found[0] - found[1:] @ middle, plain.weights + found[1:], is_convincing=True)


def _fit_each_label(
    rows: Rows, means: Floats, drawn: _Drawn, log_odds: Floats, are_related: bool
) -> _Corrections:
    """Correct the drawn items' shared `log_odds` by each label's neighbours."""
    count = len(means)
    width = min(NEIGHBOURS, count - 1)
    corrections = _Corrections(
        slopes=np.ones(count),
        intercepts=np.zeros(count),
        neighbours=np.zeros((count, width), np.int32),
        weights=np.zeros((count, width)),
    )
    # A label with fewer items than neighbours would learn little, and cost more than its items.
    sizes = np.bincount(drawn.columns, minlength=count)
    is_fitted = sizes > width
    if not width or not is_fitted.any():
        return corrections
    labels = np.flatnonzero(is_fitted)
    kept = np.flatnonzero(is_fitted[drawn.columns])
    groups = (np.cumsum(is_fitted) - 1)[drawn.columns[kept]]
    order = np.argsort(groups.astype(np.min_scalar_type(count)), kind="stable")
    by_label = kept[order]
    problem = Regressions(
        design=np.empty((len(kept), 2 + width), np.float32),
        offsets=(log_odds + drawn.bias)[by_label],
        truth=drawn.truth[by_label],
        weights=drawn.weights[by_label],
        edges=np.append(0, sizes[labels].cumsum()),
    )
    drawn_a_row = np.diff(np.searchsorted(drawn.positions, rows.offsets))
    row_numbers = np.repeat(np.arange(len(drawn_a_row)), drawn_a_row)
    neighbours = _neighbours(rows, means, labels, problem, row_numbers[by_label], width)

    means = np.append(means, 0)  # The column after the last stands for no neighbour.
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    problem.design[:, :2] = np.column_stack([np.ones(len(kept)), log_odds[by_label]])
    wanted = drawn.positions[kept], groups, places
    flat = rows.offsets, rows.columns, rows.proba
    gather_neighbours(*flat, means, *wanted, neighbours, 2, problem.design)
    ridge = Ridge(problem, _OWN_PRECISION)
    penalties = LEAST_PENALTY * _PENALTY_STEPS
    evidence = ridge.evidence(penalties)
    is_tolerable = evidence >= -TOLERATED * len(labels)
    if (are_related or evidence.max() >= _CONVINCING) and is_tolerable.any():
        found = ridge.fit(penalties[is_tolerable.argmax()])
        weights = np.round(found[:, 2:], _DECIMALS)
        corrections.slopes[labels] = 1 + found[:, 1]
        corrections.intercepts[labels] = found[:, 0] - (weights * means[neighbours]).sum(axis=1)
        corrections.neighbours[labels] = neighbours
        corrections.weights[labels] = weights
    return corrections


def _neighbours(
    rows: Rows, means: Floats, labels: Ints, problem: Regressions, row_numbers: Ints, width: int
) -> Ints:
    """For each of the `labels`, the others that stand out in the rows where it is in doubt.

    Only a few leaders of each row are looked at, so no step visits all pairs of labels.
    """
    offsets = np.append(0, np.minimum(np.diff(rows.offsets), width + 1).cumsum())
    leaders = offsets, np.empty(offsets[-1], np.int32), np.empty(offsets[-1])
    find_leaders(rows.offsets, rows.columns, rows.proba, means, *leaders)
    errors = residuals_and_variances(problem.offsets, problem.truth, problem.weights)
    count = len(means)
    # Chance reaches this in hardly any of all the pairs, so such picks do not sway the evidence.
    significant = 4 * np.log(count)
    neighbours = np.full((len(labels), width), count, np.int32)
    choose_neighbours(
        labels, problem.edges, row_numbers, *errors, *leaders, count, significant, neighbours
    )
    return neighbours
