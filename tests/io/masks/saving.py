"""Folders of cases, written as other tools write them."""

from pathlib import Path

import nibabel
import numpy as np
from PIL import Image

# Oblique, anisotropic, and with the axes running to the back, the top and the left.
AFFINE = np.array([[0, 0.1, -2.5, 30], [-0.8, 0, 0, 12], [0, 1.2, 0.1, -7], [0, 0, 0, 1]])
PALETTE = [level % 251 for level in range(0, 768 * 7, 7)]


def new(name):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    return name


def save(name, values, key="probabilities", affine=AFFINE, palette=None):
    """In the format of the suffix."""
    values = np.asarray(values)
    if new(name).endswith(".npy"):
        np.save(name, values)
    elif name.endswith(".npz"):
        np.savez_compressed(name, **{key: values})
    elif ".nii" not in name:
        image = Image.fromarray(values if values.dtype in (bool, np.uint16) else np.uint8(values))
        if palette:
            image.putpalette(palette)
        image.save(name)
    else:
        nibabel.save(nibabel.Nifti1Image(values, affine, dtype=values.dtype), name)


def load(name):
    if name.endswith(".npy"):
        return np.load(name)
    if ".nii" not in name:
        with Image.open(name) as image:
            return np.asarray(image)
    return np.asarray(nibabel.load(name).dataobj)


def softly(labels, classes=3):
    """Probabilities, with the classes first, from which any good decision gives these labels."""
    return np.moveaxis(np.eye(classes, dtype="f4")[labels], -1, 0) * 0.97 + 0.03 / classes


def draw_case(rng, shape, classes=3):
    """Labels, of which the last class is often absent, and probabilities with the classes first."""
    truth = rng.integers(classes - (rng.random() < 0.5), size=shape).astype(np.uint8)
    logits = 2.5 * np.moveaxis(np.eye(classes)[truth], -1, 0) + rng.normal(size=(classes, *shape))
    odds = np.exp(logits)
    return truth, (odds / odds.sum(axis=0)).astype(np.float32)
