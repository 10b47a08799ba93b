"""Full disks, signals, and standard streams that are closed or shared."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import fbeta
from fbeta._io.formats import parquet

resource = pytest.importorskip("resource")  # These faults are those of POSIX.

FORMATS = ["csv", "csv.gz", "tsv", "json", "jsonl", "parquet", "xlsx", "npy", "npz"]
DECIDED = "id,score,selected\na,0.9,1\nb,0.1,0\n"
APPLY = "apply rule.json two.csv"
# Waits for a signal at the worst moment, when the input is spooled and the output is half made.
PAUSING = """
import os, sys, time, polars as pl
from fbeta._cli import main
from fbeta._io.formats import source

def pause(*_, **__):
    os.write(1, b"paused\\n")
    time.sleep(120)

source.BLOCK_LENGTH = source.FIRST_BLOCK_LENGTH = 1
os.fsync = pl.LazyFrame.sink_parquet = pause
pl.DataFrame.write_parquet = lambda *_, **__: None
main()
"""


@pytest.fixture
def shell(run, tmp_path):
    """Run `fbeta ...` in a shell, beside rule.json, two.csv and a temporary folder, tmp."""
    fbeta.tune([0, 1], [0.2, 0.6]).save("rule.json")
    Path("two.csv").write_text("id,score\na,0.9\nb,0.1\n")
    Path("tmp").mkdir()

    def shell(line):
        command = ["bash", "-c", f'"$0" -m fbeta {line}', sys.executable]
        return subprocess.run(command, capture_output=True, text=True, env=environment())

    return shell


def environment():
    return os.environ | {"TMPDIR": str(Path("tmp").absolute())}


def files():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@contextmanager
def files_limited_to(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def check_short_writes(run, line, name):
    run(f"{line} {name}")
    size = Path(name).stat().st_size
    Path(name).write_text("old")
    before = files()
    for limit in (size // 2, size - 20):
        with files_limited_to(limit):
            result = run(f"{line} {name}", 2)
        assert result.err.splitlines()[-1] == f"fbeta: error: {name}: File too large"
        assert (result.out, files()) == ("", before)


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_short_write_keeps_the_old_decision(run, binary, suffix):
    check_short_writes(run, "decide binary.csv -o", f"old.{suffix}")


def test_a_short_write_of_parquet_in_parts(run, binary, monkeypatch):
    monkeypatch.setattr(parquet, "PIECE_CELLS", 60)
    pl.read_csv("binary.csv").write_parquet("binary.parquet")
    check_short_writes(run, "decide binary.parquet -o", "old.parquet")
    with files_limited_to(100):
        assert "old.parquet: File too large" in run("decide binary.parquet -o old.parquet", 2).err


@pytest.mark.parametrize("command", ["tune -o", "calibrate -o", "evaluate --report"])
def test_a_short_write_keeps_the_old_document(run, binary, command):
    name, flag = command.split()
    check_short_writes(run, f"{name} binary.csv {flag}", "old")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a full device")
@pytest.mark.parametrize("suffix", FORMATS)
def test_a_full_disk_is_one_line(run, binary, suffix):
    name = f"full.{suffix}"
    Path(name).symlink_to("/dev/full")
    err = run(f"decide binary.csv -o {name}", 2).err
    assert err.splitlines()[-1] == f"fbeta: error: {name}: No space left on device"


@pytest.mark.parametrize(
    ("suffix", "read"),
    [
        ("parquet", lambda name: pl.read_parquet(name)["selected"]),
        ("xlsx", lambda name: pl.read_excel(name)["selected"]),
        ("npy", np.load),
    ],
)
def test_binary_formats_need_not_seek(run, shell, suffix, read):
    with Path("log").open("ab") as log:
        Path(f"link.{suffix}").symlink_to(f"/dev/fd/{log.fileno()}")
        run(f"{APPLY} -o link.{suffix}")
    assert list(read("log")) == [1, 0]


@pytest.mark.parametrize("redirected", ["/dev/stdout >> log", "/dev/stderr 2>> log"])
def test_a_log_is_appended_to_and_gets_the_decision_alone(shell, redirected):
    Path("log").write_text("earlier\n")
    done = shell(f"{APPLY} -o {redirected}")
    assert Path("log").read_text() == "earlier\n" + DECIDED
    assert "Selected" in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (
            f"{APPLY} -o out.csv >&-",
            "standard output is closed; to discard it, send it to /dev/null",
        ),
        (f"{APPLY} -o - >> two.csv", "standard output is an input; write somewhere else"),
        (f"{APPLY} -o /dev/fd/9", "/dev/fd/9: Bad file descriptor"),
        (f"{APPLY} -o - 1< /dev/null", "standard output: Bad file descriptor"),
        ("--help 1< /dev/null", "[Errno 9] Bad file descriptor"),
        ("apply rule.json - <&-", "standard input is empty"),
    ],
)
def test_an_unusable_stream_is_one_line(shell, line, message):
    before = files()
    done = shell(line)
    assert (done.returncode, done.stderr, files()) == (2, f"fbeta: error: {message}\n", before)


def test_standard_output_can_be_discarded(shell):
    assert shell(f"{APPLY} -o out.csv > /dev/null").returncode == 0
    assert Path("out.csv").read_text() == DECIDED


@pytest.mark.parametrize("redirection", ["2>&-", "2< /dev/null"])
def test_without_standard_error_the_decision_is_still_written_alone(shell, redirection):
    done = shell(f"{APPLY} -o - {redirection}")
    assert (done.returncode, done.stdout) == (0, DECIDED)


@pytest.mark.parametrize(
    ("number", "suffix", "word"),
    [
        (signal.SIGINT, "parquet", "interrupted"),
        (signal.SIGTERM, "csv", "terminated"),
        (signal.SIGHUP, "xlsx", "hung up"),
    ],
)
def test_a_signal_while_writing_leaves_nothing(shell, number, suffix, word):
    Path(f"old.{suffix}").write_text("old")
    before = files()
    command = [sys.executable, "-c", PAUSING, "apply", "rule.json", "-", "-o", f"old.{suffix}"]
    with (
        Path("two.csv").open() as given,
        subprocess.Popen(
            command,
            stdin=given,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=environment(),
            preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),  # The tests may ignore it.
        ) as process,
    ):
        assert process.stdout.readline() == b"paused\n"
        assert len(files()) >= len(before) + 3
        process.send_signal(number)
        assert process.stderr.read() == f"fbeta: {word}\n".encode()
    assert (process.returncode, files()) == (128 + number, before)


def test_ctrl_c_ends_a_wait_for_input(shell):
    os.mkfifo("pipe")
    before = files()
    with (
        subprocess.Popen(
            [sys.executable, "-m", "fbeta", "apply", "rule.json", "pipe"],
            stderr=subprocess.PIPE,
            env=environment(),
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as process,
        Path("pipe").open("w"),  # Returns once the command has opened its end.
    ):
        time.sleep(0.2)  # So that it is inside the read, where the fault lies.
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    assert files() == before
