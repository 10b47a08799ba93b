"""`evaluate`."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from fbeta._base.messages import argument, quietly
from fbeta._base.types import Axis, Data
from fbeta._calibration.calibration import check_scores
from fbeta._input.arguments import Arguments
from fbeta._input.parsing import SCORING_AVERAGES, parse_scores
from fbeta._input.score_range import warn_of_probabilities_as_logits
from fbeta._objectives.overlap import require_overlap
from fbeta._scoring.counts import count_predictions, set_scores_of
from fbeta._thresholds.rule import Rule
from fbeta._uncertainty.compare import compare_tasks
from fbeta._uncertainty.interval import Interval, interval_of
from fbeta._uncertainty.units import with_safe_squares
from fbeta._validation.approaches import final_rule, held_out_predictions, tune_keywords
from fbeta._validation.cross_prediction import by_rows
from fbeta._validation.folds import make_folds
from fbeta._validation.miscalibration import Miscalibration, miscalibration
from fbeta._validation.recommendation import recommend


@dataclass(frozen=True, repr=False)
class Evaluation:
    """How each approach does on rows that it has not seen, made by `evaluate`.

    Attributes
    ----------
    held_out : dict of str to Interval
        The cross-validated score of "default" (0.5, 0 for logits, or the likeliest class),
        "plugin" and "empirical" (the methods of `tune`), "shared" (one threshold for all labels),
        "decide" and "decide_calibrated". An approach that does not apply is absent.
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
        The recommended approach, fitted to all the rows. None if that is `decide`.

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

    def __repr__(self) -> str:
        width = max(map(len, self.held_out))
        lines = []
        for name, result in self.held_out.items():
            pointer = "  <- recommended" if name == self.recommended else ""
            lines.append(f"  {name:{width}}  {result}{pointer}")
        title = f"Evaluation of held-out {self.measure}:"
        return "\n".join([title, *lines, self.reason, self.miscalibration.summary])


def evaluate(
    y_true: Data,
    scores: Data,
    *,
    beta: float = 1.0,
    metric: str = "fbeta",
    zero_division: float | str = "warn",
    average: str = "binary",
    axis: Axis = None,
    by: Data = None,
    pos_label: Hashable = None,
    sample_weight: Data = None,
    missed_positives: Data = 0,
    classes: Data = None,
    ignore_class: Hashable = None,
    class_axis: int | None = None,
    logits: bool = False,
    cv: int = 5,
    groups: Data = None,
    random_state: int = 0,
) -> Evaluation:
    """Find out which approach suits these scores, and what it will score on new rows.

    Every threshold and calibration is learnt on all folds but one and applied to that one.

    Parameters
    ----------
    y_true, scores : array-like or sparse matrix
        As in `tune`: probabilities that the model gave to rows it was not trained on.
    beta, metric, zero_division, average, axis, by, pos_label, sample_weight, missed_positives, \
classes, ignore_class
        As in `score`.
    class_axis : int, optional
        The axis of exclusive classes, as in `tune`.
    logits : bool, default False
        Whether the scores are unbounded, with their natural cut at 0.
    cv : int, default 5
        The number of folds.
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
    given = parse_scores(y_true, scores, Arguments.among(locals()), SCORING_AVERAGES)
    require_overlap(given.objective, "evaluate")
    task = by_rows(given)
    check_scores(given.values, task.logits)
    if task.logits:
        warn_of_probabilities_as_logits(task.values)
    folds = make_folds(task, cv, random_state)
    if folds is None:
        raise ValueError(
            f"there are too few data to evaluate: {argument('cv', cv)} needs at least {cv} rows "
            f"(or groups, or keys of {argument('by')}) and two positives"
        )
    fault = miscalibration(task)

    with quietly():
        predictions = held_out_predictions(task, folds)
        scored = {approach: task.with_values(each) for approach, each in predictions.items()}
        held_out = {approach: interval_of(each) for approach, each in scored.items()}
        verdict = recommend(
            {approach: result.estimate for approach, result in held_out.items()},
            lambda a, b: compare_tasks([scored[a], scored[b]], 0.95, random_state).p_value,
            trust_raw=not fault.significant,
        )
        rule = final_rule(verdict.approach, with_safe_squares(given))
    set_scores_of(count_predictions(scored[verdict.approach]), task.objective)  # For its warning.
    return Evaluation(
        held_out=held_out,
        recommended=verdict.approach,
        reason=verdict.reason,
        decisive=verdict.decisive,
        measure=task.objective.name,
        miscalibration=fault,
        tune_keywords=tune_keywords(verdict.approach, task.logits),
        rule=rule,
    )
