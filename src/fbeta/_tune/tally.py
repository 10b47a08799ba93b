"""`Tally`: tuning on a stream that can be read only once."""

import copy
import math
from collections.abc import Hashable
from functools import partial, reduce
from typing import Any

import numpy as np

from fbeta._core.constraints import FLOOR_CONFIDENCE, refuse_certificate
from fbeta._core.measure_names import parse_objective
from fbeta._core.messages import check_choice, check_flag
from fbeta._core.narrowing import Cells
from fbeta._core.streams import Items
from fbeta._core.types import Array, Data, Floats, Metric
from fbeta._data.arguments import Arguments, parse_floors, parse_missed
from fbeta._data.backends import open_array
from fbeta._data.checks import check_exact_in_float64, check_finite
from fbeta._data.conversion import FLOAT64, Names, format_of_dtype, match_columns
from fbeta._data.parsing import parse_scores
from fbeta._data.score_scale import range_of
from fbeta._data.truth import Unscored, distinct_labels, is_positive, resolve_labels
from fbeta._rule.pipeline import Pipeline
from fbeta._rule.rule import Rule
from fbeta._rule.rule_file import RateBasis
from fbeta._tune.cuts.best_cut import Cuts, Goal, Totals, amounts_of, best_of_cells, join_cuts
from fbeta._tune.cuts.poor_cuts import (
    LabelNames,
    check_direction_of_cuts,
    feasible_cuts,
    label_names,
    warn_of_poor_cuts,
)
from fbeta._tune.fitted_rule import reversed_rule, with_certificate
from fbeta._tune.methods.empirical import thresholds_of_cuts
from fbeta._tune.sketch import Sketch

# Cells take 32 bytes. Labels share the budget, down to the least that is of any use.
_CELLS = 104_000
_FEWEST_CELLS = 1 << 12
_MOST_PENDING = 1000
# A batch is added in slices, whose rows grow from the first number to the second.
_FIRST_ROWS = 1 << 17
_MOST_ROWS = 1 << 20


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

    def __init__(self) -> None:
        self._sketches: list[Sketch] = []
        self._pending: list[Floats] = []  # Small batches wait, since a merge has a fixed cost.
        self._waiting = 0
        self._rows = 0
        self._row_shape: tuple[int, ...] | None = None
        self._names: Names | None = None
        self._labels: frozenset[Any] = frozenset()
        self._is_weighted = False
        self._precision = FLOAT64  # The narrowest that scores have come in.

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if "_dtype" in state:  # The first release kept the precision as a NumPy dtype.
            self._precision = format_of_dtype(self.__dict__.pop("_dtype"))
            weights = [sketch.as_cells().amounts for sketch in self._settled()]
            self._is_weighted = any(
                np.any(amounts % 1) or amounts.sum() != self._rows for amounts in weights
            )

    def update(
        self,
        y_true: Data,
        scores: Data,
        sample_weight: Data = None,
        *,
        ignore_index: Data = None,
    ) -> None:
        """Add a batch. One that is refused leaves the tally as it was.

        Parameters
        ----------
        y_true : array-like of shape (n_rows,) or (n_rows, n_labels)
            Booleans, {0, 1}, {-1, 1} or {0, 255}.
        scores : array-like, shaped like `y_true`
            Of any scale. Flatten masks first.
        sample_weight : array-like of shape (n_rows,), optional
        ignore_index : label or list of labels, optional
            A void label. Items with this truth do not exist.

        Examples
        --------
        >>> import fbeta
        >>> tally = fbeta.Tally()
        >>> tally.update([[0, 1], [1, 0]], [[0.2, 0.9], [0.6, 0.4]])
        >>> tally
        Tally(2 rows, 2 labels)
        """
        arguments = Arguments(
            average="micro", sample_weight=sample_weight, ignore_index=ignore_index
        )
        task = parse_scores(y_true, scores, arguments, allows_classes=False)
        if not (task.values.is_in_memory and task.values.is_complete):
            raise TypeError("scores must be dense and in memory; tune itself takes the others")
        shape = task.values.shape
        if len(shape) > 2:
            raise ValueError(f"scores has the shape {shape}; flatten it, or give it 2 axes")
        check_finite(task.values, "scores")
        check_exact_in_float64(task.values)
        names = task.values.columns
        items = task.labelled_items().items
        items = items.map(lambda array: match_columns(array, names, self._names, "scores"))
        self._admit(shape[1:], names, distinct_labels(items.truth), items.truth)
        self._precision = max(self._precision, task.values.precision)
        self._is_weighted |= sample_weight is not None
        start = 0
        while start < shape[0]:
            # Rows that find no cell must be sorted, and they grow rarer as the sketch fills.
            step = min(max(self._rows, _FIRST_ROWS), _MOST_ROWS)
            self._add(items.at(slice(start, start + step)))
            start += step

    def tune(
        self,
        *,
        beta: float = 1.0,
        metric: Metric = "fbeta",
        zero_division: float | str = "warn",
        ignore_empty: bool = False,
        average: str = "binary",
        missed_positives: Data = 0,
        lower_is_positive: bool | None = None,
        min_precision: Data = None,
        min_recall: Data = None,
        max_rate: Data = None,
        confidence: float | None = FLOOR_CONFIDENCE,
        infeasible: str = "raise",
    ) -> Rule:
        """The best rule for the rows so far.

        Parameters
        ----------
        beta, metric, zero_division, ignore_empty, missed_positives, lower_is_positive, \
min_precision, min_recall, max_rate, confidence, infeasible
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
        arguments = Arguments.among(locals())
        objective = parse_objective(beta, metric, zero_division, ignore_empty)
        averages = ("macro", "micro") if self._row_shape else ("binary", "micro")
        per_label = check_choice(average, "average", averages) == "macro"
        sketches = self._settled()
        if not per_label:
            sketches = [reduce(partial(Sketch.merge, capacity=_CELLS), sketches, Sketch())]
        missed = parse_missed(missed_positives, len(sketches))
        floors = parse_floors(arguments, len(sketches) if per_label else None, self._names)
        if floors.confidence is not None:
            self._check_certifiable(per_label, missed)
        turns = lower_is_positive is not None and check_flag(lower_is_positive, "lower_is_positive")
        tables = [sketch.as_cells() for sketch in sketches]
        score_range = range_of(open_array(np.concatenate([each.low for each in tables]), "scores"))
        if turns:
            tables = [Cells.of(-each.ranges[::-1, ::-1], each.amounts[::-1]) for each in tables]

        cuts, max_loss = _cut_tables(
            tables,
            Goal(objective, floors),
            missed,
            names=label_names(self._names, len(tables)) if per_label else None,
            checks_direction=turns or lower_is_positive is None,
        )
        found = thresholds_of_cuts(cuts, objective, self._precision, missed, per_label=per_label)
        scores = float(sum(each.count.sum() for each in tables))
        width = len(self._sketches) or 1
        rule = Rule(
            _pipeline=Pipeline(found.predictor),
            **found.figures._asdict(),
            _rate_basis=RateBasis(max(1.0, scores / width), float(width)),
            max_loss=max_loss,
            beta=objective.beta,
            metric=objective.metric,
            labels=tuple(resolve_labels(self._labels, None, np.array(list(self._labels)))),
            columns=self._names,
            _score_range=score_range,
        )
        rule = with_certificate(rule, floors, exact=True)
        return reversed_rule(rule, probabilities=False) if turns else rule

    def __add__(self, other: "Tally") -> "Tally":
        if not isinstance(other, Tally):
            return NotImplemented
        total = copy.copy(self)
        total._pending = self._pending.copy()
        if other._row_shape is None:
            return total
        theirs = np.arange(len(other._sketches))[None]
        order = match_columns(theirs, other._names, self._names, "the second tally")[0]
        total._admit(other._row_shape, other._names, other._labels, np.array(list(other._labels)))
        total._settle()
        added = other._settled()
        pairs = zip(total._sketches, order, strict=True)
        total._sketches = [mine.merge(added[at], total._capacity) for mine, at in pairs]
        total._precision = max(self._precision, other._precision)
        total._is_weighted |= other._is_weighted
        total._rows += other._rows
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
            self._row_shape = row_shape
            self._sketches = [Sketch()] * math.prod(row_shape)
        self._names = self._names or names
        self._labels |= labels

    def _check_certifiable(self, per_label: bool, missed: Floats) -> None:
        is_vector = math.prod(self._row_shape or ()) == 1
        if self._is_weighted or np.any(missed % 1) or not (per_label or is_vector):
            refuse_certificate(
                "with weights or pooled labels that takes the rows, which a tally does not keep",
                remedy="Call fbeta.tune on a sample of them",
            )

    def _add(self, items: Items) -> None:
        rows = len(items.values)
        self._rows += rows
        if rows > self._capacity // 8:
            columns = items._replace(truth=is_positive(items.truth, None))
            columns = columns.map(lambda array: array.reshape(rows, -1).T)
            self._sketches = [
                sketch.add(*columns.at(label)[:3], self._capacity)
                for label, sketch in enumerate(self._sketches)
            ]
            return
        amounts = Totals(amounts_of(None, items))
        table = np.stack([items.values, amounts.tp, amounts.fp], dtype=np.float64)
        self._pending.append(table.reshape(3, rows, -1))
        self._waiting += rows
        if self._waiting > self._capacity // 8 or len(self._pending) > _MOST_PENDING:
            self._settle()

    def _settle(self) -> None:
        self._sketches = self._settled()
        self._pending = []
        self._waiting = 0

    def _settled(self) -> list[Sketch]:
        """Return each label's sketch, with the pending rows in it."""
        if not self._pending:
            return self._sketches
        columns = np.concatenate(self._pending, axis=1).transpose(2, 0, 1)
        pairs = zip(self._sketches, columns, strict=True)
        return [
            sketch.add(scores, positive > 0, positive + negative, self._capacity)
            for sketch, (scores, positive, negative) in pairs
        ]


def _cut_tables(
    tables: list[Cells], goal: Goal, missed: Floats, names: LabelNames, checks_direction: bool
) -> tuple[Cuts, float]:
    """Return the best cut between each label's cells, and how much cuts within them could gain."""
    unscored = Unscored(missed, np.zeros(len(missed)), np.zeros(len(missed)))

    def solve(goal: Goal, label: int) -> Cuts:
        return best_of_cells(tables[label], goal.of(label), unscored.of(label))

    def best_value(goal: Goal, label: int) -> float:
        return float(solve(goal, label).value[0])

    def bound_within_cells(label: int) -> float:
        cells = tables[label]
        bounds = goal.of(label).on_cells(Totals(cells.cumulative()), unscored.of(label)).within
        return float(bounds[cells.can_split].max(initial=-np.inf))

    cuts = join_cuts([solve(goal, label) for label in range(len(tables))])
    if checks_direction:
        check_direction_of_cuts(cuts, names)
    checked = feasible_cuts(goal, best_value, cuts, names, " by the cuts that this tally has kept")
    warn_of_poor_cuts(cuts, goal.objective, names)
    bounds = np.array([bound_within_cells(label) for label in range(len(tables))])
    return checked, float(np.maximum(bounds - checked.value, 0).mean())
