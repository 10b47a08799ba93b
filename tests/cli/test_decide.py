"""`fbeta decide` has the library's defaults, for one file and for a folder."""

from pathlib import Path

import numpy as np
import pytest
from scipy import special

from tests.decide.hazes import hazy_masks

TRUTH, PROBA = hazy_masks()
AREAS = TRUTH.sum(axis=(1, 2)).tolist()
SOURCES = ["stack.npy --axis -2,-1", "rows.npy --average samples", "folder"]


def save(proba):
    np.save("stack.npy", proba)
    np.save("rows.npy", proba.reshape(len(proba), -1))
    Path("folder").mkdir()
    for number, image in enumerate(proba):
        np.save(f"folder/{number}.npy", image)


@pytest.mark.parametrize("source", SOURCES)
def test_empty_images_stay_empty(run, source):
    save(PROBA)
    for convention in "", "--zero-division 1":
        result = run(f"decide {source} {convention} --json")
        assert result.json["set_counts"] == AREAS
        assert "warning" not in result.err
    assert all(run(f"decide {source} --presence independent --json").json["set_counts"])


@pytest.mark.parametrize("source", SOURCES)
def test_probabilities_of_being_negative(run, source):
    save(1 - PROBA)
    assert run(f"decide {source} --lower-is-positive --json").json["set_counts"] == AREAS


def test_a_calibration_checks_its_scale_unless_told_not_to(run, binary):
    y, p = binary
    np.savez("logits.npz", label=y, score=special.logit(p.clip(1e-4, 1 - 1e-4)))
    run("calibrate logits.npz --logits -o calibration.json")
    line = "decide binary.csv --calibration calibration.json"
    assert "--no-check-scale" in run(line, 2).err
    assert run(f"{line} --no-check-scale --json").json["selected_count"] > 0
    assert "is for the scale of a --calibration" in run("decide binary.csv --no-check-scale", 2).err
