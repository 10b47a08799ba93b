"""Loss-augmented inference, which finds the labelling that most violates its margin.

Flipping item i away from its true label earns ``gains[i]``, and a labelling earns its loss besides.
The loss depends only on how many positives and negatives are flipped, so the best labelling flips a
prefix of each class, sorted by gain.

Under 1 - F, with `a` hits and `f` false positives among P positives, one more false positive adds
its gain plus L (1 + b) a / (D (D + 1)), where D = bP + a + f and L is the `loss_scale`. That falls
as `f` grows, and has a single peak in `a`, which is what `worst_counts` relies on.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from fbeta._core.jit import bare_kernel
from fbeta._core.measures import FBeta
from fbeta._core.types import Bools, Data, Floats, Ints

CountLoss: TypeAlias = Callable[[Floats, Floats, Floats, Floats], ArrayLike]

_CELLS_PER_CALL = 1 << 18


@dataclass(frozen=True)
class Penalty:
    """The constants of the training objective."""

    C: float  # The weight of the loss against ½|w|².
    beta: float
    positive_weight: float = 1.0  # The factor on the positives' scores.

    def signs(self, truth: Bools) -> Floats:
        """Return the factors that turn the items' scores into the gains of flipping them."""
        return np.where(truth, -self.positive_weight, 1.0)

    def at_zero(self, truth: Bools) -> float:
        """Return the objective at w = 0, under the loss 1 - F."""
        return self.C * loss_scale(truth, self.beta)


def loss_scale(truth: Bools, beta: float) -> float:
    """Return the factor on the loss that gives C the meaning it has in an ordinary SVM."""
    return (1 + beta**2) * int(np.count_nonzero(truth))


class Violation(NamedTuple):
    """The most violating labelling."""

    flipped: Bools  # The items that it gets wrong.
    fp: int
    loss: float  # Multiplied by `loss_scale`.

    def value(self, gains: Floats) -> float:
        return self.loss + float(gains @ self.flipped)


class FBetaSearch:
    """Finds the most violating labelling under the loss 1 - F, in O(n log n).

    `sure_hits` counts further positives, which are left out of `truth` and never flipped.
    """

    def __init__(self, truth: Bools, beta: float, sure_hits: int = 0) -> None:
        self.measure = FBeta(beta)
        self.positives = np.flatnonzero(truth)
        self.total = len(self.positives) + sure_hits
        self.scale = (1 + beta**2) * self.total
        self.is_negative = ~truth

    def __call__(self, gains: Floats) -> Violation:
        # A negative that gains is surely flipped, since it adds to the loss as well. One that
        # costs more than the loss can repay is surely not. Only the band between is sorted.
        flipped = (gains > 0) & self.is_negative
        sure = int(np.count_nonzero(flipped))
        in_doubt = np.flatnonzero((gains > -self.reach(sure)) & ~flipped & self.is_negative)
        band = _ranked(in_doubt, gains)
        positives = _ranked(self.positives, gains)
        fn, taken = worst_counts(gains[positives], gains[band], self.total, sure, self.measure.b)
        flipped[positives[:fn]] = True
        flipped[band[:taken]] = True
        return Violation(flipped, sure + taken, float(self.loss(fn, sure + taken)))

    def loss(self, fn: Data, fp: Data) -> Floats:
        """Return the scaled loss of each pair of counts."""
        # `FBeta.of_counts` would double the time, to guard a denominator that is never zero here.
        hits = self.measure.hit * (self.total - fn)
        return np.asarray(self.scale * (1 - hits / (hits + self.measure.b * fn + fp)))

    def reach(self, fp: int) -> float:
        """Bound what one more false positive adds to the scaled loss, after `fp` of them."""
        rest = self.measure.b * self.total + fp
        tp = min(self.total, rest)
        return self.scale * (1 + self.measure.b) * tp / (rest + tp) ** 2


@bare_kernel
def worst_counts(
    positives: Floats, band: Floats, total: int, sure: int, b: float
) -> tuple[int, int]:
    """Return how many positives to flip, and how many of the `band` of undecided negatives.

    Both arrays hold gains in descending order. There are `total` positives in all, and `sure`
    negatives are flipped already. For each count of misses the value is concave in the false
    positives, and its peak moves out and back at most once as the misses grow. One pointer follows
    it in linear time.
    """
    taken = 0
    gained = 0.0
    best = -np.inf
    best_fn = 0
    best_taken = 0
    for fn in range(len(positives) + 1):
        tp = total - fn
        hits = (1 + b) * (1 + b) * total * tp  # The scaled F is hits / (rest + taken).
        rest = b * total + tp + sure
        while taken < len(band) and band[taken] * (rest + taken) * (rest + taken + 1) > -hits:
            gained += band[taken]
            taken += 1
        while taken > 0 and band[taken - 1] * (rest + taken - 1) * (rest + taken) <= -hits:
            taken -= 1
            gained -= band[taken]
        value = gained - hits / (rest + taken)
        if value > best:
            best = value
            best_fn = fn
            best_taken = taken
        if fn < len(positives):
            gained += positives[fn]
    return best_fn, best_taken


class CountScan:
    """Finds the most violating labelling under any loss of the confusion counts, in O(PN)."""

    def __init__(self, truth: Bools, loss: CountLoss, scale: float) -> None:
        self.positives = np.flatnonzero(truth)
        self.negatives = np.flatnonzero(~truth)
        self.loss = loss
        self.scale = scale

    def __call__(self, gains: Floats) -> Violation:
        positives = _ranked(self.positives, gains)
        negatives = _ranked(self.negatives, gains)
        fn, fp, loss = self._scan(gains[positives], gains[negatives])
        flipped = np.zeros(len(gains), dtype=bool)
        flipped[positives[:fn]] = True
        flipped[negatives[:fp]] = True
        return Violation(flipped, fp, self.scale * loss)

    def _scan(self, positives: Floats, negatives: Floats) -> tuple[int, int, float]:
        """Return the worst numbers of misses and false positives, and the unscaled loss there."""
        by_fn = np.cumsum(np.r_[0.0, positives])
        by_fp = np.cumsum(np.r_[0.0, negatives])
        step = max(1, _CELLS_PER_CALL // len(by_fp))
        best = -np.inf
        answer = (0, 0, 0.0)
        for first in range(0, len(by_fn), step):
            misses = np.arange(first, min(first + step, len(by_fn)), dtype=float)
            fn, fp = np.meshgrid(misses, np.arange(len(by_fp), dtype=float), indexing="ij")
            losses = _call_loss(self.loss, len(positives) - fn, fp, fn, len(negatives) - fp)
            values = self.scale * losses + by_fn[first : first + step, None] + by_fp
            row, column = divmod(int(values.argmax()), len(by_fp))
            if values[row, column] > best:
                best = values[row, column]
                answer = (first + row, column, float(losses[row, column]))
        return answer


def _call_loss(loss: CountLoss, tp: Floats, fp: Floats, fn: Floats, tn: Floats) -> Floats:
    losses = np.asarray(loss(tp, fp, fn, tn), dtype=float)
    if losses.shape != tp.shape:
        raise ValueError(
            f"loss must return one value for each set of counts, shape {tp.shape}, "
            f"not shape {losses.shape}"
        )
    if not np.isfinite(losses).all():
        at = tuple(np.argwhere(~np.isfinite(losses))[0])
        raise ValueError(
            f"loss must be finite for all counts, but is {losses[at]} at "
            f"tp={tp[at]:.0f}, fp={fp[at]:.0f}, fn={fn[at]:.0f}, tn={tn[at]:.0f}"
        )
    return losses


def _ranked(items: Ints, gains: Floats) -> Ints:
    return items[falling_order(gains[items])]


def falling_order(values: Floats) -> Ints:
    """Return the stable descending order of the values.

    NumPy's default sort breaks ties by the processor's instruction set, and its stable sort is
    several times slower. So the ties are put right afterwards, by a sort of distinct integers.
    """
    order = np.argsort(-values)
    ordered = values[order]
    falls = ordered[1:] != ordered[:-1]
    if falls.all():
        return order
    first_keys = np.append(0, np.cumsum(falls)) * len(values)
    return np.asarray(np.sort(first_keys + order) - first_keys)
