"""The held-out scores on which the learners tune their thresholds and make their choices."""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
from scipy.special import ndtri

from fbeta._core.messages import quietly
from fbeta._core.types import Array, Bools, Floats, Ints
from fbeta._rule.rule import Rule
from fbeta._tune.tune import tune

FOLDS = 5
# How many points stand for the Gaussian around a score.
_COPIES = 15

# For each fold that has a model, that model's scores of all the examples.
FoldScores: TypeAlias = dict[int, Floats]


def one_class(truth: Bools) -> bool:
    """Whether there is nothing to tell apart."""
    return bool(truth.all() or not truth.any())


def best_rule(truth: Bools, scores: Floats, beta: float, *, smooth: bool) -> Rule:
    """The one threshold that gives all the scores their best F-beta.

    The highest peak of a jagged curve is partly luck, and more so the highest of several curves.
    So `smooth` first spreads each score over a Gaussian, whose width is Silverman's.
    """
    truth = truth.ravel()
    scores = scores.ravel()
    if smooth:
        classes = [scores[truth], scores[~truth]]
        width = 0.9 * min(map(np.std, classes)) * min(map(len, classes)) ** -0.2
        offsets = width * ndtri((np.arange(_COPIES) + 0.5) / _COPIES)
        truth = np.repeat(truth, _COPIES)
        scores = np.add.outer(scores, offsets).ravel()
    with quietly():  # Its warnings are about scores that the user never handles.
        return tune(truth, scores, beta=beta, lower_is_positive=False)


@dataclass
class Folds:
    """The folds of one problem. They are drawn when first needed, and keep `groups` whole."""

    truth: Bools
    groups: Ints | None
    random: np.random.RandomState
    copies: Ints | None = None  # What to keep whole, if the user gave no groups.

    @cached_property
    def seen(self) -> dict[int, Bools]:
        """The training examples of each fold, unless they are all of one class."""
        groups = self.copies if self.groups is None else self.groups
        if groups is None:
            groups = np.arange(len(self.truth))
        positives = np.bincount(groups, self.truth.sum(axis=1))
        folds = _deal(positives, self.random)[groups]
        masks = {fold: folds != fold for fold in range(folds.max() + 1)}
        return {fold: seen for fold, seen in masks.items() if not one_class(self.truth[seen])}

    @property
    def hold_out_both_classes(self) -> bool:
        """Whether the held-out scores can tell a good model from a bad one."""
        held_out = np.zeros(len(self.truth), dtype=bool)
        for seen in self.seen.values():
            held_out |= ~seen
        return not one_class(self.truth[held_out])

    def held_out_scores(self, fold_scores: FoldScores, in_sample: Floats) -> Floats:
        """Each example's scores from a model that did not see it, on the scale of `in_sample`.

        Where a fold gives no model, as when it holds the only positive, the in-sample scores
        stand in.
        """
        held_out = in_sample.copy()
        for fold, scores in fold_scores.items():
            seen = self.seen[fold]
            if np.ptp(scores[seen]) > 0:
                # The scale of the scores varies between folds, most of all near collapse.
                standard = (scores[~seen] - scores[seen].mean()) / scores[seen].std()
                held_out[~seen] = standard * in_sample[seen].std() + in_sample[seen].mean()
        return held_out


def _deal(positives: Array, random: np.random.RandomState) -> Ints:
    """Each group's fold, stratified by how many `positives` it has.

    Unlike `StratifiedKFold` it takes a class of any size, and unlike `stratified_folds` it draws
    from the estimator's own `RandomState`.
    """
    shuffled = random.permutation(len(positives))
    folds = np.empty(len(positives), dtype=int)
    order = shuffled[np.argsort(positives[shuffled], kind="stable")]
    folds[order] = np.arange(len(positives)) % FOLDS
    return folds
