"""The methods for whole entities. Each entity that the tagger's scores suggest is a candidate.

The candidates' chances are calibrated by type, overlaps are dropped, and the rest are cut.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from fbeta._calibrate.regression import Regressions
from fbeta._calibrate.scaling import ScalingSample, clipped_logs, fit_class_scaling
from fbeta._core.arithmetic import ratio
from fbeta._core.measures import Overlap
from fbeta._core.messages import quietly
from fbeta._core.types import Bools, Floats, Ints
from fbeta._data.counts import count_predictions
from fbeta._data.tag_task import LabelledTagTask
from fbeta._data.task import LabelledClassTask, LabelledTask
from fbeta._decide.likely_entities import candidate_entities, without_overlaps
from fbeta._rule.entity_rule import EntityRule, TypeLines, log_odds_of
from fbeta._tune.fitted_rule import Fit, TuningFigures, pooled_counts
from fbeta._tune.methods.baselines import DEFAULT
from fbeta._tune.methods.plugin import AUTO
from fbeta._tune.methods.survivors import cut_survivors

_MOST_SAMPLED_WORDS = 1 << 16
# The priors' precisions for a slope and an intercept: of all the types, and of each one's own.
_COMMON_PRECISION = np.array([1.0, 0.1])
_OWN_PRECISION = np.array([25.0, 2.0])
_LEAST_SLOPE = 0.01


def _fit_argmax(task: LabelledClassTask) -> Fit:
    assert isinstance(task, LabelledTagTask)
    return _measured(EntityRule(task.scheme), task)


def _fit_entities(task: LabelledClassTask, *, is_exact: bool) -> Fit:
    assert isinstance(task, LabelledTagTask)
    sharpness = _fit_sharpness(task)
    entities, chances = candidate_entities(task, sharpness)
    lines = _fit_lines(task.table_of_candidates(entities, chances))
    chances = lines.calibrated(entities, chances)

    survives = without_overlaps(entities, chances)[task.counted_types[entities.types]]
    cuts = _fit_cuts(task.table_of_candidates(entities, chances), survives, is_exact)
    return _measured(EntityRule(task.scheme, cuts, lines, sharpness), task)


def _fit_sharpness(task: LabelledTagTask) -> float:
    """Learn how much surer the tagger should be of each word's tag, if at all.

    One that is too unsure would lose its long entities. One that is too sure is left so, since the
    words of an entity err together, and so its chance is more than the product of theirs.
    """
    count = len(task.is_first)
    some = task.take(np.arange(0, count, count // _MOST_SAMPLED_WORDS + 1))
    logs = clipped_logs(some.class_probabilities())
    weights = np.ones(logs.shape[1]) if some.truth.weights is None else some.truth.weights
    sample = ScalingSample(logs, some.truth.values.array, weights, np.ones(logs.shape, bool))
    return max(1.0, fit_class_scaling(sample, axis=1).slope)


def _fit_lines(candidates: LabelledTask) -> TypeLines:
    """Draw each type's line towards a common one, and that towards the tagger's own chances.

    So a type that these rows lack gets the common line, and rows without a false candidate do not
    teach that every candidate is true.
    """
    type_count = candidates.sets.shape[1]
    types = candidates.values.array.indices
    order = np.argsort(types, kind="stable")
    items = candidates.pooled().labelled_items().items.map(lambda each: each[order])
    weights = np.ones(len(order)) if items.weights is None else items.weights
    weights = ratio(weights * np.count_nonzero(weights), weights.sum())
    log_odds = log_odds_of(items.values)
    design = np.column_stack([log_odds, np.ones(len(order))])

    def fit(start: Floats, edges: Ints, precision: Floats) -> Floats:
        model = Regressions(design, design @ start, weights, weights * items.truth, edges)
        return np.asarray(start + model.fit(precision))

    (common,) = fit(np.array([1.0, 0.0]), np.array([0, len(order)]), _COMMON_PRECISION)
    edges = np.searchsorted(types[order], np.arange(type_count + 1))
    slopes, intercepts = fit(common, edges, _OWN_PRECISION).T
    return TypeLines(tuple(slopes.clip(_LEAST_SLOPE).tolist()), tuple(intercepts.tolist()))


def _fit_cuts(candidates: LabelledTask, survives: Bools, is_exact: bool) -> float | Floats:
    """Find one cut, or one for each type. A type without a hit takes that of all types together."""

    def best_cuts(task: LabelledTask) -> Floats:
        found = cut_survivors(task, survives)
        if task.floors.given:
            return found.values
        best = found.counts
        cuts = found.values
        if isinstance(task.objective, Overlap) and not is_exact:
            # On calibrated chances the best cut is F / (1 + b), which varies less.
            cuts = ratio(best.tp, best.selected + task.objective.b * best.positives)
        return np.where(best.tp > 0, cuts, np.inf)

    if not candidates.per_label:
        return float(best_cuts(candidates).item())
    if candidates.floors.given:
        return best_cuts(candidates)
    shared = best_cuts(candidates.pooled())
    with quietly():
        own = best_cuts(candidates)
    return np.where(np.isinf(own), shared, own)


def _measured(predictor: EntityRule, task: LabelledTagTask) -> Fit:
    """Count the predictor's entities. Its rate is that of entities to words."""
    predictor = replace(predictor, skips_pieces=task.words.are_in_pieces)
    (predicted,) = task.with_predictions({"y_pred": predictor.predict(task)}).values()
    score = count_predictions(predicted).mean_score(task.objective)
    words = len(task.is_first) if task.truth.weights is None else task.truth.weights.sum()
    return Fit(predictor, figures=TuningFigures.of_counts(score, pooled_counts(predicted), words))


ARGMAX = replace(DEFAULT, fit_classes=_fit_argmax)
PLUGIN_CUT = replace(
    AUTO,
    description="the plug-in cut on the entities' calibrated probabilities",
    fit_classes=partial(_fit_entities, is_exact=False),
    checks_input=False,
    is_worth_comparing=lambda task: True,
)
EXACT_CUT = replace(
    PLUGIN_CUT,
    name="empirical",
    description="the empirical cut on the entities' calibrated probabilities",
    fit_classes=partial(_fit_entities, is_exact=True),
    is_worth_comparing=lambda task: not task.floors.given,  # Under floors the two are the same.
)
