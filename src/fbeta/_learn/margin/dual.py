"""The multivariate SVM on wide data, solved by ascent in the dual on a working set of rows.

A dual point is a mixture of labellings, in which each item is flipped for some share of the time.
On wide data, thousands of rows end on their margin with fractional shares, which the primal's whole
labellings approach only slowly.

The weights, and every other vector here, are stored as a combination of the working rows: its
coefficients, followed by the scores that it gives those rows. The cost of a plane then does not
grow with the number of features. See "Wide data" in docs/math-training.md.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fbeta._core.jit import kernel
from fbeta._core.types import Bools, Data, Floats, Ints
from fbeta._learn.feature_matrix import (
    hinge_shares,
    linear_scores,
    row_products,
    stored_values,
    weighted_sum,
    without_empty_columns,
)
from fbeta._learn.margin.cutting_planes import Bundle, Plane, Solution, Watcher, maximize_on_simplex
from fbeta._learn.margin.inference import (
    FBetaSearch,
    Penalty,
    Violation,
    falling_order,
    worst_counts,
)

# The point is checked on all the rows after this many iterations.
_STAGE = 12
# A stage aims a little below `tol`, so that the check need not send it back for one more plane.
_AIM = 0.9
# The working set also takes spare rows that are nearly as hard: this share, and this many more.
_SPARE_SHARE = 0.3
_FEWEST_SPARE = 100
# A change of rows loses the planes, so the set shrinks only if to this share of itself.
_SHRUNK_SHARE = 0.7
_HINGE_ROUNDS = 2

# Steps are multiples of the change in a row's share that would move its own score by 1.
_FIRST_STEP = 5.0
_STEP_LIMITS = (2.0, 1e6)
_STRIDE_LIMITS = (1e-8, 1.0)
# One adjustment multiplies the step or the stride by a factor in this range.
_CHANGE_LIMITS = (0.65, 1.45)
# The stride aims to leave this share of the gap to the distance between primal and dual weights.
_DISTANCE_SHARE = 0.04
_SLOWEST_PACE = 0.03
# A proximal step gets one more Newton step for so many iterations, or stored values in a row.
_ITERATIONS_PER_EFFORT = 16
_VALUES_PER_EFFORT = 200
_MOST_EFFORT = 10
_ITERATIONS_PER_ADJUSTMENT = 4
# Each plane is a step from the last mean, so one that has lost its weight seldom regains it.
_PATIENCE = 3

_NEWTON_LENGTHS = 0.25 ** np.arange(6)
_PRECISION = 1e-9  # As a share of the largest loss.


def halves(vector: Floats) -> tuple[Floats, Floats]:
    """Split a combination into its coefficients and its scores."""
    half = len(vector) // 2
    return vector[:half], vector[half:]


def combination_inner(vectors: Floats, other: Floats) -> Floats:
    """Return the inner product of the weights that combinations stand for."""
    half = len(other) // 2
    return vectors[..., :half] @ other[half:]


def dual_path(
    X: Data,
    truth: Bools,
    penalties: Sequence[Penalty],
    tol: float,
    max_iter: int,
    watch: Watcher | None = None,
    begun: Solution | None = None,
) -> Iterator[Solution]:
    """Minimise the objective as `linear_path` does. The first solve may finish one `begun`."""
    problem = _DualSolver(X, truth, penalties[0])
    yield problem.solve(begun or problem.origin(), tol, max_iter, watch)
    for penalty in penalties[1:]:
        problem.change_penalty(penalty)
        yield problem.solve(problem.origin(), tol, max_iter, watch)


class _DualSolver:
    """Runs the ascent on the hard rows, and updates that set by checks on all the rows."""

    def __init__(self, X: Data, truth: Bools, penalty: Penalty) -> None:
        self._X = X
        self._truth = truth
        self._penalty = penalty
        self._signs = penalty.signs(truth)
        self._search = FBetaSearch(truth.ravel(), penalty.beta)
        self._spare_factor = 1.0

        # An ordinary SVM has nearly the same shares and hard negatives, and is quick to rough out.
        columns = [hinge_shares(X, signs, penalty.C, _HINGE_ROUNDS) for signs in self._signs.T]
        shares = np.column_stack(columns)
        gains = self._gains(weighted_sum(X, -penalty.C * self._signs * shares))
        hard = self._with_spare(shares.sum(axis=1) > 0, gains)
        rows = np.union1d(hard, np.flatnonzero(truth.any(axis=1)))
        self._ascent = _Ascent(X, truth, penalty, rows, shares)

    def change_penalty(self, penalty: Penalty) -> None:
        self._ascent.change_penalty(penalty)
        self._penalty = penalty

    def origin(self) -> Solution:
        at_zero = self._penalty.at_zero(self._truth)
        w = np.zeros((self._X.shape[1] + 1) * self._truth.shape[1])
        return Solution(w, at_zero, at_zero, lower_bound=0.0)

    def solve(self, best: Solution, tol: float, max_iter: int, watch: Watcher | None) -> Solution:
        """Minimise the objective on all the rows, given the `best` point so far."""
        while not best.meets(tol) and best.n_iter < max_iter:
            relaxed = self._ascent.improve(best, _AIM * tol, min(best.n_iter + _STAGE, max_iter))
            gains = self._gains(relaxed.w)
            worst = self._search(gains.ravel())
            risk = worst.value(gains.ravel())
            objective = float(relaxed.w @ relaxed.w) / 2 + self._penalty.C * risk
            best = replace(relaxed, objective=objective).with_better_point(best)
            if not best.meets(tol):
                self._update_rows(gains, worst, objective - relaxed.objective > relaxed.gap / 10)
            if watch:
                watch(best)
        return best

    def _update_rows(self, gains: Floats, worst: Violation, others_mattered: bool) -> None:
        """Take in the rows that the `worst` labelling flips, and drop those that are now easy."""
        flipped = worst.flipped.reshape(gains.shape).any(axis=1)
        present = self._ascent.rows
        must_grow = others_mattered and np.delete(flipped, present).any()
        if must_grow:
            self._spare_factor *= 1.5  # Otherwise the same rows could leave and join for ever.
        rows = self._with_spare(flipped | self._ascent.rows_in_use(), gains)
        if must_grow or len(rows) < _SHRUNK_SHARE * len(present):
            self._ascent.change_rows(rows)

    def _with_spare(self, needed: Bools, gains: Floats) -> Ints:
        """Return the `needed` rows, and some spare ones with the highest gains."""
        count = np.count_nonzero(needed)
        spare = int(self._spare_factor * (_SPARE_SHARE * count + _FEWEST_SPARE))
        urgency = np.where(needed, np.inf, gains.max(axis=1))
        return np.sort(falling_order(urgency)[: count + spare])

    def _gains(self, weights: Floats) -> Floats:
        return self._signs * linear_scores(self._X, weights)


class _Ascent:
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
        self._step = _FIRST_STEP  # This sets the size of the proximal step in the dual.
        self._stride = 1.0  # This is the same as in `Bundle.blend`.
        self._stretch = 1.0  # The primal point is the centre, or this multiple of it.
        self._age = 0  # This counts the iterations under the present penalty.
        self._proximal = ProximalStep()
        shares, counts = _with_whole_counts(shares, truth)
        loss = FBetaSearch(truth.ravel(), penalty.beta).loss(*counts)
        slope = penalty.C * penalty.signs(truth) * shares
        self._start(rows, -slope, slope, penalty.C * float(loss))

    def rows_in_use(self) -> Bools:
        """Mark the rows, among all of them, that have a non-zero share."""
        return np.asarray(self._spread(self._mean.slope).any(axis=1))

    def change_rows(self, rows: Ints) -> None:
        """Continue on another working set, which must include the rows in use."""
        centre = self._spread(self._centre)
        slope = self._spread(self._mean.slope)
        self._start(rows, centre, slope, self._mean.offset)

    def change_penalty(self, penalty: Penalty) -> None:
        """Continue with the same planes under another C."""
        self._bundle.rescale(penalty.C / self._penalty.C)
        self._penalty = penalty
        self._age = 0
        self._mean = self._bundle.blend(self._centre, self._stride, slack=0.0)

    def improve(self, start: Solution, tol: float, max_iter: int) -> Solution:
        """Step until the working set's gap meets `tol`, or there have been `max_iter` steps in all.

        Return the latest point, as weights on the features, even if `start` was better.
        """
        latest = start
        while True:
            for _ in range(min(_ITERATIONS_PER_ADJUSTMENT, max_iter - latest.n_iter)):
                self._advance(slack=1e-5 * latest.allowed_gap(tol))
                lower_bound = max(latest.lower_bound, self._mean.lower_bound(combination_inner))
                latest = replace(latest, lower_bound=lower_bound, n_iter=latest.n_iter + 1)
            # Under a large C, rows just short of their margin cost far more than a longer w does.
            objective, multiple = min((self._objective(m), m) for m in (1.0, self._stretch))
            latest = replace(latest, objective=objective)
            self._adjust_to(latest)
            if latest.meets(tol) or latest.n_iter == max_iter:
                coefficients = multiple * self._spread(self._centre)
                return replace(latest, w=weighted_sum(self._X, coefficients))

    def _start(self, rows: Ints, centre: Floats, slope: Floats, offset: float) -> None:
        """Set up a working set, given the coefficients of the centre and the mean on all rows."""
        self.rows = rows
        self._working_X, _ = without_empty_columns(self._X[rows])
        truth = self._truth[rows].ravel()
        self._signs = self._penalty.signs(truth)
        sure_hits = int(np.count_nonzero(self._truth) - np.count_nonzero(truth))
        self._search = FBetaSearch(truth, self._penalty.beta, sure_hits)
        self._centre = self._vector(centre[rows].ravel())
        self._mean = Plane(self._vector(slope[rows].ravel()), offset)
        flips_nothing = Plane(np.zeros(len(self._centre)), 0.0)
        self._bundle: Bundle = Bundle(flips_nothing, self._centre, combination_inner, _PATIENCE)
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
        """Choose the number of Newton steps. More pay in a hard solve, or if planes cost much."""
        values_in_a_row = self._X.size // self._X.shape[0]
        effort = 1 + self._age // _ITERATIONS_PER_EFFORT + values_in_a_row // _VALUES_PER_EFFORT
        return int(min(effort, _MOST_EFFORT))

    def _adjust_to(self, latest: Solution) -> None:
        """Adapt the stride, and the stretch of the primal point, to the gap."""
        gap = latest.objective - self._mean.lower_bound(combination_inner)
        if gap <= 0:
            return
        # The gap is the risk above the mean plane, which a short stride lowers faster, plus this.
        distance = _squared_norm(self._centre + self._mean.slope) / 2
        self._stride = _adjusted(self._stride, distance / gap / _DISTANCE_SHARE, _STRIDE_LIMITS)
        # This stretch adds about half of the gap to ½|w|².
        self._stretch = 1 + latest.gap / 2 / max(_squared_norm(self._centre), gap)

    def _minimiser(self) -> Floats:
        """Return the point that lies a stride of the way to the mean plane's minimiser."""
        distance: Floats = self._centre + self._mean.slope
        return self._centre - self._stride * distance

    def _objective(self, multiple: float) -> float:
        """Evaluate the objective at a multiple of the centre."""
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
        """Scatter a combination's coefficients into a table of all the rows."""
        coefficients, _ = halves(vector)
        spread = np.zeros(self._truth.shape)
        spread[self.rows] = coefficients.reshape(len(self.rows), -1)
        return spread


def _squared_norm(vector: Floats) -> float:
    return max(float(combination_inner(vector, vector)), 0.0)


def _with_whole_counts(shares: Floats, truth: Bools) -> tuple[Floats, list[int]]:
    """Shrink each class's shares to a whole sum, so that they mix labellings with those counts."""
    shares = shares.copy()
    counts = []
    for members in (truth, ~truth):
        total = shares[members].sum()
        counts.append(int(total))
        shares[members] *= int(total) / max(total, 1)
    return shares, counts


def _pace(age: int) -> float:
    """Return the weight that a new plane should get. A harder solve needs a longer memory."""
    return max(5 / (15 + age), _SLOWEST_PACE)


def _adjusted(value: float, factor: float, limits: tuple[float, float]) -> float:
    """Move `value` gently in the direction of a noisy `factor`."""
    return _clamp(value * _clamp(factor**0.25, *_CHANGE_LIMITS), *limits)


def _clamp(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


class _Ranking(NamedTuple):
    """The items of one class by descending target: the gain, plus the guide over the step."""

    items: Ints
    targets: Floats
    step: float


class _Regression(NamedTuple):
    """The isotonic regression of one class, and that class's part of the step's objective."""

    levels: Floats  # Each item's target, less its share over the step.
    edges: Ints  # The levels are equal from one edge to the next.
    value: float


class ProximalStep:
    """Maximises the mean loss + gains·z - Σ (z - guide)² / (2·step) over mixtures with shares z.

    Once the mixture's counts of misses and false positives are fixed, the best shares come from an
    isotonic regression in each class. Newton's method finds the weights of the counts.
    """

    def __init__(self) -> None:
        self._counts: Ints = np.zeros((2, 1), dtype=np.int64)  # Misses, then false positives.
        self._weights: Floats = np.ones(1)

    def __call__(
        self,
        search: FBetaSearch,
        gains: Floats,
        guide: Floats,
        steps: tuple[float, float],
        effort: int,
    ) -> tuple[Floats, float]:
        """Take `effort` Newton steps from the last mixture, and return its shares and mean loss.

        Any mixture gives a valid plane. `guide` holds the shares to stay near, and the positives
        have the first of the two `steps`.
        """
        rankings = _rankings(search, gains, guide, steps)
        self._counts = np.minimum(self._counts, [[len(ranking.items)] for ranking in rankings])
        fits = self._fits(rankings, self._weights)
        for _ in range(effort):
            self._admit(search, fits)
            better = self._newton_step(search, rankings, fits)
            if better is None:
                break
            fits = better
        used = self._weights > 0
        self._counts = self._counts.compress(used, axis=1)
        self._weights = self._weights[used]

        shares = np.zeros(len(gains))
        for ranking, fit in zip(rankings, fits, strict=True):
            shares[ranking.items] = ranking.step * (ranking.targets - fit.levels)
        return shares, float(self._weights @ search.loss(*self._counts))

    def _admit(self, search: FBetaSearch, fits: list[_Regression]) -> None:
        """Add the counts that do best at the present levels, with a weight of zero."""
        positives, negatives = (fit.levels for fit in fits)
        fn, fp = worst_counts(positives, negatives, search.total, 0, search.measure.b)
        self._counts = np.concatenate([self._counts, [[fn], [fp]]], axis=1)
        self._weights = np.concatenate([self._weights, [0.0]])

    def _fits(self, rankings: list[_Ranking], weights: Floats) -> list[_Regression]:
        return [
            _Regression(*_regress(ranking.targets, ranking.step, counts, weights))
            for ranking, counts in zip(rankings, self._counts, strict=True)
        ]

    def _newton_step(
        self, search: FBetaSearch, rankings: list[_Ranking], fits: list[_Regression]
    ) -> list[_Regression] | None:
        """Move the weights and return the new fits, or None if there is nothing to gain."""
        losses = search.loss(*self._counts)
        gram = np.zeros((len(losses), len(losses)))
        linear = losses.copy()
        for ranking, fit, counts in zip(rankings, fits, self._counts, strict=True):
            _add_quadratic(ranking.targets, ranking.step, fit.edges, counts, gram, linear)
        newton = self._weights.copy()
        maximize_on_simplex(gram, linear - linear.max(), newton, _PRECISION * search.scale)
        if (newton == self._weights).all():
            return None
        newton /= newton.sum()

        value = self._weights @ losses + sum(fit.value for fit in fits)
        for length in _NEWTON_LENGTHS:
            weights = length * newton + (1 - length) * self._weights
            trial = self._fits(rankings, weights)
            if weights @ losses + sum(fit.value for fit in trial) > value:
                self._weights = weights
                return trial
        return None


def _rankings(
    search: FBetaSearch, gains: Floats, guide: Floats, steps: tuple[float, float]
) -> list[_Ranking]:
    # A negative whose target costs more than the loss can repay gets no share.
    in_reach = gains + guide / steps[1] > -search.reach(0)
    classes = search.positives, np.flatnonzero(in_reach & search.is_negative)
    rankings = []
    for items, step in zip(classes, steps, strict=True):
        targets = gains[items] + guide[items] / step
        order = falling_order(targets)
        rankings.append(_Ranking(items[order], targets[order], step))
    return rankings


@kernel
def _regress(
    targets: Floats, step: float, counts: Ints, weights: Floats
) -> tuple[Floats, Ints, float]:
    """Pool adjacent violators, for a mixture of labellings that flip the first `counts` items.

    Return the fields of a `_Regression`.
    """
    size = len(targets)
    # The shares if every labelling flipped the items of highest target, before any pooling.
    shares = np.zeros(size + 1)
    for at in range(len(counts)):
        if counts[at] > 0:
            shares[counts[at] - 1] += weights[at]
    for item in range(size - 1, -1, -1):
        shares[item] += shares[item + 1]

    edges = np.zeros(size + 1, np.int64)
    sums = np.empty(size)
    blocks = 0
    for item in range(size):
        total = targets[item] - shares[item] / step
        length = 1
        while blocks > 0:
            earlier = edges[blocks] - edges[blocks - 1]
            if sums[blocks - 1] * length > total * earlier:
                break
            blocks -= 1
            total += sums[blocks]
            length += earlier
        sums[blocks] = total
        blocks += 1
        edges[blocks] = item + 1

    levels = np.empty(size)
    value = 0.0
    for block in range(blocks):
        level = sums[block] / (edges[block + 1] - edges[block])
        for item in range(edges[block], edges[block + 1]):
            levels[item] = level
            value += shares[item] * level + step / 2 * np.square(targets[item] - level)
    return levels, edges[: blocks + 1], value


@kernel
def _add_quadratic(
    targets: Floats, step: float, edges: Ints, counts: Ints, gram: Floats, linear: Floats
) -> None:
    """Add one class to linear·a - ½ a·gram·a, the value of weights a while the blocks hold.

    A count flips whole blocks, and then an even part of each item in one more.
    """
    if len(targets) == 0:
        return
    sums = np.zeros(len(targets) + 1)
    for item in range(len(targets)):
        sums[item + 1] = sums[item] + targets[item]
    starts = np.empty(len(counts), np.int64)
    parts = np.empty(len(counts))
    for at in range(len(counts)):
        block = 0
        while edges[block + 1] < counts[at]:
            block += 1
        start = edges[block]
        stop = edges[block + 1]
        starts[at] = start
        parts[at] = (counts[at] - start) / (stop - start)
        linear[at] += sums[start] + parts[at] * (sums[stop] - sums[start])
    for row in range(len(counts)):
        for column in range(len(counts)):
            overlap = float(min(counts[row], counts[column]))
            if starts[row] == starts[column]:
                overlap = starts[row] + (counts[row] - starts[row]) * parts[column]
            gram[row, column] += overlap / step
