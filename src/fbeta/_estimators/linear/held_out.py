"""The held-out scores on which the learners tune their thresholds."""

from collections.abc import Callable

import numpy as np

from fbeta._base.types import Bools, Floats, Ints

FOLDS = 5


def one_class(truth: Bools) -> bool:
    """Whether there is nothing to tell apart."""
    return bool(truth.all() or not truth.any())


def held_out_scores(
    train: Callable[[int, Bools], Floats],
    in_sample: Floats,
    truth: Bools,
    random: np.random.RandomState,
) -> Floats:
    """Each example's scores from a model that did not see it, on the scale of `in_sample`.

    ``train(fold, chosen)`` fits the chosen examples and scores all of them. Where a fold gives no
    model, as when it holds the only positive, the in-sample scores stand in.
    """
    held_out, folds = in_sample.copy(), _folds_by_positive_count(truth, random)
    for fold in range(folds.max() + 1):
        seen = folds != fold
        if one_class(truth[seen]):
            continue
        scores = train(fold, seen)
        if np.ptp(scores[seen]) > 0:
            # The scale of the scores varies between folds, most of all near collapse.
            standard = (scores[~seen] - scores[seen].mean()) / scores[seen].std()
            held_out[~seen] = standard * in_sample[seen].std() + in_sample[seen].mean()
    return held_out


def _folds_by_positive_count(truth: Bools, random: np.random.RandomState) -> Ints:
    """Each example's fold, stratified by how many positive labels it has.

    Unlike `StratifiedKFold` it takes a class of any size, and unlike `stratified_folds` it draws
    from the estimator's own `RandomState`.
    """
    shuffled = random.permutation(len(truth))
    folds = np.empty(len(truth), dtype=int)
    order = shuffled[np.argsort(truth[shuffled].sum(axis=1), kind="stable")]
    folds[order] = np.arange(len(truth)) % FOLDS
    return folds
