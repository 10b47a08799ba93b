"""A rule's fields as JSON values, and back (docs/saved-files.md)."""

import math
from typing import Any

import numpy as np

from fbeta._input.checks import SLACK
from fbeta._input.score_range import LOGITS, ScoreRange
from fbeta._saved.documents import check_document
from fbeta._saved.schemas import ClassRuleFile, ThresholdRuleFile
from fbeta._thresholds.rules.steps import Steps, as_json, from_json

_COMMON = ("tuning_score", "precision", "recall", "max_loss", "beta", "metric", "labels", "columns")
_METRICS_OF_VERSION_1 = ("fbeta", "jaccard")
# What version 2 adds. Each is written only where it is set.
_OPTIONAL = ("certificate", "lower_is_positive", "min_items")


def encode_rule(
    fields: dict[str, Any], steps: Steps, score_range: ScoreRange | None
) -> tuple[dict[str, Any], int]:
    """The fields that this rule uses, and the first version of the format that has them all."""
    _check_labels(fields["labels"])
    if fields["class_axis"] is not None:
        names = ["scale", "offset", "class_axis", "logits"]
    else:
        names = ["threshold", "logits"] if fields["threshold"] is None else ["threshold"]
    document = {name: as_json(fields[name]) for name in [*names, *_COMMON]}
    added = {name: fields[name] for name in _OPTIONAL if fields[name]}
    if fields["max_items"] is not None:
        added["max_items"] = fields["max_items"]
    if score_range and score_range.declared and not _shows_unbounded(fields):
        added["unbounded"] = True
    if math.isnan(fields["tuning_score"]):
        added["tuning_score"] = None
    added |= steps.encode()
    is_new = added or fields["metric"] not in _METRICS_OF_VERSION_1
    return document | added, 2 if is_new else 1


def decode_rule(document: dict[str, Any]) -> dict[str, Any]:
    """The checked arguments for a `Rule`."""
    is_for_classes = "threshold" not in document and "scale" in document
    fields = check_document(document, ClassRuleFile if is_for_classes else ThresholdRuleFile)
    for name in ("threshold", "scale", "offset", "precision", "recall"):
        fields[name] = None if fields.get(name) is None else from_json(fields[name])
    if fields["tuning_score"] is None:
        fields["tuning_score"] = math.nan
    fields["max_loss"] = float(fields["max_loss"])
    if fields.pop("unbounded") or _shows_unbounded(fields):
        fields["_score_range"] = LOGITS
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
    """Whether the fields of version 1 tell that the tuning scores were no probabilities."""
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
