"""Each case is paired with its own mask, voxel by voxel, and a fault in a folder names its file."""

import gzip
import sys
from pathlib import Path

import nibabel
import numpy as np
import polars as pl
import pytest
from PIL import Image

import fbeta
from tests.io.masks.saving import AFFINE, PALETTE, load, new, save, softly

TUNE = "tune p --truth t --method empirical --zero-division 1"
DECIDE = "decide p --zero-division 1 -o out"


@pytest.fixture
def draw(rng):
    """Labels with no pattern, which agree with no flipped or transposed copy of themselves."""
    return lambda *shape, classes=3: rng.integers(classes, size=shape, dtype=np.uint8)


@pytest.fixture
def pictures(run, draw):
    cases = {name: draw(5, width) for name, width in zip("abc", (6, 7, 5), strict=True)}
    for name, labels in cases.items():
        save(f"p/{name}.npy", softly(labels))
        save(f"t/{name}.png", labels, palette=PALETTE)
    return cases


def tuned(run, flags=""):
    return run(f"{TUNE} {flags} --json").json


def truth_fits(run, flags=""):
    return tuned(run, flags)["tuning_score"] == 1


def notes(run, line):
    return "\n".join(run(f"{line} --json").json["notes"])


# Volumes.


def in_order(values, order):
    """A volume as nibabel itself turns it, whatever axes come before its three."""
    moved = np.moveaxis(values, (-3, -2, -1), (0, 1, 2))
    if order in ("ras", "sar"):
        moved = nibabel.as_closest_canonical(nibabel.Nifti1Image(moved, AFFINE)).get_fdata()
    if order in ("zyx", "sar"):
        moved = moved.swapaxes(0, 2)
    return np.moveaxis(moved, (0, 1, 2), (-3, -2, -1)).astype(values.dtype)


@pytest.mark.parametrize(
    ("shape", "suffix"), [((6, 6, 6), "npy"), ((4, 5, 6), "npz"), ((6, 1, 6), "npy")]
)
@pytest.mark.parametrize("order", ["xyz", "zyx", "ras", "sar"])
def test_arrays_lie_on_volumes_in_the_given_order(run, draw, shape, order, suffix):
    labels = draw(*shape)
    save(f"p/a.{suffix}", in_order(softly(labels), order))
    save("t/a.nii.gz", labels)
    assert truth_fits(run, f"--array-order {order}")
    run(f"{DECIDE} --like t --array-order {order}")
    assert np.array_equal(load("out/a.nii.gz"), labels)


@pytest.mark.parametrize("shape", [(6, 6, 6), (4, 5, 6)])
@pytest.mark.parametrize("order", ["xyz", "zyx", "ras", "sar"])
def test_the_segmentation_beside_an_array_shows_its_order(run, draw, shape, order):
    labels = draw(*shape)
    save("p/a.npz", in_order(softly(labels), order))
    save("p/a.nii.gz", np.uint8([7, 0, 3])[labels])
    stored = nibabel.Nifti1Image(labels, AFFINE).as_reoriented([[1, -1], [2, 1], [0, 1]])
    nibabel.save(stored, new("t/a.nii.gz"))
    assert truth_fits(run)
    run(f"{DECIDE} --like t")
    assert np.array_equal(load("out/a.nii.gz"), stored.dataobj)
    assert np.allclose(nibabel.load("out/a.nii.gz").affine, stored.affine)


def test_an_array_of_truth_finds_its_place_on_a_volume(run, draw):
    labels = draw(6, 6, 6)
    save("p/a.nii", np.moveaxis(softly(labels), 0, -1))
    save("t/a.npy", in_order(labels, "sar"))
    assert truth_fits(run, "--array-order sar -o rule.json")
    assert fbeta.load("rule.json").class_axis == -1


@pytest.mark.parametrize("key", ["probabilities", "softmax"])
def test_nnunet_output_keeps_its_header(run, draw, key):
    labels = draw(6, 6, 6)
    save("p/a.npz", in_order(softly(labels), "zyx").astype(np.float16), key)
    image = nibabel.Nifti1Image(labels, AFFINE)
    image.set_qform(np.diag([0.8, 1.2, 2.5, 1]), code=1)
    image.header["descrip"] = b"a scan"
    nibabel.save(image, "p/a.nii.gz")
    Path("p/a.pkl").write_bytes(b"not even a pickle")
    Path("p/plans.json").write_text("{}")
    run(DECIDE)
    assert [path.name for path in Path("out").iterdir()] == ["a.nii.gz"]
    assert nibabel.load("out/a.nii.gz").header == nibabel.load("p/a.nii.gz").header
    assert np.array_equal(load("out/a.nii.gz"), labels)
    assert run("score p --truth out --json").json["score"] == 1


def test_a_cropped_softmax_is_refused(run, draw):
    labels = draw(4, 5, 6)
    save("p/a.npz", in_order(softly(labels), "zyx")[:, 1:], "softmax")
    save("p/a.nii.gz", labels)
    refusal = run(DECIDE, 2).err
    assert "a.nii.gz has the shape" in refusal
    assert "version 1 of nnU-Net crops" in refusal


def test_overlapping_channels_go_last_in_a_volume(run, draw):
    masks = draw(2, 4, 5, 6, classes=2)
    save("p/a.npz", in_order(0.98 * masks + 0.01, "zyx"))
    save("p/a.nii.gz", np.where(masks[1], 2, masks[0]))
    run(DECIDE)
    assert np.array_equal(load("out/a.nii.gz"), np.moveaxis(masks, 0, -1))
    Path("out").rename("t")
    assert truth_fits(run)
    assert "a mask needs a channel for each" in run("tune p --truth p/*.nii.gz", 2).err


def test_scaled_volumes_are_read_and_the_scaling_is_not_inherited(run, draw):
    labels = draw(4, 5, 6)
    volumes = {"p/a.nii": np.moveaxis(softly(labels), 0, -1), "t/a.nii": np.float32(labels)}
    for name, values in volumes.items():
        header = nibabel.Nifti2Header(endianness=">")
        nibabel.save(nibabel.Nifti2Image(values, AFFINE, header, dtype=np.int16), new(name))
    assert truth_fits(run)
    run(DECIDE)
    image = nibabel.load("out/a.nii")
    assert isinstance(image, nibabel.Nifti2Image)
    assert image.get_data_dtype().itemsize == 1
    assert np.allclose(image.affine, AFFINE)
    assert np.array_equal(image.get_fdata(), labels)


# Pictures.


def test_nnunet_pictures_have_a_spare_axis(run, draw):
    labels = draw(4, 6)
    save("p/a.npz", softly(labels)[:, None])
    save("t/a.png", labels)
    assert truth_fits(run)
    run(DECIDE)
    assert np.array_equal(load("out/a.png"), labels)


@pytest.mark.parametrize(
    ("mode", "positive", "written"),
    [("1", 1, "1"), ("L", 1, "L"), ("L", 255, "L"), ("I;16", 1, "I;16"), ("P", 1, "L")]
    + [(grey, 255, "L") for grey in ("LA", "RGB", "RGBA")],
)
def test_binary_pictures_of_every_kind(run, draw, mode, positive, written):
    truth = draw(4, 6, classes=2)
    save("p/a.npy", np.where(truth, 0.9, 0.1))
    image = Image.fromarray(truth > 0 if mode == "1" else np.uint8(truth * positive))
    image.convert(mode).save(new("t/a.png"))
    printed = tuned(run)
    assert (printed["tuning_score"], printed["labels"]) == (1, [0, positive])
    run(f"{DECIDE} --like t")
    with Image.open("out/a.png") as result:
        assert result.mode == written
        assert np.array_equal(result, truth * positive)


def test_one_picture_lends_its_palette_to_all(run, pictures):
    save("short.png", np.zeros((2, 2)), palette=PALETTE[:6])
    run(f"{DECIDE} --like short.png")
    for name, labels in pictures.items():
        with Image.open(f"out/{name}.png") as image:
            assert image.getpalette()[:6] == PALETTE[:6]
            assert np.array_equal(image, labels)


def test_white_is_a_class_or_void(run, draw):
    labels = draw(4, 6, classes=2)
    save("p/a.npy", softly(labels, classes=2))
    save("t/a.png", 255 * labels)
    assert tuned(run)["labels"] == [0, 255]
    assert tuned(run, "--ignore-index 255")["labels"] == [0, 1]


def test_predictions_are_read_in_the_labels_of_the_truth(run):
    save("p/a.png", [[255, 0, 255]] * 2)
    save("t/a.png", [[1, 0, 255]] * 2)
    assert "a.png has the label 255" in run("score p --truth t --classes 0,1", 2).err
    assert run("score p --truth t --ignore-index 255 --json").json["score"] == 1


def test_the_classes_of_masks_are_those_of_all_cases(run):
    for name, label in zip("abc", (1, 4, 2), strict=True):
        save(f"p/{name}.png", [[0, label]] * 2)
        save(f"t/{name}.png", [[255, label]] * 2)
    printed = run("score p --truth t --ignore-index 255 --json").json
    assert list(printed["class_scores"]) == ["0", "1", "2", "4"]
    assert "never predicted: pass --ignore-index 255" in run("score p --truth t", 2).err


# Axes.


@pytest.mark.parametrize(
    ("shape", "flags", "sets"),
    [
        ((4, 6), "--logits", {"axis": (1, 2), "logits": True}),
        ((4, 5, 6), "", {"axis": (1, 2, 3)}),
        ((4, 5, 6), "--axis 2,3", {"axis": (2, 3)}),
        ((4, 5, 6), "--class-axis 3 --logits", {"axis": (1, 2), "class_axis": 3, "logits": True}),
        ((2, 4, 5, 6), "", {"axis": (2, 3, 4)}),
    ],
)
def test_axes_count_as_if_the_cases_were_stacked(run, rng, shape, flags, sets):
    scores = rng.normal(size=shape) if "logits" in sets else rng.random(shape)
    save("p/a.npy", scores)
    printed = run(f"decide p {flags} --zero-division 1 --json").json
    assert printed["expected"] == fbeta.decide(scores[None], zero_division=1, **sets).expected


def test_classes_are_found_at_either_end_of_a_cube(run, draw):
    labels = draw(3, 3)
    p = softly(labels)
    save("t/a.png", labels)
    for values, class_axis in (p, 1), (p[None], 2), (np.moveaxis(p, 0, -1), -1):
        save("p/a.npy", values)
        assert f"(--class-axis {class_axis})" in notes(run, TUNE)
    save("p/a.npy", np.log(p))
    for line in DECIDE, TUNE:
        assert "logits do not show what its axes are" in run(f"{line} --logits", 2).err


def test_one_hot_truth_is_not_taken_for_a_volume(run, draw):
    labels = draw(4, 5)
    save("p/a.npy", softly(labels))
    save("t/a.npy", np.moveaxis(np.eye(3)[labels], -1, 0))
    assert "a mask holds each pixel's class" in run(TUNE, 2).err
    assert truth_fits(run, "--axis -2,-1")


# Names.


@pytest.mark.parametrize(("ours", "theirs"), [("_prob", "_gt_mask"), ("", ".label"), ("", "_0000")])
def test_names_may_differ_by_an_ending(run, draw, ours, theirs):
    for name in ("case_1", "case_11"):
        labels = draw(4, 5)
        save(f"p/{name}{ours}.npy", softly(labels))
        save(f"t/{name}{theirs}.png", labels)
    assert truth_fits(run)


def test_truth_without_scores_may_be_left_out(run, pictures):
    Path("p/b.npy").unlink()
    assert truth_fits(run, "--ignore-unscored")
    assert "left out 1 file" in notes(run, f"{TUNE} --ignore-unscored")


def test_scores_and_truth_may_share_an_archive(run, draw):
    labels = draw(4, 5)
    np.savez(new("p/a.npz"), probs=softly(labels), mask=labels, image=draw(4, 5))
    assert run("tune p --method empirical --json").json["tuning_score"] == 1


def test_what_counts_as_a_folder_of_cases(run, pictures):
    Path("p/._a.npy").write_text("a Mac's fork")
    assert "3 cases" in notes(run, "decide p")
    assert "2 cases" in notes(run, "decide p/[ab].npy")
    assert "1 case" in notes(run, "score t/a.png --truth t/a.png")
    assert "1 case" in notes(run, "decide p/a.npy --like t/a.png -o out")
    assert "say what a set is" in run("decide p/a.npy", 2).err
    pl.DataFrame({"score": [0.9]}).write_parquet(new("p/day=1/part.parquet"))
    assert "Selected     1 of 1" in run("decide p").out


# Faults.


def cut_short(name):
    Path(name).write_bytes(Path(name).read_bytes()[:-30])


def as_colour(name):
    with Image.open(name) as image:
        image.convert("RGB").save(name)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda: Path("t/b.png").unlink(), "the case 'b' is not in t"),
        (lambda: Path("p/b.npy").unlink(), "b.png has no partner"),
        (lambda: save("t/b.png", np.zeros((7, 5))), "b.png has the shape (7, 5)"),
        (lambda: save("t/b.png", np.full((5, 7), 255)), "b.png has the label 255"),
        (lambda: save("t/b.nii", np.zeros((5, 7))), "both the case 'b'"),
        (lambda: save("p/b.npy", np.zeros((4, 5, 7))), "same number of classes"),
        (lambda: save("p/b.npy", np.zeros((5, 7))), "same number of axes"),
        (lambda: save("p/b.npy", np.zeros((3, 0, 7))), "b.npy has no pixels"),
        (lambda: save("p/b.npy", np.array([{}])), "it holds object"),
        (lambda: save("p/b.npy", ["a"]), "b.npy cannot be read as an array"),
        (lambda: save("p/d.png", np.zeros((5, 7))), "d.png has no array of probabilities"),
        (lambda: save("p/a.png", np.zeros((5, 6))), "b.npy has no segmentation beside it"),
        (lambda: cut_short("p/b.npy"), "too short for its shape"),
        (lambda: cut_short("t/b.png"), "b.png cannot be read"),
        (lambda: Path("t/b.png").write_text("words"), "b.png is damaged"),
        (lambda: as_colour("t/b.png"), "b.png cannot be read: it is in colour"),
    ],
)
def test_a_fault_names_its_case(run, pictures, spoil, message):
    spoil()
    assert message in run(TUNE, 2).err


@pytest.mark.parametrize("suffix", ["nii", "nii.gz"])
def test_damaged_volumes(run, draw, suffix):
    labels = draw(6, 7, 8)
    save("p/a.npy", softly(labels))
    save(f"t/a.{suffix}", labels)
    cut_short(f"t/a.{suffix}")
    assert "cannot be read as a NIfTI file" in run(TUNE, 2).err
    save(f"t/a.{suffix}", labels / 3)
    assert "but a mask holds whole numbers" in run(TUNE, 2).err


def test_a_small_volume_cannot_claim_much_memory(run):
    header = nibabel.Nifti1Header()
    header.set_data_shape((2000, 2000, 2000))
    Path(new("p/a.nii.gz")).write_bytes(gzip.compress(header.binaryblock + bytes(100)))
    assert "past the limit" in run(DECIDE, 2).err


@pytest.mark.parametrize("line", [TUNE, DECIDE])
def test_a_missing_extra_names_itself(run, pictures, monkeypatch, line):
    monkeypatch.setitem(sys.modules, "PIL.Image", None)
    assert "'images' extra" in run(line, 2).err
    assert not Path("out").exists()


@pytest.mark.parametrize("exists", [False, True])
def test_a_folder_appears_whole_or_not_at_all(run, pictures, exists):
    if exists:
        save("out/a.png", np.zeros((1, 1)))
    save("p/c.npy", np.full((3, 5, 5), np.nan))
    before = sorted(Path().rglob("*"))
    assert "c.npy must be finite" in run(DECIDE, 2).err
    assert sorted(Path().rglob("*")) == before
    assert not exists or load("out/a.png").shape == (1, 1)
    save("p/c.npy", softly(pictures["c"]))
    run(DECIDE)
    assert sorted(path.name for path in Path("out").iterdir()) == ["a.png", "b.png", "c.png"]


@pytest.mark.parametrize(
    ("output", "message"),
    [
        ("t", "is an input"),
        ("p", "holds other files"),
        (".", "holds other files"),
        ("out.npy", "-o names a folder"),
        ("-", "-o names a folder"),
        ("no/such", "does not exist"),
    ],
)
def test_where_masks_do_not_go(run, pictures, output, message):
    assert message in run(f"decide p --like t -o {output}", 2).err
