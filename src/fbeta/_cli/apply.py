"""`fbeta apply`, which calls `Rule.predict`."""

from functools import partial
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import fbeta
from fbeta._cli import flags
from fbeta._cli.summary import Summary

if TYPE_CHECKING:
    from fbeta._core.types import Data
    from fbeta._io.dataset import Dataset
    from fbeta._io.inputs import Write


def apply(
    rule: Annotated[str, Argument(metavar="RULE", help="A file from fbeta tune -o.")],
    file: flags.File,
    *,
    writing: flags.OutputFlags,
    by: Annotated[
        str | None, Option(metavar="COL", help="The sets' keys, if the rule does not name them.")
    ] = None,
    at_most_one: flags.AtMostOne = None,
    average: Annotated[
        str | None,
        Option(metavar="HOW", help="The average that the rule was tuned with, if it does not say."),
    ] = None,
    lower_is_positive: flags.LowerIsPositive = None,
    check_scale: flags.CheckScale = True,
    reading: flags.FileFlags,
) -> Summary:
    """Apply a saved rule to new scores.

    \b
    Examples:
      fbeta apply rule.json new.csv -o decided.csv
      fbeta apply rule.json test.parquet --lists -o submission.csv
      fbeta apply rule.json probabilities/ -o masks/
    """
    from fbeta._io.inputs import map_new_scores
    from fbeta._io.saved import load_saved, options_for_rule, with_writable_labels

    loaded = load_saved(rule, fbeta.Rule, file, lower_is_positive)
    options = flags.read_options(
        file,
        [reading],
        holds="scores",
        by=by,
        at_most_one=at_most_one,
        like=writing.like,
        doubts_scale=check_scale,
    )
    options = options_for_rule(options, loaded, average)
    loaded = with_writable_labels(loaded, options)

    def apply_to(data: "Dataset", write: "Write") -> tuple[int, int]:
        """Decide a whole table, or one case of a folder."""
        keys = {name: data.keywords.get(name) for name in ("by", "at_most_one")}
        predict = partial(loaded.predict, **keys, check_scale=check_scale)
        decision = data.predict(predict, options.saved_labels)
        write(decision)
        return _count_decided(loaded, decision), data.values.size

    counts = map_new_scores(apply_to, options, writing.options(saved_file=rule))
    decided, items = map(sum, zip(*counts, strict=True))
    return _summarise(loaded, decided, items, writing.output)


def _count_decided(rule: "fbeta.Rule", decision: "Data") -> int:
    """Count the items that were selected or, among exclusive classes, given one."""
    if rule.class_axis is not None:
        return int(decision.size)
    selected = decision if decision.dtype == bool else decision == rule.labels[1]
    return int(selected.sum())


def _summarise(rule: "fbeta.Rule", decided: int, items: int, output: str | None) -> Summary:
    done = ("Selected", f"{decided:,} of {items:,}")
    if rule.class_axis is not None:
        done = ("Classified", f"{decided:,}")
    summary = Summary({"threshold": rule.threshold, "selected_count": decided})
    summary.add_table([done, ("Written", output or "nothing; say where with -o")])
    return summary
