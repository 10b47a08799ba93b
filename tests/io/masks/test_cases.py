import gzip
import re
import sys
from pathlib import Path

import nibabel
import numpy as np
import polars as pl
import pytest
from PIL import Image

from fbeta._core.messages import MissingExtraError
from fbeta._io.masks.case_folder import open_labelled, open_predictions, open_scores
from fbeta._io.masks.mask_writing import writing_masks
from fbeta._io.masks.pairing import holds_cases
from tests.io.helpers import options
from tests.io.masks.saving import AFFINE, PALETTE, draw_case, load, new, save


def labelled(**flags):
    return open_labelled(options("p", "t", **flags))


def predicted(**flags):
    return open_predictions(options("m", "t", **flags), None)


def write_likeliest(output="out", **flags):
    folder = open_scores(options("p", **flags))
    with writing_masks(folder, output) as write:
        for case in folder.cases:
            values = case.read_scores()
            axis = folder.axes.class_axis
            write(case, values > 0.5 if axis is None else values.argmax(axis))


@pytest.fixture
def pictures(rng):
    cases = {name: draw_case(rng, (5, width)) for name, width in zip("abc", (6, 7, 5), strict=True)}
    for name, (truth, p) in cases.items():
        save(f"p/{name}.npy", p)
        save(f"t/{name}.png", truth, palette=PALETTE)
    return cases


def in_order(values, order):
    """A volume as nibabel itself turns it, whatever axes come before its three."""
    moved = np.moveaxis(values, (-3, -2, -1), (0, 1, 2))
    if order in ("ras", "sar"):
        moved = nibabel.as_closest_canonical(nibabel.Nifti1Image(moved, AFFINE)).get_fdata()
    if order in ("zyx", "sar"):
        moved = moved.swapaxes(0, 2)
    return np.moveaxis(moved, (0, 1, 2), (-3, -2, -1)).astype(values.dtype)


@pytest.mark.parametrize("shape", [(6, 6, 6), (4, 5, 6), (6, 1, 6)])
@pytest.mark.parametrize("order", ["xyz", "zyx", "ras", "sar"])
@pytest.mark.parametrize("suffix", ["npy", "npz"])
def test_arrays_lie_on_volumes_in_the_given_order(rng, shape, order, suffix):
    truth, p = draw_case(rng, shape)
    save(f"p/a.{suffix}", in_order(p, order))
    save("t/a.nii.gz", truth)
    (case,) = labelled(array_order=order).cases
    assert np.array_equal(case.read_truth()[0], in_order(truth, order))
    write_likeliest(like="t", array_order=order)
    assert np.array_equal(load("out/a.nii.gz"), p.argmax(0))


@pytest.mark.parametrize("shape", [(6, 6, 6), (4, 5, 6)])
@pytest.mark.parametrize("order", ["xyz", "zyx", "ras", "sar"])
def test_the_segmentation_beside_an_array_shows_its_order(rng, shape, order):
    truth, p = draw_case(rng, shape)
    save("p/a.npz", in_order(p, order))
    save("p/a.nii.gz", np.uint8([7, 0, 3])[p.argmax(0)])
    stored = nibabel.Nifti1Image(truth, AFFINE).as_reoriented([[1, -1], [2, 1], [0, 1]])
    nibabel.save(stored, new("t/a.nii.gz"))
    assert np.array_equal(labelled().cases[0].read_truth()[0], in_order(truth, order))
    write_likeliest(like="t")
    assert score_of_volumes("out", p.argmax(0)) == 1


def score_of_volumes(folder, labels):
    """The share of voxels that agree, once nibabel has turned both to face one way."""
    ours = nibabel.load(f"{folder}/a.nii.gz")
    theirs = nibabel.Nifti1Image(np.uint8(labels), AFFINE)
    return np.mean(np.equal(*(nibabel.as_closest_canonical(v).get_fdata() for v in (ours, theirs))))


def test_an_array_of_truth_finds_its_place_on_a_volume(rng):
    truth, p = draw_case(rng, (6, 6, 6))
    save("p/a.nii", np.moveaxis(p, 0, -1))
    save("t/a.npy", in_order(truth, "sar"))
    folder = labelled(array_order="sar")
    assert (folder.keywords["class_axis"], folder.keywords["axis"]) == (-1, (-4, -3, -2))
    assert np.array_equal(folder.cases[0].read_truth()[0], truth)


@pytest.mark.parametrize("key", ["probabilities", "softmax"])
def test_nnunet_output_keeps_its_header(rng, key):
    _, p = draw_case(rng, (6, 6, 6))
    save("p/a.npz", in_order(p, "zyx").astype(np.float16), key)
    image = nibabel.Nifti1Image(p.argmax(0).astype(np.uint8), AFFINE)
    image.set_qform(np.diag([0.8, 1.2, 2.5, 1]), code=1)
    image.header["descrip"] = b"a scan"
    nibabel.save(image, "p/a.nii.gz")
    Path("p/a.pkl").write_bytes(b"not even a pickle")
    Path("p/plans.json").write_text("{}")
    write_likeliest()
    assert [path.name for path in Path("out").iterdir()] == ["a.nii.gz"]
    assert nibabel.load("out/a.nii.gz").header == nibabel.load("p/a.nii.gz").header
    assert np.array_equal(load("out/a.nii.gz"), p.astype(np.float16).argmax(0))
    assert open_predictions(options("p", "out"), None).cases[0].file.path.name == "a.nii.gz"


def test_nnunet_pictures_have_a_spare_axis(rng):
    truth, p = draw_case(rng, (4, 6))
    save("p/a.npz", p[:, None])
    save("t/a.png", truth)
    assert np.array_equal(labelled().cases[0].read_truth(), truth[None, None])
    write_likeliest()
    assert np.array_equal(load("out/a.png"), p.argmax(0))


def test_a_cropped_softmax_is_refused(rng):
    truth, p = draw_case(rng, (4, 5, 6))
    save("p/a.npz", in_order(p, "zyx")[:, 1:], "softmax")
    save("p/a.nii.gz", truth)
    with pytest.raises(ValueError, match=r"a\.nii\.gz has the shape .* version 1 of nnU-Net crops"):
        open_scores(options("p"))


def test_overlapping_channels_go_last_in_a_volume(rng):
    p = rng.random((2, 4, 5, 6))
    save("p/a.npz", in_order(p, "zyx"))
    save("p/a.nii.gz", np.uint8(np.where(p[1] > 0.5, 2, p[0] > 0.5)))
    write_likeliest()
    assert np.array_equal(load("out/a.nii.gz"), np.moveaxis(p > 0.5, 0, -1))
    folder = open_labelled(options("p", "out"))
    assert folder.keywords["axis"] == (-3, -2, -1)
    assert np.array_equal(folder.cases[0].read_truth()[0], in_order(p, "zyx") > 0.5)
    with pytest.raises(ValueError, match="a mask needs a channel for each"):
        open_labelled(options("p", "p/*.nii.gz"))


def test_scaled_volumes_are_read_and_the_scaling_is_not_inherited(rng):
    truth, p = draw_case(rng, (4, 5, 6))
    for name, values in {"p/a.nii": np.moveaxis(p, 0, -1), "t/a.nii": np.float32(truth)}.items():
        header = nibabel.Nifti2Header(endianness=">")
        nibabel.save(nibabel.Nifti2Image(values, AFFINE, header, dtype=np.int16), new(name))
    assert np.array_equal(labelled().cases[0].read_truth()[0], truth)
    write_likeliest()
    image = nibabel.load("out/a.nii")
    assert isinstance(image, nibabel.Nifti2Image)
    assert image.get_data_dtype().itemsize == 1
    assert np.allclose(image.affine, AFFINE)
    assert np.array_equal(image.get_fdata(), p.argmax(0))


@pytest.mark.parametrize(
    ("mode", "positive", "written"),
    [("1", 1, "1"), ("L", 1, "L"), ("L", 255, "L"), ("I;16", 1, "I;16"), ("P", 1, "L")]
    + [(grey, 255, "L") for grey in ("LA", "RGB", "RGBA")],
)
def test_binary_pictures_of_every_kind(rng, mode, positive, written):
    truth = rng.random((4, 6)) < 0.5
    save("p/a.npy", np.where(truth, 0.9, 0.1))
    image = Image.fromarray(truth if mode == "1" else np.uint8(truth * positive))
    image.convert(mode).save(new("t/a.png"))
    folder = labelled()
    assert folder.binary_labels == (0, positive)
    assert np.array_equal(folder.cases[0].read_truth()[0], truth)
    write_likeliest(like="t")
    with Image.open("out/a.png") as result:
        assert result.mode == written
        assert np.array_equal(result, truth * positive)


def test_one_picture_lends_its_palette_to_all(pictures):
    save("short.png", np.zeros((2, 2)), palette=PALETTE[:6])
    write_likeliest(like="short.png")
    for name, (_, p) in pictures.items():
        with Image.open(f"out/{name}.png") as image:
            assert image.getpalette()[:6] == PALETTE[:6]
            assert np.array_equal(image, p.argmax(0))


def test_white_is_a_class_or_void(rng):
    truth, p = draw_case(rng, (4, 6), classes=2)
    truth[0, 0] = 1
    save("p/a.npy", p)
    save("t/a.png", 255 * truth)
    assert labelled().classes == [0, 255]
    assert labelled(ignore_index=("255",)).classes == [0, 1]


def test_predictions_are_read_in_the_labels_of_the_truth():
    save("m/a.png", [[255, 0, 255]] * 2)
    save("t/a.png", [[1, 0, 255]] * 2)
    with pytest.raises(ValueError, match=r"a\.png has the label 255"):
        predicted(classes=("0", "1"))
    (case,) = predicted(ignore_index=("255",)).cases
    assert case.predictions[0].read().tolist() == [[[1, 0, 1]] * 2]


def test_the_classes_of_masks_are_those_of_all_cases():
    for name, label in zip("abc", (1, 4, 2), strict=True):
        save(f"m/{name}.png", [[0, label]] * 2)
        save(f"t/{name}.png", [[255, label]] * 2)
    assert predicted(ignore_index=("255",)).classes == [0, 1, 2, 4]
    with pytest.raises(ValueError, match=r"never predicted: pass --ignore-index 255"):
        predicted()


@pytest.mark.parametrize(
    ("shape", "flags", "class_axis", "axis"),
    [
        ((4, 6), {"logits": True}, None, (-2, -1)),
        ((4, 5, 6), {}, None, (-3, -2, -1)),
        ((4, 5, 6), {"axis": (2, 3)}, None, (-2, -1)),
        ((4, 5, 6), {"class_axis": 3, "logits": True}, 3, (-3, -2)),
        ((2, 4, 5, 6), {}, None, (-3, -2, -1)),
    ],
)
def test_axes_count_as_if_the_cases_were_stacked(rng, shape, flags, class_axis, axis):
    save("p/a.npy", rng.random(shape))
    keywords = open_scores(options("p", **flags)).keywords
    assert (keywords.get("class_axis"), keywords["axis"]) == (class_axis, axis)


def test_classes_are_found_at_either_end_of_a_cube(rng):
    truth, p = draw_case(rng, (3, 3))
    save("t/a.png", truth)
    for values, class_axis in (p, 1), (p[None], 2), (np.moveaxis(p, 0, -1), -1):
        save("p/a.npy", values)
        assert labelled().keywords["class_axis"] == class_axis
    save("p/a.npy", np.log(p))
    with pytest.raises(ValueError, match="logits do not show what its axes are"):
        open_scores(options("p", logits=True))
    with pytest.raises(ValueError, match="logits do not show what its axes are"):
        labelled(logits=True)


@pytest.mark.parametrize(("ours", "theirs"), [("_prob", "_gt_mask"), ("", ".label"), ("", "_0000")])
def test_names_may_differ_by_an_ending(rng, ours, theirs):
    for name in ("case_1", "case_11"):
        save(f"p/{name}{ours}.npy", rng.random((2, 3)))
        save(f"t/{name}{theirs}.png", np.zeros((2, 3)))
    found = [case.truth.placement.file.path.name for case in labelled().cases]
    assert sorted(found) == sorted(f"{name}{theirs}.png" for name in ("case_1", "case_11"))


def test_one_hot_truth_is_not_taken_for_a_volume(rng):
    truth, p = draw_case(rng, (4, 5))
    save("p/a.npy", p)
    save("t/a.npy", np.moveaxis(np.eye(3)[truth], -1, 0))
    with pytest.raises(ValueError, match="a mask holds each pixel's class"):
        labelled()
    assert labelled(axis=(-2, -1)).keywords == {"axis": (-2, -1)}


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
def test_a_fault_names_its_case_before_any_work(pictures, spoil, message):
    spoil()
    with pytest.raises(ValueError, match=re.escape(message)):
        labelled()


def test_truth_without_scores_may_be_left_out(pictures, caplog):
    Path("p/b.npy").unlink()
    assert [case.name for case in labelled(ignore_unscored=True).cases] == ["a", "c"]
    assert "left out 1 file" in caplog.text


@pytest.mark.parametrize("suffix", ["nii", "nii.gz"])
def test_damaged_volumes(rng, suffix):
    truth, p = draw_case(rng, (6, 7, 8))
    save("p/a.npy", p)
    save(f"t/a.{suffix}", truth)
    cut_short(f"t/a.{suffix}")
    with pytest.raises(ValueError, match="cannot be read as a NIfTI file"):
        labelled()
    save(f"t/a.{suffix}", p[0])
    with pytest.raises(ValueError, match="but a mask holds whole numbers"):
        labelled()


def test_a_small_volume_cannot_claim_much_memory():
    header = nibabel.Nifti1Header()
    header.set_data_shape((2000, 2000, 2000))
    Path(new("p/a.nii.gz")).write_bytes(gzip.compress(header.binaryblock + bytes(100)))
    with pytest.raises(ValueError, match="past the limit"):
        open_scores(options("p"))


def test_scores_and_truth_may_share_an_archive(rng):
    truth, p = draw_case(rng, (4, 5))
    np.savez(new("p/a.npz"), probs=p, mask=truth, image=p[0])
    (case,) = open_labelled(options("p")).cases
    assert np.array_equal(case.read_scores()[0], p)
    assert np.array_equal(case.read_truth()[0], truth)


def test_what_counts_as_a_folder_of_cases(pictures):
    Path("p/._a.npy").write_text("a Mac's fork")
    assert len(labelled().cases) == 3
    assert list(map(holds_cases, ["p", "p/[ab].npy", "p/a.npy", "x", "-"])) == [1, 1, 0, 0, 0]
    assert holds_cases("t/a.png")
    assert holds_cases("p/a.npy", "t/a.png")
    pl.DataFrame({"score": [0.5]}).write_parquet(new("p/day=1/part.parquet"))
    assert not holds_cases("p")


def test_a_missing_extra_names_itself(pictures, monkeypatch):
    monkeypatch.setitem(sys.modules, "PIL.Image", None)
    for work in (labelled, write_likeliest):
        with pytest.raises(MissingExtraError, match="'images' extra"):
            work()
    assert not Path("out").exists()


@pytest.mark.parametrize("exists", [False, True])
def test_a_folder_appears_whole_or_not_at_all(pictures, exists):
    if exists:
        save("out/a.png", np.zeros((1, 1)))
    before = sorted(Path().rglob("*"))
    folder = open_scores(options("p"))

    def fail_after_one():
        with writing_masks(folder, "out") as write:
            write(folder.cases[0], pictures["a"][0][None])
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fail_after_one()
    assert sorted(Path().rglob("*")) == before
    assert not exists or load("out/a.png").shape == (1, 1)
    write_likeliest()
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
def test_where_masks_do_not_go(pictures, output, message):
    with pytest.raises((ValueError, OSError), match=message):
        write_likeliest(output, like="t")
