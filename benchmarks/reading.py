"""Reading a long CSV, as a ratio to another checkout of fbeta in the same run."""

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path

from command import FBETA, GENERATE, python

SOURCE = Path(__file__).resolve().parent.parent / "src"


def seconds(source, command):
    environment = os.environ | {"PYTHONPATH": str(source)}
    start = time.perf_counter()
    subprocess.run(command, env=environment, check=True, capture_output=True)
    return time.perf_counter() - start


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("baseline", type=Path, help="The root of the other checkout.")
    parser.add_argument("--rows", type=int, default=3 * 10**6)
    parser.add_argument("--repeats", type=int, default=7)
    options = parser.parse_args()
    sources = (SOURCE, options.baseline / "src")
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "scores.csv")
        subprocess.run(python(GENERATE, file, options.rows, 6), check=True)
        # The baseline makes the rule, since it may not read the files of a later version.
        rule = Path(folder, "rule.json")
        seconds(sources[1], [*FBETA, "tune", file, "-o", rule])
        commands = {
            "fbeta apply, which does little but read": [*FBETA, "apply", rule, file],
            "fbeta decide": [*FBETA, "decide", file],
            "fbeta tune": [*FBETA, "tune", file],
        }
        for name, command in commands.items():
            runs = [[seconds(each, command) for each in sources] for _ in range(options.repeats)]
            ours, theirs = map(min, zip(*runs, strict=True))
            print(f"{name}: {ours:.2f} s against {theirs:.2f} s, a ratio of {ours / theirs:.2f}")
