"""Masks: the best expected Dice for each image, against cutting at 0.5. It draws masks.png.

The images are simulated: one lesion each, seen through noise, some of them faintly.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.ndimage import gaussian_filter
from sklearn.linear_model import LogisticRegression

import fbeta

rng = np.random.default_rng(0)
rows, columns = np.mgrid[:64, :64]
row, column = rng.uniform(18, 46, (2, 200, 1, 1))
height, width = rng.uniform(4, 13, (2, 200, 1, 1))
truth = ((rows - row) / height) ** 2 + ((columns - column) / width) ** 2 < 1
images = truth * rng.uniform(0.25, 1, (200, 1, 1)) + rng.normal(size=truth.shape)

pixels = np.stack([gaussian_filter(images, (0, sigma, sigma)) for sigma in (2, 5)], axis=-1)
model = LogisticRegression().fit(pixels[:100].reshape(-1, 2), truth[:100].ravel())
truth = truth[100:]
proba = model.predict_proba(pixels[100:].reshape(-1, 2))[:, 1].reshape(truth.shape)

per_image = {"axis": (-2, -1), "zero_division": 1}
masks = {"cut at 0.5": proba >= 0.5, "decide": fbeta.decide(proba, **per_image).selected}
dice = {name: fbeta.set_scores(truth, mask, **per_image) for name, mask in masks.items()}
for name, scores in dice.items():
    print(f"Dice per image {scores.mean():.3f}  {name}")

# Five images at even steps through the gain, so that a loss shows too.
shown = np.argsort(dice["cut at 0.5"] - dice["decide"])[10::20]
figure, axes = plt.subplots(3, 5, figsize=(9, 6), layout="constrained")
for image, (top, *below) in zip(shown, axes.T, strict=True):
    top.imshow(proba[image], cmap="Blues", vmin=0, vmax=1)
    for ax, name in zip(below, masks, strict=True):
        ax.imshow(masks[name][image], cmap="Blues", vmin=0, vmax=1.5)
        ax.set_xlabel(f"Dice {dice[name][image]:.2f}")
    for ax in (top, *below):
        ax.contour(truth[image], levels=[0.5], colors="darkorange", linewidths=1)
        ax.set(xticks=[], yticks=[])
for ax, name in zip(axes[:, 0], ["probability", *masks], strict=True):
    ax.set_ylabel(name)
figure.suptitle("The true outline is in orange")
figure.savefig("masks.png", dpi=90)
