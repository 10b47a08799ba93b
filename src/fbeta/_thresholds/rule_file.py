"""A rule's fields as JSON values, and back (docs/saved-files.md)."""

import math
from typing import Any

import numpy as np

from fbeta._core.checks import SLACK
from fbeta._core.measure import Measure
from fbeta._core.messages import plain
from fbeta._core.scalars import check_flag, check_integer, check_number
from fbeta._core.scale import UNBOUNDED
from fbeta._core.storage import check_fields
from fbeta._core.types import Floats

_COMMON = ("tuning_score", "precision", "recall", "max_loss", "beta", "metric", "labels", "columns")
_THRESHOLD_FIELDS = ("threshold", *_COMMON)
_CLASS_FIELDS = ("scale", "offset", "class_axis", "logits", *_COMMON)
_ADDED_IN_2 = ("lower_is_positive", "unbounded")


def encode_rule(fields: dict[str, Any], unit_share: float | None) -> tuple[int, dict[str, Any]]:
    """The first version of the format that can hold this rule, and the fields that it uses."""
    _check_names(fields["labels"], "labels", TypeError)
    names = _CLASS_FIELDS if fields["threshold"] is None else _THRESHOLD_FIELDS
    document = {name: _encode(fields[name]) for name in names}
    declared_logits = unit_share == UNBOUNDED
    if fields["lower_is_positive"] or (declared_logits and not _shows_unbounded(fields)):
        added = {"lower_is_positive": fields["lower_is_positive"], "unbounded": declared_logits}
        return 2, document | added
    return 1, document


def _shows_unbounded(fields: dict[str, Any]) -> bool:
    """Whether the fields of version 1 tell that the tuning scores were no probabilities."""
    if fields["threshold"] is None:
        return bool(fields["logits"])
    thresholds = np.atleast_1d(fields["threshold"])
    return bool(np.any(np.isfinite(thresholds) & (np.abs(thresholds - 0.5) > 0.5 + SLACK)))


def decode_rule(document: dict[str, Any], version: int) -> dict[str, Any]:
    """The checked arguments for a `Rule`."""
    exclusive = "threshold" not in document and "scale" in document
    added = _ADDED_IN_2 if version > 1 else ()
    check_fields(document, {*(_CLASS_FIELDS if exclusive else _THRESHOLD_FIELDS), *added})
    measure = Measure.parse(document["beta"], document["metric"])
    fields: dict[str, Any] = {"threshold": None, "beta": measure.beta, "metric": measure.metric}
    for name in ("tuning_score", "max_loss"):
        fields[name] = check_number(document[name], name, 0, 1)

    main = "scale" if exclusive else "threshold"
    count = len(document[main]) if isinstance(document[main], list) else None
    for name in ("scale", "offset") if exclusive else ("threshold",):
        fields[name] = _numbers(document[name], name, count, -math.inf, math.inf)
    for name in ("precision", "recall"):
        fields[name] = _numbers(document[name], name, count, 0, 1)
    if exclusive:
        if not count:
            raise ValueError("scale must be a list, with a number for each class")
        fields["class_axis"] = check_integer(document["class_axis"], "class_axis", -64)
        fields["logits"] = check_flag(document["logits"], "logits")
    fields["labels"] = _names(document["labels"], "labels", count if exclusive else 2)
    named = document["columns"] is not None
    fields["columns"] = _names(document["columns"], "columns", count) if named else None
    lower, unbounded = (check_flag(document.get(name, False), name) for name in _ADDED_IN_2)
    fields["lower_is_positive"] = lower
    if unbounded or _shows_unbounded(fields):
        fields["_unit_share"] = UNBOUNDED
    return fields


def _encode(value: Any) -> Any:
    if isinstance(value, np.ndarray | tuple):
        return [_encode(each) for each in value]
    # JSON has no infinity.
    return str(float(value)) if isinstance(value, float) and math.isinf(value) else plain(value)


def _numbers(value: Any, name: str, count: int | None, low: float, high: float) -> float | Floats:
    """One number if `count` is None, and otherwise a list of that many."""
    if count is None:
        selects_nothing = value in ("inf", "-inf") and name.startswith("threshold")
        return float(value) if selects_nothing else check_number(value, name, low, high)
    if not isinstance(value, list) or len(value) != count:
        raise ValueError(f"{name} must be a list of {count} numbers")
    return np.array([_numbers(x, f"{name}[{i}]", None, low, high) for i, x in enumerate(value)])


def _names(value: Any, name: str, count: int | None) -> tuple[Any, ...]:
    if not isinstance(value, list) or count not in (None, len(value)):
        raise ValueError(f"{name} must be a list" + (f" of {count} values" if count else ""))
    _check_names(value, name, ValueError)
    if len(set(value)) < len(value):
        raise ValueError(f"{name} has a value twice")
    return tuple(value)


def _check_names(values: Any, name: str, error: type[Exception]) -> None:
    for index, value in enumerate(values):
        number = isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))
        if not (number or value is None or isinstance(value, str)):
            raise error(
                f"a rule file holds text, numbers and booleans; {name}[{index}] is {value!r}"
            )
