"""Finding a rule for each set's classes in a fixed number of passes, and so without a wait."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fbeta._core.arithmetic import TIE
from fbeta._core.devices import upload
from fbeta._core.types import Bools, Floats, Ints
from fbeta._cuda.class_steps import (
    BAR,
    WORTH,
    judge_presence,
    set_stakes,
    take_best_step,
    take_damped_step,
)
from fbeta._cuda.classes import apply_rule, count_expected
from fbeta._cuda.launching import launch, power_of_two
from fbeta._cuda.problem import Problem
from fbeta._cuda.sets import score_selections
from fbeta._cuda.summaries import summarise
from fbeta._cuda.table import CHANCE, PEAK


class Contenders(NamedTuple):
    """The classes of each set, and what is known of them before any item is shared."""

    p: Tensor  # By set, class and item.
    table: Tensor  # With a row for each class of each set.
    problem: Problem
    presence: Tensor  # The same way, and contiguous.
    counted: Tensor  # For each class, whether it counts towards the mean.

    @classmethod
    def of(
        cls, p: Tensor, problem: Problem, counted: Bools, presence: Floats | str | None = None
    ) -> "Contenders":
        """`presence` is "peak", or by default what follows from independence."""
        table = summarise(p.flatten(0, 1), problem)
        if isinstance(presence, np.ndarray):
            chances = upload(presence, p.device)
        else:
            chances = table[:, (CHANCE if presence is None else PEAK).value].contiguous()
        return cls(p, table, problem, chances, upload(counted, p.device))

    def score(self, rules: list[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        """A table by rule, set and class; and the labels and the marks of the last rule."""
        tables = self.table.repeat(len(rules), 1, 1)
        rows = self.p.flatten(0, 1)
        marks = torch.empty_like(self.p, dtype=torch.bool)
        for rule, table in zip(rules, tables.unbind(), strict=True):
            labels = apply_rule(self.p, rule, marks=marks)
            is_open = rule.view(-1, 2)[:, 1] < torch.inf
            score_selections(rows, table, self.problem, marks.flatten(0, 1), is_open)
        return tables.unflatten(1, self.p.shape[:2]), labels, marks

    def pairs(self, *leading: int, dtype: torch.dtype = torch.float64) -> Tensor:
        """Two zeros for each class of each set."""
        return self.p.new_zeros((*leading, *self.p.shape[:2], 2), dtype=dtype)

    def run(self, kernel: object, *arguments: object) -> None:
        """One of the kernels that have a warp for each set."""
        constants, _ = self.problem.constants(self.p)
        sets, classes, _ = self.p.shape
        height = power_of_two(classes)
        # Fused, a sum could differ between lanes in its last digit, and they would branch apart.
        options = {"HEIGHT": height, "num_warps": 1, "enable_fp_fusion": False}
        launch(kernel, (sets,), self.table, constants, *arguments, **options)

    def start(self, is_kept: Tensor | None) -> tuple[Tensor, Tensor]:
        """The stakes, and the rule of argmax among the kept classes and any fallback."""
        stakes, rule = self.pairs(2).unbind()
        self.run(set_stakes, self.presence, self.counted, is_kept, stakes, rule, self.p.shape[1])
        return stakes, rule


class _Search(NamedTuple):
    mixture: Tensor
    best_rule: Tensor
    best_scores: Tensor
    means: Tensor  # For each set: the mean score of the best rule, and of the mixture.
    is_done: Tensor


def probably_present(contenders: Contenders, typical_score: float) -> Tensor:
    """The classes that might do better predicted than empty.

    Where sets are left out of the mean, one imagined case of a `typical_score` joins the batch.
    """
    objective = contenders.problem.objective
    sets, classes, _ = contenders.p.shape
    presence = contenders.presence.view(sets, classes)
    hopes = torch.empty_like(presence)
    is_kept = torch.empty_like(presence, dtype=torch.bool)
    contenders.run(judge_presence, presence, hopes, is_kept, classes, objective.over_union)
    if not objective.skips_undefined:
        return is_kept
    # A class that is left out is as good as the mean of the rest: first of its case, then of all.
    presence = presence * contenders.counted
    within_case, case_means = _best_mean(hopes * contenders.counted, presence)
    case_presence = 1 - (1 - presence).prod(dim=1)
    cases, _ = _best_mean(case_means.T, case_presence[None], typical_score, 1)
    return within_case & cases.T


def find_by_sharing(
    contenders: Contenders, is_kept: Tensor, step_sizes: list[float], review: int
) -> Tensor:
    """The rule after some damped steps. After step `review`, classes below their bar are barred."""
    stakes, rule = contenders.start(is_kept)
    mixture = contenders.pairs()
    classes = contenders.p.shape[1]
    jaccard = contenders.problem.objective.over_union
    each_counts = contenders.pairs(len(step_sizes), dtype=torch.int64).unbind()
    for step, (size, counts) in enumerate(zip(step_sizes, each_counts, strict=True)):
        count_expected(contenders.p, rule, counts)
        state = stakes, counts, mixture, rule
        contenders.run(take_damped_step, *state, classes, size, int(step == review), jaccard)
    return rule


def find_by_gradient(contenders: Contenders, steps: int) -> tuple[list[Tensor], Tensor]:
    """Argmax; the gradient's best rule; and that without the classes that do better empty.

    Also, for each set, how far these rules are behind a mixture, as when items are tied.
    """
    stakes, argmax = contenders.start(None)
    search = _follow_gradient(contenders, stakes, argmax.clone(), steps)
    rules = [argmax, search.best_rule]
    gaps = search.means.diff()
    if contenders.problem.objective.empty:
        has_worth = stakes[..., WORTH.value] > 0
        beats_empty = has_worth & (search.best_scores > stakes[..., BAR.value])
        is_kept = beats_empty | ~contenders.counted
        is_dropped = ~is_kept & is_kept.any(dim=1, keepdim=True)
        among_kept = argmax.clone()
        among_kept[..., 1].masked_fill_(is_dropped, torch.inf)
        search = _follow_gradient(contenders, stakes, among_kept, steps)
        rules.append(search.best_rule)
        gaps = torch.maximum(gaps, search.means.diff())
    return rules, gaps


def pick_rules(rules: list[Tensor], picks: Ints) -> Tensor:
    """For each set, its part of the rule that it picks."""
    index = upload(picks, rules[0].device).view(1, -1, 1, 1).expand(1, *rules[0].shape)
    return torch.stack(rules).gather(0, index)[0]


def _follow_gradient(contenders: Contenders, stakes: Tensor, rule: Tensor, steps: int) -> _Search:
    """All steps are queued. Those of a set that has converged read nothing."""
    p = contenders.p
    sets, classes, _ = p.shape
    search = _Search(
        mixture=contenders.pairs(),
        best_rule=contenders.pairs(),
        best_scores=p.new_empty((sets, classes), dtype=torch.float64),
        means=p.new_zeros((sets, 2), dtype=torch.float64),
        is_done=p.new_zeros(sets, dtype=torch.bool),
    )
    jaccard = contenders.problem.objective.over_union
    for step, counts in enumerate(contenders.pairs(1 + steps, dtype=torch.int64).unbind()):
        count_expected(p, rule, counts, search.is_done)
        contenders.run(take_best_step, stakes, counts, search, rule, classes, step, jaccard)
    return search


def _best_mean(
    if_predicted: Tensor, presence: Tensor, total: float = 0.0, count: int = 0
) -> tuple[Tensor, Tensor]:
    """For each row, the sets to predict for the best expected total over the expected count.

    A set counts if it is predicted or present, so the best are the first by gain over cost. The
    `total` and the `count` start from those given.
    """
    costs = 1 - presence
    order = (if_predicted / costs).nan_to_num(0.0).argsort(dim=1, descending=True)
    least_count = count + presence.sum(dim=1, keepdim=True)
    totals = total + if_predicted.gather(1, order).cumsum(dim=1)
    counts = least_count + costs.gather(1, order).cumsum(dim=1)
    mean = (totals / counts).amax(dim=1, keepdim=True).fmax(total / least_count)
    return if_predicted * (1 - TIE) > costs * mean, mean
