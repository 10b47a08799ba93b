"""The score of `tune`'s rule on rows that it has not seen."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from fbeta._assess.interval import Interval, interval
from fbeta._assess.long_vectors import cross_tune_long, is_long_vector
from fbeta._assess.study import Study
from fbeta._core.messages import quietly
from fbeta._core.types import Data, Ints
from fbeta._thresholds.tune import tune

_MEASURE = ("beta", "metric", "zero_division")
_SEARCH = ("method", "logits", "min_precision", "min_recall", "max_rate", "threads")


def held_out(
    y_true: Data,
    scores: Data,
    *,
    cv: int = 5,
    groups: Data = None,
    random_state: int = 0,
    **tune_keywords: Any,
) -> Interval | None:
    """The cross-validated score of ``tune(y_true, scores, **tune_keywords)``.

    None if the data are too few to hold any out, or a fold cannot meet the constraints.
    """
    rest = dict(tune_keywords)
    measure, search = (
        {name: rest.pop(name) for name in names if name in rest} for names in (_MEASURE, _SEARCH)
    )
    study = Study.parse(y_true, scores, groups, **rest)
    folds = study.folds(cv, random_state)
    with quietly():
        try:
            predicted = None if folds is None else cross_tune(study, folds, **measure, **search)
        except ValueError:
            tune(y_true, scores, **tune_keywords)  # Bad input fails here, at the user's own row.
            return None
        if predicted is None:
            return None
        return interval(study.truth, predicted, **measure, **study.scoring, groups=study.groups)


def cross_tune(study: Study, folds: Ints, **keywords: Any) -> Any:
    """Each fold's prediction by the rule that `tune` finds on the others."""
    if keywords.get("method", "empirical") == "empirical" and is_long_vector(study, folds):
        return cross_tune_long(study, folds, keywords)

    def learn(part: Study) -> Callable[[Any], Any]:
        rule = tune(part.truth, part.scores, **(part.sets | part.amounts | keywords))
        return (rule if study.classes else replace(rule, labels=(False, True))).predict

    return study.cross_predict(folds, learn)
