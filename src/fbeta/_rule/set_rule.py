"""`SetRule`: first which sets get a prediction, and then which of their items."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fbeta._calibrate.scaling import Scaling
from fbeta._core.measures import Overlap, require_overlap
from fbeta._core.threads import map_threads
from fbeta._core.types import Bools, Data, Floats, Ints
from fbeta._data.classes import Classes
from fbeta._data.task import Task
from fbeta._decide.class_rules import UNWEIGHTED, likeliest_kept, share_among, with_fallback
from fbeta._decide.decision import Criterion, locating_bad_probabilities
from fbeta._decide.exclusive_classes import ClassSets
from fbeta._decide.independent_sets import best_selections, keep_sets
from fbeta._decide.presence import least_presence, with_default_presence
from fbeta._decide.summaries import Summaries, summarise_rows, summarise_sets
from fbeta._rule.gate import Gate, features_of


class Selection(NamedTuple):
    """How items are chosen within the sets that get a prediction."""

    decides: bool  # For the best expected score; or else by even odds, or argmax.
    scaling: Scaling | None = None

    def marks(self, task: Task) -> Data:
        """For binary labels: each set's selection, in the form of the scores."""
        values = task.values.in_memory("this rule")
        if self.scaling is not None:
            log_odds = self.scaling.of_labels(values, task.logits)
            values = values.holding(values.from_items(log_odds))
            task = replace(task, values=values, logits=True)
        if self.decides:
            return best_selections(task, Criterion.of(task))[0]
        return values.from_items(values.items >= (0.0 if task.logits else 0.5))

    def classes(
        self,
        p: Floats,
        is_kept: Bools,
        counted: Bools,
        mass: Floats,
        objective: Overlap,
        weights: Floats = UNWEIGHTED,
    ) -> Ints:
        """For exclusive classes: each item's class within one set. `p` has a row a class."""
        if self.scaling is not None:
            p = self.scaling.of_classes(p, is_kept)
            mass = p @ weights if len(weights) else p.sum(axis=1, dtype=np.float64)
            all_kept = np.ones(len(p), bool)
            among_kept = Selection(self.decides).classes(
                p, all_kept, counted[is_kept], mass, objective, weights
            )
            return np.flatnonzero(is_kept).astype(np.int32)[among_kept]
        if self.decides:
            return share_among(p, is_kept, counted, mass, objective, weights=weights)
        return likeliest_kept(p, is_kept)


class SetRule(NamedTuple):
    """A set's answer depends on its own scores alone."""

    selection: Selection
    gate: Gate | None = None
    zero_division: float = 0.0  # Within the selection. Beside a gate, staying empty never pays.

    @classmethod
    def like_decide(cls, task: Task, zero_division: float) -> "SetRule":
        """The rule that follows `decide` on such sets, if an empty one scores `zero_division`."""
        task = with_default_presence(task)
        selection = Selection(decides=True)
        if least_presence(task):
            return cls(selection, Gate.on_the_peak())
        if task.presence is None or not zero_division or task.item_limits.min_items:
            return cls(selection, zero_division=zero_division)
        return cls(selection, Gate.against(zero_division))

    def predict(self, task: Task) -> Data:
        """Booleans in the form of the scores, or each item's position among the classes."""
        objective = self.objective_for(task)
        task = replace(task, objective=objective)
        with locating_bad_probabilities(task):
            if task.classes is not None:
                return self._classes(task, task.classes, objective)
            summaries = summarise_sets(task)
            marks = self.selection.marks(task)
        by_case = Summaries(*(each.reshape(-1, task.sets_a_case) for each in summaries))
        is_kept = self.is_kept(by_case, objective).ravel()
        return keep_sets(marks, task.real_sets, is_kept)

    def objective_for(self, task: Task) -> Overlap:
        """The task's measure, with the rule's own `zero_division`."""
        objective = require_overlap(task.objective, "this rule")
        return replace(objective, zero_division=self.zero_division)

    def check_fits(self, task: Task) -> None:
        """Refuse scores with other channels or labels than the rule has learnt."""
        shape = task.values.shape
        channels = task.sets_a_case if task.classes is None else len(task.classes.labels)
        if self.gate is not None and len(self.gate.offsets) not in (1, channels):
            raise ValueError(
                f"this rule has {len(self.gate.offsets)} sets a case, but scores of the shape "
                f"{shape} have {channels}"
            )
        scaling = self.selection.scaling
        if scaling and scaling.axis is not None and len(scaling.shifts) != shape[scaling.axis]:
            raise ValueError(
                f"this rule has {len(scaling.shifts)} labels on axis {scaling.axis}, but scores "
                f"has the shape {shape}"
            )

    def in_order(self, order: Ints) -> "SetRule":
        """The rule for classes or columns that come in another order."""

        def moved(values: tuple[float, ...]) -> tuple[float, ...]:
            return values if len(values) == 1 else tuple(np.take(values, order).tolist())

        gate = self.gate and self.gate._replace(offsets=moved(self.gate.offsets))
        scaling = self.selection.scaling
        scaling = scaling and scaling._replace(shifts=moved(scaling.shifts))
        return self._replace(gate=gate, selection=self.selection._replace(scaling=scaling))

    def is_kept(self, summaries: Summaries, objective: Overlap) -> Bools:
        """Which sets get a prediction, by case and channel."""
        if self.gate is None:
            return np.ones(summaries.peak.shape, bool)
        return self.gate(features_of(summaries, objective)) > 0

    def _classes(self, task: Task, classes: Classes, objective: Overlap) -> Ints:
        class_sets = ClassSets(task)
        codes = class_sets.sets.blank(np.int32)

        def predict_set(number: int) -> None:
            p = class_sets.probabilities(number)
            summaries = summarise_rows(p)
            is_kept = self.is_kept(summaries, objective)
            is_kept, _ = with_fallback(is_kept, summaries.mass, classes.counted)
            labels = self.selection.classes(p, is_kept, classes.counted, summaries.mass, objective)
            codes[class_sets.place(number)] = labels

        list(map_threads(predict_set, range(class_sets.sets.count), task.thread_count))
        return class_sets.sets.restore(codes)
