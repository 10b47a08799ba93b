"""Record a release: ``PYTHONPATH=<its checkout>/src python -m tests.released.record``."""

import contextlib
import json
import pickle
import tempfile
from pathlib import Path

from tests.released import calls, commands

HERE = Path(__file__).parent


def write(name, results):
    """A line for each result, so that a change reads well in a diff."""
    lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in results.items()]
    (HERE / name).write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main():
    printed = {}
    for name in commands.SCRIPTS:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            printed[name] = commands.run_script(name)
    write("commands.json", printed)
    write("calls.json", {name: calls.run_calls(name) for name in calls.problems()})

    record_pickles("pickles", calls.stored_things())


def record_pickles(folder, things):
    (HERE / folder).mkdir(exist_ok=True)
    for name, thing in things.items():
        (HERE / folder / f"{name.replace(' ', '_')}.pickle").write_bytes(pickle.dumps(thing))
    write(f"{folder}.json", {name: calls.use(name, thing) for name, thing in things.items()})


if __name__ == "__main__":
    main()
