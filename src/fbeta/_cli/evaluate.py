"""`fbeta evaluate`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from fbeta._base.extras import require
from fbeta._cli import flags
from fbeta._cli.direction import turned, turned_back
from fbeta._cli.running import computing
from fbeta._cli.saving import check_document, save_document
from fbeta._cli.summary import Summary, printable, with_interval
from fbeta._cli.tune import in_users_words, task_of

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
) -> Summary:
    """Compare the approaches on held-out rows, and recommend one.

    \b
    Examples:
      fbeta evaluate validation.csv -o rule.json
      fbeta evaluate validation.csv --report report.html
    """
    from fbeta._files.assemble.sets import require_sets
    from fbeta._files.assemble.streamed import sample_rows
    from fbeta._files.output.destination import check_output, opened
    from fbeta._files.reading import read_labelled
    from fbeta._validation.approaches import DESCRIPTIONS
    from fbeta._validation.evaluate import evaluation_of

    check_document(output, [file, truth.truth])
    if report and output and Path(report).resolve() == Path(output).resolve():
        raise ValueError(f"-o and --report are both {report}; give each a file of its own")
    if report:
        check_output(report, [file, truth.truth])
        for module in ("jinja2", "matplotlib"):
            require(module, "plot")
    options = flags.read_options(
        file, sets, exclusive, truth, sampling, reading, probabilities=not logits, logits=logits
    )
    data = sample_rows(read_labelled(options), "evaluated on")
    require_sets(data)
    if lower_is_positive:
        data = turned(data, probabilities=not logits)
    keywords: dict[str, Any] = measure.keywords | {"logits": logits}
    constraints = floors.keywords(data.labels)
    with computing("Evaluating"):
        task = task_of(data, keywords | constraints | {"groups": data.groups})
        found = evaluation_of(task, cv, data.groups, random_state)
        if output and found.rule is None:
            raise ValueError(
                f"there is no rule to save as {output}. {found.reason} Leave out -o and go on "
                f"with {_NEXT_STEPS[found.recommended]}; or, for a rule all the same, fbeta tune -o"
            )
        if report:
            from fbeta._input.arguments import Arguments
            from fbeta._report.findings import gather_findings
            from fbeta._report.page import render

            labels = None if data.labels is None else list(data.labels)
            findings = gather_findings(
                found, data.truth, data.values, labels, Arguments(**keywords, **data.keywords)
            )
            page = render(Path(data.name).name, found, findings, cv)
            with opened(report) as target:
                target.write(page.encode(errors="replace"))
    if output and found.rule:
        rule = found.rule
        if lower_is_positive:
            rule = turned_back(rule, probabilities=not logits)
        save_document(in_users_words(rule, data), output)
    summary = Summary(
        {
            name: value
            for name, value in asdict(found).items()
            if name not in ("rule", "_has_classes")
        }
    )
    summary.blocks.append(found.reason)
    if output:
        summary.blocks.append(f"Saved the rule as {output}. Next: fbeta apply")
    elif found.tune_keywords:
        summary.blocks.append("Next: the same command with -o rule.json, and then fbeta apply")
    else:
        summary.blocks.append(f"Next: {_NEXT_STEPS[found.recommended]}")
    summary.add_table(
        [
            ("Approach", f"Held-out {measure.name}", ""),
            *((m, with_interval(score), DESCRIPTIONS[m]) for m, score in found.held_out.items()),
        ]
    )
    if found.precision and found.recall:
        summary.add_outlook(found.precision, found.recall)
    summary.blocks.append(printable(found.floors or ""))
    summary.blocks += [found.miscalibration.summary, f"Report: {report}" if report else ""]
    return summary
