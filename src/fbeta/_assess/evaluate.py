"""`evaluate`."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

from fbeta._assess.approaches import DESCRIPTIONS, TUNE_KEYWORDS, predictions
from fbeta._assess.compare import compare
from fbeta._assess.final_rule import final_rule
from fbeta._assess.interval import Interval, interval
from fbeta._assess.miscalibration import Miscalibration, miscalibration
from fbeta._assess.study import Study
from fbeta._calibration.calibration import check_scores
from fbeta._core.arrays import is_sparse
from fbeta._core.measure import Measure
from fbeta._core.messages import argument, quietly
from fbeta._core.scalars import check_flag
from fbeta._core.scale import warn_of_probabilities_as_logits
from fbeta._core.types import Axis, Data
from fbeta._scoring.score import score
from fbeta._thresholds.rule import Rule

__all__ = ["DESCRIPTIONS", "Evaluation", "evaluate"]

_LEVEL = 0.05
# A simpler approach is recommended unless the best is ahead by more than this.
_NEGLIGIBLE = 0.005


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
        lines = [
            f"  {name:{width}}  {result}{'  <- recommended' * (name == self.recommended)}"
            for name, result in self.held_out.items()
        ]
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
    name = Measure.parse(beta, metric, zero_division).name
    measure: dict[str, Any] = {"beta": beta, "metric": metric, "zero_division": zero_division}
    logits = check_flag(logits, "logits")
    problem: dict[str, Any] = {
        "average": average,
        "axis": axis,
        "by": by,
        "class_axis": class_axis,
        "classes": classes,
        "ignore_class": ignore_class,
        "pos_label": pos_label,
        "sample_weight": sample_weight,
        "missed_positives": missed_positives,
    }
    study = Study.parse(y_true, scores, groups, **problem)
    check_scores(study.scores, logits)
    if logits:
        warn_of_probabilities_as_logits(study.scores.data if is_sparse(scores) else study.scores)
    folds = study.folds(cv, random_state)
    if folds is None:
        raise ValueError(
            f"there are too few data to evaluate: {argument('cv', cv)} needs at least {cv} rows "
            f"(or groups, or keys of {argument('by')}) and two positives"
        )
    keywords = measure | study.scoring
    keywords.update(groups=study.groups, random_state=random_state)
    fault = miscalibration(study, logits)
    with quietly():
        found = predictions(study, folds, measure, logits)
        held_out = {key: interval(study.truth, each, **keywords) for key, each in found.items()}
        recommended, reason, decisive = _recommend(
            {key: result.estimate for key, result in held_out.items()},
            lambda a, b: compare(study.truth, found[a], found[b], **keywords).p_value,
            trust_raw=not fault.significant,
        )
        problem["average"] = study.sets["average"]
        rule = final_rule(recommended, y_true, scores, measure, problem, logits=logits)
    score(study.truth, found[recommended], **measure, **study.scoring)  # For its warning.
    tuning = TUNE_KEYWORDS.get(recommended)
    tuning = tuning and tuning | ({"logits": True} if logits else {})
    return Evaluation(held_out, recommended, reason, decisive, name, fault, tuning, rule)


def _recommend(
    scores: dict[str, float], p_value: Callable[[str, str], float], *, trust_raw: bool
) -> tuple[str, str, bool]:
    """The approach to take, why, and whether the data show any difference."""
    eligible = [key for key in scores if trust_raw or key != "decide"]
    best = max(eligible, key=scores.__getitem__)
    level = _LEVEL / (len(scores) - 1)  # Bonferroni's correction.

    def beaten_by(winner: str) -> list[str]:
        lower = [key for key in scores if scores[key] < scores[winner]]
        return [key for key in lower if p_value(winner, key) < level]

    beaten = beaten_by(best)
    chosen = next(key for key in eligible if scores[key] >= scores[best] - _NEGLIGIBLE)
    if not beaten:
        # The lead is noise, so go by what does best in general.
        steadiest = "plugin" if chosen != "default" and "plugin" in scores else chosen
        why = "the steadiest on little data" if steadiest == "plugin" else "which is as good as any"
        spread = f"{min(scores.values()):.3f} to {max(scores.values()):.3f}"
        reason = f"The data cannot tell the approaches apart ({spread}), so use "
        return steadiest, f"{reason}{DESCRIPTIONS[steadiest]}, {why}.", False

    reason = f"Use {DESCRIPTIONS[chosen]}: it scores {scores[chosen]:.3f} on held-out rows"
    if chosen != best:
        reason += f", within {_NEGLIGIBLE} of the best and simpler"
        beaten = beaten_by(chosen)
    if beaten:
        losers = [f"{DESCRIPTIONS[key]} ({scores[key]:.3f})" for key in beaten]
        reason += f", clearly above {_in_words(losers)}"
    if level_with := [DESCRIPTIONS[key] for key in eligible if key not in (*beaten, chosen, best)]:
        reason += f"; the data cannot tell it from {_in_words(level_with, 'or')}"
    return chosen, f"{reason}.", True


def _in_words(phrases: list[str], joint: str = "and") -> str:
    return f" {joint} ".join(filter(None, [", ".join(phrases[:-1]), phrases[-1]]))
