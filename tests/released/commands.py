"""Command lines of the release, on the files beside this one and on the manual's own.

Where a default has changed, a line has the flag that the changelog gives for the released answer.
"""

import contextlib
import hashlib
import io
import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from fbeta._cli import app

HERE = Path(__file__).parent


def _all_commands(data, labelled, sets=""):
    """Each command in turn on one kind of file. `labelled` has the flags that find its truth."""
    return [
        f"tune {data} {labelled} {sets} -o rule.json",
        f"apply rule.json {data} -o applied.csv",
        f"decide {data} {sets} --zero-division 0 -o decided.jsonl",
        f"calibrate {data} {labelled} -o calibration.json",
        f"decide {data} {sets} --zero-division 1 --calibration calibration.json -o calibrated.npy",
        f"evaluate {data} {labelled} {sets} --zero-division 0",
    ]


_ONE_SCORE = ["one.csv", "one.csv.gz", "one.jsonl", "one.parquet", "one.xlsx", "utf16.csv"]

SCRIPTS = {
    "manual": [
        "tune digits.csv -o rule.json",
        "apply rule.json digits.csv -o applied.csv",
        "calibrate digits.csv -o calibration.json",
        "decide digits.csv",
        "decide digits.csv --calibration calibration.json -o decided.csv",
        "score decided.csv --against applied.csv",
        "evaluate digits.csv",
        "sample-size --prevalence 0.1 --epsilon 0.02",
        "sample-size --prevalence 0.1 --epsilon 0.01",
    ],
    **{name: _all_commands(name, "") for name in [*_ONE_SCORE, "german.csv"]},
    "flags": [
        "tune one.csv --beta 2 --sample-weight w --groups shop --cv 3 --random-state 4",
        "tune one.csv --metric jaccard --method plugin --missed-positives 3",
        "tune one.csv --min-precision 0.7 --max-rate 0.5 --floor-confidence none",
        "tune one.csv --by shop --zero-division 1 --min-recall 0.6 --floor-confidence none",
        "decide one.csv --by shop --min-items 1 --max-items 2 --zero-division 1 -o out.parquet",
        "score out.parquet --by shop --zero-division 1 --confidence 0.9",
        "tune logits.csv --logits --method auto",
        "decide logits.csv --logits -o out.tsv",
        "evaluate logits.csv --logits",
        "tune two_classes.csv --pos-label fraud -o rule.json",
        "apply rule.json two_classes.csv -o out.xlsx",
    ],
    "truth by id": _all_commands("scores.tsv", "--truth labels.csv"),
    "truth as positives": _all_commands("scores.tsv", "--truth positives.csv"),
    "wide": [
        *_all_commands("wide.csv", "--truth wide_truth.csv", "--average macro"),
        "apply rule.json wide.csv --lists -o submission.csv",
        "score submission.csv --truth lists.csv --average macro",
        "score applied.csv --truth wide_truth.csv --against submission.csv --average weighted",
    ],
    "wide with lists": _all_commands("wide.csv", "--truth lists.csv", "--average micro"),
    "prefixes": _all_commands("both.csv", "", "--average macro"),
    "maps": _all_commands("maps.jsonl", "--truth lists.csv", "--average macro"),
    "vectors": _all_commands(
        "vectors.parquet --classes cat,dog,owl", "--truth lists.csv", "--average micro"
    ),
    "long": [
        "tune long.csv --by query --zero-division 1 -o rule.json",
        "apply rule.json run.csv --lists -o submission.csv",
        "tune run.csv --truth pairs.csv --by query --zero-division 1",
        "tune run.csv --truth pairs.csv --average macro --ignore-unscored",
        "decide run.csv --by query --zero-division 1 -o decided.csv",
        "score decided.csv --truth pairs.csv --by query --zero-division 1",
        "evaluate run.csv --truth pairs.csv --by query --zero-division 1",
    ],
    "lines": _all_commands("scored.txt", "--truth true.txt", "--average macro"),
    "sparse": _all_commands("sparse.npz", "--truth true.txt", "--average micro"),
    "arrays": _all_commands("arrays.npz", "", "--average macro"),
    "classes": [
        "tune classes.csv --average macro -o rule.json",
        "apply rule.json classes.csv -o applied.csv",
        "score applied.csv --average macro --ignore-class cat",
        "decide classes.csv --class-axis 1 --lists -o decided.csv",
        "evaluate classes.csv --average macro",
    ],
    "masks": [
        "tune masks.npy --truth true_masks.npy --axis -2,-1 --zero-division 1 -o rule.json",
        "apply rule.json masks.npy -o applied.npy",
        "decide masks.npy --axis -2,-1 --zero-division 1 -o decided.npz",
        "score applied.npy --truth true_masks.npy --axis -2,-1 --zero-division 1",
    ],
    "saved files": [
        "apply rule-1-binary.json one.csv -o binary.csv",
        "apply rule-1-labels.json french.csv -o labels.csv",
        "apply rule-1-classes.json arrays.npz -o classes.npy --no-check-scale",
        "decide pets.csv --average macro --calibration calibration-1.json -o calibrated.csv",
    ],
}


def run_script(name):
    """What each line of a script prints and writes. It fills the current folder."""
    for folder in (HERE / "files", HERE.parent / "samples"):
        shutil.copytree(folder, ".", dirs_exist_ok=True)
    shutil.copy(HERE.parent.parent / "examples" / "digits.csv", ".")
    return {line: _run(shlex.split(line)) for line in SCRIPTS[name]}


def _run(words):
    out, err = io.StringIO(), io.StringIO()
    with (
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
        pytest.raises(SystemExit) as stopped,
    ):
        app([*words, "--json"], prog_name="fbeta")
    assert stopped.value.code == 0, f"{words}: {err.getvalue()}"
    printed = json.loads(out.getvalue())
    del printed["notes"]  # They are for people, and may be reworded.
    result = {"printed": printed, "warnings": err.getvalue().count("warning:")}
    if "-o" in words:
        result["written"] = _content(Path(words[words.index("-o") + 1]))
    return result


def _content(path):
    """A saved rule's fields, or a digest of a decision that ignores its container's details."""
    match path.suffix:
        case ".json":
            return json.loads(path.read_text())
        case ".npy":
            text = repr(np.load(path).tolist())
        case ".npz":
            with np.load(path) as arrays:
                text = repr({name: array.tolist() for name, array in arrays.items()})
        case ".parquet":
            text = repr(pl.read_parquet(path).to_dicts())
        case ".xlsx":
            text = repr(pl.read_excel(path).to_dicts())
        case _:
            text = path.read_text(encoding="utf-8")
    return hashlib.sha256(text.encode()).hexdigest()[:16]
