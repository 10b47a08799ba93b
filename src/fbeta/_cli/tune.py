"""`fbeta tune`."""

from collections.abc import Sized
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from fbeta._cli import flags
from fbeta._cli.direction import turned, turned_back
from fbeta._cli.running import computing, read_while_starting
from fbeta._cli.saving import check_document, save_document
from fbeta._cli.summary import MOST_ROWS, Summary, printable, with_interval

if TYPE_CHECKING:
    from fbeta._files.assemble.dataset import Dataset
    from fbeta._input.task import LabelledTask
    from fbeta._thresholds.rule import Rule
    from fbeta._validation.held_out import HeldOut

_PRINTED_FIELDS = (
    "threshold",
    "tuning_score",
    "precision",
    "recall",
    "max_loss",
    "scale",
    "offset",
    "labels",
    "columns",
    "lower_is_positive",
    "certificate",
)


def tune(
    file: flags.File,
    *,
    output: Annotated[
        str | None, Option("-o", "--output", metavar="OUT", help="Save the rule, as JSON.")
    ] = None,
    method: Annotated[
        str, Option(metavar="NAME", help="empirical (the exact best here), plugin or auto.")
    ] = "empirical",
    floors: flags.FloorFlags,
    logits: flags.Logits = False,
    lower_is_positive: flags.LowerIsPositive = False,
    measure: flags.MeasureFlags,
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
    """
    from fbeta._files.assemble.sets import require_sets
    from fbeta._files.layout.plan import plan_labelled

    check_document(output, [file, truth.truth])
    calibrates = method != "empirical" and not logits
    options = flags.read_options(
        file, sets, exclusive, truth, sampling, reading, probabilities=calibrates, logits=logits
    )
    data = read_while_starting(plan_labelled(options), "fbeta._validation.held_out")
    require_sets(data)
    if lower_is_positive:
        data = turned(data, probabilities=calibrates)

    from fbeta._thresholds.tuning import best_rule
    from fbeta._validation.outlook import verdict_on_floors

    search = {"method": method, "logits": logits, "threads": threads}
    keywords = measure.keywords | floors.keywords(data.labels) | search
    with computing("Tuning"):
        task = task_of(data, keywords)
        rule = best_rule(task)
        held_out = _cross_validate(data, keywords, cv, random_state)
    verdict = verdict_on_floors(task.floors, rule, held_out and held_out.outlook)
    if lower_is_positive:
        rule = turned_back(rule, probabilities=calibrates)
    rule = in_users_words(rule, data)
    if output:
        save_document(rule, output)
    return _summarise(rule, held_out, verdict, measure.name, output)


def task_of(data: "Dataset", keywords: dict[str, Any]) -> "LabelledTask":
    """The task of these flags and the data's own keywords. Its messages use the file's labels."""
    from fbeta._input.arguments import Arguments
    from fbeta._input.parsing import parse_scores

    arguments = Arguments(**keywords, **data.keywords)
    task = parse_scores(data.truth, data.values, arguments)
    if task.per_label and data.labels:
        return replace(task, values=task.values.named(tuple(data.labels)))
    return task


def _cross_validate(
    data: "Dataset", keywords: dict[str, Any], cv: int, random_state: int
) -> "HeldOut | None":
    from fbeta._files.assemble.streamed import sample_rows
    from fbeta._validation.held_out import held_out_of

    sample = sample_rows(data, "the held-out score is from")
    return held_out_of(task_of(sample, keywords | {"groups": sample.groups}), cv, random_state)


def in_users_words(rule: "Rule", data: "Dataset") -> "Rule":
    """The library saw booleans and bare columns; the saved rule should know their names."""
    if data.binary_labels and None not in data.binary_labels:
        rule = replace(rule, labels=tuple(data.binary_labels))
    if data.labels and isinstance(rule.threshold, Sized):
        rule = replace(rule, columns=tuple(data.labels))
    return rule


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
    if not is_per_label:
        comparison = "<=" if rule.lower_is_positive else ">="
        rows += [
            ("Threshold", f"{rule.threshold!r}  (select when score {comparison} threshold)"),
            ("Precision", f"{rule.precision:.4f}"),
            ("Recall", f"{rule.recall:.4f}"),
        ]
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
    if rule.threshold is None:  # Exclusive classes.
        columns["Label"] = rule.labels
        columns["Scale"] = rounded(rule.scale)
        columns["Offset"] = rounded(rule.offset)
    else:
        columns["Label"] = rule.columns or range(np.size(rule.precision))
        columns["Threshold"] = np.asarray(rule.threshold)
    columns["Precision"] = rounded(rule.precision)
    columns["Recall"] = rounded(rule.recall)
    summary.add_long_table(list(columns), *columns.values())
