"""The front door of the file layer, where a table and a folder of cases are opened alike.

Labelled data are returned. New scores are handed to a function with a way to write its decision,
since a folder's cases must be read, decided and written one at a time.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

from fbeta._core.types import Bools, Data
from fbeta._data.arguments import NAMED_PRESENCES
from fbeta._data.backends import open_array
from fbeta._data.score_scale import doubt_of_scale
from fbeta._io.dataset import Dataset
from fbeta._io.feedback import note
from fbeta._io.masks.case_folder import open_labelled, open_predictions, sample_pixels
from fbeta._io.masks.mask_writing import map_cases
from fbeta._io.options import ReadOptions, WriteOptions
from fbeta._io.output_files import checked_output
from fbeta._io.reading import read_tables
from fbeta._io.writing import write_decision

Result = TypeVar("Result")
Write = Callable[..., None]  # It takes a decision and, for a table, perhaps its `set_none`.


def read_inputs(options: ReadOptions, meanwhile: Callable[[], None] | None = None) -> Dataset:
    """Read scores or predictions with their truth. A folder's arrays are lazy lists of cases.

    `meanwhile` is called once: beside the parsing of a table, or after a folder has been opened.
    """
    if not options.is_folder:
        data = read_tables(options, meanwhile)
        data.require_sets()
        return data
    data = open_predictions(options) if options.holds == "predictions" else open_labelled(options)
    if meanwhile:
        meanwhile()
    return data


def read_for_calibration(options: ReadOptions) -> tuple[Dataset, dict[str, Any]]:
    """Read labelled rows or pixels, or a sample if they are many.

    Also return the fields that tell a calibration of the files, which the arrays no longer show.
    """
    if options.is_folder:
        pixels, class_axis = sample_pixels(options)
        return pixels, {"class_axis": class_axis}
    rows = read_tables(options).sample("calibrated on")
    columns = tuple(rows.labels) if rows.labels else None
    return rows, {"pos_label": options.pos_label, "columns": columns}


def map_new_scores(
    function: Callable[[Dataset, Write], Result],
    options: ReadOptions,
    output: WriteOptions,
    meanwhile: Callable[[], None] | None = None,
) -> list[Result]:
    """Call `function` on scores that have no truth, and on a function that writes their decision.

    It is called once for a table, and once for each case of a folder, which is then forgotten.
    """
    presence = _plain_presence(options.presence)
    if presence is not None:
        options = replace(options, presence=None)

    def with_presence(data: Dataset, write: Write) -> Result:
        return function(data if presence is None else replace(data, presence=presence), write)

    if options.is_folder:
        if meanwhile:
            meanwhile()
        return map_cases(with_presence, options, output)
    target = checked_output(output, options)
    data = read_tables(options, meanwhile)
    # A threshold in [0, 1] may be for raw scores too, so this is no refusal.
    if options.doubts_scale and (doubt := doubt_of_scale(open_array(data.values, "scores"))):
        note(f"{data.name}: {doubt}")

    def write(decision: Data, set_none: Bools | None = None) -> None:
        if target is not None:
            write_decision(data, decision, target, set_none)

    return [with_presence(data, write)]


def _plain_presence(text: str | None) -> str | float | None:
    """Return the value of --presence, or None if it names a column or an array."""
    if text is None or text in NAMED_PRESENCES:
        return text
    with suppress(ValueError):
        return float(text)
    return None
