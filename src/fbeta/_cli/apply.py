"""`fbeta apply`."""

from dataclasses import replace
from typing import Annotated

from typer import Argument

from fbeta._cli import flags
from fbeta._cli.direction import check_saved_direction
from fbeta._cli.saving import load_document
from fbeta._cli.summary import Summary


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
    from fbeta._files.decisions import Output, write_decision
    from fbeta._files.reading import read_scores
    from fbeta._files.saved import predict
    from fbeta._thresholds.rule import Rule

    target = Output.checked(output, lists, reading.list_separator, [rule, file])
    saved = load_document(rule, Rule, file)
    check_saved_direction(rule, saved.lower_is_positive, lower_is_positive)
    exclusive = saved.threshold is None
    per_label = saved.columns if hasattr(saved.threshold, "__len__") else None
    named = (saved.columns or saved.labels) if exclusive else per_label
    labels = tuple(map(str, named or ()))
    positive = None if saved.labels == (0, 1) else str(saved.labels[-1])
    logits = saved._score_range is not None and saved._score_range.declared
    request = flags.request(file, reading, saved_labels=labels, pos_label=positive, logits=logits)
    problem = read_scores(request)
    decision = predict(
        (saved if exclusive else replace(saved, labels=(False, True))).predict, problem, labels
    )
    if target:
        write_decision(problem, decision, target)
    selected = int(decision.size if exclusive else decision.sum())
    summary = Summary({"threshold": saved.threshold, "selected_count": selected})
    done = (
        ("Classified", f"{selected:,}")
        if exclusive
        else ("Selected", f"{selected:,} of {problem.values.size:,}")
    )
    summary.add_table([done, ("Written", output or "nothing; say where with -o")])
    return summary
