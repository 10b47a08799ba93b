"""Ascent in the dual, on a working set of rows. See "Wide data" in docs/math-training.md.

The weights, and every other vector here, are `combinations` of those rows.
"""

from dataclasses import replace

import numpy as np

from fbeta._core.types import Bools, Data, Floats, Ints
from fbeta._learn.margin.bundle import Bundle, Plane
from fbeta._learn.margin.combinations import halves, inner
from fbeta._learn.margin.inference import FBetaSearch
from fbeta._learn.margin.matrices import (
    row_products,
    stored_values,
    weighted_sum,
    without_empty_columns,
)
from fbeta._learn.margin.penalty import Penalty
from fbeta._learn.margin.proximal import ProximalStep
from fbeta._learn.margin.solver import Solution

# Steps are multiples of the change in a row's share that would move its own score by 1.
_FIRST_STEP = 5.0
_STEP_LIMITS = (2.0, 1e6)
_STRIDE_LIMITS = (1e-8, 1.0)
# The most by which one adjustment multiplies the step or the stride.
_CHANGE_LIMITS = (0.65, 1.45)
# The stride aims to leave this share of the gap to the distance between primal and dual weights.
_DISTANCE_SHARE = 0.04
_SLOWEST_PACE = 0.03
# A proximal step gets one more Newton step for so many iterations, or stored values in a row.
_ITERATIONS_PER_EFFORT = 16
_VALUES_PER_EFFORT = 200
_MOST_EFFORT = 10
_ITERATIONS_PER_LOOK = 4
# Each plane is a step from the last mean, so one that has lost its weight seldom regains it.
_PATIENCE = 3


class Ascent:
    """The method of multipliers: the dual climbs, while a primal centre follows and steadies it.

    Each proximal step overshoots, and gives a plane. The next dual point is the best mean of the
    planes, which draws on all the recent directions, as conjugate gradients do.
    """

    def __init__(self, X: Data, truth: Bools, penalty: Penalty, rows: Ints, shares: Floats) -> None:
        """Start from any `shares` in [0, 1] that are zero outside the `rows`."""
        self._X = X
        self._truth = truth
        self._penalty = penalty
        values = stored_values(X)
        self._squared_row_length = 1 + float(values @ values) / X.shape[0]
        self._step = _FIRST_STEP
        self._stride = 1.0
        self._stretch = 1.0
        self._age = 0  # The iterations under this penalty.
        self._proximal = ProximalStep()
        shares, counts = _with_whole_counts(shares, truth)
        loss = FBetaSearch(truth.ravel(), penalty.beta).loss(*counts)
        slope = penalty.C * penalty.signs(truth) * shares
        self._start(rows, -slope, slope, penalty.C * float(loss))

    def rows_in_use(self) -> Bools:
        """Which of all the rows the dual point flips at all."""
        return np.asarray(self._spread(self._mean.slope).any(axis=1))

    def change_rows(self, rows: Ints) -> None:
        """Go on among other `rows`, which include those in use."""
        centre = self._spread(self._centre)
        slope = self._spread(self._mean.slope)
        self._start(rows, centre, slope, self._mean.offset)

    def change_penalty(self, penalty: Penalty) -> None:
        """Go on with the same planes under another C."""
        self._bundle.rescale(penalty.C / self._penalty.C)
        self._penalty = penalty
        self._age = 0
        self._mean = self._bundle.blend(self._centre, self._stride, slack=0.0)

    def improve(self, start: Solution, tol: float, max_iter: int) -> Solution:
        """Step until the working set's gap meets `tol`, or there have been `max_iter` steps in all.

        The answer is the latest point, as weights on the features, even if `start` was better.
        """
        latest = start
        while True:
            for _ in range(min(_ITERATIONS_PER_LOOK, max_iter - latest.n_iter)):
                self._advance(slack=1e-5 * latest.allowed_gap(tol))
                lower_bound = max(latest.lower_bound, self._mean.lower_bound(inner))
                latest = replace(latest, lower_bound=lower_bound, n_iter=latest.n_iter + 1)
            # Under a large C, rows just short of their margin cost far more than a longer w does.
            objective, multiple = min((self._objective(m), m) for m in (1.0, self._stretch))
            latest = replace(latest, objective=objective)
            self._adjust_to(latest)
            if latest.meets(tol) or latest.n_iter == max_iter:
                coefficients = multiple * self._spread(self._centre)
                return replace(latest, w=weighted_sum(self._X, coefficients))

    def _start(self, rows: Ints, centre: Floats, slope: Floats, offset: float) -> None:
        """Take up `rows`, given the coefficients of the centre and of the mean on all the rows."""
        self.rows = rows
        self._working_X, _ = without_empty_columns(self._X[rows])
        truth = self._truth[rows].ravel()
        self._signs = self._penalty.signs(truth)
        sure_hits = int(np.count_nonzero(self._truth) - np.count_nonzero(truth))
        self._search = FBetaSearch(truth, self._penalty.beta, sure_hits)
        self._centre = self._vector(centre[rows].ravel())
        self._mean = Plane(self._vector(slope[rows].ravel()), offset)
        flips_nothing = Plane(np.zeros(len(self._centre)), 0.0)
        self._bundle: Bundle = Bundle(flips_nothing, self._centre, inner, _PATIENCE)
        self._bundle.add(self._mean)

    def _advance(self, slack: float) -> None:
        pace = _pace(self._age)
        self._age += 1
        C = self._penalty.C
        coefficients, _ = halves(self._mean.slope)
        step = self._step / (C * self._squared_row_length * self._stride)
        shares, loss = self._proximal(
            self._search,
            gains=self._gains(self._minimiser()),
            guide=coefficients / (C * self._signs),
            steps=(step / self._penalty.positive_weight**2, step),
            effort=self._effort(),
        )
        self._bundle.add(Plane(self._vector(C * self._signs * shares), C * loss))
        self._mean = self._bundle.blend(self._centre, self._stride, slack)
        self._centre = self._centre + 3 * pace * (self._minimiser() - self._centre)
        # A plane with much weight was too timid a step, and one with none too bold.
        timidity = (self._bundle.newest_weight + 0.01) / pace
        self._step = _adjusted(self._step, timidity, _STEP_LIMITS)

    def _effort(self) -> int:
        """Rough steps do at first. Exact ones pay in a hard solve, and where planes cost much."""
        values_in_a_row = self._X.size // self._X.shape[0]
        effort = 1 + self._age // _ITERATIONS_PER_EFFORT + values_in_a_row // _VALUES_PER_EFFORT
        return int(min(effort, _MOST_EFFORT))

    def _adjust_to(self, latest: Solution) -> None:
        """Suit the stride and the stretch to the gap."""
        gap = latest.objective - self._mean.lower_bound(inner)
        if gap <= 0:
            return
        # The gap is the risk above the mean plane, which a short stride lowers faster, plus this.
        distance = _squared_norm(self._centre + self._mean.slope) / 2
        self._stride = _adjusted(self._stride, distance / gap / _DISTANCE_SHARE, _STRIDE_LIMITS)
        # This stretch adds about half of the gap to ½|w|².
        self._stretch = 1 + latest.gap / 2 / max(_squared_norm(self._centre), gap)

    def _minimiser(self) -> Floats:
        """The weights that the mean plane asks for, a stride of the way from the centre."""
        distance: Floats = self._centre + self._mean.slope
        return self._centre - self._stride * distance

    def _objective(self, multiple: float) -> float:
        """The objective at a multiple of the centre."""
        w = multiple * self._centre
        gains = self._gains(w)
        return _squared_norm(w) / 2 + self._penalty.C * self._search(gains).value(gains)

    def _gains(self, vector: Floats) -> Floats:
        _, scores = halves(vector)
        return self._signs * scores

    def _vector(self, coefficients: Floats) -> Floats:
        scores = row_products(self._working_X, coefficients.reshape(len(self.rows), -1))
        return np.concatenate([coefficients, scores.ravel()])

    def _spread(self, vector: Floats) -> Floats:
        """A vector's coefficients, with a place for each of all the rows."""
        coefficients, _ = halves(vector)
        spread = np.zeros(self._truth.shape)
        spread[self.rows] = coefficients.reshape(len(self.rows), -1)
        return spread


def _squared_norm(vector: Floats) -> float:
    return max(float(inner(vector, vector)), 0.0)


def _with_whole_counts(shares: Floats, truth: Bools) -> tuple[Floats, list[int]]:
    """The shares, shrunk to whole sums in each class: a mixture of labellings with those counts."""
    shares = shares.copy()
    counts = []
    for members in (truth, ~truth):
        total = shares[members].sum()
        counts.append(int(total))
        shares[members] *= int(total) / max(total, 1)
    return shares, counts


def _pace(age: int) -> float:
    """The weight that a new plane should get. The harder the solve, the longer its memory."""
    return max(5 / (15 + age), _SLOWEST_PACE)


def _adjusted(value: float, factor: float, limits: tuple[float, float]) -> float:
    """`value` moved gently in the direction of a noisy `factor`."""
    return _clip(value * _clip(factor**0.25, *_CHANGE_LIMITS), *limits)


def _clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)
