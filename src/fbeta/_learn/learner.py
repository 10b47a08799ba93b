"""What the three linear learners share: labels, a threshold tuned out of fold, and prediction.

A *problem* is what one model is trained for: a single label, or all the labels under micro-F.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, ClassVar, NamedTuple, Self, cast

import numpy as np
from scipy.special import ndtri, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from fbeta._core.measure_names import check_beta
from fbeta._core.messages import check_integer, check_number, listing, quietly, warn
from fbeta._core.types import Array, Bools, Data, Floats, Ints
from fbeta._data.arguments import parse_groups
from fbeta._data.checks import check_same_index
from fbeta._data.conversion import Names, column_names
from fbeta._learn.estimator_folds import LearnerFolds, find_copies, is_one_class
from fbeta._learn.feature_map import FeatureMap, Rbf, StandardUnits, are_badly_scaled
from fbeta._learn.feature_matrix import check_features, without_empty_columns
from fbeta._learn.margin.examples import Examples
from fbeta._learn.margin.inference import Penalty
from fbeta._learn.targets import parse_targets, score_predictions
from fbeta._moved import with_current_names
from fbeta._rule.rule import Rule
from fbeta._tune.tune import tune

# Smoothing replaces each score by this many quantiles of a Gaussian around it.
_QUANTILES = 15


class TrainingOptions(NamedTuple):
    """The checked parameters that steer `Learner.fit`. A learner that lacks one has the default."""

    C: float | None  # None if it is to be chosen.
    standardize: bool | None  # None if it depends on the features.
    average: str = "auto"
    tune_threshold: bool = True
    kernel: Rbf | None = None
    poolings: tuple[str, ...] = ("max",)  # The candidates.

    @property
    def has_choices(self) -> bool:
        """Whether anything but the threshold is left to cross-validation."""
        return self.C is None or len(self.poolings) > 1


class Hyperparameters(NamedTuple):
    """The settings for one problem, with the folds' scores if they were chosen on those."""

    penalty: Penalty
    pooling: str
    fold_scores: list[Floats] | None = None


class Trained(NamedTuple):
    """The weights that a solver found under a penalty, and how it ended."""

    w: Floats
    penalty: Penalty
    objectives: Floats  # The last is that of `w`.
    n_iter: int = 0
    converged: bool = True
    gap: float = 0.0
    collapsed: bool = False  # Whether the optimum is w = 0.

    def scores(self, examples: Examples) -> Floats:
        """Score the examples. A collapsed model gives zeros in place of its rounding errors."""
        return examples.scores(np.zeros_like(self.w) if self.collapsed else self.w)


class ProblemFit(NamedTuple):
    """The model of one problem, with its threshold."""

    model: Trained
    pooling: str
    threshold: float
    margins: Floats  # The held-out scores less the threshold, or zeros if none was tuned.
    unvalidated: bool = False  # Whether the user asked for folds, and they could judge nothing.


class Learner(ClassifierMixin, BaseEstimator, ABC):  # type: ignore[misc]
    """A linear scorer for each label, and a threshold for each problem."""

    # Like a group splitter, it takes any groups that are routed: folds that ignore them leak.
    __metadata_request__fit: ClassVar = {"groups": True}

    def fit(self, X: Data, y: Data, *, groups: Data = None) -> Self:
        """Train, then tune the threshold.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features), or list of bags
            The examples.
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
            Classes, of which the later in sorted order is the positive of two; or a 0/1 matrix.
        groups : array-like of shape (n_samples,), optional
            Examples with the same key stay in one fold, wherever folds tune or choose anything.
            Without them, copies of an example do.

        Returns
        -------
        self
        """
        options = self._parse_parameters()
        random = check_random_state(self.random_state)
        check_same_index(X=X, y=y, groups=groups)
        examples = self._parse_examples(X, reset=True)
        targets = parse_targets(y, options.average, len(examples))
        truth = targets.columns()
        groups = parse_groups(groups, len(examples))
        copies = None
        if groups is None and (options.tune_threshold or options.has_choices):
            copies = find_copies(examples.means(), truth)
        mapped, units = self._fit_features(examples, truth, options, random)
        instances, used_columns = without_empty_columns(mapped)
        examples = replace(examples, instances=instances)

        is_macro = targets.average == "macro"
        problems = np.hsplit(truth, truth.shape[1]) if is_macro else [truth]
        fits = []
        for number, problem in enumerate(problems, start=1):
            if is_macro:
                self._say(f"label {number} of {len(problems)}")
            folds = LearnerFolds(problem, groups, copies, random)
            fits.append(self._fit_problem(examples, folds, options))

        self.classes_ = targets.classes
        self.average_ = targets.average
        self._off_and_on: Array | None = targets.off_and_on
        self._label_names: Names | None = column_names(y) if targets.is_multilabel else None
        self._one_vs_rest = None
        if options.tune_threshold and is_macro and not targets.is_multilabel:
            margins = np.hstack([fit.margins for fit in fits])
            self._one_vs_rest = OneVsRestRule.tune(targets.truth, margins, self.beta)
        self._set_weights(fits, used_columns, mapped.shape[1], units)
        self._set_attributes(fits)
        self._warn_of_faults(problems, fits)
        return self

    def decision_function(self, X: Data) -> Floats:
        """Each example's score less the threshold, so that 0 and above is positive.

        Exclusive classes are then rescaled, so that the highest wins.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features), or list of bags
            The examples.

        Returns
        -------
        ndarray of shape (n_samples,) for two classes, else (n_samples, n_labels)
        """
        w = self._weights()
        margins: Floats = self._scores(self._mapped_examples(X), w) - self.threshold_
        if self.average_ == "binary":
            return margins[:, 0]
        if self._one_vs_rest:
            margins = self._one_vs_rest.class_scores(margins)
        if self._off_and_on is None and len(self.classes_) == 2:
            return margins[:, 1] - margins[:, 0]
        return margins

    def predict(self, X: Data) -> Array:
        """Labels in the form that `fit` was given.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features), or list of bags
            The examples.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_labels)
        """
        margins = self.decision_function(X)
        if self._off_and_on is None and margins.ndim == 2:
            return np.asarray(self.classes_[margins.argmax(axis=1)])
        values = self.classes_ if self._off_and_on is None else self._off_and_on
        return np.asarray(values[(margins >= 0).astype(int)])

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """The F-beta that the model was trained for, so that model selection aims at it too.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features), or list of bags
            The examples.
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
            Their true labels.
        sample_weight : array-like of shape (n_samples,), optional
            The weight of each example.

        Returns
        -------
        float
        """
        check_same_index(X=X, y=y, sample_weight=sample_weight)
        return score_predictions(
            y,
            self.predict(X),
            self._label_names,
            self.average_,
            beta=self.beta,
            zero_division=0.0,
            pos_label=self.classes_[1] if self.average_ == "binary" else None,
            sample_weight=sample_weight,
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = {"standardize": False} | state  # The first release did not standardise.
        if "coef_" in state:  # The first release's pickles have no feature map.
            state = {"_feature_map": FeatureMap()} | state
        super().__setstate__(with_current_names(state))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.classifier_tags.multi_label = True
        return tags

    def _parse_parameters(self) -> TrainingOptions:
        check_beta(self.beta)
        check_integer(self.max_iter, "max_iter", 1)
        if not isinstance(self.verbose, bool):
            check_integer(self.verbose, "verbose")
        return TrainingOptions(self._parse_C(), _parse_standardize(self.standardize))

    def _parse_C(self) -> float | None:
        return check_number(self.C, "C", 0, ends="()")

    def _parse_examples(self, X: Data, *, reset: bool) -> Examples:
        if _looks_like_bags(X):
            raise ValueError(
                f"{type(self).__name__} takes one row for each example, but X holds a matrix for "
                "each; for bags of instances use LatentFBetaSVC"
            )
        X = validate_data(
            self,
            X,
            reset=reset,
            accept_sparse="csr",
            dtype=np.float64,
            order="C",
            ensure_all_finite=False,
        )
        check_features(X, "X")
        return Examples(X)

    def _fit_features(
        self,
        examples: Examples,
        truth: Bools,
        options: TrainingOptions,
        random: np.random.RandomState,
    ) -> tuple[Data, StandardUnits | None]:
        """Return the features to train on, and their units if the weights must be changed back."""
        X = examples.instances
        standardize = options.standardize
        if standardize is None:
            standardize = are_badly_scaled(X, has_kernel=options.kernel is not None)
        if options.kernel is not None:
            self._feature_map = FeatureMap.fit(examples, truth, standardize, options.kernel, random)
            return self._feature_map(X), None
        self._feature_map = FeatureMap()
        if not standardize:
            return X, None
        units = StandardUnits.of(X)
        return units(X), units

    def _fit_problem(
        self, examples: Examples, folds: LearnerFolds, options: TrainingOptions
    ) -> ProblemFit:
        """Choose the hyperparameters, train the model, and tune its threshold."""
        truth = folds.truth
        no_margins = np.zeros(truth.shape)
        default = Hyperparameters(Penalty(options.C or 1.0, float(self.beta)), options.poolings[0])
        if is_one_class(truth):
            intercept = 1.0 if truth.all() else -1.0
            w = np.append(np.zeros(examples.instances.shape[1]), intercept)
            constant = Trained(w, default.penalty, objectives=np.zeros(1))
            return ProblemFit(constant, default.pooling, 0.0, no_margins)
        wants_folds = options.has_choices or (options.tune_threshold and folds.groups is not None)
        unvalidated = wants_folds and not folds.hold_out_both_classes

        penalty, pooling, fold_scores = self._choose(examples, folds, options, default)
        examples = self._pooled(examples, pooling)
        model = self._train(examples, truth, penalty)
        if model.collapsed or not options.tune_threshold:
            return ProblemFit(model, pooling, 0.0, no_margins, unvalidated)

        # A model that has recovered from a collapse has another penalty than the folds had.
        if fold_scores is None or model.penalty != penalty:
            fold_scores = self._score_folds(examples, folds, model.penalty)
        scores = folds.held_out_scores(fold_scores, examples.scores(model.w))
        if np.ptp(scores) == 0 and model.converged:  # An unfinished solve has its own warning.
            warn("the scores are all equal, so everything is selected: X needs features that vary")
        rule = tune_scores(truth, scores, self.beta, smooth=options.has_choices)
        threshold = cast(float, rule.threshold)
        return ProblemFit(model, pooling, threshold, scores - threshold, unvalidated)

    def _choose(
        self,
        examples: Examples,
        folds: LearnerFolds,
        options: TrainingOptions,
        default: Hyperparameters,
    ) -> Hyperparameters:
        return default

    def _pooled(self, examples: Any, pooling: str) -> Examples:
        """Return the examples as a model with this pooling scores them."""
        return cast(Examples, examples)

    @abstractmethod
    def _train(self, examples: Examples, truth: Bools, penalty: Penalty) -> Trained:
        """Train the final model."""

    def _train_fold(self, examples: Examples, truth: Bools, penalty: Penalty) -> Trained:
        """Train a model that only serves to place the threshold."""
        return self._train(examples, truth, penalty)

    def _score_folds(
        self, examples: Examples, folds: LearnerFolds, penalty: Penalty
    ) -> list[Floats]:
        """Train a model on each split, and score all the examples with it."""
        fold_scores = []
        for number, (train, _) in enumerate(folds.splits, start=1):
            self._say(f"fold {number} of {len(folds.splits)}, for the threshold")
            model = self._train_fold(examples.take(train), folds.truth[train], penalty)
            fold_scores.append(model.scores(examples))
        return fold_scores

    def _set_weights(
        self,
        fits: Sequence[ProblemFit],
        used_columns: Ints,
        width: int,
        units: StandardUnits | None,
    ) -> None:
        table = np.hstack([fit.model.w.reshape(len(used_columns) + 1, -1) for fit in fits])
        # Each feature's weights lie together in memory, which is how `_weights` reads them.
        self.coef_: Floats = np.zeros((width, table.shape[1])).T
        self.coef_[:, used_columns] = table[:-1].T
        self.intercept_ = table[-1]
        if units is not None:
            self.coef_, self.intercept_ = units.in_given_units(self.coef_, self.intercept_)

    def _set_attributes(self, fits: Sequence[ProblemFit]) -> None:
        self.threshold_ = self._per_problem([fit.threshold for fit in fits])
        self.objective_ = self._per_problem([fit.model.objectives[-1] for fit in fits])
        self.n_iter_ = max(fit.model.n_iter for fit in fits)

    def _per_problem(self, values: Sequence[float]) -> Any:
        """Return an array with a value for each label under macro-F, and else the one value."""
        return np.array(values) if self.average_ == "macro" else float(values[0])

    def _warn_of_faults(self, problems: Sequence[Bools], fits: Sequence[ProblemFit]) -> None:
        constant = [is_one_class(truth) for truth in problems]
        if any(constant):
            where = self._for_labels(constant)
            warn(f"y has only one class{where}, so that class is always predicted")
        unvalidated = [fit.unvalidated for fit in fits]
        if any(unvalidated):
            warn(
                f"no fold can hold out one of the classes{self._for_labels(unvalidated)}, so "
                "nothing was chosen on held-out scores: each class needs two examples or more, "
                "and in different groups if there are any"
            )
        unconverged = [not fit.model.converged for fit in fits]
        if any(unconverged):
            aim = "tol" if hasattr(self, "tol") else "an optimum"
            warn(
                f"{type(self).__name__} stopped short of {aim}{self._for_labels(unconverged)}: "
                "scale the features, lower C or raise max_iter",
                ConvergenceWarning,
            )

    def _for_labels(self, flags: Sequence[bool]) -> str:
        """Name the flagged labels in a message, unless there is a single problem."""
        if self.average_ != "macro":
            return ""
        flagged = list(compress(self._label_names or self.classes_, flags))
        noun = "label" if len(flagged) == 1 else "labels"
        return f" for {noun} {listing(flagged)}"

    def _say(self, message: str) -> None:
        if self.verbose:
            print(f"[{type(self).__name__}] {message}", flush=True)

    def _weights(self) -> Floats:
        check_is_fitted(self)
        return np.vstack([self.coef_.T, self.intercept_]).ravel()

    def _mapped_examples(self, X: Data) -> Any:
        """Parse new examples, and give them the features that the weights multiply."""
        examples = self._parse_examples(X, reset=False)
        return replace(examples, instances=self._feature_map(examples.instances))

    def _scores(self, examples: Any, w: Floats) -> Floats:
        return cast(Examples, examples).scores(w)


def _parse_standardize(value: object) -> bool | None:
    if isinstance(value, str) and value == "auto":
        return None
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"standardize must be True, False or 'auto', not {value!r}")
    return bool(value)


def _looks_like_bags(X: Data) -> bool:
    if isinstance(X, list | tuple) and X:
        return getattr(X[0], "ndim", None) == 2 and X[0].shape[0] > 1
    return getattr(X, "ndim", None) == 3


def tune_scores(truth: Bools, scores: Floats, beta: float, *, smooth: bool) -> Rule:
    """Tune one threshold for all the scores.

    The highest peak of a jagged curve is partly luck, and more so the highest of several curves.
    So `smooth` first spreads each score over a Gaussian, whose width is Silverman's.
    """
    truth = truth.ravel()
    scores = scores.ravel()
    if smooth:
        classes = [scores[truth], scores[~truth]]
        width = 0.9 * min(map(np.std, classes)) * min(map(len, classes)) ** -0.2
        offsets = width * ndtri((np.arange(_QUANTILES) + 0.5) / _QUANTILES)
        truth = np.repeat(truth, _QUANTILES)
        scores = np.add.outer(scores, offsets).ravel()
    return _tune_quietly(truth, scores, beta=beta)


@dataclass(frozen=True)
class OneVsRestRule:
    """A rule for exclusive classes, on margins that each have a model and a scale of their own."""

    spreads: Floats
    rule: Rule

    @classmethod
    def tune(cls, classes: Ints, margins: Floats, beta: float) -> Self:
        """Tune for macro-F on the held-out margins, each divided by its standard deviation."""
        spreads = np.where(np.ptp(margins, axis=0) > 0, margins.std(axis=0), 1.0)
        rule = _tune_quietly(classes, margins / spreads, beta=beta, average="macro", logits=True)
        return cls(spreads, rule)

    def class_scores(self, margins: Floats) -> Floats:
        """Return the scores of which the rule takes the highest."""
        proba = softmax(margins / self.spreads, axis=1)
        return np.asarray(self.rule.scale * proba - self.rule.offset)


def _tune_quietly(truth: Array, scores: Floats, **keywords: Any) -> Rule:
    """Call `tune` without its warnings, which are about scores that the user never handles."""
    with quietly():
        return tune(truth, scores, lower_is_positive=False, **keywords)
