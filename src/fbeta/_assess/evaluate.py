"""`evaluate`: cross-validate every approach that applies, and recommend one.

An approach is an entry of `methods_for`: a method of `tune`, a baseline, or `decide`. A contest
cross-validates the approaches, on rows in memory or on lazy cases, and keeps the counts of their
held-out predictions. From those counts, `evaluate` finds each approach's interval and recommends
one. The contest then fits that winner to all the data.
"""

import math
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from fbeta._assess.compare import comparison_of
from fbeta._assess.cross_validation import (
    cross_predict,
    ready_to_split,
    splits_of_task,
    tested_rows,
    units_of_rows,
)
from fbeta._assess.held_out import (
    cross_validate_cases,
    precision_and_recall,
    precision_and_recall_of_cases,
    verdict_on_floors,
)
from fbeta._assess.interval import Interval, interval_of
from fbeta._assess.miscalibration import Miscalibration, miscalibration_of, totals_by_bin
from fbeta._assess.predictions import count_task, with_safe_squares
from fbeta._calibrate.sample import check_scores
from fbeta._core.constraints import FLOOR_CONFIDENCE, FLOOR_NAMES
from fbeta._core.measures import Objective
from fbeta._core.messages import argument, check_integer, quietly
from fbeta._core.types import Axis, Data, Metric
from fbeta._data.arguments import Arguments
from fbeta._data.checks import are_probabilities
from fbeta._data.counts import SetCounts, set_scores_of
from fbeta._data.folds import Splits
from fbeta._data.lazy_cases import LazyCases
from fbeta._data.parsing import parse_scores
from fbeta._data.score_scale import check_direction, check_logits, upright
from fbeta._data.task import LabelledClassTask, LabelledTask
from fbeta._rule.rule import Rule
from fbeta._tune.case_by_case import Scorecard
from fbeta._tune.fitted_rule import as_rule, turned_back
from fbeta._tune.methods import methods_for
from fbeta._tune.methods.baselines import DEFAULT, TOP_K
from fbeta._tune.methods.empirical import EMPIRICAL
from fbeta._tune.methods.expected import DECIDE, EXPECTED, BatchDecision, deciding_each_set
from fbeta._tune.methods.for_pairs import UNMATCHED
from fbeta._tune.methods.method import Method
from fbeta._tune.rankings import gains_by_comparing
from fbeta._tune.tune import tuned_rule

# The chance of finding a clear difference where there is none.
_SIGNIFICANCE = 0.05
# A simpler approach is recommended unless the best is ahead by more than this.
_NEGLIGIBLE = 0.005
# Where the data cannot choose, the first of these that applies does best in general...
_STEADIEST = ("expected", "plugin", "auto")
# ...unless one of these leads.
_TRUSTED_LEADERS = ("default", "stacked")


@dataclass(frozen=True, repr=False)
class Evaluation:
    """How each approach does on rows that it has not seen, made by `evaluate`.

    Attributes
    ----------
    held_out : dict of str to Interval
        The cross-validated score of "default" (0.5, 0 for logits, or argmax); of "plugin",
        "empirical", "stacked" and "expected" (the methods of `tune`); of "shared" (one threshold
        for all labels) and "top_k"; and of "decide" and "decide_calibrated". An approach that does
        not apply is absent. With ``at_most_one`` there are "auto" and "empirical", as in `tune`,
        and "threshold", which does without the keys.
    recommended : str
        One of those keys.
    reason : str
        Why, in a sentence.
    decisive : bool
        False if the data cannot tell the approaches apart.
    measure : str
        The name of the score, such as "F1".
    miscalibration : Miscalibration
        Of the scores as given: ``error``, ``significant``, ``summary``, and the reliability
        diagram in ``predicted``, ``observed`` and ``weight``.
    tune_keywords : dict or None
        What to pass to `tune`, beside the measure and the sets, for the recommended rule; None if
        that is no tuned rule.
    rule : Rule or None
        The recommended approach, fitted to all the rows. None if that is `decide`, and the answer
        for a row depends on the others.
    precision, recall : Interval
        Of the recommended approach, on held-out rows: the mean over labels or classes that have
        thresholds of their own, and otherwise of all the items together.
    floors : str or None
        If there are constraints, whether they are likely to hold on new rows, in words.

    Examples
    --------
    >>> import fbeta
    >>> list(fbeta.evaluate([0, 1] * 10, [0.2, 0.7] * 10).held_out)
    ['default', 'plugin', 'empirical', 'decide', 'decide_calibrated']
    """

    held_out: dict[str, Interval]
    recommended: str
    reason: str
    decisive: bool
    measure: str
    miscalibration: Miscalibration
    tune_keywords: dict[str, Any] | None = None
    rule: Rule | None = None
    precision: Interval | None = None
    recall: Interval | None = None
    floors: str | None = None
    _has_classes: bool = False
    _has_pairs: bool = False
    _descriptions: dict[str, str] = field(default_factory=dict, compare=False)

    @property
    def _on_calibration(self) -> str | None:
        """The finding in words. No approach to pairs takes their scores for probabilities."""
        return None if self._has_pairs else self.miscalibration.summary

    def __repr__(self) -> str:
        names = {approach: approach for approach in self.held_out}
        if self._has_classes and "default" in names:
            names["default"] = "default (argmax)"
        width = max(map(len, names.values()))
        lines = []
        for approach, result in self.held_out.items():
            pointer = "  <- recommended" if approach == self.recommended else ""
            lines.append(f"  {names[approach]:{width}}  {result}{pointer}")
        title = f"Evaluation of held-out {self.measure}:"
        sentences = filter(None, [self.reason, self.floors, self._on_calibration])
        return "\n".join([title, *lines, *sentences])


def evaluate(
    y_true: Data,
    scores: Data,
    *,
    beta: float = 1.0,
    metric: Metric = "fbeta",
    zero_division: float | str = "warn",
    ignore_empty: bool = False,
    average: str = "binary",
    axis: Axis = None,
    by: Data = None,
    at_most_one: Data = None,
    pos_label: Hashable = None,
    ignore_index: Data = None,
    sample_weight: Data = None,
    missed_positives: Data = 0,
    classes: Data = None,
    ignore_class: Data = None,
    spans: bool | None = None,
    class_axis: int | None = None,
    logits: bool = False,
    lower_is_positive: bool | None = None,
    min_precision: Data = None,
    min_recall: Data = None,
    max_rate: Data = None,
    confidence: float | None = FLOOR_CONFIDENCE,
    infeasible: str = "raise",
    min_items: int = 0,
    max_items: int | None = None,
    cv: Any = 5,
    groups: Data = None,
    random_state: int = 0,
) -> Evaluation:
    """Find out which approach suits these scores, and what it will score on new rows.

    Every threshold and calibration is learnt on all folds but one and applied to that one.

    Parameters
    ----------
    y_true, scores : array-like or sparse matrix
        As in `tune`: probabilities that the model gave to rows it was not trained on.
    beta, metric, zero_division, ignore_empty, average, axis, by, pos_label, ignore_index, \
sample_weight, missed_positives, classes, ignore_class, spans
        As in `score`.
    at_most_one : array-like of shape (n_pairs,), or a tuple of two, optional
        The records of each pair, as in `tune`. The scores may then have any scale, and the pairs
        of each of the first keys stay in one fold.
    class_axis : int, optional
        The axis of exclusive classes, as in `tune`.
    logits : bool, default False
        Whether the scores are unbounded, with their natural cut at 0.
    lower_is_positive : bool, optional
        Whether low scores are the positives, as in `tune`.
    min_precision, min_recall, max_rate, confidence, infeasible, min_items, max_items
        The constraints, as in `tune`. Only the approaches that can keep to them are compared.
    cv : int, splitter or iterable of splits, default 5
        The number of stratified folds; or any of scikit-learn's splitters, such as
        ``TimeSeriesSplit``; or pairs of the rows to train on and to test. The scores are those of
        the rows that were tested, and a row that was tested again counts as one draw.
    groups : array-like of shape (n_rows,), optional
        Rows with the same key stay in one fold, and count as one draw in the intervals. Without
        it, the rows of a `by` key stay together.
    random_state : int, default 0
        The seed of the folds and of the comparisons.

    Returns
    -------
    Evaluation
        With ``held_out``, ``recommended``, ``rule``, ``reason`` and ``miscalibration``.

    Examples
    --------
    A model that never reaches 0.5 needs a threshold:

    >>> import fbeta
    >>> result = fbeta.evaluate([0, 0, 0, 1] * 25, [0.01, 0.02, 0.03, 0.3] * 25)
    >>> result.recommended, result.held_out["default"].estimate
    ('plugin', 0.0)
    """
    arguments = Arguments.among(locals())
    seed = check_integer(random_state, "random_state")
    return evaluation_of(hold_contest(y_true, scores, arguments, cv, seed), logits, seed)


def hold_contest(
    y_true: Data, scores: Data, arguments: Arguments, cv: Any, seed: int
) -> "RowContest | CaseContest":
    if isinstance(scores, LazyCases):
        return CaseContest(y_true, scores, arguments, cv, seed)
    return RowContest(parse_scores(y_true, scores, arguments), cv, arguments.groups, seed)


def evaluation_of(contest: "RowContest | CaseContest", logits: bool, seed: int) -> Evaluation:
    """Recommend one of a contest's approaches, and fit it to all the data."""
    counted = contest.counted
    objective = next(iter(counted.values())).objective
    descriptions = {name: method.description for name, method in contest.methods.items()}
    if contest.has_classes:
        descriptions[DEFAULT.name] = "argmax"

    with quietly():
        held_out = {approach: interval_of(each) for approach, each in counted.items()}
        approach, reason, decisive = recommend(
            {approach: result.estimate for approach, result in held_out.items()},
            lambda a, b: comparison_of(counted[a], counted[b], 1 - _SIGNIFICANCE, seed).p_value,
            objective,
            descriptions,
            trust_raw=not contest.miscalibration.significant,
            needs_comparing=contest.needs_comparing,
        )
    rule, precision, recall, floors = contest.winner(approach)
    if approach == TOP_K.name and rule is not None:
        reason += f" That is the top {rule.max_items}."
    if approach == UNMATCHED.name:
        reason += f" Tune and apply it without {argument('at_most_one')}."
    return Evaluation(
        held_out=held_out,
        recommended=approach,
        reason=reason,
        decisive=decisive,
        measure=objective.name,
        miscalibration=contest.miscalibration,
        tune_keywords=_tune_keywords(contest.methods[approach], rule, logits),
        rule=rule,
        precision=precision,
        recall=recall,
        floors=floors,
        _has_classes=contest.has_classes,
        _has_pairs=isinstance(contest, RowContest) and contest.given.pairs is not None,
        _descriptions=descriptions,
    )


def _tune_keywords(method: Method, rule: Rule | None, logits: bool) -> dict[str, Any] | None:
    """Return what a user adds to `tune`'s arguments to get this rule, if it is a tuned one."""
    if rule is None or (keywords := method.tune_keywords(rule)) is None:
        return None
    if logits:
        keywords["logits"] = True
    if rule.lower_is_positive:
        keywords["lower_is_positive"] = True
    return keywords


# The contests.


class _Winner(NamedTuple):
    """The recommended approach fitted to all the data, and what to expect of it."""

    rule: Rule | None
    precision: Interval
    recall: Interval
    floors: str | None = None


class RowContest:
    """The held-out predictions of every method that suits a task in memory."""

    def __init__(self, given: LabelledTask, cv: Any, groups: Data, random_state: int) -> None:
        self.given = given
        self._whole = _checked_and_upright(given)
        task = ready_to_split(self._whole)
        splits = splits_of_task(task, cv, groups, random_state)
        rivals = _within_reach(_rivals(task, splits), self._whole)
        self.methods = {method.name: method for method in rivals}
        self.miscalibration = miscalibration_of(totals_by_bin(_as_chances(task, given)))
        self.has_classes = isinstance(task, LabelledClassTask)
        self.needs_comparing = EXPECTED in rivals and gains_by_comparing(task)

        tested = tested_rows(task, splits)
        with quietly():
            predictions = cross_predict(rivals, _lenient(task), splits)
        self.predicted = tested.with_predictions(predictions)
        self.counted = {name: count_task(each) for name, each in self.predicted.items()}
        self._task = task
        self._splits = splits

    def predicted_under(self, objective: Objective, approach: str) -> LabelledTask:
        """Return the held-out prediction of an approach that aims at another measure."""
        task = replace(self._task, objective=objective)
        predictions = cross_predict([self.methods[approach]], task, self._splits)
        return tested_rows(task, self._splits).with_predictions(predictions)[approach]

    def winner(self, approach: str) -> _Winner:
        with quietly():
            rule = _final_rule(self.methods[approach], self._whole)
        rule = rule and turned_back(rule, self.given, probabilities=_has_probabilities(self.given))
        counted = self.counted[approach]
        set_scores_of(counted.counts, counted.objective)  # It warns if empty sets bear on it.
        predicted = self.predicted[approach]
        floors = verdict_on_floors(predicted.floors, rule, predicted)
        return _Winner(rule, *precision_and_recall(predicted), floors)


def _checked_and_upright(given: LabelledTask) -> LabelledTask:
    """Check the scores and their direction once, so that no split need do so."""
    given.values.in_memory("cross-validation")
    probabilities = _has_probabilities(given)
    check_scores(given.values, not probabilities)
    if given.logits:
        check_logits(given.values)
    task = with_safe_squares(upright(given, probabilities=probabilities))
    check_direction(task)
    return replace(task, checks_direction=False)


def _has_probabilities(task: LabelledTask) -> bool:
    """Tell whether the scores must be probabilities. Those of pairs may have any scale."""
    return not task.logits and task.pairs is None


def _as_chances(task: LabelledTask, given: LabelledTask) -> LabelledTask:
    """Read the scores of pairs as probabilities if they can be, and otherwise as log-odds."""
    if task.pairs is None or task.logits:
        return task
    scores = given.values.array
    if not are_probabilities(scores.min(), scores.max()):
        return replace(task, logits=True)
    return task.with_values(1 - scores) if given.lower_is_positive else task


def _rivals(task: LabelledTask, splits: Splits) -> list[Method]:
    """Return the methods that suit the task's sets, its measure and its floors."""
    rivals = [method for method in methods_for(task).values() if method.competes_on(task)]
    if any(method.needs_whole_sets for method in rivals) and not _can_split_again(task, splits):
        return [method for method in rivals if not method.needs_whole_sets]
    return rivals


def _within_reach(rivals: list[Method], task: LabelledTask) -> list[Method]:
    """Refuse floors or limits that even all the rows cannot meet.

    Thresholds can all meet the same ones. A matching may reach a precision that no threshold does,
    or fall short of a recall, so there only the methods that fail are left out.
    """
    if not (task.floors.given or task.item_limits.given):
        return rivals
    if task.pairs is None:
        tuned_rule(task, methods_for(task)[EMPIRICAL.name])
        return rivals

    able = []
    for method in rivals:
        with suppress(ValueError), quietly():
            tuned_rule(task, method)
            able.append(method)
    if not able:
        tuned_rule(task, rivals[0])  # It says which floor could be met.
    return able


def _can_split_again(task: LabelledTask, splits: Splits) -> bool:
    """Tell whether each split trains on two units or more, as a cross-validation of it needs."""
    units = units_of_rows(task)
    if units is None:
        units = np.arange(task.values.shape[0])
    return all(np.ptp(units[train]) > 0 for train, _ in splits)


def _lenient(task: LabelledTask) -> LabelledTask:
    """Let a split with too few rows to meet the floors select nothing, and so lower the score."""
    if not task.floors.given or task.floors.confidence is not None:
        return task
    return replace(task, floors=task.floors._replace(skips_infeasible=True))


def _final_rule(method: Method, task: LabelledTask) -> Rule | None:
    """Fit the method to all the rows. No rule can do what `decide` does with a whole batch."""
    fit = method.fit(task.with_boolean_truth())
    if isinstance(fit.predictor, BatchDecision):
        if not task.has_whole_sets or task.objective.skips_undefined:
            return None
        fit = deciding_each_set(task, fit.calibration)
    return as_rule(fit._replace(labels=None), task)


class CaseContest:
    """The held-out counts of ``method="expected"`` on lazy cases, and those of the default."""

    needs_comparing = False

    def __init__(
        self, y_true: Data, scores: LazyCases, arguments: Arguments, cv: Any, random_state: int
    ) -> None:
        if any(getattr(arguments, name) is not None for name in FLOOR_NAMES):
            raise ValueError("for floors on a folder of cases, use fbeta tune")
        default = Scorecard(arguments)
        totals = []

        def visit(case: LabelledTask) -> None:
            with quietly():
                default.add(DEFAULT.fit(case), case)
            totals.append(totals_by_bin(case))

        tuned, held_out = cross_validate_cases(y_true, scores, arguments, cv, random_state, visit)
        self.miscalibration = miscalibration_of(np.sum(totals, axis=0))
        self.has_classes = tuned.class_axis is not None
        self.methods = {DEFAULT.name: DEFAULT, EXPECTED.name: EXPECTED}
        self._rules = {DEFAULT.name: default.rule(), EXPECTED.name: tuned}
        of_default = held_out._replace(counts=SetCounts.joined(default.counts))
        self.counted = {DEFAULT.name: of_default, EXPECTED.name: held_out}

    def winner(self, approach: str) -> _Winner:
        precision, recall = precision_and_recall_of_cases(self.counted[approach])
        return _Winner(self._rules[approach], precision, recall)


# The recommendation.


class Recommendation(NamedTuple):
    """The approach to take, why, and whether the data show any difference."""

    approach: str
    reason: str
    decisive: bool


def recommend(
    scores: dict[str, float],
    p_value: Callable[[str, str], float],
    objective: Objective,
    descriptions: dict[str, str],
    *,
    trust_raw: bool,
    needs_comparing: bool = False,
) -> Recommendation:
    """Choose an approach by its held-out score. The `scores` list the simplest first.

    `p_value` compares two approaches. `decide` takes the probabilities as they are, so it is
    eligible only under `trust_raw`. If the scores are known to need comparing within their sets,
    the one approach that does so keeps even a small lead.
    """
    if any(map(math.isnan, scores.values())):
        raise ValueError("there is nothing to evaluate: y_true has no positives that count")
    if len(scores) == 1:
        ((only, score),) = scores.items()
        reason = f"Use {descriptions[only]}, the only approach that applies: it scores {score:.3f}"
        return Recommendation(only, f"{reason} on held-out rows.", decisive=True)
    eligible = [key for key in scores if trust_raw or key != DECIDE.name]
    best = max(eligible, key=scores.__getitem__)
    level = _SIGNIFICANCE / (len(scores) - 1)  # Bonferroni's correction.

    def beaten_by(winner: str) -> list[str]:
        lower = [key for key in scores if scores[key] < scores[winner]]
        return [key for key in lower if p_value(winner, key) < level]

    beaten = beaten_by(best)
    negligible = objective.tolerance(_NEGLIGIBLE, scores[best])
    chosen = next(key for key in eligible if scores[key] >= scores[best] - negligible)
    if needs_comparing and best == EXPECTED.name:
        chosen = best
    if not beaten:
        return _without_evidence(chosen, scores, descriptions)

    reason = f"Use {descriptions[chosen]}: it scores {scores[chosen]:.3f} on held-out rows"
    if chosen != best:
        reason += f", within {negligible:.2g} of the best and simpler"
        beaten = beaten_by(chosen)
    if beaten:
        losers = [f"{descriptions[key]} ({scores[key]:.3f})" for key in beaten]
        reason += f", clearly above {_in_words(losers, 'and')}"
    if level_with := [descriptions[key] for key in eligible if key not in (*beaten, chosen, best)]:
        reason += f"; the data cannot tell it from {_in_words(level_with, 'or')}"
    return Recommendation(chosen, f"{reason}.", decisive=True)


def _without_evidence(
    leader: str, scores: dict[str, float], descriptions: dict[str, str]
) -> Recommendation:
    """Choose what does best in general, since the lead is noise."""
    chosen = leader
    why = "which is as good as any"
    steady = [approach for approach in _STEADIEST if approach in scores]
    if steady and leader not in _TRUSTED_LEADERS:
        chosen = steady[0]
        why = "the steadiest on little data"
    spread = f"{min(scores.values()):.3f} to {max(scores.values()):.3f}"
    reason = f"The data cannot tell the approaches apart ({spread}), so use "
    return Recommendation(chosen, f"{reason}{descriptions[chosen]}, {why}.", decisive=False)


def _in_words(phrases: list[str], conjunction: str) -> str:
    if len(phrases) == 1:
        return phrases[0]
    return f"{', '.join(phrases[:-1])} {conjunction} {phrases[-1]}"
