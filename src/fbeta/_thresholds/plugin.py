"""Thresholds through calibration: ``method="plugin"``, and ``"auto"``, which knows when to use it.

The empirical threshold hangs on the few rows beside it. A calibration curve is fitted to all
rows, and to all labels, so the threshold that it implies is steadier (docs/calibration.md).
"""

from dataclasses import replace

import numpy as np

from fbeta._calibration.calibration import check_scores
from fbeta._calibration.fit import Fit, columns_of, fit_curves, positives_of
from fbeta._calibration.odds import logit, sigmoid
from fbeta._core.arrays import is_lazy
from fbeta._core.measure import ratio
from fbeta._core.truth import Labelled
from fbeta._core.types import Bools, Floats, Ints
from fbeta._thresholds.decimals import readable_thresholds
from fbeta._thresholds.empirical import one_threshold
from fbeta._thresholds.fixed import counts_at, each_threshold, pooled, with_thresholds
from fbeta._thresholds.goal import Goal, Unscored
from fbeta._thresholds.rule import Rule
from fbeta._thresholds.search import best_cuts

# With this many positives the empirical threshold is steady, and it assumes less.
_PLENTY = 2000
# A label that a threshold separates perfectly keeps that threshold, given this many positives.
_CONVINCING = 10
# How far, in calibrated log-odds, a threshold may move to become a short decimal.
_LEEWAY = 0.005
_MOST_STEPS = 100
_MOST_SIMULATIONS, _SIMULATED_ITEMS = 15, 1 << 21


def steadier_rule(
    empirical: Rule, data: Labelled, goal: Goal, *, method: str, logits: bool, threads: int
) -> Rule:
    """The rule of `method`, which keeps the `empirical` threshold where it has no better one."""
    check_scores(data.source, logits)
    per_label = isinstance(empirical.threshold, np.ndarray)
    shared = not per_label and (data.sets.count > 1 or data.set_weights is not None)
    if method == "auto" and (shared or is_lazy(data.values)):
        return empirical
    exact = np.atleast_1d(np.asarray(empirical.threshold, np.float64))
    if not is_lazy(data.values):
        data = replace(data, truth=positives_of(data), pos_label=None, known_labels=None)
    everything = pooled(counts_at(data, np.array(-np.inf)), data, per_label)
    positives = everything[0] + everything[2]
    keep = (positives == 0) | (everything[0] + everything[1] == 0)
    if method == "auto":
        perfect = np.atleast_1d((empirical.precision == 1) & (empirical.recall == 1))
        seen = pooled(counts_at(replace(data, weights=None), np.array(-np.inf)), data, per_label)[0]
        keep |= (seen >= _PLENTY) | (perfect & (seen >= (_CONVINCING if per_label else 1)))
    if keep.all():
        return empirical

    fit, columns = fit_curves(data, logits, by_column=per_label), columns_of(data, per_label)
    if shared:
        found = _simulated_threshold(fit, data, goal, threads)
    else:
        found = _readable(fit, logit(_best_probabilities(fit, data, goal)), data, columns)
    if goal.constraints:
        selected = pooled(counts_at(data, found[columns]), data, per_label)
        keep |= ~_meets_constraints(goal, selected, everything, data, per_label)
    return with_thresholds(empirical, np.where(keep, exact, found), data, goal.measure)


def _best_probabilities(fit: Fit, data: Labelled, goal: Goal) -> Floats:
    """For each set, F* / (1 + b), where F* is the best F of expected counts.

    Dinkelbach's iteration: cut at the last value, and compute it anew. It rises to the optimum.
    """
    sample, count = fit.sample, len(data.missed)
    proba = sigmoid(fit.curves.linked(sample.scores, sample.columns))
    in_items = 1 if data.weights is None else sample.weights.sum() / data.weights.sum(dtype=float)
    positives = sample.totals(sample.weights * proba, count) + in_items * data.missed
    best = np.zeros(count)
    for _ in range(_MOST_STEPS):
        selected = sample.weights * (proba >= best[sample.columns])
        size = sample.totals(selected, count) + goal.measure.b * positives
        value = ratio(sample.totals(selected * proba, count), size)
        if np.all(value <= best):
            break
        best = np.maximum(best, value)
    return np.clip(best, 1e-300, None)


def _readable(fit: Fit, log_odds: Floats, data: Labelled, columns: Ints) -> Floats:
    """Short decimals near the scores with these `log_odds`, which make the same cuts."""
    lower, cut, upper = (fit.curves.scores_at(log_odds + side * _LEEWAY) for side in (-1, 0, 1))
    values, columns = data.values.astype(np.float64).ravel(), columns.reshape(-1)
    near = (values >= lower[columns]) & (values <= upper[columns])
    if data.weights is not None:
        near &= data.weights.ravel() > 0
    values, columns = values[near], columns[near]
    above = values >= cut[columns]
    np.maximum.at(lower, columns[~above], values[~above])
    np.minimum.at(upper, columns[above], values[above])
    return readable_thresholds(lower, upper, data.precision)


def _simulated_threshold(fit: Fit, data: Labelled, goal: Goal, threads: int) -> Floats:
    """One threshold for many sets: the median best for labels drawn from the calibration.

    Expected counts would not do here, for the F of a small set is far from linear in them.
    """
    proba = sigmoid(fit.curves.log_odds(data.values, np.array(0)))
    order, rng = data.values.argsort(axis=None, kind="stable"), np.random.default_rng(0)
    draws, found = np.empty(proba.shape), []
    for _ in range(min(_MOST_SIMULATIONS, _SIMULATED_ITEMS // proba.size | 1)):
        draws.flat[order] = rng.random(proba.size)  # By rank, so the order of rows is no matter.
        problem = one_threshold(replace(data, truth=draws < proba), goal, threads)
        cuts, _ = best_cuts(problem, Goal(goal.measure, empty_mean=problem.empty_mean), threads)
        found.append(readable_thresholds(cuts["lower"], cuts["upper"], data.precision)[0])
    return np.sort(found)[[len(found) // 2]]


def _meets_constraints(
    goal: Goal, selected: Floats, everything: Floats, data: Labelled, per_label: bool
) -> Bools:
    """Whether the counts `selected` meet the constraints, for each threshold."""
    sums = np.stack([np.array([tp + fp, tp, fp]).T for tp, fp, _ in (selected, everything)], axis=1)
    absent = np.zeros(data.sets.count) if data.absent is None else data.absent
    unscored = Unscored(everything[2][:, None], each_threshold(absent, data, per_label)[:, None])
    return np.asarray(goal.at_edges(sums, unscored)[:, 0] > -np.inf)
