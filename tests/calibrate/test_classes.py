import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, special

import fbeta


def draw(rng, rows):
    """Classes, the scores of a model that weighted them to be equal, and the true probabilities."""
    evidence = 1.5 * rng.normal(size=(rows, 3))
    proba = special.softmax(evidence + np.log([0.85, 0.12, 0.03]), axis=1)
    y = (rng.random((rows, 1)) > proba.cumsum(axis=1)).sum(axis=1)
    return y, special.softmax(evidence, axis=1), proba


@pytest.mark.parametrize("method", ["auto", "platt", "isotonic"])
def test_class_weights_are_undone(rng, method):
    y, scores, proba = draw(rng, 5000)
    found = fbeta.calibrate(y, scores, class_axis=1, method=method).predict(scores)
    assert_allclose(found.sum(axis=1), 1)
    assert np.abs(found - proba).mean() < np.abs(scores - proba).mean() / 5


@pytest.mark.parametrize("axis", [1, -3])
def test_images_and_logits_are_the_same_items(rng, axis):
    y, scores, _ = draw(rng, 600)
    weights = rng.integers(1, 4, 10)
    flat = fbeta.calibrate(y, scores, class_axis=1, sample_weight=weights.repeat(60))

    def as_images(rows):
        return np.moveaxis(rows.reshape(10, 6, 10, 3), -1, 1)

    logits = as_images(np.log(scores) + rng.normal(size=(600, 1)))
    keywords = {"class_axis": axis, "logits": True, "sample_weight": weights}
    fitted = fbeta.calibrate(y.reshape(10, 6, 10), logits, **keywords)
    assert_allclose(fitted.predict(logits), as_images(flat.predict(scores)), atol=1e-6)
    assert fitted.class_axis == axis


def test_void_items_are_not_there(rng):
    y, scores, _ = draw(rng, 400)
    voided = np.where(np.arange(400) < 300, y, 255)
    found = fbeta.calibrate(voided, scores, class_axis=1, ignore_index=255)
    assert found == fbeta.calibrate(y[:300], scores[:300], class_axis=1)


def test_classes_and_columns_are_matched_by_name(rng):
    y, scores, _ = draw(rng, 400)
    expected = fbeta.calibrate(y, scores, class_axis=1).predict(scores)
    names = np.array([*"zxy"])
    frame = pd.DataFrame(scores, columns=names)
    for classes in None, [*"xyz"]:
        fitted = fbeta.calibrate(names[y], frame, class_axis=1, classes=classes)
        assert_allclose(fitted.predict(scores), expected)
        assert_allclose(fitted.predict(frame[[*"xyz"]]), expected[:, [1, 2, 0]])


def test_a_class_without_rows_must_be_named(rng):
    y, scores, _ = draw(rng, 400)
    y = np.minimum(y, 1)
    with pytest.raises(ValueError, match="name them all"):
        fbeta.calibrate(y, scores, class_axis=1)
    fitted = fbeta.calibrate(y, scores, class_axis=1, classes=[0, 1, 2])
    assert fitted.predict(scores)[:, 2].mean() < scores[:, 2].mean() / 5


@pytest.mark.parametrize("logits", [False, True])
def test_it_is_saved_whole(rng, tmp_path, logits):
    y, scores, _ = draw(rng, 200)
    scores = np.log(scores) if logits else scores
    fitted = fbeta.calibrate(y, scores, class_axis=-1, logits=logits)
    fitted.save(tmp_path / "c.json")
    assert fbeta.load(tmp_path / "c.json") == fitted


def test_bad_input(rng):
    y, scores, _ = draw(rng, 200)
    fitted = fbeta.calibrate(y, scores, class_axis=1)
    with pytest.raises(ValueError, match="3 classes on axis 1"):
        fitted.predict(scores[:, :2])
    with pytest.raises(TypeError, match="sparse"):
        fitted.predict(sparse.csr_array(scores))
    with pytest.raises(ValueError, match="pos_label does not apply"):
        fbeta.calibrate(y, scores, class_axis=1, pos_label=1)
    scores[7, 2] = np.nan
    with pytest.raises(ValueError, match=r"scores\[2, 7\] is nan"):
        fbeta.calibrate(y, scores.T, class_axis=0)
