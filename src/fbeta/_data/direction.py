"""Scores that run against the labels, as distances and p-values do: noticing and turning them."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fbeta._core.arithmetic import ratio, sums
from fbeta._core.messages import advice, argument, warn
from fbeta._core.types import Array, Bools, Floats, Ints
from fbeta._data.backends.backend import Backend
from fbeta._data.checks import check_probabilities
from fbeta._data.task import AnyTask, ClassTask, LabelledClassTask, LabelledTask, Task

# In standard errors below chance: enough by itself, and enough beside an extreme area.
_CLEAR, _SUGGESTIVE = 3.5, 1.8
_EXTREME_AREA = 0.2
# Items that err together, as pixels do, can put an area nearer to chance many errors below it.
NOTABLE_AREA = 0.45
# For one label among many, of which some will look reversed by chance.
_CLEAR_AMONG_MANY, _SUGGESTIVE_AMONG_MANY = 6.0, 4.5
_MOST_SORTED = 1 << 14
# An item has one true class, so it gives one positive however many classes there are.
_FEWEST_ITEMS = 64
_LOST_BESIDE_ONE = 1e-15


def reversal(area: Floats, positives: Floats, negatives: Floats) -> Floats:
    """How surely an area under the ROC curve of so many items is below chance.

    That is the Mann-Whitney z, or 0 if it says little.
    """
    z = (0.5 - area) * np.sqrt(12 * positives * negatives / (positives + negatives + 1))
    is_clear = (z >= _CLEAR) & (area <= NOTABLE_AREA)
    is_suggestive = (z >= _SUGGESTIVE) & (area <= _EXTREME_AREA)
    return np.where(is_clear | is_suggestive, z, 0.0)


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
        as_given = advice(python="lower_is_positive=False", shell="--no-lower-is-positive")
        raise ValueError(f"{fault}. To take them as they are, pass {as_given}")
    warn(fault)


def check_direction(task: LabelledTask) -> None:
    """Judge the direction of a task's scores, which are in memory, if the user left it open."""
    if task.checks_direction:
        judge_direction(*sampled_reversals(task))


def sampled_reversals(task: LabelledTask) -> tuple[Floats, Bools]:
    """The `reversal` of each label or class, and which have both positives and negatives."""
    scores, is_positive, columns = _sampled_items(task)
    # Ranks that rise from column to column let one search serve them all.
    _, ranks = np.unique(scores, return_inverse=True)
    ranks += columns * len(scores)
    of_negatives = np.sort(ranks[~is_positive])
    of_positives = ranks[is_positive]
    owners = columns[is_positive]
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
    """The score, the truth and the column of some positives, and of some negatives."""
    if isinstance(task, LabelledClassTask):
        return _sampled_classes(task)
    values = task.values.in_memory("checking the direction of the scores")
    items = task.with_boolean_truth().pooled().labelled_items().items
    exists = True if items.weights is None else items.weights > 0
    some = np.append(_spread_over(items.truth & exists), _spread_over(~items.truth & exists))
    has_labels = len(values.shape) == 2 and task.average != "binary"
    numbers = np.arange(values.shape[1]) if has_labels else np.zeros((), np.intp)
    columns = np.broadcast_to(values.for_each_column(numbers), items.values.shape)
    return items.values.flat[some], items.truth.flat[some], columns.flat[some]


def _sampled_classes(task: LabelledClassTask) -> tuple[Array, Bools, Ints]:
    """The same for exclusive classes, whose scores all count as one column."""
    truth = task.truth.values.array
    weights = task.item_weights()
    count = task.channels
    exists = np.ones(truth.shape, bool) if weights is None else weights > 0
    some = _spread_over(exists, max(_MOST_SORTED // count, _FEWEST_ITEMS))
    place = np.unravel_index(some, truth.shape)
    scores = task.scores_by_item()[place]
    is_true = truth[place][:, None] == np.arange(count)
    return scores.ravel(), is_true.ravel(), np.zeros(scores.size, np.intp)


def _spread_over(marks: Bools, wanted: int = _MOST_SORTED) -> Ints:
    """The flat positions of about so many marked items. The step is odd, to miss most periods."""
    positions = np.flatnonzero(marks)
    return positions[:: len(positions) // wanted | 1]


def upright(task: AnyTask, *, probabilities: bool) -> AnyTask:
    """The task with its high scores as the positives. They may have to stay `probabilities`."""
    if not task.lower_is_positive:
        return task
    if probabilities:
        _check_complements(task)
    values = turn(task.values, probabilities=probabilities)
    return replace(task, values=values, lower_is_positive=False)


def turn(scores: Backend, *, probabilities: bool) -> Backend:
    """The scores in reverse order: probabilities of the opposite, or else negated."""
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
