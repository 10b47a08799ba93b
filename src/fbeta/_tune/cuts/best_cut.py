"""What all the searches share: the goal, the best cut of ordered items, and its threshold.

A *cut* parts the items that are selected from the rest. A *threshold* is a number that makes it.
"""

import math
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from fbeta._core.arithmetic import first_best, least_tie, ratio
from fbeta._core.constraints import NO_FLOORS, Floors
from fbeta._core.jit import read_only
from fbeta._core.measures import Confusion, Objective
from fbeta._core.narrowing import Cells, running_sums
from fbeta._core.sets import SetIds
from fbeta._core.streams import Items
from fbeta._core.types import Array, Bools, Floats, Ints
from fbeta._data.checks import BadValueError
from fbeta._data.conversion import FloatFormat
from fbeta._data.score_scale import reversal
from fbeta._data.truth import Unscored, is_positive
from fbeta._tune.cuts.certificates import Evidence, certified_cells, certified_edges

# The ratio of recall to false-positive rate up to which a cut does no better than chance.
NO_LIFT = 1.1
_LONGEST_PLAIN_SUM = 1 << 9  # Longer ones could drift by more than a tie allows.

_EXACT_POWERS = 22  # 10 ** 22 is the last power of ten that float64 holds exactly.
_POWERS_OF_TEN = np.array([float(10**k) for k in range(_EXACT_POWERS + 1)])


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

    @property
    def counts(self) -> Confusion:
        return Confusion(self.tp, self.fp, self.positives - self.tp, self.negatives)

    def above_absent(self, has_absent: Bools | bool) -> "Cuts":
        """Keep a sparse matrix's cuts above 0, so that its dense form gets the same thresholds."""
        can_be_above = has_absent & (self.upper > 0)
        return self._replace(lower=np.where(can_be_above, np.maximum(self.lower, 0), self.lower))


class Totals(NamedTuple):
    """A view of items' amounts, or of their running sums, with names for the last axis."""

    table: Floats

    @property
    def items(self) -> Floats:
        """The number of items that have any weight."""
        return self.table[..., 0]

    @property
    def tp(self) -> Floats:
        """The weight of the positives."""
        return self.table[..., 1]

    @property
    def fp(self) -> Floats:
        """The weight of the negatives."""
        return self.table[..., 2]

    @property
    def gain(self) -> Floats:
        """The rises in the sets' mean score, if they share a threshold."""
        return self.table[..., 3]

    @property
    def loss(self) -> Floats:
        """The falls in the sets' mean score, if they share a threshold."""
        return self.table[..., 4]

    @property
    def whole(self) -> "Totals":
        """The last of the running sums, in a shape that broadcasts against the others."""
        return Totals(self.table[..., -1:, :])


def positives_of(truth: Array, pos_label: Hashable) -> Bools:
    """Return which items are positive, in the form that kernels take."""
    return read_only(np.ascontiguousarray(is_positive(truth, pos_label)))


def amounts_of(pos_label: Hashable, items: Items) -> Floats:
    """Return what each item adds to the `Totals` when it is selected, along a new last axis."""
    amounts = Totals(np.empty((*items.values.shape, 3 if items.steps is None else 5)))
    positive = is_positive(items.truth, pos_label)
    if items.weights is None:
        amounts.items[...] = 1
        amounts.tp[...] = positive
        amounts.fp[...] = ~positive
    else:
        amounts.items[...] = items.weights > 0
        amounts.tp[...] = positive * items.weights
        amounts.fp[...] = ~positive * items.weights
    if items.steps is not None:
        amounts.gain[...] = np.maximum(items.steps, 0)
        amounts.loss[...] = np.maximum(-items.steps, 0)
    return amounts.table


def confusion_at(tp: Floats, fp: Floats, whole: Totals, unscored: Unscored) -> Confusion:
    """Return the counts if `tp` and `fp` are selected, out of the `whole` that could be."""
    positives = whole.tp + unscored.positives
    return Confusion(tp, fp, positives - tp, whole.fp + unscored.negatives)


class CellValues(NamedTuple):
    """A goal's values at the edges of one set's cells, and its bounds within them."""

    at_edges: Floats
    within: Floats  # An upper bound between each two edges.
    unsettled: Bools | bool = False  # The cells on which a certificate depends.


class Goal(NamedTuple):
    """An objective under floors, as a function of running sums from no item to all."""

    objective: Objective
    floors: Floors = NO_FLOORS
    # If sets share a threshold, this is their mean score with nothing selected.
    baseline: float | None = None

    @property
    def can_be_narrowed(self) -> bool:
        """Whether cells have bounds that can rule them out, as a sum of steps always has."""
        return self.objective.can_be_bounded or self.baseline is not None

    def of(self, ids: SetIds | int) -> "Goal":
        """Return the goal with the floors of these labels only."""
        return self if self.floors is NO_FLOORS else self._replace(floors=self.floors.of(ids))

    def at_edges(self, sums: Totals, unscored: Unscored, is_edge: Bools | None = None) -> Floats:
        """Return the objective at each cut, or -inf where the cut breaks a floor."""
        counts = confusion_at(sums.tp, sums.fp, sums.whole, unscored)
        values = self._value(counts, sums, sums)
        if self.floors.confidence is not None:
            is_edge = np.ones(values.shape, bool) if is_edge is None else is_edge
            evidence = Evidence.of_draws(*self._draws(counts, sums, unscored))
            values[~certified_edges(self.floors, evidence, is_edge)] = -np.inf
        elif self.floors.given:
            total = _total_weight(sums, unscored)
            values[self.floors.broken_by(counts, counts.selected, total)] = -np.inf
        return values

    def on_cells(self, sums: Totals, unscored: Unscored) -> CellValues:
        """Evaluate one set's cells. A cell's bound takes all that helps, and none that harms."""
        before = Totals(sums.table[:-1])
        after = Totals(sums.table[1:])
        corner = confusion_at(after.tp, before.fp, sums.whole, unscored)
        if self.baseline is None:
            bounds = self.objective.upper_bound(corner)
        else:
            bounds = self._value(corner, after, before)

        if self.floors.confidence is not None:
            counts = confusion_at(sums.tp, sums.fp, sums.whole, unscored)
            certified = certified_cells(self.floors, *self._draws(counts, sums, unscored))
            values = np.where(certified.edges, self._value(counts, sums, sums), -np.inf)
            return CellValues(
                values, np.where(certified.cells, bounds, -np.inf), certified.unsettled
            )
        if self.floors.given:
            # A cell of negatives has a corner that selects nothing, though each of its cuts does.
            corner = corner._replace(fp=np.where(corner.selected > 0, corner.fp, after.fp))
            least = before.tp + before.fp
            bounds[self.floors.broken_by(corner, least, _total_weight(sums, unscored))] = -np.inf
        return CellValues(self.at_edges(sums, unscored), bounds)

    def _value(self, counts: Confusion, helps: Totals, harms: Totals) -> Floats:
        if self.baseline is None:
            return self.objective(counts)
        # Rounding can carry a long sum beyond the limits.
        return np.asarray(np.clip(self.baseline + helps.gain - harms.loss, *self.objective.limits))

    def _draws(
        self, counts: Confusion, sums: Totals, unscored: Unscored
    ) -> tuple[Confusion, Floats]:
        """Return the counts that a certificate rests on, and the number of items."""
        copies = self.floors.copies
        copied = Confusion(*(copies * each for each in counts))
        return copied, copies * _total_weight(sums, unscored)


def _total_weight(sums: Totals, unscored: Unscored) -> Floats:
    """Return the weight of which ``max_rate`` is a share."""
    return np.asarray(sums.whole.tp + sums.whole.fp + unscored.absent)


class SortedRows(NamedTuple):
    """Each row's items, from the highest score down."""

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
    """Store the sums a column after the other, which makes reading them several times as fast."""
    rows, size = truth.shape
    sums = Totals(np.empty((3, rows, size + 1)).transpose(1, 2, 0))
    sums.items[...] = np.arange(size + 1.0)
    sums.tp[:, 0] = 0
    sums.tp[:, 1:] = is_positive(truth, pos_label).cumsum(axis=1)
    np.subtract(sums.items, sums.tp, out=sums.fp)
    return sums


def best_of_sorted(rows: SortedRows, goal: Goal, unscored: Unscored) -> Cuts:
    return best_of_edges(rows.scores, rows.scores, rows.sums, goal, unscored)


def best_of_cells(cells: Cells, goal: Goal, unscored: Unscored) -> Cuts:
    """Return the best cut between one set's cells."""
    sums = Totals(cells.cumulative()[None])
    return best_of_edges(cells.low[None], cells.high[None], sums, goal, unscored)


def join_cuts(parts: list[Cuts]) -> Cuts:
    return Cuts(*np.concatenate(parts, axis=1))


def open_cells(goal: Goal, unscored: Unscored, cells: Cells) -> Bools:
    """Return which cells could hold the best cut, or lie beside it and so set its gap."""
    values, bounds, unsettled = goal.on_cells(Totals(cells.cumulative()), unscored)
    best = values.max()
    edge = int(first_best(values))
    is_open = (bounds > best) | unsettled
    is_open[:edge] |= bounds[:edge] >= least_tie(best)  # A tie that selects less would win.
    is_open[max(edge - 1, 0) : edge + 1] = True
    return np.asarray(is_open & cells.can_split)


def best_of_edges(
    lows: Floats, highs: Floats, sums: Totals, goal: Goal, unscored: Unscored
) -> Cuts:
    """Return each row's best cut, given the range of scores of each item or cell."""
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
    """Return how surely each set's scores are reversed. A cut with any lift is spared the test."""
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
    """Count each set's positives and negatives or, with weights, their effective number.

    That is Kish's effective size, and errs on the low side, since a cell counts as one item.
    """
    steps = Totals(np.diff(sums.table, axis=1))
    weights = np.array([steps.tp, steps.fp])
    totals = weights.sum(axis=-1)
    is_unweighted = np.all(weights.sum(axis=0) == steps.items, axis=-1)
    shares = ratio(weights, totals[..., None])
    return np.where(is_unweighted, totals, ratio(1, np.sum(shares**2, axis=-1)))


def readable_thresholds(lower: Floats, upper: Floats, precision: FloatFormat) -> Floats:
    """Return the shortest decimal in the middle half of each gap (lower, upper].

    It makes the same cut in float64 and in the scores' own `precision`, to which NumPy and torch
    round a Python float before comparing. Where the gap holds no other float, or has no end, it
    is the first float from `upper` on.
    """
    if len(lower) == 1:
        threshold = _in_plain_gap(float(lower[0]), float(upper[0]), precision)
        if threshold is not None:
            return np.array([threshold])
    with np.errstate(all="ignore"):
        thresholds = np.where(np.isfinite(upper), precision.at_least(upper), upper)
        has_room = precision.above(lower) < upper
        bounded = np.flatnonzero(np.isfinite(lower) & np.isfinite(upper) & has_room)
        lower = lower[bounded]
        upper = upper[bounded]
        middle = lower / 2 + upper / 2  # Divided first, so that nothing overflows.
        reach = upper / 4 - lower / 4
        # The middle half holds a multiple of this power of ten, and at most one of the next. Any
        # shorter decimal is that one.
        exponent = np.floor(np.log10(np.maximum(2 * reach, 1e-300)))
        for power in (exponent, exponent + 1):
            candidate = _decimal(np.rint(middle / 10**power), power)
            fits = np.abs(candidate - middle) <= reach * (1 + 1e-9)
            fits &= (lower < candidate) & (candidate <= upper)
            fits &= lower < precision.nearest(candidate)
            thresholds[bounded[fits]] = candidate[fits]
    return thresholds + 0.0  # No negative zero.


def _in_plain_gap(lower: float, upper: float, precision: FloatFormat) -> float | None:
    """Do the same for one gap of ordinary width, in a thirtieth of the time that arrays take."""
    middle = lower / 2 + upper / 2
    reach = upper / 4 - lower / 4
    # Too wide for rounding to the scores' precision to carry the threshold out of it.
    if not max(8 * precision.epsilon, 1e-12) * max(abs(middle), 1) < reach < 1e12:
        return None
    exponent = math.floor(math.log10(2 * reach))
    for power in (exponent + 1, exponent):
        candidate = float(f"{round(middle / 10.0**power)}e{power}")
        if abs(candidate - middle) <= reach * (1 + 1e-9):
            return candidate
    return None


def _decimal(digits: Floats, power: Floats) -> Floats:
    """Return the float that ``digits * 10 ** power`` is read as."""
    exact = _POWERS_OF_TEN[np.minimum(np.abs(power), _EXACT_POWERS).astype(int)]
    values: Floats = np.where(power < 0, digits / exact, digits * exact)
    for at in np.flatnonzero((np.abs(power) > _EXACT_POWERS) & np.isfinite(digits)):
        values[at] = float(f"{digits[at]:.0f}e{power[at]:.0f}")
    return values
