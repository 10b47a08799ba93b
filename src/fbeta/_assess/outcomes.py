"""A prediction's hits and errors, and the independent units in which they were drawn.

Where each set lies within one unit, such as an image or a key, the score is a mean of independent
terms. Where sets span units, as a label spans rows, each set's score is a ratio of
sums over its `Items`. docs/uncertainty.md has the rules.
"""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fbeta._calibration.sample import sums
from fbeta._core.arrays import (
    as_array,
    as_numbers,
    column_names,
    is_lazy,
    is_sparse,
    match_columns,
)
from fbeta._core.classes import counted_classes, encode_classes, parse_classes
from fbeta._core.columns import as_vector
from fbeta._core.keys import factorize
from fbeta._core.labels import is_positive
from fbeta._core.measure import Measure
from fbeta._core.messages import argument
from fbeta._core.sets import parse_axes
from fbeta._core.sparse import as_csr
from fbeta._core.truth import parse_weights
from fbeta._core.types import Array, Axis, Data, Floats, Ints
from fbeta._scoring.counts import Counts

TP, FP, FN = range(3)
_LIGHTEST = 1e-50


@dataclass(frozen=True)
class Items:
    """The items that are positive in truth or prediction. True negatives change no score."""

    units: Ints
    sets: Ints
    kinds: Ints  # TP, FP or FN.
    weights: Floats
    missed: Floats  # For each set, positives without a row. Each is a unit of its own.

    def hits_and_errors(self, measure: Measure) -> tuple[Floats, Floats]:
        """What each item adds to the two terms of ``score = hits / (hits + errors)``."""
        amounts = self.weights * costs(measure)[self.kinds]
        return amounts * (self.kinds == TP), amounts * (self.kinds != TP)


def costs(measure: Measure) -> Floats:
    """What an item of each kind adds to the score's denominator."""
    return np.array([1 if measure.jaccard else 1 + measure.b, 1, measure.b], np.float64)


def set_shares(counts: Counts) -> Floats:
    """Each set's share of the mean."""
    weights = np.ones(len(counts.tp)) if counts.set_weights is None else counts.set_weights
    return weights / (weights.sum() or 1)


def parse_groups(groups: Data, rows: int) -> Ints | None:
    """Each row's group, numbered from 0."""
    if groups is None:
        return None
    given = as_array(as_vector(groups, "groups"), "groups")
    if given.shape != (rows,):
        raise ValueError(f"groups needs a key for each of {rows} rows, not the shape {given.shape}")
    keys, codes = factorize(given, "groups")
    if len(keys) == 1:
        raise ValueError(
            f"{argument('groups')} has a single key, so there is nothing to tell how groups vary"
        )
    return codes


def with_safe_squares(sample_weight: Data, missed_positives: Data) -> Data:
    """The weights, scaled up if their squares would vanish. No score depends on their scale."""
    if sample_weight is None or is_lazy(sample_weight):
        return sample_weight
    weights = parse_weights(sample_weight, len(sample_weight))
    assert weights is not None
    if not 0 < weights.max(initial=0).item() < _LIGHTEST:
        return sample_weight
    if np.any(missed_positives):
        raise ValueError(
            f"each of {argument('missed_positives')} weighs 1, but the heaviest row only "
            f"{weights.max():g}; scale {argument('sample_weight')} up"
        )
    return weights / weights.max()


def set_axes_of(ndim: int, average: str, axis: Axis, *, exclusive: bool) -> tuple[int, ...]:
    """The axes of `y_true` along which one set follows another."""
    if axis is not None:
        return tuple(each for each in range(ndim) if each not in parse_axes(axis, ndim))
    return () if exclusive else {"macro": (1,), "weighted": (1,), "samples": (0,)}.get(average, ())


class Design:
    """How the items of `y_true` fall into sets and units, under the keywords of `score`."""

    def __init__(self, y_true: Data, groups: Data, keywords: Mapping[str, Any]) -> None:
        self.y_true, self.keywords = y_true, keywords
        self.shape: tuple[int, ...] = tuple(np.shape(y_true))
        self.groups = parse_groups(groups, self.shape[0])
        average, axis, by = (keywords[name] for name in ("average", "axis", "by"))
        self.exclusive = (len(self.shape) == 1 and average != "binary") or any(
            keywords[name] is not None for name in ("classes", "ignore_class")
        )
        self.keys = None if by is None else factorize(as_array(by, "by"), "by")[1]
        self.set_axes = set_axes_of(len(self.shape), average, axis, exclusive=self.exclusive)

    @property
    def plain(self) -> bool:
        """Whether there is one set of independent items of equal weight."""
        extras = self.groups, self.keys, self.keywords["sample_weight"]
        return len(self.shape) == 1 and not self.exclusive and all(e is None for e in extras)

    def units_of_sets(self, count: int) -> Ints | None:
        """The unit of each of `count` sets, or None if sets span units."""
        if self.keys is None:
            if 0 not in self.set_axes:
                return None
            units = np.arange(self.shape[0]) if self.groups is None else self.groups
        else:
            units = np.arange(self.keys.max(initial=-1) + 1)
            if self.groups is not None:
                groups = self.groups.reshape(-1, *[1] * (self.keys.ndim - 1))
                units[self.keys] = groups
                if (units[self.keys] != groups).any():
                    return None
        return np.repeat(units, count // max(1, len(units)))

    def row_weights(self) -> Floats | None:
        """The user's weights."""
        given = self.keywords["sample_weight"]
        return (
            None if given is None else as_numbers(given, "sample_weight").astype(np.float64).ravel()
        )

    def items(self, y_pred: Data, counts: Counts) -> Items:
        """The items behind `counts`, which `score` has already checked."""
        if self.exclusive:
            true, predicted, classes = self._class_positives(y_pred)
        else:
            (true, predicted), classes = self._binary_positives(y_pred), 1
        found = np.isin(true, predicted, assume_unique=True)
        false = predicted[~np.isin(predicted, true, assume_unique=True)]
        kinds = np.concatenate([np.where(found, TP, FN), np.full(len(false), FP)])
        flat, label = np.divmod(np.concatenate([true, false]), classes)
        place = np.unravel_index(flat, self.shape) if len(flat) else (flat,) * len(self.shape)

        sets = np.zeros_like(flat) if self.keys is None else self.keys.reshape(-1)[flat]
        for axis in self.set_axes:
            sets = sets * self.shape[axis] + place[axis]
        if self.keywords["average"] != "micro":
            sets = sets * classes + label
        weights = np.ones(len(flat)) if (given := self.row_weights()) is None else given[place[0]]
        seen = sums(sets, weights * (kinds == FN), len(counts.fn))
        missed = np.where(np.isclose(counts.fn, seen, rtol=1e-6, atol=0), 0, counts.fn - seen)
        units = place[0] if self.groups is None else self.groups[place[0]]
        return Items(units, sets, kinds, weights, missed)

    def _binary_positives(self, y_pred: Data) -> tuple[Ints, Ints]:
        """The flat positions of the true and of the predicted positives, in `y_pred`'s order."""
        pos_label = self.keywords["pos_label"]
        truth, predicted = _as_matrix(self.y_true, "y_true"), _as_matrix(y_pred, "y_pred")
        truth = match_columns(truth, column_names(self.y_true), column_names(y_pred), "y_true")
        says_positive = predicted.dtype == bool and pos_label != 0
        return _positions(truth, pos_label), _positions(predicted, says_positive or pos_label)

    def _class_positives(self, y_pred: Data) -> tuple[Ints, Ints, int]:
        """As `_binary_positives`, with a last axis of the classes that count, and its length."""
        given = self.keywords["classes"]
        classes, labels = encode_classes(
            None if given is None else parse_classes(given),
            y_true=as_array(self.y_true, "y_true"),
            y_pred=as_array(y_pred, "y_pred"),
        )
        counted = counted_classes(classes, self.keywords["ignore_class"])
        rank, count = np.cumsum(counted) - 1, max(1, int(counted.sum()))
        starts = np.arange(math.prod(self.shape)) * count
        true, predicted = ((starts + rank[y.ravel()])[counted[y.ravel()]] for y in labels)
        return true, predicted, count


def _as_matrix(data: Data, name: str) -> Any:
    return as_csr(data, name) if is_sparse(data) else as_array(data, name)


def _positions(labels: Any, pos_label: Hashable) -> Ints:
    if not is_sparse(labels):
        return np.flatnonzero(is_positive(labels, pos_label))
    entries = labels.tocoo()
    flat: Array = entries.row.astype(np.int64) * labels.shape[1] + entries.col
    return flat[is_positive(entries.data, pos_label)]
