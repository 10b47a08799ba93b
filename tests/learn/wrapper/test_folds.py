"""The default folds give an honest score, in whatever order and however often the rows come."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import RepeatedStratifiedKFold, StratifiedKFold
from sklearn.tree import DecisionTreeClassifier

from fbeta import FBetaClassifier

FOREST = RandomForestClassifier(8, random_state=0)
TREE = DecisionTreeClassifier(random_state=0)


def rows(rng, count):
    X = rng.normal(size=(count, 4))
    return X, X[:, 0] + X[:, 1] + 0.7 * rng.normal(size=count) > 1.5


def test_sorted_rows(rng):
    X, y = rows(rng, 3000)
    order = np.argsort(X[:1000, 0])
    model = FBetaClassifier(FOREST).fit(X[order], y[order])
    assert model.held_out_score_ == pytest.approx(model.score(X[1000:], y[1000:]), abs=0.08)
    assert FBetaClassifier(FOREST).fit(X[order], y[order]).rule_ == model.rule_


@pytest.mark.parametrize("kind", ["all copied", "oversampled", "labels"])
def test_copied_rows(rng, kind):
    X, y = rows(rng, 2300)
    copies = rng.permutation(
        np.repeat(np.arange(300), 1 + 5 * y[:300] if kind == "oversampled" else 3)
    )
    if kind == "labels":
        y = np.c_[y, rng.normal(X[:, 2]) > 1]
    model = FBetaClassifier(FOREST).fit(X[copies], y[copies])
    # Copies of the positives raise their share, and so the score that is right for these rows.
    weights = 1 + 5 * y[300:] if kind == "oversampled" else None
    assert model.held_out_score_ < min(0.9, model.score(X[300:], y[300:], weights) + 0.15)


def test_rows_that_a_join_repeats_many_times(rng):
    X, y = rows(rng, 100)
    copies = np.repeat(np.arange(100), 20)
    assert FBetaClassifier(TREE).fit(X[copies], y[copies]).held_out_score_ < 0.8


def test_a_lazy_frame_is_refused(rng):
    X, y = rows(rng, 100)
    lazy = dd.from_pandas(pd.DataFrame(X), 2)
    with pytest.raises(TypeError, match="compute it first"):
        FBetaClassifier(TREE).fit(lazy, y)
    assert FBetaClassifier(TREE).fit(lazy.compute(), y).score(X, y) == 1


def test_a_splitter_is_taken_at_its_word(rng):
    X, y = rows(rng, 100)
    copies = rng.permutation(np.repeat(np.arange(100), 4))
    model = FBetaClassifier(TREE, cv=StratifiedKFold(5)).fit(X[copies], y[copies])
    assert model.held_out_score_ > 0.9


@pytest.mark.parametrize(("levels", "noise"), [(2, 0), (6, 0), (10, 0.1)])
def test_rows_that_are_equal_by_chance_are_parted(rng, levels, noise):
    X = rng.integers(levels, size=(800, 2))
    y = (X.sum(axis=1) % 2 == 0) ^ (rng.random(800) < noise)
    assert FBetaClassifier(TREE).fit(X, y).held_out_score_ > 0.8


def test_a_class_of_one_repeated_row_is_still_learnt(rng):
    X = np.r_[rng.normal(size=(50, 2)), np.full((20, 2), 4)]
    y = np.arange(70) >= 50
    assert FBetaClassifier(LogisticRegression()).fit(X, y).score(X, y) == 1


class Recorder(ClassifierMixin, BaseEstimator):
    """Takes any container, and notes which rows it is fitted to."""

    def __init__(self, note):
        self.note = note

    def fit(self, X, y, numbers):
        self.note(numbers.tolist())
        self.classes_ = np.unique(y)
        return self

    def decision_function(self, X):
        return np.linspace(-2, 2, X.shape[0] if hasattr(X, "shape") else len(X))


def training_rows(X, y, **keywords):
    """The rows of each of the default folds."""
    seen = []
    recorder = Recorder(lambda rows: seen.append(rows))  # A clone would copy the list itself.
    model = FBetaClassifier(recorder, method="empirical", **keywords)
    model.fit(X, y, numbers=np.arange(len(y)))
    return seen[1:]


def plain_training_rows(y):
    return training_rows(np.zeros(len(y)), y, cv=StratifiedKFold(5, shuffle=True, random_state=0))


def with_words(X):
    return {
        "x": X[:, 0],
        "word": [f"w{value}" for value in X[:, 1]],
        "gap": np.full(len(X), np.nan),
    }


@pytest.mark.parametrize(
    "store",
    [
        np.asfortranarray,
        np.ndarray.tolist,
        sparse.coo_matrix,
        torch.tensor,
        lambda X: X.reshape(-1, 2, 2),
        lambda X: pd.DataFrame(with_words(X)),
        lambda X: pl.DataFrame(with_words(X)),
        lambda X: with_words(X)["word"],
        lambda X: pd.Series(with_words(X)["word"]),
        lambda X: [{"x": row[0], "y": str(row[1])} for row in X],
        lambda X: [row[None] for row in X],
    ],
)
def test_copies_are_found_in_any_container(rng, store):
    X = rng.normal(size=(30, 4))
    y = np.arange(30) % 3 == 0
    copies = np.r_[:30, rng.integers(30, size=30)]
    originals = training_rows(store(X), y)
    assert originals == plain_training_rows(y)
    expected = [np.flatnonzero(np.isin(copies, rows)).tolist() for rows in originals]
    assert training_rows(store(X[copies]), y[copies]) == expected


@pytest.mark.parametrize(
    "X", [range(30), torch.ones(30, 2, requires_grad=True), [lambda: 0 for _ in range(30)]]
)
def test_rows_that_cannot_be_compared_stand_alone(X):
    y = np.arange(30) % 2
    assert training_rows(X, y) == plain_training_rows(y)


def test_a_total_cost_does_not_grow_with_the_repeats(rng):
    X = rng.normal(size=(300, 2))
    y = X[:, 0] + rng.normal(size=300) > 1

    def held_out(repeats):
        cv = RepeatedStratifiedKFold(n_splits=3, n_repeats=repeats, random_state=0)
        model = FBetaClassifier(LogisticRegression(), cv=cv, metric=lambda tp, fp, fn, tn: -fp - fn)
        return model.fit(X, y).held_out_score_

    assert held_out(4) == pytest.approx(held_out(1), rel=0.2)
