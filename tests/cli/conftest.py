import functools
import io
import json
import shlex
import sys
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest
import typer.main

from fbeta._cli import app


@functools.cache
def command():
    """Built once, since that takes longer than most runs."""
    return typer.main.get_command(app)


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command line in a scratch folder, and check its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(line, status=0, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        with pytest.raises(SystemExit) as stopped:
            command()(shlex.split(line), prog_name="fbeta")
        result = Result(stopped.value.code, *capsys.readouterr())
        assert result.status == status, result.err
        return result

    return run


@pytest.fixture
def binary(run, rng):
    """Truth and scores, also in binary.csv."""
    p = rng.beta(0.6, 1.5, 200).round(4)
    y = (rng.random(200) < p).astype(int)
    pl.DataFrame({"id": np.arange(200), "label": y, "score": p}).write_csv("binary.csv")
    return y, p


@pytest.fixture
def wide(run, rng):
    """Truth and scores for the labels a, b and c, also in truth.csv and wide.csv."""
    p = rng.beta(0.8, 1.2, (90, 3)).round(4)
    y = (rng.random(p.shape) < p).astype(int)
    ids = {"id": [f"r{row}" for row in range(90)]}
    pl.DataFrame(ids | dict(zip("abc", p.T, strict=True))).write_csv("wide.csv")
    truth = pl.DataFrame(ids | dict(zip("abc", y.T, strict=True)))
    truth[::-1, ::-1].write_csv("truth.csv")
    return y, p
