"""`fbeta apply`."""

from collections.abc import Sized
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from fbeta._cli import flags
from fbeta._cli.direction import check_saved_direction
from fbeta._cli.saving import load_document
from fbeta._cli.summary import Summary

if TYPE_CHECKING:
    from fbeta._thresholds.rule import Rule


def apply(
    rule: Annotated[str, Argument(metavar="RULE", help="A file from fbeta tune -o.")],
    file: flags.File,
    *,
    output: flags.Decided = None,
    lists: flags.Lists = False,
    lower_is_positive: flags.LowerIsPositive = False,
    reading: flags.FileFlags,
) -> Summary:
    """Apply a saved rule to new scores.

    \b
    Examples:
      fbeta apply rule.json new.csv -o decided.csv
      fbeta apply rule.json test.parquet --lists -o submission.csv
    """
    from fbeta._files.assemble.saved import predict
    from fbeta._files.output.decisions import Output, write_decision
    from fbeta._files.reading import read_scores
    from fbeta._thresholds.rule import Rule

    target = Output.checked(output, lists, reading.list_separator, [rule, file])
    saved = load_document(rule, Rule, file)
    check_saved_direction(rule, saved.lower_is_positive, lower_is_positive)
    labels = _saved_labels(saved)
    positive = None if saved.labels == (0, 1) else str(saved.labels[-1])
    logits = saved._score_range is not None and saved._score_range.declared
    options = flags.read_options(
        file, reading, saved_labels=labels, pos_label=positive, logits=logits
    )
    data = read_scores(options)

    if saved.threshold is None:  # Exclusive classes.
        decision = predict(saved.predict, data, labels)
        count = int(decision.size)
        done = ("Classified", f"{count:,}")
    else:
        decision = predict(replace(saved, labels=(False, True)).predict, data, labels)
        count = int(decision.sum())
        done = ("Selected", f"{count:,} of {data.values.size:,}")
    if target:
        write_decision(data, decision, target)
    summary = Summary({"threshold": saved.threshold, "selected_count": count})
    summary.add_table([done, ("Written", output or "nothing; say where with -o")])
    return summary


def _saved_labels(rule: "Rule") -> tuple[str, ...]:
    """The labels that the file must have. One threshold for all of them asks for none."""
    if rule.threshold is None:
        return tuple(map(str, rule.columns or rule.labels))
    if isinstance(rule.threshold, Sized):
        return tuple(map(str, rule.columns or ()))
    return ()
