"""A logistic model trained on a smooth F. See "The smooth F" in docs/math-training.md."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from fbeta._core.types import Bools, Data, Floats
from fbeta._learn.margin.inference import loss_scale
from fbeta._learn.margin.matrices import linear_scores, weighted_sum

# From scores to a loss and its gradient in them.
ScoreLoss: TypeAlias = Callable[[Floats], tuple[float, Floats]]

_OUT_OF_ITERATIONS = 1


class SmoothFit(NamedTuple):
    """Weights with the intercept last, and how L-BFGS ended."""

    w: Floats
    objective: float
    n_iter: int
    converged: bool


def fit_smooth(X: Data, truth: Bools, C: float, beta: float, max_iter: int) -> SmoothFit:
    """A local optimum of the smooth F, reached from the maximum-likelihood fit."""
    # The intercept is free, so centring changes only the conditioning.
    centre = np.asarray(X.mean(axis=0)).ravel()
    w = np.zeros(X.shape[1] + 1)
    for loss in (partial(log_loss, truth=truth), partial(smooth_loss, truth=truth, beta=beta)):
        result = minimize(
            penalized,
            w,
            args=(X, centre, loss, C),
            jac=True,
            method="L-BFGS-B",
            options={"maxiter": max_iter, "ftol": 1e-9},
        )
        w = result.x
    converged = result.status != _OUT_OF_ITERATIONS
    return SmoothFit(_uncentred(w, centre), float(result.fun), max(result.nit, 1), converged)


def rough_logistic(X: Data, truth: Bools, C: float) -> Floats:
    """The weights of scikit-learn's ``LogisticRegression(C=C, max_iter=50)``, intercept last.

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


def penalized(
    w: Floats, X: Data, centre: Floats, loss: ScoreLoss, C: float
) -> tuple[float, Floats]:
    """½|w|² + C·loss for rows less `centre`, with a free intercept, and its gradient."""
    value, slopes = loss(linear_scores(X, _uncentred(w, centre))[:, 0])
    gradient = weighted_sum(X, C * slopes[:, None])
    gradient[:-1] += w[:-1] - gradient[-1] * centre
    return float(w[:-1] @ w[:-1] / 2 + C * value), gradient


def log_loss(scores: Floats, truth: Bools) -> tuple[float, Floats]:
    """Minus the log-likelihood."""
    losses = np.logaddexp(0, np.where(truth, -scores, scores))
    return float(losses.sum()), expit(scores) - truth


def smooth_loss(scores: Floats, truth: Bools, beta: float) -> tuple[float, Floats]:
    """L·(1 - F), with probabilities in place of the predictions."""
    proba = expit(scores)
    b = beta**2
    scale = loss_scale(truth, beta)
    denominator = b * np.count_nonzero(truth) + proba.sum()
    smooth_f = (1 + b) * proba[truth].sum() / denominator
    slopes = scale * (smooth_f - (1 + b) * truth) / denominator * proba * (1 - proba)
    return float(scale * (1 - smooth_f)), slopes


def _uncentred(w: Floats, centre: Floats) -> Floats:
    return np.append(w[:-1], w[-1] - centre @ w[:-1])
