"""`LatentFBetaSVC`, and the parsing of its bags."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from fbeta._core.messages import check_choice
from fbeta._core.types import Bools, Data, Floats, Ints
from fbeta._data.conversion import Names, as_numbers, column_names, match_columns
from fbeta._learn.estimator_folds import is_one_class
from fbeta._learn.feature_matrix import check_features, stack_rows
from fbeta._learn.learner import ProblemFit, Trained, TrainingOptions
from fbeta._learn.logistic_regression import rough_logistic
from fbeta._learn.margin.cutting_planes import is_collapse
from fbeta._learn.margin.examples import Bags, Examples
from fbeta._learn.margin.inference import Penalty
from fbeta._learn.margin.latent import bag_svm
from fbeta._learn.svc import MarginLearner

_POOLINGS = ("max", "mean")


class LatentFBetaSVC(MarginLearner):
    """An SVM for bags of instances, trained for F-beta from the bags' labels alone.

    A bag scores as its best instance, the label's witness. ``X`` is a list of bags, each a dense
    or sparse (instances, features) matrix. Training starts from a logistic regression on the
    instances, and runs `fbeta.optimize.latent_svm` to a local optimum.

    For dense bags the recommended call is
    ``LatentFBetaSVC(kernel="rbf", pooling="auto", standardize=True)``.

    Parameters
    ----------
    beta, C, kernel, gamma, n_components, standardize, average, positive_weight, tune_threshold, \
random_state
        As in `FBetaSVC`, for the instances. Relation extraction is usually judged by
        ``average="micro"``.
    pooling : {"max", "mean", "auto"}, default "max"
        Whether a bag scores as its best instance or as its mean one. Under "rbf" the mean is of
        the kernel's features, and is scaled to unit length. "auto" takes the better F-beta over
        five folds. `witnesses` serves either way.
    tol : float, default 1e-3
        The relative duality gap of the last round, and the relative gain at which rounds stop.
    max_iter : int, default 50
        The most rounds of choosing witnesses, or under "mean" the most hundreds of planes.
        Reaching it gives a ``ConvergenceWarning``.
    verbose : int, default 0
        Whether to print each model's descent as it ends.

    Attributes
    ----------
    pooling_ : str, or an array of one for each label under "macro"
        The pooling that was used.
    objectives_ : ndarray, or a list of one for each label under "macro"
        The objective at the start and after each round. It never rises. Under "mean" there is
        only the last.
    n_iter_ : int
        The rounds of the longest descent, or its planes under "mean", leaving out the folds.
    coef_, intercept_, threshold_, objective_, C_, positive_weight_, classes_, average_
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

    Here every bag has a high instance, and the positive ones have more of them.

    >>> bags = [[[5.0]] * high + [[0.0]] * (6 - high) for high in [1, 2, 4, 5] * 3]
    >>> LatentFBetaSVC(pooling="auto").fit(bags, [0, 0, 1, 1] * 3).pooling_
    'mean'
    """

    # Under mean pooling there are no rounds for `max_iter` to count.
    _PLANES_PER_ITERATION = 100

    def __init__(
        self,
        *,
        beta: float = 1.0,
        C: float | str | None = None,
        kernel: str = "linear",
        gamma: float | str = "scale",
        n_components: int = 500,
        pooling: str = "max",
        standardize: bool | str = "auto",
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
        self.kernel = kernel
        self.gamma = gamma
        self.n_components = n_components
        self.pooling = pooling
        self.standardize = standardize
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
        bags: Bags = self._mapped_examples(X)
        _, rows = bags.best(w, 1)
        positions = rows.reshape(len(bags), -1) - bags.starts[:-1, None]
        return positions[:, 0] if self.average_ == "binary" else positions

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({"pooling": "max"} | state)  # The first release had no other.
        if "coef_" in state and "pooling_" not in state:
            self._set_pooling([self.pooling] * len(self.coef_))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = tags.input_tags.sparse = False
        tags.input_tags.three_d_array = True
        return tags

    def _parse_examples(self, X: Data, *, reset: bool) -> Bags:
        bags, columns = _parse_bags(X, None if reset else self._feature_names)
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

    def _parse_parameters(self) -> TrainingOptions:
        pooling = check_choice(self.pooling, "pooling", (*_POOLINGS, "auto"))
        options = super()._parse_parameters()
        return options._replace(poolings=_POOLINGS if pooling == "auto" else (pooling,))

    def _pooled(self, examples: Bags, pooling: str) -> Examples:
        if pooling == "max":
            return examples
        if self._feature_map.nystroem is None:
            return Examples(examples.means())
        # Under a kernel, the mean of a varied bag is short, and would score near the intercept.
        return Examples(normalize(examples.means()))

    def _scores(self, examples: Bags, w: Floats) -> Floats:
        scores = np.empty((len(examples), len(self.coef_)))
        for pooling in np.unique(self.pooling_):
            chosen = self.pooling_ == pooling
            np.copyto(scores, self._pooled(examples, pooling).scores(w), where=chosen)
        return scores

    def _path(
        self, examples: Examples, truth: Bools, penalties: Sequence[Penalty], tol: float
    ) -> Iterator[Trained]:
        if not isinstance(examples, Bags):  # Mean pooling leaves no latent choice.
            yield from super()._path(examples, truth, penalties, tol)
            return
        start = None
        for penalty in penalties:
            if start is None:
                start = np.column_stack(
                    [_first_weights(examples, label, penalty.C) for label in truth.T]
                )
            model = self._descend(examples, truth, start.ravel(), penalty, tol)
            yield model
            start = None if model.collapsed else model.w  # Zero weights choose no witnesses.

    def _descend(
        self, bags: Bags, truth: Bools, start: Floats, penalty: Penalty, tol: float
    ) -> Trained:
        descent = bag_svm(bags, truth.ravel(), start, penalty, tol, self.max_iter)
        self._say(repr(descent))
        objectives = descent.objectives
        collapsed = descent.converged and is_collapse(objectives[-1], penalty.at_zero(truth))
        return Trained(
            np.zeros_like(descent.w) if collapsed else descent.w,
            penalty,
            objectives,
            n_iter=len(objectives) - 1,
            converged=descent.converged,
            collapsed=collapsed,
        )

    def _set_attributes(self, fits: Sequence[ProblemFit]) -> None:
        super()._set_attributes(fits)
        objectives = [fit.model.objectives for fit in fits]
        self.objectives_ = objectives if self.average_ == "macro" else objectives[0]
        self._set_pooling([fit.pooling for fit in fits])

    def _set_pooling(self, poolings: Sequence[str]) -> None:
        self.pooling_ = np.array(poolings) if self.average_ == "macro" else poolings[0]


def _parse_bags(X: Data, columns: Names | None) -> tuple[Bags, Names | None]:
    """Stack a list of bags. Frames are matched by name to `columns`, or else to the first."""
    if sparse.issparse(X) or hasattr(X, "columns") or not hasattr(X, "__len__"):
        raise TypeError(
            f"X must be a list of bags, each an (instances, features) matrix, "
            f"not a {type(X).__name__}"
        )
    if len(X) == 0:
        raise ValueError("X has no bags")
    bags: list[Data] = []
    for index, given in enumerate(X):
        name = f"X[{index}]"
        columns = columns or column_names(given)
        bag = match_columns(_parse_bag(given, name), column_names(given), columns, name)
        if bags and bag.shape[1] != bags[0].shape[1]:
            raise ValueError(
                f"all bags need the same features, but X[0] has {bags[0].shape[1]} "
                f"and {name} has {bag.shape[1]}"
            )
        bags.append(bag)
    starts = np.cumsum([0, *(bag.shape[0] for bag in bags)])
    return Bags(stack_rows(bags), starts), columns


def _parse_bag(given: Data, name: str) -> Data:
    if sparse.issparse(given):
        bag = given.tocsr()
    elif hasattr(given, "__len__"):
        bag = as_numbers(given, name)
    else:
        raise TypeError(f"{name} must be an (instances, features) matrix, not {given!r}")
    if bag.shape[0] == 0:
        raise ValueError(f"{name} is an empty bag; each bag needs at least one instance")
    if bag.ndim != 2 or bag.shape[1] == 0:
        remedy = "; for one row an example use FBetaSVC" if bag.ndim == 1 else ""
        raise ValueError(
            f"X must be a list of bags, each an (instances, features) matrix, but {name} has "
            f"shape {bag.shape}{remedy}"
        )
    bag = bag.astype(float, casting="same_kind", copy=False)
    check_features(bag, name)
    return bag


def _first_weights(bags: Bags, labels: Bools, C: float) -> Floats:
    """Fit a logistic model to instances that inherit their bags' labels.

    Cruder starts miss rare witnesses.
    """
    if is_one_class(labels):
        return np.zeros(bags.instances.shape[1] + 1)
    inherited = np.repeat(labels, np.diff(bags.starts))
    return rough_logistic(bags.instances, inherited, C)
