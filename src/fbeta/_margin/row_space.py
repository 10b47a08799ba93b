"""The multivariate SVM on wide, sparse rows. See "The row space" in docs/math-training.md.

The weights are a combination of the few rows that are hard. A vector here holds the coefficients
of such a combination, and then the scores that it gives those rows. So the planes take no longer
to store and compare for there being many features.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from fbeta._base.types import Bools, Data, Floats, Ints
from fbeta._margin.bundle import Plane
from fbeta._margin.inference import FBetaSearch
from fbeta._margin.matrices import (
    hinge_shares,
    linear_scores,
    row_products,
    weighted_sum,
    without_empty_columns,
)
from fbeta._margin.penalty import Penalty
from fbeta._margin.softening import soften, softening_step
from fbeta._margin.solver import Solution, Solver, Watcher

# Iterations between checks on all the rows.
_STAGE = 16
# A stage aims a little below `tol`, so that the check need not send it back for one more plane.
_AIM = 0.9
# Rows join with a share of others that are nearly as hard, and never just a few.
_SPARE_SHARE = 0.4
_FEWEST_SPARE = 100
_HINGE_PASSES = 2
_MOST_STEP_GROWTH = 10.0


def row_space_path(
    X: Data,
    truth: Bools,
    penalties: Sequence[Penalty],
    tol: float,
    max_iter: int,
    watch: Watcher | None = None,
) -> Iterator[Solution]:
    """As `linear_path`, for a sparse `X`."""
    problem = _Problem(X, truth, penalties[0], watch)
    yield problem.solve(tol, max_iter)
    for penalty in penalties[1:]:
        problem.change_penalty(penalty)
        yield problem.solve(tol, max_iter)


def inner(vectors: Floats, other: Floats) -> Floats:
    """The inner product of the weights: the coefficients of one times the scores of the other."""
    half = len(other) // 2
    return vectors[..., :half] @ other[half:]


class RowRisk:
    """The risk over the labellings that flip only the pairs of some `rows`."""

    def __init__(self, X: Data, truth: Bools, penalty: Penalty, rows: Ints) -> None:
        self.rows = rows
        self._X, _ = without_empty_columns(X[rows])
        self._truth = truth[rows].ravel()
        self._C = penalty.C
        self._signs = penalty.signs(self._truth)
        sure_hits = int(np.count_nonzero(truth) - np.count_nonzero(self._truth))
        self._search = FBetaSearch(self._truth, penalty.beta, sure_hits)

    def __call__(self, w: Floats) -> Plane:
        """The plane that touches the risk at `w`."""
        flipped, _, loss = self._search(self._gains(w))
        return self._plane(flipped.astype(float), loss)

    def guided(self, w: Floats, mean: Plane, step: float) -> tuple[Plane, float]:
        """A plane whose flips lean towards those of `mean`, and the objective at `w`."""
        gains = self._gains(w)
        flipped, _, loss = self._search(gains)
        guide = mean.slope[: len(gains)] / (self._C * self._signs)
        shares = soften(flipped, gains, self._truth, guide, step)
        objective = float(inner(w, w) / 2 + self._C * (loss + gains @ flipped))
        return self._plane(shares, loss), objective

    def vector(self, coefficients: Floats) -> Floats:
        """The vector of a combination of the rows, which has a coefficient for each pair."""
        scores = row_products(self._X, coefficients.reshape(len(self.rows), -1))
        return np.concatenate([coefficients, scores.ravel()])

    def embed(self, vector: Floats) -> Floats:
        """The same weights as `vector`, which was made when there were only the first rows."""
        known = len(vector) // 2
        coefficients = np.zeros(len(self._truth))
        coefficients[:known] = vector[:known]
        return self.vector(coefficients)

    def _gains(self, w: Floats) -> Floats:
        return self._signs * w[len(self._truth) :]

    def _plane(self, shares: Floats, loss: float) -> Plane:
        return Plane(self.vector(self._C * self._signs * shares), self._C * loss)


class _Problem:
    """A solver on the hard rows, which more rows join as checks on all of them find the need."""

    def __init__(self, X: Data, truth: Bools, penalty: Penalty, watch: Watcher | None) -> None:
        self._X = X
        self._truth = truth
        self._penalty = penalty
        self._signs = penalty.signs(truth)
        self._search = FBetaSearch(truth.ravel(), penalty.beta)
        self._step = softening_step(X, penalty.C)

        # An ordinary SVM has nearly the same hard rows, and a few passes find them.
        columns = [hinge_shares(X, signs, penalty.C, _HINGE_PASSES) for signs in self._signs.T]
        shares = np.column_stack(columns)
        coefficients = -penalty.C * self._signs * shares
        gains = self._gains(weighted_sum(X, coefficients))
        rows = _joined(np.empty(0, dtype=int), shares.sum(axis=1) > 0, gains)
        self._risk = RowRisk(X, truth, penalty, rows)
        start = self._risk.vector(coefficients[rows].ravel())
        self._solver = Solver(self._risk, start, penalty.at_zero(truth), watch, inner)

    def change_penalty(self, penalty: Penalty) -> None:
        """Keep the rows, the point and the planes for another C."""
        self._risk = RowRisk(self._X, self._truth, penalty, self._risk.rows)
        self._solver.rescale(self._risk, penalty.C / self._penalty.C)
        self._step = softening_step(self._X, penalty.C)
        self._penalty = penalty

    def solve(self, tol: float, max_iter: int) -> Solution:
        """The minimum, as weights on the features. Its objective is that of all the rows."""
        solver = self._solver
        checked = replace(solver.best, w=0 * solver.best.w, objective=solver.best.at_zero)
        while not checked.meets(tol) and checked.n_iter < max_iter:
            self._improve(tol, min(checked.n_iter + _STAGE, max_iter))
            self._check(checked)
            checked = solver.best
        return replace(checked, w=self._weights(checked.w))

    def _improve(self, tol: float, max_iter: int) -> None:
        best = self._solver.best
        guided = None
        if self._step:
            # The less there is to gain over w = 0, the smaller the gains that must move a share.
            saved = max(1 - best.objective / best.at_zero, 1 / _MOST_STEP_GROWTH)
            guided = partial(self._risk.guided, step=self._step / saved)
        self._solver.improve(self._risk, _AIM * tol, max_iter, guided)

    def _check(self, fallback: Solution) -> None:
        """Judge the best point on all the rows, and take in those that mattered."""
        w = self._weights(self._solver.best.w)
        gains = self._gains(w)
        flipped, _, loss = self._search(gains.ravel())
        objective = float(w @ w / 2 + self._penalty.C * (loss + gains.ravel() @ flipped))
        hidden = self._solver.judge(objective, fallback)
        missing = flipped.reshape(gains.shape).sum(axis=1) > 0
        missing[self._risk.rows] = False
        if missing.any() and hidden > self._solver.best.gap / 10:
            rows = _joined(self._risk.rows, missing, gains)
            self._risk = RowRisk(self._X, self._truth, self._penalty, rows)
            self._solver.embed(self._risk.embed)

    def _gains(self, weights: Floats) -> Floats:
        return self._signs * linear_scores(self._X, weights)

    def _weights(self, vector: Floats) -> Floats:
        rows = self._risk.rows
        coefficients = np.zeros(self._truth.shape)
        coefficients[rows] = vector[: len(vector) // 2].reshape(len(rows), -1)
        return weighted_sum(self._X, coefficients)


def _joined(rows: Ints, wanted: Bools, gains: Floats) -> Ints:
    """`rows`, and after them the `wanted` others and some spare ones with the highest gains."""
    is_other = np.ones(len(gains), dtype=bool)
    is_other[rows] = False
    others = np.flatnonzero(is_other)
    urgency = np.where(wanted, np.inf, gains.max(axis=1))[others]
    count = int((1 + _SPARE_SHARE) * np.count_nonzero(wanted)) + _FEWEST_SPARE
    return np.concatenate([rows, np.sort(others[np.argsort(-urgency)[:count]])])
