"""Labelled scores, in a form that can be cut into folds and put together again."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fbeta._assess.folds import deal
from fbeta._assess.outcomes import parse_groups, set_axes_of, with_safe_squares
from fbeta._core.arrays import (
    as_array,
    as_numbers,
    check_same_index,
    column_names,
    dimensions,
    is_lazy,
    is_sparse,
    match_columns,
)
from fbeta._core.class_scores import ClassScores, has_classes
from fbeta._core.classes import counted_classes
from fbeta._core.columns import as_vector, pair_as_vectors
from fbeta._core.forks import postponing_forks
from fbeta._core.keys import factorize
from fbeta._core.labels import binary_labels, is_positive
from fbeta._core.messages import argument
from fbeta._core.messages import quietly as quietly
from fbeta._core.scalars import check_integer
from fbeta._core.sparse import as_csr, keep_entries
from fbeta._core.truth import parse_labelled, parse_weights
from fbeta._core.types import Array, Axis, Bools, Data, Floats, Ints
from fbeta._thresholds.exclusive import encode_truth


@dataclass(frozen=True)
class Study:
    """The data of a call, with rows on the first axis and any classes on the last."""

    truth: Any  # Boolean, or positions on the axis of classes.
    scores: Any
    average: str
    axis: Axis
    keys: Ints | None  # The user's ``by``, numbered.
    weights: Array | None
    missed: Floats | None
    groups: Ints | None
    classes: int = 0  # How many exclusive classes there are.
    ignored: int | None = None

    @classmethod
    def parse(
        cls,
        y_true: Data,
        scores: Data,
        groups: Data,
        *,
        average: str = "binary",
        axis: Axis = None,
        by: Data = None,
        class_axis: int | None = None,
        classes: Data = None,
        ignore_class: Hashable = None,
        pos_label: Hashable = None,
        sample_weight: Data = None,
        missed_positives: Data = 0,
    ) -> Self:
        """Check and convert the arguments of `tune` that describe the data."""
        if is_lazy(y_true) or is_lazy(scores):
            raise TypeError("cross-validation needs y_true and scores in memory; call .compute()")
        check_same_index(y_true=y_true, scores=scores, groups=groups)
        if class_axis is None or dimensions(scores) == 2:
            y_true, scores = pair_as_vectors(
                y_true, scores, "scores", average=average, axis=axis, by=by
            )
        if dimensions(y_true) == 1:
            by = as_vector(by, "by")
        if (
            class_axis is None
            and average != "binary"
            and dimensions(y_true) == 1 < dimensions(scores)
        ):
            class_axis = 1
        count, ignored = 0, None
        if has_classes(class_axis, classes, ignore_class):
            if pos_label is not None:
                raise ValueError(f"{argument('pos_label')} does not apply to exclusive classes")
            check_same_index(y_true=y_true, by=by, sample_weight=sample_weight)
            given = ClassScores.parse(scores, "scores", class_axis, classes)
            given.groups(_for_tuning(average, exclusive=True), axis, by)
            given.by_class(logits=False, any_scale=True)  # A fault is placed on the user's axes.
            names, truth = encode_truth(as_array(y_true, "y_true"), given, ignore_class)
            counted = counted_classes(names, ignore_class)
            count, ignored = given.count, None if counted.all() else int(counted.argmin())
            values, axis = np.moveaxis(given.values, given.class_axis, -1), given.label_axes(axis)
        else:
            values = parse_labelled(
                y_true,
                scores,
                "scores",
                average=_for_tuning(average, exclusive=False),
                axis=axis,
                by=by,
                pos_label=pos_label,
                sample_weight=sample_weight,
                missed_positives=missed_positives,
            ).source
            truth = _truth_beside(y_true, scores, pos_label)
        keys = None if by is None else factorize(as_array(by, "by"), "by")[1]
        weights, units = (
            parse_weights(sample_weight, truth.shape[0]),
            parse_groups(groups, truth.shape[0]),
        )
        weights = with_safe_squares(weights, missed_positives)
        missed = _parse_missed(missed_positives)
        return cls(truth, values, average, axis, keys, weights, missed, units, count, ignored)

    @property
    def sets(self) -> dict[str, Any]:
        """The keywords that say what a set is, for `tune` and `decide`."""
        average = _for_tuning(self.average, exclusive=self.classes > 0)
        keywords: dict[str, Any] = {"average": average, "axis": self.axis, "by": self.keys}
        if self.classes:
            keywords |= self._classes() | {"class_axis": -1}
        return keywords

    @property
    def amounts(self) -> dict[str, Any]:
        """The keywords that say how much is true."""
        missed = 0 if self.missed is None else self.missed
        return {"sample_weight": self.weights, "missed_positives": missed}

    @property
    def scoring(self) -> dict[str, Any]:
        """The keywords with which `score` takes `truth` and a prediction."""
        keywords = {"average": self.average, "axis": self.axis, "by": self.keys, **self.amounts}
        return keywords | (self._classes() if self.classes else {})

    def folds(self, cv: object, random_state: object) -> Ints | None:
        """Each row's fold; None if there are too few units or positives to hold any out."""
        count, seed = check_integer(cv, "cv", 2), check_integer(random_state, "random_state")
        units = self.groups
        if units is None and self.keys is not None and self.keys.size:
            first = self.keys.reshape(len(self.keys), -1)[:, 0]
            units = factorize(first, "by")[1]
        size = self.truth.shape[0] if units is None else units.max(initial=-1) + 1
        sparse = is_sparse(self.truth)
        positives = self.truth.count_nonzero() if sparse else np.count_nonzero(self.truth)
        if size < count or (positives < 2 and not self.classes):
            return None
        return deal(self.truth, units, count, seed)

    def take(self, rows: Bools) -> Self:
        """The study of some rows."""
        keys, weights = (None if each is None else each[rows] for each in (self.keys, self.weights))
        index = np.flatnonzero(rows) if is_sparse(self.scores) else rows
        return replace(
            self,
            truth=self.truth[index],
            scores=self.scores[index],
            keys=keys,
            weights=weights,
            missed=None if self.missed is None else self._missed_in(rows, self.missed),
            groups=None,
        )

    def cross_predict(self, folds: Ints, learn: Callable[[Self], Callable[[Any], Any]]) -> Any:
        """For each row, the answer to its scores of what `learn` made of the other folds."""
        masks = [folds == fold for fold in range(int(folds.max()) + 1)]
        if is_sparse(self.scores):
            with postponing_forks():
                from scipy import sparse

            rows = [np.flatnonzero(mask) for mask in masks]
            parts = [learn(self.take(~m))(self.scores[r]) for m, r in zip(masks, rows, strict=True)]
            return sparse.vstack(parts, format="csr")[np.argsort(np.concatenate(rows))]
        whole = None
        for mask in masks:
            part = learn(self.take(~mask))(self.scores[mask])
            whole = np.empty((len(folds), *part.shape[1:]), part.dtype) if whole is None else whole
            whole[mask] = part
        return whole

    def _classes(self) -> dict[str, Any]:
        return {"classes": np.arange(self.classes), "ignore_class": self.ignored}

    def _missed_in(self, rows: Bools, missed: Floats) -> Floats:
        """Each set's missed positives, in proportion to its part in these rows."""
        if self.keys is not None:
            present, _ = factorize(self.keys[rows], "by")
            sizes = np.bincount(self.keys.ravel())
            share = np.bincount(self.keys[rows].ravel(), minlength=len(sizes)) / sizes
            return np.ravel((missed.reshape(len(sizes), -1) * share[:, None])[present])
        if 0 in set_axes_of(self.truth.ndim, self.average, self.axis, exclusive=self.classes > 0):
            return np.ravel(missed.reshape(len(rows), -1)[rows])
        return missed * (np.count_nonzero(rows) / len(rows))


def _for_tuning(average: str, *, exclusive: bool) -> str:
    """The nearest average that `tune` and `decide` take. Weighting labels moves no threshold."""
    return "macro" if average == "weighted" or (exclusive and average == "micro") else average


def _truth_beside(y_true: Data, scores: Data, pos_label: Hashable) -> Any:
    """Which items are positive, in the column order of `scores`; sparse only if both are."""
    if not is_sparse(y_true):
        truth = binary_labels(as_array(y_true, "y_true"), pos_label)[0]
        return match_columns(truth, column_names(y_true), column_names(scores), "y_true")
    labels = as_csr(y_true, "y_true")
    kept = keep_entries(labels, is_positive(labels.data, pos_label))
    return kept if is_sparse(scores) else kept.toarray()


def _parse_missed(missed_positives: Data) -> Floats | None:
    single = np.ndim(missed_positives) == 0
    missed = as_numbers([missed_positives] if single else missed_positives, "missed_positives")
    return missed.astype(np.float64).ravel() if missed.any() else None
