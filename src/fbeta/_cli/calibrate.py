"""`fbeta calibrate`."""

from dataclasses import replace
from typing import Annotated

from typer import Option

from fbeta._cli.direction import turned
from fbeta._cli.flags import File, FileFlags, Logits, LowerIsPositive, TruthFlags, request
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
    from fbeta._files.reading import read_labelled
    from fbeta._files.streaming import sample

    check_document(output, [file, truth.truth])
    problem = read_labelled(request(file, truth, reading, probabilities=not logits, logits=logits))
    problem = sample(problem, "calibrated on")
    if lower_is_positive:
        problem = turned(problem, probabilities=not logits)
    weighting = {k: v for k, v in problem.weighting.items() if k != "missed_positives"}
    with step("Calibrating"):
        calibration = calibrate(
            problem.truth, problem.values, method=method, logits=logits, **weighting
        )
    if lower_is_positive:
        calibration = replace(calibration, lower_is_positive=True, _score_range=None)
    if problem.labels:
        calibration = replace(calibration, columns=tuple(problem.labels))
    save_document(replace(calibration, pos_label=truth.pos_label), output)
    summary = Summary({"method": calibration.method, "logits": logits, "columns": problem.labels})
    rows = [("Method", calibration.method), ("Rows", f"{problem.rows:,}"), ("Saved", output)]
    summary.add_table(rows)
    return summary
