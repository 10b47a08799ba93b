"""`FBetaLogisticRegression`. See "The smooth F" in docs/math-training.md."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, softmax

from fbeta._core.types import Bools, Data, Floats
from fbeta._learn.feature_matrix import column_means, linear_scores, weighted_sum
from fbeta._learn.learner import Learner, Trained
from fbeta._learn.margin.examples import Examples
from fbeta._learn.margin.inference import Penalty, loss_scale

_OUT_OF_ITERATIONS = 1  # A status of L-BFGS.

# A loss maps the scores to its value and its gradient in them.
ScoreLoss: TypeAlias = Callable[[Floats], tuple[float, Floats]]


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

    def _train(self, examples: Examples, truth: Bools, penalty: Penalty) -> Trained:
        """Find a local optimum of the smooth F, starting from the maximum-likelihood fit."""
        X = examples.instances
        labels = truth[:, 0]
        centre = column_means(X)  # The intercept is free, so centring only helps the conditioning.
        w = np.zeros(X.shape[1] + 1)
        for loss in (
            partial(log_loss, truth=labels),
            partial(smooth_loss, truth=labels, beta=penalty.beta),
        ):
            result = minimize(
                penalized,
                w,
                args=(X, centre, loss, penalty.C),
                jac=True,
                method="L-BFGS-B",
                options={"maxiter": self.max_iter, "ftol": 1e-9},
            )
            w = result.x
        n_iter = max(result.nit, 1)
        self._say(f"iteration {n_iter}: objective {result.fun:.6g}, done")
        return Trained(
            _uncentred(w, centre),
            penalty,
            objectives=np.array([result.fun]),
            n_iter=n_iter,
            converged=result.status != _OUT_OF_ITERATIONS,
        )


def penalized(
    w: Floats, X: Data, centre: Floats, loss: ScoreLoss, C: float
) -> tuple[float, Floats]:
    """Return ½|w|² + C·loss and its gradient, on the rows less `centre`, with a free intercept."""
    value, slopes = loss(linear_scores(X, _uncentred(w, centre))[:, 0])
    gradient = weighted_sum(X, C * slopes[:, None])
    gradient[:-1] += w[:-1] - gradient[-1] * centre
    return float(w[:-1] @ w[:-1] / 2 + C * value), gradient


def log_loss(scores: Floats, truth: Bools) -> tuple[float, Floats]:
    losses = np.logaddexp(0, np.where(truth, -scores, scores))
    return float(losses.sum()), expit(scores) - truth


def smooth_loss(scores: Floats, truth: Bools, beta: float) -> tuple[float, Floats]:
    """Return the scaled 1 - F and its gradient, with probabilities in place of predictions."""
    proba = expit(scores)
    b = beta**2
    scale = loss_scale(truth, beta)
    denominator = b * np.count_nonzero(truth) + proba.sum()
    smooth_f = (1 + b) * proba[truth].sum() / denominator
    slopes = scale * (smooth_f - (1 + b) * truth) / denominator * proba * (1 - proba)
    return float(scale * (1 - smooth_f)), slopes


def _uncentred(w: Floats, centre: Floats) -> Floats:
    return np.append(w[:-1], w[-1] - centre @ w[:-1])


def rough_logistic(X: Data, truth: Bools, C: float) -> Floats:
    """Fit scikit-learn's ``LogisticRegression(C=C, max_iter=50)``, with the intercept last.

    That class warns when it stops early, and no thread can silence it for itself alone.
    """
    origin = np.zeros(X.shape[1])
    loss = partial(log_loss, truth=truth)
    scale = C * len(truth)

    def mean_objective(w: Floats) -> tuple[float, Floats]:
        value, gradient = penalized(w, X, origin, loss, C)
        return value / scale, gradient / scale

    options = {"maxiter": 50, "maxls": 50, "gtol": 1e-4, "ftol": 64 * np.finfo(float).eps}
    start = np.zeros(X.shape[1] + 1)
    result = minimize(mean_objective, start, jac=True, method="L-BFGS-B", options=options)
    return np.asarray(result.x)
