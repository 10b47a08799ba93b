"""`Tally`: tuning on a stream that can be read only once."""

import copy
from collections.abc import Hashable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from fbeta._core.arrays import Names, match_columns
from fbeta._core.buckets import COUNT, HIGH, LOW, running_sums
from fbeta._core.checks import check_exact_in_float64, check_finite
from fbeta._core.labels import distinct_labels, is_positive, resolve_labels
from fbeta._core.measure import Measure
from fbeta._core.precision import FLOAT64, float_format
from fbeta._core.scalars import check_choice
from fbeta._core.scale import unit_share
from fbeta._core.truth import parse_labelled, parse_missed
from fbeta._core.types import Array, Data, Floats
from fbeta._thresholds.cuts import best_of_cells
from fbeta._thresholds.goal import Goal, Unscored
from fbeta._thresholds.outcome import check_feasible, rule_from_cuts
from fbeta._thresholds.rule import Rule
from fbeta._thresholds.sketch import Sketch

# Cells take 32 bytes. Labels share the budget, down to the least that is of any use.
_CELLS, _FEWEST_CELLS = 104_000, 1 << 12
_ROWS_AT_ONCE = 1 << 17


class Tally:
    """A summary of labelled scores, in fixed memory, from which a threshold can be tuned.

    Tallies add up (``a + b``) and pickle, so each worker or epoch can keep its own. One takes under
    4 MB, or about 160 kB a label beyond 25 labels. Until that is full, its answers are exact.

    Examples
    --------
    >>> import fbeta
    >>> tally = fbeta.Tally()
    >>> tally.update([0, 1], [0.1, 0.7])
    >>> tally.update([1, 0], [0.5, 0.3])
    >>> rule = tally.tune()
    >>> rule.threshold, rule.max_loss
    (0.4, 0.0)
    """

    # The narrowest that scores have come in. Older pickles lack it, and have only `_dtype`.
    _precision = FLOAT64

    def __init__(self) -> None:
        self._sketches: list[Sketch] = []
        self._pending: list[Floats] = []  # Small batches wait, since a merge has a fixed cost.
        self._waiting = self._rows = 0
        self._row_shape: tuple[int, ...] | None = None
        self._names: Names | None = None
        self._labels: frozenset[Any] = frozenset()
        self._dtype = np.dtype(np.float64)  # The narrowest that scores have come in.

    def update(self, y_true: Data, scores: Data, sample_weight: Data = None) -> None:
        """Add a batch. One that is refused leaves the tally as it was.

        Parameters
        ----------
        y_true : array-like of shape (n_rows,) or (n_rows, n_labels)
            Booleans, {0, 1}, {-1, 1} or {0, 255}.
        scores : array-like, shaped like `y_true`
            Of any scale. Flatten masks first.
        sample_weight : array-like of shape (n_rows,), optional

        Examples
        --------
        >>> import fbeta
        >>> tally = fbeta.Tally()
        >>> tally.update([[0, 1], [1, 0]], [[0.2, 0.9], [0.6, 0.4]])
        >>> tally
        Tally(2 rows, 2 labels)
        """
        data = parse_labelled(
            y_true, scores, "scores", average="micro", sample_weight=sample_weight
        )
        if not isinstance(data.source, np.ndarray):
            raise TypeError("scores must be dense and in memory; tune itself takes the others")
        values, truth = data.values, data.truth
        if values.ndim > 2:
            raise ValueError(f"scores has the shape {values.shape}; flatten it, or give it 2 axes")
        check_finite(values, "scores")
        check_exact_in_float64(values, "scores")
        values, truth = (
            match_columns(a, data.names, self._names, "scores") for a in (values, truth)
        )
        self._admit(values.shape[1:], data.names, distinct_labels(truth), values.dtype, truth)
        self._precision = max(self._precision, data.precision)
        for span in (slice(at, at + _ROWS_AT_ONCE) for at in range(0, len(values), _ROWS_AT_ONCE)):
            positive, weights = (
                is_positive(truth[span], None),
                1 if data.weights is None else data.weights[span],
            )
            items = np.stack(
                [values[span], positive * weights, ~positive * weights], dtype=np.float64
            )
            self._pending.append(items.reshape(3, len(positive), -1))
            self._waiting, self._rows = self._waiting + len(positive), self._rows + len(positive)
            if self._waiting > self._capacity // 8 or len(self._pending) > 1000:
                self._sketches, self._pending, self._waiting = self._settled(), [], 0

    def tune(
        self,
        *,
        beta: float = 1.0,
        metric: str = "fbeta",
        zero_division: float | str = "warn",
        average: str = "binary",
        missed_positives: Data = 0,
        min_precision: float | None = None,
        min_recall: float | None = None,
        max_rate: float | None = None,
    ) -> Rule:
        """The best rule for the rows so far.

        Parameters
        ----------
        beta, metric, zero_division, missed_positives, min_precision, min_recall, max_rate
            As in `fbeta.tune`.
        average : {"binary", "macro", "micro"}, default "binary"
            With many labels: a threshold for each, or one for all.

        Returns
        -------
        Rule
            Its figures are exact for its threshold. No threshold scores more than ``max_loss``
            above it on the same rows. Constraints are met by the cuts that the tally can still
            make, so a full one may refuse a constraint that `fbeta.tune` only just meets.

        Examples
        --------
        >>> import fbeta
        >>> tally = fbeta.Tally()
        >>> tally.update([[0, 1], [1, 0]], [[0.2, 0.9], [0.6, 0.5]])
        >>> tally.tune(average="macro").threshold
        array([0.4, 0.7])
        """
        measure = Measure.parse(beta, metric, zero_division)
        goal = Goal.parse(
            measure, min_precision=min_precision, min_recall=min_recall, max_rate=max_rate
        )
        check_choice(
            average, "average", ("macro", "micro") if self._row_shape else ("binary", "micro")
        )
        sketches = self._settled()
        if average != "macro":
            sketches = [reduce(partial(Sketch.merge, capacity=_CELLS), sketches, Sketch())]
        missed = parse_missed(missed_positives, len(sketches))
        sets = [
            (np.insert(sketch.cells[::-1], COUNT, 1, axis=1), Unscored(np.array([m]), np.zeros(1)))
            for sketch, m in zip(sketches, missed, strict=True)
        ]

        def solve(goal: Goal) -> Array:
            return np.concatenate(
                [best_of_cells(cells, goal, unscored) for cells, unscored in sets]
            )

        cuts, per_label = solve(goal), average == "macro"
        try:
            check_feasible(cuts, goal, solve, self._names, per_label)
        except ValueError as error:
            raise ValueError(f"{error} (among the cuts that this tally has kept)") from None
        labels = resolve_labels(self._labels, None, np.array(list(self._labels)))
        precision = max(self._precision, float_format(None, self._dtype))
        rule = rule_from_cuts(cuts, goal, labels, self._names, precision, per_label)
        edges = np.concatenate([cells[:, LOW] for cells, _ in sets])
        rule = replace(rule, _unit_share=unit_share(edges))
        bounds = np.array([_best_within_cells(cells, goal, unscored) for cells, unscored in sets])
        return replace(rule, max_loss=float(np.maximum(bounds - cuts["value"], 0).mean()))

    def __add__(self, other: "Tally") -> "Tally":
        if not isinstance(other, Tally):
            return NotImplemented
        total = copy.copy(self)
        total._pending = self._pending.copy()
        if other._row_shape is not None:
            theirs = np.arange(len(other._sketches))[None]
            order = match_columns(theirs, other._names, self._names, "the second tally")[0]
            labels = np.array(list(other._labels))
            total._admit(other._row_shape, other._names, other._labels, other._dtype, labels)
            total._precision = max(self._precision, other._precision)
            added = other._settled()
            pairs = zip(total._settled(), order, strict=True)
            total._sketches = [mine.merge(added[at], total._capacity) for mine, at in pairs]
            total._pending, total._waiting, total._rows = [], 0, self._rows + other._rows
        return total

    def __radd__(self, other: Hashable) -> "Tally":
        return self + Tally() if other == 0 else NotImplemented  # `sum` starts from 0.

    def __repr__(self) -> str:
        labels = f", {self._row_shape[0]:,} labels" if self._row_shape else ""
        return f"Tally({self._rows:,} rows{labels})"

    @property
    def _capacity(self) -> int:
        return max(_CELLS // max(len(self._sketches), 1), _FEWEST_CELLS)

    def _admit(
        self,
        row_shape: tuple[int, ...],
        names: Names | None,
        labels: frozenset[Any],
        dtype: np.dtype,
        truth: Array,
    ) -> None:
        """Check that new rows are like the earlier ones, and only then take note of them."""
        if self._row_shape not in (None, row_shape):
            raise ValueError(f"this tally's rows have the shape {self._row_shape}, not {row_shape}")
        pair = resolve_labels(labels, None, truth)
        if self._labels and labels:
            earlier = resolve_labels(self._labels, None, truth)
            if not (labels <= set(earlier) or self._labels <= set(pair)):
                raise ValueError(
                    f"y_true has the labels {tuple(pair)}, but so far {tuple(earlier)}"
                )
        if self._row_shape is None:
            self._row_shape, self._sketches = row_shape, [Sketch()] * (row_shape or (1,))[0]
        self._names, self._labels = self._names or names, self._labels | labels
        if dtype.kind == "f" and dtype.itemsize < self._dtype.itemsize:
            self._dtype = dtype

    def _settled(self) -> list[Sketch]:
        """Each label's sketch, with the pending rows in it."""
        if not self._pending:
            return self._sketches
        columns = np.concatenate(self._pending, axis=1).transpose(2, 0, 1)
        pairs = zip(self._sketches, columns, strict=True)
        return [sketch.merge(Sketch.of(*items), self._capacity) for sketch, items in pairs]


def _best_within_cells(cells: Floats, goal: Goal, unscored: Unscored) -> float:
    """A bound on the score of any cut that the sketch can no longer make."""
    bounds = goal.within_cells(running_sums(np.ascontiguousarray(cells[:, COUNT:])), unscored)
    return float(bounds[cells[:, LOW] < cells[:, HIGH]].max(initial=0))
