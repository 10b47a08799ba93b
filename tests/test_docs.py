"""Every code block in the manual runs, and every link leads somewhere."""

import doctest
import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path
from types import SimpleNamespace

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import polars as pl
import pytest

import fbeta

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
# These need a model and a labelled file, which the function of the same name in stand_ins writes.
WITH_MODELS = {
    name: ROOT / "docs" / "recipes" / f"{name}.md"
    for name in ("detection", "entities", "retrieval", "segmentation", "tagging")
}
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


@pytest.fixture
def readers_folder(tmp_path, monkeypatch):
    matplotlib.use("agg")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


def run_page(page):
    """Run the page's blocks in order, and return the names that they define."""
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
    return SimpleNamespace(**namespace)


@pytest.mark.compiled
@pytest.mark.usefixtures("readers_folder")
@pytest.mark.parametrize(
    "page", [with_marks(page) for page in PAGES if page not in WITH_MODELS.values()], ids=name_of
)
def test_code_blocks_run(page):
    run_page(page)


@pytest.mark.compiled
@pytest.mark.usefixtures("readers_folder")
class TestRecipesRunOnStandIns:
    @pytest.fixture
    def run_recipe(self, rng):
        from tests import stand_ins  # It imports torch and Transformers, which takes seconds.

        def run(name):
            getattr(stand_ins, name)(rng)
            return run_page(WITH_MODELS[name])

        return run

    def test_entities(self, run_recipe):
        page = run_recipe("entities")
        argmax = [[page.classes[at] for at in each.argmax(-1)] for each in page.logits]
        tuned = page.rule.predict(page.logits)
        assert fbeta.score(page.tags, tuned) > fbeta.score(page.tags, argmax)

    def test_tagging(self, run_recipe, rng):
        import transformers

        page = run_recipe("tagging")
        assert sorted(fbeta.load("rule.json").columns) == page.tags
        assert pl.read_csv("tags.csv").height == len(page.rows)

        # The stand-in's two outputs serve as two tags.
        arguments = transformers.TrainingArguments("output", use_cpu=True, disable_tqdm=True)
        trainer = transformers.Trainer(page.tagger.model, arguments)
        texts = [page.tagger.tokenizer(row["text"]) for row in page.rows]
        logits = trainer.predict(texts).predictions
        labels = (logits > np.median(logits, axis=0)).astype(np.float32)
        rows = [dict(text, labels=row) for text, row in zip(texts, labels, strict=True)]
        np.testing.assert_array_equal(page.tune_trainer(trainer, rows).predict(logits), labels)

    def test_retrieval(self, run_recipe):
        page = run_recipe("retrieval")
        from_the_shell = pl.read_csv("results.csv")["selected"].sum()
        assert 0 < page.results.height == from_the_shell < page.run.height

    def test_detection(self, run_recipe):
        page = run_recipe("detection")
        kept_hits = page.hits[page.scores >= page.overall.threshold].sum()
        assert page.overall.recall == pytest.approx(kept_hits / len(page.truth.anns))
        assert page.thresholds.keys() == page.truth.cats.keys()

    def test_segmentation(self, run_recipe):
        page = run_recipe("segmentation")
        assert page.tuned > page.argmax
        assert page.decided > page.argmax


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text(encoding="utf-8"))
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
