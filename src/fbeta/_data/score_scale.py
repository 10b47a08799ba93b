"""Noticing scores that are on another scale than the user thinks, by a sample of them.

They may run against the labels, as distances and p-values do. Or they may be probabilities where
logits are due, or the reverse.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fbeta._core.arithmetic import ratio, sums
from fbeta._core.messages import advice, argument, warn
from fbeta._core.sets import Grid
from fbeta._core.streams import Items
from fbeta._core.types import Array, Bools, Floats, Ints
from fbeta._data.backends import open_array
from fbeta._data.backends.backend import Backend
from fbeta._data.checks import SLACK, check_probabilities
from fbeta._data.task import AnyTask, ClassTask, LabelledClassTask, LabelledTask, Task

# Scores are reversed if their area under the ROC curve is this many standard errors below chance.
_CLEAR = 3.5
# Fewer are enough for a warning if the area is extreme.
_SUGGESTIVE = 1.8
_EXTREME_AREA = 0.2
# Items that err together, as pixels do, can put an area nearer to chance many errors below it.
NOTABLE_AREA = 0.45
# One label among many needs more evidence, since some will look reversed by chance.
_CLEAR_AMONG_MANY = 6.0
_SUGGESTIVE_AMONG_MANY = 4.5
_MOST_SORTED = 1 << 14
# An item has one true class, so it gives one positive however many classes there are.
_FEWEST_ITEMS = 64
_LOST_BESIDE_ONE = 1e-15  # Subtracting less than this from 1 loses nearly all its digits.

_SAMPLE_SIZE = 256
_FEWEST_TO_JUDGE = 10
_UNSEEN = 4  # How many scores in [0, 1] a sample is taken to have missed.
# Similarities stray from [0, 1] now and then, whereas logits mostly lie outside.
_STRAYS = 0.1
_MOSTLY = 0.5
# Scores are refused only if chance would give their like less often than this.
_BY_CHANCE = 1e-6
_SUSPICIOUS = 0.005


# The direction.


def upright(task: AnyTask, *, probabilities: bool) -> AnyTask:
    """Turn a task's scores if need be, so that the high ones are the positives.

    With `probabilities` they are complemented, and otherwise negated.
    """
    if not task.lower_is_positive:
        return task
    if probabilities:
        _check_complements(task)
    values = turn(task.values, probabilities=probabilities)
    return replace(task, values=values, lower_is_positive=False)


def turn(scores: Backend, *, probabilities: bool) -> Backend:
    """Reverse the scores' order: take the probabilities of the opposite, or else negate them."""
    wide = scores.items.astype(np.float64)
    return scores.holding(scores.from_items(1 - wide if probabilities else -wide))


def _check_complements(task: Task) -> None:
    """Refuse scores that would lose their meaning as probabilities of the negative class."""
    turning = argument("lower_is_positive", True)
    logits = argument("logits", True)
    if isinstance(task, ClassTask):
        raise ValueError(
            f"with {turning}, the scores of exclusive classes cannot be probabilities; pass "
            f"{logits} too"
        )
    check_probabilities(task.values, task.values.name)
    if not (isinstance(task, LabelledTask) and task.values.is_in_memory):
        return
    # One minus each of the tiniest p-values is the same float. That is harmless among positives.
    items = task.with_boolean_truth().labelled_items().items
    is_tiny = items.values < _LOST_BESIDE_ONE
    distinct = len(np.unique(items.values[is_tiny]))
    if distinct > 1 and not items.truth[is_tiny].all():
        raise ValueError(
            f"{distinct} different scores are below {_LOST_BESIDE_ONE:g}, and would tie as "
            f"probabilities of the negative class; give their logarithms, with {logits}"
        )


def check_direction(task: LabelledTask) -> None:
    """Judge the direction of a task's scores, which are in memory, if the user left it open."""
    if task.checks_direction:
        judge_direction(*sampled_reversals(task))


def judge_direction(
    reversals: Floats, can_tell: Bools, describe: Callable[[Bools], str] = lambda _: ""
) -> None:
    """Refuse scores that are clearly reversed, and warn of any lesser sign.

    The arrays have an entry for each label or case, and `describe` gives words for some of them.
    """
    suspects = reversals > 0
    if 2 * suspects.sum() > can_tell.sum():
        is_clear = reversals.sum() / np.sqrt(can_tell.sum()) >= _CLEAR
        remedy = f"pass {argument('lower_is_positive', True)} (drop it, if you did)"
    else:
        suspects = reversals >= _SUGGESTIVE_AMONG_MANY
        is_clear = reversals.max(initial=0) >= _CLEAR_AMONG_MANY
        remedy = "turn the scores of those labels"
    if not suspects.any():
        return
    fault = (
        f"the scores point the wrong way{describe(suspects)}: positives score lower than "
        f"negatives, as distances do. Check which label is positive; or {remedy}"
    )
    if is_clear:
        unturned = advice(python="lower_is_positive=False", shell="--no-lower-is-positive")
        raise ValueError(f"{fault}. To take them as they are, pass {unturned}")
    warn(fault)


def reversal(area: Floats, positives: Floats, negatives: Floats) -> Floats:
    """Measure how surely an area under the ROC curve of so many items is below chance.

    The result is the Mann-Whitney z, or 0 if that says little.
    """
    z = (0.5 - area) * np.sqrt(12 * positives * negatives / (positives + negatives + 1))
    is_clear = (z >= _CLEAR) & (area <= NOTABLE_AREA)
    is_suggestive = (z >= _SUGGESTIVE) & (area <= _EXTREME_AREA)
    return np.where(is_clear | is_suggestive, z, 0.0)


def sampled_reversals(task: LabelledTask) -> tuple[Floats, Bools]:
    """Return the `reversal` of each label, and which have both positives and negatives."""
    scores, is_positive, columns = _sampled_items(task)
    # Ranks that rise from column to column let one search serve them all.
    _, ranks = np.unique(scores, return_inverse=True)
    ranks += columns * len(scores)
    of_negatives = np.sort(ranks[~is_positive])
    of_positives = np.sort(ranks[is_positive])  # Searching in order is several times as fast.
    owners = of_positives // len(scores)
    below = of_negatives.searchsorted(of_positives)
    tied = of_negatives.searchsorted(of_positives, "right") - below
    below -= of_negatives.searchsorted(owners * len(scores))

    count = columns.max(initial=0) + 1
    positives = np.bincount(owners, minlength=count).astype(np.float64)
    negatives = np.bincount(columns, minlength=count) - positives
    pairs = positives * negatives
    ordered_pairs = sums(owners, below + 0.5 * tied.astype(np.float64), count)
    area = ratio(ordered_pairs, pairs, otherwise=0.5)
    return reversal(area, positives, negatives), pairs > 0


def _sampled_items(task: LabelledTask) -> tuple[Array, Bools, Ints]:
    """Return the score, the truth and the column of some positives and some negatives."""
    if isinstance(task, LabelledClassTask):
        return _sampled_classes(task)
    values = task.values.in_memory("checking the direction of the scores")
    items = task.with_boolean_truth().pooled().labelled_items().items
    sides = [items.truth, ~items.truth]
    if items.weights is not None:
        sides = [side & (items.weights > 0) for side in sides]
    has_labels = len(values.shape) == 2 and task.average != "binary"
    wanted = _MOST_SORTED if has_labels else _MOST_SORTED // 4  # Labels share their sample.
    some = np.concatenate([_spread_over(side, wanted) for side in sides])
    numbers = np.arange(values.shape[1]) if has_labels else np.zeros((), np.intp)
    columns = np.broadcast_to(values.for_each_column(numbers), items.values.shape)
    return items.values.flat[some], items.truth.flat[some], columns.flat[some]


def _sampled_classes(task: LabelledClassTask) -> tuple[Array, Bools, Ints]:
    """Sample items of exclusive classes, whose scores all count as one column."""
    truth = task.truth.values.array
    weights = task.item_weights()
    count = task.channels
    exists = np.ones(truth.shape, bool) if weights is None else weights > 0
    some = _spread_over(exists, max(_MOST_SORTED // count, _FEWEST_ITEMS))
    place = np.unravel_index(some, truth.shape)
    scores = task.scores_by_item()[place]
    is_true = truth[place][:, None] == np.arange(count)
    return scores.ravel(), is_true.ravel(), np.zeros(scores.size, np.intp)


def _spread_over(marks: Bools, wanted: int) -> Ints:
    """Pick about `wanted` marked items. The step is odd, to miss most periods."""
    count = np.count_nonzero(marks)
    if count < 2 * wanted:
        return np.flatnonzero(marks)
    ranks = np.arange(0, count, count // wanted | 1)
    # Finding their bytes, and then their bits, takes a fraction of the time of listing all marks.
    packed = np.packbits(marks)
    before = np.append(np.uint8(0), np.bitwise_count(packed)).cumsum(dtype=np.intp)
    at = before.searchsorted(ranks, side="right") - 1
    within = np.unpackbits(packed[at, None], axis=1).cumsum(axis=1, dtype=np.intp)
    return np.asarray(8 * at + np.sum(within <= (ranks - before[at])[:, None], axis=1))


# The range.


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
        """Check one block of many. If logits are sorted, some blocks lie in [0, 1]."""
        steps = np.diff(scores.sample(_SAMPLE_SIZE).astype(np.float64))
        is_sorted = np.all(steps >= 0) or np.all(steps <= 0)
        if self.unit_share == 1 or not is_sorted:
            self.check(scores, owner)

    def _cannot_be_bounded(self, sample: Array) -> bool:
        """Tell whether scores stray from [0, 1] further or oftener than the old."""
        strays = sample.size - _count_within(sample, SLACK)
        if strays <= _STRAYS * sample.size:
            return False
        if sample.size - _count_within(sample, 1) > _STRAYS * sample.size:
            return True
        # If both samples are on one scale, each stray is as likely to be in either.
        return bool((sample.size / (sample.size + self.sample_size)) ** strays < _BY_CHANCE)

    def _cannot_be_unbounded(self, sample: Array) -> bool:
        """Tell whether all lie in [0, 1], and are too many for that to be chance."""
        most_share = self.unit_share + _UNSEEN / self.sample_size
        return _chance_of_unit(sample, min(most_share, 1)) < _BY_CHANCE


# This stands for logits of which nothing more is known. Standard normal ones have a share of 0.34.
LOGITS = ScoreRange(0.25, declared=True)


def range_of(scores: Backend, *, logits: bool = False) -> ScoreRange | None:
    """Return the range of these scores by a sample, or None if there are too few to tell."""
    sample = _sample_of_any(scores)
    share = _count_within(sample, SLACK) / max(sample.size, 1)
    are_logits = logits and sample.size > 0 and share < _MOSTLY
    if sample.size < _FEWEST_TO_JUDGE:
        return LOGITS if are_logits else None
    return ScoreRange(share, are_logits, sample.size)


def range_of_task(task: LabelledTask) -> ScoreRange | None:
    """Return the range of a task's scores, without those of void items or of padding."""
    of_all = range_of(task.values, logits=task.logits)
    if task.truth.exists is None or not task.values.is_in_memory:
        return of_all
    exists = np.broadcast_to(task.truth.exists, task.sets.shape)
    some = np.unravel_index(_spread_over(exists, _SAMPLE_SIZE), task.sets.shape)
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
    """Word a warning about unbounded scores, for a rule whose file does not give its scale."""
    sample = scores.sample(_SAMPLE_SIZE)
    if _count_within(sample, SLACK) >= (1 - _STRAYS) * sample.size:
        return None
    remedy = "if the rule was tuned on probabilities, apply the sigmoid or the softmax first"
    return f"the scores run from {sample.min():.3g} to {sample.max():.3g}; {remedy}"


def _sample_of_any(scores: Backend) -> Array:
    """Sample the scores, even if a few blocks of a Dask array must be computed for it."""
    if scores.is_in_memory or scores.items.size == 0:
        return scores.sample(_SAMPLE_SIZE)
    stream = scores.stream(Grid.whole(scores.shape), Items(scores.items))
    return np.ravel(stream.sample(_SAMPLE_SIZE).values)


def _chance_of_unit(sample: Array, unit_share: float) -> float:
    """Return the chance that all the scores lie in [0, 1] on such a scale; 1 if some do not."""
    if _count_within(sample, SLACK) < sample.size:
        return 1.0
    return float(unit_share ** len(np.unique(sample)))


def _count_within(sample: Array, margin: float) -> int:
    """Count the scores that lie in [0, 1], or outside it by at most the `margin`."""
    distances = np.abs(np.asarray(sample, np.float64) - 0.5)
    return int(np.count_nonzero(distances <= 0.5 + margin))
