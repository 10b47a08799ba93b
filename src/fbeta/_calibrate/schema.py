"""The fields of a saved calibration, in every version (docs/calibration.md)."""

from itertools import pairwise
from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, Struct

from fbeta._rule.schemas import Finite, Numbers, Positive, RangeEntry

Index: TypeAlias = Annotated[int, Meta(ge=0)]
# So bounded that no sum of their products overflows.
Coefficient: TypeAlias = Annotated[float, Meta(ge=-1e100, le=1e100)]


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

    link: Index
    slope: Positive
    intercept: Finite


class StackEntry(Struct, forbid_unknown_fields=True):
    """What one label draws from its row."""

    centre: Coefficient
    intercept: Coefficient
    context: tuple[Coefficient, Coefficient, Coefficient, Coefficient]
    neighbours: list[Index]
    weights: list[Coefficient]

    def __post_init__(self) -> None:
        are_paired = len(self.neighbours) == len(self.weights)
        _require(are_paired, "`neighbours` and `weights` differ in length")


class CalibrationFile(Struct, forbid_unknown_fields=True):
    """A calibration."""

    method: Literal["platt", "isotonic", "mixed", "stacked"]
    logits: bool
    columns: tuple[str | int, ...] | None
    pos_label: str | None
    clip: tuple[Finite, Finite] | None
    links: Annotated[list[LinkEntry], Meta(min_length=1)]
    lines: Annotated[list[LineEntry], Meta(min_length=1)] | None
    # From version 2.
    lower_is_positive: bool = False
    class_axis: Annotated[int, Meta(ge=-64, le=64)] | None = None
    stack: Annotated[list[StackEntry], Meta(min_length=1)] | None = None
    # From version 3.
    score_range: RangeEntry | None = None

    def __post_init__(self) -> None:
        has_raw_knots = self.logits and self.class_axis is None
        _require(
            has_raw_knots == (self.clip is None),
            "`clip` must be null just if `logits` is true and there is no `class_axis`",
        )
        _require(_rises(self.clip or ()), "`clip` must be increasing")
        lines = self.lines or []
        _require(bool(lines) or len(self.links) == 1, "`links` must hold one link without `lines`")
        for line in lines:
            _require(line.link < len(self.links), f"`link` is {line.link}, beyond the `links`")
        if self.columns is not None:
            are_distinct = len(set(self.columns)) == len(self.columns) == len(lines)
            _require(are_distinct, f"`columns` must be a list of {len(lines)} different values")
        if self.class_axis is not None:
            _require(len(lines) > 1, "`lines` must hold a line for each class")
            _require(self.stack is None, "`class_axis` does not go with a `stack`")
        is_stacked = self.method == "stacked"
        _require(is_stacked == bool(self.stack), "`stack` must be there just if `method` says so")
        if self.stack:
            _require(len(self.stack) == len(lines), "`stack` and `lines` differ in length")
            last = max(max(label.neighbours, default=0) for label in self.stack)
            _require(last < len(lines), f"`neighbours` has {last}, beyond the labels")


def _require(condition: bool, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def _rises(numbers: tuple[float, ...]) -> bool:
    return all(first < second for first, second in pairwise(numbers))
