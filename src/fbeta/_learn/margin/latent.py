"""The multivariate SVM with latent variables. See "Latent variables" in docs/math-training.md."""

from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from fbeta._core.measure_names import check_beta
from fbeta._core.messages import check_number
from fbeta._core.types import Bools, Data, Floats
from fbeta._data.conversion import as_array
from fbeta._data.truth import binary_labels
from fbeta._learn.margin.cutting_planes import CuttingPlanes, Inner, Plane, Revision
from fbeta._learn.margin.descent import Descent, as_point, check_callables, majorize_minimize
from fbeta._learn.margin.dual import combination_inner
from fbeta._learn.margin.examples import Bags, WideBags
from fbeta._learn.margin.inference import CountLoss, CountScan, FBetaSearch, Penalty, loss_scale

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
    methods = {f"model.{name}": getattr(model, name, None) for name in ("best", "features")}
    check_callables(**methods)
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

    objective = LatentObjective(model, truth, penalty, loss)
    return _descend(objective, Surrogate(objective, start), start, tol, max_iter)


def bag_svm(
    bags: Bags, truth: Bools, start: Floats, penalty: Penalty, tol: float, max_iter: int
) -> Descent:
    """Do as `latent_svm` does, with the tighter bound that bags allow."""

    def descend(model: Bags, w: Floats, inner: Inner) -> Descent:
        objective = LatentObjective(model, truth, penalty, inner=inner)
        return _descend(objective, BagSurrogate(objective, model, w), w, tol, max_iter)

    if not WideBags.suit(bags, start):
        return descend(bags, start, np.matmul)
    wide = WideBags.of(bags, start)
    descent = descend(wide, wide.start(), combination_inner)
    return replace(descent, w=wide.weights(descent.w))


class _Choices(NamedTuple):
    """Each example's best latent choice under one label, and its score."""

    label: int
    scores: Floats
    latent: Any


class LatentObjective:
    """The non-convex objective J(w) of a model, in which every latent choice is free."""

    def __init__(
        self,
        model: LatentModel,
        truth: Bools,
        penalty: Penalty,
        loss: CountLoss | None = None,
        inner: Inner = np.matmul,
    ) -> None:
        self.model = model
        self.truth = truth
        self.inner = inner
        self.C = penalty.C
        self.signs = penalty.signs(truth)
        self.search: FBetaSearch | CountScan
        if loss is None:
            self.search = FBetaSearch(truth, penalty.beta)
        else:
            self.search = CountScan(truth, loss, loss_scale(truth, penalty.beta))
        self.at_zero = self.C * self.search(np.zeros(len(truth))).loss

    def __call__(self, w: Floats) -> float:
        gains = self.signs * (self.best(w, 1).scores - self.best(w, 0).scores)
        violation = self.search(gains)
        risk = self.C * (violation.loss + gains[violation.flipped].sum())
        return float(self.inner(w, w) / 2 + risk)

    def best(self, w: Floats, label: int) -> _Choices:
        """Call the model's `best`, and check its answer."""
        answer = self.model.best(w, label)
        if not isinstance(answer, tuple | list) or len(answer) != 2:
            raise TypeError(
                f"model.best must return (scores, latent), not a {type(answer).__name__}"
            )
        name = f"the scores of model.best(w, {label}), one for each label in y,"
        return _Choices(label, as_point(answer[0], name, self.truth.shape), answer[1])


class Surrogate:
    """A convex upper bound on J, which fixes the choices under the true labels at an anchor."""

    def __init__(self, objective: LatentObjective, anchor: Floats) -> None:
        self._objective = objective
        self._dimension = len(anchor)
        self._tangent = self._tangent_at(anchor)

    def __call__(self, w: Floats) -> Plane:
        """Return the plane that touches the bound's risk at `w`."""
        objective = self._objective
        off = objective.best(w, 0)
        on = objective.best(w, 1)
        violation = objective.search(objective.signs * (on.scores - off.scores))
        worst = self._features(off, on, objective.truth ^ violation.flipped)
        return Plane(worst - self._tangent, objective.C * violation.loss)

    def move(self, anchor: Floats) -> Revision:
        """Fix the choices at a new anchor, and return how that tilts the planes."""
        before = self._tangent
        self._tangent = self._tangent_at(anchor)
        change = before - self._tangent
        return lambda _: change

    def _tangent_at(self, anchor: Floats) -> Floats:
        off = self._objective.best(anchor, 0)
        on = self._objective.best(anchor, 1)
        self._check_agreement(off, anchor)
        self._check_agreement(on, anchor)
        return self._features(off, on, self._objective.truth)

    def _features(self, off: _Choices, on: _Choices, labels: Bools) -> Floats:
        """Sum the features of a whole labelling, times C."""
        weights = self._objective.C * np.abs(self._objective.signs)
        return self._sum(off, weights * ~labels) + self._sum(on, weights * labels)

    def _sum(self, choice: _Choices, weights: Floats) -> Floats:
        total = self._objective.model.features(choice.latent, choice.label, weights)
        name = f"model.features(latent, {choice.label}, weights)"
        return as_point(total, name, (self._dimension,))

    def _check_agreement(self, choice: _Choices, w: Floats) -> None:
        """Refuse a model whose two methods disagree, since its planes would be silently wrong."""
        weights = np.linspace(0.5, 1.5, len(choice.scores))
        total = self._sum(choice, weights)
        claimed = weights @ choice.scores
        found = total @ w
        if abs(claimed - found) > 1e-5 * (weights @ abs(choice.scores) + abs(total) @ abs(w)):
            raise ValueError(
                f"model.best and model.features disagree for label {choice.label}: weights @ "
                f"scores is {claimed:.9g}, but w @ features(latent, label, weights) is {found:.9g}"
            )


class BagSurrogate:
    """A tighter bound, in which a fixed witness counts only where its bag's label is flipped.

    It needs each example's score at a given choice, which the public protocol does not offer.
    """

    def __init__(self, objective: LatentObjective, bags: Bags, anchor: Floats) -> None:
        self._objective = objective
        self._bags = bags
        _, self._witnesses = bags.best(anchor, 1)

    def __call__(self, w: Floats) -> Plane:
        """Return the plane that touches the bound's risk at `w`, with the witnesses' weights."""
        objective = self._objective
        scores, latent = self._bags.best_unless_fixed(w, self._witnesses, objective.truth)
        violation = objective.search(objective.signs * scores)
        weights = objective.C * objective.signs * violation.flipped
        slope = self._bags.features(latent, 1, weights)
        return Plane(slope, objective.C * violation.loss, weights[objective.truth])

    def move(self, anchor: Floats) -> Revision:
        """Fix the witnesses at a new anchor, and return how that tilts the planes."""
        bags = self._bags
        truth = self._objective.truth
        before = self._witnesses
        _, after = bags.best(anchor, 1)
        self._witnesses = after

        def revision(coefficients: Floats) -> Floats:
            weights = np.zeros(len(truth))
            weights[truth] = coefficients
            weights[before == after] = 0
            return bags.features(after, 1, weights) - bags.features(before, 1, weights)

        return revision


def _descend(
    objective: LatentObjective,
    bound: Surrogate | BagSurrogate,
    start: Floats,
    tol: float,
    max_iter: int,
) -> Descent:
    rounds = _Rounds(objective, bound, start, tol)
    descent = majorize_minimize(objective, rounds, start, tol=tol, max_iter=max_iter)
    return replace(descent, converged=descent.converged and rounds.solver.best.meets(tol))


class _Rounds:
    """Lowers one convex bound after another, with a single solver that keeps its planes."""

    def __init__(
        self, objective: LatentObjective, bound: Surrogate | BagSurrogate, start: Floats, tol: float
    ) -> None:
        self.bound = bound
        self.solver = CuttingPlanes(bound, start, objective.at_zero, inner=objective.inner)
        self.tol = tol
        self.started = False

    def __call__(self, w: Floats) -> Floats:
        """Return the next point. The solver has `w` to beat, so even a rough solve descends."""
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
