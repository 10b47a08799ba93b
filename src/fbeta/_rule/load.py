"""`load`."""

from collections.abc import Mapping
from typing import Any

from fbeta._calibrate.calibration import Calibration, calibration_from_fields
from fbeta._core.atomic_writes import PathLike
from fbeta._core.documents import open_document, read_document
from fbeta._rule.rule import Rule
from fbeta._rule.rule_file import decode_rule


def load(path: PathLike | Mapping[str, Any]) -> Rule | Calibration:
    """Read a saved rule or calibration. The file is JSON: loading it runs no code.

    Parameters
    ----------
    path : str, path-like or dict
        A file from `Rule.save`, `Calibration.save` or the command line, of this release or an
        earlier one; or the dict that `to_dict` gave.

    Returns
    -------
    Rule or Calibration

    Raises
    ------
    ValueError
        If the file is damaged. The message names the field, or the line and column.

    Examples
    --------
    >>> import fbeta, pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     fbeta.tune([0, 1], [0.2, 0.6]).save(pathlib.Path(folder, "rule.json"))
    ...     fbeta.load(pathlib.Path(folder, "rule.json")).threshold
    0.4
    """
    return load_named(path, "this dict" if isinstance(path, Mapping) else str(path))


def load_named(path: PathLike | Mapping[str, Any], name: str) -> Rule | Calibration:
    """As `load`, for a file that messages call `name`, such as the copy of a pipe."""
    try:
        kind, fields = open_document(path if isinstance(path, Mapping) else read_document(path))
        if kind == "rule":
            return Rule(**decode_rule(fields))
        if kind == "calibration":
            return calibration_from_fields(fields)
        raise ValueError(f"its 'format' is 'fbeta.{kind}', which this release does not know")
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"cannot load {name}: {error}") from None
