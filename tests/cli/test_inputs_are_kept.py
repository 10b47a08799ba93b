"""No output replaces an input, by whatever path either is named."""

import os
from pathlib import Path

import numpy as np
import pytest

import fbeta
from tests.io.masks.saving import new, save

# A command with a place for its output, and one of the files that it reads.
FILES = [
    ("decide binary.csv -o {}.csv", "binary.csv"),
    ("decide binary.csv --calibration calibration.json -o {}.json", "calibration.json"),
    ("apply rule.json binary.csv -o {}.json", "rule.json"),
    ("tune binary.csv -o {}.json", "binary.csv"),
    ("calibrate binary.csv -o {}.json", "binary.csv"),
    ("evaluate binary.csv --report {}.html", "binary.csv"),
    ("tune p --truth t -o {}.json", "p/a.npy"),
    ("tune p/*.npy --truth t/*.png -o {}.json", "t/a.png"),
    ("calibrate p --truth t -o {}.json", "t/a.png"),
    ("evaluate p --truth t -o {}.json", "t/a.png"),
    ("evaluate p --truth t --report {}.html", "p/a.npy"),
    ("decide t/a.png -o {}.png", "t/a.png"),
    ("decide p/a.npy --like t/a.png -o {}.png", "t/a.png"),
]
FOLDERS = [
    ("decide p -o out", "p/a.npy"),
    ("decide p/*.npy --like t -o out", "t/a.png"),
    ("decide p --calibration calibration.json -o out", "calibration.json"),
    ("apply rule.json p -o out", "rule.json"),
]


@pytest.fixture(autouse=True)
def inputs(binary):
    truth, scores = binary
    fbeta.tune(truth, scores).save("rule.json")
    fbeta.calibrate(truth, scores).save("calibration.json")
    save("p/a.npy", scores.reshape(10, 20))
    save("t/a.png", truth.reshape(10, 20))


def symlink(source, name):
    Path(name).symlink_to(Path(source).resolve())


def move_behind_a_link(source, name):
    Path(source).rename(name)
    symlink(name, source)


@pytest.mark.parametrize("link", [symlink, os.link, move_behind_a_link])
@pytest.mark.parametrize(("line", "source"), FILES + FOLDERS)
def test_an_input_under_another_name(run, line, source, link):
    line = line.format("out")
    link(source, new("out/a.png") if line.endswith(" out") else line.split()[-1])
    before = Path(source).read_bytes()
    assert "an input" in run(line, status=2).err
    assert Path(source).read_bytes() == before


@pytest.mark.parametrize("output", ["real", "real/", "absent/../real", "alias"])
def test_a_folder_of_links_to_the_output(run, rng, output):
    proba = rng.random((4, 5, 6))
    save("real/a.npy", proba)
    symlink("real/a.npy", new("links/a.npy"))
    symlink("real", "alias")
    assert "is an input" in run(f"decide links -o {output}", status=2).err
    assert np.array_equal(np.load("real/a.npy"), proba)
