"""`fbeta calibrate`, which calls `fbeta.calibrate`."""

from dataclasses import replace
from typing import Annotated, Any

from typer import Option

import fbeta
from fbeta._cli import flags
from fbeta._cli.summary import Summary
from fbeta._io.feedback import step

# A calibration has no sets, so it takes only these of the keywords that a file gives.
_KEYWORDS = ("sample_weight", "ignore_index", "class_axis", "classes")


def calibrate(
    file: flags.File,
    *,
    output: Annotated[
        str, Option("-o", "--output", metavar="OUT", help="Where to save the calibration.")
    ],
    method: Annotated[
        str, Option(metavar="NAME", help="platt, isotonic, auto, or stacked for many labels.")
    ] = "auto",
    logits: flags.Logits = False,
    lower_is_positive: flags.LowerIsPositive = None,
    exclusive: flags.ClassFlags,
    truth: flags.TruthFlags,
    reading: flags.FileFlags,
) -> Summary:
    """Learn to turn scores into honest probabilities.

    \b
    Example:
      fbeta calibrate validation.csv -o calibration.json
      fbeta decide new.csv --calibration calibration.json
    """
    from fbeta._io.inputs import read_for_calibration
    from fbeta._io.saved import check_can_save, save

    options = flags.read_options(
        file, [exclusive, truth, reading], probabilities=not logits, logits=logits
    )
    check_can_save(output, options)
    data, file_terms = read_for_calibration(options)
    keywords: dict[str, Any] = {name: data.keywords.get(name) for name in _KEYWORDS}
    keywords |= {"method": method, "logits": logits, "lower_is_positive": lower_is_positive}
    with step("Calibrating"):
        calibration = fbeta.calibrate(data.truth, data.values, **keywords)
    calibration = replace(calibration, **file_terms)
    save(calibration, output)

    fields = {"method": calibration.method, "logits": logits, "columns": calibration.columns}
    summary = Summary(fields)
    rows = [("Method", calibration.method), ("Rows", f"{data.rows:,}"), ("Saved", output)]
    summary.add_table(rows)
    return summary
