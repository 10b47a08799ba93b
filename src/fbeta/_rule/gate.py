"""The gate of a set rule, which judges from its summaries whether a set is worth a prediction."""

import math
from typing import NamedTuple

import numpy as np

from fbeta._calibrate.regression import fit_standardised
from fbeta._core.arithmetic import logit, ratio, sums
from fbeta._core.measures import Overlap
from fbeta._core.types import Bools, Floats, Ints
from fbeta._decide.set_summaries import Summaries

_FEATURES = ("peak", "mass", "likely", "sharpness", "chance_of_any", "score_if_present")
_PEAK = _FEATURES.index("peak")
_SCORE = _FEATURES.index("score_if_present")
# Probabilities closer than this to 0 or 1 are the rounding of half precision.
_EDGE = 1e-5
_LEAST_MASS = 0.01


class Gate(NamedTuple):
    """A set is predicted if its features, times the coefficients, plus its offset, exceed 0."""

    coefficients: tuple[float, ...]
    offsets: tuple[float, ...]  # One for each class or channel, or one for all.

    @classmethod
    def on_the_peak(cls) -> "Gate":
        """Return the gate whose output is the log-odds of a set's highest probability."""
        return cls(tuple(np.eye(len(_FEATURES))[_PEAK].tolist()), (0.0,))

    @classmethod
    def against(cls, empty: float) -> "Gate":
        """Return the gate that opens where a prediction may beat a score of `empty`.

        It takes a set's highest probability for the chance that the set has any positive.
        """
        coefficients = np.eye(len(_FEATURES))[[_PEAK, _SCORE]].sum(axis=0)
        return cls(tuple(coefficients.tolist()), (-math.log(empty),))

    def __call__(self, features: Floats) -> Floats:
        """Map features by case, channel and kind to log-odds by case and channel."""
        return np.asarray(features @ self.coefficients + self.offsets)

    def cut_at(self, log_odds: float) -> "Gate":
        """Return the gate that opens above these log-odds."""
        return self._replace(offsets=tuple(offset - log_odds for offset in self.offsets))


def features_of(summaries: Summaries, objective: Overlap) -> Floats:
    """Return the `_FEATURES` of each set, on a further last axis."""
    features = [
        _log_odds(summaries.peak),
        np.log(summaries.mass + _LEAST_MASS),
        np.log1p(summaries.likely),
        _log_odds(summaries.sharpness),
        _log_odds(summaries.chance_of_any),
        np.log(summaries.score_if_present(objective) + _EDGE),
    ]
    return np.stack(features, axis=-1)


def fit_gate(
    features: Floats, is_present: Bools, weights: Floats, units: Ints, counted: Bools
) -> Gate:
    """Fit the log-odds of presence, and add the log of the score to be had if the set is present.

    That is above 0 just where predicting beats a score of 1 for staying empty. One logistic
    regression serves all the `counted` channels, each of which brings its own rate of presence.
    `weights` and `units` have an entry for each case.
    """
    weights = ratio(weights, weights.mean())
    rates, rates_without_own = _presence_rates(is_present, weights, units)
    if np.count_nonzero(counted) == 1:  # A rate without one's own unit would only give it away.
        rates_without_own = np.broadcast_to(rates, is_present.shape)
    columns = np.dstack([features[..., :_SCORE], _log_odds(rates_without_own)])[:, counted]
    slopes, intercept = fit_standardised(
        columns.reshape(-1, columns.shape[-1]),
        is_present[:, counted].ravel(),
        np.repeat(weights, np.count_nonzero(counted)),
    )
    offsets = intercept + slopes[-1] * _log_odds(rates)
    return Gate((*slopes[:-1].tolist(), 1.0), tuple(offsets.tolist()))


def _presence_rates(is_present: Bools, weights: Floats, units: Ints) -> tuple[Floats, Floats]:
    """Return each channel's smoothed rate over all cases, and for each case over other units."""
    present = np.column_stack([sums(units, weights * channel) for channel in is_present.T])
    sizes = sums(units, weights)[:, None]
    overall = (present.sum(axis=0) + 0.5) / (sizes.sum() + 1)
    without = (present.sum(axis=0) - present + 0.5) / (sizes.sum() - sizes + 1)
    return overall, without[units]


def _log_odds(p: Floats) -> Floats:
    return logit(np.clip(p, _EDGE, 1 - _EDGE))
