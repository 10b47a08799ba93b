"""The rows of Dask input stay paired, whatever made it; or the call is refused."""

import dask.array as da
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


def merged(tables, **how):
    return dd.from_pandas(tables[0], 4).merge(dd.from_pandas(tables[1], 3), on="id", **how)


@pytest.fixture
def whole(tables):
    return tables[1].merge(tables[0], on="id")


@pytest.fixture
def parquet(whole, tmp_path):
    """A frame that Dask reads in fewer partitions, the fewer of its columns are needed."""
    dd.from_pandas(whole.assign(a=0, b=0, q=whole.p), 8).to_parquet(tmp_path)
    return dd.read_parquet(tmp_path)


def assert_paired(y, p, whole):
    assert fbeta.tune(y, p).tuning_score == pytest.approx(fbeta.tune(whole.y, whole.p).tuning_score)


@pytest.mark.parametrize(
    "call",
    [
        lambda frame: fbeta.tune(frame.y.values, frame.p.values),
        lambda frame: fbeta.tune(frame.y, frame.p.to_dask_array(lengths=True)),
        lambda frame: fbeta.tune(frame.y, frame.p, sample_weight=frame.w.values),
        lambda frame: fbeta.score(frame.y.values, frame.p.values > 0.5),
        lambda frame: fbeta.curve(frame.y.compute(), frame.p),
        lambda frame: fbeta.tune(frame.y.compute().to_numpy(), frame.p),
        lambda frame: fbeta.tune([0, 1], [0.2, 0.6]).predict(frame.p.values),
        lambda frame: fbeta.decide(frame.p),
    ],
)
def test_rows_without_a_fixed_order_are_refused_until_they_are_persisted(tables, call):
    frame = merged(tables)
    with pytest.raises(ValueError, match=r"persist\(\)"):
        call(frame)
    call(frame.persist())


@pytest.mark.parametrize("plan", PLANS)
def test_a_persisted_frame_pairs_with_anything(tables, whole, plan):
    frame = PLANS[plan](*(dd.from_pandas(table, 3) for table in tables)).persist()
    for y in frame.y, frame.y.values, frame.y.compute(), frame.y.compute().to_numpy():
        assert_paired(y, frame.p.values, whole)


@pytest.mark.parametrize("how", [{"shuffle_method": "tasks"}, {"broadcast": True}])
def test_arrays_from_a_steady_shuffle_are_taken(tables, whole, how):
    frame = merged(tables, **how)
    assert_paired(frame.y.values, frame.p.values, whole)
    assert_paired(frame.y, frame.p.values, whole)
    selected = fbeta.decide(frame.compute().p).selected
    np.testing.assert_array_equal(fbeta.decide(frame.p).selected, selected)
    for y in whole.y, whole.y.to_numpy(), dd.from_pandas(whole.y, 4):
        with pytest.raises(ValueError, match="shuffle them alike"):
            fbeta.tune(y, frame.p)


@pytest.mark.parametrize("how", [{}, {"max_branch": 2}], ids=["one stage", "several"])
def test_arrays_that_dask_plans_differently_are_refused(parquet, how):
    frame = parquet.shuffle("id", shuffle_method="tasks", **how)
    scores = frame.p + frame.a * frame.b * frame.q * frame.w
    with pytest.raises(ValueError, match="shuffle them alike"):
        fbeta.tune(frame.y.values, scores.values)


def test_columns_of_a_random_sample_stay_paired(parquet):
    for part in parquet.sample(frac=0.5, random_state=0), parquet.random_split([0.5, 0.5], 0)[0]:
        scores = part.p + part.a * part.b * part.q * part.w
        assert_paired(part.y, scores, part.compute())


@pytest.mark.parametrize("plan", PLANS)
def test_a_prediction_goes_beside_its_rows(tables, whole, plan):
    frame = PLANS[plan](*(dd.from_pandas(table, 3) for table in tables))
    rule = fbeta.tune(whole.y.map({True: "yes", False: "no"}), whole.p, pos_label="yes")
    both = frame.assign(predicted=rule.predict(frame.p)).compute()
    np.testing.assert_array_equal(both.predicted, rule.predict(both.p))


def test_a_prediction_of_many_labels_keeps_their_names(tables, whole):
    scores = whole[["p", "w"]]
    rule = fbeta.tune(scores > [0.5, 1.8], scores, average="macro")
    frame = merged(tables)
    both = frame.assign(predicted=rule.predict(frame[["w", "p"]])["w"]).compute()
    np.testing.assert_array_equal(both.predicted, both.w > 1.8)


@pytest.mark.parametrize("partitions", [1, 3])
@pytest.mark.parametrize("keys", [int, str])
def test_rows_that_from_pandas_has_sorted(whole, partitions, keys):
    table = whole.sample(frac=1, random_state=0).rename(index=keys)
    lazy = dd.from_pandas(table, partitions)
    unsorted = dd.from_pandas(table, partitions, sort=False)
    pairs = [
        (table.y, lazy.p),
        (lazy.y, table.p),
        (table.y, lazy.persist().p),
        (table.y, lazy.p.values),
        (table.y.to_numpy(), lazy.p),
        (da.from_array(table.y.to_numpy()), lazy.p),
        (unsorted.y, lazy.p),
    ]
    for y, p in pairs:
        with pytest.raises(ValueError, match=r"index.*sort=False"):
            fbeta.tune(y, p)
    with pytest.raises(ValueError, match="y_true and sample_weight"):
        fbeta.tune(lazy.y, lazy.p, sample_weight=table.w)

    assert_paired(table.y, unsorted.p, whole)
    assert_paired(lazy.y.compute(), lazy.p, whole)
    assert_paired(lazy.y.values, lazy.p, whole)
    assert_paired(dd.from_pandas(table.y, 2), lazy.p, whole)
    rule = fbeta.tune(table.y, table.p)
    both = table.assign(predicted=rule.predict(lazy.p).compute())
    np.testing.assert_array_equal(both.predicted, rule.predict(table.p))


def test_indexes_that_say_nothing_are_no_fault(whole, tmp_path):
    table = whole.sample(frac=1, random_state=0)
    for number, rows in enumerate([table[:1000], table[1000:]]):
        rows.to_csv(tmp_path / f"{number}.csv", index=False)
    lazy = dd.read_csv(tmp_path / "*.csv")
    for y in table.y, table.y.to_numpy(), dd.from_pandas(table.y.reset_index(drop=True), 3):
        assert_paired(y, lazy.p, whole)


def test_a_unique_index_vouches_for_shuffled_rows(tables, whole):
    scores = dd.from_pandas(tables[0], 3).set_index("id").p
    assert_paired(tables[1].set_index("id").y, scores, whole)


@pytest.mark.parametrize(
    "keywords",
    [
        {"average": "weighted"},
        {"average": "macro", "zero_division": np.nan},
        {"average": "micro", "zero_division": np.nan},
        {"average": "macro", "ignore_empty": True},
    ],
)
def test_integer_labels(keywords):
    y = np.array([[0, 1], [1, 0], [1, 1], [0, 0]])
    scores = np.array([[0.1, 0.8], [0.7, 0.2], [0.6, 0.9], [0.3, 0.1]])
    assert fbeta.tune(da.from_array(y, 2), da.from_array(scores, 2), **keywords).tuning_score == 1


@pytest.mark.parametrize("dtype", ["Int64", "int64[pyarrow]"])
def test_large_nullable_integers_are_not_merged(dtype):
    labels = [2**60 + 1, 2**60 + 2]
    frame = dd.from_pandas(pd.DataFrame({"a": labels, "b": labels[::-1]}, dtype=dtype), 1)
    with pytest.raises(ValueError, match=r"astype\('int64'\)"):
        fbeta.score(frame.a, frame.b, pos_label=labels[0])
    frame = frame.astype("int64")
    assert fbeta.score(frame.a, frame.b, pos_label=labels[0]) == 0
