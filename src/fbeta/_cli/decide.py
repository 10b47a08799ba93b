"""`fbeta decide`."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from typer import Option

from fbeta._cli import flags
from fbeta._cli.direction import check_saved_direction, turned
from fbeta._cli.running import computing, load_kernels
from fbeta._cli.saving import load_document
from fbeta._cli.summary import Summary

if TYPE_CHECKING:
    from fbeta._expected.decision import Decision
    from fbeta._files.problem import Problem


def decide(
    file: flags.File,
    *,
    output: flags.Decided = None,
    lists: flags.Lists = False,
    calibration: Annotated[
        str | None, Option(metavar="FILE", help="First apply this file from fbeta calibrate.")
    ] = None,
    min_items: Annotated[int, Option(metavar="N", help="Select at least N of each set.")] = 0,
    max_items: Annotated[
        int | None, Option(metavar="N", help="Select at most N of each set.")
    ] = None,
    logits: flags.Logits = False,
    lower_is_positive: flags.LowerIsPositive = False,
    measure: flags.MeasureFlags,
    sets: flags.SetFlags,
    exclusive: flags.ClassFlags,
    reading: flags.FileFlags,
    threads: flags.Threads = None,
) -> Summary:
    """Select what has the best expected score; no labels needed.

    \b
    Examples:
      fbeta decide probabilities.csv -o decided.csv
      fbeta decide baskets.csv --by order --zero-division 1 --lists -o submission.csv
    """
    from fbeta._files.decisions import Output, write_decision
    from fbeta._files.reading import read_scores
    from fbeta._files.saved import predict
    from fbeta._files.sets import require_sets

    target = Output.checked(output, lists, reading.list_separator, [file, calibration])
    request = flags.request(file, sets, exclusive, reading, probabilities=not logits, logits=logits)
    request = replace(request, meanwhile=lambda: load_kernels("_expected.decide"))
    if calibration is None:
        problem = read_scores(request)
        if lower_is_positive:
            problem = turned(problem, probabilities=not logits)
    else:
        from fbeta._calibration.calibration import Calibration

        fitted = load_document(calibration, Calibration, file)
        check_saved_direction(calibration, fitted.lower_is_positive, lower_is_positive)
        if logits and not fitted.logits:
            raise ValueError(f"{calibration} takes probabilities, so leave out --logits")
        labels = tuple(map(str, fitted.columns or ()))
        request = replace(request, saved_labels=labels, pos_label=fitted.pos_label)
        problem = read_scores(
            replace(request, probabilities=not fitted.logits, logits=fitted.logits)
        )
        problem, logits = replace(problem, values=predict(fitted.predict, problem, labels)), False
    require_sets(problem)

    from fbeta._expected.decide import decide

    with computing("Deciding"):
        decision = decide(
            problem.values,
            **measure.keywords,
            **problem.sets,
            min_items=min_items,
            max_items=max_items,
            logits=logits,
            threads=threads,
        )
    if target:
        chosen = decision.selected if decision.labels is None else decision.labels
        write_decision(problem, chosen, target)
    return _summarise(decision, problem, measure.name, output)


def _summarise(
    decision: "Decision", problem: "Problem", measure: str, output: str | None
) -> Summary:
    selected, sets = int(decision.set_counts.sum()), len(decision.set_keys)
    summary = Summary(
        {
            "expected": decision.expected,
            "exact": decision.exact,
            "selected_count": selected,
            "set_keys": problem.name_sets(decision.set_keys),
            "set_expected": decision.set_expected,
            "set_counts": decision.set_counts,
        }
    )
    claim = "the best possible" if decision.exact else "the best found"
    rows = [
        (
            f"Expected {measure}",
            f"{decision.expected:.4f}  ({claim}, if the probabilities are true)",
        ),
        ("Selected", f"{selected:,} of {problem.values.size:,}"),
        *([("Sets", f"{sets:,}")] if sets > 1 else []),
        *([("Written", output)] if output else []),
    ]
    summary.add_table(rows)
    return summary
