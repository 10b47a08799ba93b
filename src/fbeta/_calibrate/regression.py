"""Many small ridge logistic regressions at once, and the evidence for their features."""

from typing import NamedTuple

import numpy as np

from fbeta._calibrate.odds import sigmoid, softplus
from fbeta._calibrate.stacking.kernels import add_derivatives, apply_coefficients
from fbeta._core.types import Bools, Floats, Ints

_MOST_STEPS = 30
_MOST_HALVINGS = 30
# A step that promises each group fewer nats than this is the last. It leaves a tiny fraction.
_CONVERGED = 0.3
_ROUNDING = 1e-9


class Regressions(NamedTuple):
    """Groups of items, each between two `edges` and none empty.

    An item's log-odds are its offset, plus its features times its group's coefficients.
    """

    design: Floats  # A row an item. Single precision is enough, as the sums are in double.
    offsets: Floats
    truth: Bools
    weights: Floats
    edges: Ints

    def log_odds(self, coefficients: Floats) -> Floats:
        """Each item's, given a row of coefficients for each group."""
        products = np.empty(len(self.offsets))
        apply_coefficients(self.design, self.edges, coefficients, products)
        products += self.offsets
        return products

    def losses(self, log_odds: Floats) -> Floats:
        """Each group's log loss."""
        each = self.weights * (softplus(log_odds) - self.truth * log_odds)
        return np.add.reduceat(each, self.edges[:-1])

    def derivatives(self, log_odds: Floats) -> tuple[Floats, Floats]:
        """The gradient and the Hessian of each group's log loss."""
        residuals, variances = residuals_and_variances(log_odds, self.truth, self.weights)
        width = self.design.shape[1]
        gradients = np.zeros((len(self.edges) - 1, width))
        hessians = np.zeros((len(gradients), width, width))
        add_derivatives(self.design, self.edges, residuals, variances, gradients, hessians)
        # Huge weights would round the priors away, and leave collinear features singular.
        diagonal = np.arange(width)
        hessians[:, diagonal, diagonal] *= 1 + _ROUNDING
        return gradients, hessians


def residuals_and_variances(
    log_odds: Floats, truth: Bools, weights: Floats
) -> tuple[Floats, Floats]:
    """The first two derivatives of each item's log loss."""
    proba = sigmoid(log_odds)
    return weights * (proba - truth), weights * proba * (1 - proba)


class Ridge:
    """Regressions whose first features have priors of this `precision`. The rest are on trial."""

    def __init__(self, problem: Regressions, precision: tuple[float, ...]) -> None:
        self._problem = problem
        self._precision = precision
        self._at_zero = problem.derivatives(problem.offsets)

    def evidence(self, penalties: Floats) -> Floats:
        """The log Bayes factor of the features on trial, under each of these penalties."""
        return _log_bayes_factors(*self._at_zero, self._precision, penalties)

    def fit(self, penalty: float) -> Floats:
        """A row of coefficients for each group."""
        pull = np.full(self._problem.design.shape[1], penalty)
        pull[: len(self._precision)] = self._precision
        return _newton(self._problem, pull, *self._at_zero)


def _log_bayes_factors(
    gradients: Floats, hessians: Floats, precision: tuple[float, ...], penalties: Floats
) -> Floats:
    """Exact if the log loss is quadratic in the coefficients."""
    given = slice(len(precision))
    tried = slice(len(precision), None)
    # The first features are integrated out, which leaves the Schur complement.
    explained = np.linalg.solve(
        hessians[:, given, given] + np.diag(precision), hessians[:, given, tried]
    )
    hessian = hessians[:, tried, tried] - hessians[:, tried, given] @ explained
    gradient = gradients[:, None, tried] - gradients[:, None, given] @ explained
    curvatures, directions = np.linalg.eigh(hessian)
    curvatures = np.maximum(curvatures, 0).ravel()
    squares = np.square(gradient @ directions).ravel()
    terms = (
        squares / (curvatures + penalty) - np.log1p(curvatures / penalty) for penalty in penalties
    )
    return np.array([each.sum() / 2 for each in terms])


def _newton(problem: Regressions, pull: Floats, gradients: Floats, hessians: Floats) -> Floats:
    """From coefficients of zero, where the derivatives are those given."""

    def assess(coefficients: Floats) -> tuple[Floats, Floats]:
        """Each item's log-odds, and each group's objective."""
        log_odds = problem.log_odds(coefficients)
        return log_odds, problem.losses(log_odds) + coefficients**2 @ pull / 2

    coefficients = np.zeros_like(gradients)
    value = problem.losses(problem.offsets)
    for _ in range(_MOST_STEPS):
        gradients = gradients + pull * coefficients
        step = _solve(hessians, pull, gradients)
        if np.all((step * gradients).sum(axis=1) / 2 <= _CONVERGED):
            return coefficients - step
        for _ in range(_MOST_HALVINGS):
            log_odds, tried = assess(coefficients - step)
            if not (worse := tried > value * (1 + _ROUNDING)).any():
                break
            step[worse] /= 2
        coefficients = coefficients - step
        value = tried
        gradients, hessians = problem.derivatives(log_odds)
    return coefficients


def _solve(hessians: Floats, pull: Floats, gradients: Floats) -> Floats:
    damped = hessians + np.diag(pull)
    return np.asarray(np.linalg.solve(damped, gradients[..., None])[..., 0])
