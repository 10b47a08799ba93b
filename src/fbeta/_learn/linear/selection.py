"""Cross-validation along a path of C. See "Choosing C" in docs/math-training.md."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fbeta._assess.score import score
from fbeta._core.types import Bools, Data
from fbeta._learn.linear.held_out import Folds, FoldScores, best_rule
from fbeta._learn.linear.results import Trained
from fbeta._learn.margin.matrices import are_constant, column_variances
from fbeta._learn.margin.penalty import Penalty
from fbeta._learn.margin.rows import Rows

_FACTOR = 4.0
_STEPS = 6
# The path ends after this many steps in a row that score below the best.
_PATIENCE = 2
# Features that vary less than this would need a C that the solver cannot work with.
_LEAST_VARIANCE = 1e-20

# From examples, their truth and some penalties, to a model for each penalty in turn.
Path: TypeAlias = Callable[[Any, Bools, Sequence[Penalty]], Iterator[Trained]]


class Trial(NamedTuple):
    """How the folds' models did under one penalty."""

    penalty: Penalty
    score: float  # The F-beta of the held-out scores.
    gain: float  # The mean share of the objective of w = 0 that the models save.
    fold_scores: FoldScores


def candidates(X: Data, positive_weight: float) -> list[float]:
    """The values of C to try. Under the first, a row at fault moves its own score by about 1."""
    variance = float(column_variances(X).sum())
    if variance < _LEAST_VARIANCE or are_constant(X):
        variance = 1.0
    first = 2.0 ** -round(np.log2(variance * positive_weight))
    return [first * _FACTOR**step for step in range(_STEPS)]


def trials(
    path: Path, examples: Rows, folds: Folds, penalties: Sequence[Penalty], tune_threshold: bool
) -> Iterator[Trial]:
    """Try each penalty in turn. The folds go down their paths together, so all can stop early."""
    truth = folds.truth
    paths = {
        fold: path(examples[seen], truth[seen], penalties) for fold, seen in folds.seen.items()
    }
    for penalty in penalties:
        fold_scores = {}
        gains = []
        for fold, seen in folds.seen.items():
            model = next(paths[fold])
            fold_scores[fold] = model.scores(examples)
            gains.append(1 - model.objectives[-1] / penalty.at_zero(truth[seen]))
        f_beta = _held_out_f_beta(fold_scores, folds, penalty.beta, tune_threshold)
        yield Trial(penalty, f_beta, float(np.mean(gains)), fold_scores)


def best_trial(first: Trial, others: Iterable[Trial]) -> Trial:
    """The earliest of the best trials, reading no further than is worthwhile."""
    best = first
    worse = 0
    for trial in others:
        if trial.score > best.score:
            best = trial
        if trial.score < best.score:
            worse += 1
        else:
            worse = 0
        if worse == _PATIENCE or best.score == 1:
            break
    return best


def _held_out_f_beta(
    fold_scores: FoldScores, folds: Folds, beta: float, tune_threshold: bool
) -> float:
    """The measure under the threshold that the model will have: the best one, or 0."""
    truth = folds.truth
    # There is no model of all the examples yet, so the mean of the folds' gives the scale.
    scores = np.mean(list(fold_scores.values()), axis=0)
    if tune_threshold:
        scores = folds.held_out_scores(fold_scores, scores)
        return best_rule(truth, scores, beta, smooth=True).tuning_score
    for fold, seen in folds.seen.items():
        scores[~seen] = fold_scores[fold][~seen]
    return score(truth.ravel(), scores.ravel() >= 0, beta=beta, zero_division=0.0)
