"""`fbeta evaluate`, which calls `fbeta.evaluate`."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import fbeta
from fbeta._cli import flags
from fbeta._cli.runner import using_kernels
from fbeta._cli.summary import Summary, with_interval
from fbeta._core.messages import require
from fbeta._io.feedback import step

if TYPE_CHECKING:
    from fbeta._io.dataset import Dataset

_NEXT_STEPS = {
    "default": "nothing; the scores need no tuning",
    "decide": "fbeta decide",
    "decide_calibrated": "fbeta calibrate, and then fbeta decide --calibration",
}


def evaluate(
    file: flags.File,
    *,
    output: Annotated[
        str | None, Option("-o", "--output", metavar="OUT", help="Save the recommended rule.")
    ] = None,
    report: Annotated[
        str | None, Option(metavar="OUT.html", help="Write a page with plots, to send to others.")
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
) -> Summary:
    """Compare the approaches on held-out rows, and recommend one.

    \b
    Examples:
      fbeta evaluate validation.csv -o rule.json
      fbeta evaluate validation.csv --report report.html
      fbeta evaluate probabilities/ --truth labels/ --zero-division 1 --report report.html
    """
    from fbeta._io.inputs import read_inputs
    from fbeta._io.output_files import open_output
    from fbeta._io.saved import check_can_save, in_file_terms, save

    options = flags.read_options(
        file,
        [sets, exclusive, truth, sampling, reading],
        at_most_one=at_most_one,
        logits=selection.logits,
        probabilities=not (selection.logits or at_most_one),
        whole_sets=selection.has_limits or bool(sets.by) or sets.average == "samples",
    )
    check_can_save(output, options)
    if report:
        _check_report(report, output, [file, truth.truth])
    keywords = measure.keywords(reading.none_label) | selection.keywords()
    keywords |= {"ignore_empty": ignore_empty, "spans": sets.spans}
    keywords |= {"cv": cv, "random_state": random_state}
    with using_kernels("fbeta:evaluate", file) as start:
        data = read_inputs(options, start).sample("evaluated on")
        keywords |= floors.keywords(data.labels) | data.keywords | {"groups": data.groups}
        with step("Evaluating"):
            if report:
                found, page = _evaluate_with_report(data, at_most_one or (), keywords)
            else:
                found = fbeta.evaluate(data.truth, data.scores, **keywords)
    if output and found.rule is None:
        raise ValueError(
            f"there is no rule to save as {output}. {found.reason} Leave out -o and go on with "
            f"{_NEXT_STEPS[found.recommended]}; or, for a rule all the same, fbeta tune -o"
        )
    if report:
        with open_output(report) as target:
            target.write(page.encode(errors="replace"))
    if output and found.rule:
        save(in_file_terms(found.rule, data), output)
    return _summarise(found, output, report)


def _check_report(report: str, output: str | None, inputs: list[str | None]) -> None:
    from fbeta._io.output_files import check_output

    if output and Path(report).resolve() == Path(output).resolve():
        raise ValueError(f"-o and --report are both {report}; give each a file of its own")
    check_output(report, inputs)
    for module in ("jinja2", "matplotlib"):
        require(module, "plot")


def _evaluate_with_report(
    data: "Dataset", pair_keys: Sequence[str], keywords: dict[str, Any]
) -> tuple["fbeta.Evaluation", str]:
    from fbeta._assess.report import evaluate_with_report

    keys: Sequence[str] = [data.set_column] if data.set_column else []
    if data.matrix and data.matrix.entries is not None:
        keys = data.matrix.layout.keys
    return evaluate_with_report(
        data.truth,
        data.scores,
        title=Path(data.name).name or data.name,
        labels=data.labels,
        positive=data.binary_labels and data.binary_labels.positive,
        keys=keys,
        pair_keys=pair_keys,
        score_column=data.layout.column if data.layout else None,
        **keywords,
    )


def _summarise(found: "fbeta.Evaluation", output: str | None, report: str | None) -> Summary:
    fields = asdict(replace(found, rule=None))
    del fields["rule"]
    summary = Summary({name: fields[name] for name in fields if not name.startswith("_")})
    summary.add_text(found.reason)
    if output and found.rule:
        summary.add_table(list(found.rule._description().items()))
        summary.add_text(f"Saved the rule as {output}. Next: fbeta apply")
    else:
        with_a_rule = "the same command with -o rule.json, and then fbeta apply"
        summary.add_text(f"Next: {_NEXT_STEPS.get(found.recommended, with_a_rule)}")
    rows = [("Approach", f"Held-out {found.measure}", "")]
    for approach, score in found.held_out.items():
        rows.append((approach, with_interval(score), found._descriptions[approach]))
    summary.add_table(rows)
    if found.precision and found.recall:
        summary.add_precision_and_recall(found.precision, found.recall)
    summary.add_text(found.floors)
    summary.add_text(found._on_calibration)
    summary.add_text(report and f"Report: {report}")
    return summary
