"""The multivariate SVM with latent variables. See "Latent variables" in docs/math-training.md."""

from dataclasses import replace
from typing import Any, Protocol

from numpy.typing import ArrayLike

from fbeta._core.registry import check_beta
from fbeta._core.scalars import check_number
from fbeta._core.types import Data, Floats
from fbeta._data.conversion import as_array
from fbeta._data.labels import binary_labels
from fbeta._learn.margin.bags import Bags
from fbeta._learn.margin.combinations import inner
from fbeta._learn.margin.descent import Descent, as_point, check_callables, majorize_minimize
from fbeta._learn.margin.inference import CountLoss
from fbeta._learn.margin.penalty import Penalty
from fbeta._learn.margin.solver import Solver
from fbeta._learn.margin.surrogate import BagSurrogate, LatentObjective, Surrogate
from fbeta._learn.margin.wide_bags import WideBags, is_wide

_PLANES_PER_ROUND = 2000
# A round tightens its tolerance by these multiples of `tol`, until its gain is clear.
_LOOSENESS = (25, 5, 1)
_CLEAR_GAIN = 2


class LatentModel(Protocol):
    """The features Φ(x, h, label) of a fixed list of examples, as `latent_svm` needs them.

    Any object with these two methods will do. It holds the examples itself. `label` is 0 or 1,
    and each label may have its own latent choices.

    Examples
    --------
    A positive example is as good as the best of its rows, and a negative one scores zero.

    >>> import numpy as np
    >>> class BestRow:
    ...     def __init__(self, rows):  # (examples, rows, features)
    ...         self.rows = rows
    ...     def best(self, w, label):
    ...         scores = label * self.rows @ w
    ...         return scores.max(axis=1), scores.argmax(axis=1)
    ...     def features(self, latent, label, weights):
    ...         return label * weights @ self.rows[np.arange(len(latent)), latent]
    >>> BestRow(np.array([[[1.0, 0.0], [0.0, 1.0]]])).best(np.array([2.0, 3.0]), 1)
    (array([3.]), array([1]))
    """

    def best(self, w: Floats, label: int) -> tuple[ArrayLike, Any]:
        """Each example's maximum over h of w·Φ(x, h, label), and those h in any form."""

    def features(self, latent: Any, label: int, weights: Floats) -> ArrayLike:
        """The sum of weights[i]·Φ(x_i, latent[i], label), for `latent` as `best` gave it."""


def latent_svm(
    model: LatentModel,
    y: Data,
    w0: ArrayLike,
    *,
    C: float = 1.0,
    beta: float = 1.0,
    loss: CountLoss | None = None,
    positive_weight: float = 1.0,
    tol: float = 1e-3,
    max_iter: int = 50,
) -> Descent:
    """Train a linear model with latent variables for F-beta, by the concave-convex procedure.

    An example's score is ``model.best(w, 1)[0] - model.best(w, 0)[0]``. The objective is not
    convex, so the answer is a local optimum that depends on `w0`.

    Parameters
    ----------
    model : LatentModel
        The examples and their features.
    y : array_like of shape (examples,)
        True labels: bool, {0, 1} or {-1, 1}.
    w0 : array_like of shape (features,)
        The first weights. They make the first latent choices, so they should beat chance.
    C : float, default 1.0
        The weight of the loss against ½|w|², on the scale of an ordinary SVM's.
    beta : float, default 1.0
        The beta of F-beta. The loss is scaled by (1 + beta²) times the number of positives.
    loss : callable, optional
        ``loss(tp, fp, fn, tn)``, on arrays of counts, replaces 1 - F. Each plane then costs a scan
        of positives × negatives counts.
    positive_weight : float, default 1.0
        Scales the positives' scores. If the weights collapse to zero, try negatives / positives.
    tol : float, default 1e-3
        The relative duality gap of the last round, and the relative gain at which rounds stop.
    max_iter : int, default 50
        The most rounds.

    Returns
    -------
    Descent
        The weights, and the true objective after each round, which never rises.

    Examples
    --------
    A sequence is positive if it has a high value anywhere.

    >>> import numpy as np
    >>> from fbeta import optimize
    >>> x = np.array([[0.0, 3.0, 1.0], [4.0, 0.0, 0.0], [1.0, 1.0, 0.0], [0.0, 1.0, 1.0]])
    >>> class Peak:
    ...     def best(self, w, label):
    ...         scores = label * (w[0] * x + w[1])
    ...         return scores.max(axis=1), scores.argmax(axis=1)
    ...     def features(self, latent, label, weights):
    ...         return label * np.array([weights @ x[range(4), latent], weights.sum()])
    >>> w = optimize.latent_svm(Peak(), [1, 1, 0, 0], [1.0, 0.0], C=10).w
    >>> Peak().best(w, 1)[0] > 0
    array([ True,  True, False, False])
    """
    check_callables(
        **{f"model.{name}": getattr(model, name, None) for name in ("best", "features")}
    )
    if loss is not None:
        check_callables(loss=loss)
    penalty = Penalty(
        check_number(C, "C", 0, ends="()"),
        check_beta(beta),
        check_number(positive_weight, "positive_weight", 0, ends="()"),
    )
    tol = check_number(tol, "tol", 0, 1, ends="()")
    truth, _ = binary_labels(as_array(y, "y"), None, "y")
    start = as_point(w0, "w0")
    for name, array in (("y", truth), ("w0", start)):
        if array.ndim != 1 or not array.size:
            raise ValueError(f"{name} must be 1-D and not empty, but has shape {array.shape}")
    if truth.all() or not truth.any():
        raise ValueError("y has only one class; training needs positives and negatives")

    if isinstance(model, Bags) and is_wide(model, len(start)):
        wide = WideBags.of(model, start)
        objective = LatentObjective(wide, truth, penalty, loss, inner)
        descent = _descend(objective, wide.first_point(), tol, max_iter)
        return replace(descent, w=wide.weights(descent.w))
    return _descend(LatentObjective(model, truth, penalty, loss), start, tol, max_iter)


def _descend(objective: LatentObjective, start: Floats, tol: float, max_iter: int) -> Descent:
    rounds = _Rounds(objective, start, tol)
    descent = majorize_minimize(objective, rounds, start, tol=tol, max_iter=max_iter)
    return replace(descent, converged=descent.converged and rounds.solver.best.meets(tol))


class _Rounds:
    """Lowers one convex bound after another, with a single solver that keeps its planes."""

    def __init__(self, objective: LatentObjective, start: Floats, tol: float) -> None:
        model = objective.model
        self.bound: BagSurrogate | Surrogate
        if isinstance(model, Bags):
            self.bound = BagSurrogate(objective, model, start)
        else:
            self.bound = Surrogate(objective, start)
        self.solver = Solver(self.bound, start, objective.at_zero, inner=objective.inner)
        self.tol = tol
        self.started = False

    def __call__(self, w: Floats) -> Floats:
        """The next point. The solver has `w` to beat, so even an unfinished solve descends."""
        if self.started:
            self.solver.switch(self.bound, self.bound.move(w))
        self.started = True
        before = self.solver.best.objective
        for looseness in _LOOSENESS:
            best = self.solver.improve(self.bound, looseness * self.tol, _PLANES_PER_ROUND)
            # While rounds gain this much, new latent choices are worth more than precision.
            if before - best.objective > _CLEAR_GAIN * max(best.gap, self.tol * abs(before)):
                break
        return best.w
