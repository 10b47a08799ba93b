"""Slow, obvious versions of the scoring conventions and of limits. Nothing here imports fbeta."""

import itertools
import math

import numpy as np


def overlap(truth, predicted, beta=1.0, jaccard=False):
    """NaN if nothing is true and nothing is predicted."""
    tp = np.sum(truth & predicted)
    fp = np.sum(~truth & predicted)
    fn = np.sum(truth & ~predicted)
    hits = tp if jaccard else (1 + beta**2) * tp
    errors = fp + beta**2 * fn
    return hits / (hits + errors) if hits + errors else math.nan


def mean_by_case(cases, zero_division, ignore_empty=False, weights=None):
    """`cases` holds, for each case, a pair of truth and prediction for each of its sets."""
    total = count = 0.0
    for case, weight in zip(cases, weights or itertools.repeat(1), strict=False):
        scores = [overlap(*pair) for pair in case if pair[0].any() or not ignore_empty]
        scores = [zero_division if math.isnan(score) else score for score in scores]
        scores = [score for score in scores if not math.isnan(score)]
        if scores:
            total += weight * np.mean(scores)
            count += weight
    return total / count if count else math.nan


def limited(scores, threshold, least, most):
    """One row's selection."""
    order = sorted(range(len(scores)), key=lambda i: -scores[i])
    chosen = [i for i in order if scores[i] >= threshold]
    chosen += [i for i in order if i not in chosen][: max(0, least - len(chosen))]
    return np.isin(np.arange(len(scores)), chosen[:most])


def outcomes(p, presence=None):
    """Every truth of independent items with its chance, or with this chance of any positive."""
    truths = [np.array(truth) for truth in itertools.product([False, True], repeat=len(p))]
    chances = np.array([np.prod(np.where(truth, p, 1 - p)) for truth in truths])
    if presence is not None:
        chances *= presence / chances[1:].sum()
        chances[0] = 1 - presence
    return list(zip(truths, chances, strict=True))


def expected(p, selected, presence, zero_division, **measure):
    scores = [(overlap(truth, selected, **measure), c) for truth, c in outcomes(p, presence)]
    return sum(c * (zero_division if math.isnan(score) else score) for score, c in scores)


def expected_with_none(p, selected, says_none, presence=None, **measure):
    predicted = np.append(selected, says_none)
    return sum(
        chance * overlap(np.append(truth, not truth.any()), predicted, **measure)
        for truth, chance in outcomes(p, presence)
    )


def selections(size):
    return [np.array(each) for each in itertools.product([False, True], repeat=size)]


def class_average(truth, predicted, counted, average, **measure):
    pairs = [(truth == c, predicted == c) for c in counted]
    if average == "micro":
        return np.nan_to_num(overlap(*map(np.concatenate, zip(*pairs, strict=True)), **measure))
    support = [true.sum() for true, _ in pairs]
    scores = np.nan_to_num([overlap(*pair, **measure) for pair in pairs])
    return np.average(scores, weights=support) if any(support) else 0.0


def expected_class_averages(p, counted, average, **measure):
    """For every prediction of exclusive classes, as a tuple. `p` has a row an item."""
    every = [np.array(each) for each in itertools.product(range(p.shape[1]), repeat=len(p))]
    chances = [p[np.arange(len(p)), truth].prod() for truth in every]
    return {
        tuple(predicted): np.dot(
            chances, [class_average(y, predicted, counted, average, **measure) for y in every]
        )
        for predicted in every
    }
