"""The latent objective, and the convex bounds on it that fixing the latent choices gives."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fbeta._core.types import Bools, Floats
from fbeta._learn.margin.bags import Bags
from fbeta._learn.margin.bundle import Inner, Plane, Revision
from fbeta._learn.margin.descent import as_point
from fbeta._learn.margin.inference import CountLoss, CountScan, FBetaSearch, loss_scale
from fbeta._learn.margin.penalty import Penalty

if TYPE_CHECKING:
    from fbeta._learn.margin.latent import LatentModel


class _Choices(NamedTuple):
    """Each example's best latent choice under one label, and its score."""

    label: int
    scores: Floats
    latent: Any


class LatentObjective:
    """J(w) for a model and its true labels."""

    def __init__(
        self,
        model: "LatentModel",
        truth: Bools,
        penalty: Penalty,
        loss: CountLoss | None,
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
        """The true objective, with every latent choice free."""
        gains = self.signs * (self.best(w, 1).scores - self.best(w, 0).scores)
        violation = self.search(gains)
        risk = self.C * (violation.loss + gains[violation.flipped].sum())
        return float(self.inner(w, w) / 2 + risk)

    def best(self, w: Floats, label: int) -> _Choices:
        """The model's best choices under a label, checked."""
        answer = self.model.best(w, label)
        if not isinstance(answer, tuple | list) or len(answer) != 2:
            raise TypeError(
                f"model.best must return (scores, latent), not a {type(answer).__name__}"
            )
        name = f"the scores of model.best(w, {label}), one for each label in y,"
        return _Choices(label, as_point(answer[0], name, self.truth.shape), answer[1])


class Surrogate:
    """The concave-convex bound: the choices under the true labels are fixed at an anchor."""

    def __init__(self, objective: LatentObjective, anchor: Floats) -> None:
        self._objective = objective
        self._dimension = len(anchor)
        self._tangent = self._tangent_at(anchor)

    def __call__(self, w: Floats) -> Plane:
        """The plane that touches the bound's risk at `w`."""
        objective = self._objective
        off = objective.best(w, 0)
        on = objective.best(w, 1)
        violation = objective.search(objective.signs * (on.scores - off.scores))
        worst = self._features(off, on, objective.truth ^ violation.flipped)
        return Plane(worst - self._tangent, objective.C * violation.loss)

    def move(self, anchor: Floats) -> Revision:
        """Fix the choices at a new anchor, and say how that tilts the planes."""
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
        """The features of a whole labelling, times C."""
        weights = self._objective.C * np.abs(self._objective.signs)
        return self._sum(off, weights * ~labels) + self._sum(on, weights * labels)

    def _sum(self, choice: _Choices, weights: Floats) -> Floats:
        total = self._objective.model.features(choice.latent, choice.label, weights)
        name = f"model.features(latent, {choice.label}, weights)"
        return as_point(total, name, (self._dimension,))

    def _check_agreement(self, choice: _Choices, w: Floats) -> None:
        """Planes from a model whose two methods disagree would be silently wrong."""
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
        """The plane that touches the bound's risk at `w`, with its weights on the witnesses."""
        objective = self._objective
        scores, latent = self._bags.best_unless_fixed(w, self._witnesses, objective.truth)
        violation = objective.search(objective.signs * scores)
        weights = objective.C * objective.signs * violation.flipped
        slope = self._bags.features(latent, 1, weights)
        return Plane(slope, objective.C * violation.loss, weights[objective.truth])

    def move(self, anchor: Floats) -> Revision:
        """Fix the witnesses at a new anchor, and say how that tilts the planes."""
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
