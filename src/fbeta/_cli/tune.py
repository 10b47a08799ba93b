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
    from fbeta._assess.held_out import tune_with_held_out
    from fbeta._tune.tune import tune

    keywords = keywords | floors.keywords(data.labels)
    with computing("Tuning"):
        rule = (
            tune(data.truth, named_scores(data), **keywords, **data.keywords)
            if data.streamed
            else None
        )
        sample = data.sample("the held-out score is from")
        keywords |= sample.keywords | {
            "groups": sample.groups,
            "cv": folds.cv,
            "random_state": folds.seed,
        }
        rule, held_out, verdict = tune_with_held_out(
            sample.truth, named_scores(sample), rule=rule, **keywords
        )
    return _Tuned(in_users_words(rule, data), held_out, verdict)


def _tune_cases(
    options: ReadOptions, keywords: dict[str, Any], floors: flags.FloorFlags, folds: _Folds
) -> _Tuned:
    from fbeta._assess.held_out import tune_with_held_out
    from fbeta._cli.cases import lazy_pair, rule_for_files
    from fbeta._io.masks.case_folder import gather_cases, open_labelled

    folder = open_labelled(options)
    if keywords["method"] != "expected":
        data = gather_cases(folder, f"--method {keywords['method']}")
        return _tune_dataset(data, keywords, floors, folds)
    keywords = keywords | floors.keywords(None) | folder.keywords | {"groups": folder.groups}
    with computing(None):
        rule, held_out, _ = tune_with_held_out(
            *lazy_pair(folder), cv=folds.cv, random_state=folds.seed, **keywords
        )
    return _Tuned(rule_for_files(rule, folder), held_out, verdict=None)


def named_scores(data: "Dataset") -> Any:
    """The scores, with the file's labels for messages."""
    from fbeta._data.backends import open_array

    if (
        data.labels
        and data.keywords.get("average") in ("macro", "weighted")
        and data.truth.ndim == 2
    ):
        return open_array(data.values, "scores").named(tuple(data.labels))
    return data.values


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
    _, precision, recall = held_out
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
