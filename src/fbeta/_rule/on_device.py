"""Thresholds, and scales with offsets, for a tensor on a CUDA device. Both compare in float64."""

from typing import TYPE_CHECKING, Any

import numpy as np

from fbeta import _cuda
from fbeta._core.sets import Grid
from fbeta._core.types import Data, Floats
from fbeta._data.backends.cuda import Cuda
from fbeta._data.checks import check_finite
from fbeta._data.classes import ClassAxis

if TYPE_CHECKING:
    from fbeta._rule.rule import Rule

_TRIAL_ITEMS = 3000


def mark_on_device(scores: Cuda, thresholds: Floats) -> Data:
    """The items from their threshold up."""
    # Without an axis, the thresholds would be rounded to the precision of the scores.
    marks = scores.tensor >= scores.upload(np.atleast_1d(thresholds))
    _check_finite(scores)
    return marks


def classify_on_device(rule: "Rule", scores: Cuda, axis: ClassAxis) -> Data:
    """Each item's position among the classes; None if it takes the host."""
    # The items after the class axis are already contiguous for each class; but not if they are few.
    shape = axis.item_shape(scores.shape)
    sets = Grid(shape, tuple(range(axis.position, len(shape))))
    if sets.size < _cuda.FEWEST_ITEMS:
        sets = Grid.whole(shape)
    if sets.size > _cuda.MOST_ITEMS or len(rule.labels) > _cuda.MOST_CLASSES:
        return None
    rows = _cuda.class_rows(scores.tensor, axis.position, sets)
    pairs = np.column_stack([np.asarray(rule.scale), np.asarray(rule.offset)])
    for_each_set = scores.upload(pairs.astype(np.float64)).repeat(sets.count, 1, 1)
    with scores.falling_back():
        scores.check_kernels(_rules_agree, rows.dtype, len(rule.labels), rule.logits)
        codes = _cuda.apply_rule(rows, for_each_set, exactly=True, logits=rule.logits)
        _check_finite(scores)
        return _cuda.unrow(codes, sets)
    return None


def _rules_agree(device: Any, dtype: Any, classes: int, logits: bool) -> bool:
    """On random scores, under a random scale and offset for each class."""
    rng = np.random.default_rng(0)
    scores = Cuda.made_of(rng.random((2, classes, _TRIAL_ITEMS)), device, dtype)
    pairs = rng.uniform([0.8, 0], [1, 0.1 / classes], (2, classes, 2))
    codes = _cuda.apply_rule(scores.tensor, scores.upload(pairs), exactly=True, logits=logits)
    p = scores.array.astype(np.float64)
    if logits:
        p = np.exp(p) / np.exp(p).sum(axis=1, keepdims=True)
    hosts = (pairs[..., :1] * p - pairs[..., 1:]).argmax(axis=1)
    return np.array_equal(scores.fetch(codes)[0], hosts)


def _check_finite(scores: Cuda) -> None:
    if not np.isfinite(scores.fetch(*_cuda.extremes(scores.tensor), with_sample=True)).all():
        check_finite(scores, scores.name)
