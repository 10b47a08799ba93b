"""Thresholds through calibration: ``method="plugin"``, and ``"auto"``, which knows when to use it.

The empirical threshold hangs on the few rows beside it. A calibration curve is fitted to all
rows, and to all labels, so the threshold that it implies has less variance (docs/calibration.md).
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple, Self, cast

import numpy as np

from fbeta._calibrate.curve_fit import CurveFit, fit_curves
from fbeta._calibrate.curves import Curves
from fbeta._calibrate.sample import Sample, check_scores
from fbeta._core.arithmetic import logit, ratio, sigmoid
from fbeta._core.constraints import NO_ITEM_LIMITS
from fbeta._core.measures import Confusion, Overlap, require_overlap
from fbeta._core.types import Bools, Floats
from fbeta._data.task import LabelledTask
from fbeta._tune.class_search import fit_class_rule
from fbeta._tune.cuts.best_cut import Goal, readable_thresholds
from fbeta._tune.cuts.cut_search import single_threshold_search
from fbeta._tune.cuts.sweep import which_meet_floors
from fbeta._tune.fitted_rule import Fit
from fbeta._tune.methods.empirical import (
    EMPIRICAL_THRESHOLDS,
    TunedThresholds,
    empirical_thresholds,
    fit_empirical,
    measure_thresholds,
)
from fbeta._tune.methods.method import Method

# The key of the labels' curves among a task's `models`.
LABEL_CURVES = "label curves"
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
# Labels are simulated up to so many times, for about so many items in all.
_MOST_SIMULATIONS = 15
_SIMULATED_ITEMS = 1 << 21


def _fit_plugin(task: LabelledTask, *, trusts_steady_cuts: bool = False) -> Fit:
    empirical, labels = empirical_thresholds(task, borrows=can_borrow(task))
    task.models[EMPIRICAL_THRESHOLDS] = empirical, labels
    check_scores(task.values, task.logits)
    found = plugin_thresholds(task, empirical, _curves_of, trusts_steady_cuts=trusts_steady_cuts)
    return Fit(found.predictor, figures=found.figures, labels=labels)


def _fit_auto(task: LabelledTask) -> Fit:
    has_plugin = isinstance(task.objective, Overlap) and task.floors.confidence is None
    if not has_plugin:
        return fit_empirical(task)
    return _fit_plugin(task, trusts_steady_cuts=True)


def _is_worth_comparing(task: LabelledTask) -> bool:
    """Rule out the floors under which the plug-in mostly falls back on the empirical threshold."""
    has_floors_and_limits = bool(task.floors.given) and task.item_limits.given
    return task.floors.confidence is None and not has_floors_and_limits


PLUGIN = Method(
    name="plugin",
    description="the plug-in threshold",
    fit_labels=_fit_plugin,
    fit_classes=partial(fit_class_rule, calibrates=True),
    needs_probabilities=True,
    needs_overlap=True,
    meets_floors=True,
    checks_input=True,
    is_worth_comparing=_is_worth_comparing,
)
AUTO = Method(
    name="auto",
    description="the plug-in or the empirical threshold, whichever suits each label",
    fit_labels=_fit_auto,
    fit_classes=fit_class_rule,
    needs_probabilities=True,
    meets_floors=True,
    checks_input=True,
    is_worth_comparing=lambda task: False,  # Both of the methods that it picks from compete.
)


def can_borrow(task: LabelledTask) -> bool:
    """Tell whether a label without positives can get a threshold from the other labels."""
    can_calibrate = isinstance(task.objective, Overlap) and task.values.is_in_memory
    return task.per_label and can_calibrate and not task.floors.given


def _curves_of(task: LabelledTask) -> CurveFit:
    if task.per_label or is_one_vector(task):
        return label_curves(task)
    return fit_curves(task.with_boolean_truth(), by_column=False)


def is_one_vector(task: LabelledTask) -> bool:
    return len(task.values.shape) == 1 and task.sets.count == 1


def label_curves(task: LabelledTask) -> CurveFit:
    """Fit a calibration curve for each label, once for all the methods that start from them."""
    if LABEL_CURVES not in task.models:
        pooled = task.with_boolean_truth().pooled()
        task.models[LABEL_CURVES] = fit_curves(pooled, by_column=not is_one_vector(task))
    return cast(CurveFit, task.models[LABEL_CURVES])


def plugin_thresholds(
    task: LabelledTask,
    empirical: TunedThresholds,
    calibrate: Callable[[LabelledTask], CurveFit],
    *,
    trusts_steady_cuts: bool,
) -> TunedThresholds:
    """Move the `empirical` thresholds to where the calibration expects the best score.

    A threshold stays if the new one would break a floor. With `trusts_steady_cuts`, as under
    "auto", it also stays where calibration is unlikely to improve it.
    """
    objective = require_overlap(task.objective, "a plug-in threshold")
    if trusts_steady_cuts and (_is_shared(task) or not task.values.is_in_memory):
        return empirical
    counts = empirical.counts
    everything = Confusion(counts.positives, counts.negatives, 0 * counts.fn, counts.negatives)
    if task.truth.missed.any() or not task.values.is_complete:  # Some items cannot be selected.
        everything = _select_everything(task)
    keep = _cannot_improve(task, everything)
    if trusts_steady_cuts:
        keep |= _is_steady(task, empirical, everything)
    if keep.all():
        return empirical
    task.values.in_memory("calibration")
    fit = calibrate(task)
    task = task.with_boolean_truth()

    def measure(found: Floats) -> TunedThresholds:
        return measure_thresholds(task, np.where(keep, empirical.values, found))

    if _is_shared(task):
        found = measure(_simulated_threshold(task, fit.curves))
    else:
        log_odds = logit(_best_probabilities(task, fit, objective))
        found = measure(_short_decimals(task, fit.curves, log_odds))
        if _is_bound_by_limits(task, found):
            moved = (measure(_short_decimals(task, fit.curves, log_odds + by)) for by in _SHIFTS)
            found = max(found, *moved, key=lambda each: each.score)
    breaks_floors = _breaks_floors(task, found)
    if not breaks_floors.any():
        return found
    return measure(np.where(breaks_floors, empirical.values, found.values))


def _is_bound_by_limits(task: LabelledTask, found: TunedThresholds) -> bool:
    """Tell whether limits on items change what these thresholds select."""
    if not task.item_limits.given:
        return False
    unlimited = measure_thresholds(replace(task, item_limits=NO_ITEM_LIMITS), found.values)
    return not np.array_equal(unlimited.counts, found.counts)


def _is_shared(task: LabelledTask) -> bool:
    """Tell whether the score is a mean over sets that have one threshold."""
    weighs_sets = task.truth.weights is not None and not task.sets.spans_rows
    return not task.per_label and (task.sets.count > 1 or weighs_sets)


def _cannot_improve(task: LabelledTask, everything: Confusion) -> Bools:
    """Tell which thresholds calibration has nothing to say about."""
    if task.item_limits.given and not task.per_label:
        # The calibration is of all items, whereas the threshold decides only those within limits.
        return np.ones(1, bool)
    if can_borrow(task) and everything.tp.any():
        return np.zeros(len(everything.tp), bool)
    return np.asarray((everything.positives == 0) | (everything.selected == 0))


def _is_steady(task: LabelledTask, empirical: TunedThresholds, everything: Confusion) -> Bools:
    """Tell which empirical thresholds rest on so many positives that calibration would not help."""
    positives_seen = everything.tp
    if task.truth.weights is not None:
        is_drawn = (task.truth.weights > 0).astype(np.float64)
        unweighted = replace(task, truth=replace(task.truth, weights=is_drawn))
        positives_seen = _select_everything(unweighted).tp
    is_perfect = (empirical.counts.precision == 1) & (empirical.counts.recall == 1)
    convincing = _CONVINCING if task.per_label else 1
    return np.asarray((positives_seen >= _PLENTY) | (is_perfect & (positives_seen >= convincing)))


def _select_everything(task: LabelledTask) -> Confusion:
    """Count what each threshold would select if it were -inf, and there were no limits."""
    thresholds = np.full(task.sets.count if task.per_label else 1, -np.inf)
    return measure_thresholds(replace(task, item_limits=NO_ITEM_LIMITS), thresholds).counts


def _breaks_floors(task: LabelledTask, found: TunedThresholds) -> Bools:
    """Tell which thresholds break a floor on these rows, or are not certified."""
    if task.floors.confidence is not None:
        return ~which_meet_floors(task, found.values)
    return task.floors.broken_by(found.counts, found.counts.selected, found.items)


def _best_probabilities(task: LabelledTask, fit: CurveFit, objective: Overlap) -> Floats:
    """Return each set's best cut on probabilities, F* / (1 + b), for the best expected F*.

    This is Dinkelbach's iteration, which cuts at the last value and computes the value anew. It
    rises to the optimum of the F of expected counts.
    """
    data = task.labelled_items()
    sample = fit.sample
    proba = sigmoid(fit.log_odds())
    missed = data.unscored.positives
    if data.items.weights is not None:  # The sample has rescaled the weights.
        missed = missed * (sample.weights.sum() / data.items.weights.sum(dtype=float))
    expected = sample.weights * proba
    positives = sample.totals(expected) + missed

    prior = _Prior.of(sample, proba, missed)
    positives = positives + prior.shares * positives.sum()

    best = np.zeros(sample.count)
    for _ in range(_MOST_STEPS):
        is_selected = proba >= sample.for_each_entry(best)
        prior_items, prior_hits = prior.from_cuts_up(best)
        selected = sample.totals(sample.weights * is_selected) + prior_items
        hits = sample.totals(expected * is_selected) + prior_hits
        value = ratio(hits, selected + objective.b * positives)
        if np.all(value <= best):
            break
        best = np.maximum(best, value)
    return np.clip(best, 1e-300, None)


class _Prior(NamedTuple):
    """Pseudo-counts from the pooled labels, for a label that has no positives or no scores.

    Its own few, low scores would put its cut so low that it selects junk. The pseudo-counts draw it
    towards the shared cut. A label whose positives were all missed gets none, since its cut should
    be low.
    """

    shares: Floats  # Each label counts this share of the pooled items as its own.
    proba: Floats  # These are the pooled probabilities, in ascending order.
    weights: Floats  # This is the total weight from each of them up, and then 0.
    hits: Floats  # These are the expected hits, summed likewise.

    @classmethod
    def of(cls, sample: Sample, proba: Floats, missed: Floats) -> Self:
        """Pool a sample with these probabilities, whose labels `missed` so many positives."""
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
        """Return the weight and the expected hits that each label's cut selects of its prior."""
        first = np.searchsorted(self.proba, cuts)
        return self.shares * self.weights[first], self.shares * self.hits[first]


def _short_decimals(task: LabelledTask, curves: Curves, log_odds: Floats) -> Floats:
    """Find short decimals near the scores with these `log_odds`, which make the same cuts."""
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
    """Find one threshold for many sets, as the median best on labels drawn from the calibration.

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
        cuts, _ = search.best_cuts(Goal(task.objective, baseline=search.baseline))
        found.append(readable_thresholds(cuts.lower, cuts.upper, task.values.precision)[0])
    return np.sort(found)[[len(found) // 2]]
