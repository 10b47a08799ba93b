"""What the linear learners share: labels, a threshold tuned out of fold, and prediction."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self, cast

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from fbeta._arrays.names import Names, check_same_index, column_names, match_columns
from fbeta._base.messages import listing, quietly, warn
from fbeta._base.scalars import check_integer, check_number
from fbeta._base.types import Array, Bools, Data, Floats
from fbeta._estimators.linear.tuning import FOLDS, Contest, held_out_scores, one_class
from fbeta._estimators.targets import check_features, parse_targets, shaped_like
from fbeta._margin.rows import Rows, without_empty_columns
from fbeta._objectives.registry import check_beta
from fbeta._scoring.score import score
from fbeta._thresholds.tune import tune


@dataclass(frozen=True)
class Fit:
    """One trained problem: a single label, or all labels under micro-F."""

    w: Floats
    objectives: Floats = field(default_factory=lambda: np.zeros(1))
    n_iter: int = 0
    converged: bool = True
    gap: float = 0.0
    collapsed: bool = False
    positive_weight: float = 1.0
    recovered: bool = False


class Learner(ClassifierMixin, BaseEstimator, ABC):  # type: ignore[misc]
    """A linear scorer for each label, and a threshold for each problem."""

    def fit(self, X: Data, y: Data) -> Self:
        """Train, then tune the threshold.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features), or list of bags
            The examples.
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
            Classes, of which the later in sorted order is the positive of two; or a 0/1 matrix.

        Returns
        -------
        self
        """
        average, tunes = self._check_parameters()
        random = check_random_state(self.random_state)
        check_same_index(X=X, y=y)
        examples = self._examples(X, reset=True)
        targets = parse_targets(y, average, len(examples))
        instances, columns = without_empty_columns(examples.instances)
        examples = replace(examples, instances=instances)

        macro = targets.average == "macro"
        problems = np.hsplit(targets.truth, len(targets.classes)) if macro else [targets.truth]
        label_names = None if targets.off_and_on is None else column_names(y)
        names = list(label_names or targets.classes) if macro else []
        exclusive = macro and targets.off_and_on is None
        fits, thresholds, held_out = [], [], []
        for index, truth in enumerate(problems):
            if macro:
                self._say(f"label {index + 1} of {len(problems)}")
            fit, threshold, margins = self._learn(examples, truth, random if tunes else None)
            fits.append(fit)
            thresholds.append(threshold)
            if exclusive and tunes:
                held_out.append(margins)

        table = np.hstack([fit.w.reshape(len(columns) + 1, -1) for fit in fits])
        self.coef_ = np.zeros((self.n_features_in_, table.shape[1])).T
        self.coef_[:, columns], self.intercept_ = table[:-1].T, table[-1]
        self.classes_, self.average_ = targets.classes, targets.average
        self._off_and_on: Array | None = targets.off_and_on
        self._label_names: Names | None = label_names
        self._contest = Contest.tune(targets.truth, held_out, self.beta) if held_out else None
        self.threshold_ = self._each(thresholds)
        self.objective_ = self._each([fit.objectives[-1] for fit in fits])
        self.n_iter_ = max(fit.n_iter for fit in fits)
        self._finish(fits, names)
        if where := which([one_class(truth) for truth in problems], names):
            warn(f"y has only one class{where}, so that class is always predicted")
        if (where := which([not fit.converged for fit in fits], names)) is not None:
            aim = "tol" if hasattr(self, "tol") else "an optimum"
            warn(
                f"{type(self).__name__} stopped short of {aim}{where}: "
                "scale the features, lower C or raise max_iter",
                ConvergenceWarning,
            )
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
        margins: Floats = self._examples(X, reset=False).scores(w) - self.threshold_
        if self.average_ == "binary":
            return margins[:, 0]
        if self._contest:
            margins = self._contest.standings(margins)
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
        predicted = self.predict(X)
        y = shaped_like(y, predicted)
        predicted = match_columns(predicted, self._label_names, column_names(y), "the model")
        return score(
            y,
            predicted,
            beta=self.beta,
            average=self.average_,
            zero_division=0.0,
            pos_label=self.classes_[1] if self.average_ == "binary" else None,
            sample_weight=sample_weight,
        )

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.classifier_tags.multi_label = True
        return tags

    @abstractmethod
    def _train(self, examples: Any, truth: Bools, whole: Fit | None) -> Fit:
        """Train on all the examples or, given the `whole` fit, on a fold of them."""

    def _finish(self, fits: Sequence[Fit], names: Sequence[object]) -> None:
        """Set the attributes, and give the warnings, that only this learner has."""

    def _check_parameters(self) -> tuple[str, bool]:
        """The `average` asked for, and whether to tune the threshold."""
        check_beta(self.beta)
        check_number(self.C, "C", 0, ends="()")
        check_integer(self.max_iter, "max_iter", 1)
        if not isinstance(self.verbose, bool):
            check_integer(self.verbose, "verbose")
        return "auto", True

    def _examples(self, X: Data, *, reset: bool) -> Rows:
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

    def _learn(
        self, examples: Rows, truth: Bools, random: np.random.RandomState | None
    ) -> tuple[Fit, float, Floats]:
        """One problem's model and threshold, and the held-out scores less that threshold."""
        if one_class(truth):
            constant = np.r_[np.zeros(examples.instances.shape[1]), 1.0 if truth.all() else -1.0]
            return Fit(constant), 0.0, np.zeros(truth.shape)
        whole = self._train(examples, truth, None)
        if random is None or whole.collapsed:
            return whole, 0.0, np.zeros(truth.shape)

        def train(fold: int, chosen: Bools) -> Floats:
            self._say(f"fold {fold + 1} of {FOLDS}, for the threshold")
            fit = self._train(examples[chosen], truth[chosen], whole)
            return examples.scores(np.zeros_like(fit.w) if fit.collapsed else fit.w)

        scores = held_out_scores(train, examples.scores(whole.w), truth, random)
        with quietly():  # Its warnings are about scores that the user never handles.
            rule = tune(truth.ravel(), scores.ravel(), beta=self.beta)
        if np.ptp(scores) == 0:
            warn("the scores are all equal, so everything is selected: X needs features that vary")
        threshold = cast(float, rule.threshold)
        return whole, threshold, scores - threshold

    def _weights(self) -> Floats:
        check_is_fitted(self)
        return np.vstack([self.coef_.T, self.intercept_]).ravel()

    def _each(self, values: Sequence[float]) -> Any:
        """An array for the labels under macro-F, and otherwise the one value."""
        return np.array(values) if self.average_ == "macro" else float(values[0])

    def _say(self, message: str) -> None:
        if self.verbose:
            print(f"[{type(self).__name__}] {message}", flush=True)


def which(flags: Sequence[bool], names: Sequence[object]) -> str | None:
    """Words for the flagged labels: None if there are none, and empty for a single problem."""
    if not any(flags):
        return None
    flagged = [name for name, flag in zip(names, flags, strict=False) if flag]
    return f" for label{'s' * (len(flagged) > 1)} {listing(flagged)}" if names else ""
