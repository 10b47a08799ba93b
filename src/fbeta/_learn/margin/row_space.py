"""The multivariate SVM on wide data. See "The working set" in docs/math-training.md."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from fbeta._core.types import Bools, Data, Floats, Ints
from fbeta._learn.margin.ascent import Ascent
from fbeta._learn.margin.inference import FBetaSearch, Violation, falling_order
from fbeta._learn.margin.matrices import hinge_shares, linear_scores, weighted_sum
from fbeta._learn.margin.penalty import Penalty
from fbeta._learn.margin.solver import Solution, Watcher

# Iterations between checks on all the rows.
_STAGE = 12
# A stage aims a little below `tol`, so that the check need not send it back for one more plane.
_AIM = 0.9
# The rows that are needed bring a share of others that are nearly as hard, and never just a few.
_SPARE_SHARE = 0.3
_FEWEST_SPARE = 100
# A change of rows loses the planes, so the set shrinks only if to this share of itself.
_SHRUNK_SHARE = 0.7
_HINGE_ROUNDS = 2


def row_space_path(
    X: Data,
    truth: Bools,
    penalties: Sequence[Penalty],
    tol: float,
    max_iter: int,
    watch: Watcher | None = None,
    begun: Solution | None = None,
) -> Iterator[Solution]:
    """As `linear_path`, by ascent in the dual. The first solve may take over one `begun`."""
    problem = _Problem(X, truth, penalties[0])
    yield problem.solve(begun or problem.origin(), tol, max_iter, watch)
    for penalty in penalties[1:]:
        problem.change_penalty(penalty)
        yield problem.solve(problem.origin(), tol, max_iter, watch)


class _Problem:
    """An ascent on the hard rows, which checks on all of the rows keep up to date."""

    def __init__(self, X: Data, truth: Bools, penalty: Penalty) -> None:
        self._X = X
        self._truth = truth
        self._penalty = penalty
        self._signs = penalty.signs(truth)
        self._search = FBetaSearch(truth.ravel(), penalty.beta)
        self._caution = 1.0

        # An ordinary SVM has nearly the same shares and hard negatives, and is quick to rough out.
        columns = [hinge_shares(X, signs, penalty.C, _HINGE_ROUNDS) for signs in self._signs.T]
        shares = np.column_stack(columns)
        gains = self._gains(weighted_sum(X, -penalty.C * self._signs * shares))
        hard = self._with_spare(shares.sum(axis=1) > 0, gains)
        rows = np.union1d(hard, np.flatnonzero(truth.any(axis=1)))
        self._ascent = Ascent(X, truth, penalty, rows, shares)

    def change_penalty(self, penalty: Penalty) -> None:
        """Keep the rows and the planes for another C."""
        self._ascent.change_penalty(penalty)
        self._penalty = penalty

    def origin(self) -> Solution:
        """The point w = 0."""
        at_zero = self._penalty.at_zero(self._truth)
        w = np.zeros((self._X.shape[1] + 1) * self._truth.shape[1])
        return Solution(w, at_zero, at_zero, lower_bound=0.0)

    def solve(self, best: Solution, tol: float, max_iter: int, watch: Watcher | None) -> Solution:
        """The minimum on all the rows, given the `best` point so far."""
        while not best.meets(tol) and best.n_iter < max_iter:
            relaxed = self._ascent.improve(best, _AIM * tol, min(best.n_iter + _STAGE, max_iter))
            gains = self._gains(relaxed.w)
            worst = self._search(gains.ravel())
            risk = worst.value(gains.ravel())
            objective = float(relaxed.w @ relaxed.w) / 2 + self._penalty.C * risk
            best = replace(relaxed, objective=objective).or_point_of(best)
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
            self._caution *= 1.5  # So that the same rows cannot leave and join for ever.
        rows = self._with_spare(flipped | self._ascent.rows_in_use(), gains)
        if must_grow or len(rows) < _SHRUNK_SHARE * len(present):
            self._ascent.change_rows(rows)

    def _with_spare(self, needed: Bools, gains: Floats) -> Ints:
        """The `needed` rows, and some spare ones with the highest gains."""
        count = np.count_nonzero(needed)
        spare = int(self._caution * (_SPARE_SHARE * count + _FEWEST_SPARE))
        urgency = np.where(needed, np.inf, gains.max(axis=1))
        return np.sort(falling_order(urgency)[: count + spare])

    def _gains(self, weights: Floats) -> Floats:
        return self._signs * linear_scores(self._X, weights)
