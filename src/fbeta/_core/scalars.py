"""Checks of single-valued arguments."""

import math
from collections.abc import Collection
from numbers import Integral, Real

from fbeta._core.messages import argument, listing


def check_number(
    value: object, name: str, low: float = -math.inf, high: float = math.inf, *, ends: str = "[]"
) -> float:
    """A finite real number between `low` and `high`; `ends` says which are included."""
    if isinstance(value, bool) or not isinstance(value, (float, int, Real)):
        raise TypeError(f"{argument(name)} must be a number, not {value!r}")
    number = float(value)
    above = number >= low if ends[0] == "[" else number > low
    below = number <= high if ends[1] == "]" else number < high
    if not (above and below and math.isfinite(number)):
        span = f"{ends[0]}{low:g}, {high:g}{ends[1] if high < math.inf else ')'}"
        raise ValueError(f"{argument(name)} must be in {span}, not {number!r}")
    return number


def check_integer(value: object, name: str, low: int = 0) -> int:
    """A whole number, `low` or more."""
    if isinstance(value, bool) or not isinstance(value, (int, Integral)):
        raise TypeError(f"{argument(name)} must be an integer, not {value!r}")
    if int(value) < low:
        raise ValueError(f"{argument(name)} must be at least {low}, not {value}")
    return int(value)


def check_flag(value: object, name: str) -> bool:
    """True or False, and nothing that merely converts to one."""
    # NumPy's is known by its name, so that the command's help need not load NumPy.
    if type(value).__name__ != "bool":
        raise TypeError(f"{argument(name)} must be True or False, not {value!r}")
    return bool(value)


def check_choice(value: object, name: str, choices: Collection[str]) -> str:
    """One of a few words."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{argument(name)} must be one of {listing(choices)}, not {value!r}")
    return value
