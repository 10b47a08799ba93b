"""Whole commands, start-up included, against a script that only reads and writes with Polars."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import publish

EXAMPLE = Path(__file__).resolve().parent.parent / "examples" / "digits.csv"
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


def python(code, *arguments):
    return [sys.executable, "-c", code, *map(str, arguments)]


def measure(*commands, repeats):
    """Each command's best seconds and its peak resident bytes. They take turns."""
    runs = [[] for _ in commands]
    for _ in range(repeats):
        for command, results in zip(commands, runs, strict=True):
            start = time.perf_counter()
            with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
                _, status, usage = os.wait4(process.pid, 0)
            if status:
                raise RuntimeError(f"{command} failed")
            unit = 1 if sys.platform == "darwin" else 1024
            results.append((time.perf_counter() - start, usage.ru_maxrss * unit))
    return [min(results) for results in runs]


def start_up(repeats):
    names = ["tune", "decide"]
    commands = [[*FBETA, name, str(EXAMPLE)] for name in names]
    (floor, _), *ours = measure(python("import numba, polars"), *commands, repeats=repeats)
    rows = [
        (
            f"`fbeta {name} examples/digits.csv`",
            f"{seconds:.2f}",
            f"{floor:.2f}",
            f"{seconds / floor:.1f}",
        )
        for name, (seconds, _) in zip(names, ours, strict=True)
    ]
    publish("command-line.md", "start-up", ["Command", "Seconds", "Imports alone", "Ratio"], rows)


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
    parser.add_argument("--only", choices=["start-up", *decimals])
    parser.add_argument("--rows", type=int, default=10**7)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    for table in [options.only] if options.only else ["start-up", *decimals]:
        if table in decimals:
            long_file(table, decimals[table], options.rows, options.repeats)
        else:
            start_up(options.repeats)
