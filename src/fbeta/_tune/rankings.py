"""What ``method="expected"`` learns of rankings, such as a query's results (docs/math-sets.md)."""

from dataclasses import replace

import numpy as np

from fbeta._calibrate.regression import fit_standardised, log_losses
from fbeta._calibrate.scaling import shift_axis
from fbeta._core.arithmetic import ratio
from fbeta._core.sets import Keyed
from fbeta._core.types import Bools, Floats
from fbeta._data.counts import count_truth
from fbeta._data.score_scale import check_logits
from fbeta._data.task import ClassTask, LabelledTask
from fbeta._decide.presence import with_default_presence
from fbeta._rule.set_rule import Selection, SetRule
from fbeta._rule.standing import Standing, standing_features
from fbeta._tune.set_rule_study import AT_EVEN_ODDS, SetRuleStudy, stratified_sample

_NEAR_TOP = 10
# The model has five coefficients, for which so many items are plenty.
_SAMPLED_ITEMS = 1 << 15
# Comparing the scores must save this share of the log loss, and so many nats that it is no chance.
_LEAST_SHARE_SAVED = 0.02
_LEAST_NATS_SAVED = 8.0


def are_rankings(task: LabelledTask) -> bool:
    """Tell whether the sets are keys or rows whose items are neither labels nor pixels."""
    if isinstance(task, ClassTask) or shift_axis(task) is not None or not task.values.items.size:
        return False
    are_lists = isinstance(task.sets, Keyed) or len(task.values.shape) == 2
    return are_lists and with_default_presence(task).presence is None


def gains_by_comparing(task: LabelledTask) -> bool:
    """Tell whether a score clearly says more beside the others of its set than it does alone."""
    return are_rankings(task) and _fit_standing(task) is not None


def best_ranking_rule(task: LabelledTask) -> SetRule:
    """Study the set rules, on scores that are compared within their sets if that tells more."""
    deciding = Selection(decides=True, coverage=_coverage(task))
    standing = _fit_standing(task)
    if standing is None:
        return SetRuleStudy([task], selections=[AT_EVEN_ODDS, deciding]).best()
    if task.logits:  # The study would check them, but does not see them.
        check_logits(task.values)
    # Even odds would leave a query empty if it had one item, or none that stands out.
    rule = SetRuleStudy([standing.applied(task)], selections=[deciding]).best()
    return replace(rule, standing=standing)


def _coverage(task: LabelledTask) -> float:
    """Return the mean share of a set's positives that were scored.

    A set without a scored positive has no say, since no selection from it can hit anything.
    """
    data = task.labelled_items()
    if not data.unscored.positives.any():
        return 1.0
    positives = count_truth(data).confusion.positives
    shares = 1 - ratio(data.unscored.positives, positives, otherwise=1.0)
    weights = task.set_weights * (shares > 0)
    return float(ratio(shares @ weights, weights.sum(), otherwise=1.0))


def _fit_standing(task: LabelledTask) -> Standing | None:
    """Fit the model, or return None if it is not clearly better than one of the score alone."""
    data = task.labelled_items()
    weights = np.broadcast_to(data.sets.spread(task.set_weights), data.items.truth.shape)
    if data.items.weights is not None:
        weights = weights * data.items.weights
    is_counted = weights > 0
    truth = data.items.truth[is_counted]
    if truth.all() or not truth.any():
        return None

    depth = int(task.values.item_sets(task.real_sets).sizes.max())
    features = [each[is_counted] for each in standing_features(task, depth)]
    # The few items near the top decide the score, so they get strata of their own.
    is_near_top = features[-1] >= -np.log(_NEAR_TOP)
    chosen, copies = stratified_sample(2 * is_near_top + truth, _SAMPLED_ITEMS)
    columns = np.column_stack([each[chosen] for each in features])
    weights = copies * weights[is_counted][chosen] / weights.mean(where=is_counted)

    *_, loss_alone = _rising_regression(columns[:, :1], truth[chosen], weights)
    slopes, intercept, loss = _rising_regression(columns, truth[chosen], weights)
    if loss_alone - loss < max(_LEAST_SHARE_SAVED * loss_alone, _LEAST_NATS_SAVED):
        return None
    return Standing(tuple(slopes.tolist()), intercept, depth)


def _rising_regression(
    columns: Floats, truth: Bools, weights: Floats
) -> tuple[Floats, float, float]:
    """Return the slopes, the intercept and the log loss, after dropping any falling columns."""
    is_used = np.ones(columns.shape[1], bool)
    while True:
        slopes, intercept = fit_standardised(columns * is_used, truth, weights)
        if slopes.min() >= 0:
            loss = log_losses(columns @ slopes + intercept, weights, weights * truth).sum()
            return slopes, intercept, float(loss)
        is_used[np.argmin(slopes * columns.std(axis=0))] = False
