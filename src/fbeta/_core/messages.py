"""Helpers for warnings and error messages."""

import inspect
import warnings
from collections.abc import Iterable
from itertools import islice


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Issue a warning from the first frame outside this package."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("fbeta."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def listing(values: Iterable[object], most: int = 6) -> str:
    """The first few values, as a message shows them."""
    shown = [repr(plain(value)) for value in islice(values, most + 1)]
    return ", ".join([*shown[:most], "..."] if len(shown) > most else shown)


def plain(value: object) -> object:
    """A NumPy scalar as its Python value; anything else as it is."""
    return value.item() if hasattr(value, "item") and not getattr(value, "ndim", 0) else value
