"""Masks as people save them give the right answer, or a refusal whose flags lead to it."""

import gzip
import io
import itertools
import re
import struct
import zlib
from pathlib import Path

import nibabel
import numpy as np
import pytest
from PIL import Image

import fbeta
from tests.io.masks.saving import AFFINE, draw_case, load, new, save, softly

LPS = np.diag([-1.0, -1, 1, 1])
SCORE = "score p --truth t"
SQUARE = np.zeros((16, 16), np.uint8)
SQUARE[4:12, 2:10] = 1
SHIFTED = np.roll(SQUARE, 2, axis=1)  # Its Dice with the square is 0.75.
THREE = SQUARE + SQUARE * SHIFTED
RIPPLE = np.arange(256, dtype=np.uint8).reshape(16, 16) % 4
VOLUME = np.zeros((12, 10, 8), np.uint8)
VOLUME[1:5, 1:4, 1:5] = 1
VOLUME[2:4, 2:3, 2:4] = 2
BLACK, WHITE, RED, GREEN = [0, 0, 0], [255, 255, 255], [255, 0, 0], [0, 255, 0]


def offered(run, line):
    """The flags of each answer that a refusal prints."""
    answers = run(line, status=2).err.strip().rpartition(": pass ")[2]
    return re.findall(r"(?:^| or )(--[^(]*) \([^)]*\)", answers)


def followed(run, line, choice=0):
    return run(f"{line} {offered(run, line)[choice]} --json").json


def score(run, flags=""):
    return run(f"{SCORE} {flags} --json").json["score"]


# Formats.


@pytest.mark.parametrize("positive", [1, 255])
@pytest.mark.parametrize("suffix", ["png", "gif", "tif", "TIFF", "bmp"])
def test_pictures_are_read_and_written(run, suffix, positive):
    save("p/a.npy", SHIFTED)
    save(f"t/a.{suffix}", SQUARE * positive)
    assert score(run) == 0.75
    save("p/a.npy", SHIFTED * 0.9)
    run("decide p --like t -o out")
    with Image.open(f"out/a.{suffix.lower()}") as written:
        assert np.array_equal(written.convert("L"), SHIFTED * positive)


def test_a_tiff_of_many_pages_is_a_volume(run):
    first, *rest = map(Image.fromarray, VOLUME)
    first.save(new("t/a.tif"), save_all=True, append_images=rest)
    save("p/a.npy", softly(VOLUME))
    run("decide p --like t -o out")
    save("p/a.npy", VOLUME)
    assert score(run) == run("score p --truth out --json").json["score"] == 1


@pytest.mark.parametrize("writer", [{270: "ImageJ=1.54"}, {305: "tifffile.py"}, {}])
def test_a_tiff_that_shows_zero_as_white(run, writer):
    shown = Image.fromarray(255 * (1 - SQUARE))  # Pillow stores the opposite, as the tag asks.
    shown.save(new("t/a.tif"), tiffinfo={262: 0, **writer})
    save("p/a.png", SQUARE if writer else 1 - SQUARE)
    assert score(run) == 1


def test_an_animation_is_refused(run):
    first, second = map(Image.fromarray, (SQUARE * 255, SHIFTED * 255))
    first.save(new("t/a.gif"), save_all=True, append_images=[second])
    save("p/a.png", SQUARE)
    assert "a.gif cannot be read: its frames" in run(SCORE, status=2).err


@pytest.mark.parametrize("bits", [2, 4])
def test_labels_of_few_bits_are_not_stretched(run, bits):
    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    rows = np.packbits(
        np.unpackbits(THREE[..., None], axis=-1)[..., -bits:].reshape(16, -1), axis=1
    )
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 16, 16, bits, 0, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows)))
    Path(new("t/a.png")).write_bytes(b"\x89PNG\r\n\x1a\n" + header + pixels + chunk(b"IEND", b""))
    save("p/a.png", THREE)
    assert score(run) == 1


@pytest.mark.parametrize(
    ("ours", "theirs"), [("nii.gz", "nii"), ("png", "gif"), ("npy", "png"), ("tif", "npy")]
)
def test_one_pair_of_files(run, ours, theirs):
    save(f"predicted.{ours}", SHIFTED)
    save(f"reference.{theirs}", SQUARE)
    assert run(f"score predicted.{ours} --truth reference.{theirs} --json").json["score"] == 0.75


def test_one_file_gets_one_mask(run):
    save("p.nii.gz", np.moveaxis(softly(VOLUME), 0, -1))
    run("decide p.nii.gz -o mask.nii.gz")
    assert np.array_equal(load("mask.nii.gz"), VOLUME)
    assert "end -o in .nii.gz" in run("decide p.nii.gz -o mask.png", status=2).err


@pytest.mark.parametrize("pattern", ["", "/*/*"])
def test_a_folder_for_each_video(run, pattern):
    for video, frame in itertools.product("ab", ("00000", "00001")):
        save(f"p/{video}/{frame}.npy", 0.9 * (SQUARE if video == "a" else SHIFTED))
        save(f"t/{video}/{frame}.png", SQUARE)
    for _ in range(2):
        run(f"decide p{pattern} -o out")
    assert np.array_equal(load("out/b/00001.png"), 255 * SHIFTED)
    printed = run(f"score out{pattern} --truth t --json").json
    assert printed["score"] == 0.875
    assert any("2 groups" in note for note in printed["notes"])


def test_five_axes_give_a_mask_of_three(run):
    save("p/a.nii.gz", np.moveaxis(softly(VOLUME), 0, -1)[:, :, :, None])
    run("decide p -o out --zero-division 1")
    assert np.array_equal(load("out/a.nii.gz"), VOLUME)


def test_labels_stored_with_a_slope(run, rng):
    labels = rng.integers(14, size=(12, 10, 8), dtype=np.uint8)
    save("p/a.nii.gz", labels)
    nibabel.save(nibabel.Nifti1Image(np.float32(labels), AFFINE, dtype="u1"), new("t/a.nii.gz"))
    assert score(run) == 1


@pytest.mark.parametrize("suffix", ["nii.gz", "npz", "png"])
def test_damage_that_only_a_checksum_shows(run, rng, suffix):
    mask = np.uint8(rng.random((160, 160)) < 0.3)
    stored = io.BytesIO()
    if suffix == "npz":
        np.savez(stored, mask)
    elif suffix == "png":
        Image.fromarray(mask).save(stored, "PNG", compress_level=0)
    else:
        stored.write(gzip.compress(nibabel.Nifti1Image(mask, AFFINE).to_bytes(), 0))
    content = bytearray(stored.getvalue())
    content[5000:9000] = bytes(4000)
    Path(new(f"p/a.{suffix}")).write_bytes(content)
    save(f"t/a.{suffix}", mask)
    assert f"a.{suffix}" in run(SCORE, status=2).err


# Palettes.


@pytest.mark.parametrize("bright", [WHITE, RED])
@pytest.mark.parametrize("suffix", ["png", "gif"])
def test_black_and_white_in_either_order(run, suffix, bright):
    save(f"t/a.{suffix}", 1 - SQUARE, palette=bright + BLACK)
    save("p/a.png", SHIFTED, palette=BLACK + WHITE)
    assert score(run) == 0.75
    save("p/a.png", SHIFTED)
    assert followed(run, SCORE)["score"] == 0.75
    save("p/a.png", 1 - SHIFTED)
    assert followed(run, SCORE, 1)["score"] == pytest.approx(176 / 192)


@pytest.mark.parametrize("palette", [None, BLACK + GREEN + WHITE, [0] * 3 + [127] * 3 + WHITE])
def test_indices_are_labels_whatever_their_colours(run, palette):
    save("t/a.png", THREE, palette=BLACK + RED + [0, 0, 255])
    save("p/a.png", THREE, palette=palette)
    assert score(run) == 1


@pytest.mark.parametrize("flags", ["", "--binarize 1"])
@pytest.mark.parametrize("odd", ["p/a.png", "t/b.png"])
def test_colours_in_another_order_are_refused(run, odd, flags):
    for name in "p/a", "p/b", "t/a", "t/b":
        save(f"{name}.png", THREE, palette=BLACK + RED + GREEN)
    save(odd, 2 - THREE, palette=GREEN + RED + BLACK)
    refusal = run(f"{SCORE} {flags}", status=2).err
    assert "mask.convert('RGB').quantize(palette=first, dither=0)" in refusal
    with Image.open("t/a.png") as first, Image.open(odd) as mask:
        mask.convert("RGB").quantize(palette=first, dither=0).save(odd)
    assert score(run, flags) == 1

    save(odd, THREE, palette=GREEN + RED + BLACK)
    assert "Image.fromarray(numpy.array(mask))" in run(f"{SCORE} {flags}", status=2).err
    with Image.open(odd) as mask:
        Image.fromarray(np.array(mask)).save(odd)
    assert score(run, flags) == 1


# Grey levels, and other labels that are no classes.


def resized(mask):
    return np.asarray(Image.fromarray(mask).resize((37, 37), Image.Resampling.BILINEAR))


GREYS = {
    "rippled": np.where(SQUARE, 255 - RIPPLE, RIPPLE),
    "resized": resized(255 * SQUARE),
    "in 16 bits": np.uint16(resized(255 * SQUARE)) * 257,
    "with one grey": np.where(SQUARE, 255, 64 * SHIFTED),
}


@pytest.mark.parametrize("grey", GREYS.values(), ids=GREYS)
@pytest.mark.parametrize("positive", [1, 255])
def test_grey_truth_is_cut(run, grey, positive):
    bright = grey > grey.max() / 2
    predicted = np.roll(bright, 2, axis=1)
    save("t/a.png", grey)
    save("p/a.png", predicted * positive)
    assert followed(run, SCORE)["score"] == pytest.approx(
        fbeta.score(bright, predicted, average="micro")
    )
    save("scores/a.npy", 0.9 * bright)
    line = "tune scores --truth t --method empirical"
    assert followed(run, line)["tuning_score"] == 1


def test_grey_predictions_are_cut(run):
    grey = GREYS["resized"]
    save("p/a.png", grey)
    for truth in grey, (grey > 127) * 255, grey > 127:
        save("t/a.png", truth)
        assert followed(run, SCORE)["score"] == 1


def test_ripples_only_in_the_dark(run):
    save("t/a.png", np.where(SQUARE, 255, RIPPLE))
    save("p/a.png", 255 * SHIFTED)
    assert followed(run, SCORE)["score"] == 0.75


def test_jpeg_masks(run):
    save("t/a.jpg", 255 * SQUARE)
    save("p/a.png", 255 * SHIFTED)
    assert followed(run, SCORE)["score"] == 0.75


@pytest.mark.parametrize(
    ("truth", "predicted", "choice", "flags"),
    [
        (np.where(SQUARE < SHIFTED, 255, SQUARE), SHIFTED, 0, "--ignore-index 255"),
        (np.where(SQUARE < SHIFTED, 255, SQUARE), 255 * SHIFTED, 0, "--ignore-index 255"),
        (np.where(SQUARE < SHIFTED, 128, 255 * SQUARE), 255 * SHIFTED, 1, "--ignore-index 128"),
        (np.where(THREE == 2, -100, np.int8(THREE)), SQUARE, 0, "--ignore-index -100"),
        (38 * SQUARE, 255 * SQUARE, 0, "--binarize 38"),
        (38 * SQUARE, SQUARE, 0, "--binarize 38"),
        (THREE, 255 * SQUARE, 0, "--binarize 1"),
    ],
)
def test_labels_that_are_no_classes(run, truth, predicted, choice, flags):
    save("t/a.npy", truth)
    save("p/a.npy", predicted)
    assert offered(run, SCORE)[choice] == flags
    kept = np.isin(truth, [int(flags.split()[1])] * ("ignore" in flags), invert=True)
    assert score(run, flags) == pytest.approx(fbeta.score(truth[kept] > 0, predicted[kept] > 0))


def test_masks_that_say_one_beside_masks_that_say_white(run):
    for name, positive in ("a", 1), ("b", 255):
        save(f"t/{name}.png", SQUARE)
        save(f"p/{name}.png", positive * SHIFTED)
    assert followed(run, SCORE)["score"] == 0.75


def test_classes_that_are_spread_over_the_greys(run):
    save("t/a.png", np.uint8([0, 128, 255])[THREE])
    save("p/a.png", np.uint8([0, 128, 255])[THREE])
    assert list(run(f"{SCORE} --json").json["class_scores"]) == ["0", "128", "255"]
    save("scores/a.npy", softly(THREE))
    assert followed(run, "tune scores --truth t --method empirical")["tuning_score"] == 1
    save("p/a.png", THREE)
    assert "number them alike" in run(SCORE, status=2).err
    for side in "pt":
        save(f"{side}/a.png", 80 * RIPPLE)
    assert list(followed(run, SCORE, -1)["class_scores"]) == ["0", "80", "160", "240"]


def test_several_void_labels(run):
    truth = np.uint8([[7, 7, 8, 8], [7, 7, 8, 8], [1, 1, 3, 3]])
    save("t/a.png", truth)
    save("p/a.png", truth.clip(7))
    assert score(run, "--ignore-index 1 --ignore-index 3") == 1
    assert followed(run, f"{SCORE} --classes 7,8")["score"] == 1


def test_a_level_that_nothing_reaches_is_refused(run):
    save("t/a.png", 38 * SQUARE)
    save("p/a.png", 255 * SQUARE)
    assert "no mask in t exceeds 38" in run(f"{SCORE} --binarize 128", status=2).err


@pytest.mark.parametrize("axis", [0, -1])
def test_the_background_channel_of_one_hot_masks_is_left_out(run, axis):
    for side, labels in ("t", THREE), ("p", np.roll(THREE, 1, axis=0)):
        save(f"{side}/a.npy", np.moveaxis(np.eye(3, dtype=np.uint8)[labels], -1, axis))
    printed = run(f"{SCORE} --ignore-class 0 --json").json
    assert printed["class_scores"] == {"1": 0.875, "2": 0.875}
    assert printed["score"] == 0.875


# Probabilities as integers.


@pytest.mark.parametrize(
    ("suffix", "dtype"), [("png", "u1"), ("png", "u2"), ("npy", "u1"), ("nii.gz", "u1")]
)
def test_integers_are_divided_by_their_maximum(run, suffix, dtype):
    most = np.iinfo(dtype).max
    stored = ((0.9 * SQUARE + RIPPLE / 100) * most).astype(dtype)
    save(f"p/a.{suffix}", stored)
    save("floats/a.npy", stored / most)
    ours, theirs = (run(f"decide {name} --zero-division 1 --json").json for name in ("p", "floats"))
    assert ours["selected_count"] == 64
    assert ours["expected"] == pytest.approx(theirs["expected"])
    assert "leave out --logits" in run("decide p --logits", status=2).err


@pytest.mark.parametrize(("dtype", "peak"), [("u1", 12), ("u1", 31), ("u2", 300), ("u2", 5000)])
def test_faint_integers_are_divided_too(run, dtype, peak):
    save("p/a.png", SQUARE.astype(dtype) * peak)
    save("floats/a.npy", SQUARE * (peak / np.iinfo(dtype).max))
    ours, theirs = (run(f"decide {name} --zero-division 1 --json").json for name in ("p", "floats"))
    assert ours["expected"] == pytest.approx(theirs["expected"])


@pytest.mark.parametrize(("dtype", "peak"), [("u1", 2), ("u1", 100), ("u2", 255), ("i8", 255)])
def test_integers_on_another_scale_are_saved_as_floats(run, dtype, peak):
    np.save(new("p/a.npy"), SQUARE.astype(dtype) * peak)
    refusal = run("decide p", status=2).err
    assert "save the result as floats" in refusal
    assert "if these are masks, use fbeta score" in refusal
    np.save("p/a.npy", np.load("p/a.npy") / peak)
    assert run("decide p --json").json["selected_count"] == 64


def test_one_array_of_bytes_is_not_sent_to_logits(run):
    np.save("p.npy", 230 * SQUARE)
    refusal = run("decide p.npy --average micro", status=2).err
    assert "save the result as floats" in refusal
    assert "--logits" not in refusal


def test_a_rule_knows_the_scale_of_its_integers(run):
    save("p/a.png", 200 * SQUARE + RIPPLE)
    save("t/a.png", SQUARE)
    save("faint/a.png", RIPPLE)
    run("tune p --truth t --method empirical -o divided.json")
    fbeta.tune(SQUARE.ravel(), load("p/a.png").ravel()).save("raw.json")
    for rule, (folder, count) in itertools.product(
        ("divided", "raw"), {"p": 64, "faint": 0}.items()
    ):
        assert run(f"apply {rule}.json {folder} --json").json["selected_count"] == count


# Grids, and the order of an array's axes.


@pytest.mark.parametrize("axes", list(itertools.permutations(range(3))))
def test_volumes_that_differ_by_flips_and_swaps(run, axes):
    save("p/a.nii.gz", VOLUME)
    for signs in itertools.product((1, -1), repeat=3):
        stored = nibabel.Nifti1Image(VOLUME, AFFINE).as_reoriented(np.c_[axes, signs])
        nibabel.save(stored, new("t/a.nii.gz"))
        assert score(run) == 1


@pytest.mark.parametrize(
    "change",
    [
        nibabel.affines.from_matvec(np.eye(3), [0, 1, 0]),
        np.diag([1, 1, 1.1, 1]),
        np.diag([-1, 1, 1, 1]),
        nibabel.affines.from_matvec(nibabel.eulerangles.euler2mat(0.05)),
    ],
    ids=["shifted", "stretched", "mirrored elsewhere", "tilted"],
)
def test_other_grids_are_refused(run, change):
    save("p/a.nii.gz", VOLUME)
    save("t/a.nii.gz", VOLUME, affine=AFFINE @ change)
    assert "resample one onto the grid" in run(SCORE, status=2).err
    assert score(run, "--array-order xyz") == 1
    np.savez("p/a.npz", probabilities=softly(VOLUME.T))
    assert "resample" in run("tune p --truth t --array-order zyx", status=2).err


@pytest.mark.parametrize("stored", [VOLUME, VOLUME.T])
def test_a_volume_without_geometry(run, stored):
    save("p/a.nii.gz", stored, affine=np.eye(4))
    save("t/a.nii.gz", VOLUME)
    assert followed(run, SCORE)["score"] == 1


@pytest.mark.parametrize(("choice", "held"), [(0, VOLUME), (1, VOLUME[::-1, ::-1])])
def test_a_flip_that_nothing_shows_is_asked_about(run, rng, choice, held):
    save("p/a.npy", softly(held))
    save("scans/a.nii.gz", rng.normal(size=VOLUME.shape), affine=LPS)
    line = "decide p --like scans --classes 1,2,3 -o out"
    assert offered(run, line) == ["--array-order xyz", "--array-order ras"]
    followed(run, line, choice)
    assert np.array_equal(load("out/a.nii.gz"), VOLUME + 1)
    assert np.array_equal(nibabel.load("out/a.nii.gz").affine, LPS)


@pytest.mark.parametrize("line", ["decide p", "tune p --truth t", "score t --truth t"])
def test_an_order_without_any_nifti_file_is_refused(run, line):
    save("p/a.npy", softly(VOLUME))
    save("t/a.npy", VOLUME)
    assert "leave it out" in run(f"{line} --array-order zyx", status=2).err


def test_shapes_may_leave_one_order(run):
    save("p/a.npy", softly(VOLUME.T))
    save("t/a.nii.gz", VOLUME, affine=np.diag([2, 2, 2, 1]))
    run("decide p --like t -o out")
    assert np.array_equal(load("out/a.nii.gz"), VOLUME)


def test_regions_of_nnunet_that_were_reoriented(run):
    save("p/a.nii.gz", VOLUME, affine=LPS)
    turned = VOLUME[::-1, ::-1].T
    save("p/a.npz", np.float32([turned > 0, turned == 2]) * 0.98 + 0.001)
    run("decide p -o out --zero-division 1")
    assert np.array_equal(load("out/a.nii.gz"), np.stack([VOLUME > 0, VOLUME == 2], axis=-1))
    assert offered(run, "decide p -o out --array-order zyx") == ["--array-order sar"]


@pytest.mark.parametrize("method", ["expected", "empirical"])
def test_a_rule_keeps_the_order(run, method):
    for name in "abc":
        save(f"p/{name}.npy", softly(VOLUME[::-1, ::-1]))
        save(f"t/{name}.nii.gz", VOLUME, affine=LPS)
    followed(run, f"tune p --truth t --method {method} -o rule.json", 1)
    run("apply rule.json p --like t -o out")
    assert np.array_equal(load("out/a.nii.gz"), VOLUME)


@pytest.mark.parametrize(("choice", "axis"), [(0, 0), (1, -1)])
def test_logits_do_not_show_where_their_classes_are(run, choice, axis):
    save("p/a.npy", np.moveaxis(np.log(softly(THREE)), 0, axis))
    followed(run, "decide p --logits -o out", choice)
    assert np.array_equal(load("out/a.png"), THREE)


def test_channels_that_may_come_last(run):
    save("p/a.npy", 0.9 * np.stack([VOLUME > 0, VOLUME == 2], axis=-1))
    assert followed(run, "decide p")["set_counts"] == [48 + 4]


# Each class's score.


def test_the_mean_of_nnunet(run):
    for case in range(10):
        truth = VOLUME if case == 0 else VOLUME.clip(0, 1)
        save(f"t/{case}.nii.gz", truth)
        save(f"p/{case}.nii.gz", truth * (truth != 2))
    line = f"{SCORE} --ignore-class 0 --zero-division nan"
    printed = run(f"{line} --json").json
    assert (printed["score"], printed["class_mean"]) == pytest.approx((0.95, 0.5))
    assert printed["class_scores"] == {"1": 1, "2": 0}
    assert (printed["only_true"], printed["only_predicted"]) == ([2], [])
    assert re.search(
        r"2 +0\.0000\n\nMean of the classes +0\.5000.*\n\nNever predicted", run(line).out
    )


@pytest.mark.parametrize(
    ("flags", "keywords"),
    [
        ("--zero-division 1", {"zero_division": 1}),
        ("--zero-division nan", {"zero_division": np.nan}),
        ("--ignore-empty", {"ignore_empty": True}),
    ],
)
def test_class_scores_are_means_over_cases(run, rng, flags, keywords):
    truth, predicted = (np.array([draw_case(rng, (4, 5))[0] for _ in range(9)]) for _ in "tp")
    for case in range(9):
        save(f"t/{case}.png", truth[case])
        save(f"p/{case}.png", predicted[case])
    np.save("t.npy", truth)
    np.save("p.npy", predicted)
    each = fbeta.set_scores(truth, predicted, axis=(1, 2), classes=range(3), **keywords)
    for line in SCORE, "score p.npy --truth t.npy --axis 1,2 --classes 0,1,2":
        found = run(f"{line} {flags} --json").json["class_scores"]
        assert list(found.values()) == pytest.approx(np.nanmean(each.reshape(9, 3), axis=0))


@pytest.mark.parametrize("average", ["macro", "micro", "weighted"])
def test_class_scores_of_a_table(run, average):
    Path("a.csv").write_text("label,prediction\ncat,cat\ncat,dog\ndog,dog\nowl,fox\nO,O\n")
    line = f"score a.csv --average {average} --ignore-class O"
    printed = run(f"{line} --json").json
    expected = {"cat": 2 / 3, "dog": 2 / 3, "owl": 0, "fox": 0}
    assert printed["class_scores"] == pytest.approx(expected)
    assert printed["class_mean"] == pytest.approx(1 / 3)
    assert "Never predicted, but true: 'owl'\n\nNever true, but predicted: 'fox'" in run(line).out
