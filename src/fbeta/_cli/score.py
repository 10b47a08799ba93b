"""`fbeta score`."""

from dataclasses import asdict
from typing import Annotated

from typer import Option

from fbeta._cli import flags
from fbeta._cli.summary import Summary, with_interval
from fbeta._files.feedback import step


def score(
    file: flags.File,
    *,
    against: Annotated[
        str | None, Option(metavar="FILE", help="Other predictions, to compare on the same rows.")
    ] = None,
    confidence: flags.Confidence = 0.95,
    measure: flags.MeasureFlags,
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
    """
    from fbeta._files.assemble.sets import require_sets
    from fbeta._files.reading import read_predictions
    from fbeta._scoring.score import score
    from fbeta._uncertainty.compare import compare
    from fbeta._uncertainty.interval import interval

    data = read_predictions(flags.read_options(file, sets, truth, sampling, reading), against)
    require_sets(data)
    keywords = measure.keywords | data.keywords
    if data.streamed and data.keywords:  # Its interval would need every row.
        with step("Scoring"):
            exact = score(data.truth, data.values, **keywords)
        text = f"{measure.name}  {exact:.4f}  (no interval, since the rows are streamed)"
        return Summary({"score": exact, "estimate": exact, "low": None, "high": None}, [text])
    keywords |= {"confidence": confidence, "groups": data.groups, "random_state": random_state}
    with step("Scoring"):
        found = interval(data.truth, data.values, **keywords)
        summary = Summary({"score": found.estimate, **asdict(found)})
        if against is None:
            summary.add_table([(measure.name, with_interval(found))])
            return summary
        other = interval(data.truth, data.against, **keywords)
        paired = compare(data.truth, data.values, data.against, **keywords)
    summary.fields = {"score": found.estimate, "against": other.estimate, **asdict(paired)}
    span = f"{100 * confidence:g}% interval {paired.low:+.4f} to {paired.high:+.4f}"
    summary.add_table(
        [
            (f"{measure.name} of {file}", with_interval(found)),
            (f"{measure.name} of {against}", with_interval(other)),
            ("Difference", f"{paired.difference:+.4f} ({span}, p = {paired.p_value:.2g})"),
        ]
    )
    return summary
