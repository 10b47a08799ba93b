"""`tune` on lazy frames of Parquet: queries, rows fetched, processor time and peak memory.

The arguments name the parts to run. "spark" needs `make spark` first, and runs only if it is named.
"""

import multiprocessing
import resource
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest import mock

import duckdb
import narwhals as nw
import numpy as np
import polars as pl
import psutil
from harness import publish

import fbeta

FILE_ROWS = 10**7
HEADER = ["Engine", "Scores", "Queries", "Rows fetched", "× fetch and `tune`", "× window query"]
WINDOW = """
    SELECT score, 2 * sum(label) OVER above / (count(*) OVER above + sum(label) OVER ()) AS f1
    FROM scored WINDOW above AS (ORDER BY score DESC) ORDER BY f1 DESC LIMIT 1
"""
SCALES = {
    "probabilities": lambda p: p,
    "logits, float32": lambda p: np.log(p / (1 - p)).astype(np.float32),
}


def write(folder, part, scale="probabilities"):
    rng = np.random.default_rng(part)
    p = rng.random(FILE_ROWS) ** 4
    labels = (rng.random(FILE_ROWS) < p).astype(np.int64)
    frame = pl.DataFrame({"label": labels, "score": SCALES[scale](p)})
    frame.write_parquet(Path(folder) / f"{part}.parquet")


def scan(engine, folder):
    """Return the lazy frame, and a function that runs the window query on it."""
    files = f"{folder}/*.parquet"
    if engine == "DuckDB":
        duckdb.execute("SET enable_progress_bar = false")
        frame = duckdb.read_parquet(files)
        return frame, lambda: frame.query("scored", WINDOW).fetchall()
    if engine == "Polars":
        frame = pl.scan_parquet(files)
        label = pl.col("label")
        f1 = 2 * label.cum_sum() / (pl.int_range(1, pl.len() + 1) + label.sum())
        score = pl.col("score")
        ends_a_tie = score.ne_missing(score.shift(-1))
        best = score.get(pl.when(ends_a_tie).then(f1).arg_max())
        return frame, frame.sort("score", descending=True).select(best).collect
    from pyspark.sql import SparkSession

    settings = {
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": "3g",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    spark = SparkSession.builder.master("local[*]").config(map=settings).getOrCreate()
    spark.sparkContext.setLogLevel("ERROR")
    frame = spark.read.parquet(folder)
    frame.createOrReplaceTempView("scored")
    return frame, lambda: spark.sql(WINDOW).collect()


def processor_seconds(call):
    """Time a call in this process and its children, among which is Spark's."""

    def used():
        here = psutil.Process()
        return sum(sum(each.cpu_times()[:2]) for each in [here, *here.children(recursive=True)])

    start = used()
    call()
    return used() - start


def tune_counting(frame):
    """Return the rule, and the number of rows that each query gave."""
    lengths = []
    collect = nw.LazyFrame.collect

    def counting(query):
        table = collect(query)
        lengths.append(len(table))
        return table

    with mock.patch.object(nw.LazyFrame, "collect", counting):
        return fbeta.tune("label", "score", data=frame), lengths


def compare(engine, scale, folder):
    frame, window = scan(engine, folder)

    def in_memory():
        return fbeta.tune("label", "score", data=nw.from_native(frame).collect())

    rule, lengths = tune_counting(frame)
    assert rule.threshold == in_memory().threshold
    calls = [lambda: tune_counting(frame), in_memory]
    ours, fetched = np.median([list(map(processor_seconds, calls)) for _ in range(3)], axis=0)
    ratios = f"{ours / fetched:.1f}", f"{ours / processor_seconds(window):.2f}"
    return [engine, scale, len(lengths), f"{sum(lengths):,}", *ratios]


def speed(name, engines):
    rows = []
    for scale in SCALES:
        with tempfile.TemporaryDirectory() as folder:
            write(folder, 0, scale)
            rows += [compare(engine, scale, folder) for engine in engines]
    publish("scale.md", name, HEADER, sorted(rows))


def peak_memory(engine, folder):
    _, lengths = tune_counting(scan(engine, folder)[0])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = peak / (1e6 if sys.platform == "darwin" else 1e3)
    return [engine, len(lengths), f"{sum(lengths):,}", f"{megabytes:.0f}"]


def memory():
    """Each task has a process of its own, so that its peak is its own."""
    fresh = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory() as folder, fresh:
        fresh.submit(write_ten, folder).result()
        rows = [fresh.submit(peak_memory, name, folder).result() for name in ("DuckDB", "Polars")]
    publish("scale.md", "engines-memory", ["Engine", "Queries", "Rows fetched", "Peak, MB"], rows)


def write_ten(folder):
    for part in range(10):
        write(folder, part)


if __name__ == "__main__":
    parts = {
        "memory": memory,  # It comes first, since a child starts with its parent's peak.
        "speed": lambda: speed("engines", ["DuckDB", "Polars"]),
        "spark": lambda: speed("spark", ["Spark"]),
    }
    for part in sys.argv[1:] or ["memory", "speed"]:
        parts[part]()
