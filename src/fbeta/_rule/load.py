"""`load`: from a saved file of any version to a rule or a calibration."""

import math
from collections.abc import Mapping
from typing import Any, cast

import numpy as np
from msgspec.structs import astuple

from fbeta._calibrate.calibration import Calibration, calibration_from_fields
from fbeta._core.atomic_writes import PathLike
from fbeta._core.constraints import ItemLimits
from fbeta._core.documents import check_document, open_document, read_document, require_field
from fbeta._data.checks import are_probabilities
from fbeta._data.score_scale import LOGITS, ScoreRange
from fbeta._rule.entity_rule import EntityRule
from fbeta._rule.limits import SetLayout
from fbeta._rule.matching import Matching
from fbeta._rule.pipeline import Pipeline
from fbeta._rule.predictors import CalibratedCut, SavedPredictor, Threshold, WeightedArgmax
from fbeta._rule.rule import Rule
from fbeta._rule.rule_file import RuleFile, from_json, length_of
from fbeta._rule.set_rule import SetRule

# Every predictor that a rule file can hold.
PREDICTORS: tuple[type[SavedPredictor], ...] = (
    Threshold,
    CalibratedCut,
    WeightedArgmax,
    SetRule,
    Matching,
    EntityRule,
)


def load(path: PathLike | Mapping[str, Any]) -> Rule | Calibration:
    """Read a saved rule or calibration. The file is JSON: loading it runs no code.

    Parameters
    ----------
    path : str, path-like or dict
        A file from `Rule.save`, `Calibration.save` or the command line, of this release or an
        earlier one; or the dict that `to_dict` gave.

    Returns
    -------
    Rule or Calibration

    Raises
    ------
    ValueError
        If the file is damaged. The message names the field, or the line and column.

    Examples
    --------
    >>> import fbeta, pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     fbeta.tune([0, 1], [0.2, 0.6]).save(pathlib.Path(folder, "rule.json"))
    ...     fbeta.load(pathlib.Path(folder, "rule.json")).threshold
    0.4
    """
    return load_named(path, "this dict" if isinstance(path, Mapping) else str(path))


def load_named(path: PathLike | Mapping[str, Any], name: str) -> Rule | Calibration:
    """As `load`, for a file that messages call `name`, such as the copy of a pipe."""
    try:
        kind, fields = open_document(path if isinstance(path, Mapping) else read_document(path))
        if kind == "rule":
            return _rule_from_fields(fields)
        if kind == "calibration":
            return calibration_from_fields(fields)
        raise ValueError(f"its 'format' is 'fbeta.{kind}', which this release does not know")
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"cannot load {name}: {error}") from None


def _rule_from_fields(fields: dict[str, Any]) -> Rule:
    saved, predictor = _split_off_predictor(fields)
    needs_sets = saved.has_limits or predictor.decides_sets
    require_field(needs_sets == (saved.sets is not None), "`sets` goes with limits or a `set_rule`")
    limits = ItemLimits(saved.min_items, saved.max_items)
    return Rule(
        _pipeline=Pipeline(predictor, _calibration_of(saved), limits),
        tuning_score=math.nan if saved.tuning_score is None else saved.tuning_score,
        precision=from_json(saved.precision),
        recall=from_json(saved.recall),
        rate=None if saved.rate is None else from_json(saved.rate),
        _rate_basis=saved.rate_basis,
        max_loss=float(saved.max_loss),
        certificate=cast(dict[str, Any] | None, saved.certificate),
        beta=saved.beta,
        metric=saved.metric,
        labels=saved.labels,
        columns=saved.columns,
        class_axis=saved.class_axis,
        logits=saved.logits,
        lower_is_positive=saved.lower_is_positive,
        _set_layout=None if saved.sets is None else SetLayout(*astuple(saved.sets)),
        _score_range=_score_range_of(saved, predictor, is_recorded="score_range" in fields),
        _file_layout=saved.layout,
    )


def _split_off_predictor(fields: dict[str, Any]) -> tuple[RuleFile, SavedPredictor]:
    """Check a rule's fields, and build the predictor that they describe."""
    names = {kind: kind.Schema.__struct_fields__ for kind in PREDICTORS}
    kinds = [kind for kind in PREDICTORS if fields.get(names[kind][0]) is not None]
    choices = ", ".join(f"`{own[0]}`" for own in names.values())
    require_field(len(kinds) <= 1, f"a rule needs just one of {choices}")
    # If there is none, the schema of the plain rule says what is missing.
    plain_kind = WeightedArgmax if "class_axis" in fields else Threshold
    kind = kinds[0] if kinds else plain_kind

    own = {name: fields[name] for name in names[kind] if name in fields}
    unused = {name for each in names.values() for name in each if fields.get(name) is None}
    common = {name: fields[name] for name in fields if name not in own.keys() | unused}
    saved = check_document(common, RuleFile)
    return saved, kind.from_file(check_document(own, kind.Schema), saved)


def _calibration_of(saved: RuleFile) -> Calibration | None:
    if saved.calibration is None:
        return None
    try:
        kind, fields = open_document(saved.calibration)
        require_field(kind == "calibration", f"its 'format' is 'fbeta.{kind}'")
        calibration = calibration_from_fields(fields)
    except ValueError as error:
        raise ValueError(f"in `calibration`: {error}") from None
    # A rule that has figures for each label or class needs a curve for each.
    needed = length_of(saved.precision)
    columns = len(calibration._curves.lines or ())
    fault = f"`calibration` must have {needed} columns, not {columns}"
    require_field(needed in (None, columns), fault)
    return calibration


def _score_range_of(
    saved: RuleFile, predictor: SavedPredictor, *, is_recorded: bool
) -> ScoreRange | None:
    """Return the scale of the tuning scores. Before version 3, a file may only hint at logits."""
    if is_recorded:
        return None if saved.score_range is None else ScoreRange(*astuple(saved.score_range))
    shows_logits = saved.logits
    if isinstance(predictor, Threshold):
        thresholds = np.atleast_1d(predictor.values)
        finite = thresholds[np.isfinite(thresholds)]
        shows_logits = not are_probabilities(finite.min(initial=0), finite.max(initial=0))
    return LOGITS if saved.unbounded or shows_logits else None
