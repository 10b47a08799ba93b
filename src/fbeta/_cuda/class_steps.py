"""From the counts of one pass to the rule for the next (docs/math.md, "Exclusive classes").

A program has all the classes of one set. It updates their state in place, so it must be one warp:
a second could read what the first had already written.
"""

import triton
import triton.language as tl

from fbeta._cuda.arithmetic import INFINITY
from fbeta._cuda.band import TIE
from fbeta._cuda.classes import TP_UNIT
from fbeta._cuda.problem import EMPTY, HIT, B
from fbeta._cuda.table import CHANCE, MASS, SQUARES, WIDTH, own_set

# What each class stands to gain: its weight in the mean, and the score that it must reach.
WORTH, BAR = map(tl.constexpr, range(2))
_STEP_SIZES = tl.constexpr(24)
_CONVERGED = tl.constexpr(1e-7)


@triton.jit
def _own_classes(classes, HEIGHT: tl.constexpr):
    """Their numbers among all sets' classes, and which exist. The rest repeat the last."""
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
    return units.to(tl.float64) * TP_UNIT, predicted.to(tl.float64)


@triton.jit
def _scores(tp, predicted, mass, constants, JACCARD: tl.constexpr):
    """Each class's score on its expected counts, and the denominator of that."""
    # A hit means that the class has a positive, however unlikely that was.
    denominator = predicted + tl.load(constants + B) * tl.maximum(mass, 1.0)
    if JACCARD:
        denominator -= tp
    return tl.load(constants + HIT) * tp / denominator, denominator


@triton.jit
def _gradient(score, denominator, worth, is_open, constants, JACCARD: tl.constexpr):
    """As a rule whose largest scale is 1, which keeps it within the range of float32."""
    slope = tl.where(is_open, worth / denominator, 0.0)
    scale = slope * (tl.load(constants + HIT) + (score if JACCARD else 0.0))
    largest = tl.where(tl.max(scale) > 0, tl.max(scale), 1.0)
    return scale / largest, tl.where(is_open, slope * score / largest, INFINITY)


@triton.jit
def judge_presence(
    table, constants, presence, hopes, is_kept, classes, JACCARD: tl.constexpr, HEIGHT: tl.constexpr
):
    """What each class may hope for if it is predicted, and whether that beats staying empty."""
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
def set_stakes(
    table, constants, presence, counted, is_kept, stakes, rule, classes, HEIGHT: tl.constexpr
):
    """The stakes, and the rule of argmax among the kept classes. Without `is_kept`, all are."""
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
def take_damped_step(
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
def take_best_step(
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
    """A Frank-Wolfe step with a line search. It keeps the best single rule, with its scores."""
    if tl.load(search.is_done + own_set()):
        return
    numbers, exists = _own_classes(classes, HEIGHT)
    scale, offset = _load_pair(rule, numbers)
    is_open = exists & (offset < INFINITY)
    worth = tl.where(is_open, tl.load(stakes + 2 * numbers + WORTH), 0.0)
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
