"""How `tune`'s rule does on rows that it has not seen."""

from dataclasses import replace
from typing import Any, NamedTuple

from fbeta._arrays.names import Names
from fbeta._base.messages import quietly
from fbeta._base.types import Data
from fbeta._input.arguments import Arguments
from fbeta._input.parsing import SCORING_AVERAGES, parse_scores
from fbeta._thresholds.tuning import best_rule
from fbeta._uncertainty.interval import Interval, interval_of
from fbeta._validation.cross_prediction import by_rows, cross_tune, for_tuning
from fbeta._validation.folds import make_folds
from fbeta._validation.outlook import Outlook, outlook_of
from fbeta._validation.splits import Splits


class HeldOut(NamedTuple):
    """The score of cross-validated predictions, and what else they show."""

    score: Interval
    outlook: Outlook


def held_out(
    y_true: Data,
    scores: Data,
    *,
    cv: int = 5,
    random_state: int = 0,
    names: Names | None = None,
    confidence: float | None = None,
    **keywords: Any,
) -> HeldOut | None:
    """Cross-validate ``tune(y_true, scores, **keywords)``, which may have groups.

    None if the data are too few to hold any out, or a fold cannot meet the floors.
    """
    arguments = Arguments(floor_confidence=confidence, **keywords)
    task = by_rows(parse_scores(y_true, scores, arguments, SCORING_AVERAGES))
    folds = make_folds(task, cv, random_state)
    if folds is None:
        return None
    with quietly():
        try:
            predicted = task.with_values(cross_tune(task, Splits(folds)))
        except ValueError:
            best_rule(for_tuning(task))  # Bad input fails here, at the user's own row.
            return None
    # `tune` has already warned of empty sets, so only a long tail is news.
    settled = replace(task.objective, zero_division=task.objective.empty)
    return HeldOut(interval_of(replace(predicted, objective=settled)), outlook_of(predicted, names))
