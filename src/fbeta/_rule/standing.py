"""How each score stands among the others of its set, for scores that differ in level by query."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fbeta._calibrate.sample import check_scores
from fbeta._calibrate.scaling import clipped_log_odds
from fbeta._core.arithmetic import ratio
from fbeta._core.messages import warn
from fbeta._core.sets import Batch
from fbeta._core.streams import ArrayStream, Items, map_batches
from fbeta._core.types import Floats, Ints
from fbeta._data.task import AnyTask, Task

# So many sets of one size show where a run was cut. It matters below this share of the depth.
_FEWEST_TO_JUDGE = 10
_SHALLOW = 0.75


class Comparisons(NamedTuple):
    """Three measures of each score against its set. None falls as the score rises."""

    standard_score: Floats
    gap_to_top: Floats  # It is a share of the set's range: 0 at the top, and -1 at the bottom.
    log_reciprocal_rank: Floats

    @classmethod
    def of(cls, task: Task, depth: int) -> "Comparisons":
        """Compare each stored item with the `depth` highest of its set."""
        values = task.values.in_memory("comparing the scores of a set")
        sets = values.item_sets(task.real_sets)
        arranged = [sets.blank(np.float64) for _ in cls._fields]

        def compare(batch: Batch, stream: ArrayStream) -> None:
            if not batch.size:
                return
            rows = stream.items.values.astype(np.float64)
            order = np.argsort(-rows)
            ranked = cls._of_ranked(np.take_along_axis(rows, order, axis=1), depth)
            for target, measure in zip(arranged, ranked, strict=True):
                np.put_along_axis(rows, order, measure, axis=1)
                sets.write(target, batch, rows)

        map_batches(compare, sets, Items(values.items), task.thread_count)
        return cls(*map(sets.restore, arranged))

    @classmethod
    def _of_ranked(cls, ranked: Floats, depth: int) -> "Comparisons":
        """Compare rows of falling scores. In a constant row, the first two measures are 0."""
        highest = ranked[:, :1]
        lowest = ranked[:, :depth][:, -1:]
        gaps = ratio(ranked - highest, highest - lowest)
        top = gaps[:, :depth]
        standard = ratio(gaps - top.mean(axis=1, keepdims=True), top.std(axis=1, keepdims=True))
        # Equal scores share the middle of their ranks, so that their order changes nothing.
        higher = _start_of_each_run(ranked)
        lower = _start_of_each_run(ranked[:, ::-1])[:, ::-1]
        ranks = (higher + 1 + ranked.shape[1] - lower) / 2
        return cls(standard, gaps, -np.log(ranks))


def _start_of_each_run(rows: Floats) -> Floats:
    """Return, for each value, the column at which its run of equal values begins."""
    begins = np.diff(rows, axis=1, prepend=np.nan) != 0
    return np.maximum.accumulate(begins * np.arange(rows.shape[1]), axis=1)


class Standing(NamedTuple):
    """A logistic model of an item's own log-odds and its `Comparisons`."""

    slopes: tuple[float, ...]  # None is negative, so a set's items keep their order.
    intercept: float
    # The size of the largest tuning set. Items below it in a deeper ranking do not sway the rest.
    depth: int

    def applied(self, task: AnyTask) -> AnyTask:
        """Return the task with the model's log-odds in place of its scores."""
        values = task.values.in_memory("this rule")
        # Similarities may stray from [0, 1], so any moderate score passes.
        check_scores(values, logits=True)
        self._warn_if_cut_short(values.item_sets(task.real_sets).sizes)
        log_odds = np.full(values.items.shape, self.intercept)
        for slope, feature in zip(self.slopes, standing_features(task, self.depth), strict=True):
            log_odds += slope * feature
        return replace(task, values=values.holding(values.from_items(log_odds)), logits=True)

    def _warn_if_cut_short(self, sizes: Ints) -> None:
        """Warn of a run that stops early. Without its tail, no score seems to stand out."""
        are_cut = len(sizes) >= _FEWEST_TO_JUDGE and np.ptp(sizes) == 0
        if are_cut and 1 < sizes[0] <= _SHALLOW * self.depth:
            warn(
                f"this rule compares each score with the top {self.depth} of its set, but these "
                f"sets have {sizes[0]} items each, so it will select too few; pass the top "
                f"{self.depth}, or tune it on the top {sizes[0]}"
            )


def standing_features(task: Task, depth: int) -> list[Floats]:
    """Return what the slopes of a `Standing` multiply, each in the shape of the stored items."""
    own = clipped_log_odds(task.values.items.astype(np.float64), task.logits)
    return [own, *Comparisons.of(task, depth)]
