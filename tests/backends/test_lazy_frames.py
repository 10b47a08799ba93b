"""The columns of a Dask frame stay paired, whatever made the frame."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import fbeta


@pytest.fixture
def tables(rng):
    p = rng.random(3000)
    scores = pd.DataFrame({"id": np.arange(3000), "p": p})
    truth = pd.DataFrame({"id": np.arange(3000), "y": rng.random(3000) < p**3, "w": 1 + p})
    return scores.sample(frac=1, random_state=1, ignore_index=True), truth


PLANS = {
    "merge": lambda scores, truth: scores.merge(truth, on="id"),
    "merge on disk": lambda scores, truth: scores.merge(truth, on="id", shuffle_method="disk"),
    "broadcast": lambda scores, truth: scores.merge(truth, on="id", broadcast=True),
    "index": lambda scores, truth: scores.set_index("id").join(truth.set_index("id")),
    "shuffle": lambda scores, truth: scores.merge(truth, on="id").shuffle("y"),
    "group": lambda scores, truth: scores.merge(truth, on="id").groupby("id").max(split_out=3),
}


@pytest.mark.parametrize("plan", PLANS)
def test_columns_stay_paired_after_a_shuffle(tables, plan):
    whole = tables[0].merge(tables[1], on="id")
    expected = fbeta.tune(whole.y, whole.p, sample_weight=whole.w)
    lazy = PLANS[plan](*(dd.from_pandas(table, 3) for table in tables))
    rule = fbeta.tune(lazy.y, lazy.p, sample_weight=lazy.w)
    assert rule.threshold == expected.threshold
    assert rule.tuning_score == pytest.approx(expected.tuning_score)
    # A lazy result pairs with the frame too.
    found = fbeta.score(lazy.y, rule.predict(lazy.p), sample_weight=lazy.w)
    assert found == pytest.approx(expected.tuning_score)


def test_a_folder_of_parquet_files(tables, tmp_path):
    whole = tables[0].merge(tables[1], on="id").assign(note="a wide column, which is not read")
    dd.from_pandas(whole, 6).to_parquet(tmp_path)
    lazy = dd.read_parquet(tmp_path)
    assert fbeta.tune(lazy.y, lazy.p) == fbeta.tune(whole.y, whole.p)
    assert fbeta.decide(lazy[["p"]]).expected == pytest.approx(fbeta.decide(whole.p).expected)
