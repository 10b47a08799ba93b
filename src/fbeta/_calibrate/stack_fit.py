"""Fitting a stack to labelled scores (docs/many-labels.md).

A sample of the items is drawn. One regression over all labels weighs the context of a row, and then
one for each label weighs a few neighbours. Each is kept only if the evidence is for it.
"""

from typing import NamedTuple

import numpy as np

from fbeta._calibrate.curve_fit import CurveFit, fit_observations
from fbeta._calibrate.curves import PackedLinks, on_log_odds_scale
from fbeta._calibrate.regression import Regressions, residuals_and_variances
from fbeta._calibrate.sample import Observations
from fbeta._calibrate.stack import OWN_LOG_ODDS_ALONE, SUREST, CalibratedRows, Stack, row_offsets
from fbeta._core.arithmetic import ratio, sigmoid
from fbeta._core.jit import bare_kernel, kernel, subkernel
from fbeta._core.types import Array, Bools, Floats, Ints
from fbeta._data.task import LabelledTask

# benchmarks/many_labels.py chooses the first three constants, leaving out each data set in turn.
_NEIGHBOURS = 16
# The neighbours' penalty starts here, and rises until the evidence against it is tolerable, in
# nats a label. The likeliest penalty would be too strong for rare labels, which macro-F1 rewards.
_LEAST_PENALTY = 0.5
_TOLERATED = 1.0
# Labels count as related from this log Bayes factor. Below it, the plain calibration stays.
_CONVINCING = 3.0
_PENALTY_STEPS = 2.0 ** np.arange(0, 15, 0.5)
# These priors hold the intercept and the slope of all labels, and those of each label.
_SHARED_PRECISION = 1.0, 1.0
_OWN_PRECISION = 5.0, 50.0
# The regressions see about this share of a label's items, and more where the data are few.
_DRAWN_SHARE = 1 / 24
_FEWEST_DRAWN = 1 << 16
_FEWEST_DRAWN_A_LABEL = 128
_MOST_FOR_SHARED = 1 << 15
# A Newton step that promises each label fewer nats than this is the last.
_CONVERGED = 0.3
_DECIMALS = 4  # Further ones would be noise, and lengthen the file.


class _LabelStatistics(NamedTuple):
    """What the plain calibration says of each label."""

    centres: Floats  # The mean log-odds of its stored scores.
    means: Floats  # Its mean probability, to which a row that does not store it adds 0.
    rates: Floats  # The chance that an item is drawn, for each unit of its residual.


class _Drawn(NamedTuple):
    """The items that the regressions see, row by row."""

    positions: Ints
    columns: Ints
    weights: Floats
    positives: Floats
    bias: Floats  # What being drawn adds to an item's log-odds.


class _ContextFit(NamedTuple):
    """The coefficients of the context, from one regression over all labels."""

    intercept: float
    weights: Floats
    is_convincing: bool


class _LabelFits(NamedTuple):
    """Each label's line through the context's log-odds, and its neighbours. Unused ones weigh 0."""

    slopes: Floats
    intercepts: Floats
    neighbours: Ints
    weights: Floats


def fit_stack(task: LabelledTask, plain: CurveFit | None) -> tuple[Stack, CurveFit]:
    """Fit a stack upon the `plain` calibration of a matrix, which is fitted here if need be.

    The task's sets must span the rows, so that its weights are those of the items.
    """
    items = Observations.of(task, by_column=True)
    plain = plain or fit_observations(items, by_column=True)
    links = PackedLinks.of(plain.curves.links)
    scores = on_log_odds_scale(items.scores, items.clip)
    plain_log_odds = links(scores, items.columns, plain.curves.line_table())
    offsets = np.unique(row_offsets(task.values.in_memory("calibration")))  # No row is empty.
    rows = CalibratedRows.of(offsets, items.columns, plain_log_odds)
    labels = _describe_labels(plain, items, rows)
    drawn = _draw(items, rows, labels.rates)

    context = rows.context(labels.centres, drawn.positions)
    shared = _fit_context(context, drawn)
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
    return stack, plain


def _describe_labels(
    plain: CurveFit, items: Observations, rows: CalibratedRows
) -> _LabelStatistics:
    sample = plain.sample
    log_odds = np.clip(plain.log_odds(), -SUREST, SUREST)
    proba = sigmoid(log_odds)
    weights = sample.totals(sample.weights)

    firsts = rows.offsets[:-1]
    weight_of_rows = float(len(firsts))
    if items.weights is not None:
        weight_of_rows = np.maximum.reduceat(items.weights, firsts).sum()

    sizes = weights * (len(items.scores) / weights.sum())
    least_share = max(_DRAWN_SHARE, _FEWEST_DRAWN / len(items.scores))
    shares = np.maximum(least_share, ratio(_FEWEST_DRAWN_A_LABEL, sizes))
    mean_residual = ratio(sample.totals(2 * sample.weights * proba * (1 - proba)), weights)
    return _LabelStatistics(
        centres=np.round(ratio(sample.totals(sample.weights * log_odds), weights), _DECIMALS),
        means=sample.totals(sample.weights * proba) / weight_of_rows,
        rates=np.where(shares < 1, ratio(shares, mean_residual), np.inf),
    )


def _draw(items: Observations, rows: CalibratedRows, rates: Floats) -> _Drawn:
    """Draw by local case-control sampling, since an item that was foreseen teaches little.

    The bias is known, so the likelihood of the drawn items is exact, and so is their evidence.
    """
    kept = np.empty(len(items.truth), bool)
    _draw_surprises(rows.columns, rows.proba, items.truth, rates, kept)
    if items.weights is not None:
        kept &= items.weights > 0
    positions = np.flatnonzero(kept)
    columns = rows.columns[positions]
    proba = rows.proba[positions]
    if_positive = np.minimum(1, rates[columns] * (1 - proba))
    if_negative = np.minimum(1, rates[columns] * proba)
    weights = np.ones(len(positions)) if items.weights is None else items.weights[positions]
    positives = weights * items.truth[positions]
    return _Drawn(positions, columns, weights, positives, np.log(if_positive / if_negative))


def _fit_context(context: Floats, drawn: _Drawn) -> _ContextFit:
    plain = _ContextFit(0.0, np.array(OWN_LOG_ODDS_ALONE), is_convincing=False)
    count = len(drawn.positions)
    if not count:
        return plain
    # Five coefficients need no more items than these.
    some = np.flatnonzero(np.random.default_rng(0).random(count) < _MOST_FOR_SHARED / count)
    middle = np.average(context[:, some], axis=1, weights=drawn.weights[some])
    design = np.ones((len(some), 1 + len(context)), np.float32)
    design[:, 1:] = context[:, some].T - middle
    model = Regressions(
        design=design,
        offsets=context[0, some] + drawn.bias[some],
        weights=drawn.weights[some],
        positives=drawn.positives[some],
        edges=np.array([0, len(some)]),
    )
    evidence = model.log_bayes_factors(_SHARED_PRECISION, _PENALTY_STEPS)
    if evidence.max() < _CONVINCING:
        return plain
    (found,) = _fit_ridge(model, _SHARED_PRECISION, _PENALTY_STEPS[evidence.argmax()])
    weights = found[1:]
    return _ContextFit(found[0] - weights @ middle, plain.weights + weights, is_convincing=True)


def _fit_each_label(
    rows: CalibratedRows, means: Floats, drawn: _Drawn, log_odds: Floats, are_related: bool
) -> _LabelFits:
    """Correct the drawn items' `log_odds`, which the context gave, by each label's neighbours."""
    count = len(means)
    width = min(_NEIGHBOURS, count - 1)
    fits = _LabelFits(
        slopes=np.ones(count),
        intercepts=np.zeros(count),
        neighbours=np.zeros((count, width), np.int32),
        weights=np.zeros((count, width)),
    )
    # A label with fewer items than neighbours would learn little, and cost more than its items.
    is_fitted = np.bincount(drawn.columns, minlength=count) > width
    if not width or not is_fitted.any():
        return fits

    model, neighbours = _label_regressions(rows, means, drawn, log_odds, is_fitted, width)
    penalties = _LEAST_PENALTY * _PENALTY_STEPS
    evidence = model.log_bayes_factors(_OWN_PRECISION, penalties)
    is_tolerable = evidence >= -_TOLERATED * model.group_count
    if (are_related or evidence.max() >= _CONVINCING) and is_tolerable.any():
        found = _fit_ridge(model, _OWN_PRECISION, penalties[is_tolerable.argmax()])
        weights = np.round(found[:, 2:], _DECIMALS)
        centring = (weights * np.append(means, 0)[neighbours]).sum(axis=1)
        fits.intercepts[is_fitted] = found[:, 0] - centring
        fits.slopes[is_fitted] = 1 + found[:, 1]
        fits.neighbours[is_fitted] = neighbours
        fits.weights[is_fitted] = weights
    return fits


def _fit_ridge(model: Regressions, precision: tuple[float, float], penalty: float) -> Floats:
    """Fit the intercept and the slope under this `precision`, and the rest under the `penalty`."""
    penalties = np.full(model.design.shape[1] - len(precision), penalty)
    return model.fit(np.append(precision, penalties), _CONVERGED)


def _label_regressions(
    rows: CalibratedRows,
    means: Floats,
    drawn: _Drawn,
    log_odds: Floats,
    is_fitted: Bools,
    width: int,
) -> tuple[Regressions, Ints]:
    """Choose each fitted label's neighbours, and set up its regression.

    The features are 1, the `log_odds`, and the neighbours' centred probabilities. The column after
    the last stands for no neighbour.
    """
    labels = np.flatnonzero(is_fitted)
    kept = np.flatnonzero(is_fitted[drawn.columns])
    groups = (np.cumsum(is_fitted) - 1)[drawn.columns[kept]]
    order = np.argsort(groups.astype(np.min_scalar_type(len(means))), kind="stable")
    by_label = kept[order]
    model = Regressions(
        design=np.empty((len(kept), 2 + width), np.float32),
        offsets=(log_odds + drawn.bias)[by_label],
        weights=drawn.weights[by_label],
        positives=drawn.positives[by_label],
        edges=np.append(0, np.bincount(groups).cumsum()),
    )
    drawn_a_row = np.diff(np.searchsorted(drawn.positions, rows.offsets))
    row_numbers = np.repeat(np.arange(len(drawn_a_row)), drawn_a_row)
    neighbours = _neighbours(rows, means, labels, model, row_numbers[by_label], width)

    model.design[:, 0] = 1
    model.design[:, 1] = log_odds[by_label]
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    flat = rows.offsets, rows.columns, rows.proba
    wanted = drawn.positions[kept], groups, places
    _gather_neighbours(*flat, np.append(means, 0), *wanted, neighbours, model.design)
    return model, neighbours


def _neighbours(
    rows: CalibratedRows,
    means: Floats,
    labels: Ints,
    model: Regressions,
    row_numbers: Ints,
    width: int,
) -> Ints:
    """Return, for each of the `labels`, the others that stand out in the rows where it is in doubt.

    Only a few leaders of each row are looked at, so no step visits all pairs of labels.
    """
    offsets = np.append(0, np.minimum(np.diff(rows.offsets), width + 1).cumsum())
    leaders = offsets, np.empty(offsets[-1], np.int32), np.empty(offsets[-1])
    _find_leaders(rows.offsets, rows.columns, rows.proba, means, *leaders)

    errors = residuals_and_variances(model.offsets, model.weights, model.positives)
    count = len(means)
    # Chance reaches this in hardly any of all the pairs, so such picks do not sway the evidence.
    significant = 4 * np.log(count)
    neighbours = np.full((len(labels), width), count, np.int32)
    _choose_neighbours(
        labels, model.edges, row_numbers, *errors, *leaders, count, significant, neighbours
    )
    return neighbours


@kernel
def _draw_surprises(columns: Ints, proba: Floats, truth: Bools, rates: Floats, kept: Bools) -> None:
    """Keep each item with the chance ``rate * abs(truth - proba)``, by systematic sampling."""
    owed = np.full(len(rates), 0.5)
    for at in range(len(columns)):
        column = np.uintp(columns[at])
        due = owed[column] + min(1.0, rates[column] * abs(np.float64(truth[at]) - proba[at]))
        whole = np.floor(due)  # A comparison would compile to a branch, which is a coin toss.
        kept[at] = whole > 0
        owed[column] = due - whole


@subkernel
def _enter(merit: float, entrant: int, merits: Floats, entrants: Array) -> None:
    """Insert an entrant into a descending ranking, and drop the last, which it must beat."""
    place = len(merits) - 1
    while place > 0 and merits[place - 1] < merit:
        merits[place] = merits[place - 1]
        entrants[place] = entrants[place - 1]
        place -= 1
    merits[place] = merit
    entrants[place] = entrant


@bare_kernel
def _find_leaders(
    offsets: Ints,
    columns: Ints,
    proba: Floats,
    means: Floats,
    leader_offsets: Ints,
    leaders: Ints,
    deviations: Floats,
) -> None:
    """Find each row's leaders: the columns that deviate most from their `means`."""
    for row in range(len(offsets) - 1):
        first = leader_offsets[row]
        merits = deviations[first : leader_offsets[row + 1]]
        entrants = leaders[first : leader_offsets[row + 1]]
        least = -1.0
        for place in range(len(merits)):
            merits[place] = least
        for at in range(np.uintp(offsets[row]), np.uintp(offsets[row + 1])):
            distance = abs(proba[at] - means[np.uintp(columns[at])])
            if distance > least:
                _enter(distance, np.intp(at) - offsets[row], merits, entrants)
                least = merits[-1]
        for place in range(len(entrants)):
            item = offsets[row] + entrants[place]
            entrants[place] = columns[item]
            merits[place] = proba[item] - means[columns[item]]


@kernel
def _choose_neighbours(
    labels: Ints,
    edges: Ints,
    rows: Ints,
    residuals: Floats,
    variances: Floats,
    leader_offsets: Ints,
    leaders: Ints,
    deviations: Floats,
    column_count: int,
    significant: float,
    neighbours: Ints,
) -> None:
    """For each label, rank the leaders of the `rows` that its items lie in, between two `edges`.

    First come those whose squared z-score against the label's residuals is `significant`, and then
    those that carry the most information. Places that no leader takes are left as they are.
    """
    totals = np.zeros((column_count, 3))  # The information, the score and the score's variance.
    met_by = np.full(column_count, -1)
    met = np.empty(column_count + 1, np.intp)
    merits = np.empty(neighbours.shape[1])
    for group in range(len(labels)):
        count = 0
        for item in range(edges[group], edges[group + 1]):
            for at in range(leader_offsets[rows[item]], leader_offsets[rows[item] + 1]):
                other = np.uintp(leaders[at])
                met[count] = leaders[at]  # It stays only if it is new, without a branch.
                count += met_by[other] != group
                met_by[other] = group
                score = residuals[item] * deviations[at]
                totals[other, 0] += variances[item] * np.square(deviations[at])
                totals[other, 1] += score
                totals[other, 2] += np.square(score)

        merits[:] = 0.0
        most = 0.0
        for other in met[:count]:
            most = max(most, totals[other, 0])
        for other in met[:count]:
            merit = totals[other, 0]
            z_squared = np.square(totals[other, 1]) / (totals[other, 2] + 1)
            if z_squared > significant:
                merit = most + z_squared
            if other != labels[group] and merit > merits[-1]:
                _enter(merit, other, merits, neighbours[group])
            totals[other] = 0.0


@kernel
def _gather_neighbours(
    offsets: Ints,
    columns: Ints,
    proba: Floats,
    means: Floats,
    wanted: Ints,
    groups: Ints,
    places: Ints,
    neighbours: Ints,
    design: Floats,
) -> None:
    """Write the centred probabilities of each `wanted` item's neighbours at its place in `design`.

    The items are in ascending order. Each has a group, whose row of `neighbours` it uses.
    """
    in_row = -means
    done = 0
    for row in range(len(offsets) - 1):
        if done == len(wanted) or wanted[done] >= offsets[row + 1]:
            continue
        items = range(np.uintp(offsets[row]), np.uintp(offsets[row + 1]))
        for at in items:
            column = np.uintp(columns[at])
            in_row[column] = proba[at] - means[column]
        while done < len(wanted) and wanted[done] < offsets[row + 1]:
            for rank in range(neighbours.shape[1]):
                other = np.uintp(neighbours[groups[done], rank])
                design[places[done], 2 + rank] = in_row[other]
            done += 1
        for at in items:
            column = np.uintp(columns[at])
            in_row[column] = -means[column]
