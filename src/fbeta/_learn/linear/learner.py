"""What the linear learners share: labels, a threshold tuned out of fold, and prediction."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Self, cast

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from fbeta._assess.score import score
from fbeta._core.messages import warn
from fbeta._core.registry import check_beta
from fbeta._core.scalars import check_integer, check_number
from fbeta._core.types import Array, Bools, Data, Floats, Ints
from fbeta._data.names import Names, check_same_index, column_names
from fbeta._data.truth import parse_groups
from fbeta._learn.copies import find_copies
from fbeta._learn.features import check_features
from fbeta._learn.linear.feature_map import FeatureMap, Rbf
from fbeta._learn.linear.held_out import FOLDS, Folds, FoldScores, best_rule, one_class
from fbeta._learn.linear.one_vs_rest import OneVsRestRule
from fbeta._learn.linear.results import Choice, Thresholded, Trained, for_labels
from fbeta._learn.linear.units import StandardUnits, are_badly_scaled
from fbeta._learn.margin.matrices import without_empty_columns
from fbeta._learn.margin.rows import Rows
from fbeta._learn.targets import Targets, aligned, classes_to_score, parse_targets
from fbeta._moved import with_current_names


class Plan(NamedTuple):
    """The parameters that steer `Learner.fit`. A learner that lacks one leaves its default."""

    C: float | None  # None if it is to be chosen.
    average: str = "auto"
    tune_threshold: bool = True
    standardize: bool | None = None  # None if it is left to the features.
    kernel: Rbf | None = None
    poolings: tuple[str, ...] = ("max",)  # Those to choose among.

    @property
    def has_choices(self) -> bool:
        """Whether anything but the threshold is left to cross-validation."""
        return self.C is None or len(self.poolings) > 1

    @property
    def first_choice(self) -> Choice:
        """What was given, and the defaults for the rest."""
        return Choice(self.C or 1.0, self.poolings[0])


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
        plan = self._parse_parameters()
        random = check_random_state(self.random_state)
        check_same_index(X=X, y=y, groups=groups)
        examples = self._examples(X, reset=True)
        targets = parse_targets(y, plan.average, len(examples))
        groups = parse_groups(groups, len(examples))
        copies = None
        if groups is None and (plan.tune_threshold or plan.has_choices):
            copies = find_copies(self._one_row_each(examples), targets.truth)
        mapped, units = self._fit_features(examples, targets.truth, plan, random)
        instances, used_columns = without_empty_columns(mapped)
        examples = replace(examples, instances=instances)

        problems = _problems(targets)
        results = []
        for number, truth in enumerate(problems, start=1):
            if targets.average == "macro":
                self._say(f"label {number} of {len(problems)}")
            results.append(self._learn(examples, Folds(truth, groups, random, copies), plan))

        models = [result.model for result in results]
        self._set_weights(models, used_columns, mapped.shape[1], units)
        self.classes_ = targets.classes
        self.average_ = targets.average
        self.threshold_ = self._each([result.threshold for result in results])
        self.objective_ = self._each([model.objectives[-1] for model in models])
        self.n_iter_ = max(model.n_iter for model in models)
        self._off_and_on: Array | None = targets.off_and_on
        self._label_names: Names | None = column_names(y) if targets.is_multilabel else None
        self._one_vs_rest = None
        if plan.tune_threshold and targets.average == "macro" and not targets.is_multilabel:
            margins = [result.margins for result in results]
            self._one_vs_rest = OneVsRestRule.tune(targets.truth, margins, self.beta)

        names = self._problem_names()
        self._finish(models, [result.choice for result in results], names)
        self._warn_of_faults(problems, results, names)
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
        y, predicted = aligned(y, self.predict(X), self._label_names)
        return score(
            y,
            predicted,
            beta=self.beta,
            average=self.average_,
            zero_division=0.0,
            pos_label=self.classes_[1] if self.average_ == "binary" else None,
            sample_weight=sample_weight,
            classes=classes_to_score(y, predicted, self.average_),
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = {"standardize": False} | state  # Models were trained so before they had it.
        if "coef_" in state:  # The first release's pickles have no map.
            state = {"_feature_map": FeatureMap()} | state
        super().__setstate__(with_current_names(state))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.classifier_tags.multi_label = True
        return tags

    @abstractmethod
    def _train(self, examples: Any, truth: Bools, choice: Choice, whole: Trained | None) -> Trained:
        """Train on all the examples or, given the `whole` fit, on a fold of them."""

    def _choose(self, examples: Rows, folds: Folds, plan: Plan) -> tuple[Choice, FoldScores | None]:
        """The settings for one problem, and the scores that led to them if any did."""
        return plan.first_choice, None

    def _pooled(self, examples: Any, pooling: str) -> Rows:
        """The examples as a model with this pooling scores them."""
        return cast(Rows, examples)

    def _one_row_each(self, examples: Any) -> Data:
        """A matrix in which the copies of an example have the same row."""
        return examples.instances

    def _scores(self, examples: Any, w: Floats) -> Floats:
        """The fitted model's score of each example for each label."""
        return cast(Rows, examples).scores(w)

    def _finish(
        self, models: Sequence[Trained], choices: Sequence[Choice], names: Sequence[object]
    ) -> None:
        """Set the attributes, and give the warnings, that only this learner has."""

    def _parse_parameters(self) -> Plan:
        check_beta(self.beta)
        check_integer(self.max_iter, "max_iter", 1)
        if not isinstance(self.verbose, bool):
            check_integer(self.verbose, "verbose")
        return Plan(self._parse_C(), standardize=_parse_standardize(self.standardize))

    def _parse_C(self) -> float | None:
        return check_number(self.C, "C", 0, ends="()")

    def _examples(self, X: Data, *, reset: bool) -> Rows:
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
        return Rows(X)

    def _fit_features(
        self, examples: Rows, truth: Bools, plan: Plan, random: np.random.RandomState
    ) -> tuple[Data, StandardUnits | None]:
        """The features to train on, and their units if the weights must be changed back."""
        X = examples.instances
        standardize = plan.standardize
        if standardize is None:
            standardize = are_badly_scaled(X, has_kernel=plan.kernel is not None)
        if plan.kernel is not None:
            self._feature_map = FeatureMap.fit(examples, truth, standardize, plan.kernel, random)
            return self._feature_map(X), None
        self._feature_map = FeatureMap()
        if not standardize:
            return X, None
        units = StandardUnits.of(X)
        return units(X), units

    def _mapped_examples(self, X: Data) -> Any:
        """New examples, with the features that the weights multiply."""
        examples = self._examples(X, reset=False)
        return replace(examples, instances=self._feature_map(examples.instances))

    def _learn(self, examples: Rows, folds: Folds, plan: Plan) -> Thresholded:
        """Choose the settings for one problem, train it, and tune its threshold."""
        truth = folds.truth
        no_margins = np.zeros(truth.shape)
        if one_class(truth):
            intercept = 1.0 if truth.all() else -1.0
            constant = Trained(w=np.append(np.zeros(examples.instances.shape[1]), intercept))
            return Thresholded(constant, plan.first_choice, 0.0, no_margins)
        asked_for_folds = plan.has_choices or (plan.tune_threshold and folds.groups is not None)
        unvalidated = asked_for_folds and not folds.hold_out_both_classes

        choice, fold_scores = self._choose(examples, folds, plan)
        examples = self._pooled(examples, choice.pooling)
        whole = self._train(examples, truth, choice, None)
        if whole.collapsed or not plan.tune_threshold:
            return Thresholded(whole, choice, 0.0, no_margins, unvalidated)

        if fold_scores is None or whole.recovered:
            fold_scores = self._fold_scores(examples, folds, choice, whole)
        scores = folds.held_out_scores(fold_scores, examples.scores(whole.w))
        if np.ptp(scores) == 0 and whole.converged:  # A starved solve has its own warning.
            warn("the scores are all equal, so everything is selected: X needs features that vary")
        rule = best_rule(truth, scores, self.beta, smooth=plan.has_choices)
        threshold = cast(float, rule.threshold)
        return Thresholded(whole, choice, threshold, scores - threshold, unvalidated)

    def _fold_scores(
        self, examples: Rows, folds: Folds, choice: Choice, whole: Trained
    ) -> FoldScores:
        """All the examples' scores under each fold's likeness of the `whole` model."""
        fold_scores = {}
        for fold, seen in folds.seen.items():
            self._say(f"fold {fold + 1} of {FOLDS}, for the threshold")
            model = self._train(examples[seen], folds.truth[seen], choice, whole)
            fold_scores[fold] = model.scores(examples)
        return fold_scores

    def _set_weights(
        self, models: Sequence[Trained], used_columns: Ints, width: int, units: StandardUnits | None
    ) -> None:
        table = np.hstack([model.w.reshape(len(used_columns) + 1, -1) for model in models])
        # Stored a feature a row, which is how `_weights` reads it.
        self.coef_: Floats = np.zeros((width, table.shape[1])).T
        self.coef_[:, used_columns] = table[:-1].T
        self.intercept_ = table[-1]
        if units is not None:
            self.coef_, self.intercept_ = units.in_given_units(self.coef_, self.intercept_)

    def _problem_names(self) -> list[object]:
        if self.average_ != "macro":
            return []
        return list(self._label_names or self.classes_)

    def _warn_of_faults(
        self, problems: Sequence[Bools], results: Sequence[Thresholded], names: Sequence[object]
    ) -> None:
        constant = [one_class(truth) for truth in problems]
        if any(constant):
            where = for_labels(constant, names)
            warn(f"y has only one class{where}, so that class is always predicted")
        unvalidated = [result.unvalidated for result in results]
        if any(unvalidated):
            warn(
                f"no fold can hold out one of the classes{for_labels(unvalidated, names)}, so "
                "nothing was chosen on held-out scores: each class needs two examples or more, "
                "and in different groups if there are any"
            )
        unconverged = [not result.model.converged for result in results]
        if any(unconverged):
            aim = "tol" if hasattr(self, "tol") else "an optimum"
            warn(
                f"{type(self).__name__} stopped short of {aim}{for_labels(unconverged, names)}: "
                "scale the features, lower C or raise max_iter",
                ConvergenceWarning,
            )

    def _weights(self) -> Floats:
        check_is_fitted(self)
        return np.vstack([self.coef_.T, self.intercept_]).ravel()

    def _each(self, values: Sequence[float]) -> Any:
        """An array for the labels under macro-F, and otherwise the one value."""
        return np.array(values) if self.average_ == "macro" else float(values[0])

    def _say(self, message: str) -> None:
        if self.verbose:
            print(f"[{type(self).__name__}] {message}", flush=True)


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


def _problems(targets: Targets) -> list[Bools]:
    """The truth of each model to train: under macro-F every label has its own."""
    if targets.average == "macro":
        return np.hsplit(targets.truth, len(targets.classes))
    return [targets.truth]
