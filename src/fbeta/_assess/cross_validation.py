"""Cross-validating methods of tuning: each row is predicted by what the other rows have taught.

`cross_predict` serves `evaluate`, and the held-out scores of the command and of the classifier.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from fbeta._assess.predictions import row_weights, with_safe_squares
from fbeta._core.jit import read_only
from fbeta._core.messages import argument, check_integer
from fbeta._core.narrowing import Cells, count_codes
from fbeta._core.sets import Grid, Keyed
from fbeta._core.streams import CHUNK_ITEMS
from fbeta._core.types import Array, Bools, Data, Ints
from fbeta._data.arguments import parse_groups
from fbeta._data.backends import open_array
from fbeta._data.checks import check_finite
from fbeta._data.classes import Classes
from fbeta._data.conversion import factorize
from fbeta._data.folds import Splits, TrainTest, cross_fit, is_fold_count, make_splits, strata_of
from fbeta._data.tag_task import LabelledTagTask
from fbeta._data.task import LabelledClassTask, LabelledTask
from fbeta._data.truth import Truth, Unscored
from fbeta._rule.matching import Matching
from fbeta._rule.predictors import Threshold
from fbeta._tune.cuts.best_cut import Goal, Totals, open_cells
from fbeta._tune.cuts.histogram import SAMPLE_SIZE, ScoreGrid
from fbeta._tune.fitted_rule import Fit
from fbeta._tune.methods.empirical import EMPIRICAL, empirical_thresholds
from fbeta._tune.methods.expected import BatchDecision
from fbeta._tune.methods.method import Method

# The number of steps in which the confidence of a split's floors may fall to a half.
_EASINGS = 4
# A vector of more rows than this, in fewer folds than this, takes the shortcut.
_LONG = 1 << 18
_MOST_FOLDS = 100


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
    if EMPIRICAL in methods and _is_long_vector(task, splits):
        found[EMPIRICAL.name] = _cross_predict_long_vector(task, splits.folds)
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
        batch = tested_rows(task, splits).with_values(found[name])
        if pipeline.calibration is not None:
            batch = replace(batch, logits=False)
        found[name] = pipeline._replace(calibration=None).predict(batch)
    return found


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


# The shortcut for the empirical threshold of a long vector.


def _is_long_vector(task: LabelledTask, splits: Splits) -> bool:
    is_one_vector = isinstance(task.sets, Grid) and len(task.values.shape) == 1
    is_long = splits.pairs is None and len(splits.folds) > _LONG and len(splits) <= _MOST_FOLDS
    if not (is_one_vector and is_long):
        return False
    is_unweighted = task.item_weights() is None and not task.truth.missed.any()
    # A certificate would count the few weighted rows as items that all come at one score.
    return is_unweighted and task.objective.can_be_bounded and task.floors.confidence is None


def _cross_predict_long_vector(task: LabelledTask, folds: Ints) -> Bools:
    """Predict exactly what `_cross_fit_each` would, without copying each split's rows.

    One histogram for each fold shows a narrow band of scores that holds every split's best cut.
    Rows above the band are always selected, and rows below it never. So only the band is
    cross-fitted, and the rows on each side of it act as one weighted row of each class.
    """
    scores = task.values.array
    grid = ScoreGrid.around(scores[:: len(scores) // SAMPLE_SIZE | 1], len(scores))
    of_folds = _histograms(scores, task.truth.values.array, folds, grid)
    of_training = [grid.cells(counts)[::-1] for counts in of_folds.sum(axis=0) - of_folds]
    low, high = _band(of_training, Goal(task.objective, task.floors))
    selected: Bools = scores > high
    band = np.flatnonzero((scores >= low) > selected)
    extremes = np.array([scores.min(), scores.max()])
    for fold, cells in enumerate(of_training):
        is_held_out = folds[band] == fold
        outside = [cells[cells.high < low], cells[cells.low > high]]
        found, _ = empirical_thresholds(_condensed(task, band[~is_held_out], outside, extremes))
        test = band[is_held_out]
        selected[test] = scores[test] >= found.values
    return selected


def _histograms(scores: Array, truth: Bools, folds: Ints, grid: ScoreGrid) -> Ints:
    """Count each fold's negatives and positives in each bucket, from low scores to high."""
    count = int(folds.max()) + 1
    total = np.zeros((grid.size * count, 2), np.int64)
    for start in range(0, len(folds), CHUNK_ITEMS):
        rows = slice(start, start + CHUNK_ITEMS)
        codes = grid.codes(scores[rows])
        codes *= count
        codes += folds[rows]
        total += count_codes(codes, read_only(np.ascontiguousarray(truth[rows])), len(total))
    return total.reshape(grid.size, count, 2).swapaxes(0, 1)


def _band(tables: list[Cells], goal: Goal) -> tuple[np.float64, np.float64]:
    """Return the lowest and the highest score of the cells that could hold any best cut."""
    nothing = Unscored(*np.zeros((3, 1)))
    occupied = [cells.occupied() for cells in tables]
    opened = Cells.concatenate([cells[open_cells(goal, nothing, cells)] for cells in occupied])
    return opened.low.min(initial=np.inf), opened.high.max(initial=-np.inf)


def _condensed(
    task: LabelledTask, rows: Ints, outside: list[Cells], extremes: Array
) -> LabelledTask:
    """Return the task of these rows, plus a weighted negative and positive at each extreme."""
    totals = Totals(np.array([cells.amounts.sum(axis=0) for cells in outside]))
    weights = np.append(np.ones(len(rows)), np.column_stack([totals.fp, totals.tp]))
    labels = np.append(task.truth.values.array[rows], [False, True] * 2)
    scores = np.append(task.values.array[rows], np.repeat(extremes, 2))
    truth = Truth(open_array(labels, "y_true"), missed=np.zeros(1), weights=weights)
    return replace(task.with_values(scores), truth=truth, sets=Grid.whole(scores.shape))
