"""The commands on folders of cases give what the library gives on a list of them."""

import re
import weakref
from pathlib import Path

import numpy as np
import pytest

import fbeta
from fbeta._io.masks.case_files import ArrayFile
from tests.io.masks.saving import PALETTE, draw_case, load, new, save

SETS = {"axis": (-2, -1), "zero_division": 1}
VOID = "--ignore-index 255 --zero-division 1"


@pytest.fixture
def cases(run, rng):
    """Truth and probabilities of different sizes, also in t/ and p/."""
    pairs = [draw_case(rng, (6, 5 + at % 3)) for at in range(8)]
    for at, (truth, p) in enumerate(pairs):
        truth[0, :2] = 255
        save(f"p/g{at // 2}_{at}.npy", p)
        save(f"t/g{at // 2}_{at}.png", truth, palette=PALETTE)
    return [list(side) for side in zip(*pairs, strict=True)]


def assert_masks(folder, expected):
    found = [load(str(path)) for path in sorted(Path(folder).iterdir())]
    assert [mask.tolist() for mask in found] == [np.asarray(mask).tolist() for mask in expected]


def test_decide_and_score(run, cases):
    truth, proba = cases
    decision = fbeta.decide(proba, class_axis=1, presence="peak", **SETS)
    printed = run("decide p --presence peak --zero-division 1 -o ours --json").json
    assert_masks("ours", decision.labels)
    assert printed["expected"] == pytest.approx(decision.expected)
    assert printed["set_keys"][:2] == ["g0_0", "g0_1"]

    likeliest = [p.argmax(0) for p in proba]
    for path, mask in zip(sorted(Path("t").iterdir()), likeliest, strict=True):
        save(f"plain/{path.stem}.npy", mask)
    for flags, convention in {
        "--zero-division 1": {"zero_division": 1},
        "--zero-division nan --ignore-class 0": {"zero_division": np.nan, "ignore_class": 0},
        "--ignore-empty": {"ignore_empty": True},
    }.items():
        keywords = {"axis": (-2, -1), "classes": [0, 1, 2], "ignore_index": 255, **convention}
        keywords["groups"] = np.arange(8) // 2
        line = f"score ours --truth t --ignore-index 255 --groups '^g.' {flags} --json"
        interval = fbeta.interval(truth, decision.labels, **keywords)
        printed = run(line).json
        assert (printed["score"], printed["low"]) == pytest.approx(
            (interval.estimate, interval.low)
        )
        paired = fbeta.compare(truth, decision.labels, likeliest, **keywords)
        assert run(f"{line} --against plain").json["difference"] == pytest.approx(paired.difference)


@pytest.mark.parametrize("method", ["expected", "empirical"])
def test_tune_and_apply(run, cases, method):
    truth, proba = cases
    flag = "" if method == "expected" else f"--method {method}"
    printed = run(f"tune p --truth t {VOID} {flag} -o rule.json --json").json
    assert any("held in memory" in note for note in printed["notes"]) == bool(flag)
    predicted = fbeta.load("rule.json").predict(proba)
    score = fbeta.score(truth, predicted, classes=[0, 1, 2], ignore_index=255, **SETS)
    assert printed["tuning_score"] == pytest.approx(score)
    run("apply rule.json p -o out --like t")
    assert_masks("out", predicted)


def test_binary_masks_come_out_in_the_levels_of_their_truth(run, rng):
    proba = rng.beta(0.4, 1, (6, 5, 7))
    truth = rng.random(proba.shape) < proba
    truth[0] = False
    for at in range(6):
        save(f"p/{at}.npy", proba[at])
        save(f"t/{at}.png", 255 * truth[at])
    run("tune p --truth t --zero-division 1 -o rule.json")
    run("apply rule.json p -o out")
    predicted = fbeta.load("rule.json").predict(proba)
    assert set(np.unique(predicted)) == {0, 255}
    assert_masks("out", predicted)
    score = run("score out --truth t --zero-division 1 --json").json["score"]
    assert score == pytest.approx(fbeta.score(truth, predicted > 0, **SETS))
    run("calibrate p --truth t -o calibration.json")
    assert fbeta.load("calibration.json").predict(proba) == pytest.approx(
        fbeta.calibrate(truth.ravel(), proba.ravel()).predict(proba)
    )


@pytest.fixture
def maps(run, rng):
    """Binary truth in t/, its probabilities in p/, and those of the background in q/."""
    proba = rng.beta(0.4, 1, (8, 12, 12)).round(2)
    for at, p in enumerate(proba):
        save(f"t/{at}.png", rng.random(p.shape) < p)
        save(f"p/{at}.npy", p)
        save(f"q/{at}.npy", 1 - p)
    return proba


@pytest.mark.parametrize("command", ["tune", "tune --method empirical", "evaluate", "calibrate"])
def test_maps_of_the_background_are_refused_and_then_turned(run, maps, command):
    line = f"{command} q --truth t -o turned.json"
    assert "pass --lower-is-positive" in run(line, status=2).err
    run(f"{line} --lower-is-positive")
    run(f"{command} p --truth t -o plain.json")
    turned, plain = (
        fbeta.load("turned.json").predict(1 - maps),
        fbeta.load("plain.json").predict(maps),
    )
    assert turned == pytest.approx(plain, abs=1e-6)
    run(f"{line} --no-lower-is-positive")


def test_a_floor_needs_no_method(run, maps):
    printed = run("tune p --truth t --min-recall 0.7 --json").json
    assert printed["recall"] > 0.7
    assert printed["certificate"]["confidence"] == 0.9


def test_calibrate_classes_that_come_last(run, cases):
    truth, proba = cases
    for path, p in zip(sorted(Path("p").iterdir()), proba, strict=True):
        np.save(path, np.moveaxis(p, 0, -1))
    run("calibrate p --truth t --ignore-index 255 -o calibration.json")
    y = np.concatenate([mask.ravel() for mask in truth])
    rows = np.concatenate([p.reshape(3, -1).T for p in proba])
    calibration = fbeta.calibrate(y[y < 255], rows[y < 255], class_axis=1)
    assert fbeta.load("calibration.json").predict(rows) == pytest.approx(calibration.predict(rows))
    run("decide p --calibration calibration.json --presence peak --zero-division 1 -o out")
    calibrated = [calibration.predict(p[None])[0] for p in proba]
    assert_masks("out", fbeta.decide(calibrated, class_axis=1, presence="peak", **SETS).labels)


def test_a_haze_is_left_empty_as_by_the_library(run, rng):
    proba = rng.random((3, 16, 16)) * 0.1
    proba[0, :4, :4] = 0.9
    for at, p in enumerate(proba):
        save(f"p/{at}.npy", p)
    run("decide p -o out")
    assert_masks("out", 255 * fbeta.decide(proba, axis=(-2, -1)).selected)
    assert run("decide p --json").json["set_counts"] == [16, 0, 0]


def test_presence_beside_each_case(run):
    for name, chance in ("a", 0.9), ("b", 0.1):
        np.savez(new(f"p/{name}.npz"), probs=np.full((2, 3), 0.8), present=chance)
    printed = run("decide p --presence present --zero-division 1 --json").json
    assert printed["set_counts"] == [6, 0]


def test_evaluate_shows_argmax_and_some_cases(run, cases):
    truth, proba = cases
    result = run(f"evaluate p --truth t {VOID} --report page.html -o rule.json")
    score = fbeta.score(
        truth, [p.argmax(0) for p in proba], classes=[0, 1, 2], ignore_index=255, **SETS
    )
    assert re.search(rf"default +{score:.4f} .* argmax", result.out)
    page = Path("page.html").read_text()
    assert len(re.findall(r'alt="Argmax, for g\d_\d"', page)) == 3
    assert fbeta.load("rule.json").class_axis == 1


@pytest.mark.parametrize(
    "line",
    [
        "decide p --presence peak --zero-division 1 -o out",
        f"tune p --truth t {VOID}",
        f"evaluate p --truth t {VOID} --report page.html",
    ],
)
def test_cases_are_not_kept(run, cases, monkeypatch, line):
    read = ArrayFile.read
    arrays = []
    alive = []

    def watched(file):
        alive.append(sum(array() is not None for array in arrays))
        values = read(file).copy()
        arrays.append(weakref.ref(values))
        return values

    monkeypatch.setattr(ArrayFile, "read", watched)
    run(line)
    assert len(arrays) >= 8
    assert max(alive) <= 2


def test_a_comparison_reads_each_prediction_only_to_check_and_to_count_it(run, cases, monkeypatch):
    for side in "ours", "theirs":
        for path, p in zip(sorted(Path("t").iterdir()), cases[1], strict=True):
            save(f"{side}/{path.stem}.npy", p.argmax(0))
    read = ArrayFile.read
    paths = []
    monkeypatch.setattr(ArrayFile, "read", lambda file: paths.append(file.path) or read(file))
    assert run(f"score ours --truth t {VOID} --against theirs --json").json["class_scores"]
    assert len(paths) == 2 * len(set(paths)) == 32


@pytest.mark.parametrize("line", ["decide p --presence peak -o out", f"tune p --truth t {VOID}"])
def test_a_bad_value_names_its_case_and_leaves_nothing(run, cases, line):
    proba = cases[1][5]
    proba[1, 2, 3] = np.nan
    save("p/g2_5.npy", proba)
    assert re.search(
        r"error: p.g2_5\.npy must be finite, but .*\[1, 2, 3\]", run(line, status=2).err
    )
    assert sorted(path.name for path in Path().iterdir()) == ["p", "t"]


def test_a_warning_is_given_for_the_first_case_only(run):
    for at in range(3):
        save(f"p/{at}.npy", np.full((3 + at, 4, 4), 0.001))
    assert run("decide p --axis -2,-1").err.count("more likely empty") == 1


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("decide p --by x", "--by does not apply to a folder"),
        ("decide p --lists -o out", "--lists is a table"),
        ("decide p --like t", "say where with -o"),
        ("decide p --axis 0,2,3", "0 is the cases themselves"),
        ("decide p --average micro", "leave out --average micro"),
        ("decide p --presence column", "--presence takes peak"),
        ("decide p --classes a,b,c", "masks hold numbers"),
        ("decide t", "has a palette, so it is a mask"),
        ("tune p", "give its folder with --truth"),
        ("tune p --truth t", "pass --ignore-index 255"),
        ("tune p --truth nowhere", "there is no .npy, .npz, NIfTI file or picture at nowhere"),
        (f"tune p --truth t {VOID} --groups x", "finds nothing in the name 'g0_0'"),
        (f"evaluate p --truth t {VOID} --min-recall 0.5", "use fbeta tune"),
        ("score p --truth t", "g0_0"),
    ],
)
def test_refusals(run, cases, line, message):
    assert message in run(line, status=2).err
