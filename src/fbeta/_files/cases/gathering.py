"""For the work that cannot go one case at a time: a folder as a `Dataset`."""

import math

import numpy as np

from fbeta._files.assemble.dataset import Dataset
from fbeta._files.cases.folder import Folder
from fbeta._files.feedback import counted, note, step

SAMPLED_VALUES = 2_000_000


def gather_cases(folder: Folder, why: str) -> Dataset:
    """Every case in memory, in a list."""
    note(f"{folder.name}: all cases are held in memory, for {why}")
    scores = []
    truth = []
    with step(f"Reading {folder.name}", len(folder.cases)) as advance:
        for case in folder.cases:
            scores.append(case.read_scores()[0])
            truth.append(case.read_truth()[0])
            advance(1)
    return Dataset(
        name=folder.name,
        values=scores,
        truth=truth,
        groups=folder.groups,
        sets=folder.keywords,
        weighting={},
        binary_labels=folder.binary_labels,
        file_layout=folder.layout,
    )


def sample_pixels(folder: Folder) -> Dataset:
    """Random pixels that are not void: a row for each, with a column for each exclusive class."""
    share = min(1.0, SAMPLED_VALUES / sum(math.prod(case.file.shape) for case in folder.cases))
    void = folder.keywords.get("ignore_index", [])
    rng = np.random.default_rng(0)
    scores = []
    truth = []
    with step(f"Reading {folder.name}", len(folder.cases)) as advance:
        for case in folder.cases:
            values = case.read_scores()
            if folder.axes.class_axis is not None:
                values = np.moveaxis(values, folder.axes.class_axis, -1)
            labels = case.read_truth()
            kept = (rng.random(labels.shape, np.float32) < share) & ~np.isin(labels, void)
            scores.append(values[kept])
            truth.append(labels[kept])
            advance(1)
    if share < 1:
        pixels = counted(sum(map(len, truth)), "pixel")
        note(f"{folder.name}: calibrated on a random sample of {pixels}")
    return Dataset(
        name=folder.name,
        values=np.concatenate(scores),
        truth=np.concatenate(truth),
        sets={"class_axis": 1, "classes": folder.classes} if folder.classes else {},
        weighting={},
    )
