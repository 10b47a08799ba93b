"""`tune` for exclusive classes."""

import numpy as np
import pandas as pd
import pytest

import fbeta


def draw(rng, shape):
    p = rng.dirichlet([6, 1.5, 0.5], shape)
    return (rng.random((*shape, 1)) > p.cumsum(axis=-1)).sum(axis=-1), p


@pytest.mark.parametrize("method", ["empirical", "plugin", "auto"])
@pytest.mark.parametrize("options", [{}, {"metric": "jaccard"}, {"beta": 3, "ignore_class": 0}])
def test_never_behind_argmax_and_true_to_its_score(rng, method, options, tmp_path):
    (y, p), weights = draw(rng, (150,)), rng.integers(0, 3, 150)
    options = {"average": "macro", "sample_weight": weights, **options}
    rule = fbeta.tune(y, p, method=method, **options)
    assert rule.tuning_score == fbeta.score(y, rule.predict(p), **options)
    assert rule.tuning_score >= fbeta.score(y, p.argmax(axis=1), **options)
    assert np.array_equal(rule.predict(p), (rule.scale * p - rule.offset).argmax(axis=1))
    rule.save(tmp_path / "rule.json")
    assert fbeta.load(tmp_path / "rule.json") == rule
    assert (rule.threshold, repr(rule)[:24]) == (None, "Rule(3 exclusive classes")


@pytest.mark.compiled
@pytest.mark.parametrize(("scale", "logits"), [(np.array, False), (np.log, True), (np.log, False)])
def test_gains_on_new_rows(rng, scale, logits):
    (y, p), (new_y, new_p) = draw(rng, (3000,)), draw(rng, (20_000,))
    predicted = fbeta.tune(y, scale(p), average="macro", logits=logits).predict(scale(new_p))
    argmax = fbeta.score(new_y, new_p.argmax(axis=1), average="macro")
    assert fbeta.score(new_y, predicted, average="macro") > argmax + 0.03


def test_masks_of_raw_scores_with_missed_positives(rng):
    y, p = draw(rng, (3, 5, 5))
    s = np.log(np.moveaxis(p, -1, 1))
    options = {"axis": (-2, -1), "classes": [0, 1, 2], "missed_positives": [0, 0, 1] * 3}
    rule = fbeta.tune(y, s, class_axis=1, **options)
    assert rule.tuning_score == fbeta.score(y, rule.predict(s), **options)
    assert rule.recall[2] == np.sum((rule.predict(s) == 2) & (y == 2)) / (np.sum(y == 2) + 3)


def test_columns_name_the_classes():
    frame = pd.DataFrame({"dog": [0.9, 0.6], "cat": [0.1, 0.4]})
    rule = fbeta.tune(["dog", "cat"], frame, average="macro")
    assert rule.predict(frame[["cat", "dog"]]).tolist() == rule.predict(frame).tolist()
    assert rule.labels == ("dog", "cat")
    assert rule.predict(np.empty((0, 2))).shape == (0,)
    with pytest.raises(ValueError, match="this rule has 2 classes"):
        rule.predict(np.ones((1, 3)))


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([0, 0], {}, "name them all, in order, with classes"),
        ([0, 1, 1], {}, "a class for each item"),
        ([0, 1], {"min_recall": 0.5}, "min_recall does not apply"),
        ([0, 1], {"pos_label": 1}, "pos_label does not apply"),
    ],
)
def test_refusals(y, options, message):
    with pytest.raises(ValueError, match=message):
        fbeta.tune(y, np.eye(2), class_axis=1, **options)


def test_micro_tuning_undoes_class_weights(rng):
    y = rng.choice(5, 6000, p=[0.5, 0.4, 0.04, 0.03, 0.03])
    exponentials = np.exp(np.eye(5)[y] + rng.normal(size=(6000, 5)))
    proba = exponentials / exponentials.sum(axis=1, keepdims=True)
    micro = {"average": "micro", "ignore_class": 0}

    def held_out(**method):
        rule = fbeta.tune(y[::2], proba[::2], **micro, **method)
        return fbeta.score(y[1::2], rule.predict(proba[1::2]), **micro)

    assert held_out() > held_out(method="plugin") - 0.03
    assert held_out() > fbeta.score(y, proba.argmax(axis=1), **micro) + 0.1


def test_classes_within_images_are_decided_for_each_image_by_default(rng):
    proba = np.moveaxis(rng.dirichlet([4, 1, 0.3], (12, 4, 4)), -1, 1)
    y = proba.argmax(axis=1)
    keywords = {"axis": (-2, -1), "class_axis": 1, "zero_division": 1}
    assert fbeta.tune(y, proba, **keywords) == fbeta.tune(y, proba, **keywords, method="expected")
    assert fbeta.tune(y, proba, **keywords, method="empirical").scale is not None
    assert fbeta.tune(y, 5 * proba, **keywords).scale is not None  # They are no probabilities.
