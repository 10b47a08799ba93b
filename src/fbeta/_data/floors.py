"""From the three constraints, ``confidence`` and ``infeasible`` to floors."""

from collections.abc import Mapping
from typing import NoReturn

import numpy as np

from fbeta._core.constraints import FLOOR_CONFIDENCE, FLOOR_NAMES, NO_FLOORS, Floor, Floors
from fbeta._core.messages import advice, argument, listing
from fbeta._core.scalars import check_choice, check_number
from fbeta._core.types import Data
from fbeta._data.arguments import Arguments
from fbeta._data.checks import first_place
from fbeta._data.conversion import as_numbers, dimensions, is_pandas
from fbeta._data.names import Names, are_unnamed


def confidence_name(value: float | None = None) -> str:
    """As the reader would type it. In a shell, ``--confidence`` is that of an interval."""
    name = advice(python="confidence", shell="floor_confidence")
    return argument(name) if value is None else argument(name, value)


def parse_floors(arguments: Arguments, labels: int | None, columns: Names | None = None) -> Floors:
    """Check a user's arguments. `labels` is their number, if each has a threshold of its own."""
    given = [getattr(arguments, name) for name in FLOOR_NAMES]
    skips = check_choice(arguments.infeasible, "infeasible", ("raise", "skip")) == "skip"
    if all(floor is None for floor in given):
        if arguments.floor_confidence not in (None, FLOOR_CONFIDENCE):
            floors = " or ".join(map(argument, FLOOR_NAMES))
            raise ValueError(f"{confidence_name()} is that of a floor: pass {floors} too")
        return NO_FLOORS
    confidence = arguments.floor_confidence
    if confidence is not None:
        confidence = check_number(confidence, confidence_name(), 0.5, 1, ends="[)")
    precision, recall, rate = (
        _parse_floor(floor, name, labels, columns)
        for floor, name in zip(given, FLOOR_NAMES, strict=True)
    )
    return Floors(precision, recall, rate, confidence, skips)


def refuse_certificate(reason: str, remedy: str) -> NoReturn:
    """Refuse floors that cannot be made to hold on new rows, and say how to do without that."""
    raise ValueError(
        f"the floors cannot be certified for new rows: {reason}. {remedy}, or {waiver()}"
    )


def waiver() -> str:
    """How to ask for floors on the tuning rows alone."""
    without = advice(python="confidence=None", shell="--floor-confidence none")
    return f"pass {without} to meet them on these rows alone"


def _parse_floor(given: Data, name: str, labels: int | None, columns: Names | None) -> Floor:
    if given is None:
        return None
    if not (isinstance(given, Mapping) or dimensions(given)):
        return check_number(given, name, 0, 1)
    if labels is None:
        raise ValueError(
            f"{argument(name)} must be one number, unless each label has its own threshold under "
            f"{argument('average', 'macro')}"
        )
    if isinstance(given, Mapping) or is_pandas(given):
        given = _in_label_order(dict(given), name, columns or tuple(range(labels)))
    floors = as_numbers(given, name).astype(np.float64)
    if floors.shape != (labels,):
        raise ValueError(
            f"{name} needs a floor for each of {labels} labels, not the shape {floors.shape}"
        )
    if fault := first_place(floors, name, lambda shares: ~((shares >= 0) & (shares <= 1))):
        raise ValueError(f"{name} must be in [0, 1], but {fault}")
    return floors


def _in_label_order(by_label: dict[object, object], name: str, columns: Names) -> list[object]:
    if are_unnamed(tuple(by_label)) and by_label.keys() != set(columns):
        return list(by_label.values())
    if by_label.keys() != set(columns):
        raise ValueError(
            f"{name} is given for {listing(by_label)}, but the labels are {listing(columns)}; "
            "give each label a floor, or pass a list in their order"
        )
    return [by_label[label] for label in columns]
