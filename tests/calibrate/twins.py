"""Slow, obvious versions of the calibration routines."""

import numpy as np
from scipy import optimize, special


def platt(y, scores, new):
    """Platt's fit to his softened targets, by a general-purpose optimiser."""
    positives, negatives = y.sum(), (~y).sum()
    targets = np.where(y, (positives + 1) / (positives + 2), 1 / (negatives + 2))

    def loss(line):
        log_odds = line[0] * scores + line[1]
        return np.sum(np.logaddexp(0, log_odds) - targets * log_odds)

    slope, intercept = optimize.minimize(loss, [1, 0], method="Nelder-Mead", tol=1e-10).x
    return special.expit(slope * new + intercept)


def em_prevalence(proba, before, steps=5000):
    share = before
    for _ in range(steps):
        positive, negative = proba * share / before, (1 - proba) * (1 - share) / (1 - before)
        share = np.mean(positive / (positive + negative))
    return share


def plugin_selection(proba, beta):
    """The top items with the best F of expected counts."""
    ordered = np.sort(proba)[::-1]
    values = [ordered[:k].sum() / (k + beta**2 * proba.sum()) for k in range(1, len(proba) + 1)]
    return proba >= ordered[np.argmax(values)]


def isotonic_rates(found, size):
    """SciPy's fit, which takes one column at a time."""
    return optimize.isotonic_regression(found / size, weights=size).x


def plain_log_odds(document, column, score):
    """What a saved calibration's curves make of one score, by its documentation."""
    if document["clip"]:
        score = np.clip(special.logit(score), *document["clip"])
    line = document["lines"][column]
    link = document["links"][line["link"]]
    inside = np.clip(score, link["knots"][0], link["knots"][-1])
    linked = np.interp(inside, link["knots"], link["log_odds"]) + link["slope"] * (score - inside)
    return line["slope"] * linked + line["intercept"]


def stacked_row(document, row):
    """A saved stack's probabilities for one row, which maps its stored columns to their scores."""
    plain = {at: np.clip(plain_log_odds(document, at, row[at]), -20, 20) for at in row}
    result = {}
    for column, own in plain.items():
        label = document["stack"][column]
        others = {at: value for at, value in plain.items() if at != column}
        excesses = [value - document["stack"][at]["centre"] for at, value in others.items()]
        context = [
            own,
            max([*others.values(), special.logit(1e-4)]),
            np.log(max(sum(map(special.expit, others.values())), 1e-4)),
            np.mean(excesses or [0]),
        ]
        log_odds = label["intercept"] + np.dot(label["context"], context)
        for neighbour, weight in zip(label["neighbours"], label["weights"], strict=True):
            log_odds += weight * special.expit(plain.get(neighbour, -np.inf))
        result[column] = special.expit(log_odds)
    return result


def ridge_logistic(X, y, offsets, weights, precision):
    """The coefficients under a Gaussian prior, by a general-purpose optimiser."""

    def loss(coefficients):
        log_odds = offsets + X @ coefficients
        fit = weights @ (np.logaddexp(0, log_odds) - y * log_odds)
        return fit + precision @ coefficients**2 / 2

    return optimize.minimize(loss, np.zeros(X.shape[1])).x


def gaussian_evidence(gradient, hessian, precision):
    """The log of the mean of exp(-quadratic loss) under a Gaussian prior."""
    posterior = hessian + np.diag(precision)
    volume = np.log(precision).sum() - np.linalg.slogdet(posterior)[1]
    return (gradient @ np.linalg.solve(posterior, gradient) + volume) / 2


def label_scaling(scores, y, weights, channels, count):
    """The slope and each channel's intercept, by a general-purpose optimiser."""

    def loss(parameters):
        log_slope, common, own = parameters[0], parameters[1], parameters[2:]
        log_odds = np.exp(log_slope) * scores / scores.std() + common + own[channels]
        fit = weights @ (np.logaddexp(0, log_odds) - y * log_odds) / weights.mean()
        return fit + 0.05 * parameters @ parameters + own @ own

    log_slope, common, *own = optimize.minimize(loss, np.zeros(2 + count)).x
    return np.exp(log_slope) / scores.std(), np.add(common, own)


def class_scaling(logs, truth, weights, is_present):
    """The slope and each class's bias, by a general-purpose optimiser."""

    def loss(parameters):
        biases = parameters[1:]
        logits = np.where(is_present, np.exp(parameters[0]) * logs + biases[:, None], -np.inf)
        of_truth = special.log_softmax(logits, axis=0)[truth, np.arange(len(truth))]
        fit = -weights @ of_truth / weights.mean()
        return fit + 0.05 * parameters @ parameters + biases @ biases

    log_slope, *biases = optimize.minimize(loss, np.zeros(1 + len(logs))).x
    return np.exp(log_slope), biases
