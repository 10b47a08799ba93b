"""Choosing a set rule by cross-validation over labelled cases (docs/math-sets.md)."""

from collections.abc import Iterator, Sequence

import numpy as np

from fbeta._base.arithmetic import first_best, ratio
from fbeta._base.messages import argument
from fbeta._base.types import Bools, Floats, Ints
from fbeta._engine.sets import Keyed
from fbeta._expected.deciding import locating_bad_probabilities
from fbeta._input.score_range import warn_of_probabilities_as_logits
from fbeta._input.task import LabelledTask, Task
from fbeta._objectives.objective import Objective
from fbeta._objectives.overlap import require_overlap
from fbeta._set_rules.gate import Gate, learn_gate
from fbeta._set_rules.scaling import ItemSample, Scaling, fit_to_classes, fit_to_labels
from fbeta._set_rules.set_rule import Selection, SetRule
from fbeta._set_rules.trials import (
    Evidence,
    Trial,
    evidence_of_classes,
    evidence_of_labels,
    shift_axis,
    try_on_classes,
    try_on_labels,
)

# In log-odds. The first keeps every set.
_CUTS = np.append(-np.inf, np.arange(-4, 10, 0.5))
# The scores of neighbouring cuts are averaged over about this many, since each alone is noisy.
_SMOOTHING = 1.5
_SAMPLED_SCORES = 1 << 18


class Study:
    """Every candidate's score in each fold. It reads the parts twice, and holds one at a time.

    The parts are tasks for the same classes or channels. `groups` has a number for each part, if
    some are not independent; a single part brings its own.
    """

    def __init__(
        self,
        parts: Sequence[LabelledTask],
        groups: Ints | None = None,
        folds: int = 5,
        seed: int = 0,
    ) -> None:
        self._learn(parts, groups)
        self.folds = _folds(self.units, folds, seed)  # Of each case.
        self._gates = [self._learn_gate(self.folds != fold) for fold in range(self.fold_count)]
        # By fold, selection and gate: the sum of the cases' scores, and of their weights.
        shape = self.fold_count, len(self._selections), 2 * len(self._cuts)
        self._totals = np.zeros(shape)
        self._weights = np.zeros(shape)
        self._try_candidates(parts)

    @property
    def fold_count(self) -> int:
        """Fewer than were asked for, if the independent cases are."""
        return int(self.folds.max()) + 1

    def best(self, without_fold: int | None = None) -> SetRule:
        """The best candidate, fitted to all the cases or to all but a fold."""
        is_used = np.arange(self.fold_count) != without_fold
        means = ratio(self._totals[is_used].sum(axis=0), self._weights[is_used].sum(axis=0))
        smoothed = means.reshape(len(means), 2, -1) @ _smoother(len(self._cuts))
        selection, is_learnt, cut = np.unravel_index(first_best(smoothed.ravel()), smoothed.shape)
        if cut == 0:
            return SetRule(self._selections[selection])
        gate = self._learn_gate(is_used[self.folds]) if is_learnt else Gate.on_the_peak()
        return SetRule(self._selections[selection], gate.cut_at(float(self._cuts[cut])))

    def _learn(self, parts: Sequence[LabelledTask], groups: Ints | None) -> None:
        """The first pass."""
        found = []
        units = []
        for number in range(len(parts)):
            part = _checked(parts[number])
            found.append(_evidence(part, _SAMPLED_SCORES // len(parts)))
            own = _units_of_cases(part)
            if len(parts) > 1:
                own = np.full(len(own), number if groups is None else groups[number])
            units.append(own)
        features, is_present, weights, samples = zip(*found, strict=True)
        self._features = np.concatenate(features)
        self._is_present = np.concatenate(is_present)
        self._case_weights = np.concatenate(weights)
        self.units = np.unique(np.concatenate(units), return_inverse=True)[1]  # Of each case.
        self.starts = np.append(0, np.cumsum([len(each) for each in units]))  # Of parts' cases.

        self._counted = np.ones(part.sets_a_case, bool)
        if part.classes is not None:
            self._counted = part.classes.counted
        self._cuts = _CUTS[:1] if part.item_limits.min_items else _CUTS
        scaling = _fit_scaling(part, ItemSample.joined(list(samples)))
        # From the simplest, which wins a tie. Even odds alone could break a limit.
        self._selections = [Selection(True), Selection(True, scaling)]
        if not part.item_limits.given:
            self._selections.insert(0, Selection(False))

    def _learn_gate(self, cases: Bools) -> Gate:
        return learn_gate(
            self._features[cases],
            self._is_present[cases],
            self._case_weights[cases],
            self.units[cases],
            self._counted,
        )

    def _try_candidates(self, parts: Sequence[LabelledTask]) -> None:
        """The second pass. Each case meets the gate that was learnt without its fold."""
        learnt = np.empty(self._is_present.shape)
        for fold, gate in enumerate(self._gates):
            learnt[self.folds == fold] = gate(self._features[self.folds == fold])
        log_odds = np.array([Gate.on_the_peak()(self._features), learnt])
        for number in range(len(parts)):
            part = parts[number].with_boolean_truth()
            cases = slice(*self.starts[number : number + 2])
            in_fold = self.folds[cases, None] == np.arange(self.fold_count)
            in_fold = in_fold * self._case_weights[cases, None]
            for trial in _trials(part, self._selections, log_odds[:, cases], self._cuts):
                self._record(trial, part.objective, in_fold[trial.cases])

    def _record(self, trial: Trial, objective: Objective, in_fold: Floats) -> None:
        is_kept = ~objective.is_left_out(trial.counts)
        sets = is_kept.sum(axis=-1)
        case_means = ratio((objective(trial.counts) * is_kept).sum(axis=-1), sets)
        self._totals[:, trial.selection, trial.gates] += (case_means @ in_fold).T
        self._weights[:, trial.selection, trial.gates] += ((sets > 0) @ in_fold).T


def takes_set_rules(task: Task) -> bool:
    """Whether each set lies within one row or key, so that it can be decided alone."""
    return isinstance(task.sets, Keyed) or not task.sets.spans_rows


def _checked(task: LabelledTask) -> LabelledTask:
    method = argument("method", "expected")
    if not takes_set_rules(task):
        raise ValueError(
            f"{method} decides each row, image or key from its own scores, but these sets run "
            f"across rows; say what a set is with {argument('average', 'samples')}, "
            f"{argument('axis')} or {argument('by')}, or use {argument('method', 'auto')}"
        )
    for floor in task.floors.given:
        raise ValueError(f"{method} takes no {argument(floor)}; use {argument('method', 'auto')}")
    if not task.sets.count:
        raise ValueError(f"{method} needs labelled cases, but there are none")
    task.values.in_memory(method)
    if task.logits:
        warn_of_probabilities_as_logits(task.values)
    return task.with_boolean_truth()


def _evidence(task: LabelledTask, budget: int) -> Evidence:
    objective = require_overlap(task.objective, argument("method", "expected"))
    with locating_bad_probabilities(task):
        if task.classes is None:
            return evidence_of_labels(task, objective, budget)
        return evidence_of_classes(task, task.classes, objective, budget)


def _trials(
    task: LabelledTask, selections: list[Selection], log_odds: Floats, cuts: Floats
) -> Iterator[Trial]:
    if task.classes is None:
        return try_on_labels(task, selections, log_odds, cuts)
    return try_on_classes(task, task.classes, selections, log_odds, cuts)


def _fit_scaling(task: Task, sample: ItemSample) -> Scaling:
    if task.classes is not None:
        return fit_to_classes(sample, task.classes.axis)
    axis = shift_axis(task)
    return fit_to_labels(sample, 1 if axis is None else task.values.shape[axis], axis)


def _units_of_cases(task: LabelledTask) -> Ints:
    """What must stay in one fold: a case's group, or else its row or key."""
    sets = task.sets
    groups = task.truth.groups
    if isinstance(sets, Keyed):
        units = np.arange(sets.count)
        if groups is not None:
            units[sets.first_of_each_row] = groups
        return units
    rows = np.arange(sets.shape[0]) if groups is None else groups
    return rows if task.classes is None else np.repeat(rows, sets.count // len(rows))


def _folds(units: Ints, count: int, seed: int) -> Ints:
    unit_count = int(units.max()) + 1
    if unit_count < 2:
        raise ValueError(
            f"{argument('method', 'expected')} cross-validates over cases, so it needs at least "
            f"two; without labels, decide takes {argument('presence', 'peak')}"
        )
    return np.asarray(np.random.default_rng(seed).permutation(unit_count)[units] % count)


def _smoother(size: int) -> Floats:
    """The matrix that averages each of `size` values with its neighbours."""
    distances = np.subtract.outer(np.arange(size), np.arange(size))
    kernel = np.exp(-((distances / _SMOOTHING) ** 2) / 2)
    return np.asarray(kernel / kernel.sum(axis=0))
