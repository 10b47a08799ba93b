"""`fbeta decide`."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from typer import Option

from fbeta._cli import flags
from fbeta._cli.direction import check_saved_direction, turned
from fbeta._cli.running import computing, read_while_starting
from fbeta._cli.saving import load_document
from fbeta._cli.summary import Summary
from fbeta._files.options import ReadOptions

if TYPE_CHECKING:
    from fbeta._expected.decision import Decision
    from fbeta._files.assemble.dataset import Dataset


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
    from fbeta._files.assemble.sets import require_sets
    from fbeta._files.output.decisions import Output, write_decision

    target = Output.checked(output, lists, reading.list_separator, [file, calibration])
    options = flags.read_options(
        file, sets, exclusive, reading, probabilities=not logits, logits=logits
    )
    if calibration is None:
        data = _read(options)
        if lower_is_positive:
            data = turned(data, probabilities=not logits)
    else:
        data = _read_calibrated(options, calibration, lower_is_positive)
        logits = False
    require_sets(data)

    from fbeta._expected.decide import decide

    with computing("Deciding"):
        decision = decide(
            data.values,
            **measure.keywords,
            **data.sets,
            min_items=min_items,
            max_items=max_items,
            logits=logits,
            threads=threads,
        )
    if target:
        chosen = decision.selected if decision.labels is None else decision.labels
        write_decision(data, chosen, target)
    return _summarise(decision, data, measure.name, output)


def _read(options: ReadOptions) -> "Dataset":
    from fbeta._files.layout.plan import plan_scores

    return read_while_starting(plan_scores(options), "fbeta._expected.decide")


def _read_calibrated(options: ReadOptions, name: str, lower_is_positive: bool) -> "Dataset":
    """The scores, read as the calibration in the file `name` takes them, and calibrated."""
    from fbeta._calibration.calibration import Calibration
    from fbeta._files.assemble.saved import predict

    calibration = load_document(name, Calibration, options.file)
    check_saved_direction(name, calibration.lower_is_positive, lower_is_positive)
    if options.logits and not calibration.logits:
        raise ValueError(f"{name} takes probabilities, so leave out --logits")
    labels = tuple(map(str, calibration.columns or ()))
    options = replace(
        options,
        saved_labels=labels,
        pos_label=calibration.pos_label,
        probabilities=not calibration.logits,
        logits=calibration.logits,
    )
    data = _read(options)
    return replace(data, values=predict(calibration.predict, data, labels))


def _summarise(decision: "Decision", data: "Dataset", measure: str, output: str | None) -> Summary:
    selected = int(decision.set_counts.sum())
    sets = len(decision.set_keys)
    summary = Summary(
        {
            "expected": decision.expected,
            "exact": decision.exact,
            "selected_count": selected,
            "set_keys": data.name_sets(decision.set_keys),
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
        ("Selected", f"{selected:,} of {data.values.size:,}"),
    ]
    if sets > 1:
        rows.append(("Sets", f"{sets:,}"))
    if output:
        rows.append(("Written", output))
    summary.add_table(rows)
    return summary
