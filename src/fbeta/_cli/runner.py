"""What surrounds every command: its flags, progress, warnings, errors and exit status."""

import inspect
import logging
import os
import sys
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import fields, is_dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any, NoReturn

from typer.core import TyperCommand

from fbeta._cli.flags import Json
from fbeta._cli.process import let_ctrl_c_end_a_wait
from fbeta._cli.summary import Summary, printable
from fbeta._core.atomic_writes import own_descriptor, writing_to
from fbeta._core.messages import MissingExtraError, addressing_a_shell, require
from fbeta._io.feedback import BARS, NOTES, step

if TYPE_CHECKING:
    from fbeta._io.dataset import Dataset
    from fbeta._io.options import ReadOptions

BAD_INPUT = 2
INTERRUPTED = 130
CLOSED_PIPE = 141
_QUIET_SECONDS = 0.5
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
    """A Typer command that spreads out the function's groups of flags, and prints its summary."""
    own = inspect.signature(function).parameters
    groups: dict[str, Any] = {
        name: p.annotation for name, p in own.items() if is_dataclass(p.annotation)
    }

    def command(json: bool, **flags: Any) -> None:
        written = [flags.get(name) for name in ("output", "report")]
        for name, group in groups.items():
            flags[name] = group(**{field.name: flags.pop(field.name) for field in fields(group)})
        with clean_exit(), addressing_a_shell():
            if "reading" in flags:
                let_ctrl_c_end_a_wait()
            scheduler = getattr(flags.get("reading"), "scheduler", None)
            with _progress(), _notes() as notes, _short_warnings(), _cluster(scheduler):
                summary = function(**flags)
            text = summary.as_json(notes) if json else summary.as_text(notes)
            if any(map(_is_standard_output, written)):
                _print_aside(text)
            else:
                _print(text)

    spread = _spread(own.values())
    command.__signature__ = inspect.Signature(spread)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in spread}
    command.__name__ = function.__name__
    command.__doc__ = function.__doc__
    return command


def _spread(parameters: Iterable[inspect.Parameter]) -> list[inspect.Parameter]:
    """The parameters as Typer is to see them: each group's flags one by one, and then --json."""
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


def read_while_starting(options: "ReadOptions", module: str) -> "Dataset":
    """Read the files, while the core that parsing leaves idle imports `module` and starts Numba."""
    from fbeta._io.reading import read_tables

    return read_tables(options, meanwhile=lambda: _load_kernels(module))


def _load_kernels(module: str) -> None:
    import_module(module)
    import_module("fbeta._cli.warm_up").start()


@contextmanager
def computing(description: str | None) -> Iterator[None]:
    """Work that may call kernels. The first time, it has to wait for them, and says so.

    Work that shows its own progress has no `description`.
    """
    from numba.core import event

    class Notice(event.Listener):  # type: ignore[misc]
        once = threading.Lock()

        def on_start(self, _: object) -> None:
            if self.once.acquire(blocking=False):
                _tell("compiling for this machine, which later runs will skip")

        def on_end(self, _: object) -> None:
            pass

    bar = nullcontext() if description is None else step(description)
    with bar, event.install_listener("numba:compile", Notice()):
        yield


@contextmanager
def clean_exit() -> Iterator[None]:
    """End with one line and the conventional status, for any error that is no bug of ours."""
    try:
        yield
    except KeyboardInterrupt:
        _exit(INTERRUPTED, "interrupted")
    except BrokenPipeError:  # The reader has all that it wants.
        sys.exit(CLOSED_PIPE)
    except MemoryError:
        _exit(BAD_INPUT, "error: out of memory; allow the command more, or give it fewer rows")
    except EOFError as error:  # Typer would take it for the user's Ctrl-D, and say "Aborted!".
        _exit(BAD_INPUT, f"error: a file ends too soon: {error}")
    except OSError as error:
        named = f"{error.filename}: {error.strerror}" if error.filename else error
        _exit(BAD_INPUT, f"error: {named}")
    except (ValueError, TypeError, MissingExtraError) as error:
        _exit(BAD_INPUT, f"error: {error}")


def _exit(status: int, message: str) -> NoReturn:
    _tell(message)
    sys.exit(status)


def _is_standard_output(name: str | None) -> bool:
    return name is not None and (name == "-" or own_descriptor(name) == _STANDARD_OUTPUT)


def _print(text: str) -> None:
    if not hasattr(sys.stdout, "buffer"):  # A program has redirected it to text in memory.
        print(text)
        return
    lines = (text + "\n").replace("\n", os.linesep)
    with writing_to(sys.stdout.buffer, "standard output") as file:
        file.write(lines.encode(sys.stdout.encoding, "backslashreplace"))


def _print_aside(text: str) -> None:
    with suppress(OSError):  # There is nowhere left to report it, and the work can go on.
        print(text, file=sys.stderr, flush=True)


def _tell(message: str) -> None:
    _print_aside(f"fbeta: {printable(message)}")


@contextmanager
def _progress() -> Iterator[None]:
    """Bars on a terminal, once the work has proved long."""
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
    """The choices that the files layer makes, each once."""
    notes: list[str] = []

    def keep(record: logging.LogRecord) -> bool:
        if record.getMessage() not in notes:
            notes.append(record.getMessage())
        return False

    NOTES.setLevel(logging.INFO)
    NOTES.addFilter(keep)
    try:
        yield notes
    finally:
        NOTES.removeFilter(keep)


@contextmanager
def _short_warnings() -> Iterator[None]:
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
