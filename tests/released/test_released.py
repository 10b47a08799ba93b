"""What the first release gave, and what users stored with each release, still holds."""

import json
import pickle
from pathlib import Path

import pytest

from tests.released import calls, commands

pytestmark = pytest.mark.digits

HERE = Path(__file__).parent
COMMANDS, CALLS, PICKLES, PICKLES_2 = (
    json.loads((HERE / f"{name}.json").read_text())
    for name in ("commands", "calls", "pickles", "pickles-2")
)


# A corrected result: an axis that is counted from the end stays so, to suit a single case too.
for call, recorded in CALLS["named classes"].items():
    if call.startswith(("tune", "plugin", "auto")):
        recorded["result"]["class_axis"] = -1
# A corrected result: "plugin" took the probabilities of exclusive classes at their word.
EVALUATIONS_OF_CLASSES = [COMMANDS["classes"]["evaluate classes.csv --average macro"]["printed"]]
for name in ("classes", "named classes", "classes by key", "classes in images"):
    for call, recorded in CALLS[name].items():
        if call.startswith("plugin"):
            recorded["result"] = {key: recorded["result"][key] for key in ("labels", "class_axis")}
        elif call.startswith("evaluate"):
            EVALUATIONS_OF_CLASSES.append(recorded["result"])
for evaluation in EVALUATIONS_OF_CLASSES:
    del evaluation["held_out"]["plugin"], evaluation["reason"]


def forget(recorded, *names):
    """Drop these fields of a recorded result, at any depth."""
    if isinstance(recorded, dict):
        for name in recorded.keys() & set(names):
            del recorded[name]
        for each in recorded.values():
            forget(each, *names)


# Corrected results: limits allow for the heavy rows that a weighted sample lacks, `compare` breaks
# ties alike on every processor, and the folds of long input do not follow the order of its rows.
for name in ("weights", "micro", "sparse macro", "named classes"):
    forget(CALLS[name], "low", "high")
for recorded_calls in CALLS.values():
    for call, recorded in recorded_calls.items():
        if call.startswith("compare"):
            forget(recorded, "low", "high", "p_value")
forget(CALLS["long vector"]["evaluate, F2"], "estimate", "low", "high")
forget(COMMANDS["manual"]["score decided.csv --against applied.csv"], "low", "high", "p_value")
forget(COMMANDS["manual"]["evaluate digits.csv"], "reason")
forget(COMMANDS["flags"][commands.SCRIPTS["flags"][0]], "low", "high")
forget(COMMANDS, "version")  # Files are written in the newest format.

# `evaluate` has further approaches for matrices and keys, so its verdict on them may differ.
VERDICT = ("recommended", "reason", "decisive", "tune_keywords")
ADDED_APPROACHES = {"stacked", "top_k", "expected"}


def assert_holds(found, recorded, where=""):
    """The same values. A result may have gained fields."""
    if isinstance(recorded, dict):
        has_new_rivals = ADDED_APPROACHES & set(found.get("held_out") or ())
        for key, value in recorded.items():
            assert key in found, where
            if has_new_rivals and key in VERDICT:
                continue
            assert_holds(found[key], value, f"{where}/{key}")
    elif isinstance(recorded, list):
        assert len(found) == len(recorded), where
        for index, pair in enumerate(zip(found, recorded, strict=True)):
            assert_holds(*pair, f"{where}/{index}")
    elif isinstance(recorded, float):
        assert found == pytest.approx(recorded, rel=1e-5, abs=1e-12, nan_ok=True), where
    else:
        assert found == recorded, where


@pytest.mark.parametrize("name", COMMANDS)
def test_commands(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert_holds(commands.run_script(name), COMMANDS[name])


@pytest.mark.compiled
@pytest.mark.parametrize("name", CALLS)
def test_calls(name):
    assert_holds(calls.run_calls(name), CALLS[name])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize(
    ("folder", "name", "recorded"),
    [
        pytest.param(folder, name, recorded, id=f"{folder}/{name}")
        for folder, things in {"pickles": PICKLES, "pickles-2": PICKLES_2}.items()
        for name, recorded in things.items()
    ],
)
def test_pickles(folder, name, recorded):
    if name.startswith("classifier"):  # It holds a model of scikit-learn, which must be as new.
        pytest.importorskip("sklearn", minversion="1.9")
    thing = pickle.loads((HERE / folder / f"{name.replace(' ', '_')}.pickle").read_bytes())
    assert_holds(calls.use(name, thing), recorded)
    assert_holds(calls.use(name, pickle.loads(pickle.dumps(thing))), recorded)
    assert repr(thing)


def test_the_stored_things_are_still_made_alike():
    """But for the wrapper, whose folds are now shuffled."""
    for name, thing in calls.stored_things().items():
        if not name.startswith("classifier"):
            assert_holds(calls.use(name, thing), PICKLES[name], name)
