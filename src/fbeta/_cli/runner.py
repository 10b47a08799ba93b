"""What surrounds every command: its flags, progress, warnings, errors and exit status."""

import inspect
import logging
import os
import pkgutil
import sys
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, NoReturn

from typer.core import TyperCommand

from fbeta._cli.flags import Json
from fbeta._cli.process import let_ctrl_c_end_a_wait
from fbeta._cli.summary import Summary, printable
from fbeta._core.atomic_writes import own_descriptor, writing_to
from fbeta._core.messages import COMPILING, MissingExtraError, addressing_a_shell, require
from fbeta._io.feedback import BARS, NOTES

_BAD_INPUT = 2
_INTERRUPTED = 130
_CLOSED_PIPE = 141
_LONG_FILE_BYTES = 1 << 24  # So long a file has too many values for the interpreter.
_QUIET_SECONDS = 0.5  # Work that ends sooner shows no progress bar.
_STANDARD_OUTPUT = 1


class StrictCommand(TyperCommand):
    """A command that refuses a second value for a flag that takes one, instead of dropping one."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for flag, count in Counter(given).items():
            if count > 1 and not flag.multiple and not getattr(flag, "is_flag", False):
                ctx.fail(f"{flag.opts[-1]} is given {count} times, but takes one value.")
        return super().parse_args(ctx, args)


def as_command(function: Callable[..., Summary]) -> Callable[..., None]:
    """Wrap a function as a Typer command that prints the summary which it returns.

    A parameter whose type is a dataclass stands for a group of flags. Typer is shown the flags one
    by one, and the function gets them gathered again.
    """
    parameters = inspect.signature(function).parameters
    groups: dict[str, Any] = {
        name: p.annotation for name, p in parameters.items() if is_dataclass(p.annotation)
    }

    def command(json: bool, **flags: Any) -> None:
        outputs = [flags.get("output"), flags.get("report")]
        scheduler = flags.get("scheduler")
        for name, group in groups.items():
            flags[name] = group(**{field.name: flags.pop(field.name) for field in fields(group)})
        with clean_exit(), addressing_a_shell():
            if "file" in flags:  # The others need no Polars.
                let_ctrl_c_end_a_wait()
            with _progress(), _notes() as notes, _short_warnings(), _cluster(scheduler):
                summary = function(**flags)
            text = summary.as_json(notes) if json else summary.as_text(notes)
            if any(map(_is_standard_output, outputs)):
                _print_to_stderr(text)
            else:
                _print(text)

    spread = _spread(parameters.values())
    command.__signature__ = inspect.Signature(spread)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in spread}
    command.__name__ = function.__name__
    command.__doc__ = function.__doc__
    return command


def _spread(parameters: Iterable[inspect.Parameter]) -> list[inspect.Parameter]:
    """Replace each group of flags by its members, and add --json."""
    keyword = inspect.Parameter.KEYWORD_ONLY
    flags: list[inspect.Parameter] = []
    for parameter in parameters:
        group: Any = parameter.annotation
        if is_dataclass(parameter.annotation):
            flags += inspect.signature(group).parameters.values()
        else:
            flags.append(parameter)
    flags.append(inspect.Parameter("json", keyword, default=False, annotation=Json))
    return [flag.replace(kind=keyword) for flag in flags]


@contextmanager
def using_kernels(name: str, file: str) -> Iterator[Callable[[], None]]:
    """Yield a function that imports the library's `name` and, for a long `file`, starts Numba.

    That takes up to a second, so a command has it run while its files are being read. Within the
    block, the user is told once if a kernel has to be compiled.
    """
    once = threading.Lock()

    def start() -> None:
        from fbeta._core.jit import kernel, stop_interpreting

        pkgutil.resolve_name(name)
        if Path(file).is_file() and Path(file).stat().st_size > _LONG_FILE_BYTES:
            stop_interpreting()
            kernel(_do_nothing)()

    def tell_once(record: logging.LogRecord) -> None:
        if once.acquire(blocking=False):
            _tell(record.getMessage())

    with _listening(COMPILING, tell_once):
        yield start


def _do_nothing() -> None:
    """Serve as the first kernel: Numba is as slow to start for this one as for any."""


@contextmanager
def clean_exit() -> Iterator[None]:
    """End with one line and the conventional status, for any error that is no bug of ours."""
    try:
        yield
    except KeyboardInterrupt:
        _exit(_INTERRUPTED, "interrupted")
    except BrokenPipeError:  # The reader has all that it wants.
        sys.exit(_CLOSED_PIPE)
    except MemoryError:
        _exit(_BAD_INPUT, "error: out of memory; allow the command more, or give it fewer rows")
    except EOFError as error:  # Typer would take it for the user's Ctrl-D, and say "Aborted!".
        _exit(_BAD_INPUT, f"error: a file ends too soon: {error}")
    except OSError as error:
        named = f"{error.filename}: {error.strerror}" if error.filename else error
        _exit(_BAD_INPUT, f"error: {named}")
    except (ValueError, TypeError, MissingExtraError) as error:
        _exit(_BAD_INPUT, f"error: {error}")


@contextmanager
def _progress() -> Iterator[None]:
    """Show progress bars on a terminal, once the work has proved long."""
    if not sys.stderr.isatty():
        yield
        return
    from rich import progress
    from rich.console import Console

    bars = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    timer = threading.Timer(_QUIET_SECONDS, bars.start)
    token = BARS.set(bars)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()
        bars.stop()
        BARS.reset(token)


@contextmanager
def _notes() -> Iterator[list[str]]:
    """Collect the notes on how the files were read, without repeats."""
    notes: list[str] = []

    def keep(record: logging.LogRecord) -> None:
        if record.getMessage() not in notes:
            notes.append(record.getMessage())

    with _listening(NOTES, keep):
        yield notes


@contextmanager
def _listening(logger: logging.Logger, hear: Callable[[logging.LogRecord], None]) -> Iterator[None]:
    """Send the logger's records to `hear`, and to no handler."""

    def intercept(record: logging.LogRecord) -> bool:
        hear(record)
        return False

    logger.setLevel(logging.INFO)
    logger.addFilter(intercept)
    try:
        yield
    finally:
        logger.removeFilter(intercept)


@contextmanager
def _short_warnings() -> Iterator[None]:
    """Print each warning once, as one line without its place in the source."""
    told = set()

    def show(message: Warning | str, *_: object, **__: object) -> None:
        if str(message) not in told:
            told.add(str(message))
            _tell(f"warning: {message}")

    with warnings.catch_warnings():
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = show
        yield


@contextmanager
def _cluster(address: str | None) -> Iterator[None]:
    """Make the user's cluster the one that Dask computes on."""
    if address is None:
        yield
        return
    with require("distributed", "dask").Client(address):
        yield


def _is_standard_output(name: str | None) -> bool:
    return name is not None and (name == "-" or own_descriptor(name) == _STANDARD_OUTPUT)


def _print(text: str) -> None:
    if not hasattr(sys.stdout, "buffer"):  # A program has redirected it to text in memory.
        print(text)
        return
    lines = (text + "\n").replace("\n", os.linesep)
    with writing_to(sys.stdout.buffer, "standard output") as file:
        file.write(lines.encode(sys.stdout.encoding, "backslashreplace"))


def _print_to_stderr(text: str) -> None:
    with suppress(OSError):  # There is nowhere left to report it, and the work can go on.
        print(text, file=sys.stderr, flush=True)


def _tell(message: str) -> None:
    _print_to_stderr(f"fbeta: {printable(message)}")


def _exit(status: int, message: str) -> NoReturn:
    _tell(message)
    sys.exit(status)
