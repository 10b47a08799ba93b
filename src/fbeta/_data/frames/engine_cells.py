"""The cells of narrowing, filled by the engine of a lazy frame.

As in memory, a bucket holds the scores that share their leading bits, which works at any scale. A
first query sums up every row in coarse buckets. Later ones split runs of neighbouring cells.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from operator import or_
from typing import NamedTuple, Self

import narwhals as nw
import numpy as np

from fbeta._core.arithmetic import sums
from fbeta._core.messages import listing
from fbeta._core.narrowing import Cells
from fbeta._core.types import Bools, Floats, Ints
from fbeta._data.conversion import LARGEST_EXACT_INTEGER
from fbeta._data.frames.lazy_table import (
    CountedLabels,
    Groups,
    LazyTable,
    Query,
    refuse_change,
    share_of_items,
    without_last_bits,
)
from fbeta._data.truth import Labels, distinct_labels, is_positive, resolve_labels

# The first buckets drop so many of a score's 53 bits, which leaves 16 of them to an octave.
_COARSEST = 48
# A query may return so many groups if each is a single score, and otherwise fewer, since further
# queries will follow. The sets share them, down to a least number for each.
_SCORE_GROUPS = 1 << 15
_BUCKET_GROUPS = 1 << 14
_FEWEST_GROUPS = 1 << 11
# Each run adds a branch that the engine must try on its rows.
_MOST_RUNS = 8


class Run(NamedTuple):
    """Neighbouring cells, and how many bits their scores lose in the buckets that replace them."""

    low: float
    high: float
    shift: int

    @classmethod
    def of(cls, cells: Cells, room: float) -> Self:
        """Plan the finest buckets whose groups fit in the `room`, or else a few for each cell."""
        most = max(room, 8 * len(cells))
        shift = next((at for at in range(_COARSEST) if _most_groups(cells, at) <= most), _COARSEST)
        return cls(float(cells.low.min()), float(cells.high.max()), shift)

    def holds(self, cells: Cells) -> Bools:
        return (cells.low >= self.low) & (cells.high <= self.high)

    def contains(self, score: nw.Expr) -> nw.Expr:
        return score.is_between(self.low, self.high)

    def key(self, score: nw.Expr) -> nw.Expr:
        """Return a number for each bucket. It lies within the run, so that no other run has it."""
        if self.shift == 0:
            return score
        return (_bucket(score, self.shift) * 2.0 ** (self.shift + 1)).clip(self.low, self.high)


class EngineCells:
    """Each set's cells, from high scores to low. They only get finer, so searches share them."""

    tables: list[Cells]
    labels: Labels

    def __init__(self, table: LazyTable, *, pooled: bool, negated: bool) -> None:
        """Make the first query, which also checks the scores and the labels.

        Each column of scores is a set, unless all are `pooled` into one.
        """
        self._table = table
        self._sign = -1.0 if negated else 1.0
        score = nw.col("value").cast(nw.Float64)
        if negated:
            score = score * self._sign
        self._sets = [table.items(at).with_columns(value=score) for at in range(len(table.columns))]
        names = [[column] for column in table.columns]
        if pooled:
            self._sets = [nw.concat(self._sets)]
            names = [table.columns]

        key = _bucket(nw.col("value"), _COARSEST)
        found = table.fetch_labels([self._query(rows, key) for rows in self._sets])
        self.labels = self._check_labels(found)
        for groups, columns in zip(found, names, strict=True):
            self._check_scores(groups, columns)
            table.check_length(groups.counts.sum() // len(columns))
        self.tables = list(map(self._cells, found))

    def narrow(self, rules: Sequence[Callable[[Cells], Bools]], *, has_bounds: bool) -> None:
        """Split cells until each set's rule leaves none open. Without bounds, none could close."""
        room = self._share(_SCORE_GROUPS) if has_bounds else math.inf
        while True:
            marks = [is_open(cells) for is_open, cells in zip(rules, self.tables, strict=True)]
            plans = {
                at: self._plan(_runs_of(self.tables[at], is_open), room)
                for at, is_open in enumerate(marks)
                if is_open.any()
            }
            if not plans:
                return
            self._split(plans)
            room *= 2  # So the search ends, however little the buckets rule out.

    def split_alike(self) -> None:
        """Split all the cells once, into buckets that are the same for every set."""
        cells = Cells.concatenate(self.tables)
        if cells.can_split.any():
            runs = [Run.of(cells, _SCORE_GROUPS)]
            self._split(dict.fromkeys(range(len(self.tables)), runs))

    def sample(self, size: int) -> Floats:
        """Return up to `size` of the user's scores, at about even steps of their ranks."""
        cells = Cells.concatenate(self.tables)
        total = int(cells.count.sum())
        ranks = np.linspace(1, total, min(size, total))
        return self._sign * cells.low[cells.count.cumsum().searchsorted(ranks)]

    def _share(self, groups: int) -> float:
        return max(groups / len(self._sets), _FEWEST_GROUPS)

    def _plan(self, runs: list[Cells], room: float) -> list[Run]:
        if sum(_most_groups(cells, 0) for cells in runs) > room:
            room = self._share(_BUCKET_GROUPS) / len(runs)
        return [Run.of(cells, room) for cells in runs]

    def _split(self, plans: Mapping[int, list[Run]]) -> None:
        """Replace the cells in some sets' runs, with one query."""
        score = nw.col("value")
        queries = []
        for at, runs in plans.items():
            key = runs[0].key(score)
            for run in runs[1:]:
                key = nw.when(run.contains(score)).then(run.key(score)).otherwise(key)
            is_inside = reduce(or_, (run.contains(score) for run in runs))
            queries.append(self._query(self._sets[at].filter(is_inside), key))
        # Counting the rows may take a pass of its own, so it waits for the end of the search.
        is_last = all(run.shift == 0 for runs in plans.values() for run in runs)
        found = self._table.fetch(queries, recount=is_last)

        for (at, runs), groups in zip(plans.items(), found, strict=True):
            coarse = self.tables[at]
            fine = self._cells(groups)
            for run in runs:
                _check_same_items(coarse[run.holds(coarse)], fine[run.holds(fine)])
            is_replaced = np.any([run.holds(coarse) for run in runs], axis=0)
            cells = Cells.concatenate([coarse[~is_replaced], fine])
            self.tables[at] = cells[np.argsort(-cells.low)]

    def _query(self, rows: Query, key: nw.Expr) -> Query:
        score = nw.col("value")
        keyed = rows.with_columns(key=key)
        return self._table.group(keyed, ["key", "truth"], low=score.min(), high=score.max())

    def _cells(self, groups: Groups) -> Cells:
        """Merge the groups of each bucket, leaving out those that are void or weigh nothing."""
        truth = groups.column("truth")
        kept = self._table.are_real(truth) & (groups.weights > 0)
        keys, codes = np.unique(-groups.column("key")[kept], return_inverse=True)
        weights = groups.weights[kept]
        positive = is_positive(truth[kept], self._table.arguments.pos_label)
        cells = Cells.empty(len(keys), amounts=3)
        np.minimum.at(cells.low, codes, groups.column("low")[kept])
        np.maximum.at(cells.high, codes, groups.column("high")[kept])
        amounts = np.array([groups.counts[kept], weights * positive, weights * ~positive])
        cells.amounts[:] = np.column_stack([sums(codes, each) for each in amounts])
        return cells

    def _check_labels(self, found: list[Groups]) -> Labels:
        truth = np.concatenate([groups.column("truth") for groups in found])
        counts = np.concatenate([groups.counts for groups in found])
        is_real = self._table.are_real(truth)
        labels = CountedLabels(truth[is_real], "y_true", counts[is_real])
        pos_label = self._table.arguments.pos_label
        return resolve_labels(distinct_labels(labels.array), pos_label, labels)

    def _check_scores(self, groups: Groups, columns: list[str]) -> None:
        # The bucket of an infinite score is NaN, and a missing one arrives as NaN.
        if bad := groups.counts[np.isnan(groups.column("key"))].sum():
            raise ValueError(
                f"scores must be finite, but {listing(columns)} is missing, NaN or infinite for "
                + share_of_items(bad, groups.counts)
            )
        largest = np.abs([groups.column("low"), groups.column("high")]).max(initial=0)
        were_floats = any(dtype.is_float() for dtype in self._table.dtypes.values())
        if not were_floats and largest >= LARGEST_EXACT_INTEGER:
            raise ValueError(
                f"scores reaches {largest:g}, where float64 cannot hold integers exactly; shift "
                "or rank the scores"
            )


def _bucket(score: nw.Expr, shift: int) -> nw.Expr:
    """Drop a score's last bits. It is first scaled down, so that not even the largest overflows."""
    return without_last_bits(score * 2.0 ** -(shift + 1), shift)


def _most_groups(cells: Cells, shift: int) -> float:
    """Estimate from above how many groups these cells give: one for each label in each bucket."""
    bits: Ints = np.abs(cells.ranges).view(np.int64)
    buckets = (np.abs(bits[:, 1] - bits[:, 0]) >> shift) + 1
    return float(np.minimum(cells.count, 2.0 * buckets).sum())


def _runs_of(cells: Cells, is_open: Bools) -> list[Cells]:
    """Cover the open cells with a few runs, which leave out the gaps that hold the most items."""
    opened = np.flatnonzero(is_open)
    gaps = np.diff(np.cumsum(cells.count * ~is_open)[opened])
    widest = np.argsort(-gaps, kind="stable")[: _MOST_RUNS - 1]
    breaks = np.sort(widest[gaps[widest] > 0]) + 1
    return [cells[run[0] : run[-1] + 1] for run in np.split(opened, breaks)]


def _check_same_items(coarse: Cells, fine: Cells) -> None:
    """Refuse cells that do not add up to those that they replace."""
    if len(fine) == 0 or (fine.low[-1], fine.high[0]) != (coarse.low[-1], coarse.high[0]):
        refuse_change()
    if not np.allclose(fine.cumulative()[-1], coarse.cumulative()[-1], rtol=1e-12, atol=0):
        refuse_change()
