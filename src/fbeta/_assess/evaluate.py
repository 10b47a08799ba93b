"""`evaluate`."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fbeta._assess.compare import comparison_of
from fbeta._assess.cross_prediction import by_rows, cross_predict
from fbeta._assess.interval import Interval, interval_of
from fbeta._assess.miscalibration import Miscalibration, miscalibration
from fbeta._assess.outlook import outlook_of, verdict_on_floors
from fbeta._assess.predictions import count_task, with_safe_squares
from fbeta._assess.recommendation import descriptions_for, recommend
from fbeta._calibrate.sample import check_scores
from fbeta._core.constraints import FLOOR_CONFIDENCE
from fbeta._core.messages import quietly
from fbeta._core.types import Axis, Data, Metric
from fbeta._data.arguments import Arguments
from fbeta._data.folds import Splits, splits_of_task, units_of_rows
from fbeta._data.parsing import parse_scores
from fbeta._data.score_scale import check_direction, check_logits, upright
from fbeta._data.task import LabelledTask
from fbeta._rule.rule import Rule
from fbeta._tune.fitted_rule import as_rule, turned_back
from fbeta._tune.methods import METHODS
from fbeta._tune.methods.empirical import EMPIRICAL
from fbeta._tune.methods.expected import BatchDecision, deciding_each_set
from fbeta._tune.methods.method import Method, has_whole_sets
from fbeta._tune.tune import tuned_rule


@dataclass(frozen=True, repr=False)
class Evaluation:
    """How each approach does on rows that it has not seen, made by `evaluate`.

    Attributes
    ----------
    held_out : dict of str to Interval
        The cross-validated score of "default" (0.5, 0 for logits, or argmax); of "plugin",
        "empirical", "stacked" and "expected" (the methods of `tune`); of "shared" (one threshold
        for all labels) and "top_k"; and of "decide" and "decide_calibrated". An approach that does
        not apply is absent.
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

    @property
    def _descriptions(self) -> dict[str, str]:
        return descriptions_for(self._has_classes)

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
        sentences = filter(None, [self.reason, self.floors, self.miscalibration.summary])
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
    pos_label: Hashable = None,
    ignore_index: Data = None,
    sample_weight: Data = None,
    missed_positives: Data = 0,
    classes: Data = None,
    ignore_class: Data = None,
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
sample_weight, missed_positives, classes, ignore_class
        As in `score`.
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
    given = parse_scores(y_true, scores, arguments)
    return evaluation_of(given, cv, groups, random_state)


def evaluation_of(given: LabelledTask, cv: Any, groups: Data, random_state: int) -> Evaluation:
    """That of a task. The `groups` are the user's own, for a splitter."""
    given.values.in_memory("cross-validation")
    check_scores(given.values, given.logits)
    if given.logits:
        check_logits(given.values)
    probabilities = not given.logits
    whole = with_safe_squares(upright(given, probabilities=probabilities))
    check_direction(whole)
    whole = replace(whole, checks_direction=False)
    task = by_rows(whole)
    splits = splits_of_task(task, cv, groups, random_state)
    if task.floors.given or task.item_limits.given:  # Says now what all the rows cannot meet.
        tuned_rule(whole, EMPIRICAL)
    fault = miscalibration(task)

    tested = splits.tested(task)
    with quietly():
        predictions = cross_predict(_rivals(task, splits), _lenient(task), splits)
        scored = {
            approach: count_task(tested.with_values(predicted))
            for approach, predicted in predictions.items()
        }
        held_out = {approach: interval_of(each) for approach, each in scored.items()}
        verdict = recommend(
            {approach: result.estimate for approach, result in held_out.items()},
            lambda a, b: comparison_of(scored[a], scored[b], 0.95, random_state).p_value,
            task.objective,
            trust_raw=not fault.significant,
            descriptions=descriptions_for(task.classes is not None),
        )
        rule = _final_rule(METHODS[verdict.approach], whole)
    rule = rule and turned_back(rule, given, probabilities=probabilities)
    reason = verdict.reason
    if verdict.approach == "top_k" and rule is not None:
        reason += f" That is the top {rule.max_items}."
    outlook = outlook_of(tested.with_values(predictions[verdict.approach]), given.values.columns)
    interval_of(scored[verdict.approach])  # It warns if empty sets bear on it.
    return Evaluation(
        held_out=held_out,
        recommended=verdict.approach,
        reason=reason,
        decisive=verdict.decisive,
        measure=task.objective.name,
        miscalibration=fault,
        tune_keywords=tune_keywords(verdict.approach, rule, given.logits),
        rule=rule,
        precision=outlook.precision,
        recall=outlook.recall,
        floors=verdict_on_floors(task.floors, rule, outlook),
        _has_classes=task.classes is not None,
    )


def _rivals(task: LabelledTask, splits: Splits) -> list[Method]:
    """Return the methods that suit the task's sets, its measure and its floors."""
    rivals = [method for method in METHODS.values() if method.competes_on(task)]
    if any(method.needs_whole_sets for method in rivals) and not _has_cases_to_spare(task, splits):
        return [method for method in rivals if not method.needs_whole_sets]
    return rivals


def _has_cases_to_spare(task: LabelledTask, splits: Splits) -> bool:
    """Tell whether each split trains on enough for a cross-validation of its own."""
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
        if not has_whole_sets(task) or task.objective.skips_undefined:
            return None
        fit = deciding_each_set(task, fit.calibration)
    return as_rule(fit._replace(labels=None), task)


def tune_keywords(approach: str, rule: Rule | None, logits: bool) -> dict[str, Any] | None:
    """Return what a user adds to `tune`'s arguments for this approach, if it is a tuned one."""
    keywords = None if rule is None else METHODS[approach].tune_keywords(rule)
    if rule is None or keywords is None:
        return None
    if logits:
        keywords["logits"] = True
    if rule.lower_is_positive:
        keywords["lower_is_positive"] = True
    return keywords
