"""`fbeta sample`, which calls `fbeta.sample_to_label`."""

from typing import Annotated

from typer import Option

import fbeta
from fbeta._cli import flags
from fbeta._cli.summary import Summary


def sample(
    file: flags.File,
    *,
    size: Annotated[int, Option(metavar="N", help="How many rows you can label.")],
    output: Annotated[
        str,
        Option("-o", "--output", metavar="OUT", help="The sheet, in the format of its suffix."),
    ],
    threshold: Annotated[
        float | None, Option(metavar="T", help="Audit this cut, rather than tune one.")
    ] = None,
    beta: flags.Beta = 1.0,
    logits: flags.Logits = False,
    lower_is_positive: flags.LowerIsPositive = None,
    random_state: flags.Seed = 0,
    reading: flags.FileFlags,
) -> Summary:
    """Choose the rows that are worth labelling, and write them as a sheet.

    \b
    Examples:
      fbeta sample scores.csv --size 300 -o sheet.xlsx
      fbeta sample scores.csv --size 300 --threshold 0.42 --random-state 1 -o audit.csv
    """
    from fbeta._io.sheet import read_pool, write_sheet

    options = flags.read_options(
        file, [reading], holds="scores", logits=logits, doubts_direction=lower_is_positive is None
    )
    pool, target = read_pool(options, output)
    chosen = fbeta.sample_to_label(
        pool.values,
        size,
        beta=beta,
        logits=logits,
        lower_is_positive=bool(lower_is_positive),
        threshold=threshold,
        random_state=random_state,
    )
    selected = None
    if threshold is not None:
        selected = pool.values <= threshold if lower_is_positive else pool.values >= threshold
    write_sheet(pool, chosen.rows, chosen.weights, selected, target)

    summary = Summary({"rows": chosen.rows, "weights": chosen.weights})
    summary.add_table([("Chosen", f"{len(chosen.rows):,} of {pool.rows:,}"), ("Written", output)])
    command = "tune" if threshold is None else "score"
    summary.add_text(f"Put 1 or 0 in every row's label, and give the sheet to fbeta {command}.")
    if threshold is not None:
        summary.add_text("To check a floor, add --metric precision or --metric recall.")
    return summary
