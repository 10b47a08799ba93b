"""Held-out scores for the learners' thresholds, and the choice among exclusive classes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import softmax

from fbeta._base.messages import quietly
from fbeta._base.types import Bools, Floats, Ints
from fbeta._thresholds.rule import Rule
from fbeta._thresholds.tune import tune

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
    held_out, folds = in_sample.copy(), _deal(truth, random)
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


def _deal(truth: Bools, random: np.random.RandomState) -> Ints:
    """Each example's fold. Unlike `StratifiedKFold`, this takes a class of any size."""
    shuffled = random.permutation(len(truth))
    folds = np.empty(len(truth), dtype=int)
    order = shuffled[np.argsort(truth[shuffled].sum(axis=1), kind="stable")]
    folds[order] = np.arange(len(truth)) % FOLDS
    return folds


@dataclass(frozen=True)
class Contest:
    """Makes one-against-rest margins comparable: each class's model has a scale of its own."""

    spreads: Floats
    rule: Rule

    @classmethod
    def tune(cls, truth: Bools, columns: Sequence[Floats], beta: float) -> Self:
        """Tune for macro-F on each class's held-out margins."""
        margins = np.hstack(columns)
        spreads = np.where(np.ptp(margins, axis=0) > 0, margins.std(axis=0), 1.0)
        labels = truth.argmax(axis=1)
        with quietly():  # Its warnings are about scores that the user never handles.
            rule = tune(labels, margins / spreads, beta=beta, average="macro", logits=True)
        return cls(spreads, rule)

    def standings(self, margins: Floats) -> Floats:
        """What the rule takes the highest of."""
        proba = softmax(margins / self.spreads, axis=1)
        return np.asarray(self.rule.scale * proba - self.rule.offset)
