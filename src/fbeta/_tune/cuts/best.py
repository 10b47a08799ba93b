"""The best cut among items or cells that are in descending order of score."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from fbeta._core.arithmetic import first_best, least_tie, ratio
from fbeta._core.buckets import running_sums
from fbeta._core.cells import Cells
from fbeta._core.items import Items
from fbeta._core.types import Array, Bools, Floats, Ints
from fbeta._data.checks import BadValueError
from fbeta._data.direction import reversal
from fbeta._data.labels import is_positive
from fbeta._data.truth import Unscored
from fbeta._tune.cuts.goals import Goal
from fbeta._tune.cuts.totals import Totals, amounts_of

# The ratio of recall to false-positive rate up to which a cut does no better than chance.
NO_LIFT = 1.1
_LONGEST_PLAIN_SUM = 1 << 9  # Longer ones could drift by more than a tie allows.


class Cuts(NamedTuple):
    """Each set's best cut, which lies above the score `lower` and at or below `upper`."""

    value: Floats  # -inf if no cut meets the floors.
    upper: Floats  # inf if nothing is selected.
    lower: Floats  # -inf if nothing is left out.
    tp: Floats
    fp: Floats
    positives: Floats
    negatives: Floats
    is_constant: Floats  # Whether everything is selected because all the scores are equal.
    reversal: Floats  # How surely the scores point the wrong way.


class SortedRows(NamedTuple):
    """Each row's items from the highest score down."""

    order: Ints  # Flat positions.
    scores: Floats
    sums: Totals  # Running, from nothing selected.


def sort_rows(chunk: Items, pos_label: Hashable) -> SortedRows:
    """Sort each row. Items of weight 0 go last, with the score -inf, so that they make no cut."""
    scores = np.array(chunk.values, np.float64, order="C")
    if not np.isfinite(scores).all():
        raise BadValueError
    if chunk.weights is not None:
        scores[chunk.weights == 0] = -np.inf
    rows, size = scores.shape
    order = scores.argsort()[:, ::-1] + np.arange(rows)[:, None] * size
    ordered = chunk._replace(values=scores).map(lambda array: array.reshape(-1)[order])
    if chunk.weights is None:
        return SortedRows(order, ordered.values, _running_counts(ordered.truth, pos_label))
    amounts = amounts_of(pos_label, ordered)
    if size > _LONGEST_PLAIN_SUM:
        sums = np.stack([running_sums(row) for row in amounts])
        return SortedRows(order, ordered.values, Totals(sums))
    sums = np.zeros((rows, size + 1, amounts.shape[-1]))
    np.cumsum(amounts, axis=1, out=sums[:, 1:])
    return SortedRows(order, ordered.values, Totals(sums))


def _running_counts(truth: Array, pos_label: Hashable) -> Totals:
    """Stored a column after the other, which makes whatever reads them several times as fast."""
    rows, size = truth.shape
    sums = Totals(np.empty((3, rows, size + 1)).transpose(1, 2, 0))
    sums.items[...] = np.arange(size + 1.0)
    sums.tp[:, 0] = 0
    sums.tp[:, 1:] = is_positive(truth, pos_label).cumsum(axis=1)
    np.subtract(sums.items, sums.tp, out=sums.fp)
    return sums


def best_of_sorted(rows: SortedRows, goal: Goal, unscored: Unscored) -> Cuts:
    """The best cut of each row."""
    return _best(rows.scores, rows.scores, rows.sums, goal, unscored)


def best_of_cells(cells: Cells, goal: Goal, unscored: Unscored) -> Cuts:
    """The best cut between one set's cells."""
    sums = Totals(cells.cumulative()[None])
    return _best(cells.low[None], cells.high[None], sums, goal, unscored)


def join_cuts(parts: list[Cuts]) -> Cuts:
    """The cuts of several batches of sets, end to end."""
    return Cuts(*np.concatenate(parts, axis=1))


def open_cells(goal: Goal, unscored: Unscored, cells: Cells) -> Bools:
    """The cells that could hold the best cut, and those beside it, which set the gap."""
    values, bounds, unsettled = goal.on_cells(Totals(cells.cumulative()), unscored)
    best = values.max()
    edge = int(first_best(values))
    is_open = (bounds > best) | unsettled
    is_open[:edge] |= bounds[:edge] >= least_tie(best)  # A tie that selects less would win.
    is_open[max(edge - 1, 0) : edge + 1] = True
    return np.asarray(is_open & cells.can_split)


def _best(lows: Floats, highs: Floats, sums: Totals, goal: Goal, unscored: Unscored) -> Cuts:
    beyond = np.full((len(lows), 1), np.inf)
    uppers = np.concatenate([beyond, lows], axis=1)
    lowers = np.concatenate([highs, -beyond], axis=1)
    is_edge = uppers > lowers  # No cut falls within a tie.
    values = np.where(is_edge, goal.at_edges(sums, unscored, is_edge), -np.inf)
    at = np.arange(len(lows)), first_best(values)

    chosen = Totals(sums.table[at])
    whole = Totals(sums.table[:, -1])
    upper = uppers[at]
    lower = lowers[at]
    selects_all = (lower == -np.inf) & (unscored.absent.reshape(-1) == 0)
    return Cuts(
        value=values[at],
        upper=upper,
        lower=lower,
        tp=chosen.tp,
        fp=chosen.fp,
        positives=whole.tp + unscored.positives.reshape(-1),
        negatives=whole.fp + unscored.negatives.reshape(-1),
        is_constant=selects_all & (upper == lowers[:, 0]) & (whole.items > 1),
        reversal=_reversal(chosen, whole, sums, is_edge),
    )


def _reversal(chosen: Totals, whole: Totals, sums: Totals, is_edge: Bools) -> Floats:
    """How surely each set's scores point the wrong way. A cut with any lift is spared the test."""
    suspects = chosen.tp * whole.fp <= NO_LIFT * chosen.fp * whole.tp
    reversals = np.zeros(len(suspects))
    if suspects.any():
        # Within a tie the order of the items means nothing, so the curve waits at the last edge.
        at_edges = sums.table[suspects] * is_edge[suspects, :, None]
        at_edges[:, -1] = whole.table[suspects]
        curves = Totals(np.maximum.accumulate(at_edges, axis=1))
        recall = ratio(curves.tp, curves.whole.tp)
        area = np.asarray(np.trapezoid(recall, ratio(curves.fp, curves.whole.fp)))
        reversals[suspects] = reversal(area, *_class_sizes(Totals(sums.table[suspects])))
    return reversals


def _class_sizes(sums: Totals) -> Floats:
    """How many positives and negatives each set has; with weights, their effective number.

    That is Kish's, and errs on the low side, since a cell's weight is taken for one item's.
    """
    steps = Totals(np.diff(sums.table, axis=1))
    weights = np.array([steps.tp, steps.fp])
    totals = weights.sum(axis=-1)
    is_unweighted = np.all(weights.sum(axis=0) == steps.items, axis=-1)
    shares = ratio(weights, totals[..., None])
    return np.where(is_unweighted, totals, ratio(1, np.sum(shares**2, axis=-1)))
