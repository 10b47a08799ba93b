"""What a call asks for, checked. Algorithms take a task, and never keywords."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fbeta._backends.backend import Backend
from fbeta._backends.choice import open_array
from fbeta._base.types import Data, Rows
from fbeta._engine.sets import Grid, Keyed
from fbeta._input.classes import Classes
from fbeta._input.grouping import take_sets
from fbeta._input.truth import LabelledItems, Truth, pair_items
from fbeta._objectives.constraints import NO_FLOORS, NO_ITEM_LIMITS, Floors, ItemLimits
from fbeta._objectives.objective import Objective

PER_LABEL_AVERAGES = ("macro", "weighted")


@dataclass(frozen=True, kw_only=True)
class Task:
    """Scores, probabilities or predictions, the sets that they fall into, and what is wanted."""

    values: Backend
    sets: Grid | Keyed  # With exclusive classes, each class is a set within each of these.
    average: str
    objective: Objective
    classes: Classes | None = None
    floors: Floors = NO_FLOORS
    item_limits: ItemLimits = NO_ITEM_LIMITS
    method: str = "empirical"
    logits: bool = False
    threads: int | None = None

    @property
    def thread_count(self) -> int:
        """How many threads to use."""
        return self.values.thread_count(self.threads)

    @property
    def per_label(self) -> bool:
        """Whether each column is a label with a threshold of its own."""
        return self.classes is None and self.average in PER_LABEL_AVERAGES


@dataclass(frozen=True, kw_only=True)
class LabelledTask(Task):
    """A task that also has the truth."""

    truth: Truth

    def labelled_items(self) -> LabelledItems:
        """The stored values, each beside its truth and its weight."""
        return pair_items(self.values, self.truth, self.sets)

    def with_values(self, values: Data) -> Self:
        """The same task for other scores, or for a prediction in the form of the truth."""
        return replace(self, values=open_array(values, self.values.name))

    def with_boolean_truth(self) -> Self:
        """The same task with its labels checked, and replaced by False and True."""
        if self.classes is not None:
            return self
        positives, _ = self.truth.positives()
        return replace(
            self, truth=replace(self.truth, values=positives, pos_label=None, labels=None)
        )

    def pooled(self) -> Self:
        """All the scored items as one set."""
        truth = replace(self.truth, missed=np.zeros(1))
        return replace(self, sets=Grid.whole(self.sets.shape), average="micro", truth=truth)

    def take(self, rows: Rows) -> Self:
        """The task for some of the rows."""
        sets, kept, share = take_sets(self.sets, rows)
        missed = self.truth.missed.reshape(self.sets.count, -1)[kept] * share[:, None]
        truth = replace(
            self.truth,
            values=self.truth.values.in_memory("taking rows").take(rows),
            weights=None if self.truth.weights is None else self.truth.weights[rows],
            missed=missed.ravel(),
            groups=None,
        )
        values = self.values.in_memory("taking rows").take(rows)
        return replace(self, values=values, sets=sets, truth=truth)
