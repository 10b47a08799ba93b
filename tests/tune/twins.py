"""Thresholds by trying every one, in exact fractions."""

from fractions import Fraction

import numpy as np


def counts(y, selected, weights):
    def total(mask):
        return sum((Fraction(float(w)) for w in weights[mask]), Fraction(0))

    return total(y & selected), total(~y & selected), total(y & ~selected)


def measure(tp, fp, fn, beta=1.0, metric="fbeta", zero_division=0):
    b = Fraction(beta) ** 2
    hits = tp if metric == "jaccard" else (1 + b) * tp
    return hits / (hits + b * fn + fp) if tp + fp + fn else Fraction(zero_division)


def every_cut(y, scores, keys=None, weights=None, missed=None, stored=None, **options):
    """(threshold, score, precision, recall, rate) of each cut, from nothing selected to all."""
    y, scores = np.asarray(y, bool), np.asarray(scores, float)
    keys = np.zeros(len(y), int) if keys is None else np.asarray(keys)
    weights = np.ones(len(y)) if weights is None else np.asarray(weights, float)
    stored = np.ones(len(y), bool) if stored is None else stored
    names = list(dict.fromkeys(keys.tolist())) or [0]
    missed = dict(zip(names, [0] * len(names) if missed is None else missed, strict=True))
    present = [key for key in names if weights[keys == key].any() or missed[key]] or names
    for threshold in [np.inf, *np.unique(scores[(weights > 0) & stored])[::-1]]:
        selected, sets = (scores >= threshold) & stored, []
        for key in present:
            tp, fp, fn = counts(y[keys == key], selected[keys == key], weights[keys == key])
            sets.append((tp, fp, fn + missed[key]))
        tp, fp, fn = map(sum, zip(*sets, strict=True))
        score = sum(measure(*each, **options) for each in sets) / len(sets)
        precision, recall = (
            (tp / (tp + fp) if tp + fp else None),
            (tp / (tp + fn) if tp + fn else None),
        )
        yield threshold, score, precision, recall, (tp + fp) / Fraction(weights.sum() or 1)


def best_cut(y, scores, min_precision=None, min_recall=None, max_rate=None, **options):
    """The best allowed cut that selects least, or None. Constraints are decimal fractions."""
    allowed = [
        (threshold, score, precision, recall)
        for threshold, score, precision, recall, rate in every_cut(y, scores, **options)
        if min_precision is None
        or (precision is not None and precision >= Fraction(str(min_precision)))
        if min_recall is None or recall is None or recall >= Fraction(str(min_recall))
        if max_rate is None or rate <= Fraction(str(max_rate))
    ]
    best = max((cut[1] for cut in allowed), default=0)
    return next((cut for cut in allowed if cut[1] >= best * (1 - Fraction(1, 10**13))), None)


def best_by_sorting(y, scores, weights=None, beta=1.0):
    """The lowest selected score and the F-beta of the best cut, for longer input."""
    order = np.argsort(-scores.astype(float))
    w = np.ones(len(y), np.longdouble) if weights is None else weights[order].astype(np.longdouble)
    y, scores = y[order], scores[order]
    f = (1 + beta**2) * (w * y).cumsum() / (w.cumsum() + beta**2 * (w * y).sum())
    f[:-1][scores[:-1] == scores[1:]] = -1
    at = np.argmax(f >= f.max() * (1 - 1e-13))
    return scores[at], float(f[at])
