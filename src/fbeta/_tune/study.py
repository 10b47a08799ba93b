"""Choosing a set rule by cross-validation over labelled cases (docs/math-sets.md)."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fbeta._calibrate.scaling import ItemSample, Scaling, fit_to_classes, fit_to_labels
from fbeta._core.arithmetic import first_best, ratio
from fbeta._core.measures import Objective, require_overlap
from fbeta._core.messages import argument, warn
from fbeta._core.sets import Keyed
from fbeta._core.types import Bools, Floats, Ints
from fbeta._data.score_scale import check_logits
from fbeta._data.task import LabelledTask, Task
from fbeta._decide.decision import locating_bad_probabilities
from fbeta._decide.presence import least_presence, with_default_presence
from fbeta._rule.gate import Gate, learn_gate
from fbeta._rule.set_rule import Selection, SetRule
from fbeta._tune.trials import (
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
# For masks under an unknown convention. Scored as if empty ones were worthless, the lowest cut
# would win, and paint them all.
_EVEN_ODDS = np.zeros(1)
# The scores of neighbouring cuts are averaged over about this many, since each alone is noisy.
_SMOOTHING = 1.5
_SAMPLED_SCORES = 1 << 18


class _Lessons(NamedTuple):
    """What the first pass learns. The first four arrays have an entry for each case."""

    features: Floats
    is_present: Bools
    weights: Floats
    units: Ints
    starts: Ints  # Where each part's cases begin, and where the last one's end.
    counted: Bools  # For each class or channel.
    selections: list[Selection]
    cuts: Floats
    ignores_empty: bool

    def gate(self, cases: Bools) -> Gate:
        """The one that these cases teach."""
        return learn_gate(
            self.features[cases],
            self.is_present[cases],
            self.weights[cases],
            self.units[cases],
            self.counted,
        )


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
        self._lessons = _learn(parts, groups)
        self._folds = _folds(self._lessons.units, folds, seed)  # Of each case.
        # By fold, selection and gate, sums over the cases: of their scores, of their weights, and
        # of their squared gains over the simplest candidate.
        shape = self.fold_count, len(self._lessons.selections), 2 * len(self._lessons.cuts)
        self._totals = np.zeros(shape)
        self._weights = np.zeros(shape)
        self._squared_gains = np.zeros(shape)
        self._try_candidates(parts)

    @property
    def fold_count(self) -> int:
        """Fewer than were asked for, if the independent cases are."""
        return int(self._folds.max()) + 1

    def fold_of(self, part: int) -> int:
        """That of a part's first case."""
        return int(self._folds[self._lessons.starts[part]])

    def best(self, without_fold: int | None = None) -> SetRule:
        """The best candidate, fitted to all the cases or to all but a fold."""
        lessons = self._lessons
        is_used = np.arange(self.fold_count) != without_fold
        means = ratio(self._totals[is_used].sum(axis=0), self._weights[is_used].sum(axis=0))
        smoothed = means.reshape(len(means), 2, -1) @ _smoother(len(lessons.cuts))
        selection, is_learnt, cut = np.unravel_index(first_best(smoothed.ravel()), smoothed.shape)
        gate_number = int(is_learnt * len(lessons.cuts) + cut)
        # Where a false class is free there is little to gain, and most leads are noise.
        if lessons.ignores_empty and not self._leads_clearly(is_used, int(selection), gate_number):
            return SetRule(lessons.selections[0])
        if lessons.cuts[cut] == -np.inf:
            return SetRule(lessons.selections[selection])
        gate = lessons.gate(is_used[self._folds]) if is_learnt else Gate.on_the_peak()
        return SetRule(lessons.selections[selection], gate.cut_at(float(lessons.cuts[cut])))

    def _leads_clearly(self, is_used: Bools, selection: int, gate: int) -> bool:
        """Whether a candidate beats the simplest by a standard error, case by case."""
        gain = np.sum(self._totals[is_used, selection, gate] - self._totals[is_used, 0, 0])
        noise = np.sqrt(self._squared_gains[is_used, selection, gate].sum())
        return bool(gain > noise)

    def _try_candidates(self, parts: Sequence[LabelledTask]) -> None:
        """The second pass. Each case meets the gate that was learnt without its fold."""
        lessons = self._lessons
        learnt = np.empty(lessons.is_present.shape)
        for fold in range(self.fold_count):
            is_held_out = self._folds == fold
            learnt[is_held_out] = lessons.gate(~is_held_out)(lessons.features[is_held_out])
        log_odds = np.array([Gate.on_the_peak()(lessons.features), learnt])
        for number in range(len(parts)):
            part = parts[number].with_boolean_truth()
            cases = slice(*lessons.starts[number : number + 2])
            is_in_fold = self._folds[cases, None] == np.arange(self.fold_count)
            in_fold = is_in_fold * lessons.weights[cases, None]
            simplest = np.empty(len(in_fold))
            for trial in _trials(part, lessons.selections, log_odds[:, cases], lessons.cuts):
                self._record(trial, part.objective, in_fold[trial.cases], simplest[trial.cases])

    def _record(
        self, trial: Trial, objective: Objective, in_fold: Floats, simplest: Floats
    ) -> None:
        """The first trial of any case is of the simplest candidate, and fills in its scores."""
        is_kept = ~objective.is_left_out(trial.counts)
        sets = is_kept.sum(axis=-1)
        case_means = ratio((objective(trial.counts) * is_kept).sum(axis=-1), sets)
        if trial.selection == 0 and not trial.gates.start:
            simplest[:] = case_means[0]
        squared_gains = (case_means - simplest) ** 2 @ in_fold**2
        self._squared_gains[:, trial.selection, trial.gates] += squared_gains.T
        self._totals[:, trial.selection, trial.gates] += (case_means @ in_fold).T
        self._weights[:, trial.selection, trial.gates] += ((sets > 0) @ in_fold).T


def _learn(parts: Sequence[LabelledTask], groups: Ints | None) -> _Lessons:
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
    return _lessons_of(found, units, like=part)


def _lessons_of(found: list[Evidence], units: list[Ints], like: Task) -> _Lessons:
    """From what each part has shown. All of them are `like` one task, but for their cases."""
    is_present = np.concatenate([each.is_present for each in found])
    counted = np.ones(like.sets_a_case, bool) if like.classes is None else like.classes.counted
    is_cautious = least_presence(with_default_presence(like)) > 0
    cuts = _CUTS
    if like.item_limits.min_items:
        cuts = _CUTS[:1]
    elif is_cautious:
        cuts = _EVEN_ODDS
    _warn_of_empty_sets(is_present[:, counted], like.objective.warns and not is_cautious)
    scaling = _fit_scaling(like, ItemSample.joined([each.sample for each in found]))
    # From the simplest, which wins a tie. Even odds alone could break a limit.
    selections = [Selection(decides=True), Selection(decides=True, scaling=scaling)]
    if not like.item_limits.given:
        selections.insert(0, Selection(decides=False))
    return _Lessons(
        features=np.concatenate([each.features for each in found]),
        is_present=is_present,
        weights=np.concatenate([each.weights for each in found]),
        units=np.unique(np.concatenate(units), return_inverse=True)[1],
        starts=np.append(0, np.cumsum([len(each) for each in units])),
        counted=counted,
        selections=selections,
        cuts=cuts,
        ignores_empty=like.objective.ignore_empty,
    )


def _warn_of_empty_sets(is_present: Bools, lacks_convention: bool) -> None:
    empty = np.count_nonzero(~is_present)
    if empty == is_present.size:
        warn("y_true has no positives that count, so the rule means little")
    elif empty and lacks_convention:
        warn(
            f"{empty} of {is_present.size} sets have no positives, and by default score 0 whatever "
            "is selected, so the rule will not learn to leave them empty. Baskets "
            f"usually want {argument('zero_division', 1)}; {argument('zero_division', 0)} keeps "
            "this result without the warning"
        )


def _checked(task: LabelledTask) -> LabelledTask:
    method = argument("method", "expected")
    if not task.sets.count:
        raise ValueError(f"{method} needs labelled cases, but there are none")
    task.values.in_memory(method)
    if task.logits:
        check_logits(task.values)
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
            "two; decide needs no labels"
        )
    return np.asarray(np.random.default_rng(seed).permutation(unit_count)[units] % count)


def _smoother(size: int) -> Floats:
    """The matrix that averages each of `size` values with its neighbours."""
    distances = np.subtract.outer(np.arange(size), np.arange(size))
    kernel = np.exp(-((distances / _SMOOTHING) ** 2) / 2)
    return np.asarray(kernel / kernel.sum(axis=0))
