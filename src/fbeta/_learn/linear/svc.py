"""`FBetaSVC`."""

from collections.abc import Iterator, Sequence

import numpy as np

from fbeta._core.types import Bools
from fbeta._learn.linear.margin_learner import MarginLearner
from fbeta._learn.linear.results import Choice, Trained
from fbeta._learn.margin.penalty import Penalty
from fbeta._learn.margin.rows import Rows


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

    def _path(
        self, examples: Rows, truth: Bools, penalties: Sequence[Penalty], tol: float
    ) -> Iterator[Trained]:
        return self._convex_path(examples, truth, penalties, tol, self.max_iter)

    def _finish(
        self, models: Sequence[Trained], choices: Sequence[Choice], names: Sequence[object]
    ) -> None:
        self.duality_gap_ = self._each([model.gap for model in models])
        super()._finish(models, choices, names)
