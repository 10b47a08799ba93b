"""`fbeta apply`."""

from collections.abc import Sized
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from fbeta._cli import flags
from fbeta._cli.direction import check_saved_direction
from fbeta._cli.saving import load_document
from fbeta._cli.summary import Summary
from fbeta._io.options import ReadOptions

if TYPE_CHECKING:
    from fbeta._core.types import Array
    from fbeta._io.dataset import Dataset
    from fbeta._io.masks.case_folder import Case
    from fbeta._io.output_files import Output
    from fbeta._rule.file_layout import FileLayout
    from fbeta._rule.rule import Rule


def apply(
    rule: Annotated[str, Argument(metavar="RULE", help="A file from fbeta tune -o.")],
    file: flags.File,
    *,
    writing: flags.OutputFlags,
    by: Annotated[
        str | None, Option(metavar="COL", help="The sets' keys, if the rule does not name them.")
    ] = None,
    average: Annotated[
        str | None,
        Option(metavar="HOW", help="The average that the rule was tuned with, if it does not say."),
    ] = None,
    lower_is_positive: flags.LowerIsPositive = None,
    check_scale: flags.CheckScale = True,
    reading: flags.FileFlags,
) -> Summary:
    """Apply a saved rule to new scores.

    \b
    Examples:
      fbeta apply rule.json new.csv -o decided.csv
      fbeta apply rule.json test.parquet --lists -o submission.csv
      fbeta apply rule.json probabilities/ -o masks/
    """
    from fbeta._io.masks.pairing import holds_cases
    from fbeta._rule.rule import Rule

    is_folder = holds_cases(file, writing.like)
    target = None
    if is_folder:
        writing.check_for_cases()
    else:
        target = writing.checked(reading, [rule, file])
    saved = load_document(rule, Rule, file)
    check_saved_direction(rule, saved.lower_is_positive, bool(lower_is_positive))
    tuned_on = _tuned_on(saved, average)
    lacks_scale = check_scale and saved._score_range is None
    if not check_scale:
        saved = replace(saved, _score_range=None)
    options = flags.read_options(
        file, reading, by=by, like=writing.like, logits=tuned_on.logits, tuned_on=tuned_on
    )
    if is_folder:
        count, items = _apply_to_cases(saved, options, writing.output, rule)
    else:
        count, items = _apply_to_file(saved, options, target, lacks_scale=lacks_scale)

    done = ("Selected", f"{count:,} of {items:,}")
    if saved.class_axis is not None:
        done = ("Classified", f"{count:,}")
    summary = Summary({"threshold": saved.threshold, "selected_count": count})
    summary.add_table([done, ("Written", writing.output or "nothing; say where with -o")])
    return summary


def _tuned_on(rule: "Rule", average: str | None) -> "FileLayout":
    """What is known of the tuning scores, from the rule or else from --average."""
    from msgspec import structs

    from fbeta._core.messages import check_choice
    from fbeta._data.arguments import AVERAGES
    from fbeta._rule.file_layout import FileLayout

    names_labels = len(rule.columns or ()) > 1
    layout = rule._file_layout or FileLayout(is_matrix=names_labels or None)
    if average is not None:
        if layout.is_matrix is not None:
            raise ValueError("this rule knows what it was tuned on, so leave out --average")
        check_choice(average, "average", AVERAGES)
        layout = structs.replace(layout, is_matrix=average != "binary")
    is_for_logits = rule._score_range is not None and rule._score_range.declared
    return structs.replace(layout, logits=layout.logits or is_for_logits)


def _apply_to_file(
    rule: "Rule", options: ReadOptions, target: "Output | None", *, lacks_scale: bool
) -> tuple[int, int]:
    """How many items were selected or classified, and of how many scores."""
    from fbeta._io.reading import read_tables
    from fbeta._io.writing import write_decision

    labels = _saved_labels(rule)
    positive = None if rule.labels == (0, 1) else str(rule.labels[-1])
    options = replace(_with_sets_of(rule, options), saved_labels=labels, pos_label=positive)
    data = read_tables(replace(options, holds="scores"))
    if lacks_scale:
        _note_scale(data)
    if rule.class_axis is None:
        rule = replace(rule, labels=(False, True))
    decision = data.predict(partial(rule.predict, by=data.sets.get("by")), labels)
    if target:
        write_decision(data, decision, target)
    return int(decision.sum() if rule.class_axis is None else decision.size), data.values.size


def _note_scale(data: "Dataset") -> None:
    """A threshold in [0, 1] may be for raw scores too, so this is no refusal."""
    from fbeta._data.backends import open_array
    from fbeta._data.score_scale import doubt_of_scale
    from fbeta._io.feedback import note

    if doubt := doubt_of_scale(open_array(data.values, "scores")):
        note(f"{data.name}: {doubt}")


def _with_sets_of(rule: "Rule", options: ReadOptions) -> ReadOptions:
    """The options that read the file into the sets that the rule was tuned on."""
    layout = rule._set_layout
    if layout is None:  # Each item or row is judged alone.
        return options
    if layout.item_axes is None:
        by = options.by or (options.tuned_on and options.tuned_on.by)
        if not by:
            raise ValueError("this rule decides each set's items together: name its keys with --by")
        return replace(options, by=by)
    if layout.ndim != 2:
        return options
    if options.by is None:
        return replace(options, average="samples")
    return replace(options, groups_are_rows=True)


def _saved_labels(rule: "Rule") -> tuple[str, ...]:
    """The labels that the file must have. A rule that treats them all alike asks for none."""
    if rule.class_axis is not None:
        return tuple(map(str, rule.columns or rule.labels))
    if rule.threshold is not None and not isinstance(rule.threshold, Sized):
        return ()
    calibration = rule._pipeline.calibration
    return tuple(map(str, rule.columns or (calibration and calibration.columns) or ()))


def _apply_to_cases(
    rule: "Rule", options: ReadOptions, output: str | None, rule_file: str
) -> tuple[int, int]:
    """As `_apply_to_file`."""
    import numpy as np

    from fbeta._cli.cases import open_for_rule, predict_cases

    folder = open_for_rule(rule, options)
    are_numbers = all(type(label) is int for label in rule.labels)
    if not are_numbers:  # A mask cannot hold names.
        labels = (False, True) if rule.class_axis is None else tuple(range(len(rule.labels)))
        rule = replace(rule, labels=labels)

    def apply_to(case: "Case") -> tuple["Array", tuple[int, int]]:
        scores = case.read_scores()
        mask = rule.predict(scores)
        count = mask.size
        if rule.class_axis is None:
            count = np.count_nonzero(mask == rule.labels[1])
        return mask, (count, scores.size)

    results = predict_cases(folder, apply_to, output, "Applying", rule_file)
    count, items = np.sum(results, axis=0).tolist()
    return count, items
