"""Sets that may be empty (docs/math-sets.md, "Presence").

A set's *presence* is its chance of having any positive. If it has one, its items are taken to be
independent. Its best non-empty selection is then the one under independence, and all that is left
is to judge whether that beats selecting nothing.

The default presence depends on whether the sets are masks. A network's pixels err together, so the
independence that suits tags, baskets and the rows of a table would paint every mask.
"""

from dataclasses import replace
from itertools import cycle, islice

import numpy as np

from fbeta._core.arithmetic import TIE, logit, ratio
from fbeta._core.measures import Objective
from fbeta._core.sets import Grid, Keyed
from fbeta._core.types import Array, Bools, Floats
from fbeta._data.arguments import Presence
from fbeta._data.backends.backend import Index
from fbeta._data.task import AnyTask, ClassTask, Task
from fbeta._decide.decision import Outcomes
from fbeta._decide.set_summaries import Summaries

# Under ``zero_division=nan``, the score of one imagined case that stands for the rest of the data.
TYPICAL_SCORE = 0.5
_MOST_STEPS = 100

_FEWEST_PIXELS = 256
_EXAMINED_SETS = 15
_EXAMINED_SIDE = 128
_EXAMINED_ITEMS = _EXAMINED_SIDE**2
# A bound on the squared difference between neighbours, over that between distant items. Its median
# was 0.06 to 0.13 on five networks' masks, and at least 0.7 on tags, sorted lists and time series.
_ALIKE = 0.5
# A bound on the squared difference between neighbours, over the variance. Unrelated items have 2.
_UNRELATED = 1.5
_EDGE = 1e-6  # Probabilities are held this far from 0 and 1, where their log-odds are infinite.
_LARGEST_LOGIT = 50.0


# Whether to make a set's best selection.


def weighs_presence(task: Task) -> bool:
    """Whether leaving a set empty is judged after the search, and not as a part of it."""
    return task.presence is not None or task.objective.skips_undefined


def drop_unlikely_sets(task: Task, summaries: Summaries, best: Outcomes) -> Outcomes:
    """Return the outcomes when each set gets its `best` selection only if that beats none.

    `best` is the result of a search under independence in which selecting nothing never pays.
    """
    counts = best.counts
    if not task.item_limits.min_items:
        presence = presence_of(task.presence, summaries)
        if_predicted = with_presence(best.expected, presence, summaries.chance_of_any)
        is_kept = worth_predicting(if_predicted, presence, task.objective, task.sets_a_case)
        is_kept &= presence > least_presence(task)
        counts = counts * is_kept
    return outcomes_with_presence(task, summaries, counts, best.expected)


def outcomes_with_presence(
    task: Task, summaries: Summaries, counts: Floats, if_independent: Floats
) -> Outcomes:
    """Return the outcomes of selections of these sizes, given their scores under independence."""
    presence = presence_of(task.presence, summaries)
    absence = 1 - presence
    if_predicted = with_presence(if_independent, presence, summaries.chance_of_any)
    expected = np.where(counts > 0, if_predicted, absence * task.objective.empty)
    return Outcomes(counts, expected, absence)


def presence_of(given: Presence, summaries: Summaries) -> Floats:
    """Return each set's chance of having any positive."""
    if given is None:
        return summaries.chance_of_any
    if isinstance(given, str):
        return summaries.peak
    return given.reshape(summaries.peak.shape)


def with_presence(expected: Floats, presence: Floats, chance_of_any: Floats) -> Floats:
    """Convert the expected scores of non-empty selections from independence to this presence."""
    return presence * np.minimum(ratio(expected, chance_of_any), 1)


def worth_predicting(
    if_predicted: Floats, presence: Floats, objective: Objective, sets_a_case: int
) -> Bools:
    """Find the sets whose selection, which expects `if_predicted`, does better than none."""
    if not objective.skips_undefined:
        return np.asarray(if_predicted * (1 - TIE) > (1 - presence) * objective.empty)
    # A set that is left out is as good as the mean of the rest: first of its case, then of all.
    shape = -1, sets_a_case
    within_case, case_means = _best_mean(if_predicted.reshape(shape), presence.reshape(shape))
    case_presence = 1 - np.prod(1 - presence.reshape(shape), axis=1)
    cases, _ = _best_mean(case_means[None], case_presence[None], imagined=1)
    return np.asarray(within_case & cases.T).reshape(if_predicted.shape)


def _best_mean(if_predicted: Floats, presence: Floats, imagined: int = 0) -> tuple[Bools, Floats]:
    """Return the sets of each row that maximise the expected total over the count, and that mean.

    A set counts if it is predicted or present. Dinkelbach's iteration rises to the best ratio. The
    `imagined` sets stand for the rest of the data, as a lone case would always be painted.
    """
    mean = np.zeros(len(presence))
    for _ in range(_MOST_STEPS):
        predicted = if_predicted * (1 - TIE) > (1 - presence) * mean[:, None]
        total = (if_predicted * predicted).sum(axis=1) + imagined * TYPICAL_SCORE
        better = ratio(total, np.where(predicted, 1, presence).sum(axis=1) + imagined)
        if np.all(better <= mean):
            break
        mean = np.maximum(mean, better)
    return predicted, mean


# The default, which depends on whether the sets are masks.


def with_default_presence(task: AnyTask) -> AnyTask:
    """Fill in the presence that the task calls for. From here on, None stands for independence."""
    if task.presence is None:
        return replace(task, presence="peak") if _are_masks(task) else task
    if isinstance(task.presence, str) and task.presence == "independent":
        return replace(task, presence=None)
    return task


def least_presence(task: Task) -> float:
    """Return the presence at or below which a set stays empty, whatever it could expect.

    Without a ``zero_division`` the user's convention is unknown. Leaving out the masks that are
    more likely empty than not costs little under any convention, and gains much under most.
    """
    if task.presence is None or not task.objective.warns or task.item_limits.min_items:
        return 0.0
    is_by_peak = isinstance(task.presence, str)
    return 0.5 if _are_long(task) and (is_by_peak or _are_masks(task)) else 0.0


def _are_masks(task: Task) -> bool:
    """Whether the sets are long, and either have an image's axes or look like flattened images."""
    sets = task.sets
    if task.none_label or not _are_long(task):
        return False
    if isinstance(sets, Keyed):
        task.values.item_sets(sets)  # It refuses a storage that cannot be read by key.
        return _are_mostly_images(task, _middles_of_keys(sets))

    # Padding lays all of a case's items along its last axis.
    axes = [axis for axis in sets.item_axes if sets.shape[axis] > 1 or task.sizes is not None]
    if task.average == "micro":
        return not isinstance(task, ClassTask) and len(axes) > 1 and _is_one_image(task, axes)
    if len(axes) > 1:
        return True
    # A set along axis 0 is the rows of a table, which may well follow a daily rhythm. But a lone
    # vector whose truth may be empty, to judge by its convention, could be one flattened image.
    if axes == [0] and not (sets.count == 1 and task.objective.empty):
        return False
    return _are_mostly_images(task, _middles_of_rows(task, sets, axes[0]))


def _are_long(task: Task) -> bool:
    sets = task.sets
    longest = sets.size if isinstance(sets, Grid) else sets.sizes.max(initial=0)
    return bool(sets.count and longest >= _FEWEST_PIXELS)


def _are_mostly_images(task: Task, places: list[Index]) -> bool:
    """Take a vote among the runs of items at these places. A constant run has no say."""
    if isinstance(task, ClassTask):
        places = _in_counted_classes(task, places)
    runs = [_log_odds(run.ravel(), task.logits) for run in task.values.excerpts(places)]
    varied = [run for run in runs if len(run) >= _FEWEST_PIXELS and np.ptp(run) > 0]
    votes = [_looks_like_an_image(run) for run in varied]
    return 2 * sum(votes) > len(votes)


def _in_counted_classes(task: ClassTask, places: list[Index]) -> list[Index]:
    """Add a class to each place, taking the places and the counted classes in turns."""
    axis = task.classes.axis
    counted = np.flatnonzero(task.classes.counted).tolist() or [0]
    turns = max(len(places), min(len(counted), _EXAMINED_SETS))
    pairs = islice(zip(cycle(places), cycle(counted)), turns)
    return [(*place[:axis], channel, *place[axis:]) for place, channel in pairs]


def _is_one_image(task: Task, axes: list[int]) -> bool:
    """Whether the middle of a pooled array is a picture, rather than rows of tags."""
    shape = task.values.shape
    place = tuple(
        _middle(size, _EXAMINED_SIDE) if axis in axes[-2:] else size // 2
        for axis, size in enumerate(shape)
    )
    crop = _log_odds(task.values.excerpts([place])[0], task.logits)
    # Each tag has a rate of its own, which would make all the rows look alike.
    return _looks_like_an_image((crop - crop.mean(axis=0)).ravel())


def _middles_of_rows(task: Task, sets: Grid, along: int) -> list[Index]:
    """Return the index of a run of items in the middle of each of a few sets."""
    places: list[Index] = []
    for number in _a_few_of(np.arange(sets.count)):
        place: list[int | slice] = list(map(int, np.unravel_index(number, sets.keepdims_shape)))
        size = sets.size if task.sizes is None else int(task.sizes[place[0]])
        place[along] = _middle(size, _EXAMINED_ITEMS)
        places.append(tuple(place))
    return places


def _middles_of_keys(sets: Keyed) -> list[Index]:
    """Return the index of a run of items in the middle of each of a few long keyed sets."""
    places: list[Index] = []
    for number in _a_few_of(np.flatnonzero(sets.sizes >= _FEWEST_PIXELS)):
        start, stop = sets.offsets[number : number + 2]
        middle = _middle(stop - start, _EXAMINED_ITEMS)
        run = start + np.arange(middle.start, middle.stop)
        places.append(np.unravel_index(run if sets.order is None else sets.order[run], sets.shape))
    return places


def _a_few_of(numbers: Array) -> Array:
    count = min(len(numbers), _EXAMINED_SETS)
    return np.asarray(numbers[np.linspace(0, len(numbers) - 1, count).astype(int)])


def _middle(size: int, most: int) -> slice:
    start = max(size - most, 0) // 2
    return slice(start, min(start + most, size))


def _log_odds(values: Array, logits: bool) -> Floats:
    """Return finite log-odds. Bad values count as 0 here: the pass over all values refuses them."""
    values = np.nan_to_num(values.astype(np.float64), posinf=0, neginf=0)
    if logits:
        return values.clip(-_LARGEST_LOGIT, _LARGEST_LOGIT)
    return logit(values.clip(_EDGE, 1 - _EDGE))


def _looks_like_an_image(run: Floats) -> bool:
    """Whether items are like their neighbours, less like later ones, and then alike again.

    In a flattened image they are alike again one row further on. In a sorted list, or in a series
    that wanders, they only grow apart.
    """
    run = run - run.mean()
    next_door = np.mean(np.diff(run) ** 2)
    if not 0 < next_door < _UNRELATED * np.mean(run**2):
        return False
    # The mean squared difference at each lag, from the autocorrelation.
    lags = np.arange(1, len(run) // 4 + 1)
    products = np.fft.irfft(np.abs(np.fft.rfft(run, 2 * len(run))) ** 2)[lags]
    squares = np.cumsum(run**2)
    squared_differences = squares[-1 - lags] + squares[-1] - squares[lags - 1] - 2 * products
    apart = squared_differences / (len(run) - lags)
    return bool(np.any(np.maximum(apart, next_door) < _ALIKE * np.maximum.accumulate(apart)))
