"""`fbeta score`."""

from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from typer import Option

from fbeta._cli import flags
from fbeta._cli.summary import Summary, with_interval
from fbeta._io.feedback import step
from fbeta._io.options import ReadOptions

if TYPE_CHECKING:
    from fbeta._assess.compare import Comparison
    from fbeta._assess.interval import Interval
    from fbeta._cli.class_scores import ClassCounts


class _Scored(NamedTuple):
    score: float
    intervals: list["Interval"]  # One for each file of predictions, unless the rows are streamed.
    paired: "Comparison | None" = None
    classes: "ClassCounts | None" = None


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
    """Score hard predictions, with an interval and each class's own score.

    The predictions are the column "selected" or one like it; --score names another.

    \b
    Examples:
      fbeta score decided.csv
      fbeta score ours.csv --truth truth.csv --against theirs.csv --average macro
      fbeta score masks/ --truth labels/ --ignore-index 255 --zero-division 1
    """
    from fbeta._io.masks.pairing import holds_cases

    options = flags.read_options(file, sets, truth, sampling, reading)
    keywords: dict[str, Any] = measure.keywords | {"ignore_empty": ignore_empty}
    scoring = _score_cases if holds_cases(file, truth.truth, against) else _score_file
    scored = scoring(options, against, keywords, confidence, random_state)
    names = [measure.name]
    if against is not None:
        names = [f"{measure.name} of {name}" for name in (file, against)]
    summary = _summarise(names, scored)
    if scored.classes is not None:
        scored.classes.add_to(summary, names[0])
    return summary


def _score_file(
    options: ReadOptions, against: str | None, keywords: dict[str, Any], level: float, seed: int
) -> _Scored:
    from fbeta._assess.compare import compare
    from fbeta._assess.interval import interval
    from fbeta._assess.score import score
    from fbeta._cli.class_scores import classes_of_dataset
    from fbeta._io.reading import read_tables

    data = read_tables(replace(options, holds="predictions", against=against))
    data.require_sets()
    keywords = keywords | data.keywords
    sampling = {"confidence": level, "groups": data.groups, "random_state": seed}
    with step("Scoring"):
        if data.streamed and data.keywords:  # Its interval would need every row.
            scored = _Scored(score(data.truth, data.values, **keywords), [])
        else:
            sides = [data.values] if against is None else [data.values, data.against]
            intervals = [interval(data.truth, side, **keywords, **sampling) for side in sides]
            paired = None
            if against is not None:
                paired = compare(data.truth, data.values, data.against, **keywords, **sampling)
            scored = _Scored(intervals[0].estimate, intervals, paired)
        return scored._replace(classes=classes_of_dataset(data, keywords))


def _score_cases(
    options: ReadOptions, against: str | None, keywords: dict[str, Any], level: float, seed: int
) -> _Scored:
    from fbeta._assess.counted_cases import CountedCases
    from fbeta._cli.cases import case_tasks
    from fbeta._cli.class_scores import classes_of_cases
    from fbeta._core.messages import check_integer, check_number
    from fbeta._data.counts import count_predictions
    from fbeta._io.masks.case_folder import open_predictions

    check_number(level, "confidence", 0, 1, ends="()")
    check_integer(seed, "random_state")
    folder = open_predictions(options, against)
    sides = []
    for side in range(len(folder.cases[0].predictions)):
        with case_tasks(folder, keywords, "Scoring", prediction=side) as tasks:
            counts = list(map(count_predictions, tasks))
            sides.append(CountedCases(counts, tasks[0].objective, folder.groups))
    intervals = [side.interval(level) for side in sides]
    paired = None if against is None else sides[0].compare(sides[1], level, seed)
    return _Scored(intervals[0].estimate, intervals, paired, classes_of_cases(folder, sides[0]))


def _summarise(names: list[str], scored: _Scored) -> Summary:
    score, intervals, paired, _ = scored
    if not intervals:
        text = f"{names[0]}  {score:.4f}  (no interval, since the rows are streamed)"
        return Summary({"score": score, "estimate": score, "low": None, "high": None}, [text])
    rows = list(zip(names, map(with_interval, intervals), strict=True))
    if paired is None:
        summary = Summary({"score": score, **asdict(intervals[0])})
    else:
        summary = Summary({"score": score, "against": intervals[1].estimate, **asdict(paired)})
        level = f"{100 * intervals[0].confidence:g}%"
        span = f"{level} interval {paired.low:+.4f} to {paired.high:+.4f}"
        rows.append(("Difference", f"{paired.difference:+.4f} ({span}, p = {paired.p_value:.2g})"))
    summary.add_table(rows)
    return summary
