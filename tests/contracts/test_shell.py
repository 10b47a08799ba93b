"""`fbeta tune`, `apply` and `score`, in turn on the same files, agree with the library."""

import zlib
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from tests.cli.conftest import run as run
from tests.contracts.problems import BY_ROW, MEASURE, ROWS

# The library's keywords whose flags have other names.
FLAGS = {"confidence": "floor-confidence"}


def flags(keywords):
    """The keywords as flags. Those with a value for each row name their column."""
    words = []
    for name, value in keywords.items():
        flag = f"--{FLAGS.get(name, name.replace('_', '-'))}"
        if name == "at_most_one":
            value = f"left {flag}=right"
        elif name in BY_ROW:
            value = name
        elif isinstance(value, list | tuple):
            value = ",".join(map(str, value))
        words.append(flag if value is True else f"{flag}={str(value).lower()}")
    return " ".join(words)


def by_row(problem, *names):
    return {name: problem.keywords[name] for name in names if problem.has(name)}


def as_table(problem):
    """A row for each id, and a column for each label or class."""
    ids = {"id": [f"r{row}" for row in range(ROWS)]}
    scores = {"score": problem.scores}
    truth = {"label": problem.truth}
    if problem.has_classes:
        names = map(str, problem.keywords.get("classes", range(3)))
        scores = dict(zip(names, problem.scores.T, strict=True))
    elif problem.scores.ndim == 2:
        scores = dict(zip("abcdef", problem.scores.T, strict=False))
        truth = dict(zip("abcdef", problem.truth.T, strict=False))
    records = dict(zip(["left", "right"], problem.keywords.get("at_most_one", ()), strict=False))
    pl.DataFrame(ids | records | by_row(problem, "by") | scores).write_csv("scores.csv")
    truth |= by_row(problem, "sample_weight", "groups")
    pl.DataFrame(ids | truth).reverse().write_csv("truth.csv")
    return "scores.csv", "truth.csv"


def as_arrays(problem):
    np.save("scores.npy", problem.scores)
    np.savez("truth.npz", label=problem.truth, **by_row(problem, "sample_weight", "groups"))
    return "scores.npy", "truth.npz"


def as_pairs(problem):
    """A line for each cell of the matrix, with ids that are numbers."""
    rows, labels = np.indices(problem.scores.shape).reshape(2, -1)
    ids = {"shop": rows, "catalogue": labels + 100}
    pl.DataFrame(ids | {"score": problem.scores.ravel()}).write_csv("scores.csv")
    pl.DataFrame(ids).filter(problem.truth.ravel() == 1).write_csv("truth.csv")
    return "scores.csv", "truth.csv"


def ways_to_save(problem):
    """The writers whose files have room for all that the problem has."""
    ways = []
    if problem.scores.ndim <= 2:
        ways.append(as_table)
    if not problem.has("by", "at_most_one"):
        ways.append(as_arrays)
    is_matrix = problem.scores.ndim == 2 and not problem.has_classes
    if is_matrix and not problem.has(*BY_ROW, "pos_label", "ignore_index"):
        ways.append(as_pairs)
    return ways


def test_the_commands_agree_with_the_library(check, run, request):
    def ways_to_try(problem):
        """The ways take turns, unless every layout is asked for."""
        ways = ways_to_save(problem)
        if request.config.getoption("--every-layout"):
            return ways
        return [ways[zlib.crc32(flags(problem.keywords).encode()) % len(ways)]]

    def contract(problem, rule):
        keywords = problem.keywords
        if np.size(problem.arguments().get("missed_positives")) > 1:
            return  # The flag is one number, so it serves one set.
        measure = {name: keywords[name] for name in MEASURE if name in keywords}
        for save in ways_to_try(problem):
            scores, truth = save(problem)
            output = f"out{Path(scores).suffix}"
            tuned = run(
                f"tune {scores} --truth {truth} {flags(keywords)} --cv 2 -o rule.json --json"
            )
            assert tuned.json["tuning_score"] == pytest.approx(rule.tuning_score), save.__name__
            applied = run(f"apply rule.json {scores} -o {output} --json")
            if not problem.has_classes:
                selected = problem.predict(rule) == rule.labels[1]
                assert applied.json["selected_count"] == selected.sum(), save.__name__
            scored = run(f"score {output} --truth {truth} {flags(measure)} --json")
            assert scored.json["score"] == pytest.approx(rule.tuning_score), save.__name__

    check(contract)
