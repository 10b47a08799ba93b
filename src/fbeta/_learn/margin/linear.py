"""The multivariate SVM on a matrix of rows."""

from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np

from fbeta._core.types import Bools, Data, Floats, Ints
from fbeta._learn.margin.bundle import Plane
from fbeta._learn.margin.inference import FBetaSearch
from fbeta._learn.margin.matrices import linear_scores, weighted_sum
from fbeta._learn.margin.penalty import Penalty
from fbeta._learn.margin.row_space import row_space_path
from fbeta._learn.margin.solver import Solution, Solver, Watcher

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
# Data are wide from this many features up, if they store at most this many features² values.
_WIDE = 1000
_MOST_SQUARES = 5
# A solve is hard if this many planes leave a gap of this share of the objective.
_TRIAL_PLANES = 100
_HARD_GAP = 0.1
# With fewer features, the planes finish even a hard solve sooner than the dual would.
_NARROW = 200


class LinearRisk:
    """C times the largest margin violation, under the F of all (row, label) pairs together."""

    def __init__(self, X: Data, truth: Bools, penalty: Penalty) -> None:
        self.X = X
        self.truth = truth
        self.penalty = penalty
        self.C = penalty.C
        self.signs = penalty.signs(self.truth)
        self.search = FBetaSearch(self.truth.ravel(), penalty.beta)
        self.gains: Floats = np.zeros(self.truth.shape)
        self.recent_fp: deque[int] = deque(maxlen=_FULL_STAGE)
        self._flipped: Floats = np.zeros(self.truth.shape)
        self._pull: Floats = np.zeros((X.shape[1] + 1) * truth.shape[1])

    def __call__(self, w: Floats) -> Plane:
        """The plane that touches the risk at `w`."""
        self.gains = self.signs * linear_scores(self.X, w)
        violation = self.search(self.gains.ravel())
        self.recent_fp.append(violation.fp)
        before = self._flipped
        self._flipped = violation.flipped.reshape(self.truth.shape).astype(float)
        # Successive labellings mostly agree, so only the rows that differ are read again.
        change = self._flipped - before
        if np.count_nonzero(change) < np.count_nonzero(self._flipped):
            self._pull += weighted_sum(self.X, self.signs * change)
        else:
            self._pull = weighted_sum(self.X, self.signs * self._flipped)
        return Plane(self.C * self._pull, self.C * violation.loss)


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
    width = X.shape[1]
    if width >= _WIDE and X.size <= _MOST_SQUARES * width**2:
        yield from row_space_path(X, truth, penalties, tol, max_iter, watch)
        return

    whole = LinearRisk(X, truth, penalties[0])
    start = np.zeros((width + 1) * truth.shape[1])
    solver = Solver(whole, start, penalties[0].at_zero(truth), watch)
    # Until there are scores to judge by, a plain sample of the negatives will do.
    sampled = np.arange(len(truth)) % _FIRST_SAMPLE == 0
    rows: Ints = np.flatnonzero(truth.any(axis=1) | sampled)
    for step, penalty in enumerate(penalties):
        if step > 0:
            whole = LinearRisk(X, truth, penalty)
            solver.rescale(whole, penalty.C / penalties[step - 1].C)
            rows = _hard_rows(whole.gains, truth, _hard_count(whole, truth.size))
        best = _solve_in_stages(solver, whole, rows, tol, max_iter)
        if not best.meets(tol) and best.n_iter < max_iter:
            yield from row_space_path(X, truth, penalties[step:], tol, max_iter, watch, best)
            return
        yield best


def _solve_in_stages(
    solver: Solver, whole: LinearRisk, rows: Ints, tol: float, max_iter: int
) -> Solution:
    """Alternate stages on the hard rows, at first `rows`, with a check on all of them.

    F ignores true negatives, so leaving out easy negatives only leaves out some labellings, and
    the planes stay valid. It gives up on a solve that is better left to the dual.
    """
    X = whole.X
    iterations = _FIRST_STAGE
    caution = 1.0
    while not solver.best.meets(tol) and solver.best.n_iter < max_iter:
        checked = solver.best
        if X.shape[1] >= _NARROW and _is_hard(checked):
            break
        if _worth_copying(X, rows):
            risk = LinearRisk(X[rows], whole.truth[rows], whole.penalty)
            solver.improve(risk, tol, min(checked.n_iter + iterations, max_iter))
            if solver.confirm(whole, checked) > checked.gap / 10:
                caution *= 1.5  # The rows that were left out mattered.
        else:
            risk = whole
            solver.improve(risk, tol, min(checked.n_iter + _FULL_STAGE, max_iter))
        rows = _hard_rows(whole.gains, whole.truth, caution * _hard_count(risk, whole.truth.size))
        iterations = _SHRUNK_STAGE
    return solver.best


def _is_hard(best: Solution) -> bool:
    """Whether the planes crawl, as they do when many rows end exactly on their margin."""
    return best.n_iter >= _TRIAL_PLANES and best.gap > _HARD_GAP * best.objective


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
