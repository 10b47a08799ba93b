"""Helpers for warnings and error messages."""

import inspect
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice

# Context variables belong to one thread, unlike the filters of the `warnings` module.
_IN_SHELL = ContextVar("in_shell", default=False)
_QUIET = ContextVar("quiet", default=False)
_NO_VALUE = object()


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Issue a warning from the first frame outside this package."""
    if is_quiet():
        return
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("fbeta."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def is_quiet() -> bool:
    """Whether this is within `quietly`."""
    return _QUIET.get()


@contextmanager
def quietly() -> Iterator[None]:
    """Drop our warnings and notes about folds, trial rules and the like, which nobody sees."""
    token = _QUIET.set(True)
    try:
        yield
    finally:
        _QUIET.reset(token)


@contextmanager
def addressing_a_shell() -> Iterator[None]:
    """Word the messages for someone who typed a command, and has flags rather than keywords."""
    token = _IN_SHELL.set(True)
    try:
        yield
    finally:
        _IN_SHELL.reset(token)


def argument(name: str, value: object = _NO_VALUE) -> str:
    """An argument as the reader would type it: ``average='macro'`` or ``--average macro``."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if not (_IN_SHELL.get() and name.isidentifier()):
        return name if value is _NO_VALUE else f"{name}={value!r}"
    flag = "--" + name.replace("_", "-")
    return flag if value is _NO_VALUE or value is True else f"{flag} {value}"


def advice(*, python: str, shell: str) -> str:
    """The one of two remedies that the reader can follow."""
    return shell if _IN_SHELL.get() else python


def listing(values: Iterable[object], most: int = 6) -> str:
    """The first few values, as a message shows them."""
    shown = [repr(plain(value)) for value in islice(values, most + 1)]
    return ", ".join([*shown[:most], "..."] if len(shown) > most else shown)


def plain(value: object) -> object:
    """A NumPy scalar as its Python value; anything else as it is."""
    return value.item() if hasattr(value, "item") and not getattr(value, "ndim", 0) else value
