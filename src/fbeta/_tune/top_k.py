"""The best number of items to take from the top of every set."""

from dataclasses import replace

import numpy as np

from fbeta._data.task import LabelledTask
from fbeta._rule.limits import ranks_within
from fbeta._tune.tuning import best_rule


def best_top_k(task: LabelledTask) -> int:
    """Within the task's own limits. It is the best threshold on a score that falls with rank."""
    values = task.values.in_memory("a top k")
    ranks = ranks_within(values.items, values.item_sets(task.real_sets))
    by_rank = task.with_values(values.from_items(1 / (1 + ranks)))
    rule = best_rule(replace(by_rank, method="empirical", logits=False, checks_direction=False))
    reached = 1 / (1 + np.arange(ranks.max(initial=0) + 1)) >= np.asarray(rule.threshold)
    return int(np.clip(reached.sum(), *task.item_limits.within(len(reached))))
