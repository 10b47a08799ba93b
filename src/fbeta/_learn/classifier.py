"""`FBetaClassifier`."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.utils import check_random_state, get_tags, indexable
from sklearn.utils.validation import check_is_fitted

from fbeta._core.constraints import FLOOR_CONFIDENCE, FLOOR_NAMES
from fbeta._core.measure_names import parse_objective
from fbeta._core.measures import Objective
from fbeta._core.types import Array, Data, Floats, Ints, Metric
from fbeta._data.arguments import Arguments, parse_groups, parse_weights
from fbeta._data.checks import check_same_index
from fbeta._data.conversion import column_names
from fbeta._data.parsing import parse_probabilities
from fbeta._learn.classifier_rule import LabelledRows, check_method_suits, tune_out_of_fold
from fbeta._learn.estimator_folds import classifier_splits
from fbeta._learn.metadata_routing import make_router, route
from fbeta._learn.out_of_fold import CrossFitter, score_frozen
from fbeta._learn.response import OnePerLabel, inner_has, row_count
from fbeta._learn.targets import ClassifierTarget, parse_classifier_target, score_predictions
from fbeta._moved import with_current_names
from fbeta._rule.pipeline import Pipeline
from fbeta._rule.predictors import Predictor
from fbeta._tune.methods import parse_method
from fbeta._tune.methods.expected import BatchDecision
from fbeta._tune.methods.method import Method


class FBetaClassifier(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    """Any classifier, with its predictions tuned for F-beta on out-of-fold scores.

    It is fitted once for each split and once on all rows, whatever the method.

    Parameters
    ----------
    estimator : classifier or pipeline
        With ``predict_proba`` or ``decision_function``. If it cannot fit a matrix of labels, it is
        copied for each. One in a `FrozenEstimator` is not fitted: pass rows that it has not seen.
    beta, metric, zero_division, ignore_empty
        The measure, as in `score`.
    average : {"auto", "binary", "macro", "micro", "samples"}, default "auto"
        "auto" is "binary" for two classes and "macro" otherwise. The last two need a matrix `y`.
    method : {"auto", "empirical", "plugin", "stacked", "expected"}, default "auto"
        As in `tune`; or "expected", where `predict` calibrates and then decides on each batch as a
        whole, so that a row's answer depends on the rows beside it. A row alone gets `rule_`.
    cv : int, splitter or iterable of splits, default 5
        An integer makes shuffled, stratified folds. They keep `groups` whole, or else the copies
        of a row. A frozen estimator needs none.
    pos_label : label, optional
        The positive one of two classes; by default the later in sorted order. Within an ensemble
        that renumbers the classes, such as `VotingClassifier`, give its position: 0 or 1.
    min_precision, min_recall, max_rate, confidence, infeasible
        Floors that are to hold on new rows, as in `tune`. They are certified on the out-of-fold
        scores, so ``rule_.certificate["exact"]`` can be True only for a `FrozenEstimator`.
    min_items, max_items : int, optional
        Limits on the labels of each row, as in `tune`.
    n_jobs : int, optional
        How many splits to fit at once.
    random_state : int or RandomState, optional
        The seed of the folds of an integer `cv`. Without it, they are the same on every fit.

    Attributes
    ----------
    estimator_ : classifier
        Fitted to all rows. If copied for each label, the copies are ``estimator_.estimators_``.
    rule_ : Rule
        For the scores of `estimator_`. With ``method="expected"`` it is the rule of "auto", for
        rows that arrive one at a time.
    calibration_ : Calibration or None
        With ``method="expected"``, what `predict` applies before it decides.
    held_out_score_ : float
        The score of rows that neither the model nor the rule had seen; NaN if they are too few.
    classes_ : ndarray
        The classes, or the positions of a matrix's labels.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sklearn.linear_model import LogisticRegression
    >>> from fbeta import FBetaClassifier
    >>> X, y = make_classification(2000, weights=[0.95], class_sep=0.5, random_state=0)
    >>> model = FBetaClassifier(LogisticRegression()).fit(X, y)
    >>> model.rule_.threshold < 0.5
    True
    >>> model.predict(X).shape
    (2000,)
    """

    # Like a group splitter, it takes any groups that are routed: folds that ignore them leak.
    __metadata_request__fit: ClassVar = {"groups": True}

    def __init__(
        self,
        estimator: Any,
        *,
        beta: float = 1.0,
        metric: Metric = "fbeta",
        zero_division: float | str = "warn",
        ignore_empty: bool = False,
        average: str = "auto",
        method: str = "auto",
        cv: Any = 5,
        pos_label: Hashable = None,
        min_precision: Data = None,
        min_recall: Data = None,
        max_rate: Data = None,
        confidence: float | None = FLOOR_CONFIDENCE,
        infeasible: str = "raise",
        min_items: int = 0,
        max_items: int | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.beta = beta
        self.metric = metric
        self.zero_division = zero_division
        self.ignore_empty = ignore_empty
        self.average = average
        self.method = method
        self.cv = cv
        self.pos_label = pos_label
        self.min_precision = min_precision
        self.min_recall = min_recall
        self.max_rate = max_rate
        self.confidence = confidence
        self.infeasible = infeasible
        self.min_items = min_items
        self.max_items = max_items
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self, X: Data, y: Data, sample_weight: Data = None, groups: Data = None, **params: Any
    ) -> Self:
        """Fit the estimator, and tune the rule on its out-of-fold scores.

        Parameters
        ----------
        X : whatever the estimator takes
            The examples.
        y : array-like of shape (n_samples,), or a 0/1 matrix of shape (n_samples, n_labels)
            The classes or the labels.
        sample_weight : array-like of shape (n_samples,), optional
            For both the estimator (a pipeline's last step) and the tuning.
        groups : array-like of shape (n_samples,), optional
            Rows with the same key stay on one side of every split.
        **params
            Passed to the estimator's ``fit``; those with a value a row are split with the rows.
            With metadata routing on, these, the weights and the groups follow the requests of the
            estimator and the splitter.

        Returns
        -------
        self
        """
        method, objective = self._parse_parameters()
        check_same_index(X=X, y=y, sample_weight=sample_weight, groups=groups)
        (X,) = indexable(X)
        count = row_count(X)
        if not count:
            raise ValueError("X has no rows")
        arguments = Arguments.among(vars(self))
        target, truth = parse_classifier_target(y, count, self.estimator, objective, arguments)
        check_method_suits(method, target)
        rows = LabelledRows(truth, parse_weights(sample_weight, count), parse_groups(groups, count))
        if rows.weights is not None and not rows.weights.any():
            raise ValueError("sample_weight is zero for every row; some weight must be above zero")
        seed = 0
        if self.random_state is not None:
            seed = int(check_random_state(self.random_state).randint(2**31 - 1))

        response = target.response
        is_frozen = isinstance(self.estimator, FrozenEstimator)
        if is_frozen:
            model = self.estimator
            out_of_fold = score_frozen(model, response, X, params)
        else:
            routed = route(self, rows.weights, groups, params)
            splits, units = classifier_splits(self.cv, X, truth, routed.splitter, seed)
            if rows.groups is None:  # There may be copies, or groups under another name.
                rows = rows._replace(groups=units)
            rows = rows._replace(weights=routed.tuning_weights)
            labels = truth.astype(int) if response.multilabel else response.classes[truth]
            fitter = CrossFitter(self.estimator, response, X, labels, routed.model)
            model, out_of_fold = fitter.run(splits, self.n_jobs)

        names = column_names(y) if response.multilabel else None
        rule, batch_pipeline, held_out_score = tune_out_of_fold(
            method, target, rows, out_of_fold, label_names=names, is_frozen=is_frozen, seed=seed
        )
        self.estimator_ = model
        self.classes_ = response.classes
        self.rule_ = rule
        self.calibration_ = batch_pipeline and batch_pipeline.calibration
        self.held_out_score_ = held_out_score
        self._target: ClassifierTarget = target
        self._batch_pipeline = batch_pipeline
        return self

    def predict(self, X: Data) -> Array:
        """The tuned prediction, in the labels that `fit` was given.

        Parameters
        ----------
        X : whatever the estimator takes
            The examples.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_labels)
        """
        check_is_fitted(self)
        target = self._target
        scores = target.response(self.estimator_, X)
        # Alone, a row has nothing to lose by being selected, so there is nothing to decide.
        is_batch = len(scores) > 1 or target.average == "samples" or target.objective.empty > 0
        if self._batch_pipeline and is_batch:
            positions = _decide_batch(self._batch_pipeline, target, scores)
        else:
            rule = replace(self.rule_, labels=tuple(range(len(target.labels))))
            positions = rule.predict(scores, check_scale=False)  # They are the model's own.
        return np.asarray(target.labels[positions])

    @inner_has("predict_proba")
    def predict_proba(self, X: Data) -> Any:
        """The estimator's own probabilities, of which `predict` is not the argmax.

        Parameters
        ----------
        X : whatever the estimator takes
            The examples.

        Returns
        -------
        ndarray of shape (n_samples, n_classes) or (n_samples, n_labels)
        """
        check_is_fitted(self)
        if self._target.response.multilabel:
            return self._target.response(self.estimator_, X)
        return self._in_class_order(self.estimator_.predict_proba(X))

    @inner_has("decision_function")
    def decision_function(self, X: Data) -> Any:
        """The estimator's own raw scores, of which `predict` is not the sign.

        Parameters
        ----------
        X : whatever the estimator takes
            The examples.

        Returns
        -------
        ndarray
        """
        check_is_fitted(self)
        return self._in_class_order(self.estimator_.decision_function(X))

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """The measure that was tuned for, so that model selection aims at it too.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`.

        Returns
        -------
        float
        """
        check_same_index(X=X, y=y, sample_weight=sample_weight)
        return score_predictions(
            y,
            self.predict(X),
            self.rule_.columns,
            self._target.average,
            **self._target.measure,
            ignore_empty=self._target.objective.ignore_empty,
            pos_label=self._target.pos_label,
            sample_weight=sample_weight,
        )

    def get_metadata_routing(self) -> Any:
        """What it, its estimator and its splitter request, for scikit-learn's metadata routing.

        Returns
        -------
        MetadataRouter
        """
        return make_router(self)

    @property
    def n_features_in_(self) -> int:
        """The number of features that the estimator saw."""
        return int(self._first_model().n_features_in_)

    @property
    def feature_names_in_(self) -> Array:
        """Their names, if they had any."""
        return np.asarray(self._first_model().feature_names_in_)

    def __setstate__(self, state: dict[str, Any]) -> None:
        since_the_first_release = {
            "ignore_empty": False,
            "confidence": None,
            "infeasible": "raise",
            "min_items": 0,
            "max_items": None,
        }
        state = since_the_first_release | with_current_names(state)
        if "_decider" in state:
            decider = state.pop("_decider")
            state["_batch_pipeline"] = decider and _as_pipeline(decider, state["_target"])
        super().__setstate__(state)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "rule_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        inner = get_tags(self.estimator)
        tags.input_tags = inner.input_tags
        tags.non_deterministic = inner.non_deterministic
        tags.classifier_tags.multi_label = True
        tags.classifier_tags.multi_class = getattr(inner.classifier_tags, "multi_class", True)
        return tags

    def _parse_parameters(self) -> tuple[Method, Objective]:
        method = parse_method(self.method)
        has_proba = hasattr(self.estimator, "predict_proba")
        if not has_proba and not hasattr(self.estimator, "decision_function"):
            raise TypeError(
                f"estimator {self.estimator!r} has neither predict_proba nor decision_function"
            )
        if isinstance(self.cv, str) and self.cv == "prefit":
            raise ValueError(
                "cv cannot be 'prefit'; drop it, and wrap the fitted model in a FrozenEstimator"
            )
        objective = parse_objective(self.beta, self.metric, self.zero_division, self.ignore_empty)
        floors = [name for name in FLOOR_NAMES if getattr(self, name) is not None]
        method.check_goal(objective, floors)
        return method, objective

    def _in_class_order(self, scores: Any) -> Any:
        """Put the estimator's scores in the order of `classes_`, which may not be its own."""
        if self._target.response.multilabel:
            return scores
        order = np.argsort(self.estimator_.classes_)
        if np.array_equal(order, np.arange(len(order))):
            return scores
        if np.ndim(scores) == 1:
            return -scores
        return np.asarray(scores)[:, order]

    def _first_model(self) -> Any:
        if not isinstance(self.estimator_, OnePerLabel):
            return self.estimator_
        return next(each for each in self.estimator_.estimators_ if not isinstance(each, bool))


def _decide_batch(pipeline: Pipeline[Predictor], target: ClassifierTarget, scores: Floats) -> Ints:
    """Return the positions in `target.labels` that are best for the batch as a whole."""
    arguments = Arguments(average=target.average, logits=target.response.logits)
    if target.exclusive:
        arguments = arguments._replace(class_axis=1)
    task, _ = parse_probabilities(scores, arguments)
    return np.asarray(pipeline.predict(replace(task, objective=target.objective)), np.intp)


def _as_pipeline(decider: Any, target: ClassifierTarget) -> Pipeline[Predictor]:
    """Convert what the pickles of formats 1 and 2 hold for ``method="expected"``."""
    predictor = BatchDecision(None if target.exclusive else decider.seen)
    return Pipeline(predictor, decider.calibration, target.item_limits)
