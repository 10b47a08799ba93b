"""`fbeta evaluate`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from fbeta._cli import flags
from fbeta._cli.running import computing
from fbeta._cli.summary import Summary, with_interval
from fbeta._core.extras import require

_NEXT_STEPS = {
    "default": "nothing; the scores need no tuning",
    "plugin": "fbeta tune --method plugin",
    "empirical": "fbeta tune",
    "shared": "fbeta tune, with --axis 0 in place of --average",
    "decide": "fbeta decide",
    "decide_calibrated": "fbeta calibrate, and then fbeta decide --calibration",
}


def evaluate(
    file: flags.File,
    *,
    report: Annotated[
        str | None, Option(metavar="OUT.html", help="Write a page with plots, to send to others.")
    ] = None,
    logits: flags.Logits = False,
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
    Example:
      fbeta evaluate validation.csv --report report.html
    """
    from fbeta._assess.evaluate import DESCRIPTIONS, evaluate
    from fbeta._files.reading import read_labelled
    from fbeta._files.sets import require_sets
    from fbeta._files.streaming import sample
    from fbeta._files.writing import check_output, opened

    if report:
        check_output(report, [file, truth.truth])
        for module in ("jinja2", "matplotlib"):
            require(module, "plot")
    request = flags.request(
        file, sets, exclusive, truth, sampling, reading, probabilities=not logits
    )
    problem = sample(read_labelled(request), "evaluated on")
    require_sets(problem)
    keywords: dict[str, Any] = measure.keywords | problem.keywords | {"logits": logits}
    with computing("Evaluating"):
        folds: dict[str, Any] = {"cv": cv, "groups": problem.groups, "random_state": random_state}
        found = evaluate(problem.truth, problem.values, **keywords, **folds)
        if report:
            from fbeta._report.findings import study
            from fbeta._report.page import render

            findings = study(found, problem.truth, problem.values, problem.labels, keywords)
            page = render(Path(problem.name).name, found, findings, cv)
            with opened(report) as target:
                target.write(page.encode(errors="replace"))
    summary = Summary(asdict(found))
    summary.blocks.append(found.reason)
    summary.blocks.append(f"Next: {_NEXT_STEPS[found.recommended]}")
    summary.add_table(
        [
            ("Approach", f"Held-out {measure.name}", ""),
            *((m, with_interval(score), DESCRIPTIONS[m]) for m, score in found.held_out.items()),
        ]
    )
    summary.blocks += [found.miscalibration.summary, f"Report: {report}" if report else ""]
    return summary
