"""What surrounds every command: its flags, progress, warnings, errors and exit status."""

import inspect
import logging
import os
import re
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from importlib import import_module
from typing import Any, NoReturn

import typer

from fbeta._cli.flags import Json
from fbeta._cli.summary import Summary, printable
from fbeta._core.extras import MissingExtraError, require
from fbeta._files.feedback import BARS, NOTES, step

BAD_INPUT, INTERRUPTED, CLOSED_PIPE = 2, 130, 141
_QUIET_SECONDS = 0.5
# The library's messages name keywords, which are flags here.
_KEYWORD = re.compile(
    r"(?<![\w'./\\-])(?![\w=.-]*(?:[/\\]|\.[A-Za-z]))"  # Not within a quoted name or a path.
    r"(?:(logits)=True|(average|axis|by|metric|method|zero_division|class_axis)='?([\w.]*)'?"
    r"|(pos_label|sample_weight|missed_positives|zero_division|class_axis|ignore_class|"
    r"min_precision|min_recall|max_rate|min_items|max_items|random_state)\b(?!'))"
)


def as_command(function: Callable[..., Summary]) -> Callable[..., None]:
    """A Typer command that spreads out the function's groups of flags, and prints its summary."""
    own = inspect.signature(function).parameters
    groups: dict[str, Any] = {
        name: p.annotation for name, p in own.items() if is_dataclass(p.annotation)
    }

    def command(json: bool, **flags: Any) -> None:
        for name, group in groups.items():
            flags[name] = group(**{field.name: flags.pop(field.name) for field in fields(group)})
        with _clean_exit():
            scheduler = getattr(flags.get("reading"), "scheduler", None)
            with _progress(), _notes() as notes, _short_warnings(), _cluster(scheduler):
                summary = function(**flags)
            piped = "-" in (flags.get("output"), flags.get("report"))
            stream = sys.stderr if piped else sys.stdout
            text = summary.as_json(notes) if json else summary.as_text(notes)
            encoding = stream.encoding or "utf-8"
            print(
                text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True
            )

    keyword = inspect.Parameter.KEYWORD_ONLY
    spread = [inspect.Parameter("json", keyword, default=False, annotation=Json)]
    for name, parameter in own.items():
        members = (
            inspect.signature(groups[name]).parameters.values() if name in groups else [parameter]
        )
        spread += [member.replace(kind=keyword) for member in members]
    spread = [*spread[1:], spread[0]]
    command.__signature__ = inspect.Signature(spread)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in spread}
    command.__name__, command.__doc__ = function.__name__, function.__doc__
    return command


def load_kernels(module: str) -> None:
    """Import a part of the library and start Numba, so that neither keeps the work waiting."""
    import_module(f"fbeta.{module}")
    import_module("fbeta._cli.warm_up").start()


@contextmanager
def computing(description: str) -> Iterator[None]:
    """Work that may call kernels. The first time, it has to wait for them, and says so."""
    from numba.core import event

    class Notice(event.Listener):  # type: ignore[misc]
        once = threading.Lock()

        def on_start(self, _: object) -> None:
            if self.once.acquire(blocking=False):
                _tell("compiling for this machine, which later runs will skip")

        def on_end(self, _: object) -> None:
            pass

    with step(description), event.install_listener("numba:compile", Notice()):
        yield


def _tell(message: object) -> None:
    def as_flag(match: re.Match[str]) -> str:
        name = match[1] or match[2] or match[4]
        return f"--{name.replace('_', '-')} {match[3] or ''}".rstrip()

    print(f"fbeta: {printable(_KEYWORD.sub(as_flag, str(message)))}", file=sys.stderr)


@contextmanager
def _clean_exit() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        _exit(INTERRUPTED, "interrupted")
    except BrokenPipeError:
        # Python flushes standard output on its way out, which would fail once more.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise typer.Exit(CLOSED_PIPE) from None
    except MemoryError:
        _exit(BAD_INPUT, "error: out of memory; Parquet files can be larger than memory")
    except OSError as error:
        named = f"{error.filename}: {error.strerror}" if error.filename else error
        _exit(BAD_INPUT, f"error: {named}")
    except (ValueError, TypeError, MissingExtraError) as error:
        _exit(BAD_INPUT, f"error: {error}")


def _exit(status: int, message: str) -> NoReturn:
    _tell(message)
    raise typer.Exit(status) from None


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
