"""`fbeta tune`, which finds the rule of `fbeta.tune` together with its held-out figures."""

from collections.abc import Sized
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import fbeta
from fbeta._cli import flags
from fbeta._cli.runner import using_kernels
from fbeta._cli.summary import Summary, rounded, with_interval
from fbeta._io.feedback import note, step
from fbeta._io.options import ReadOptions

if TYPE_CHECKING:
    from fbeta._assess.held_out import ValidatedRule
    from fbeta._io.dataset import Dataset

_CASE_BY_CASE = "expected"  # The one method that reads a folder one case at a time.
_PRINTED_FIELDS = (
    "threshold",
    "tuning_score",
    "precision",
    "recall",
    "rate",
    "max_loss",
    "scale",
    "offset",
    "labels",
    "columns",
    "lower_is_positive",
    "certificate",
    "min_items",
    "max_items",
)


def tune(
    file: flags.File,
    *,
    output: Annotated[
        str | None, Option("-o", "--output", metavar="OUT", help="Save the rule, as JSON.")
    ] = None,
    method: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="empirical (the exact best here; the default), plugin, auto, stacked, or expected "
            "(the default for a folder of cases, and for classes within images).",
        ),
    ] = None,
    floors: flags.FloorFlags,
    selection: flags.SelectionFlags,
    measure: flags.MeasureFlags,
    ignore_empty: flags.IgnoreEmpty = False,
    sets: flags.SetFlags,
    at_most_one: flags.AtMostOne = None,
    exclusive: flags.ClassFlags,
    truth: flags.TruthFlags,
    sampling: flags.SampleFlags,
    cv: flags.Folds = 5,
    random_state: flags.Seed = 0,
    reading: flags.FileFlags,
    threads: flags.Threads = None,
) -> Summary:
    """Find the best threshold for labelled scores.

    \b
    Examples:
      fbeta tune validation.csv -o rule.json
      fbeta tune scores.csv --truth truth.csv --average macro --beta 2
      fbeta tune probabilities/ --truth labels/ --zero-division 1 -o rule.json
    """
    from fbeta._io.inputs import read_inputs
    from fbeta._io.saved import check_can_save, in_file_terms, save

    options = flags.read_options(
        file,
        [sets, exclusive, truth, sampling, reading],
        at_most_one=at_most_one,
        logits=selection.logits,
        whole_sets=selection.has_limits,
    )
    check_can_save(output, options)
    if method is None and options.is_folder:
        method = _CASE_BY_CASE if floors == flags.FloorFlags() else "empirical"
    if method is not None and not at_most_one:  # The methods for pairs take any scores.
        options = _options_for_method(options, method)
    keywords = measure.keywords(reading.none_label) | selection.keywords()
    keywords |= {"ignore_empty": ignore_empty, "spans": sets.spans}
    keywords |= {"method": method, "threads": threads}
    with using_kernels("fbeta._assess.held_out", file) as start:
        data = read_inputs(options, start)
        if options.is_folder and method != _CASE_BY_CASE:
            note(f"{file}: all cases are held in memory, for --method {method}")
        with step("Tuning"):
            tuned = _tune(data, keywords | floors.keywords(data.labels), cv, random_state)
    tuned = tuned._replace(rule=in_file_terms(tuned.rule, data))
    if output:
        save(tuned.rule, output)
    return _summarise(tuned, measure.name, output)


def _options_for_method(options: ReadOptions, name: str) -> ReadOptions:
    """Have the files checked for what the method declares that it needs."""
    from fbeta._tune.methods import parse_method

    method = parse_method(name)
    return replace(
        options,
        probabilities=method.needs_probabilities and not options.logits,
        whole_sets=method.needs_whole_sets or options.whole_sets,
    )


def _tune(data: "Dataset", keywords: dict[str, Any], cv: int, random_state: int) -> "ValidatedRule":
    from fbeta._assess.held_out import tune_with_held_out

    rule = None
    if data.streamed:  # The rule is for all the rows, but only a sample is cross-validated.
        rule = fbeta.tune(data.truth, data.scores, **data.keywords, **keywords)
        data = data.sample("the held-out score is from")
    folds = {"cv": cv, "groups": data.groups, "random_state": random_state}
    return tune_with_held_out(
        data.truth, data.scores, rule=rule, **folds, **data.keywords, **keywords
    )


def _summarise(tuned: "ValidatedRule", measure: str, output: str | None) -> Summary:
    rule, held_out, floors = tuned
    summary = Summary({name: getattr(rule, name) for name in _PRINTED_FIELDS})
    summary.fields |= {
        "held_out_score": held_out and held_out.score.estimate,
        "held_out": held_out and asdict(held_out.score),
        "held_out_precision": held_out and asdict(held_out.precision),
        "held_out_recall": held_out and asdict(held_out.recall),
        "floors": floors,
    }
    on_new_rows = with_interval(held_out.score) if held_out else "too few rows to tell"
    on_tuning_rows = f"{rule.tuning_score:.4f}  (on the tuning rows, so it is optimistic)"
    rows = [(f"Held-out {measure}", on_new_rows), (f"Tuning {measure}", on_tuning_rows)]
    rows += rule._description().items()
    is_per_label = isinstance(rule.precision, Sized)
    if not is_per_label:
        rows.append(("Precision", f"{rule.precision:.4f}  (on the tuning rows)"))
        rows.append(("Recall", f"{rule.recall:.4f}  (on the tuning rows)"))
    if output:
        rows.append(("Saved", output))
    summary.add_table(rows)
    if held_out:
        summary.add_precision_and_recall(held_out.precision, held_out.recall)
    summary.add_text(floors)
    if is_per_label:
        summary.add_long_table(_label_columns(rule))
    return summary


def _label_columns(rule: "fbeta.Rule") -> dict[str, Any]:
    precision: Any = rule.precision
    names = rule._figure_names or range(len(precision))
    columns: dict[str, Any] = {"Label": names}
    for heading, values in rule._pipeline.predictor.parameters().items():
        # A threshold is printed whole, since rounding could move it past a score.
        columns[heading] = values if heading == "Threshold" else rounded(values)
    return columns | {"Precision": rounded(precision), "Recall": rounded(rule.recall)}
