"""What a method of tuning declares, and the checks that follow from it."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, NoReturn

from fbeta._core.constraints import refuse_certificate
from fbeta._core.measures import Objective, require_overlap
from fbeta._core.messages import argument
from fbeta._data.task import LabelledClassTask, LabelledTask
from fbeta._rule.limits import SetLayout
from fbeta._rule.rule import Rule
from fbeta._tune.fitted_rule import Fit


@dataclass(frozen=True, kw_only=True)
class Method:
    """One way to learn a rule from labelled scores. Whatever it does not claim is refused for it.

    `fit_labels` gets a task of binary labels, and `fit_classes` one of exclusive classes. Either
    task is upright: its high scores are the positives.
    """

    name: str
    description: str  # It completes "Use ..." in the verdict of `evaluate`.
    fit_labels: Callable[[LabelledTask], Fit]
    fit_classes: Callable[[LabelledClassTask], Fit] | None = None

    # It reads the scores as probabilities or, under ``logits``, as log-odds.
    needs_probabilities: bool = False
    # For binary labels it takes no measure but F-beta or Jaccard. `fit_classes` judges for itself.
    needs_overlap: bool = False
    # It cross-validates over whole rows, images or keys, and decides each from its own scores.
    needs_whole_sets: bool = False
    # This raises a ValueError, which names the remedy, if the task lacks anything else.
    check_task: Callable[[LabelledTask], None] | None = None

    # Its rules keep to the task's floors, with the confidence that is asked for.
    meets_floors: bool = False
    # It reads the user's own labels and scores, wherever they are stored, and checks them and
    # their direction on its way. Other methods get checked arrays in memory, with boolean truth.
    checks_input: bool = False

    # This tells `evaluate` whether to try it on a task that it can take.
    is_worth_comparing: Callable[[LabelledTask], bool] = lambda task: True
    # `tune` has no such method. It is only a rival in `evaluate`.
    is_baseline: bool = False
    # For a baseline, this gives the keywords with which `tune` finds the same rule, if any do.
    baseline_keywords: Callable[[Rule], dict[str, Any]] | None = None

    def fit(self, task: LabelledTask) -> Fit:
        """Learn from a task that has passed `check`."""
        if isinstance(task, LabelledClassTask):
            assert self.fit_classes is not None
            return self.fit_classes(task)
        return self.fit_labels(task)

    def check(self, task: LabelledTask) -> None:
        """Refuse a task that the method cannot take. This reads none of its scores."""
        if self.check_task is not None:
            self.check_task(task)
        if self.needs_whole_sets and not task.has_whole_sets:
            raise ValueError(
                f"{self.keyword} decides each row, image or key from its own scores, but these "
                f"sets run across rows; say what a set is with {argument('average', 'samples')}, "
                f"{argument('axis')} or {argument('by')}, or use {argument('method', 'auto')}"
            )
        if not isinstance(task, LabelledClassTask):
            self.check_goal(task.objective, task.floors.given)
        elif self.fit_classes is None:
            raise ValueError(f"{self.keyword} is for binary labels, and not for exclusive classes")
        if task.item_limits.given:
            _check_limits(task)
        if task.floors.confidence is not None:
            _check_certifiable(task)

    def check_goal(self, objective: Objective, floors: Collection[str]) -> None:
        """Refuse a measure, or the floors with these names, if the method cannot serve them."""
        if self.needs_overlap:
            require_overlap(objective, self.keyword)
        if floors and not self.meets_floors:
            floor = argument(next(iter(floors)))
            raise ValueError(f"{self.keyword} takes no {floor}; use {argument('method', 'auto')}")

    def competes_on(self, task: LabelledTask) -> bool:
        """Tell whether `evaluate` should set the method beside the others."""
        try:
            self.check(task)
            self.check_goal(task.objective, task.floors.given)
        except ValueError:
            return False
        return self.is_worth_comparing(task)

    def tune_keywords(self, rule: Rule) -> dict[str, Any] | None:
        """Return what a user adds to `tune`'s arguments for this rule, if `tune` can find it."""
        if not self.is_baseline:
            return {"method": self.name}
        return self.baseline_keywords(rule) if self.baseline_keywords else None

    @property
    def keyword(self) -> str:
        """The argument that chooses it, as the user would type it."""
        return argument("method", self.name)


def refuse_limits_with_floors() -> NoReturn:
    raise ValueError(
        f"{argument('min_items')} and {argument('max_items')} could break the floors; together "
        f"they need one threshold on the scores of all labels, as under "
        f"{argument('average', 'micro')} with {argument('method', 'empirical')}"
    )


def _check_limits(task: LabelledTask) -> None:
    SetLayout.of(task)  # It refuses a task that has no sets to limit.
    if task.floors.given and task.per_label:
        refuse_limits_with_floors()


def _check_certifiable(task: LabelledTask) -> None:
    if not (task.has_independent_items or task.values.is_in_memory):
        refuse_certificate(
            "with weights, groups or pooled sets, that takes all the scores in memory",
            remedy="Tune on a sample of the rows",
        )
