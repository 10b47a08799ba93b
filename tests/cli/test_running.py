"""Help, errors, interruptions, and what a command loads."""

import os
import subprocess
import sys
import time
from unittest.mock import Mock

import polars as pl
import pytest

from fbeta import _cli
from fbeta._cli import runner
from fbeta._core.jit import kernel
from fbeta._io import reading
from fbeta._io.feedback import step

COMMANDS = ["tune", "apply", "decide", "calibrate", "score", "evaluate", "sample", "sample-size"]


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example(run, command):
    assert f"    fbeta {command} " in run(f"{command} --help").out


def test_version(run):
    assert run("--version").out.startswith("fbeta 0.")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("tune absent.csv", "there is no file absent.csv"),
        ("tune binary.csv --beta 0", "beta must be in"),
        ("tune binary.csv --min-precision 2", "--min-precision must be in"),
        ("tune binary.csv -o rule.csv", "this saves JSON"),
        ("tune - --truth -", "only one file can come from standard input"),
        ("apply - -", "only one file can come from standard input"),
        ("apply binary.csv binary.csv", "cannot load binary.csv"),
        ("decide wide.csv", "say what a set is: pass --average macro"),
        ("decide wide.csv --by id", "--by groups single scores"),
        ("decide binary.csv -o out.doc", "cannot tell the format of out.doc"),
        ("decide binary.csv -o no/out.csv", "its folder does not exist"),
        ("decide binary.csv --lists", "say where with -o"),
        ("decide binary.csv --lists -o out.npy", "--lists is a table"),
        ("decide binary.csv --lists -o out.csv", "--lists needs a score for each label"),
        ("decide wide.csv --average micro --lists --list-separator a -o -", "a label holds 'a'"),
        ("decide binary.csv --axis x", "--axis takes numbers"),
        ("decide binary.csv --separator ab", "a separator is one character"),
        ("decide binary.csv --decimal x", "--decimal is"),
        ("decide binary.csv --header-row -1", "--header-row counts from 1"),
        ("decide wide.csv --average macro --class-axis 1 --ignore-class x", "the classes are"),
    ],
)
def test_bad_input_is_one_line_and_status_2(run, binary, wide, line, message):
    result = run(line, 2)
    assert message in result.err.splitlines()[-1]
    assert result.err.splitlines()[-1].startswith("fbeta: error: ")


def test_the_librarys_keywords_become_flags(run):
    result = run("decide - --separator '\\t'", stdin=b"id\tscore\na\t0.0001\n")
    assert "--zero-division 1" in result.err


@pytest.mark.parametrize("cell", ["sorted by=price", "see pos_label", "logits=True"])
def test_a_cell_is_quoted_as_it_is(run, cell):
    assert repr(cell) in run("decide - --score p", 2, f"id,p\na,0.5\nb,{cell}\n".encode()).err


def test_windows_leaves_arguments_unexpanded(monkeypatch):
    given = {}
    monkeypatch.setattr(_cli, "app", lambda **options: given.update(options))
    for name in ("gc", "atexit", "process", "sys"):  # They would change this process.
        monkeypatch.setattr(_cli, name, Mock())
    _cli.main()
    assert given["windows_expand_args"] is False


def test_text_from_a_file_cannot_command_the_terminal(run):
    rows = b"true_\x1b[2J,true_b,p_\x1b[2J,p_b\n1,0,0.9,0.1\n0,1,0.1,0.9\n"
    result = run("tune - --average macro --encoding utf-8", stdin=rows)
    assert "\x1b" not in result.out + result.err
    assert "\\x1b[2J" in result.out


@pytest.mark.parametrize(
    ("module", "flag", "extra"),
    [("jinja2", "evaluate --report r.html", "plot"), ("distributed", "tune --scheduler x", "dask")],
)
def test_a_missing_extra_is_a_hint(run, binary, monkeypatch, module, flag, extra):
    monkeypatch.setitem(sys.modules, module, None)
    (line,) = run(f"{flag} binary.csv", 2).err.splitlines()
    assert f"install fbeta's '{extra}' extra" in line


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        (KeyboardInterrupt, 130, "interrupted"),
        (MemoryError, 2, "out of memory"),
        (EOFError, 2, "a file ends too soon"),
    ],
)
def test_interruptions(run, binary, monkeypatch, error, status, message):
    def interrupt(_):
        raise error

    monkeypatch.setattr(reading, "plan_files", interrupt)
    assert message in run("decide binary.csv", status).err


def test_progress_shows_on_a_terminal_only(run, binary, monkeypatch):
    plan_files = reading.plan_files

    def slowly(options):
        with step("Waiting"):
            time.sleep(0.3)
        return plan_files(options)

    run("decide binary.csv")
    monkeypatch.setattr(reading, "plan_files", slowly)
    monkeypatch.setattr(runner, "_QUIET_SECONDS", 0)
    assert run("decide binary.csv").err == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    assert "Waiting" in run("decide binary.csv").err


@pytest.mark.compiled
def test_compiling_is_announced_once(capsys, monkeypatch, tmp_path):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    with runner.using_kernels("fbeta:decide", "-"):
        assert kernel(lambda: 1)() == 1
        assert kernel(lambda: 2)() == 2
    assert capsys.readouterr().err.count("compiling") == 1


def test_a_closed_pipe_ends_quietly(run, binary):
    run("tune binary.csv -o rule.json")
    reader, writer = os.pipe()
    os.close(reader)
    line = [sys.executable, "-m", "fbeta", "apply", "rule.json", "binary.csv", "-o", "-"]
    result = subprocess.run(line, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, b"")


@pytest.mark.parametrize(
    ("lines", "unwanted"),
    [
        (["--help"], {"numba", "sklearn", "numpy", "polars"}),
        (
            ["tune binary.csv -o rule.json", "apply rule.json binary.csv", "decide binary.csv"],
            {"sklearn", "scipy.stats", "scipy.optimize", "matplotlib", "dask", "pandas", "joblib"},
        ),
    ],
)
def test_commands_load_only_what_they_need(binary, lines, unwanted):
    code = (
        "import sys; from fbeta._cli import app\n"
        f"for line in {lines}: assert not app(line.split(), standalone_mode=False)\n"
        "print(*sys.modules)"
    )
    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not unwanted & set(result.stdout.splitlines()[-1].split())


@pytest.mark.parametrize("name", ["min_items.csv", "runs/method=a", "by=day/scores.csv"])
def test_a_path_is_not_taken_for_a_keyword(run, name):
    assert run(f"tune {name}", 2).err.endswith(f"there is no file {name}\n")


def test_zero_division_takes_the_librarys_default(run, binary):
    assert run("decide binary.csv --zero-division warn") == run("decide binary.csv")
    assert "--zero-division" in run("decide binary.csv --zero-division x", 2).err


def test_a_piped_report_is_the_page_alone(run, binary):
    result = run("evaluate binary.csv --report -")
    assert result.out.rstrip().endswith("</html>")
    assert "Next: " in result.err


def test_a_sheet_that_is_not_there_is_reported(run, binary):
    pl.read_csv("binary.csv").write_excel("binary.xlsx")
    assert "has no sheet 'May'" in run("decide binary.xlsx --sheet May").out


def test_json_has_the_attributes_of_a_rule(run, binary):
    found = run("tune binary.csv --json").json
    assert found["max_loss"] == 0
    assert {"threshold", "tuning_score", "precision", "recall", "scale", "offset"} <= found.keys()
