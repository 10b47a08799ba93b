"""The multivariate SVM on a matrix of rows."""

from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from fbeta._base.types import Bools, Data, Floats, Ints
from fbeta._margin.bundle import Plane
from fbeta._margin.inference import FBetaSearch, Violation
from fbeta._margin.matrices import is_sparse, linear_scores, weighted_sum
from fbeta._margin.penalty import Penalty
from fbeta._margin.row_space import row_space_path
from fbeta._margin.softening import soften, softening_step
from fbeta._margin.solver import Solution, Solver, Watcher

# Iterations between looks at which rows are hard.
_FIRST_STAGE = 8
_SHRUNK_STAGE = 12
_FULL_STAGE = 4
_FIRST_SAMPLE = 5
# Beyond twice the false positives, this share of all pairs is kept as hard.
_EXTRA_SHARE = 0.07
# Copying the hard rows pays only if they are few, and the matrix neither tiny nor huge.
_LARGEST_SHARE = 0.6
_FEWEST_VALUES = 200_000
_MOST_COPIED_VALUES = 25_000_000
# Softened planes halve the iterations on text, but add to them on a few hundred features.
_WIDE = 1000


class LinearRisk:
    """C times the largest margin violation, under the F of all (row, label) pairs together.

    Given `rows`, it leaves the others out. The coefficients still have an entry for every pair.
    """

    def __init__(self, X: Data, truth: Bools, penalty: Penalty, rows: Ints | None = None) -> None:
        self._wide = X.shape[1] >= _WIDE
        self._shape = truth.shape
        self._rows: Ints | slice = slice(None)
        self.X = X
        if rows is not None:
            self._rows = rows
            self.X = X[rows]
        self.truth = truth[self._rows]
        self.penalty = penalty
        self.C = penalty.C
        self.signs = penalty.signs(self.truth)
        self.search = FBetaSearch(self.truth.ravel(), penalty.beta)
        self.gains: Floats = np.zeros(self.truth.shape)
        self.recent_fp: deque[int] = deque(maxlen=_FULL_STAGE)
        self._shares: Floats = np.zeros(self.truth.shape)
        self._pull: Floats = np.zeros((X.shape[1] + 1) * truth.shape[1])

    def __call__(self, w: Floats) -> Plane:
        """The plane that touches the risk at `w`."""
        violation = self._violation(w)
        return self._plane(violation.flipped.astype(float), violation.loss)

    def guided(self, w: Floats, mean: Plane, step: float) -> tuple[Plane, float]:
        """A plane whose flips lean towards those of `mean`, and the objective at `w`."""
        flipped, _, loss = self._violation(w)
        gains = self.gains.ravel()
        guide = mean.coefficients.reshape(self._shape)[self._rows].ravel()
        shares = soften(flipped, gains, self.truth.ravel(), guide, step)
        objective = float(w @ w / 2 + self.C * (loss + gains @ flipped))
        return self._plane(shares, loss), objective

    def _violation(self, w: Floats) -> Violation:
        self.gains = self.signs * linear_scores(self.X, w)
        violation = self.search(self.gains.ravel())
        self.recent_fp.append(violation.fp)
        return violation

    def _plane(self, shares: Floats, loss: float) -> Plane:
        before = self._shares
        self._shares = shares.reshape(self.truth.shape)
        # Successive labellings mostly agree, so only the rows that differ are read again.
        change = self._shares - before
        if np.count_nonzero(change) < np.count_nonzero(shares):
            self._pull += weighted_sum(self.X, self.signs * change)
        else:
            self._pull = weighted_sum(self.X, self.signs * self._shares)
        if not self._wide:
            return Plane(self.C * self._pull, self.C * loss)
        coefficients = np.zeros(self._shape)
        coefficients[self._rows] = self._shares
        return Plane(self.C * self._pull, self.C * loss, coefficients.ravel())


def linear_path(
    X: Data,
    truth: Bools,
    penalties: Sequence[Penalty],
    tol: float,
    max_iter: int,
    watch: Watcher | None = None,
) -> Iterator[Solution]:
    """Minimise the objective for a (rows, labels) truth, under penalties that differ only in C.

    The first solve starts from w = 0, and each other from the point and the planes of the last.
    """
    if is_sparse(X) and X.shape[1] >= max(_WIDE, X.shape[0]):
        yield from row_space_path(X, truth, penalties, tol, max_iter, watch)
        return

    whole = LinearRisk(X, truth, penalties[0])
    start = np.zeros((X.shape[1] + 1) * truth.shape[1])
    solver = Solver(whole, start, penalties[0].at_zero(truth), watch)
    # Until there are scores to judge by, a plain sample of the negatives will do.
    sampled = np.arange(len(truth)) % _FIRST_SAMPLE == 0
    rows: Ints = np.flatnonzero(truth.any(axis=1) | sampled)
    yield _solve_in_stages(solver, whole, rows, tol, max_iter)

    for before, penalty in pairwise(penalties):
        whole = LinearRisk(X, truth, penalty)
        solver.rescale(whole, penalty.C / before.C)
        rows = _hard_rows(whole.gains, truth, _hard_count(whole, truth.size))
        yield _solve_in_stages(solver, whole, rows, tol, max_iter)


def _solve_in_stages(
    solver: Solver, whole: LinearRisk, rows: Ints, tol: float, max_iter: int
) -> Solution:
    """Alternate stages on the hard rows, at first `rows`, with a check on all of them.

    F ignores true negatives, so leaving out easy negatives only leaves out some labellings, and
    the planes stay valid.
    """
    X = whole.X
    step = softening_step(X, whole.C) if X.shape[1] >= _WIDE else None

    def run(risk: LinearRisk, iterations: int) -> None:
        guided = partial(risk.guided, step=step) if step else None
        solver.improve(risk, tol, min(solver.best.n_iter + iterations, max_iter), guided)

    iterations = _FIRST_STAGE
    caution = 1.0
    while not solver.best.meets(tol) and solver.best.n_iter < max_iter:
        checked = solver.best
        if _worth_copying(X, rows):
            risk = LinearRisk(X, whole.truth, whole.penalty, rows)
            run(risk, iterations)
            if solver.confirm(whole, checked) > checked.gap / 10:
                caution *= 1.5  # The rows that were left out mattered.
        else:
            risk = whole
            run(risk, _FULL_STAGE)
        rows = _hard_rows(whole.gains, whole.truth, caution * _hard_count(risk, whole.truth.size))
        iterations = _SHRUNK_STAGE
    return solver.best


def _hard_count(risk: LinearRisk, pairs: int) -> float:
    """How many of all the `pairs` to count as hard, after the last labellings of `risk`."""
    return 2 * max(risk.recent_fp) + _EXTRA_SHARE * pairs


def _hard_rows(gains: Floats, truth: Bools, count: float) -> Ints:
    """The rows that hold a positive, or one of the `count` negatives with the highest scores."""
    negatives = gains[~truth]
    easy = int(max(len(negatives) - count, 0))
    lowest_hard = np.partition(negatives, easy)[easy]
    return np.flatnonzero((truth | (gains >= lowest_hard)).any(axis=1))


def _worth_copying(X: Data, rows: Ints) -> bool:
    share = len(rows) / X.shape[0]
    return bool(share <= _LARGEST_SHARE and _FEWEST_VALUES <= X.size <= _MOST_COPIED_VALUES / share)
