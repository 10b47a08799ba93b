"""Thresholds through calibration: ``method="plugin"``, and ``"auto"``, which knows when to use it.

The empirical threshold hangs on the few rows beside it. A calibration curve is fitted to all
rows, and to all labels, so the threshold that it implies has less variance (docs/calibration.md).
"""

from dataclasses import replace

import numpy as np

from fbeta._backends.backend import Backend
from fbeta._base.arithmetic import ratio
from fbeta._base.messages import argument
from fbeta._base.types import Array, Bools, Floats
from fbeta._calibration.calibration import check_scores
from fbeta._calibration.curves import Curves
from fbeta._calibration.fit import CurveFit, columns_of, fit_curves
from fbeta._calibration.odds import logit, sigmoid
from fbeta._input.task import LabelledTask
from fbeta._input.truth import LabelledItems
from fbeta._objectives.objective import Confusion
from fbeta._objectives.overlap import Overlap, require_overlap
from fbeta._scoring.counts import count_marks
from fbeta._thresholds.cuts.decimals import readable_thresholds
from fbeta._thresholds.cuts.goals import Goal
from fbeta._thresholds.empirical import Thresholds
from fbeta._thresholds.fixed import (
    assess_thresholds,
    counts_at,
    for_each_threshold,
    sum_by_threshold,
)
from fbeta._thresholds.search import best_cuts
from fbeta._thresholds.shared import single_threshold_search

# With this many positives the empirical threshold is steady, and it assumes less.
_PLENTY = 2000
# A label that a threshold separates perfectly keeps that threshold, given this many positives.
_CONVINCING = 10
# How far, in calibrated log-odds, a threshold may move to become a short decimal.
_LEEWAY = 0.005
_MOST_STEPS = 100
_MOST_SIMULATIONS = 15
_SIMULATED_ITEMS = 1 << 21


def plugin_thresholds(task: LabelledTask, empirical: Thresholds) -> Thresholds:
    """The thresholds of the task's method. Where it has no better one, the `empirical` stays."""
    has_no_plugin = task.floors.confidence is not None or not isinstance(task.objective, Overlap)
    if task.method == "auto" and has_no_plugin:
        return empirical
    objective = require_overlap(task.objective, argument("method", task.method))
    check_scores(task.values, task.logits)
    if task.method == "auto" and (_is_shared(task) or not task.values.is_in_memory):
        return empirical
    keep = _keeps_empirical(task, empirical)
    if keep.all():
        return empirical

    task.values.in_memory("calibration")
    task = task.with_boolean_truth()
    fit = fit_curves(task, by_column=task.per_label)
    if _is_shared(task):
        found = _simulated_threshold(task, fit.curves)
    else:
        found = _short_decimals(task, fit.curves, logit(_best_probabilities(task, fit, objective)))
    keep |= _breaks_floors(task, found)
    return assess_thresholds(task, np.where(keep, empirical.values, found))


def _is_shared(task: LabelledTask) -> bool:
    """Whether the score is a mean over sets that have one threshold."""
    weighs_sets = task.truth.weights is not None and not task.sets.spans_rows
    return not task.per_label and (task.sets.count > 1 or weighs_sets)


def _keeps_empirical(task: LabelledTask, empirical: Thresholds) -> Bools:
    """The thresholds that calibration cannot improve or, under "auto", is unlikely to."""
    everything = _select_everything(task, task.labelled_items())
    keep: Bools = (everything.positives == 0) | (everything.selected == 0)
    if task.method == "plugin":
        return keep
    unweighted = replace(task, truth=replace(task.truth, weights=None))
    positives_seen = _select_everything(task, unweighted.labelled_items()).tp
    is_perfect = (empirical.precision == 1) & (empirical.recall == 1)
    convincing = _CONVINCING if task.per_label else 1
    keep |= positives_seen >= _PLENTY
    keep |= is_perfect & (positives_seen >= convincing)
    return keep


def _select_everything(task: LabelledTask, data: LabelledItems) -> Confusion:
    """For each threshold, the counts if it were -inf."""
    counts = count_marks(data, task.values.mark_items(_everything, np.zeros(())))
    return for_each_threshold(task, data, counts.confusion)


def _everything(scores: Backend, _: Array) -> Bools:
    return np.ones(scores.items.shape, bool)


def _breaks_floors(task: LabelledTask, thresholds: Floats) -> Bools:
    if not task.floors.given:
        return np.zeros(len(thresholds), bool)
    data = task.labelled_items()
    counts = for_each_threshold(task, data, counts_at(task, data, thresholds).confusion)
    absent = sum_by_threshold(task, data, data.unscored.absent)
    everything = _select_everything(task, data).selected + absent
    return task.floors.broken_by(counts, counts.selected, everything)


def _best_probabilities(task: LabelledTask, fit: CurveFit, objective: Overlap) -> Floats:
    """For each set, F* / (1 + b), where F* is the best F of expected counts.

    Dinkelbach's iteration: cut at the last value, and compute it anew. It rises to the optimum.
    """
    data = task.labelled_items()
    sample = fit.sample
    count = data.sets.count
    proba = sigmoid(fit.curves.linked(sample.scores, sample.columns))
    missed = data.unscored.positives
    if data.items.weights is not None:  # The sample has rescaled the weights.
        missed = missed * (sample.weights.sum() / data.items.weights.sum(dtype=float))
    positives = sample.totals(sample.weights * proba, count) + missed

    best = np.zeros(count)
    for _ in range(_MOST_STEPS):
        selected = sample.weights * (proba >= best[sample.columns])
        denominator = sample.totals(selected, count) + objective.b * positives
        value = ratio(sample.totals(selected * proba, count), denominator)
        if np.all(value <= best):
            break
        best = np.maximum(best, value)
    return np.clip(best, 1e-300, None)


def _short_decimals(task: LabelledTask, curves: Curves, log_odds: Floats) -> Floats:
    """Short decimals near the scores with these `log_odds`, which make the same cuts."""
    cut = curves.scores_at(log_odds)
    lower = curves.scores_at(log_odds - _LEEWAY)
    upper = curves.scores_at(log_odds + _LEEWAY)

    items = task.labelled_items().items
    values = items.values.astype(np.float64).ravel()
    columns = columns_of(task, task.per_label).reshape(-1)
    near = (values >= lower[columns]) & (values <= upper[columns])
    if items.weights is not None:
        near &= items.weights.ravel() > 0
    values = values[near]
    columns = columns[near]
    # The leeway ends at the nearest score on either side.
    above = values >= cut[columns]
    np.maximum.at(lower, columns[~above], values[~above])
    np.minimum.at(upper, columns[above], values[above])
    return readable_thresholds(lower, upper, task.values.precision)


def _simulated_threshold(task: LabelledTask, curves: Curves) -> Floats:
    """One threshold for many sets: the median best for labels drawn from the calibration.

    Expected counts would not do here, for the F of a small set is far from linear in them.
    """
    data = task.labelled_items()
    scores = data.items.values
    proba = sigmoid(curves.log_odds(scores, np.array(0)))
    order = scores.argsort(axis=None, kind="stable")
    rng = np.random.default_rng(0)
    draws = np.empty(proba.shape)
    found = []
    for _ in range(min(_MOST_SIMULATIONS, _SIMULATED_ITEMS // proba.size | 1)):
        draws.flat[order] = rng.random(proba.size)  # By rank, so the order of rows is no matter.
        simulated = data._replace(items=data.items._replace(truth=draws < proba))
        search = single_threshold_search(simulated, task.objective, task.thread_count)
        cuts, _ = best_cuts(search, Goal(task.objective, baseline=search.baseline))
        found.append(readable_thresholds(cuts.lower, cuts.upper, task.values.precision)[0])
    return np.sort(found)[[len(found) // 2]]
