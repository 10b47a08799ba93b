"""Notes on what was chosen for the user, questions about what is unclear, and progress bars."""

import logging
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from fbeta._core.messages import is_quiet

if TYPE_CHECKING:
    from rich.progress import Progress

Item = TypeVar("Item")

NOTES = logging.getLogger("fbeta.files")
BARS: ContextVar["Progress | None"] = ContextVar("bars", default=None)
_MOST_ANSWERS = 8


def note(message: str) -> None:
    """Record a choice that was made for the user, for the command's summary."""
    if not is_quiet():
        NOTES.info(message)


def question(doubt: str, *answers: str) -> ValueError:
    """Return the error for something that the files leave unclear. Each answer is a flag."""
    return ValueError(f"{doubt}: pass {' or '.join(answers[:_MOST_ANSWERS])}")


def flag(name: str, *values: object, means: str | None = None) -> str:
    """Format a flag with each of these values, ready to paste into a shell, and what it means."""
    words = " ".join(f"{name} {shlex.quote(str(value))}" for value in values)
    return f"{words} ({means})" if means else words


@contextmanager
def refusing(fault: str, *errors: type[BaseException]) -> Iterator[None]:
    """Turn another library's errors into a ValueError, with the first line of their reason."""
    try:
        yield
    except errors as error:
        reason = str(error).partition("\n")[0]
        raise ValueError(f"{fault}: {reason}") from None


@contextmanager
def step(description: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """Show a progress bar, if bars are on, and yield the function that advances it."""
    if (bars := BARS.get()) is None:
        yield lambda _: None
        return
    task = bars.add_task(description, total=total)
    try:
        yield partial(bars.advance, task)
    finally:
        bars.remove_task(task)


def in_turn(description: str, items: Sequence[Item]) -> Iterator[Item]:
    with step(description, len(items)) as advance:
        for item in items:
            yield item
            advance(1)


def position_bar(description: str, total: int) -> Callable[[int], None]:
    """Return a function that moves a bar to any position. The bar lasts as long as the command."""
    if (bars := BARS.get()) is None:
        return lambda _: None
    task = bars.add_task(description, total=total)
    return lambda position: bars.update(task, completed=position)


def shorten(text: str, length: int = 60) -> str:
    return text if len(text) <= length else text[: length - 3] + "..."


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
