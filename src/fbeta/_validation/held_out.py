"""The score of `tune`'s rule on rows that it has not seen."""

from typing import Any

from fbeta._base.messages import quietly
from fbeta._base.types import Data
from fbeta._input.arguments import Arguments
from fbeta._input.parsing import SCORING_AVERAGES, parse_scores
from fbeta._thresholds.tuning import best_rule
from fbeta._uncertainty.interval import Interval, interval_of
from fbeta._validation.cross_prediction import by_rows, cross_tune, for_tuning
from fbeta._validation.folds import make_folds


def held_out(
    y_true: Data, scores: Data, *, cv: int = 5, random_state: int = 0, **keywords: Any
) -> Interval | None:
    """The cross-validated score of ``tune(y_true, scores, **keywords)``, which may have groups.

    None if the data are too few to hold any out, or a fold cannot meet the floors.
    """
    task = by_rows(parse_scores(y_true, scores, Arguments(**keywords), SCORING_AVERAGES))
    folds = make_folds(task, cv, random_state)
    if folds is None:
        return None
    with quietly():
        try:
            predicted = cross_tune(task, folds)
        except ValueError:
            best_rule(for_tuning(task))  # Bad input fails here, at the user's own row.
            return None
        return interval_of(task.with_values(predicted))
