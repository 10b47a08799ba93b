"""`FBetaSVC`, and what the latent SVM shares with it: the choice of C, and recovery from collapse.

See "Choosing C" and "Collapse" in docs/math-training.md.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from fbeta._assess.score import score
from fbeta._core.messages import check_choice, check_flag, check_integer, check_number, warn
from fbeta._core.types import Bools, Data, Floats
from fbeta._learn.estimator_folds import LearnerFolds
from fbeta._learn.feature_map import Rbf
from fbeta._learn.feature_matrix import are_constant, column_variances
from fbeta._learn.learner import (
    Hyperparameters,
    Learner,
    ProblemFit,
    Trained,
    TrainingOptions,
    tune_scores,
)
from fbeta._learn.margin.cutting_planes import Solution, is_collapse
from fbeta._learn.margin.examples import Examples
from fbeta._learn.margin.inference import Penalty
from fbeta._learn.margin.primal import linear_path

# A fold's model only places the threshold, which sampling noise moves far more than this does.
_FOLD_TOL = 0.01
# A path of C can be looser still, since each solve builds on the last.
_PATH_TOL = 0.05
_PATH_FACTOR = 4.0
_PATH_STEPS = 6
# The path ends after this many steps in a row that score below the best.
_PATIENCE = 2
# Features that vary less than this would need a C that the solver cannot work with.
_LEAST_VARIANCE = 1e-20
# Models that save less than this share of the objective of w = 0 have all but collapsed.
_LEAST_GAIN = 1e-3
_ITERATIONS_PER_LINE = 10
# The first release's pickles lack these parameters.
_LATER_PARAMETERS = {"kernel": "linear", "gamma": "scale", "n_components": 500}


class _PathStep(NamedTuple):
    """How the folds' models did under one penalty."""

    penalty: Penalty
    score: float  # The F-beta of the held-out scores.
    gain: float  # The mean share of the objective of w = 0 that the models save.
    fold_scores: list[Floats]


class MarginLearner(Learner):
    """A learner with a margin objective, whose optimum can be w = 0."""

    # A convex solve may cut this many planes for each unit of `max_iter`.
    _PLANES_PER_ITERATION: ClassVar[int] = 1

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(_LATER_PARAMETERS | state)
        if "coef_" in state and "C_" not in state:
            self.C_ = self._per_problem([self.C] * len(self.coef_))

    def _parse_parameters(self) -> TrainingOptions:
        options = super()._parse_parameters()
        check_number(self.tol, "tol", 0, 1, ends="()")
        _positive_or(self.positive_weight, "positive_weight", "auto")
        kernel = check_choice(self.kernel, "kernel", ("linear", "rbf"))
        rbf = Rbf(
            gamma=_positive_or(self.gamma, "gamma", "scale"),
            n_components=check_integer(self.n_components, "n_components", 1),
        )
        return options._replace(
            average=self.average,
            tune_threshold=check_flag(self.tune_threshold, "tune_threshold"),
            kernel=rbf if kernel == "rbf" else None,
        )

    def _parse_C(self) -> float | None:
        if self.C is None:  # No one value suits a kernel's features.
            return None if self.kernel == "rbf" else 1.0
        return _positive_or(self.C, "C", "auto")

    def _choose(
        self,
        examples: Examples,
        folds: LearnerFolds,
        options: TrainingOptions,
        default: Hyperparameters,
    ) -> Hyperparameters:
        weight = 1.0 if self.positive_weight == "auto" else float(self.positive_weight)
        if not options.has_choices or not folds.hold_out_both_classes:
            return default._replace(penalty=replace(default.penalty, positive_weight=weight))
        best = {
            pooling: self._search(examples, folds, options, pooling, weight)
            for pooling in options.poolings
        }
        pooling = max(best, key=lambda name: best[name].score)
        self._say(f"chose {self._describe(best[pooling], pooling)}")
        return Hyperparameters(best[pooling].penalty, pooling, best[pooling].fold_scores)

    def _search(
        self,
        examples: Examples,
        folds: LearnerFolds,
        options: TrainingOptions,
        pooling: str,
        weight: float,
    ) -> _PathStep:
        """Find the best C for one pooling. If the path starts near collapse, raise the `weight`."""
        pooled = self._pooled(examples, pooling)

        def walk(weight: float) -> Iterator[_PathStep]:
            for step in self._cross_validate_path(pooled, folds, options, weight):
                self._say(self._describe(step, pooling))
                yield step

        steps = walk(weight)
        first = next(steps)
        balance = _negatives_per_positive(folds.truth)
        if self.positive_weight == "auto" and first.gain < _LEAST_GAIN and balance > 1:
            self._say(f"the optimum is near w = 0; trying again with positive_weight={balance:.4g}")
            steps = walk(balance)
            first = next(steps)
        return _best_step(first, steps)

    def _cross_validate_path(
        self, examples: Examples, folds: LearnerFolds, options: TrainingOptions, weight: float
    ) -> Iterator[_PathStep]:
        """Try each C in turn. The folds go down their paths together, so all can stop early."""
        values = [options.C] if options.C else _values_of_C(examples.instances, weight)
        penalties = [Penalty(C, float(self.beta), weight) for C in values]
        tol = max(self.tol, _PATH_TOL)
        paths = [
            self._path(examples.take(train), folds.truth[train], penalties, tol)
            for train, _ in folds.splits
        ]
        for penalty, *models in zip(penalties, *paths, strict=True):
            fold_scores = [model.scores(examples) for model in models]
            f_beta = _held_out_f_beta(fold_scores, folds, penalty.beta, options.tune_threshold)
            gains = [
                1 - model.objectives[-1] / penalty.at_zero(folds.truth[train])
                for model, (train, _) in zip(models, folds.splits, strict=True)
            ]
            yield _PathStep(penalty, f_beta, float(np.mean(gains)), fold_scores)

    def _describe(self, step: _PathStep, pooling: str) -> str:
        setting = f"pooling={pooling!r}, " if hasattr(self, "pooling") else ""
        return f"{setting}C={step.penalty.C:g}: held-out F {step.score:.4f}"

    def _train(self, examples: Examples, truth: Bools, penalty: Penalty) -> Trained:
        model = next(self._path(examples, truth, [penalty], self.tol))
        balance = _negatives_per_positive(truth)
        can_recover = self.positive_weight == "auto" and balance > penalty.positive_weight
        if not (model.collapsed and can_recover):
            return model
        self._say(f"the optimum is w = 0; training again with positive_weight={balance:.4g}")
        balanced = replace(penalty, positive_weight=balance)
        return next(self._path(examples, truth, [balanced], self.tol))

    def _train_fold(self, examples: Examples, truth: Bools, penalty: Penalty) -> Trained:
        return next(self._path(examples, truth, [penalty], max(self.tol, _FOLD_TOL)))

    def _path(
        self, examples: Examples, truth: Bools, penalties: Sequence[Penalty], tol: float
    ) -> Iterator[Trained]:
        """Minimise the objective under each penalty in turn, starting from the last answer."""
        shown = 0

        def watch(best: Solution) -> None:
            nonlocal shown
            line = best.n_iter // _ITERATIONS_PER_LINE
            if line not in (0, shown):
                self._say(_progress(best))
            shown = line

        most_planes = self.max_iter * self._PLANES_PER_ITERATION
        solutions = linear_path(examples.instances, truth, penalties, tol, most_planes, watch)
        for penalty, best in zip(penalties, solutions, strict=True):
            self._say(f"{_progress(best)}, done")
            converged = best.meets(tol)
            yield Trained(
                best.w,
                penalty,
                objectives=np.array([best.objective]),
                n_iter=best.n_iter,
                converged=converged,
                gap=best.gap,
                collapsed=converged and is_collapse(best.objective, best.at_zero),
            )

    def _set_attributes(self, fits: Sequence[ProblemFit]) -> None:
        super()._set_attributes(fits)
        penalties = [fit.model.penalty for fit in fits]
        self.C_ = self._per_problem([penalty.C for penalty in penalties])
        self.positive_weight_ = self._per_problem([each.positive_weight for each in penalties])

    def _warn_of_faults(self, problems: Sequence[Bools], fits: Sequence[ProblemFit]) -> None:
        collapsed = [fit.model.collapsed for fit in fits]
        if any(collapsed):
            where = self._for_labels(collapsed)
            signal = "linear signal" if self.kernel == "linear" else "signal"
            advice = f"the features may carry no {signal}, or they or C may be too small"
            if self.positive_weight != "auto":
                advice = f"try positive_weight='auto'; if that fails too, {advice}"
            warn(f"the model collapsed to w = 0{where}, and has learnt nothing: {advice}")
        super()._warn_of_faults(problems, fits)


class FBetaSVC(MarginLearner):
    """An SVM whose loss is 1 - F-beta of the whole training set.

    This is Joachims' multivariate SVM. For dense rows the recommended call is
    ``FBetaSVC(kernel="rbf")``. Give sparse rows unit length, as tf-idf does.

    Parameters
    ----------
    beta : float, default 1.0
        How many times as much recall matters as precision.
    C : float or "auto", optional
        The weight of the loss against ½‖w‖², on the scale of an ordinary SVM's. "auto" tries up
        to six values that suit the features, and takes the best F-beta over five folds. By
        default it is 1 for a linear model, and "auto" under "rbf".
    kernel : {"linear", "rbf"}, default "linear"
        "rbf" trains on the Nyström features of exp(-gamma·‖x - x'‖²).
    gamma : float or "scale", default "scale"
        For "rbf". "scale" is ``1 / (n_features * X.var())``.
    n_components : int, default 500
        For "rbf": the most training rows to take as landmarks. Each gives a feature.
    standardize : bool or "auto", default "auto"
        Whether to train on features of mean 0 and variance 1, to which `C` and `gamma` then
        refer. "auto" does so for dense features that are badly scaled or far from zero. Sparse
        ones are not centred, and get a mean square of 1. Under "rbf" they are clipped at ±5.
    average : {"auto", "binary", "macro", "micro"}, default "auto"
        "macro" trains and tunes each label or class by itself. "micro" trains all the labels of
        a matrix together, with one threshold. "auto" is "binary" for two classes, else "macro".
    tol : float, default 1e-3
        The duality gap at which to stop, relative to the objective, or to its gain over w = 0 if
        that is less. A gap under 1e-7 of the objective of w = 0 always counts as closed.
    positive_weight : float or "auto", default "auto"
        Scales the positives' scores in the objective. "auto" is 1, unless the optimum is then
        w = 0: it trains again with negatives / positives.
    tune_threshold : bool, default True
        Whether to tune the threshold on five folds' held-out scores. Otherwise it is 0.
    max_iter : int, default 2000
        The most cutting planes in one solve. Reaching it gives a ``ConvergenceWarning``.
    random_state : int, RandomState or None, default 0
        Shuffles the folds and draws the landmarks. The solver itself is deterministic.
    verbose : int, default 0
        Whether to print the objective and the gap as they fall.

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_features) or (n_labels, n_features)
        The weights, in the units of X. Under "rbf" they are those of the Nyström features.
    intercept_ : ndarray of shape (1,) or (n_labels,)
        The intercept, which the solver regularises like a weight.
    threshold_ : float or ndarray of shape (n_labels,)
        A row is positive when ``x @ coef_ + intercept_ >= threshold_``. This and the next four
        have a value for each label under "macro".
    objective_ : float or ndarray
        The objective at the solver's weights, on the features that it was trained on.
    duality_gap_ : float or ndarray
        The most by which `objective_` can exceed the minimum.
    C_ : float or ndarray
        The C that was used.
    positive_weight_ : float or ndarray
        The positive weight that was used.
    n_iter_ : int
        The iterations of the longest solve, leaving out the folds.
    classes_ : ndarray
        The classes, or the column numbers of a matrix of labels.
    average_ : str
        `average`, with "auto" resolved.
    n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> from fbeta import FBetaSVC
    >>> X, y = [[0.0], [1.0], [2.0], [3.0], [7.0], [8.0], [9.0]], [0, 0, 0, 0, 1, 1, 1]
    >>> FBetaSVC(beta=2).fit(X, y).predict([[1.5], [8.5]])
    array([0, 1])

    No line separates the middle from both ends.

    >>> import numpy as np
    >>> X = np.linspace(-3, 3, 40)[:, None]
    >>> model = FBetaSVC(kernel="rbf").fit(X, abs(X[:, 0]) < 1)
    >>> model.predict([[-2.0], [0.0], [2.0]])
    array([False,  True, False])
    """

    def __init__(
        self,
        *,
        beta: float = 1.0,
        C: float | str | None = None,
        kernel: str = "linear",
        gamma: float | str = "scale",
        n_components: int = 500,
        standardize: bool | str = "auto",
        average: str = "auto",
        tol: float = 1e-3,
        positive_weight: float | str = "auto",
        tune_threshold: bool = True,
        max_iter: int = 2000,
        random_state: int | np.random.RandomState | None = 0,
        verbose: int = 0,
    ) -> None:
        self.beta = beta
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.n_components = n_components
        self.standardize = standardize
        self.average = average
        self.tol = tol
        self.positive_weight = positive_weight
        self.tune_threshold = tune_threshold
        self.max_iter = max_iter
        self.random_state = random_state
        self.verbose = verbose

    def _set_attributes(self, fits: Sequence[ProblemFit]) -> None:
        super()._set_attributes(fits)
        self.duality_gap_ = self._per_problem([fit.model.gap for fit in fits])


def _positive_or(value: object, name: str, word: str) -> float | None:
    """Return a positive number, or None for the `word` that leaves it to the data."""
    if not isinstance(value, str):
        return check_number(value, name, 0, ends="()")
    if value != word:
        raise ValueError(f"{name} must be a positive number or {word!r}, not {value!r}")
    return None


def _values_of_C(X: Data, positive_weight: float) -> list[float]:
    """Return the path. Under its first C, a misclassified row moves its own score by about 1."""
    variance = float(column_variances(X).sum())
    if variance < _LEAST_VARIANCE or are_constant(X):
        variance = 1.0
    first = 2.0 ** -round(np.log2(variance * positive_weight))
    return [first * _PATH_FACTOR**step for step in range(_PATH_STEPS)]


def _held_out_f_beta(
    fold_scores: list[Floats], folds: LearnerFolds, beta: float, tune_threshold: bool
) -> float:
    """Score the folds under the threshold that the model will have: the best one, or 0."""
    truth = folds.truth
    # There is no model of all the examples yet, so the mean of the folds' gives the scale.
    scores = np.mean(fold_scores, axis=0)
    if tune_threshold:
        scores = folds.held_out_scores(fold_scores, scores)
        return tune_scores(truth, scores, beta, smooth=True).tuning_score
    for (_, test), of_fold in zip(folds.splits, fold_scores, strict=True):
        scores[test] = of_fold[test]
    return score(truth.ravel(), scores.ravel() >= 0, beta=beta, zero_division=0.0)


def _best_step(first: _PathStep, others: Iterable[_PathStep]) -> _PathStep:
    """Return the earliest of the best steps, and read no further than is worthwhile."""
    best = first
    worse = 0
    for step in others:
        if step.score > best.score:
            best = step
        if step.score < best.score:
            worse += 1
        else:
            worse = 0
        if worse == _PATIENCE or best.score == 1:
            break
    return best


def _negatives_per_positive(truth: Bools) -> float:
    return float(np.count_nonzero(~truth) / np.count_nonzero(truth))


def _progress(best: Solution) -> str:
    return f"iteration {best.n_iter}: objective {best.objective:.6g}, gap {best.gap:.3g}"
