"""Folders of Parquet files give the same answers streamed as in memory."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from distributed import LocalCluster

from fbeta._io import dataset, reading
from fbeta._io.formats import parquet


@pytest.fixture
def folder(run, rng):
    p = rng.beta(0.7, 1.5, (300, 2))
    y = rng.random(p.shape) < p
    frame = pl.DataFrame(
        {"id": np.arange(300), "label": np.where(y[:, 0], "fraud", "ok"), "score": p[:, 0]}
    ).with_columns(true_a=y[:, 0], true_b=y[:, 1], p_a=p[:, 0], p_b=p[:, 1], w=1 + pl.col("id") % 2)
    Path("data").mkdir()
    for part, rows in enumerate([frame[:0], frame[:180], frame[180:]]):
        rows.write_parquet(f"data/{part}.parquet")
    return frame


@pytest.fixture
def stream(monkeypatch):
    def stream():
        monkeypatch.setattr(reading, "IN_MEMORY_VALUES", 0)
        monkeypatch.setattr(parquet, "PIECE_CELLS", 800)

    return stream


def figures(result):
    return {
        k: pytest.approx(v)
        for k, v in result.json.items()
        if k not in ("notes", "labels", "columns", "set_keys", "held_out")
    }


@pytest.mark.parametrize(
    "line",
    [
        "tune data --pos-label fraud --sample-weight w --missed-positives 3",
        "tune 'data/*.parquet' --average macro",
        "decide data --average samples --zero-division 1",
        "decide data --average macro",
        "decide data",
    ],
)
def test_same_figures(run, folder, stream, line):
    expected = figures(run(f"{line} --json"))
    stream()
    found = run(f"{line} --json").json
    assert {name: found[name] for name in expected} == expected
    assert any("streamed in 4 pieces" in note for note in found["notes"])


@pytest.mark.parametrize("name", ["out.csv", "out.parquet", "out.npy"])
def test_same_files(run, folder, stream, name):
    run("tune data --average macro -o rule.json")
    run("calibrate data --pos-label fraud -o c.json")
    read = {
        "out.parquet": lambda: pl.read_parquet(name).rows(),
        "out.npy": lambda: np.load(name).tolist(),
    }

    def outputs():
        for line in ("apply rule.json data", "decide data --calibration c.json"):
            run(f"{line} -o {name}")
            yield read.get(name, Path(name).read_bytes)()

    expected = list(outputs())
    stream()
    assert list(outputs()) == expected


@pytest.mark.parametrize("flags", ["--pos-label fraud", "--average macro"])
def test_score(run, folder, stream, flags):
    marks = {"selected": "score", "selected_a": "p_a", "selected_b": "p_b"}
    folder.with_columns(**{k: pl.col(v) > 0.3 for k, v in marks.items()}).write_parquet("s.parquet")
    expected = run(f"score s.parquet {flags} --json").json
    stream()
    assert run(f"score s.parquet {flags} --json").json["score"] == pytest.approx(expected["score"])


def test_what_needs_memory_uses_a_sample_and_says_so(run, folder, stream, monkeypatch):
    stream()
    monkeypatch.setattr(dataset, "SAMPLED_VALUES", 150)
    assert (
        "calibrated on a random sample of" in run("calibrate data --pos-label fraud -o c.json").out
    )
    assert "streamed" not in run("decide data --by w").out


@pytest.mark.parametrize(
    ("change", "line", "message"),
    [
        ({"score": 1.5}, "decide data", "3.parquet, row 1, column 'score': 1.5 is not a prob"),
        ({"score": np.nan}, "tune data --pos-label fraud", "3.parquet, row 1, column 'score': nan"),
        (
            {"label": pl.lit("odd")},
            "tune data --pos-label fraud",
            "3.parquet, row 1, column 'label'",
        ),
    ],
)
def test_a_bad_value_in_one_file_is_placed(run, folder, stream, change, line, message):
    folder[:2].with_columns(**change).write_parquet("data/3.parquet")
    stream()
    assert message in run(line, 2).err


def test_cluster(run, folder):
    expected = figures(run("tune data --pos-label fraud --json"))
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_port": 0}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, processes=False, protocol="tcp://", **options) as cluster:
        flag = f"--scheduler {cluster.scheduler_address}"
        found = run(f"tune data --pos-label fraud {flag} --json").json
        assert cluster.scheduler.n_tasks > 0
        assert "--scheduler cannot be used with --by" in run(f"decide data --by w {flag}", 2).err
    assert {name: found[name] for name in expected} == expected


@pytest.mark.parametrize(
    ("columns", "average"),
    [("--score score --pos-label fraud", "binary"), ("--label true_* --score p_*", "macro")],
)
def test_watching_a_rule(run, folder, stream, columns, average):
    run(f"tune data {columns} --average {average} -o rule.json")
    run(f"calibrate data {columns} -o calibration.json")
    line = "apply rule.json data --calibration calibration.json --json"
    in_memory = figures(run(line))
    stream()
    streamed = run(line).json
    assert {name: streamed[name] for name in in_memory} == in_memory
