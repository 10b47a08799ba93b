"""One class for each item, chosen for the best expected macro average that we can find."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from fbeta._base.types import Bools, Floats, Ints
from fbeta._engine.sets import Batch, Grid, Sets
from fbeta._engine.threads import map_threads
from fbeta._expected.class_rule import (
    MOST_GRADIENT_STEPS,
    ClassRule,
    Step,
    assign,
    assign_by_mixture,
    count_expected,
    follow_gradient,
)
from fbeta._expected.criterion import Criterion, Outcomes
from fbeta._expected.decision import Decision, warn_of_empty_sets
from fbeta._expected.local_moves import improve_by_moves
from fbeta._expected.sets.selection import expected_of_sets
from fbeta._input.class_scores import classes_first
from fbeta._input.classes import Classes
from fbeta._input.task import Task
from fbeta._objectives.overlap import Overlap

_MOST_FOR_MOVES = 1 << 14  # Items times classes.
_SAMPLE_SIZE = 1 << 15
_WORTH_MIXING = 1e-4
_MIXING_STEPS = 1000  # A mixture converges far more slowly than the best single rule.


def decide_classes(task: Task, classes: Classes, objective: Overlap) -> Decision:
    """The decision for each set of items."""
    sets = task.sets
    counted = classes.counted
    arranged = [
        sets.arrange(p) for p in classes_first(task.values, classes.axis, logits=task.logits)
    ]
    codes = sets.blank(np.int32)
    table = np.empty((len(Outcomes._fields), sets.count, counted.sum()))

    def decide_batch(batch: Batch) -> None:
        index = sets.index(batch)
        rows = [p[index] for p in arranged]
        labels = np.empty(rows[0].shape, np.int32)
        for row, number in enumerate(np.arange(sets.count)[batch.ids]):
            problem = _Assignment(np.stack([each[row] for each in rows]), counted, objective)
            labels[row], table[:, number] = problem.solve()
        codes[index] = labels

    list(map_threads(decide_batch, sets.batches(), task.thread_count))
    codes = sets.restore(codes)
    outcomes = Outcomes(*table.reshape(len(table), -1))
    warn_of_empty_sets(objective, outcomes.chance_of_none)
    return Decision(
        selected=np.stack([codes == c for c in classes.as_given], axis=classes.axis),
        labels=classes.labels[codes],
        expected=objective.mean(outcomes.expected),
        exact=False,
        set_keys=np.tile(classes.labels[counted], sets.count),
        set_expected=outcomes.expected,
        set_counts=outcomes.counts.astype(np.int64),
    )


def expected_of_classes(
    p: Floats, labels: Ints, counted: Bools, sets: Sets, objective: Overlap
) -> Floats:
    """The expected score of each counted class within each set, given each item's class."""
    criterion = Criterion(objective)
    each = [expected_of_sets(p[c], labels == c, sets, criterion) for c in np.flatnonzero(counted)]
    return np.column_stack(each).reshape(-1)


class _Assignment(NamedTuple):
    """The items of one set, to be shared among the classes. `p` has a row a class."""

    p: Floats
    counted: Bools
    objective: Overlap

    def solve(self) -> tuple[Ints, Outcomes]:
        """The best of the candidates by exact expected score, and its outcome for each class."""
        scored = ((labels, self._expected(labels)) for labels in self._candidates())
        labels, expected = max(scored, key=lambda pair: pair[1].sum())
        if 0 < self.p.size <= _MOST_FOR_MOVES:
            labels = improve_by_moves(self.p, labels, self.counted, self.objective)
            expected = self._expected(labels)
        sizes = np.bincount(labels, minlength=len(self.p)).astype(np.float64)
        # Beyond a total of 1, the chance of no positive is too small to warn of.
        none = np.array([np.prod(1 - row) if row.sum() < 1 else 0 for row in self.p])
        return labels, Outcomes(sizes[self.counted], expected, none[self.counted])

    def _expected(self, labels: Ints) -> Floats:
        one_set = Grid.whole(labels.shape)
        return expected_of_classes(self.p, labels, self.counted, one_set, self.objective)

    def _candidates(self) -> Iterator[Ints]:
        """Argmax; the gradient's rule; and that rule without the classes that do better empty."""
        yield assign(self.p, *ClassRule.argmax(len(self.p)))
        if self.p.size == 0:
            return
        best, is_tied = self._best_rule()
        yield from self._assignments(best, is_tied)
        if not self.objective.empty:
            return
        kept = self._worth_predicting(best)
        if kept.all() or not kept.any():
            return
        if not self.counted[kept].any():
            yield np.full(self.p.shape[1], kept.argmax(), np.int32)
            return
        rest = _Assignment(self.p[kept], self.counted[kept], self.objective)
        for labels in rest._assignments(*rest._best_rule()):
            yield np.flatnonzero(kept).astype(np.int32)[labels]

    def _worth_predicting(self, step: Step) -> Bools:
        tp, predicted = step.counts
        if_predicted = self.objective.of_counts(tp, predicted - tp, self._positives() - tp)
        if_empty = self.objective.empty * np.array([np.prod(1 - row) for row in self.p])
        return np.asarray(~self.counted | (if_predicted > if_empty))

    def _assignments(self, best: Step, is_tied: bool) -> Iterator[Ints]:
        """By the best rule; and by a mixture, if there are ties that no single moves will split."""
        yield assign(self.p, *best.rule)
        if is_tied and self.p.size > _MOST_FOR_MOVES:
            steps = self._sample()._steps(most_steps=_MIXING_STEPS)
            yield assign_by_mixture(self.p, steps)

    def _best_rule(self) -> tuple[Step, bool]:
        """The best rule, and whether tied items keep it behind a mixture of rules."""
        if self.p.shape[1] <= 4 * _SAMPLE_SIZE:
            steps = self._steps()
            best = max(steps, key=lambda step: step.value)
            return best, steps[-1].mixture_value > best.value + _WORTH_MIXING
        # A long input is first solved on a sample, so that few steps read all of it.
        sample = self._sample()
        first, is_tied = sample._best_rule()
        start = first.counts * self.p.shape[1] / sample.p.shape[1]
        start[0] = np.minimum(start[0], self._positives())
        return max(self._steps(start), key=lambda step: step.value), is_tied

    def _steps(
        self, start: Floats | None = None, most_steps: int = MOST_GRADIENT_STEPS
    ) -> list[Step]:
        count = partial(count_expected, self.p, np.ones(self.p.shape[1]))
        positives = self._positives()
        return list(
            follow_gradient(count, positives, self.counted, self.objective, start, most_steps)
        )

    def _positives(self) -> Floats:
        # A hit means that the class has a positive, however unlikely that was.
        return np.asarray(np.maximum(self.p.sum(axis=1), 1))

    def _sample(self) -> "_Assignment":
        step = self.p.shape[1] // _SAMPLE_SIZE | 1
        return self._replace(p=np.ascontiguousarray(self.p[:, ::step]))
