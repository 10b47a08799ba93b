"""The private parts of Dask that `dask_input.py` reads are still where it looks for them.

If one were renamed, a shuffle would go unnoticed, and rows would be paired wrongly in silence.
"""

import re

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.dataframe.dask_expr import _expr, _shuffle

import fbeta

ROWS = 40
TABLE = pd.DataFrame({"id": np.arange(ROWS), "p": np.linspace(0, 1, ROWS)})
OTHER = dd.from_pandas(TABLE[["id"]], 3)

# A peer-to-peer plan needs a cluster only to run, and these are refused before that.
SHUFFLES = {
    "on disk": lambda frame: frame.shuffle("id", shuffle_method="disk"),
    "by tasks": lambda frame: frame.shuffle("id", shuffle_method="tasks"),
    "in stages": lambda frame: frame.shuffle("id", shuffle_method="tasks", max_branch=2),
    "peer to peer": lambda frame: frame.shuffle("id", shuffle_method="p2p"),
    "broadcast join": lambda frame: frame.merge(OTHER, on="id", broadcast=True),
    "peer-to-peer join": lambda frame: frame.merge(
        OTHER, on="id", shuffle_method="p2p", broadcast=False
    ),
}


@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_each_kind_of_shuffle_is_known_by_the_names_of_its_tasks(shuffle):
    scores = SHUFFLES[shuffle](dd.from_pandas(TABLE, 8)).p.values
    with pytest.raises(ValueError, match="shuffle them alike"):
        fbeta.tune(np.arange(ROWS) % 2, scores)


@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_each_kind_of_shuffle_is_known_by_the_name_of_its_step(shuffle):
    plan = SHUFFLES[shuffle](dd.from_pandas(TABLE, 8)).expr.lower_completely()
    steps = [step for step in plan.walk() if re.search("Shuffle|Join", type(step).__name__)]
    assert steps
    assert all(isinstance(step._name, str) for step in steps)


def test_a_shuffle_on_disk_is_told_from_the_others():
    frame = SHUFFLES["on disk"](dd.from_pandas(TABLE, 8))
    for scores in frame.p, frame.p.values:
        with pytest.raises(ValueError, match="shuffled on disk"):
            fbeta.decide(scores)


def test_a_shuffle_on_disk_can_be_replaced_by_one_of_tasks():
    assert _shuffle.TaskShuffle._parameters == _shuffle.DiskShuffle._parameters
    frame = SHUFFLES["on disk"](dd.from_pandas(TABLE, 8))
    assert _expr.are_co_aligned(frame.id.expr, frame.p.expr)
    assert fbeta.score(frame.id >= ROWS / 2, frame.p > 0.5) == 1


def test_a_sort_on_entry_is_noticed():
    table = TABLE[::-1]
    lazy = dd.from_pandas(table, 2)
    for y, scores in (np.arange(ROWS) % 2, lazy.p), (table.id % 2, lazy.p.values):
        with pytest.raises(ValueError, match="may have been sorted by its index"):
            fbeta.tune(y, scores)
