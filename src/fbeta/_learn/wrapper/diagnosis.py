"""What the user of `FBetaClassifier` should know of its out-of-fold scores.

The messages of `tune` speak of scores and arguments that this user never handles.
"""

import numpy as np
from scipy.stats import rankdata

from fbeta._core.messages import listing, warn
from fbeta._core.types import Array, Bools, Floats
from fbeta._data.conversion import Names
from fbeta._data.score_scale import NOTABLE_AREA
from fbeta._learn.wrapper.out_of_fold import OutOfFold
from fbeta._learn.wrapper.target import LabelledRows, Target
from fbeta._rule.predictors import ThresholdPredictor
from fbeta._rule.rule import Rule

# Out-of-fold scores of mere noise lean below an AUC of 0.5, and vary more than a test assumes,
# because a fold that gains a positive takes it from its own model. So these bounds are wide.
_AUC_ACROSS_FOLDS = 0.3
_STANDARD_ERRORS_ACROSS_FOLDS = 6.0
# For a frozen model, which has no folds, and for a mere warning.
_STANDARD_ERRORS = 3.5
# If no split tests a class of so many rows, the fault is the splits', and not its rarity.
_PLENTY_OF_ROWS = 10
_SPREAD_THEM = "it takes at least two, in different groups, and a cv that spreads them, such as 5"


class Diagnosis:
    """The out-of-fold scores beside their truth, with a column for each class or label."""

    def __init__(
        self,
        target: Target,
        names: Names | None,
        rows: LabelledRows,
        found: OutOfFold,
        *,
        is_frozen: bool,
    ) -> None:
        positives = _as_columns(target, rows.truth)
        counted = np.ones(len(positives), bool) if rows.weights is None else rows.weights > 0
        found = found.once_each(counted)
        self._target = target
        self._names = names
        self._is_frozen = is_frozen
        self._given = positives[counted]
        self._tested = positives[found.rows]
        self._scores = found.scores.reshape(self._tested.shape)
        self._two_sided = np.asarray(self._tested.any(axis=0) & ~self._tested.all(axis=0))
        self._constant = self._two_sided & _constant_in_each_split(self._scores, found.splits)
        self._reversals = np.zeros(len(self._constant))
        most_auc = NOTABLE_AREA if is_frozen else _AUC_ACROSS_FOLDS
        for at in np.flatnonzero(self._two_sided & ~self._constant):
            self._reversals[at] = _reversal(self._tested[:, at], self._scores[:, at], most_auc)

    def refuse_misleading_scores(self) -> None:
        """Refuse scores on which any rule would be wrong for the model."""
        limit = _STANDARD_ERRORS if self._is_frozen else _STANDARD_ERRORS_ACROSS_FOLDS
        is_reversed = self._reversals > limit
        if 2 * is_reversed.sum() > self._two_sided.sum():
            raise ValueError(self._of_reversal(is_reversed))
        if self._target.response.positive is None:
            return
        for kind, is_positive in (("positive", True), ("negative", False)):
            count = np.count_nonzero(self._given == is_positive)
            if count >= _PLENTY_OF_ROWS and not (self._tested == is_positive).any():
                raise ValueError(
                    f"no split of cv tests a {kind} after training on another, though y has "
                    f"{count}; {_SPREAD_THEM}"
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
            warn(self._of_reversal(seems_reversed))

    def _of_reversal(self, flagged: Bools) -> str:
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
        selects_nothing = np.isposinf(
            predictor.values if isinstance(predictor, ThresholdPredictor) else np.nan
        )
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
                f"{self._where(untested)}, {nothing}; {_SPREAD_THEM}"
            )
        skipped = selects_nothing & is_tested
        if target.floors.skips_infeasible and skipped.any():
            verb = "met" if target.floors.confidence is None else "certified"
            warn(f"the floors cannot be {verb}{self._where(skipped)}, {nothing}")
        if not target.response.multilabel and self._tested.all() and not self._given.all():
            warn(
                "no split of cv tests a negative after training on another, so the rule selects "
                f"too much; {_SPREAD_THEM}"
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
        """Words for the flagged labels or classes; none for a single positive class."""
        share = f"{np.count_nonzero(flagged)} of {len(flagged)}"
        if self._target.exclusive:
            return f" for {share} classes ({listing(self._target.labels[flagged])})"
        if self._target.response.multilabel:
            labels = self._names or range(len(flagged))
            return f" for {share} labels ({listing(labels[at] for at in np.flatnonzero(flagged))})"
        return ""


def _as_columns(target: Target, truth: Array) -> Bools:
    """Which rows are positive, for each column of the scores."""
    if target.response.multilabel:
        return truth
    if target.exclusive:
        return np.asarray(truth[:, None] == np.arange(len(target.labels)))
    return np.asarray(truth[:, None] == target.response.positive)


def _constant_in_each_split(scores: Floats, splits: Array) -> Bools:
    """For each column. Across splits even a constant model varies, with the share of positives."""
    same_split = splits[1:] == splits[:-1]
    changes = (scores[1:] != scores[:-1])[same_split]
    return np.asarray(same_split.any() & ~changes.any(axis=0))


def _reversal(truth: Bools, scores: Floats, most_auc: float) -> float:
    """By how many standard errors the AUC is below 0.5 (Mann-Whitney), if under `most_auc`."""
    positives = np.count_nonzero(truth)
    pairs = positives * float(len(truth) - positives)
    auc = (rankdata(scores)[truth].sum() - positives * (positives + 1) / 2) / pairs
    standard_error = np.sqrt((len(truth) + 1) / (12 * pairs))
    return float((0.5 - auc) / standard_error) if auc < most_auc else 0.0
