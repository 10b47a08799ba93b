"""Finding and applying a rule for each set's classes (docs/math.md, "Exclusive classes").

A *rule* gives each item the class with the highest ``scale * p - offset``. It is float64, by set
and class, with the scale and the offset on its last axis. An infinite offset bars a class, which is
then not read. Scores are contiguous, by set, class and item.

*Passes* over the items alternate with *steps* that turn their counts into the next rule. The number
of both is fixed, so they are all queued without a wait. A step's program has all the classes of one
set, and updates their state in place. So it must be one warp: a second could read what the first
had already written.
"""

from typing import NamedTuple

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from fbeta._core.devices import upload
from fbeta._core.types import Bools, Floats, Ints
from fbeta._cuda import launching
from fbeta._cuda.launching import INFINITY, TIE, launch, own_part, own_set, parts_of, power_of_two
from fbeta._cuda.selection_scores import score_selections
from fbeta._cuda.set_table import (
    CHANCE,
    EMPTY,
    HIT,
    MASS,
    PEAK,
    SQUARES,
    WIDTH,
    B,
    DeviceCriterion,
    summarise,
)

# A tile holds all the classes of its items.
MOST_CLASSES = 512
# A tile has at least so many items, which make a whole line of the cache for each class.
FEWEST_ITEMS = 32
# Programs add their true positives as whole multiples of this, so their order does not matter.
_TP_UNIT = tl.constexpr(2.0**-24)
_VALUES_A_WARP = 512

# What each class stands to gain: its weight in the mean, and the score that it must reach.
_WORTH, _BAR = map(tl.constexpr, range(2))
_STEP_SIZES = tl.constexpr(24)
_CONVERGED = tl.constexpr(1e-7)


class DeviceClasses(NamedTuple):
    """The classes of each set, and what is known of them before any item is shared."""

    p: Tensor  # By set, class and item.
    table: Tensor  # With a row for each class of each set.
    criterion: DeviceCriterion
    presence: Tensor  # In the order of the table's rows, and contiguous.
    counted: Tensor  # For each class, whether it counts towards the mean.

    @classmethod
    def of(
        cls,
        p: Tensor,
        criterion: DeviceCriterion,
        counted: Bools,
        presence: Floats | str | None = None,
    ) -> "DeviceClasses":
        """Summarise the classes. `presence` is an array, "peak", or None for independence."""
        table = summarise(p.flatten(0, 1), criterion)
        if isinstance(presence, np.ndarray):
            chances = upload(presence, p.device)
        else:
            chances = table[:, (CHANCE if presence is None else PEAK).value].contiguous()
        return cls(p, table, criterion, chances, upload(counted, p.device))

    def score(self, rules: list[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        """Return a table by rule, set and class, and the labels and marks of the last rule."""
        tables = self.table.repeat(len(rules), 1, 1)
        rows = self.p.flatten(0, 1)
        marks = torch.empty_like(self.p, dtype=torch.bool)
        for rule, table in zip(rules, tables.unbind(), strict=True):
            labels = apply_rule(self.p, rule, marks=marks)
            is_open = rule.view(-1, 2)[:, 1] < torch.inf
            score_selections(rows, table, self.criterion, marks.flatten(0, 1), is_open)
        return tables.unflatten(1, self.p.shape[:2]), labels, marks

    def pairs(self, *leading: int, dtype: torch.dtype = torch.float64) -> Tensor:
        """Allocate two zeros for each class of each set."""
        return self.p.new_zeros((*leading, *self.p.shape[:2], 2), dtype=dtype)

    def run(self, kernel: object, *arguments: object) -> None:
        """Launch a step, with one warp for each set."""
        constants, _ = self.criterion.constants(self.p)
        sets, classes, _ = self.p.shape
        height = power_of_two(classes)
        # Fused, a sum could differ between lanes in its last digit, and they would branch apart.
        options = {"HEIGHT": height, "num_warps": 1, "enable_fp_fusion": False}
        launch(kernel, (sets,), self.table, constants, *arguments, **options)

    def start(self, is_kept: Tensor | None) -> tuple[Tensor, Tensor]:
        """Return the stakes, and the rule of argmax among the kept classes and any fallback."""
        stakes, rule = self.pairs(2).unbind()
        self.run(_set_stakes, self.presence, self.counted, is_kept, stakes, rule, self.p.shape[1])
        return stakes, rule


def probably_present(device_classes: DeviceClasses, typical_score: float) -> Tensor:
    """Find the classes that might do better predicted than empty.

    Where sets are left out of the mean, one imagined case of a `typical_score` joins the batch.
    """
    objective = device_classes.criterion.objective
    sets, classes, _ = device_classes.p.shape
    presence = device_classes.presence.view(sets, classes)
    hopes = torch.empty_like(presence)
    is_kept = torch.empty_like(presence, dtype=torch.bool)
    device_classes.run(_judge_presence, presence, hopes, is_kept, classes, objective.over_union)
    if not objective.skips_undefined:
        return is_kept
    # A class that is left out is as good as the mean of the rest: first of its case, then of all.
    presence = presence * device_classes.counted
    within_case, case_means = _best_mean(hopes * device_classes.counted, presence)
    case_presence = 1 - (1 - presence).prod(dim=1)
    cases, _ = _best_mean(case_means.T, case_presence[None], typical_score, 1)
    return within_case & cases.T


def _best_mean(
    if_predicted: Tensor, presence: Tensor, total: float = 0.0, count: int = 0
) -> tuple[Tensor, Tensor]:
    """Return the sets of each row that maximise the expected total over the count, and that mean.

    A set counts if it is predicted or present, so the best are the first by gain over cost. The
    `total` and the `count` start from those given.
    """
    costs = 1 - presence
    order = (if_predicted / costs).nan_to_num(0.0).argsort(dim=1, descending=True)
    least_count = count + presence.sum(dim=1, keepdim=True)
    totals = total + if_predicted.gather(1, order).cumsum(dim=1)
    counts = least_count + costs.gather(1, order).cumsum(dim=1)
    mean = (totals / counts).amax(dim=1, keepdim=True).fmax(total / least_count)
    return if_predicted * (1 - TIE.value) > costs * mean, mean


def find_by_sharing(
    device_classes: DeviceClasses, is_kept: Tensor, step_sizes: list[float], review: int
) -> Tensor:
    """Return the rule after some damped steps. At step `review`, classes below their bar go."""
    stakes, rule = device_classes.start(is_kept)
    mixture = device_classes.pairs()
    classes = device_classes.p.shape[1]
    jaccard = device_classes.criterion.objective.over_union
    each_counts = device_classes.pairs(len(step_sizes), dtype=torch.int64).unbind()
    for step, (size, counts) in enumerate(zip(step_sizes, each_counts, strict=True)):
        _add_expected_counts(device_classes.p, rule, counts)
        state = stakes, counts, mixture, rule
        device_classes.run(_take_damped_step, *state, classes, size, int(step == review), jaccard)
    return rule


def find_by_gradient(device_classes: DeviceClasses, steps: int) -> tuple[list[Tensor], Tensor]:
    """Return argmax, the gradient's best rule, and that without the classes that do better empty.

    Also return how far each set's rules are behind a mixture, as they are when items are tied.
    """
    stakes, argmax = device_classes.start(None)
    search = _follow_gradient(device_classes, stakes, argmax.clone(), steps)
    rules = [argmax, search.best_rule]
    gaps = search.means.diff()
    if device_classes.criterion.objective.empty:
        has_worth = stakes[..., _WORTH.value] > 0
        beats_empty = has_worth & (search.best_scores > stakes[..., _BAR.value])
        is_kept = beats_empty | ~device_classes.counted
        is_dropped = ~is_kept & is_kept.any(dim=1, keepdim=True)
        among_kept = argmax.clone()
        among_kept[..., 1].masked_fill_(is_dropped, torch.inf)
        search = _follow_gradient(device_classes, stakes, among_kept, steps)
        rules.append(search.best_rule)
        gaps = torch.maximum(gaps, search.means.diff())
    return rules, gaps


class _GradientSearch(NamedTuple):
    """The state of the Frank-Wolfe method in each set. Its kernel takes it whole."""

    mixture: Tensor
    best_rule: Tensor
    best_scores: Tensor
    means: Tensor  # For each set: the mean score of the best rule, and of the mixture.
    is_done: Tensor


def _follow_gradient(
    device_classes: DeviceClasses, stakes: Tensor, rule: Tensor, steps: int
) -> _GradientSearch:
    """Queue all the steps. Those of a set that has converged read nothing."""
    p = device_classes.p
    sets, classes, _ = p.shape
    search = _GradientSearch(
        mixture=device_classes.pairs(),
        best_rule=device_classes.pairs(),
        best_scores=p.new_empty((sets, classes), dtype=torch.float64),
        means=p.new_zeros((sets, 2), dtype=torch.float64),
        is_done=p.new_zeros(sets, dtype=torch.bool),
    )
    jaccard = device_classes.criterion.objective.over_union
    for step, counts in enumerate(device_classes.pairs(1 + steps, dtype=torch.int64).unbind()):
        _add_expected_counts(p, rule, counts, search.is_done)
        device_classes.run(_take_best_step, stakes, counts, search, rule, classes, step, jaccard)
    return search


def pick_rules(rules: list[Tensor], picks: Ints) -> Tensor:
    """Assemble one rule, in which each set has its part of the rule that it picks."""
    index = upload(picks, rules[0].device).view(1, -1, 1, 1).expand(1, *rules[0].shape)
    return torch.stack(rules).gather(0, index)[0]


# The steps.


@triton.jit
def _judge_presence(
    table, constants, presence, hopes, is_kept, classes, JACCARD: tl.constexpr, HEIGHT: tl.constexpr
):
    """Store what each class may hope for if it is predicted, and whether that beats none."""
    numbers, exists = _own_classes(classes, HEIGHT)
    entry = table + numbers * WIDTH
    mass = tl.load(entry + MASS)
    sharpness = tl.where(mass > 0, tl.load(entry + SQUARES) / mass, 0.0)
    hits = tl.load(constants + HIT) * sharpness
    best = hits / (hits + tl.minimum(tl.load(constants + B), 1.0) * (1 - sharpness))
    chance = tl.load(entry + CHANCE)
    q = tl.load(presence + numbers)
    hope = q * tl.where(chance > 0, tl.minimum(best / chance, 1.0), 0.0)
    tl.store(hopes + numbers, hope, exists)
    tl.store(is_kept + numbers, hope * (1 - TIE) > (1 - q) * tl.load(constants + EMPTY), exists)


@triton.jit
def _set_stakes(
    table, constants, presence, counted, is_kept, stakes, rule, classes, HEIGHT: tl.constexpr
):
    """Store the stakes, and the rule of argmax among the kept classes: by default, all."""
    numbers, exists = _own_classes(classes, HEIGHT)
    own = tl.arange(0, HEIGHT)
    entry = table + numbers * WIDTH
    chance = tl.load(entry + CHANCE)
    q = tl.load(presence + numbers)
    boost = tl.where(chance > 0, q / chance, 1.0)
    counts = tl.load(counted + own, exists, other=1) != 0
    bar = tl.where(boost > 0, tl.load(constants + EMPTY) * (1 - q) / boost, 0.0)
    is_open = exists
    if is_kept is not None:
        # Every item needs a class: one that does not count, or else the largest.
        is_largest = own == tl.argmax(tl.where(exists, tl.load(entry + MASS), -1.0), 0)
        is_fallback = tl.where(tl.min(counts.to(tl.int32)) > 0, is_largest, ~counts)
        is_open = (tl.load(is_kept + numbers) != 0) | is_fallback
        bar = tl.where(is_fallback, 0.0, bar)
    _store_pair(stakes, numbers, tl.where(counts, boost, 0.0), bar, exists)
    _store_pair(rule, numbers, 1.0, tl.where(is_open, 0.0, INFINITY), exists)


@triton.jit(do_not_specialize=["reviews"])
def _take_damped_step(
    table,
    constants,
    stakes,
    counts,
    mixture,
    rule,
    classes,
    step_size,
    reviews,
    JACCARD: tl.constexpr,
    HEIGHT: tl.constexpr,
):
    """Blend the counts into the mixture. If it `reviews`, drop the classes below their bar."""
    numbers, exists = _own_classes(classes, HEIGHT)
    new_tp, new_predicted = _load_counts(counts, numbers)
    tp, predicted = _load_pair(mixture, numbers)
    tp += step_size * (new_tp - tp)
    predicted += step_size * (new_predicted - predicted)
    mass = tl.load(table + numbers * WIDTH + MASS)
    score, denominator = _scores(tp, predicted, mass, constants, JACCARD)
    worth, bar = _load_pair(stakes, numbers)
    is_open = exists & (tl.load(rule + 2 * numbers + 1) < INFINITY)
    if reviews:
        is_open &= score >= bar
    scale, offset = _gradient(score, denominator, worth, is_open, constants, JACCARD)
    _store_pair(mixture, numbers, tp, predicted, exists)
    _store_pair(rule, numbers, scale, offset, exists)


@triton.jit(do_not_specialize=["step"])
def _take_best_step(
    table,
    constants,
    stakes,
    counts,
    search,
    rule,
    classes,
    step,
    JACCARD: tl.constexpr,
    HEIGHT: tl.constexpr,
):
    """Take a Frank-Wolfe step with a line search. Keep the best single rule, and its scores."""
    if tl.load(search.is_done + own_set()):
        return
    numbers, exists = _own_classes(classes, HEIGHT)
    scale, offset = _load_pair(rule, numbers)
    is_open = exists & (offset < INFINITY)
    worth = tl.where(is_open, tl.load(stakes + 2 * numbers + _WORTH), 0.0)
    shares = worth / tl.where(tl.sum(worth) > 0, tl.sum(worth), 1.0)
    mass = tl.load(table + numbers * WIDTH + MASS)
    new_tp, new_predicted = _load_counts(counts, numbers)
    new_scores, _ = _scores(new_tp, new_predicted, mass, constants, JACCARD)
    value = tl.sum(shares * new_scores)
    best_value, last_value = _load_pair(search.means, own_set())
    if (step == 0) | (value > best_value):
        best_value = value
        _store_pair(search.best_rule, numbers, scale, offset, exists)
        tl.store(search.best_scores + numbers, new_scores, exists)

    tp, predicted = _load_pair(search.mixture, numbers)
    mixture_value = value
    best_size = tl.full([], 1.0, tl.float64)
    size = best_size
    for _size in range(1, tl.where(step == 0, 0, _STEP_SIZES)):
        size *= 0.5**0.5
        blend_tp = tp + size * (new_tp - tp)
        blend_predicted = predicted + size * (new_predicted - predicted)
        blend_scores = _scores(blend_tp, blend_predicted, mass, constants, JACCARD)[0]
        blend_value = tl.sum(shares * blend_scores)
        best_size = tl.where(blend_value > mixture_value, size, best_size)
        mixture_value = tl.maximum(blend_value, mixture_value)
    tp += best_size * (new_tp - tp)
    predicted += best_size * (new_predicted - predicted)
    score, denominator = _scores(tp, predicted, mass, constants, JACCARD)
    scale, offset = _gradient(score, denominator, worth, is_open, constants, JACCARD)
    _store_pair(search.mixture, numbers, tp, predicted, exists)
    _store_pair(rule, numbers, scale, offset, exists)
    _store_pair(search.means, own_set(), best_value, mixture_value, None)
    if (step > 0) & (mixture_value < last_value + _CONVERGED):
        tl.store(search.is_done + own_set(), 1)


@triton.jit
def _own_classes(classes, HEIGHT: tl.constexpr):
    """Return their numbers among all sets' classes, and which exist. The rest repeat the last."""
    own = tl.arange(0, HEIGHT)
    return own_set() * classes + tl.minimum(own, classes - 1), own < classes


@triton.jit
def _load_pair(pairs, numbers):
    return tl.load(pairs + 2 * numbers), tl.load(pairs + 2 * numbers + 1)


@triton.jit
def _store_pair(pairs, numbers, first, second, mask):
    tl.store(pairs + 2 * numbers, first, mask)
    tl.store(pairs + 2 * numbers + 1, second, mask)


@triton.jit
def _load_counts(counts, numbers):
    units, predicted = _load_pair(counts, numbers)
    return units.to(tl.float64) * _TP_UNIT, predicted.to(tl.float64)


@triton.jit
def _scores(tp, predicted, mass, constants, JACCARD: tl.constexpr):
    """Return each class's score on its expected counts, and the denominator of that score."""
    # A hit means that the class has a positive, however unlikely that was.
    denominator = predicted + tl.load(constants + B) * tl.maximum(mass, 1.0)
    if JACCARD:
        denominator -= tp
    return tl.load(constants + HIT) * tp / denominator, denominator


@triton.jit
def _gradient(score, denominator, worth, is_open, constants, JACCARD: tl.constexpr):
    """Return the gradient as a rule. Its largest scale is 1, to stay in the range of float32."""
    slope = tl.where(is_open, worth / denominator, 0.0)
    scale = slope * (tl.load(constants + HIT) + (score if JACCARD else 0.0))
    largest = tl.where(tl.max(scale) > 0, tl.max(scale), 1.0)
    return scale / largest, tl.where(is_open, slope * score / largest, INFINITY)


# The passes.


def apply_rule(
    scores: Tensor,
    rule: Tensor,
    *,
    marks: Tensor | None = None,
    exactly: bool = False,
    logits: bool = False,
) -> Tensor:
    """Return each item's class: of equals, the first. `marks` gets the same as booleans by class.

    `exactly` computes in float64. `logits` takes the softmax first.
    """
    tiles = _ClassTiles.of(scores)
    labels = scores.new_empty((len(scores), scores.shape[2]), dtype=torch.int64)
    form = *tiles.arguments, exactly, logits
    # The host rounds the product before it subtracts, and a tie must fall the same way.
    options = {"num_warps": tiles.warps, "enable_fp_fusion": not exactly}
    launch(_apply_rule, tiles.grid, scores, rule, labels, marks, *form, **options)
    return labels


def _add_expected_counts(
    p: Tensor, rule: Tensor, counts: Tensor, is_done: Tensor | None = None
) -> None:
    """Add each class's expected true positives and its predictions to the int64 `counts`."""
    tiles = _ClassTiles.of(p)
    others = rule, counts, is_done, *tiles.arguments
    launch(_count_expected, tiles.grid, p, *others, num_warps=tiles.warps)


class _ClassTiles(NamedTuple):
    grid: tuple[int, int]
    arguments: tuple[int, ...]  # Both kernels take these after their tensors.
    warps: int

    @classmethod
    def of(cls, scores: Tensor) -> "_ClassTiles":
        tiling = launching.TILING
        sets, classes, size = scores.shape
        height = power_of_two(classes)
        width = max(tiling.class_tile // height, FEWEST_ITEMS)
        grid, span = parts_of(sets, size, width, tiling.programs)
        warps = min(max(height * width // _VALUES_A_WARP, 1), 16)
        return cls(grid, (classes, size, span, height, width), warps)


@triton.jit
def _load_rule(rule, classes, HEIGHT: tl.constexpr):
    """Return each class's number, its number among all sets' classes, its scale and its offset."""
    own = tl.arange(0, HEIGHT)[:, None]
    numbers = own_set() * classes + own
    scale = tl.load(rule + 2 * numbers, own < classes, other=0.0)
    return own, numbers, scale, tl.load(rule + 2 * numbers + 1, own < classes, other=INFINITY)


@triton.jit
def _apply_rule(
    scores,
    rule,
    labels,
    marks,
    classes,
    size,
    span,
    HEIGHT: tl.constexpr,
    TILE_ITEMS: tl.constexpr,
    EXACTLY: tl.constexpr,
    LOGITS: tl.constexpr,
):
    precision: tl.constexpr = tl.float64 if EXACTLY else tl.float32
    own, numbers, scale, offset = _load_rule(rule, classes, HEIGHT)
    start, stop, _ = own_part(size, span)
    for first in range(start, stop, TILE_ITEMS):
        # With longer runs for the marks' bytes, a thread would hold fewer of an item's classes.
        places = tl.max_contiguous(first + tl.arange(0, TILE_ITEMS), 4)
        cells = numbers * size + places[None, :]
        is_inside = places[None, :] < stop
        is_needed = own < classes if LOGITS else offset < INFINITY
        p = tl.load(scores + cells, is_inside & is_needed, other=0.0)
        p = p.to(tl.float32).to(precision)
        if LOGITS:
            p = tl.where(own < classes, p, -INFINITY)
            p = tl.exp(p - tl.max(p, 0)[None, :])
            p /= tl.sum(p, 0)[None, :]
        # NaN is refused later. Until then it must not give a class that does not exist.
        label = tl.minimum(
            tl.argmax(scale.to(precision) * p - offset.to(precision), 0), classes - 1
        )
        tl.store(labels + own_set() * size + places, label, places < stop)
        if marks is not None:
            tl.store(marks + cells, own == label[None, :], is_inside & (own < classes))


@triton.jit
def _count_expected(
    scores,
    rule,
    counts,
    is_done,
    classes,
    size,
    span,
    HEIGHT: tl.constexpr,
    TILE_ITEMS: tl.constexpr,
):
    own, numbers, scale, offset = _load_rule(rule, classes, HEIGHT)
    start, stop, _ = own_part(size, span)
    if is_done is not None:
        stop = tl.where(tl.load(is_done + own_set()), start, stop)
    tp = tl.zeros([HEIGHT, TILE_ITEMS], tl.float32)
    predicted = tl.zeros([HEIGHT, TILE_ITEMS], tl.int32)
    for first in range(start, stop, TILE_ITEMS):
        places = first + tl.arange(0, TILE_ITEMS)[None, :]
        is_read = (places < stop) & (offset < INFINITY)
        p = tl.load(scores + numbers * size + places, is_read, other=0.0).to(tl.float32)
        label = tl.argmax(scale.to(tl.float32) * p - offset.to(tl.float32), 0)
        is_won = is_read & (own == label[None, :])
        tp += tl.where(is_won, p, 0.0)
        predicted += is_won.to(tl.int32)
    won = tl.sum(predicted, 1, keep_dims=True).to(tl.int64)
    units = (tl.sum(tp, 1, keep_dims=True).to(tl.float64) / _TP_UNIT + 0.5).to(tl.int64)
    tl.atomic_add(counts + 2 * numbers, units, won > 0, sem="relaxed")
    tl.atomic_add(counts + 2 * numbers + 1, won, won > 0, sem="relaxed")
