"""What users are told: warnings, and errors about single arguments and missing extras.

Messages name keywords in Python, and flags in a shell. The command's help imports this module, so
it must not import NumPy.
"""

import inspect
import logging
import math
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from itertools import islice
from numbers import Integral, Real
from types import ModuleType

COMPILING = logging.getLogger("fbeta.compiler")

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
    """Spell an argument as the reader types it: ``average='macro'`` or ``--average macro``."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if not (_IN_SHELL.get() and name.isidentifier()):
        return name if value is _NO_VALUE else f"{name}={value!r}"
    flag = "--" + name.replace("_", "-")
    return flag if value is _NO_VALUE or value is True else f"{flag} {value}"


def advice(*, python: str, shell: str) -> str:
    """Return the one of two remedies that the reader can follow."""
    return shell if _IN_SHELL.get() else python


def listing(values: Iterable[object], most: int = 6) -> str:
    """Show the first few values."""
    shown = [repr(plain(value)) for value in islice(values, most + 1)]
    return ", ".join([*shown[:most], "..."] if len(shown) > most else shown)


def plain(value: object) -> object:
    """Return a NumPy scalar as its Python value, and anything else as it is."""
    return value.item() if hasattr(value, "item") and not getattr(value, "ndim", 0) else value


def check_number(
    value: object, name: str, low: float = -math.inf, high: float = math.inf, *, ends: str = "[]"
) -> float:
    """Return a finite real number between `low` and `high`. `ends` says which may occur."""
    if isinstance(value, bool) or not isinstance(value, (float, int, Real)):
        raise TypeError(f"{argument(name)} must be a number, not {value!r}")
    number = float(value)
    above = number >= low if ends[0] == "[" else number > low
    below = number <= high if ends[1] == "]" else number < high
    if not (above and below and math.isfinite(number)):
        span = f"{ends[0]}{low:g}, {high:g}{ends[1] if high < math.inf else ')'}"
        wanted = "finite" if math.isinf(low) and math.isinf(high) else f"in {span}"
        raise ValueError(f"{argument(name)} must be {wanted}, not {number!r}")
    return number


def check_integer(value: object, name: str, low: int = 0) -> int:
    if isinstance(value, bool) or not isinstance(value, (int, Integral)):
        raise TypeError(f"{argument(name)} must be an integer, not {value!r}")
    if int(value) < low:
        raise ValueError(f"{argument(name)} must be at least {low}, not {value}")
    return int(value)


def check_flag(value: object, name: str) -> bool:
    """Return True or False, and refuse anything that merely converts to one."""
    # NumPy's boolean has this name too, and is recognised without importing NumPy.
    if type(value).__name__ != "bool":
        raise TypeError(f"{argument(name)} must be True or False, not {value!r}")
    return bool(value)


def check_choice(value: object, name: str, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{argument(name)} must be one of {listing(choices)}, not {value!r}")
    return value


class MissingExtraError(ImportError):
    """A feature needs an optional dependency. The message is a one-line hint."""


def require(module: str, extra: str) -> ModuleType:
    """Import a module that comes with one of the package's extras."""
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"{module.partition('.')[0]} is needed here: install fbeta's '{extra}' extra, "
            f'with pip install ".[{extra}]" in a clone'
        ) from error
