"""Noticing probabilities where logits are due, and the reverse.

All that is kept of a scale is its unit share: the share of its scores that lie in [0, 1].
"""

import numpy as np

from fbeta._core.checks import SLACK
from fbeta._core.messages import argument, warn
from fbeta._core.types import Array, Floats

PROBABILITIES = 1.0
# For scores of which we know only that they are unbounded. Standard normal logits have 0.34.
UNBOUNDED = 0.26

_SAMPLE_SIZE = 256
# Similarities stray from [0, 1] now and then, whereas logits mostly lie outside.
_STRAYS = 0.1
_MOSTLY = 0.5
_FEWEST_VALUES = 4
_BY_CHANCE = 0.005


def unit_share(scores: Array) -> float | None:
    """The share of the scores in [0, 1], by a sample. None if there are none."""
    sample = _sample(scores)
    return float(_in_unit_interval(sample).mean()) if sample.size else None


def declared_share(share: float | None, *, logits: bool) -> float | None:
    """The unit share to keep, given the user's word that the scores are `logits`."""
    return UNBOUNDED if logits and (share is None or share < _MOSTLY) else share


def look_like_probabilities(scores: Array, share: float = UNBOUNDED) -> bool:
    """Whether too many scores lie in [0, 1], without exception, for a scale of this unit share."""
    sample = _sample(scores)
    if not _in_unit_interval(sample).all():
        return False
    distinct = len(np.unique(sample))
    return distinct >= _FEWEST_VALUES and share**distinct < _BY_CHANCE


def warn_of_other_scale(scores: Array, share: float | None, owner: str) -> None:
    """Warn if new scores cannot be on the scale, of this unit share, that `owner` was made for."""
    if share is None or scores.size == 0:
        return
    if share == PROBABILITIES:
        sample = _sample(scores)
        if 1 - _in_unit_interval(sample).mean() > _STRAYS:
            warn(
                f"this {owner} was made for scores in [0, 1], but these run from "
                f"{sample.min():.3g} to {sample.max():.3g}; if they are logits, apply the sigmoid "
                "or the softmax first"
            )
    elif look_like_probabilities(scores, share):
        warn(
            f"this {owner} was made for scores beyond [0, 1], such as logits, but these all lie "
            "within it; if they are probabilities, pass the scores from before the sigmoid or "
            "the softmax"
        )


def warn_of_probabilities_as_logits(scores: Array) -> None:
    """Warn if scores that the user calls logits all lie in [0, 1]."""
    if look_like_probabilities(scores, _MOSTLY):
        warn(
            f"{argument('logits', True)} reads the scores as log-odds, but they all lie in "
            "[0, 1]; if they are probabilities, leave it out"
        )


def _sample(scores: Array) -> Floats:
    step = scores.size // _SAMPLE_SIZE | 1  # Odd, to miss the period of most tables.
    return np.asarray(scores.flat[::step], np.float64)


def _in_unit_interval(values: Floats) -> Array:
    return (values >= -SLACK) & (values <= 1 + SLACK)
