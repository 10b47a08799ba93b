"""`decide` for exclusive classes: honest about its value, and never behind argmax."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fbeta
from fbeta._decide import assignment
from tests.decide import twins


def slow_expected(p, labels, counted, **options):
    return np.mean(
        [twins.expected_by_enumeration(p[:, c], [labels == c], **options)[0] for c in counted]
    )


@settings(max_examples=30)
@given(
    seed=st.integers(0, 10**6),
    measure=st.sampled_from([{}, {"beta": 0.3}, {"beta": 1000}, {"metric": "jaccard"}]),
    empty=st.integers(0, 1),
    ignore=st.sampled_from([None, 0]),
)
def test_beats_argmax_and_every_single_move(seed, measure, empty, ignore):
    p = np.random.default_rng(seed).dirichlet([2, 0.6, 0.1], 5)
    options, counted = {"zero_division": empty, **measure}, range(ignore is not None, 3)
    decision = fbeta.decide(p, class_axis=1, ignore_class=ignore, **options)
    assert decision.expected == pytest.approx(
        slow_expected(p, decision.labels, counted, **options), abs=1e-12
    )
    moves = [
        np.where(np.arange(5) == i, c, decision.labels)
        for i, c in itertools.product(range(5), range(3))
    ]
    for labels in [p.argmax(axis=1), *moves]:
        assert slow_expected(p, labels, counted, **options) <= decision.expected + 1e-11
    assert not decision.exact
    assert np.array_equal(decision.selected, np.eye(3)[decision.labels])


def test_long_input_gains_on_argmax(rng, monkeypatch):
    monkeypatch.setattr("fbeta._decide.assignment.MOST_FOR_MOVES", 0)
    monkeypatch.setattr("fbeta._decide.assignment._SAMPLE_SIZE", 100)
    p = rng.dirichlet([8, 2, 1], 600)
    decision = fbeta.decide(p, class_axis=-1)
    assert decision.expected > fbeta.expected_score(p, p.argmax(axis=1), average="macro") + 0.05


def test_a_class_that_is_probably_absent_stays_empty(rng, monkeypatch):
    monkeypatch.setattr("fbeta._decide.assignment.MOST_FOR_MOVES", 0)
    p = rng.dirichlet([3, 3], 100) * 0.999
    decision = fbeta.decide(np.column_stack([p, 1 - p.sum(axis=1)]), class_axis=1, zero_division=1)
    assert decision.set_counts[2] == 0
    blank = fbeta.decide([[0.999, 0.001]] * 9, class_axis=1, ignore_class=0, zero_division=1)
    assert not blank.labels.any()


def test_masks_are_decided_image_by_image(rng):
    logits, names = rng.normal(size=(2, 3, 3, 4)).astype(np.float32), ["sky", "road", "car"]
    options = {"classes": names, "ignore_class": "sky", "logits": True}
    decision = fbeta.decide(logits, class_axis=1, axis=(-2, -1), **options)
    assert decision.set_keys.tolist() == ["road", "car"] * 2
    for image, labels in zip(logits, decision.labels, strict=True):
        assert np.array_equal(fbeta.decide(image, class_axis=0, **options).labels, labels)
    for selected in decision.labels, decision.selected:
        again = fbeta.expected_score(logits, selected, class_axis=1, axis=(2, 3), **options)
        assert again == pytest.approx(decision.expected)
    table = np.moveaxis(logits, 1, -1).reshape(-1, 3)
    keyed = fbeta.decide(table, class_axis=1, by=np.repeat(["a", "b"], 12), **options)
    assert np.array_equal(keyed.labels, decision.labels.ravel())


def test_a_frame_names_the_classes():
    frame = pd.DataFrame({"dog": [1.00001, 0.1], "cat": [0, 0.9]})
    assert fbeta.decide(frame, class_axis=1).labels.tolist() == ["dog", "cat"]
    assert fbeta.decide(frame, class_axis=1, classes=["cat", "dog"]).labels.tolist() == [
        "dog",
        "cat",
    ]
    assert fbeta.decide(np.empty((0, 2)), class_axis=1, zero_division=1).expected == 1


@pytest.mark.parametrize(
    ("p", "options", "message"),
    [
        ([[0.5, 0.5]], {"max_items": 1}, "does not apply"),
        ([[0.5, 0.5]], {"average": "samples"}, "macro-averaged"),
        ([[0.5, 0.5]], {"axis": 1}, "includes class_axis"),
        ([[0.5, 0.5]], {"classes": [1, 2, 3]}, "classes lists 3"),
        ([[0.5, 0.5]], {"class_axis": (0, 1)}, "one axis"),
        ([[1.0]], {}, "at least two classes"),
        ([[0.5, 3]], {}, r"proba\[0, 1\] is 3"),
        ([[0.5, np.nan]], {"logits": True}, r"proba\[0, 1\] is nan"),
    ],
)
def test_refusals(p, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fbeta.decide(p, **{"class_axis": 1, **options})


@pytest.mark.parametrize(
    ("selected", "message"), [([[True, True]], "exactly one"), ([0, 1], "shape")]
)
def test_expected_score_needs_one_class_an_item(selected, message):
    with pytest.raises(ValueError, match=message):
        fbeta.expected_score([[0.5, 0.5]], selected, class_axis=1)


@pytest.mark.compiled
@pytest.mark.parametrize("rows", [3276, 3277, 150_000])
@pytest.mark.parametrize("jitter", [0, 1e-9])
def test_tied_rows_are_shared_out_at_any_size(rows, jitter, rng):
    proba = np.tile([0.5, 0.2, 0.15, 0.1, 0.05], (rows, 1)) + jitter * rng.random((rows, 5))
    # Each class at its own rate is best, and then expects that rate.
    assert fbeta.decide(proba, class_axis=1).expected == pytest.approx(0.2, abs=1e-3)


@pytest.mark.compiled
def test_interleaved_ties_are_shared_out():
    leaves = [[0.5, 0.3, 0.15, 0.05], [0.6, 0.1, 0.1, 0.2]]
    few, many = (fbeta.decide(np.tile(leaves, (n, 1)), class_axis=1) for n in (2048, 2049))
    assert many.expected == pytest.approx(few.expected, abs=1e-3)


@pytest.mark.compiled
def test_few_moves_are_left_after_a_mixture_has_shared_out_tied_rows(monkeypatch):
    changes = []
    toggle = assignment._Toggles.changes
    monkeypatch.setattr(assignment._Toggles, "changes", lambda *a: changes.append(1) or toggle(*a))
    decision = fbeta.decide(np.tile([0.6, 0.3, 0.1], (5000, 1)), class_axis=1)
    assert decision.set_counts == pytest.approx([3000, 1500, 500], abs=2)
    assert len(changes) < 100


@pytest.mark.compiled
@pytest.mark.parametrize("measure", [{}, {"beta": 3}, {"metric": "jaccard"}])
@pytest.mark.parametrize("empty", [0, 1])
def test_argmax_is_passed_over_only_where_it_would_lose(measure, empty, rng, monkeypatch):
    monkeypatch.setattr("fbeta._decide.assignment.MOST_FOR_MOVES", 0)
    options = {"class_axis": 1, "zero_division": empty, **measure}
    inputs = [rng.dirichlet([2, 0.6, 0.1], size) for size in [1, 2, 3, 5, 8, 20, 100, 1000] * 3]
    quick = [fbeta.decide(p, **options).expected for p in inputs]
    monkeypatch.setattr(assignment.Assignment, "_surely_beats_argmax", lambda *_: False)
    assert quick == [fbeta.decide(p, **options).expected for p in inputs]
