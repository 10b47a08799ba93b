"""`fbeta calibrate`."""

from dataclasses import replace
from typing import Annotated

from typer import Option

from fbeta._cli.direction import turned
from fbeta._cli.flags import File, FileFlags, Logits, LowerIsPositive, TruthFlags, read_options
from fbeta._cli.saving import check_document, save_document
from fbeta._cli.summary import Summary
from fbeta._files.feedback import step


def calibrate(
    file: File,
    *,
    output: Annotated[
        str, Option("-o", "--output", metavar="OUT", help="Where to save the calibration.")
    ],
    method: Annotated[str, Option(metavar="NAME", help="platt, isotonic or auto.")] = "auto",
    logits: Logits = False,
    lower_is_positive: LowerIsPositive = False,
    truth: TruthFlags,
    reading: FileFlags,
) -> Summary:
    """Learn to turn scores into honest probabilities.

    \b
    Example:
      fbeta calibrate validation.csv -o calibration.json
      fbeta decide new.csv --calibration calibration.json
    """
    from fbeta._calibration.calibrate import calibrate
    from fbeta._files.assemble.streamed import sample_rows
    from fbeta._files.reading import read_labelled

    check_document(output, [file, truth.truth])
    data = read_labelled(
        read_options(file, truth, reading, probabilities=not logits, logits=logits)
    )
    data = sample_rows(data, "calibrated on")
    if lower_is_positive:
        data = turned(data, probabilities=not logits)
    weighting = {k: v for k, v in data.weighting.items() if k != "missed_positives"}
    with step("Calibrating"):
        calibration = calibrate(data.truth, data.values, method=method, logits=logits, **weighting)
    if lower_is_positive:
        calibration = replace(calibration, lower_is_positive=True, _score_range=None)
    labels = None if data.labels is None else tuple(data.labels)
    if labels:
        calibration = replace(calibration, columns=labels)
    save_document(replace(calibration, pos_label=truth.pos_label), output)
    summary = Summary({"method": calibration.method, "logits": logits, "columns": labels})
    rows = [("Method", calibration.method), ("Rows", f"{data.rows:,}"), ("Saved", output)]
    summary.add_table(rows)
    return summary
