"""Whole commands, start-up included, against scripts that use pandas or Polars."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import publish

FBETA = [sys.executable, "-m", "fbeta"]
# In a process of its own: a child's peak memory starts from that of its parent.
GENERATE = """
import sys, numpy as np, polars as pl
rng = np.random.default_rng(0)
p = rng.beta(0.3, 2.7, int(sys.argv[2]))
y = (rng.random(len(p)) < p).astype(np.int8)
frame = pl.DataFrame({"id": np.arange(len(p)), "label": y, "score": p})
frame.write_csv(sys.argv[1], float_precision=int(sys.argv[3]) or None)
"""
SCRIPT = """
import sys, pandas as pd
from sklearn.metrics import precision_recall_curve
table = pd.read_csv(sys.argv[1])
precision, recall, thresholds = precision_recall_curve(table["label"], table["score"])
print(thresholds[(2 * precision * recall / (precision + recall + 1e-12))[:-1].argmax()])
"""
# Run a command so that it leaves all its kernels on disk.
COMPILE = """
from fbeta._cli import main
from fbeta._core.jit import stop_interpreting
stop_interpreting()
main()
"""


def python(code, *arguments):
    return [sys.executable, "-c", code, *map(str, arguments)]


def measure(*commands, repeats, is_new=False):
    """Each command's best seconds and its peak resident bytes. They take turns.

    In an installation that `is_new`, each run starts with no compiled kernels.
    """
    runs = [[] for _ in commands]
    for _ in range(repeats):
        for command, results in zip(commands, runs, strict=True):
            with tempfile.TemporaryDirectory() as cache:
                environment = os.environ | ({"NUMBA_CACHE_DIR": cache} if is_new else {})
                start = time.perf_counter()
                with subprocess.Popen(command, stdout=subprocess.DEVNULL, env=environment) as run:
                    _, status, usage = os.wait4(run.pid, 0)
                seconds = time.perf_counter() - start
            if status:
                raise RuntimeError(f"{command} failed")
            unit = 1 if sys.platform == "darwin" else 1024
            results.append((seconds, usage.ru_maxrss * unit))
    return [min(results) for results in runs]


def first_answers(repeats):
    """Time each command with an empty cache of kernels, and again with a full one."""
    names = ["tune", "decide", "evaluate"]
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "in.csv")
        for count in (200, 2_000, 20_000, 200_000):
            subprocess.run(python(GENERATE, source, count, 0), check=True)
            for name in names:
                subprocess.run(python(COMPILE, name, source), stdout=subprocess.DEVNULL, check=True)
            script = python(SCRIPT, source)
            commands = [[*FBETA, name, source] for name in names]
            for state, is_new in ("new", True), ("compiled", False):
                (floor, _), *ours = measure(script, *commands, repeats=repeats, is_new=is_new)
                ratios = [f"{seconds / floor:.2f}" for seconds, _ in ours]
                rows.append([f"{count:,}", state, f"{floor:.2f}", *ratios])
    header = ["Rows", "Installation", "Script, seconds", *(f"`{name}`" for name in names)]
    publish("command-line.md", "first-answers", header, rows)


def long_file(table, decimals, count, repeats):
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "in.csv"), Path(folder, "out.csv")
        subprocess.run(python(GENERATE, source, count, decimals), check=True)
        read = "import sys, polars; table = polars.read_csv(sys.argv[1])"
        reading, writing, *ours = measure(
            python(read, source),
            python(f"{read}; table.write_csv(sys.argv[2])", source, target),
            [*FBETA, "tune", source],
            [*FBETA, "decide", source],
            [*FBETA, "decide", source, "-o", target],
            repeats=repeats,
        )
        size = source.stat().st_size
    names, floors = ("tune", "decide", "decide -o"), (reading, reading, writing)
    rows = [
        (
            f"`{name}`",
            f"{seconds:.2f}",
            f"{floor:.2f}",
            f"{seconds / floor:.1f}",
            f"{peak / size:.1f}",
        )
        for name, (seconds, peak), (floor, _) in zip(names, ours, floors, strict=True)
    ]
    file = f"{decimals or 'All'} decimals, {size / 1e6:.0f} MB"
    publish(
        "command-line.md",
        table,
        [file, "Seconds", "Polars alone", "Ratio", "Peak memory / file size"],
        rows,
    )


if __name__ == "__main__":
    decimals = {"all-decimals": 0, "six-decimals": 6}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["first-answers", *decimals])
    parser.add_argument("--rows", type=int, default=10**7)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    for table in [options.only] if options.only else ["first-answers", *decimals]:
        if table in decimals:
            long_file(table, decimals[table], options.rows, options.repeats)
        else:
            first_answers(options.repeats)
