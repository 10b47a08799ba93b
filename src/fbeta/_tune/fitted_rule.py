"""From what a method has fitted to the `Rule` that a user gets, with its tuning figures."""

import math
from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from fbeta._calibrate.calibration import Calibration
from fbeta._calibrate.scaling import shift_axis
from fbeta._core.arithmetic import ratio
from fbeta._core.constraints import Floors, ItemLimits
from fbeta._core.measures import Confusion
from fbeta._core.sets import Keyed
from fbeta._core.types import Floats
from fbeta._data.counts import count_classes, count_predictions
from fbeta._data.score_scale import range_of_task
from fbeta._data.task import ClassTask, LabelledClassTask, LabelledTask, Task
from fbeta._data.truth import Labels
from fbeta._rule.limits import SetLayout
from fbeta._rule.pipeline import Pipeline
from fbeta._rule.predictors import Predictor, SavedPredictor, Threshold, ThresholdPredictor
from fbeta._rule.rule import Rule
from fbeta._rule.rule_file import FileLayout, RateBasis

_MOST_CHOSEN_ROWS = 100_000


class TuningFigures(NamedTuple):
    """How a rule does on its tuning rows, as `Rule` reports it."""

    tuning_score: float
    precision: float | Floats
    recall: float | Floats
    rate: float | Floats

    @classmethod
    def of_counts(cls, score: float, counts: Confusion, items: Floats | float) -> Self:
        """Derive them from the `pooled_counts` of a selection from so many `items`."""
        rate = np.minimum(ratio(counts.selected, items), 1)
        figures = (counts.precision, counts.recall, rate)
        return cls(score, *(each if each.ndim else float(each) for each in figures))

    @classmethod
    def of_prediction(cls, score: float, predicted: LabelledTask) -> Self:
        pooled = pooled_counts(predicted)
        if isinstance(predicted, ClassTask):
            return cls.of_counts(score, pooled, items=pooled.selected.sum())
        # Positives that were never scored are no items to select.
        items = pooled.positives + pooled.negatives - predicted.pooled_missed.squeeze()
        return cls.of_counts(score, pooled, items)


class Fit(NamedTuple):
    """What a method of tuning returns. Only the predictor is required."""

    predictor: Predictor
    calibration: Calibration | None = None
    limits: ItemLimits | None = None  # By default, they are the task's.
    # A method that learns these on its way passes them on, which saves a pass over the rows.
    figures: TuningFigures | None = None
    labels: Labels | None = None

    def pipeline(self, task: Task) -> Pipeline[Predictor]:
        """Return the steps that predict, for the task that this was fitted to."""
        predictor = self.predictor
        if task.per_label and isinstance(predictor, Threshold) and self.figures is None:
            # Each label gets figures of its own, and so needs a threshold of its own.
            predictor = Threshold(np.full(task.sets.count, predictor.values))
        return Pipeline(predictor, self.calibration, self.limits or task.item_limits)

    def figures_on(self, task: LabelledTask) -> TuningFigures:
        return self.figures or _measure_figures(self.pipeline(task), task)


def as_rule(fit: Fit, task: LabelledTask) -> Rule:
    """Wrap what was fitted to a task, whose high scores are the positives, for new scores."""
    predictor, calibration, limits = fit.pipeline(task)
    assert isinstance(predictor, SavedPredictor)
    labels = fit.labels or _labels_of(task)
    has_sets = limits.given or predictor.decides_sets
    # A set rule that has nothing to learn of a matrix's columns asks for no names either.
    ignores_columns = predictor.decides_sets and shift_axis(task) != 1
    rule = Rule(
        _pipeline=Pipeline(predictor, calibration, limits),
        **fit.figures_on(task)._asdict(),
        _rate_basis=_rate_basis(Pipeline(predictor, calibration, limits), task),
        beta=task.objective.beta,
        metric=task.objective.metric,
        labels=tuple(labels),
        columns=None if ignores_columns else task.values.columns,
        class_axis=task.classes.given_axis if isinstance(task, ClassTask) else None,
        logits=task.logits and not isinstance(predictor, Threshold),
        _set_layout=SetLayout.of(task) if has_sets else None,
        _score_range=range_of_task(task),
        # Only this tells `fbeta apply` whether two columns of logits are two labels or two classes.
        _file_layout=FileLayout(is_matrix=math.prod(task.values.shape[1:]) > 1),
    )
    return with_certificate(rule, task.floors, exact=task.has_independent_items)


def _rate_basis(pipeline: Pipeline[Predictor], task: LabelledTask) -> RateBasis | None:
    values = task.values
    entries = math.prod(task.sets.shape)
    scores = entries if values.is_complete else len(values.items)
    if not scores:
        return None
    is_keyed = isinstance(task.sets, Keyed)
    draws = task.sets.count if is_keyed else task.sets.shape[0]
    basis = RateBasis(float(draws), scores / draws, scores / entries)

    # A few rows that were chosen for their scores tell the rate as well as many others would.
    weights = task.truth.weights
    is_small_vector = len(values.shape) == 1 and values.is_in_memory and draws <= _MOST_CHOSEN_ROWS
    if weights is None or is_keyed or not is_small_vector or not weights.any():
        return basis
    shares = weights / weights.sum()
    selected = pipeline.predict(task)
    rate = float(shares @ selected)
    variance = float(np.sum((shares * (selected - rate)) ** 2))
    return RateBasis(max(1.0, rate * (1 - rate) / variance)) if variance else basis


def _labels_of(task: LabelledTask) -> Iterable[Hashable]:
    if isinstance(task, ClassTask):
        return tuple(task.classes.labels.tolist())
    _, labels = task.truth.positives()
    return labels


def with_certificate(rule: Rule, floors: Floors, *, exact: bool) -> Rule:
    """Record the floors in the rule, if they hold on new rows and it selects anything."""
    if floors.confidence is None or not np.any(rule.rate):
        return rule
    given = {name: np.asarray(floor).tolist() for name, floor in floors.given.items()}
    return replace(rule, certificate={"confidence": floors.confidence, **given, "exact": exact})


def turned_back(rule: Rule, given: LabelledTask, *, probabilities: bool) -> Rule:
    """Return the rule for the `given` task, from the rule for its `upright` form."""
    if not given.lower_is_positive:
        return rule
    rule = reversed_rule(rule, probabilities=probabilities)
    rule = replace(rule, _score_range=range_of_task(given))
    if rule.threshold is None or not probabilities:
        return rule
    # One minus a score is rounded, so a score at the very cut may have changed sides.
    return replace(rule, **_measure_figures(rule._pipeline, given)._asdict())


def reversed_rule(rule: Rule, *, probabilities: bool) -> Rule:
    """Return the rule for the scores as given, from the rule for the turned scores.

    Its figures and its range of scores stay as they are. `turned_back` mends those too.
    """
    pipeline = rule._pipeline
    if isinstance(pipeline.predictor, Threshold):
        threshold = pipeline.predictor.turned_back(probabilities=probabilities)
        pipeline = pipeline._replace(predictor=threshold)
    return replace(rule, _pipeline=pipeline, lower_is_positive=True)


def _measure_figures(pipeline: Pipeline[Predictor], task: LabelledTask) -> TuningFigures:
    task = task.with_boolean_truth()
    predicted = task.with_values(pipeline.predict(task))
    score = count_predictions(predicted).mean_score(task.objective)
    predictor = pipeline.predictor
    if isinstance(predictor, ThresholdPredictor) and not predictor.goes_by_column:
        predicted = replace(predicted, average="binary")  # One threshold has one set of figures.
    return TuningFigures.of_prediction(score, predicted)


def pooled_counts(predicted: LabelledTask) -> Confusion:
    """Count over all the sets: for each class, for each label with a threshold, or in total."""
    if isinstance(predicted, LabelledClassTask):
        return _counts_of_each_class(predicted)
    counts = count_predictions(predicted).confusion
    if predicted.per_label:
        return counts
    return Confusion(*np.array(counts) @ predicted.set_weights)


def _counts_of_each_class(predicted: LabelledClassTask) -> Confusion:
    """Count every class, even one that the mean leaves out."""
    classes = predicted.classes
    missed = np.zeros(len(classes.labels))
    missed_by_set = predicted.truth.missed.reshape(-1, classes.counted.sum())
    missed[classes.counted] = predicted.set_weights @ missed_by_set
    pooled = predicted.pooled()
    pooled = replace(pooled, truth=replace(pooled.truth, missed=missed))
    all_counted = classes._replace(counted=np.ones(len(missed), bool))
    return count_classes(replace(pooled, classes=all_counted)).confusion
