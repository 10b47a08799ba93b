"""Write two small sets of cases to try the commands on: pictures, and volumes from nnU-Net."""

from pathlib import Path

import nibabel
import numpy as np
from PIL import Image
from scipy import ndimage, special

VOID = 255
rng = np.random.default_rng(0)


def draw_case(classes, shape):
    """Smooth regions that lack some classes, and an unsure model's softmax of them."""

    def blobs():
        noise = ndimage.gaussian_filter(rng.normal(size=(classes, *shape)), [0] + [3] * len(shape))
        return noise / noise.std()

    evidence = blobs()
    evidence[1:][rng.random(classes - 1) < 0.4] -= 4
    proba = special.softmax(2 * evidence + 1.5 * blobs(), axis=0)
    return evidence.argmax(axis=0).astype(np.uint8), proba.astype(np.float32)


for folder in ("street/proba", "street/truth", "scans/predicted", "scans/labels"):
    Path(folder).mkdir(parents=True, exist_ok=True)

palette = rng.integers(256, size=3 * 256).tolist()
for frame in range(24):
    name = f"video{frame // 4}_{frame:02}"
    truth, proba = draw_case(classes=5, shape=(36, 48))
    truth[-2:] = VOID
    picture = Image.fromarray(truth)
    picture.putpalette(palette)
    picture.save(f"street/truth/{name}.png")
    np.save(f"street/proba/{name}.npy", proba)

affine = np.diag([-0.8, -0.8, 2.5, 1])
for scan in range(6):
    truth, proba = draw_case(classes=3, shape=(10 + scan, 16, 16))
    np.savez_compressed(f"scans/predicted/scan_{scan}.npz", probabilities=proba)
    for folder, labels in {"labels": truth, "predicted": proba.argmax(axis=0)}.items():
        volume = nibabel.Nifti1Image(labels.T.astype(np.uint8), affine)
        nibabel.save(volume, f"scans/{folder}/scan_{scan}.nii.gz")
