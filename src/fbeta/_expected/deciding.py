"""From a task to its decision."""

from functools import partial

import numpy as np

from fbeta._backends.backend import Selector
from fbeta._base.types import Bools, Floats
from fbeta._engine.streams import ArrayStream
from fbeta._expected.criterion import Criterion, Outcomes
from fbeta._expected.decision import Decision, warn_of_empty_sets
from fbeta._expected.exclusive import decide_classes
from fbeta._expected.sets.long_sets import cut_long, mark_long
from fbeta._expected.sets.short_sets import decide_short
from fbeta._input.checks import BadValueError, check_probabilities
from fbeta._input.grouping import set_keys
from fbeta._input.score_range import warn_of_probabilities_as_logits
from fbeta._input.task import Task


def best_decision(task: Task) -> Decision:
    """The prediction with the highest expected score."""
    criterion = Criterion.of(task)
    if task.logits:
        warn_of_probabilities_as_logits(task.values)
    if task.classes is not None:
        return decide_classes(task, task.classes, criterion.objective)

    selector = Selector(
        partial(_mark, criterion), partial(cut_long, criterion), len(Outcomes._fields)
    )
    try:
        selected, table = task.values.select(selector, task.sets, task.thread_count)
    except BadValueError:
        check_probabilities(task.values, task.values.name, logits=task.logits)
        raise
    outcomes = Outcomes(*table)
    warn_of_empty_sets(task.objective, outcomes.chance_of_none)
    return Decision(
        selected=selected,
        labels=None,
        expected=task.objective.mean(outcomes.expected),
        exact=True,
        set_keys=set_keys(task.sets, task.values.columns),
        set_expected=outcomes.expected,
        set_counts=outcomes.counts.astype(np.int64),
    )


def _mark(criterion: Criterion, stream: ArrayStream, selected: Bools) -> Floats:
    if stream.is_short:
        return decide_short(stream.items.values, criterion, selected)
    top = cut_long(criterion, stream)
    mark_long(stream, top, selected)
    return top.outcomes
