"""`SetRule`: first which sets get a prediction, and then which of their items."""

import math
from dataclasses import dataclass, replace
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from msgspec import Meta, Struct
from msgspec.structs import astuple

from fbeta._calibrate.scaling import Scaling
from fbeta._core.documents import Count, Finite, Numbers, Share, require_field
from fbeta._core.measure_names import LARGEST_BETA
from fbeta._core.measures import FBeta, Overlap, require_overlap
from fbeta._core.types import Bools, Data, Floats, Ints
from fbeta._data.backends import open_array
from fbeta._data.backends.cuda import Cuda
from fbeta._data.task import ClassTask, Task
from fbeta._decide.class_rules import UNWEIGHTED, likeliest_kept, share_among, with_fallback
from fbeta._decide.decision import Criterion, locating_bad_probabilities
from fbeta._decide.exclusive_classes import ClassSets
from fbeta._decide.independent_sets import best_selections, keep_sets
from fbeta._decide.presence import least_presence, with_default_presence
from fbeta._decide.set_summaries import Summaries, summarise_rows, summarise_sets
from fbeta._rule.gate import Gate, features_of
from fbeta._rule.predictors import SavedPredictor
from fbeta._rule.rule_file import RuleFile, SetsEntry
from fbeta._rule.set_rule_on_device import set_rule_on_device
from fbeta._rule.standing import Standing


class Selection(NamedTuple):
    """How items are chosen within the sets that get a prediction."""

    decides: bool  # Whether to aim at the best expected score, or take even odds or argmax.
    scaling: Scaling | None = None
    coverage: float = 1.0  # The share of a set's positives that are taken to have a score.

    def marks(self, task: Task) -> Data:
        """Select from each set of binary labels, and answer in the form of the scores."""
        values = task.values.in_memory("this rule")
        if self.scaling is not None:
            log_odds = self.scaling.of_labels(values, task.logits)
            values = values.holding(values.from_items(log_odds))
            task = replace(task, values=values, logits=True)
        if self.decides:
            return best_selections(task, self._criterion(task))[0]
        return values.from_items(values.items >= (0.0 if task.logits else 0.5))

    def _criterion(self, task: Task) -> Criterion:
        """Allow for unscored positives, which weigh in F-beta's denominator as a larger beta does.

        Jaccard has no beta, and follows F1, with which it rises and falls.
        """
        criterion = Criterion.of(task)
        if self.coverage == 1:
            return criterion
        beta = min(criterion.objective.beta / math.sqrt(self.coverage), LARGEST_BETA)
        return criterion._replace(objective=FBeta(beta=beta, zero_division=task.objective.empty))

    def classes(
        self,
        p: Floats,
        is_kept: Bools,
        counted: Bools,
        mass: Floats,
        objective: Overlap,
        weights: Floats = UNWEIGHTED,
    ) -> Ints:
        """Choose the class of each item of one set, among those kept. `p` has a row a class."""
        if self.scaling is not None:
            p = self.scaling.of_classes(p, is_kept)
            mass = p @ weights if len(weights) else p.sum(axis=1, dtype=np.float64)
            all_kept = np.ones(len(p), bool)
            among_kept = Selection(self.decides).classes(
                p, all_kept, counted[is_kept], mass, objective, weights
            )
            return np.flatnonzero(is_kept).astype(np.int32)[among_kept]
        if self.decides:
            return share_among(p, is_kept, counted, mass, objective, weights=weights)
        return likeliest_kept(p, is_kept)


class GateEntry(Struct, forbid_unknown_fields=True):
    coefficients: Annotated[tuple[Finite, ...], Meta(min_length=6, max_length=6)]
    offsets: Numbers


class ScalingEntry(Struct, forbid_unknown_fields=True):
    slope: Annotated[float, Meta(gt=0, le=1e30)]  # Its products must fit in float32.
    shifts: Numbers
    axis: Count | None

    def __post_init__(self) -> None:
        has_axis = self.axis is not None or len(self.shifts) == 1
        require_field(has_axis, "several `shifts` need an `axis`")


class StandingEntry(Struct, forbid_unknown_fields=True):
    slopes: Annotated[
        tuple[Annotated[float, Meta(ge=0, le=1e30)], ...], Meta(min_length=4, max_length=4)
    ]
    intercept: Finite
    depth: Annotated[int, Meta(ge=1)]


class SetRuleEntry(Struct, forbid_unknown_fields=True):
    decides: bool
    zero_division: Share
    uncounted: tuple[Count, ...]
    gate: GateEntry | None
    scaling: ScalingEntry | None
    # These came with version 3.
    standing: StandingEntry | None = None
    coverage: Annotated[float, Meta(gt=0, le=1)] = 1.0


@dataclass(frozen=True)
class SetRule(SavedPredictor):
    """Decides each set from its own scores: first whether to predict anything, and then what."""

    selection: Selection
    gate: Gate | None = None
    # The selection supposes that an empty set scores this if it is left empty. With a gate it is
    # 0, since the gate alone chooses which sets stay empty.
    zero_division: float = 0.0
    uncounted: tuple[int, ...] = ()  # The exclusive classes that are left out of the mean.
    standing: Standing | None = None  # If there is one, the gate and the selection get its output.

    decides_sets = True

    class Schema(Struct):
        set_rule: SetRuleEntry

    @classmethod
    def like_decide(cls, task: Task, zero_division: float) -> Self:
        """Return the rule that follows `decide` on such sets, if an empty one scores so much."""
        task = with_default_presence(task)
        rule = cls(Selection(decides=True), uncounted=uncounted_classes(task))
        if least_presence(task):
            return replace(rule, gate=Gate.on_the_peak())
        if task.presence is None or not zero_division or task.item_limits.min_items:
            return replace(rule, zero_division=zero_division)
        return replace(rule, gate=Gate.against(zero_division))

    def predict(self, task: Task) -> Data:
        task = self._on_own_terms(task)
        if self.standing is not None:
            task = self.standing.applied(task)
        objective = require_overlap(task.objective, "this rule")
        with locating_bad_probabilities(task):
            if isinstance(task, ClassTask):
                return self._classify(task, objective)
            summaries = summarise_sets(task)
            marks = self.selection.marks(task)
        by_case = Summaries(*(each.reshape(-1, task.sets_a_case) for each in summaries))
        is_kept = self.is_kept(by_case, objective).ravel()
        selected = keep_sets(marks, task.real_sets, is_kept)
        return task.values.align(open_array(selected, "selected"))[0]

    def predict_on_device(self, task: Task, scores: Cuda) -> Data:
        decides, scaling, coverage = self.selection
        if self.standing is not None or coverage < 1:
            return None
        return set_rule_on_device(self._on_own_terms(task), decides, scaling, self.is_kept)

    def is_kept(self, summaries: Summaries, objective: Overlap) -> Bools:
        """Tell which sets get a prediction, by case and channel."""
        if self.gate is None:
            return np.ones(summaries.peak.shape, bool)
        return self.gate(features_of(summaries, objective)) > 0

    def _on_own_terms(self, task: Task) -> Task:
        """Return the task with the conventions that the rule has learnt, in place of its own."""
        objective = replace(task.objective, zero_division=self.zero_division, ignore_empty=False)
        task = replace(task, objective=objective, average="binary")
        if not isinstance(task, ClassTask):
            return task
        counted = ~np.isin(np.arange(task.channels), self.uncounted)
        return replace(task, classes=task.classes._replace(counted=counted))

    def _classify(self, task: ClassTask, objective: Overlap) -> Ints:
        counted = task.classes.counted
        class_sets = ClassSets(task)

        def classify_set(number: int) -> Ints:
            p = class_sets.probabilities(number)
            summaries = summarise_rows(p)
            is_kept = self.is_kept(summaries, objective)
            is_kept, _ = with_fallback(is_kept, summaries.mass, counted)
            return self.selection.classes(p, is_kept, counted, summaries.mass, objective)

        return class_sets.label_items(classify_set, task.thread_count)

    @property
    def goes_by_column(self) -> bool:
        scaling = self.selection.scaling
        return scaling is not None and scaling.axis is not None

    def in_order(self, columns: Ints) -> Self:
        def moved(values: tuple[float, ...]) -> tuple[float, ...]:
            return values if len(values) == 1 else tuple(np.take(values, columns).tolist())

        gate = self.gate and self.gate._replace(offsets=moved(self.gate.offsets))
        scaling = self.selection.scaling
        scaling = scaling and scaling._replace(shifts=moved(scaling.shifts))
        return replace(self, gate=gate, selection=self.selection._replace(scaling=scaling))

    def check_fits(self, task: Task) -> None:
        shape = task.values.shape
        if self.gate is not None and len(self.gate.offsets) not in (1, task.channels):
            raise ValueError(
                f"this rule has {len(self.gate.offsets)} sets a case, but scores of the shape "
                f"{shape} have {task.channels}"
            )
        scaling = self.selection.scaling
        if scaling and scaling.axis is not None and len(scaling.shifts) != shape[scaling.axis]:
            raise ValueError(
                f"this rule has {len(scaling.shifts)} labels on axis {scaling.axis}, but scores "
                f"has the shape {shape}"
            )

    def describe(self, lower_is_positive: bool) -> dict[str, str]:
        compared = "" if self.standing is None else ", compared with each other"
        return {"Rule": f"decides each set from its own scores{compared}"}

    def explain(self, lower_is_positive: bool) -> str:
        choice = "choose the answer that is likely to come closest to the truth"
        if not self.selection.decides:
            choice = "give each item its likeliest answer"
        look = "Look at the scores of each set together"
        if self.standing is not None:
            look = "See how far each score stands out from the others of its set"
        sentence = f"{look}, and {choice}."
        if self.gate is None:
            return sentence
        return f"{sentence} Where they show too little sign of anything, select nothing."

    def to_file(self) -> dict[str, Any]:
        decides, scaling, coverage = self.selection
        entry = {
            "decides": decides,
            "zero_division": self.zero_division,
            "uncounted": self.uncounted,
            "gate": self.gate and self.gate._asdict(),
            "scaling": scaling and scaling._asdict(),
        }
        if self.standing is not None:
            entry["standing"] = self.standing._asdict()
        if coverage < 1:
            entry["coverage"] = coverage
        return {"set_rule": entry}

    @classmethod
    def from_file(cls, own: Schema, rule: RuleFile) -> Self:
        entry = own.set_rule
        if rule.sets is None:
            raise ValueError("`sets` goes with limits or a `set_rule`")
        require_field(rule.metric in ("fbeta", "jaccard"), "a `set_rule` is for F-beta or Jaccard")
        has_axis = entry.scaling is None or (entry.scaling.axis or 0) < rule.sets.ndim
        require_field(has_axis, "the `axis` of `scaling` must be below `ndim`")
        if rule.class_axis is None:
            require_field(not entry.uncounted, "`uncounted` is for classes")
            rule.check_lengths(None)
        else:
            _check_saved_classes(entry, rule.sets, rule.class_axis, len(rule.labels))
            rule.check_lengths(len(rule.labels))
        gate = None if entry.gate is None else Gate(*astuple(entry.gate))
        scaling = None if entry.scaling is None else Scaling(*astuple(entry.scaling))
        standing = None if entry.standing is None else Standing(*astuple(entry.standing))
        selection = Selection(entry.decides, scaling, entry.coverage)
        return cls(selection, gate, entry.zero_division, entry.uncounted, standing)


def uncounted_classes(task: Task) -> tuple[int, ...]:
    if not isinstance(task, ClassTask):
        return ()
    return tuple(np.flatnonzero(~task.classes.counted).tolist())


def _check_saved_classes(entry: SetRuleEntry, sets: SetsEntry, class_axis: int, count: int) -> None:
    is_for_rankings = entry.standing is not None or entry.coverage < 1
    require_field(not is_for_rankings, "classes take no `standing` or `coverage`")
    is_some = set(entry.uncounted) < set(range(count))
    require_field(is_some, "`uncounted` must be some of the classes")
    axis = class_axis % sets.ndim
    taken = () if sets.item_axes is None else (0, *sets.item_axes)
    is_free = -sets.ndim <= class_axis < sets.ndim and axis not in taken
    require_field(is_free, "`class_axis` must be an axis of the scores that `sets` leaves free")
    if entry.gate is not None:
        fits = len(entry.gate.offsets) in (1, count)
        require_field(fits, f"`offsets` must be a list of 1 or {count} numbers")
    if entry.scaling is not None:
        fits = (entry.scaling.axis, len(entry.scaling.shifts)) == (axis, count)
        require_field(fits, f"`scaling` must have {count} `shifts`, along the `axis` {axis}")
