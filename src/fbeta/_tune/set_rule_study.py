"""Choosing a set rule by cross-validation over labelled cases (docs/math-sets.md).

A case is an image with its classes or channels, a row, or a key. A candidate is a selection, with
one of two kinds of gate at one cut. A first pass over the cases gathers what the gate and the
scaling are fitted to, and a second scores every candidate.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple, Self

import numpy as np

from fbeta._calibrate.scaling import (
    Scaling,
    ScalingSample,
    along_axis,
    clipped_log_odds,
    clipped_logs,
    fit_class_scaling,
    fit_label_scaling,
    shift_axis,
)
from fbeta._core.arithmetic import first_best, logit, ratio, sums
from fbeta._core.jit import as_floats
from fbeta._core.measures import Confusion, Overlap, require_overlap
from fbeta._core.messages import argument, warn
from fbeta._core.sets import Keyed
from fbeta._core.types import Array, Bools, Floats, Ints
from fbeta._data.counts import count_predictions, count_truth
from fbeta._data.folds import Splits, cross_fit, deal
from fbeta._data.score_scale import check_logits
from fbeta._data.task import LabelledClassTask, LabelledTask, Task
from fbeta._decide.class_rules import UNWEIGHTED, likeliest_kept, with_fallback
from fbeta._decide.decision import locating_bad_probabilities
from fbeta._decide.exclusive_classes import ClassSets
from fbeta._decide.presence import least_presence, with_default_presence
from fbeta._decide.set_summaries import Summaries, summarise_rows, summarise_sets
from fbeta._rule.gate import Gate, features_of, fit_gate
from fbeta._rule.set_rule import Selection, SetRule, uncounted_classes

AT_EVEN_ODDS = Selection(decides=False)
DECIDING = Selection(decides=True)

# The gates' cuts, in log-odds. The first keeps every set.
_CUTS = np.append(-np.inf, np.arange(-4, 10, 0.5))
# Masks under an unknown convention get this cut alone. Scored as if empty masks were worthless,
# the lowest cut would win, and paint them all.
_EVEN_ODDS = np.zeros(1)
# The scores of neighbouring cuts are averaged over about this many, since each alone is noisy.
_SMOOTHING = 1.5
# The scaling is fitted to about this many scores.
_SAMPLED_SCORES = 1 << 18
# A set of exclusive classes with more items than this is tried on a sample.
_MOST_TRIED = 1 << 17
# Below this chance of being empty, independence does not explain a set that is.
_SURPRISING = 0.01
# Samples have a stratum for probabilities beyond this, so that they do not crowd out the rest.
_SURE = 0.99


class _CaseSummaries(NamedTuple):
    """What the first pass gathers. The arrays run by case, and the first two then by channel."""

    features: Floats
    is_present: Bools
    weights: Floats
    sample: ScalingSample

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        features, is_present, weights, samples = zip(*parts, strict=True)
        return cls(
            features=np.concatenate(features),
            is_present=np.concatenate(is_present),
            weights=np.concatenate(weights),
            sample=ScalingSample.joined(list(samples)),
        )


class _CandidateCounts(NamedTuple):
    """The counts of one selection: by gate, then by case, and then by counted channel."""

    cases: slice
    selection: int
    gates: slice
    counts: Confusion


class SetRuleStudy:
    """Every candidate's score in each fold. It reads the parts twice, and holds one at a time.

    The parts are tasks for the same classes or channels. `groups` has a number for each part, if
    some are not independent. A single part brings its own groups. The `selections` run from the
    simplest, which wins a tie, and the last is also tried after a scaling.
    """

    def __init__(
        self,
        parts: Sequence[LabelledTask],
        groups: Ints | None = None,
        folds: int = 5,
        seed: int = 0,
        selections: Sequence[Selection] = (AT_EVEN_ODDS, DECIDING),
    ) -> None:
        gathered = []
        units = []
        for number in range(len(parts)):
            part = _open_part(_ready_to_study(parts[number]))
            with locating_bad_probabilities(part.task):
                gathered.append(part.gather(_SAMPLED_SCORES // len(parts)))
            own = part.units()
            if len(parts) > 1:
                own = np.full(len(own), number if groups is None else groups[number])
            units.append(own)
        self._cases = _CaseSummaries.joined(gathered)
        self._units = np.unique(np.concatenate(units), return_inverse=True)[1]
        self._starts = np.cumsum([0, *map(len, units)])  # Where each part's cases begin.

        # The last part stands for all, as they differ only in their cases.
        self._counted = part.counted
        self._uncounted = uncounted_classes(part.task)
        self._ignores_empty = part.objective.ignore_empty
        self._cuts = _candidate_cuts(part.task)
        _warn_of_empty_sets(part.task, self._cases.is_present[:, self._counted])
        scaling = part.fit_scaling(self._cases.sample)
        self._selections = _candidate_selections(part.task, selections, scaling)
        self._folds = _folds_of_cases(self._units, folds, seed)

        # These are sums over the cases, by fold, selection and gate. A gain is a case's score less
        # that of the simplest candidate.
        shape = self.fold_count, len(self._selections), 2 * len(self._cuts)
        self._scores = np.zeros(shape)
        self._weights = np.zeros(shape)
        self._squared_gains = np.zeros(shape)
        self._try_candidates(parts)

    @property
    def fold_count(self) -> int:
        """The number of folds that was asked for, or of independent cases if those are fewer."""
        return int(self._folds.max()) + 1

    def fold_of(self, part: int) -> int:
        """Return the fold of a part's first case."""
        return int(self._folds[self._starts[part]])

    def best(self, without_fold: int | None = None) -> SetRule:
        """Return the best candidate, fitted to all the cases or to all but a fold."""
        cuts = self._cuts
        is_used = np.arange(self.fold_count) != without_fold
        means = ratio(self._scores[is_used].sum(axis=0), self._weights[is_used].sum(axis=0))
        smoothed = means.reshape(len(means), 2, -1) @ _smoother(len(cuts))
        winner = np.unravel_index(first_best(smoothed.ravel()), smoothed.shape)
        selection, is_fitted, cut = map(int, winner)
        gate_number = is_fitted * len(cuts) + cut
        # Where a false class is free there is little to gain, and most leads are noise.
        if self._ignores_empty and not self._leads_clearly(is_used, selection, gate_number):
            return SetRule(self._selections[0], uncounted=self._uncounted)
        rule = SetRule(self._selections[selection], uncounted=self._uncounted)
        if cuts[cut] == -np.inf:
            return rule
        gate = self._fit_gate(is_used[self._folds]) if is_fitted else Gate.on_the_peak()
        return replace(rule, gate=gate.cut_at(float(cuts[cut])))

    def _leads_clearly(self, is_used: Bools, selection: int, gate: int) -> bool:
        """Return whether a candidate beats the simplest by a standard error, case by case."""
        gain = np.sum(self._scores[is_used, selection, gate] - self._scores[is_used, 0, 0])
        noise = np.sqrt(self._squared_gains[is_used, selection, gate].sum())
        return bool(gain > noise)

    def _fit_gate(self, cases: Bools | Ints) -> Gate:
        features, is_present, weights, _ = self._cases
        return fit_gate(
            features[cases], is_present[cases], weights[cases], self._units[cases], self._counted
        )

    def _try_candidates(self, parts: Sequence[LabelledTask]) -> None:
        """Make the second pass, in which each case meets the gate fitted without its fold."""
        features = self._cases.features

        def gate_held_out(train: Ints, test: Ints) -> Floats:
            return self._fit_gate(train)(features[test])

        by_fitted_gate = cross_fit(gate_held_out, Splits(self._folds))
        log_odds = np.array([Gate.on_the_peak()(features), by_fitted_gate])
        for number in range(len(parts)):
            part = _open_part(parts[number].with_boolean_truth())
            cases = slice(*self._starts[number : number + 2])
            is_in_fold = self._folds[cases, None] == np.arange(self.fold_count)
            in_fold = is_in_fold * self._cases.weights[cases, None]
            simplest = np.empty(len(in_fold))
            for outcome in part.outcomes(self._selections, log_odds[:, cases], self._cuts):
                own = outcome.cases
                self._record(outcome, part.objective, in_fold[own], simplest[own])

    def _record(
        self, outcome: _CandidateCounts, objective: Overlap, in_fold: Floats, simplest: Floats
    ) -> None:
        """Add an outcome to the sums, given each case's weight in each fold.

        A case's first outcome is that of the simplest candidate, and fills in `simplest`.
        """
        is_kept = ~objective.is_left_out(outcome.counts)
        sets = is_kept.sum(axis=-1)
        case_means = ratio((objective(outcome.counts) * is_kept).sum(axis=-1), sets)
        if outcome.selection == 0 and not outcome.gates.start:
            simplest[:] = case_means[0]
        candidates = np.s_[:, outcome.selection, outcome.gates]
        self._scores[candidates] += (case_means @ in_fold).T
        self._weights[candidates] += ((sets > 0) @ in_fold).T
        self._squared_gains[candidates] += ((case_means - simplest) ** 2 @ in_fold**2).T


def _ready_to_study(task: LabelledTask) -> LabelledTask:
    method = argument("method", "expected")
    if not task.sets.count:
        raise ValueError(f"{method} needs labelled cases, but there are none")
    task.values.in_memory(method)
    if task.logits:
        check_logits(task.values)
    return task.with_boolean_truth()


def _is_convention_unknown(task: Task) -> bool:
    """Return whether the sets are masks, and the user has not said what an empty one scores."""
    return least_presence(with_default_presence(task)) > 0


def _candidate_cuts(task: Task) -> Floats:
    if task.item_limits.min_items:
        return _CUTS[:1]
    return _EVEN_ODDS if _is_convention_unknown(task) else _CUTS


def _candidate_selections(
    task: Task, unscaled: Sequence[Selection], scaling: Scaling
) -> list[Selection]:
    selections = [*unscaled, unscaled[-1]._replace(scaling=scaling)]
    # Even odds alone could break a limit.
    return [each for each in selections if each.decides or not task.item_limits.given]


def _warn_of_empty_sets(task: Task, is_present: Bools) -> None:
    empty = np.count_nonzero(~is_present)
    if empty == is_present.size:
        warn("y_true has no positives that count, so the rule means little")
    elif empty and task.objective.warns and not _is_convention_unknown(task):
        warn(
            f"{empty} of {is_present.size} sets have no positives, and by default score 0 whatever "
            "is selected, so the rule will not learn to leave them empty. Baskets "
            f"usually want {argument('zero_division', 1)}; {argument('zero_division', 0)} keeps "
            "this result without the warning"
        )


def _folds_of_cases(units: Ints, count: int, seed: int) -> Ints:
    unit_count = int(units.max()) + 1
    if unit_count < 2:
        raise ValueError(
            f"{argument('method', 'expected')} cross-validates over cases, so it needs at least "
            "two; decide needs no labels"
        )
    return deal(unit_count, count, np.random.default_rng(seed))[units]


def _smoother(size: int) -> Floats:
    """Return the matrix that averages each of `size` values with its neighbours."""
    distances = np.subtract.outer(np.arange(size), np.arange(size))
    kernel = np.exp(-((distances / _SMOOTHING) ** 2) / 2)
    return np.asarray(kernel / kernel.sum(axis=0))


class _Part(ABC):
    """Both passes over the cases of one task."""

    counted: Bools  # Which of a case's classes or channels count towards its mean.

    def __init__(self, task: LabelledTask) -> None:
        self.task = task
        self.objective = require_overlap(task.objective, argument("method", "expected"))

    def units(self) -> Ints:
        """Return what must stay in one fold: each case's group, or else its row or key."""
        sets = self.task.sets
        groups = self.task.truth.groups
        if not isinstance(sets, Keyed):
            return np.arange(sets.shape[0]) if groups is None else groups
        units = np.arange(sets.count)
        if groups is not None:
            units[sets.first_of_each_row] = groups
        return units

    @abstractmethod
    def gather(self, budget: int) -> _CaseSummaries:
        """Summarise the cases, and sample about `budget` of their scores."""

    @abstractmethod
    def fit_scaling(self, sample: ScalingSample) -> Scaling:
        """Fit a scaling to what this part and others like it have sampled."""

    @abstractmethod
    def outcomes(
        self, selections: list[Selection], log_odds: Floats, cuts: Floats
    ) -> Iterator[_CandidateCounts]:
        """Try every candidate. `log_odds` runs by kind of gate, case and channel."""


def _open_part(task: LabelledTask) -> _Part:
    return _ClassPart(task) if isinstance(task, LabelledClassTask) else _LabelPart(task)


class _LabelPart(_Part):
    """Cases of binary labels, with boolean truth."""

    def __init__(self, task: LabelledTask) -> None:
        super().__init__(task)
        self.counted = np.ones(task.channels, bool)
        self._axis = shift_axis(task)
        self._shift_count = 1 if self._axis is None else task.values.shape[self._axis]

    def gather(self, budget: int) -> _CaseSummaries:
        data = self.task.labelled_items()
        summaries = summarise_sets(self.task)
        nothing_selected = count_truth(data)
        is_present = nothing_selected.confusion.positives > 0
        set_weights = nothing_selected.weights
        if set_weights is None:
            set_weights = np.ones(len(is_present))

        # The gate accounts for the sets that are surprisingly empty, so the scaling must not.
        is_explained = is_present | (1 - summaries.chance_of_any > _SURPRISING)
        weights = data.sets.spread(set_weights * is_explained)
        if data.items.weights is not None:
            weights = weights * data.items.weights
        sample = self._sample(data.items.truth, weights, budget)

        channels = self.task.channels
        by_case = Summaries(*(each.reshape(-1, channels) for each in summaries))
        features = features_of(by_case, self.objective)
        return _CaseSummaries(
            features, is_present.reshape(-1, channels), set_weights[::channels], sample
        )

    def _sample(self, truth: Bools, weights: Floats, budget: int) -> ScalingSample:
        values = self.task.values.in_memory("method='expected'")
        log_odds = clipped_log_odds(values.items, self.task.logits)
        strata = (log_odds > 0).view(np.uint8) + (log_odds > logit(1 - _SURE))
        chosen, copies = stratified_sample((2 * strata + truth).ravel(), budget)

        def sampled(array: Array) -> Array:
            return np.broadcast_to(array, log_odds.shape).flat[chosen]

        channels = along_axis(values, np.arange(self._shift_count), self._axis)
        return ScalingSample(
            sampled(log_odds), sampled(truth), copies * sampled(weights), sampled(channels)
        )

    def fit_scaling(self, sample: ScalingSample) -> Scaling:
        return fit_label_scaling(sample, self._shift_count, self._axis)

    def outcomes(
        self, selections: list[Selection], log_odds: Floats, cuts: Floats
    ) -> Iterator[_CandidateCounts]:
        # A gate only chooses between a set's selection and nothing, so each is made once.
        task = self.task
        shape = 4, 1, -1, task.channels
        if_empty = np.reshape(count_truth(task.labelled_items()).confusion, shape)
        never_empty = replace(task, objective=replace(task.objective, zero_division=0.0))
        for number, selection in enumerate(selections):
            predicted = task.with_values(selection.marks(never_empty))
            if_predicted = np.reshape(count_predictions(predicted).confusion, shape)
            for gate, (kind, cut) in enumerate(product(log_odds, cuts)):
                counts = Confusion(*np.where(kind > cut, if_predicted, if_empty))
                yield _CandidateCounts(slice(None), number, slice(gate, gate + 1), counts)


class _LabelledSet(NamedTuple):
    """The items of one set of exclusive classes. `p` has a row for each class."""

    p: Floats
    truth: Ints
    weights: Floats  # An item's weight in the score, which is 0 if it is void.
    copies: Floats  # Its weight in the decision, which knows only of the sampling.

    def sampled(self, budget: int) -> "_LabelledSet":
        """Keep at most about `budget` items, stratified by their true and likeliest classes."""
        if len(self.truth) <= budget:
            return self
        likeliest = likeliest_kept(self.p, np.ones(len(self.p), bool))
        is_sure = self.p.max(axis=0) > _SURE
        strata = (self.truth * len(self.p) + likeliest) * 2 + is_sure
        chosen, copies = stratified_sample(strata, budget)
        p = as_floats(self.p[:, chosen])
        return _LabelledSet(p, self.truth[chosen], self.weights[chosen] * copies, copies)

    def positives(self) -> Floats:
        return sums(self.truth, self.weights, len(self.p))

    def hits_and_predictions(self, labels: Ints) -> Floats:
        hits = sums(labels, self.weights * (labels == self.truth), len(self.p))
        return np.array([hits, sums(labels, self.weights, len(self.p))])


class _ClassPart(_Part):
    """Cases of exclusive classes, each of which is one set of items."""

    def __init__(self, task: LabelledClassTask) -> None:
        super().__init__(task)
        self.counted = task.classes.counted
        self._axis = task.classes.axis
        self._class_sets = ClassSets(task)
        self._missed = np.zeros((task.sets.count, task.channels))
        self._missed[:, self.counted] = task.truth.missed.reshape(task.sets.count, -1)

    def units(self) -> Ints:
        units = super().units()
        return np.repeat(units, self.task.sets.count // len(units))  # A row may hold several sets.

    def gather(self, budget: int) -> _CaseSummaries:
        set_weights = self.task.labelled_items().set_weights
        if set_weights is None:
            set_weights = np.ones(self.task.sets.count)
        items_a_set = max(1, budget // self._missed.size)
        features = []
        positives = []
        samples = []
        for whole, set_weight in zip(self._sets(), set_weights, strict=True):
            features.append(features_of(summarise_rows(whole.p), self.objective))
            positives.append(whole.positives())
            some = whole.sampled(items_a_set)
            # A void item's class is made up, and need not be among those of its set.
            is_possible = (positives[-1][:, None] > 0) | (some.weights == 0)
            truth = some.truth.copy()  # A view would keep the whole part in memory.
            weights = set_weight * some.weights
            samples.append(ScalingSample(clipped_logs(some.p), truth, weights, is_possible))
        is_present = np.array(positives) + self._missed > 0
        return _CaseSummaries(
            np.array(features), is_present, set_weights, ScalingSample.joined(samples)
        )

    def fit_scaling(self, sample: ScalingSample) -> Scaling:
        return fit_class_scaling(sample, self._axis)

    def outcomes(
        self, selections: list[Selection], log_odds: Floats, cuts: Floats
    ) -> Iterator[_CandidateCounts]:
        counted = self.counted
        for case, whole in enumerate(self._sets()):
            mass = summarise_rows(whole.p).mass
            is_kept = (log_odds[:, None, case] > cuts[:, None]).reshape(-1, len(counted))
            is_kept, _ = with_fallback(is_kept, mass, counted)
            # Gates that keep the same classes of a set are tried once.
            distinct, of_gate = np.unique(is_kept, axis=0, return_inverse=True)
            some = whole.sampled(_MOST_TRIED)
            positives = some.positives()
            for number, selection in enumerate(selections):
                labellings = (
                    selection.classes(some.p, kept, counted, mass, self.objective, some.copies)
                    for kept in distinct
                )
                tried = np.array([some.hits_and_predictions(labels) for labels in labellings])
                tp, predicted = np.moveaxis(tried[of_gate.ravel(), None], 2, 0)
                fn = np.maximum(positives - tp, 0) + self._missed[case]
                negatives = np.broadcast_to(positives.sum() - positives, tp.shape)
                counts = np.array([tp, predicted - tp, fn, negatives])[..., counted]
                yield _CandidateCounts(
                    slice(case, case + 1), number, slice(None), Confusion(*counts)
                )

    def _sets(self) -> Iterator[_LabelledSet]:
        class_sets = self._class_sets
        sets = class_sets.sets
        truth = sets.arrange(self.task.truth.values.array)
        weights = self.task.labelled_items().items.weights
        weights = sets.arrange(np.broadcast_to(1.0 if weights is None else weights, sets.shape))
        for number in range(sets.count):
            place = class_sets.place(number)
            p = class_sets.probabilities(number)
            yield _LabelledSet(p, truth[place], weights[place], UNWEIGHTED)


def stratified_sample(strata: Ints, budget: int) -> tuple[Ints, Floats]:
    """Return the positions of at most about `budget` items, and how many each stands for.

    The strata share the budget evenly, so a small lesion keeps all its pixels.
    """
    if len(strata) <= budget:
        return np.arange(len(strata)), np.ones(len(strata))
    sizes = np.bincount(strata)
    chances = np.minimum(ratio(budget / np.count_nonzero(sizes), sizes), 1).astype(np.float32)
    draws = np.random.default_rng(0).random(len(strata), np.float32)
    chosen = np.flatnonzero(draws < chances[strata])
    return chosen, 1 / chances[strata[chosen]].astype(np.float64)
