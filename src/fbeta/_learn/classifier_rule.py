"""Tuning the rule of `FBetaClassifier` on out-of-fold scores, and diagnosing those scores.

The messages of `tune` speak of scores and arguments that this user never handles, so the diagnosis
has its own.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from fbeta._assess.cross_validation import held_out_prediction
from fbeta._calibrate.calibration import calibrate, fit_calibration
from fbeta._core.measures import Objective
from fbeta._core.messages import listing, quietly, warn
from fbeta._core.types import Array, Bools, Data, Floats, Ints
from fbeta._data.arguments import Arguments
from fbeta._data.conversion import Names, factorize
from fbeta._data.counts import count_predictions
from fbeta._data.parsing import parse_scores
from fbeta._data.score_scale import NOTABLE_AREA
from fbeta._data.task import LabelledClassTask, LabelledTask
from fbeta._learn.estimator_folds import FOLDS
from fbeta._learn.out_of_fold import OutOfFold
from fbeta._learn.targets import ClassifierTarget
from fbeta._rule.pipeline import Pipeline
from fbeta._rule.predictors import Predictor, ThresholdPredictor
from fbeta._rule.rule import Rule
from fbeta._tune.methods.expected import DECIDE_CALIBRATED, EXPECTED, BatchDecision
from fbeta._tune.methods.method import Method
from fbeta._tune.methods.plugin import AUTO
from fbeta._tune.methods.stacked import STACKED
from fbeta._tune.tune import tuned_rule

# Out-of-fold scores of mere noise lean below an AUC of 0.5, and vary more than a test assumes,
# because a fold that gains a positive takes it from its own model. So these bounds are wide.
_AUC_ACROSS_FOLDS = 0.3
_STANDARD_ERRORS_ACROSS_FOLDS = 6.0
# This bound serves for a frozen model, which has no folds, and for a mere warning.
_STANDARD_ERRORS = 3.5
# If no split tests a class of so many rows, the fault is the splits', and not its rarity.
_PLENTY_OF_ROWS = 10
_SPREAD_ADVICE = "it takes at least two, in different groups, and a cv that spreads them, such as 5"


class LabelledRows(NamedTuple):
    """What is known of each row, apart from its features."""

    truth: Array  # Class numbers, or a boolean matrix of labels.
    weights: Array | None
    groups: Ints | None


class TunedRule(NamedTuple):
    rule: Rule
    batch_pipeline: Pipeline[Predictor] | None  # Under "expected", it predicts in the rule's place.
    held_out_score: float  # NaN if the rows are too few.


def check_method_suits(method: Method, target: ClassifierTarget) -> None:
    """Refuse what the tuning would, but before any model is fitted and in the wrapper's terms."""
    if method is STACKED and not target.response.multilabel:
        raise ValueError("method='stacked' needs a matrix of labels, but y is a vector of classes")
    if method is EXPECTED and target.item_limits.given and target.average != "samples":
        raise ValueError("method='expected' limits rows only under average='samples'; use 'auto'")


def tune_out_of_fold(
    method: Method,
    target: ClassifierTarget,
    rows: LabelledRows,
    out_of_fold: OutOfFold,
    *,
    label_names: Names | None,
    is_frozen: bool,
    seed: int,
) -> TunedRule:
    """Tune on the out-of-fold scores, and refuse or warn of those that would mislead."""
    diagnosis = _Diagnosis(target, label_names, rows, out_of_fold, is_frozen=is_frozen)
    diagnosis.refuse_misleading_scores()
    with quietly():  # The diagnosis says the same in this user's terms.
        tuned = _tune(method, target, rows, out_of_fold, seed)
    rule = replace(tuned.rule, labels=tuple(target.labels.tolist()), columns=label_names)
    if rule.certificate and not is_frozen:  # It rests on the scores of the folds' models.
        rule = replace(rule, certificate={**rule.certificate, "exact": False})
    diagnosis.warn_of_faults(rule)
    return tuned._replace(rule=rule)


def _tune(
    method: Method, target: ClassifierTarget, rows: LabelledRows, out_of_fold: OutOfFold, seed: int
) -> TunedRule:
    if target.response.positive is not None:
        rows = rows._replace(truth=rows.truth == target.response.positive)
    tested = _tested_rows(rows, out_of_fold, target.objective)
    scores = out_of_fold.scores
    if method.needs_probabilities and target.average == "macro" and not target.floors.given:
        scores = out_of_fold.informative()  # These get calibrated, which constants would skew.
    task = _tuning_task(target, tested, scores)
    if method is not EXPECTED:
        return TunedRule(tuned_rule(task, method), None, _held_out_score(task, method, seed))

    # A classifier's rows are not sets, so "expected" calibrates and then decides on whole batches.
    # A row that comes alone gets the thresholds of "auto".
    rule = tuned_rule(task, AUTO)
    if isinstance(task, LabelledClassTask):
        pipeline = Pipeline(BatchDecision(), fit_calibration(task))
    else:
        calibration = calibrate(
            tested.truth,
            scores,
            logits=task.logits,
            lower_is_positive=False,
            sample_weight=tested.weights,
        )
        predictor = BatchDecision(possible_labels=np.asarray(rows.truth.any(axis=0)))
        pipeline = Pipeline(predictor, calibration, target.item_limits)
    return TunedRule(rule, pipeline, _held_out_score(task, DECIDE_CALIBRATED, seed))


def _tested_rows(rows: LabelledRows, out_of_fold: OutOfFold, objective: Objective) -> LabelledRows:
    """Look up the row behind each out-of-fold score."""
    # A row that was tested several times must not be tuned on and held out at once.
    keys: Array = out_of_fold.rows if rows.groups is None else rows.groups[out_of_fold.rows]
    _, groups = factorize(keys, "groups")
    weights = None if rows.weights is None else rows.weights[out_of_fold.rows]
    tests = np.bincount(out_of_fold.rows)[out_of_fold.rows]
    if not objective.has_finite_range and tests.max() > 1:  # A total must not grow with repeats.
        weights = (1 if weights is None else weights) / tests
    return LabelledRows(
        truth=rows.truth[out_of_fold.rows],
        weights=weights,
        groups=None if groups.max() + 1 == len(groups) else groups,
    )


def _tuning_task(target: ClassifierTarget, tested: LabelledRows, scores: Data) -> LabelledTask:
    arguments = Arguments(
        average=target.average,
        sample_weight=tested.weights,
        groups=tested.groups,
        logits=target.response.logits,
        lower_is_positive=False,  # `_Diagnosis` judges the direction, and allows for the folds.
    )
    if target.exclusive:
        arguments = arguments._replace(class_axis=1, classes=np.arange(len(target.labels)))
    task = parse_scores(tested.truth, scores, arguments)
    return replace(
        task, objective=target.objective, floors=target.floors, item_limits=target.item_limits
    )


def _held_out_score(task: LabelledTask, method: Method, seed: int) -> float:
    """Cross-validate the tuning itself, on the out-of-fold scores."""
    predicted = held_out_prediction(method, task, FOLDS, seed)
    if predicted is None:
        return math.nan
    return count_predictions(predicted).mean_score(task.objective)


class _Diagnosis:
    """Checks the out-of-fold scores against their truth, a class or a label at a time."""

    def __init__(
        self,
        target: ClassifierTarget,
        names: Names | None,
        rows: LabelledRows,
        out_of_fold: OutOfFold,
        *,
        is_frozen: bool,
    ) -> None:
        positives = _as_columns(target, rows.truth)
        counted = np.ones(len(positives), bool) if rows.weights is None else rows.weights > 0
        out_of_fold = out_of_fold.once_each(counted)
        self._target = target
        self._names = names
        self._is_frozen = is_frozen
        self._given = positives[counted]
        self._tested = positives[out_of_fold.rows]
        self._scores = out_of_fold.scores.reshape(self._tested.shape)
        self._two_sided = np.asarray(self._tested.any(axis=0) & ~self._tested.all(axis=0))
        self._constant = self._two_sided & _constant_in_each_split(self._scores, out_of_fold.splits)
        self._reversals = np.zeros(len(self._constant))
        most_auc = NOTABLE_AREA if is_frozen else _AUC_ACROSS_FOLDS
        for at in np.flatnonzero(self._two_sided & ~self._constant):
            self._reversals[at] = _reversal(self._tested[:, at], self._scores[:, at], most_auc)

    def refuse_misleading_scores(self) -> None:
        """Refuse scores on which any rule would be wrong for the model."""
        limit = _STANDARD_ERRORS if self._is_frozen else _STANDARD_ERRORS_ACROSS_FOLDS
        is_reversed = self._reversals > limit
        if 2 * is_reversed.sum() > self._two_sided.sum():
            raise ValueError(self._reversal_message(is_reversed))
        if self._target.response.positive is None:
            return
        for kind, is_positive in (("positive", True), ("negative", False)):
            count = np.count_nonzero(self._given == is_positive)
            if count >= _PLENTY_OF_ROWS and not (self._tested == is_positive).any():
                raise ValueError(
                    f"no split of cv tests a {kind} after training on another, though y has "
                    f"{count}; {_SPREAD_ADVICE}"
                )

    def warn_of_faults(self, rule: Rule) -> None:
        """Warn of whatever leaves `rule` with little meaning, though no other would do better."""
        target = self._target
        if not target.exclusive:
            self._warn_of_one_sided_labels(rule)
        if target.average == "samples" and target.objective.warns:
            self._warn_of_empty_rows()
        self._warn_of_constant_scores(rule)
        seems_reversed = self._reversals > _STANDARD_ERRORS
        if seems_reversed.any():
            warn(self._reversal_message(seems_reversed))

    def _reversal_message(self, flagged: Bools) -> str:
        return (
            f"the estimator's scores point the wrong way{self._where(flagged)}: on rows that it "
            "has not seen, positives score lower than negatives. Check that a higher score means "
            "a likelier class, that a frozen model was fitted to the same labels, and that cv is "
            "stratified and shuffles rows that are sorted, as an integer does"
        )

    def _warn_of_one_sided_labels(self, rule: Rule) -> None:
        """Tell a label that has no positives from one whose positives the splits never test."""
        target = self._target
        predictor = rule._pipeline.predictor
        # `rule.threshold` would not do: under "stacked" the cuts apply after a calibration.
        cuts = predictor.values if isinstance(predictor, ThresholdPredictor) else np.nan
        selects_nothing = np.isposinf(cuts)
        has_positives = self._given.any(axis=0)
        is_tested = self._tested.any(axis=0)
        nothing = "so nothing is selected (threshold inf)"

        absent = selects_nothing & ~has_positives
        if absent.any():
            warn(f"y has no positives{self._where(absent)}, {nothing}")
        unlearnt = ~selects_nothing & ~has_positives
        if target.response.multilabel and target.average == "macro" and unlearnt.any():
            warn(
                f"y has no positives{self._where(unlearnt)}, so the model cannot learn them, and "
                "their thresholds are borrowed from the other labels"
            )
        untested = selects_nothing & has_positives & ~is_tested
        if untested.any():
            warn(
                f"no split of cv tests a positive after training on another"
                f"{self._where(untested)}, {nothing}; {_SPREAD_ADVICE}"
            )
        skipped = selects_nothing & is_tested
        if target.floors.skips_infeasible and skipped.any():
            verb = "met" if target.floors.confidence is None else "certified"
            warn(f"the floors cannot be {verb}{self._where(skipped)}, {nothing}")
        if not target.response.multilabel and self._tested.all() and not self._given.all():
            warn(
                "no split of cv tests a negative after training on another, so the rule selects "
                f"too much; {_SPREAD_ADVICE}"
            )

    def _warn_of_empty_rows(self) -> None:
        if empty := np.count_nonzero(~self._tested.any(axis=1)):
            warn(
                f"{empty} of the sets have no positives, and score 0 whatever is selected; "
                "pass zero_division=1 to reward leaving them empty, or zero_division=0"
            )

    def _warn_of_constant_scores(self, rule: Rule) -> None:
        constant = self._constant
        if not np.array_equal(constant, self._two_sided):
            # A model often has nothing to say of one rare class or label. That does harm only if
            # the rule then selects it.
            if rule.threshold is None:
                return
            constant = constant & (self._scores >= rule.threshold).any(axis=0)
        if constant.any():
            warn(
                f"the estimator's scores are all equal{self._where(constant)} within each split: "
                "it is constant, so every row gets the same answer. Use a model that learns from "
                "X, or regularise this one less"
            )

    def _where(self, flagged: Bools) -> str:
        """Name the flagged labels or classes in a message, unless there is a single positive."""
        share = f"{np.count_nonzero(flagged)} of {len(flagged)}"
        if self._target.exclusive:
            return f" for {share} classes ({listing(self._target.labels[flagged])})"
        if self._target.response.multilabel:
            labels = self._names or range(len(flagged))
            return f" for {share} labels ({listing(labels[at] for at in np.flatnonzero(flagged))})"
        return ""


def _as_columns(target: ClassifierTarget, truth: Array) -> Bools:
    """Mark the positive rows for each column of the scores."""
    if target.response.multilabel:
        return truth
    if target.exclusive:
        return np.asarray(truth[:, None] == np.arange(len(target.labels)))
    return np.asarray(truth[:, None] == target.response.positive)


def _constant_in_each_split(scores: Floats, splits: Array) -> Bools:
    """Mark the columns that vary within no split.

    Across splits even a constant model varies, with the share of positives.
    """
    same_split = splits[1:] == splits[:-1]
    changes = (scores[1:] != scores[:-1])[same_split]
    return np.asarray(same_split.any() & ~changes.any(axis=0))


def _reversal(truth: Bools, scores: Floats, most_auc: float) -> float:
    """Return by how many standard errors (Mann-Whitney) the AUC is below 0.5.

    The answer is 0 unless the AUC is under `most_auc`.
    """
    positives = np.count_nonzero(truth)
    pairs = positives * float(len(truth) - positives)
    auc = (rankdata(scores)[truth].sum() - positives * (positives + 1) / 2) / pairs
    standard_error = np.sqrt((len(truth) + 1) / (12 * pairs))
    return float((0.5 - auc) / standard_error) if auc < most_auc else 0.0
