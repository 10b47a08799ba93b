"""Damaged files give a result or a ValueError that names them, and nothing else."""

import gzip
import random
import warnings
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import sparse

from tests.io.helpers import labelled, save, workbook

ROUNDS = 50
NAME = "zq7"  # No message has this by chance.
PIECES = [
    b"",
    b"\0",
    b"\xff",
    *(text.encode() for text in [*'\n\r,;\t":[]{}%.- 9é', "1e999", "null"]),
]
TEXTS = {
    "csv": 'Title\nid,label,score\n007,1,0.9\n"8,x",0,0.1\n9,1,0.5\n',
    "german": "sep=;\nid;label;score\n1;WAHR;90%\n2;FALSCH;0,1\n",
    "wide": "id,labels,a,b\n1,a b,0.9,0.1\n2,,0.2,0.4\n",
    "long": "group,item,label,score\nq,a,1,0.9\nq,b,0,0.1\nr,a,1,0.5\n",
    "printed": 'labels,scores\n"[\'0\', \'1\']","[0.5, 0.1]"\n[],"[0.2, 0.1]"\n',
    "jsonl": '{"labels":["a"],"scores":{"a":0.9}}\n'
    '{"labels":[],"scores":[{"label":"b","score":1}]}\n',
    "lines": "3 4\n0:1 2:1\n\n3:1\n",
    "lists": "id,labels\n1,a b\n2,\n",
}


def sample(kind):
    match kind:
        case "npy":
            np.save(name := "seed.npy", [0.0, 1.0])
        case "npz":
            np.savez(name := "seed.npz", score=[0.5, 0.1], label=[1, 0])
        case "sparse":
            sparse.save_npz(name := "seed.npz", sparse.csr_array([[1, 0]]), compressed=False)
        case "xlsx":
            name = workbook("seed.xlsx", Data=[["label", "score"], [1, 0.5]])
        case "parquet":
            pl.DataFrame({"label": [1], "score": [0.5]}).write_parquet(name := "seed.parquet")
        case "gzip":
            return gzip.compress(TEXTS["csv"].encode(), mtime=0)
        case _:
            return TEXTS[kind].encode()
    return Path(name).read_bytes()


@pytest.mark.parametrize("kind", [*TEXTS, "npy", "npz", "sparse", "xlsx", "parquet", "gzip"])
def test_only_clean_errors(kind):
    chance, seed = random.Random(kind), sample(kind)
    file, truth = NAME, NAME if kind in ("lines", "npy", "sparse") else None
    if kind == "lists":
        file, truth = save("scores", "id,a,b\n1,0.5,0.1\n2,0.2,0.3\n"), NAME
    messages = []
    for _ in range(ROUNDS):
        damaged = bytearray(seed)
        for _ in range(chance.randint(1, 3)):
            at, piece = chance.randrange(len(damaged)), chance.choice(PIECES)
            damaged[at : at + (chance.randint(0, 4) if kind in TEXTS else len(piece))] = piece
        save(NAME, bytes(damaged))
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            try:
                labelled(file, truth, average=chance.choice(["binary", "macro"]))
            except ValueError as error:
                messages.append((str(error), bytes(damaged)))
    assert messages
    assert [(message, data) for message, data in messages if NAME not in message] == []
