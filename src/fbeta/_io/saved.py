"""Rules and calibrations as the files that commands write and read.

A rule remembers how its tuning scores were read, so that new scores are read in the same way.
"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from msgspec import structs

from fbeta._core.documents import encode_document
from fbeta._core.messages import check_choice
from fbeta._data.arguments import AVERAGES
from fbeta._io.dataset import Dataset
from fbeta._io.formats.source import open_source
from fbeta._io.options import ReadOptions
from fbeta._io.output_files import check_output, open_output
from fbeta._rule.rule_file import FileLayout

if TYPE_CHECKING:  # They are imported later, while the scores are being read.
    from fbeta._calibrate.calibration import Calibration
    from fbeta._rule.rule import Rule

Saved = TypeVar("Saved", "Rule", "Calibration")

_SUFFIXES_OF_DECISIONS = (".csv", ".tsv", ".parquet", ".xlsx", ".npy", ".npz", ".gz")


def check_can_save(output: str | None, options: ReadOptions) -> None:
    """Refuse, before any work, a place where a rule or a calibration should not go."""
    if output is None:
        return
    check_output(output, [options.file, options.truth])
    if Path(output).suffix.lower() in _SUFFIXES_OF_DECISIONS:
        raise ValueError(f"this saves JSON, not {output}; fbeta apply and decide write decisions")


def in_file_terms(rule: "Rule", data: Dataset) -> "Rule":
    """Give a rule the names of its labels and columns, and the layout of its file."""
    from fbeta._rule.matching import Matching

    if data.binary_labels and None not in data.binary_labels:
        rule = replace(rule, labels=tuple(data.binary_labels))
    if data.labels and rule.class_axis is None and rule._tells_columns_apart:
        rule = replace(rule, columns=tuple(data.labels))
    layout = data.file_layout
    if layout and not isinstance(rule._pipeline.predictor, Matching):
        layout = structs.replace(layout, at_most_one=())  # It may be `evaluate`'s plain threshold.
    return replace(rule, _file_layout=layout)


def save(saved: Saved, output: str) -> None:
    with open_output(output) as file:
        file.write(encode_document(saved.to_dict()))


def load_saved(name: str, kind: type[Saved], file: str, lower_is_positive: bool | None) -> Saved:
    """Load the rule or the calibration that is to be applied to `file`.

    It knows its direction, which the flag `lower_is_positive` may repeat but not contradict.
    """
    from fbeta._rule.load import load_named

    if name == file == "-":
        raise ValueError("only one file can come from standard input")
    source = open_source(name)
    saved = load_named(source.path, source.name)
    if not isinstance(saved, kind):
        raise ValueError(
            f"{source.name} is a {type(saved).__name__.lower()}, not a {kind.__name__.lower()}: "
            "fbeta apply takes a rule, and --calibration a calibration"
        )
    if lower_is_positive and not saved.lower_is_positive:
        raise ValueError(
            f"{name} was made for scores where higher is positive; leave out "
            "--lower-is-positive, or make it again with that flag"
        )
    if lower_is_positive is False and saved.lower_is_positive:
        raise ValueError(
            f"{name} was made for scores where lower is positive; leave out "
            "--no-lower-is-positive, or make it again with that flag"
        )
    return saved


def options_for_calibration(options: ReadOptions, calibration: "Calibration") -> ReadOptions:
    """Return the options that read new scores as the calibration takes them."""
    if options.is_folder and options.class_axis is None:
        options = replace(options, class_axis=calibration.class_axis)
    return replace(
        options,
        saved_labels=tuple(map(str, calibration.columns or ())),
        pos_label=calibration.pos_label,
        probabilities=not calibration.logits,
        logits=calibration.logits,
    )


def load_calibration_for(rule: "Rule", name: str, options: ReadOptions) -> "Calibration":
    """Load a calibration of the scores that a rule takes, which the `options` read."""
    from fbeta._calibrate.calibration import Calibration

    if rule._is_for_entities:
        raise ValueError("--calibration is of single tokens, but this rule is for whole entities")
    calibration = load_saved(name, Calibration, options.file, None)
    differences = {
        "which way the scores point": calibration.lower_is_positive != rule.lower_is_positive,
        "whether the classes are exclusive": (
            (calibration.class_axis is None) != (rule.class_axis is None)
        ),
        "the positive label": len({calibration.pos_label, options.pos_label} - {None}) > 1,
    }
    for what, differs in differences.items():
        if differs:
            raise ValueError(
                f"{name} and the rule disagree on {what}; calibrate with the flags of the tuning"
            )
    return calibration


def options_for_rule(options: ReadOptions, rule: "Rule", average: str | None) -> ReadOptions:
    """Return the options that read new scores as the rule's tuning scores were read."""
    from fbeta._rule.matching import Matching

    layout = _tuned_on(rule, average)
    at_most_one = options.at_most_one or layout.at_most_one
    predictor = rule._pipeline.predictor
    if isinstance(predictor, Matching):  # Unnamed keys would be taken for scores.
        predictor.check_keys(len(at_most_one))
    options = replace(options, logits=layout.logits, at_most_one=at_most_one, tuned_on=layout)
    if options.is_folder:
        divides = _divides_integers(rule, layout)
        return replace(options, class_axis=rule.class_axis, axis=layout.axis, divides=divides)
    return replace(
        _with_sets_of(rule, options),
        saved_labels=tuple(map(str, rule._required_columns)),
        pos_label=None if rule.labels == (0, 1) else str(rule.labels[-1]),
        doubts_scale=options.doubts_scale and rule._score_range is None,
    )


def with_writable_labels(rule: "Rule", options: ReadOptions) -> "Rule":
    """Make a rule answer in labels that the output can hold.

    A table marks what is selected, and names its classes. A mask holds only numbers.
    """
    are_numbers = all(type(label) is int for label in rule.labels)
    if options.is_folder and are_numbers:
        return rule
    if rule.class_axis is None:
        return replace(rule, labels=(False, True))
    return replace(rule, labels=tuple(range(len(rule.labels)))) if options.is_folder else rule


def _tuned_on(rule: "Rule", average: str | None) -> FileLayout:
    """Return what is known of the tuning scores, from the rule or else from --average."""
    names_labels = len(rule.columns or ()) > 1
    layout = rule._file_layout or FileLayout(is_matrix=names_labels or None)
    if average is not None:
        if layout.is_matrix is not None:
            raise ValueError("this rule knows what it was tuned on, so leave out --average")
        check_choice(average, "average", AVERAGES)
        layout = structs.replace(layout, is_matrix=average != "binary")
    is_for_logits = rule._score_range is not None and rule._score_range.declared
    return structs.replace(layout, logits=layout.logits or is_for_logits)


def _divides_integers(rule: "Rule", layout: FileLayout) -> bool | None:
    """Tell whether the tuning scores were integers divided by their maximum, if the rule shows."""
    if layout.integer_scores:
        return True
    thresholds = np.atleast_1d(0.5 if rule.threshold is None else rule.threshold)
    is_for_undivided = (thresholds[np.isfinite(thresholds)] > 1).any()
    return False if is_for_undivided else None


def _with_sets_of(rule: "Rule", options: ReadOptions) -> ReadOptions:
    """Return the options that read a table into the sets that the rule was tuned on."""
    sets = rule._set_layout
    if sets is None:  # Each item or row is judged alone.
        return options
    if sets.item_axes is None:
        by = options.by or (options.tuned_on and options.tuned_on.by)
        if not by:
            raise ValueError("this rule decides each set's items together: name its keys with --by")
        return replace(options, by=by)
    if sets.ndim != 2:
        return options
    if options.by is None:
        return replace(options, average="samples")
    return replace(options, groups_are_rows=True)
