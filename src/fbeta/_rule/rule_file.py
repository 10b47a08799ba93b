"""The fields that every saved rule has, in every version (docs/saved-files.md).

Each predictor adds fields of its own, and checks them against these. `Rule.to_dict` writes them
all, and `load` reads them.
"""

import math
import sys
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np
from msgspec import Meta, Struct

from fbeta._core.documents import (
    Count,
    Finite,
    RangeEntry,
    Share,
    is_increasing,
    require_field,
)
from fbeta._core.measure_names import CUSTOM_METRIC, METRICS
from fbeta._core.messages import listing, plain
from fbeta._core.types import Floats

Name: TypeAlias = str | bool | int | Finite | None
Positive: TypeAlias = Annotated[float, Meta(gt=0, le=1e30)]
Certified: TypeAlias = Literal["confidence", "exact", "min_precision", "min_recall", "max_rate"]


class FileLayout(Struct, forbid_unknown_fields=True, frozen=True, omit_defaults=True):
    """How the command read the file of tuning scores, so that `fbeta apply` reads alike."""

    # The columns of scores, or the name of their array.
    score: tuple[str, ...] = ()
    # The label of each of those columns, or of each entry of a list; or the two predicted classes.
    classes: tuple[str, ...] = ()
    # The column of ids, or the group and the item of a long table.
    id: tuple[str, ...] = ()
    by: str | None = None
    at_most_one: tuple[str, ...] = ()
    # The columns that held no scores.
    others: tuple[str, ...] = ()
    # Whether the rule was given many scores a row. If not, two columns are those of two classes.
    # None stands for a rule that does not say.
    is_matrix: bool | None = False
    logits: bool = False
    # If the scores were the probability of the predicted class, the column of that class.
    predicted_class: str | None = None
    # Whether the scores were never below 0.5, and were taken as they are all the same.
    above_half: bool = False

    # These three are for images and volumes.
    array_order: str | None = None
    axis: tuple[int, ...] = ()
    integer_scores: bool = False  # Whether the scores were divided by their type's maximum.


class SetsEntry(Struct, forbid_unknown_fields=True):
    """The saved form of a `SetLayout`."""

    ndim: Annotated[int, Meta(ge=1, le=64)]
    item_axes: Annotated[tuple[Count, ...], Meta(min_length=1)] | None

    def __post_init__(self) -> None:
        axes = (0, *(self.item_axes or ()), self.ndim)
        require_field(
            is_increasing(axes), "`item_axes` must be increasing, above 0 and below `ndim`"
        )


class RateBasis(Struct, frozen=True, forbid_unknown_fields=True):
    """How much data stand behind a rule's `rate`."""

    draws: Positive  # The rows, keys or cases; under weights, as many as would be as informative.
    width: Positive = 1.0  # The scores in each.
    scored: Annotated[float, Meta(gt=0, le=1)] = 1.0  # The share of a sparse matrix that is stored.


class RuleFile(Struct, forbid_unknown_fields=True, kw_only=True):
    tuning_score: Finite | None  # It may be null from version 2, if every set was left out.
    precision: Share | list[Share]
    recall: Share | list[Share]
    max_loss: Annotated[float, Meta(ge=0, le=sys.float_info.max)] | Literal["inf"]
    beta: Annotated[float, Meta(ge=0.001, le=1000)]
    metric: str
    labels: tuple[Name, ...]
    columns: tuple[Name, ...] | None
    class_axis: Annotated[int, Meta(ge=-64)] | None = None
    logits: bool = False
    # These came with version 2.
    lower_is_positive: bool = False
    unbounded: bool = False  # Version 3 has `score_range` instead.
    certificate: dict[Certified, bool | Share | list[Share]] | None = None
    min_items: Count = 0
    max_items: Count | None = None
    sets: SetsEntry | None = None
    calibration: dict[str, Any] | None = None
    # These came with version 3.
    rate: Share | list[Share] | None = None
    rate_basis: RateBasis | None = None
    score_range: RangeEntry | None = None
    layout: FileLayout | None = None

    def __post_init__(self) -> None:
        metrics = [*METRICS, CUSTOM_METRIC]
        known = listing(metrics, len(metrics))
        require_field(self.metric in metrics, f"`metric` must be one of {known}")
        is_stated = self.certificate is None or "confidence" in self.certificate
        require_field(is_stated, "`certificate` must have a `confidence`")
        are_in_order = self.max_items is None or self.min_items <= self.max_items
        require_field(are_in_order, "`min_items` must not exceed `max_items`")
        require_field(self.class_axis is None or not self.has_limits, "classes take no limits")

    @property
    def has_limits(self) -> bool:
        return self.min_items > 0 or self.max_items is not None

    def check_lengths(self, count: int | None) -> None:
        """Check the fields that have a value for each of `count` labels or classes.

        A count of None stands for a rule that treats all its labels alike.
        """
        wanted = "one number" if count is None else f"a list of {count} numbers"
        for name in ("precision", "recall", "rate"):
            figure = getattr(self, name)
            fits = figure is None or length_of(figure) == count
            require_field(fits, f"`{name}` must be {wanted}")
        _check_names(self.labels, "labels", 2 if self.class_axis is None else count)
        if self.columns is not None:
            _check_names(self.columns, "columns", count or len(self.columns))


def length_of(value: object) -> int | None:
    """Return the length of a saved list, or None for a single number."""
    return len(value) if isinstance(value, list) else None


def as_json(value: Any) -> Any:
    """Convert arrays to lists, and infinity, which JSON lacks, to text."""
    if isinstance(value, np.ndarray | tuple):
        return [as_json(each) for each in value]
    if isinstance(value, float) and math.isinf(value):
        return str(float(value))
    return plain(value)


def from_json(value: Any) -> float | Floats:
    """Undo `as_json` for a number or a list of numbers."""
    numbers = np.array(value, np.float64)  # NumPy reads the text "inf" too.
    return numbers if numbers.ndim else float(numbers)


def _check_names(names: tuple[Name, ...], field: str, count: int | None) -> None:
    are_distinct = len(set(names)) == len(names) == count
    require_field(are_distinct, f"`{field}` must be a list of {count} different values")
