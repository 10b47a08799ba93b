"""`fbeta score`."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from fbeta._cli import flags
from fbeta._cli.summary import Summary, with_interval
from fbeta._files.feedback import step
from fbeta._files.options import ReadOptions

if TYPE_CHECKING:
    from fbeta._uncertainty.compare import Comparison
    from fbeta._uncertainty.interval import Interval


def score(
    file: flags.File,
    *,
    against: Annotated[
        str | None, Option(metavar="FILE", help="Other predictions, to compare on the same rows.")
    ] = None,
    confidence: flags.Confidence = 0.95,
    measure: flags.MeasureFlags,
    ignore_empty: flags.IgnoreEmpty = False,
    sets: flags.SetFlags,
    truth: flags.TruthFlags,
    sampling: flags.SampleFlags,
    random_state: flags.Seed = 0,
    reading: flags.FileFlags,
) -> Summary:
    """Score hard predictions, with an interval.

    The predictions are the column "selected" or one like it; --score names another.

    \b
    Examples:
      fbeta score decided.csv
      fbeta score ours.csv --truth truth.csv --against theirs.csv --average macro
      fbeta score masks/ --truth labels/ --ignore-index 255 --zero-division 1
    """
    from fbeta._files.assemble.sets import require_sets
    from fbeta._files.cases.listing import holds_cases
    from fbeta._files.reading import read_predictions
    from fbeta._scoring.score import score
    from fbeta._uncertainty.compare import compare
    from fbeta._uncertainty.interval import interval

    options = flags.read_options(file, sets, truth, sampling, reading)
    keywords: dict[str, Any] = measure.keywords | {"ignore_empty": ignore_empty}
    names = [measure.name]
    if against is not None:
        names = [f"{measure.name} of {name}" for name in (file, against)]
    if holds_cases(file):
        return _summarise(
            names, *_score_cases(options, against, keywords, confidence, random_state)
        )

    data = read_predictions(options, against)
    require_sets(data)
    keywords |= data.keywords
    if data.streamed and data.keywords:  # Its interval would need every row.
        with step("Scoring"):
            exact = score(data.truth, data.values, **keywords)
        text = f"{measure.name}  {exact:.4f}  (no interval, since the rows are streamed)"
        return Summary({"score": exact, "estimate": exact, "low": None, "high": None}, [text])
    keywords |= {"confidence": confidence, "groups": data.groups, "random_state": random_state}
    with step("Scoring"):
        intervals = [interval(data.truth, data.values, **keywords)]
        if against is None:
            return _summarise(names, intervals, None)
        intervals.append(interval(data.truth, data.against, **keywords))
        paired = compare(data.truth, data.values, data.against, **keywords)
    return _summarise(names, intervals, paired)


def _score_cases(
    options: ReadOptions,
    against: str | None,
    keywords: dict[str, Any],
    confidence: float,
    random_state: int,
) -> tuple[list["Interval"], "Comparison | None"]:
    from fbeta._base.scalars import check_integer, check_number
    from fbeta._cli.cases import case_tasks
    from fbeta._files.cases.opening import open_predictions
    from fbeta._scoring.counts import count_predictions
    from fbeta._uncertainty.by_case import CountedCases

    check_number(confidence, "confidence", 0, 1, ends="()")
    check_integer(random_state, "random_state")
    folder = open_predictions(options, against)
    sides = []
    for side in range(len(folder.cases[0].predictions)):
        with case_tasks(folder, keywords, "Scoring", prediction=side) as tasks:
            counts = list(map(count_predictions, tasks))
            sides.append(CountedCases(counts, tasks[0].objective, folder.groups))
    paired = None if against is None else sides[0].compare(sides[1], confidence, random_state)
    return [side.interval(confidence) for side in sides], paired


def _summarise(
    names: list[str], intervals: list["Interval"], paired: "Comparison | None"
) -> Summary:
    ours = intervals[0]
    rows = list(zip(names, map(with_interval, intervals), strict=True))
    if paired is None:
        summary = Summary({"score": ours.estimate, **asdict(ours)})
    else:
        theirs = intervals[1]
        summary = Summary({"score": ours.estimate, "against": theirs.estimate, **asdict(paired)})
        span = f"{100 * ours.confidence:g}% interval {paired.low:+.4f} to {paired.high:+.4f}"
        rows.append(("Difference", f"{paired.difference:+.4f} ({span}, p = {paired.p_value:.2g})"))
    summary.add_table(rows)
    return summary
