"""A folder's files are all old or all new, whatever stops the writing."""

import itertools
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from fbeta._core.atomic_writes import writing_folder

NAMES = ["a", "b", "video/c"]
RENAMES = range(2 * len(NAMES))
# The command's own handlers, and a signal just before the rename that an argument counts.
CHILD = f"""
import itertools, os, sys
from fbeta._cli.process import end_cleanly_on_signals
from fbeta._core.atomic_writes import writing_folder

end_cleanly_on_signals()
number, at = map(int, sys.argv[1:])
renames = itertools.count()
sys.addaudithook(lambda e, _: e == "os.rename" and next(renames) == at and os.kill(os.getpid(), number))
with writing_folder("out", {NAMES}) as write:
    for name in {NAMES}:
        write(name, b"new")
"""  # noqa: E501


def write_all(content):
    with writing_folder("out", NAMES) as write:
        for name in NAMES:
            write(name, content)


def contents():
    return [path.read_bytes() for name in NAMES if (path := Path("out", name)).exists()]


@pytest.fixture(autouse=True)
def _old_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_all(b"old")


def before_rename(monkeypatch, at, action):
    replace, renames = Path.replace, itertools.count()

    def replacing(source, destination):
        if next(renames) == at:
            action()
        return replace(source, destination)

    monkeypatch.setattr(Path, "replace", replacing)


@pytest.mark.parametrize("at", RENAMES)
def test_a_failed_rename_brings_the_old_files_back(monkeypatch, at):
    before_rename(monkeypatch, at, Path("absent").stat)
    with pytest.raises(FileNotFoundError):
        write_all(b"new")
    assert contents() == [b"old"] * 3
    assert not list(Path().rglob(".*"))


@pytest.mark.parametrize("at", RENAMES)
def test_ctrl_c_waits_for_the_renames(monkeypatch, at):
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    before_rename(monkeypatch, at, lambda: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        write_all(b"new")
    assert signal.signal(signal.SIGINT, previous) is signal.default_int_handler
    assert contents() == [b"new"] * 3


@pytest.mark.skipif(os.name != "posix", reason="Windows has no such signals")
@pytest.mark.parametrize(("name", "status", "left"), [("SIGTERM", 143, 3), ("SIGKILL", -9, 1)])
def test_a_process_that_is_stopped_leaves_no_mixture(name, status, left):
    arguments = [sys.executable, "-c", CHILD, str(signal.Signals[name].value), "4"]
    assert subprocess.run(arguments, capture_output=True, check=False).returncode == status
    assert contents() == [b"new"] * left


@pytest.mark.parametrize("stranger", ["d", "video/d"])
def test_files_of_another_run_are_not_mixed_in(stranger):
    Path("out", stranger).touch()
    with pytest.raises(FileExistsError, match="holds other files"):
        write_all(b"new")
