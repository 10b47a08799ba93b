"""The best selection from each set of independent items."""

from fbeta._base.types import Data
from fbeta._expected.criterion import Criterion, Outcomes
from fbeta._expected.sets.selector import best_selector
from fbeta._input.task import Task


def best_selections(task: Task, criterion: Criterion) -> tuple[Data, Outcomes]:
    """The marks, in the user's form, and what each set's come to."""
    selected, table = task.values.select(
        best_selector(criterion), task.real_sets, task.thread_count
    )
    return selected, Outcomes(*table)
