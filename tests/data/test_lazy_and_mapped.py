"""Dask arrays and memory maps give the answers of arrays in memory."""

import os
import pickle
import signal
import tracemalloc

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from hypothesis import given, settings
from hypothesis import strategies as st

import fbeta

pytestmark = pytest.mark.filterwarnings("ignore:y_true has no positives")


@pytest.fixture(autouse=True)
def _without_threads():
    with dask.config.set(scheduler="synchronous"):
        yield


def check_all_verbs(y, p, lazy_y, lazy_p, weights=None, limits=None, **options):
    options["zero_division"] = 1
    truth = {"sample_weight": weights, **options}
    rule, lazy_rule = fbeta.tune(y, p, **truth), fbeta.tune(lazy_y, lazy_p, **truth)
    assert np.array_equal(lazy_rule.threshold, rule.threshold)
    assert lazy_rule.tuning_score == pytest.approx(rule.tuning_score, abs=1e-12)
    score = fbeta.score(lazy_y, rule.predict(lazy_p), **truth)
    assert score == pytest.approx(rule.tuning_score, abs=1e-12)

    decision, lazy = (fbeta.decide(x, **(limits or {}), **options) for x in (p, lazy_p))
    assert isinstance(lazy.selected, da.Array) == dask.is_dask_collection(lazy_p)
    assert np.array_equal(np.asarray(lazy.selected), decision.selected)
    assert np.array_equal(lazy.set_counts, decision.set_counts)
    np.testing.assert_allclose(lazy.set_expected, decision.set_expected, atol=1e-12, rtol=0)

    whole, thin = fbeta.curve(y, p, **truth), fbeta.curve(lazy_y, lazy_p, **truth)
    assert ("thinned" in repr(thin), whole.thinned) == (True, False)
    kept = np.isin(whole.thresholds, thin.thresholds)
    for name in ("thresholds", "precision", "recall", "score"):
        np.testing.assert_allclose(getattr(thin, name), getattr(whole, name)[kept], atol=1e-12)


@settings(max_examples=12)
@given(
    seed=st.integers(0, 10**6),
    edges=st.lists(st.integers(0, 40), max_size=3),
    limits=st.sampled_from([None, {"min_items": 2, "max_items": 2}]),
    weighted=st.booleans(),
)
@pytest.mark.filterwarnings("ignore:the scores point the wrong way")
@pytest.mark.parametrize("average", ["binary", "macro", "micro", "samples"])
def test_any_chunking(average, seed, edges, limits, weighted):
    rng = np.random.default_rng(seed)
    p = rng.random(40 if average == "binary" else (40, 3)).round(rng.choice([1, 9]))
    y = np.sort(rng.random(p.shape) < p, axis=0) if seed % 3 == 0 else rng.random(p.shape) < p
    chunks = (tuple(np.diff([0, *sorted(edges), 40]).tolist()), (1, 2))[: p.ndim]
    weights = rng.integers(0, 3, 40) if weighted else None
    check_all_verbs(
        y, p, da.from_array(y, 17), da.from_array(p, chunks), weights, limits, average=average
    )


def test_empty_chunks_and_a_band_that_is_narrowed_again(rng, monkeypatch):
    monkeypatch.setattr("fbeta._core.narrowing._MOST_KEPT", 4)
    monkeypatch.setattr("fbeta._core.narrowing._MANY_BUCKETS", 8)
    p = rng.beta(0.3, 2.7, 1500).astype(np.float32)
    y, chunks = rng.random(1500) < p, ((0, 700, 0, *[100] * 8, 0),)
    check_all_verbs(y, p, da.from_array(y, chunks), da.from_array(p, chunks))


def test_columns_of_a_filtered_frame(rng):
    frame = pd.DataFrame({"p": rng.random(90), "y": rng.integers(0, 2, 90)})
    lazy = dd.from_pandas(frame, npartitions=3)
    frame, lazy = frame[frame.p > 0.2], lazy[lazy.p > 0.2]
    check_all_verbs(frame.y, frame.p, lazy.y, lazy.p)
    assert fbeta.tune(lazy.y.values, lazy.p.values) == fbeta.tune(frame.y, frame.p)


def test_no_items():
    none = da.zeros(0)
    assert (
        fbeta.decide(none, zero_division=1).expected
        == fbeta.score(none, none, zero_division=1)
        == 1
    )
    assert fbeta.tune(none, none).threshold == np.inf
    assert fbeta.tune(*da.zeros((2, 3, 0)), average="samples").threshold == np.inf


@pytest.mark.parametrize("average", ["macro", "micro", "samples"])
def test_a_bad_value_in_one_chunk_is_placed(average):
    p, y = np.full((30, 2), 0.5), np.ones((30, 2), int)
    p[23, 1], y[17, 0] = np.nan, 7
    lazy_p, lazy_y = da.from_array(p, 10), da.from_array(y, 10)
    with pytest.raises(ValueError, match=r"proba\[23, 1\] is nan"):
        fbeta.decide(lazy_p, average=average)
    with pytest.raises(ValueError, match=r"scores\[23, 1\] is nan"):
        fbeta.tune(lazy_y > 0, lazy_p, average=average)
    with pytest.raises(ValueError, match=r"y_true\[17, 0\] is 7"):
        fbeta.tune(lazy_y, da.ones((30, 2)), average=average)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: fbeta.decide(x, by=np.ones((2, 2))), "by cannot group Dask"),
        (lambda x: fbeta.decide(x, axis=1, threads=2), "threads does not apply"),
        (lambda x: fbeta.decide(x, class_axis=1), r"proba.compute\(\)"),
        (lambda x: fbeta.decide(x.astype(str), axis=1), "must hold real numbers"),
        (lambda x: fbeta.decide(da.ma.masked_equal(x, 1), axis=1), "masked"),
        (lambda x: fbeta.tune(x, x, axis=0), "a sort across chunks"),
        (lambda x: fbeta.tune(x, x, axis=1, sample_weight=-x[0]), r"sample_weight\[0\] is -1"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(da.ones((2, 2)))


def mapped(folder, name, array):
    np.save(folder / name, array)
    return np.load(folder / f"{name}.npy", mmap_mode="r")


@pytest.mark.parametrize("average", ["macro", "micro", "samples"])
def test_memory_maps(tmp_path, rng, monkeypatch, average):
    monkeypatch.setattr("fbeta._data.backends.dense._MOST_SORTED_FROM_A_FILE", 0)
    monkeypatch.setattr("fbeta._core.streams.CHUNK_ITEMS", 100)
    p = rng.random((70, 3))
    y = rng.random(p.shape) < p
    check_all_verbs(y, p, mapped(tmp_path, "y", y), mapped(tmp_path, "p", p), average=average)


@pytest.mark.compiled
@pytest.mark.parametrize("average", ["macro", "micro"])
def test_a_memory_map_is_never_copied_whole(tmp_path, rng, average):
    p = mapped(tmp_path, "p", rng.random((2_000_000, 4)))
    y = mapped(tmp_path, "y", (rng.random(p.shape) < p).astype(np.int16))
    fbeta.tune(y[:10_000], p[:10_000], average=average)
    tracemalloc.start()
    fbeta.tune(y, p, average=average, threads=1)
    fbeta.decide(p, average=average, threads=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < p.nbytes / 2


@pytest.mark.compiled
def test_a_cluster_that_loses_a_worker(rng, tmp_path):
    p = rng.beta(0.3, 2.7, 200_000)
    y = rng.random(len(p)) < p

    def die_once(block, mark, block_id=None):
        if block_id == (5,) and not mark.exists():
            mark.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return block

    def deadly(mark):
        return da.from_array(p, 20_000).map_blocks(die_once, tmp_path / mark, meta=p[:0])

    # Three workers, so that the test does not wait on the restart of the two that die.
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    options |= {"scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"}}
    with (
        dask.config.set(scheduler=None),
        LocalCluster(
            n_workers=3, threads_per_worker=1, local_directory=tmp_path, **options
        ) as cluster,
        Client(cluster),
    ):
        assert fbeta.tune(da.from_array(y, 20_000), deadly("tune")) == fbeta.tune(y, p)
        decision = fbeta.decide(deadly("decide"))
        assert np.array_equal(decision.selected.compute(), fbeta.decide(p).selected)
    assert decision.expected == pytest.approx(fbeta.decide(p).expected, abs=1e-12)
    assert (tmp_path / "tune").exists()
    assert (tmp_path / "decide").exists()


def test_one_row_among_empty_partitions():
    frame = dd.from_pandas(pd.DataFrame({"p": [0.1, 0.8, 0.6, 0.7, 0.3]}, dtype="Float64"), 3)
    assert fbeta.decide(frame[frame.p > 0.75].p).selected.compute().tolist() == [True]
    scores = da.from_array(np.array([[0.9, 0.7]]), ((0, 1), (0, 2)))
    assert fbeta.tune([[1, 0]], scores, average="samples").threshold == 0.8
    assert pickle.loads(pickle.dumps(fbeta.decide(scores, axis=1))).selected.all().compute()
