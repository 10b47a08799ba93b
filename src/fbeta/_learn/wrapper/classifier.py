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
from fbeta._core.messages import quietly
from fbeta._core.types import Array, Data, Metric
from fbeta._data.arguments import Arguments, parse_groups, parse_weights
from fbeta._data.checks import check_same_index
from fbeta._data.conversion import column_names
from fbeta._data.folds import Splits
from fbeta._learn.estimator_folds import classifier_splits
from fbeta._learn.metadata_routing import Routed, make_router, route
from fbeta._learn.response import OnePerLabel, Response, inner_has, row_count
from fbeta._learn.targets import score_predictions
from fbeta._learn.wrapper.cross_fitting import CrossFitter
from fbeta._learn.wrapper.diagnosis import Diagnosis
from fbeta._learn.wrapper.out_of_fold import OutOfFold
from fbeta._learn.wrapper.rules import is_batch, learn_rule, predict_batch
from fbeta._learn.wrapper.target import LabelledRows, Settings, Target, parse_target
from fbeta._moved import with_current_names
from fbeta._rule.pipeline import Pipeline
from fbeta._rule.predictors import Predictor
from fbeta._tune.methods import parse_method
from fbeta._tune.methods.expected import BatchDecision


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
        settings = self._parse_parameters()
        check_same_index(X=X, y=y, sample_weight=sample_weight, groups=groups)
        (X,) = indexable(X)
        count = row_count(X)
        if not count:
            raise ValueError("X has no rows")
        target, truth = parse_target(y, count, self.estimator, settings)
        _check_suits_target(self.method, target)
        rows = _labelled_rows(truth, sample_weight, groups)
        seed = self._draw_seed()

        is_frozen = isinstance(self.estimator, FrozenEstimator)
        if is_frozen:
            model = self.estimator
            found = _score_frozen(model, target.response, X, params)
        else:
            routed = route(self, rows.weights, groups, params)
            rows = _as_routed(rows, routed)
            splits, copies = classifier_splits(self.cv, X, truth, routed.splitter, seed)
            if copies is not None:
                rows = rows._replace(groups=copies)
            model, found = self._cross_fit(target.response, X, truth, routed, splits)

        label_names = column_names(y) if target.response.multilabel else None
        diagnosis = Diagnosis(target, label_names, rows, found, is_frozen=is_frozen)
        diagnosis.refuse_misleading_scores()
        with quietly():  # The diagnosis says the same in this user's terms.
            tuned = learn_rule(target, parse_method(self.method), rows, found, seed)
        rule = replace(tuned.rule, columns=label_names)
        if rule.certificate and not is_frozen:  # It saw the scores of the folds' models.
            rule = replace(rule, certificate={**rule.certificate, "exact": False})
        diagnosis.warn_of_faults(rule)

        self.estimator_ = model
        self.classes_ = target.response.classes
        self.rule_ = rule
        self.calibration_ = tuned.batch_pipeline and tuned.batch_pipeline.calibration
        self.held_out_score_ = tuned.held_out_score
        self._target: Target = target
        self._batch_pipeline = tuned.batch_pipeline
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
        if self._batch_pipeline and is_batch(target, scores):
            return np.asarray(target.labels[predict_batch(self._batch_pipeline, target, scores)])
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
        if "_decider" in state:  # Formats 1 and 2 had a class of their own for "expected".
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

    def _parse_parameters(self) -> Settings:
        method = parse_method(self.method)
        if not any(
            hasattr(self.estimator, name) for name in ("predict_proba", "decision_function")
        ):
            raise TypeError(
                f"estimator {self.estimator!r} has neither predict_proba nor decision_function"
            )
        if isinstance(self.cv, str) and self.cv == "prefit":
            raise ValueError(
                "cv cannot be 'prefit'; drop it, and wrap the fitted model in a FrozenEstimator"
            )
        objective = parse_objective(self.beta, self.metric, self.zero_division, self.ignore_empty)
        constraints = Arguments.among(vars(self))._replace(
            floor_confidence=self.confidence, pos_label=None
        )
        floors = [name for name in FLOOR_NAMES if getattr(self, name) is not None]
        method.check_goal(objective, floors)
        return Settings(objective, constraints, self.average, self.pos_label)

    def _draw_seed(self) -> int:
        if self.random_state is None:
            return 0
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _cross_fit(
        self, response: Response, X: Data, truth: Array, routed: Routed, splits: Splits
    ) -> tuple[Any, OutOfFold]:
        """The model of all rows, and the out-of-fold scores."""
        y = truth.astype(int) if response.multilabel else response.classes[truth]
        fitter = CrossFitter(self.estimator, response, X, y, routed.model)
        model, scores = fitter.run(splits, self.n_jobs)
        return model, OutOfFold.gather(splits, scores, truth)

    def _in_class_order(self, scores: Any) -> Any:
        """The estimator's scores in the order of `classes_`, which its own need not have."""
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


def _as_pipeline(decider: Any, target: Target) -> Pipeline[Predictor]:
    predictor = BatchDecision(None if target.exclusive else decider.seen)
    return Pipeline(predictor, decider.calibration, target.item_limits)


def _labelled_rows(truth: Array, sample_weight: Data, groups: Data) -> LabelledRows:
    rows = LabelledRows(
        truth, parse_weights(sample_weight, len(truth)), parse_groups(groups, len(truth))
    )
    if rows.weights is not None and not rows.weights.any():
        raise ValueError("sample_weight is zero for every row; some weight must be above zero")
    return rows


def _check_suits_target(method: str, target: Target) -> None:
    """Before any model is fitted."""
    if method == "stacked" and not target.response.multilabel:
        raise ValueError("method='stacked' needs a matrix of labels, but y is a vector of classes")
    if target.item_limits.given and method == "expected" and target.average != "samples":
        raise ValueError("method='expected' limits rows only under average='samples'; use 'auto'")


def _as_routed(rows: LabelledRows, routed: Routed) -> LabelledRows:
    """The rows with the weights and the groups that routing leaves for the tuning."""
    groups = rows.groups
    if groups is None:  # The splitter may have asked for them under another name.
        groups = parse_groups(routed.splitter["groups"], len(rows.truth))
    return LabelledRows(rows.truth, routed.tuning_weights, groups)


def _score_frozen(model: Any, response: Response, X: Data, params: dict[str, Any]) -> OutOfFold:
    if params:
        raise TypeError(f"a frozen estimator is not fitted, so it has no use for {[*params]}")
    response.check(model)
    return OutOfFold.of_all_rows(response(model, X))
