"""`evaluate` under constraints and other measures, and what it says of the floors."""

import numpy as np
import pandas as pd
import pytest

import fbeta
from tests.cases import labelled

HALVES = [(np.arange(200), np.arange(200, 400))]


@pytest.fixture
def rows():
    """The top half is 90% positive among the first 200 rows, and 60% among the rest."""
    scores = np.tile(np.repeat([0.8, 0.2], 100), 2)
    rank = np.arange(400) % 200
    return rank < np.repeat([90, 60], 200), scores


@pytest.mark.parametrize(
    ("floor", "verdict"),
    [
        ({"min_precision": 0.75}, "min_precision=0.75 is unlikely to hold"),
        ({"min_precision": 0.58}, "min_precision=0.58 may well fail"),
        ({"min_precision": 0.3}, "min_precision=0.3 is likely to hold"),
        ({"min_recall": 0.9}, "min_recall=0.9 is likely to hold"),
        ({"max_rate": 0.52}, "max_rate=0.52 may well fail"),
        ({"max_rate": 0.7}, "max_rate=0.7 is likely to hold"),
        ({"min_precision": 0.7, "confidence": 0.9}, "with confidence 0.9"),
    ],
)
def test_verdicts(rows, floor, verdict):
    found = fbeta.evaluate(*rows, cv=HALVES, **{"confidence": None} | floor)
    y, scores = (each[200:] for each in rows)
    assert found.precision == fbeta.interval(y, scores > 0.5, metric="precision")
    assert found.recall == fbeta.interval(y, scores > 0.5, metric="recall")
    assert verdict in found.floors
    assert found.floors in repr(found)


def test_the_rule_keeps_to_the_floors(rng):
    y, proba = labelled(rng, (600,))
    keywords = {"metric": "recall", "min_precision": 0.4, "confidence": 0.9}
    found = fbeta.evaluate(y, proba, **keywords)
    assert list(found.held_out) == ["empirical"]
    assert found.rule == fbeta.tune(y, proba, **keywords)
    assert list(fbeta.evaluate(y, proba, min_recall=0.9, confidence=None).held_out) == [
        "plugin",
        "empirical",
    ]
    with pytest.raises(ValueError, match="cannot be certified"):
        fbeta.evaluate(y, proba, min_recall=1, max_rate=0.01)
    grouped = fbeta.evaluate(y, proba, **keywords, groups=np.arange(600) // 2)
    assert grouped.rule == fbeta.tune(y, proba, **keywords, groups=np.arange(600) // 2)
    assert "with confidence about 0.9" in grouped.floors


@pytest.mark.parametrize("shape", [(600,), (600, 2)])
def test_a_floor_that_only_all_the_rows_can_certify_has_held_out_figures(rng, shape):
    scores = rng.permuted(np.indices(shape)[0], axis=0) / 600
    y = scores >= 0.95
    keywords = {"min_precision": 0.88, "average": "macro" if len(shape) == 2 else "binary"}
    with pytest.raises(ValueError, match="cannot be certified"):
        fbeta.tune(y[:480], scores[:480], **keywords)
    assert fbeta.evaluate(y, scores, **keywords).held_out["empirical"].estimate > 0.95


def test_the_labels_that_break_their_floors_are_named(rows):
    y, scores = (pd.DataFrame({"a": each, "b": each}) for each in rows)
    found = fbeta.evaluate(
        y, scores, average="macro", cv=HALVES, min_precision=[0.5, 0.75], confidence=None
    )
    assert "unlikely to hold for 1 of 2 labels ('b')" in found.floors


def test_pooled_figures_count_the_missed_positives(rows):
    y, scores = (each.reshape(-1, 2) for each in rows)
    found = fbeta.evaluate(y, scores, average="micro", missed_positives=50)
    assert (found.precision.estimate, found.recall.estimate) == pytest.approx((0.75, 0.75))
    assert found.floors is None


@pytest.mark.parametrize(
    "metric", ["mcc", "balanced_accuracy", lambda tp, fp, fn, tn: -fp - 9 * fn]
)
def test_other_measures(rng, metric):
    y, proba = labelled(rng, (300,))
    found = fbeta.evaluate(y, proba, metric=metric)
    assert list(found.held_out) == ["default", "empirical"]
    assert found.held_out["default"] == fbeta.interval(y, proba >= 0.5, metric=metric)


def test_a_skipped_label_is_not_called_certified(rows):
    y, scores = (pd.DataFrame({"a": each, "b": each}) for each in rows)
    keywords = {"min_precision": [0.5, 0.99], "confidence": 0.9, "infeasible": "skip"}
    with pytest.warns(UserWarning, match="cannot be certified"):
        found = fbeta.evaluate(y, scores, average="macro", **keywords)
    assert found.floors.startswith("Nothing is selected for 1 of 2 labels ('b'). Each other")


@pytest.mark.parametrize("unit", [1e-5, 1, 1e5])
def test_the_recommendation_does_not_depend_on_the_unit_of_cost(rng, unit):
    y, proba = labelled(rng, (300,))
    found = fbeta.evaluate(y, proba**0.2, metric=lambda tp, fp, fn, tn: -unit * (fp + fn))
    assert found.recommended == "empirical"
