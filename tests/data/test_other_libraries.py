"""Input from torch, Arrow, pandas and JAX's dtypes, and lists that NumPy would quietly alter."""

from decimal import Decimal

import ml_dtypes
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch

import fbeta

Y, P = [0, 1, 1, 0], [0.875, 0.75, 0.625, 0.125]
LARGE = [2**63 + 1, 2**63 + 2, 5]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_tensors_give_what_arrays_do(dtype):
    scores = torch.tensor([P, P], dtype=dtype, requires_grad=True).T[:, 0]
    assert fbeta.tune(torch.tensor(Y), scores).predict(scores).tolist() == [1, 1, 1, 0]
    selected = fbeta.decide(scores).selected
    assert type(selected) is np.ndarray
    assert selected.tolist() == [True, True, True, False]


def test_a_list_of_tensors_is_stacked():
    rows = [torch.tensor(P, requires_grad=True), torch.tensor(P[::-1]).bfloat16()]
    selected = fbeta.decide(rows, average="samples").selected
    assert selected.tolist() == [[True, True, True, False], [False, True, True, True]]


def test_tensors_that_numpy_cannot_see_are_refused():
    with pytest.raises(TypeError, match="on the device meta, which holds no values"):
        fbeta.decide(torch.empty(3, device="meta"))
    with pytest.raises(TypeError, match=r"pass proba.to_dense\(\)"):
        fbeta.decide(torch.tensor(P).to_sparse())
    assert fbeta.decide(torch.tensor(P).to_sparse().to_dense()).set_counts == 3


NARROW = {
    "torch bfloat16": lambda values: torch.tensor(values).bfloat16(),
    "torch float16": lambda values: torch.tensor(values).half(),
    "bfloat16": lambda values: np.array(values).astype(ml_dtypes.bfloat16),
    "float8": lambda values: np.array(values).astype(ml_dtypes.float8_e4m3fn),
    "float16": lambda values: np.array(values, np.float16),
}


def cut_in_own_dtype(scores, threshold):
    if isinstance(scores, np.ndarray):
        threshold = scores.dtype.type(threshold)
    return (scores >= threshold).tolist()


@pytest.mark.parametrize("name", ["torch bfloat16", "bfloat16"])
def test_a_threshold_separates_neighbours_in_bfloat16(name):
    scores = NARROW[name]([0.69921875, 0.703125])
    tally = fbeta.Tally()
    tally.update([0, 1], scores)
    for rule in (fbeta.tune([0, 1], scores), (fbeta.Tally() + tally).tune()):
        assert cut_in_own_dtype(scores, rule.threshold) == [False, True]


@pytest.mark.parametrize("method", ["empirical", "plugin"])
@pytest.mark.parametrize("name", NARROW)
def test_a_threshold_makes_the_same_cut_in_the_scores_own_dtype(name, method, rng):
    for _ in range(10):
        p = rng.uniform(0.3, 0.6, 400)
        scores = NARROW[name](p.tolist())
        rule = fbeta.tune(rng.random(400) < 3 * p - 0.85, scores, method=method)
        assert cut_in_own_dtype(scores, rule.threshold) == rule.predict(scores).tolist()


@pytest.mark.parametrize("arrow", [pa.array, lambda x: pa.chunked_array([x[:1], x[1:]])])
def test_arrow_arrays(arrow):
    assert fbeta.score(arrow([True, False]), arrow([True, True])) == pytest.approx(2 / 3)
    assert fbeta.tune(arrow([*"abba"]), arrow(P), pos_label="b").tuning_score == 0.8
    classes = fbeta.decide(arrow([[0.9, 0.1], [0.2, 0.8]]), class_axis=1)
    assert classes.labels.tolist() == [0, 1]
    assert fbeta.score(arrow([0, 1, 2]), arrow([0, 1, 2]), average="macro") == 1
    with pytest.raises(ValueError, match=r"missing label: y_true\[1\]"):
        fbeta.score(arrow([True, None]), [1, 1])


def test_arrow_tables_are_matched_by_name():
    truth, predicted = pa.table({"a": [1, 0], "b": [0, 1]}), pa.table({"b": [0, 1], "a": [1, 0]})
    assert fbeta.score(truth, predicted, average="macro") == 1


@pytest.mark.parametrize("name", ["detach", "tocsr", "columns", "column_names", "to_pylist"])
def test_a_pandas_label_is_not_taken_for_a_method(name):
    frame = pd.DataFrame({name: [0.9, 0.1], "other": [0.1, 0.9]})
    assert fbeta.decide(frame, average="macro").set_keys.tolist() == [name, "other"]
    assert fbeta.decide(frame.iloc[0]).selected.tolist() == [True, False]


@pytest.mark.parametrize(
    "keys",
    [LARGE, [2**53 + 1, 2**53, 0.5], pl.Series(LARGE, dtype=pl.UInt64), list(map(Decimal, LARGE))],
)
def test_large_integer_keys_stay_apart(keys):
    decision = fbeta.decide([0.9, 0.1, 0.9], by=keys, zero_division=1)
    assert decision.set_counts.tolist() == [1, 0, 1]


def test_large_integer_classes_stay_apart():
    assert fbeta.set_scores(LARGE, [LARGE[1], *LARGE[1:]], average="macro") == pytest.approx(
        [1, 0, 2 / 3]
    )


@pytest.mark.parametrize("scores", [LARGE, [2**53 + 1, 2**53, 0.5], list(map(Decimal, LARGE))])
def test_large_integer_scores_are_refused(scores):
    with pytest.raises(ValueError, match="float64 cannot hold exactly"):
        fbeta.tune([1, 0, 0], scores)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_large_integers_beside_a_column_of_floats_are_refused(frame):
    scores = frame({"a": [2**53 + 1, 2**53], "b": [0.9, 0.1]})
    with pytest.raises(ValueError, match="float64 cannot hold exactly"):
        fbeta.tune([[1, 1], [0, 0]], scores, average="macro")


def test_masks_within_lists_are_refused():
    plain, masked = np.ma.array([0.9, 0.8]), np.ma.array([0.9, 0.8], mask=[0, 1])
    for proba in ([plain, masked], ([0.1, 0.2], masked), [[plain], [masked]], pd.Series([masked])):
        with pytest.raises(ValueError, match=r"proba\[\d\].* has masked entries"):
            fbeta.decide(proba, average="micro")
    assert fbeta.decide([plain, masked.filled(0)], average="micro").set_counts == 3
