"""``presence`` and ``none_label``, against enumeration."""

import itertools

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special

import fbeta
from tests.conventions import twins
from tests.networks import network

MEASURES = [({}, {}), ({"beta": 2}, {"beta": 2}), ({"metric": "jaccard"}, {"jaccard": True})]
MASKS = {"axis": (-2, -1), "zero_division": 1}


def small_sets(seed):
    rng = np.random.default_rng(seed)
    scale = np.array([[1], [1], [0.3], [0.1], [1e-9], [1]])
    p = rng.random((6, 4)) * scale
    p[-1] = [0.3, 0.3, 0.3, 1]
    return p, rng.random(6)


@pytest.mark.parametrize(("ours", "theirs"), MEASURES)
@pytest.mark.parametrize("zero_division", [0, 0.5, 1])
@pytest.mark.parametrize("by_peak", [False, True])
def test_the_decision_is_the_best_of_all_selections(ours, theirs, zero_division, by_peak):
    p, presence = small_sets(0)
    keywords = {"axis": 1, "zero_division": zero_division, **ours}
    keywords["presence"] = "peak" if by_peak else presence
    found = fbeta.decide(p, **keywords)
    assert found.exact
    for row, chance, selected, expected in zip(
        p, p.max(axis=1) if by_peak else presence, found.selected, found.set_expected, strict=True
    ):
        each = [
            twins.expected(row, s, chance, zero_division, **theirs) for s in twins.selections(4)
        ]
        assert expected == pytest.approx(max(each), rel=1e-11)
        slow = twins.expected(row, selected, chance, zero_division, **theirs)
        assert expected == pytest.approx(slow, rel=1e-11)
    assert fbeta.expected_score(p, found.selected, **keywords) == pytest.approx(found.expected)


@pytest.mark.parametrize("size", [5, 3000, 600_000])
def test_the_presence_of_independent_items_changes_nothing(size):
    p = np.random.default_rng(0).random((3, size)) * [[0.2 / size], [3 / size], [1]]
    presence = -np.expm1(np.log1p(-p).sum(axis=1))
    found = fbeta.decide(p, average="samples", zero_division=1, presence=presence)
    plain = fbeta.decide(p, average="samples", zero_division=1)
    np.testing.assert_array_equal(found.selected, plain.selected)
    np.testing.assert_allclose(found.set_expected, plain.set_expected, 1e-10)


@pytest.mark.parametrize("metric", ["fbeta", "jaccard"])
@pytest.mark.parametrize("scale", [1e-200, 1e-295, 1e-312])
@pytest.mark.parametrize("size", [1, 3000, 20_000])
def test_tiny_probabilities_still_say_where_the_positive_is(metric, scale, size):
    p = np.eye(1, size)[0] * scale
    keywords = {"presence": 0.8, "metric": metric}
    assert fbeta.decide(p, zero_division=0, **keywords).expected == pytest.approx(0.8)
    assert fbeta.decide(p, none_label=True, **keywords).expected == pytest.approx(0.8)
    classes = {"class_axis": 0, "ignore_class": 0, "zero_division": 0}
    assert fbeta.decide([1 - p, p], **classes, **keywords).expected == pytest.approx(0.8)


def test_every_storage_gives_the_same():
    p, presence = small_sets(1)
    keywords = {"zero_division": 1, "presence": presence}
    dense = fbeta.decide(p, axis=1, **keywords).selected
    assert 0 < dense.any(axis=1).sum() < len(p)
    keys = np.repeat(list("fedcba"), 4)
    by_name = keywords | {"presence": pd.Series(presence, list("fedcba")).sort_index()}
    for other in (
        fbeta.decide(sparse.csr_array(p), axis=1, **keywords).selected.toarray(),
        fbeta.decide(da.from_array(p, (2, 2)), axis=1, **keywords).selected.compute(),
        fbeta.decide(p.ravel(), by=keys, **by_name).selected.reshape(p.shape),
        fbeta.decide(p.T, average="macro", **keywords).selected.T,
        fbeta.decide(special.logit(p).clip(max=40), axis=1, logits=True, **keywords).selected,
    ):
        np.testing.assert_array_equal(other, dense)


def test_a_limit_overrides_presence():
    found = fbeta.decide([0.1, 0.05], zero_division=1, presence=0.01, min_items=1)
    assert found.selected.tolist() == [True, False]
    assert not fbeta.decide([0.0, 0.0], zero_division=1, presence=0.9).selected.any()


@pytest.mark.parametrize("seed", range(6))
def test_exclusive_classes_reach_the_best_of_all_assignments(seed):
    rng = np.random.default_rng(seed)
    p = rng.dirichlet([2, 1, 0.5], 4)
    presence = rng.random(3)

    def expected(labels):
        each = [twins.expected(p[:, c], np.equal(labels, c), presence[c], 1) for c in range(3)]
        return np.mean(each)

    found = fbeta.decide(p, class_axis=1, zero_division=1, presence=presence)
    assert found.expected == pytest.approx(expected(found.labels))
    best = max(map(expected, itertools.product(range(3), repeat=4)))
    assert found.expected == pytest.approx(best)


def test_presence_follows_the_class_axis_wherever_it_is():
    _, proba = network(3, 4, (70, 70))
    presence = np.random.default_rng(0).random((3, 4))
    first = fbeta.decide(proba, class_axis=1, presence=presence, **MASKS)
    moved = fbeta.decide(proba.swapaxes(0, 1), class_axis=0, presence=presence.T, **MASKS)
    np.testing.assert_array_equal(moved.labels, first.labels)
    again = fbeta.expected_score(proba, first.labels, class_axis=1, presence=presence, **MASKS)
    assert again == pytest.approx(first.expected)


@pytest.mark.parametrize("zero_division", [1, np.nan])
@pytest.mark.parametrize("exclusive", [False, True])
def test_the_peak_keeps_absent_classes_unpainted(zero_division, exclusive):
    truth, proba = network(12, 5, (60, 60))
    proba[:, 1:] *= np.where(proba[:, 1:].max(axis=(2, 3), keepdims=True) < 0.8, 0.5, 1)
    proba[:, 0] = 1 - proba[:, 1:].sum(axis=1)
    keywords = MASKS | {"zero_division": zero_division}
    if exclusive:
        keywords["class_axis"] = 1
    trapped = fbeta.decide(proba, presence="independent", **keywords)
    found = fbeta.decide(proba, presence="peak", **keywords)
    one_hot = truth[:, None] == np.arange(5)[:, None, None]
    scores = [
        fbeta.score(one_hot, each.selected, axis=(-2, -1), zero_division=zero_division)
        for each in (trapped, found)
    ]
    assert scores[1] > scores[0] + 0.05
    assert found.exact == (zero_division == 1 and not exclusive)


def test_under_nan_a_set_is_left_empty_if_the_others_are_worth_more():
    found = fbeta.decide([[0.9, 0.9], [0.1, 0.0]], axis=1, zero_division=np.nan)
    assert found.set_counts.tolist() == [2, 0]
    alone = [fbeta.decide([p, 0.0], zero_division=np.nan).set_counts.item() for p in (0.1, 0.45)]
    assert alone == [0, 1]


@pytest.mark.parametrize(
    ("presence", "fault"),
    [
        ("max", "one of 'peak'"),
        (1.5, r"in \[0, 1\]"),
        ([0.5, np.nan], r"presence\[1\] is nan"),
        ([0.5] * 3, r"in the shape \(2,\)"),
        ({0: 0.5}, "no chance for 1"),
    ],
)
def test_a_bad_presence_is_refused(presence, fault):
    with pytest.raises(ValueError, match=fault):
        fbeta.decide(np.full((2, 3), 0.5), axis=1, presence=presence)


@pytest.mark.parametrize("keywords", [{}, {"class_axis": 1}, {"logits": True}], ids=str)
def test_a_bad_value_is_located(keywords):
    proba = np.linspace(-2 if "logits" in keywords else 0, 0.5, 800).reshape(2, 2, 200)
    proba[1, 0, 150] = np.nan
    with pytest.raises(ValueError, match=r"proba\[1, 0, 150\] is nan"):
        fbeta.decide(proba, axis=-1, zero_division=1, presence="peak", **keywords)


@pytest.mark.parametrize(("ours", "theirs"), MEASURES)
@pytest.mark.parametrize("knows_presence", [False, True])
def test_the_label_for_nothing_is_exact(ours, theirs, knows_presence):
    p, presence = small_sets(2)
    p[0] = [0.35, 0.2, 0.1, 0.05]
    presence = presence if knows_presence else [None] * len(p)
    keys = np.repeat(np.arange(len(p)), 4)
    found = fbeta.decide(
        p.ravel(), by=keys, none_label=True, presence=presence if knows_presence else None, **ours
    )
    for at, (row, chance) in enumerate(zip(p, presence, strict=True)):
        every = itertools.product(twins.selections(4), [False, True])
        best = max(twins.expected_with_none(row, *each, chance, **theirs) for each in every)
        chosen = found.selected[keys == at], found.set_none[at]
        assert found.set_expected[at] == pytest.approx(best, rel=1e-11)
        assert twins.expected_with_none(row, *chosen, chance, **theirs) == pytest.approx(best)


def test_the_label_for_nothing_may_stand_beside_items():
    found = fbeta.decide([0.35, 0.2, 0.1], none_label=True)
    assert found.set_none.tolist() == [True]
    assert found.selected.any()
    assert fbeta.decide([0.35, 0.2, 0.1], none_label=True, max_items=0).set_counts == 0
    assert fbeta.decide([0.35], zero_division=1).set_none is None
    with pytest.raises(ValueError, match="leave out zero_division"):
        fbeta.decide([0.35], none_label=True, zero_division=0)
    with pytest.raises(ValueError, match="does not apply to exclusive classes"):
        fbeta.decide([[0.4, 0.6]], class_axis=1, none_label=True)


def test_a_series_of_presence_goes_by_its_names():
    frame = pd.DataFrame({"a": [0.6, 0.6], "b": [0.4, 0.4]}, index=["u", "v"])
    for presence in ({"b": 0, "a": 1}, pd.Series({"b": 0, "a": 1})):
        found = fbeta.decide(frame, class_axis=1, zero_division=1, presence=presence)
        assert found.labels.tolist() == ["a", "a"]
    with pytest.raises(ValueError, match="different pandas indexes"):
        fbeta.decide(frame, average="samples", presence=pd.Series({"v": 0, "u": 1}))


def test_the_label_for_nothing_weighs_columns_by_their_expected_positives():
    p = np.array([[0.9, 0.1], [0.8, 0.05]])
    found = fbeta.decide(p, none_label=True, average="weighted")
    assert found.expected == pytest.approx(np.average(found.set_expected, weights=p.sum(axis=0)))
    assert not found.exact
