"""The simple rules that `evaluate` sets beside the tuned ones.

The two that call `decide` are in expected.py.
"""

from dataclasses import replace

import numpy as np

from fbeta._core.constraints import ItemLimits
from fbeta._core.sets import Keyed
from fbeta._data.task import LabelledClassTask, LabelledTask
from fbeta._decide.class_rules import ClassRule
from fbeta._rule.limits import ranks_within_sets
from fbeta._rule.predictors import Threshold, WeightedArgmax
from fbeta._tune.fitted_rule import Fit
from fbeta._tune.methods.empirical import empirical_thresholds, fit_empirical
from fbeta._tune.methods.method import Method


def _even_odds(task: LabelledTask) -> Fit:
    return Fit(Threshold(0.0 if task.logits else 0.5))


def _argmax(task: LabelledClassTask) -> Fit:
    return Fit(WeightedArgmax(*ClassRule.argmax(task.channels)))


DEFAULT = Method(
    name="default",
    description="the default cut",
    fit_labels=_even_odds,
    fit_classes=_argmax,
    is_baseline=True,
)


def _shared_threshold(task: LabelledTask) -> Fit:
    # The sets are still the columns, but they no longer get a threshold each.
    return fit_empirical(replace(task, average="binary"))


SHARED = Method(
    name="shared",
    description="one threshold for all labels",
    fit_labels=_shared_threshold,
    # `tune` has no shared threshold for the weighted average.
    is_worth_comparing=lambda task: task.average == "macro",
    is_baseline=True,
    baseline_keywords=lambda rule: {"average": "binary", "axis": 0},
)


def _top_k(task: LabelledTask) -> Fit:
    """Find the best number of items for every set, as the best threshold on a score of rank."""
    values = task.values.in_memory("a top k")
    ranks = ranks_within_sets(task)
    by_rank = task.with_values(values.from_items(1 / (1 + ranks)))
    found, _ = empirical_thresholds(replace(by_rank, logits=False, checks_direction=False))
    is_reached = 1 / (1 + np.arange(ranks.max(initial=0) + 1)) >= found.values
    k = int(np.clip(is_reached.sum(), *task.item_limits.within(len(is_reached))))
    # The threshold selects nothing, and the limits then fill each set from the top.
    return Fit(Threshold(np.inf), limits=ItemLimits(k, k))


def _is_ranking(task: LabelledTask) -> bool:
    is_matrix = len(task.values.shape) == 2
    return task.has_whole_sets and (is_matrix or isinstance(task.sets, Keyed))


TOP_K = Method(
    name="top_k",
    description="the same number of items from every set",
    fit_labels=_top_k,
    is_worth_comparing=_is_ranking,
    is_baseline=True,
    baseline_keywords=lambda rule: {"min_items": rule.min_items, "max_items": rule.max_items},
)
