"""Cross-validating methods of tuning: each row is predicted by what the other rows have taught.

`cross_predict` serves `evaluate`, and the held-out scores of the command and of the classifier.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, cast

import numpy as np

from fbeta._assess.predictions import row_weights, with_safe_squares
from fbeta._calibrate.calibration import calibrated_by_fold
from fbeta._calibrate.sample import Observations, are_moderate
from fbeta._core.arithmetic import ratio
from fbeta._core.messages import argument, check_integer
from fbeta._core.narrowing import Cells
from fbeta._core.sets import Grid, Keyed
from fbeta._core.types import Bools, Data, Floats, Ints
from fbeta._data.arguments import parse_groups
from fbeta._data.backends import open_array
from fbeta._data.backends.dense import Dense
from fbeta._data.checks import are_probabilities, check_finite
from fbeta._data.classes import Classes
from fbeta._data.conversion import factorize
from fbeta._data.folds import Splits, TrainTest, cross_fit, is_fold_count, make_splits, strata_of
from fbeta._data.tag_task import LabelledTagTask
from fbeta._data.task import LabelledClassTask, LabelledTask
from fbeta._data.truth import Truth, Unscored
from fbeta._rule.matching import Matching
from fbeta._rule.pipeline import Pipeline
from fbeta._rule.predictors import Predictor, Threshold
from fbeta._tune.cuts.best_cut import Goal, open_cells
from fbeta._tune.fitted_rule import Fit
from fbeta._tune.methods.baselines import DEFAULT
from fbeta._tune.methods.empirical import EMPIRICAL
from fbeta._tune.methods.expected import DECIDE, DECIDE_CALIBRATED, BatchDecision
from fbeta._tune.methods.method import Method
from fbeta._tune.methods.plugin import PLUGIN

# The number of steps in which the confidence of a split's floors may fall to a half.
_EASINGS = 4
# A vector of more rows than this, in fewer folds than this, takes the shortcut.
_LONG = 1 << 18
_MOST_FOLDS = 100
# These read a long vector only through its calibration, or near its best cut.
_CONTENT_WITH_BINS = DEFAULT, PLUGIN, EMPIRICAL, DECIDE, DECIDE_CALIBRATED


def ready_to_split(task: LabelledTask) -> LabelledTask:
    """Return the task with its rows first, any classes last and numbered, and no names."""
    task.values.in_memory("cross-validation")
    task = replace(with_safe_squares(task).with_boolean_truth(), checks_direction=False)
    if not isinstance(task, LabelledClassTask):
        return replace(task, values=task.values.named(None))
    check_finite(task.values, task.values.name)  # While a fault still has the user's own place.
    scores = task.scores_by_item()
    classes = Classes(np.arange(task.channels), task.classes.counted, scores.ndim - 1)
    return replace(task.with_values(scores), classes=classes)


def held_out_prediction(
    method: Method, task: LabelledTask, cv: int, random_state: int
) -> LabelledTask | None:
    """Return an upright task with one method's held-out predictions as its values.

    Return None if the rows are too few to hold any out, or a fold cannot meet the floors.
    """
    task = ready_to_split(task)
    splits = _dealt_splits(task, cv, random_state)
    if splits is None:
        return None
    try:
        predictions = cross_predict([method], task, splits)
    except ValueError:  # Bad input has already failed on all the rows, so the fold is at fault.
        return None
    return task.with_predictions(predictions)[method.name]


def cross_predict(methods: Sequence[Method], task: LabelledTask, splits: Splits) -> dict[str, Data]:
    """Return each method's prediction for the tested rows, none of which saw its own label."""
    if task.pairs is not None:
        return {method.name: _cross_predict_pairs(method, task, splits) for method in methods}

    found = {}
    if _is_long_vector(task, splits):
        # Under floors, the plug-in needs the exact counts at its threshold.
        suited = (EMPIRICAL,) if task.floors.given else _CONTENT_WITH_BINS
        if quick := [method for method in methods if method in suited]:
            found = _cross_predict_long_vector(quick, task, splits.folds)
    if remaining := [method for method in methods if method.name not in found]:
        found |= _cross_fit_each(remaining, task, splits)
    return {method.name: found[method.name] for method in methods}


def _cross_fit_each(methods: list[Method], task: LabelledTask, splits: Splits) -> dict[str, Data]:
    batch_deciders = {}

    def fit_and_predict(train: Ints, test: Ints) -> dict[str, Data]:
        # Methods that are fitted to one task share the models that they start from.
        training = task.take(train)
        testing = task.take(test)
        share = len(train) / task.truth.values.shape[0]
        results = {}
        for method in methods:
            pipeline = _fit_split(method, training, share).pipeline(training)
            if isinstance(pipeline.predictor, BatchDecision):
                # Only its calibration is learnt. It decides below, on all the tested rows at once.
                batch_deciders[method.name] = pipeline
                results[method.name] = pipeline.prepared(testing).values.array
            else:
                results[method.name] = pipeline.predict(testing)
        return results

    found: dict[str, Data] = cross_fit(fit_and_predict, splits)
    for name, pipeline in batch_deciders.items():
        found[name] = _decided(pipeline, tested_rows(task, splits), found[name])
    return found


def _decided(pipeline: Pipeline[Predictor], tested: LabelledTask, prepared: Data) -> Data:
    """Decide on all the tested rows at once, given their scores after any calibration."""
    logits = tested.logits and pipeline.calibration is None
    batch = replace(tested.with_values(prepared), logits=logits)
    return pipeline._replace(calibration=None).predict(batch)


def _cross_predict_pairs(method: Method, task: LabelledTask, splits: Splits) -> Bools:
    """Hold out only the labels, since a tested pair's rivals lie in the other folds too."""
    pairs = task.pairs
    assert pairs is not None
    selected = []
    for train, test in splits:
        share = len(train) / task.truth.values.shape[0]
        predictor = _fit_split(method, task.with_labels_of(train), share).predictor
        selected.append(predictor.predict(task)[test])
    predicted: Bools = splits.join(selected)
    if not isinstance(predictor, Matching):
        return predicted

    # The rules of two splits may each give a record to a pair of their own. The higher score wins.
    chosen = splits.rows[predicted]
    scores = np.full(len(pairs.rows), -np.inf)
    scores[chosen] = task.values.array[chosen]
    survives = pairs.by_row(pairs.matching(scores[pairs.rows], scores[chosen].min(initial=np.inf)))
    return np.asarray(predicted & survives[splits.rows])


def _fit_split(method: Method, task: LabelledTask, share: float) -> Fit:
    """Fit the method to this `share` of the rows, with the margin that all of them would leave.

    A wider margin would move the cut, or select nothing, and the held-out figures would say little
    about the final rule. If the floors still cannot be certified, their confidence is eased.
    """
    asked = task.floors.confidence
    if asked is None:
        return method.fit(task)
    task = replace(task, floors=task.floors._replace(copies=1 / share))
    if task.floors.skips_infeasible:
        return method.fit(task)

    def fit_at(confidence: float | None) -> Fit:
        floors = task.floors._replace(confidence=confidence, skips_infeasible=True)
        return method.fit(replace(task, floors=floors))

    fit = fit_at(asked)
    may_select_nothing = task.floors.given.keys() == {"max_rate"}
    if may_select_nothing:
        return fit

    easier = [*np.linspace(asked, 0.5, _EASINGS + 1)[1:].tolist(), None]
    if not isinstance(fit.predictor, Threshold):
        fits = chain([fit], map(fit_at, easier))
        return next((each for each in fits if np.any(each.figures_on(task).rate)), fit)

    thresholds = fit.predictor.values
    is_settled = np.greater(fit.figures_on(task).rate, 0)
    for confidence in easier:
        if is_settled.all():
            break
        eased = fit_at(confidence)
        assert isinstance(eased.predictor, Threshold)
        thresholds = np.where(is_settled, thresholds, eased.predictor.values)[()]
        is_settled |= np.greater(eased.figures_on(task).rate, 0)
    return Fit(Threshold(thresholds))


# The splits of a task.


def splits_of_task(task: LabelledTask, cv: Any, groups: Data, random_state: int) -> Splits:
    """Return the splits of a user's `cv`. The `groups` are the user's own, for a splitter."""
    if is_fold_count(cv):
        dealt = _dealt_splits(task, cv, random_state)
        if dealt is None:
            raise ValueError(
                f"there are too few data to evaluate: {argument('cv', cv)} needs at least {cv} "
                f"rows (or groups, or keys) and two positives"
            )
        return dealt

    if isinstance(task, LabelledTagTask):
        return _splits_of_sentences(task, cv, groups, random_state)

    target = task.truth.values.array
    is_table = isinstance(target, np.ndarray) and target.ndim <= 2
    if not is_table or isinstance(task, LabelledClassTask):
        target = strata_of(target)
    return _user_splits(cv, target, units_of_rows(task), groups, random_state)


def _splits_of_sentences(task: LabelledTagTask, cv: Any, groups: Data, random_state: int) -> Splits:
    """Let a user's `cv` split the user's rows, and put each word on the side of its row."""
    rows = task.words.rows
    count = task.words.sentences.row_count
    has_entity = np.isin(np.arange(count), rows[task.entities_in(task.truth.values.array).starts])
    splits = _user_splits(cv, has_entity, parse_groups(groups, count), groups, random_state)
    return Splits.of_pairs(
        TrainTest(*(np.flatnonzero(np.isin(rows, side)) for side in split)) for split in splits
    )


def _user_splits(
    cv: Any, target: Data, units: Ints | None, groups: Data, random_state: int
) -> Splits:
    if groups is None and _asks_for_groups(cv):
        groups = units
    splits = make_splits(cv, target, units, random_state, metadata={"groups": groups})
    if any(np.isin(test, train).any() for train, test in splits):
        raise ValueError("cv tests rows that it also trains on, so they would not be held out")
    if not splits or not all(len(train) and len(test) for train, test in splits):
        raise ValueError("cv must give splits, each with rows to train on and rows to test")
    return splits


def _dealt_splits(task: LabelledTask, cv: object, random_state: object) -> Splits | None:
    """Deal the rows into folds, unless there are too few units or positives to hold any out."""
    count = check_integer(cv, "cv", 2)
    seed = check_integer(random_state, "random_state")
    truth = task.truth.values
    units = units_of_rows(task)
    unit_count = truth.shape[0] if units is None else units.max(initial=-1) + 1
    has_positives = isinstance(task, LabelledClassTask) or np.count_nonzero(truth.items) >= 2
    if unit_count < count or not has_positives:
        return None
    return make_splits(count, truth.array, units, seed)


def _asks_for_groups(cv: Any) -> bool:
    """Return whether `cv` is a splitter that takes groups. The others warn if they get any."""
    if isinstance(cv, type) or not hasattr(cv, "get_metadata_routing"):
        return False
    return bool(cv.get_metadata_routing().consumes("split", ["groups"]))


def units_of_rows(task: LabelledTask) -> Ints | None:
    """Return each row's unit: its group, or else its key. None if the rows stand alone."""
    if task.truth.groups is None and isinstance(task.sets, Keyed) and task.sets.codes.size:
        return factorize(task.sets.first_of_each_row, "by")[1]
    return task.truth.groups


def tested_rows(task: LabelledTask, splits: Splits) -> LabelledTask:
    """Return the task with a row for each test. The tests of one row count as one draw."""
    if splits.pairs is None:
        return task
    rows = splits.rows
    tested = task.take(rows)
    truth = tested.truth
    tests = np.bincount(rows)[rows]
    if not task.objective.has_finite_range:  # A total must not grow with the repeats.
        truth = replace(truth, weights=row_weights(tested) / tests)
    if truth.groups is not None:
        truth = replace(truth, groups=factorize(truth.groups, "groups")[1])
    elif tests.max() > 1 and not isinstance(task.sets, Keyed):
        truth = replace(truth, groups=factorize(rows, "rows")[1])
    return replace(tested, truth=truth)


# The shortcut for a long vector, which copies no split's rows.


def _is_long_vector(task: LabelledTask, splits: Splits) -> bool:
    is_one_vector = isinstance(task.sets, Grid) and len(task.values.shape) == 1
    is_long = splits.pairs is None and len(splits.folds) > _LONG and len(splits) <= _MOST_FOLDS
    if not (is_one_vector and is_long and isinstance(task.values, Dense)):
        return False
    is_unweighted = task.item_weights() is None and not task.truth.missed.any()
    # A certificate would count the few weighted rows as items that all come at one score.
    has_bounds = task.objective.can_be_bounded and task.floors.confidence is None
    return is_unweighted and has_bounds and are_moderate(task.values)


def _cross_predict_long_vector(
    methods: list[Method], task: LabelledTask, folds: Ints
) -> dict[str, Data]:
    scores = task.values.array
    trainings = list(_condensed_trainings(task, folds))
    found = {}
    for method in methods:
        pipelines = [method.fit(training).pipeline(training) for training in trainings]
        if isinstance(pipelines[0].predictor, BatchDecision):
            calibrations = [each.calibration for each in pipelines if each.calibration]
            prepared = calibrated_by_fold(calibrations, scores, folds) if calibrations else scores
            found[method.name] = _decided(pipelines[0], task, prepared)
        else:
            thresholds = np.array([cast(Threshold, each.predictor).values for each in pipelines])
            selected = found[method.name] = scores >= thresholds.max()
            in_doubt = np.flatnonzero((scores >= thresholds.min()) > selected)
            selected[in_doubt] = scores[in_doubt] >= thresholds[folds[in_doubt]]
    return found


def _condensed_trainings(task: LabelledTask, folds: Ints) -> Iterator[LabelledTask]:
    """Yield a small task that stands for each fold's training rows.

    One pass sums each fold in the bins of a calibration. Those show a narrow band that holds every
    split's best cut, and its rows are kept, so that the empirical thresholds are exact. Each other
    bin becomes one weighted row of each class.
    """
    values = task.values.in_memory("cross-validation")
    has_any_scale = task.logits or not are_probabilities(*values.extremes)
    items = Observations.of(replace(task, logits=has_any_scale), by_column=False)
    cells, (size,) = items.bins()
    count = int(folds.max()) + 1
    cells *= count  # Each bin has a cell for each fold.
    np.add(cells, folds, out=cells, casting="unsafe")
    of_folds = items.totals(cells, size * count).reshape(-1, size, count)
    of_trainings = [np.delete(of_folds, fold, axis=-1).sum(axis=-1) for fold in range(count)]

    is_open = np.any([_open_bins(task, *totals[:2]) for totals in of_trainings], axis=0)
    first, last = np.flatnonzero(is_open)[[0, -1]].tolist()
    band = np.flatnonzero((cells >= first * count) & (cells < (last + 1) * count))
    near = items.scores[band].astype(np.float64)
    for fold, (sizes, positives, moments, complements) in enumerate(of_trainings):
        means = ratio(moments, sizes)
        means = np.where(means > 0.5, 1 - ratio(complements, sizes), means)  # Precise near 1.
        # Rounding must not carry a mean into the band.
        means[:first] = np.minimum(means[:first], np.nextafter(near.min(), -np.inf))
        means[first:] = np.maximum(means[first:], np.nextafter(near.max(), np.inf))
        by_class = np.array([sizes - positives, positives])
        by_class[:, first : last + 1] = 0
        classes, merged = by_class.nonzero()
        kept = np.flatnonzero(folds[band] != fold)

        scores = np.append(near[kept], means[merged])
        labels = open_array(np.append(items.truth[band[kept]], classes == 1), "y_true")
        weights = np.append(np.ones(len(kept)), by_class[classes, merged])
        truth = Truth(labels, missed=np.zeros(1), weights=weights)
        sets = Grid.whole(scores.shape)
        yield replace(task, values=values.holding(scores), truth=truth, sets=sets)


def _open_bins(task: LabelledTask, sizes: Floats, positives: Floats) -> Bools:
    """Return which of these ascending bins could hold the best cut, or lie beside it."""
    occupied = np.flatnonzero(sizes)[::-1]
    amounts = np.column_stack([sizes, positives, sizes - positives])
    cells = Cells.of(occupied[:, None] + [0, 0.5], amounts[occupied])  # Only their order matters.
    is_open = np.zeros(len(sizes), bool)
    nothing = Unscored(*np.zeros((3, 1)))
    is_open[occupied] = open_cells(Goal(task.objective, task.floors), nothing, cells)
    return is_open
