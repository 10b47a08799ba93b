"""Whatever users hold gives the same answer, and is left as it was."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from scipy import sparse

import fbeta

P = np.array([0.75, 0.125, 0.5, 0.25, 0.875])


@pytest.mark.parametrize(
    "form",
    [
        list,
        tuple,
        pd.Series,
        pl.Series,
        torch.tensor,
        np.ma.array,
        lambda p: pd.Series(p, dtype="Float64"),
        lambda p: [Decimal(x) for x in p],
        lambda p: p.astype(">f8"),
        lambda p: p.astype(np.float16),
        lambda p: p.astype(np.longdouble),
        lambda p: np.repeat(p, 2)[::2],
        lambda p: p[::-1].copy()[::-1],
        lambda p: np.broadcast_to(p, p.shape),
    ],
)
def test_every_form_of_a_vector(path, form):
    given = form(P.copy())
    assert fbeta.decide(given).expected == fbeta.decide(P).expected
    assert fbeta.tune([1, 0, 1, 0, 1], given).threshold == 0.4
    assert np.array_equal(list(map(float, given)), P)


def test_duplicate_sparse_entries_are_summed_in_a_copy():
    matrix = sparse.csr_array(([0.25, 0.5, 0.125], [1, 1, 0], [0, 3]), shape=(1, 2))
    assert fbeta.decide(matrix, axis=1).expected == fbeta.decide([0.125, 0.75]).expected
    assert matrix.data.tolist() == [0.25, 0.5, 0.125]


@pytest.mark.parametrize(
    ("proba", "options", "message"),
    [
        (0.5, {}, "must be an array or a list"),
        ([0.5, "0.2"], {}, r"proba\[1\] is '0.2'"),
        ([0.5, None], {}, r"proba\[1\] is nan"),
        (pd.Series([0.5, pd.NA], dtype="Float64"), {}, r"proba\[1\] is nan"),
        (pl.Series([0.5, None]), {}, r"proba\[1\] is nan"),
        ([0.5j], {}, "must hold numbers"),
        (np.ma.array([0.5], mask=[True]), {}, "masked"),
        (torch.empty(2, device="meta"), {}, "holds no values"),
        ([[0.5], [0.1, 0.2]], {}, "differ in length"),
        ([[0.5, 0.5]], {}, r"average='macro'.*the positive one's column"),
        ([0.5], {"average": "macro"}, "needs a matrix"),
        ([[0.5]], {"average": "mean"}, "average must be one of"),
        ([[0.5]], {"average": "macro", "axis": 0}, "only one of them"),
        ([[0.5]], {"axis": (1, -1)}, "distinct axes"),
        ([[0.5]], {"axis": 0.0}, "axis must be an integer"),
        ([0.5], {"by": [1, 2]}, "a key an item"),
        ([0.5, 0.5], {"by": [1, np.nan]}, r"by\[1\] is nan"),
        ([0.5, 0.5], {"by": ["a", None]}, r"by\[1\] is None"),
        ([0.5], {"by": sparse.eye_array(1)}, "cannot be sparse"),
        (sparse.eye_array(1), {"by": [[1]]}, "cannot group a sparse"),
        (sparse.coo_array([0.5]), {}, "must be a matrix"),
        (sparse.eye_array(1, dtype=complex), {"axis": 1}, "real numbers"),
        (pd.DataFrame([[0.5, 0.5]], columns=["a", "a"]), {"average": "macro"}, "'a'"),
        ([0.5], {"beta": 0}, r"beta must be in \[0.001, 1000\]"),
        ([0.5], {"beta": True}, "beta must be a number"),
        ([0.5], {"beta": 2, "metric": "jaccard"}, "takes no beta"),
        ([0.5], {"zero_division": np.inf}, "zero_division must be in"),
        ([0.5], {"zero_division": "ignore"}, "zero_division must be 'warn'"),
        ([0.5], {"logits": "no"}, "True or False"),
        ([0.5], {"threads": 0}, "threads must be at least 1"),
    ],
)
def test_refusals(proba, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fbeta.decide(proba, **options)


def test_a_column_of_lists_is_a_matrix():
    rows = [[0.1, 0.9], [0.5, 0.6]]
    assert fbeta.decide(pl.Series(rows), axis=1).expected == fbeta.decide(rows, axis=1).expected


def test_integer_column_names_are_names():
    shifted = pd.DataFrame(np.eye(3), columns=range(1, 4))
    assert fbeta.decide(shifted, class_axis=1).labels.tolist() == [1, 2, 3]
    y = pd.DataFrame(np.eye(3, dtype=int))
    assert fbeta.score(y, y[[2, 0, 1]], average="macro") == 1
    assert fbeta.score(y, y[[2, 0, 1]], classes=[0, 1]) == 1
    scores = y + np.arange(3)
    assert (
        fbeta.tune(y, scores, average="macro").predict(scores[[2, 0, 1]]).tolist()
        == y[[2, 0, 1]].to_numpy().tolist()
    )
    assert fbeta.tune(y.set_axis(list("abc"), axis=1), scores, average="macro").columns == tuple(
        "abc"
    )


def test_classes_in_another_order_than_the_columns():
    frame = pd.DataFrame(np.eye(3), columns=["2", "0", "1"])
    decision = fbeta.decide(frame, class_axis=1, classes=[0, 1, 2])
    assert decision.labels.tolist() == [2, 0, 1]
    assert np.array_equal(decision.selected, frame)
    assert fbeta.expected_score(
        frame, decision.selected, class_axis=1, classes=[0, 1, 2]
    ) == pytest.approx(1)
    assert fbeta.tune([2, 0, 1], frame, class_axis=1, classes=[0, 1, 2]).predict(
        frame
    ).tolist() == [2, 0, 1]


def test_labelled_missed_positives_must_be_in_order():
    missed = pd.Series({"a": 2, "b": 0})
    assert fbeta.set_scores([1, 1], [1, 1], by=["a", "b"], missed_positives=missed).tolist() == [
        0.5,
        1,
    ]
    with pytest.raises(ValueError, match="not the sets in order"):
        fbeta.score([1, 1], [1, 1], by=["b", "a"], missed_positives=missed)
