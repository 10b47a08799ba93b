"""Noticing probabilities where logits are due, and the reverse."""

from typing import NamedTuple

import numpy as np

from fbeta._backends.backend import Backend
from fbeta._base.messages import argument, warn
from fbeta._base.types import Array
from fbeta._input.checks import SLACK

_SAMPLE_SIZE = 256
# Similarities stray from [0, 1] now and then, whereas logits mostly lie outside.
_STRAYS = 0.1
_MOSTLY = 0.5
_FEWEST_VALUES = 4
_BY_CHANCE = 0.005
_SQUASH = "apply the sigmoid or the softmax first"


class ScoreRange(NamedTuple):
    """All that is kept of the scores that a rule or a calibration was made for."""

    unit_share: float  # The share of them that lie in [0, 1].
    declared: bool = False  # Whether the user called them logits.

    def check(self, scores: Backend, owner: str) -> None:
        """Warn if new scores cannot be on this scale."""
        sample = scores.sample(_SAMPLE_SIZE)
        if sample.size == 0:
            return
        if self.unit_share < 1:
            if _look_like_probabilities(sample, self.unit_share):
                warn(
                    f"this {owner} was made for scores beyond [0, 1], such as logits, but these "
                    "all lie within it; if they are probabilities, pass the scores from before "
                    "the sigmoid or the softmax"
                )
        elif span := _span_if_unbounded(sample):
            warn(
                f"this {owner} was made for scores in [0, 1], but these run {span}; "
                f"if they are logits, {_SQUASH}"
            )


# For logits of which we know nothing more. Standard normal ones have a share of 0.34.
LOGITS = ScoreRange(0.25, declared=True)


def range_of(scores: Backend, *, logits: bool = False) -> ScoreRange | None:
    """The range of these scores, by a sample; None if nothing is known of it."""
    sample = scores.sample(_SAMPLE_SIZE)
    if sample.size == 0:
        return LOGITS if logits else None
    share = _unit_share(sample)
    return LOGITS if logits and share < _MOSTLY else ScoreRange(share)


def warn_of_probabilities_as_logits(scores: Backend) -> None:
    """Warn if scores that the user calls logits all lie in [0, 1]."""
    if _look_like_probabilities(scores.sample(_SAMPLE_SIZE), _MOSTLY):
        warn(
            f"{argument('logits', True)} reads the scores as log-odds, but they all lie in "
            "[0, 1]; if they are probabilities, leave it out"
        )


def doubt_of_scale(scores: Backend) -> str | None:
    """What to say of unbounded scores, to a rule whose file does not tell its scale."""
    span = _span_if_unbounded(scores.sample(_SAMPLE_SIZE))
    return span and f"the scores run {span}; if the rule was tuned on probabilities, {_SQUASH}"


def _span_if_unbounded(sample: Array) -> str | None:
    if sample.size == 0 or 1 - _unit_share(sample) <= _STRAYS:
        return None
    return f"from {sample.min():.3g} to {sample.max():.3g}"


def _look_like_probabilities(sample: Array, unit_share: float) -> bool:
    """Whether too many scores lie in [0, 1], without exception, for a scale of this share."""
    if sample.size < _FEWEST_VALUES or _unit_share(sample) < 1:
        return False
    distinct = len(np.unique(sample))
    return distinct >= _FEWEST_VALUES and unit_share**distinct < _BY_CHANCE


def _unit_share(sample: Array) -> float:
    distance = np.abs(sample.astype(np.float64) - 0.5)
    return np.count_nonzero(distance <= 0.5 + SLACK) / sample.size
