import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import fbeta

SAMPLE = Path(__file__).parent.parent / "samples" / "calibration-1.json"
STACKED = SAMPLE.with_name("calibration-2-stacked.json")
CLASSES = SAMPLE.with_name("calibration-2-classes.json")
LABEL = {"centre": 0, "intercept": 0, "context": [1, 0, 0, 0], "neighbours": [], "weights": []}
LINK = {"knots": [0], "log_odds": [0], "slope": 1}
LINE = {"link": 0, "slope": 1, "intercept": 0}


def test_format_1_keeps_its_meaning():
    found = fbeta.load(SAMPLE).predict(pd.DataFrame({"dog": [0.5, 1.0], "cat": [0.5, 0.0]}))
    assert_allclose(found, expit([[1, -0.25], [6, -5.25]]))


def test_format_2_keeps_its_meaning():
    found = fbeta.load(STACKED).predict(pd.DataFrame({"pet": [1], "cat": [0], "dog": [0]}))
    assert_allclose(found, expit([[3, -0.5, 1.5]]))
    each = expit([[1, -2]])
    assert_allclose(fbeta.load(CLASSES).predict([[7, 7]]), each / each.sum())


@pytest.mark.parametrize("method", ["platt", "isotonic"])
@pytest.mark.parametrize("logits", [False, True])
@pytest.mark.parametrize("shape", [(200,), (200, 2)])
def test_round_trip(tmp_path, rng, method, logits, shape):
    scores = rng.random(shape)
    y = rng.random(shape) < scores
    scores = pd.DataFrame(scores, columns=["007", 7]) if scores.ndim == 2 else scores
    fitted = fbeta.calibrate(y, scores, method=method, logits=logits)
    fitted.save(tmp_path / "c.json")
    loaded = fbeta.load(tmp_path / "c.json")
    assert loaded == fitted
    assert fitted.to_dict()["version"] == 3
    assert np.array_equal(loaded.predict(scores), fitted.predict(scores))


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"extra": 1}, "extra"),
        ({"method": "auto"}, "method"),
        ({"logits": 0}, "logits"),
        ({"logits": True}, "clip"),
        ({"clip": None}, "clip"),
        ({"clip": [1, -1]}, "clip"),
        ({"columns": ["cat"]}, "columns"),
        ({"columns": ["cat", "cat"]}, "columns"),
        ({"columns": [["cat"], "dog"]}, "columns"),
        ({"links": []}, "links"),
        ({"links": [LINK, 3]}, "links"),
        ({"links": [LINK, LINK | {"knots": [0, 1]}]}, "knots"),
        ({"links": [LINK, LINK | {"log_odds": ["0"]}]}, "log_odds"),
        ({"links": [LINK, LINK | {"slope": 0}]}, "slope"),
        ({"links": [LINK]}, "link"),
        ({"lines": None}, "links"),
        ({"lines": [LINE, LINE | {"link": 0.5}]}, "link"),
        ({"lines": [LINE, LINE | {"intercept": None}]}, "intercept"),
    ],
)
def test_a_damaged_field_is_named(tmp_path, change, field):
    path = tmp_path / "c.json"
    path.write_text(json.dumps(json.loads(SAMPLE.read_text()) | change))
    with pytest.raises(ValueError, match=f"[`.]{field}"):
        fbeta.load(path)


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"stack": None}, "stack"),
        ({"method": "platt"}, "stack"),
        ({"stack": [LABEL]}, "stack"),
        ({"stack": [LABEL | {"context": [1]}] * 3}, "context"),
        ({"stack": [LABEL | {"neighbours": [1]}] * 3}, "weights"),
        ({"stack": [LABEL | {"neighbours": [3], "weights": [1]}] * 3}, "neighbours"),
        ({"stack": [LABEL | {"neighbours": [-1], "weights": [1]}] * 3}, "neighbours"),
        ({"class_axis": 1, "clip": [-1, 1]}, "class_axis"),
    ],
)
def test_a_damaged_stack_is_named(tmp_path, change, field):
    path = tmp_path / "c.json"
    path.write_text(json.dumps(json.loads(STACKED.read_text()) | change))
    with pytest.raises(ValueError, match=f"[`.]{field}"):
        fbeta.load(path)
