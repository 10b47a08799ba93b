"""The best cut among items or cells that are in descending order of score."""

import numpy as np

from fbeta._core.buckets import COUNT, HIGH, LOW, running_sums
from fbeta._core.checks import BadValueError
from fbeta._core.direction import reversal
from fbeta._core.measure import TIE
from fbeta._core.streams import Chunk
from fbeta._core.types import Array, Bools, Floats, Ints
from fbeta._thresholds.goal import FP, ITEMS, TP, Contribution, Goal, Unscored, first_best

# A set's best cut. It lies above the score `lower` (-inf if none is left out) and at or below
# `upper` (inf if none is selected). A `value` of -inf says that no cut meets the constraints.
CUT = np.dtype(
    [(name, float) for name in ("value", "upper", "lower", "tp", "fp", "positives", "reversal")]
    + [("constant", bool)]
)
# The ratio of recall to false-positive rate up to which a cut does no better than chance.
_NO_LIFT = 1.1


def sort_rows(chunk: Chunk, contribution: Contribution) -> tuple[Ints, Floats, Floats]:
    """Each row's descending order, its scores in that order, and the running sums of its amounts.

    Items of weight 0 go last, with the score -inf, so that they make no cut.
    """
    scores = chunk[0].astype(np.float64)
    if not np.isfinite(scores).all():
        raise BadValueError
    if len(chunk) > 2:
        scores[chunk[2] == 0] = -np.inf
    order = scores.argsort()[:, ::-1] + np.arange(len(scores))[:, None] * scores.shape[1]
    ordered = [array.reshape(-1)[order] for array in (scores, *chunk[1:])]
    amounts = contribution(*ordered)
    if len(scores) == 1:  # It may be long enough for plain sums to drift.
        return order, ordered[0], running_sums(amounts[0])[None]
    sums = np.zeros((len(scores), scores.shape[1] + 1, amounts.shape[-1]))
    np.cumsum(amounts, axis=1, out=sums[:, 1:])
    return order, ordered[0], sums


def best_of_rows(chunk: Chunk, contribution: Contribution, goal: Goal, unscored: Unscored) -> Array:
    """The best cut of each row, by sorting."""
    _, scores, sums = sort_rows(chunk, contribution)
    return _best(scores, scores, sums, goal, unscored)


def best_of_cells(cells: Floats, goal: Goal, unscored: Unscored) -> Array:
    """The best cut between one set's cells."""
    sums = running_sums(np.ascontiguousarray(cells[:, COUNT:]))
    return _best(cells[None, :, LOW], cells[None, :, HIGH], sums[None], goal, unscored)


def open_cells(goal: Goal, unscored: Unscored, cells: Floats) -> Bools:
    """The cells that could hold the best cut, and those beside it, which set the gap."""
    sums = running_sums(np.ascontiguousarray(cells[:, COUNT:]))
    values, bounds = goal.at_edges(sums, unscored), goal.within_cells(sums, unscored)
    best, edge = values.max(), int(first_best(values))
    is_open = bounds > best
    is_open[:edge] |= bounds[:edge] >= best * (1 - TIE)
    is_open[max(edge - 1, 0) : edge + 1] = True
    return np.asarray(is_open & (cells[:, LOW] < cells[:, HIGH]))


def _best(lows: Floats, highs: Floats, sums: Floats, goal: Goal, unscored: Unscored) -> Array:
    rows, beyond = np.arange(len(lows)), np.full((len(lows), 1), np.inf)
    uppers, lowers = np.hstack([beyond, lows]), np.hstack([highs, -beyond])
    values = np.where(uppers > lowers, goal.at_edges(sums, unscored), -np.inf)
    at, cuts = (rows, first_best(values)), np.empty(len(lows), CUT)
    cuts["value"], cuts["upper"], cuts["lower"] = values[at], uppers[at], lowers[at]
    cuts["tp"], cuts["fp"] = sums[at][:, TP], sums[at][:, FP]
    cuts["positives"] = sums[:, -1, TP] + np.reshape(unscored.missed, -1)
    everything = (cuts["lower"] == -np.inf) & (np.reshape(unscored.absent, -1) == 0)
    cuts["constant"] = everything & (cuts["upper"] == lowers[:, 0]) & (sums[:, -1, ITEMS] > 1)
    cuts["reversal"] = _reversal(cuts, sums, uppers > lowers)
    return cuts


def _reversal(cuts: Array, sums: Floats, is_edge: Bools) -> Floats:
    """How surely each set's scores point the wrong way. A cut with any lift is spared the test."""
    positives, negatives = sums[:, -1, TP], sums[:, -1, FP]
    suspects = cuts["tp"] * negatives <= _NO_LIFT * cuts["fp"] * positives
    reversals = np.zeros(len(cuts))
    if suspects.any():
        # Within a tie the order of the items means nothing, so the curve waits at the last edge.
        curves = np.maximum.accumulate(sums[suspects] * is_edge[suspects, :, None], axis=1)
        curves[:, -1] = sums[suspects, -1]
        reversals[suspects] = reversal(curves[..., TP], curves[..., FP], curves[:, -1, ITEMS])
    return reversals
