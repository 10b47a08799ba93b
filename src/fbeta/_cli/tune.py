"""`fbeta tune`."""

from collections.abc import Sized
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from typer import Option

from fbeta._cli import flags
from fbeta._cli.runner import computing, read_while_starting
from fbeta._cli.saving import check_document, save_document
from fbeta._cli.summary import MOST_ROWS, Summary, printable, with_interval
from fbeta._io.options import ReadOptions

if TYPE_CHECKING:
    from fbeta._assess.held_out import HeldOut
    from fbeta._data.task import LabelledTask
    from fbeta._io.dataset import Dataset
    from fbeta._rule.rule import Rule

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


class _Folds(NamedTuple):
    cv: int
    seed: int


class _Tuned(NamedTuple):
    rule: "Rule"
    held_out: "HeldOut | None"
    verdict: str | None  # On the floors.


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
    min_items: flags.MinItems = 0,
    max_items: flags.MaxItems = None,
    logits: flags.Logits = False,
    lower_is_positive: flags.LowerIsPositive = None,
    measure: flags.MeasureFlags,
    ignore_empty: flags.IgnoreEmpty = False,
    sets: flags.SetFlags,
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
    from fbeta._io.masks.pairing import holds_cases

    check_document(output, [file, truth.truth])
    is_folder = holds_cases(file, truth.truth)
    if method is None and is_folder:
        method = "expected" if floors == flags.FloorFlags() else "empirical"
    calibrates = method not in (None, "empirical") and not logits
    options = flags.read_options(
        file, sets, exclusive, truth, sampling, reading, probabilities=calibrates, logits=logits
    )
    whole_sets = bool(min_items or max_items) or method == "expected"
    options = replace(options, whole_sets=whole_sets)
    keywords = measure.with_none_label(reading.none_label).keywords | {
        "ignore_empty": ignore_empty,
        "method": method,
        "min_items": min_items,
        "max_items": max_items,
        "logits": logits,
        "lower_is_positive": lower_is_positive,
        "threads": threads,
    }
    if is_folder:
        tuned = _tune_cases(options, keywords, floors, _Folds(cv, random_state))
    else:
        data = _read(options)
        tuned = _tune_dataset(data, keywords, floors, _Folds(cv, random_state))
    if output:
        save_document(tuned.rule, output)
    return _summarise(*tuned, measure.name, output)


def _read(options: ReadOptions) -> "Dataset":

    data = read_while_starting(options, "fbeta._assess.held_out")
    data.require_sets()
    return data


def _tune_dataset(
    data: "Dataset", keywords: dict[str, Any], floors: flags.FloorFlags, folds: _Folds
) -> _Tuned:
    from fbeta._assess.held_out import verdict_on_floors
    from fbeta._tune.methods import parse_method
    from fbeta._tune.tune import default_method, tuned_rule

    keywords = keywords | floors.keywords(data.labels)
    with computing("Tuning"):
        task = task_of(data, keywords)
        name = keywords["method"]
        method = default_method(task) if name is None else parse_method(name)
        rule = tuned_rule(task, method)
        held_out = _cross_validate(data, keywords, method, *folds)
    verdict = verdict_on_floors(task.floors, rule, held_out and held_out.outlook)
    return _Tuned(in_users_words(rule, data), held_out, verdict)


def _tune_cases(
    options: ReadOptions, keywords: dict[str, Any], floors: flags.FloorFlags, folds: _Folds
) -> _Tuned:
    from fbeta._cli.cases import case_tasks, rule_for_files
    from fbeta._io.masks.case_folder import gather_cases, open_labelled
    from fbeta._tune.case_by_case import tune_cases

    folder = open_labelled(options)
    if keywords["method"] != "expected":
        data = gather_cases(folder, f"--method {keywords['method']}")
        return _tune_dataset(data, keywords, floors, folds)
    keywords = keywords | floors.keywords(None)
    with computing(None), case_tasks(folder, keywords, "Tuning") as tasks:
        rule, held_out = tune_cases(tasks, folder.groups, *folds)
    return _Tuned(rule_for_files(rule, folder, keywords), held_out, verdict=None)


def task_of(data: "Dataset", keywords: dict[str, Any]) -> "LabelledTask":
    """The task of these flags and the data's own keywords. Its messages use the file's labels."""
    from fbeta._data.arguments import Arguments
    from fbeta._data.parsing import parse_scores

    arguments = Arguments.among(keywords | data.keywords | {"groups": data.groups})
    task = parse_scores(data.truth, data.values, arguments)
    if task.per_label and data.labels:
        return replace(task, values=task.values.named(tuple(data.labels)))
    return task


def _cross_validate(
    data: "Dataset", keywords: dict[str, Any], method: Any, cv: int, random_state: int
) -> "HeldOut | None":
    from fbeta._assess.held_out import held_out_of

    sample = data.sample("the held-out score is from")
    return held_out_of(task_of(sample, keywords), method, cv, random_state)


def in_users_words(rule: "Rule", data: "Dataset") -> "Rule":
    """The library saw booleans and bare columns; the saved rule should know their names."""
    if data.binary_labels and None not in data.binary_labels:
        rule = replace(rule, labels=tuple(data.binary_labels))
    if data.labels and rule.class_axis is None and rule._tells_columns_apart:
        rule = replace(rule, columns=tuple(data.labels))
    return replace(rule, _file_layout=data.file_layout)


def _summarise(
    rule: "Rule", held_out: "HeldOut | None", verdict: str | None, measure: str, output: str | None
) -> Summary:
    summary = Summary({name: getattr(rule, name) for name in _PRINTED_FIELDS})
    score = held_out and held_out.score
    summary.fields["held_out_score"] = score and score.estimate
    summary.fields["held_out"] = score and asdict(score)
    rows = [
        (f"Held-out {measure}", with_interval(score) if score else "too few rows to tell"),
        (
            f"Tuning {measure}",
            f"{rule.tuning_score:.4f}  (on the tuning rows, so it is optimistic)",
        ),
    ]
    is_per_label = isinstance(rule.precision, Sized)
    rows += rule._description().items()
    if not is_per_label:
        rows.append(("Precision", f"{rule.precision:.4f}  (on the tuning rows)"))
        rows.append(("Recall", f"{rule.recall:.4f}  (on the tuning rows)"))
    if output:
        rows.append(("Saved", output))
    summary.add_table(rows)
    _add_outlook(summary, held_out)
    summary.fields["floors"] = verdict
    summary.blocks.append(printable(verdict or ""))
    if is_per_label:
        _add_label_table(summary, rule)
    return summary


def _add_outlook(summary: Summary, held_out: "HeldOut | None") -> None:
    summary.fields |= dict.fromkeys(["held_out_precision", "held_out_recall"])
    if held_out is None:
        return
    precision, recall, _ = held_out.outlook
    summary.fields["held_out_precision"] = asdict(precision)
    summary.fields["held_out_recall"] = asdict(recall)
    summary.add_outlook(precision, recall)


def _add_label_table(summary: Summary, rule: "Rule") -> None:
    import numpy as np

    def rounded(values: Any) -> Any:
        return np.char.mod("%.4f", np.asarray(values)[:MOST_ROWS])

    columns: dict[str, Any] = {}
    if rule.class_axis is None:
        columns["Label"] = rule.columns or range(np.size(rule.precision))
    else:
        columns["Label"] = rule.labels
    for heading, values in rule._pipeline.predictor.parameters().items():
        columns[heading] = values if heading == "Threshold" else rounded(values)
    columns["Precision"] = rounded(rule.precision)
    columns["Recall"] = rounded(rule.recall)
    summary.add_long_table(list(columns), *columns.values())
