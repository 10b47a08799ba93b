"""`fbeta score`, which calls `fbeta.interval` and, for two predictions, `fbeta.compare`."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import fbeta
from fbeta._cli import flags
from fbeta._cli.summary import Summary, rounded, with_interval
from fbeta._core.messages import listing
from fbeta._io.feedback import step

if TYPE_CHECKING:
    from fbeta._assess.report import ClassScores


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
      fbeta score tagged.conll
      fbeta score ours.csv --truth truth.csv --against theirs.csv --average macro
      fbeta score masks/ --truth labels/ --ignore-index 255 --zero-division 1
    """
    from fbeta._assess.report import class_scores
    from fbeta._io.inputs import read_inputs

    options = flags.read_options(
        file, [sets, truth, sampling, reading], holds="predictions", against=against
    )
    keywords = measure.keywords()
    data = read_inputs(options)
    keywords |= data.keywords | {"ignore_empty": ignore_empty, "spans": sets.spans}
    sampled: dict[str, Any] = {"confidence": confidence, "random_state": random_state}
    sampled |= keywords | {"groups": data.groups}
    names = [measure.name]
    if against is not None:
        names = [f"{measure.name} of {name}" for name in (file, against)]
    with step("Scoring"):
        if data.streamed and data.keywords:  # Its interval would need every row.
            estimate = fbeta.score(data.truth, data.values, **keywords)
            summary = _summarise_score(names[0], estimate)
        elif against is None:
            ours = fbeta.interval(data.truth, data.values, **sampled)
            summary = _summarise_interval(names[0], ours)
        else:
            ours = fbeta.interval(data.truth, data.values, **sampled)
            theirs = fbeta.interval(data.truth, data.against, **sampled)
            paired = fbeta.compare(data.truth, data.values, data.against, **sampled)
            summary = _summarise_comparison(names, ours, theirs, paired)
        classes = class_scores(data.truth, data.values, labels=data.labels, **keywords)
    if classes is not None:
        _add_classes(summary, names[0], classes)
    return summary


def _summarise_score(name: str, score: float) -> Summary:
    text = f"{name}  {score:.4f}  (no interval, since the rows are streamed)"
    return Summary({"score": score, "estimate": score, "low": None, "high": None}, [text])


def _summarise_interval(name: str, interval: "fbeta.Interval") -> Summary:
    summary = Summary({"score": interval.estimate, **asdict(interval)})
    summary.add_table([(name, with_interval(interval))])
    return summary


def _summarise_comparison(
    names: list[str], ours: "fbeta.Interval", theirs: "fbeta.Interval", paired: "fbeta.Comparison"
) -> Summary:
    summary = Summary({"score": ours.estimate, "against": theirs.estimate, **asdict(paired)})
    span = f"{100 * ours.confidence:g}% interval {paired.low:+.4f} to {paired.high:+.4f}"
    difference = f"{paired.difference:+.4f} ({span}, p = {paired.p_value:.2g})"
    summary.add_table(
        [
            (names[0], with_interval(ours)),
            (names[1], with_interval(theirs)),
            ("Difference", difference),
        ]
    )
    return summary


def _add_classes(summary: Summary, name: str, classes: "ClassScores") -> None:
    summary.fields |= {
        "class_scores": dict(zip(classes.names, classes.scores.tolist(), strict=True)),
        "class_mean": classes.mean,
        "only_true": classes.only_true,
        "only_predicted": classes.only_predicted,
    }
    summary.add_long_table({"Class": classes.names, name: rounded(classes.scores)})
    if classes.within_cases:
        convention = "nnU-Net's mean, given --ignore-class 0 --zero-division nan"
        summary.add_table([("Mean of the classes", f"{classes.mean:.4f}  ({convention})")])
    if classes.only_true:
        summary.add_text(f"Never predicted, but true: {listing(classes.only_true)}")
    if classes.only_predicted:
        summary.add_text(f"Never true, but predicted: {listing(classes.only_predicted)}")
