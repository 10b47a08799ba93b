"""Scores beyond memory: two Dask workers of 1 GB each, and a `Tally`."""

import pickle
import sys
import time

import dask
import dask.array as da
import numpy as np
from distributed import Client, LocalCluster
from harness import publish

import fbeta

BLOCK = 10**7


def generate(block_id=None):
    """Scores with the mean 0.2. Each pass makes them anew, as it would read them from disk."""
    scores = np.random.default_rng(block_id[0]).random(BLOCK, np.float32)
    return np.square(np.square(scores, out=scores), out=scores)


def label(scores, block_id=None):
    return np.random.default_rng([block_id[0], 1]).random(len(scores), np.float32) < scores


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def time_size(n):
    p = da.map_blocks(generate, chunks=((BLOCK,) * (n // BLOCK),), meta=np.empty(0, np.float32))
    y = p.map_blocks(label, meta=np.empty(0, bool))
    return {
        "`decide`": (seconds(lambda: fbeta.decide(p)), seconds(p.sum().compute)),
        "`tune`": (
            seconds(lambda: fbeta.tune(y, p)),
            seconds(lambda: dask.compute(p.sum(), y.sum())),
        ),
    }


def on_a_cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": "1GB"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster):
        time_size(10 * BLOCK)  # Each worker loads its kernels.
        small, large = time_size(2 * 10**8), time_size(2 * 10**9)
    rows = [
        [
            name,
            f"{small[name][0] / small[name][1]:.2f}",
            f"{ours / plain:.2f}",
            f"{ours / small[name][0]:.1f}",
            f"{ours:.1f}",
        ]
        for name, (ours, plain) in large.items()
    ]
    header = ["Work", "× `sum`, 2·10⁸", "× `sum`, 2·10⁹", "Time, 2·10⁹ ÷ 2·10⁸", "Seconds, 2·10⁹"]
    publish("scale.md", "dask", header, rows)


def in_a_stream(n=10**7):
    rng = np.random.default_rng(0)
    skewed, logits = rng.beta(0.3, 2.7, n), rng.normal(-3, 3, n)
    uniform, rare = rng.random(n), 1 / (1 + np.exp(-rng.normal(-14, 4, n)))
    kinds = {
        "Beta(0.3, 2.7)": (skewed, skewed),
        "the same, sorted": (np.sort(skewed),) * 2,
        "uniform": (uniform, uniform),
        "normal logits": (logits, 1 / (1 + np.exp(-logits))),
        "rare positives": (rare, rare),
    }
    rows = []
    for name, (scores, p) in kinds.items():
        y, tally = rng.random(n) < p, fbeta.Tally()
        for batch in np.split(np.arange(n), 100):
            tally.update(y[batch], scores[batch])
        rule = tally.tune()
        loss = fbeta.tune(y, scores).tuning_score - rule.tuning_score
        rows.append(
            [name, f"{rule.max_loss:.1e}", f"{loss:.1e}", f"{len(pickle.dumps(tally)) / 1e6:.1f}"]
        )
    publish("scale.md", "tally", ["10⁷ scores", "`max_loss`", "Actual loss", "State, MB"], rows)


if __name__ == "__main__":
    parts = {"dask": on_a_cluster, "tally": in_a_stream}
    for part in sys.argv[1:] or parts:
        parts[part]()
