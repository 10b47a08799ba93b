"""Every code block in the manual runs, and every link leads somewhere."""

import doctest
import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(\S*).*?\n(.*?)^```$", re.MULTILINE | re.DOTALL)
# Ours and Python's. Standard error also carries the summary of a command whose output is piped.
TOLD = re.compile(r"^(?:fbeta: (?:warning|error): |.*Warning: ).*\n", re.MULTILINE)
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def with_marks(page):
    """The page as a parameter, marked if its examples show results to three decimals or more."""
    blocks = BLOCK.findall(page.read_text(encoding="utf-8"))
    shows_digits = any(re.search(r"\d\.\d{3}", block) for _, block in blocks)
    return pytest.param(page, marks=[pytest.mark.digits] if shows_digits else [])


def run_commands(block):
    """Run each `$ ` line. Any output that the page shows after it must be what it prints.

    It may give no warning that the page does not show.
    """
    path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    environment = os.environ | {"PATH": path, "MPLBACKEND": "agg", "COLUMNS": "100"}
    for entry in re.split(r"^\$ ", block.replace("\\\n", ""), flags=re.MULTILINE)[1:]:
        command, _, shown = entry.partition("\n")
        shell = ["bash", "-e", "-o", "pipefail", "-c", command]
        done = subprocess.run(shell, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, f"{command}\n{done.stderr}"
        lines = shown.splitlines(keepends=True)
        shown_out = "".join(line for line in lines if not line.startswith("fbeta: "))
        shown_told = "".join(line for line in lines if line.startswith("fbeta: "))
        told = "".join(TOLD.findall(done.stderr))
        checker = doctest.OutputChecker()
        assert checker.check_output(shown_told, told, FLAGS), f"{command}\n{done.stderr}"
        if shown_out.strip():
            assert checker.check_output(shown_out, done.stdout, FLAGS), done.stdout


@pytest.mark.parametrize(
    "block",
    [
        "$ false | cat\n",
        "$ false; true\n",
        "$ echo 1\n2\n",
        "$ echo 'fbeta: warning: a guess' >&2\n",
        "$ python -c 'import warnings; warnings.warn(\"a guess\")'\n",
        "$ true\nfbeta: warning: a guess\n",
    ],
)
def test_a_wrong_block_fails(block):
    with pytest.raises(AssertionError):
        run_commands(block)


def test_a_block_may_show_a_warning():
    run_commands("$ echo 'fbeta: warning: a guess' >&2; echo 1\nfbeta: warning: a ...\n1\n")


@pytest.mark.compiled
@pytest.mark.parametrize("page", [with_marks(page) for page in PAGES], ids=name_of)
def test_code_blocks_run(page, tmp_path, monkeypatch):
    matplotlib.use("agg")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    namespace = {"__name__": "__main__"}
    for language, block in BLOCK.findall(page.read_text(encoding="utf-8")):
        if language == "python":
            exec(compile(block, page.name, "exec"), namespace)
        elif language == "pycon":
            test = doctest.DocTestParser().get_doctest(block, namespace, page.name, None, 0)
            assert not doctest.DocTestRunner(optionflags=FLAGS).run(test, clear_globs=False).failed
            namespace = test.globs
        elif language == "console":
            run_commands(block)
        elif language == "sh":  # The commands that start these tests.
            script = (ROOT / ".ci" / "run").read_text().splitlines()
            assert all(line.partition("#")[0].strip() in script for line in block.splitlines())
        else:
            assert language in ("text", "json", "math", "{include}", "{toctree}")
    plt.close("all")


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text(encoding="utf-8"))
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
