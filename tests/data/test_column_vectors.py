"""A matrix of one column is a vector, unless the call says that it is a matrix."""

import numpy as np
import pandas as pd
import pytest

import fbeta

Y = np.array([0, 0, 0, 1, 1, 0] * 4)
P = np.array([0.1, 0.2, 0.7, 0.8, 0.6, 0.3] * 4)
COLUMNS = [lambda x: x[:, None], lambda x: x[:, None].tolist(), lambda x: pd.DataFrame({"c": x})]


@pytest.mark.parametrize("column", COLUMNS)
def test_columns_give_what_vectors_do(column):
    keys, weights = np.arange(24) // 6, np.arange(24) % 3 + 1
    for y, p in ((Y, column(P)), (column(Y), P), (column(Y), column(P))):
        assert fbeta.tune(y, p) == fbeta.tune(Y, P)
        assert fbeta.tune(y, p, by=keys) == fbeta.tune(Y, P, by=keys)
        assert fbeta.evaluate(y, p) == fbeta.evaluate(Y, P)
    assert fbeta.tune(Y, P, sample_weight=column(weights)) == fbeta.tune(
        Y, P, sample_weight=weights
    )
    assert fbeta.calibrate(Y, column(P)) == fbeta.calibrate(Y, P)
    assert fbeta.interval(column(Y), P > 0.5) == fbeta.interval(Y, P > 0.5)
    assert fbeta.compare(Y, P > 0.5, column(P > 0.7)) == fbeta.compare(Y, P > 0.5, P > 0.7)
    assert fbeta.expected_score(column(P), P > 0.5) == fbeta.expected_score(P, P > 0.5)
    for by in (None, keys):
        selected = fbeta.decide(column(P), by=by).selected
        assert selected.tolist() == fbeta.decide(P, by=by).selected[:, None].tolist()


def test_a_column_of_classes():
    proba = np.c_[1 - P, P]
    assert fbeta.tune(Y[:, None], proba, average="macro") == fbeta.tune(Y, proba, average="macro")


@pytest.mark.parametrize("average", ["macro", "weighted", "micro"])
@pytest.mark.parametrize(
    "function", [fbeta.score, lambda *a, **k: fbeta.interval(*a, **k).estimate]
)
def test_an_average_over_one_column_warns(function, average):
    y, predicted = np.array([[0], [0], [0], [1]]), np.array([[0], [0], [1], [1]])
    with pytest.warns(UserWarning, match="one column.*to average over its classes, pass vectors"):
        assert function(y, predicted, average=average) == pytest.approx(2 / 3)
    assert function(y, predicted) == pytest.approx(2 / 3)
    as_classes = {"macro": 11 / 15, "weighted": 23 / 30, "micro": 3 / 4}[average]
    assert function(y[:, 0], predicted[:, 0], average=average) == pytest.approx(as_classes)
