"""How `tune`'s rule does on rows that it has not seen."""

from dataclasses import replace
from typing import NamedTuple

from fbeta._assess.cross_prediction import by_rows, cross_predict
from fbeta._assess.interval import Interval, interval_of
from fbeta._assess.outlook import Outlook, outlook_of
from fbeta._assess.predictions import count_task
from fbeta._core.messages import quietly
from fbeta._data.folds import Splits, make_folds
from fbeta._data.score_scale import upright
from fbeta._data.task import LabelledTask
from fbeta._tune.methods.method import Method
from fbeta._tune.tune import tuned_rule


class HeldOut(NamedTuple):
    """The score of cross-validated predictions, and what else they show."""

    score: Interval
    outlook: Outlook


def held_out_of(given: LabelledTask, method: Method, cv: int, random_state: int) -> HeldOut | None:
    """None if the data are too few to hold any out, or a fold cannot meet the floors."""
    task = by_rows(upright(given, probabilities=method.needs_probabilities and not given.logits))
    folds = make_folds(task, cv, random_state)
    if folds is None:
        return None
    with quietly():
        try:
            predicted = task.with_values(cross_predict([method], task, Splits(folds))[method.name])
        except ValueError:
            tuned_rule(task, method)  # Bad input fails here, at the user's own row.
            return None
    # `tune` has already warned of empty sets.
    settled = task.objective
    if settled.warns:
        settled = replace(settled, zero_division=0.0)
    return HeldOut(
        interval_of(count_task(replace(predicted, objective=settled))),
        outlook_of(predicted, given.values.columns),
    )
