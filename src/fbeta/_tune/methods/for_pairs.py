"""The methods for ``at_most_one``, and the plain threshold that `evaluate` sets beside them."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from fbeta._calibrate.regression import LogisticModel, log_losses, residuals_and_variances
from fbeta._core.arithmetic import ratio, sigmoid
from fbeta._core.pairs import Pairs
from fbeta._core.types import Floats
from fbeta._data.task import LabelledTask
from fbeta._rule.matching import Matching, WeightCurve, priorities
from fbeta._tune.fitted_rule import Fit
from fbeta._tune.methods.empirical import fit_empirical
from fbeta._tune.methods.method import Method
from fbeta._tune.methods.survivors import cut_survivors

_KNOTS = 32
# The prior's precision for the logs of the two slopes, and for the intercept.
_PRECISION = np.array([0.25, 0.25, 0.01])
_NUDGE = 1e-5
# The fit ends when a step promises fewer nats than this for each labelled pair.
_TOLERANCE = 1e-4


def _fit_by_rivals(task: LabelledTask) -> Fit:
    return _fit_matching(task, _fit_curve(task))


def _fit_matching(task: LabelledTask, curve: WeightCurve | None = None) -> Fit:
    pairs = task.pairs
    assert pairs is not None
    priority = priorities(task, curve)
    survives = pairs.matching(priority)
    found = cut_survivors(task.with_values(pairs.by_row(priority)), pairs.by_row(survives))
    predictor = Matching(pairs.key_count, found.values.item(), curve)
    return Fit(predictor, figures=found.figures)


def _fit_curve(task: LabelledTask) -> WeightCurve | None:
    """Learn the weight of a score from the labelled pairs. Void ones are still their rivals."""
    pairs = task.pairs
    assert pairs is not None
    scores = priorities(task, None)
    items = task.labelled_items().items
    weights = np.ones(len(scores)) if items.weights is None else items.weights[pairs.rows]
    labelled = np.count_nonzero(weights)
    if labelled == 0:
        return None

    knots, at_knots = _scales_of(scores)
    scales = np.array([np.interp(scores, knots, scale) for scale in at_knots])
    weights = weights.astype(np.float64) / weights.sum(dtype=np.float64) * labelled
    model = _MatchingModel(pairs, scales, weights, weights * items.truth[pairs.rows])
    (coefficients,) = model.fit(_PRECISION, _TOLERANCE * labelled)
    return WeightCurve(tuple(knots.tolist()), tuple(_log_weights(coefficients, at_knots).tolist()))


def _scales_of(scores: Floats) -> tuple[Floats, Floats]:
    """Return some scores from all over the range, and their values on two scales.

    The standard score suits similarities and margins. The normal score of the rank suits all else,
    such as probabilities that crowd against 1. Both go on for as far again beyond each end.
    """
    ranked = np.sort(scores)
    count = len(ranked)
    shares = sigmoid(np.linspace(-1, 1, _KNOTS) * np.log(2 * count))
    knots = np.unique(ranked[(shares * count).astype(np.intp)])

    middle_ranks = (ranked.searchsorted(knots) + ranked.searchsorted(knots, "right")) / 2
    normal = [NormalDist().inv_cdf(rank / count) for rank in middle_ranks]
    largest = np.abs(knots).max() or 1.0  # Dividing by it keeps the squares finite.
    shrunk = ranked / largest
    standard = ratio(knots / largest - shrunk.mean(), shrunk.std())

    points = np.array([knots, standard, normal])
    with np.errstate(over="ignore"):
        reach = np.ptp(points, axis=1)
        points = np.column_stack([points[:, 0] - reach, points, points[:, -1] + reach])

    # An outer knot may have overflowed, or have been rounded to its neighbour.
    points = points[:, np.isfinite(points[0])]
    knots, distinct = np.unique(points[0], return_index=True)
    return knots, points[1:, distinct]


def _log_weights(coefficients: Floats, scales: Floats) -> Floats:
    """The slopes are given by their logs, so that a higher score always weighs more."""
    return np.asarray(np.exp(coefficients[:-1]) @ scales + coefficients[-1])


@dataclass(frozen=True)
class _MatchingModel(LogisticModel):
    """The log loss of the pairs' chances, as a function of the coefficients of their weights."""

    pairs: Pairs
    scales: Floats
    weights: Floats
    positives: Floats

    def predict(self, coefficients: Floats) -> Floats:
        return self.pairs.log_odds(_log_weights(coefficients[0], self.scales))

    def losses(self, predictions: Floats) -> Floats:
        return np.array([log_losses(predictions, self.weights, self.positives).sum()])

    def derivatives(self, coefficients: Floats, predictions: Floats) -> tuple[Floats, Floats]:
        """Follow Gauss and Newton, with the slopes of the log-odds from finite differences."""
        nudges = _NUDGE * np.eye(coefficients.size)
        slopes = np.empty((len(nudges), len(predictions)))
        for nudge, slope in zip(nudges, slopes, strict=True):
            np.subtract(self.predict(coefficients + nudge), predictions, out=slope)
        slopes /= _NUDGE
        residuals, variances = residuals_and_variances(predictions, self.weights, self.positives)
        return (slopes @ residuals)[None], (slopes * variances @ slopes.T)[None]


BY_RIVALS = Method(
    name="auto",
    description="a matching that weighs each pair against its rivals",
    fit_labels=_fit_by_rivals,
    meets_floors=True,
)
GREEDY = Method(
    name="empirical",
    description="greedy pairing by score",
    fit_labels=_fit_matching,
    meets_floors=True,
)
UNMATCHED = Method(
    name="threshold",
    description="a plain threshold",
    fit_labels=fit_empirical,
    meets_floors=True,
    is_baseline=True,
    baseline_keywords=lambda rule: {"at_most_one": None},
)
