"""`FBetaLogisticRegression`."""

import numpy as np
from scipy.special import expit, softmax

from fbeta._core.types import Bools, Data, Floats
from fbeta._learn.linear.learner import Learner
from fbeta._learn.linear.results import Choice, Trained
from fbeta._learn.margin.rows import Rows
from fbeta._learn.margin.smooth import fit_smooth


class FBetaLogisticRegression(Learner):
    """A logistic model that maximises a smooth F-beta in place of the likelihood.

    This is Jansche's learner. Its objective is not convex, so training starts from the
    maximum-likelihood fit. The threshold is then tuned on five folds' held-out scores. Several
    labels or classes are trained one by one, for macro-F.

    Parameters
    ----------
    beta : float, default 1.0
        How many times as much recall matters as precision.
    C : float, default 1.0
        The weight of the loss against ½‖w‖². The intercept is not regularised.
    standardize : bool or "auto", default "auto"
        As in `FBetaSVC`.
    max_iter : int, default 1000
        The most L-BFGS iterations. Reaching it gives a ``ConvergenceWarning``.
    random_state : int, RandomState or None, default 0
        Shuffles the folds.
    verbose : int, default 0
        Whether to print each model's objective as it ends.

    Attributes
    ----------
    coef_, intercept_, threshold_, objective_, n_iter_, classes_, average_
        As in `FBetaSVC`. The threshold is on the scale of the log-odds.
    n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> from fbeta import FBetaLogisticRegression
    >>> X, y = [[0.0], [1.0], [2.0], [3.0], [7.0], [8.0], [9.0]], [0, 0, 0, 0, 1, 1, 1]
    >>> FBetaLogisticRegression().fit(X, y).predict([[1.5], [8.5]])
    array([0, 1])
    """

    def __init__(
        self,
        *,
        beta: float = 1.0,
        C: float = 1.0,
        standardize: bool | str = "auto",
        max_iter: int = 1000,
        random_state: int | np.random.RandomState | None = 0,
        verbose: int = 0,
    ) -> None:
        self.beta = beta
        self.C = C
        self.standardize = standardize
        self.max_iter = max_iter
        self.random_state = random_state
        self.verbose = verbose

    def predict_proba(self, X: Data) -> Floats:
        """Soft decisions in [0, 1] that agree with `predict`.

        Training for F does not calibrate them: pass `decision_function` through
        `fbeta.calibrate` before treating them as probabilities.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The examples.

        Returns
        -------
        ndarray of shape (n_samples, n_classes) or (n_samples, n_labels)
        """
        margins = self.decision_function(X)
        if margins.ndim == 1:
            return np.column_stack([expit(-margins), expit(margins)])
        if self._off_and_on is None:
            return np.asarray(softmax(margins, axis=1))
        return np.asarray(expit(margins))

    def _train(
        self, examples: Rows, truth: Bools, choice: Choice, whole: Trained | None
    ) -> Trained:
        model = fit_smooth(
            examples.instances, truth[:, 0], choice.C, float(self.beta), self.max_iter
        )
        self._say(f"iteration {model.n_iter}: objective {model.objective:.6g}, done")
        return Trained(
            w=model.w,
            objectives=np.array([model.objective]),
            n_iter=model.n_iter,
            converged=model.converged,
        )
