"""The multivariate SVM on a matrix of rows, solved in the primal by cutting planes.

Problems that suit the dual better are handed to it. See "Wide data" in docs/math-training.md.
"""

from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np

from fbeta._core.types import Bools, Data, Floats, Ints
from fbeta._learn.feature_matrix import linear_scores, weighted_sum
from fbeta._learn.margin.cutting_planes import CuttingPlanes, Plane, Solution, Watcher
from fbeta._learn.margin.dual import dual_path
from fbeta._learn.margin.inference import FBetaSearch, Penalty

# The hard rows are chosen again after so many iterations: at first, on a subset, and on all rows.
_FIRST_STAGE = 8
_SHRUNK_STAGE = 12
_FULL_STAGE = 4
# The first stage takes one row in this many, and the positives.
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


def linear_path(
    X: Data,
    truth: Bools,
    penalties: Sequence[Penalty],
    tol: float,
    max_iter: int,
    watch: Watcher | None = None,
) -> Iterator[Solution]:
    """Minimise the objective for a (rows, labels) truth, under penalties that differ only in C.

    The first solve starts from w = 0, and each later one from the point and the planes of the last.
    """
    width = X.shape[1]
    if width >= _WIDE and X.size <= _MOST_SQUARES * width**2:
        yield from dual_path(X, truth, penalties, tol, max_iter, watch)
        return

    whole = _LinearRisk(X, truth, penalties[0])
    start = np.zeros((width + 1) * truth.shape[1])
    solver = CuttingPlanes(whole, start, penalties[0].at_zero(truth), watch)
    # Until there are scores to judge by, a plain sample of the negatives will do.
    sampled = np.arange(len(truth)) % _FIRST_SAMPLE == 0
    rows: Ints = np.flatnonzero(truth.any(axis=1) | sampled)
    for step, penalty in enumerate(penalties):
        if step > 0:
            whole = _LinearRisk(X, truth, penalty)
            solver.rescale(whole, penalty.C / penalties[step - 1].C)
            rows = _hard_rows(whole.gains, truth, _hard_pair_count(whole, truth.size))
        best = _solve_in_stages(solver, whole, rows, tol, max_iter)
        if not best.meets(tol) and best.n_iter < max_iter:
            yield from dual_path(X, truth, penalties[step:], tol, max_iter, watch, best)
            return
        yield best


class _LinearRisk:
    """C times the largest margin violation, under the F of all (row, label) pairs together."""

    def __init__(self, X: Data, truth: Bools, penalty: Penalty) -> None:
        self.X = X
        self.truth = truth
        self.penalty = penalty
        self.signs = penalty.signs(self.truth)
        self.search = FBetaSearch(self.truth.ravel(), penalty.beta)
        self.gains: Floats = np.zeros(self.truth.shape)
        self.recent_fp: deque[int] = deque(maxlen=_FULL_STAGE)
        self._flipped: Floats = np.zeros(self.truth.shape)
        self._slope: Floats = np.zeros((X.shape[1] + 1) * truth.shape[1])

    def __call__(self, w: Floats) -> Plane:
        """Return the plane that touches the risk at `w`."""
        self.gains = self.signs * linear_scores(self.X, w)
        violation = self.search(self.gains.ravel())
        self.recent_fp.append(violation.fp)
        before = self._flipped
        self._flipped = violation.flipped.reshape(self.truth.shape).astype(float)
        # Successive labellings mostly agree, so only the rows that differ are read again.
        change = self._flipped - before
        if np.count_nonzero(change) < np.count_nonzero(self._flipped):
            self._slope += weighted_sum(self.X, self.signs * change)
        else:
            self._slope = weighted_sum(self.X, self.signs * self._flipped)
        return Plane(self.penalty.C * self._slope, self.penalty.C * violation.loss)


def _solve_in_stages(
    solver: CuttingPlanes, whole: _LinearRisk, rows: Ints, tol: float, max_iter: int
) -> Solution:
    """Alternate stages on the hard rows, which are `rows` at first, with a check on all rows.

    F ignores true negatives, so leaving out easy negatives only leaves out some labellings, and the
    planes stay valid. A solve that is better left to the dual is returned unfinished.
    """
    X = whole.X
    iterations = _FIRST_STAGE
    spare_factor = 1.0
    while not solver.best.meets(tol) and solver.best.n_iter < max_iter:
        checked = solver.best
        if X.shape[1] >= _NARROW and _is_crawling(checked):
            break
        if _worth_copying(X, rows):
            risk = _LinearRisk(X[rows], whole.truth[rows], whole.penalty)
            solver.improve(risk, tol, min(checked.n_iter + iterations, max_iter))
            if solver.confirm(whole, checked) > checked.gap / 10:
                spare_factor *= 1.5  # The rows that were left out mattered.
        else:
            risk = whole
            solver.improve(risk, tol, min(checked.n_iter + _FULL_STAGE, max_iter))
        count = spare_factor * _hard_pair_count(risk, whole.truth.size)
        rows = _hard_rows(whole.gains, whole.truth, count)
        iterations = _SHRUNK_STAGE
    return solver.best


def _is_crawling(best: Solution) -> bool:
    """Tell whether progress is slow, as it is when many rows end exactly on their margin."""
    return best.n_iter >= _TRIAL_PLANES and best.gap > _HARD_GAP * best.objective


def _hard_pair_count(risk: _LinearRisk, pairs: int) -> float:
    """Estimate how many of the `pairs` are hard, from the recent labellings of `risk`."""
    return 2 * max(risk.recent_fp) + _EXTRA_SHARE * pairs


def _hard_rows(gains: Floats, truth: Bools, count: float) -> Ints:
    """Return the rows that hold a positive, or one of the `count` highest-scoring negatives."""
    negatives = gains[~truth]
    easy = int(max(len(negatives) - count, 0))
    lowest_hard = np.partition(negatives, easy)[easy]
    return np.flatnonzero((truth | (gains >= lowest_hard)).any(axis=1))


def _worth_copying(X: Data, rows: Ints) -> bool:
    share = len(rows) / X.shape[0]
    if share > _LARGEST_SHARE:
        return False
    return bool(_FEWEST_VALUES <= X.size <= _MOST_COPIED_VALUES / share)
