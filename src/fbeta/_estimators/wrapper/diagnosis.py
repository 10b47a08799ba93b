"""What the user of `FBetaClassifier` should know of its out-of-fold scores.

The warnings of `tune` speak of scores and arguments that this user never handles.
"""

import numpy as np
from scipy.stats import rankdata

from fbeta._arrays.names import Names
from fbeta._base.messages import listing, warn
from fbeta._base.types import Array, Bools, Floats
from fbeta._estimators.wrapper.out_of_fold import OutOfFold
from fbeta._estimators.wrapper.target import LabelledRows, Target
from fbeta._thresholds.rule import Rule

# Out-of-fold scores of mere noise lean below an AUC of 0.5, and vary more than a test assumes,
# because a fold that gains a positive takes it from its own model. So both bounds are wide.
_REVERSED_AUC = 0.3
_STANDARD_ERRORS = 3.5


def warn_of_faults(target: Target, rule: Rule, rows: LabelledRows, found: OutOfFold) -> None:
    """Warn of whatever leaves `rule` with little meaning."""
    positives = _as_columns(target, rows.truth)
    counted = np.ones(len(positives), bool)
    if rows.weights is not None:
        counted = rows.weights > 0
    found = found.once_each(counted)
    tested = positives[found.rows]
    scores = found.scores.reshape(tested.shape)

    if not target.exclusive:
        _warn_of_one_sided_labels(target, rule, positives[counted], tested)
    if target.average == "samples" and target.objective.warns:
        _warn_of_empty_rows(tested)

    two_sided = np.asarray(tested.any(axis=0) & ~tested.all(axis=0))
    constant = two_sided & _constant_in_each_split(scores, found.splits)
    _warn_of_constant_scores(target, rule, scores, constant, two_sided)
    backwards = np.zeros_like(constant)
    for column in np.flatnonzero(two_sided & ~constant):
        backwards[column] = _runs_backwards(tested[:, column], scores[:, column])
    if backwards.any():
        warn(
            f"the estimator's scores point the wrong way{_where(target, rule.columns, backwards)}: "
            "on rows that it has not seen, positives score lower than negatives, so the rule "
            "means little. Check that a higher score means a likelier class, that a frozen model "
            "was fitted to the same labels, and that cv shuffles rows that are sorted"
        )


def _as_columns(target: Target, truth: Array) -> Bools:
    """Which rows are positive, for each column of the scores."""
    if target.response.multilabel:
        return truth
    if target.exclusive:
        return np.asarray(truth[:, None] == np.arange(len(target.labels)))
    return np.asarray(truth[:, None] == target.response.positive)


def _warn_of_one_sided_labels(target: Target, rule: Rule, given: Bools, tested: Bools) -> None:
    """Tell a label that has no positives from one whose positives the splits never test."""
    cuts = rule._steps.cuts if rule.threshold is None else rule.threshold
    selects_nothing = np.isposinf(np.asarray(cuts, float))
    absent = selects_nothing & ~given.any(axis=0)
    if absent.any():
        warn(
            f"y has no positives{_where(target, rule.columns, absent)}, "
            "so nothing is selected (threshold inf)"
        )
    unlearnt = ~selects_nothing & ~given.any(axis=0)
    if target.response.multilabel and target.average == "macro" and unlearnt.any():
        warn(
            f"y has no positives{_where(target, rule.columns, unlearnt)}, so the model cannot "
            "learn them, and their thresholds are borrowed from the other labels"
        )
    remedy = "it takes at least two, and splits that spread them, as an integer cv does"
    untested = selects_nothing & given.any(axis=0) & ~tested.any(axis=0)
    if untested.any():
        warn(
            "no split of cv tests a positive after training on another"
            f"{_where(target, rule.columns, untested)}, so nothing is selected (threshold inf); "
            f"{remedy}"
        )
    skipped = selects_nothing & tested.any(axis=0)
    if target.floors.skips_infeasible and skipped.any():
        warn(
            f"the floors cannot be met{_where(target, rule.columns, skipped)}, "
            "so nothing is selected (threshold inf)"
        )
    if not target.response.multilabel and tested.all() and not given.all():
        warn(
            "no split of cv tests a negative after training on another, so the rule selects "
            f"too much; {remedy}"
        )


def _warn_of_empty_rows(tested: Bools) -> None:
    if empty := np.count_nonzero(~tested.any(axis=1)):
        warn(
            f"{empty} of the sets have no positives, and score 0 whatever is selected; "
            "pass zero_division=1 to reward leaving them empty, or zero_division=0"
        )


def _warn_of_constant_scores(
    target: Target, rule: Rule, scores: Floats, constant: Bools, two_sided: Bools
) -> None:
    if not np.array_equal(constant, two_sided):
        # A model often has nothing to say of one rare class or label. That does harm only if the
        # rule then selects it.
        if rule.threshold is None:
            return
        constant = constant & (scores >= rule.threshold).any(axis=0)
    if constant.any():
        warn(
            f"the estimator's scores are all equal{_where(target, rule.columns, constant)} within "
            "each split: it is constant, so every row gets the same answer. Use a model that "
            "learns from X, or regularise this one less"
        )


def _constant_in_each_split(scores: Floats, splits: Array) -> Bools:
    """For each column. Across splits even a constant model varies, with the share of positives."""
    same_split = splits[1:] == splits[:-1]
    changes = (scores[1:] != scores[:-1])[same_split]
    return np.asarray(same_split.any() & ~changes.any(axis=0))


def _runs_backwards(truth: Bools, scores: Floats) -> bool:
    """Whether the AUC is far below 0.5, and further than chance allows (Mann-Whitney)."""
    positives = np.count_nonzero(truth)
    pairs = positives * float(len(truth) - positives)
    auc = (rankdata(scores)[truth].sum() - positives * (positives + 1) / 2) / pairs
    standard_error = np.sqrt((len(truth) + 1) / (12 * pairs))
    return bool(auc < min(_REVERSED_AUC, 0.5 - _STANDARD_ERRORS * standard_error))


def _where(target: Target, names: Names | None, flagged: Bools) -> str:
    """Words for the flagged labels or classes; none for a single positive class."""
    share = f"{np.count_nonzero(flagged)} of {len(flagged)}"
    if target.exclusive:
        return f" for {share} classes ({listing(target.labels[flagged])})"
    if target.response.multilabel:
        labels = names or range(len(flagged))
        return f" for {share} labels ({listing(labels[at] for at in np.flatnonzero(flagged))})"
    return ""
