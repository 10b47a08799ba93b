"""The fields of saved rules and calibrations, in every version (docs/saved-files.md)."""

import sys
from itertools import pairwise
from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, Struct

from fbeta._base.messages import listing
from fbeta._objectives.registry import CUSTOM_METRIC, METRICS

Finite: TypeAlias = Annotated[float, Meta(ge=-sys.float_info.max, le=sys.float_info.max)]
Positive: TypeAlias = Annotated[float, Meta(gt=0, le=sys.float_info.max)]
Share: TypeAlias = Annotated[float, Meta(ge=0, le=1)]
Numbers: TypeAlias = Annotated[tuple[Finite, ...], Meta(min_length=1)]
Name: TypeAlias = str | bool | int | Finite | None
Threshold: TypeAlias = Finite | Literal["inf", "-inf"]  # JSON has no infinity.
Certified: TypeAlias = Literal["confidence", "min_precision", "min_recall", "max_rate"]


class RuleFile(Struct, forbid_unknown_fields=True, kw_only=True):
    """What every rule has."""

    tuning_score: Finite
    precision: Share | list[Share]
    recall: Share | list[Share]
    max_loss: Annotated[float, Meta(ge=0, le=sys.float_info.max)] | Literal["inf"]
    beta: Annotated[float, Meta(ge=0.001, le=1000)]
    metric: str
    labels: tuple[Name, ...]
    columns: tuple[Name, ...] | None
    # From version 2.
    lower_is_positive: bool = False
    unbounded: bool = False
    certificate: dict[Certified, Share | list[Share]] | None = None

    def check_lengths(self, count: int | None, labels: int) -> None:
        """`count` is that of the labels or classes with a rule each, or None for one threshold."""
        metrics = [*METRICS, CUSTOM_METRIC]
        _require(
            self.metric in metrics, f"`metric` must be one of {listing(metrics, len(metrics))}"
        )
        is_stated = self.certificate is None or "confidence" in self.certificate
        _require(is_stated, "`certificate` must have a `confidence`")
        for name in ("precision", "recall"):
            wanted = "one number" if count is None else f"a list of {count} numbers"
            _require(_length(getattr(self, name)) == count, f"`{name}` must be {wanted}")
        _check_names(self.labels, "labels", labels)
        if self.columns is not None:
            _check_names(self.columns, "columns", count or len(self.columns))


class ThresholdRuleFile(RuleFile, kw_only=True):
    """A rule for binary labels."""

    threshold: Threshold | list[Threshold]

    def __post_init__(self) -> None:
        self.check_lengths(_length(self.threshold), labels=2)


class ClassRuleFile(RuleFile, kw_only=True):
    """A rule for exclusive classes."""

    scale: Numbers
    offset: Numbers
    class_axis: Annotated[int, Meta(ge=-64)]
    logits: bool

    def __post_init__(self) -> None:
        count = len(self.scale)
        _require(len(self.offset) == count, f"`offset` must be a list of {count} numbers")
        self.check_lengths(count, labels=count)


class LinkEntry(Struct, forbid_unknown_fields=True):
    """A curve from scores to log-odds."""

    knots: Numbers
    log_odds: Numbers
    slope: Positive

    def __post_init__(self) -> None:
        _require(len(self.knots) == len(self.log_odds), "`knots` and `log_odds` differ in length")
        _require(_rises(self.knots), "`knots` must be increasing")
        _require(_rises(self.log_odds), "`log_odds` must be increasing")


class LineEntry(Struct, forbid_unknown_fields=True):
    """One column's adjustment of a link."""

    link: Annotated[int, Meta(ge=0)]
    slope: Positive
    intercept: Finite


class CalibrationFile(Struct, forbid_unknown_fields=True):
    """A calibration."""

    method: Literal["platt", "isotonic", "mixed"]
    logits: bool
    columns: tuple[str | int, ...] | None
    pos_label: str | None
    clip: tuple[Finite, Finite] | None
    links: Annotated[list[LinkEntry], Meta(min_length=1)]
    lines: Annotated[list[LineEntry], Meta(min_length=1)] | None
    # From version 2.
    lower_is_positive: bool = False

    def __post_init__(self) -> None:
        _require(self.logits == (self.clip is None), "`clip` must be null just if `logits` is true")
        _require(_rises(self.clip or ()), "`clip` must be increasing")
        lines = self.lines or []
        _require(bool(lines) or len(self.links) == 1, "`links` must hold one link without `lines`")
        for line in lines:
            _require(line.link < len(self.links), f"`link` is {line.link}, beyond the `links`")
        if self.columns is not None:
            _check_names(self.columns, "columns", len(lines))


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
