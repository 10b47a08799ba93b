"""Refusing probabilities where logits are due, and the reverse."""

from typing import NamedTuple

import numpy as np

from fbeta._core.items import Items
from fbeta._core.messages import advice, argument, warn
from fbeta._core.sets import Grid
from fbeta._core.types import Array
from fbeta._data.backends.backend import Backend
from fbeta._data.backends.choice import open_array
from fbeta._data.checks import SLACK
from fbeta._data.task import LabelledTask

_SAMPLE_SIZE = 256
_FEWEST_TO_JUDGE = 10
_UNSEEN = 4
# Similarities stray from [0, 1] now and then, whereas logits mostly lie outside.
_STRAYS = 0.1
_MOSTLY = 0.5
# Scores are refused only if chance would give their like less often than this.
_BY_CHANCE = 1e-6
_SUSPICIOUS = 0.005


class ScoreRange(NamedTuple):
    """All that is kept of the scores that a rule or a calibration was made for."""

    unit_share: float  # The share of them that lie in [0, 1].
    declared: bool = False  # Whether the user called them logits.
    sample_size: int = _SAMPLE_SIZE  # How many scores the share was measured on.

    def check(self, scores: Backend, owner: str) -> None:
        """Refuse new scores that cannot be on this scale. The `owner` names what holds it."""
        sample = scores.sample(_SAMPLE_SIZE)
        if self.unit_share == 1 and self._cannot_be_bounded(sample):
            fault = (
                f"scores in [0, 1], but these run from {sample.min():.3g} to {sample.max():.3g}. "
                "If they are logits, apply the sigmoid or the softmax first"
            )
        elif self.unit_share <= _MOSTLY and self._cannot_be_unbounded(sample):
            fault = (
                "scores beyond [0, 1], such as logits, but these all lie within it. If they are "
                "probabilities, pass the scores from before the sigmoid or the softmax"
            )
        else:
            return
        unchecked = advice(python="check_scale=False", shell="--no-check-scale")
        raise ValueError(f"this {owner} was made for {fault}; if they are right, pass {unchecked}")

    def check_block(self, scores: Backend, owner: str) -> None:
        """The same for one block of many. Of sorted logits, some blocks lie in [0, 1]."""
        steps = np.diff(scores.sample(_SAMPLE_SIZE).astype(np.float64))
        is_sorted = np.all(steps >= 0) or np.all(steps <= 0)
        if self.unit_share == 1 or not is_sorted:
            self.check(scores, owner)

    def _cannot_be_bounded(self, sample: Array) -> bool:
        """Whether the scores lie too far outside [0, 1], or too often, to be like the old ones."""
        strays = sample.size - _count_within(sample, SLACK)
        if strays <= _STRAYS * sample.size:
            return False
        if sample.size - _count_within(sample, 1) > _STRAYS * sample.size:
            return True
        # If both samples are on one scale, each stray is as likely to be in either.
        return bool((sample.size / (sample.size + self.sample_size)) ** strays < _BY_CHANCE)

    def _cannot_be_unbounded(self, sample: Array) -> bool:
        """Whether too many scores lie in [0, 1], without exception, to be like the old ones."""
        # The old sample may have missed some such scores, so a few are imagined.
        most_share = self.unit_share + _UNSEEN / self.sample_size
        return _chance_of_unit(sample, min(most_share, 1)) < _BY_CHANCE


# For logits of which we know nothing more. Standard normal ones have a share of 0.34.
LOGITS = ScoreRange(0.25, declared=True)


def range_of(scores: Backend, *, logits: bool = False) -> ScoreRange | None:
    """The range of these scores, by a sample; None if there are too few to tell."""
    sample = _sample_of_any(scores)
    share = _count_within(sample, SLACK) / max(sample.size, 1)
    are_logits = logits and sample.size > 0 and share < _MOSTLY
    if sample.size < _FEWEST_TO_JUDGE:
        return LOGITS if are_logits else None
    return ScoreRange(share, are_logits, sample.size)


def range_of_task(task: LabelledTask) -> ScoreRange | None:
    """The range of a task's scores. Those of void items may be mere padding, and do not count."""
    of_all = range_of(task.values, logits=task.logits)
    if task.truth.exists is None or not task.values.is_in_memory:
        return of_all
    existing = np.flatnonzero(np.broadcast_to(task.truth.exists, task.sets.shape))
    some = np.unravel_index(existing[:: len(existing) // _SAMPLE_SIZE | 1], task.sets.shape)
    scores = task.scores_by_item()
    found = range_of(open_array(scores[some].ravel(), "scores"), logits=task.logits)
    # Probabilities that are padded with other values may come again with or without them.
    is_padded_beyond = found and of_all and of_all.unit_share < found.unit_share == 1
    return None if is_padded_beyond else found


def check_logits(scores: Backend) -> None:
    """Refuse probabilities that the user calls logits.

    The logits of a weak model may all lie in [0, 1]. But they would not crowd against 0
    without ever crossing it, as probabilities do.
    """
    sample = scores.sample(_SAMPLE_SIZE)
    if _chance_of_unit(sample, _MOSTLY) >= _SUSPICIOUS:
        return
    fault = f"{argument('logits', True)} reads the scores as log-odds, but they all lie in [0, 1]"
    near_zero = sample[sample < _STRAYS * np.ptp(sample)]
    if _chance_of_unit(near_zero, _MOSTLY) < _BY_CHANCE:
        raise ValueError(f"{fault} and crowd against 0, as probabilities do; leave it out")
    warn(f"{fault}; if they are probabilities, leave it out")


def doubt_of_scale(scores: Backend) -> str | None:
    """What to say of unbounded scores, to a rule whose file does not tell its scale."""
    sample = scores.sample(_SAMPLE_SIZE)
    if _count_within(sample, SLACK) >= (1 - _STRAYS) * sample.size:
        return None
    remedy = "if the rule was tuned on probabilities, apply the sigmoid or the softmax first"
    return f"the scores run from {sample.min():.3g} to {sample.max():.3g}; {remedy}"


def _sample_of_any(scores: Backend) -> Array:
    """A few hundred of the scores. Of a Dask array, a few blocks are computed for it."""
    if scores.is_in_memory or scores.items.size == 0:
        return scores.sample(_SAMPLE_SIZE)
    stream = scores.stream(Grid.whole(scores.shape), Items(scores.items))
    return np.ravel(stream.sample(_SAMPLE_SIZE).values)


def _chance_of_unit(sample: Array, unit_share: float) -> float:
    """The chance that all the scores lie in [0, 1] on a scale of this share; 1 if they do not."""
    if _count_within(sample, SLACK) < sample.size:
        return 1.0
    return float(unit_share ** len(np.unique(sample)))


def _count_within(sample: Array, margin: float) -> int:
    """How many scores lie in [0, 1], or outside it by at most the `margin`."""
    return int(np.count_nonzero(np.abs(sample.astype(np.float64) - 0.5) <= 0.5 + margin))
