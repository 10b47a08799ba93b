"""`fbeta evaluate`."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from typer import Option

from fbeta._cli import flags
from fbeta._cli.runner import computing
from fbeta._cli.saving import check_document, save_document
from fbeta._cli.summary import Summary, printable, with_interval
from fbeta._cli.tune import in_users_words, named_scores
from fbeta._core.messages import require
from fbeta._io.options import ReadOptions

if TYPE_CHECKING:
    from fbeta._assess.evaluate import Evaluation

_NEXT_STEPS = {
    "default": "nothing; the scores need no tuning",
    "decide": "fbeta decide",
    "decide_calibrated": "fbeta calibrate, and then fbeta decide --calibration",
}
_UNPRINTED = ("rule", "_has_classes")


class _Request(NamedTuple):
    """What the flags ask, beside how to read the files."""

    keywords: dict[str, Any]
    floors: flags.FloorFlags
    cv: int
    seed: int
    output: str | None
    report: str | None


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
) -> Summary:
    """Compare the approaches on held-out rows, and recommend one.

    \b
    Examples:
      fbeta evaluate validation.csv -o rule.json
      fbeta evaluate validation.csv --report report.html
      fbeta evaluate probabilities/ --truth labels/ --zero-division 1 --report report.html
    """
    from fbeta._io.masks.pairing import holds_cases

    check_document(output, [file, truth.truth])
    if report:
        _check_report(report, output, [file, truth.truth])
    options = flags.read_options(
        file, sets, exclusive, truth, sampling, reading, probabilities=not logits, logits=logits
    )
    whole_sets = bool(min_items or max_items or sets.by) or sets.average == "samples"
    options = replace(options, whole_sets=whole_sets)
    keywords = measure.with_none_label(reading.none_label).keywords | {
        "ignore_empty": ignore_empty,
        "min_items": min_items,
        "max_items": max_items,
        "logits": logits,
        "lower_is_positive": lower_is_positive,
    }
    request = _Request(keywords, floors, cv, random_state, output, report)
    if holds_cases(file, truth.truth):
        found = _evaluate_cases(options, request)
    else:
        found = _evaluate_file(options, request)
    if output and found.rule:
        save_document(found.rule, output)
    return _summarise(found, output, report)


def _check_report(report: str, output: str | None, inputs: list[str | None]) -> None:
    from fbeta._io.output_files import check_output

    if output and Path(report).resolve() == Path(output).resolve():
        raise ValueError(f"-o and --report are both {report}; give each a file of its own")
    check_output(report, inputs)
    for module in ("jinja2", "matplotlib"):
        require(module, "plot")


def _evaluate_file(options: ReadOptions, request: _Request) -> "Evaluation":
    from fbeta._assess.evaluate import evaluate
    from fbeta._io.reading import read_tables

    data = read_tables(options).sample("evaluated on")
    data.require_sets()
    keywords = request.keywords | request.floors.keywords(data.labels) | data.keywords
    keywords |= {"cv": request.cv, "groups": data.groups, "random_state": request.seed}
    with computing("Evaluating"):
        found = evaluate(data.truth, named_scores(data), **keywords)
        if request.output and found.rule is None:
            raise ValueError(
                f"there is no rule to save as {request.output}. {found.reason} Leave out -o and go "
                f"on with {_NEXT_STEPS[found.recommended]}; or, for a rule all the same, "
                "fbeta tune -o"
            )
        if request.report:
            _write_report(
                request.report,
                data.name,
                found,
                data.truth,
                data.values,
                labels=data.labels,
                **keywords,
            )
    return replace(found, rule=found.rule and in_users_words(found.rule, data))


def _evaluate_cases(options: ReadOptions, request: _Request) -> "Evaluation":
    from fbeta._assess.evaluate import evaluate
    from fbeta._cli.cases import lazy_pair, rule_for_files
    from fbeta._io.masks.case_folder import open_labelled

    folder = open_labelled(options)
    keywords = request.keywords | request.floors.keywords(None) | folder.keywords
    keywords |= {"cv": request.cv, "groups": folder.groups, "random_state": request.seed}
    with computing(None):
        found = evaluate(*lazy_pair(folder), **keywords)
        if request.report:
            _write_report(request.report, folder.name, found, *lazy_pair(folder), **keywords)
    return replace(found, rule=found.rule and rule_for_files(found.rule, folder))


def _write_report(report: str, name: str, *arguments: Any, **keywords: Any) -> None:
    from fbeta._assess.report import render_report
    from fbeta._io.output_files import opened

    page = render_report(Path(name).name or name, *arguments, **keywords)
    with opened(report) as target:
        target.write(page.encode(errors="replace"))


def _summarise(found: "Evaluation", output: str | None, report: str | None) -> Summary:
    from fbeta._assess.evaluate import descriptions_for

    fields = asdict(replace(found, rule=None))
    summary = Summary({name: fields[name] for name in fields if name not in _UNPRINTED})
    summary.blocks.append(found.reason)
    if output:
        summary.blocks.append(f"Saved the rule as {output}. Next: fbeta apply")
    elif found.recommended in _NEXT_STEPS:
        summary.blocks.append(f"Next: {_NEXT_STEPS[found.recommended]}")
    else:
        summary.blocks.append("Next: the same command with -o rule.json, and then fbeta apply")
    descriptions = descriptions_for(found._has_classes)
    summary.add_table(
        [
            ("Approach", f"Held-out {found.measure}", ""),
            *((m, with_interval(score), descriptions[m]) for m, score in found.held_out.items()),
        ]
    )
    if found.precision and found.recall:
        summary.add_outlook(found.precision, found.recall)
    summary.blocks.append(printable(found.floors or ""))
    summary.blocks += [found.miscalibration.summary, f"Report: {report}" if report else ""]
    return summary
