"""The multivariate SVM on a matrix of rows."""

from collections import deque

import numpy as np

from fbeta._core.types import Bools, Data, Floats, Ints
from fbeta._margin.bundle import Plane
from fbeta._margin.inference import FBetaSearch
from fbeta._margin.penalty import Penalty
from fbeta._margin.rows import linear_scores, weighted_sum
from fbeta._margin.solver import Solution, Solver, Watcher

_FULL_STAGE, _SHRUNK_STAGE = 4, 15
_LARGEST_SHARE = 0.6
_MOST_COPIED_VALUES = 25_000_000
_FEWEST_NEGATIVES = 500


class LinearRisk:
    """C times the largest margin violation, under the F of all (row, label) pairs together."""

    def __init__(self, X: Data, truth: Bools, penalty: Penalty) -> None:
        self.X, self.C, self.signs = X, penalty.C, penalty.signs(truth)
        self.search = FBetaSearch(truth.ravel(), penalty.beta)
        self.gains: Floats = np.zeros(truth.shape)
        self.recent_fp: deque[int] = deque(maxlen=_FULL_STAGE)
        self._flipped = np.zeros(truth.shape, dtype=bool)
        self._pull: Floats = np.zeros((X.shape[1] + 1) * truth.shape[1])

    def __call__(self, w: Floats) -> Plane:
        """The plane that touches the risk at `w`."""
        self.gains = self.signs * linear_scores(self.X, w)
        violation = self.search(self.gains.ravel())
        self.recent_fp.append(violation.fp)
        flipped = violation.flipped.reshape(self.gains.shape)
        # Successive labellings mostly agree, so only the rows that differ are read again.
        change = np.subtract(flipped, self._flipped, dtype=float)
        self._pull += weighted_sum(self.X, self.signs * change)
        self._flipped = flipped
        return Plane(self.C * self._pull, self.C * violation.loss)


def solve_linear(
    X: Data, truth: Bools, penalty: Penalty, tol: float, max_iter: int, watch: Watcher | None = None
) -> Solution:
    """Minimise the objective for a (rows, labels) truth, from w = 0.

    F ignores true negatives, so leaving out easy negatives only leaves out some labellings, and
    the planes stay valid. Stages on the hard rows alternate with a check on all of them.
    """
    risk = LinearRisk(X, truth, penalty)
    start = np.zeros((X.shape[1] + 1) * truth.shape[1])
    solver = Solver(risk, start, penalty.at_zero(truth), watch)
    solver.improve(risk, tol, min(_FULL_STAGE, max_iter))
    recent_fp, spare = risk.recent_fp, 2.0
    while not solver.best.meets(tol) and solver.best.n_iter < max_iter:
        checked = solver.best
        rows = _hard_rows(risk.gains, truth, spare * max(recent_fp) + _FEWEST_NEGATIVES)
        if len(rows) > _LARGEST_SHARE * len(truth) or _values(X, rows) > _MOST_COPIED_VALUES:
            solver.improve(risk, tol, min(checked.n_iter + _FULL_STAGE, max_iter))
            recent_fp = risk.recent_fp
            continue
        shrunk = LinearRisk(X[rows], truth[rows], penalty)
        solver.improve(shrunk, tol, min(checked.n_iter + _SHRUNK_STAGE, max_iter))
        recent_fp = shrunk.recent_fp
        del shrunk
        if not solver.confirm(risk, checked):
            spare *= 2
    return solver.best


def _hard_rows(gains: Floats, truth: Bools, count: float) -> Ints:
    """The rows that hold a positive, or one of the `count` negatives with the highest scores."""
    negatives = gains[~truth]
    easy = int(max(len(negatives) - count, 0))
    return np.flatnonzero((truth | (gains >= np.partition(negatives, easy)[easy])).any(axis=1))


def _values(X: Data, rows: Ints) -> float:
    """About how many stored values these rows hold."""
    return float(X.size / X.shape[0] * len(rows))
