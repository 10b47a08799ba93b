"""`fbeta tune`."""

from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from fbeta._cli import flags
from fbeta._cli.direction import turned, turned_back
from fbeta._cli.running import computing, load_kernels
from fbeta._cli.saving import check_document, save_document
from fbeta._cli.summary import Summary, with_interval

if TYPE_CHECKING:
    from fbeta._files.problem import Problem
    from fbeta._thresholds.rule import Rule
    from fbeta._uncertainty.interval import Interval


def tune(
    file: flags.File,
    *,
    output: Annotated[
        str | None, Option("-o", "--output", metavar="OUT", help="Save the rule, as JSON.")
    ] = None,
    method: Annotated[
        str, Option(metavar="NAME", help="empirical (the exact best here), plugin or auto.")
    ] = "empirical",
    min_precision: Annotated[float | None, Option(metavar="P", help="Require this much.")] = None,
    min_recall: Annotated[float | None, Option(metavar="R", help="Require this much.")] = None,
    max_rate: Annotated[
        float | None, Option(metavar="S", help="Select at most this share.")
    ] = None,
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
    from fbeta._files.reading import read_labelled
    from fbeta._files.sets import require_sets
    from fbeta._files.streaming import sample

    check_document(output, [file, truth.truth])
    calibrates = method != "empirical" and not logits
    request = flags.request(
        file, sets, exclusive, truth, sampling, reading, probabilities=calibrates, logits=logits
    )
    problem = read_labelled(
        replace(request, meanwhile=lambda: load_kernels("_validation.held_out"))
    )
    require_sets(problem)
    if lower_is_positive:
        problem = turned(problem, probabilities=calibrates)

    from fbeta._thresholds.tune import tune
    from fbeta._validation.held_out import held_out

    keywords: dict[str, Any] = measure.keywords | {
        "method": method,
        "logits": logits,
        "threads": threads,
    }
    keywords |= {"min_precision": min_precision, "min_recall": min_recall, "max_rate": max_rate}
    with computing("Tuning"):
        rule = tune(problem.truth, problem.values, **keywords, **problem.keywords)
        some = sample(problem, "the held-out score is from")
        keywords |= some.keywords | {"groups": some.groups}
        honest = held_out(some.truth, some.values, cv=cv, random_state=random_state, **keywords)
    if lower_is_positive:
        rule = turned_back(rule, probabilities=calibrates)
    rule = in_users_words(rule, problem)
    if output:
        save_document(rule, output)
    return _summarise(rule, honest, measure.name, output)


def in_users_words(rule: "Rule", problem: "Problem") -> "Rule":
    """The library saw booleans and bare columns; the saved rule should know their names."""
    if problem.binary_labels and None not in problem.binary_labels:
        rule = replace(rule, labels=tuple(problem.binary_labels))
    if problem.labels and hasattr(rule.threshold, "__len__"):
        rule = replace(rule, columns=tuple(problem.labels))
    return rule


def _summarise(
    rule: "Rule", honest: "Interval | None", measure: str, output: str | None
) -> Summary:
    import numpy as np

    names = (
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
    )
    summary = Summary({name: getattr(rule, name) for name in names})
    summary.fields["held_out_score"] = honest and honest.estimate
    summary.fields["held_out"] = honest and asdict(honest)
    rows = [
        (f"Held-out {measure}", with_interval(honest) if honest else "too few rows to tell"),
        (f"Tuning {measure}", f"{rule.tuning_score:.4f}  (on the tuning rows, so it flatters)"),
    ]
    comparison = "<=" if rule.lower_is_positive else ">="
    if shared := np.ndim(rule.precision) == 0:
        rows += [
            ("Threshold", f"{rule.threshold!r}  (select when score {comparison} threshold)"),
            ("Precision", f"{rule.precision:.4f}"),
            ("Recall", f"{rule.recall:.4f}"),
        ]
    summary.add_table(rows + ([("Saved", output)] if output else []))
    if not shared:
        exclusive = rule.threshold is None
        own = {"Scale": rule.scale, "Offset": rule.offset} if exclusive else {}
        rates = own | {"Precision": rule.precision, "Recall": rule.recall}
        columns = {name: np.char.mod("%.4f", np.asarray(each)) for name, each in rates.items()}
        if not exclusive:
            columns = {"Threshold": np.asarray(rule.threshold), **columns}
        labels = rule.labels if exclusive else rule.columns or range(np.size(rule.precision))
        summary.add_long_table(["Label", *columns], labels, *columns.values())
    return summary
