"""`LatentFBetaSVC`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fbeta._arrays.names import Names
from fbeta._base.types import Bools, Data, Floats, Ints
from fbeta._estimators.linear.bags import parse_bags
from fbeta._estimators.linear.held_out import one_class
from fbeta._estimators.linear.margin_learner import MarginLearner
from fbeta._estimators.linear.results import Trained
from fbeta._margin.bags import Bags
from fbeta._margin.latent import latent_svm
from fbeta._margin.penalty import Penalty
from fbeta._margin.smooth import rough_logistic
from fbeta._margin.solver import is_collapse


class LatentFBetaSVC(MarginLearner):
    """A linear SVM for bags of instances, trained for F-beta from the bags' labels alone.

    A bag scores as its best instance, the label's witness. ``X`` is a list of bags, each a dense
    or sparse (instances, features) matrix. Training starts from a logistic regression on the
    instances, and runs `fbeta.optimize.latent_svm` to a local optimum.

    Parameters
    ----------
    beta, C, average, positive_weight, tune_threshold, random_state
        As in `FBetaSVC`. Relation extraction is usually judged by ``average="micro"``.
    tol : float, default 1e-3
        The relative duality gap of the last round, and the relative gain at which rounds stop.
    max_iter : int, default 50
        The most rounds of choosing witnesses. Reaching it gives a ``ConvergenceWarning``.
    verbose : int, default 0
        Whether to print each model's descent as it ends.

    Attributes
    ----------
    objectives_ : ndarray, or a list of one for each label under "macro"
        The objective at the start and after each round. It never rises.
    n_iter_ : int
        The rounds of the longest descent, leaving out the folds.
    coef_, intercept_, threshold_, objective_, positive_weight_, classes_, average_
        As in `FBetaSVC`, with `coef_` and `intercept_` scoring an instance.
    n_features_in_ : int
        The features of an instance.

    Examples
    --------
    >>> from fbeta import LatentFBetaSVC
    >>> bags = [[[0.0], [5.0]], [[6.0], [1.0], [0.0]], [[5.5]], [[1.0], [0.0]], [[1.0]], [[0.5]]]
    >>> model = LatentFBetaSVC().fit(bags, [1, 1, 1, 0, 0, 0])
    >>> new = [[[0.5], [0.0], [7.0]], [[0.2]]]
    >>> model.predict(new), model.witnesses(new)
    (array([1, 0]), array([2, 0]))
    """

    def __init__(
        self,
        *,
        beta: float = 1.0,
        C: float = 1.0,
        average: str = "auto",
        tol: float = 1e-3,
        positive_weight: float | str = "auto",
        tune_threshold: bool = True,
        max_iter: int = 50,
        random_state: int | np.random.RandomState | None = 0,
        verbose: int = 0,
    ) -> None:
        self.beta = beta
        self.C = C
        self.average = average
        self.tol = tol
        self.positive_weight = positive_weight
        self.tune_threshold = tune_threshold
        self.max_iter = max_iter
        self.random_state = random_state
        self.verbose = verbose

    def witnesses(self, X: Data) -> Ints:
        """Which instance of each bag speaks most for each label, predicted or not.

        Parameters
        ----------
        X : list of bags
            Each a dense or sparse (instances, features) matrix.

        Returns
        -------
        ndarray of shape (n_bags,) for a binary model, else (n_bags, n_labels)
            Positions within the bag. Of equal instances, the first.
        """
        w = self._weights()
        bags = self._examples(X, reset=False)
        _, rows = bags.best(w, 1)
        positions = rows.reshape(len(bags), -1) - bags.starts[:-1, None]
        return positions[:, 0] if self.average_ == "binary" else positions

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = tags.input_tags.sparse = False
        tags.input_tags.three_d_array = True
        return tags

    def _examples(self, X: Data, *, reset: bool) -> Bags:
        bags, columns = parse_bags(X, None if reset else self._feature_names)
        count = bags.instances.shape[1]
        if reset:
            self.n_features_in_: int = count
            self._feature_names: Names | None = columns
        elif count != self.n_features_in_:
            raise ValueError(
                f"X has {count} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input"
            )
        return bags

    def _solve(self, examples: Bags, truth: Bools, penalty: Penalty, tol: float) -> Trained:
        start = np.column_stack([_start(examples, column, penalty.C) for column in truth.T])
        descent = latent_svm(
            examples,
            truth.ravel(),
            start.ravel(),
            C=penalty.C,
            beta=penalty.beta,
            positive_weight=penalty.positive_weight,
            tol=tol,
            max_iter=self.max_iter,
        )
        self._say(repr(descent))
        objectives = descent.objectives
        collapsed = descent.converged and is_collapse(objectives[-1], penalty.at_zero(truth))
        w = np.zeros_like(descent.w) if collapsed else descent.w
        return Trained(
            w=w,
            objectives=objectives,
            n_iter=len(objectives) - 1,
            converged=descent.converged,
            collapsed=collapsed,
        )

    def _finish(self, models: Sequence[Trained], names: Sequence[object]) -> None:
        objectives = [model.objectives for model in models]
        self.objectives_ = objectives if self.average_ == "macro" else objectives[0]
        super()._finish(models, names)


def _start(bags: Bags, labels: Bools, C: float) -> Floats:
    """Weights from giving each instance its bag's label. Cruder starts miss rare witnesses."""
    if one_class(labels):
        return np.zeros(bags.instances.shape[1] + 1)
    inherited = np.repeat(labels, np.diff(bags.starts))
    return rough_logistic(bags.instances, inherited, C)
