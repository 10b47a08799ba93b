"""`FBetaSVC`."""

from collections.abc import Sequence

import numpy as np

from fbeta._base.types import Bools
from fbeta._estimators.linear.margin_learner import MarginLearner
from fbeta._estimators.linear.results import Trained
from fbeta._margin.linear import solve_linear
from fbeta._margin.penalty import Penalty
from fbeta._margin.rows import Rows
from fbeta._margin.solver import Solution, is_collapse

_ITERATIONS_PER_LINE = 10


class FBetaSVC(MarginLearner):
    """A linear SVM whose loss is 1 - F-beta of the whole training set.

    This is Joachims' multivariate SVM. Standardise dense features and normalise sparse rows:
    as in any SVM, their scale acts as a factor on `C`.

    Parameters
    ----------
    beta : float, default 1.0
        How many times as much recall matters as precision.
    C : float, default 1.0
        The weight of the loss against ½|w|², on the scale of an ordinary SVM's.
    average : {"auto", "binary", "macro", "micro"}, default "auto"
        "macro" trains and tunes each label or class by itself. "micro" trains all the labels of
        a matrix together, with one threshold. "auto" is "binary" for two classes, else "macro".
    tol : float, default 1e-3
        The duality gap at which to stop, relative to the objective, or to its gain over w = 0 if
        that is less. A gap under 1e-7 of the objective of w = 0 always counts as closed.
    positive_weight : float or "auto", default "auto"
        Scales the positives' scores in the objective. "auto" is 1, unless the optimum is then
        w = 0: it warns, and trains again with negatives / positives.
    tune_threshold : bool, default True
        Whether to tune the threshold on five folds' held-out scores. Otherwise it is 0.
    max_iter : int, default 2000
        The most cutting planes in one solve. Reaching it gives a ``ConvergenceWarning``.
    random_state : int, RandomState or None, default 0
        Shuffles the folds. The solver itself is deterministic.
    verbose : int, default 0
        Whether to print the objective and the gap as they fall.

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_features) or (n_labels, n_features)
        The weights.
    intercept_ : ndarray of shape (1,) or (n_labels,)
        The solver's own intercept, which is regularised like a weight.
    threshold_ : float or ndarray of shape (n_labels,)
        A row is positive when ``x @ coef_ + intercept_ >= threshold_``. This and the next three
        have a value for each label under "macro".
    objective_ : float or ndarray
        The objective at `coef_` and `intercept_`.
    duality_gap_ : float or ndarray
        The most by which `objective_` can exceed the minimum.
    positive_weight_ : float or ndarray
        The positive weight that was used.
    n_iter_ : int
        The iterations of the longest solve, leaving out the folds.
    classes_ : ndarray
        The classes, or the column numbers of a matrix of labels.
    average_ : str
        `average`, with "auto" resolved.
    n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> from fbeta import FBetaSVC
    >>> X, y = [[0.0], [1.0], [2.0], [3.0], [7.0], [8.0], [9.0]], [0, 0, 0, 0, 1, 1, 1]
    >>> FBetaSVC(beta=2).fit(X, y).predict([[1.5], [8.5]])
    array([0, 1])
    """

    def __init__(
        self,
        *,
        beta: float = 1.0,
        C: float = 1.0,
        average: str = "auto",
        tol: float = 1e-3,
        positive_weight: float | str = "auto",
        tune_threshold: bool = True,
        max_iter: int = 2000,
        random_state: int | np.random.RandomState | None = 0,
        verbose: int = 0,
    ) -> None:
        self.beta = beta
        self.C = C
        self.average = average
        self.tol = tol
        self.positive_weight = positive_weight
        self.tune_threshold = tune_threshold
        self.max_iter = max_iter
        self.random_state = random_state
        self.verbose = verbose

    def _solve(self, examples: Rows, truth: Bools, penalty: Penalty, tol: float) -> Trained:
        def watch(best: Solution) -> None:
            if best.n_iter % _ITERATIONS_PER_LINE == 0:
                self._say(_progress(best))

        best = solve_linear(examples.instances, truth, penalty, tol, self.max_iter, watch)
        self._say(f"{_progress(best)}, done")
        converged = best.meets(tol)
        collapsed = converged and is_collapse(best.objective, best.at_zero)
        return Trained(
            w=best.w,
            objectives=np.array([best.objective]),
            n_iter=best.n_iter,
            converged=converged,
            gap=best.gap,
            collapsed=collapsed,
        )

    def _finish(self, models: Sequence[Trained], names: Sequence[object]) -> None:
        self.duality_gap_ = self._each([model.gap for model in models])
        super()._finish(models, names)


def _progress(best: Solution) -> str:
    return f"iteration {best.n_iter}: objective {best.objective:.6g}, gap {best.gap:.3g}"
