"""The best selection from each set of independent items."""

from fbeta._core.types import Data
from fbeta._data.task import Task
from fbeta._decide.criterion import Criterion, Outcomes
from fbeta._decide.sets.selector import best_selector


def best_selections(task: Task, criterion: Criterion) -> tuple[Data, Outcomes]:
    """The marks, in the user's form, and what each set's come to."""
    selected, table = task.values.select(
        best_selector(criterion), task.real_sets, task.thread_count
    )
    return selected, Outcomes(*table)
