"""The peak memory of each command on a folder of 200 cases, against that on 20."""

import argparse
import sys
import tempfile
from pathlib import Path
from subprocess import run

from command import FBETA, measure
from harness import publish

COUNTS = (20, 200)
KINDS = {"pictures": (8, 192, 192), "volumes": (3, 48, 48, 48)}


def generate(folder, kind, count):
    """Smooth class maps that lack some classes, and a noisy model's softmax of them."""
    import nibabel
    import numpy as np
    from PIL import Image
    from scipy import ndimage, special

    classes, *shape = KINDS[kind]
    rng = np.random.default_rng(0)

    def blobs():
        coarse = rng.normal(size=(classes, *[6] * len(shape))).astype(np.float32)
        return np.stack([ndimage.zoom(each, np.divide(shape, 6), order=1) for each in coarse])

    for name in ("proba", "truth"):
        (folder / name).mkdir(parents=True)
    for case in range(count):
        evidence = blobs()
        evidence[1:][rng.random(classes - 1) < 0.4] -= 2.5
        truth = evidence.argmax(axis=0).astype(np.uint8)
        proba = special.softmax(4 * evidence + 2 * blobs(), axis=0)
        if kind == "pictures":
            np.save(folder / "proba" / f"{case}.npy", proba)
            Image.fromarray(truth).save(folder / "truth" / f"{case}.png")
            continue
        np.savez(folder / "proba" / f"{case}.npz", probabilities=proba)
        for name, labels in {"proba": proba.argmax(axis=0), "truth": truth}.items():
            image = nibabel.Nifti1Image(labels.T.astype(np.uint8), np.eye(4))
            nibabel.save(image, folder / name / f"{case}.nii.gz")


def commands(folder):
    """In an order in which each finds the files that it needs."""
    proba = folder / "proba"
    masks = folder / "masks"
    rule = folder / "rule.json"
    scoring = ["--zero-division", "1"]
    truth = ["--truth", folder / "truth", *scoring]
    return {
        "`decide --presence peak`": ["decide", proba, "--presence", "peak", *scoring, "-o", masks],
        "`tune`": ["tune", proba, *truth, "-o", rule],
        "`apply`": ["apply", rule, proba, "-o", masks],
        "`score`": ["score", masks, *truth],
        "`evaluate --report`": ["evaluate", proba, *truth, "--report", folder / "report.html"],
        "`tune --method empirical`": ["tune", proba, *truth, "--method", "empirical"],
    }


def peaks(folder):
    return {
        name: measure([*FBETA, *arguments], repeats=1)[0][1]
        for name, arguments in commands(folder).items()
    }


def main():
    rows = {}
    for kind in KINDS:
        with tempfile.TemporaryDirectory() as scratch:
            folders = [Path(scratch, str(count)) for count in COUNTS]
            for folder, count in zip(folders, COUNTS, strict=True):
                # In a process of its own: a child's peak memory starts from that of its parent.
                run([sys.executable, __file__, "--generate", folder, kind, str(count)], check=True)
            peaks(folders[0])  # Compiling takes memory too.
            few, many = map(peaks, folders)
        for name in few:
            figures = f"{few[name] / 1e6:.0f}", f"{many[name] / 1e6:.0f}"
            rows.setdefault(name, [name]).extend([*figures, f"{many[name] / few[name]:.2f}"])
    header = ["Command"]
    for kind in KINDS:
        header += [*(f"{count} {kind}, MB" for count in COUNTS), "Ratio"]
    publish("command-line.md", "memory", header, rows.values())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--generate", nargs=3, help=argparse.SUPPRESS)
    if wanted := parser.parse_args().generate:
        generate(Path(wanted[0]), wanted[1], int(wanted[2]))
    else:
        main()
