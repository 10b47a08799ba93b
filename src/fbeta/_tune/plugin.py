"""Thresholds through calibration: ``method="plugin"``, and ``"auto"``, which knows when to use it.

The empirical threshold hangs on the few rows beside it. A calibration curve is fitted to all
rows, and to all labels, so the threshold that it implies has less variance (docs/calibration.md).
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from fbeta._calibrate.curve_fit import CurveFit, fit_curves, identity_fit
from fbeta._calibrate.curves import Curves
from fbeta._calibrate.odds import logit, sigmoid
from fbeta._calibrate.sample import Sample, check_scores
from fbeta._core.arithmetic import ratio
from fbeta._core.constraints import NO_ITEM_LIMITS
from fbeta._core.measures import Confusion, Overlap, require_overlap
from fbeta._core.messages import argument
from fbeta._core.types import Bools, Floats
from fbeta._data.task import LabelledTask
from fbeta._tune.cuts.best_cut import Goal, readable_thresholds
from fbeta._tune.cuts.by_sorting import meet_floors
from fbeta._tune.cuts.cut_search import best_cuts, single_threshold_search
from fbeta._tune.fixed import Thresholds, assess_thresholds

# With this many positives the empirical threshold is steady, and it assumes less.
_PLENTY = 2000
# A label that a threshold separates perfectly keeps that threshold, given this many positives.
_CONVINCING = 10
# A label without positives borrows as many items from all labels as hold this many positives.
_BORROWED_POSITIVES = 1.0
# How far, in calibrated log-odds, a threshold may move to become a short decimal.
_LEEWAY = 0.005
# Limits on items change what a cut is worth, so all labels' cuts then try these moves in log-odds.
_SHIFTS = (-0.5, 0.5, -1, 1, -2, 2, -4, -8)
_MOST_STEPS = 100
_MOST_SIMULATIONS = 15
_SIMULATED_ITEMS = 1 << 21


class _Loan(NamedTuple):
    """A share of all labels' items, for a label without positives or scores to count as its own.

    Its own few, low scores would put its cut so low that it selects junk. These show it what a hit
    looks like. A label whose positives were all missed gets none: its cut should be low.
    """

    shares: Floats  # For each label.
    proba: Floats  # Ascending.
    weights: Floats  # In all from each of those up, and then 0.
    hits: Floats  # Likewise, as expected.

    @classmethod
    def of(cls, sample: Sample, proba: Floats, missed: Floats) -> Self:
        """The loan from a sample with these probabilities, whose labels `missed` so many."""
        is_needy = (sample.totals(sample.positives) + missed == 0) | (sample.sizes == 0)
        positives = sample.weights @ proba + missed.sum()
        order = np.argsort(proba) if is_needy.any() else np.empty(0, np.intp)
        weights = np.append(sample.weights[order], 0)
        hits = weights * np.append(proba[order], 0)
        return cls(
            shares=ratio(is_needy * _BORROWED_POSITIVES, positives),
            proba=proba[order],
            weights=weights[::-1].cumsum()[::-1],
            hits=hits[::-1].cumsum()[::-1],
        )

    def from_cuts_up(self, cuts: Floats) -> tuple[Floats, Floats]:
        """The weight and the expected hits that each label's cut selects of its loan."""
        first = np.searchsorted(self.proba, cuts)
        return self.shares * self.weights[first], self.shares * self.hits[first]


def plugin_thresholds(
    task: LabelledTask, empirical: Thresholds, curves: CurveFit | None = None
) -> Thresholds:
    """The thresholds of the task's method. Where it has no better one, the `empirical` stays.

    `curves` are those of the task's labels, if they are at hand.
    """
    has_no_plugin = task.floors.confidence is not None or not isinstance(task.objective, Overlap)
    if task.method == "auto" and has_no_plugin:
        return empirical
    objective = require_overlap(task.objective, argument("method", task.method))
    check_scores(task.values, task.logits)
    if task.method == "auto" and (_is_shared(task) or not task.values.is_in_memory):
        return empirical

    def calibrate(checked: LabelledTask) -> CurveFit:
        return curves or fit_curves(checked, by_column=task.per_label)

    return _improved(task, empirical, objective, calibrate)


def borrows(task: LabelledTask) -> bool:
    """Whether a label without positives gets a threshold from the others, if any has a hit."""
    can_calibrate = isinstance(task.objective, Overlap) and task.values.is_in_memory
    return task.method != "empirical" and task.per_label and can_calibrate and not task.floors.given


def thresholds_of_probabilities(
    task: LabelledTask, empirical: Thresholds, objective: Overlap
) -> Thresholds:
    """As under "auto", for scores that are calibrated already."""
    if _is_shared(task):
        return empirical
    return _improved(task, empirical, objective, partial(identity_fit, by_column=task.per_label))


def _improved(
    task: LabelledTask,
    empirical: Thresholds,
    objective: Overlap,
    calibrate: Callable[[LabelledTask], CurveFit],
) -> Thresholds:
    keep = _keeps_empirical(task, empirical)
    if keep.all():
        return empirical

    task.values.in_memory("calibration")
    task = task.with_boolean_truth()
    fit = calibrate(task)

    def assess(found: Floats) -> Thresholds:
        return assess_thresholds(task, np.where(keep, empirical.values, found))

    if _is_shared(task):
        found = assess(_simulated_threshold(task, fit.curves))
    else:
        log_odds = logit(_best_probabilities(task, fit, objective))
        found = assess(_short_decimals(task, fit.curves, log_odds))
        if _is_bound_by_limits(task, found):
            moved = (assess(_short_decimals(task, fit.curves, log_odds + by)) for by in _SHIFTS)
            found = max(found, *moved, key=lambda each: each.score)
    breaks_floors = _breaks_floors(task, found)
    if not breaks_floors.any():
        return found
    return assess(np.where(breaks_floors, empirical.values, found.values))


def _is_bound_by_limits(task: LabelledTask, found: Thresholds) -> bool:
    """Whether limits on items change what these thresholds select."""
    if not task.item_limits.given:
        return False
    unlimited = assess_thresholds(replace(task, item_limits=NO_ITEM_LIMITS), found.values)
    return not np.array_equal(unlimited.counts, found.counts)


def _is_shared(task: LabelledTask) -> bool:
    """Whether the score is a mean over sets that have one threshold."""
    weighs_sets = task.truth.weights is not None and not task.sets.spans_rows
    return not task.per_label and (task.sets.count > 1 or weighs_sets)


def _keeps_empirical(task: LabelledTask, empirical: Thresholds) -> Bools:
    """The thresholds that calibration cannot improve or, but for "plugin", is unlikely to."""
    if task.item_limits.given and not task.per_label:
        # The calibration is of all items, whereas the threshold decides only those within limits.
        return np.ones(1, bool)
    everything = _select_everything(task)
    keep: Bools = (everything.positives == 0) | (everything.selected == 0)
    if borrows(task) and everything.tp.any():
        keep[:] = False
    if task.method == "plugin":
        return keep
    positives_seen = everything.tp
    if task.truth.weights is not None:
        is_drawn = (task.truth.weights > 0).astype(np.float64)
        unweighted = replace(task, truth=replace(task.truth, weights=is_drawn))
        positives_seen = _select_everything(unweighted).tp
    is_perfect = (empirical.counts.precision == 1) & (empirical.counts.recall == 1)
    convincing = _CONVINCING if task.per_label else 1
    keep |= positives_seen >= _PLENTY
    keep |= is_perfect & (positives_seen >= convincing)
    return keep


def _select_everything(task: LabelledTask) -> Confusion:
    """For each threshold, the counts if it were -inf and there were no limits."""
    thresholds = np.full(task.sets.count if task.per_label else 1, -np.inf)
    return assess_thresholds(replace(task, item_limits=NO_ITEM_LIMITS), thresholds).counts


def _breaks_floors(task: LabelledTask, found: Thresholds) -> Bools:
    """Which thresholds break a floor on these rows, or are not certified."""
    if task.floors.confidence is not None:
        return ~meet_floors(task, found.values)
    return task.floors.broken_by(found.counts, found.counts.selected, found.items)


def _best_probabilities(task: LabelledTask, fit: CurveFit, objective: Overlap) -> Floats:
    """For each set, F* / (1 + b), where F* is the best F of expected counts.

    Dinkelbach's iteration: cut at the last value, and compute it anew. It rises to the optimum.
    """
    data = task.labelled_items()
    sample = fit.sample
    proba = sigmoid(fit.log_odds())
    missed = data.unscored.positives
    if data.items.weights is not None:  # The sample has rescaled the weights.
        missed = missed * (sample.weights.sum() / data.items.weights.sum(dtype=float))
    expected = sample.weights * proba
    positives = sample.totals(expected) + missed

    loan = _Loan.of(sample, proba, missed)
    positives = positives + loan.shares * positives.sum()

    best = np.zeros(sample.count)
    for _ in range(_MOST_STEPS):
        is_selected = proba >= sample.for_each_entry(best)
        lent_items, lent_hits = loan.from_cuts_up(best)
        selected = sample.totals(sample.weights * is_selected) + lent_items
        hits = sample.totals(expected * is_selected) + lent_hits
        value = ratio(hits, selected + objective.b * positives)
        if np.all(value <= best):
            break
        best = np.maximum(best, value)
    return np.clip(best, 1e-300, None)


def _short_decimals(task: LabelledTask, curves: Curves, log_odds: Floats) -> Floats:
    """Short decimals near the scores with these `log_odds`, which make the same cuts."""
    cut = curves.scores_at(log_odds)
    lower = curves.scores_at(log_odds - _LEEWAY)
    upper = curves.scores_at(log_odds + _LEEWAY)

    scores = task.values.in_memory("calibration")
    numbers = np.arange(len(cut)) if task.per_label else np.zeros((), np.intp)
    near = scores.items >= scores.for_each_column(np.asarray(lower[numbers]))
    near &= scores.items <= scores.for_each_column(np.asarray(upper[numbers]))
    if (weights := task.labelled_items().items.weights) is not None:
        near &= weights > 0
    values = scores.items[near].astype(np.float64)
    columns = np.broadcast_to(scores.for_each_column(numbers), near.shape)[near]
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
        search = single_threshold_search(task, simulated, task.thread_count)
        cuts, _ = best_cuts(search, Goal(task.objective, baseline=search.baseline))
        found.append(readable_thresholds(cuts.lower, cuts.upper, task.values.precision)[0])
    return np.sort(found)[[len(found) // 2]]
