"""Rules and calibrations, to and from the files that commands name."""

import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from fbeta._calibrate.calibration import Calibration
    from fbeta._rule.rule import Rule

Saved = TypeVar("Saved", "Rule", "Calibration")


def check_document(output: str | None, inputs: Iterable[str | None]) -> None:
    """Refuse, before any work, a place where a rule or a calibration should not go."""
    from fbeta._io.output_files import check_output

    if output is None:
        return
    check_output(output, inputs)
    if Path(output).suffix.lower() in (".csv", ".tsv", ".parquet", ".xlsx", ".npy", ".npz", ".gz"):
        raise ValueError(f"this saves JSON, not {output}; fbeta apply and decide write decisions")


def save_document(saved: Saved, output: str) -> None:
    """To a file, or to standard output."""
    from fbeta._io.output_files import opened

    if output != "-":
        saved.save(output)
        return
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "saved.json"
        saved.save(path)
        with opened(output) as file:
            file.write(path.read_bytes())


def load_document(name: str, kind: type[Saved], file: str) -> Saved:
    """From a file, or from standard input unless `file` comes from there."""
    from fbeta._io.formats.source import open_source
    from fbeta._rule.load import load_named

    if name == file == "-":
        raise ValueError("only one file can come from standard input")
    source = open_source(name)
    saved = load_named(source.path, source.name)
    if not isinstance(saved, kind):
        raise ValueError(
            f"{source.name} is a {type(saved).__name__.lower()}, not a {kind.__name__.lower()}: "
            "fbeta apply takes a rule, and fbeta decide --calibration a calibration"
        )
    return saved
