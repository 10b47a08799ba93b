"""Stacked calibration, in which a label's probability also draws on the other scores in its row.

No step costs more than a fixed amount for each stored score (docs/many-labels.md).
"""

from dataclasses import dataclass, fields
from itertools import pairwise
from typing import Annotated, Any, NamedTuple, Self, TypeAlias

import numpy as np
from msgspec import Meta, Struct

from fbeta._calibrate.curves import Curves, PackedLinks, cache_sized_slices, on_log_odds_scale
from fbeta._calibrate.sample import flat_columns
from fbeta._core.arithmetic import logit, sigmoid
from fbeta._core.documents import Count, require_field
from fbeta._core.jit import bare_kernel, kernel
from fbeta._core.sets import Grid
from fbeta._core.types import Floats, Ints
from fbeta._data.backends.backend import InMemory

# Log-odds beyond this are as good as certain, and must not outweigh the rest of their row.
SUREST = 20.0
# These weights of the context leave the plain calibration as it is.
OWN_LOG_ODDS_ALONE = (1.0, 0.0, 0.0, 0.0)
# The other labels of a row, even if it stores none, count as at least this probable.
_LEAST_OTHER = 1e-4
_BLOCK_ITEMS = 1 << 15

# No sum of products of such numbers overflows.
_Coefficient: TypeAlias = Annotated[float, Meta(ge=-1e100, le=1e100)]


class StackEntry(Struct, forbid_unknown_fields=True):
    """One label's part of a stack, in a saved calibration."""

    centre: _Coefficient
    intercept: _Coefficient
    context: tuple[_Coefficient, _Coefficient, _Coefficient, _Coefficient]
    neighbours: list[Count]
    weights: list[_Coefficient]

    def __post_init__(self) -> None:
        are_paired = len(self.neighbours) == len(self.weights)
        require_field(are_paired, "`neighbours` and `weights` differ in length")


@dataclass(frozen=True, eq=False)
class Stack:
    """A map from the plain calibration of a whole row to each label's log-odds.

    They are ``intercept + context_weights @ context + weights @ proba[neighbours]``, where the
    context is that of `CalibratedRows.context`.
    """

    # For each label.
    centres: Floats  # The mean of its plain log-odds.
    intercepts: Floats
    context_weights: Floats  # A row a label.
    # Each label's part of the last two lies between two of the edges.
    edges: Ints
    neighbours: Ints
    weights: Floats

    @classmethod
    def from_entries(cls, labels: list[StackEntry]) -> Self:
        return cls(
            centres=np.array([label.centre for label in labels], np.float64),
            intercepts=np.array([label.intercept for label in labels], np.float64),
            context_weights=np.array([label.context for label in labels], np.float64),
            edges=np.cumsum([0, *(len(label.neighbours) for label in labels)]),
            neighbours=np.array([each for label in labels for each in label.neighbours], np.int32),
            weights=np.array([each for label in labels for each in label.weights], np.float64),
        )

    def to_entries(self) -> list[dict[str, Any]]:
        """Return the fields of a `StackEntry` for each label."""
        return [
            {
                "centre": float(self.centres[label]),
                "intercept": float(self.intercepts[label]),
                "context": self.context_weights[label].tolist(),
                "neighbours": self.neighbours[start:stop].tolist(),
                "weights": self.weights[start:stop].tolist(),
            }
            for label, (start, stop) in enumerate(pairwise(self.edges))
        ]

    def predict(self, curves: Curves, scores: InMemory, known: Ints) -> Floats:
        """Return the probabilities of the stored scores, whose fitted columns are `known`."""
        offsets = row_offsets(scores)
        values = scores.items.reshape(-1)
        columns = flat_columns(scores, known)
        links = PackedLinks.of(curves.links)
        lines = curves.line_table()
        is_plain = self._is_plain()
        proba = np.empty(len(values))
        # A block of rows must be worth the work that its calls do for each label.
        step = max(_BLOCK_ITEMS, 4 * len(known), 4 * len(links.knots))
        firsts = np.searchsorted(offsets, np.arange(0, len(values), step))
        for first, last in pairwise([*np.unique(firsts), len(offsets) - 1]):
            block = slice(offsets[first], offsets[last])
            within_block = offsets[first : last + 1] - offsets[first]
            plain = links(on_log_odds_scale(values[block], curves.clip), columns[block], lines)
            rows = CalibratedRows.of(within_block, columns[block], plain)
            proba[block] = rows.proba if is_plain else sigmoid(self._log_odds(rows))
        return proba.reshape(scores.items.shape)

    def _log_odds(self, rows: "CalibratedRows") -> Floats:
        context = rows.context(self.centres, np.arange(len(rows.columns)))
        log_odds = self.intercepts.take(rows.columns)
        _add_context(rows.columns, context, self.context_weights, log_odds)
        if len(self.weights):
            pairs = self.edges, self.neighbours, self.weights
            _add_neighbours(rows.offsets, rows.columns, rows.proba, *pairs, log_odds)
        return log_odds

    def _is_plain(self) -> bool:
        """Return whether it leaves the plain calibration as it is."""
        is_own_alone = np.all(self.context_weights == OWN_LOG_ODDS_ALONE)
        return bool(is_own_alone and not self.intercepts.any() and not self.weights.size)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Stack):
            return NotImplemented
        names = [field.name for field in fields(self)]
        return all(np.array_equal(getattr(self, name), getattr(other, name)) for name in names)

    def __hash__(self) -> int:
        return hash(tuple(self.intercepts.tolist()))


class CalibratedRows(NamedTuple):
    """The plain calibration of a matrix's stored scores. Each row lies between two `offsets`."""

    offsets: Ints
    columns: Ints
    log_odds: Floats
    proba: Floats

    @classmethod
    def of(cls, offsets: Ints, columns: Ints, log_odds: Floats) -> Self:
        """Clip the plain log-odds in place, and add their probabilities."""
        proba = np.empty(len(log_odds))
        for part in cache_sized_slices(len(log_odds)):
            proba[part] = sigmoid(log_odds[part].clip(-SUREST, SUREST, out=log_odds[part]))
        return cls(offsets, columns, log_odds, proba)

    def context(self, centres: Floats, wanted: Ints) -> Floats:
        """Return four rows of features for the `wanted` items, which are in ascending order.

        They are the item's log-odds and, of the others in its row: the highest log-odds, the log
        of the total probability, and the mean excess of the log-odds over their `centres`.
        """
        context = np.empty((4, len(wanted)))
        _describe_rows(*self, centres, wanted, context)
        np.maximum(context[1], logit(_LEAST_OTHER), out=context[1])
        np.log(np.maximum(context[2], _LEAST_OTHER), out=context[2])
        return context


def row_offsets(matrix: InMemory) -> Ints:
    """Return where each row's stored items begin, and where the last row's end."""
    sizes = matrix.item_sets(Grid(matrix.shape, (1,))).sizes
    return np.append(0, np.cumsum(sizes, dtype=np.intp))


@bare_kernel
def _describe_rows(
    offsets: Ints,
    columns: Ints,
    log_odds: Floats,
    proba: Floats,
    centres: Floats,
    wanted: Ints,
    context: Floats,
) -> None:
    """Fill in `CalibratedRows.context`, but for its floors and its logarithm."""
    done = 0
    for row in range(len(offsets) - 1):
        start = offsets[row]
        stop = offsets[row + 1]
        if done == len(wanted) or wanted[done] >= stop:
            continue
        best = second = -np.inf
        mass = excess = 0.0
        for at in range(np.uintp(start), np.uintp(stop)):
            value = log_odds[at]
            if value > second:
                second = min(best, value)
                best = max(best, value)
            mass += proba[at]
            excess += value - centres[np.uintp(columns[at])]
        others = max(1, stop - start - 1)
        while done < len(wanted) and wanted[done] < stop:
            item = wanted[done]
            own = log_odds[item]
            context[0, done] = own
            context[1, done] = second if own == best else best
            context[2, done] = mass - proba[item]
            context[3, done] = (excess - (own - centres[columns[item]])) / others
            done += 1


@bare_kernel
def _add_context(columns: Ints, context: Floats, weights: Floats, log_odds: Floats) -> None:
    """Add each item's context, under the weights of its column.

    A matrix product would not do: its rounding may depend on the other items.
    """
    for at in range(len(columns)):
        column = np.uintp(columns[at])
        total = log_odds[at]
        for feature in range(len(context)):
            total += weights[column, feature] * context[feature, at]
        log_odds[at] = total


@kernel
def _add_neighbours(
    offsets: Ints,
    columns: Ints,
    proba: Floats,
    edges: Ints,
    neighbours: Ints,
    weights: Floats,
    log_odds: Floats,
) -> None:
    """Add the weighted probabilities of each item's neighbours in its row. Absent ones are 0."""
    in_row = np.zeros(len(edges) - 1)
    for row in range(len(offsets) - 1):
        items = range(offsets[row], offsets[row + 1])
        for at in items:
            in_row[columns[at]] = proba[at]
        for at in items:
            total = 0.0
            for pair in range(np.uintp(edges[columns[at]]), np.uintp(edges[columns[at] + 1])):
                total += weights[pair] * in_row[np.uintp(neighbours[pair])]
            log_odds[at] += total
        for at in items:
            in_row[columns[at]] = 0.0
