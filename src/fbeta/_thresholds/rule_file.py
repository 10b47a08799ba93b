"""A rule's fields as JSON values, and back (docs/saved-files.md)."""

import math
from typing import Any

import numpy as np

from fbeta._base.messages import plain
from fbeta._input.checks import SLACK
from fbeta._input.score_range import LOGITS, ScoreRange
from fbeta._saved.documents import check_document
from fbeta._saved.schemas import ClassRuleFile, ThresholdRuleFile

_COMMON = ("tuning_score", "precision", "recall", "max_loss", "beta", "metric", "labels", "columns")
_THRESHOLD_FIELDS = ("threshold", *_COMMON)
_CLASS_FIELDS = ("scale", "offset", "class_axis", "logits", *_COMMON)
_METRICS_OF_VERSION_1 = ("fbeta", "jaccard")


def encode_rule(
    fields: dict[str, Any], score_range: ScoreRange | None
) -> tuple[int, dict[str, Any]]:
    """The first version of the format that can hold this rule, and the fields that it uses."""
    _check_labels(fields["labels"])
    names = _CLASS_FIELDS if fields["threshold"] is None else _THRESHOLD_FIELDS
    document = {name: _encode(fields[name]) for name in names}
    added: dict[str, Any] = {}
    if fields["certificate"]:
        added["certificate"] = fields["certificate"]
    if fields["lower_is_positive"]:
        added["lower_is_positive"] = True
    if score_range and score_range.declared and not _shows_unbounded(fields):
        added["unbounded"] = True
    is_new = added or fields["metric"] not in _METRICS_OF_VERSION_1
    return 2 if is_new else 1, document | added


def decode_rule(document: dict[str, Any]) -> dict[str, Any]:
    """The checked arguments for a `Rule`."""
    is_for_classes = "threshold" not in document and "scale" in document
    fields = check_document(document, ClassRuleFile if is_for_classes else ThresholdRuleFile)
    for name in fields.keys() & {"threshold", "scale", "offset", "precision", "recall"}:
        numbers = np.array(fields[name], np.float64)  # It reads the text "inf" too.
        fields[name] = numbers if numbers.ndim else float(numbers)
    fields["max_loss"] = float(fields["max_loss"])
    fields.setdefault("threshold", None)
    if fields.pop("unbounded") or _shows_unbounded(fields):
        fields["_score_range"] = LOGITS
    return fields


def _shows_unbounded(fields: dict[str, Any]) -> bool:
    """Whether the fields of version 1 tell that the tuning scores were no probabilities."""
    if fields["threshold"] is None:
        return bool(fields["logits"])
    thresholds = np.atleast_1d(fields["threshold"])
    return bool(np.any(np.isfinite(thresholds) & (np.abs(thresholds - 0.5) > 0.5 + SLACK)))


def _encode(value: Any) -> Any:
    if isinstance(value, np.ndarray | tuple):
        return [_encode(each) for each in value]
    if isinstance(value, float) and math.isinf(value):
        return str(float(value))
    return plain(value)


def _check_labels(labels: tuple[Any, ...]) -> None:
    for index, label in enumerate(labels):
        is_number = isinstance(label, int) or (isinstance(label, float) and math.isfinite(label))
        if not (is_number or isinstance(label, str | None)):
            raise TypeError(
                f"a rule file holds text, numbers and booleans; labels[{index}] is {label!r}"
            )
