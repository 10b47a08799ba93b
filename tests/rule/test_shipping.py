"""What a service needs of a rule."""

import functools
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import fbeta

SAMPLES = Path(__file__).parent.parent / "samples"


def holds_all_of(new, old):
    if not isinstance(old, dict):
        return new == old
    return all(holds_all_of(new[name], old[name]) for name in old.keys() - {"version"})


@pytest.mark.parametrize("path", sorted(SAMPLES.glob("*.json")), ids=lambda path: path.stem)
def test_a_file_of_any_format_opens_whole_and_is_written_in_the_newest(path):
    document = json.loads(path.read_text())
    written = fbeta.load(document).to_dict()
    assert written == fbeta.load(path).to_dict() == fbeta.load(written).to_dict()
    assert written["version"] == 3
    assert holds_all_of(written, document)
    assert document == json.loads(path.read_text())


@pytest.mark.parametrize("score", [0.7, np.float32(0.7), np.array(0.7), 1])
def test_a_number_gets_a_label(score):
    answer = fbeta.tune(["ok", "bad"], [0.2, 0.6], pos_label="bad").predict(score)
    assert (answer, type(answer)) == ("bad", str)


def test_a_number_is_refused_where_it_is_not_enough():
    with pytest.raises(ValueError, match="must be finite"):
        fbeta.tune([0, 1], [0.2, 0.6]).predict(np.nan)
    with pytest.raises(ValueError, match="not a single number"):
        fbeta.tune(np.eye(2), np.eye(2), average="macro").predict(0.5)


def test_a_damaged_dict_names_its_fault():
    document = fbeta.tune(np.eye(2), np.eye(2), average="samples", max_items=1).to_dict()
    for change, fault in [
        ({"threshold": float("nan")}, "threshold"),
        ({"min_items": 2}, "must not exceed"),
        ({"sets": None}, "`sets` goes with"),
        ({"sets": {"ndim": 2, "item_axes": [2]}}, "below `ndim`"),
        ({"version": 4}, "upgrade"),
    ]:
        with pytest.raises(ValueError, match=f"cannot load this dict.*{fault}"):
            fbeta.load(document | change)


def test_loading_and_applying_a_threshold_rule_imports_neither_numba_nor_scipy():
    program = f"""
import sys, fbeta
for name in ("rule-1-binary", "rule-1-labels", "rule-2-limits"):
    rule = fbeta.load({str(SAMPLES)!r} + f"/{{name}}.json")
    rule.predict([[0.5] * len(rule.columns or "abc")])
print(sorted({{"numba", "scipy", "sklearn"}} & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"


@pytest.mark.parametrize(
    ("path", "value", "fault"),
    [
        (["class_axis"], 0, "leaves free"),
        (["class_axis"], 9, "leaves free"),
        (["min_items"], 2, "no limits"),
        (["sets", "item_axes"], [1, 2, 3], "leaves free"),
        (["set_rule", "uncounted"], [7], "some of the classes"),
        (["set_rule", "gate", "offsets"], [0, 0], "1 or 3 numbers"),
        (["set_rule", "scaling", "axis"], 2, "along the `axis` 1"),
        (["set_rule", "scaling", "slope"], 1e308, "slope"),
    ],
)
def test_a_damaged_set_rule_is_refused(path, value, fault):
    document = json.loads((SAMPLES / "rule-2-expected.json").read_text())
    functools.reduce(dict.get, path[:-1], document)[path[-1]] = value
    with pytest.raises(ValueError, match=fault):
        fbeta.load(document)


def test_a_stacked_rule_needs_a_cut_for_each_label():
    document = json.loads((SAMPLES / "rule-2-stacked.json").read_text())
    shortened = {name: document[name][:2] for name in ("cuts", "precision", "recall")}
    with pytest.raises(ValueError, match="must have 2 columns, not 3"):
        fbeta.load(document | shortened)


def test_a_rule_without_a_tuning_score_is_saved():
    with pytest.warns(UserWarning, match="no positives"):
        rule = fbeta.tune([0, 0], [0.1, 0.2], zero_division=np.nan)
    assert np.isnan(rule.tuning_score)
    assert fbeta.load(rule.to_dict()) == rule
