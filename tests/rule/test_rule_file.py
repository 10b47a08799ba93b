"""Saved rules. The samples stand for files that users hold: they must never be regenerated."""

import json
from pathlib import Path

import numpy as np
import pytest

import fbeta

SAMPLES = Path(__file__).parent.parent / "samples"


@pytest.mark.parametrize(
    ("name", "scores", "predicted"),
    [
        ("rule-1-binary.json", [0.25, 0.45], ["ok", "fraud"]),
        ("rule-1-labels.json", [[0.4, 1e300], [0.39, 0]], [[1, 0], [0, 0]]),
        ("rule-1-classes.json", [[3, 0, 0], [2, 1.8, 0], [2, 0, 1.8]], ["a", "b", "c"]),
    ],
)
def test_format_1_predicts_as_it_did(name, scores, predicted, tmp_path):
    rule = fbeta.load(SAMPLES / name)
    assert rule.predict(scores).tolist() == predicted
    rule.save(tmp_path / name)
    assert json.loads((tmp_path / name).read_text(), parse_constant=pytest.fail)["version"] == 3
    assert fbeta.load(tmp_path / name).predict(scores).tolist() == predicted


def test_format_3_keeps_its_meaning():
    rule = fbeta.load(SAMPLES / "rule-3-layout.json")
    assert rule.predict([0.9, 0.8, 0.7, 0.01], by=[*"aaab"]).tolist() == [1, 1, 0, 0]
    assert rule.certificate == {"confidence": 0.9, "min_precision": 0.4, "exact": False}
    with pytest.raises(ValueError, match="If they are logits"):
        rule.predict([-4, 5], by=[*"aa"])
    near, far = fbeta.load(SAMPLES / "calibration-3.json").predict([-4, 4])
    assert near > 0.95 > 0.05 > far


@pytest.mark.parametrize(
    ("sample", "change", "message"),
    [
        ("binary", {"version": 4}, "'version' is 4"),
        ("binary", {"format": "other"}, "'format'"),
        ("binary", {"format": "fbeta.other"}, "does not know"),
        ("binary", {"threshold": "0.5"}, "'0.5' - at `..threshold`"),
        ("binary", {"threshold": np.nan}, "NaN is not a JSON number"),
        ("binary", {"threshold": ...}, "missing required field `threshold`"),
        ("binary", {"treshold": 1}, "unknown field `treshold`"),
        ("binary", {"labels": [0]}, "`labels` must be a list of 2"),
        ("binary", {"labels": [0, 0]}, "`labels` must be a list of 2 different"),
        ("binary", {"labels": [0, []]}, r"labels\[1\]"),
        ("binary", {"beta": 0}, "0.001 - at `..beta`"),
        ("labels", {"threshold": [0.5, None]}, r"`null` - at `..threshold\[1\]"),
        ("labels", {"recall": 1}, "`recall` must be a list of 2"),
        ("labels", {"columns": ["a"]}, "`columns` must be a list of 2"),
        (
            "classes",
            {"scale": 1, "offset": 1, "precision": 1, "recall": 1},
            "`array.* at `..scale",
        ),
        ("classes", {"logits": 1}, "`bool`.* at `..logits"),
    ],
)
def test_a_damaged_field_is_named(sample, change, message, tmp_path):
    document = json.loads((SAMPLES / f"rule-1-{sample}.json").read_text()) | change
    (tmp_path / "bad.json").write_text(
        json.dumps({k: v for k, v in document.items() if v is not ...})
    )
    with pytest.raises(ValueError, match=rf"bad\.json.*{message}"):
        fbeta.load(tmp_path / "bad.json")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"format":\n', "line 2"),
        (b"\x80\x04K\x01.", "not valid JSON"),
        (b'{"a": 1, "a": 2}', "twice"),
        (b"[]", "format"),
    ],
)
def test_other_files_are_refused(content, message, tmp_path):
    (tmp_path / "bad.json").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        fbeta.load(tmp_path / "bad.json")


def test_a_failed_save_leaves_the_old_file(tmp_path):
    fbeta.tune([0, 1], [0, 1]).save(tmp_path / "rule.json")
    with pytest.raises(TypeError, match=r"labels\[0\] is b'no'"):
        fbeta.tune([b"no", b"yes"], [0, 1], pos_label=b"yes").save(tmp_path / "rule.json")
    assert fbeta.load(tmp_path / "rule.json").labels == (0, 1)
