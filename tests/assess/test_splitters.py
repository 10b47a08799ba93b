"""`evaluate` with scikit-learn's splitters, against a loop over their splits."""

import numpy as np
import pytest
from scipy import sparse
from sklearn import model_selection

import fbeta
from tests.cases import classified, labelled

SPLITTERS = [
    model_selection.TimeSeriesSplit(3, gap=5),
    model_selection.StratifiedKFold(3),
    model_selection.RepeatedKFold(n_splits=2, n_repeats=2, random_state=0),
    model_selection.StratifiedShuffleSplit(3, test_size=0.4, random_state=0),
    model_selection.PredefinedSplit(np.arange(200) % 3 - 1),
]


@pytest.mark.parametrize("splitter", SPLITTERS)
def test_a_vector(rng, splitter):
    y, proba = labelled(rng, (200,))
    splits = list(splitter.split(proba, y))
    rows = np.concatenate([test for _, test in splits])
    predicted = np.concatenate(
        [fbeta.tune(y[train], proba[train]).predict(proba[test]) for train, test in splits]
    )
    found = fbeta.evaluate(y, proba, cv=splitter)
    groups = rows if len(set(rows)) < len(rows) else None
    expected = fbeta.interval(y[rows], predicted, groups=groups)
    assert vars(found.held_out["empirical"]) == pytest.approx(vars(expected))
    assert found.held_out["default"].estimate == fbeta.score(y[rows], proba[rows] >= 0.5)
    assert fbeta.evaluate(y, proba, cv=iter(splits)).held_out == found.held_out


@pytest.mark.parametrize("splitter", SPLITTERS[:3])
@pytest.mark.parametrize("average", ["macro", "samples"])
def test_a_matrix_dense_or_sparse(rng, splitter, average):
    y, proba = labelled(rng, (200, 2))
    keywords = {"average": average, "cv": splitter, "zero_division": 0}
    dense = fbeta.evaluate(y, proba, **keywords).held_out["empirical"]
    found = fbeta.evaluate(sparse.csr_array(y), sparse.csr_array(proba), **keywords)
    assert vars(found.held_out["empirical"]) == pytest.approx(vars(dense))


def test_classes_and_keys(rng):
    splitter = model_selection.TimeSeriesSplit(3)
    y, proba = classified(rng, (200,))
    found = fbeta.evaluate(y, proba, average="macro", cv=splitter).held_out["default"]
    assert found.estimate == fbeta.score(y[50:], proba[50:].argmax(axis=1), average="macro")
    y, proba = labelled(rng, (200,))
    days = np.arange(200) // 10
    found = fbeta.evaluate(y, proba, by=days, cv=splitter, zero_division=0).held_out["default"]
    assert found == fbeta.interval(y[50:], proba[50:] >= 0.5, by=days[50:], zero_division=0)


def test_groups_stay_whole(rng):
    y, proba = labelled(rng, (200,))
    groups = np.array(list("abcdefghij") * 20)
    found = fbeta.evaluate(y, proba, groups=groups, cv=model_selection.LeaveOneGroupOut())
    expected = fbeta.interval(y, proba >= 0.5, groups=groups)
    assert vars(found.held_out["default"]) == pytest.approx(vars(expected))
    with pytest.raises(ValueError, match="one group on both sides"):
        fbeta.evaluate(y, proba, groups=groups, cv=[(np.arange(100), np.arange(100, 200))])


@pytest.mark.parametrize(
    ("cv", "message"),
    [
        ([], "must give splits"),
        ([(np.arange(100), np.arange(50, 200))], "also trains on"),
        ([(np.arange(100), np.array([200]))], "positions among 200 rows"),
        (object(), "an integer, a splitter"),
    ],
)
def test_refusals(rng, cv, message):
    with pytest.raises(ValueError, match=message):
        fbeta.evaluate(*labelled(rng, (200,)), cv=cv)


def test_keys_stay_whole(rng):
    y, proba = labelled(rng, (200,))
    keywords = {"by": np.arange(200) // 5, "zero_division": 1}
    found = fbeta.evaluate(y, proba, **keywords, cv=model_selection.GroupKFold(3))
    assert found.held_out["default"].estimate == pytest.approx(
        fbeta.score(y, proba >= 0.5, **keywords)
    )
    with pytest.raises(ValueError, match="on both sides"):
        fbeta.evaluate(y, proba, **keywords, cv=SPLITTERS[3])


def test_repeats_do_not_multiply_a_total(rng):
    y, proba = labelled(rng, (200,))
    found = fbeta.evaluate(y, proba, metric=lambda tp, fp, fn, tn: -fp - fn, cv=SPLITTERS[2])
    assert found.held_out["default"].estimate == -np.sum(y != (proba >= 0.5))


@pytest.mark.parametrize("seed", [None, -1, 1.5])
def test_the_seed_of_the_comparisons_is_checked_beside_a_splitter(rng, seed):
    y, proba = labelled(rng, (200,))
    with pytest.raises((TypeError, ValueError), match="random_state must be"):
        fbeta.evaluate(y, proba, cv=model_selection.KFold(3), random_state=seed)
