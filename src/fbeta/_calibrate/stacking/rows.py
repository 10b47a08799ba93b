"""The plain calibration of a matrix's stored scores, row by row, and the stack's answer to it."""

from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from fbeta._calibrate.curves import Curves, Links
from fbeta._calibrate.odds import chunks, logit, on_log_odds_scale, sigmoid
from fbeta._calibrate.sample import flat_columns, row_offsets
from fbeta._calibrate.stacking.kernels import add_context, add_neighbours, describe_rows
from fbeta._calibrate.stacking.stack import Stack
from fbeta._core.types import Floats, Ints
from fbeta._data.backends.backend import InMemory

# Log-odds beyond this are as good as certain, and must not outweigh the rest of their row.
SUREST = 20.0
# The other labels of a row, even if it stores none, count as at least this probable.
_LEAST_OTHER = 1e-4
_BLOCK_ITEMS = 1 << 15


class Rows(NamedTuple):
    """Flat items, each row between two `offsets`."""

    offsets: Ints
    columns: Ints
    log_odds: Floats
    proba: Floats

    @classmethod
    def of(cls, offsets: Ints, columns: Ints, log_odds: Floats) -> Self:
        """The rows with these plain log-odds, which are clipped in place."""
        proba = np.empty(len(log_odds))
        for part in chunks(len(log_odds)):
            proba[part] = sigmoid(log_odds[part].clip(-SUREST, SUREST, out=log_odds[part]))
        return cls(offsets, columns, log_odds, proba)

    def context(self, centres: Floats, wanted: Ints) -> Floats:
        """Four rows of features for the `wanted` items, which are in ascending order.

        They are the item's log-odds and, of the others in its row: the highest log-odds, the log
        of the total probability, and the mean excess of the log-odds over their `centres`.
        """
        context = np.empty((4, len(wanted)))
        describe_rows(*self, centres, wanted, context)
        np.maximum(context[1], logit(_LEAST_OTHER), out=context[1])
        np.log(np.maximum(context[2], _LEAST_OTHER), out=context[2])
        return context


def stacked_probabilities(curves: Curves, stack: Stack, scores: InMemory, known: Ints) -> Floats:
    """Those of the stored scores, whose columns are the `known` ones of the fit."""
    offsets = row_offsets(scores)
    values = scores.items.reshape(-1)
    columns = flat_columns(scores, known)
    links = Links.of(curves.links)
    lines = curves.table()
    is_plain = stack.is_plain
    proba = np.empty(len(values))
    # A block is worth the work that its calls do for each label.
    step = max(_BLOCK_ITEMS, 4 * len(known), 4 * len(links.knots))
    firsts = np.searchsorted(offsets, np.arange(0, len(values), step))
    for first, last in pairwise([*np.unique(firsts), len(offsets) - 1]):
        block = slice(offsets[first], offsets[last])
        plain = links(on_log_odds_scale(values[block], curves.clip), columns[block], lines)
        rows = Rows.of(offsets[first : last + 1] - offsets[first], columns[block], plain)
        proba[block] = rows.proba if is_plain else sigmoid(_stacked_log_odds(stack, rows))
    return proba.reshape(scores.items.shape)


def _stacked_log_odds(stack: Stack, rows: Rows) -> Floats:
    context = rows.context(stack.centres, np.arange(len(rows.columns)))
    log_odds = stack.intercepts.take(rows.columns)
    add_context(rows.columns, context, stack.context_weights, log_odds)
    if len(stack.weights):
        pairs = stack.edges, stack.neighbours, stack.weights
        add_neighbours(rows.offsets, rows.columns, rows.proba, *pairs, log_odds)
    return log_odds
