"""`fbeta calibrate`."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from fbeta._cli import flags
from fbeta._cli.saving import check_document, save_document
from fbeta._cli.summary import Summary
from fbeta._io.feedback import step

if TYPE_CHECKING:
    from fbeta._calibrate.calibration import Calibration
    from fbeta._io.dataset import Dataset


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
    from fbeta._io.masks.case_folder import open_labelled, sample_pixels
    from fbeta._io.masks.pairing import holds_cases
    from fbeta._io.reading import read_tables

    check_document(output, [file, truth.truth])
    options = flags.read_options(
        file, exclusive, truth, reading, probabilities=not logits, logits=logits
    )
    keywords = {"method": method, "logits": logits, "lower_is_positive": lower_is_positive}
    if holds_cases(file, truth.truth):
        folder = open_labelled(options)
        data = sample_pixels(folder)
        calibration = replace(_fit(data, keywords), class_axis=folder.axes.class_axis)
    else:
        data = read_tables(options).sample("calibrated on")
        calibration = replace(_fit(data, keywords), pos_label=truth.pos_label)
    labels = None if data.labels is None else tuple(data.labels)
    if labels:
        calibration = replace(calibration, columns=labels)
    save_document(calibration, output)
    summary = Summary({"method": calibration.method, "logits": logits, "columns": labels})
    rows = [("Method", calibration.method), ("Rows", f"{data.rows:,}"), ("Saved", output)]
    summary.add_table(rows)
    return summary


def _fit(data: "Dataset", flagged: dict[str, Any]) -> "Calibration":
    from fbeta._calibrate.calibration import calibrate

    taken = ("sample_weight", "ignore_index", "pos_label")
    keywords = {name: value for name, value in data.keywords.items() if name in taken}
    if "class_axis" in data.sets:
        keywords |= {name: data.sets.get(name) for name in ("class_axis", "classes")}
    with step("Calibrating"):
        return calibrate(data.truth, data.values, **flagged, **keywords)
