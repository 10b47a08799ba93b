"""Slow, obvious versions of the training objectives, by enumeration."""

from itertools import product

import numpy as np
from scipy.optimize import minimize


def labellings(n):
    return [np.array(bits, dtype=bool) for bits in product([False, True], repeat=n)]


def scaled_loss(y, guess, beta, loss=None):
    b = beta**2
    tp, fp, fn, tn = (
        np.sum(a & c) for a, c in [(y, guess), (~y, guess), (y, ~guess), (~y, ~guess)]
    )
    lost = loss(tp, fp, fn, tn) if loss else 1 - (1 + b) * tp / ((1 + b) * tp + b * fn + fp)
    return (1 + b) * y.sum() * lost


def worst_value(y, gains, beta, loss=None):
    return max(
        scaled_loss(y, guess, beta, loss) + gains[guess != y].sum() for guess in labellings(len(y))
    )


def worst_value_by_counts(y, gains, beta):
    """The same from every pair of counts, for inputs too long to enumerate."""
    b, total = beta**2, y.sum()
    by_fn = np.cumsum([0, *sorted(gains[y], reverse=True)])[:, None]
    by_fp = np.cumsum([0, *sorted(gains[~y], reverse=True)])
    tp, fp = total - np.arange(len(by_fn))[:, None], np.arange(len(by_fp))
    return np.max((1 + b) * total * (1 - (1 + b) * tp / (b * total + tp + fp)) + by_fn + by_fp)


def linear_objective(w, scores, y, C, beta, weight):
    return w @ w / 2 + C * worst_value_by_counts(y, np.where(y, -weight, 1) * scores, beta)


def quadratic_programme(features, y, C, beta, weight):
    """The minimum of ½|w|² + C·slack, with one constraint for each labelling, by SLSQP."""
    guesses = labellings(len(y))
    costs = np.where(y, weight, 1.0)
    slopes = np.array([(costs * (1.0 * guess - y)) @ features for guess in guesses])
    losses = np.array([scaled_loss(y, guess, beta) for guess in guesses])
    matrix = np.column_stack([-slopes, np.ones(len(guesses))])
    w = minimize(
        lambda x: x[:-1] @ x[:-1] / 2 + C * x[-1],
        np.append(np.zeros(features.shape[1]), losses.max() + 1),
        jac=lambda x: np.append(x[:-1], C),
        constraints={"type": "ineq", "fun": lambda x: matrix @ x - losses, "jac": lambda x: matrix},
        method="SLSQP",
        options={"ftol": 1e-12, "maxiter": 500},
    ).x[:-1]
    return w @ w / 2 + C * np.max(losses + slopes @ w)


def proximal_step(y, gains, guide, steps, beta):
    """The shares and the mean loss of the best mixture of all the labellings, by SLSQP."""
    flips = np.array(labellings(len(y)))
    losses = np.array([scaled_loss(y, y ^ flipped, beta) for flipped in flips])

    def cost(weights):
        moves = weights @ flips - guide
        value = moves @ (moves / steps) / 2 - weights @ (losses + flips @ gains)
        return value, flips @ (moves / steps - gains) - losses

    weights = minimize(
        cost,
        np.full(len(flips), 1 / len(flips)),
        jac=True,
        bounds=[(0, 1)] * len(flips),
        constraints={"type": "eq", "fun": lambda x: x.sum() - 1, "jac": np.ones_like},
        method="SLSQP",
        options={"ftol": 1e-12, "maxiter": 100},
    ).x
    return weights @ flips, weights @ losses


def latent_objective(w, phi, y, C, beta, weight, loss=None):
    """`phi[i, label, h]` is a feature vector. Every labelling meets every joint latent choice."""
    costs, items = np.where(y, weight, 1.0), np.arange(len(y))
    choices = list(product(range(phi.shape[2]), repeat=len(y)))

    def best(labels):
        return max(costs @ phi[items, labels.astype(int), list(h)] @ w for h in choices)

    worst = max(scaled_loss(y, guess, beta, loss) + best(guess) for guess in labellings(len(y)))
    return w @ w / 2 + C * (worst - best(y))


def smooth_objective(w, X, y, C, beta):
    p, b = 1 / (1 + np.exp(-X @ w[:-1] - w[-1])), beta**2
    smooth_f = (1 + b) * (p @ y) / (b * y.sum() + p.sum())
    return w[:-1] @ w[:-1] / 2 + C * (1 + b) * y.sum() * (1 - smooth_f)


def hinge_dual(X, signs, C):
    """The dual shares of an ordinary SVM with a regularised intercept, by L-BFGS."""
    gram = C * np.outer(signs, signs) * (X @ X.T + 1)
    return minimize(
        lambda z: (z @ gram @ z / 2 - z.sum(), gram @ z - 1),
        np.zeros(len(X)),
        jac=True,
        bounds=[(0, 1)] * len(X),
        options={"ftol": 1e-15, "gtol": 1e-10},
    ).x
