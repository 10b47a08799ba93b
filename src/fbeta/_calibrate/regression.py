"""Logistic regression by Newton's method, for many independent groups of items at once.

Every logistic fit of calibration, stacking and set rules goes through `LogisticModel.fit`.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from fbeta._core.arithmetic import sigmoid
from fbeta._core.jit import vector_kernel
from fbeta._core.types import Bools, Floats, Ints

_MOST_STEPS = 100
_MOST_HALVINGS = 60
# The relative error of a summed loss. Smaller changes say nothing about a step.
_LOSS_ROUNDING = 1e-12
# Huge weights would round the prior away, and leave collinear features singular.
_DIAGONAL_MARGIN = 1e-9
_TILE = 128
# Keeps a feature that hardly varies from being blown up by standardising.
_LEAST_SPREAD = 0.05
_INTERCEPT_PRECISION = 0.05


class LogisticModel(ABC):
    """A log loss for each group of items, as a function of that group's row of coefficients."""

    @property
    def group_count(self) -> int:
        return 1

    @abstractmethod
    def predict(self, coefficients: Floats) -> Floats:
        """Return the items' predictions, in whatever form the next two methods need."""

    @abstractmethod
    def losses(self, predictions: Floats) -> Floats:
        """Return each group's log loss."""

    @abstractmethod
    def derivatives(self, coefficients: Floats, predictions: Floats) -> tuple[Floats, Floats]:
        """Return the gradient and the Hessian of each group's log loss."""

    def fit(self, precision: Floats, tolerance: float = 1e-8) -> Floats:
        """Return each group's best coefficients under a Gaussian prior around zero.

        The prior has one `precision` for each coefficient. A step that promises each group fewer
        nats than the `tolerance` is the last, and leaves a tiny fraction of that.
        """

        def evaluate(coefficients: Floats) -> tuple[Floats, Floats]:
            with np.errstate(over="ignore", invalid="ignore"):  # Such a step is then halved.
                predictions = self.predict(coefficients)
                return predictions, self.losses(predictions) + coefficients**2 @ precision / 2

        coefficients = np.zeros((self.group_count, len(precision)))
        predictions, values = evaluate(coefficients)
        for _ in range(_MOST_STEPS):
            gradients, hessians = self.derivatives(coefficients, predictions)
            gradients = gradients + precision * coefficients
            step = self.newton_step(coefficients, gradients, hessians, precision)
            promised = np.einsum("gc,gc->g", step, gradients) / 2
            noise = _LOSS_ROUNDING * (1 + values)
            if np.all(promised <= tolerance + noise):
                return coefficients - step
            acceptable = values + noise
            for _ in range(_MOST_HALVINGS):
                predictions, values = evaluate(coefficients - step)
                has_descended = values <= acceptable
                if has_descended.all():
                    break
                step[~has_descended] /= 2
            coefficients = coefficients - step
        return coefficients

    def newton_step(
        self, coefficients: Floats, gradients: Floats, hessians: Floats, precision: Floats
    ) -> Floats:
        """Return what to subtract from the coefficients. Only the gradients include the prior."""
        return solve_with_prior(hessians, precision, gradients)


@dataclass(frozen=True)
class Regressions(LogisticModel):
    """Plain logistic regressions, one for the items between each two `edges`.

    An item's log-odds are its offset, plus its features times its group's coefficients.
    """

    design: Floats  # A row for each item. Single precision will do, as the sums are in double.
    offsets: Floats
    weights: Floats
    positives: Floats  # The part of each item's weight that is positive.
    edges: Ints

    @property
    def group_count(self) -> int:
        return len(self.edges) - 1

    def predict(self, coefficients: Floats) -> Floats:
        log_odds = np.empty(len(self.offsets))
        _apply_coefficients(self.design, self.offsets, self.edges, coefficients, log_odds)
        return log_odds

    def losses(self, predictions: Floats) -> Floats:
        return sums_between(self.edges, log_losses(predictions, self.weights, self.positives))

    def derivatives(self, coefficients: Floats, predictions: Floats) -> tuple[Floats, Floats]:
        width = self.design.shape[1]
        gradients = np.zeros((self.group_count, width))
        hessians = np.zeros((self.group_count, width, width))
        by_item = residuals_and_variances(predictions, self.weights, self.positives)
        _add_derivatives(self.design, self.edges, *by_item, gradients, hessians)
        return gradients, hessians

    def log_bayes_factors(self, precision: tuple[float, ...], penalties: Floats) -> Floats:
        """Return the evidence for the later features, under each of these precisions for them.

        The first features are in both models, with this `precision`. The result is summed over
        the groups, and is exact if the log loss is quadratic in the coefficients.
        """
        zero = np.zeros((self.group_count, self.design.shape[1]))
        gradients, hessians = self.derivatives(zero, self.offsets)
        given = slice(len(precision))
        tried = slice(len(precision), None)
        # The first features are integrated out, which leaves the Schur complement.
        of_given = _with_prior(hessians[:, given, given], np.array(precision))
        explained = np.linalg.solve(of_given, hessians[:, given, tried])
        hessian = hessians[:, tried, tried] - hessians[:, tried, given] @ explained
        gradient = gradients[:, None, tried] - gradients[:, None, given] @ explained
        curvatures, directions = np.linalg.eigh(hessian)
        curvatures = np.maximum(curvatures, 0).ravel()
        squares = np.square(gradient @ directions).ravel()

        def log_factor(penalty: float) -> float:
            gains = squares / (curvatures + penalty)
            return float(np.sum(gains - np.log1p(curvatures / penalty)) / 2)

        return np.array([log_factor(penalty) for penalty in penalties])


def fit_standardised(columns: Floats, truth: Bools, weights: Floats) -> tuple[Floats, float]:
    """Return the slopes and intercept, under a standard normal prior on the standardised slopes."""
    centre = columns.mean(axis=0)
    spread = columns.std(axis=0) + _LEAST_SPREAD
    design = np.ones((len(columns), 1 + len(centre)))
    design[:, :-1] = (columns - centre) / spread
    one_group = np.array([0, len(design)])
    model = Regressions(design, np.zeros(len(design)), weights, weights * truth, one_group)
    *standardised, intercept = model.fit(np.append(np.ones(len(centre)), _INTERCEPT_PRECISION))[0]
    slopes = standardised / spread
    return slopes, float(intercept - slopes @ centre)


def log_losses(log_odds: Floats, weights: Floats, positives: Floats) -> Floats:
    """Return each item's weighted log loss."""
    # This is `np.logaddexp(0, log_odds)`, in a third of its time.
    losses = np.abs(log_odds)
    np.exp(np.negative(losses, out=losses), out=losses)
    np.log1p(losses, out=losses)
    losses += np.maximum(log_odds, 0)
    losses *= weights
    losses -= positives * log_odds
    return losses


def residuals_and_variances(
    log_odds: Floats, weights: Floats, positives: Floats
) -> tuple[Floats, Floats]:
    """Return the first two derivatives of each item's weighted log loss."""
    proba = sigmoid(log_odds)
    expected = weights * proba
    return expected - positives, expected * (1 - proba)


def sums_between(edges: Ints, values: Floats) -> Floats:
    """Return the sum of the values between each two edges, which may be equal."""
    starts = edges[:-1]
    is_occupied = starts < edges[1:]
    if is_occupied.all():
        return np.add.reduceat(values, starts)
    totals = np.zeros(len(starts))
    totals[is_occupied] = np.add.reduceat(values, starts[is_occupied])
    return totals


def solve_with_prior(hessians: Floats, precision: Floats, gradients: Floats) -> Floats:
    """Solve each group's Newton system, after adding the prior to its Hessian."""
    steps = np.linalg.solve(_with_prior(hessians, precision), gradients[..., None])
    return np.asarray(steps[..., 0])


def _with_prior(hessians: Floats, precision: Floats) -> Floats:
    margins = 1 + _DIAGONAL_MARGIN * np.eye(len(precision))
    return np.asarray(hessians * margins + np.diag(precision))


@vector_kernel
def _apply_coefficients(
    design: Floats, offsets: Floats, edges: Ints, coefficients: Floats, log_odds: Floats
) -> None:
    for group in range(len(edges) - 1):
        for item in range(np.uintp(edges[group]), np.uintp(edges[group + 1])):
            total = offsets[item]
            for feature in range(design.shape[1]):
                total += design[item, feature] * coefficients[group, feature]
            log_odds[item] = total


@vector_kernel
def _add_derivatives(
    design: Floats,
    edges: Ints,
    residuals: Floats,
    variances: Floats,
    gradients: Floats,
    hessians: Floats,
) -> None:
    """Add up each group's ``X.T @ residuals`` and ``X.T @ diag(variances) @ X``."""
    width = design.shape[1]
    tile = np.empty((width, _TILE))  # Transposed, so that the sums run along memory.
    weighted = np.empty(_TILE)
    for group in range(len(edges) - 1):
        for start in range(edges[group], edges[group + 1], _TILE):
            size = min(_TILE, edges[group + 1] - start)
            part = design[start : start + size]
            own_residuals = residuals[start : start + size]
            own_variances = variances[start : start + size]
            for item in range(size):
                for feature in range(width):
                    tile[feature, item] = part[item, feature]
            for feature in range(width):
                total = 0.0
                for item in range(size):
                    total += tile[feature, item] * own_residuals[item]
                    weighted[item] = tile[feature, item] * own_variances[item]
                gradients[group, feature] += total
                for other in range(feature + 1):
                    total = 0.0
                    for item in range(size):
                        total += weighted[item] * tile[other, item]
                    hessians[group, feature, other] += total
                    hessians[group, other, feature] = hessians[group, feature, other]
