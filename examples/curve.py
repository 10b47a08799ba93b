"""F1, precision and recall by threshold on digits.csv. It draws curve.png."""

from pathlib import Path

import matplotlib.pyplot as plt
import polars as pl

import fbeta

y, scores = pl.read_csv(Path(__file__).with_name("digits.csv")).select("label", "score")
figure, ax = plt.subplots(figsize=(7, 2.9), layout="constrained")
fbeta.curve(y, scores).plot(ax)
for line in ax.lines[1:3]:  # Precision and recall only explain the F1.
    line.set_alpha(0.45)
ax.legend(ax.lines[:3], ["F1", "Precision", "Recall"], frameon=False, loc="center right")

for name, threshold in {"Tuned": fbeta.tune(y, scores).threshold, "Usual": 0.5}.items():
    f1 = fbeta.score(y, scores >= threshold)
    ax.vlines(threshold, 0.42, f1, color="black", linewidth=0.8)
    ax.plot(threshold, f1, "o", color="black", zorder=4)
    ax.text(threshold, 0.31, f"F1 {f1:.2f}", ha="center", size=14, weight="bold")
    ax.text(threshold, 0.21, f"{name} threshold", ha="center")

ax.set_title("A random forest that looks for handwritten eights", loc="left")
ax.set_xlim(0, 1)
ax.spines[["top", "right"]].set_visible(False)
figure.savefig("curve.png", dpi=110)
