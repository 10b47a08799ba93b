"""A rule's fields as JSON values, and back (docs/saved-files.md)."""

import math
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
from msgspec.structs import astuple

from fbeta._core.documents import check_document
from fbeta._data.checks import SLACK
from fbeta._data.score_scale import LOGITS, ScoreRange
from fbeta._rule.schemas import ClassRuleFile, ThresholdRuleFile
from fbeta._rule.steps import Steps, as_json, from_json

if TYPE_CHECKING:
    from fbeta._rule.rule import Rule

_COMMON = ("tuning_score", "precision", "recall", "max_loss", "beta", "metric", "labels", "columns")
# These are written only where they differ from their defaults.
_OPTIONAL: dict[str, Any] = {
    "rate": None,
    "certificate": None,
    "lower_is_positive": False,
    "min_items": 0,
    "max_items": None,
}


def encode_rule(rule: "Rule") -> dict[str, Any]:
    """The fields that this rule uses."""
    _check_labels(rule.labels)
    if rule.class_axis is not None:
        names = ["scale", "offset", "class_axis", "logits"]
    else:
        names = ["threshold", "logits"] if rule.threshold is None else ["threshold"]
    optional = [
        name for name, unset in _OPTIONAL.items() if not np.array_equal(getattr(rule, name), unset)
    ]
    document = {name: as_json(getattr(rule, name)) for name in [*names, *_COMMON, *optional]}
    if math.isnan(rule.tuning_score):
        document["tuning_score"] = None
    document["score_range"] = rule._score_range and rule._score_range._asdict()
    if rule._file_layout is not None:
        document["layout"] = msgspec.to_builtins(rule._file_layout)
    return document | rule._steps.encode()


def decode_rule(document: dict[str, Any]) -> dict[str, Any]:
    """The checked arguments for a `Rule`."""
    is_for_classes = "threshold" not in document and "scale" in document
    fields = check_document(document, ClassRuleFile if is_for_classes else ThresholdRuleFile)
    for name in ("threshold", "scale", "offset", "precision", "recall", "rate"):
        fields[name] = None if fields.get(name) is None else from_json(fields[name])
    if fields["tuning_score"] is None:
        fields["tuning_score"] = math.nan
    fields["max_loss"] = float(fields["max_loss"])
    is_unbounded = fields.pop("unbounded") or _shows_unbounded(fields)
    if entry := fields.pop("score_range"):
        fields["_score_range"] = ScoreRange(*astuple(entry))
    elif is_unbounded and "score_range" not in document:
        fields["_score_range"] = LOGITS
    fields["_file_layout"] = fields.pop("layout")
    parts = [fields.pop(name, None) for name in ("sets", "calibration", "cuts", "set_rule")]
    steps = Steps.decode(*parts)
    _check_calibration(steps, fields)
    return fields | {"_steps": steps}


def _check_calibration(steps: Steps, fields: dict[str, Any]) -> None:
    """Each of the rule's cuts or classes needs a column of the calibration."""
    if steps.calibration is None:
        return
    columns = len(steps.calibration._curves.lines or ())
    needed = len(fields["labels"]) if "class_axis" in fields else None
    if isinstance(steps.cuts, np.ndarray):
        needed = len(steps.cuts)
    if needed not in (None, columns):
        raise ValueError(f"`calibration` must have {needed} columns, not {columns}")


def _shows_unbounded(fields: dict[str, Any]) -> bool:
    """Whether a file from before version 3 tells that the tuning scores were no probabilities."""
    if fields["threshold"] is None:
        return bool(fields["logits"])
    thresholds = np.atleast_1d(fields["threshold"])
    return bool(np.any(np.isfinite(thresholds) & (np.abs(thresholds - 0.5) > 0.5 + SLACK)))


def _check_labels(labels: tuple[Any, ...]) -> None:
    for index, label in enumerate(labels):
        is_number = isinstance(label, int) or (isinstance(label, float) and math.isfinite(label))
        if not (is_number or isinstance(label, str | None)):
            raise TypeError(
                f"a rule file holds text, numbers and booleans; labels[{index}] is {label!r}"
            )
