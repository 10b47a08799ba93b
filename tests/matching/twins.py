"""Slow and obvious matchings. Nothing here imports from the package."""

from itertools import product
from math import prod

import numpy as np


def is_matching(selected, keys):
    chosen = np.asarray(selected, bool)
    return all(len(set(np.asarray(each)[chosen])) == chosen.sum() for each in keys)


def greedy(scores, keys):
    """Ties go to the lower keys, and then to the earlier row."""
    selected = np.zeros(len(scores), bool)
    for row in sorted(range(len(scores)), key=lambda row: (-scores[row], *(k[row] for k in keys))):
        selected[row] = not any(each[row] in each[selected] for each in keys)
    return selected


def f1(truth, selected, missed=0):
    return 2 * np.sum(truth & selected) / max(truth.sum() + missed + selected.sum(), 1)


def outcomes(size):
    return [np.array(outcome) for outcome in product([False, True], repeat=size)]


def chances(weights, keys):
    """Each pair's chance, if a matching is as likely as the product of its weights."""
    matchings = [each for each in outcomes(len(weights)) if is_matching(each, keys)]
    return np.average(matchings, axis=0, weights=[prod(weights[each]) for each in matchings])


def expected_f1(proba, selected):
    """The labels are independent."""
    truths = outcomes(len(proba))
    return sum(prod(np.where(truth, proba, 1 - proba)) * f1(truth, selected) for truth in truths)
