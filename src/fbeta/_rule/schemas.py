"""The fields of saved rules and calibrations, in every version (docs/saved-files.md)."""

import sys
from itertools import pairwise
from typing import Annotated, Any, Literal, TypeAlias

from msgspec import Meta, Struct

from fbeta._core.documents import Count, Finite, Numbers, RangeEntry, Share
from fbeta._core.measure_names import CUSTOM_METRIC, METRICS
from fbeta._core.messages import listing
from fbeta._rule.file_layout import FileLayout

Name: TypeAlias = str | bool | int | Finite | None
Threshold: TypeAlias = Finite | Literal["inf", "-inf"]  # JSON has no infinity.
Cut: TypeAlias = Share | Literal["inf"]
Certified: TypeAlias = Literal["confidence", "exact", "min_precision", "min_recall", "max_rate"]


class SetsEntry(Struct, forbid_unknown_fields=True):
    """Where the sets lie in the scores."""

    ndim: Annotated[int, Meta(ge=1, le=64)]
    item_axes: Annotated[tuple[Count, ...], Meta(min_length=1)] | None

    def __post_init__(self) -> None:
        axes = (0, *(self.item_axes or ()), self.ndim)
        _require(_rises(axes), "`item_axes` must be increasing, above 0 and below `ndim`")


class GateEntry(Struct, forbid_unknown_fields=True):
    """Which sets get a prediction."""

    coefficients: Annotated[tuple[Finite, ...], Meta(min_length=6, max_length=6)]
    offsets: Numbers


class ScalingEntry(Struct, forbid_unknown_fields=True):
    """A temperature, and shifts."""

    slope: Annotated[float, Meta(gt=0, le=1e30)]  # Its products must fit in float32.
    shifts: Numbers
    axis: Count | None

    def __post_init__(self) -> None:
        _require(self.axis is not None or len(self.shifts) == 1, "several `shifts` need an `axis`")


class SetRuleEntry(Struct, forbid_unknown_fields=True):
    """A decision for each set."""

    decides: bool
    zero_division: Share
    uncounted: tuple[Count, ...]
    gate: GateEntry | None
    scaling: ScalingEntry | None


class RuleFile(Struct, forbid_unknown_fields=True, kw_only=True):
    """What every rule has."""

    tuning_score: Finite | None  # Null from version 2, if every set was left out.
    precision: Share | list[Share]
    recall: Share | list[Share]
    max_loss: Annotated[float, Meta(ge=0, le=sys.float_info.max)] | Literal["inf"]
    beta: Annotated[float, Meta(ge=0.001, le=1000)]
    metric: str
    labels: tuple[Name, ...]
    columns: tuple[Name, ...] | None
    # From version 2.
    lower_is_positive: bool = False
    unbounded: bool = False  # Version 3 has `score_range` instead.
    certificate: dict[Certified, bool | Share | list[Share]] | None = None
    min_items: Count = 0
    max_items: Count | None = None
    sets: SetsEntry | None = None
    calibration: dict[str, Any] | None = None
    set_rule: SetRuleEntry | None = None
    # From version 3.
    rate: Share | list[Share] | None = None
    score_range: RangeEntry | None = None
    layout: FileLayout | None = None

    def check_steps(self) -> None:
        """Limits and a set rule need to know the sets, and nothing else does."""
        is_limited = self.min_items > 0 or self.max_items is not None
        needs_sets = is_limited or self.set_rule is not None
        _require(needs_sets == (self.sets is not None), "`sets` goes with limits or a `set_rule`")
        in_order = self.max_items is None or self.min_items <= self.max_items
        _require(in_order, "`min_items` must not exceed `max_items`")
        if self.set_rule is None or self.sets is None:
            return
        _require(self.metric in ("fbeta", "jaccard"), "a `set_rule` is for F-beta or Jaccard")
        scaling = self.set_rule.scaling
        has_axis = scaling is None or (scaling.axis or 0) < self.sets.ndim
        _require(has_axis, "the `axis` of `scaling` must be below `ndim`")

    def check_lengths(self, count: int | None, labels: int) -> None:
        """`count` is that of the labels or classes with a rule each, or None for one threshold."""
        metrics = [*METRICS, CUSTOM_METRIC]
        _require(
            self.metric in metrics, f"`metric` must be one of {listing(metrics, len(metrics))}"
        )
        is_stated = self.certificate is None or "confidence" in self.certificate
        _require(is_stated, "`certificate` must have a `confidence`")
        for name in ["precision", "recall"] + ["rate"] * (self.rate is not None):
            wanted = "one number" if count is None else f"a list of {count} numbers"
            _require(_length(getattr(self, name)) == count, f"`{name}` must be {wanted}")
        _check_names(self.labels, "labels", labels)
        if self.columns is not None:
            _check_names(self.columns, "columns", count or len(self.columns))


class ThresholdRuleFile(RuleFile, kw_only=True):
    """A rule for binary labels."""

    threshold: Threshold | list[Threshold] | None
    # From version 2, for a rule without a threshold.
    logits: bool = False
    cuts: Cut | list[Cut] | None = None

    def __post_init__(self) -> None:
        ways = [each for each in (self.threshold, self.cuts, self.set_rule) if each is not None]
        _require(len(ways) == 1, "a rule needs just one of `threshold`, `cuts` and `set_rule`")
        is_calibrated = self.calibration is not None
        _require(self.cuts is None or is_calibrated, "`cuts` need a `calibration`")
        _require(
            self.threshold is None or not is_calibrated, "a `threshold` takes no `calibration`"
        )
        _require(not (self.set_rule and self.set_rule.uncounted), "`uncounted` is for classes")
        self.check_lengths(_length(ways[0]), labels=2)
        self.check_steps()


class ClassRuleFile(RuleFile, kw_only=True):
    """A rule for exclusive classes."""

    scale: Numbers | None
    offset: Numbers | None
    class_axis: Annotated[int, Meta(ge=-64)]
    logits: bool

    def __post_init__(self) -> None:
        if self.set_rule is None:
            _require(self.scale is not None, "`scale` must be a list of numbers")
            count = len(self.scale or ())
            _require(len(self.offset or ()) == count, f"`offset` must be a list of {count} numbers")
        else:
            count = len(self.labels)
            _require(self.scale is self.offset is None, "a `set_rule` takes no `scale` or `offset`")
            self._check_set_rule(self.set_rule, count)
        _require(not self.min_items and self.max_items is None, "classes take no limits")
        self.check_lengths(count, labels=count)
        self.check_steps()

    def _check_set_rule(self, set_rule: SetRuleEntry, count: int) -> None:
        is_some = set(set_rule.uncounted) < set(range(count))
        _require(is_some, "`uncounted` must be some of the classes")
        if self.sets is None:
            return
        ndim = self.sets.ndim
        axis = self.class_axis % ndim
        taken = () if self.sets.item_axes is None else (0, *self.sets.item_axes)
        is_free = -ndim <= self.class_axis < ndim and axis not in taken
        _require(is_free, "`class_axis` must be an axis of the scores that `sets` leaves free")
        if set_rule.gate is not None:
            fits = len(set_rule.gate.offsets) in (1, count)
            _require(fits, f"`offsets` must be a list of 1 or {count} numbers")
        if set_rule.scaling is not None:
            fits = (set_rule.scaling.axis, len(set_rule.scaling.shifts)) == (axis, count)
            _require(fits, f"`scaling` must have {count} `shifts`, along the `axis` {axis}")


def _require(condition: bool, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def _check_names(names: tuple[Name, ...], field: str, count: int) -> None:
    distinct = len(set(names)) == len(names) == count
    _require(distinct, f"`{field}` must be a list of {count} different values")


def _length(value: object) -> int | None:
    return len(value) if isinstance(value, list) else None


def _rises(numbers: tuple[float, ...]) -> bool:
    return all(first < second for first, second in pairwise(numbers))
